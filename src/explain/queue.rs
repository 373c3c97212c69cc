//! Why a Workload is not admitted: the way to its ClusterQueue, what it asks for, and who holds the quota.

use std::cmp::Reverse;

use rustc_hash::FxHashMap;

use super::{Cause, cause::Shortage, job_of, room};
use crate::{
    api::{
        ADMISSION_GATED_BY, AdmissionCheck, ClusterQueue, Key, Kind, KueueConfig, LocalQueue, Namespace, Object,
        OfKind, PodSpec, ResourceFlavor, ResourceGroup, Str, Topology, Typed, Workload,
    },
    apiserver::{Index, Read, Store},
    events::Cluster,
    judge::arithmetic::{self, Occupancy, QuotaAmount, QuotaSlot, Tree},
    releases::{Component, KueueCore},
};

/// How many of the jobs that hold a quota are named.
const MOST_HOLDERS: usize = 5;

/// What one pod set asks of one resource group, and the flavors that could give it.
struct Need {
    amounts: Vec<(Str, QuotaAmount)>,
    flavors: Vec<Str>,
}

/// A LocalQueue and its ClusterQueue, or what is wrong with them.
type Route<'a> = Result<(&'a LocalQueue, &'a ClusterQueue), Cause>;

/// The queues of a cluster. What many Workloads have in common is worked out once.
pub struct Queues<'a> {
    cluster: &'a Cluster,
    store: &'a Store,
    tree: Tree,
    occupancy: Option<Occupancy>,
    /// By ClusterQueue: each job's charge, largest first.
    charges: FxHashMap<(Str, QuotaSlot), Vec<(Key, QuotaAmount)>>,
    /// A job that holds quota and is not ready.
    unready: Option<Key>,
    /// What is left, and what would be with nothing admitted. Nothing is asked yet.
    supplies: FxHashMap<(Str, QuotaSlot, bool), Shortage>,
    heads: FxHashMap<Str, Option<&'a Workload>>,
    /// By LocalQueue.
    routes: FxHashMap<Key, Route<'a>>,
}

impl<'a> Queues<'a> {
    pub fn new(cluster: &'a Cluster) -> Self {
        let store = &cluster.store;
        let (mut charges, mut unready) = (FxHashMap::<_, Vec<_>>::default(), None);
        for workload in store.list::<Workload>().filter(|it| arithmetic::is_charged(it)) {
            let (job, mut own) = (owner(store, workload), Vec::new());
            arithmetic::charges(workload).for_each(|(slot, amount)| arithmetic::accumulate(&mut own, slot, amount));
            for (slot, amount) in own.into_iter().filter(|(_, amount)| *amount > 0) {
                charges.entry((arithmetic::queue_of(workload), slot)).or_default().push((job, amount));
            }
            unready = unready.or((!workload.status.conditions.is_true("PodsReady")).then_some(job));
        }
        charges.values_mut().for_each(|held| held.sort_by_key(|(_, amount)| Reverse(*amount)));
        let (supplies, heads, routes) = Default::default();
        Self {
            cluster,
            store,
            tree: Tree::new(cluster),
            occupancy: Occupancy::of(store),
            charges,
            unready,
            supplies,
            heads,
            routes,
        }
    }

    pub fn cause(&mut self, workload: &Workload) -> Cause {
        let checks = workload.status.admission_checks.iter();
        let open = Vec::from_iter(checks.filter(|it| it.state != "Ready").map(|it| (it.name, it.state)));
        if !workload.is_active() {
            return Cause::Deactivated;
        }
        if !open.is_empty() && (workload.is_reserved() || open.iter().any(|(_, state)| *state != "Pending")) {
            return self.provisioning(workload, &open).unwrap_or(Cause::OpenChecks(open));
        }
        let requeue_at = workload.status.requeue_state.as_ref().and_then(|it| it.requeue_at);
        let backoff = requeue_at.filter(|at| at.time() > self.cluster.now()).map(Cause::Backoff);
        match self.obstacle(workload).and(refuse(backoff)) {
            Err(cause) => cause,
            Ok(()) if self.cluster.is_running(Component::Kueue) => Cause::NotAdmitted(said(workload)),
            Ok(()) => Cause::NotRunning(Component::Kueue),
        }
    }

    fn provisioning(&self, workload: &Workload, open: &[(Str, Str)]) -> Option<Cause> {
        let &[(check, state)] = open else { return None };
        let request = arithmetic::newest_request(self.store, workload, check).filter(|_| state == "Pending")?;
        let conditions = &request.status.conditions;
        let is_open = conditions.iter().all(|condition| !condition.is_true() || condition.r#type == "Accepted");
        is_open.then(|| Cause::AwaitsProvisioning {
            request: request.key(),
            attempt: request.attempt().unwrap_or(1),
            said: conditions.find("Provisioned").map(|condition| condition.message).unwrap_or_default(),
        })
    }

    /// A LocalQueue's usage as its last sample shows it, or zero where usage does not count.
    fn usage(&self, queue: &ClusterQueue, local: &LocalQueue) -> f64 {
        let config = self.config().and_then(|config| config.admission_fair_sharing.as_ref());
        let consumed = local.status.usage_sample().into_iter().flat_map(|sample| sample.consumed_resources.iter());
        let consumed = consumed.map(|(resource, amount)| (resource, *amount));
        config
            .filter(|_| queue.spec.admits_by_usage())
            .map_or(0.0, |it| arithmetic::weighted_usage(it, local, consumed))
    }

    fn config(&self) -> Option<&'a KueueConfig> {
        self.cluster.installation(Component::Kueue)?.config.as_deref()
    }

    /// Flaws in the set-up come first, since they would outlast the rest.
    fn obstacle(&mut self, workload: &Workload) -> Result<(), Cause> {
        let key = Key::new(Kind::LocalQueue, workload.meta.namespace, workload.spec.queue_name);
        let (cluster, tree) = (self.cluster, &self.tree);
        let (local, queue) = self.routes.entry(key).or_insert_with(|| route(cluster, tree, key)).clone()?;
        let needs = self.needs(workload, queue)?;
        let name = queue.meta.name;
        refuse(
            workload.meta.annotations.get(ADMISSION_GATED_BY).filter(|it| !it.is_empty()).map(|it| Cause::Gated(*it)),
        )?;
        for (key, policy, meta) in
            [(local.key(), local.spec.stop_policy, &local.meta), (queue.key(), queue.spec.stop_policy, &queue.meta)]
        {
            refuse((arithmetic::is_stopped(policy) || meta.is_deleting()).then_some(Cause::QueueStopped(key)))?;
        }
        refuse(self.shortages(name, &needs, true).map(|shortages| Cause::TooLarge { queue: name, shortages }))?;
        refuse(self.lack_of_room(workload, queue, true))?;
        refuse(self.shortages(name, &needs, false).map(|shortages| Cause::NoQuota { queue: name, shortages }))?;
        refuse(self.lack_of_room(workload, queue, false))?;
        let head = self.head(queue).filter(|head| head.key() != workload.key());
        refuse(head.map(|head| {
            let theirs = self.store.get::<LocalQueue>(head.meta.namespace, head.spec.queue_name);
            let lighter = theirs.filter(|theirs| self.usage(queue, theirs) < self.usage(queue, local)).map(Typed::key);
            Cause::BehindHead { queue: name, head: owner(self.store, head), lighter }
        }))?;
        let blocks = self.config().and_then(|it| it.wait_for_pods_ready).is_some_and(|it| it.block_admission);
        refuse(self.unready.filter(|_| blocks).map(Cause::AwaitsReadiness))
    }

    fn lack_of_room(&self, workload: &Workload, queue: &ClusterQueue, if_empty: bool) -> Option<Cause> {
        room::cause(self.cluster, self.occupancy.as_ref()?, workload, queue, if_empty)
    }

    /// What the Workload asks for at its smallest. A pod set whose requests are not known is left out.
    fn needs(&self, workload: &Workload, queue: &ClusterQueue) -> Result<Vec<Need>, Cause> {
        let (name, namespace, mut needs) = (queue.meta.name, workload.meta.namespace, Vec::new());
        let ignores_undeclared = self.config().is_some_and(|it| it.resources.ignore_undeclared);
        for set in &workload.spec.pod_sets {
            refuse(room::unserved(self.cluster, queue, set))?;
            let Some(readings) = arithmetic::readings(self.cluster, namespace, &set.template.spec) else { continue };
            let reading =
                readings.into_iter().rfind(|it| it.is_allowed).ok_or(Cause::RequestsNotAllowed { namespace })?;
            let count =
                QuotaAmount::from(arithmetic::needed_count(workload, set).min(set.min_count.unwrap_or(i32::MAX)));
            // Releases differ on whether a request of zero needs quota, so there Kueue's own message decides.
            let is_named = |resource: &Str| said(workload).contains(&format!("resource {resource} unavailable"));
            let each =
                reading.amounts.into_iter().filter(|(resource, amount)| *amount > 0 && count > 0 || is_named(resource));
            let mut asked = Vec::from_iter(each.map(|(resource, amount)| (resource, amount.saturating_mul(count))));
            let uncovered = asked.iter().find(|it| !ignores_undeclared && arithmetic::group_of(queue, it.0).is_none());
            refuse(uncovered.map(|&(resource, _)| Cause::Uncovered { queue: name, resource }))?;
            asked.push(("pods".into(), count));
            for group in &queue.spec.resource_groups {
                let amounts =
                    Vec::from_iter(asked.iter().copied().filter(|it| group.covered_resources.contains(&it.0)));
                let Some(&(resource, _)) = amounts.first() else { continue };
                let all = || group.flavors.iter().map(|flavor| flavor.name);
                let served = all().filter(|flavor| arithmetic::serves(self.cluster, queue, *flavor, set));
                let flavors = Vec::from_iter(served.filter(|flavor| self.suits(group, *flavor, &set.template.spec)));
                refuse(flavors.is_empty().then(|| Cause::NoFlavorSuits {
                    queue: name,
                    resource,
                    flavors: all().collect(),
                }))?;
                needs.push(Need { amounts, flavors });
            }
        }
        Ok(needs)
    }

    /// The checker's test is the strictest of any release, so it is eased to this one's.
    fn suits(&self, group: &ResourceGroup, flavor: Str, pod: &PodSpec) -> bool {
        if arithmetic::suits(self.store, group, flavor, pod) {
            return true;
        }
        let has = |it| self.cluster.installation(Component::Kueue).is_some_and(|kueue| kueue.release.has(it));
        let (mut group, mut pod) = (group.clone(), pod.clone());
        group.flavors.retain(|it| it.name == flavor || !has(KueueCore::AffinityByFlavorKeys));
        let own = self.store.named::<ResourceFlavor>(flavor).filter(|_| has(KueueCore::FlavorTolerationsCount));
        own.into_iter().flat_map(|it| &it.spec.tolerations).for_each(|it| pod.tolerations.push(it.clone()));
        arithmetic::suits(self.store, &group, flavor, &pod)
    }

    /// Gives each need the first flavor with room. For the first that finds none, it says what each flavor lacks.
    fn shortages(&mut self, queue: Str, needs: &[Need], if_empty: bool) -> Option<Vec<Shortage>> {
        let mut taken = FxHashMap::<QuotaSlot, QuotaAmount>::default();
        for Need { amounts, flavors } in needs {
            let mut shortages = Vec::new();
            let roomy = flavors.iter().find(|&&flavor| {
                let lack = amounts.iter().find_map(|&(resource, amount)| {
                    let slot = QuotaSlot { flavor, resource };
                    let (supply, asked) = (
                        self.supply(queue, slot, if_empty),
                        amount.saturating_add(taken.get(&slot).map_or(0, |it| *it)),
                    );
                    (supply.available < asked).then(|| Shortage { asked, ..supply.clone() })
                });
                lack.map(|lack| shortages.push(lack)).is_none()
            });
            let Some(&flavor) = roomy else { return Some(shortages) };
            amounts
                .iter()
                .for_each(|&(resource, amount)| *taken.entry(QuotaSlot { flavor, resource }).or_default() += amount);
        }
        None
    }

    fn supply(&mut self, queue: Str, slot: QuotaSlot, if_empty: bool) -> &Shortage {
        let Self { tree, charges, supplies, .. } = self;
        supplies.entry((queue, slot, if_empty)).or_insert_with(|| {
            let held = |queue| charges.get(&(queue, slot)).filter(|_| !if_empty).map_or(&[][..], Vec::as_slice);
            let usage = |queue| held(queue).iter().map(|(_, amount)| amount).sum();
            let others = tree.relatives(queue).into_iter().filter(|other| *other != queue);
            let lists = Vec::from_iter([queue].into_iter().chain(others).map(held));
            Shortage {
                slot,
                asked: 0,
                available: tree.headroom(queue, slot, &usage).unwrap_or(0).max(0),
                holders: lists.iter().copied().flatten().copied().take(MOST_HOLDERS).collect(),
                holder_count: lists.iter().map(|list| list.len()).sum(),
            }
        })
    }

    /// The Workload that a StrictFIFO queue has to admit first.
    fn head(&mut self, queue: &ClusterQueue) -> Option<&'a Workload> {
        if let Some(known) = self.heads.get(&queue.meta.name) {
            return *known;
        }
        let locals = arithmetic::local_queues(self.store, queue)
            .filter(|it| arithmetic::is_strict(queue) && !arithmetic::is_stopped(it.spec.stop_policy));
        let place = |it: &Workload| (Reverse(it.priority()), it.meta.creation_timestamp, it.meta.uid);
        let firsts = locals.filter_map(|local| {
            let own = self.store.select::<Workload>(Index::LocalQueue(local.meta.namespace, local.meta.name));
            Some((self.usage(queue, local), own.filter(|it| arithmetic::is_candidate(it)).min_by_key(|it| place(it))?))
        });
        let first = firsts.min_by(|a, b| a.0.abs().total_cmp(&b.0.abs()).then(place(a.1).cmp(&place(b.1))));
        *self.heads.entry(queue.meta.name).or_insert(first.map(|(_, head)| head))
    }
}

fn stored<T: OfKind>(store: &Store, namespace: Str, name: Str, named_by: Option<Key>) -> Result<&T, Cause> {
    store.get(namespace, name).ok_or_else(|| Cause::missing(store, Key::new(T::KIND, namespace, name), named_by))
}

/// The queues behind a LocalQueue's name, if they exist, have all that they refer to and take its namespace.
fn route<'a>(cluster: &'a Cluster, tree: &Tree, Key { namespace, name, .. }: Key) -> Route<'a> {
    let store = &cluster.store;
    refuse(name.is_empty().then_some(Cause::NoQueue))?;
    let local: &LocalQueue = stored(store, namespace, name, None)?;
    let found: &ClusterQueue = stored(store, namespace, local.spec.cluster_queue, Some(local.key()))?;
    let (queue, named_by) = (found.meta.name, Some(found.key()));
    for flavor in arithmetic::flavor_names(found) {
        let flavor = stored::<ResourceFlavor>(store, namespace, flavor, named_by)?;
        if let Some(topology) = arithmetic::topology_of(cluster, flavor.meta.name) {
            stored::<Topology>(store, namespace, topology, Some(flavor.key()))?;
        }
    }
    for check in arithmetic::check_names(found) {
        let found = stored::<AdmissionCheck>(store, namespace, check, named_by)?;
        let conditions = &found.status.conditions;
        let config =
            found.provisioning_config().filter(|it| conditions.is_false("Active") && store.find(*it).is_none());
        refuse(config.map(|config| Cause::missing(store, config, Some(found.key()))))?;
        refuse((!conditions.is_true("Active")).then_some(Cause::InactiveCheck { queue, check }))?;
    }
    refuse(tree.root(queue).is_none().then_some(Cause::CohortCycle { queue }))?;
    let selects =
        |own: &Namespace| found.spec.namespace_selector.as_ref().is_some_and(|it| it.matches(&own.meta.labels));
    let is_selected = store.named(namespace).is_none_or(selects);
    refuse((!is_selected).then_some(Cause::NamespaceNotSelected { queue: Some(queue), namespace }))?;
    Ok((local, found))
}

/// Why Kueue last said that it gave the Workload no quota.
fn said(workload: &Workload) -> Str {
    workload.status.conditions.find("QuotaReserved").map_or(Str::EMPTY, |it| it.message)
}

fn refuse(cause: Option<Cause>) -> Result<(), Cause> {
    cause.map_or(Ok(()), Err)
}

fn owner(store: &Store, workload: &Workload) -> Key {
    job_of(store, &Object::from(workload.clone()))
}
