//! `own-writes-accepted` and `no-empty-writes`: what a controller's writes must not be.

use std::time::Duration;

use crate::{
    api::{Key, Lookup, Object, Shared, Typed},
    apiserver::{Body, Part},
    events::{Exchange, Outcome},
    judge::jobs::operators,
    judge::{
        context::CheckContext,
        evidence,
        finding::{NO_EMPTY_WRITES, OWN_WRITES_ACCEPTED, gist},
        jobs::family,
    },
    releases::Component,
};

/// No cache stays behind for this long unless it is held back.
const LONGEST_LAG: Duration = Duration::from_secs(5);

/// Judges a refused write, which the history has already taken in.
pub fn check_refusal(cx: &CheckContext, exchange: &Exchange) {
    let Some(refusal) = cx.past.refusals.find(cx.cluster, exchange).filter(|it| it.is_denial()) else { return };
    if exchange.error() != Some(&refusal.error) {
        return;
    }
    // Only the server can tell a controller that a template is invalid, and a webhook may not yet know a new owner.
    let is_create = matches!(exchange.request.body, Body::Create(_));
    let view = match cx.can_judge(&evidence::FIRST_REFUSAL) && is_informed(exchange) {
        true if !is_create => "a view that was up to date",
        _ if refusal.age(cx.cluster) >= LONGEST_LAG => "a view that has had time to catch up",
        _ => return,
    };
    let message =
        format!("{} cannot write {} from {view}. {}", exchange.actor, exchange.key, refusal.describe(cx.cluster));
    let rule = format!("{}: {}", action(exchange), gist(&refusal.error.message));
    cx.flag(OWN_WRITES_ACCEPTED, &rule, exchange.key, message);
}

/// The Workloads whose status the scheduler has already written once to no effect.
#[derive(Clone, Default, Hash)]
pub struct EmptyWrites(Shared<Lookup<Key, ()>>);

impl EmptyWrites {
    /// Judges any accepted write of a controller.
    pub fn check(&mut self, cx: &CheckContext, exchange: &Exchange) {
        if exchange.outcome != Outcome::Empty {
            if self.0.contains(&exchange.key) {
                self.0.remove(&exchange.key);
            }
            return;
        }
        let Some(object) = exchange.before.as_ref().filter(|_| cx.can_judge(&evidence::EMPTY_WRITES)) else { return };
        let is_retry = || cx.past.refusals.find(cx.cluster, exchange).is_some();
        if is_baseline(exchange, object) || !is_informed(exchange) || is_retry() {
            return;
        }
        if exchange.actor.controller == "scheduler" && self.0.insert(exchange.key, ()).is_none() {
            return;
        }
        let message = format!(
            "{}, which changed nothing, although its view of {} was up to date. No watch shows such a write.",
            cx.sent(exchange),
            exchange.key
        );
        cx.flag(NO_EMPTY_WRITES, &action(exchange), exchange.key, message);
    }
}

/// Whether everything that the sender built the request from was what is stored.
fn is_informed(exchange: &Exchange) -> bool {
    let version = |object: &Object| object.meta().resource_version;
    let has_current_basis = match &exchange.request.body {
        Body::Edit(edit) => exchange.before.as_ref().map(version) == Some(version(&edit.basis)),
        _ => true,
    };
    has_current_basis && exchange.stale().is_some_and(<[_]>::is_empty)
}

/// The empty writes that current releases make all the time. They are counted as churn, so as not to drown a new one.
fn is_baseline(exchange: &Exchange, object: &Object) -> bool {
    let (request, by_kueue) = (&exchange.request, exchange.is_by(Component::Kueue));
    let is_patch = request.verb() == "patch";
    let ends_a_stop = match object {
        Object::Pod(_) => request.part == Part::Status,
        _ => request.part == Part::Main && family::is_suspended(object),
    };
    // The controller manager patches only to remove a finalizer or an owner reference, or to adopt a Pod.
    let lets_go = exchange.is_by(Component::ControllerManager)
        || request.part == Part::Main && object.to::<crate::api::Pod>().is_some_and(|pod| !pod.is_active());
    let is_always_written = object.kind().is_queue() || operators::of(object).is_some_and(|it| it.rewrites_status());
    matches!(request.body, Body::Delete(_))
        || is_always_written && request.part == Part::Status
        || is_patch && (by_kueue && ends_a_stop || lets_go)
}

/// Such as `kueue/job patch status`.
pub fn action(exchange: &Exchange) -> String {
    format!("{} {} {}", exchange.actor, exchange.request.verb(), exchange.request.part.name()).trim_end().to_owned()
}
