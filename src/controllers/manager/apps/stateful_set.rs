//! The StatefulSet controller, from `pkg/controller/statefulset`. It keeps no expectations, since a Pod's name lets it
//! be created only once.

use std::{collections::BTreeMap, time::Duration};

use super::{
    claim::{self, Selecting},
    count, delete,
    history::Revisions,
    is_available, load, pod_from_template, slow_start_batch, until_available,
};
use crate::{
    api::{
        CONTROLLER_REVISION_HASH, Key, Kind, LabelSelector, POD_INDEX, Phase, Pod, StatefulSet, StatefulSetStatus,
        Time, Typed, text,
    },
    apiserver::{Error, Reason},
    runtime::{Builder, Ctx, Next, WatchEvent},
};

const POD_NAME: &str = "statefulset.kubernetes.io/pod-name";
/// client-go's `retry.DefaultRetry`.
const CONFLICT_TRIES: u32 = 5;
const CONFLICT_PAUSE: Duration = Duration::from_millis(10);

impl Selecting for StatefulSet {
    fn selector(&self) -> Option<&LabelSelector> {
        self.spec.selector.as_ref()
    }
}

pub fn watch(builder: Builder) {
    builder
        .watch(|local, event: WatchEvent<StatefulSet>| local.own_queue().add(event.object().key()))
        .watch_if(claim::may_wake::<StatefulSet, Pod>, claim::wake_owners::<StatefulSet, Pod>)
        .reads(Kind::ControllerRevision);
}

pub async fn sync(cx: Ctx, key: Key) -> Result<Next, Error> {
    let Some(set) = load::<StatefulSet>(&cx, key) else { return Ok(Next::Done) };
    let is_member = |pod: &Pod| pod.parent_and_ordinal().is_some_and(|(parent, _)| key.name == parent);
    let pods = claim::claim(&cx, &set, is_member).await?;
    let revisions = Revisions::sync(&cx, &set).await?;
    let by_ordinal = pods.iter().filter_map(|pod| Some((pod.parent_and_ordinal()?.1, pod))).collect();
    let sync = SetSync { cx: &cx, set: &set, revisions: &revisions, pods: by_ordinal, now: cx.now() };
    let mut status = sync.status();
    let updated = if set.meta.is_deleting() { Ok(()) } else { sync.update_stateful_set(&mut status).await };
    let written = update_stateful_set_status(&cx, &set, status).await;
    updated.and(written).and(revisions.truncate(&cx, &set, &pods).await)?;
    Ok(until_available(&pods, set.spec.min_ready_seconds, sync.now).map_or(Next::Done, Next::After))
}

struct SetSync<'a> {
    cx: &'a Ctx,
    set: &'a StatefulSet,
    revisions: &'a Revisions,
    pods: BTreeMap<i32, &'a Pod>,
    now: Time,
}

/// Whether an `OrderedReady` set may go on to its next Pod.
type MayGoOn = Result<bool, Error>;

fn is_running_and_ready(pod: &Pod) -> bool {
    pod.status.phase == Phase::Running && pod.is_ready()
}

impl SetSync<'_> {
    fn is_available(&self, pod: &Pod) -> bool {
        is_running_and_ready(pod) && is_available(pod, self.set.spec.min_ready_seconds, self.now)
    }

    /// The opposite of `isUnavailable`.
    fn is_healthy(&self, ordinal: i32) -> bool {
        self.pods.get(&ordinal).is_some_and(|pod| self.is_available(pod) && !pod.meta.is_deleting())
    }

    /// It counts the Pods that the sync began with.
    fn status(&self) -> StatefulSetStatus {
        let (current, update) = (self.revisions.current.meta.name, self.revisions.update.meta.name);
        let pods = || self.pods.values();
        let at = |name| {
            count(pods().filter(|it| !it.meta.is_deleting() && it.meta.labels.value(CONTROLLER_REVISION_HASH) == name))
        };
        StatefulSetStatus {
            observed_generation: self.set.meta.generation,
            replicas: count(pods()),
            ready_replicas: count(pods().filter(|pod| is_running_and_ready(pod))),
            available_replicas: count(pods().filter(|pod| self.is_available(pod))),
            current_replicas: at(current),
            updated_replicas: at(update),
            current_revision: current,
            update_revision: update,
            collision_count: self.set.status.collision_count.or(Some(0)),
            ..self.set.status.clone()
        }
    }

    /// Creates what is missing, deletes what is beyond the replicas, and then updates one Pod.
    async fn update_stateful_set(&self, status: &mut StatefulSetStatus) -> Result<(), Error> {
        let (spec, wanted) = (&self.set.spec, self.set.spec.ordinals());
        // No sync gets further than this before the run's limit on Pods ends it.
        let replicas = Vec::from_iter(wanted.clone().take(self.pods.len() + (1 << 20)));
        let condemned = Vec::from_iter(self.pods.keys().rev().copied().filter(|ordinal| !wanted.contains(ordinal)));
        let first_unhealthy = replicas.iter().chain(condemned.iter().rev()).copied().find(|it| !self.is_healthy(*it));
        if !self.run_for_all(&replicas, async |ordinal| self.process_replica(ordinal).await).await?
            || !self
                .run_for_all(&condemned, async |ordinal| self.process_condemned(ordinal, first_unhealthy).await)
                .await?
            || spec.update_strategy.r#type == "OnDelete"
        {
            return Ok(());
        }
        for ordinal in replicas.into_iter().skip(spec.partition().try_into().unwrap_or(0)).rev() {
            let is_outdated = |pod: &&&Pod| {
                pod.meta.labels.value(CONTROLLER_REVISION_HASH) != status.update_revision && !pod.meta.is_deleting()
            };
            if let Some(pod) = self.pods.get(&ordinal).filter(is_outdated) {
                self.delete_stateful_pod(pod).await.or_else(Error::ignore_not_found)?;
                status.current_replicas = (status.current_replicas - 1).max(0);
                break;
            }
            if !self.is_healthy(ordinal) {
                break;
            }
        }
        Ok(())
    }

    async fn run_for_all(&self, ordinals: &[i32], process: impl AsyncFn(i32) -> MayGoOn) -> MayGoOn {
        if self.set.spec.pod_management_policy == "Parallel" {
            let each = async |ordinal: &i32| process(*ordinal).await.map(drop);
            return slow_start_batch(ordinals, each, self.cx).await.1.map(|()| true);
        }
        for ordinal in ordinals {
            if !process(*ordinal).await? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// A Pod that has ended is deleted, and a later sync creates it again.
    async fn process_replica(&self, ordinal: i32) -> MayGoOn {
        match self.pods.get(&ordinal) {
            None => self.create_stateful_pod(ordinal).await?,
            Some(pod) if pod.is_terminal() && !pod.meta.is_deleting() => self.delete_stateful_pod(pod).await?,
            Some(_) => return Ok(self.is_healthy(ordinal)),
        }
        Ok(false)
    }

    async fn process_condemned(&self, ordinal: i32, first_unhealthy: Option<i32>) -> MayGoOn {
        let pod = self.pods[&ordinal];
        let is_ordered = self.set.spec.pod_management_policy != "Parallel";
        let waits = is_ordered && !self.is_available(pod) && first_unhealthy != Some(ordinal);
        if !pod.meta.is_deleting() && !waits {
            self.delete_stateful_pod(pod).await?;
        }
        Ok(false)
    }

    /// `newVersionedStatefulSetPod`.
    fn new_pod(&self, ordinal: i32) -> Pod {
        let (set, strategy) = (self.set, &self.set.spec.update_strategy);
        let kept = match &strategy.rolling_update {
            Some(_) => set.spec.partition(),
            None if strategy.r#type == "RollingUpdate" => set.status.current_replicas,
            None => 0,
        };
        let (revision, template) = self.revisions.template(set, ordinal - set.spec.ordinals().start < kept);
        let (mut pod, name) = (pod_from_template(&template, set), text!("{}-{ordinal}", set.meta.name));
        pod.meta.name = name;
        pod.meta.labels.insert(POD_NAME, name);
        pod.meta.labels.insert(POD_INDEX, text!("{ordinal}"));
        pod.meta.labels.insert(CONTROLLER_REVISION_HASH, revision);
        (pod.spec.hostname, pod.spec.subdomain) = (name, set.spec.service_name);
        pod
    }

    async fn create_stateful_pod(&self, ordinal: i32) -> Result<(), Error> {
        let pod = self.new_pod(ordinal);
        match self.cx.create(&pod).await {
            Err(error) if error.reason == Reason::AlreadyExists => Err(error),
            created => self.record_pod_event(["create", "SuccessfulCreate", "FailedCreate"], &pod, created.map(drop)),
        }
    }

    async fn delete_stateful_pod(&self, pod: &Pod) -> Result<(), Error> {
        self.record_pod_event(["delete", "SuccessfulDelete", "FailedDelete"], pod, delete(self.cx, pod).await)
    }

    fn record_pod_event(
        &self,
        [verb, success, failure]: [&'static str; 3],
        pod: &Pod,
        result: Result<(), Error>,
    ) -> Result<(), Error> {
        let (key, deed) =
            (self.set.key(), format_args!("{verb} Pod {} in StatefulSet {}", pod.meta.name, self.set.meta.name));
        match &result {
            Ok(()) => self.cx.event(key, success, format_args!("{deed} successful")),
            Err(error) => self.cx.event(key, failure, format_args!("{deed} failed error: {error}")),
        }
        result
    }
}

/// After a conflict the same status goes onto whatever the cache has by then.
async fn update_stateful_set_status(cx: &Ctx, set: &StatefulSet, mut status: StatefulSetStatus) -> Result<(), Error> {
    let is_rolled_out = status.updated_replicas.min(status.ready_replicas) >= set.spec.count();
    if is_rolled_out && set.spec.update_strategy.r#type == "RollingUpdate" {
        (status.current_replicas, status.current_revision) = (status.updated_replicas, status.update_revision);
    }
    let (mut set, mut tries) = (set.clone(), 0);
    while tries > 0 || set.status != status {
        set.status = status.clone();
        tries += 1;
        match cx.update_status(&set).await {
            Err(error) if error.is_conflict() && tries < CONFLICT_TRIES => {
                set = cx.load(set.key()).unwrap_or(set);
                cx.sleep(CONFLICT_PAUSE).await;
            }
            written => return written.map(drop),
        }
    }
    Ok(())
}
