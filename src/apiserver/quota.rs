//! What objects count for in a ResourceQuota, and the admission plugin that charges them. Upstream's controller shares
//! these evaluators with the API server, and so does the model's.

use itertools::Itertools;

use super::{Error, Part, Read, Review, Server, rules::resources};
use crate::{
    api::{
        Container, Kind, Labels, Object, Other, Pod, Quantity, Requirement, ResourceList, ResourceQuota,
        ResourceQuotaSpec, ScopeRequirement, Str, Time, Typed, seconds, text,
    },
    releases::Api,
};

const COMPUTE: [&str; 3] = ["cpu", "memory", "ephemeral-storage"];
/// The resources of the core group that can be limited without `count/`.
const OLDER_COUNTS: [&str; 6] =
    ["configmaps", "persistentvolumeclaims", "replicationcontrollers", "resourcequotas", "secrets", "services"];

/// Whether a Pod may count for something under this name.
pub fn concerns_pods(name: &str) -> bool {
    let plain = name.strip_prefix("requests.").or(name.strip_prefix("limits.")).unwrap_or(name);
    let is_requested = name.strip_prefix("requests.").is_some_and(resources::is_extended);
    matches!(name, "pods" | "count/pods")
        || COMPUTE.contains(&plain)
        || plain.starts_with("hugepages-") && !name.starts_with("limits.")
        || is_requested
}

/// Whether any evaluator reports a use under this name.
pub fn is_evaluated(name: &str) -> bool {
    concerns_pods(name)
        || name.starts_with("count/")
        || OLDER_COUNTS.contains(&name)
        || name.starts_with("services.")
        || name == "requests.storage"
        || name.contains(".storageclass.storage.k8s.io/")
}

/// The names under which an object counts as one.
fn count_names(object: &Object) -> impl Iterator<Item = Str> {
    let plural = object.kind().plural();
    let own_group = |other: &Other| other.spec.api_version.as_str().rsplit_once('/').map_or("", |(group, _)| group);
    let group = object.to().map_or(object.kind().group(), own_group);
    let name = if group.is_empty() { text!("count/{plural}") } else { text!("count/{plural}.{group}") };
    [name].into_iter().chain((group.is_empty() && OLDER_COUNTS.contains(&plural)).then(|| plural.into()))
}

/// `MatchingResources`: those of the names under which an object of this kind may count.
pub fn matching_resources(object: &Object, names: &ResourceList) -> Vec<Str> {
    match object {
        Object::Pod(_) => names.keys().filter(|name| concerns_pods(name)).collect(),
        _ if object.kind() == Kind::Other("Event".into()) => Vec::new(),
        _ => count_names(object).filter(|name| names.contains(name)).collect(),
    }
}

/// The time after which a Pod that is being deleted no longer counts, even if its Node never stops it.
pub fn written_off_at(pod: &Pod) -> Option<Time> {
    Some(pod.meta.deletion_timestamp?.time() + seconds(pod.meta.deletion_grace_period_seconds?))
}

/// `Usage`. A Pod that is not `running` counts only as an object.
pub fn usage(object: &Object, is_running: impl FnOnce(&Pod) -> bool) -> ResourceList {
    let one = Quantity::of("pods", 1);
    let mut usage = ResourceList::from_iter(count_names(object).map(|name| (name, one)));
    let Some(pod) = object.to::<Pod>().filter(|pod| is_running(pod)) else { return usage };
    usage.insert("pods", one);
    for (name, amount) in resources::pod_totals(&pod.spec).iter() {
        usage.insert(text!("requests.{name}"), *amount);
        if !resources::is_extended(&name) {
            usage.insert(name, *amount);
        }
    }
    let mut limits = resources::of_containers(&pod.spec, |own| &own.limits);
    pod.spec.resources.iter().for_each(|own| limits.merge(&own.limits));
    for (name, amount) in limits.iter().filter(|(name, _)| COMPUTE.contains(&name.as_str())) {
        usage.insert(text!("limits.{name}"), *amount + pod.spec.overhead.get(&name).copied().unwrap_or_default());
    }
    usage
}

/// Only Pods have scopes, so a quota that has any counts nothing else.
pub fn is_in_scope(quota: &ResourceQuotaSpec, object: &Object) -> bool {
    quota.requirements().all(|scope| object.to().is_some_and(|pod| pod_matches_scope(&scope, pod)))
}

/// `IsTerminating`, which is about a deadline and not about deletion.
pub fn has_deadline(pod: &Pod) -> bool {
    pod.spec.rest.contains("activeDeadlineSeconds")
}

fn pod_matches_scope(scope: &ScopeRequirement, pod: &Pod) -> bool {
    let class = pod.spec.priority_class_name;
    match scope.scope_name.as_str() {
        "Terminating" => has_deadline(pod),
        "NotTerminating" => !has_deadline(pod),
        "BestEffort" => is_best_effort(pod),
        "NotBestEffort" => !is_best_effort(pod),
        "PriorityClass" => {
            let (key, operator, values) = (scope.scope_name, scope.operator, scope.values.clone());
            let labels = Labels::from_iter((!class.is_empty()).then_some((key, class)));
            Requirement { key, operator, values, ..Requirement::default() }.matches(&labels)
        }
        // A scenario with the scope CrossNamespacePodAffinity has a gap.
        _ => false,
    }
}

fn is_best_effort(pod: &Pod) -> bool {
    let own = pod.spec.all_containers().map(|container| &container.resources).chain(&pod.spec.resources);
    let mut amounts = own.flat_map(|own| own.requests.iter().chain(own.limits.iter()));
    amounts.all(|(name, amount)| !matches!(name.as_str(), "cpu" | "memory") || amount.nanos() == 0)
}

/// `Constraints`: each container must state the CPU and memory that a quota limits.
fn unspecified(pod: &Pod, limited: &[Str]) -> Option<String> {
    let lacking = |name: &Str| {
        let (resource, is_limit) = name.strip_prefix("limits.").map_or((&**name, false), |plain| (plain, true));
        let resource = resource.trim_start_matches("requests.");
        let is_silent =
            |it: &&Container| !if is_limit { &it.resources.limits } else { &it.resources.requests }.contains(resource);
        let silent = pod.spec.all_containers().filter(is_silent).map(|it| it.name).sorted().join(",");
        (matches!(resource, "cpu" | "memory") && !silent.is_empty()).then(|| format!("{name} for: {silent}"))
    };
    let has_own = pod.spec.resources.as_ref().is_some_and(|own| !own.requests.is_empty() || !own.limits.is_empty());
    Some(limited.iter().filter_map(lacking).join("; ")).filter(|text| !text.is_empty() && !has_own)
}

impl Server<'_> {
    /// `CheckRequest`. It comes after every other check, and before the store has said whether the name is free, so a
    /// create that then fails stays charged until the controller counts again.
    pub(super) fn charge_quotas(&self, review: &Review) -> Result<(), Error> {
        if self.store.table(Kind::ResourceQuota).is_empty() || !self.is_evaluated(review) {
            return Ok(());
        }
        let object = &*review.new;
        let refusal = |why: String| Error::forbidden(object.key(), why);
        let is_charged = |quota: &&ResourceQuota| {
            quota.meta.namespace == object.meta().namespace
                && is_in_scope(&quota.spec, object)
                && review.old.is_none_or(|old| !is_in_scope(&quota.spec, old))
        };
        let quotas = self.store.list::<ResourceQuota>().filter(is_charged);
        let quotas = Vec::from_iter(quotas.map(|quota| (quota, matching_resources(object, &quota.status.hard))));
        for (quota, limited) in &quotas {
            let name = quota.meta.name;
            if let Some(lacking) = object.to().and_then(|pod| unspecified(pod, limited)) {
                return Err(refusal(format!("failed quota: {name}: must specify {lacking}")));
            }
            if !limited.iter().all(|resource| quota.status.used.contains(resource)) {
                return Err(refusal(format!(
                    "status unknown for quota: {name}, resources: {}",
                    limited.iter().join(",")
                )));
            }
        }
        let asked = usage(object, |pod| !pod.is_terminal());
        let charged = quotas.iter().map(|(quota, limited)| charged(quota, limited, &asked).map_err(refusal));
        for quota in charged.collect::<Result<Vec<_>, _>>()?.into_iter().flatten() {
            self.admission.charge(quota);
        }
        Ok(())
    }

    /// `Handles`.
    fn is_evaluated(&self, review: &Review) -> bool {
        match (review.old, &*review.new) {
            (None, _) => true,
            (Some(Object::Pod(old)), Object::Pod(new)) if review.part == Part::Main => {
                has_deadline(old) != has_deadline(new) && self.release.has(Api::QuotaFollowsScopeChange)
            }
            _ => false,
        }
    }
}

/// The quota with a use added to it. `None` if that is nothing.
fn charged(quota: &ResourceQuota, limited: &[Str], asked: &ResourceList) -> Result<Option<ResourceQuota>, String> {
    let amount = |list: &ResourceList, name: &Str| list.get(name).copied().unwrap_or_default();
    let (status, mut charged) = (&quota.status, quota.clone());
    let names = Vec::from_iter(limited.iter().filter(|name| amount(asked, name).nanos() != 0));
    let total = |name: &Str| amount(&status.used, name) + amount(asked, name);
    let exceeded = Vec::from_iter(names.iter().filter(|name| total(name) > amount(&status.hard, name)));
    if !exceeded.is_empty() {
        let [asked, used, hard] = [asked, &status.used, &status.hard]
            .map(|list| exceeded.iter().map(|name| format!("{name}={}", amount(list, name))).join(","));
        return Err(format!("exceeded quota: {}, requested: {asked}, used: {used}, limited: {hard}", quota.meta.name));
    }
    names.iter().for_each(|name| charged.status.used.insert(**name, total(name)));
    Ok((!names.is_empty()).then_some(charged))
}
