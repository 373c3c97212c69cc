//! `--real`: the flags that name real binaries, and a result from a run on them.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use super::{
    Failure, inputs,
    observe::{Observed, Observer},
    output,
};
use crate::{
    backend::real::{Build, Lab, Programs, RealRun},
    explore::{Aim, Forced, Forecast, Stop, Witness},
    plan::{Plan, Scenario},
    play::{History, Verdict},
    releases::Component,
    report::{log::Log, run::RunReport, story::Played},
    scenario::{Settings, source::Source},
};

/// How long one run on real binaries may take, unless `--time` says otherwise.
const DEFAULT_TIME: Duration = Duration::from_secs(600);
/// How much later than in the model a timer may fire on real binaries.
const SLACK: Duration = Duration::from_secs(2);

#[derive(clap::Args, Default)]
#[command(next_help_heading = "Real binaries")]
pub struct Binaries {
    /// Where etcd, kube-apiserver and kube-controller-manager are, if not on PATH [default: $KUBEBUILDER_ASSETS]
    #[arg(long, value_name = "DIR")]
    assets: Option<PathBuf>,
    /// A component's program, such as kueue=bin/manager. An Upgrade step needs NAME@VERSION=PATH
    #[arg(long, value_name = "NAME=PATH", value_parser = assignment)]
    binary: Vec<(Build, PathBuf)>,
    /// The source tree of that program, for its CRDs, webhooks and configuration
    #[arg(long, value_name = "NAME=DIR", value_parser = assignment)]
    checkout: Vec<(Build, PathBuf)>,
}

#[derive(clap::Args, Default)]
#[command(next_help_heading = "Real binaries")]
pub struct Real {
    /// Play on real binaries, in a private cluster on 127.0.0.1, and not on the model
    #[arg(long)]
    pub real: bool,
    #[command(flatten)]
    binaries: Binaries,
}

#[derive(clap::Args, Default)]
#[command(next_help_heading = "Real binaries")]
pub struct RunTime {
    /// How long one run on real binaries may take, start-up aside [default: 10m]
    #[arg(long, value_name = "TIME", value_parser = humantime::parse_duration)]
    pub time: Option<Duration>,
}

fn assignment(text: &str) -> Result<(Build, PathBuf), String> {
    let (name, path) = text.split_once('=').filter(|(_, path)| !path.is_empty()).ok_or("write it as kueue=PATH")?;
    let (name, version) = name.split_once('@').map_or((name, None), |(name, version)| (name, Some(version.to_owned())));
    Ok(((name.parse()?, version), path.into()))
}

impl Real {
    /// `None` without `--real`. Its flags are refused then, lest the model's verdict be taken for the binary's.
    pub fn open(&self, time: &RunTime) -> Result<Option<Bench>, Failure> {
        let Binaries { assets, binary, checkout } = &self.binaries;
        let given = [
            ("--assets", assets.is_some()),
            ("--binary", !binary.is_empty()),
            ("--checkout", !checkout.is_empty()),
            ("--time", time.time.is_some()),
        ];
        match given.iter().find(|(_, is_given)| *is_given) {
            Some((flag, _)) if !self.real => Err(format!("{flag} needs --real").into()),
            _ => Ok(self.real.then(|| self.binaries.open(time))),
        }
    }
}

impl Binaries {
    pub fn open(&self, time: &RunTime) -> Bench {
        let from_envtest = || std::env::var_os("KUBEBUILDER_ASSETS").filter(|it| !it.is_empty()).map(PathBuf::from);
        let programs = Programs {
            assets: self.assets.clone().or_else(from_envtest),
            binaries: self.binary.iter().cloned().collect(),
            checkouts: self.checkout.iter().cloned().collect(),
            audit_log: None,
        };
        let releases = Component::VERSIONED.into_iter().filter_map(|it| Some((it, programs.release(it)?))).collect();
        Bench { programs, releases, time: time.time.unwrap_or(DEFAULT_TIME) }
    }
}

/// The real binaries that a command was given.
pub struct Bench {
    programs: Programs,
    /// The release that each says it is.
    releases: BTreeMap<Component, String>,
    time: Duration,
}

/// Something to play on real binaries.
pub enum Errand {
    Scenario(Arc<Plan>),
    Forced {
        plan: Arc<Plan>,
        forced: Forced,
        sought: Sought,
    },
    /// A finding that nothing outside a process can force, and why.
    Unforced(Arc<Plan>, String),
}

/// What an order is forced for.
pub enum Sought {
    Nothing,
    /// The invariant that the model breaks in that order.
    Finding(String),
    NearMiss(Aim),
}

impl Errand {
    pub fn plan(&self) -> &Plan {
        let (Self::Scenario(plan) | Self::Forced { plan, .. } | Self::Unforced(plan, _)) = self;
        plan
    }
}

/// Why a run in which nothing broke has not tested what it was meant to.
fn doubt(report: &RunReport, history: &History, forced: &Forced, sought: &Sought) -> Option<String> {
    let is_unjudged = |name: &str| report.not_judged.iter().any(|it| it.invariant == name && it.part.is_empty());
    match sought {
        _ if report.verdict != Verdict::Holds => None,
        Sought::Finding(name) if is_unjudged(name) => {
            Some(format!("the finding breaks {name}, which cannot be judged here"))
        }
        Sought::Finding(_) => forced.caution(),
        Sought::NearMiss(aim) if aim.is_missed(history) => Some("the near miss did not come about".into()),
        Sought::NearMiss(_) | Sought::Nothing => None,
    }
}

impl Bench {
    pub fn within(self, time: Option<Duration>) -> Self {
        Self { time: time.unwrap_or(self.time), ..self }
    }

    pub fn auditing(mut self, log: Option<&Path>) -> Self {
        self.programs.audit_log = log.and_then(|path| std::path::absolute(path).ok());
        self
    }

    /// A cluster for one thread, which starts when it is first needed.
    pub fn lab(&self) -> Lab {
        Lab::new(self.programs.clone())
    }

    /// The scenario at the releases of the binaries, since those decide what it expects and what is promised. `--set`
    /// wins. A release that the table lacks counts as the last of its branch, or else as the newest.
    pub fn plan(&self, scenario: &Arc<Scenario>, settings: &Settings) -> Result<Arc<Plan>, Failure> {
        let mut settings = settings.clone();
        for (component, release) in &self.releases {
            let Some(member) = scenario.file.cluster.get(component.name()) else { continue };
            let branch = release.rsplit_once('.').map_or("", |(branch, _)| branch);
            let known = component.version(release).or_else(|_| component.version(branch));
            let version = known.unwrap_or_else(|_| component.newest());
            if component.version(&member.version) != Ok(version) {
                settings.set.entry(component.to_string()).or_insert(version.to_string());
            }
        }
        let plan = Plan::new(scenario, &settings)?;
        self.lab().check(&plan, self.time)?;
        Ok(plan)
    }

    /// A scenario, or the steps that force a witness's order.
    pub fn errand(&self, path: &Path, settings: &Settings) -> Result<Errand, Failure> {
        let source = inputs::source(path)?;
        if !Witness::is_in(&source) {
            return Ok(Errand::Scenario(self.plan(&inputs::opened(path, source)?, settings)?));
        }
        self.witness(&source, settings)
    }

    /// The order is worked out on the releases that the witness was found on, where the finding is sure to show.
    pub fn witness(&self, source: &Source, settings: &Settings) -> Result<Errand, Failure> {
        let witness = Witness::read(source)?;
        let plan = witness.plan(&source.path, &Settings::default())?;
        match witness.force(&plan, Stop::NEVER) {
            Ok(forced) => self.forced(forced, Sought::Finding(witness.invariant), settings),
            Err(unforced) => Ok(Errand::Unforced(plan, unforced.to_string())),
        }
    }

    pub fn forced(&self, forced: Forced, sought: Sought, settings: &Settings) -> Result<Errand, Failure> {
        Ok(Errand::Forced { plan: self.plan(&forced.scenario, settings)?, forced, sought })
    }

    pub fn run(
        &self,
        lab: &mut Lab,
        errand: &Errand,
        observer: &Observer,
        is_drawn: bool,
        stop: Stop,
    ) -> Result<RunReport, Failure> {
        let (plan, forced, sought) = match errand {
            Errand::Scenario(plan) => return Ok(self.observe(lab, plan, observer, is_drawn, stop)?.0),
            Errand::Unforced(plan, why) => return Ok(RunReport::unplayed(plan, format!("it was not played: {why}"))),
            Errand::Forced { plan, forced, sought } => (plan, forced, sought),
        };
        let (mut report, history) = self.observe(lab, plan, observer, is_drawn, stop)?;
        report.violations.sort_by_key(|found| !matches!(sought, Sought::Finding(name) if *name == found.invariant));
        if let Some(why) = forced.lapse(&history.outcome).or_else(|| doubt(&report, &history, forced, sought)) {
            report.set_unforced(why);
        }
        Ok(report)
    }

    /// Plays a plan once, and reports on it as on a run of the model.
    pub fn observe(
        &self,
        lab: &mut Lab,
        plan: &Arc<Plan>,
        observer: &Observer,
        wants_timeline: bool,
        stop: Stop,
    ) -> Result<(RunReport, History), Failure> {
        let log =
            (observer.log > 0).then_some(Log { is_full: observer.log > 1, print: |line: &str| output::say(line) });
        let forecast = Forecast::new(plan);
        let RealRun { history, pace, binaries, reconciles } =
            lab.play(plan, self.time, forecast.tail + SLACK, &mut (log, stop.watcher()))?;
        let silent = Observer { log: 0, trace: observer.trace.clone(), window: observer.window };
        let Observed { mut report, .. } = silent.observe(plan, Played::History(&history), wants_timeline)?;
        report.set_real(plan, binaries, reconciles);
        if stop.has_cut(&history.outcome) {
            report.limit = Some(stop.reason());
        } else if let Some(why) = forecast.blind_spot(plan, &pace).filter(|_| report.verdict == Verdict::Holds) {
            report.set_blind(why);
        }
        Ok((report, history))
    }
}
