//! The ordinary schedule, as the other schedules of a sample see it: where they can leave it, and where they can rejoin it.

use std::{sync::Arc, time::Duration};

use super::{
    Point, Stop,
    driver::{Choice, Driver},
};
use crate::{
    api::Time,
    backend::simulator::Run,
    events::{Action, Fault},
    plan::Plan,
    play::{End, Outcome, Setup},
};

/// How many actions can be targets.
const MOST_SPOTS: usize = 200_000;
/// At how many of the user's steps the delays of a schedule can begin or end.
const MOST_RESTS: usize = 24;
const MOST_COPIES: usize = 64;
/// Fewer actions than this take less time to play than a world takes to copy.
const LEAST_SPACING: usize = 16;

/// A schedule that has lost more time than this has not rejoined, since a later step could meet a timeout there. It is
/// shorter than any default backoff or deadline.
pub const MOST_LAG: Duration = Duration::from_secs(3);

/// An action that can be late.
#[derive(Clone, Copy)]
pub struct Spot {
    pub point: Point,
    pub action: Action,
    pub faults: &'static [Fault],
}

/// A moment at which the cluster is at rest, and the user is about to begin a step.
pub struct Rest {
    position: usize,
    /// How many spots come before it.
    pub spot: usize,
    at: Time,
    likeness: u128,
    steps: u32,
    violations: usize,
}

pub struct Course {
    pub outcome: Outcome,
    pub spots: Vec<Spot>,
    /// Where delays can begin, by the number of spots before each. The first is the start.
    pub origins: Vec<usize>,
    rests: Vec<Rest>,
    /// Each with the number of spots before it.
    copies: Vec<(Driver, usize)>,
}

impl Course {
    pub fn new(plan: &Arc<Plan>, has_faults: bool, stop: Stop) -> Self {
        let mut driver = Driver::new(plan, &Setup::default());
        let (mut spots, mut origins, mut rests) = (Vec::new(), vec![0], Vec::<Rest>::new());
        let (mut copies, mut spacing) = (vec![(driver.clone(), 0)], LEAST_SPACING);
        while !stop.is_due() {
            if origins.last() < Some(&spots.len()) && origins.len() < MOST_RESTS && driver.run.is_between_steps() {
                origins.push(spots.len());
                rests.push(Rest::of(&driver.run, spots.len()));
            }
            let since = spots.len() - copies.last().map_or(0, |(_, spot)| *spot);
            if since >= spacing.max(driver.run.cluster().store.len()) && spots.len() < MOST_SPOTS {
                if copies.len() == MOST_COPIES {
                    (copies, spacing) = (copies.into_iter().step_by(2).collect(), 2 * since);
                }
                copies.push((driver.clone(), spots.len()));
            }
            let Some(offer) = driver.run.offer() else { break };
            let point = driver.identify(&offer);
            if offer.can_wait && spots.len() < MOST_SPOTS {
                let faults = if has_faults { driver.run.possible_faults(&offer) } else { &[] };
                spots.push(Spot { point, action: offer.action, faults });
            }
            driver.apply(&offer, point, Choice::Go);
        }
        origins.retain(|before| *before < spots.len().max(1));
        let outcome = driver.run.outcome();
        let is_clean = outcome.end == End::Judged && outcome.unused.is_empty() && spots.len() < MOST_SPOTS;
        rests.retain(|rest| is_clean && rest.violations == outcome.violations.len());
        Self { outcome, spots, origins, rests, copies }
    }

    /// The last copy before a spot, and how many spots come before that.
    pub fn copy_before(&self, spot: usize) -> (Driver, usize) {
        self.copies[self.copies.partition_point(|(_, before)| *before <= spot) - 1].clone()
    }

    /// The rest that a run has come to at about the usual time, if nothing breaks after it on the ordinary schedule.
    pub fn rest_of(&self, run: &Run) -> Option<&Rest> {
        let rest = run.is_between_steps().then(|| self.rests.iter().find(|it| it.position == run.position()))??;
        (run.cluster().now() - rest.at < MOST_LAG).then_some(rest)
    }

    /// What a run that has rejoined at this rest comes to.
    pub fn conclude(&self, run: Run, rest: &Rest) -> Outcome {
        let own = run.outcome();
        let (steps, note) = (own.steps + self.outcome.steps - rest.steps, own.note.or(self.outcome.note.clone()));
        Outcome { end: End::Judged, unused: Vec::new(), steps, note, ..own }
    }
}

impl Rest {
    fn of(run: &Run, spot: usize) -> Self {
        let (cluster, violations) = (run.cluster(), run.violations().count());
        let (position, likeness) = (run.position(), run.likeness());
        Self { position, spot, at: cluster.now(), likeness, steps: cluster.steps(), violations }
    }

    /// Whether a run's objects, its processes' memory and its judge's are the ordinary ones, times apart.
    pub fn is_rejoined_by(&self, run: &Run) -> bool {
        self.likeness == run.likeness()
    }
}
