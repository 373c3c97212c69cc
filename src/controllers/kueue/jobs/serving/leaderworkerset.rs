//! The `leaderworkerset` integration. Each group of a leader and its workers has a Workload.

use std::{collections::BTreeSet, sync::LazyLock};

use super::{
    super::{
        super::{manager::controller, watchers::UPDATES_BATCH_PERIOD, workload},
        Integration,
        awaited::parallelize_until,
        batch::MAIN_POD_SET,
        build, marks,
        pod::{ADMISSION_GATE, MANAGED, SERVING},
        priority, topology_request,
        webhook::topology::validate_pod_sets,
    },
    create_workload, follow_queue_name, is_queued, members, new_group_workload, owned_workloads, update_workload,
    webhook::{self, ServingWebhook},
};
use crate::{
    api::{
        IntOrPercent, Key, Kind, LWS_GROUP_INDEX, LWS_LEADER_NAME, LWS_NAME, LWS_WORKER_INDEX, Labels, LeaderWorkerSet,
        Meta, POD_INDEX_OFFSET, POD_SET_GROUP, Pod, PodSet, PodTemplate, QUEUE_NAME, SUSPENDING_PARENT, Shared,
        StatefulSet, Str, TopologyRequest, Typed, Workload, text,
    },
    apiserver::{Error, FieldErrors, Index, Json},
    kinds::AnyJob,
    releases::{KueueGate, KueueJobs, Release},
    runtime::{Cache, Ctx, Local, Next, Program, View, WatchEvent},
};

const FRAMEWORK: &str = "leaderworkerset.x-k8s.io/leaderworkerset";
const MOST_REPLICAS: i32 = 1_000_000;

impl Integration for LeaderWorkerSet {
    fn install(program: &mut Program) {
        webhook::install::<Self>(program);
        let of_pod = |event: WatchEvent<Pod>| event.after().and_then(|pod| set_of(&pod.meta, &pod.meta.annotations));
        let of_stateful_set = |event: WatchEvent<StatefulSet>| {
            let set =
                event.after().filter(|set| event.before().is_some() && !set.status.current_revision.is_empty())?;
            set_of(&set.meta, &set.spec.template.meta.annotations)
        };
        let of_workload = |event: WatchEvent<Workload>| {
            let meta = &event.object().meta;
            meta.owner_references
                .iter()
                .map(|owner| owner.key(meta.namespace))
                .find(|it| it.kind == Kind::LeaderWorkerSet)
        };
        controller(program, "leaderworkerset", Kind::LeaderWorkerSet, reconcile)
            .watch(on_set)
            .watch_if(
                move |_: &Cache, event| of_workload(event).is_some(),
                move |local, event| wake(local, of_workload(event)),
            )
            .watch_if(move |_: &Cache, event| of_pod(event).is_some(), move |local, event| wake(local, of_pod(event)))
            .watch_if(
                move |_: &Cache, event| of_stateful_set(event).is_some(),
                move |local, event| wake(local, of_stateful_set(event)),
            );
    }
}

/// The set for whose sake a Pod with these annotations is gated.
fn set_of(member: &Meta, annotations: &Labels) -> Option<Key> {
    let name = member.labels.get(LWS_NAME).filter(|_| annotations.value(SUSPENDING_PARENT) == FRAMEWORK)?;
    Some(Key::new(Kind::LeaderWorkerSet, member.namespace, *name))
}

fn wake(local: &mut Local, set: Option<Key>) {
    set.into_iter().for_each(|set| local.own_queue().add_soon(set, UPDATES_BATCH_PERIOD));
}

fn on_set(local: &mut Local, event: WatchEvent<LeaderWorkerSet>) {
    if let Some(set) = event.after().filter(|set| is_queued(local, *set)) {
        local.enqueue_request(set.key());
    }
}

fn workload_name(set: &LeaderWorkerSet, group: impl std::fmt::Display, release: &Release) -> Str {
    build::workload_name(Kind::LeaderWorkerSet, &format!("{}-{group}", set.meta.name), set.meta.uid, None, release)
}

async fn reconcile(cx: Ctx, key: Key) -> Result<Next, Error> {
    let set = cx.load::<LeaderWorkerSet>(key);
    if set.as_ref().is_some_and(|set| set.meta.is_set_aside()) {
        return Ok(Next::Done);
    }
    let pods = pods(&cx, key, set.as_ref().map_or(0, |set| set.status.replicas));
    if let Some(set) = &set {
        reconcile_workloads(&cx, set).await?;
    }
    let reconcile_pod = async |(pod, owner): &(Pod, Option<StatefulSet>)| {
        let is_kept = owner.as_ref().is_some_and(|owner| !members::is_released_by_rollout(owner, pod, cx.release()));
        members::patch(&cx, pod, |pod| match set.as_ref().filter(|_| is_kept) {
            None => members::ungate(pod, cx.release()),
            Some(set) if pod.is_active() => set_default(&cx, set, pod),
            Some(_) => {}
        })
        .await
    };
    parallelize_until(&cx, &pods, reconcile_pod).await.map(|()| Next::Done)
}

/// The Pods with the set's label, each with its StatefulSet. A group's is named after its leader.
fn pods(cx: &Ctx, set: Key, groups: i32) -> Vec<(Pod, Option<StatefulSet>)> {
    let of = |name: Str| {
        let key = Key::new(Kind::StatefulSet, set.namespace, name);
        let (owner, pods) = (cx.load::<StatefulSet>(key), cx.select::<Pod>(Index::Owner(key)));
        pods.into_iter().filter(|pod| pod.meta.labels.value(LWS_NAME) == set.name).map(move |pod| (pod, owner.clone()))
    };
    let mut pods = Vec::from_iter(of(set.name));
    let leaders = pods.iter().map(|(leader, _)| leader.meta.name);
    let names = BTreeSet::from_iter(leaders.chain((0..groups).map(|group| text!("{}-{group}", set.name))));
    pods.extend(names.into_iter().flat_map(of));
    pods
}

/// How many groups should have a Workload. While a rollout surges, that is more than the spec asks for.
fn group_count(cx: &Ctx, set: &LeaderWorkerSet) -> i32 {
    let (replicas, limits) = (set.spec.count(), set.spec.rolling_update());
    let is_read = cx.has(KueueJobs::PercentSurgeRead) || matches!(limits.max_surge, Some(IntOrPercent::Int(_)));
    let is_surging = is_read && limits.limits(replicas).0 > 0 && set.status.updated_replicas < replicas;
    if is_surging { replicas.max(set.status.replicas) } else { replicas }
}

enum Change {
    Create(Str, i32),
    Update(Workload),
    Delete(Workload),
}

async fn reconcile_workloads(cx: &Ctx, set: &LeaderWorkerSet) -> Result<(), Error> {
    let mut left = owned_workloads(cx, set);
    let mut changes = Vec::from_iter((0..group_count(cx, set)).map(|group| {
        let name = workload_name(set, group, cx.release());
        match left.binary_search_by_key(&name, |workload| workload.meta.name) {
            Ok(at) => Change::Update(left.remove(at)),
            Err(_) => Change::Create(name, group),
        }
    }));
    changes.extend(left.into_iter().map(Change::Delete));
    parallelize_until(cx, &changes, async |change| match change {
        Change::Create(name, group) => {
            let mut workload = new_group_workload(cx, set, *name, pod_sets(set, cx.release()))?;
            workload.meta.annotations.insert("kueue.x-k8s.io/component-workload-index", text!("{group}"));
            create_workload(cx, set, &workload).await
        }
        Change::Update(cached) => {
            let mut workload = cached.clone();
            follow_queue_name(cx, set, &mut workload);
            let workload = update_workload(cx, set, cached, workload).await?;
            priority::update_priorities(cx, set.key(), &set.meta, None, &mut [workload]).await
        }
        Change::Delete(surplus) => workload::delete(cx, surplus).await.map(drop),
    })
    .await
}

fn pod_sets(set: &LeaderWorkerSet, release: &Release) -> Vec<PodSet> {
    static RANKS: LazyLock<Shared<TopologyRequest>> = LazyLock::new(|| topology_request::indexed_by(LWS_WORKER_INDEX));
    let pod_set = |name: &str, count, template: &PodTemplate, ranks: &Shared<TopologyRequest>| {
        let topology_request = topology_request::build(&template.meta.annotations, ranks, release);
        PodSet { name: name.into(), count, template: template.clone(), topology_request, ..Default::default() }
    };
    let (own, size) = (&set.spec.leader_worker_template, set.spec.size());
    match &own.leader_template {
        None => vec![pod_set(MAIN_POD_SET, size, &own.worker_template, &RANKS)],
        Some(leader) => {
            let mut leader = pod_set("leader", 1, leader, &Shared::default());
            leader.topology_request.take_if(|request| **request == TopologyRequest::default());
            vec![leader, pod_set("worker", size - 1, &own.worker_template, &RANKS)]
        }
    }
}

fn set_default(cx: &Ctx, set: &LeaderWorkerSet, pod: &mut Pod) {
    if !pod.meta.labels.contains(MANAGED) {
        let Some(group) = pod.meta.labels.get(LWS_GROUP_INDEX).copied() else { return };
        let role = match set.spec.leader_worker_template.leader_template {
            None => MAIN_POD_SET,
            Some(_) if pod.meta.annotations.contains(LWS_LEADER_NAME) => "worker",
            Some(_) => "leader",
        };
        members::join(pod, workload_name(set, group, cx.release()), set.spec.size(), role, cx.release());
    }
    let queue = marks::queue_name_for_object(&set.meta, cx.release());
    if !queue.is_empty() && pod.spec.has_gate(ADMISSION_GATE) {
        pod.meta.labels.insert(QUEUE_NAME, queue);
    }
}

impl ServingWebhook for LeaderWorkerSet {
    const WEBHOOKS: [&'static str; 2] = ["mleaderworkerset.kb.io", "vleaderworkerset.kb.io"];

    fn ready_replicas(&self) -> i32 {
        self.status.ready_replicas
    }

    fn mark_templates(&mut self, view: &View) {
        let own = self.meta.clone();
        self.edit_templates(&mut |role, template| {
            webhook::pass_on_labels(&own, &mut template.meta.labels);
            let annotations = &mut template.meta.annotations;
            annotations.insert(SUSPENDING_PARENT, FRAMEWORK);
            annotations.insert(SERVING, "true");
            // The leader has index 0, and a pod set of its own.
            if role == "worker" && view.has(KueueGate::TopologyAwareScheduling) && !annotations.contains(POD_SET_GROUP)
            {
                annotations.insert(POD_INDEX_OFFSET, "1");
            }
        });
    }

    fn validate(&self, view: &View, errors: &mut FieldErrors) {
        let replicas = self.spec.count();
        if !(0..=MOST_REPLICAS).contains(&replicas) {
            let bound = if replicas < 0 { ">= 0".to_owned() } else { format!("<= {MOST_REPLICAS}") };
            errors.invalid(
                "spec.replicas",
                replicas,
                format_args!("invalid LeaderWorkerSet replicas: must be {bound}, got {replicas}"),
            );
        }
        let pod_sets = pod_sets(self, view.release());
        let path = |at: usize| format!("{}.metadata", template_path(at + 1 < pod_sets.len()));
        validate_pod_sets(&pod_sets, path, view.release(), errors);
    }

    fn validate_queued_update(&self, view: &View, old: &Self, errors: &mut FieldErrors) {
        let [was, is] = [old, self].map(|set| &set.spec.leader_worker_template);
        let workers = (Some(&was.worker_template), Some(&is.worker_template));
        for (is_leader, pair) in [(true, (was.leader_template.as_ref(), is.leader_template.as_ref())), (false, workers)]
        {
            match pair {
                (Some(was), Some(is)) => {
                    let path = format!("{}.spec", template_path(is_leader));
                    webhook::validate_immutable_shape(&path, [&was.spec, &is.spec], view.release(), errors);
                }
                (None, None) => {}
                (_, is) => errors.immutable(template_path(is_leader), Json(is)),
            }
        }
        if view.has(KueueGate::LWSImmutableGroupSize) && old.spec.size() != self.spec.size() {
            errors.immutable("spec.leaderWorkerTemplate.size", self.spec.size());
        }
    }
}

fn template_path(is_leader: bool) -> String {
    format!("spec.leaderWorkerTemplate.{}Template", if is_leader { "leader" } else { "worker" })
}
