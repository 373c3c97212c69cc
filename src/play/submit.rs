//! Plays a `Load` step. Each job is stored at its time, as if it had a client of its own.

use std::{sync::Arc, time::Duration};

use super::user::{Stage, User};
use crate::{
    api::{Kind, Time},
    apiserver::{Read, Reason, Request},
    input::InputError,
    plan::generate::{Arrival, Load},
    runtime::{Actor, Fault, Stalled, WEBHOOK_TIMEOUT, World},
};

/// A `Load` step under way.
#[derive(Clone, Debug)]
pub struct Submission {
    pub began: Time,
    arrivals: Arc<[Arrival]>,
    /// The next to land.
    pub request: Request,
    /// It has waited for a webhook of a paused process.
    pub stalled: bool,
}

impl User {
    pub fn submit(
        &mut self,
        world: &mut World,
        line: usize,
        load: &Load,
        fault: Option<Fault>,
    ) -> Result<(), InputError> {
        let Stage::Submitting(submission) = &mut self.stage else {
            self.await_arrival(world, world.now(), load.arrivals(self.draws));
            return Ok(());
        };
        let (request, key) = (submission.request.clone(), submission.request.key);
        // An earlier step may have made the same class, and a create whose reply was lost has been carried out.
        let is_done = (key.kind == Kind::WorkloadPriorityClass || self.is_patient) && world.store.find(key).is_some();
        match (!is_done).then(|| world.perform(Actor::USER, request, fault, submission.stalled)) {
            Some(Err(Stalled)) => {
                submission.stalled = true;
                self.pause(world, WEBHOOK_TIMEOUT);
            }
            Some(Ok(Err(error)))
                if fault.is_some() && matches!(error.reason, Reason::Injected | Reason::WebhookDown) =>
            {
                self.pause(world, world.timing().request);
            }
            Some(Ok(Err(error))) => {
                return Err(self.plan.error(line, format!("{key} was refused with {}: {error}", error.code())));
            }
            _ => {
                let (began, arrivals) = (submission.began, submission.arrivals.clone());
                self.sent += 1;
                self.await_arrival(world, began, arrivals);
            }
        }
        Ok(())
    }

    fn await_arrival(&mut self, world: &mut World, began: Time, arrivals: Arc<[Arrival]>) {
        let Some((after, object)) = arrivals.get(self.sent).cloned() else { return self.next(world, Duration::ZERO) };
        self.pause(world, began + after - world.now());
        self.stage =
            Stage::Submitting(Submission { began, arrivals, request: Request::create(object), stalled: false });
    }
}
