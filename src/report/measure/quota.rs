//! How much quota stored Workloads hold, against what ClusterQueues and Cohorts offer.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{backlog::Backlogs, series::Gauge, stats::round, window::Window};
use crate::api::{Admission, ClusterQueue, FlavorUsage, List, Object, Quantity, ResourceGroup, Str, Workload};

/// One resource of one ClusterQueue, or of the whole cluster, over all flavors.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct QuotaUse {
    /// Empty for the whole cluster.
    pub queue: String,
    pub resource: String,
    /// Means over the time from the first job's creation to the last one's end, as far as that is in the window.
    pub nominal: f64,
    pub reserved: f64,
    pub peak: f64,
    /// `reserved` over `nominal`, which borrowing can take above 1. Null where there is no nominal quota.
    pub mean_use: Option<f64>,
    /// The same from `status.flavorsUsage`, which counts a Workload while its admission is still being written.
    pub reported_use: Option<f64>,
}

#[derive(Default)]
struct Account {
    level: f64,
    /// Of the levels that have ended, and were in force at some time in the window.
    peak: f64,
    /// When the level last changed.
    since: f64,
    /// The sum of each change times its time in the window, from which the level's integral follows.
    moment: f64,
    /// The time and size of each change of nominal quota, and of the usage in ClusterQueues' status.
    nominal: Vec<(f64, f64)>,
    reported: Vec<(f64, f64)>,
}

#[derive(Default)]
pub struct Quota {
    /// By queue and resource. The whole cluster has an empty name.
    accounts: BTreeMap<(Str, Str), Account>,
    /// By the same keys, what is reserved and what is offered.
    pub(super) gauges: BTreeMap<(Str, Str), [Gauge; 2]>,
    pub(super) pending: Gauge,
    pub(super) backlogs: Backlogs,
    window: Window,
}

/// In cores, bytes or devices.
pub fn units(resource: Str, quantity: Quantity) -> f64 {
    quantity.amount(&resource) as f64 / if resource == "cpu" { 1000.0 } else { 1.0 }
}

fn workload(object: Option<&Object>) -> Option<&Workload> {
    object?.to::<Workload>().filter(|workload| !workload.is_finished())
}

fn held(object: Option<&Object>) -> Option<&Admission> {
    workload(object)?.status.admission.as_ref()
}

/// The ClusterQueue, if it is not a Cohort, and its quotas.
fn offered(object: Option<&Object>) -> Option<(Option<Str>, &List<ResourceGroup>)> {
    match object? {
        Object::ClusterQueue(queue) => Some((Some(queue.meta.name), &queue.spec.resource_groups)),
        Object::Cohort(cohort) => Some((None, &cohort.spec.resource_groups)),
        _ => None,
    }
}

fn reported(object: Option<&Object>) -> Option<(Str, &List<FlavorUsage>)> {
    object?.to::<ClusterQueue>().map(|queue| (queue.meta.name, &queue.status.flavors_usage))
}

impl Account {
    /// The peak, with the present level if that lasts until this time.
    fn peak(&self, window: Window, until: f64) -> f64 {
        if until >= window.from && self.since < window.end() { self.peak.max(self.level) } else { self.peak }
    }
}

impl Quota {
    pub fn within(window: Window) -> Self {
        Self { window, ..Self::default() }
    }

    pub fn changed(&mut self, before: Option<&Object>, after: Option<&Object>, at: f64) {
        let change = self.backlogs.changed(before, after, at);
        if change != 0.0 {
            self.pending.add(at, change);
        }
        for (object, sign) in [(before, -1.0), (after, 1.0)] {
            if let Some(admission) = held(object).filter(|_| held(before) != held(after)) {
                self.reserve(admission, sign, at);
            }
            if let Some((queue, groups)) = offered(object).filter(|_| offered(before) != offered(after)) {
                self.offer(queue, groups, sign, at);
            }
            if let Some((queue, flavors)) = reported(object).filter(|_| reported(before) != reported(after)) {
                self.report(queue, flavors, sign, at);
            }
        }
    }

    fn reserve(&mut self, admission: &Admission, sign: f64, at: f64) {
        for (resource, quantity) in admission.pod_set_assignments.iter().flat_map(|it| it.resource_usage.iter()) {
            let change = sign * units(resource, *quantity);
            for queue in [Str::EMPTY, admission.cluster_queue] {
                self.gauges.entry((queue, resource)).or_default()[0].add(at, change);
                let account = self.accounts.entry((queue, resource)).or_default();
                (account.peak, account.since) = (account.peak(self.window, at), at);
                account.level += change;
                account.moment += change * self.window.clamp(at);
            }
        }
    }

    fn offer(&mut self, queue: Option<Str>, groups: &[ResourceGroup], sign: f64, at: f64) {
        for quota in groups.iter().flat_map(|group| &group.flavors).flat_map(|flavor| &flavor.resources) {
            let change = sign * units(quota.name, quota.nominal_quota);
            for queue in queue.into_iter().chain([Str::EMPTY]) {
                self.gauges.entry((queue, quota.name)).or_default()[1].add(at, change);
                self.accounts.entry((queue, quota.name)).or_default().nominal.push((at, change));
            }
        }
    }

    fn report(&mut self, queue: Str, flavors: &[FlavorUsage], sign: f64, at: f64) {
        for usage in flavors.iter().flat_map(|flavor| &flavor.resources) {
            for queue in [Str::EMPTY, queue] {
                let change = sign * units(usage.name, usage.total);
                self.accounts.entry((queue, usage.name)).or_default().reported.push((at, change));
            }
        }
    }

    /// The use in the window, between two times outside which nothing is reserved.
    pub fn usage(&self, (start, end): (f64, f64)) -> Vec<QuotaUse> {
        let (start, end) = (self.window.clamp(start), self.window.clamp(end));
        let row = |(&(queue, resource), account): (&(Str, Str), &Account)| {
            let area = |changes: &[(f64, f64)]| changes.iter().map(|(at, by)| by * (end - at.clamp(start, end))).sum();
            let areas = [area(&account.nominal), area(&account.reported), account.level * end - account.moment];
            let [nominal, reported, reserved] = areas.map(|area: f64| area / (end - start));
            let share = |mean: f64| (round(nominal) > 0.0).then(|| round(mean / nominal));
            QuotaUse {
                queue: queue.to_string(),
                resource: resource.to_string(),
                nominal: round(nominal),
                reserved: round(reserved),
                peak: round(account.peak(self.window, end)),
                mean_use: share(reserved),
                reported_use: share(reported),
            }
        };
        let mut rows = Vec::from_iter(self.accounts.iter().filter(|_| end > start).map(row));
        rows.sort_by(|a, b| alphanumeric_sort::compare_str(&a.queue, &b.queue));
        rows
    }
}
