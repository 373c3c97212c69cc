//! `reconsim explore`.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use super::{
    Failure, Status, files, inputs, observe,
    options::{Overrides, Work},
    output::{self, Presentation},
    real::{Real, RunTime},
    trials::RealSearch,
};
use crate::{
    api::digest,
    explore::{self, Bounds, Control, Exploration, Sampling, SearchFinding, Stop, Witness},
    plan::Plan,
    report::{
        merge::Share,
        search::{Asked, SearchReport, Witnessed},
        story::{self, Played},
    },
};

/// Search a scenario's schedules for races, and save the smallest witness of each
#[derive(clap::Args)]
#[command(after_help = "Examples:
  reconsim explore scenarios/bugs/late-admission-erases-eviction.ron --runs 10000
  reconsim explore my.ron --faults 1 --time 5m
  reconsim explore my.ron --exhaustive --delays 1")]
pub struct Args {
    /// A scenario file
    file: PathBuf,
    /// Schedules to sample [default: 1000, or as many as --time allows]. With --real, how many to play [default: 10]
    #[arg(long, value_name = "N", conflicts_with = "exhaustive", value_parser = clap::value_parser!(u64).range(1..))]
    runs: Option<u64>,
    /// Chooses the sample
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u64,
    /// The most faults in one schedule
    #[arg(long, value_name = "F", default_value_t = 0)]
    faults: u8,
    /// Visit every schedule within --delays and --faults, on one thread
    #[arg(long, conflicts_with_all = ["shard", "real"])]
    exhaustive: bool,
    /// The most delays in one schedule of an exhaustive search [default: 1]
    #[arg(long, value_name = "D", requires = "exhaustive")]
    delays: Option<u8>,
    /// End an exhaustive search as inconclusive once it keeps this many states
    #[arg(long, value_name = "N", default_value_t = Bounds::DEFAULT_STATES)]
    max_states: u64,
    /// Stop at the first finding that the scenario does not accept
    #[arg(long, conflicts_with = "shard")]
    first: bool,
    /// Where to write witnesses
    #[arg(long, value_name = "DIR", default_value = "witnesses")]
    out: PathBuf,
    #[command(flatten)]
    overrides: Overrides,
    #[command(flatten)]
    real: Real,
    #[command(flatten)]
    work: Work,
    #[command(flatten)]
    presentation: Presentation,
}

fn search(args: &Args, plan: &Arc<Plan>, stop: Stop) -> Result<(Asked, Exploration), Failure> {
    let Args { seed, faults, first, .. } = *args;
    if args.exhaustive {
        let delays = args.delays.unwrap_or(1);
        let bounds = Bounds { states: args.max_states, first, ..Bounds::new(delays, faults) };
        let exploration =
            args.work.supervise(stop, None, "states", |control| explore::exhaust(plan, &bounds, control))?;
        return Ok((Asked::Exhaustive { delays, faults }, exploration));
    }
    let (runs, shard) = (args.work.runs(args.runs), args.work.share());
    let sampling = Sampling { runs: runs.unwrap_or(u64::MAX), seed, faults: faults.into(), shard, first };
    let sample = |control: &Control| explore::sample(plan, &sampling, control);
    let mut exploration = args.work.supervise(stop, runs.map(|runs| shard.count_of(runs)), "schedules", sample)?;
    exploration.cut_short = Work::shortfall(exploration.cut_short, runs, exploration.schedules, stop);
    Ok((Asked::Sampled { runs: runs.unwrap_or(0), seed, faults: faults.into() }, exploration))
}

/// Saves a finding's witness, whose name follows from its content, so that one search never overwrites another's. If
/// that fails, the text stays in the result.
pub fn save_witness(folder: &Path, scenario: &str, finding: &mut Witnessed, text: String) {
    let (scenario, invariant) = (files::slug(scenario), files::slug(&finding.found.invariant));
    let path = folder.join(format!("{scenario}-{invariant}-{:08x}.ron", digest(&text.as_str()) as u32));
    finding.witness = path.display().to_string();
    if !files::carry_on(files::save(&path, &text)) {
        finding.witness_text = Some(text);
    }
}

fn witnessed(args: &Args, plan: &Arc<Plan>, finding: &SearchFinding, stop: Stop) -> Witnessed {
    let text = Witness::new(plan, &finding.violation, &finding.schedule).to_ron();
    let (mut witnessed, played) = (Witnessed::new(plan, finding), Played::Schedule(&finding.schedule));
    witnessed.witness_text = args.work.shard.map(|_| text.clone());
    save_witness(&args.out, plan.scenario.name(), &mut witnessed, text);
    if !stop.is_due() {
        witnessed.found.story = story::tell(plan, played, std::slice::from_ref(&finding.violation)).concat();
    }
    witnessed.timeline = args.presentation.html.as_ref().and_then(|_| observe::timeline(plan, played, stop));
    witnessed
}

/// Says so if the time ran out after the search, while its findings were being shrunk and told.
pub fn note_haste(stop: Stop, findings: usize) {
    if findings > 0 && stop.extended().is_due() {
        output::complain("note", "there was no time to shrink every finding in full, and some may lack their story");
    }
}

pub fn main(args: &Args) -> Result<Status, Failure> {
    if let Some(bench) = args.real.open(&RunTime::default())? {
        let Args { runs, seed, faults, first, ref out, ref work, ref presentation, .. } = *args;
        let search = RealSearch { bench: bench.within(work.time), runs, seed, faults, first, out, work, presentation };
        return search.main(&args.file, &args.overrides.settings()?);
    }
    let plan = inputs::plan(&args.file, &args.overrides.settings()?)?;
    args.presentation.check()?;
    files::check_folder(&args.out)?;
    let stop = args.work.begin();
    let (asked, mut exploration) = search(args, &plan, stop)?;
    exploration.shrink(&plan, args.work.threads(), stop.extended());
    let violations = exploration.findings.iter().map(|it| witnessed(args, &plan, it, stop.extended().extended()));
    let mut report = SearchReport::new(&plan, asked, &exploration, violations.collect());
    note_haste(stop, report.violations.len());
    report.shard = args.work.shard.map(|shard| Share::new(shard, &plan.scenario.texts()));
    args.presentation.present(&report)?;
    Ok(Status::of(report.verdict, report.as_expected))
}
