//! LimitRanges and RuntimeClasses: the defaults they give a Workload's Pods, and the bounds they set.

use super::requests::{merge, pod_requests};
use crate::{
    api::{LimitRange, LimitRangeItem, PodSpec, Requirements, ResourceList, RuntimeClass, Shared, Str, Workload},
    apiserver::Read,
    releases::KueueCore,
    runtime::Cache,
};

/// `limitrange.Summarize` of a namespace.
#[derive(Default)]
struct LimitRangeSummary {
    container: LimitRangeItem,
    pod: LimitRangeItem,
}

impl LimitRangeSummary {
    fn summarize(cache: &Cache, namespace: Str) -> Self {
        let mut summary = Self::default();
        let ranges = cache.list::<LimitRange>().filter(|range| range.meta.namespace == namespace);
        for item in ranges.flat_map(|range| &range.spec.limits) {
            let total = match item.r#type.as_str() {
                "Container" => &mut summary.container,
                "Pod" => &mut summary.pod,
                _ => continue,
            };
            merge(&mut total.max, &item.max, PartialOrd::lt);
            merge(&mut total.min, &item.min, PartialOrd::gt);
            fill(&mut total.default, &item.default);
            fill(&mut total.default_request, &item.default_request);
        }
        summary
    }
}

fn fill(list: &mut ResourceList, defaults: &ResourceList) {
    merge(list, defaults, |_, _| false);
}

/// The requirements with their defaults, if that makes a difference.
fn defaulted(cache: &Cache, resources: &Requirements, range: &LimitRangeItem) -> Option<Requirements> {
    let mut adjusted = resources.clone();
    if cache.has(KueueCore::LimitsBeforeLimitRange) {
        fill(&mut adjusted.requests, &resources.limits);
    }
    fill(&mut adjusted.limits, &range.default);
    fill(&mut adjusted.requests, &range.default_request);
    fill(&mut adjusted.requests, &adjusted.limits);
    (adjusted != *resources).then_some(adjusted)
}

pub fn use_limits_as_missing_requests_in_pod(pod: &mut PodSpec) {
    for container in pod.init_containers.iter_mut().chain(pod.containers.iter_mut()) {
        let Requirements { requests, limits, .. } = &mut container.resources;
        fill(requests, limits);
    }
}

fn adjust_pod(cache: &Cache, summary: &LimitRangeSummary, pod: &mut Shared<PodSpec>) {
    if !pod.runtime_class_name.is_empty()
        && pod.overhead.is_empty()
        && let Some(class) = cache.named::<RuntimeClass>(pod.runtime_class_name)
    {
        pod.overhead = class.spec.overhead.pod_fixed.clone();
    }
    for at in 0..pod.init_containers.len() {
        if let Some(resources) = defaulted(cache, &pod.init_containers[at].resources, &summary.container) {
            pod.init_containers[at].resources = resources;
        }
    }
    for at in 0..pod.containers.len() {
        if let Some(resources) = defaulted(cache, &pod.containers[at].resources, &summary.container) {
            pod.containers[at].resources = resources;
        }
    }
    let own = pod.resources.as_ref().filter(|_| cache.has(KueueCore::PodLevelLimitsDefaulted));
    if let Some(resources) = own.and_then(|resources| defaulted(cache, resources, &summary.pod)) {
        pod.resources = Some(resources);
    }
}

/// The in-memory copy, with overhead, LimitRange defaults, and limits for missing requests.
pub fn adjust_resources(cache: &Cache, workload: &Workload) -> Workload {
    let summary = LimitRangeSummary::summarize(cache, workload.meta.namespace);
    let mut adjusted = workload.clone();
    for (at, pod_set) in workload.spec.pod_sets.iter().enumerate() {
        let mut pod = pod_set.template.spec.clone();
        adjust_pod(cache, &summary, &mut pod);
        if !pod.same(&pod_set.template.spec) {
            adjusted.spec.pod_sets[at].template.spec = pod;
        }
    }
    adjusted
}

/// The resources for which both lists have an entry and the first's is greater.
fn exceeding(list: &ResourceList, bound: &ResourceList) -> Vec<Str> {
    let exceeds = |(name, quantity): &(Str, &_)| bound.get(name).is_some_and(|bound| *quantity > bound);
    list.iter().filter(exceeds).map(|(name, _)| name).collect()
}

#[derive(Clone, Copy, PartialEq)]
enum Breach {
    OwnLimit,
    Max,
    Min,
}

/// One breach, with the pod set, the list and index of the container if any, and the resources.
type LocatedBreach = (Breach, usize, Option<(&'static str, usize)>, Vec<Str>);

fn breaches(cache: &Cache, workload: &Workload) -> Vec<LocatedBreach> {
    let summary = LimitRangeSummary::summarize(cache, workload.meta.namespace);
    let mut found = Vec::new();
    for (at, pod_set) in workload.spec.pod_sets.iter().enumerate() {
        let pod = &pod_set.template.spec;
        let mut check = |breach, place, list: &ResourceList, bound: &ResourceList| {
            found.extend(Some((breach, at, place, exceeding(list, bound))).filter(|finding| !finding.3.is_empty()));
        };
        for (field, containers) in [("initContainers", &pod.init_containers), ("containers", &pod.containers)] {
            for (index, Requirements { requests, limits, .. }) in containers.iter().map(|it| &it.resources).enumerate()
            {
                let (mut least, mut most) = (requests.clone(), requests.clone());
                merge(&mut least, limits, PartialOrd::lt);
                merge(&mut most, limits, PartialOrd::gt);
                check(Breach::OwnLimit, Some((field, index)), requests, limits);
                check(Breach::Max, Some((field, index)), &most, &summary.container.max);
                check(Breach::Min, Some((field, index)), &summary.container.min, &least);
            }
        }
        if let Some(own) = pod.resources.as_ref().filter(|_| cache.has(KueueCore::PodLevelLimitsDefaulted)) {
            check(Breach::OwnLimit, None, &own.requests, &own.limits);
        }
        if !(summary.pod.max.is_empty() && summary.pod.min.is_empty()) {
            let total = pod_requests(pod, cache.release());
            check(Breach::Max, None, &total, &summary.pod.max);
            check(Breach::Min, None, &summary.pod.min, &total);
        }
    }
    found
}

fn as_field_error((breach, at, place, names): &LocatedBreach) -> String {
    let (own, text) = match breach {
        Breach::OwnLimit => (".resources", "requests must not exceed its limits"),
        Breach::Max => ("", "requests must not be above the limitRange max"),
        Breach::Min => ("", "requests must not be below the limitRange min"),
    };
    let place = place.map_or(own.to_owned(), |(field, index)| format!(".{field}[{index}]"));
    format!("spec.podSets[{at}].template.spec{place}: Invalid value: {}: {text}", serde_json::json!(names))
}

fn as_sentence(workload: &Workload, (breach, at, place, names): &LocatedBreach) -> String {
    let place = place.map_or(String::new(), |(field, index)| format!(".{field}[{index}]"));
    let names = Vec::from_iter(names.iter().map(|name| name.as_str())).join(", ");
    let subject = format!("podSets.{}{place}[{names}]", workload.spec.pod_sets[*at].name);
    match breach {
        Breach::OwnLimit => format!("{subject} requests exceed it's limits"),
        Breach::Max => format!("the requests of {subject} exceeds the limits"),
        Breach::Min => format!("the requests of {subject} are less than the limits"),
    }
}

/// `ValidateResources` and then `ValidateLimitRange`. The error is the scheduler's message.
pub fn validate_resources(cache: &Cache, workload: &Workload) -> Result<(), String> {
    let mut found = breaches(cache, workload);
    if found.is_empty() {
        return Ok(());
    }
    let is_own = found.iter().any(|finding| finding.0 == Breach::OwnLimit);
    found.retain(|finding| (finding.0 == Breach::OwnLimit) == is_own);
    if !cache.has(KueueCore::ValidationErrorsListed) {
        let prefix = if is_own { "resource validation failed" } else { "didn't satisfy LimitRange constraints" };
        let sentences = Vec::from_iter(found.iter().map(|finding| as_sentence(workload, finding)));
        return Err(format!("{prefix}: {}", sentences.join("; ")));
    }
    let prefix = if is_own { "resources validation failed" } else { "resources didn't satisfy LimitRange constraints" };
    let errors = Vec::from_iter(found.iter().map(as_field_error)).join(", ");
    Err(if found.len() == 1 { format!("{prefix}: {errors}") } else { format!("{prefix}: [{errors}]") })
}
