//! Whether a policy can apply to anything, and whether it applied to a request.

use super::{BINDING, POLICY, PolicyEvaluation, ResourceRule, Spec, Write, bindings, lists};
use crate::{
    api::{Kind, Object, Other, Str, Typed, wire},
    apiserver::Store,
    events::Exchange,
    input::{Weight, suggestion},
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

/// Whether the policy of this name had a say in a write, or on a real cluster would have had one in a delete.
pub fn applies(name: Str, exchange: &Exchange, store: &Store) -> bool {
    if let Some(error) = exchange.error() {
        return error.message.contains(&format!("{POLICY} '{name}'"));
    }
    let operation = match exchange.request.verb() {
        "get" => return false,
        "create" => "CREATE",
        "delete" => "DELETE",
        _ => "UPDATE",
    };
    let old = exchange.before.as_ref();
    let Some(new) = exchange.after.as_ref().or(old).filter(|it| !super::concerns(it)) else { return false };
    let review = &Write { operation, part: exchange.request.part, old, new };
    bindings(store).iter().filter(|(_, binding, _)| binding.policy_name == name).any(|(_, binding, policy)| {
        let case = PolicyEvaluation { view: store, review, policy, binding };
        let passes_conditions = |rule| {
            case.parameters().unwrap_or_default().into_iter().any(|parameters| {
                let variables = case.variables(rule, parameters);
                policy.match_conditions.iter().all(|it| it.expression.test(&variables) != Ok(false))
            })
        };
        case.rule().is_some_and(passes_conditions)
    })
}
