//! Has each worker cluster judged as a cluster in its own right.

use super::{
    Judge,
    context::Knowledge,
    finding::{PendingViolation, Violation},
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
    pub fn is_looping(&self) -> bool {
        self.judge.is_looping()
    }
}

impl Judge {
    pub(super) fn observe_workers(&mut self, event: &Event, known: Knowledge) {
        let fresh = || WorkerJudge { judge: Self::new(known.evidence), told: Unhashed(0) };
        self.workers.resize_with(known.cluster.workers.len(), fresh);
        self.in_workers(known, |judge, worker, insight| judge.observe(&event.seen_in(worker.name), worker, insight));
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
