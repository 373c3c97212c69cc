//! Measures one run as it goes. It keeps totals, and a few bytes for each step and object, but no history.

pub mod causes;
pub mod churn;
pub mod jobs;
pub mod queueing;
pub mod quota;
pub mod series;
pub mod stats;

use self::{causes::Causes, churn::Churn, jobs::Ledger, queueing::Queueing, quota::Quota, series::Series};
use crate::{
    api::{Object, Typed},
    backend::simulator::Run,
    explore::Watcher,
    play::Outcome,
    runtime::{Fact, Step},
};

/// Watches a run for everything that its result reports.
#[derive(Default)]
pub struct Meter {
    counter: churn::Counter,
    causes: Causes,
    ledger: Ledger,
    quota: Quota,
    activity: series::Activity,
    requests: u64,
    has_begun: bool,
}

/// What a [`Meter`] found.
pub struct Measured {
    pub churn: Churn,
    pub queueing: Queueing,
    pub series: Series,
    pub ledger: Ledger,
    /// Requests in the whole run.
    pub requests: u64,
}

impl Meter {
    fn changed(&mut self, run: &Run, before: Option<&Object>, after: Option<&Object>, at: f64, is_churn: bool) {
        self.ledger.changed(&run.world().store, before, after, at, is_churn);
        self.quota.changed(before, after, at);
    }

    /// Takes in the objects of a dump, owners first. What the first step wrote comes with its facts.
    fn begin(&mut self, run: &Run) {
        let written = Vec::from_iter(run.facts().iter().filter_map(Fact::exchange));
        let mut objects = Vec::from_iter(run.world().store.objects().cloned());
        objects.retain(|object| written.iter().all(|it| it.key != object.key()));
        objects.extend(written.iter().filter_map(|it| it.before.clone()));
        objects.sort_by_key(Object::key);
        objects.iter().for_each(|object| self.changed(run, None, Some(object), 0.0, false));
    }

    /// Sums up the run that it watched.
    pub fn finish(self, outcome: &Outcome) -> Measured {
        let end = self.activity.end.max(outcome.duration.as_secs_f64());
        let span = self.ledger.span(end);
        let mut churn = self.counter.churn(&self.ledger);
        (churn.triggers, churn.loops) = (self.causes.triggers(), self.causes.loops());
        let queueing = Queueing::new(&self.ledger, self.quota.usage(span), span);
        let series = Series::new(self.activity, self.quota, end);
        Measured { churn, queueing, series, ledger: self.ledger, requests: self.requests }
    }
}

impl Watcher for Meter {
    fn stepped(&mut self, run: &Run, step: &Step, _: bool) {
        if !std::mem::replace(&mut self.has_begun, true) {
            self.begin(run);
        }
        let is_churn = !run.is_in_tail();
        if is_churn {
            self.counter.count(step, run.facts());
            self.causes.follow(step, run.facts());
        }
        for fact in run.facts() {
            let at = (step.at - run.world().began()).as_secs_f64();
            self.activity.count(fact, at, !is_churn);
            if let Fact::Exchange(it) = fact {
                self.requests += 1;
                if it.changed_store() {
                    self.changed(run, it.before.as_ref(), it.after.as_ref(), at, is_churn);
                }
            }
            if is_churn {
                self.ledger.count(fact);
            }
        }
    }
}
