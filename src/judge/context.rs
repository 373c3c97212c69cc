//! What every checker is given: the world, what is remembered of the run, and somewhere to report.

use std::cell::{Cell, RefCell};

use super::{
    finding::Finding,
    history::History,
    jobs::family,
    progress::timers::Due,
    quota::{tree::Tree, usage::Books},
};
use crate::{
    api::{Key, KueueConfig, Object, Stamp, Time, Typed},
    apiserver::{Reason, Store},
    releases::{Component, Switch},
    runtime::{Exchange, World},
};

/// Keeps a message from costing a pass over the agenda of a large run.
const TIMERS_SEARCHED: usize = 256;

pub struct Scene<'a> {
    pub world: &'a World,
    pub store: &'a Store,
    pub past: &'a History,
    pub books: &'a Books,
    pub findings: RefCell<Vec<Finding>>,
    /// The earliest time limit that is still to come.
    pub next_due: Cell<Option<Due>>,
}

impl<'a> Scene<'a> {
    pub fn new(world: &'a World, past: &'a History, books: &'a Books) -> Self {
        Self { world, store: &world.store, past, books, findings: RefCell::default(), next_due: Cell::new(None) }
    }

    /// Kueue's configuration, while Kueue is running.
    pub fn kueue(&self) -> Option<&'a KueueConfig> {
        self.world.program(Component::Kueue).filter(|_| self.runs(Component::Kueue)).map(|program| program.config())
    }

    pub fn runs(&self, component: Component) -> bool {
        self.world.is_running(component)
    }

    pub fn has(&self, component: Component, switch: impl Switch) -> bool {
        self.world.program(component).is_some_and(|program| program.release.has(switch))
    }

    pub fn tree(&self) -> &'a Tree {
        self.books.tree(self.world)
    }

    /// The present, as messages give it.
    pub fn now(&self) -> String {
        clock(self.world, self.world.now())
    }

    pub fn at(&self, stamp: Stamp) -> String {
        clock(self.world, stamp.time())
    }

    /// When a condition of an object last changed, or else when the object was created.
    pub fn since(&self, object: &impl Typed, condition: &str) -> String {
        let whole: Object = object.clone().into();
        let changed = whole.conditions().and_then(|all| all.find(condition)).map(|it| it.last_transition_time);
        self.at(changed.unwrap_or(object.meta().creation_timestamp))
    }

    /// Such as `At 3.2s kueue/job sent "patch job/a"`.
    pub fn sent(&self, exchange: &Exchange) -> String {
        format!("At {} {} sent \"{}\"", self.now(), exchange.actor, exchange.request)
    }

    /// Reports a breach of safety.
    pub fn flag(&self, invariant: &'static str, rule: &str, object: Key, message: String) {
        self.findings.borrow_mut().push(Finding::new(invariant, rule, object, message));
    }

    /// Reports work that `debtor` owes, and adds what blocks it. Nothing is owed by a component that is not running,
    /// nor by one that needs the webhook of such a component.
    pub fn owed(&self, debtor: Component, invariant: &'static str, rule: &str, object: Key, message: String) {
        let refusal = self.past.refusals.latest(family::root(self.store, object));
        let is_down = |component| self.world.state(component).is_some() && !self.runs(component);
        let lacks_webhook = refusal.is_some_and(|it| it.error.reason == Reason::WebhookDown);
        if !self.runs(debtor) || lacks_webhook && Component::VERSIONED.into_iter().any(is_down) {
            return;
        }
        let blocker = match refusal {
            Some(refusal) => refusal.describe(self.world),
            None if self.world.is_settled() => match self.next_wake_up(debtor, object) {
                Some(at) => format!("Nothing wakes {debtor} for it until a timer at {}.", clock(self.world, at)),
                None => format!("No event, queued key or retry is left to wake {debtor}."),
            },
            None => "This stays so throughout a loop.".to_owned(),
        };
        let finding = Finding::new(invariant, rule, object, format!("{message} {blocker}"));
        self.findings.borrow_mut().push(Finding { is_refused: refusal.is_some_and(|it| it.is_denial()), ..finding });
    }

    fn next_wake_up(&self, component: Component, object: Key) -> Option<Time> {
        let own = self.world.agenda().take(TIMERS_SEARCHED).filter(|pending| pending.lane.component() == component);
        own.map(|pending| (pending.at, self.world.action(pending).key)).find(|it| it.1 == Some(object)).map(|it| it.0)
    }
}

/// Seconds from the start of the run, to the millisecond.
pub fn clock(world: &World, time: Time) -> String {
    format!("{}s", (time - world.began()).as_millis() as f64 / 1000.0)
}

impl Exchange {
    /// The object before and after a write that changed an existing object of this kind.
    pub(super) fn updated<T: Typed>(&self) -> Option<(&T, &T)> {
        self.old().zip(self.new_version()).filter(|_| self.changed_store())
    }

    pub(super) fn old<T: Typed>(&self) -> Option<&T> {
        self.before.as_ref()?.to()
    }

    pub(super) fn new_version<T: Typed>(&self) -> Option<&T> {
        self.after.as_ref()?.to()
    }

    pub(super) fn is_by(&self, component: Component) -> bool {
        self.actor.component == component
    }

    /// Whether one of the controllers under test sent it.
    pub(super) fn is_by_controller(&self) -> bool {
        !matches!(self.actor.component, Component::User | Component::Kubelet)
    }
}
