//! `reconsim explore`.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use super::{
    Failure, Status, inputs, observe,
    options::{Overrides, Work},
    output::{self, Presentation},
};
use crate::{
    api::digest,
    explore::{self, Bounds, Control, Exploration, Finding, Sampling, Witness},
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
    /// Schedules to sample [default: 1000, or as many as --time allows]
    #[arg(long, value_name = "N", conflicts_with = "exhaustive", value_parser = clap::value_parser!(u64).range(1..))]
    runs: Option<u64>,
    /// Chooses the sample
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u64,
    /// The most faults in one schedule
    #[arg(long, value_name = "F", default_value_t = 0)]
    faults: u8,
    /// Visit every schedule within --delays and --faults, on one thread
    #[arg(long, conflicts_with = "shard")]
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
    work: Work,
    #[command(flatten)]
    presentation: Presentation,
}

fn search(args: &Args, plan: &Arc<Plan>) -> Result<(Asked, Exploration), Failure> {
    let Args { seed, faults, first, .. } = *args;
    if args.exhaustive {
        let delays = args.delays.unwrap_or(1);
        let bounds = Bounds { states: args.max_states, first, ..Bounds::new(delays, faults) };
        let exploration = args.work.supervise(None, "states", |control| explore::exhaust(plan, &bounds, control))?;
        return Ok((Asked::Exhaustive { delays, faults }, exploration));
    }
    let (runs, shard) = (args.work.runs(args.runs), args.work.share());
    let sampling = Sampling { runs: runs.unwrap_or(u64::MAX), seed, faults: faults.into(), shard, first };
    let sample = |control: &Control| explore::sample(plan, &sampling, control);
    let exploration = args.work.supervise_runs(runs, "schedules", sample, |it| &mut it.cut_short)?;
    Ok((Asked::Sampled { runs: runs.unwrap_or(0), seed, faults: faults.into() }, exploration))
}

/// A witness's name follows from its content, so that one search never overwrites another's.
pub fn save_witness(folder: &Path, scenario: &str, invariant: &str, text: &str) -> Result<String, Failure> {
    let (scenario, invariant) = (output::slug(scenario), output::slug(invariant));
    let path = folder.join(format!("{scenario}-{invariant}-{:08x}.ron", digest(&text) as u32));
    output::save(&path, text).map(|()| path.display().to_string())
}

fn witnessed(args: &Args, plan: &Arc<Plan>, finding: &Finding) -> Result<Witnessed, Failure> {
    let text = Witness::new(plan, &finding.violation, &finding.schedule).to_ron();
    let path = save_witness(&args.out, plan.scenario.name(), finding.violation.invariant, &text)?;
    let mut witnessed = Witnessed::new(plan, finding, path);
    witnessed.witness_text = args.work.shard.map(|_| text);
    let stories = story::tell(plan, Played::Schedule(&finding.schedule), std::slice::from_ref(&finding.violation));
    witnessed.found.story = stories.concat();
    witnessed.timeline =
        args.presentation.html.is_some().then(|| observe::timeline(plan, Played::Schedule(&finding.schedule)));
    Ok(witnessed)
}

pub fn main(args: &Args) -> Result<Status, Failure> {
    args.presentation.check()?;
    let plan = inputs::plan(&args.file, &args.overrides.settings()?)?;
    let (asked, mut exploration) = search(args, &plan)?;
    exploration.shrink(&plan, args.work.threads());
    let violations = exploration.findings.iter().map(|finding| witnessed(args, &plan, finding));
    let mut report = SearchReport::new(&plan, asked, &exploration, violations.collect::<Result<_, _>>()?);
    report.shard = args.work.shard.map(|shard| Share::new(shard, &plan.scenario.texts()));
    args.presentation.present(&report)?;
    Ok(Status::of(report.verdict, report.as_expected))
}
