//! LimitRanges, and the LimitRanger admission plugin.

use super::{forbidden, pod_spec, resources};
use crate::{
    api::{LimitRange, LimitRangeItem, Pod, PodSpec, Quantity, Requirements, ResourceList, Str},
    apiserver::{Error, Read, Store},
};

/// `SetDefaults_LimitRangeItem`.
pub fn default(range: &mut LimitRange) {
    for item in range.spec.limits.iter_mut().filter(|item| item.r#type == "Container") {
        resources::fill(&mut item.default, &item.max);
        resources::fill(&mut item.default_request, &item.default);
        resources::fill(&mut item.default_request, &item.min);
    }
}

fn ranges(store: &Store, namespace: Str) -> impl Iterator<Item = &LimitRange> {
    store.list::<LimitRange>().filter(move |range| range.meta.namespace == namespace)
}

/// `PodMutateLimitFunc`.
pub fn fill(store: &Store, pod: &mut Pod) {
    for range in ranges(store, pod.meta.namespace) {
        let mut defaults = Requirements::default();
        for item in range.spec.limits.iter().filter(|item| item.r#type == "Container") {
            defaults.requests.merge(&item.default_request);
            defaults.limits.merge(&item.default);
        }
        let (mut notes, regular) = (Vec::new(), pod.spec.containers.len());
        for (at, container) in pod_spec::containers_mut(&mut pod.spec).enumerate() {
            let own = &mut container.resources;
            let requests = resources::fill(&mut own.requests, &defaults.requests);
            let limits = resources::fill(&mut own.limits, &defaults.limits);
            let role = if at < regular { "container" } else { "init container" };
            for (side, names) in [("request", requests), ("limit", limits)] {
                if !names.is_empty() {
                    let names = Vec::from_iter(names.into_iter().map(Str::as_str)).join(", ");
                    notes.push(format!("{names} {side} for {role} {}", container.name));
                }
            }
        }
        if !notes.is_empty() {
            let note = format!("LimitRanger plugin set: {}", notes.join("; "));
            pod.meta.annotations.insert("kubernetes.io/limit-ranger", note);
        }
    }
}

/// `PodValidateLimitFunc`.
pub fn enforce(store: &Store, pod: &Pod) -> Result<(), Error> {
    for range in ranges(store, pod.meta.namespace) {
        let mut faults = Vec::new();
        for item in &range.spec.limits {
            match item.r#type.as_str() {
                "Container" => pod.spec.all_containers().for_each(|one| check(item, &one.resources, &mut faults)),
                "Pod" => check(item, &whole_pod(&pod.spec), &mut faults),
                _ => {}
            }
        }
        faults.dedup();
        match &faults[..] {
            [] => {}
            [only] => return Err(forbidden(pod, only)),
            several => return Err(forbidden(pod, format_args!("[{}]", several.join(", ")))),
        }
    }
    Ok(())
}

fn whole_pod(spec: &PodSpec) -> Requirements {
    let total = |side: fn(&Requirements) -> &ResourceList| {
        let mut total = resources::of_containers(spec, side);
        spec.resources.iter().for_each(|own| total.merge(side(own)));
        total
    };
    Requirements { requests: total(|own| &own.requests), limits: total(|own| &own.limits), ..Requirements::default() }
}

fn check(item: &LimitRangeItem, used: &Requirements, faults: &mut Vec<String>) {
    let scope = item.r#type;
    let (requests, limits) = (("request", &used.requests), ("limit", &used.limits));
    let below: fn(&Quantity, &Quantity) -> bool = Quantity::lt;
    let bounds =
        [("minimum", &item.min, below, [requests, limits]), ("maximum", &item.max, Quantity::gt, [limits, requests])];
    for (bound, list, breaks, sides) in bounds {
        for (name, enforced) in list.iter() {
            let rule = format_args!("{bound} {name} usage per {scope} is {enforced}");
            let (needed, amounts) = sides[0];
            let mut amounts_used = sides.iter().filter_map(|(side, list)| Some((side, list.get(&name)?)));
            if !amounts.contains(&name) {
                faults.push(format!("{rule}.  No {needed} is specified"));
            } else if let Some((side, amount)) = amounts_used.find(|(_, amount)| breaks(amount, enforced)) {
                faults.push(format!("{rule}, but {side} is {amount}"));
            }
        }
    }
    for (name, enforced) in item.max_limit_request_ratio.iter() {
        let rule = format_args!("{name} max limit to request ratio per {scope} is {enforced}");
        let milli = |list: &ResourceList| list.get(&name).map_or(0, |amount| amount.milli());
        match (milli(&used.requests), milli(&used.limits)) {
            (0, _) => faults.push(format!("{rule}, but no request is specified or request is 0")),
            (_, 0) => faults.push(format!("{rule}, but no limit is specified or limit is 0")),
            (request, limit) if i128::from(limit) * 1000 > i128::from(request) * i128::from(enforced.milli()) => {
                faults.push(format!("{rule}, but provided ratio is {:.6}", limit as f64 / request as f64));
            }
            _ => {}
        }
    }
}
