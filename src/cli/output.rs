//! Standard output, standard error, and files that are written whole or not at all.

use std::{
    fmt::Display,
    io::{ErrorKind, Write},
    path::Path,
};

use serde::Serialize;

use super::Failure;
use crate::scenario::Warning;

#[derive(Clone, Copy, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    #[default]
    Table,
    Json,
}

/// Prints a result. A reader that has closed its pipe has what it wanted.
pub fn print(text: &str) -> Result<(), Failure> {
    match std::io::stdout().lock().write_all(text.as_bytes()) {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => Err(format!("cannot write the result: {error}").into()),
        _ => Ok(()),
    }
}

pub fn json(value: &impl Serialize) -> String {
    serde_json::to_string_pretty(value).expect("results have text for keys") + "\n"
}

/// Prints to standard error. If that fails there is nowhere left to say so.
pub fn say(line: impl Display) {
    let _ = writeln!(std::io::stderr().lock(), "{line}");
}

pub fn complain(level: &str, message: impl Display) {
    say(format_args!("{level}: {message}"));
}

pub fn warn(warnings: &[Warning]) {
    warnings.iter().for_each(|warning| complain(if warning.is_note { "note" } else { "warning" }, warning));
}

/// Writes a file by renaming a finished one over it, making its folder if need be.
pub fn save(path: &Path, content: &str) -> Result<(), Failure> {
    let write = || {
        let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
        std::fs::create_dir_all(folder)?;
        let mut file = tempfile::Builder::new().make_in(folder, |path| std::fs::File::create_new(path))?;
        file.write_all(content.as_bytes())?;
        file.persist(path).map(drop).map_err(|error| error.error)
    };
    write().map_err(|error| format!("cannot write {}: {error}", path.display()).into())
}

/// A user's text as part of a file name.
pub fn slug(text: &str) -> String {
    let words = text.split(|c: char| !c.is_ascii_alphanumeric() && c != '.').map(|word| word.trim_matches('.'));
    let slug: String = Vec::from_iter(words.filter(|word| !word.is_empty())).join("-").chars().take(80).collect();
    if slug.is_empty() { "scenario".into() } else { slug }
}
