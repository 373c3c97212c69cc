//! Makes up for what a dump leaves out, where its other objects show that the cluster has it.
//!
//! People dump the kinds and the namespace that they suspect. Taken at its word, such a dump would blame objects that
//! exist, and offer quota that is taken.

use std::collections::{BTreeMap, BTreeSet};

use rustc_hash::{FxHashMap, FxHashSet};

use super::stand_ins;
use crate::{
    api::{
        ClusterQueue, FlavorUsage, Key, Kind, LocalQueue, Object, Pod, QUEUE_NAME, Quantity, ResourceList, Stamp, Str,
        Typed, Workload,
    },
    explain::PRIORITY_CLASS,
    judge::arithmetic::{self, QuotaAmount, QuotaSlot},
    plan::dump,
};

/// A dump's objects, and the kinds that it has.
pub struct Contents<'a> {
    pub objects: Vec<&'a Object>,
    pub kinds: &'a BTreeSet<Kind>,
    pub now: Stamp,
}

/// Whether a message has a name as one of its words.
fn mentions(message: &str, name: &str) -> bool {
    message.split([' ', ',', '[', ']', '"']).any(|word| word.trim_end_matches('.') == name)
}

impl Contents<'_> {
    pub fn all<T: Typed>(&self) -> impl Iterator<Item = &T> + Clone {
        self.objects.iter().filter_map(|object| object.to())
    }

    /// The objects of the kinds that the dump has none of, and that are known to exist.
    pub fn implied(&self) -> Vec<Object> {
        let known = BTreeMap::from_iter(self.of_queues().into_iter().map(|key| (key, 0)).chain(self.classes()));
        let absent = known.into_iter().filter(|(key, _)| !self.kinds.contains(&key.kind) && !key.name.is_empty());
        let built_in = Vec::from_iter(dump::built_in().map(|it| it.key()));
        let absent = absent.filter(|(key, _)| !built_in.contains(key));
        let mut objects = Vec::from_iter(absent.filter_map(|(key, priority)| dump::stand_in(key, priority)));
        objects.extend(self.namespaces());
        objects
    }

    /// The flavors and checks that no ClusterQueue complains of. Older releases do not say which one they miss.
    fn of_queues(&self) -> Vec<Key> {
        let (mut named, mut blamed) = (Vec::new(), Vec::new());
        for queue in self.all::<ClusterQueue>() {
            let Some(active) = queue.status.conditions.find("Active") else { continue };
            let flavors = Vec::from_iter(arithmetic::flavor_names(queue));
            let checks = Vec::from_iter(arithmetic::check_names(queue));
            for (kind, word, names) in
                [(Kind::ResourceFlavor, "Flavor", flavors), (Kind::AdmissionCheck, "Check", checks)]
            {
                let is_named = |name: &Str| mentions(&active.message, name);
                let is_any = active.reason.contains(word) && !names.iter().any(is_named);
                for name in &names {
                    let is_blamed = !active.is_true() && (is_any || is_named(name));
                    if is_blamed { &mut blamed } else { &mut named }.push(Key::cluster(kind, *name));
                }
            }
        }
        named.retain(|key| !blamed.contains(key));
        named
    }

    /// The classes that Workloads and Pods were made with, but for those that a job without a Workload may now miss.
    fn classes(&self) -> Vec<(Key, i32)> {
        let workloads = self.all::<Workload>().filter(|it| !it.is_finished());
        let templates = workloads.clone().flat_map(|it| &it.spec.pod_sets).map(|set| &set.template.spec);
        let of_pods = templates.chain(self.all::<Pod>().map(|pod| &pod.spec)).flat_map(|pod| {
            let priority = (Key::cluster(Kind::PriorityClass, pod.priority_class_name), pod.priority.unwrap_or(0));
            [priority, (Key::cluster(Kind::RuntimeClass, pod.runtime_class_name), 0)]
        });
        let of_workloads = workloads.filter_map(|workload| {
            let class = workload.spec.priority_class_ref.as_ref()?;
            let kind = if class.kind == "PriorityClass" { Kind::PriorityClass } else { Kind::WorkloadPriorityClass };
            Some((Key::cluster(kind, class.name), workload.priority()))
        });
        let owners = self.all::<Workload>().flat_map(|it| &it.meta.owner_references).map(|owner| owner.uid);
        let owners = FxHashSet::from_iter(owners);
        let lacking = self.objects.iter().filter(|it| {
            it.as_job().is_some_and(|job| job.suspension() == Some(true))
                && it.meta().controller().is_none()
                && !owners.contains(&it.meta().uid)
        });
        let missed = FxHashSet::from_iter(lacking.map(|job| job.meta().labels.value(PRIORITY_CLASS)));
        of_pods.chain(of_workloads).filter(|(key, _)| !missed.contains(&key.name)).collect()
    }

    /// A namespace that is not there has the labels that its queues select by, unless Kueue says otherwise.
    fn namespaces(&self) -> Vec<Object> {
        let is_turned_away = |workload: &&Workload| super::said(workload).contains("doesn't match ClusterQueue");
        let turned_away =
            self.all::<Workload>().filter(is_turned_away).map(|it| (it.meta.namespace, it.spec.queue_name));
        let turned_away = FxHashSet::from_iter(turned_away);
        let dumped =
            FxHashSet::from_iter(self.objects.iter().map(|it| it.key()).filter(|it| it.kind == Kind::Namespace));
        let queues = FxHashMap::from_iter(self.all::<ClusterQueue>().map(|it| (it.meta.name, it)));
        let mut namespaces = BTreeMap::new();
        for local in self.all::<LocalQueue>().filter(|it| !turned_away.contains(&(it.meta.namespace, it.meta.name))) {
            let (name, queue) = (local.meta.namespace, queues.get(&local.spec.cluster_queue));
            let mut labels = queue.and_then(|it| it.spec.namespace_selector.as_ref()).map(stand_ins::labels_for);
            labels.iter_mut().for_each(|labels| _ = labels.remove("kubernetes.io/metadata.name"));
            if let Some(labels) =
                labels.filter(|it| !it.is_empty() && !dumped.contains(&Key::cluster(Kind::Namespace, name)))
            {
                namespaces.entry(name).or_insert_with(|| dump::namespace(name)).meta_mut().labels.merge(&labels);
            }
        }
        namespaces.into_values().collect()
    }

    /// Whether the dump has no Workload although its queues count some, or has neither for the jobs that name a queue.
    pub fn lacks_workloads(&self) -> bool {
        let statuses =
            self.all::<ClusterQueue>().map(|it| &it.status).chain(self.all::<LocalQueue>().map(|it| &it.status));
        let mut counts = statuses.flat_map(|it| [it.pending_workloads, it.reserving_workloads]).peekable();
        let is_queued = counts.peek().is_none() && self.objects.iter().any(|it| it.meta().labels.contains(QUEUE_NAME));
        !self.kinds.contains(&Kind::Workload) && (is_queued || counts.any(|count| count > Some(0)))
    }

    /// Workloads that hold what a ClusterQueue counts for namespaces outside the dump. Where its LocalQueues are all
    /// there, a difference is Kueue's own, and is left to show.
    pub fn unseen_holders(&self) -> Vec<Object> {
        let mut seen = FxHashMap::<(Str, QuotaSlot), QuotaAmount>::default();
        for workload in self.all::<Workload>().filter(|it| arithmetic::is_charged(it)) {
            let queue = arithmetic::queue_of(workload);
            arithmetic::charges(workload).for_each(|(slot, amount)| *seen.entry((queue, slot)).or_default() += amount);
        }
        let mut counted = FxHashMap::<Str, i64>::default();
        for local in self.all::<LocalQueue>() {
            *counted.entry(local.spec.cluster_queue).or_default() +=
                i64::from(local.status.reserving_workloads.unwrap_or(0));
        }
        let is_partial = |it: &&ClusterQueue| {
            i64::from(it.status.reserving_workloads.unwrap_or(0)) > counted.get(&it.meta.name).copied().unwrap_or(0)
        };
        let flavors = self
            .all::<ClusterQueue>()
            .filter(is_partial)
            .flat_map(|queue| queue.status.flavors_reservation.iter().map(|flavor| (queue.meta.name, flavor)));
        let holder = |(queue, flavor): (Str, &FlavorUsage)| {
            let usage = ResourceList::from_iter(flavor.resources.iter().filter_map(|it| {
                let seen =
                    seen.get(&(queue, QuotaSlot { flavor: flavor.name, resource: it.name })).copied().unwrap_or(0);
                let rest =
                    i64::try_from(QuotaAmount::from(it.total.amount(&it.name)) - seen).ok().filter(|it| *it > 0)?;
                Some((it.name, Quantity::of(&it.name, rest)))
            }));
            let name = format!("not-in-the-dump-{queue}-{}", flavor.name);
            stand_ins::holder(&name, queue, flavor.name, &usage, self.now).filter(|_| !usage.is_empty())
        };
        flavors.filter_map(holder).collect()
    }
}
