//! Standard output and standard error.

use std::{
    fmt::Display,
    io::{self, ErrorKind, Write},
    path::PathBuf,
};

use anstream::{AutoStream, ColorChoice};
use itertools::Itertools;
use serde::Serialize;

use super::{Failure, files};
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
    /// Fails now, and not after a long run, if the page cannot be written. Call it once the inputs have been read.
    pub fn check(&self) -> Result<(), Failure> {
        files::check(&self.html)
    }

    pub fn is_markdown(&self) -> bool {
        self.format == Format::Markdown
    }

    pub fn present(&self, report: &impl Report) -> Result<(), Failure> {
        if let Some(path) = &self.html {
            files::carry_on(files::save(path, &html::render(&report.page())));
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

/// Prints one line, so that nothing in a user's text can pass for another message.
pub fn complain(level: &str, message: impl Display) {
    say(printable(&format!("{level}: {message}")));
}

pub fn warn(warnings: &[Warning]) {
    for warning in warnings.iter().unique_by(|it| it.to_string()) {
        complain(if warning.is_note() { "note" } else { "warning" }, warning);
    }
}
