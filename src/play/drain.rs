//! The `Drain` step, which lasts until every job has finished or nothing more can happen.

use std::time::Duration;

use super::user::{Stage, User};
use crate::{
    api::{Kind, Object, Time},
    apiserver::Read,
    runtime::{Fact, Lane, World},
};

const KINDS: [Kind; 4] = [Kind::Job, Kind::Workload, Kind::JobSet, Kind::MPIJob];

/// A `Drain` step under way. The store is counted once, and the count then follows each write.
#[derive(Clone, Debug)]
pub struct Drain {
    unfinished: usize,
    pub deadline: Time,
}

fn is_unfinished(object: &Object) -> bool {
    match object {
        Object::Job(job) => !job.is_finished(),
        Object::Workload(workload) => !workload.is_finished(),
        Object::JobSet(set) => !set.is_finished(),
        Object::MPIJob(job) => !job.is_finished(),
        _ => false,
    }
}

impl Drain {
    /// Takes in the step that has just happened. Returns whether the drain is over.
    pub fn notice(&mut self, world: &World) -> bool {
        for exchange in world.facts.iter().filter_map(Fact::exchange) {
            let count = |object: &Option<Object>| usize::from(object.as_ref().is_some_and(is_unfinished));
            self.unfinished = self.unfinished + count(&exchange.after) - count(&exchange.before);
        }
        world.is_settled() && (self.unfinished == 0 || world.agenda().all(|pending| pending.lane == Lane::User))
    }
}

impl User {
    /// Returns whether the drain is over.
    pub fn has_drained(&mut self, world: &mut World, limit: Duration) -> bool {
        if let Stage::Draining(drain) = &mut self.stage {
            let left = if drain.notice(world) { Duration::ZERO } else { drain.deadline - world.now() };
            if !left.is_zero() {
                self.pause(world, left);
            }
            return left.is_zero();
        }
        let unfinished = KINDS.iter().flat_map(|kind| world.store.all(*kind)).filter(|it| is_unfinished(it)).count();
        self.stage = Stage::Draining(Drain { unfinished, deadline: world.now() + limit });
        self.pause(world, limit);
        false
    }
}
