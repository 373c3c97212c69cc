//! Offers a Workload to the nominated workers, and lets one of them at a time preempt for it.

use std::{collections::BTreeSet, time::Duration};

use super::{adapter::remote_meta, group::Group, options, should_skip_cluster_nomination};
use crate::{
    api::{Dispatcher, JOB_UID, MULTIKUEUE, PreemptionGate, PreemptionGateState, Resource, Str, Workload},
    apiserver::{Error, Lock},
    controllers::kueue::workload::{BLOCKED_ON_GATES, patch_admission_status},
    releases::KueueGate,
    runtime::Next,
};

/// How long one worker may preempt before the next is let to.
const SINGLE_CLUSTER_PREEMPTION_TIMEOUT: Duration = Duration::from_secs(5 * 60);

impl Group<'_> {
    pub async fn dispatch(mut self) -> Result<Next, Error> {
        let is_orchestrated = self.cx.has(KueueGate::MultiKueueOrchestratedPreemption);
        let next = if is_orchestrated { self.open_next_preemption_gate().await? } else { Next::Done };
        let mut others = self.local.status.admission_checks.iter().filter(|check| check.name != self.check.name);
        if !should_skip_cluster_nomination(&self.check, &self.local) && others.all(|check| check.state == "Ready") {
            let nominated = self.nominate().await?;
            self.synchronize_workers(&nominated).await?;
        }
        Ok(next)
    }

    async fn nominate(&mut self) -> Result<Vec<Str>, Error> {
        let stored = self.local.status.nominated_cluster_names.to_vec();
        if options(self.cx.config()).dispatcher != Dispatcher::AllAtOnce {
            return Ok(stored);
        }
        let mut connected = Vec::from_iter(self.remotes.iter().map(|remote| remote.cluster));
        connected.sort_unstable();
        if BTreeSet::from_iter(&stored) != BTreeSet::from_iter(&connected) {
            self.local.status.nominated_cluster_names = connected.iter().copied().collect();
            self.local = patch_admission_status(self.cx, &self.local, Lock::Version).await?;
        }
        Ok(connected)
    }

    async fn synchronize_workers(&mut self, nominated: &[Str]) -> Result<(), Error> {
        let absent = nominated.iter().find(|name| self.remotes.iter().all(|remote| remote.cluster != **name));
        let lack = |name| Err(Error::local(format!("cluster {name}: no remote client for nominated cluster")));
        let mut result = absent.map_or(Ok(()), lack);
        for at in 0..self.remotes.len() {
            if !nominated.contains(&self.remotes[at].cluster) {
                result = result.and(self.withdraw(at).await);
            } else if self.remotes[at].workload.is_none() {
                result = result.and(self.client(at).create(&self.clone_for_create()).await.map(drop));
            }
        }
        result
    }

    fn clone_for_create(&self) -> Workload {
        let (mut meta, mut spec) = (remote_meta(self.cx, &self.local.meta), self.local.spec.clone());
        meta.labels.remove(JOB_UID);
        if self.cx.has(KueueGate::MultiKueueOrchestratedPreemption) {
            spec.preemption_gates =
                [PreemptionGate { name: MULTIKUEUE.into(), ..Default::default() }].into_iter().collect();
        }
        Resource { meta, spec, status: Default::default() }.into()
    }

    /// `workloadToOpenPreemptionGate`: the worker that asked first goes next, when the last has had its time.
    async fn open_next_preemption_gate(&mut self) -> Result<Next, Error> {
        let copies = || self.remotes.iter().enumerate().filter_map(|(at, it)| Some((at, it.workload.as_ref()?)));
        let opened =
            copies().filter_map(|(_, it)| Some(it.open_preemption_gate(MULTIKUEUE)?.last_transition_time)).max();
        let asking = copies().filter(|(_, it)| it.open_preemption_gate(MULTIKUEUE).is_none()).filter_map(|(at, it)| {
            Some((it.status.conditions.find_true(BLOCKED_ON_GATES)?.last_transition_time, at, it))
        });
        let Some((_, at, copy)) = asking.min_by_key(|(since, at, _)| (*since, *at)) else { return Ok(Next::Done) };
        let (now, mut copy) = (self.cx.now(), copy.clone());
        let left = opened.map_or(Duration::ZERO, |opened| opened.time() + SINGLE_CLUSTER_PREEMPTION_TIMEOUT - now);
        if !left.is_zero() {
            return Ok(Next::After(left));
        }
        let (name, position) = (MULTIKUEUE.into(), "Open".into());
        copy.status.preemption_gates.retain(|state| state.name != name);
        copy.status.preemption_gates.push(PreemptionGateState {
            name,
            position,
            last_transition_time: now.stamp(),
            ..Default::default()
        });
        self.remotes[at].workload = Some(self.client(at).update_status(&copy).await?);
        Ok(Next::After(SINGLE_CLUSTER_PREEMPTION_TIMEOUT))
    }
}
