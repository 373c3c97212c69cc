//! Evaluates one policy, through one binding, on one request.

use serde_json::{Value as Json, json};

use super::{
    matching::Attributes,
    spec::{FailurePolicy, Spec, Validation},
};
use crate::{
    api::{Kind, Object, Typed, wire},
    apiserver::{Attempt, Part, Read, Reason},
    expression::{self, Expression, Value},
};

/// A longer result of a `messageExpression` is passed over.
const LONGEST_MESSAGE: usize = 5 << 10;

pub type Denial = (Reason, String);
type Variables = Vec<(&'static str, Value)>;

pub struct PolicyEvaluation<'a> {
    request: &'a Attributes<'a>,
    policy: &'a Spec,
    binding: &'a Spec,
    /// The version that the policy's rule names, to which objects are converted.
    version: &'static str,
}

fn broken(expression: &Expression, error: String) -> String {
    format!("expression '{}' resulted in error: {error}", expression.text)
}

impl<'a> PolicyEvaluation<'a> {
    /// `None` unless the request matches both, and the binding denies.
    pub fn new(request: &'a Attributes, policy: &'a Spec, binding: &'a Spec) -> Option<Self> {
        let can_deny = binding.denies() && !policy.match_constraints.resource_rules.is_empty();
        let version = request.matched_version(&policy.match_constraints).filter(|_| can_deny)?;
        request.matched_version(&binding.match_resources).map(|_| Self { request, policy, binding, version })
    }

    pub fn denial(&self) -> Option<Denial> {
        match self.parameters() {
            Ok(all) => all.into_iter().find_map(|parameters| self.validate(self.variables(parameters))),
            Err(error) => self.failure(error),
        }
    }

    /// Whether no match condition keeps the validations from running.
    pub fn passes_conditions(&self) -> bool {
        let passes = |parameters| self.conditions(&self.variables(parameters)) != Ok(false);
        self.parameters().unwrap_or_default().into_iter().any(passes)
    }

    fn failure(&self, error: String) -> Option<Denial> {
        (self.policy.failure_policy == FailurePolicy::Fail).then_some((Reason::Invalid, error))
    }

    fn parameters(&self) -> Result<Vec<Value>, String> {
        let (Some(kind), Some(wanted)) = (&self.policy.param_kind, &self.binding.param_ref) else {
            return Ok(vec![Value::Null]);
        };
        let own = self.request.attempt.object().meta().namespace;
        let namespace = if wanted.namespace.is_empty() { own } else { wanted.namespace };
        let is_wanted = |it: &&Object| {
            let meta = it.meta();
            it.kind().name() == &*kind.kind
                && (meta.namespace.is_empty() || meta.namespace == namespace)
                && wanted.selector.as_ref().map_or(meta.name == wanted.name, |selector| selector.matches(&meta.labels))
        };
        let found = self.request.store.all(Kind::of(&kind.api_version, kind.kind)).into_iter().filter(is_wanted);
        let found: Vec<_> = found.map(|it| expression::from_json(&wire::encode(it, &kind.api_version))).collect();
        if found.is_empty() && wanted.parameter_not_found_action != "Allow" {
            return Err(
                "failed to configure binding: no params found for policy binding with `Deny` parameterNotFoundAction"
                    .into(),
            );
        }
        Ok(found)
    }

    fn variables(&self, parameters: Value) -> Variables {
        let Attempt { part, old, new } = *self.request.attempt;
        let api_version = format!("{}/{}", self.request.group, self.version);
        let shown = |it: Option<&Object>| json!(it.map(|it| wire::encode(it, api_version.trim_start_matches('/'))));
        let (old, new) = match (part, new) {
            (Part::Binding, Some(Object::Pod(pod))) => {
                let metadata = json!({"name": pod.meta.name, "namespace": pod.meta.namespace, "uid": pod.meta.uid});
                let target = json!({"kind": "Node", "name": pod.spec.node_name});
                (Json::Null, json!({"apiVersion": "v1", "kind": "Binding", "metadata": metadata, "target": target}))
            }
            _ => (shown(old), shown(new)),
        };
        let namespace = self.request.namespace().map(|it| {
            let mut namespace = wire::encode(&it.clone().into(), "v1");
            namespace["status"] = json!({"phase": if it.meta.is_deleting() { "Terminating" } else { "Active" }});
            namespace
        });
        let all =
            [("object", new), ("oldObject", old), ("namespaceObject", json!(namespace)), ("request", self.request())];
        let all = all.map(|(name, value)| (name, expression::from_json(&value)));
        all.into_iter().chain([("params", parameters)]).collect()
    }

    /// The AdmissionRequest, which leaves out what is empty.
    fn request(&self) -> Json {
        let Attributes { attempt, group, version: sent, .. } = self.request;
        let (key, operation, part) = (attempt.object().key(), self.request.operation(), attempt.part.name());
        let name = if attempt.part == Part::Binding { "Binding" } else { key.kind.name() };
        let kind = |version| json!({"group": group, "version": version, "kind": name});
        let resource = |version| json!({"group": group, "version": version, "resource": key.kind.plural()});
        let options = format!("{}{}Options", &operation[..1], operation[1..].to_lowercase());
        let mut request = json!({
            "operation": operation, "name": key.name, "dryRun": false,
            "namespace": if key.kind == Kind::Namespace { key.name } else { key.namespace },
            "kind": kind(self.version), "resource": resource(self.version), "subResource": part,
            "requestKind": kind(sent), "requestResource": resource(sent), "requestSubResource": part,
            "options": {"apiVersion": "meta.k8s.io/v1", "kind": options},
        });
        request.as_object_mut().into_iter().for_each(|fields| fields.retain(|_, value| *value != ""));
        request
    }

    /// A condition that is false outweighs one that fails.
    fn conditions(&self, variables: &Variables) -> Result<bool, String> {
        let conditions = self.policy.match_conditions.iter().map(|it| &it.expression);
        let results = Vec::from_iter(conditions.map(|it| it.test(variables).map_err(|error| broken(it, error))));
        if results.contains(&Ok(false)) {
            Ok(false)
        } else {
            results.into_iter().find(Result::is_err).unwrap_or(Ok(true))
        }
    }

    fn validate(&self, mut variables: Variables) -> Option<Denial> {
        match self.conditions(&variables) {
            Ok(true) => {}
            Ok(false) => return None,
            Err(error) => return self.failure(error),
        }
        // Upstream evaluates a variable when it is first read, so one that fails is only an error to its readers.
        let (mut own, mut failed) = (Vec::new(), Vec::new());
        variables.push(("variables", expression::map([])));
        for variable in &self.policy.variables {
            match variable.expression.evaluate(&variables) {
                Ok(value) => own.push((variable.name.clone(), value)),
                Err(error) => failed.push((&variable.name, error)),
            }
            variables.last_mut().into_iter().for_each(|last| last.1 = expression::map(own.clone()));
        }
        let cause = |error: String| match failed.iter().find(|(name, _)| error == format!("no such key: {name}")) {
            Some((name, cause)) => format!("composited variable {name:?} fails to evaluate: {cause}"),
            None => error,
        };
        self.policy.validations.iter().find_map(|validation| match validation.expression.test(&variables) {
            Ok(true) => None,
            Ok(false) => Some((validation.reason.into(), message(validation, &variables))),
            Err(error) => self.failure(broken(&validation.expression, cause(error))),
        })
    }
}

fn message(validation: &Validation, variables: &Variables) -> String {
    let computed = match validation.message_expression.as_ref().map(|it| it.evaluate(variables)) {
        Some(Ok(Value::String(text))) => text.trim().to_owned(),
        _ => String::new(),
    };
    let is_usable = |text: &&str| !text.is_empty() && !text.contains('\n') && text.len() <= LONGEST_MESSAGE;
    let chosen = [&computed, validation.message.trim()].into_iter().find(is_usable);
    chosen.map_or_else(|| format!("failed expression: {}", validation.expression.text), str::to_owned)
}
