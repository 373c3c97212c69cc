//! A group of Pods as one job, whose Workload has the group's name and every member for an owner.

use rustc_hash::FxHashSet;

use super::{
    super::{
        admitted::StartError,
        awaited::{Awaited, parallelize_until},
        build,
        composable::{ComposableJob, EarlyExit, Matching, announce_start},
        generic::{GenericJob, JobEnding, StopOrder, StopReason},
        marks::{self, is_true},
        podset::{BadPodSets, PodSetInfo},
        reconciler,
        scope::{self, Management},
    },
    ADMISSION_GATE, FAST_ADMISSION, GROUP_POD_INDEX, IS_GROUP_WORKLOAD, SERVING, get_pod_group_name, group_total_count,
    is_group_workload, is_skipped, is_unretriable_pod,
    members::{GroupMembers, construct_group_pod_sets, is_pod_runnable_or_succeeded, split_off_excess},
    role::get_role_hash,
    single::{construct_pod_set, remove_pod_finalizers},
};
use crate::{
    api::{
        Condition, Key, Kind, KueueConfig, Meta, OwnerReference, Phase, Pod, PodSet, ReclaimablePods, Str, Typed,
        Workload, seconds, text,
    },
    apiserver::{DeleteOptions, Error, Index, Part},
    releases::{KueueApi, KueueGate, KueueJobs},
    runtime::{Ctx, Next},
};

const WAITING_FOR_REPLACEMENT: &str = "WaitingForReplacementPods";

pub struct PodGroup {
    /// The key of its Workload.
    key: Key,
    /// The Pod whose labels and annotations speak for the group.
    first: Pod,
    pods: Vec<Pod>,
    needs_replacement: bool,
    /// Whether the cache shows every finalizer removal that earlier reconciles sent.
    is_up_to_date: bool,
}

fn cached_members(cx: &Ctx, key: Key) -> Vec<Pod> {
    let mut pods = cx.select::<Pod>(Index::PodGroup(key.namespace, key.name));
    // The index heeds the annotation in every release.
    if !cx.has(KueueGate::WorkloadIdentifierAnnotations) {
        pods.retain(|pod| get_pod_group_name(pod, cx.release()) == Some(key.name));
    }
    pods
}

fn owner(pod: &Pod) -> OwnerReference {
    OwnerReference { controller: false, block_owner_deletion: false, ..pod.controller_reference(Pod::API_VERSION) }
}

impl PodGroup {
    /// `Pod.Load`, and the head of `ReconcileGenericJob`.
    pub async fn reconcile(cx: &Ctx, key: Key) -> Result<Next, Error> {
        let is_up_to_date = Awaited::Finalized.satisfied(cx, key);
        let pods = cached_members(cx, key);
        let Some(first) = pods.first().cloned() else {
            let is_foreign = |it: &Workload| Self::is_foreign(cx, it) && it.meta.controller().is_some();
            return Self::reconcile_empty(cx, cx.load(key).filter(|it| !is_foreign(it))).await.map(|()| Next::Done);
        };
        if is_skipped(cx, &first) {
            return Ok(Next::Done);
        }
        let is_torn_down = || pods.iter().all(|pod| pod.meta.is_deleting()) && cx.load::<Workload>(key).is_none();
        if cx.has(KueueGate::FinalizeTerminatingPodGroups) && is_torn_down() {
            let finalize = async |pod: &Pod| pod.finalize(cx).await.or_else(Error::ignore_not_found);
            return parallelize_until(cx, &pods, finalize).await.map(|()| Next::Done);
        }
        match cx.read(|view| scope::management(view, Kind::Pod, &first.meta)) {
            Management::TopLevel => {}
            Management::Child { .. } | Management::Unmanaged => return Ok(Next::Done),
            Management::Unknown(error) => return Err(error.into()),
        }
        reconciler::manage(cx, &mut Self { key, first, pods, needs_replacement: false, is_up_to_date }).await
    }

    /// A group with no Pods has ended, unless it has an owner that can create them again.
    async fn reconcile_empty(cx: &Ctx, workload: Option<Workload>) -> Result<(), Error> {
        let has_live_owner = |workload: &Workload| {
            let mut owners = workload.meta.owner_references.iter().map(|it| (it.key(workload.meta.namespace), it.uid));
            let is_live = |key, uid| cx.find(key).is_some_and(|it| it.meta().uid == uid && !it.meta().is_deleting());
            !workload.meta.is_deleting() && owners.any(|(key, uid)| key.kind.is_serving() && is_live(key, uid))
        };
        match workload {
            Some(mut workload) if cx.has(KueueJobs::EmptyGroupKeepsWorkload) && has_live_owner(&workload) => {
                match workload.status.conditions.find_true("Evicted").filter(|_| workload.is_reserved()).cloned() {
                    Some(eviction) => reconciler::clear_admission_after_eviction(cx, &mut workload, &eviction).await,
                    None => Ok(()),
                }
            }
            ended => reconciler::finalize_workloads(cx, ended).await,
        }
    }

    fn is_foreign(cx: &Ctx, workload: &Workload) -> bool {
        cx.has(KueueGate::PodIntegrationValidateGroupOwner) && !is_group_workload(workload)
    }

    fn fast_admission(&self, cx: &Ctx) -> bool {
        let value = self.first.meta.annotations.get(FAST_ADMISSION).filter(|_| cx.has(KueueJobs::FastAdmission));
        value.is_some_and(|value| *value == "true" || !cx.has(KueueJobs::FastGroupNeedsOnePod))
    }

    /// Whether the group is marked as serving, in a release for which that has this effect.
    fn is_serving(&self, cx: &Ctx, effect: KueueJobs) -> bool {
        cx.has(effect) && is_true(&self.first.meta.annotations, SERVING)
    }

    async fn finalize_pods(&self, cx: &Ctx, pods: &[Pod]) -> Result<(), Error> {
        Awaited::Finalized.write_each(cx, self.key, pods, async |pod| remove_pod_finalizers(cx, pod).await).await
    }

    async fn remove_excess_pods(&self, cx: &Ctx, pods: &[Pod]) -> Result<(), Error> {
        let remove = async |pod: &Pod| {
            remove_pod_finalizers(cx, pod).await?;
            if !pod.meta.is_deleting() {
                cx.delete(pod.key(), DeleteOptions::default()).await?;
                cx.event(pod.key(), "ExcessPodDeleted", "Excess pod deleted");
            }
            Ok(true)
        };
        Awaited::Finalized.write_each(cx, self.key, pods, remove).await
    }

    /// `Stop`, with `shouldFinalizeNow`.
    async fn stop_and_finalize_each(&mut self, cx: &Ctx, stop: &StopOrder) -> Result<(), Error> {
        let is_serving_eviction =
            matches!(stop.reason, StopReason::Evicted(_)) && is_true(&self.first.meta.annotations, SERVING);
        for pod in &mut self.pods {
            pod.stop(cx, stop).await?;
            let has_left = is_serving_eviction && pod.meta.is_deleting() && pod.is_terminal();
            if stop.reason == StopReason::WorkloadDeleted || has_left {
                pod.finalize(cx).await.or_else(Error::ignore_not_found)?;
            }
        }
        Ok(())
    }

    /// Returns the group's total count.
    fn validate_pod_group_metadata(&self, cx: &Ctx, runnable: usize) -> Result<usize, EarlyExit> {
        let total = group_total_count(&self.first).map_err(Error::local)?;
        if let Some(index) = self.first.meta.labels.get(GROUP_POD_INDEX).filter(|_| cx.has(KueueJobs::PodIndexChecked))
            && !index.parse::<i64>().is_ok_and(|index| (0..total).contains(&index))
        {
            let why = format!("incorrect label value {index:?} for Pod {:?}", self.first.key().path());
            return Err(Error::local(why).into());
        }
        let count = usize::try_from(total).unwrap_or(usize::MAX);
        if runnable < count && !self.fast_admission(cx) {
            let message = format_args!("'{}' group has fewer runnable pods than expected", self.key.name);
            cx.event(self.first.key(), "ErrWorkloadCompose", message);
            return Err(EarlyExit::GiveUp);
        }
        let queue = marks::queue_name_for_object(&self.first.meta, cx.release());
        let agrees = |pod: &Pod| {
            marks::queue_name_for_object(&pod.meta, cx.release()) == queue && group_total_count(pod) == Ok(total)
        };
        let all_agree = self.pods.iter().all(|pod| pod.status.phase == Phase::Failed || agrees(pod));
        if all_agree { Ok(count) } else { Err(EarlyExit::GiveUp) }
    }

    /// `equivalentToWorkload`: the Workload has room for these pod sets, which are in its order.
    fn has_room_for(&self, cx: &Ctx, workload: &Workload, pod_sets: &[PodSet]) -> bool {
        let mut own = workload.spec.pod_sets.iter();
        workload.meta.name == self.key.name
            && pod_sets.iter().all(|pod_set| {
                // A group that was begun by an older release keeps that order.
                if cx.has(KueueGate::PodGroupSchedulingShapeOrdering) {
                    own = workload.spec.pod_sets.iter();
                }
                let own = own.find(|own| own.name == pod_set.name);
                own.is_some_and(|own| workload.is_finished() || own.count >= pod_set.count)
            })
    }

    fn most_roles(cx: &Ctx) -> usize {
        match (cx.has(KueueApi::EighteenPodSets), cx.has(KueueApi::TenPodSets)) {
            (true, _) => 18,
            (false, true) => 10,
            (false, false) => 8,
        }
    }
}

impl ComposableJob for PodGroup {
    fn key(&self) -> Key {
        self.first.key()
    }

    fn meta(&self) -> &Meta {
        &self.first.meta
    }

    fn members(&self) -> Vec<Key> {
        self.pods.iter().map(Typed::key).collect()
    }

    fn suspended(&self) -> bool {
        self.pods.iter().any(GenericJob::suspended)
    }

    fn is_active(&self, cx: &Ctx) -> bool {
        let is_written_off = |pod: &Pod| {
            let Some(deadline) = pod.meta.deletion_timestamp else { return false };
            let is_overdue = |grace| cx.now() > deadline.time() + seconds(grace);
            cx.has(KueueGate::FastQuotaReleaseInPodIntegration)
                || (cx.has(KueueJobs::StuckPodNotActive)
                    && pod.meta.deletion_grace_period_seconds.is_some_and(is_overdue))
        };
        self.pods.iter().any(|pod| pod.status.phase == Phase::Running && !is_written_off(pod))
    }

    /// Upstream calls a group that ends a success, however many of its Pods failed.
    fn finished(&self, cx: &Ctx) -> Option<JobEnding> {
        let total = group_total_count(&self.first)
            .ok()
            .filter(|_| !self.is_serving(cx, KueueJobs::ServingGroupNeverFinishes))?;
        let succeeded = self.pods.iter().filter(|pod| pod.status.phase == Phase::Succeeded).count() as i64;
        let is_over =
            succeeded == total || (self.pods.iter().all(Pod::is_terminal) && self.pods.iter().any(is_unretriable_pod));
        is_over.then(|| JobEnding { success: true, message: text!("Pods succeeded: {succeeded}/{total}.") })
    }

    fn pods_ready(&self, cx: &Ctx) -> bool {
        let ready = self.pods.iter().filter(|pod| pod.pods_ready(cx.release())).count();
        let is_whole = |total| match cx.config::<KueueConfig>().wait_for_pods_ready.filter(|it| it.has_max_not_ready) {
            Some(config) => self.pods.iter().all(|pod| total - ready as i64 <= config.max_not_ready(&pod.meta, total)),
            None => ready == self.pods.len() && ready as i64 >= total,
        };
        if cx.has(KueueJobs::PodsReadyNeedsWholeGroup) {
            group_total_count(&self.first).is_ok_and(is_whole)
        } else {
            ready == self.pods.len()
        }
    }

    fn pod_sets(&self, cx: &Ctx) -> Result<Vec<PodSet>, Error> {
        let pod_sets = if self.fast_admission(cx) {
            let total = group_total_count(&self.first).map_err(Error::local)?;
            let model = self.pods.iter().find(|pod| is_pod_runnable_or_succeeded(pod, cx.release()));
            let model = model.ok_or_else(|| Error::local("failed to find a runnable pod in the group"))?;
            vec![construct_pod_set(model, get_role_hash(model, cx.release()), total as i32, cx.release())]
        } else {
            construct_group_pod_sets(&self.pods, cx.release())
        };
        Ok(build::job_pod_sets(pod_sets, cx.release()))
    }

    fn reclaimable_pods(&self, cx: &Ctx) -> Option<Vec<ReclaimablePods>> {
        let frees_quota = !self.is_serving(cx, KueueJobs::ServingGroups);
        let succeeded = self.pods.iter().filter(|pod| frees_quota && pod.status.phase == Phase::Succeeded);
        let by_role = construct_group_pod_sets(&Vec::from_iter(succeeded.cloned()), cx.release()).into_iter();
        Some(by_role.map(|PodSet { name, count, .. }| ReclaimablePods { name, count, ..Default::default() }).collect())
    }

    fn follows_queue_name(&self, cx: &Ctx) -> bool {
        !self.is_serving(cx, KueueJobs::ServingGroupKeepsQueue)
    }

    fn equivalent_to_workload(&self, cx: &Ctx, workload: &Workload) -> Result<bool, Error> {
        Ok(self.has_room_for(cx, workload, &self.pod_sets(cx)?))
    }

    /// `FindMatchingWorkloads`, which also deletes excess Pods and lets go of replaced ones.
    async fn find_matching_workloads(&mut self, cx: &Ctx) -> Result<Matching, EarlyExit> {
        let Some(mut workload) = cx.load::<Workload>(self.key) else { return Ok(Matching::default()) };
        if Self::is_foreign(cx, &workload) {
            let name = self.key.name;
            let conflict = "already exists but is not a pod group workload; this pod group cannot be admitted";
            cx.event(self.first.key(), "WorkloadNameConflict", format_args!("A Workload named {name:?} {conflict}"));
            self.pods.retain(|pod| !is_pod_runnable_or_succeeded(pod, cx.release()));
            self.finalize_pods(cx, &self.pods).await?;
            return Err(EarlyExit::GiveUp);
        }
        let sorted = GroupMembers::take(&self.pods, &workload.spec.pod_sets, cx.now().stamp(), cx.release());
        if workload.spec.maximum_execution_time_seconds
            != marks::maximum_execution_time_seconds_for_object(self.meta(), cx.release())
            || sorted.kept.is_empty()
            || !self.has_room_for(cx, &workload, &construct_group_pod_sets(&sorted.kept, cx.release()))
        {
            return Ok(Matching { matched: None, surplus: vec![workload] });
        }
        if !self.is_up_to_date {
            return Err(EarlyExit::GiveUp);
        }
        let needs_one = self.fast_admission(cx) && cx.has(KueueJobs::FastGroupNeedsOnePod);
        self.needs_replacement = if needs_one { sorted.lacks_role } else { sorted.is_short };
        self.pods = sorted.kept;
        self.ensure_workload_ownership(cx, &mut workload).await?;
        self.remove_excess_pods(cx, &sorted.excess).await?;
        self.finalize_pods(cx, &sorted.replaced).await?;
        Ok(Matching { matched: Some(workload), surplus: Vec::new() })
    }

    /// `ConstructComposableWorkload`.
    async fn construct_workload(&mut self, cx: &Ctx) -> Result<Workload, EarlyExit> {
        let is_runnable = |pod: &&Pod| is_pod_runnable_or_succeeded(pod, cx.release());
        let failed = Vec::from_iter(self.pods.iter().filter(|pod| !is_runnable(pod)).cloned());
        self.finalize_pods(cx, &failed).await?;
        let total = self.validate_pod_group_metadata(cx, self.pods.len() - failed.len())?;
        let mut runnable = Vec::from_iter(self.pods.iter().filter(is_runnable).cloned());
        let excess = split_off_excess(&mut runnable, total);
        if !excess.is_empty() {
            self.remove_excess_pods(cx, &excess).await?;
            self.pods = runnable;
        }
        let pod_sets = self.pod_sets(cx)?;
        if pod_sets.len() > Self::most_roles(cx) {
            return Err(EarlyExit::GiveUp);
        }
        let mut workload = build::new_workload(cx, self.key.name, self.meta(), pod_sets);
        workload.meta.annotations.insert(IS_GROUP_WORKLOAD, "true");
        workload.meta.owner_references = self.pods.iter().map(owner).collect();
        for labels in self.pods.iter().map(|pod| build::copied_labels(cx, &pod.meta)) {
            if labels.iter().any(|(key, value)| workload.meta.labels.get(&key).is_some_and(|other| other != value)) {
                return Err(Error::local("constructing workload: pods have different label values").into());
            }
            workload.meta.labels.merge(&labels);
        }
        Ok(workload)
    }

    /// `EnsureWorkloadOwnedByAllMembers`. A Pod that took an earlier one's name replaces it without a write.
    async fn ensure_workload_ownership(&self, cx: &Ctx, workload: &mut Workload) -> Result<(), Error> {
        let before = workload.meta.owner_references.len();
        if workload.meta.owner_references.iter().map(|owner| owner.uid).eq(self.pods.iter().map(|pod| pod.meta.uid)) {
            return Ok(());
        }
        let known: FxHashSet<Str> = workload.meta.owner_references.iter().map(|owner| owner.uid).collect();
        for pod in self.pods.iter().filter(|pod| !known.contains(&pod.meta.uid)) {
            build::set_owner_reference(workload, owner(pod));
        }
        let added = workload.meta.owner_references.len() - before;
        if added > 0 {
            *workload = cx.update(workload).await?;
            cx.event(self.key, "OwnerReferencesAdded", format_args!("Added {added} owner reference(s)"));
        }
        Ok(())
    }

    async fn run(&mut self, cx: &Ctx, infos: &[PodSetInfo], queue: Str) -> Result<(), StartError> {
        let gated: Vec<_> = self.pods.iter().filter(|pod| pod.spec.has_gate(ADMISSION_GATE)).cloned().collect();
        parallelize_until(cx, &gated, async |pod| {
            let (mut pod, name) = (pod.clone(), get_role_hash(pod, cx.release()));
            let missing =
                || BadPodSets(format!("invalid podset infos: podSetInfo with the name '{name}' is not found"));
            let info = infos.iter().find(|info| info.name == name).ok_or_else(missing)?;
            pod.run_with_pod_sets_info(std::slice::from_ref(info), cx.release())?;
            cx.patch(Part::Main, &pod).await?;
            announce_start(cx, pod.key(), queue);
            Ok(())
        })
        .await
    }

    async fn stop(&mut self, cx: &Ctx, stop: &StopOrder) -> Result<(), Error> {
        if cx.has(KueueJobs::EvictedServingPodsFinalized) {
            return self.stop_and_finalize_each(cx, stop).await;
        }
        for pod in &mut self.pods {
            pod.stop(cx, stop).await?;
        }
        if stop.reason == StopReason::WorkloadDeleted { self.finalize(cx).await } else { Ok(()) }
    }

    async fn finalize(&self, cx: &Ctx) -> Result<(), Error> {
        parallelize_until(cx, &cached_members(cx, self.key), async |pod| pod.finalize(cx).await).await
    }

    /// `waitingForReplacementPodsCondition`.
    fn custom_workload_conditions(&self, cx: &Ctx, workload: &Workload) -> Option<Condition> {
        let stored = workload.status.conditions.find(WAITING_FOR_REPLACEMENT);
        let is_waiting = stored.is_some_and(Condition::is_true);
        let (reason, message) = match (self.needs_replacement, workload.status.conditions.find_true("Evicted")) {
            (true, Some(eviction)) => (eviction.reason, eviction.message),
            (true, None) if !is_waiting => ("PodsFailed".into(), "Some Failed pods need replacement".into()),
            (false, _) if is_waiting => ("PodsReady".into(), "No pods need replacement".into()),
            _ => return None,
        };
        let is_shown = is_waiting && stored.is_some_and(|stored| (stored.reason, stored.message) == (reason, message));
        (!is_shown)
            .then(|| Condition::new(WAITING_FOR_REPLACEMENT, self.needs_replacement, reason, message, cx.now().stamp()))
    }
}
