//! The flavor assigner's part in topology-aware scheduling: which flavors suit a pod set, and whether they have room.

use super::{
    assignment::{Assignment, FlavorAssignmentMode, Obstacle, PodSetPlan},
    snapshot::{Applicant, CacheSnapshot, PreemptionTarget},
};
use crate::{
    api::{
        ClusterQueueSpec, DomainAssignment, PodSet, ResourceGroup, Str, TopologyAssignment, TopologyRequest, Workload,
        text,
    },
    controllers::kueue::{
        tas::{Occupancy, PodSetRequest, TopologyUsage},
        workload::{UnadmittedReason, pod_requests},
    },
    releases::{KueueCore, KueueGate, KueueTas},
};

fn explicit_request(pod_set: &PodSet) -> Option<&TopologyRequest> {
    pod_set.topology_request.as_deref().filter(|request| request.is_explicit())
}

impl<'a> CacheSnapshot<'a> {
    /// `isTASOnly`, which also holds of a queue with no flavors.
    pub fn is_tas_only(&self, queue: &ClusterQueueSpec) -> bool {
        let mut flavors = queue.resource_groups.iter().flat_map(|group| &group.flavors);
        self.has(KueueGate::TopologyAwareScheduling)
            && flavors.all(|flavor| self.quota.tas().is_tas_flavor(flavor.name))
    }

    /// `checkPodSetAndFlavorMatchForTAS`.
    pub fn check_flavor_for_tas(
        &self,
        applicant: Applicant,
        pod_set: &PodSet,
        flavor: Str,
        group: &ResourceGroup,
    ) -> Result<(), Obstacle<'a>> {
        let covers_pod = || {
            pod_requests(&pod_set.template.spec, self.release).keys().any(|it| group.covered_resources.contains(&it))
        };
        let complaint = match (explicit_request(pod_set), self.quota.tas().is_tas_flavor(flavor)) {
            (None, true) if !applicant.is_tas_only => "supports only TopologyAwareScheduling",
            (Some(_), false) if self.has(KueueGate::TopologyAwareScheduling) && covers_pod() => {
                "does not support TopologyAwareScheduling"
            }
            (Some(request), true) if !self.tas.has_level(flavor, request) => "does not contain the requested level",
            _ => return Ok(()),
        };
        Err(Obstacle::Topology(flavor, complaint))
    }

    /// Finds room for an assignment whose quota is there or can be had. Lacking room it needs preemption, and lacking
    /// room even on an empty site it does not fit.
    pub fn assign_topology(&self, applicant: Applicant, assignment: &mut Assignment) {
        if !self.has(KueueGate::TopologyAwareScheduling)
            || assignment.representative_mode() == FlavorAssignmentMode::NoFit
        {
            return;
        }
        self.gather_topology_requests(applicant, assignment);
        if assignment.topology_requests.is_empty() {
            return;
        }
        let workload = &applicant.info.workload;
        if assignment.representative_mode() == FlavorAssignmentMode::Fit
            && let Err((at, reason)) = self.find_room(workload, assignment, Occupancy::Present)
        {
            assignment.pod_sets[at].obstacles.push(Obstacle::NoRoom(reason.into()));
            assignment.update_mode(at, FlavorAssignmentMode::Preempt);
        }
        if assignment.representative_mode() != FlavorAssignmentMode::Preempt
            || !workload.status.unhealthy_nodes.is_empty()
        {
            return;
        }
        // Without victims, this is also the room that the Workload keeps from the later heads of the cycle.
        match self.find_room(workload, assignment, Occupancy::Empty) {
            Ok(()) => {
                for at in Vec::from_iter(assignment.topology_requests.iter().map(|request| request.at)) {
                    assignment.update_mode(at, FlavorAssignmentMode::Preempt);
                }
            }
            Err((at, _)) => {
                assignment.pod_sets[at].no_fit_reason = Some(UnadmittedReason::TopologyPlacementFailed);
                assignment.update_mode(at, FlavorAssignmentMode::NoFit);
            }
        }
    }

    /// `updateAssignmentForTAS`: a preemptor claims the room that it will have once its victims are gone.
    pub fn place_after_preemption(
        &mut self,
        applicant: Applicant,
        assignment: &mut Assignment,
        targets: &[PreemptionTarget],
    ) {
        let workload = &applicant.info.workload;
        if !assignment.topology_requests.is_empty()
            && assignment.representative_mode() == FlavorAssignmentMode::Preempt
            && !workload.needs_second_pass()
        {
            // The victims were chosen so that there is room.
            _ = self
                .simulate_room_of(targets, |snapshot| snapshot.find_room(workload, assignment, Occupancy::Simulated));
        }
    }

    /// `WorkloadsTopologyRequests`: the pod sets that have no place yet, or one on a failed Node.
    fn gather_topology_requests(&self, applicant: Applicant, assignment: &mut Assignment) {
        let workload = &applicant.info.workload;
        for (at, (pod_set, plan)) in workload.spec.pod_sets.iter().zip(&mut assignment.pod_sets).enumerate() {
            let is_asked = applicant.is_tas_only || explicit_request(pod_set).is_some();
            if !is_asked
                || plan.resources.count == 0
                || plan.topology.as_ref().is_some_and(|it| !workload.is_unhealthy_in(it))
            {
                continue;
            }
            match self.only_tas_flavor(applicant, plan) {
                Ok(flavor) => {
                    assignment.topology_requests.push(PodSetRequest::new(
                        workload,
                        at,
                        flavor,
                        plan.resources.count,
                        self.release,
                    ));
                }
                // Older releases meet the same error, but have already cached that the Workload fits.
                Err(error) => plan
                    .obstacles
                    .extend(self.has(KueueCore::FlavorlessQueueAdmitsNothing).then_some(Obstacle::Error(error))),
            }
        }
    }

    fn only_tas_flavor(&self, applicant: Applicant, plan: &PodSetPlan) -> Result<Str, Str> {
        let mut flavors =
            Vec::from_iter(plan.choices.iter().map(|it| it.fr.flavor).filter(|it| self.tas.has_flavor(*it)));
        flavors.sort_unstable();
        flavors.dedup();
        let mut offered = applicant.spec.resource_groups.iter().flat_map(|group| &group.flavors);
        match flavors[..] {
            [only] => Ok(only),
            [] if offered.any(|flavor| self.tas.has_flavor(flavor.name)) => Err("no TAS flavor assigned".into()),
            [] => Err("workload requires Topology, but there is no TAS cache information".into()),
            _ => Err(text!(
                "more than one TAS flavor assigned: {}",
                Vec::from_iter(flavors.iter().map(|it| it.as_str())).join(", ")
            )),
        }
    }

    /// `UpdateForTASResult`, if there is room. The error is a pod set that has none, and why.
    fn find_room(
        &self,
        workload: &Workload,
        assignment: &mut Assignment,
        occupancy: Occupancy,
    ) -> Result<(), (usize, String)> {
        let requests = &assignment.topology_requests;
        let placed = self.tas.find_topology_assignments(workload, requests, occupancy, self.release);
        for (at, topology) in placed.map_err(|misfit| (misfit.at, misfit.reason))? {
            assignment.pod_sets[at].topology = Some(topology);
        }
        let usage = |request: &PodSetRequest| {
            self.net_usage(workload, request, assignment.pod_sets[request.at].topology.as_ref()?)
        };
        assignment.topology_usage = requests.iter().filter_map(usage).collect();
        Ok(())
    }

    /// `ComputeTASNetUsage`: the Pods of a pod set that the cache does not count there already.
    fn net_usage(
        &self,
        workload: &Workload,
        request: &PodSetRequest,
        placed: &TopologyAssignment,
    ) -> Option<TopologyUsage> {
        let domains = match workload.topology_assignments().find(|(assigned, _)| assigned.name == request.name) {
            None => placed.domains.clone(),
            Some(_) if !self.has(KueueTas::ReplacementClaimsRoom) => return None,
            Some((_, held)) => {
                let added = |domain: &DomainAssignment| {
                    let counted = held.domains.iter().find(|it| it.values == domain.values).map_or(0, |it| it.count);
                    (domain.count > counted)
                        .then(|| DomainAssignment { count: domain.count - counted, ..domain.clone() })
                };
                placed.domains.iter().filter_map(added).collect()
            }
        };
        Some(TopologyUsage { flavor: request.flavor, requests: request.pod.requests.clone(), domains })
    }
}
