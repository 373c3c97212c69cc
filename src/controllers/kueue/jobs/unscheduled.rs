//! `UnscheduledPodsTracker`: tells an admitted Workload, by the condition `PodsScheduled`, whether its Pods have Nodes.

use std::time::Duration;

use super::{
    super::{
        manager::{conclude, controller},
        watchers::UPDATES_BATCH_PERIOD,
    },
    elastic,
    marks::{self, POD_SET, pod_slice_name},
    progress::NOT_READY,
    status,
};
use crate::{
    api::{Condition, Key, Kind, KueueConfig, Phase, Pod, PodSetAssignment, Typed, Workload},
    apiserver::Error,
    releases::KueueGate,
    runtime::{Cache, Ctx, Local, Next, Program, WatchEvent},
};

const PODS_SCHEDULED: &str = "PodsScheduled";
/// Timestamps have whole seconds, and an observation counts only if it is later than the admission.
const OBSERVATION_DELAY: Duration = Duration::from_secs(1);

pub fn is_tracked(config: &KueueConfig) -> bool {
    config.wait_for_pods_ready.is_some_and(|it| it.unscheduled_timeout.is_some())
}

pub fn install(program: &mut Program) {
    if is_tracked(program.config()) {
        let matters = |it: &Workload| should_track(it) || it.status.conditions.find(PODS_SCHEDULED).is_some();
        controller(program, "unscheduled-pods-tracker", Kind::Workload, reconcile)
            .watch_if(
                move |_: &Cache, event: WatchEvent<Workload>| event.after().is_some_and(matters),
                |local: &mut Local, event: WatchEvent<Workload>| local.enqueue_request(event.object().key()),
            )
            .watch_if(scheduling_changed, on_pod);
    }
}

fn should_track(workload: &Workload) -> bool {
    workload.is_admitted() && !workload.is_finished() && !workload.is_evicted()
}

fn is_scheduled(pod: &Pod) -> bool {
    !pod.spec.node_name.is_empty() && pod.status.conditions.is_true("PodScheduled")
}

fn is_live(pod: &Pod) -> bool {
    !pod.is_terminal() && !pod.meta.is_deleting()
}

fn scheduling_changed(_: &Cache, event: WatchEvent<Pod>) -> bool {
    let view = |pod: &Pod| {
        let owner = (pod_slice_name(pod), pod.meta.labels.value(POD_SET));
        (is_scheduled(pod), pod.status.phase, pod.meta.is_deleting(), owner)
    };
    event.before().map(view) != event.after().map(view)
}

fn on_pod(local: &mut Local, event: WatchEvent<Pod>) {
    let namespace = event.object().meta.namespace;
    for name in event.before().into_iter().chain(event.after()).filter_map(pod_slice_name) {
        local.own_queue().add_soon(Key::new(Kind::Workload, namespace, name), UPDATES_BATCH_PERIOD);
    }
}

/// The Workload with this key, or the latest admitted slice of its chain.
fn find_active_workload(cx: &Ctx, key: Key) -> Option<Workload> {
    let named = cx.load::<Workload>(key);
    if named.as_ref().is_some_and(|it| !marks::is_elastic(&it.meta, cx.release())) {
        return named;
    }
    let chain = named.as_ref().map_or(key.name, |it| marks::slice_name(&it.meta));
    let mut slices = cx.list::<Workload>();
    slices.retain(|it| it.meta.namespace == key.namespace && marks::slice_name(&it.meta) == chain && it.is_admitted());
    elastic::find_not_finished_workloads(slices, cx.release()).pop().or(named)
}

async fn reconcile(cx: Ctx, key: Key) -> Result<Next, Error> {
    let Some(workload) = find_active_workload(&cx, key).filter(|it| !it.is_finished()) else { return Ok(Next::Done) };
    let (conditions, now) = (&workload.status.conditions, cx.now());
    let due = conditions.find_true("Admitted").map(|it| it.last_transition_time.time() + OBSERVATION_DELAY);
    let (is_true, reason, message) = match due {
        None if conditions.is_true(PODS_SCHEDULED) => (false, "WaitForStart", NOT_READY),
        Some(due) if should_track(&workload) && now < due => return Ok(Next::After(due - now)),
        Some(_) if should_track(&workload) && workload.pods_scheduled() != Some(true) => {
            match observe(&cx, &workload) {
                Some(true) => (true, "AllRequiredPodsScheduled", "All required pods were scheduled or succeeded"),
                Some(false) if workload.pods_scheduled().is_none() => {
                    (false, "WaitForScheduling", "At least one required pod is not scheduled")
                }
                _ => return Ok(Next::Done),
            }
        }
        _ => return Ok(Next::Done),
    };
    let condition = Condition::new(PODS_SCHEDULED, is_true, reason, message, now.stamp());
    conclude(status::set_condition_and_update(&cx, &workload, condition).await)
}

/// Whether every pod set has as many Pods on Nodes, or done, as it was admitted with. `None` while the first
/// observation still waits for a live Pod.
fn observe(cx: &Ctx, workload: &Workload) -> Option<bool> {
    let (chain, mut pods) = (marks::slice_name(&workload.meta), cx.list::<Pod>());
    pods.retain(|pod| pod.meta.namespace == workload.meta.namespace && pod_slice_name(pod) == Some(chain));
    let count = |name, test: fn(&Pod) -> bool| {
        pods.iter().filter(|pod| pod.meta.labels.value(POD_SET) == name && test(pod)).count() as i64
    };
    let (mut required, mut are_scheduled, mut have_succeeded) = (0, true, true);
    for PodSetAssignment { name, count: granted, .. } in &workload.status.admission.as_ref()?.pod_set_assignments {
        let asked = workload.spec.pod_sets.iter().find(|it| it.name == *name).map(|it| it.count);
        let granted = i64::from(granted.or(asked).unwrap_or(0));
        let mut reclaimable = workload.status.reclaimable_pods.iter().filter(|_| cx.has(KueueGate::ReclaimablePods));
        let reclaimable = reclaimable.find(|it| it.name == *name).map_or(0, |it| i64::from(it.count));
        let succeeded = count(*name, |pod| pod.status.phase == Phase::Succeeded);
        required += granted;
        have_succeeded &= succeeded >= granted;
        are_scheduled &= count(*name, |pod| is_live(pod) && is_scheduled(pod)) + succeeded.max(reclaimable) >= granted;
    }
    let has_begun = workload.pods_scheduled().is_some() || pods.iter().any(is_live) || required > 0 && have_succeeded;
    has_begun.then_some(are_scheduled)
}
