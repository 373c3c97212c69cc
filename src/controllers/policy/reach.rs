//! Whether a policy can apply to anything, and whether it applied to a request.

use super::{Attributes, BINDING, POLICY, PolicyEvaluation, Spec, bindings, matching::lists, spec::ResourceRule};
use crate::{
    api::{Kind, Object, Other, Str, Typed, wire},
    apiserver::Attempt,
    events::{Cluster, Exchange},
    input::{Weight, suggestion},
    releases::Component,
};

pub fn is_policy(object: &Object) -> bool {
    object.kind().name() == POLICY
}

/// Why a policy or a binding can deny nothing, given all the policies and bindings that the scenario has.
pub fn flaw(object: &Object, all: &[&Object]) -> Option<(Weight, String)> {
    let (own, name) = (object.to::<Other>().filter(|_| super::concerns(object))?, object.meta().name);
    let spec = Spec::of(own).ok()?;
    let of_kind = |kind| all.iter().filter_map(|it| it.to::<Other>()).filter(move |it| it.spec.kind == kind);
    let mistake = |why| Some((Weight::Mistake(name.to_string()), why));
    if !is_policy(object) {
        let (wanted, mut names) = (spec.policy_name.as_str(), of_kind(POLICY).map(|it| it.meta.name.as_str()));
        let hint = suggestion(wanted, names.clone());
        return mistake(format!("is a binding of the policy {wanted:?}, which does not exist{hint}"))
            .filter(|_| !names.any(|it| it == wanted));
    }
    let bound = Vec::from_iter(of_kind(BINDING).filter_map(|it| Spec::of(it).ok()).filter(|it| it.policy_name == name));
    if bound.is_empty() {
        mistake("has no binding, so it is never evaluated".into())
    } else if spec.validations.is_empty() {
        Some((Weight::Gap(name.to_string()), "has no `validations`, so it can deny nothing".into()))
    } else if let Some(why) = spec.match_constraints.resource_rules.iter().find_map(slip) {
        mistake(why)
    } else if bound.iter().all(|binding| !binding.denies()) {
        Some((Weight::Gap(name.to_string()), "has no binding with the action Deny, and only that is modelled".into()))
    } else {
        None
    }
}

/// A resource that was surely meant to be a modelled kind's.
fn slip(rule: &ResourceRule) -> Option<String> {
    let known = || Kind::MODELLED.iter().filter(|kind| lists(&rule.api_groups, kind.group())).map(|kind| kind.plural());
    rule.resources.iter().filter_map(|it| it.split('/').next()).find_map(|resource| {
        let meant = wire::nearest(resource, known()).filter(|meant| *meant != resource)?;
        Some(format!("matches the resource {resource:?}, which does not exist; did you mean {meant}?"))
    })
}

/// Whether the policy of this name had a say in a request.
pub fn applies(name: Str, exchange: &Exchange, cluster: &Cluster) -> bool {
    if let Some(error) = exchange.error() {
        return error.message.contains(&format!("{POLICY} '{name}'"));
    }
    let (verb, old) = (exchange.request.verb(), exchange.before.as_ref());
    let Some(object) = exchange.after.as_ref().or(old).filter(|it| verb != "get" && !super::concerns(it)) else {
        return false;
    };
    let attempt = Attempt { part: exchange.request.part, old, new: (verb != "delete").then_some(object) };
    let kueue = cluster.installation(Component::Kueue).map(|it| &it.release);
    let request = Attributes::new(&attempt, &cluster.store, cluster.api_version(object.kind()), kueue);
    let mut own = bindings(&cluster.store).into_iter().filter(|(_, binding, _)| binding.policy_name == name);
    own.any(|(_, binding, policy)| {
        PolicyEvaluation::new(&request, &policy, &binding).is_some_and(|it| it.passes_conditions())
    })
}
