//! `reconsim explore`.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use super::{
    Failure, Status, files, inputs,
    known::KnownFlags,
    observe,
    options::{self, Overrides, Work},
    output::{self, Presentation},
    real::{Real, RunTime},
    recognise::recognise,
    trials::RealSearch,
};
use crate::{
    api::digest,
    explore::{
        self, Bounds, Control, Diagnoser, Exploration, FindingCause, KnownCauses, Sampling, Schedule, SearchFinding,
        Stop, Witness,
    },
    plan::Plan,
    report::{
        merge::Share,
        search::{SearchBounds, SearchReport, Witnessed},
        story::{self, Played},
    },
};

/// Search a scenario's schedules for races, and save the smallest witness of each
#[derive(clap::Args)]
#[command(after_help = "Examples:
  reconsim explore scenarios/bugs/late-admission-erases-eviction.ron --runs 10000
  reconsim explore my.ron --faults 1 --time 5m
  reconsim explore my.ron --exhaustive --delays 1
  reconsim explore my.ron --runs 20000 --save-known known.json
  reconsim explore my.ron --known known.json --seed 7
  reconsim explore my.ron --against kueue=0.18")]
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
    /// Visit every schedule within --delays and --faults
    #[arg(long, conflicts_with = "real")]
    exhaustive: bool,
    /// The most delays in one schedule of an exhaustive search [default: 1]
    #[arg(long, value_name = "D", requires = "exhaustive")]
    delays: Option<u8>,
    /// End an exhaustive search as inconclusive once it keeps this many states
    #[arg(long, value_name = "N", default_value_t = Bounds::DEFAULT_STATES)]
    max_states: u64,
    /// Stop at the first finding that is neither accepted nor known
    #[arg(long, conflicts_with = "shard")]
    first: bool,
    /// Fail only on findings that do not show with this: kueue=0.18, BEHAVIOUR=off or COMPONENT:GATE=false
    #[arg(long, value_name = "SETTING", conflicts_with_all = ["shard", "first", "real"])]
    against: Vec<String>,
    /// Where to write witnesses
    #[arg(long, value_name = "DIR", default_value = "witnesses")]
    out: PathBuf,
    #[command(flatten)]
    known: KnownFlags,
    #[command(flatten)]
    overrides: Overrides,
    #[command(flatten)]
    real: Real,
    #[command(flatten)]
    work: Work,
    #[command(flatten)]
    presentation: Presentation,
}

/// With `is_thorough`, the causes will stand for all that can be found, so the search goes on around them.
fn search(
    args: &Args,
    plan: &Arc<Plan>,
    known: Option<&KnownCauses>,
    is_thorough: bool,
    stop: Stop,
) -> Result<(SearchBounds, Exploration), Failure> {
    let Args { seed, faults, first, .. } = *args;
    if args.exhaustive {
        let delays = args.delays.unwrap_or(1);
        let bounds = Bounds { states: args.max_states, first, shard: args.work.share(), ..Bounds::new(delays, faults) };
        let exhaust = |control: &Control| explore::exhaust(plan, &bounds, &Control { known, ..*control });
        return Ok((SearchBounds::Exhaustive { delays, faults }, args.work.supervise(stop, None, "states", exhaust)?));
    }
    let (runs, shard) = (args.work.runs(args.runs), args.work.share());
    let sampling = Sampling { runs: runs.unwrap_or(u64::MAX), seed, faults: faults.into(), shard, first };
    let goes_on = is_thorough && faults > 0;
    let sample = |control: &Control| {
        let control = Control { known, ..*control };
        let own = if goes_on && runs.is_none() { stop.share(0.8) } else { stop };
        let mut exploration = explore::sample(plan, &sampling, &Control { stop: own, ..control })?;
        if goes_on && !stop.is_due() && !(first && exploration.has_new(plan, known)) {
            explore::sample_around(plan, &sampling, &control, &mut exploration)?;
        }
        Ok::<_, Failure>(exploration)
    };
    let mut exploration = args.work.supervise(stop, runs.map(|runs| shard.count_of(runs)), "schedules", sample)?;
    exploration.cut_short = Work::shortfall(exploration.cut_short, runs, exploration.schedules, stop);
    Ok((SearchBounds::Sampled { runs: runs.unwrap_or(0), seed, faults: faults.into() }, exploration))
}

/// The scenario under the settings of `--against`, and what the same search finds there.
struct OtherSide {
    flags: String,
    plan: Arc<Plan>,
    causes: KnownCauses,
}

impl OtherSide {
    fn search(args: &Args, plan: &Plan, stop: Stop) -> Result<Self, Failure> {
        let against = options::against(&args.against)?;
        let flags = against.flags().join(" ");
        let under_flags = |Failure(message)| Failure(format!("with {flags}: {message}"));
        let plan =
            Plan::new(&plan.scenario, &plan.settings.clone().merged(&against)).map_err(|it| under_flags(it.into()))?;
        let (_, found) =
            search(args, &plan, Some(&KnownCauses::default()), true, stop.share(0.5)).map_err(under_flags)?;
        let causes = KnownCauses(found.findings.into_iter().filter_map(|finding| finding.cause).collect());
        Ok(Self { flags, plan, causes })
    }

    /// A sample can miss what the other side has, so a finding's own schedule is played there too.
    fn excuse(&self, cause: &FindingCause, schedule: &Schedule, stop: Stop) -> Option<String> {
        let has_it = self.causes.cover(cause) || Diagnoser::new(&self.plan, stop).shows(cause, schedule);
        has_it.then(|| format!("it also shows with {}", self.flags))
    }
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

fn witnessed(args: &Args, plan: &Arc<Plan>, finding: &SearchFinding, excuse: Option<String>, stop: Stop) -> Witnessed {
    let SearchFinding { violation, schedule, cause, .. } = finding;
    let text = Witness::new(plan, violation, schedule).to_ron();
    let (mut witnessed, played) = (Witnessed::new(plan, finding), Played::Schedule(schedule));
    witnessed.found.accepted |= excuse.is_some();
    witnessed.provenance.known = excuse;
    witnessed.witness_text = args.work.shard.map(|_| text.clone());
    save_witness(&args.out, plan.scenario.name(), &mut witnessed, text);
    if !stop.is_due() {
        witnessed.found.story = story::tell(plan, played, std::slice::from_ref(violation)).concat();
        witnessed.provenance.matches = cause.iter().flat_map(|cause| recognise(plan, schedule, cause, stop)).collect();
    }
    witnessed.timeline = args.presentation.html.as_ref().and_then(|_| observe::timeline(plan, played, stop));
    args.presentation.add_bug_report(&mut witnessed.found, plan, violation, schedule, stop);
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
        if args.known.is_gating() || args.known.is_saving() {
            return Err("--known and --save-known need the model, which alone can trace a cause".to_owned().into());
        }
        let Args { runs, seed, faults, first, ref out, ref work, ref presentation, .. } = *args;
        let search = RealSearch { bench: bench.within(work.time), runs, seed, faults, first, out, work, presentation };
        return search.main(&args.file, &args.overrides.settings()?);
    }
    let plan = inputs::plan(&args.file, &args.overrides.settings()?)?;
    let listed = args.known.open()?;
    files::check(args.presentation.html.iter().chain(args.known.output()))?;
    files::check_folder(&args.out)?;
    let stop = args.work.begin();
    let other = (!args.against.is_empty()).then(|| OtherSide::search(args, &plan, stop)).transpose()?;
    let known = listed.clone().or(other.as_ref().map(|_| KnownCauses::default()));
    let (asked, mut exploration) = search(args, &plan, known.as_ref(), args.known.is_saving(), stop)?;
    exploration.shrink(&plan, args.work.threads(), stop.extended());
    let excuse = |SearchFinding { cause, schedule, .. }: &SearchFinding| {
        let cause = cause.as_ref()?;
        args.known.excuse(listed.as_ref(), cause).or_else(|| other.as_ref()?.excuse(cause, schedule, stop.extended()))
    };
    let excuses = Vec::from_iter(exploration.findings.iter().map(excuse));
    let violations = exploration
        .findings
        .iter()
        .zip(excuses)
        .map(|(it, excuse)| witnessed(args, &plan, it, excuse, stop.extended().extended()));
    let mut report = SearchReport::new(&plan, asked, &exploration, violations.collect());
    if known.is_some() {
        report.tell_apart_by_cause(args.known.is_gating() || other.is_some());
    }
    note_haste(stop, report.violations.len());
    report.shard = args.work.shard.map(|shard| Share::new(shard, &(plan.scenario.texts(), &listed)));
    args.known.save(listed, exploration.causes(&plan), exploration.cut_short.as_deref());
    args.presentation.present(&report)?;
    Ok(Status::of(report.verdict, report.as_expected))
}
