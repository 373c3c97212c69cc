//! The `Drain` step, which lasts until every job has finished or nothing more can happen.

use std::time::Duration;

use super::{
    Backend,
    user::{StepProgress, User},
};
use crate::{
    api::{Kind, Object, Time, Typed},
    apiserver::Read,
    events::{Cluster, Event},
    kinds,
};

/// A `Drain` step under way. The store is counted once, and the count then follows each write.
#[derive(Clone, Debug)]
pub struct Drain {
    unfinished: usize,
    pub deadline: Time,
}

fn is_unfinished(object: &Object) -> bool {
    let can_end = kinds::describe(object.kind()).map_or(object.kind() == Kind::Workload, |it| it.outcomes.is_some());
    can_end && !object.has_ended()
}

impl Drain {
    /// Takes in the step that has just happened.
    pub fn notice(&mut self, event: &Event) -> &Self {
        for exchange in event.exchanges() {
            let count = |object: &Option<Object>| usize::from(object.as_ref().is_some_and(is_unfinished));
            self.unfinished = self.unfinished + count(&exchange.after) - count(&exchange.before);
        }
        self
    }

    pub fn is_over(&self, backend: &impl Backend) -> bool {
        backend.is_settled() && (self.unfinished == 0 || backend.is_idle())
    }
}

impl<Lane: Copy + Eq> User<Lane> {
    /// Returns whether the drain is over.
    pub fn has_drained(&mut self, backend: &mut impl Backend<Lane = Lane>, cluster: &Cluster, limit: Duration) -> bool {
        if let StepProgress::Draining(drain) = &mut self.stage {
            let left = if drain.is_over(backend) { Duration::ZERO } else { drain.deadline - backend.now() };
            if !left.is_zero() {
                self.pause(backend, left);
            }
            return left.is_zero();
        }
        let work = kinds::job_kinds().chain([Kind::Workload]).flat_map(|kind| cluster.store.all(kind));
        let unfinished = work.filter(|it| is_unfinished(it)).count();
        self.stage = StepProgress::Draining(Drain { unfinished, deadline: backend.now() + limit });
        self.pause(backend, limit);
        false
    }
}
