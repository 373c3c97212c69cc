//! The WorkloadPriorityClass controller, which copies a class's value to its Workloads.

use crate::{
    api::{Key, Kind, MULTIKUEUE_ORIGIN, Typed, Workload, WorkloadPriorityClass},
    apiserver::{Error, Read},
    controllers::kueue::manager::{conclude, leader_aware, max_parallelism},
    releases::{KueueClusters, KueueCore},
    runtime::{Cache, Ctx, Next, Program, WatchEvent},
};

pub fn install(program: &mut Program) {
    if program.release.has(KueueCore::PriorityClassValueSynced) {
        leader_aware(program, "workloadpriorityclass", Kind::WorkloadPriorityClass, reconcile)
            .watch_if(has_new_value, |local, event| local.enqueue_request(event.object().key()));
    }
}

fn has_new_value(_: &Cache, event: WatchEvent<WorkloadPriorityClass>) -> bool {
    event.after().is_some_and(|new| event.before().is_none_or(|old| old.spec.value != new.spec.value))
}

async fn reconcile(cx: Ctx, key: Key) -> Result<Next, Error> {
    let Some(value) = cx.load::<WorkloadPriorityClass>(key).map(|class| class.spec.value) else {
        return Ok(Next::Done);
    };
    let is_outdated = |workload: &&Workload| {
        let class = workload.spec.priority_class_ref.as_ref();
        class.is_some_and(|class| class.name == key.name && class.kind == key.kind.name())
            && workload.spec.priority != Some(value)
            && !(workload.meta.labels.contains(MULTIKUEUE_ORIGIN) && cx.has(KueueClusters::RemotePriorityLeftAlone))
    };
    // Classes seldom change, so this scan does not earn an index that every write would pay for.
    let outdated: Vec<Workload> = cx.read(|view| view.list().filter(is_outdated).cloned().collect());
    let update = async |mut workload: Workload| {
        workload.spec.priority = Some(value);
        conclude(cx.update(&workload).await)
    };
    let at_once = if cx.has(KueueCore::PriorityClassSyncedInParallel) { max_parallelism(cx.release()) } else { 1 };
    let mut result = Ok(Next::Done);
    for batch in outdated.chunks(at_once) {
        result = cx.all(batch.iter().cloned().map(&update)).await.into_iter().fold(result, Result::and);
    }
    result
}
