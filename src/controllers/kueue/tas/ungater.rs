//! `topologyUngater`: gives each gated Pod the node selector of a domain in its Workload's assignment.

use std::collections::BTreeMap;

use crate::{
    api::{
        DomainAssignment, Key, Kind, POD_INDEX_OFFSET, POD_SET, Pod, PodSetAssignment, TOPOLOGY_GATE,
        TopologyAssignment, TopologyRequest, Typed, WORKLOAD, Workload,
    },
    apiserver::{Error, Index, Part},
    controllers::kueue::{
        jobs::{Awaited, gates},
        manager::leader_aware,
        watchers::UPDATES_BATCH_PERIOD,
    },
    releases::KueueTas,
    runtime::{Ctx, Local, Next, Program, WatchEvent},
};

pub fn install(program: &mut Program) {
    leader_aware(program, "tas-ungater", Kind::Workload, reconcile)
        .watch_if(
            |_, event: WatchEvent<Workload>| event.object().is_admitted_by_tas(),
            |local, event| local.enqueue_request(event.object().key()),
        )
        .watch_if(|_, event: WatchEvent<Pod>| event.object().is_topology_aware(), queue_reconcile_for_pod);
}

fn queue_reconcile_for_pod(local: &mut Local, event: WatchEvent<Pod>) {
    let pod = event.object();
    let Some(name) = pod.meta.annotations.get(WORKLOAD) else { return };
    let key = Key::new(Kind::Workload, pod.meta.namespace, *name);
    if event.after().is_none_or(|pod| !is_gated(pod)) {
        Awaited::SentToDomain.observed_uid(local, key, pod);
    }
    local.own_queue().add_soon(key, UPDATES_BATCH_PERIOD);
}

fn is_gated(pod: &Pod) -> bool {
    pod.spec.has_gate(TOPOLOGY_GATE)
}

async fn reconcile(cx: Ctx, key: Key) -> Result<Next, Error> {
    let Some(workload) = cx.load::<Workload>(key) else { return Ok(Next::Done) };
    if !Awaited::SentToDomain.satisfied(&cx, key) {
        return Err(Error::local("pending ungate operations"));
    }
    if !workload.is_admitted_by_tas() {
        return Ok(Next::Done);
    }
    let (all, mut ungated) = (cx.select::<Pod>(Index::Workload(key.namespace, key.name)), Vec::new());
    let avoids_unhealthy = cx.has(KueueTas::UngaterAvoidsUnhealthyNodes);
    for (assigned, topology) in workload.topology_assignments() {
        let pods =
            Vec::from_iter(all.iter().filter(|it| !it.is_terminal() && it.meta.labels.value(POD_SET) == assigned.name));
        for (pod, domain) in assign_gated_pods_to_domains(&workload, assigned, topology, &pods)? {
            if avoids_unhealthy && !topology.hosts().is_empty() && workload.has_unhealthy_node(domain.name()) {
                continue;
            }
            let mut pod = pod.clone();
            gates::remove(&mut pod.spec, TOPOLOGY_GATE);
            topology
                .levels
                .iter()
                .zip(&domain.values)
                .for_each(|(key, value)| pod.spec.node_selector.insert(*key, *value));
            ungated.push(pod);
        }
    }
    let write = async |pod: &Pod| cx.patch(Part::Main, pod).await.map(|_| true);
    Awaited::SentToDomain.write_each(&cx, key, &ungated, write).await?;
    Ok(Next::Done)
}

type Destinations<'a> = Vec<(&'a Pod, &'a DomainAssignment)>;

/// By rank if every Pod has one and those already let go agree with theirs, and otherwise as they come.
fn assign_gated_pods_to_domains<'a>(
    workload: &Workload,
    assigned: &PodSetAssignment,
    topology: &'a TopologyAssignment,
    pods: &[&'a Pod],
) -> Result<Destinations<'a>, Error> {
    let offset = match pods.first().and_then(|pod| pod.meta.annotations.get(POD_INDEX_OFFSET)) {
        Some(text) => text.parse::<i32>().map_err(|_| Error::local("failed to parse offset annotation"))?,
        None => 0,
    };
    if !pods.iter().any(|pod| is_gated(pod)) {
        return Ok(Vec::new());
    }
    let ranking = workload.topology_request(assigned.name).map(|request| Ranking {
        request,
        size: assigned.count.unwrap_or(0).into(),
        offset: i64::from(offset) + i64::from(leader_count(workload, assigned)),
    });
    Ok(ranking.and_then(|ranking| ranking.by_ranks(topology, pods)).unwrap_or_else(|| greedily(topology, pods)))
}

/// In a group, the workers' ranks follow those of the smaller pod set.
fn leader_count(workload: &Workload, assigned: &PodSetAssignment) -> i32 {
    let group = |it: &PodSetAssignment| workload.topology_request(it.name)?.pod_set_group_name;
    let all = workload.status.admission.iter().flat_map(|admission| &admission.pod_set_assignments);
    let members = all.filter(|it| group(it).is_some() && group(it) == group(assigned)).take(2);
    members.min_by_key(|it| it.count).filter(|leader| leader.name != assigned.name).and_then(|it| it.count).unwrap_or(0)
}

fn selects(pod: &Pod, topology: &TopologyAssignment, domain: &DomainAssignment) -> bool {
    topology.levels.iter().zip(&domain.values).all(|(key, value)| pod.spec.node_selector.value(key) == *value)
}

fn greedily<'a>(topology: &'a TopologyAssignment, pods: &[&'a Pod]) -> Destinations<'a> {
    let mut taken = BTreeMap::<Vec<_>, i32>::new();
    for pod in pods.iter().filter(|pod| !is_gated(pod)) {
        *taken.entry(topology.levels.iter().map(|key| pod.spec.node_selector.value(key)).collect()).or_default() += 1;
    }
    let places = topology
        .domains
        .iter()
        .flat_map(|domain| (taken.get(&domain.values[..]).copied().unwrap_or(0)..domain.count).map(move |_| domain));
    pods.iter().copied().filter(|pod| is_gated(pod)).zip(places).collect()
}

/// How a pod set's Pods are numbered.
struct Ranking<'a> {
    request: &'a TopologyRequest,
    size: i64,
    /// The index of its first Pod.
    offset: i64,
}

impl Ranking<'_> {
    fn rank(&self, pod: &Pod) -> Option<i64> {
        let below = |label: &str, bound: i64| {
            pod.meta.labels.get(label)?.parse::<i64>().ok().filter(|it| (0..bound).contains(it))
        };
        let mut index = below(&self.request.pod_index_label?, self.size + self.offset)?;
        if let Some(label) = self.request.sub_group_index_label {
            let jobs = i64::from(self.request.sub_group_count.filter(|count| *count > 0)?);
            let job_size = Some(self.size / jobs).filter(|size| index < *size)?;
            index += below(&label, jobs)? * job_size;
        }
        Some(index - self.offset).filter(|rank| (0..self.size).contains(rank))
    }

    fn by_ranks<'a>(&self, topology: &'a TopologyAssignment, pods: &[&'a Pod]) -> Option<Destinations<'a>> {
        let ends = Vec::from_iter(topology.domains.iter().scan(0, |end, domain| {
            *end += i64::from(domain.count);
            Some(*end)
        }));
        let mut ranked = BTreeMap::new();
        for &pod in pods {
            let rank = self.rank(pod)?;
            let domain = topology.domains.get(ends.partition_point(|end| *end <= rank))?;
            if ranked.insert(rank, (pod, domain)).is_some() || !is_gated(pod) && !selects(pod, topology, domain) {
                return None;
            }
        }
        Some(ranked.into_values().filter(|(pod, _)| is_gated(pod)).collect())
    }
}
