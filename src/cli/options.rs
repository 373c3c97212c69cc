//! Flags that several commands share.

use std::{io::IsTerminal, path::PathBuf, time::Duration};

use indicatif::{ProgressBar, ProgressStyle};

use super::{Failure, inputs, interrupt};
use crate::{
    explore::{Control, Shard, Stop},
    scenario::{Settings, settings},
};

#[derive(clap::Args, Default)]
#[command(next_help_heading = "Settings")]
pub struct Overrides {
    /// Choose a release or set a field: kueue=0.8.2, 'clusterqueue/*:spec.queueingStrategy=StrictFIFO',
    /// kueue.config.clientConnection.qps=5 or load.intensity=2
    #[arg(long, value_name = "NAME=VALUE")]
    set: Vec<String>,
    /// Set a feature gate, such as apiserver:JobManagedBy=false
    #[arg(long, value_name = "COMPONENT:GATE=BOOL")]
    gate: Vec<String>,
    /// Put a named behaviour in (`reconsim behaviours` lists them)
    #[arg(long, value_name = "BEHAVIOUR")]
    with: Vec<String>,
    /// Leave a named behaviour out
    #[arg(long, value_name = "BEHAVIOUR")]
    without: Vec<String>,
    /// Enforce the ValidatingAdmissionPolicies and bindings in this manifest
    #[arg(long, value_name = "FILE")]
    policy: Vec<PathBuf>,
}

impl Overrides {
    pub fn settings(&self) -> Result<Settings, Failure> {
        let mut settings = Settings::default();
        if let Some(gate) = self.gate.iter().find(|gate| !gate.contains(':')) {
            return Err(format!("--gate {gate}: name the component too, as in apiserver:JobManagedBy=false").into());
        }
        for (flag, assignments) in [("--set", &self.set), ("--gate", &self.gate)] {
            for assignment in assignments {
                settings.assign(assignment).map_err(|why| format!("{flag} {assignment}: {why}"))?;
            }
        }
        for (name, on) in self.with.iter().map(|name| (name, true)).chain(self.without.iter().map(|name| (name, false)))
        {
            if settings.behaviours.insert(settings::behaviour(name)?.name.into(), on) == Some(!on) {
                return Err(format!("{name} is in both --with and --without").into());
            }
        }
        for file in &self.policy {
            settings.policies.insert(file.display().to_string(), inputs::text(file)?);
        }
        Ok(settings)
    }
}

/// The settings that `--against` gives.
pub fn against(assignments: &[String]) -> Result<Settings, Failure> {
    let mut settings = Settings::default();
    assignments.iter().try_for_each(|it| settings.assign(it).map_err(|why| format!("--against {it}: {why}")))?;
    Ok(settings)
}

#[derive(clap::Args)]
#[command(next_help_heading = "Work")]
pub struct Work {
    /// Threads to use [default: one for each core]. The result does not depend on it
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=1024))]
    pub threads: Option<u16>,
    /// Stop after this long, such as 90s or 10m, and report what was found
    #[arg(long, value_name = "TIME", value_parser = humantime::parse_duration)]
    pub time: Option<Duration>,
    /// Do share I of N, counting from 0. With N alone, I is $JOB_COMPLETION_INDEX
    #[arg(long, value_name = "I/N", value_parser = shard)]
    pub shard: Option<Shard>,
}

fn shard(text: &str) -> Result<Shard, String> {
    if text.contains('/') {
        return text.parse();
    }
    let index = std::env::var("JOB_COMPLETION_INDEX").map_err(|_| "give I/N, or set JOB_COMPLETION_INDEX")?;
    format!("{index}/{text}").parse()
}

pub fn cores() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
}

const DEFAULT_RUNS: u64 = 1000;

impl Work {
    pub fn threads(&self) -> usize {
        self.threads.map_or_else(cores, usize::from)
    }

    /// How many runs to make. `None` is as many as `--time` allows.
    pub fn runs(&self, asked: Option<u64>) -> Option<u64> {
        asked.or(self.time.is_none().then_some(DEFAULT_RUNS))
    }

    pub fn share(&self) -> Shard {
        self.shard.unwrap_or(Shard::WHOLE)
    }

    /// Starts the time budget. From now on, Ctrl-C ends the work and not the process.
    pub fn begin(&self) -> Stop<'static> {
        Stop::new(self.time, Some(interrupt::heed()))
    }

    /// Why a search did less than was asked, if it did. With no count to reach, using up the time is doing all that was
    /// asked, provided that something was `done`.
    pub fn shortfall(cut_short: Option<String>, runs: Option<u64>, done: u64, stop: Stop) -> Option<String> {
        cut_short.filter(|_| runs.is_some() || done == 0 || stop.is_interrupted())
    }

    /// Does some work under a progress bar.
    pub fn supervise<R>(&self, stop: Stop, total: Option<u64>, unit: &str, work: impl FnOnce(&Control) -> R) -> R {
        let extent = if total.is_some() { "{bar:30} {human_pos}/{human_len}" } else { "{spinner} {human_pos}" };
        let style = ProgressStyle::with_template(&format!("{extent} {unit}, {{msg}} findings, {{elapsed}}"));
        let bar = total.map_or_else(ProgressBar::no_length, ProgressBar::new);
        bar.set_style(style.expect("the template is well formed"));
        let progress = |done, findings: usize| {
            bar.set_position(done);
            if bar.message() != findings.to_string() {
                bar.set_message(findings.to_string());
            }
        };
        let result = work(&Control {
            threads: self.threads(),
            stop,
            known: None,
            progress: std::io::stderr().is_terminal().then_some(&progress),
        });
        bar.finish_and_clear();
        result
    }
}
