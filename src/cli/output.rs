//! Standard output, standard error, and files that are written whole or not at all.

use std::{
    fmt::Display,
    fs::{self, File},
    io::{self, BufWriter, ErrorKind, Write},
    path::{Path, PathBuf},
};

use anstream::{AutoStream, ColorChoice};
use serde::Serialize;
use tempfile::TempPath;

use super::Failure;
use crate::{
    input::Warning,
    report::render::{Report, html, junit, markdown, printable, terminal::Terminal},
};

#[derive(Clone, Copy, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    #[default]
    Table,
    Json,
    Markdown,
    Junit,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Output")]
pub struct Presentation {
    /// What to print
    #[arg(long, value_enum, default_value_t)]
    format: Format,
    /// Print every story and table
    #[arg(long)]
    full: bool,
    /// Also write one self-contained page
    #[arg(long, value_name = "FILE")]
    pub html: Option<PathBuf>,
}

/// Narrower than this, a table has no room for its text.
const NARROWEST: usize = 40;

/// Colour follows `NO_COLOR` and `CLICOLOR_FORCE`, and the width is `COLUMNS` or the terminal's.
fn terminal() -> Terminal {
    let columns = std::env::var("COLUMNS").ok().and_then(|text| text.parse().ok()).filter(|columns| *columns > 0);
    let width = columns.or(terminal_size::terminal_size_of(io::stdout()).map(|(width, _)| usize::from(width.0)));
    let has_colour = AutoStream::choice(&io::stdout()) != ColorChoice::Never;
    Terminal { width: width.map(|width| width.max(NARROWEST)), has_colour }
}

impl Presentation {
    /// Fails now, and not after a long run, if the page cannot be written.
    pub fn check(&self) -> Result<(), Failure> {
        self.html.as_deref().map_or(Ok(()), check)
    }

    pub fn present(&self, report: &impl Report) -> Result<(), Failure> {
        if let Some(path) = &self.html {
            save(path, &html::render(&report.document(true)))?;
        }
        print(&match self.format {
            Format::Table => terminal().render(&report.document(self.full)),
            Format::Json => json(report),
            Format::Markdown => markdown::render(&report.document(self.full)),
            Format::Junit => junit::render(report.cases()),
        })
    }
}

/// Prints a result. A reader that has closed its pipe has what it wanted.
pub fn print(text: &str) -> Result<(), Failure> {
    match io::stdout().lock().write_all(text.as_bytes()) {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => Err(format!("cannot write the result: {error}").into()),
        _ => Ok(()),
    }
}

pub fn json(value: &impl Serialize) -> String {
    serde_json::to_string_pretty(value).expect("results have text for keys") + "\n"
}

/// Prints to standard error. If that fails there is nowhere left to say so.
pub fn say(line: impl Display) {
    let lines = Vec::from_iter(line.to_string().split('\n').map(printable));
    let _ = writeln!(io::stderr().lock(), "{}", lines.join("\n"));
}

pub fn complain(level: &str, message: impl Display) {
    say(format_args!("{level}: {message}"));
}

pub fn warn(warnings: &[Warning]) {
    warnings.iter().for_each(|warning| complain(if warning.is_note { "note" } else { "warning" }, warning));
}

/// A file that takes its name only once it is whole. Dropped before that, it leaves nothing behind.
pub struct Draft {
    pub writer: BufWriter<File>,
    /// `None` for a device or a pipe, which a rename would replace.
    rename: Option<(TempPath, PathBuf)>,
}

pub fn unwritable(path: &Path) -> impl Fn(io::Error) -> Failure {
    move |error| format!("cannot write {}: {error}", path.display()).into()
}

fn is_stream(path: &Path) -> bool {
    fs::metadata(path).is_ok_and(|it| !it.is_file() && !it.is_dir())
}

impl Draft {
    /// Makes the file's folder if need be.
    pub fn new(path: &Path) -> io::Result<Self> {
        if is_stream(path) {
            return Ok(Self { writer: BufWriter::new(File::options().write(true).open(path)?), rename: None });
        }
        if path.is_dir() {
            return Err(ErrorKind::IsADirectory.into());
        }
        // The file behind a symbolic link is replaced, and the link stays.
        let path = fs::canonicalize(path).unwrap_or(path.to_owned());
        let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
        fs::create_dir_all(folder)?;
        let (file, draft) = tempfile::Builder::new().make_in(folder, |path| File::create_new(path))?.into_parts();
        Ok(Self { writer: BufWriter::new(file), rename: Some((draft, path)) })
    }

    pub fn finish(mut self) -> io::Result<()> {
        self.writer.flush()?;
        self.rename.map_or(Ok(()), |(draft, path)| draft.persist(path).map_err(|error| error.error))
    }
}

/// Whether a file could be written. A pipe is left alone, since opening and closing it would end its reader.
pub fn check(path: &Path) -> Result<(), Failure> {
    if is_stream(path) { Ok(()) } else { Draft::new(path).map(drop).map_err(unwritable(path)) }
}

/// Writes a file whole or not at all.
pub fn save_with(path: &Path, write: impl FnOnce(&mut BufWriter<File>) -> io::Result<()>) -> Result<(), Failure> {
    written(path, Draft::new(path).and_then(|mut draft| write(&mut draft.writer).and_then(|()| draft.finish())))
}

/// As on standard output, a closed pipe is no failure.
pub fn written(path: &Path, result: io::Result<()>) -> Result<(), Failure> {
    result.or_else(|error| if error.kind() == ErrorKind::BrokenPipe { Ok(()) } else { Err(unwritable(path)(error)) })
}

pub fn save(path: &Path, content: &str) -> Result<(), Failure> {
    save_with(path, |file| file.write_all(content.as_bytes()))
}

/// A user's text as part of a file name.
pub fn slug(text: &str) -> String {
    let words = text.split(|c: char| !c.is_ascii_alphanumeric() && c != '.').map(|word| word.trim_matches('.'));
    let slug: String = Vec::from_iter(words.filter(|word| !word.is_empty())).join("-").chars().take(80).collect();
    if slug.is_empty() { "scenario".into() } else { slug }
}
