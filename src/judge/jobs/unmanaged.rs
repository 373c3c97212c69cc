//! `unmanaged-work-is-untouched`: a controller keeps its hands off a job that is not its own.

use super::{family, operators};
use crate::{
    api::{Namespace, Object, QUEUE_NAME, Typed},
    apiserver::{Body, Part, Read},
    events::Exchange,
    judge::{context::CheckContext, finding::UNMANAGED_WORK_IS_UNTOUCHED},
    releases::{Component, KueueGate},
};

/// Judges a job or a Pod that has just been created. Kueue holds back one with a queue name wherever it is, by design.
pub fn check_creation(cx: &CheckContext, exchange: &Exchange, stored: &Object) {
    let (Body::Create(sent), Some(config)) = (&exchange.request.body, cx.kueue()) else { return };
    let meta = sent.meta();
    let has_asked = || {
        let marks = [QUEUE_NAME, "kueue.x-k8s.io/pod-suspending-parent"];
        marks.iter().any(|mark| meta.labels.contains(mark) || meta.annotations.contains(mark))
    };
    if family::is_suspended(sent) || !family::is_suspended(stored) || meta.controller().is_some() || has_asked() {
        return;
    }
    let is_kueues_doing = exchange.workings.as_ref().is_none_or(|workings| {
        workings.rewrites.iter().any(|(webhook, _, answer)| webhook.ends_with(".kb.io") && family::is_suspended(answer))
    });
    let is_defaulted = stored.meta().labels.contains(QUEUE_NAME);
    let is_left_out =
        cx.store.named::<Namespace>(meta.namespace).is_some_and(|it| !config.selects_namespace(&it.meta.labels))
            && (!is_defaulted || cx.has(Component::Kueue, KueueGate::ManagedJobsNamespaceSelectorAlwaysRespected));
    let (rule, why) = match is_left_out {
        _ if !is_kueues_doing || cx.past.recent.rules_edited => return,
        true => {
            ("held back in a namespace that is not managed", "managedJobsNamespaceSelector leaves its namespace out")
        }
        false if is_defaulted || config.manage_jobs_without_queue_name => return,
        false => ("held back without a queue name", "it names no queue"),
    };
    let message =
        format!("{}, and Kueue's webhook held it back, although {why}. Kueue will never start it.", cx.sent(exchange));
    cx.flag(UNMANAGED_WORK_IS_UNTOUCHED, rule, exchange.key, message);
}

/// Judges an object that a controller has created or changed.
pub fn check_write(cx: &CheckContext, exchange: &Exchange, written: &Object) {
    let (job, deed) = match exchange.before {
        None => (family::owner(cx.store, written.meta()), "child created"),
        Some(_) => (Some(written).filter(|_| exchange.request.part == Part::Status), "status written"),
    };
    let job = job.filter(|job| family::is_foreign(job) && exchange.is_by(family::operator(job.kind())));
    if let Some(job) = job.filter(|job| operators::of(job).is_some_and(|checks| checks.obeys_managed_by(cx))) {
        let message = format!("{}, although managedBy leaves {} to another controller.", cx.sent(exchange), job.key());
        cx.flag(UNMANAGED_WORK_IS_UNTOUCHED, &format!("{deed} despite managedBy"), job.key(), message);
    }
}
