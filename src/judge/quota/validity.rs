//! `admission-is-valid`: apart from quota, an admission is one that the Workload and its queues allow.

use super::{
    fit, requests,
    usage::{self, QuotaAmount},
};
use crate::{
    api::{
        ClusterQueue, LocalQueue, Namespace, Object, PodSet, PodSetAssignment, PodSpec, REPLACEMENT_FOR, Requirement,
        ResourceFlavor, ResourceFlavorSpec, Str, Taint, Typed, Workload,
    },
    apiserver::Read,
    events::{Evidence, Exchange},
    judge::{
        context::CheckContext,
        evidence,
        finding::{ADMISSION_IS_VALID, several},
    },
};

/// A rule, and how an admission breaks it.
type Flaw = Option<(&'static str, String)>;

/// Judges a write by Kueue.
pub fn check(cx: &CheckContext, exchange: &Exchange, old: &Workload, new: &Workload) {
    let (reserves, admits) = (!usage::holds_quota(old), new.is_admitted() && !old.is_admitted());
    let recent = &cx.past.recent;
    if !usage::holds_quota(new)
        || !(reserves || admits)
        || recent.rules_edited
        || recent.respecified.contains(&new.key())
    {
        return;
    }
    let Some(queue) = cx.store.named::<ClusterQueue>(usage::queue_of(new)) else { return };
    let reservation = || {
        let mut sets = new.spec.pod_sets.iter();
        ineligible(cx, old, queue)
            .or_else(|| sets.find_map(|set| misassigned(cx, new, set, queue)))
            .or_else(|| blocked(cx, new))
    };
    let flaws = [reserves.then(reservation), admits.then(|| unchecked(new, queue))];
    for (rule, what) in flaws.into_iter().flatten().flatten() {
        let deed = if reserves { "reserved quota for it in" } else { "admitted it to" };
        let message = format!("{}, which {deed} {}, although {what}.", cx.sent(exchange), queue.key());
        cx.flag(ADMISSION_IS_VALID, rule, new.key(), message);
    }
}

fn ineligible(cx: &CheckContext, workload: &Workload, queue: &ClusterQueue) -> Flaw {
    let local = cx.store.find(usage::local_queue_of(workload)).and_then(Object::to::<LocalQueue>);
    if local.is_none() && !cx.knows(Evidence::Past) {
        return None;
    }
    let Some(local) = local.filter(|local| local.spec.cluster_queue == queue.meta.name) else {
        return Some(("wrong queue", format!("its {} does not lead there", usage::local_queue_of(workload))));
    };
    let namespace = cx.store.named::<Namespace>(workload.meta.namespace)?;
    if fit::is_stopped(queue.spec.stop_policy) || fit::is_stopped(local.spec.stop_policy) {
        Some(("stopped queue", "that or its LocalQueue is stopped".into()))
    } else if queue.spec.namespace_selector.as_ref().is_none_or(|it| !it.matches(&namespace.meta.labels)) {
        Some(("namespace not selected", "that does not select its namespace".into()))
    } else if !workload.is_active() {
        Some(("deactivated", "it is deactivated".into()))
    } else {
        fit::is_gated(cx, workload).then(|| ("gated", "it has an admission gate".into()))
    }
}

fn misassigned(cx: &CheckContext, workload: &Workload, set: &PodSet, queue: &ClusterQueue) -> Flaw {
    let assignments = &workload.status.admission.as_ref()?.pod_set_assignments;
    let Some(assignment) = assignments.iter().find(|assignment| assignment.name == set.name) else {
        return Some(("pod set left out", format!("the admission leaves out the pod set {}", set.name)));
    };
    let count = assignment.count.unwrap_or(set.count);
    let fewest = usage::needed_count(workload, set).min(set.min_count.unwrap_or(set.count));
    if !(fewest..=set.count).contains(&count) {
        let from = if fewest < set.count { format!("{fewest} to ") } else { String::new() };
        let what = format!("the pod set {} takes {from}{}, and got {count}", set.name, several(set.count, "Pod"));
        return Some(("wrong count", what));
    }
    wrong_flavor(cx, set, assignment, queue).or_else(|| mischarged(cx, workload, set, assignment, queue))
}

fn wrong_flavor(cx: &CheckContext, set: &PodSet, assignment: &PodSetAssignment, queue: &ClusterQueue) -> Flaw {
    assignment.flavors.iter().find_map(|(resource, &flavor)| {
        let Some(group) = fit::group_of(queue, resource).filter(|it| it.flavors.iter().any(|it| it.name == flavor))
        else {
            return Some(("flavor not offered", format!("that offers no {resource} of flavor {flavor}")));
        };
        let mut siblings = group.covered_resources.iter().filter_map(|sibling| assignment.flavors.get(sibling));
        if let Some(other) = siblings.find(|other| **other != flavor) {
            let what = format!("the pod set {} got both {flavor} and {other} of one resource group", set.name);
            return Some(("resource group split", what));
        }
        let why = repels(&cx.store.named::<ResourceFlavor>(flavor)?.spec, &set.template.spec)?;
        Some(("flavor does not suit", format!("the Pods of {} cannot run on flavor {flavor}: {why}", set.name)))
    })
}

/// What rules a flavor out under the most lenient reading that any release has had.
fn repels(flavor: &ResourceFlavorSpec, pod: &PodSpec) -> Option<&'static str> {
    let labels = &flavor.node_labels;
    let is_tolerated =
        |taint: &Taint| pod.tolerations.iter().chain(&flavor.tolerations).any(|it| it.tolerates(taint, true));
    let is_met = |requirement: &Requirement| !labels.contains(&requirement.key) || requirement.matches(labels);
    let terms = pod.node_affinity().and_then(|it| it.required.as_ref()).map_or(&[][..], |it| &it.node_selector_terms);
    if !flavor.node_taints.iter().all(|taint| taint.effect == "PreferNoSchedule" || is_tolerated(taint)) {
        Some("they do not tolerate its taints")
    } else if pod.node_selector.iter().any(|(key, value)| labels.get(&key).is_some_and(|own| own != value)) {
        Some("their nodeSelector contradicts its labels")
    } else {
        (!terms.is_empty() && !terms.iter().any(|term| term.match_expressions.iter().all(is_met)))
            .then_some("their node affinity contradicts its labels")
    }
}

fn mischarged(
    cx: &CheckContext,
    workload: &Workload,
    set: &PodSet,
    assignment: &PodSetAssignment,
    queue: &ClusterQueue,
) -> Flaw {
    let readings = requests::readings(cx.cluster, workload.meta.namespace, &set.template.spec)
        .filter(|_| cx.can_judge(&evidence::CHARGES))?;
    if !readings.iter().any(|reading| reading.is_allowed) {
        let what = format!("the requests of the pod set {} exceed their limits or break a LimitRange", set.name);
        return Some(("requests not allowed", what));
    }
    let (count, rules) = (QuotaAmount::from(assignment.count.unwrap_or(set.count)), &cx.kueue()?.resources);
    let covered = queue.spec.resource_groups.iter().flat_map(|group| &group.covered_resources).copied();
    let asked = readings.iter().flat_map(|reading| &reading.amounts).map(|(resource, _)| *resource);
    covered.chain(asked.filter(|_| !rules.ignore_undeclared)).find_map(|resource: Str| {
        let each = || readings.iter().map(|reading| if resource == "pods" { 1 } else { reading.of(resource) });
        // Releases round a transformation's outputs at different points.
        let slack = QuotaAmount::from(rules.transformations.iter().any(|rule| rule.outputs.contains(&resource)));
        let (least, most) = ((each().min()? - slack) * count, (each().max()? + slack) * count);
        let charged = QuotaAmount::from(assignment.resource_usage.get(&resource).map_or(0, |it| it.amount(&resource)));
        let due = charged.clamp(least.min(i64::MAX.into()), most.max(least));
        (due != charged).then(|| {
            let [charged, due] = [charged, due].map(|amount| usage::quantity(resource, amount));
            ("wrong charge", format!("the pod set {} asks for {due} {resource} and is charged {charged}", set.name))
        })
    })
}

/// `waitForPodsReady.blockAdmission`. A Workload that was ready once may have seemed so when Kueue decided.
fn blocked(cx: &CheckContext, workload: &Workload) -> Flaw {
    cx.kueue()?
        .wait_for_pods_ready
        .filter(|it| it.block_admission && !workload.meta.annotations.contains(REPLACEMENT_FOR))?;
    let recent = &cx.past.recent;
    let is_starting = |other: &&Workload| {
        other.key() != workload.key()
            && other.is_active()
            && !other.is_evicted()
            && !recent.unadmitted.contains(&other.key())
            && !recent.respecified.contains(&other.key())
            && other.status.conditions.find("PodsReady").is_none_or(|it| it.reason != "WaitForRecovery")
    };
    let other = cx.totals.unready().filter_map(|key| cx.store.find(key)?.to()).find(is_starting)?;
    Some(("admission was blocked", format!("blockAdmission is on and the Pods of {} are not ready", other.key())))
}

fn unchecked(workload: &Workload, queue: &ClusterQueue) -> Flaw {
    let (checks, assignments) =
        (&workload.status.admission_checks, &workload.status.admission.as_ref()?.pod_set_assignments);
    let uses = |flavor: &Str| assignments.iter().flat_map(|it| it.flavors.iter()).any(|(_, own)| own == flavor);
    let rules = queue.spec.admission_checks_strategy.admission_checks.iter();
    let applying = rules.filter(|rule| rule.on_flavors.is_empty() || rule.on_flavors.iter().any(uses));
    let mut required = applying.map(|rule| rule.name).chain(queue.spec.admission_checks.iter().copied());
    let open = required.find(|name| !checks.iter().any(|check| check.name == *name && check.state == "Ready"))?;
    Some(("check not ready", format!("its admission check {open} is not Ready")))
}
