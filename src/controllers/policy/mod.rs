//! The API server's ValidatingAdmissionPolicy plugin.

mod reach;
mod spec;

use std::rc::Rc;

use serde_json::json;

pub use self::reach::{applies, flaw, is_policy};
use self::spec::{BINDING, Match, POLICY, ResourceRule, Spec};
use crate::{
    api::{Kind, Namespace, Object, Other, Str, Typed, wire},
    apiserver::{Error, Part, Read, Reason, Review, Stage},
    expression::{self, Value},
    runtime::{Program, View, Webhook},
};

/// Whether an object is a policy or a binding.
pub fn concerns(object: &Object) -> bool {
    object.to::<Other>().is_some_and(|other| [POLICY, BINDING].contains(&&*other.spec.kind))
}

/// Refuses a policy or a binding that cannot be evaluated.
pub fn check(object: &Object) -> Result<(), String> {
    let Some(other) = object.to::<Other>().filter(|_| concerns(object)) else { return Ok(()) };
    if Spec::of(other)?.expressions().any(|it| it.text.contains("authorizer") || it.text.contains("userInfo")) {
        return Err("`authorizer` and `request.userInfo` are not modelled, so this policy cannot be evaluated".into());
    }
    Ok(())
}

pub fn install(program: &mut Program) {
    program.webhook(Webhook::for_kind(POLICY, Stage::Policy, None, |view, review| admit(view, review)).with_status());
}

/// Each stored binding's name and spec, with the spec of its policy.
fn bindings(view: &impl Read) -> Vec<(Str, Rc<Spec>, Rc<Spec>)> {
    let stored = view.all(Kind::Other(Str::EMPTY));
    let of_kind = |kind| stored.iter().filter_map(|it| it.to::<Other>()).filter(move |it| it.spec.kind == kind);
    let bound = of_kind(BINDING).filter_map(|binding| {
        let spec = Spec::of(binding).ok()?;
        let policy = Spec::of(of_kind(POLICY).find(|it| it.meta.name == spec.policy_name)?).ok()?;
        Some((binding.meta.name, spec, policy))
    });
    bound.collect()
}

fn admit(view: &View, review: &Review) -> Result<(), Error> {
    if concerns(review.new) {
        return Ok(());
    }
    let operation = if review.old.is_none() { "CREATE" } else { "UPDATE" };
    let review = &Write { operation, part: review.part, old: review.old, new: review.new };
    for (binding, bound, policy) in bindings(&view.cache) {
        let case = PolicyEvaluation { view: &view.cache, review, policy: &policy, binding: &bound };
        if let Some((reason, why)) = case.denial() {
            let why = format_args!("{POLICY} '{}' with binding '{binding}' denied request: {why}", bound.policy_name);
            return Err(Error { reason, ..Error::forbidden(review.new.key(), why) });
        }
    }
    Ok(())
}

/// What a policy sees of a request.
struct Write<'a> {
    operation: &'static str,
    part: Part,
    old: Option<&'a Object>,
    new: &'a Object,
}

impl Spec {
    fn denies(&self) -> bool {
        self.validation_actions.iter().any(|action| action == "Deny")
    }
}

/// One write, before one binding of one policy.
struct PolicyEvaluation<'a, R> {
    view: &'a R,
    review: &'a Write<'a>,
    policy: &'a Spec,
    binding: &'a Spec,
}

fn lists(list: &[String], value: &str) -> bool {
    list.iter().any(|item| item == "*" || item == value)
}

impl<R: Read> PolicyEvaluation<'_, R> {
    fn namespace(&self) -> Option<&Namespace> {
        self.view.named(self.review.new.meta().namespace)
    }

    fn group(&self) -> &str {
        match self.review.new.to::<Other>() {
            Some(other) => other.spec.api_version.as_str().rsplit_once('/').map_or("", |(group, _)| group),
            None => self.review.new.kind().group(),
        }
    }

    fn covers(&self, rule: &ResourceRule) -> bool {
        let (key, part) = (self.review.new.key(), self.review.part.name());
        let is_resource = |pattern: &String| {
            let (resource, subresource) = pattern.split_once('/').unwrap_or((pattern, ""));
            ["*", key.kind.plural()].contains(&resource) && ["*", part].contains(&subresource)
        };
        lists(&rule.operations, self.review.operation)
            && lists(&rule.api_groups, self.group())
            && rule.resources.iter().any(is_resource)
            && (rule.resource_names.is_empty() || rule.resource_names.contains(&key.name))
    }

    /// The selectors and exclusions. An object matches if either of its versions does.
    fn selects(&self, wanted: &Match) -> bool {
        let mut versions = self.review.old.into_iter().chain([self.review.new]);
        self.namespace().is_none_or(|namespace| wanted.namespace_selector.matches(&namespace.meta.labels))
            && versions.any(|version| wanted.object_selector.matches(&version.meta().labels))
            && !wanted.exclude_resource_rules.iter().any(|rule| self.covers(rule))
    }

    /// The policy's rule that the write falls under, if the binding would deny it.
    fn rule(&self) -> Option<&ResourceRule> {
        let (constraints, narrowed) = (&self.policy.match_constraints, &self.binding.match_resources);
        let rule = constraints.resource_rules.iter().find(|rule| self.covers(rule))?;
        let is_bound =
            narrowed.resource_rules.is_empty() || narrowed.resource_rules.iter().any(|rule| self.covers(rule));
        (self.binding.denies() && is_bound && self.selects(constraints) && self.selects(narrowed)).then_some(rule)
    }

    fn denial(&self) -> Option<(Reason, String)> {
        let rule = self.rule()?;
        let judged = self.parameters().and_then(|all| {
            all.into_iter().map(|parameters| self.validate(rule, parameters)).find_map(Result::transpose).transpose()
        });
        judged.unwrap_or_else(|error| (self.policy.failure_policy != "Ignore").then_some((Reason::Invalid, error)))
    }

    fn parameters(&self) -> Result<Vec<Value>, String> {
        let (Some(kind), Some(wanted)) = (&self.policy.param_kind, &self.binding.param_ref) else {
            return Ok(vec![Value::Null]);
        };
        let namespace = if wanted.namespace.is_empty() { self.review.new.meta().namespace } else { wanted.namespace };
        let is_wanted = |it: &&Object| {
            let meta = it.meta();
            it.kind().name() == &*kind.kind
                && (meta.namespace.is_empty() || meta.namespace == namespace)
                && wanted.selector.as_ref().map_or(meta.name == wanted.name, |selector| selector.matches(&meta.labels))
        };
        let found = self.view.all(Kind::of(&kind.api_version, kind.kind)).into_iter().filter(is_wanted);
        let found: Vec<_> = found.map(|it| expression::from_json(&wire::encode(it, &kind.api_version))).collect();
        if found.is_empty() && wanted.parameter_not_found_action != "Allow" {
            return Err(
                "failed to configure binding: no params found for policy binding with `Deny` parameterNotFoundAction"
                    .into(),
            );
        }
        Ok(found)
    }

    /// The object is shown in the version that the rule names, as `matchPolicy: Equivalent` has it.
    fn variables(&self, rule: &ResourceRule, parameters: Value) -> Vec<(&'static str, Value)> {
        let (key, group) = (self.review.new.key(), self.group());
        let named = rule.api_versions.iter().find(|version| *version != "*");
        let api_version = named.map_or(key.kind.newest_version().into(), |version| format!("{group}/{version}"));
        let api_version = api_version.trim_start_matches('/');
        let shown = |object: Option<&Object>| {
            object.map_or(Value::Null, |it| expression::from_json(&wire::encode(it, api_version)))
        };
        let version = api_version.rsplit('/').next();
        let request = json!({
            "operation": self.review.operation, "name": key.name, "namespace": key.namespace, "dryRun": false,
            "kind": {"group": group, "version": version, "kind": key.kind.name()},
            "resource": {"group": group, "version": version, "resource": key.kind.plural()},
            "subResource": self.review.part.name(),
        });
        vec![
            ("object", shown(Some(self.review.new))),
            ("oldObject", shown(self.review.old)),
            ("namespaceObject", shown(self.namespace().cloned().map(Object::from).as_ref())),
            ("request", expression::from_json(&request)),
            ("params", parameters),
        ]
    }

    fn validate(&self, rule: &ResourceRule, parameters: Value) -> Result<Option<(Reason, String)>, String> {
        let mut variables = self.variables(rule, parameters);
        let broken = |text: &str, error| format!("expression '{text}' resulted in error: {error}");
        let conditions = self
            .policy
            .match_conditions
            .iter()
            .map(|it| it.expression.test(&variables).map_err(|error| broken(&it.expression.text, error)));
        let conditions: Vec<_> = conditions.collect();
        if conditions.contains(&Ok(false)) {
            return Ok(None);
        }
        conditions.into_iter().try_for_each(|condition| condition.map(drop))?;
        // Upstream evaluates a variable when it is first read, so one that fails is left out rather than fatal.
        let mut own = Vec::new();
        variables.push(("variables", Value::Null));
        for variable in &self.policy.variables {
            own.extend(variable.expression.evaluate(&variables).ok().map(|value| (variable.name.clone(), value)));
            variables.last_mut().into_iter().for_each(|last| last.1 = expression::map(own.clone()));
        }
        for validation in &self.policy.validations {
            let text = &validation.expression.text;
            if !validation.expression.test(&variables).map_err(|error| broken(text, error))? {
                let message = match validation.message_expression.as_ref().map(|it| it.evaluate(&variables)) {
                    Some(Ok(Value::String(message))) if !message.trim().is_empty() => message.to_string(),
                    _ => validation.message.clone().unwrap_or_else(|| format!("failed expression: {text}")),
                };
                let is_forbidden = validation.reason.as_deref() == Some("Forbidden");
                return Ok(Some((if is_forbidden { Reason::Forbidden } else { Reason::Invalid }, message)));
            }
        }
        Ok(None)
    }
}
