//! Requests and limits: their validation, and their totals over a Pod.

use std::fmt::Display;

use super::syntax;
use crate::{
    api::{PodSpec, Quantity, Requirements, ResourceList, Str},
    apiserver::FieldErrors,
};

pub fn is_extended(name: &str) -> bool {
    name.contains('/') && !name.contains("kubernetes.io/")
}

fn is_huge_pages(name: &str) -> bool {
    name.starts_with("hugepages-")
}

/// `validateResourceRequirements`.
pub fn validate(path: impl Display, requirements: &Requirements, errors: &mut FieldErrors) {
    let Requirements { requests, limits, .. } = requirements;
    for (field, list) in [("limits", limits), ("requests", requests)] {
        for (name, quantity) in list.iter() {
            validate_amount(format_args!("{path}.{field}[{name}]"), name, *quantity, errors);
        }
    }
    for (name, request) in requests.iter() {
        let is_exact = is_extended(&name) || is_huge_pages(&name);
        let relation = if is_exact { "equal to" } else { "less than or equal to" };
        match limits.get(&name) {
            Some(limit) if request > limit || is_exact && request != limit => {
                let detail = format_args!("must be {relation} {name} limit of {limit}");
                errors.invalid(format_args!("{path}.requests"), request.to_string(), detail);
            }
            None if is_exact => {
                errors.required(format_args!("{path}.limits"), "Limit must be set for non overcommitable resources");
            }
            _ => {}
        }
    }
    let names = || requests.keys().chain(limits.keys());
    if names().any(|name| is_huge_pages(&name)) && !names().any(|name| name == "cpu" || name == "memory") {
        errors.forbidden(path, "HugePages require cpu or memory");
    }
}

fn validate_amount(path: impl Display, name: Str, quantity: Quantity, errors: &mut FieldErrors) {
    if !matches!(name.as_str(), "cpu" | "memory" | "ephemeral-storage") {
        syntax::check(&path, &name, syntax::qualified_name, errors);
        if !name.contains('/') && !is_huge_pages(&name) {
            errors.invalid(&path, name, "must be a standard resource for containers");
        }
    }
    if quantity.is_negative() {
        errors.invalid(&path, quantity.to_string(), "must be greater than or equal to 0");
    }
    if is_extended(&name) && Quantity::of(&name, quantity.amount(&name)) != quantity {
        errors.invalid(&path, quantity.to_string(), "must be an integer");
    }
}

/// Adds the entries of `defaults` that the list lacks, and returns their names.
pub fn fill(list: &mut ResourceList, defaults: &ResourceList) -> Vec<Str> {
    let missing: ResourceList =
        defaults.iter().filter(|(name, _)| !list.contains(name)).map(|(name, amount)| (name, *amount)).collect();
    list.merge(&missing);
    missing.keys().collect()
}

/// `AggregateContainerRequests` or its twin for limits: the peak over the init phase and the main phase.
pub fn of_containers(spec: &PodSpec, side: fn(&Requirements) -> &ResourceList) -> ResourceList {
    let combine = |into: &mut ResourceList, list: &ResourceList, with: fn(Quantity, Quantity) -> Quantity| {
        for (name, amount) in list.iter() {
            into.insert(name, into.get(&name).map_or(*amount, |held| with(*held, *amount)));
        }
    };
    let (mut running, mut peak) = (ResourceList::default(), ResourceList::default());
    for container in &spec.init_containers {
        let mut during = running.clone();
        combine(&mut during, side(&container.resources), |a, b| a + b);
        combine(&mut peak, &during, Ord::max);
        if container.is_sidecar() {
            running = during;
        }
    }
    for container in &spec.containers {
        combine(&mut running, side(&container.resources), |a, b| a + b);
    }
    combine(&mut peak, &running, Ord::max);
    peak
}

/// `PodRequests`: the room that a Pod takes on a Node.
pub fn pod_totals(spec: &PodSpec) -> ResourceList {
    let mut totals = of_containers(spec, |requirements| &requirements.requests);
    spec.resources.iter().for_each(|own| totals.merge(&own.requests));
    for (name, amount) in spec.overhead.iter() {
        totals.insert(name, totals.get(&name).map_or(*amount, |held| *held + *amount));
    }
    totals
}
