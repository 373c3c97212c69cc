//! What one Pod asks for, and what the configuration makes of that.

use super::Amount;
use crate::{
    api::{PodSpec, Quantity, ResourceList, ResourceRules, Str},
    releases::{KueueCore, Release},
};

const NANO: i128 = 1_000_000_000;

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
        let is_below_containers =
            release.has(KueueCore::PodRequestsCoverContainers) && total.get(&name).is_some_and(|sum| sum > quantity);
        if (name == "cpu" || name == "memory" || name.starts_with("hugepages-")) && !is_below_containers {
            total.insert(name, *quantity);
        }
    }
    add(&mut total, &pod.overhead);
    total
}

/// What quota counts for one Pod.
pub fn per_pod_requests(pod: &PodSpec, rules: &ResourceRules, release: &Release) -> Vec<(Str, Amount)> {
    apply_resource_transformations(&pod_requests(pod, release), rules, release)
}

/// `dropExcludedResources` and `applyResourceTransformations`, giving the amounts that quota is counted in.
fn apply_resource_transformations(
    requests: &ResourceList,
    rules: &ResourceRules,
    release: &Release,
) -> Vec<(Str, Amount)> {
    let is_kept = |name: &str| !rules.exclude_prefixes.iter().any(|prefix| name.starts_with(prefix.as_str()));
    let multiply = if release.has(KueueCore::TransformationsExact) {
        multiply_resource_quantities
    } else {
        multiply_by_whole_units
    };
    let is_input_untouched = release.has(KueueCore::RetainedInputUntouched);
    let (mut nanos, mut generated) = (Vec::with_capacity(requests.len()), Vec::new());
    for (name, quantity) in requests.iter() {
        let rule = rules.transformations.iter().find(|rule| rule.input == name);
        let Some(rule) = rule.filter(|_| is_kept(&name) || release.has(KueueCore::ExcludedInputTransformed)) else {
            nanos.extend(is_kept(&name).then(|| (name, quantity.nanos())));
            continue;
        };
        let multiplies = is_kept(&rule.multiply_by) || release.has(KueueCore::ExcludedMultiplierApplied);
        let multiplier = requests.get(&rule.multiply_by).filter(|_| multiplies);
        let input = multiplier.map_or(quantity.nanos(), |by| multiply(quantity.nanos(), by.nanos()));
        for (output, factor) in rule.outputs.iter() {
            accumulate(&mut generated, output, multiply(factor.nanos(), input));
        }
        if !rule.replace && is_kept(&name) {
            nanos.push((name, if is_input_untouched { quantity.nanos() } else { input }));
        }
    }
    for (name, total) in generated {
        accumulate(&mut nanos, name, if is_input_untouched { total.max(0) } else { total });
    }
    nanos.iter_mut().for_each(|(name, amount)| *amount = resource_value(*name, *amount, release));
    nanos
}

/// The product of two numbers of billionths, rounded up.
fn multiply_resource_quantities(a: i128, b: i128) -> i128 {
    let (whole, fraction) = (a.div_euclid(NANO), a.rem_euclid(NANO));
    whole.saturating_mul(b).saturating_add(divide_up(fraction.saturating_mul(b), NANO))
}

/// The older product, for which the second number is rounded up to whole units.
fn multiply_by_whole_units(a: i128, b: i128) -> i128 {
    a.saturating_mul(divide_up(b, NANO))
}

fn divide_up(dividend: i128, divisor: i128) -> i128 {
    dividend.div_euclid(divisor) + i128::from(dividend.rem_euclid(divisor) != 0)
}

/// From billionths to the unit that a resource is counted in.
fn resource_value(name: Str, nanos: i128, release: &Release) -> Amount {
    let (unit, saturates) = match name.as_str() {
        "cpu" => (NANO / 1000, KueueCore::MillicoresSaturate),
        _ => (NANO, KueueCore::LargeQuantitiesSaturate),
    };
    to_int64(divide_up(nanos.max(0), unit), release.has(saturates))
}

/// An amount as upstream's integers hold it. Older releases let them wrap around.
pub fn to_int64(amount: Amount, saturates: bool) -> Amount {
    if saturates { amount.min(i64::MAX.into()) } else { (amount as i64).into() }
}

/// Adds to the entry for a key in a short list.
pub fn accumulate<K: PartialEq>(entries: &mut Vec<(K, Amount)>, key: K, amount: Amount) {
    match entries.iter_mut().find(|(known, _)| *known == key) {
        Some((_, total)) => *total = total.saturating_add(amount),
        None => entries.push((key, amount)),
    }
}
