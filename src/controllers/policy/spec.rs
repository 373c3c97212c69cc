//! ValidatingAdmissionPolicies and their bindings, read from stored objects and compiled.

use std::{cell::RefCell, rc::Rc};

use rustc_hash::FxHashMap;
use serde::{Deserialize, Deserializer, de};
use serde_json::Value;

use crate::{
    api::{LabelSelector, Other, Str, digest, wire},
    apiserver::Reason,
    expression::Expression,
    input::suggestion,
};

pub const POLICY: &str = "ValidatingAdmissionPolicy";
pub const BINDING: &str = "ValidatingAdmissionPolicyBinding";

/// The spec of a policy or of a binding. Their fields do not overlap.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Spec {
    pub match_constraints: Match,
    pub match_conditions: Vec<NamedExpression>,
    pub variables: Vec<NamedExpression>,
    pub validations: Vec<Validation>,
    pub failure_policy: FailurePolicy,
    pub param_kind: Option<ParamKind>,

    pub policy_name: Str,
    pub match_resources: Match,
    pub param_ref: Option<ParamRef>,
    pub validation_actions: Vec<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Match {
    pub namespace_selector: LabelSelector,
    pub object_selector: LabelSelector,
    pub resource_rules: Vec<ResourceRule>,
    pub exclude_resource_rules: Vec<ResourceRule>,
    pub match_policy: MatchPolicy,
}

#[derive(Default, Deserialize, PartialEq)]
pub enum MatchPolicy {
    #[default]
    Equivalent,
    Exact,
}

#[derive(Default, Deserialize, PartialEq)]
pub enum FailurePolicy {
    #[default]
    Fail,
    Ignore,
}

#[derive(Default, Deserialize, PartialEq)]
pub enum Scope {
    #[default]
    #[serde(rename = "*")]
    All,
    Cluster,
    Namespaced,
}

#[derive(Clone, Copy, Default, Deserialize)]
pub enum StatusReason {
    #[default]
    Invalid,
    Forbidden,
    RequestEntityTooLarge,
}

impl From<StatusReason> for Reason {
    fn from(reason: StatusReason) -> Self {
        match reason {
            StatusReason::Invalid => Self::Invalid,
            StatusReason::Forbidden => Self::Forbidden,
            StatusReason::RequestEntityTooLarge => Self::TooLarge,
        }
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ResourceRule {
    pub api_groups: Vec<String>,
    pub api_versions: Vec<String>,
    pub operations: Vec<String>,
    pub resources: Vec<String>,
    pub resource_names: Vec<Str>,
    pub scope: Scope,
}

#[derive(Deserialize)]
pub struct NamedExpression {
    pub name: String,
    pub expression: Expression,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Validation {
    pub expression: Expression,
    #[serde(default)]
    pub message: String,
    pub message_expression: Option<Expression>,
    #[serde(default)]
    pub reason: StatusReason,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ParamKind {
    pub api_version: Str,
    pub kind: Str,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ParamRef {
    pub name: Str,
    pub namespace: Str,
    pub selector: Option<LabelSelector>,
    pub parameter_not_found_action: String,
}

impl<'de> Deserialize<'de> for Expression {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Self::compile_for_policy(&String::deserialize(deserializer)?).map_err(de::Error::custom)
    }
}

thread_local! {
    static COMPILED: RefCell<FxHashMap<u128, Result<Rc<Spec>, String>>> = RefCell::default();
}

impl Spec {
    /// Compiling takes far longer than a run, so each distinct spec is compiled once.
    pub fn of(object: &Other) -> Result<Rc<Self>, String> {
        let compile = || {
            let spec = object.spec.fields.get("spec").cloned().unwrap_or(Value::Null);
            wire::decode_at("spec", spec).map(Rc::new).map_err(|error| error.to_string())
        };
        COMPILED.with_borrow_mut(|compiled| compiled.entry(digest(&object.spec)).or_insert_with(compile).clone())
    }

    pub fn denies(&self) -> bool {
        self.validation_actions.iter().any(|action| action == "Deny")
    }

    /// Refuses a name that the API server would not have declared, or that the model has no value for.
    pub fn check_names(&self) -> Result<(), String> {
        let conditions = self.match_conditions.iter().map(|it| (&it.expression, false));
        let validations = self.validations.iter().flat_map(|it| it.message_expression.iter().chain([&it.expression]));
        let others = self.variables.iter().map(|it| &it.expression).chain(validations);
        for (expression, has_variables) in conditions.chain(others.map(|it| (it, true))) {
            let mut declared = vec!["object", "oldObject", "request", "namespaceObject"];
            declared.extend(self.param_kind.as_ref().map(|_| "params"));
            declared.extend(has_variables.then_some("variables"));
            let reads = |name: &str| expression.variables().iter().any(|it| it == name);
            if reads("authorizer") || reads("request") && expression.text.contains("userInfo") {
                return Err(
                    "`authorizer` and `request.userInfo` are not modelled, so this policy cannot be evaluated".into()
                );
            }
            if let Some(name) = expression.variables().iter().find(|name| !declared.contains(&name.as_str())) {
                return Err(format!(
                    "undeclared reference to '{name}' in {:?}{}",
                    expression.text,
                    suggestion(name, declared)
                ));
            }
        }
        Ok(())
    }
}
