//! Stories from a stream of events that is too long to keep, and has no graph of causes.

use std::collections::VecDeque;

use super::{StoryLine, TracedStep, cut};
use crate::{
    api::Kind,
    judge::Violation,
    play::{Observation, Watcher},
};

/// How many steps back a story can reach.
const REACH: usize = 5_000;

/// Tells the story of each violation as soon as it is found, from the steps just before.
#[derive(Default)]
pub struct RecentStories {
    steps: VecDeque<TracedStep>,
    /// One for each violation so far.
    pub told: Vec<Vec<StoryLine>>,
}

impl RecentStories {
    /// A story is cut from steps that count from 1.
    fn tell(&self, violation: &Violation) -> Vec<StoryLine> {
        let mut trace = Vec::from_iter(self.steps.iter().cloned());
        trace.iter_mut().zip(1..).for_each(|(entry, id)| entry.step.id = id);
        let mut story = cut::story(&trace, &Violation { step: trace.len() as u32, ..violation.clone() });
        story.iter_mut().for_each(|line| line.step = self.steps[line.step as usize - 1].step.id);
        story
    }
}

impl Watcher for RecentStories {
    fn stepped(&mut self, &Observation { event, cluster, violations, .. }: &Observation) {
        let new = &violations[self.told.len()..];
        // The rest of a real cluster is always being written to, and would crowd out the jobs.
        if new.is_empty()
            && event.exchanges().all(|it| {
                matches!(it.key.kind, Kind::Other(_))
                    || it.before.is_none() && it.after.is_none() && it.error().is_none()
            })
        {
            return;
        }
        if self.steps.len() == REACH {
            self.steps.pop_front();
        }
        let (at, facts) = (cluster.elapsed().as_secs_f64(), event.facts.clone());
        self.steps.push_back(TracedStep { step: event.step, at, was_held: false, facts, holds: Vec::new() });
        for violation in new {
            self.told.push(self.tell(violation));
        }
    }
}
