//! Plays a `Load` step. Each job is stored at its time, as if it had a client of its own.

use std::{sync::Arc, time::Duration};

use super::{
    Backend,
    user::{StepProgress, User},
};
use crate::{
    api::{Kind, Time},
    apiserver::{Read, Reason, Request},
    events::{Actor, Cluster, Fault},
    input::InputError,
    plan::generate::{Arrival, Load},
    runtime::{Stalled, WEBHOOK_TIMEOUT},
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

impl<Lane: Copy + Eq> User<Lane> {
    pub fn submit(
        &mut self,
        backend: &mut impl Backend<Lane = Lane>,
        cluster: &Cluster,
        line: usize,
        load: &Load,
        fault: Option<Fault>,
    ) -> Result<(), InputError> {
        let StepProgress::Submitting(submission) = &mut self.stage else {
            self.await_arrival(backend, backend.now(), load.arrivals(self.draws));
            return Ok(());
        };
        let (request, key) = (submission.request.clone(), submission.request.key);
        // An earlier step may have made the same class, and a create whose reply was lost has been carried out.
        let is_done = (key.kind == Kind::WorkloadPriorityClass || self.is_patient) && cluster.store.find(key).is_some();
        match (!is_done).then(|| backend.send(cluster.name, Actor::USER, request, fault, submission.stalled)) {
            Some(Err(Stalled)) => {
                submission.stalled = true;
                self.pause(backend, WEBHOOK_TIMEOUT);
            }
            Some(Ok(Err(error)))
                if fault.is_some() && matches!(error.reason, Reason::Injected | Reason::WebhookDown) =>
            {
                self.pause(backend, backend.timing().request);
            }
            Some(Ok(Err(error))) => {
                return Err(self.plan.error(line, format!("{key} was refused with {}: {error}", error.code())));
            }
            _ => {
                let (began, arrivals) = (submission.began, submission.arrivals.clone());
                self.sent += 1;
                self.await_arrival(backend, began, arrivals);
            }
        }
        Ok(())
    }

    fn await_arrival(&mut self, backend: &mut impl Backend<Lane = Lane>, began: Time, arrivals: Arc<[Arrival]>) {
        let Some((after, object)) = arrivals.get(self.sent).cloned() else { return self.next(backend, Duration::ZERO) };
        self.pause(backend, began + after - backend.now());
        self.stage =
            StepProgress::Submitting(Submission { began, arrivals, request: Request::create(object), stalled: false });
    }
}
