//! What every checker is given: the cluster, what is remembered of the run, and somewhere to report.

use std::{cell::RefCell, time::Duration};

use super::{
    evidence::{self, Check},
    finding::PendingViolation,
    history::History,
    jobs::family,
    progress::timers::TimeLimit,
    quota::{tree::Tree, usage::QuotaTotals},
};
use crate::{
    api::{Key, KueueConfig, Meta, Object, Stamp, Time, Typed},
    apiserver::{Reason, Store},
    events::{Cluster, Evidence, Exchange, Insight},
    releases::{Component, Switch},
};

/// Keeps a message from costing a pass over the agenda of a large run.
const TIMERS_SEARCHED: usize = 256;
const CLOCK_SKEW: Duration = Duration::from_secs(2);

/// The cluster after an event, and how much is known of it.
#[derive(Clone, Copy)]
pub struct Knowledge<'a> {
    pub cluster: &'a Cluster,
    pub insight: Option<&'a dyn Insight>,
    pub evidence: &'static [Evidence],
}

impl<'a> Knowledge<'a> {
    /// The insight with which to tell that no timer is set.
    pub fn agenda(self) -> Option<&'a dyn Insight> {
        self.insight.filter(|_| evidence::MISSING_TIMER.is_possible(self.evidence))
    }
}

pub struct CheckContext<'a> {
    pub cluster: &'a Cluster,
    pub store: &'a Store,
    pub insight: Option<&'a dyn Insight>,
    evidence: &'static [Evidence],
    pub past: &'a History,
    pub totals: &'a QuotaTotals,
    pub findings: RefCell<Vec<PendingViolation>>,
    /// The time limits that are still to come.
    pub limits: RefCell<Vec<TimeLimit>>,
}

impl<'a> CheckContext<'a> {
    pub fn new(
        Knowledge { cluster, insight, evidence }: Knowledge<'a>,
        past: &'a History,
        totals: &'a QuotaTotals,
    ) -> Self {
        let (findings, limits) = Default::default();
        Self { cluster, store: &cluster.store, insight, evidence, past, totals, findings, limits }
    }

    /// The same context with no findings, for a look that is not yet a judgement.
    pub fn apart(&self) -> Self {
        Self { findings: RefCell::default(), limits: RefCell::default(), ..*self }
    }

    pub fn can_judge(&self, check: &Check) -> bool {
        check.is_possible(self.evidence)
    }

    pub fn knows(&self, evidence: Evidence) -> bool {
        self.evidence.contains(&evidence)
    }

    /// Whether the events have shown all that has happened to an object.
    pub fn knows_life_of(&self, meta: &Meta) -> bool {
        self.knows(Evidence::Past) || meta.creation_timestamp.time() > self.cluster.began()
    }

    /// Whether a time has surely not come. A log is stamped by another machine's clock than the controller's.
    pub fn is_before(&self, time: Time) -> bool {
        self.cluster.now() + if self.knows(Evidence::Sending) { Duration::ZERO } else { CLOCK_SKEW } < time
    }

    /// Kueue's configuration, while Kueue is running.
    pub fn kueue(&self) -> Option<&'a KueueConfig> {
        self.cluster.installation(Component::Kueue).filter(|_| self.runs(Component::Kueue))?.config.as_deref()
    }

    pub fn runs(&self, component: Component) -> bool {
        self.cluster.is_running(component)
    }

    pub fn has(&self, component: Component, switch: impl Switch) -> bool {
        self.cluster.installation(component).is_some_and(|installed| installed.release.has(switch))
    }

    pub fn tree(&self) -> &'a Tree {
        self.totals.tree(self.cluster)
    }

    /// The present, as messages give it.
    pub fn now(&self) -> String {
        self.cluster.clock(self.cluster.now())
    }

    pub fn at(&self, stamp: Stamp) -> String {
        self.cluster.clock(stamp.time())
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
        self.findings.borrow_mut().push(PendingViolation::new(invariant, rule, object, message));
    }

    /// [`CheckContext::owed`] for work that makes or follows new objects, which may wait for room in a ResourceQuota.
    pub fn owed_with_room(&self, debtor: Component, invariant: &'static str, rule: &str, object: Key, message: String) {
        if !self.past.refusals.awaits_quota(family::root(self.store, object)) {
            self.owed(debtor, invariant, rule, object, message);
        }
    }

    /// Reports work that `debtor` owes, and adds what blocks it. Nothing is owed by a component that is not running,
    /// nor by one that needs the webhook of such a component.
    pub fn owed(&self, debtor: Component, invariant: &'static str, rule: &str, object: Key, message: String) {
        let root = family::root(self.store, object);
        let refusal = self.past.refusals.latest(root);
        let is_down = |component| self.cluster.state(component).is_some() && !self.runs(component);
        let lacks_webhook = refusal.is_some_and(|it| it.error.reason == Reason::WebhookDown);
        if !self.runs(debtor) || lacks_webhook && Component::VERSIONED.into_iter().any(is_down) {
            return;
        }
        let blocker = match refusal {
            Some(refusal) => refusal.describe(self.cluster),
            None if self.insight.is_none() => "The cluster has come to rest like this.".to_owned(),
            None if self.cluster.is_settled() || self.insight.is_some_and(Insight::is_only_retrying) => {
                match self.next_wake_up(debtor, object) {
                    Some(at) => format!("Nothing wakes {debtor} for it until a timer at {}.", self.cluster.clock(at)),
                    None => format!("No event, queued key or retry is left to wake {debtor}."),
                }
            }
            None => "This stays so throughout a loop.".to_owned(),
        };
        let finding = PendingViolation::new(invariant, rule, object, format!("{message} {blocker}"));
        self.findings
            .borrow_mut()
            .push(PendingViolation { is_refused: refusal.is_some_and(|it| it.is_denial()), ..finding });
    }

    pub fn next_wake_up(&self, component: Component, object: Key) -> Option<Time> {
        let mut agenda = self.insight?.agenda().take(TIMERS_SEARCHED);
        agenda.find(|due| due.component == component && due.key == Some(object)).map(|due| due.at)
    }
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
