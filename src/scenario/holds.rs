//! The `Hold` steps that are in force, and what each has caught.

use std::{
    hash::{Hash, Hasher},
    time::Duration,
};

use super::target::Pattern;
use crate::runtime::{Action, Lane, Pending, World};

/// A scripted hold lasts until its `Release` or the last step. This only has to be longer than any scenario.
const INDEFINITE: Duration = super::limits::SIMULATED_TIME;

#[derive(Clone)]
struct Hold {
    line: usize,
    pattern: Pattern,
    caught: Vec<Lane>,
}

#[derive(Clone, Default)]
pub struct Holds(Vec<Hold>);

impl Holds {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn has(&self, lane: Lane) -> bool {
        self.0.iter().any(|hold| hold.caught.contains(&lane))
    }

    pub fn add(&mut self, line: usize, pattern: &Pattern) {
        self.0.push(Hold { line, pattern: pattern.clone(), caught: Vec::new() });
    }

    /// Holds the next action if a pattern matches it.
    pub fn catch(&mut self, pending: &Pending, action: &Action, world: &mut World) -> bool {
        let hold = self.0.iter_mut().find(|hold| hold.pattern.matches(action, &world.store));
        hold.map(|hold| hold.caught.push(pending.lane)).inspect(|()| world.hold(INDEFINITE)).is_some()
    }

    /// Ends the holds with this text, or all. Returns the line and text of those that caught nothing.
    pub fn release(&mut self, text: Option<&str>, world: &mut World) -> Vec<(usize, String)> {
        let ended = self.0.extract_if(.., |hold| text.is_none_or(|text| hold.pattern.text == text));
        let mut idle = Vec::new();
        for Hold { line, pattern, caught } in ended {
            idle.extend(caught.is_empty().then_some((line, pattern.text)));
            for lane in caught {
                world.release(lane);
            }
        }
        idle
    }
}

impl Hash for Holds {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.0.iter().for_each(|hold| (hold.line, &hold.caught).hash(state));
    }
}
