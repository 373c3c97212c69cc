//! One Pod as a job, and the writes that a group makes to each of its members.

use std::{sync::LazyLock, time::Duration};

use super::{
    super::{
        batch::MAIN_POD_SET,
        gates,
        generic::{GenericJob, JobEnding, StopOrder, StopReason},
        marks::is_true,
        podset::{BadPodSets, PodSetInfo},
        topology_request,
    },
    ADMISSION_GATE, GROUP_POD_INDEX, MANAGED, SERVING, TOPOLOGY_GATE, webhook,
};
use crate::{
    api::{
        Condition, Phase, Pod, PodSet, PodTemplate, ReplicaSet, Resource, SUSPENDING_PARENT, Shared, Str,
        TopologyRequest, Typed, text,
    },
    apiserver::{DeleteOptions, Error, FieldErrors, Lock, Part},
    releases::{KueueGate, KueueJobs, Release},
    runtime::{Ctx, View},
};

/// client-go's `retry.DefaultRetry`.
const CONFLICT_TRIES: u32 = 5;
const CONFLICT_PAUSE: Duration = Duration::from_millis(10);

impl GenericJob for Pod {
    const CONTROLLER: &'static str = "pod";
    const WEBHOOKS: [&'static str; 2] = ["mpod.kb.io", "vpod.kb.io"];
    const API_VERSION: &'static str = "v1";
    const REVALIDATES_ON_UPDATE: bool = false;

    fn takes_prebuilt_workload(release: &Release) -> bool {
        release.has(KueueJobs::PrebuiltPods)
    }

    fn forget_unknown_fields(&mut self, release: &Release) {
        self.spec.forget_fields(release.unknown_fields);
    }

    fn suspended(&self) -> bool {
        self.is_terminal() || self.spec.has_gate(ADMISSION_GATE)
    }

    fn suspend(&mut self) {}

    /// Upstream looks only at a group's members, so a lone Pod gives up its quota while it is still stopping.
    fn is_active(&self) -> bool {
        false
    }

    fn finished(&self) -> Option<JobEnding> {
        let message = self.status.rest.get("message").and_then(|message| message.as_str()).unwrap_or_default();
        self.is_terminal()
            .then(|| JobEnding { success: self.status.phase == Phase::Succeeded, message: message.into() })
    }

    fn pods_ready(&self, release: &Release) -> bool {
        let has_done_its_work = self.status.phase == Phase::Succeeded && !is_true(&self.meta.annotations, SERVING);
        self.is_ready() || has_done_its_work && release.has(KueueGate::PodIntegrationCountSucceededPodsAsReady)
    }

    fn pod_sets(&self, release: &Release) -> Vec<PodSet> {
        vec![construct_pod_set(self, MAIN_POD_SET.into(), 1, release)]
    }

    /// `prepare`.
    fn run_with_pod_sets_info(&mut self, infos: &[PodSetInfo], release: &Release) -> Result<(), BadPodSets> {
        BadPodSets::check_len(1, infos, release)?;
        let Resource { meta, spec, .. } = &mut **self;
        infos[0].merge_into_parts(&mut meta.labels, &mut meta.annotations, spec)?;
        gates::remove(spec, ADMISSION_GATE);
        if release.has(KueueJobs::PodsGatedForTopology) && !infos[0].has_topology_gate {
            gates::remove(spec, TOPOLOGY_GATE);
        }
        Ok(())
    }

    fn restore_pod_sets_info(&mut self, _: &[PodSetInfo], _: &Release) {}

    fn labelled_uid(&self, cx: &Ctx) -> Option<Str> {
        let is_labelled =
            cx.has(KueueGate::DeploymentJobUIDLabel) && self.meta.annotations.value(SUSPENDING_PARENT) == "deployment";
        let set: ReplicaSet = cx.load(self.meta.controller_key().filter(|_| is_labelled)?)?;
        set.meta.controller().map(|deployment| deployment.uid)
    }

    /// Says why on the Pod, then deletes it. A gated Pod is spared unless its Workload is being deleted.
    async fn stop(&mut self, cx: &Ctx, stop: &StopOrder) -> Result<(), Error> {
        if self.meta.is_deleting() || (stop.reason != StopReason::WorkloadDeleted && self.suspended()) {
            return Ok(());
        }
        let reason = match stop.reason {
            StopReason::WorkloadDeleted => "WorkloadDeleted".into(),
            StopReason::Evicted(why) => text!("WorkloadEvictedDueTo{why}"),
            StopReason::NoMatchingWorkload => "NoMatchingWorkload".into(),
            StopReason::NotAdmitted => "NotAdmitted".into(),
        };
        let target = Condition::new("TerminationTarget", true, reason, stop.message, cx.now().stamp());
        let marked = cx.edit(Part::Status, self, Lock::Uid, move |pod| pod.status.conditions.apply(&target)).await;
        let is_found = marked.is_ok();
        marked.map(drop).or_else(Error::ignore_not_found)?;
        if is_found || !cx.has(KueueJobs::MissingPodNotDeleted) {
            cx.delete(self.key(), DeleteOptions::default()).await.or_else(Error::ignore_not_found)?;
        }
        cx.event(self.key(), "Stopped", stop.message);
        Ok(())
    }

    async fn finalize(&self, cx: &Ctx) -> Result<(), Error> {
        remove_pod_finalizers(cx, self).await.map(drop)
    }

    fn validate(view: &View, old: Option<&Self>, new: &Self, errors: &mut FieldErrors) {
        webhook::validate(view.release(), old, new, errors);
    }
}

pub fn construct_pod_set(pod: &Pod, name: Str, count: i32, release: &Release) -> PodSet {
    static RANKS: LazyLock<Shared<TopologyRequest>> = LazyLock::new(|| topology_request::indexed_by(GROUP_POD_INDEX));
    let template = PodTemplate { spec: pod.spec.clone(), ..Default::default() };
    let topology_request = topology_request::build(&pod.meta.annotations, &RANKS, release);
    PodSet { name, count, template, topology_request, ..Default::default() }
}

/// Returns whether the Pod had the finalizer.
pub async fn remove_pod_finalizers(cx: &Ctx, pod: &Pod) -> Result<bool, Error> {
    let is_loose = !cx.has(KueueJobs::PodFinalizerPatchStrict)
        || (cx.has(KueueJobs::PodFinalizerPatchGated) && !cx.has(KueueGate::RemoveFinalizersWithStrictPatch));
    let (mut pod, mut tries) = (pod.clone(), 0);
    while pod.meta.has_finalizer(MANAGED) {
        let mut released = pod.clone();
        released.meta.remove_finalizer(MANAGED);
        let patched = if is_loose {
            // A merge patch replaces a list whole.
            cx.edit(Part::Main, &pod, Lock::None, move |stored| {
                stored.meta.finalizers = released.meta.finalizers.clone()
            })
            .await
        } else {
            cx.patch(Part::Main, &released).await
        };
        tries += 1;
        match patched {
            Err(error) if error.is_conflict() && !is_loose && tries < CONFLICT_TRIES => cx.sleep(CONFLICT_PAUSE).await,
            patched => return patched.map(|_| true),
        }
        pod = cx.load(pod.key()).ok_or_else(|| Error::not_found(pod.key()))?;
    }
    Ok(false)
}
