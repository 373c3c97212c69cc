//! `no-lost-update`: a write undoes nothing that its author had not seen, and drops no field that it does not know.

use serde_json::Value;

use super::waste;
use crate::{
    api::{JobSpec, Kind, Labels, Object, Typed, Workload, wire},
    apiserver::{Body, Edit},
    events::Exchange,
    judge::{context::CheckContext, evidence, finding::NO_LOST_UPDATE},
};

/// Judges any accepted write.
pub fn check(cx: &CheckContext, exchange: &Exchange) {
    let Some(workings) = exchange.workings.as_ref().filter(|_| cx.can_judge(&evidence::LOST_UPDATES)) else { return };
    let Some(stored) = exchange.after.as_ref() else { return check_removal(cx, exchange) };
    for (webhook, asked, answered) in &workings.rewrites {
        let is_job = stored.kind() == Kind::Pod || stored.kind().is_job();
        for path in if is_job && may_drop(asked, answered) { dropped(asked, answered, asked, stored) } else { vec![] } {
            let message = format!(
                "{}, and the webhook {webhook} removed {path} from it. Nobody got an error.",
                cx.sent(exchange)
            );
            cx.flag(NO_LOST_UPDATE, &format!("{webhook} drops a field"), exchange.key, message);
        }
    }
    let Some(before) = exchange.before.as_ref().filter(|_| exchange.is_by_controller() && exchange.changed_store())
    else {
        return;
    };
    match &exchange.request.body {
        Body::Update { sent, meant: Some(meant) } => {
            for path in dropped(meant, sent, before, stored) {
                let what = format!("erased {path}, a field that its client does not know");
                report(cx, exchange, ("drops an unknown field", what));
            }
        }
        Body::Edit(Edit { basis, .. }) if is_older(basis, before) => {
            undone(cx, basis, before, stored).into_iter().for_each(|loss| report(cx, exchange, loss));
        }
        _ => {}
    }
}

/// A patch that takes away a finalizer that it had not seen can remove the object with it.
fn check_removal(cx: &CheckContext, exchange: &Exchange) {
    if let (Body::Edit(Edit { basis, .. }), Some(before)) = (&exchange.request.body, &exchange.before)
        && exchange.is_by_controller()
        && is_older(basis, before)
        && let Some(name) = before.meta().finalizers.iter().find(|name| !basis.meta().finalizers.contains(name))
    {
        report(cx, exchange, ("removes an unseen finalizer", format!("removed the finalizer {name} {UNSEEN}")));
    }
}

const UNSEEN: &str = "that another had stored since it read the object";

fn report(cx: &CheckContext, exchange: &Exchange, (rule, what): (&str, String)) {
    let message = format!("{}, which {what}.", cx.sent(exchange));
    cx.flag(NO_LOST_UPDATE, &format!("{} {rule}", waste::action(exchange)), exchange.key, message);
}

fn is_older(basis: &Object, stored: &Object) -> bool {
    basis.meta().uid == stored.meta().uid && basis.meta().resource_version != stored.meta().resource_version
}

/// Spares the usual rewrite, the suspension of a Job, from being compared as JSON.
fn may_drop(asked: &Object, answered: &Object) -> bool {
    let (Object::Job(asked), Object::Job(answered)) = (asked, answered) else { return true };
    let kept = |before: &Labels, after: &Labels| before.keys().all(|key| after.contains(&key));
    *answered.spec != JobSpec { suspend: answered.spec.suspend, ..(*asked.spec).clone() }
        || asked.meta.rest != answered.meta.rest
        || !kept(&asked.meta.labels, &answered.meta.labels)
        || !kept(&asked.meta.annotations, &answered.meta.annotations)
}

/// The fields that went missing between `whole` and `reduced`, and that `before` has and `after` lacks.
fn dropped(whole: &Object, reduced: &Object, before: &Object, after: &Object) -> Vec<String> {
    let [whole, reduced, before, after] = [whole, reduced, before, after].map(|object| wire::encode(object, ""));
    let has = |object: &Value, path: &str| object.pointer(path).is_some_and(|value| !is_blank(value));
    let paths = json_patch::diff(&whole, &reduced).0.into_iter().filter_map(|operation| {
        let json_patch::PatchOperation::Remove(removal) = operation else { return None };
        let path = removal.path.as_str();
        (has(&before, path) && !has(&after, path)).then(|| path[1..].replace('/', ".").replace("~1", "/"))
    });
    paths.collect()
}

fn is_blank(value: &Value) -> bool {
    value.is_null() || value.as_object().is_some_and(|fields| fields.values().all(is_blank))
}

/// Something that changed between the writer's `basis` and `before`, and that the write put back.
fn undone(cx: &CheckContext, basis: &Object, before: &Object, after: &Object) -> Option<(&'static str, String)> {
    let metas = [basis, before, after].map(Typed::meta);
    let mut finalizers = metas[0].finalizers.iter().chain(&metas[1].finalizers);
    if let Some(name) = finalizers.find(|name| is_reverted(metas.map(|meta| meta.finalizers.contains(name)))) {
        return Some(match metas[1].finalizers.contains(name) {
            true => ("removes an unseen finalizer", format!("removed the finalizer {name} {UNSEEN}")),
            false => ("restores a finalizer", format!("put back the finalizer {name}, which another had just removed")),
        });
    }
    for (noun, maps) in [("label", metas.map(|it| &it.labels)), ("annotation", metas.map(|it| &it.annotations))] {
        if let Some(key) = maps[0].keys().chain(maps[1].keys()).find(|key| is_reverted(maps.map(|map| map.get(key)))) {
            return Some(("reverts metadata", format!("reverted the {noun} {key} {UNSEEN}")));
        }
    }
    let (Some(basis), Some(before), Some(after)) = (basis.to(), before.to(), after.to()) else { return None };
    undone_in_status(cx, [basis, before, after])
}

/// Kueue's own writes may overtake each other, and an eviction resets the admission checks on purpose.
fn undone_in_status(cx: &CheckContext, versions: [&Workload; 3]) -> Option<(&'static str, String)> {
    let [_, before, after] = versions;
    let truth = |name: &str| versions.map(|it| it.status.conditions.find(name).map(|condition| condition.status));
    let mut names = before.status.conditions.iter().map(|condition| condition.r#type);
    if let Some(name) = names.find(|name| cx.past.is_set_from_outside(before, name) && is_reverted(truth(name))) {
        return Some(("reverts a condition", format!("reverted the condition {name} {UNSEEN}")));
    }
    let state =
        |name| versions.map(|it| it.status.admission_checks.iter().find(|it| it.name == name).map(|it| it.state));
    let mut answered = before.status.admission_checks.iter().filter(|check| check.state != "Pending");
    let check = answered.find(|check| is_reverted(state(check.name))).filter(|_| !after.is_evicted())?;
    Some((
        "reverts an admission check",
        format!("reverted the state {} of the check {} {UNSEEN}", check.state, check.name),
    ))
}

fn is_reverted<T: PartialEq>([seen, stored, written]: [T; 3]) -> bool {
    stored != seen && written == seen
}
