//! `reconsim perfetto`.

use std::{
    fs::File,
    io::{BufRead, BufReader},
    path::{Path, PathBuf},
};

use serde::de::DeserializeOwned;
use serde_json::Value;

use super::{
    Failure, Status,
    files::{self, Draft},
};
use crate::{
    input::InputError,
    report::{perfetto::Perfetto, run::Subject, saved},
};

/// Convert a trace for ui.perfetto.dev
#[derive(clap::Args)]
#[command(after_help = "Example:
  reconsim run my.ron --trace trace.jsonl && reconsim perfetto trace.jsonl perfetto.json")]
pub struct Args {
    /// What `run --trace` or `replay --trace` wrote
    trace: PathBuf,
    /// The file to write, in the Trace Event Format
    out: PathBuf,
}

fn parse<T: DeserializeOwned>(path: &Path, (line, number): (std::io::Result<String>, usize)) -> Result<T, InputError> {
    let line = line.map_err(|why| saved::error(path, Some(number), why.to_string()))?;
    serde_json::from_str(&line).map_err(|why| saved::error(path, Some(number), format!("not a line of a trace: {why}")))
}

pub fn main(Args { trace, out }: &Args) -> Result<Status, Failure> {
    files::protect(trace);
    let file = File::open(trace).map_err(|why| saved::error(trace, None, why.to_string()))?;
    let lines = BufReader::new(encoding_rs_io::DecodeReaderBytes::new(file)).lines().zip(1..);
    let mut lines = lines.filter(|(line, _)| !line.as_ref().is_ok_and(|line| line.trim().is_empty()));
    let header: Value = parse(trace, lines.next().ok_or_else(|| saved::error(trace, None, "the trace is empty"))?)?;
    saved::check_format(&header).map_err(|why| saved::error(trace, Some(1), why))?;
    let subject: Subject = saved::decode(trace, "a trace", header)?;
    let mut draft = Draft::new(out).map_err(files::unwritable(out))?;
    let mut perfetto = Perfetto::new(&subject.scenario, &mut draft.writer).map_err(files::unwritable(out))?;
    let mut written = Ok(());
    while let (Ok(()), Some(line)) = (&written, lines.next()) {
        written = perfetto.add(&parse(trace, line)?);
    }
    let written = written.and_then(|()| perfetto.finish());
    files::written(out, written.and_then(|()| draft.finish()))?;
    Ok(Status::Expected)
}
