//! Has each worker cluster judged as a cluster in its own right.

use super::{
    Judge, Repose,
    context::{CheckContext, Knowledge},
    finding::{PendingViolation, Violation},
    multikueue::Dispatches,
};
use crate::{
    api::Unhashed,
    events::{Cluster, Event, Fact, Insight},
};

#[derive(Clone, Hash)]
pub(super) struct WorkerJudge {
    judge: Judge,
    /// How many of its findings have been passed on.
    told: Unhashed<usize>,
}

impl WorkerJudge {
    pub fn is_at_rest(&self) -> bool {
        self.judge.rest.0.repose == Repose::Whole
    }

    pub fn is_looping(&self) -> bool {
        self.judge.is_looping()
    }
}

impl Judge {
    pub(super) fn observe_workers(&mut self, event: &Event, known: Knowledge) {
        let fresh = || WorkerJudge { judge: Self::new(known.evidence), told: Unhashed(0) };
        self.workers.resize_with(known.cluster.workers.len(), fresh);
        self.in_workers(known, |judge, worker, insight| judge.observe(&event.seen_in(worker.name), worker, insight));
        self.across_clusters(known, |cx, dispatches| dispatches.observe(cx, event));
        // The manager's outline has nothing of the workers, so it may repeat while they move on.
        let is_news = |fact: &Fact| match fact {
            Fact::Exchange(exchange) => exchange.changed_store(),
            fact => matches!(fact, Fact::Process(..) | Fact::Reachable(_)),
        };
        if event.facts.iter().map(Fact::located).any(|(cluster, fact)| !cluster.is_empty() && is_news(fact)) {
            self.disturb();
            self.rest.0.retries.disturb();
        }
    }

    pub(super) fn finish_workers(&mut self, known: Knowledge) {
        self.in_workers(known, |judge, worker, insight| judge.finish(worker, insight));
    }

    pub(super) fn across_clusters(&mut self, known: Knowledge, check: impl FnOnce(&CheckContext, &mut Dispatches)) {
        let cx = CheckContext::new(known, &self.past, &self.rest.0.totals);
        check(&cx, &mut self.dispatches);
        let findings = cx.findings.into_inner();
        self.record(known.cluster, findings);
    }

    fn in_workers(&mut self, known: Knowledge, work: impl Fn(&mut Self, &Cluster, Option<&dyn Insight>)) {
        for (WorkerJudge { judge, told }, worker) in self.workers.iter_mut().zip(&known.cluster.workers) {
            work(judge, worker, known.insight.and_then(|it| it.in_worker(worker.name)).as_deref());
            for Violation { invariant, object, message, signature, .. } in judge.violations()[told.0..].iter().cloned()
            {
                let message = format!("In {}: {message}", worker.name);
                let finding = PendingViolation { invariant, object, message, signature, is_refused: false };
                self.rest.0.violations.record(known.cluster, finding);
            }
            told.0 = judge.violations().len();
        }
    }
}
