//! Searches everything below one state, depth first, and writes down what it met without changing anything shared.

use std::sync::Arc;

use super::{
    Bounds,
    seen::{Place, Places, Seen},
    state::{SearchMove, SearchState},
};
use crate::{
    explore::{Control, Diagnoser, Exploration, diagnosis::Shown},
    input::Warning,
    plan::Plan,
    play::End,
};

/// A state, and the move to make from it, if any.
pub type Branch = (SearchState, Option<SearchMove>);

/// Reading the clock at every step would cost a tenth of the search.
const STEPS_PER_LOOK: u32 = 64;

/// What one walk met, with each state before everything below it.
#[derive(Default)]
pub struct Trail {
    pub marks: Vec<Mark>,
    /// Why it ended early.
    pub cut_short: Option<String>,
}

pub struct Mark {
    /// How many of the trail's new states are above it.
    depth: u32,
    /// The actions that led to it from the mark before.
    pub steps: u32,
    pub met: Met,
}

pub enum Met {
    New(Place),
    Known(Place),
    Findings(Box<[Shown]>),
    End(Box<Ending>),
}

pub struct Ending {
    pub end: End,
    pub note: Option<String>,
    pub unused: Vec<Warning>,
    #[cfg(test)]
    pub hashes: [u128; 2],
}

/// What all the walks of a search share.
#[derive(Clone, Copy)]
pub struct Ground<'a> {
    pub plan: &'a Arc<Plan>,
    pub bounds: &'a Bounds,
    pub control: &'a Control<'a>,
    pub seen: &'a Seen,
}

struct Walk<'a> {
    ground: Ground<'a>,
    diagnoser: &'a Diagnoser<'a>,
    own: Places,
    added: u64,
    /// The branches to come back to, each with its depth.
    open: Vec<(Branch, u32)>,
    trail: Trail,
    depth: u32,
    steps: u32,
    moves: u32,
}

impl<'a> Ground<'a> {
    /// Follows the ordinary choices alone, and gives the branches that leave them.
    pub fn follow(self, diagnoser: &'a Diagnoser<'a>, start: SearchState) -> (Trail, Vec<Branch>) {
        let mut walk = Walk::new(self, diagnoser);
        walk.descend((start, None));
        (walk.trail, walk.open.into_iter().map(|(branch, _)| branch).collect())
    }

    /// The ordinary choice goes first, so that a state is usually met with its largest budget first.
    pub fn walk(self, diagnoser: &'a Diagnoser<'a>, start: Branch) -> Trail {
        let mut walk = Walk::new(self, diagnoser);
        walk.open.push((start, 0));
        while let Some((branch, depth)) = walk.open.pop().filter(|_| walk.trail.cut_short.is_none()) {
            walk.depth = depth;
            walk.descend(branch);
        }
        walk.trail
    }

    /// Turns a trail that was made while fewer states had been seen into the one that a walk would make now. `None` if
    /// that takes a walk, because the trail skips something for the sake of a part that is now left out.
    pub fn amend(self, trail: Trail) -> Option<Trail> {
        let (mut own, mut marks, mut skipped) = (Places::default(), Vec::new(), None);
        let mut states = self.seen.len();
        for mut mark in trail.marks {
            if skipped.is_some_and(|depth| mark.depth > depth) {
                continue;
            }
            skipped = None;
            match mark.met {
                Met::New(place) if self.is_known(&own, &place) => {
                    (mark.met, skipped) = (Met::Known(place), Some(mark.depth))
                }
                Met::New(place) => {
                    own.insert(&place);
                    states += 1;
                }
                Met::Known(place) if !self.is_known(&own, &place) => return None,
                _ => {}
            }
            marks.push(mark);
        }
        (trail.cut_short.is_none() && states < self.bounds.states).then_some(Trail { marks, cut_short: None })
    }

    fn is_known(self, own: &Places, place: &Place) -> bool {
        self.bounds.reductions.fingerprints && (own.cover(place, self.bounds) || self.seen.covers(place, self.bounds))
    }
}

impl<'a> Walk<'a> {
    fn new(ground: Ground<'a>, diagnoser: &'a Diagnoser<'a>) -> Self {
        let (own, open, trail) = Default::default();
        Self { ground, diagnoser, own, added: 0, open, trail, depth: 0, steps: 0, moves: 0 }
    }

    /// Goes on until the run ends or meets a known state.
    fn descend(&mut self, (mut node, mut chosen): Branch) {
        let reductions = self.ground.bounds.reductions;
        loop {
            self.steps += u32::from(chosen.is_some_and(|chosen| node.make(chosen)));
            self.collect(&mut node);
            if self.must_stop() {
                return;
            }
            let releases = node.releases(reductions);
            if (!reductions.junctions || node.is_junction(&releases)) && !self.enter(&node) {
                return;
            }
            self.put_off(&node, releases);
            let Some(departures) = node.departures(reductions) else { return self.end(&mut node) };
            self.put_off(&node, departures);
            chosen = Some(SearchMove::ORDINARY);
        }
    }

    fn put_off(&mut self, node: &SearchState, moves: Vec<SearchMove>) {
        self.open.extend(moves.into_iter().map(|chosen| ((node.clone(), Some(chosen)), self.depth)));
    }

    fn mark(&mut self, met: Met) {
        self.trail.marks.push(Mark { depth: self.depth, steps: std::mem::take(&mut self.steps), met });
    }

    /// Returns whether the state is new.
    fn enter(&mut self, node: &SearchState) -> bool {
        let Ground { bounds, seen, .. } = self.ground;
        let place = Place::new(node.fingerprint(bounds.reductions), node.left, bounds);
        if self.ground.is_known(&self.own, &place) {
            self.mark(Met::Known(place));
            return false;
        }
        self.own.insert(&place);
        self.mark(Met::New(place));
        (self.depth, self.added) = (self.depth + 1, self.added + 1);
        if seen.len() + self.added >= bounds.states {
            let limit = bounds.states;
            self.trail.cut_short = Some(format!("over the limit on states: {limit} are kept; raise --max-states"));
        }
        true
    }

    fn collect(&mut self, node: &mut SearchState) {
        let Ground { plan, bounds, control, .. } = self.ground;
        let total = node.driver.run.violations().count();
        if std::mem::replace(&mut node.reported, total) == total {
            return;
        }
        let violations = Vec::from_iter(node.driver.run.violations().cloned());
        let shown = self.diagnoser.examine(&violations, &node.driver.schedule, control.known.is_some());
        let Some(shown) = shown else { return self.trail.cut_short = Some(control.stop.reason()) };
        if bounds.first {
            let mut alone = Exploration::default();
            alone.add_findings(plan, 0, shown.clone());
            if alone.has_new(plan, control.known) {
                self.trail.cut_short = Some(super::FIRST.into());
            }
        }
        self.mark(Met::Findings(shown.into()));
    }

    fn end(&mut self, node: &mut SearchState) {
        self.collect(node);
        let run = &node.driver.run;
        self.mark(Met::End(Box::new(Ending {
            end: run.end().cloned().unwrap_or(End::Judged),
            note: run.note().map(str::to_owned),
            unused: run.unused(),
            #[cfg(test)]
            hashes: [run.world().fingerprint(), run.world().likeness()],
        })));
    }

    fn must_stop(&mut self) -> bool {
        let stop = self.ground.control.stop;
        if self.moves.is_multiple_of(STEPS_PER_LOOK) && stop.is_due() {
            self.trail.cut_short = Some(stop.reason());
        }
        self.moves = self.moves.wrapping_add(1);
        self.trail.cut_short.is_some()
    }
}
