//! What one Pod asks for, and what the configuration makes of that.

use super::Amount;
use crate::{
    api::{PodSpec, Quantity, ResourceList, ResourceRules, Str},
    releases::{KueueCore, Release},
};

fn add(total: &mut ResourceList, more: &ResourceList) {
    if total.is_empty() {
        *total = more.clone();
        return;
    }
    for (name, quantity) in more.iter() {
        total.insert(name, total.get(&name).map_or(*quantity, |sum| *sum + *quantity));
    }
}

/// Adds each entry of `other` that is missing, or that `wins` over the present one.
pub fn merge(list: &mut ResourceList, other: &ResourceList, wins: impl Fn(&Quantity, &Quantity) -> bool) {
    for (name, value) in other.iter() {
        if list.get(&name).is_none_or(|present| wins(value, present)) {
            list.insert(name, *value);
        }
    }
}

/// The containers and sidecars together, or the peak during initialisation, plus overhead.
pub fn pod_requests(pod: &PodSpec, release: &Release) -> ResourceList {
    let (mut total, mut sidecars, mut peak) = Default::default();
    pod.containers.iter().for_each(|container| add(&mut total, &container.resources.requests));
    for container in &pod.init_containers {
        let mut running = container.resources.requests.clone();
        add(&mut running, &sidecars);
        merge(&mut peak, &running, PartialOrd::gt);
        if container.restart_policy == "Always" {
            sidecars = running;
        }
    }
    add(&mut total, &sidecars);
    merge(&mut total, &peak, PartialOrd::gt);
    let own = pod.resources.iter().filter(|_| release.has(KueueCore::PodLevelRequests));
    for (name, quantity) in own.flat_map(|resources| resources.requests.iter()) {
        if name == "cpu" || name == "memory" || name.starts_with("hugepages-") {
            total.insert(name, *quantity);
        }
    }
    add(&mut total, &pod.overhead);
    total
}

/// `dropExcludedResources` and `applyResourceTransformations`, giving the amounts that quota is counted in.
pub fn apply_resource_transformations(requests: &ResourceList, rules: &ResourceRules) -> Vec<(Str, Amount)> {
    let is_kept = |name: &str| !rules.exclude_prefixes.iter().any(|prefix| name.starts_with(prefix.as_str()));
    let (mut amounts, mut generated) = (Vec::with_capacity(requests.len()), Vec::new());
    for (name, quantity) in requests.iter().filter(|(name, _)| is_kept(name)) {
        let rule = rules.transformations.iter().find(|rule| rule.input == name);
        if rule.is_none_or(|rule| !rule.replace) {
            amounts.push((name, Amount::from(quantity.amount(&name)).max(0)));
        }
        let Some(rule) = rule else { continue };
        let multiplier = requests.get(&rule.multiply_by).filter(|_| is_kept(&rule.multiply_by));
        let input = Amount::from(quantity.milli()) * multiplier.map_or(1000, |it| Amount::from(it.milli())) / 1000;
        for (output, factor) in rule.outputs.iter() {
            accumulate(&mut generated, output, input.saturating_mul(factor.milli().into()));
        }
    }
    for (name, millionths) in generated {
        let unit = if name == "cpu" { 1000 } else { 1_000_000 };
        accumulate(&mut amounts, name, (millionths.max(0) as u128).div_ceil(unit).min(i64::MAX as u128) as Amount);
    }
    amounts
}

/// Adds to the entry for a key in a short list.
pub fn accumulate<K: PartialEq>(entries: &mut Vec<(K, Amount)>, key: K, amount: Amount) {
    match entries.iter_mut().find(|(known, _)| *known == key) {
        Some((_, total)) => *total = total.saturating_add(amount),
        None => entries.push((key, amount)),
    }
}
