//! A scenario's text, the files it names, and the lines that errors point to.

use std::{
    collections::BTreeMap,
    ops::Range,
    path::{Path, PathBuf},
};

use ron::value::RawValue;
use serde::Deserialize;

use super::{
    fields::Fields,
    format,
    keys::{self, WellFormed},
};
use crate::{input::InputError, manifest};

/// Where the files that a scenario names are found.
#[derive(Clone, Debug)]
pub enum Files {
    /// On disk, relative to this folder.
    Beside(PathBuf),
    /// In memory, under the names that the scenario uses, as in a witness.
    Held(BTreeMap<String, String>),
}

/// A manifest that a scenario names.
pub struct Named {
    /// As the scenario would name it.
    pub name: String,
    /// As the user would.
    pub path: String,
    pub text: String,
}

/// The files under a folder with one of these extensions, in order of name. Hidden ones are left out.
pub fn walk(folder: &Path, extensions: &[&str]) -> Result<Vec<PathBuf>, String> {
    let is_hidden = |entry: &walkdir::DirEntry| entry.depth() > 0 && entry.file_name().as_encoded_bytes()[0] == b'.';
    let entries = walkdir::WalkDir::new(folder).follow_links(true).sort_by_file_name().into_iter();
    let mut paths = Vec::new();
    for entry in entries.filter_entry(|entry| !is_hidden(entry)) {
        let path = entry.map_err(|error| error.to_string())?.into_path();
        if path.is_file()
            && path.extension().is_some_and(|own| extensions.iter().any(|it| own.eq_ignore_ascii_case(it)))
        {
            paths.push(path);
        }
    }
    Ok(paths)
}

pub const MANIFEST_EXTENSIONS: [&str; 3] = ["yaml", "yml", "json"];

impl Files {
    /// One file, or every manifest under a folder.
    pub fn read(&self, name: &str) -> Result<Vec<Named>, String> {
        let prefix = format!("{}/", name.trim_end_matches('/'));
        let found: Vec<_> = match self {
            Self::Held(files) => {
                let own = files.iter().filter(|(held, _)| *held == name || held.starts_with(&prefix));
                let read = |(name, text): (&String, &String)| {
                    Ok::<_, String>(Named {
                        name: name.clone(),
                        path: name.clone(),
                        text: manifest::decode(text.as_bytes())?,
                    })
                };
                own.map(read).collect::<Result<_, _>>()?
            }
            Self::Beside(folder) => {
                let root = folder.join(name);
                let paths = if root.is_dir() { walk(&root, &MANIFEST_EXTENSIONS)? } else { vec![root.clone()] };
                let read = |path: &PathBuf| {
                    let inner = path.strip_prefix(&root).unwrap_or(path).to_string_lossy().replace('\\', "/");
                    let name = if inner.is_empty() { name.to_owned() } else { format!("{prefix}{inner}") };
                    let text = manifest::read_file(path).map_err(|error| format!("cannot read {error}"))?;
                    Ok::<_, String>(Named { name, path: path.display().to_string(), text })
                };
                paths.iter().map(read).collect::<Result<_, _>>()?
            }
        };
        if found.is_empty() { Err(format!("there is no manifest at {name:?}")) } else { Ok(found) }
    }
}

/// The text of a RON file.
#[derive(Clone, Debug)]
pub struct Source {
    pub path: String,
    pub text: String,
    /// Where each line after the first begins.
    starts: Vec<usize>,
}

/// Just enough of a scenario to find where each step is written.
#[derive(Deserialize)]
#[serde(rename = "Scenario")]
struct Outline<'a> {
    #[serde(borrow)]
    steps: Vec<&'a RawValue>,
}

#[derive(Deserialize)]
enum Block<'a> {
    When(serde::de::IgnoredAny, #[serde(borrow)] Vec<&'a RawValue>),
    In(serde::de::IgnoredAny, #[serde(borrow)] Vec<&'a RawValue>),
    AnyOrder(#[serde(borrow)] Vec<&'a RawValue>),
}

#[derive(Deserialize)]
struct Versioned {
    format: Option<u32>,
}

impl Source {
    pub fn new(path: &str, text: &str) -> Self {
        Self { path: path.into(), starts: text.match_indices('\n').map(|(at, _)| at + 1).collect(), text: text.into() }
    }

    /// The text from its first value on, past any comment lines.
    pub fn body(&self) -> &str {
        let is_preamble =
            |line: &&str| line.trim().is_empty() || ["//", "#!"].iter().any(|it| line.trim_start().starts_with(it));
        self.text[self.text.split_inclusive('\n').take_while(is_preamble).map(str::len).sum()..].trim_start()
    }

    /// Parses the whole text, refusing a format newer than `newest` before looking at anything else in it.
    pub fn parse<'a, T: Deserialize<'a>>(&'a self, newest: u32) -> Result<T, InputError> {
        let body = self.body().trim_start_matches(char::is_alphabetic);
        let stated = self.text.find("format:").and_then(|_| format::dialect().from_str::<Versioned>(body).ok());
        if let Some(version) = stated.and_then(|it| it.format).filter(|version| !(1..=newest).contains(version)) {
            let message =
                format!("format {version} is not one that this release reads (1 to {newest}); upgrade reconsim");
            return Err(self.error_at("format:", message));
        }
        let parsed = format::dialect().from_str(&self.text);
        let checked =
            parsed.and_then(|value| format::dialect().from_str_seed(&self.text, WellFormed(0)).map(|_| value));
        checked.map_err(|error| {
            let message = match error.code {
                ron::Error::ExceededRecursionLimit => keys::too_deep(),
                _ if self.body().is_empty() => "there is nothing in this file but comments and blank lines".to_owned(),
                _ if self.text.lines().nth(error.span.end.line - 1).is_some_and(|line| line.contains('\u{a0}')) => {
                    "this line has a no-break space; replace it with an ordinary one".to_owned()
                }
                code => code.to_string(),
            };
            InputError::new(&self.path, Some(error.span.end.line), message)
        })
    }

    /// The name and text of each field of the scenario.
    pub fn fields(&self) -> Vec<(String, &str)> {
        format::dialect().from_str(&self.text).map_or_else(|_| Vec::new(), |Fields(fields)| fields)
    }

    /// The text of each step of the scenario.
    pub fn steps(&self) -> Vec<&str> {
        let outline = format::dialect().from_str::<Outline>(&self.text);
        outline.map_or_else(|_| Vec::new(), |outline| texts(&outline.steps))
    }

    /// The text of each step inside a `When`, an `In` or an `AnyOrder`.
    pub fn inner_steps(block: &str) -> Vec<&str> {
        match format::dialect().from_str(block) {
            Ok(Block::When(_, steps) | Block::In(_, steps) | Block::AnyOrder(steps)) => texts(&steps),
            Err(_) => Vec::new(),
        }
    }

    /// Where a slice of the text is.
    pub fn span(&self, slice: &str) -> Range<usize> {
        let start = (slice.as_ptr() as usize).saturating_sub(self.text.as_ptr() as usize);
        start..start + slice.len()
    }

    /// The line on which a slice of the text begins.
    pub fn line(&self, slice: &str) -> usize {
        let offset = self.span(slice).start;
        self.starts.partition_point(|start| *start <= offset) + 1
    }

    /// The line on which some text first occurs within a slice.
    pub fn line_within(&self, slice: &str, text: &str) -> Option<usize> {
        slice.find(text).map(|at| self.line(&slice[at..]))
    }

    /// An error at the first line that has this text.
    pub fn error_at(&self, text: &str, message: impl Into<String>) -> InputError {
        InputError::new(&self.path, self.line_within(&self.text, text), message)
    }

    /// An error at the first line that has this string.
    pub fn error_at_string(&self, string: &str, message: impl Into<String>) -> InputError {
        self.error_at(&format!("{string:?}"), message)
    }
}

fn texts<'a>(values: &[&'a RawValue]) -> Vec<&'a str> {
    values.iter().map(|value| value.trim().get_ron()).collect()
}
