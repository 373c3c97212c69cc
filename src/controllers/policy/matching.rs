//! Which requests a policy and its binding apply to, and in which API version the policy sees them.

use super::spec::{Match, MatchPolicy, ResourceRule, Scope};
use crate::{
    api::{Labels, Namespace, Object, Other, Str, Typed},
    apiserver::{Attempt, Part, Read, Store},
    releases::Release,
};

/// A request, with what the API server knows of its kind.
pub struct Attributes<'a> {
    pub attempt: &'a Attempt<'a>,
    pub store: &'a Store,
    pub group: &'static str,
    /// Requests carry no version here, so each counts as made in the one that is stored.
    pub version: &'static str,
    served: Vec<&'static str>,
}

pub fn lists(list: &[String], value: &str) -> bool {
    list.iter().any(|item| item == "*" || item == value)
}

fn group_and_version(api_version: &'static str) -> (&'static str, &'static str) {
    api_version.split_once('/').unwrap_or(("", api_version))
}

impl<'a> Attributes<'a> {
    /// `stored` is the API version in which the kind is stored.
    pub fn new(attempt: &'a Attempt, store: &'a Store, stored: &'static str, kueue: Option<&Release>) -> Self {
        let object = attempt.object();
        let (group, version) =
            group_and_version(object.to::<Other>().map_or(stored, |it| it.spec.api_version.as_str()));
        let served = kueue.map_or(&[][..], |release| release.served_versions(object.kind()));
        Self { attempt, store, group, version, served: served.iter().map(|it| group_and_version(it).1).collect() }
    }

    /// To bind a Pod is to create a Binding.
    pub fn operation(&self) -> &'static str {
        match self.attempt {
            Attempt { part: Part::Binding, .. } | Attempt { old: None, .. } => "CREATE",
            Attempt { new: None, .. } => "DELETE",
            _ => "UPDATE",
        }
    }

    pub fn namespace(&self) -> Option<&Namespace> {
        self.store.named(self.attempt.object().meta().namespace)
    }

    /// The version in which the request matches. With no rules, every request does.
    pub fn matched_version(&self, wanted: &Match) -> Option<&'static str> {
        let version_in = |rules: &[ResourceRule]| {
            let equivalents = self.served.iter().filter(|_| wanted.match_policy == MatchPolicy::Equivalent);
            let rules = || rules.iter().filter(|rule| self.covers(rule));
            let is_listed = |version: &&str| rules().any(|rule| lists(&rule.api_versions, version));
            [self.version].into_iter().chain(equivalents.copied()).find(is_listed)
        };
        let version = if wanted.resource_rules.is_empty() { self.version } else { version_in(&wanted.resource_rules)? };
        (self.is_selected(wanted) && version_in(&wanted.exclude_resource_rules).is_none()).then_some(version)
    }

    /// Whether a rule matches in all but the version.
    fn covers(&self, rule: &ResourceRule) -> bool {
        let (key, part) = (self.attempt.object().key(), self.attempt.part.name());
        let is_resource = |pattern: &String| {
            let (resource, subresource) = pattern.split_once('/').unwrap_or((pattern, ""));
            ["*", key.kind.plural()].contains(&resource) && ["*", part].contains(&subresource)
        };
        let scope = if key.namespace == Str::EMPTY { Scope::Cluster } else { Scope::Namespaced };
        lists(&rule.operations, self.operation())
            && lists(&rule.api_groups, self.group)
            && rule.resources.iter().any(is_resource)
            && [Scope::All, scope].contains(&rule.scope)
            && (rule.resource_names.is_empty() || rule.resource_names.contains(&key.name))
    }

    /// A Namespace is selected by its own labels, and any other object outside namespaces always is. The object
    /// selector may match the object before or after the request.
    fn is_selected(&self, wanted: &Match) -> bool {
        let Attempt { part, old, new } = *self.attempt;
        let namespace = if let Object::Namespace(own) = self.attempt.object() { Some(own) } else { self.namespace() };
        let selects = |labels: &Labels| wanted.object_selector.matches(labels);
        namespace.is_none_or(|namespace| wanted.namespace_selector.matches(&namespace.meta.labels))
            && match part {
                Part::Binding => selects(&Labels::default()),
                _ => old.into_iter().chain(new).any(|object| selects(&object.meta().labels)),
            }
    }
}
