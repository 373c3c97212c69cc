//! Visits every schedule within a bound on delays and faults.
//!
//! A delay ends right after any later action, or at its limit. Hops take no time here, so that different orders of
//! the same actions meet in one state.

use std::sync::Arc;

use itertools::Itertools;
use rustc_hash::FxHashMap;

use super::{
    Control, Diagnoser, Exploration, Point, Schedule,
    driver::{Choice, Driver},
    play,
    schedule::LONGEST_DELAY,
};
use crate::{
    api::{Time, digest},
    backend::simulator::{Offer, Run},
    events::What,
    input::InputError,
    plan::Plan,
    play::{Caveats, End, Setup},
    releases::Component,
    runtime::Lane,
};

#[derive(Clone, Copy, Debug)]
pub struct Bounds {
    pub delays: u8,
    pub faults: u8,
    /// The search is inconclusive once it has kept this many states.
    pub states: u64,
    /// Stop at the first finding that the scenario does not accept.
    pub first: bool,
    pub reductions: Reductions,
}

/// Each can be switched off, to check that it loses nothing.
#[derive(Clone, Copy, Debug)]
pub struct Reductions {
    /// A state that has been seen with the same budget is not searched again.
    pub fingerprints: bool,
    /// Nor is one that has been seen with a larger budget.
    pub dominance: bool,
    /// A delay is not ended after an action that it commutes with, since it was ended just before that.
    pub commutation: bool,
}

impl Bounds {
    pub const DEFAULT_STATES: u64 = 30_000_000;

    pub const fn new(delays: u8, faults: u8) -> Self {
        let reductions = Reductions { fingerprints: true, dominance: true, commutation: true };
        Self { delays, faults, states: Self::DEFAULT_STATES, first: false, reductions }
    }
}

/// More orders of `AnyOrder` blocks than this are not searched, and the search is then not exhaustive.
const MOST_ORDERS: usize = 5040;

/// One way to go on from a state.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SearchMove {
    Choose(Choice),
    Release(Point),
}

/// A state of the search.
#[derive(Clone)]
pub struct SearchState<R = Run> {
    pub driver: Driver<R>,
    /// The delays and faults that are left.
    left: (u8, u8),
    /// The action that has just happened, after which a delay may end.
    last: Option<Offer>,
    /// Whether that action shared its instant with the one before it, after which delays could end too.
    is_simultaneous: bool,
    /// How many of the run's violations have been passed on.
    reported: usize,
}

#[cfg(test)]
impl<R> SearchState<R> {
    /// The same state with its run in another form, for a checker whose states cross threads.
    pub fn map<T>(&self, convert: impl FnOnce(&R) -> T) -> SearchState<T> {
        let Self { left, last, is_simultaneous, reported, .. } = *self;
        SearchState { driver: self.driver.map(convert), left, last, is_simultaneous, reported }
    }
}

impl SearchState {
    pub fn new(plan: &Arc<Plan>, setup: &Setup, bounds: &Bounds) -> Self {
        let (driver, left) = (Driver::new(plan, setup), (bounds.delays, bounds.faults));
        Self { driver, left, last: None, is_simultaneous: false, reported: 0 }
    }

    /// The ends of delays that can come now. Ask before [`SearchState::choices`], which may move the clock.
    pub fn releases(&self, commutation: bool) -> Vec<SearchMove> {
        let Some(last) = &self.last else { return Vec::new() };
        let is_covered = |lane| commutation && self.is_simultaneous && self.commutes(lane, last);
        self.driver.held().filter(|held| !is_covered(held.lane)).map(|held| SearchMove::Release(held.point)).collect()
    }

    /// What can be done with the next action, the ordinary choice first. There is nothing once the run has ended.
    pub fn choices(&mut self) -> Vec<SearchMove> {
        let Some(offer) = self.driver.run.offer() else { return Vec::new() };
        let mut choices = vec![Choice::Go];
        choices.extend((offer.can_wait && self.left.0 > 0).then_some(Choice::Hold(LONGEST_DELAY)));
        if self.left.1 > 0 {
            choices.extend(self.driver.run.possible_faults(&offer).iter().copied().map(Choice::Fail));
        }
        choices.into_iter().map(SearchMove::Choose).collect()
    }

    /// Returns whether an action happened.
    pub fn make(&mut self, chosen: SearchMove) -> bool {
        let before = self.last.take();
        let choice = match chosen {
            SearchMove::Choose(choice) => choice,
            SearchMove::Release(point) => {
                self.driver.release(point);
                return false;
            }
        };
        let offer = self.driver.run.offer().expect("a choice is made only while something is on offer");
        let point = self.driver.identify(&offer);
        self.left.0 -= u8::from(matches!(choice, Choice::Hold(_)));
        self.left.1 -= u8::from(matches!(choice, Choice::Fail(_)));
        let instant = |offer: &Offer| -> Time { offer.at };
        self.is_simultaneous = choice == Choice::Go && before.is_some_and(|before| instant(&before) == instant(&offer));
        self.last = self.driver.apply(&offer, point, choice).map(|_| offer);
        self.last.is_some()
    }

    /// Two actions of different processes commute unless one of them reaches the store.
    fn commutes(&self, held: Lane, last: &Offer) -> bool {
        let is_private = |component| !matches!(component, Component::User | Component::ApiServer);
        let (own, other) = (held.component(), last.lane.component());
        own != other
            && is_private(own)
            && is_private(other)
            && !last.was_held
            && !matches!(last.action.what, What::Send(..))
            && self.driver.run.world().request(held).is_none()
    }

    /// The state, without what is left of the budget.
    fn fingerprint(&self) -> u128 {
        let can_release = self.last.is_some() && self.driver.held().next().is_some();
        digest(&(self.driver.run.fingerprint(), can_release))
    }

    pub fn identity(&self) -> u128 {
        digest(&(self.fingerprint(), self.left))
    }
}

pub struct ExhaustiveSearch<'a> {
    plan: &'a Arc<Plan>,
    bounds: &'a Bounds,
    control: &'a Control<'a>,
    /// Split in two words, which need no padding, each with the largest budget that it was seen with.
    seen: FxHashMap<[u64; 2], (u8, u8)>,
    visits: u64,
    diagnoser: Diagnoser<'a>,
    pub exploration: Exploration,
    /// Told of each state in which a schedule ends.
    pub on_end: Option<&'a mut dyn FnMut(&SearchState)>,
}

impl<'a> ExhaustiveSearch<'a> {
    pub fn new(plan: &'a Arc<Plan>, bounds: &'a Bounds, control: &'a Control<'a>) -> Self {
        Self {
            plan,
            bounds,
            control,
            seen: FxHashMap::default(),
            visits: 0,
            diagnoser: Diagnoser::new(plan, control.stop),
            exploration: Exploration::default(),
            on_end: None,
        }
    }

    /// Depth first, with the ordinary choice first, so that a state is usually met with its largest budget first.
    pub fn run(&mut self, setup: &Setup) {
        let mut stack = vec![(SearchState::new(self.plan, setup, self.bounds), None)];
        while let Some((mut node, mut chosen)) = stack.pop() {
            loop {
                self.exploration.steps += u64::from(chosen.is_some_and(|chosen| node.make(chosen)));
                self.collect(&mut node);
                if self.must_stop() {
                    return;
                }
                if !self.is_new(&node) {
                    break;
                }
                let releases = node.releases(self.bounds.reductions.commutation);
                stack.extend(releases.into_iter().map(|release| (node.clone(), Some(release))));
                let choices = node.choices();
                let Some((ordinary, others)) = choices.split_first() else {
                    self.end(&mut node);
                    break;
                };
                stack.extend(others.iter().map(|other| (node.clone(), Some(*other))));
                chosen = Some(*ordinary);
            }
        }
    }

    pub fn states(&self) -> u64 {
        if self.bounds.reductions.fingerprints { self.seen.len() as u64 } else { self.visits }
    }

    fn is_new(&mut self, node: &SearchState) -> bool {
        self.visits += 1;
        let Reductions { fingerprints, dominance, .. } = self.bounds.reductions;
        if !fingerprints {
            return true;
        }
        let hash = if dominance { node.fingerprint() } else { node.identity() };
        let mut is_new = true;
        let compare = |known: &mut (u8, u8)| {
            is_new = known.0 < node.left.0 || known.1 < node.left.1;
            if is_new {
                *known = node.left;
            }
        };
        self.seen.entry([hash as u64, (hash >> 64) as u64]).and_modify(compare).or_insert(node.left);
        is_new
    }

    fn collect(&mut self, node: &mut SearchState) {
        let total = node.driver.run.violations().count();
        if std::mem::replace(&mut node.reported, total) < total {
            let violations = Vec::from_iter(node.driver.run.violations().cloned());
            let shown = self.diagnoser.examine(&violations, &node.driver.schedule, self.control.known.is_some());
            self.exploration.add_findings(self.plan, self.exploration.schedules, shown.unwrap_or_default());
        }
    }

    fn end(&mut self, node: &mut SearchState) {
        self.collect(node);
        let run = &node.driver.run;
        if self.exploration.caveats.depend_on_schedule() {
            self.exploration.caveats.narrow(run.end(), &run.unused());
        }
        self.exploration.add_end(self.exploration.schedules, run.end().unwrap_or(&End::Judged), run.note());
        self.on_end.iter_mut().for_each(|on_end| on_end(node));
    }

    fn must_stop(&mut self) -> bool {
        if self.visits.is_multiple_of(1024) {
            self.control.report(self.states(), self.exploration.findings.len());
        }
        if self.control.stop.is_due() {
            self.exploration.cut_short = Some(self.control.stop.reason());
        }
        if self.states() >= self.bounds.states {
            let limit = self.bounds.states;
            self.exploration.cut_short =
                Some(format!("over the limit on states: {limit} are kept; raise --max-states"));
        }
        if self.bounds.first && self.exploration.has_new(self.plan, self.control.known) {
            self.exploration.cut_short = Some("stopped at the first finding".into());
        }
        self.exploration.cut_short.is_some()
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
    let mut search = ExhaustiveSearch::new(plan, bounds, control);
    search.exploration.caveats = Caveats::of_run(plan, &ordinary);
    let shown = search.diagnoser.examine(&ordinary.violations, &Schedule::default(), control.known.is_some());
    search.exploration.add_shown(plan, 0, &ordinary, shown.unwrap_or_default(), control.stop);
    let all = orders(plan);
    for orders in all.iter().take(MOST_ORDERS) {
        if search.exploration.cut_short.is_none() {
            search.run(&Setup { instant: true, orders: orders.clone(), ..Setup::default() });
        }
    }
    let (states, mut exploration) = (search.states(), search.exploration);
    if all.len() > MOST_ORDERS {
        exploration.cut_short.get_or_insert(format!("over the limit on orders of AnyOrder steps: {MOST_ORDERS}"));
    }
    exploration.conclude(plan);
    exploration.states = Some(states);
    exploration.exhausted = exploration.is_complete();
    Ok(exploration)
}
