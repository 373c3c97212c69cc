//! Plays one schedule under the watchers that the command line asks for.

use std::{path::PathBuf, sync::Arc};

use super::{
    Failure,
    files::{self, Draft},
    output,
};
use crate::{
    explore::{self, Stop},
    plan::Plan,
    play::{End, Outcome, Watcher},
    report::{
        log::Log,
        measure::{Measured, Meter, window::Window},
        run::{RunReport, Subject},
        story::{self, Played},
        timeline::{Drafter, Timeline},
        trace::Tracer,
    },
};

#[derive(clap::Args, Default)]
#[command(next_help_heading = "Output")]
pub struct Observer {
    /// Print every write to standard error; given twice, every action
    #[arg(long, action = clap::ArgAction::Count)]
    pub log: u8,
    /// Write every action as JSON Lines, which `reconsim perfetto` converts
    #[arg(long, value_name = "FILE")]
    pub trace: Option<PathBuf>,
    /// Measure queueing only in this part of the run, such as 2h..10h
    #[arg(long, value_name = "FROM..TO")]
    pub window: Option<Window>,
}

pub struct Observed {
    pub report: RunReport,
    pub outcome: Outcome,
    /// The decisions of a schedule that did not apply, by position.
    pub unapplied: Vec<usize>,
}

pub fn play(plan: &Arc<Plan>, played: Played, watcher: &mut impl Watcher) -> (Outcome, Vec<usize>) {
    match played {
        Played::Seed(seed) => (explore::play(plan, seed, watcher), Vec::new()),
        Played::History(history) => (history.replay(watcher), Vec::new()),
        Played::Schedule(schedule) => {
            let replayed = explore::follow(plan, schedule, watcher);
            (replayed.outcome, replayed.unapplied)
        }
    }
}

/// Plays a schedule again, now that it is known which of its jobs are worth drawing.
fn draw(plan: &Arc<Plan>, played: Played, outcome: &Outcome, measured: &Measured, stop: Stop) -> Timeline {
    let implicated = Vec::from_iter(outcome.violations.iter().map(|violation| violation.object));
    let mut watchers = (Drafter::new(&measured.ledger, outcome.steps, &implicated), stop.watcher());
    play(plan, played, &mut watchers);
    watchers.0.finish()
}

/// The timeline of a schedule that has not been measured, if there is time to draw it.
pub fn timeline(plan: &Arc<Plan>, played: Played, stop: Stop) -> Option<Timeline> {
    let mut watchers = (Meter::default(), stop.watcher());
    let (outcome, _) = play(plan, played, &mut watchers);
    let timeline = draw(plan, played, &outcome, &watchers.0.finish(&outcome), stop);
    (!stop.is_due()).then_some(timeline)
}

impl Observer {
    /// On the ordinary schedule, a step that cannot be carried out is an error in the scenario.
    pub fn observe(&self, plan: &Arc<Plan>, played: Played, wants_timeline: bool) -> Result<Observed, Failure> {
        let open = |path| Draft::new(path).map_err(files::unwritable(path));
        let mut draft = self.trace.as_deref().map(open).transpose()?;
        let tracer = draft.as_mut().map(|draft| Tracer::new(&Subject::new(plan), &mut draft.writer));
        let log = (self.log > 0).then_some(Log { is_full: self.log > 1, print: |line: &str| output::say(line) });
        let mut watchers = (Meter::within(self.window), (log, tracer));
        let (outcome, unapplied) = play(plan, played, &mut watchers);
        let (meter, (_, tracer)) = watchers;
        let traced = tracer.map(|tracer| tracer.to.map(drop));
        if let (Some(path), Some(traced), Some(draft)) = (&self.trace, traced, draft) {
            files::carry_on(files::written(path, traced.and_then(|()| draft.finish())));
        }
        if let (End::Skipped(error), Played::Seed(None)) = (&outcome.end, played) {
            return Err(error.clone().into());
        }
        let measured = meter.finish(&outcome);
        let timeline = wants_timeline.then(|| draw(plan, played, &outcome, &measured, Stop::NEVER));
        let mut report = RunReport { timeline, ..RunReport::new(plan, &outcome, measured) };
        for (found, story) in report.violations.iter_mut().zip(story::tell(plan, played, &outcome.violations)) {
            found.story = story;
        }
        if let Played::Seed(seed) = played {
            report.seed = seed;
            report.spend(plan);
        }
        Ok(Observed { report, outcome, unapplied })
    }
}
