//! `own-writes-accepted` and `no-empty-writes`: what a controller's writes must not be.

use crate::{
    api::{Key, Lookup, Object, Shared, Typed, Workload},
    apiserver::Body,
    events::{Effect, Exchange},
    judge::{
        LONGEST_LAG,
        context::CheckContext,
        evidence,
        finding::{NO_EMPTY_WRITES, OWN_WRITES_ACCEPTED, gist},
        jobs::family,
        quota::provisioning,
    },
    releases::Occasion,
};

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
        if exchange.outcome != Effect::Empty {
            if self.0.contains(&exchange.key) {
                self.0.remove(&exchange.key);
            }
            return;
        }
        let Some(object) = exchange.before.as_ref().filter(|_| cx.can_judge(&evidence::EMPTY_WRITES)) else { return };
        let is_retry = || cx.past.refusals.find(cx.cluster, exchange).is_some();
        if !is_informed(exchange) || is_retry() || self.is_routine(cx, exchange, object) {
            return;
        }
        let message = format!(
            "{}, which changed nothing, although its view of {} was up to date. No watch shows such a write.",
            cx.sent(exchange),
            exchange.key
        );
        cx.flag(NO_EMPTY_WRITES, &action(exchange), exchange.key, message);
    }

    fn is_routine(&mut self, cx: &CheckContext, exchange: &Exchange, object: &Object) -> bool {
        let Some(installed) = cx.cluster.installation(exchange.actor.component) else { return false };
        let request = (exchange.request.verb(), exchange.request.part.name());
        installed.release.routine_writes().any(|routine| {
            routine.kind.is_none_or(|kind| kind == object.kind())
                && routine.request.split_once(' ').unwrap_or((routine.request, "")) == request
                && match routine.when {
                    Occasion::Always => true,
                    Occasion::Suspended => family::is_suspended(object),
                    Occasion::Over => object.has_ended() || object.meta().is_deleting(),
                    Occasion::FailedProvisioning => {
                        object.to().is_some_and(|it| provisioning::has_failed_check(cx, it))
                    }
                    Occasion::Dispatched => {
                        family::is_foreign(object)
                            || object.to().is_some_and(|it: &Workload| it.status.cluster_name.is_some())
                    }
                    Occasion::OnceByScheduler => {
                        exchange.actor.controller == "scheduler" && self.0.insert(exchange.key, ()).is_none()
                    }
                }
        })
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

/// Such as `kueue/job patch status`.
pub fn action(exchange: &Exchange) -> String {
    format!("{} {} {}", exchange.actor, exchange.request.verb(), exchange.request.part.name()).trim_end().to_owned()
}
