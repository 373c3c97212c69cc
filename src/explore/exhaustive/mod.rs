//! Visits every schedule within a bound on delays and faults.
//!
//! A delay ends right after any later action, or at its limit. Hops take no time here, so that different orders of
//! the same actions meet in one state.
//!
//! Each first departure from the ordinary schedule is one piece of work. Threads walk pieces ahead of their turn, and
//! each trail is then amended to what one thread would have made of it, so the result does not depend on them.

mod seen;
mod state;
mod walk;

use std::sync::{
    Arc,
    atomic::{AtomicU64, Ordering::SeqCst},
};

use itertools::Itertools;

#[cfg(test)]
pub use self::state::SearchMove;
use self::walk::{Branch, Met, Trail};
pub use self::{seen::Seen, state::SearchState, walk::Ground};
use super::{Control, Diagnoser, Exploration, Schedule, Shard, in_order, play};
use crate::{
    input::InputError,
    plan::Plan,
    play::{Caveats, End, Setup},
};

#[derive(Clone, Copy, Debug)]
pub struct Bounds {
    pub delays: u8,
    pub faults: u8,
    /// The search is inconclusive once it has kept this many states.
    pub states: u64,
    /// Stop at the first finding that the scenario does not accept.
    pub first: bool,
    /// The share of the first departures to take.
    pub shard: Shard,
    pub reductions: Reductions,
}

/// Each can be switched off, to check that it loses nothing.
#[derive(Clone, Copy, Debug)]
pub struct Reductions {
    /// A state that has been seen with the same budget is not searched again.
    pub fingerprints: bool,
    /// Nor is one that has been seen with a larger budget.
    pub dominance: bool,
    /// A state with only one way on is looked up only after a request or a retry, or at rest.
    pub junctions: bool,
    /// Of the moments at which nothing happens but that `Settle` looks again, only the first in a row can end a delay.
    pub idling: bool,
    /// Only the requests of the stand-ins for kubelets can be late, and not the steps that lead to them.
    pub stand_ins: bool,
    /// A delay is not ended after an action that it commutes with, since it was ended just before that.
    pub commutation: bool,
    /// States at rest between two steps are the same if they differ only in times, and by little.
    pub likeness: bool,
}

impl Bounds {
    pub const DEFAULT_STATES: u64 = 30_000_000;

    pub const fn new(delays: u8, faults: u8) -> Self {
        let reductions = Reductions {
            fingerprints: true,
            dominance: true,
            junctions: true,
            idling: true,
            stand_ins: true,
            commutation: true,
            likeness: true,
        };
        Self { delays, faults, states: Self::DEFAULT_STATES, first: false, shard: Shard::WHOLE, reductions }
    }
}

/// More orders of `AnyOrder` blocks than this are not searched, and the search is then not exhaustive.
const MOST_ORDERS: usize = 5040;

const FIRST: &str = "stopped at the first finding";

pub struct ExhaustiveSearch<'a> {
    ground: Ground<'a>,
    /// How many pieces the earlier setups had, so that shards take them in turn.
    pieces: u64,
    pub exploration: Exploration,
    /// The fingerprint and the likeness of each world in which a schedule has ended.
    #[cfg(test)]
    pub ends: Vec<[u128; 2]>,
}

impl<'a> ExhaustiveSearch<'a> {
    pub fn new(ground: Ground<'a>) -> Self {
        Self {
            ground,
            pieces: 0,
            exploration: Exploration::default(),
            #[cfg(test)]
            ends: Vec::new(),
        }
    }

    pub fn run(&mut self, setup: &Setup) {
        let ground @ Ground { plan, bounds, control, .. } = self.ground;
        let (diagnoser, start) = (Diagnoser::new(plan, control.stop), || SearchState::new(plan, setup, bounds));
        let (mut ordinary, branches) = ground.follow(&diagnoser, start());
        if bounds.shard.index > 0 {
            ordinary.marks.retain(|mark| matches!(mark.met, Met::New(_)));
        }
        let pieces = self.share(branches.len());
        if !self.take_in(ordinary) {
            return;
        }
        // A world cannot cross threads, so each makes its own branches, unaware that it has seen them.
        let tools = || {
            let (diagnoser, seen) = (Diagnoser::new(plan, control.stop), Seen::new());
            let branches = Ground { seen: &seen, ..ground }.follow(&diagnoser, start()).1;
            (diagnoser, branches)
        };
        let taken_in = AtomicU64::new(0);
        let work = |(diagnoser, branches): &mut (Diagnoser, Vec<Branch>), turn: u64| {
            let is_exact = taken_in.load(SeqCst) == turn;
            let branch = branches.get(pieces[turn as usize]).cloned();
            let stopped = || Trail { cut_short: Some(control.stop.reason()), ..Trail::default() };
            (branch.map_or_else(stopped, |branch| ground.walk(diagnoser, branch)), is_exact)
        };
        let fold = |turn: u64, (trail, is_exact): (Trail, bool)| {
            let again = || ground.walk(&diagnoser, branches[pieces[turn as usize]].clone());
            let trail =
                if is_exact || control.stop.is_due() { trail } else { ground.amend(trail).unwrap_or_else(again) };
            let goes_on = self.take_in(trail);
            taken_in.store(turn + 1, SeqCst);
            goes_on
        };
        if !in_order(control, pieces.len() as u64, tools, work, fold) {
            self.exploration.cut_short = Some(control.stop.reason());
        }
    }

    /// This shard's branches. Neighbours lead to the same states, so they are kept apart, where threads do not both work
    /// on them.
    fn share(&mut self, branches: usize) -> Vec<usize> {
        let (Shard { index, count }, before) = (self.ground.bounds.shard, self.pieces);
        self.pieces += branches as u64;
        let own = (0..branches).filter(|at| (before + *at as u64) % count == index);
        own.sorted_by_key(|at| (branches - 1 - at).reverse_bits()).collect()
    }

    /// Returns whether the search goes on.
    fn take_in(&mut self, trail: Trail) -> bool {
        let (Ground { plan, control, seen, .. }, exploration) = (self.ground, &mut self.exploration);
        for mark in trail.marks {
            exploration.steps += u64::from(mark.steps);
            match mark.met {
                Met::New(place) => seen.insert(&place),
                Met::Known(_) => {}
                Met::Findings(shown) => exploration.add_findings(plan, exploration.schedules, shown.into()),
                Met::End(ending) => {
                    exploration.caveats.narrow(Some(&ending.end), &ending.unused);
                    exploration.add_end(exploration.schedules, &ending.end, ending.note.as_deref());
                    #[cfg(test)]
                    self.ends.push(ending.hashes);
                }
            }
        }
        control.report(seen.len(), exploration.findings.len());
        exploration.cut_short = trail.cut_short;
        exploration.cut_short.is_none()
    }
}

/// Every order of every `AnyOrder` block, up to one more than [`MOST_ORDERS`].
fn orders(plan: &Plan) -> Vec<Vec<Vec<usize>>> {
    let blocks = plan.block_sizes().map(|size| (0..size).permutations(size));
    blocks.multi_cartesian_product().take(MOST_ORDERS + 1).collect()
}

/// Searches, after the ordinary schedule with its real latencies. The findings are not shrunk yet.
pub fn exhaust(plan: &Arc<Plan>, bounds: &Bounds, control: &Control) -> Result<Exploration, InputError> {
    let ordinary = play(plan, None, &mut control.stop.watcher());
    if let End::Skipped(error) = ordinary.end {
        return Err(error);
    }
    let seen = &Seen::new();
    let mut search = ExhaustiveSearch::new(Ground { plan, bounds, control, seen });
    search.exploration.caveats = Caveats::of_run(plan, &ordinary);
    if bounds.shard.index == 0 {
        let diagnoser = Diagnoser::new(plan, control.stop);
        let shown = diagnoser.examine(&ordinary.violations, &Schedule::default(), control.known.is_some());
        search.exploration.add_shown(plan, 0, &ordinary, shown.unwrap_or_default(), control.stop);
    }
    if bounds.first && search.exploration.has_new(plan, control.known) {
        search.exploration.cut_short = Some(FIRST.into());
    }
    let all = orders(plan);
    for orders in all.iter().take(MOST_ORDERS) {
        if search.exploration.cut_short.is_none() {
            search.run(&Setup { instant: true, orders: orders.clone(), ..Setup::default() });
        }
    }
    let mut exploration = search.exploration;
    if all.len() > MOST_ORDERS {
        exploration.cut_short.get_or_insert(format!("over the limit on orders of AnyOrder steps: {MOST_ORDERS}"));
    }
    exploration.conclude(plan);
    exploration.states = Some(seen.len());
    exploration.exhausted = exploration.is_complete();
    Ok(exploration)
}
