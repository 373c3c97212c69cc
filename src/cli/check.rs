//! `reconsim check`.

use std::path::{Path, PathBuf};

use serde::Serialize;

use super::{Failure, Status, catalog::Listing, inputs, options::Overrides, output};
use crate::{
    explore::Witness,
    input::{Warning, refuse_mistakes},
    manifest,
    plan::Plan,
    report::run::FORMAT,
    scenario::{
        Settings,
        source::{self, MANIFEST_EXTENSIONS},
    },
};

/// Check scenarios, witnesses or manifests without running them
#[derive(clap::Args)]
#[command(after_help = "Examples:
  reconsim check scenarios
  reconsim check queues.yaml job.yaml")]
pub struct Args {
    /// Files, or folders of scenarios or else of manifests
    #[arg(required = true)]
    paths: Vec<PathBuf>,
    /// Treat warnings as errors
    #[arg(long)]
    strict: bool,
    #[arg(long, value_enum, default_value_t)]
    format: Listing,
    #[command(flatten)]
    overrides: Overrides,
}

#[derive(Serialize)]
struct Checked {
    format: u32,
    files: Vec<CheckedFile>,
}

#[derive(Serialize)]
struct CheckedFile {
    file: String,
    valid: bool,
    error: Option<String>,
    warnings: Vec<String>,
}

fn warnings(path: &Path, settings: &Settings) -> Result<Vec<Warning>, Failure> {
    let source = inputs::source(path)?;
    if path.extension().is_some_and(|own| MANIFEST_EXTENSIONS.iter().any(|it| own.eq_ignore_ascii_case(it))) {
        let mut warnings = Vec::new();
        manifest::read(&source.text, &source.path, 1, &mut warnings)?;
        refuse_mistakes(&warnings, &[])?;
        return Ok(warnings);
    }
    let plan = match Witness::is_in(&source) {
        true => Witness::read(&source)?.plan(&source.path, settings)?,
        false => Plan::new(&inputs::scenario(path)?, settings)?,
    };
    Ok(plan.warnings.clone())
}

fn expand(path: &PathBuf) -> Result<Vec<PathBuf>, Failure> {
    inputs::expand(std::slice::from_ref(path)).or_else(|failure| {
        Some(source::walk(path, &MANIFEST_EXTENSIONS)?).filter(|manifests| !manifests.is_empty()).ok_or(failure)
    })
}

pub fn main(args: &Args) -> Result<Status, Failure> {
    let (settings, mut files) = (args.overrides.settings()?, Vec::new());
    for path in args.paths.iter().map(expand).collect::<Result<Vec<_>, _>>()?.concat() {
        let (warnings, error) = match warnings(&path, &settings) {
            Ok(warnings) => (warnings, None),
            Err(Failure(message)) => (Vec::new(), Some(message)),
        };
        output::warn(&warnings);
        error.iter().for_each(|error| output::complain("error", error));
        let valid = error.is_none() && !(args.strict && warnings.iter().any(|warning| !warning.is_note()));
        let warnings = warnings.iter().map(Warning::to_string).collect();
        files.push(CheckedFile { file: path.display().to_string(), valid, error, warnings });
    }
    let valid = files.iter().filter(|file| file.valid).count();
    let status = if valid == files.len() { Status::Expected } else { Status::BadInput };
    output::print(&match args.format {
        Listing::Table => format!("{valid} of {} files are valid\n", files.len()),
        Listing::Json => output::json(&Checked { format: FORMAT, files }),
    })?;
    Ok(status)
}
