//! `ValidateResourceQuota`.

use super::{syntax, value::Json};
use crate::{
    api::{ResourceQuotaSpec, ScopeRequirement, Str},
    apiserver::{FieldErrors, quota},
};

const SCOPES: [&str; 7] = [
    "Terminating",
    "NotTerminating",
    "BestEffort",
    "NotBestEffort",
    "PriorityClass",
    "CrossNamespacePodAffinity",
    "VolumeAttributesClass",
];

pub fn validate(old: Option<&ResourceQuotaSpec>, spec: &ResourceQuotaSpec, errors: &mut FieldErrors) {
    for (name, amount) in spec.hard.iter() {
        let path = format_args!("spec.hard[{name}]");
        syntax::check(path, &name, syntax::qualified_name, errors);
        if !name.contains('/') && !quota::is_evaluated(&name) {
            errors.invalid(path, name, "must be a standard resource type or fully qualified");
            errors.invalid(path, name, "must be a standard resource for quota");
        }
        if amount.is_negative() {
            errors.invalid(path, amount.to_string(), "must be greater than or equal to 0");
        }
    }
    validate_scopes("spec.scopes", &spec.scopes, spec, errors);
    let selected = spec.scope_selector.iter().flat_map(|selector| &selector.match_expressions);
    let path = "spec.scopeSelector.matchExpressions";
    validate_scopes(path, &Vec::from_iter(selected.clone().map(|it| it.scope_name)), spec, errors);
    selected.for_each(|requirement| validate_operator(path, requirement, errors));
    if old.is_some_and(|old| old.scopes != spec.scopes) {
        errors.immutable("spec.scopes", Json(&spec.scopes));
    }
}

fn validate_scopes(path: &str, scopes: &[Str], spec: &ResourceQuotaSpec, errors: &mut FieldErrors) {
    let has = |name: &str| scopes.iter().any(|scope| *scope == name);
    for scope in scopes {
        let applies_to = |name: Str| match scope.as_str() {
            "BestEffort" => name == "pods",
            "VolumeAttributesClass" => name == "persistentvolumeclaims" || name == "requests.storage",
            _ => name == "pods" || name.ends_with("cpu") || name.ends_with("memory"),
        };
        if !SCOPES.contains(&scope.as_str()) {
            errors.invalid(path, Json(scopes), "unsupported scope");
        } else if !spec.hard.keys().all(|name| name.contains('/') || applies_to(name)) {
            errors.invalid(path, Json(scopes), "unsupported scope applied to resource");
        }
    }
    if has("Terminating") && has("NotTerminating") || has("BestEffort") && has("NotBestEffort") {
        errors.invalid(path, Json(scopes), "conflicting scopes");
    }
}

fn validate_operator(path: &str, requirement: &ScopeRequirement, errors: &mut FieldErrors) {
    let ScopeRequirement { scope_name, operator, values, .. } = requirement;
    let (operator_path, values_path) = (format_args!("{path}.operator"), format_args!("{path}.values"));
    if !scope_name.ends_with("Class") && *operator != "Exists" {
        let why = "must be 'Exists' when scope is any of ResourceQuotaScopeTerminating, \
                   ResourceQuotaScopeNotTerminating, ResourceQuotaScopeBestEffort, ResourceQuotaScopeNotBestEffort or \
                   ResourceQuotaScopeCrossNamespacePodAffinity";
        errors.invalid(operator_path, operator, why);
    }
    match (operator.as_str(), values.is_empty()) {
        ("In" | "NotIn", true) => {
            errors.required(
                values_path,
                "must be at least one value when `operator` is 'In' or 'NotIn' for scope selector",
            );
        }
        ("Exists" | "DoesNotExist", false) => {
            let why = "must be no value when `operator` is 'Exist' or 'DoesNotExist' for scope selector";
            errors.invalid(values_path, Json(values), why);
        }
        ("In" | "NotIn" | "Exists" | "DoesNotExist", _) => {}
        _ => errors.invalid(operator_path, operator, "not a valid selector operator"),
    }
}
