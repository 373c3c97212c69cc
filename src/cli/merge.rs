//! `reconsim merge`.

use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;
use serde_json::Value;

use super::{Failure, Status, experiment::CsvFiles, explore, files, matrix, observe, output::Presentation};
use crate::{
    explore::{Stop, Witness},
    play::Verdict,
    report::{hunt::Caught, merge, saved, search::Witnessed, story::Played},
    scenario::{
        Settings,
        source::{self, Source},
    },
};

/// Join the JSON results of shards into what one machine would have printed
#[derive(clap::Args)]
#[command(after_help = "Examples:
  reconsim explore my.ron --runs 100000 --shard 0/2 --format json > shards/0.json
  reconsim explore my.ron --runs 100000 --shard 1/2 --format json > shards/1.json
  reconsim merge shards")]
pub struct Args {
    /// Results of --shard, or folders of them
    #[arg(required = true)]
    paths: Vec<PathBuf>,
    /// Where to write witnesses [default: witnesses, or hunted for a hunt]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    #[command(flatten)]
    presentation: Presentation,
    /// For a matrix with --seeds, write one row for each run
    #[arg(long, value_name = "FILE")]
    runs_csv: Option<PathBuf>,
}

/// Each result with the name of its file, in order of shard.
fn read(paths: &[PathBuf]) -> Result<Vec<(String, Value)>, Failure> {
    let mut results = Vec::new();
    for path in paths {
        for file in if path.is_dir() { source::walk(path, &["json"])? } else { vec![path.clone()] } {
            files::protect(&file);
            results.extend(saved::read(&file)?.into_iter().map(|result| (file.display().to_string(), result)));
        }
    }
    merge::arrange(&mut results)?;
    Ok(results)
}

/// The first shard's result, and the others'.
fn decode<T: DeserializeOwned>(results: Vec<(String, Value)>, what: &str) -> Result<(T, Vec<T>), Failure> {
    let decoded = results.into_iter().map(|(file, result)| saved::decode(Path::new(&file), what, result));
    let mut others = decoded.collect::<Result<Vec<T>, _>>()?;
    Ok((others.remove(0), others))
}

/// Saves the witness that came along with a finding, under the name that `explore` would give it.
fn unpack(args: &Args, scenario: &str, finding: &mut Witnessed) -> Result<(), Failure> {
    let lost = || format!("the result with {} does not have that witness's text", finding.witness);
    let text = finding.witness_text.take().ok_or_else(lost)?;
    let folder = args.out.as_deref().unwrap_or(Path::new("witnesses"));
    explore::save_witness(folder, scenario, finding, text.clone());
    if args.presentation.html.is_some() || args.presentation.is_markdown() {
        let witness = Witness::read(&Source::new(&finding.witness, &text))?;
        let (plan, schedule) = (witness.plan(&finding.witness, &Settings::default())?, witness.schedule());
        finding.timeline = args
            .presentation
            .html
            .as_ref()
            .and_then(|_| observe::timeline(&plan, Played::Schedule(&schedule), Stop::NEVER));
        if let Some(violation) = witness.finding(&plan, Stop::NEVER) {
            args.presentation.add_bug_report(&mut finding.found, &plan, &violation, &schedule, Stop::NEVER);
        }
    }
    Ok(())
}

/// Saves the file that came along with a hunt's finding. Only the last part of its path is taken over.
fn unpack_caught(args: &Args, caught: &mut Caught) -> Result<(), Failure> {
    let lost = || format!("the result with {} does not have that file's text", caught.scenario);
    let (text, name) = caught.text.take().zip(Path::new(&caught.scenario).file_name()).ok_or_else(lost)?;
    let path = args.out.as_deref().unwrap_or(Path::new("hunted")).join(name).with_extension("ron");
    caught.scenario = path.display().to_string();
    caught.witness = caught.witness.as_ref().map(|_| caught.scenario.clone());
    caught.text = (!files::carry_on(files::save(&path, &text))).then_some(text);
    Ok(())
}

pub fn main(args: &Args) -> Result<Status, Failure> {
    let results = read(&args.paths)?;
    files::check(args.presentation.html.iter().chain(&args.runs_csv))?;
    if args.runs_csv.is_some() && results[0].1.pointer("/method/seeds").is_none() {
        return Err("--runs-csv needs the shards of a matrix with --seeds".to_owned().into());
    }
    args.out.as_deref().map_or(Ok(()), files::check_folder)?;
    if results[0].1.get("cells").is_some() {
        let (first, others) = decode(results, "a result of matrix")?;
        let csv = CsvFiles { runs_csv: args.runs_csv.clone(), jobs_csv: None };
        return matrix::conclude(&merge::matrices(first, others)?, &args.presentation, &csv);
    }
    if results[0].1.get("hunt").is_some() {
        let (first, others) = decode(results, "a result of hunt")?;
        let mut report = merge::hunts(first, others);
        report.violations.iter_mut().try_for_each(|caught| unpack_caught(args, caught))?;
        args.presentation.present(&report)?;
        return Ok(Status::of(report.verdict, report.verdict == Verdict::Holds));
    }
    let (first, others) = decode(results, "a result of explore")?;
    let mut report = merge::searches(first, others);
    report.violations.iter_mut().try_for_each(|finding| unpack(args, &report.subject.scenario, finding))?;
    args.presentation.present(&report)?;
    Ok(Status::of(report.verdict, report.as_expected))
}
