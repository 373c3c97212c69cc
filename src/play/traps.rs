//! The `Hold` and `Fail` steps that lie in wait for an action.

use std::{
    hash::{Hash, Hasher},
    time::Duration,
};

use super::{Backend, Offer};
use crate::{
    events::{Action, Cluster, Fault},
    input::Warning,
    plan::target::Pattern,
};

/// A scripted hold lasts until its `Release` or the last step. This only has to be longer than any scenario.
const INDEFINITE: Duration = crate::scenario::limits::SIMULATED_TIME;

#[derive(Clone)]
struct Hold<Lane> {
    line: usize,
    pattern: Pattern,
    /// How many actions it takes, if not all.
    most: Option<u32>,
    caught: Vec<Lane>,
}

#[derive(Clone)]
struct Fail {
    line: usize,
    pattern: Pattern,
    fault: Fault,
}

#[derive(Clone)]
pub struct Traps<Lane> {
    holds: Vec<Hold<Lane>>,
    fails: Vec<Fail>,
}

/// A step that matched no action.
#[derive(Clone)]
pub struct IdleTrap {
    line: usize,
    action: String,
    /// `None` for a `Hold`.
    fault: Option<Fault>,
}

impl IdleTrap {
    pub fn warning(&self, file: &str) -> Warning {
        let Self { line, action, fault } = self;
        let step = fault.map_or(format!("Hold({action:?})"), |fault| format!("Fail({action:?}, {fault:?})"));
        Warning::new(file, Some(*line), format!("{step} matched no action")).leaving_gap(action)
    }
}

impl<Lane: Copy + Eq> Traps<Lane> {
    pub fn new() -> Self {
        Self { holds: Vec::new(), fails: Vec::new() }
    }

    pub fn has_faults(&self) -> bool {
        !self.fails.is_empty()
    }

    pub fn is_holding(&self, lane: Lane) -> bool {
        self.holds.iter().any(|hold| hold.caught.contains(&lane))
    }

    pub fn hold(&mut self, line: usize, pattern: &Pattern, most: Option<u32>) {
        self.holds.push(Hold { line, pattern: pattern.clone(), most, caught: Vec::new() });
    }

    pub fn fail(&mut self, line: usize, pattern: &Pattern, fault: Fault) {
        self.fails.push(Fail { line, pattern: pattern.clone(), fault });
    }

    /// Holds the next action if a pattern matches it.
    pub fn catch(&mut self, offer: &Offer<Lane>, cluster: &Cluster, backend: &mut impl Backend) -> bool {
        let has_room = |hold: &&mut Hold<Lane>| hold.most.is_none_or(|most| hold.caught.len() < most as usize);
        let hold = self
            .holds
            .iter_mut()
            .filter(has_room)
            .find(|hold| hold.pattern.matches(&offer.action, cluster.store_of(&offer.action)));
        hold.map(|hold| hold.caught.push(offer.lane)).inspect(|()| backend.hold(INDEFINITE)).is_some()
    }

    /// Uses up the first `Fail` that matches an action, and whose fault is among those that can strike it.
    pub fn spring(&mut self, action: &Action, possible: &[Fault], cluster: &Cluster) -> Option<Fault> {
        let is_due =
            |fail: &Fail| possible.contains(&fail.fault) && fail.pattern.matches(action, cluster.store_of(action));
        Some(self.fails.remove(self.fails.iter().position(is_due)?).fault)
    }

    /// Ends the holds with this text.
    pub fn release(&mut self, text: &str, backend: &mut impl Backend<Lane = Lane>) -> Vec<IdleTrap> {
        end(self.holds.extract_if(.., |hold| hold.pattern.text == text), backend)
    }

    pub fn clear(&mut self, backend: &mut impl Backend<Lane = Lane>) -> Vec<IdleTrap> {
        let unused =
            self.fails.drain(..).map(|it| IdleTrap { line: it.line, action: it.pattern.text, fault: Some(it.fault) });
        end(self.holds.drain(..), backend).into_iter().chain(unused).collect()
    }
}

fn end<Lane>(holds: impl Iterator<Item = Hold<Lane>>, backend: &mut impl Backend<Lane = Lane>) -> Vec<IdleTrap> {
    let mut idle = Vec::new();
    for Hold { line, pattern, caught, .. } in holds {
        idle.extend(caught.is_empty().then_some(IdleTrap { line, action: pattern.text, fault: None }));
        for lane in caught {
            backend.release(lane);
        }
    }
    idle
}

impl<Lane: Hash> Hash for Traps<Lane> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.holds.iter().for_each(|hold| (hold.line, &hold.caught).hash(state));
        self.fails.iter().for_each(|fail| fail.line.hash(state));
    }
}
