//! `reconsim audit`.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use itertools::Itertools;

use super::{
    Failure, Status, files,
    gates::Gates,
    inputs,
    options::Overrides,
    output::{self, Presentation},
    run,
};
use crate::{
    audit::{AuditLog, is_log},
    plan::{Plan, Scenario, starter::Stack},
    play::Review,
    report::{audit::AuditReport, log::Log, measure::Meter, story::RecentStories, timeline::Drafter},
    scenario::source::{Files, Source},
};

/// Count the churn and check the invariants in a real cluster's audit log
#[derive(clap::Args)]
#[command(after_help = "Examples:
  reconsim audit audit.log
  reconsim audit /var/log/kubernetes/audit/ --html report.html
  reconsim audit e2e.log.gz --scenario budgets.ron --baseline baseline.json")]
pub struct Args {
    /// Audit logs or folders of them, plain or gzipped, as the API server, GKE or EKS writes them
    #[arg(required = true)]
    logs: Vec<PathBuf>,
    /// Take the releases, Kueue's configuration, the budgets, rules and accepted findings from this scenario
    #[arg(long, value_name = "FILE")]
    scenario: Option<PathBuf>,
    /// Rename namespaces, objects, images and users
    #[arg(long, alias = "anonymize")]
    anonymise: bool,
    #[command(flatten)]
    overrides: Overrides,
    #[command(flatten)]
    gates: Gates,
    #[command(flatten)]
    presentation: Presentation,
    /// Print every request that is counted to standard error
    #[arg(long, help_heading = "Output")]
    log: bool,
}

/// The audit logs under a folder.
fn under(folder: &Path) -> impl Iterator<Item = Result<PathBuf, walkdir::Error>> {
    let entries = walkdir::WalkDir::new(folder).follow_links(true).sort_by_file_name().into_iter();
    entries.map_ok(walkdir::DirEntry::into_path).filter_ok(|file| is_log(file))
}

/// Whether it is an audit log, or a folder with one.
pub fn has_log(path: &Path) -> bool {
    under(path).any(|found| found.is_ok())
}

/// The files themselves, and the logs under the folders.
pub fn open(paths: &[PathBuf]) -> Result<AuditLog, Failure> {
    let mut logs = Vec::new();
    for path in paths {
        if !path.is_dir() {
            logs.push(if path == Path::new("-") { "/dev/stdin".into() } else { path.clone() });
            continue;
        }
        let own: Vec<_> = under(path).try_collect().map_err(|it| it.to_string())?;
        if own.is_empty() {
            return Err(format!("{} has no audit log in it", path.display()).into());
        }
        logs.extend(own);
    }
    logs.iter().for_each(|log| files::protect(log));
    let log = AuditLog::read(&logs)?;
    output::warn(&log.census.warnings);
    Ok(log)
}

impl Args {
    fn scenario(&self, log: &AuditLog) -> Result<Arc<Scenario>, Failure> {
        let Some(path) = &self.scenario else {
            let source = Source::new("the log", &Stack::of_log(&log.census).scenario("audit"));
            return Ok(Scenario::read(source, &Files::Held(Default::default()))?);
        };
        inputs::scenario(path)
    }
}

pub fn main(args: &Args) -> Result<Status, Failure> {
    let (settings, baseline) = (args.overrides.settings()?, args.gates.open()?);
    if !settings.policies.is_empty() {
        return Err("--policy cannot change what a log shows; use it on the scenario from `init --from`"
            .to_owned()
            .into());
    }
    let log = open(&args.logs)?;
    let mut plan = Plan::new(&args.scenario(&log)?, &settings)?;
    // The log takes the place of the steps.
    Arc::make_mut(&mut plan).warnings.retain(|it| it.weight.name() != Some("steps"));
    files::check(args.presentation.html.iter().chain(args.gates.output()))?;
    output::warn(&plan.warnings);
    let review =
        Review { log: &log, plan: &plan, is_configured: args.scenario.is_some(), is_anonymous: args.anonymise };
    let printer = args.log.then_some(Log { is_full: false, print: |line: &str| output::say(line) });
    let mut watchers = (Meter::default(), (RecentStories::default(), printer));
    let reviewed = review.judge(&mut watchers)?;
    let (meter, (stories, _)) = watchers;
    let (outcome, measured) = (&reviewed.outcome, meter.finish(&reviewed.outcome));
    let implicated = Vec::from_iter(outcome.violations.iter().map(|violation| violation.object));
    let mut drafter =
        args.presentation.html.as_ref().map(|_| Drafter::new(&measured.ledger, outcome.steps, &implicated));
    drafter.iter_mut().try_for_each(|drafter| review.show(drafter))?;
    let mut report = AuditReport::new(&review, reviewed, measured, stories.told);
    report.run.timeline = drafter.map(Drafter::finish);
    let shown = log.census.warnings.iter().map(|it| if args.anonymise { it.message.clone() } else { it.to_string() });
    let assumed = Stack::of_log(&log.census).assumption(&settings).filter(|_| args.scenario.is_none());
    report.run.caveats.warnings.extend(shown.chain(assumed));
    args.gates.apply(baseline.as_ref(), std::slice::from_mut(&mut report.run), true)?;
    args.presentation.present(&report)?;
    Ok(run::status(&report.run))
}
