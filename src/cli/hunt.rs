//! `reconsim hunt`.

use std::path::PathBuf;

use super::{
    Failure, Status, explore, files, inputs,
    known::KnownFlags,
    options::{self, Overrides, Work},
    output::{self, Presentation},
    recognise::recognise,
};
use crate::{
    explore::{Control, KnownCauses, Stop, Witness},
    hunt::{Catch, Fixed, Hunt, Quarry},
    manifest,
    play::{Caveats, Gap, Verdict},
    report::{
        hunt::{Caught, HuntBounds, HuntReport},
        known::Provenance,
        merge::Share,
        run::{FORMAT, Found},
        story::{self, Played},
    },
};

/// Generate scenarios to find new bugs, a livelock in your own queues, or what an upgrade changes
#[derive(clap::Args)]
#[command(after_help = "Examples:
  reconsim hunt --runs 5000
  reconsim hunt --config queues.yaml --time 2m
  reconsim hunt --set kueue=0.14.1 --against kueue=0.14.2")]
pub struct Args {
    /// Scenarios to generate [default: 1000, or as many as --time allows]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..))]
    runs: Option<u64>,
    /// Chooses the scenarios
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u64,
    /// Perturbed schedules to try on each, after the ordinary one
    #[arg(long, value_name = "N", default_value_t = 2)]
    schedules: u32,
    /// The most faults in one perturbed schedule
    #[arg(long, value_name = "F", default_value_t = 0)]
    faults: u8,
    /// Keep the queues, flavors and Kueue Configuration of these manifests, and vary only what is submitted
    #[arg(long, value_name = "FILE", num_args = 1..)]
    config: Vec<PathBuf>,
    /// Look for what this changes: kueue=0.14.2, BEHAVIOUR=on or COMPONENT:GATE=false
    #[arg(long, value_name = "SETTING")]
    against: Vec<String>,
    /// Let the hunt pass although this is not modelled
    #[arg(long, value_name = "NAME")]
    waive: Vec<String>,
    /// Where to write the scenarios that show something
    #[arg(long, value_name = "DIR", default_value = "hunted")]
    out: PathBuf,
    #[command(flatten)]
    known: KnownFlags,
    #[command(flatten)]
    presentation: Presentation,
    #[command(flatten)]
    overrides: Overrides,
    #[command(flatten)]
    work: Work,
}

fn documents(paths: &[PathBuf]) -> Result<Vec<manifest::Document>, Failure> {
    let (mut documents, mut warnings) = (Vec::new(), Vec::new());
    for path in paths {
        for file in inputs::manifests(path)? {
            documents.extend(manifest::read(&file.text, &file.path, 1, &mut warnings)?);
        }
    }
    warnings.retain(|warning| !warning.message.contains("Configuration is not read"));
    crate::input::refuse_mistakes(&warnings, &[])?;
    output::warn(&warnings);
    crate::redact::Redactor::default().dump(&mut documents)?;
    Ok(documents)
}

fn caught(args: &Args, catch: &Catch, known: Option<&KnownCauses>, stop: Stop) -> Caught {
    let Catch { plan, schedule, .. } = catch;
    let needs_witness = schedule.needs() != "nothing" || !plan.settings.policies.is_empty();
    let witness =
        catch.violation.as_ref().filter(|_| needs_witness).map(|it| Witness::new(plan, it, schedule).to_ron());
    let text = witness.as_ref().unwrap_or(&plan.scenario.source.text);
    let path = args.out.join(format!("{}-{:04x}.ron", plan.scenario.name(), crate::api::digest(text) as u16));
    let is_saved = files::carry_on(files::save(&path, text));
    let path = path.display().to_string();
    let mut found = match &catch.violation {
        Some(violation) => {
            let tell = || story::tell(plan, Played::Schedule(schedule), std::slice::from_ref(violation)).concat();
            let story = if stop.is_due() { Vec::new() } else { tell() };
            Found { story, ..Found::new(plan, violation) }
        }
        None => Found { invariant: catch.invariant.into(), message: catch.message.clone(), ..Found::default() },
    };
    let provenance = catch.cause.as_ref().map_or_else(Provenance::default, |cause| Provenance {
        known: args.known.excuse(known, cause),
        matches: recognise(plan, schedule, cause, stop),
        cause: Some(cause.clone()),
    });
    found.accepted = provenance.known.is_some();
    catch.violation.iter().for_each(|it| args.presentation.add_bug_report(&mut found, plan, it, schedule, stop));
    Caught {
        found,
        provenance,
        text: (args.work.shard.is_some() || !is_saved).then(|| text.clone()),
        witness: witness.map(|_| path.clone()),
        scenario: path,
        needs: schedule.needs().into(),
        decisions: schedule.departures(),
        also: catch.also.iter().map(|name| (*name).to_owned()).collect(),
        count: catch.count,
        queues: catch.queues,
        jobs: catch.jobs,
        signature: catch.signature.clone(),
        rank: catch.rank,
    }
}

pub fn main(args: &Args) -> Result<Status, Failure> {
    let (settings, against) = (args.overrides.settings()?, options::against(&args.against)?);
    let known = args.known.open()?;
    let (runs, shard) = (args.work.runs(args.runs), args.work.share());
    let (seed, schedules, faults) = (args.seed, args.schedules, args.faults.into());
    let config = args.config.iter().map(|path| path.display().to_string()).collect();
    let asked = HuntBounds {
        runs: runs.unwrap_or(0),
        seed,
        schedules,
        faults,
        settings: settings.flags(),
        against: against.flags(),
        config,
        by_cause: known.is_some(),
    };
    let quarry = if args.against.is_empty() { Quarry::Violations } else { Quarry::Differences(against) };
    let documents = documents(&args.config)?;
    let objects = Vec::from_iter(documents.iter().map(|it| &it.object));
    let hunt = Hunt {
        runs: runs.unwrap_or(u64::MAX),
        seed,
        schedules,
        faults,
        shard,
        settings,
        quarry,
        fixed: (!args.config.is_empty()).then(|| Fixed::new(&documents)).transpose()?,
    };
    files::check(args.presentation.html.iter().chain(args.known.output()))?;
    files::check_folder(&args.out)?;
    let (stop, total) = (args.work.begin(), runs.map(|runs| shard.count_of(runs)));
    let hunted = args
        .work
        .supervise(stop, total, "scenarios", |control| hunt.run(&Control { known: known.as_ref(), ..*control }))?;
    let violations =
        Vec::from_iter(hunted.catches.iter().map(|it| caught(args, it, known.as_ref(), stop.extended().extended())));
    explore::note_haste(stop, violations.len());
    for (name, text) in &hunted.unfinished {
        let path = args.out.join(format!("{name}.ron"));
        if files::carry_on(files::save(&path, text)) {
            output::complain("note", format!("{} met the limit on steps", path.display()));
        }
    }
    let gaps = hunted.gaps.iter().map(|(name, message)| Gap::new(name, message.clone(), args.waive.contains(name)));
    let warnings = hunted.gaps.iter().map(|(_, message)| message.clone()).collect();
    let mut report = HuntReport {
        format: FORMAT,
        hunt: asked,
        shard: args.work.shard.map(|shard| Share::new(shard, &(&objects, &known))),
        verdict: Verdict::Inconclusive,
        limit: None,
        violations,
        caveats: Caveats { warnings, gaps: gaps.collect(), ..Caveats::default() },
        scenarios: hunted.scenarios,
        skipped: hunted.discarded,
        limited: hunted.limited,
        schedules: hunted.schedules,
        steps: hunted.steps,
        coverage: hunted.coverage,
    };
    let cut_short = Work::shortfall(hunted.cut_short, runs, hunted.scenarios, stop);
    args.known.save(known, hunted.catches.into_iter().filter_map(|it| it.cause), cut_short.as_deref());
    report.conclude(cut_short);
    args.presentation.present(&report)?;
    Ok(Status::of(report.verdict, report.verdict == Verdict::Holds))
}
