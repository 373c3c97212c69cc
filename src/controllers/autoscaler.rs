//! Stands in for the cluster autoscaler: answers each ProvisioningRequest after a fixed time. It adds no Nodes.

use std::{sync::Arc, time::Duration};

use serde::Deserialize;

use super::kubelet::{conclude, due, set_due};
use crate::{
    api::{Condition, Key, ProvisioningRequest, Stamp, Str, Typed},
    apiserver::{Error, Lock, Part},
    runtime::{Ctx, Next, Program, WatchEvent},
};

pub const CONTROLLER: &str = "autoscaler";

/// How a request ends. Each is also the type of the condition that says so.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
pub enum ProvisioningOutcome {
    Provisioned,
    Failed,
    /// It is provisioned first, and this follows after the same delay again.
    BookingExpired,
    /// As `BookingExpired`.
    CapacityRevoked,
}

#[derive(Clone, Debug)]
pub struct Autoscaler {
    pub delay: Duration,
    /// For a Workload's first request, its second, and so on. The last one stands for all later requests.
    pub outcomes: Arc<[ProvisioningOutcome]>,
}

/// Adds the autoscaler to the kubelet's process.
pub fn add(program: &mut Program, autoscaler: &Autoscaler) {
    let [answering, watching, scheduling] = [(); 3].map(|()| autoscaler.clone());
    program.controller(CONTROLLER, move |cx, key| answering.clone().reconcile(cx, key)).workers(usize::MAX).watch_if(
        move |_, event: WatchEvent<ProvisioningRequest>| {
            watching.stage(event.before()) != watching.stage(event.after())
        },
        move |local, event| {
            set_due(local, event.object().key(), scheduling.stage(event.after()).map(|_| scheduling.delay), false);
        },
    );
}

impl Autoscaler {
    /// A request's UID, and the type of the condition that it gets next.
    pub fn stage(&self, request: Option<&ProvisioningRequest>) -> Option<(Str, &'static str)> {
        let request = request?;
        let earlier = usize::try_from(request.attempt().unwrap_or(1) - 1).unwrap_or(0);
        let conditions: &[&str] = match self.outcomes.get(earlier).or(self.outcomes.last()) {
            None | Some(ProvisioningOutcome::Provisioned) => &["Provisioned"],
            Some(ProvisioningOutcome::Failed) => &["Failed"],
            Some(ProvisioningOutcome::BookingExpired) => &["Provisioned", "BookingExpired"],
            Some(ProvisioningOutcome::CapacityRevoked) => &["Provisioned", "CapacityRevoked"],
        };
        let has = |r#type: &str| request.status.conditions.is_true(r#type);
        // A step may have ended it first.
        let is_over = ["Failed", "BookingExpired", "CapacityRevoked"].into_iter().any(has);
        conditions.iter().find(|it| !is_over && !has(it)).map(|next| (request.meta.uid, *next))
    }

    /// Gives a request the condition that `seen` waits for, if it still does.
    pub fn change(&self, seen: &ProvisioningRequest, now: Stamp) -> impl Fn(&mut ProvisioningRequest) + use<> {
        let (autoscaler, awaited) = (self.clone(), self.stage(Some(seen)));
        move |stored| {
            let Some((_, next)) = awaited.filter(|_| autoscaler.stage(Some(stored)) == awaited) else { return };
            for r#type in ["Accepted", next] {
                stored.status.conditions.set(Condition::new(r#type, true, r#type, "", now));
            }
        }
    }

    async fn reconcile(self, cx: Ctx, key: Key) -> Result<Next, Error> {
        let (Some(now), Some(request)) = (due(&cx, key), cx.load::<ProvisioningRequest>(key)) else {
            return Ok(Next::Done);
        };
        conclude(cx.edit(Part::Status, &request, Lock::None, self.change(&request, now)).await.map(drop))
    }
}
