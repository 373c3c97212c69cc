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
    /// True when it has no bearing on the verdict, such as a ConfigMap that is stored unread.
    pub is_note: bool,
    /// Set when it leaves the verdict open: the name by which a scenario can waive it.
    pub gap: Option<String>,
}

impl InputError {
    pub(crate) fn new(file: &str, line: Option<usize>, message: impl Into<String>) -> Self {
        Self { file: file.into(), line, message: message.into() }
    }
}

impl Warning {
    pub(crate) fn new(file: &str, line: Option<usize>, message: impl Into<String>) -> Self {
        Self { file: file.into(), line, message: message.into(), is_note: false, gap: None }
    }

    /// Makes a run in which nothing breaks inconclusive, unless its scenario waives this name.
    pub(crate) fn leaving_gap(self, name: impl Into<String>) -> Self {
        Self { gap: Some(name.into()), ..self }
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
