//! Which faults can strike which action.

use super::{Backend, Offer, Run};
use crate::{
    events::{Fault, Role, What},
    releases::Component,
};

impl<B: Backend> Run<B> {
    /// The faults that would make a difference to what is on offer. There are none after the last step.
    pub fn possible_faults(&self, offer: &Offer<B::Lane>) -> &'static [Fault] {
        use Fault::*;
        let component = offer.action.actor.component;
        if self.is_in_tail() || component == Component::Kubelet {
            return &[];
        }
        let place = offer.action.place;
        let calls_webhooks = || self.request(offer).is_some_and(|it| self.backend.calls_webhooks(place.cluster, &it));
        let all: &[Fault] = match offer.action.what {
            // A user tries again, so a refusal is only a delay, but a webhook that fails open lets the request through.
            What::Send(..) if component == Component::User && calls_webhooks() => return &[WebhookDown],
            _ if component == Component::User => return &[],
            What::Deliver if place.role == Role::Visitor => return &[Disconnect, LoseWorker],
            What::Deliver => return &[Relist],
            What::Send("get", _) if place.role == Role::Visitor => &[Refuse, Restart, Disconnect, LoseWorker, Failover],
            What::Send(..) if place.role == Role::Visitor => {
                &[Refuse, LoseReply, Restart, Disconnect, LoseWorker, Failover]
            }
            What::Send("get", _) => &[Refuse, Restart, Failover],
            What::Send(..) if calls_webhooks() => &[Refuse, LoseReply, Restart, WebhookDown, Failover],
            What::Send(..) => &[Refuse, LoseReply, Restart, Failover],
            What::Reply(..) => &[Restart, Failover],
            _ => return &[],
        };
        let actor = place.of_actor();
        let has_standby = actor.role == Role::Leader && self.user.plan.election(actor.cluster, component).replicas > 1;
        &all[..all.len() - usize::from(!has_standby)]
    }
}
