//! What is wrong with an input file, or worth knowing about it, and where.

use std::{fmt, sync::Arc};

/// Input that cannot be used.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct InputError {
    /// The file, as the user named it.
    pub file: Arc<str>,
    /// The line at fault, counted from 1.
    pub line: Option<usize>,
    /// What is wrong, and how to mend it where that is known.
    pub message: String,
}

/// Something about the input that does not stop a run.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Warning {
    /// The file, as the user named it.
    pub file: Arc<str>,
    /// The line it concerns, counted from 1.
    pub line: Option<usize>,
    /// What was noticed.
    pub message: String,
    pub weight: Weight,
}

/// What a warning does to the verdict. The text is the name by which a scenario can waive it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Weight {
    /// It has no bearing on the run, such as a ConfigMap that is stored unread.
    Note,
    /// It is part of the result, and the verdict stands.
    Plain,
    /// Something is not modelled or not tested, so a run in which nothing breaks is inconclusive.
    Gap(String),
    /// The author surely meant something else, so the input is refused.
    Mistake(String),
}

impl Weight {
    pub fn name(&self) -> Option<&str> {
        match self {
            Self::Gap(name) | Self::Mistake(name) => Some(name),
            Self::Note | Self::Plain => None,
        }
    }
}

/// How many mistakes one error lists.
const MOST_MISTAKES: usize = 10;

/// Fails if there are mistakes that are not waived, and names each.
pub fn refuse_mistakes(warnings: &[Warning], waived: &[String]) -> Result<(), InputError> {
    let is_fatal = |it: &&Warning| matches!(&it.weight, Weight::Mistake(name) if !waived.contains(name));
    let mut mistakes = warnings.iter().filter(is_fatal).take(MOST_MISTAKES);
    let Some(Warning { file, line, message, .. }) = mistakes.next() else { return Ok(()) };
    Err(InputError::new(file, *line, mistakes.fold(message.clone(), |text, other| format!("{text} (and {other})"))))
}

impl InputError {
    pub(crate) fn new(file: &str, line: Option<usize>, message: impl Into<String>) -> Self {
        Self { file: file.into(), line, message: message.into() }
    }
}

impl Warning {
    pub(crate) fn new(file: &str, line: Option<usize>, message: impl Into<String>) -> Self {
        Self { file: file.into(), line, message: message.into(), weight: Weight::Plain }
    }

    pub(crate) fn weighing(self, weight: Weight) -> Self {
        Self { weight, ..self }
    }

    pub(crate) fn leaving_gap(self, name: impl Into<String>) -> Self {
        self.weighing(Weight::Gap(name.into()))
    }

    pub fn is_note(&self) -> bool {
        self.weight == Weight::Note
    }
}

fn located(f: &mut fmt::Formatter, file: &str, line: Option<usize>, message: &str) -> fmt::Result {
    match line {
        Some(line) => write!(f, "{file}:{line}: {message}"),
        None => write!(f, "{file}: {message}"),
    }
}

impl fmt::Display for InputError {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        located(f, &self.file, self.line, &self.message)
    }
}

impl fmt::Display for Warning {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        located(f, &self.file, self.line, &self.message)
    }
}

impl std::error::Error for InputError {}
