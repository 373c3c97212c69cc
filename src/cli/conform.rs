//! `reconsim conform`.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use super::{
    Failure, Status, files, inputs,
    observe::Observer,
    options::Overrides,
    output::{self, Presentation},
    real::{Bench, Binaries, RunTime},
};
use crate::{
    backend::real::Lab,
    explore::{self, Control, Stop},
    plan::Plan,
    report::conform::{Agreement, Comparison, Conformance, Sighting, Unplayed, recording},
};

/// The model's runs beside the ordinary one, which show what ties and a busy machine can change.
const SLOW_RUNS: u32 = 24;

/// Play scenarios on the model and on real binaries, and show where they differ
#[derive(clap::Args)]
#[command(after_help = "Examples:
  reconsim conform scenarios/partial-admission --binary kueue=bin/manager --checkout kueue=.
  reconsim conform my.ron --save recordings

Exit status: 0 they agree, 1 they differ, 2 bad input, 3 inconclusive.")]
pub struct Args {
    /// Scenario files or folders of them
    #[arg(required = true)]
    paths: Vec<PathBuf>,
    /// The most real runs of one scenario. Without --save, it is repeated only while it differs
    #[arg(long, value_name = "N", default_value_t = 3, value_parser = clap::value_parser!(u8).range(1..))]
    runs: u8,
    /// Write each scenario with what the real runs showed, as DIR/NAME/observed.json
    #[arg(long, value_name = "DIR")]
    save: Option<PathBuf>,
    /// How many clusters to run at once
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u16).range(1..=1024))]
    threads: u16,
    #[command(flatten)]
    binaries: Binaries,
    #[command(flatten)]
    time: RunTime,
    #[command(flatten)]
    overrides: Overrides,
    #[command(flatten)]
    presentation: Presentation,
}

/// What a recording of a plan consists of, but for `observed.json`.
fn copies(folder: &Path, plan: &Plan) -> Result<(PathBuf, Vec<(PathBuf, String)>), Failure> {
    let (scenario, folder) = (&plan.scenario, folder.join(files::slug(plan.scenario.name())));
    let is_inside =
        |name: &String| Path::new(name).components().all(|it| matches!(it, std::path::Component::Normal(_)));
    if let Some(name) = scenario.files.keys().find(|name| !is_inside(name)) {
        let path = &scenario.source.path;
        return Err(
            format!("{path}: --save copies the files that it names, so {name} must be in or below its folder").into()
        );
    }
    let named = scenario.files.iter().map(|(name, text)| (folder.join(name), text.clone()));
    let copies = named.chain([(folder.join("scenario.ron"), scenario.source.text.clone())]);
    // A recording that is made again keeps its files.
    let copies = copies.filter(|(path, text)| !std::fs::read_to_string(path).is_ok_and(|old| old == *text)).collect();
    Ok((folder, copies))
}

fn save(folder: &Path, plan: &Plan, real: &[Sighting]) -> Result<(), Failure> {
    if real.iter().any(|run| run.end.is_none()) {
        output::complain(
            "warning",
            format!("{}: a real run did not end, so it is not saved", plan.scenario.source.path),
        );
        return Ok(());
    }
    let (folder, mut copies) = copies(folder, plan)?;
    copies.push((folder.join("observed.json"), recording::write(real)));
    files::carry_on(copies.iter().try_for_each(|(path, text)| files::save(path, text)));
    Ok(())
}

impl Args {
    fn compare(&self, bench: &Bench, lab: &mut Lab, plan: &Arc<Plan>) -> Result<Comparison, Failure> {
        let (mut model, mut real) = (vec![Sighting::of_model(plan, None)], Vec::new());
        loop {
            let (report, history) = bench.observe(lab, plan, &Observer::default(), false, Stop::NEVER)?;
            real.push(Sighting::of_history(report, &history));
            let mut comparison = Comparison::new(plan, &model, &real);
            if comparison.agreement == Agreement::Differ && model.len() == 1 {
                model.extend((0..SLOW_RUNS).map(|seed| Sighting::of_model(plan, Some(seed))));
                comparison = Comparison::new(plan, &model, &real);
            }
            if real.len() >= self.runs.into() || comparison.agreement == Agreement::Agree && self.save.is_none() {
                self.save.iter().try_for_each(|folder| save(folder, plan, &real))?;
                return Ok(comparison);
            }
        }
    }

    /// Fails before any run if a recording cannot be written, or would replace an input or another recording.
    fn check_outputs<'a>(&self, plans: impl Iterator<Item = &'a Arc<Plan>>) -> Result<(), Failure> {
        let mut outputs = Vec::from_iter(self.presentation.html.clone());
        for (plan, folder) in plans.filter_map(|plan| Some((plan, self.save.as_ref()?))) {
            let (folder, copies) = copies(folder, plan)?;
            outputs.extend(copies.into_iter().map(|(path, _)| path).chain([folder.join("observed.json")]));
        }
        files::check(&outputs)
    }
}

pub fn main(args: &Args) -> Result<Status, Failure> {
    let (settings, paths) = (args.overrides.settings()?, inputs::expand(&args.paths)?);
    let bench = args.binaries.open(&args.time);
    let plans = Vec::from_iter(paths.iter().map(|path| bench.plan(&inputs::scenario(path)?, &settings)));
    if let [Err(failure)] = &plans[..] {
        return Err(failure.clone());
    }
    args.check_outputs(plans.iter().flatten())?;
    plans.iter().flatten().for_each(|plan| output::warn(&plan.warnings));
    let mut report = Conformance::new();
    let work = |lab: &mut Lab, turn: u64| args.compare(&bench, lab, &plans[turn as usize].clone()?);
    let fold = |turn: u64, result: Result<Comparison, Failure>| {
        match result {
            Ok(comparison) => {
                if paths.len() > 1 {
                    output::say(comparison.summary());
                }
                report.scenarios.push(comparison);
            }
            Err(Failure(message)) => {
                output::complain("error", &message);
                report.errors.push(Unplayed { path: paths[turn as usize].display().to_string(), message });
            }
        }
        true
    };
    explore::in_order(&Control::threads(args.threads.into()), plans.len() as u64, || bench.lab(), work, fold);
    args.presentation.present(&report)?;
    Ok(match (report.errors.len(), report.count(Agreement::Differ), report.count(Agreement::Inconclusive)) {
        (0, 0, 0) => Status::Expected,
        (0, 0, _) => Status::Inconclusive,
        (0, ..) => Status::Unexpected,
        _ => Status::BadInput,
    })
}
