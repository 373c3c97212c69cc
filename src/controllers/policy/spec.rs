//! ValidatingAdmissionPolicies and their bindings, read from stored objects and compiled.

use std::{cell::RefCell, rc::Rc};

use rustc_hash::FxHashMap;
use serde::{Deserialize, Deserializer, de};
use serde_json::Value;

use crate::{
    api::{LabelSelector, Other, Str, digest, wire},
    expression::Expression,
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
    pub failure_policy: String,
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
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ResourceRule {
    pub api_groups: Vec<String>,
    pub api_versions: Vec<String>,
    pub operations: Vec<String>,
    pub resources: Vec<String>,
    pub resource_names: Vec<Str>,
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
    pub message: Option<String>,
    pub message_expression: Option<Expression>,
    pub reason: Option<String>,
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

    pub fn expressions(&self) -> impl Iterator<Item = &Expression> {
        let named = self.match_conditions.iter().chain(&self.variables).map(|named| &named.expression);
        named.chain(self.validations.iter().map(|validation| &validation.expression))
    }
}
