//! Which faults can strike which action.

use super::{Backend, Offer, Run};
use crate::{
    events::{Fault, What},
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
        let calls_webhooks = || self.request(offer).is_some_and(|request| self.backend.calls_webhooks(&request));
        match offer.action.what {
            // A user tries again, so a refusal is only a delay, but a webhook that fails open lets the request through.
            What::Send(..) if component == Component::User && calls_webhooks() => &[WebhookDown],
            _ if component == Component::User => &[],
            What::Send("get", _) => &[Refuse, Restart],
            What::Send(..) if calls_webhooks() => &[Refuse, LoseReply, Restart, WebhookDown],
            What::Send(..) => &[Refuse, LoseReply, Restart],
            What::Reply(..) => &[Restart],
            What::Deliver => &[Relist],
            _ => &[],
        }
    }
}
