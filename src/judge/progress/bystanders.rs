//! Judges the rest of a cluster in which a cohort is caught in a cycle of preemptions, and so never comes to rest.

use std::time::Duration;

use super::{changes::SurveyScope, survey};
use crate::{
    api::{Key, LocalQueue, Object, Time},
    apiserver::Read,
    judge::{context::CheckContext, finding::PendingViolation, jobs::family},
};

/// How long the rest of the cluster is watched. A demand counts only if nothing there changed in the second half.
const WATCH: Duration = Duration::from_secs(60);

#[derive(Clone)]
pub struct Bystanders {
    /// The cohorts that cycle, by the number of their root.
    cycling: Vec<usize>,
    ends: Time,
    last_change: Time,
    /// The demands that have been unmet at every look.
    unmet: Vec<PendingViolation>,
    /// Another cohort is preempting too, and may turn out to cycle.
    has_rival: bool,
    is_over: bool,
}

impl Bystanders {
    pub fn watch(cx: &CheckContext, cohort: usize, has_rival: bool) -> Self {
        let (now, mut unmet) = (cx.cluster.now(), survey::unmet(cx, &SurveyScope::everything()));
        unmet.retain(|demand| cohort_of(cx, demand.object) != Some(cohort));
        let is_over = unmet.is_empty() && !has_rival;
        Self { cycling: vec![cohort], ends: now + WATCH, last_change: now, unmet, has_rival, is_over }
    }

    pub fn is_over(&self) -> bool {
        self.is_over
    }

    pub fn add_cycle(&mut self, cx: &CheckContext, cohort: usize) {
        self.cycling.push(cohort);
        self.unmet.retain(|demand| cohort_of(cx, demand.object) != Some(cohort));
    }

    /// Takes in a write that changed the store.
    pub fn enter(&mut self, cx: &CheckContext, key: Key) {
        if self.is_over {
            return;
        }
        // A Pod that has gone no longer shows whose it was, and a Cohort's status follows its queues.
        let is_traceable = cx.store.find(key).is_some_and(|it| !matches!(it, Object::Cohort(_)));
        if is_traceable && cohort_of(cx, key).is_none_or(|cohort| !self.cycling.contains(&cohort)) {
            self.last_change = cx.cluster.now();
        }
    }

    /// Takes in one more preemption of a cycle.
    pub fn look(&mut self, cx: &CheckContext) {
        survey::retain_unmet(cx, &mut self.unmet);
        let now = cx.cluster.now();
        self.is_over |= now >= self.ends || self.unmet.is_empty() && !self.has_rival;
        if self.is_over {
            let unmet = std::mem::take(&mut self.unmet).into_iter();
            cx.findings.borrow_mut().extend(unmet.filter(|_| now - self.last_change >= WATCH / 2));
        }
    }
}

fn cohort_of(cx: &CheckContext, key: Key) -> Option<usize> {
    let local = match cx.store.find(family::root(cx.store, key))? {
        Object::ClusterQueue(queue) => return cx.tree().root(queue.meta.name),
        Object::LocalQueue(local) => local.meta.name,
        Object::Workload(workload) => workload.spec.queue_name,
        job => family::workloads(cx.store, job).next()?.spec.queue_name,
    };
    cx.tree().root(cx.store.get::<LocalQueue>(key.namespace, local)?.spec.cluster_queue)
}
