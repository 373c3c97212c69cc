//! Objects as the types of an older `k8s.io/api` decode them: without the fields that came later.

use serde_json::Value;

use self::NewerField::*;
use super::{Container, JobSpec, Object, PodSpec, Rest, Shared};

/// A field of a Job or a Pod, or a few that came together, which some supported release does not know.
#[derive(Clone, Copy, Debug)]
pub enum NewerField {
    SchedulingGates,
    ResourceClaims,
    Sidecars,
    BackoffLimitPerIndex,
    PodReplacementPolicy,
    SuccessPolicy,
    ManagedBy,
    ResourceClaimNames,
    ImageVolumes,
    SupplementalGroupsPolicy,
    PodLevelResources,
    SeLinuxChangePolicy,
    StopSignal,
    HostnameOverride,
    PodCertificates,
    EnvFiles,
    RestartPolicyRules,
    WorkloadRef,
    SchedulingGroup,
    EvictionResponders,
    VolumeModes,
    BindMountOptions,
    JobScheduling,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
pub struct FieldSet(u32);

impl FieldSet {
    pub fn contains(self, field: NewerField) -> bool {
        self.0 >> field as u32 & 1 == 1
    }

    pub fn is_empty(self) -> bool {
        self.0 == 0
    }
}

impl FromIterator<NewerField> for FieldSet {
    fn from_iter<I: IntoIterator<Item = NewerField>>(fields: I) -> Self {
        Self(fields.into_iter().fold(0, |bits, field| bits | 1 << field as u32))
    }
}

/// Fields that the model does not read, each with a dotted path that passes through lists.
type FieldPaths = &'static [(NewerField, &'static str)];

const POD_FIELDS: FieldPaths = &[
    (ResourceClaims, "resourceClaims"),
    (ResourceClaimNames, "resourceClaims.resourceClaimName"),
    (ResourceClaimNames, "resourceClaims.resourceClaimTemplateName"),
    (ImageVolumes, "volumes.image"),
    (HostnameOverride, "hostnameOverride"),
    (PodCertificates, "volumes.projected.sources.podCertificate"),
    (WorkloadRef, "workloadRef"),
    (SchedulingGroup, "schedulingGroup"),
    (EvictionResponders, "evictionResponders"),
    (VolumeModes, "volumes.configMap.defaultUser"),
    (VolumeModes, "volumes.emptyDir.mode"),
    (VolumeModes, "volumes.secret.defaultUser"),
];

const SECURITY_FIELDS: FieldPaths =
    &[(SupplementalGroupsPolicy, "supplementalGroupsPolicy"), (SeLinuxChangePolicy, "seLinuxChangePolicy")];

const CONTAINER_FIELDS: FieldPaths = &[
    (StopSignal, "lifecycle.stopSignal"),
    (EnvFiles, "env.valueFrom.fileKeyRef"),
    (RestartPolicyRules, "restartPolicyRules"),
    (BindMountOptions, "volumeMounts.bindMountOptions"),
];

/// The fields without the unknown ones. `None` when they have none of those.
fn without(fields: &Rest, paths: FieldPaths, unknown: FieldSet) -> Option<Rest> {
    let mut kept: Option<Rest> = None;
    for (_, path) in paths.iter().filter(|(field, _)| unknown.contains(*field)) {
        let (head, tail) = path.split_once('.').unwrap_or((path, ""));
        let Some(mut value) = kept.as_ref().unwrap_or(fields).get(head).cloned() else { continue };
        if tail.is_empty() {
            kept.get_or_insert_with(|| fields.clone()).remove(head);
        } else if remove(&mut value, tail) {
            kept.get_or_insert_with(|| fields.clone()).insert(head, value);
        }
    }
    kept
}

/// Returns whether anything was removed.
fn remove(value: &mut Value, path: &str) -> bool {
    match (value, path.split_once('.')) {
        (Value::Array(items), _) => items.iter_mut().fold(false, |removed, item| remove(item, path) | removed),
        (Value::Object(fields), None) => fields.remove(path).is_some(),
        (Value::Object(fields), Some((head, tail))) => fields.get_mut(head).is_some_and(|field| remove(field, tail)),
        _ => false,
    }
}

/// Applies an edit, but keeps the value shared if it changes nothing.
fn edit<T: Clone + PartialEq>(shared: &mut Shared<T>, change: impl FnOnce(&mut T)) {
    let mut value = T::clone(shared);
    change(&mut value);
    if value != **shared {
        *shared = value.into();
    }
}

impl Shared<PodSpec> {
    /// Drops the fields that are unknown.
    pub fn forget_fields(&mut self, unknown: FieldSet) {
        if unknown.contains(SchedulingGates) && !self.scheduling_gates.is_empty() {
            self.scheduling_gates = Default::default();
        }
        if unknown.contains(Sidecars)
            && self.init_containers.iter().any(|container| !container.restart_policy.is_empty())
        {
            self.init_containers.iter_mut().for_each(|container| container.restart_policy = Default::default());
        }
        if unknown.contains(PodLevelResources) && self.resources.is_some() {
            self.resources = None;
        }
        if let Some(known) = self.security_context.as_ref().and_then(|it| without(it, SECURITY_FIELDS, unknown)) {
            self.security_context = Some(known);
        }
        if let Some(rest) = without(&self.rest, POD_FIELDS, unknown) {
            self.rest = rest;
        }
        let known = |container: &Container| without(&container.rest, CONTAINER_FIELDS, unknown);
        if self.containers.iter().chain(&self.init_containers).any(|container| known(container).is_some()) {
            let PodSpec { containers, init_containers, .. } = &mut **self;
            for container in containers.iter_mut().chain(init_containers.iter_mut()) {
                container.rest = known(container).unwrap_or_else(|| container.rest.clone());
            }
        }
    }
}

impl Shared<JobSpec> {
    /// Drops the fields that are unknown.
    pub fn forget_fields(&mut self, unknown: FieldSet) {
        edit(self, |spec| {
            if unknown.contains(BackoffLimitPerIndex) {
                (spec.backoff_limit_per_index, spec.max_failed_indexes) = (None, None);
            }
            spec.pod_replacement_policy.take_if(|_| unknown.contains(PodReplacementPolicy));
            spec.success_policy.take_if(|_| unknown.contains(SuccessPolicy));
            spec.managed_by.take_if(|_| unknown.contains(ManagedBy));
            if unknown.contains(JobScheduling) {
                spec.rest.remove("scheduling");
            }
            spec.template.spec.forget_fields(unknown);
        });
    }
}

impl Object {
    /// Drops the fields of a Job or a Pod that are unknown.
    pub fn forget_fields(&mut self, unknown: FieldSet) {
        match self {
            // Types that have the newest field that the model reads are not searched for the rest, on every write.
            _ if !unknown.contains(PodLevelResources) => {}
            Self::Job(job) => edit(job, |job| {
                job.spec.forget_fields(unknown);
                job.status.terminating.take_if(|_| unknown.contains(PodReplacementPolicy));
                job.status.failed_indexes.take_if(|_| unknown.contains(BackoffLimitPerIndex));
            }),
            Self::Pod(pod) => edit(pod, |pod| pod.spec.forget_fields(unknown)),
            _ => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_field_inside_a_list_is_lost_only_by_types_older_than_it() {
        let env = json!([{"name": "A", "valueFrom": {"fileKeyRef": {"key": "a"}}}]);
        let spec: Shared<PodSpec> = serde_json::from_value(json!({"containers": [{"env": env}]})).unwrap();
        let [mut older, mut current] = [spec.clone(), spec.clone()];
        older.forget_fields(FieldSet::from_iter([EnvFiles]));
        current.forget_fields(FieldSet::from_iter([StopSignal]));
        assert_eq!(older.containers[0].rest.get("env"), Some(&json!([{"name": "A", "valueFrom": {}}])));
        assert!(current.same(&spec));
    }
}
