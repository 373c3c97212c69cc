//! The `statefulset` integration. All the Pods are one group, whose Workload is put on hold while there are none.

use std::{sync::LazyLock, time::Duration};

use super::{
    super::{
        super::{
            manager::controller,
            workload::{StatusWriter, UnadmittedReason},
        },
        Integration,
        awaited::parallelize_until,
        batch::MAIN_POD_SET,
        build, marks,
        pod::{ADMISSION_GATE, FAST_ADMISSION, INDEX_LABEL_NAME, MANAGED, SERVING},
        topology_request,
        webhook::topology::TemplateRules,
    },
    create_workload, follow_queue_name, is_owned_by, is_queued, members, new_group_workload, own, update_workload,
    webhook::{self, ServingWebhook},
};
use crate::{
    api::{
        Key, Kind, KueueConfig, POD_GROUP_NAME, POD_INDEX, Pod, PodSet, PodTemplate, QUEUE_NAME, SUSPENDING_PARENT,
        Shared, StatefulSet, Str, TopologyRequest, Typed, Workload,
    },
    apiserver::{Error, FieldErrors, Index, Part, Read, Reason},
    releases::{KueueGate, KueueJobs, Release},
    runtime::{Cache, Ctx, Local, Next, Program, View, WatchEvent},
};

const FRAMEWORK: &str = "statefulset";
const POD_BATCH_PERIOD: Duration = Duration::from_secs(1);
/// client-go's `retry.DefaultRetry`.
const CONFLICT_TRIES: u32 = 5;
const CONFLICT_PAUSE: Duration = Duration::from_millis(10);

impl Integration for StatefulSet {
    fn install(program: &mut Program) {
        webhook::install::<Self>(program);
        let wakes_set = |cache: &Cache, event: WatchEvent<Pod>| {
            owner(event.after()).is_some()
                && (event.before().is_none() || cache.has(KueueJobs::StatefulSetLabelsOwnPods))
        };
        controller(program, FRAMEWORK, Kind::StatefulSet, reconcile).watch(on_stateful_set).watch_if(
            wakes_set,
            |local, event| {
                owner(event.after()).into_iter().for_each(|set| local.own_queue().add_soon(set, POD_BATCH_PERIOD));
            },
        );
        if !program.release.has(KueueJobs::StatefulSetLabelsOwnPods) {
            controller(program, "statefulset-pod", Kind::Pod, reconcile_pod).watch_if(
                |_, event: WatchEvent<Pod>| owner(event.after()).is_some(),
                |local, event| local.enqueue_request(event.object().key()),
            );
        }
    }
}

/// The StatefulSet for whose sake a Pod was gated.
fn owner(pod: Option<&Pod>) -> Option<Key> {
    let meta = &pod.filter(|pod| pod.meta.annotations.value(SUSPENDING_PARENT) == FRAMEWORK)?.meta;
    meta.controller_key().filter(|owner| owner.kind == Kind::StatefulSet)
}

fn on_stateful_set(local: &mut Local, event: WatchEvent<StatefulSet>) {
    let set = event.object();
    if !set.is_managed_by_another_framework() && is_queued(local, set) {
        local.enqueue_request(set.key());
    }
}

fn workload_name(set: &StatefulSet, release: &Release) -> Str {
    build::workload_name(Kind::StatefulSet, &set.meta.name, set.meta.uid, None, release)
}

/// Its queue, which is empty if it needs none. `None` if it needs one and has none.
fn queue(cx: &Ctx, set: &StatefulSet) -> Option<Str> {
    let name = marks::queue_name_for_object(&set.meta, cx.release());
    (!name.is_empty() || cx.config::<KueueConfig>().manage_jobs_without_queue_name).then_some(name)
}

async fn reconcile(cx: Ctx, key: Key) -> Result<Next, Error> {
    let (set, labels_pods) = (cx.load::<StatefulSet>(key), cx.has(KueueJobs::StatefulSetLabelsOwnPods));
    let Some(set) = set else {
        let left = if labels_pods { cx.select::<Pod>(Index::Owner(key)) } else { Vec::new() };
        let release = async |pod: &Pod| members::patch(&cx, pod, |pod| members::ungate(pod, cx.release())).await;
        return parallelize_until(&cx, &left, release).await.map(|()| Next::Done);
    };
    if set.meta.is_set_aside() {
        return Ok(Next::Done);
    }
    let name = workload_name(&set, cx.release());
    let pods = cx.select::<Pod>(if labels_pods { Index::Owner(key) } else { Index::PodGroup(key.namespace, name) });
    if !labels_pods {
        parallelize_until(&cx, &pods, async |pod| {
            members::patch(&cx, pod, |pod| sync_queue_label(&cx, &set, pod)).await
        })
        .await?;
    }
    let update = |pod: &mut Pod| {
        if labels_pods && !pod.meta.labels.contains(MANAGED) {
            set_default(&cx, &set, pod);
        }
        if members::is_released_by_rollout(&set, pod, cx.release()) {
            members::ungate(pod, cx.release());
        }
        if labels_pods {
            sync_queue_label(&cx, &set, pod);
        }
    };
    let branch = async |is_for_pods: bool| match is_for_pods {
        true => parallelize_until(&cx, &pods, async |pod| members::patch(&cx, pod, update).await).await,
        false => reconcile_workload(&cx, &set, name).await,
    };
    cx.all([true, false].map(|it| branch(it))).await.into_iter().collect::<Result<(), _>>().map(|()| Next::Done)
}

/// The Pod webhook refuses a change of queue once a Pod has lost its gate.
fn sync_queue_label(cx: &Ctx, set: &StatefulSet, pod: &mut Pod) {
    let may_change = pod.spec.has_gate(ADMISSION_GATE) || !cx.has(KueueJobs::OnlyGatedPodsRelabelled);
    if let Some(name) = queue(cx, set).filter(|name| may_change && !name.is_empty() && set.spec.count() > 0) {
        pod.meta.labels.insert(QUEUE_NAME, name);
    }
}

/// `PodReconciler`, which newer releases have merged into the other.
async fn reconcile_pod(cx: Ctx, key: Key) -> Result<Next, Error> {
    let Some(pod) = cx.load::<Pod>(key).filter(Pod::is_active) else { return Ok(Next::Done) };
    let set = owner(Some(&pod)).and_then(|set| cx.load::<StatefulSet>(set));
    let Some(set) = set.filter(|set| !set.meta.is_set_aside()) else { return Ok(Next::Done) };
    let is_member =
        marks::identifier(&pod.meta, POD_GROUP_NAME, cx.release()) == Some(workload_name(&set, cx.release()));
    let update = if is_member { sync_queue_label } else { set_default };
    members::patch(&cx, &pod, |pod| update(&cx, &set, pod)).await.map(|()| Next::Done)
}

fn set_default(cx: &Ctx, set: &StatefulSet, pod: &mut Pod) {
    if queue(cx, set).is_none() {
        return;
    }
    members::join(pod, workload_name(set, cx.release()), set.spec.count(), MAIN_POD_SET, cx.release());
    webhook::pass_on_labels(&set.meta, &mut pod.meta.labels);
    for (key, value) in [(FAST_ADMISSION, "true"), (SERVING, "true"), (INDEX_LABEL_NAME, POD_INDEX)] {
        pod.meta.annotations.insert(key, value);
    }
}

fn pod_set(set: &StatefulSet, release: &Release) -> PodSet {
    static RANKS: LazyLock<Shared<TopologyRequest>> = LazyLock::new(|| topology_request::indexed_by(POD_INDEX));
    let template = PodTemplate { spec: set.spec.template.spec.clone(), ..Default::default() };
    let topology_request = topology_request::build(&set.spec.template.meta.annotations, &RANKS, release);
    PodSet { name: MAIN_POD_SET.into(), count: set.spec.count(), template, topology_request, ..Default::default() }
}

async fn reconcile_workload(cx: &Ctx, set: &StatefulSet, name: Str) -> Result<(), Error> {
    let replicas = set.spec.count();
    let Some(cached) = cx.get::<Workload>(set.meta.namespace, name) else {
        if replicas == 0 || queue(cx, set).is_none() {
            return Ok(());
        }
        let mut workload = new_group_workload(cx, set, name, vec![pod_set(set, cx.release())])?;
        build::copied_labels(cx, &set.meta).keys().for_each(|key| _ = workload.meta.labels.remove(&key));
        return create_workload(cx, set, &workload).await.or_else(|error| match error.reason {
            Reason::AlreadyExists => Ok(()),
            _ => Err(error),
        });
    };
    let (mut workload, resumes) = (cached.clone(), replicas > 0 && cached.is_on_hold());
    if replicas > 0 {
        follow_queue_name(cx, set, &mut workload);
        if !is_owned_by(&workload, set) {
            own(&mut workload, set);
        }
    }
    if resumes && cx.has(KueueJobs::ResumedStatefulSetResized) {
        workload.spec.pod_sets.iter_mut().for_each(|pod_set| pod_set.count = replicas);
    }
    let workload = update_workload(cx, set, &cached, workload).await?;
    if resumes {
        let reason = UnadmittedReason::PendingEvaluation.with_fallback("Pending", cx.release());
        unset_reservation(cx, workload, reason, "Workload no longer on hold; waiting for quota reservation").await
    } else if replicas == 0 && workload.is_reserved() && !workload.is_finished() && workload.is_active() {
        unset_reservation(cx, workload, "OnHold", "StatefulSet scaled to zero; workload on hold").await
    } else {
        Ok(())
    }
}

/// After a conflict it is done to whatever the cache has by then, without another look at whether it should be.
async fn unset_reservation(cx: &Ctx, mut workload: Workload, reason: &str, message: &str) -> Result<(), Error> {
    let mut tries = 0;
    while StatusWriter::of(cx).unset_quota_reservation_with_condition(&mut workload, reason, message) {
        tries += 1;
        match cx.patch(Part::Status, &workload).await {
            Err(error) if error.is_conflict() && tries < CONFLICT_TRIES => cx.sleep(CONFLICT_PAUSE).await,
            patched => return patched.map(drop),
        }
        workload = cx.load(workload.key()).ok_or_else(|| Error::not_found(workload.key()))?;
    }
    Ok(())
}

impl ServingWebhook for StatefulSet {
    const WEBHOOKS: [&'static str; 2] = ["mstatefulset.kb.io", "vstatefulset.kb.io"];

    fn is_managed_by_another_framework(&self) -> bool {
        self.spec.template.meta.annotations.get(SUSPENDING_PARENT).is_some_and(|parent| *parent != FRAMEWORK)
    }

    fn ready_replicas(&self) -> i32 {
        self.status.ready_replicas
    }

    fn mark_templates(&mut self, _: &View) {
        self.spec.template.meta.annotations.insert(SUSPENDING_PARENT, FRAMEWORK);
    }

    fn validate(&self, view: &View, errors: &mut FieldErrors) {
        if view.has(KueueGate::TopologyAwareScheduling) && view.has(KueueJobs::StatefulSetTopologyValidated) {
            let annotations = &self.spec.template.meta.annotations;
            let rules = TemplateRules { path: "spec.template.metadata", annotations, release: view.release() };
            rules.validate_request(errors);
        }
    }

    /// It can be scaled only to zero and from zero.
    fn validate_queued_update(&self, view: &View, old: &Self, errors: &mut FieldErrors) {
        let specs = [old, self].map(|set| &*set.spec.template.spec);
        webhook::validate_immutable_shape("spec.template.spec", specs, view.release(), errors);
        let workload = || view.get::<Workload>(old.meta.namespace, workload_name(old, view.release()));
        match (old.spec.count(), self.spec.count()) {
            (0, 1..) if self.status.replicas > 0 => {
                errors.forbidden("spec.replicas", "scaling down is still in progress")
            }
            (0, 1..) if workload().is_some_and(|workload| !workload.is_on_hold()) => {
                errors.forbidden("spec.replicas", "workload from previous scale-down is still being deleted");
            }
            (was @ 1.., is @ 1..) if was != is => errors.immutable("spec.replicas", is),
            _ => {}
        }
    }
}
