//! Flags that several commands share.

use std::{
    io::IsTerminal,
    path::PathBuf,
    sync::atomic::{AtomicBool, Ordering},
    time::{Duration, Instant},
};

use indicatif::{ProgressBar, ProgressStyle};

use super::Failure;
use crate::{
    explore::{Control, Shard},
    manifest,
    scenario::{Settings, settings},
};

#[derive(clap::Args, Default)]
#[command(next_help_heading = "Releases")]
pub struct Overrides {
    /// Run a component at another release, such as kueue=0.8.2
    #[arg(long, value_name = "COMPONENT=VERSION")]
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
            settings.policies.insert(file.display().to_string(), manifest::read_file(file)?);
        }
        Ok(settings)
    }
}

#[derive(clap::Args)]
#[command(next_help_heading = "Work")]
pub struct Work {
    /// Threads to use [default: one for each core]. The result does not depend on it
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=1024))]
    threads: Option<u16>,
    /// Stop after this long, such as 90s or 10m, and report what was found
    #[arg(long, value_name = "TIME", value_parser = humantime::parse_duration)]
    time: Option<Duration>,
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

static INTERRUPTED: AtomicBool = AtomicBool::new(false);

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

    /// [`Work::supervise`], for this shard's part of some runs. With no count to reach, using up the time is doing
    /// all that was asked, so the result was not cut short.
    pub fn supervise_runs<R, E>(
        &self,
        runs: Option<u64>,
        unit: &str,
        work: impl FnOnce(&Control) -> Result<R, E>,
        cut_short: impl FnOnce(&mut R) -> &mut Option<String>,
    ) -> Result<R, E> {
        let mut result = self.supervise(runs.map(|runs| self.share().count_of(runs)), unit, work)?;
        cut_short(&mut result).take_if(|_| runs.is_none() && !INTERRUPTED.load(Ordering::Relaxed));
        Ok(result)
    }

    /// Does some work under a progress bar, the time budget and Ctrl-C. A second Ctrl-C ends the process.
    pub fn supervise<R>(&self, total: Option<u64>, unit: &str, work: impl FnOnce(&Control) -> R) -> R {
        // Where no handler can be set, Ctrl-C simply ends the process.
        let _ = ctrlc::set_handler(|| {
            if INTERRUPTED.swap(true, Ordering::Relaxed) {
                std::process::exit(130);
            }
        });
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
            deadline: self.time.and_then(|time| Instant::now().checked_add(time)),
            interrupted: Some(&INTERRUPTED),
            progress: std::io::stderr().is_terminal().then_some(&progress),
        });
        bar.finish_and_clear();
        result
    }
}
