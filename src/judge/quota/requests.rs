//! What one Pod is charged, after LimitRanges, its RuntimeClass and Kueue's rules for resources.

use super::usage::{self, QuotaAmount};
use crate::{
    api::{
        Container, LimitRange, LimitRangeItem, PodSpec, Quantity, Requirements, ResourceList, ResourceRules,
        RuntimeClass, Str, digest,
    },
    apiserver::{Read, Store},
    events::Cluster,
    releases::Component,
};

/// One way to read a Pod's requests. Kueue and Kubernetes differ on some defaults, and so do Kueue's releases.
pub struct RequestReading {
    pub amounts: Vec<(Str, QuotaAmount)>,
    /// No request exceeds its limit, and the namespace's LimitRanges allow it.
    pub is_allowed: bool,
}

struct RequestReader<'a> {
    pod: &'a PodSpec,
    ranges: &'a [&'a LimitRangeItem],
    overhead: &'a ResourceList,
    /// A missing request is the container's own limit, as in Kubernetes, rather than the LimitRange's default.
    prefers_own_limit: bool,
    pod_level: PodLevel,
    /// A resource that is excluded from quota still takes part in transformations.
    transforms_excluded: bool,
}

/// How much of a Pod's own `resources` counts.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum PodLevel {
    Ignored,
    Requests,
    Defaulted,
    /// Defaulted, and no less than the containers together.
    CoveringContainers,
}

/// Stands for all in a Pod that [`readings`] depends on.
pub fn shape(pod: &PodSpec) -> u128 {
    let own = (&pod.resources, &pod.overhead, pod.runtime_class_name, pod.containers.len(), has_claims(pod));
    pod.all_containers().fold(digest(&own), |earlier, it| digest(&(earlier, &it.resources, it.restart_policy)))
}

fn has_claims(pod: &PodSpec) -> bool {
    pod.rest.contains("resourceClaims")
}

/// Every reading that can apply. It is `None` for a Pod that claims devices, names a missing RuntimeClass, or lies
/// under LimitRanges that disagree on a default, where Kubernetes leaves open which wins.
pub fn readings(cluster: &Cluster, namespace: Str, pod: &PodSpec) -> Option<Vec<RequestReading>> {
    read_under(&cluster.installation(Component::Kueue)?.config.as_ref()?.resources, &cluster.store, namespace, pod)
}

/// The same for the room that a Pod takes on a Node, to which Kueue's rules for quota do not apply.
pub fn on_node(store: &Store, namespace: Str, pod: &PodSpec) -> Option<Vec<RequestReading>> {
    read_under(&ResourceRules::default(), store, namespace, pod)
}

/// What a stored Pod asks for. It has been given its defaults.
pub fn as_written(pod: &PodSpec) -> Vec<(Str, QuotaAmount)> {
    let (overhead, pod_level) = (&pod.overhead, PodLevel::Requests);
    let reader =
        RequestReader { pod, ranges: &[], overhead, prefers_own_limit: true, pod_level, transforms_excluded: false };
    reader.read(&ResourceRules::default()).amounts
}

fn read_under(rules: &ResourceRules, store: &Store, namespace: Str, pod: &PodSpec) -> Option<Vec<RequestReading>> {
    let ranges = store.list::<LimitRange>().filter(|range| range.meta.namespace == namespace);
    let ranges = &Vec::from_iter(ranges.flat_map(|range| &range.spec.limits));
    if has_claims(pod) || ranges.iter().any(|one| ranges.iter().any(|other| disagree(one, other))) {
        return None;
    }
    let overhead = match pod.runtime_class_name.is_empty() || !pod.overhead.is_empty() {
        true => &pod.overhead,
        false => &store.named::<RuntimeClass>(pod.runtime_class_name)?.spec.overhead.pod_fixed,
    };
    let orders = if ranges.is_empty() { &[false][..] } else { &[false, true] };
    let levels = [PodLevel::Ignored, PodLevel::Requests, PodLevel::Defaulted, PodLevel::CoveringContainers];
    let levels = &levels[..if pod.resources.is_some() { levels.len() } else { 1 }];
    let can_differ = !rules.exclude_prefixes.is_empty() && !rules.transformations.is_empty();
    let mut readings = Vec::new();
    for &transforms_excluded in if can_differ { &[false, true][..] } else { &[false] } {
        for &prefers_own_limit in orders {
            readings.extend(levels.iter().map(|&pod_level| {
                RequestReader { pod, ranges, overhead, prefers_own_limit, pod_level, transforms_excluded }.read(rules)
            }));
        }
    }
    Some(readings)
}

fn disagree(one: &LimitRangeItem, other: &LimitRangeItem) -> bool {
    let differ = |one: &ResourceList, other: &ResourceList| {
        one.iter().any(|(name, value)| other.get(&name).is_some_and(|other| other != value))
    };
    one.r#type == other.r#type
        && (differ(&one.default, &other.default) || differ(&one.default_request, &other.default_request))
}

impl RequestReading {
    pub fn of(&self, resource: Str) -> QuotaAmount {
        self.amounts.iter().find(|(name, _)| *name == resource).map_or(0, |(_, amount)| *amount)
    }
}

impl RequestReader<'_> {
    fn read(&self, rules: &ResourceRules) -> RequestReading {
        let own = self.pod.all_containers().map(|container| &container.resources).chain(&self.pod.resources);
        let defaults = self.ranges.iter().flat_map(|range| [&range.default, &range.default_request]);
        let lists = own.flat_map(|it| [&it.requests, &it.limits]).chain(defaults).chain([self.overhead]);
        let mut names = Vec::from_iter(lists.flat_map(ResourceList::keys));
        names.sort_unstable();
        names.dedup();
        let totals = Vec::from_iter(names.iter().filter_map(|name| Some((*name, self.total(*name)?))));
        let is_allowed = names.iter().all(|name| self.are_parts_allowed(*name))
            && totals.iter().all(|(name, total)| !total.is_negative() && self.is_within("Pod", *name, *total));
        RequestReading { amounts: transformed(&totals, rules, self.transforms_excluded), is_allowed }
    }

    fn of_type(&self, r#type: &str) -> impl Iterator<Item = &LimitRangeItem> {
        self.ranges.iter().copied().filter(move |range| range.r#type == r#type)
    }

    /// The request and the limit, with the defaults for a `Container` or a `Pod`.
    fn defaulted(&self, r#type: &str, own: &Requirements, name: Str) -> [Option<Quantity>; 2] {
        let own_limit = own.limits.get(&name);
        let limit = own_limit.or_else(|| self.of_type(r#type).find_map(|range| range.default.get(&name)));
        let default = self.of_type(r#type).find_map(|range| range.default_request.get(&name));
        let request = own.requests.get(&name).or(own_limit.filter(|_| self.prefers_own_limit)).or(default).or(limit);
        [request.copied(), limit.copied()]
    }

    /// Init containers run one at a time, beside the sidecars that started before them.
    fn total(&self, name: Str) -> Option<Quantity> {
        let sum = |one: Option<Quantity>, other: Option<Quantity>| one.into_iter().chain(other).reduce(|a, b| a + b);
        let of = |container: &Container| self.defaulted("Container", &container.resources, name)[0];
        let (mut sidecars, mut peak) = (None, None);
        for container in &self.pod.init_containers {
            let running = sum(sidecars, of(container));
            peak = peak.max(running);
            sidecars = if container.is_sidecar() { running } else { sidecars };
        }
        let containers = peak.max(self.pod.containers.iter().map(of).fold(sidecars, sum));
        let is_shared = name == "cpu" || name == "memory" || name.starts_with("hugepages-");
        let own = self.pod.resources.as_ref().filter(|_| is_shared).and_then(|own| match self.pod_level {
            PodLevel::Ignored => None,
            PodLevel::Requests => own.requests.get(&name).copied(),
            PodLevel::Defaulted => self.defaulted("Pod", own, name)[0],
            PodLevel::CoveringContainers => self.defaulted("Pod", own, name)[0].max(containers),
        });
        sum(own.or(containers), self.overhead.get(&name).copied())
    }

    fn are_parts_allowed(&self, name: Str) -> bool {
        let is_ordered = |[request, limit]: [Option<Quantity>; 2]| limit.is_none() || request <= limit;
        let is_allowed = |pair: [Option<Quantity>; 2]| {
            is_ordered(pair) && pair.into_iter().flatten().all(|value| self.is_within("Container", name, value))
        };
        let mut own = self.pod.resources.iter().filter(|_| self.pod_level >= PodLevel::Defaulted);
        self.pod.all_containers().all(|container| is_allowed(self.defaulted("Container", &container.resources, name)))
            && own.all(|own| is_ordered(self.defaulted("Pod", own, name)))
    }

    fn is_within(&self, r#type: &str, name: Str, value: Quantity) -> bool {
        self.of_type(r#type).all(|range| {
            range.min.get(&name).is_none_or(|min| *min <= value) && range.max.get(&name).is_none_or(|max| value <= *max)
        })
    }
}

/// Applies `excludeResourcePrefixes` and then `transformations`.
fn transformed(
    totals: &[(Str, Quantity)],
    rules: &ResourceRules,
    transforms_excluded: bool,
) -> Vec<(Str, QuotaAmount)> {
    let is_excluded = |name: Str| rules.exclude_prefixes.iter().any(|prefix| name.starts_with(prefix.as_str()));
    let thousandths = |name: Str| {
        let total = totals.iter().find(|it| it.0 == name && (transforms_excluded || !is_excluded(name)));
        total.map(|it| QuotaAmount::from(it.1.milli()))
    };
    let is_replaced = |name: Str| rules.transformations.iter().any(|rule| rule.replace && rule.input == name);
    let kept = totals.iter().filter(|(name, _)| !is_replaced(*name) && !is_excluded(*name));
    let mut amounts = Vec::from_iter(kept.map(|(name, total)| (*name, QuotaAmount::from(total.amount(name)))));
    // Two numbers in thousandths and a factor in billionths make a product in units of 10^-15.
    let mut outputs = Vec::new();
    for rule in &rules.transformations {
        let Some(input) = thousandths(rule.input) else { continue };
        let input = input.saturating_mul(thousandths(rule.multiply_by).unwrap_or(1_000));
        for (output, factor) in rule.outputs.iter() {
            usage::accumulate(&mut outputs, output, input.saturating_mul(factor.nanos()));
        }
    }
    for (name, product) in outputs {
        let unit = QuotaAmount::pow(10, if name == "cpu" { 12 } else { 15 });
        let amount = product.max(0).saturating_add(unit - 1) / unit;
        usage::accumulate(&mut amounts, name, amount.min(i64::MAX.into()));
    }
    amounts
}
