//! The Workload's webhooks. The validating one also sees every write of `/status`.

use std::fmt::Display;

use super::queue_webhooks::{validate_resource_quantity, validate_tolerations};
use crate::{
    api::{
        Admission, PRIORITY_BOOST, PodSet, REPLACEMENT_FOR, ReclaimablePods, Requirements, ResourceList, Str,
        TopologyRequest, Workload,
    },
    apiserver::{Error, FieldErrors, Reason, Review, syntax},
    controllers::kueue::{jobs::check_admission_gates, manager::NIL_DEREFERENCE},
    releases::{KueueApi, KueueGate, Release},
    runtime::View,
};

/// Stands for whichever address Go prints of a pointer.
const HEAP_ADDRESS: i64 = 0xc0_0000_0000;

pub fn default(view: &View, review: &mut Review<Workload>) -> Result<(), Error> {
    if !view.has(KueueGate::PartialAdmission) {
        review.new.spec.pod_sets.iter_mut().for_each(|pod_set| pod_set.min_count = None);
    }
    Ok(())
}

/// `ValidateWorkload` and `ValidateWorkloadUpdate`.
pub fn validate_workload(view: &View, review: &mut Review<Workload>) -> Result<(), Error> {
    let (release, old, new) = (view.release(), review.old, &*review.new);
    let lacks_admission = |workload: &Workload| workload.status.admission.is_none() && workload.is_reserved();
    let mut check = WorkloadValidator { release, new, errors: FieldErrors::default() };
    if old.is_none_or(|old| old.spec != new.spec || old.meta.annotations != new.meta.annotations) {
        check.validate_pod_sets();
        check_admission_gates(release, old.map(|old| &old.meta), &new.meta, &mut check.errors);
        check.validate_priority_boost();
    }
    if lacks_admission(new) && !release.has(KueueApi::ReservationNeedsAdmission) {
        return Err(Error::new(Reason::Internal, NIL_DEREFERENCE));
    } else if lacks_admission(new) && !old.is_some_and(lacks_admission) {
        check.errors.required("status.admission", "must be set while the QuotaReserved condition is true");
    }
    check.validate_admission();
    check.validate_reclaimable_pods(old);
    check.validate_admission_checks();
    if let Some(old) = old {
        check.validate_workload_update(old);
    }
    check.errors.into_denial()
}

struct WorkloadValidator<'a> {
    release: &'a Release,
    new: &'a Workload,
    errors: FieldErrors,
}

impl WorkloadValidator<'_> {
    fn validate_priority_boost(&mut self) {
        let boost =
            self.new.meta.annotations.get(PRIORITY_BOOST).filter(|_| self.release.has(KueueGate::PriorityBoost));
        if let Some(text) = boost.filter(|text| text.parse::<i32>().is_err()) {
            let hint = if text.is_empty() { "; use \"0\" explicitly, empty string is not allowed" } else { "" };
            let path = format_args!("metadata.annotations[{PRIORITY_BOOST}]");
            self.errors.invalid(path, text, format_args!("must be a valid signed integer{hint}"));
        }
    }

    fn is_elastic(&self) -> bool {
        self.release.has(KueueGate::ElasticJobsViaWorkloadSlices)
            && self.new.meta.annotations.value("kueue.x-k8s.io/elastic-job") == "true"
    }

    fn count_of(&self, name: Str) -> Option<i32> {
        self.new.spec.pod_sets.iter().find(|pod_set| pod_set.name == name).map(|pod_set| pod_set.count)
    }

    fn unknown_pod_set(&mut self, path: impl Display, name: Str) {
        let known: Vec<_> = self.new.spec.pod_sets.iter().map(|pod_set| pod_set.name.as_str()).collect();
        self.errors.unsupported(path, name, &known);
    }

    /// A value that Go would print as a struct is left out of the message.
    fn immutable(&mut self, path: impl Display) {
        self.errors.push(path, "Invalid value", "field is immutable");
    }

    fn validate_pod_sets(&mut self) {
        let pod_sets = &self.new.spec.pod_sets;
        for (at, PodSet { template, topology_request, .. }) in pod_sets.iter().enumerate() {
            if let Some(request) =
                topology_request.as_ref().filter(|_| self.release.has(KueueGate::TASValidateWorkloadSliceSize))
            {
                self.validate_tas_slice_size(format_args!("spec.podSets[{at}].topologyRequest"), request);
            }
            let (path, pod) = (format_args!("spec.podSets[{at}].template"), &template.spec);
            if self.release.has(KueueGate::WorkloadValidationForPodSetMetadata) {
                let (path, errors) = (format_args!("{path}.metadata"), &mut self.errors);
                syntax::check_labels(format_args!("{path}.labels"), &template.meta.labels, errors);
                syntax::check_annotations(format_args!("{path}.annotations"), &template.meta.annotations, errors);
            }
            for (field, containers) in [("initContainers", &pod.init_containers), ("containers", &pod.containers)] {
                for (at, container) in containers.iter().enumerate() {
                    self.validate_container(format_args!("{path}.spec.{field}[{at}].resources"), &container.resources);
                }
            }
            if let Some(own) = pod.resources.as_ref().filter(|_| self.release.has(KueueApi::WorkloadLimitsValidated)) {
                self.validate_container(format_args!("{path}.spec.resources"), own);
            }
        }
        let variable = pod_sets.iter().filter(|pod_set| pod_set.min_count.is_some()).count();
        if variable > 1 {
            self.errors.invalid("spec.podSets", variable, "at most one podSet can use minCount");
        }
        if variable > 0 && self.is_elastic() && self.release.has(KueueApi::ElasticMinCountRefused) {
            self.errors.invalid("spec.podSets", variable, "partial admission and elastic job cannot be used together");
        }
    }

    fn validate_tas_slice_size(&mut self, path: impl Display, request: &TopologyRequest) {
        const POSITIVE: &str = "must be greater than 0";
        let (at, errors) = (format_args!("{path}.podSetSliceSize"), &mut self.errors);
        match (request.pod_set_slice_required_topology, request.pod_set_slice_size) {
            (Some(_), None) => errors.required(at, "must be set when podSetSliceRequiredTopology is specified"),
            (Some(_), Some(size @ ..=0)) => errors.invalid(at, size, POSITIVE),
            (None, Some(_)) => errors.forbidden(at, "may not be set when podSetSliceRequiredTopology is not specified"),
            _ => {}
        }
        for (at, layer) in
            request.podset_slice_required_topology_constraints.iter().enumerate().filter(|it| it.1.size <= 0)
        {
            errors.invalid(
                format_args!("{path}.podsetSliceRequiredTopologyConstraints[{at}].size"),
                layer.size,
                POSITIVE,
            );
        }
    }

    fn validate_container(&mut self, path: impl Display, requirements: &Requirements) {
        self.validate_resource_list(format_args!("{path}.requests"), &requirements.requests);
        if self.release.has(KueueApi::WorkloadLimitsValidated) {
            self.validate_resource_list(format_args!("{path}.limits"), &requirements.limits);
        }
    }

    fn validate_resource_list(&mut self, path: impl Display, list: &ResourceList) {
        for (name, quantity) in list.iter() {
            let path = format_args!("{path}[{name}]");
            if name == "pods" {
                self.errors.invalid(path, name, "the key is reserved for internal kueue use");
            }
            if self.release.has(KueueGate::WorkloadValidateResourcesAreNonNegative) {
                validate_resource_quantity(path, *quantity, &mut self.errors);
            }
        }
    }

    fn validate_admission(&mut self) {
        let Some(admission) = self.new.status.admission.as_ref().filter(|_| self.new.is_reserved()) else { return };
        for (at, assignment) in admission.pod_set_assignments.iter().enumerate() {
            let (path, name) = (format_args!("status.admission.podSetAssignments[{at}]"), assignment.name);
            if self.count_of(name).is_none() {
                self.errors.push(format_args!("{path}.name"), format_args!("Not found: {name:?}"), "");
            }
            let count = i64::from(assignment.count.unwrap_or(0));
            for (resource, usage) in assignment.resource_usage.iter() {
                if count > 0 && usage.amount(&resource) % count != 0 {
                    let shown = if self.release.has(KueueApi::UsageRefusalGivesCount) { count } else { HEAP_ADDRESS };
                    let why = format_args!("is not a multiple of {shown}");
                    self.errors.invalid(format_args!("{path}.resourceUsage[{resource}]"), usage.to_string(), why);
                }
            }
        }
    }

    fn validate_reclaimable_pods(&mut self, old: Option<&Workload>) {
        for pods @ ReclaimablePods { name, count, .. } in &self.new.status.reclaimable_pods {
            let path = format_args!("status.reclaimablePods[{name}]");
            let is_excused = self.release.has(KueueApi::StaleReclaimableKept)
                && self.is_elastic()
                && old.is_some_and(|old| old.status.reclaimable_pods.contains(pods));
            match self.count_of(*name) {
                None => self.unknown_pod_set(format_args!("{path}.name"), *name),
                Some(most) if *count > most && !is_excused => {
                    self.errors.invalid(
                        format_args!("{path}.count"),
                        count,
                        format_args!("should be less or equal to {most}"),
                    );
                }
                Some(_) => {}
            }
        }
    }

    fn validate_admission_checks(&mut self) {
        for (at, check) in self.new.status.admission_checks.iter().enumerate() {
            for (index, update) in check.pod_set_updates.iter().enumerate() {
                let path = format_args!("status.admissionChecks[{at}].podSetUpdates[{index}]");
                if self.count_of(update.name).is_none() {
                    self.unknown_pod_set(format_args!("{path}.name"), update.name);
                }
                let errors = &mut self.errors;
                validate_tolerations(format_args!("{path}.tolerations"), &update.tolerations, errors);
                syntax::check_annotations(format_args!("{path}.annotations"), &update.annotations, errors);
                syntax::check_labels(format_args!("{path}.nodeSelector"), &update.node_selector, errors);
                syntax::check_labels(format_args!("{path}.labels"), &update.labels, errors);
            }
        }
    }

    fn validate_workload_update(&mut self, old: &Workload) {
        let (was, is) = (&old.status, &self.new.status);
        if old.spec != self.new.spec && old.is_reserved() {
            self.validate_immutable_pod_sets(&old.spec.pod_sets);
        }
        if was.reclaimable_pods != is.reclaimable_pods && old.is_reserved() && self.new.is_reserved() {
            self.validate_reclaimable_pods_update(&was.reclaimable_pods);
        }
        if let Some((was, is)) = was.admission.as_ref().zip(is.admission.as_ref()).filter(|(was, is)| was != is)
            && self.fixed_part(was) != self.fixed_part(is)
        {
            self.immutable("status.admission");
        }
        if let Some(name) =
            is.cluster_name.filter(|it| was.cluster_name.is_none() && !was.nominated_cluster_names.contains(it))
            && !(self.release.has(KueueGate::ElasticJobsViaWorkloadSlices)
                && self.new.meta.annotations.contains(REPLACEMENT_FOR))
        {
            let why = "when setting clusterName it must be one of the nominatedClusterNames";
            self.errors.invalid("status.clusterName", name, why);
        }
        for (at, was) in was.admission_checks.iter().enumerate().filter(|(_, check)| check.state == "Ready") {
            let is = is.admission_checks.iter().find(|is| is.name == was.name && is.state == "Ready");
            if is.is_some_and(|is| is.pod_set_updates != was.pod_set_updates) {
                self.immutable(format_args!("status.admissionChecks[{at}].podSetUpdates"));
            }
        }
    }

    /// A second pass may move Pods to other domains.
    fn fixed_part(&self, admission: &Admission) -> Admission {
        let mut fixed = admission.clone();
        for pod_set in
            fixed.pod_set_assignments.iter_mut().filter(|_| self.release.has(KueueGate::TopologyAwareScheduling))
        {
            (pod_set.topology_assignment, pod_set.delayed_topology_request) = (None, None);
        }
        fixed
    }

    fn validate_immutable_pod_sets(&mut self, old: &[PodSet]) {
        let new = &self.new.spec.pod_sets;
        if old.len() != new.len() || !self.release.has(KueueApi::PodSetsComparedSingly) {
            return if old != &new[..] {
                self.immutable("spec.podSets")
            };
        }
        let may_shrink = self.release.has(KueueGate::ElasticJobsViaWorkloadSlices);
        for (at, (was, is)) in old.iter().zip(new).enumerate() {
            let count = if may_shrink { is.count.max(was.count) } else { is.count };
            if *was != (PodSet { count, ..is.clone() }) {
                self.immutable(format_args!("spec.podSets.{at}"));
            }
        }
    }

    fn validate_reclaimable_pods_update(&mut self, old: &[ReclaimablePods]) {
        let status = &self.new.status;
        let may_shrink = self.release.has(KueueApi::ReclaimableShrinksWithSlice) && self.is_elastic();
        let than = if self.release.has(KueueApi::ReclaimableRefusalSpelt) { "than" } else { "then" };
        for ReclaimablePods { name, count: least, .. } in old {
            let path = format_args!("status.reclaimablePods[{name}]");
            let mut assignments = status.admission.iter().flat_map(|admission| &admission.pod_set_assignments);
            if may_shrink && assignments.any(|it| it.name == *name && it.count > self.count_of(*name).or(Some(0))) {
                continue;
            }
            match status.reclaimable_pods.iter().find(|pods| pods.name == *name) {
                None => self.errors.required(path, "cannot be removed"),
                Some(pods) if pods.count < *least => {
                    self.errors.invalid(
                        format_args!("{path}.count"),
                        pods.count,
                        format_args!("cannot be less {than} {least}"),
                    );
                }
                Some(_) => {}
            }
        }
    }
}
