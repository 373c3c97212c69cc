//! The invariants. They read stored objects and the facts of each step, and do their own arithmetic.
//!
//! Safety is checked write by write. Liveness is checked by a survey of the store, in settled states and on loops.
//! Where a checker cannot be sure, it stays silent.

mod context;
mod finding;
mod history;
mod jobs;
mod progress;
mod quota;
#[cfg(test)]
mod tests;
mod writes;

use std::time::Duration;

pub use self::finding::{NAMES, Violation, gist};
use self::{
    context::Scene,
    finding::Finding,
    history::History,
    jobs::{counting, finality, identity, surplus},
    progress::{
        looping::Orbit,
        survey,
        timers::{self, Due},
    },
    quota::{
        admission,
        order::{self, Order},
        preemption::Preemptions,
        reservation,
        usage::Books,
    },
    writes::{
        lost_update,
        refusals::Refusals,
        waste::{self, EmptyWrites},
    },
};
use crate::{
    api::{Note, Object, Shared, Unhashed, Workload},
    releases::Component,
    runtime::{Action, Exchange, Fact, Next, State, Step, What, World},
};

/// A store of up to this many objects is surveyed in every settled state.
const SMALL_STORE: usize = 128;
/// A larger one is surveyed until this many objects have been visited, and from then on as often as its writes pay
/// for, so that the cost of a run stays linear.
const FREE_VISITS: usize = 8_192;
const WRITES_PER_VISIT: usize = 2;
/// A request that has been refused for this long, with nothing else changing, is not waited for any further.
const STALL: Duration = Duration::from_secs(60);

/// Watches one run.
#[derive(Clone, Default, Hash)]
pub struct Judge {
    past: History,
    order: Order,
    empty_writes: EmptyWrites,
    preemptions: Preemptions,
    rest: Unhashed<Bookkeeping>,
}

/// What follows from the state, or decides only when a verdict is reached.
#[derive(Clone, Default)]
struct Bookkeeping {
    violations: Shared<Vec<Violation>>,
    surplus: Option<String>,
    books: Books,
    orbit: Orbit,
    has_begun: bool,
    /// Neither the store nor any process's state has changed since the last survey.
    is_surveyed: bool,
    /// The earliest time limit at the last survey, until the store changes.
    next_due: Option<Due>,
    /// The world is settled, and no timer will fire in time for that limit.
    will_oversleep: bool,

    writes: usize,
    visits: usize,
}

impl Judge {
    /// Called after every step. The first call also brings the facts of the processes' start, and the store may
    /// already hold a dump's objects.
    pub fn observe(&mut self, world: &World, step: &Step, facts: &[Fact]) {
        if !self.rest.0.has_begun {
            self.begin(world, facts);
        }
        if std::mem::take(&mut self.rest.0.will_oversleep) {
            self.check_due(world);
        }
        if step.fault.is_some() || world.is_holding() {
            self.disturb();
        }
        if let Action { actor, what: What::Timer, key: Some(key) } = step.action
            && actor.component != Component::Kubelet
        {
            self.with_scene(world, |scene, parts| parts.orbit.recur(scene, (actor, key, What::Timer)));
        }
        facts.iter().for_each(|fact| self.take_in(world, fact));
        if world.is_settled() {
            self.settle(world);
            self.check_due(world);
            self.rest.0.will_oversleep = self.rest.0.next_due.is_some_and(|due| due.has_no_alarm(world));
        }
    }

    /// Called once, when nothing more will happen or the run is looping.
    pub fn finish(&mut self, world: &World) {
        if world.is_settled() {
            self.survey(world);
        }
        if let Some(due) = self.rest.0.next_due.take().filter(|_| world.agenda().next().is_none()) {
            self.record(world, vec![due.never_comes(world)]);
        }
    }

    /// Whether the run has gone round a loop and been judged on it, so that going on would show nothing new.
    pub fn is_looping(&self) -> bool {
        self.rest.0.orbit.is_looping() || self.preemptions.is_looping()
    }

    /// The findings so far, in the order in which they were made. The list only grows.
    pub fn violations(&self) -> &[Violation] {
        &self.rest.0.violations
    }

    /// The first thing worth knowing that broke no invariant.
    pub fn note(&self) -> Option<&str> {
        self.rest.0.surplus.as_deref()
    }

    /// Opens the books as they stood before the first step's writes.
    fn begin(&mut self, world: &World, facts: &[Fact]) {
        let Bookkeeping { books, has_begun, .. } = &mut self.rest.0;
        *has_begun = true;
        world.store.objects().for_each(|object| books.enter(None, Some(object)));
        for exchange in facts.iter().rev().filter_map(Fact::exchange) {
            books.enter(exchange.after.as_ref(), exchange.before.as_ref());
        }
    }

    /// The run is not fair for now, so what it has been through says nothing of where it is going.
    fn disturb(&mut self) {
        self.rest.0.orbit.reset();
        self.preemptions.reset();
    }

    fn take_in(&mut self, world: &World, fact: &Fact) {
        match fact {
            Fact::Exchange(exchange) if exchange.request.is_write() => self.take_write(world, exchange),
            Fact::Ended { actor, key, result, .. } if !matches!(result, Ok(Next::Done)) => {
                let next = result.as_ref().ok().copied();
                self.with_scene(world, |scene, parts| parts.orbit.requeue(scene, *actor, *key, next));
            }
            Fact::Note(note) => self.take_note(world, *note),
            Fact::Process(..) => {
                self.disturb();
                self.rest.0.books.forget_tree();
                (self.rest.0.is_surveyed, self.rest.0.next_due) = (false, None);
            }
            _ => {}
        }
    }

    fn take_note(&mut self, world: &World, note: Note) {
        self.past.enter_note(world, note);
        self.with_scene(world, |scene, parts| {
            parts.order.check_note(scene, note);
            match note {
                Note::Head { workload, .. } => parts.orbit.recur(scene, workload),
                Note::Victim { victim, preemptor } => parts.preemptions.choose(victim, preemptor),
                _ => {}
            }
        });
    }

    fn take_write(&mut self, world: &World, exchange: &Exchange) {
        if exchange.is_by(Component::User) {
            self.disturb();
        }
        if exchange.changed_store() {
            let rest = &mut self.rest.0;
            rest.books.enter(exchange.before.as_ref(), exchange.after.as_ref());
            (rest.is_surveyed, rest.next_due, rest.books.last_change) = (false, None, world.now());
            rest.writes += 1;
        }
        let (is_refused, is_quiet) = (exchange.error().is_some(), world.now() - self.rest.0.books.last_change >= STALL);
        if is_refused && exchange.is_by_controller() {
            Refusals::enter(&mut self.past.refusals, world, exchange);
        }
        self.with_scene(world, |scene, mut parts| {
            match is_refused {
                true if exchange.is_by_controller() => check_refusal(scene, exchange, is_quiet),
                true => {}
                false => parts.check_write(scene, exchange),
            }
            // A cycle of preemptions is reported as that, and not again for each write in it.
            match parts.preemptions.is_looping() {
                true => parts.orbit.reset(),
                false => parts.orbit.write(scene, exchange),
            }
        });
        if !is_refused && exchange.is_by_controller() {
            Refusals::enter(&mut self.past.refusals, world, exchange);
        }
        if exchange.changed_store() {
            if self.rest.0.surplus.is_none() {
                self.rest.0.surplus = surplus::note(&Scene::new(world, &self.past, &self.rest.0.books), exchange);
            }
            self.past.enter(world, exchange);
        }
    }

    fn check_due(&mut self, world: &World) {
        if let Some(due) = self.rest.0.next_due.take_if(|due| timers::is_overdue(world, due.at)) {
            self.record(world, vec![due.slept_through(world)]);
        }
    }

    fn settle(&mut self, world: &World) {
        self.rest.0.orbit.settle();
        let is_frozen = |component| world.state(component) == Some(State::Paused);
        if world.is_running(Component::ApiServer) && !Component::VERSIONED.into_iter().any(is_frozen) {
            self.past.settle();
            self.order.settle();
        }
        let (rest, size) = (&mut self.rest.0, world.store.len());
        if size > SMALL_STORE && !rest.is_surveyed {
            if rest.visits + size > FREE_VISITS + rest.writes / WRITES_PER_VISIT {
                return;
            }
            rest.visits += size;
        }
        self.survey(world);
    }

    fn survey(&mut self, world: &World) {
        if !std::mem::replace(&mut self.rest.0.is_surveyed, true) {
            self.rest.0.next_due = self.with_scene(world, |scene, _| {
                survey::check(scene);
                scene.next_due.get()
            });
        }
    }

    fn with_scene<R>(&mut self, world: &World, check: impl FnOnce(&Scene, Checkers) -> R) -> R {
        let Self { past, order, empty_writes, preemptions, rest: Unhashed(rest) } = self;
        let scene = Scene::new(world, past, &rest.books);
        let result = check(&scene, Checkers { order, empty_writes, preemptions, orbit: &mut rest.orbit });
        let findings = scene.findings.into_inner();
        self.record(world, findings);
        result
    }

    fn record(&mut self, world: &World, findings: Vec<Finding>) {
        findings.into_iter().for_each(|finding| finding.record(world, &mut self.rest.0.violations));
    }
}

/// The checkers that have a memory of their own.
struct Checkers<'a> {
    order: &'a mut Order,
    empty_writes: &'a mut EmptyWrites,
    preemptions: &'a mut Preemptions,
    orbit: &'a mut Orbit,
}

impl Checkers<'_> {
    /// The safety checks of an accepted write. The history has yet to take it in.
    fn check_write(&mut self, scene: &Scene, exchange: &Exchange) {
        lost_update::check(scene, exchange);
        if let Some((old, new)) = exchange.updated::<Workload>()
            && new.is_finished()
            && !old.is_finished()
        {
            self.preemptions.finish(scene, old);
        }
        if !exchange.is_by_controller() {
            return;
        }
        self.empty_writes.check(scene, exchange);
        match (&exchange.before, &exchange.after) {
            _ if !exchange.changed_store() => {}
            (None, Some(new)) => finality::check_child(scene, exchange, new),
            (Some(old), new) => {
                timers::check_early(scene, exchange, old);
                new.iter().for_each(|new| self.check_update(scene, exchange, old, new));
            }
            (None, None) => {}
        }
    }

    fn check_update(&mut self, scene: &Scene, exchange: &Exchange, old: &Object, new: &Object) {
        finality::check_update(scene, exchange, old, new);
        counting::check(scene, exchange, old, new);
        match (old, new) {
            _ if !exchange.is_by(Component::Kueue) => {}
            (Object::Workload(old), Object::Workload(new)) => {
                reservation::check_reservation(scene, exchange, old, new);
                admission::check_release(scene, exchange, old, new);
                self.order.enter(new);
                if let Some(preemptor) = self.preemptions.check(scene, old, new) {
                    order::check_victim(scene, exchange, new, preemptor);
                }
            }
            _ => {
                admission::check_start(scene, exchange, old, new);
                identity::check_start(scene, exchange, old, new);
            }
        }
    }
}

/// A timeout can break a long series of refusals before it counts as a loop, so what they block is judged early.
fn check_refusal(scene: &Scene, exchange: &Exchange, is_quiet: bool) {
    waste::check_refusal(scene, exchange);
    let age = scene.past.refusals.find(scene.world, exchange).map(|refusal| refusal.age(scene.world));
    if is_quiet && age.is_some_and(|age| (STALL..STALL * 3).contains(&age)) && scene.store.len() <= SMALL_STORE {
        let blocked = survey::unmet(scene).into_iter().filter(|finding| finding.is_refused);
        scene.findings.borrow_mut().extend(blocked);
    }
}
