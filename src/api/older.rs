//! Objects as the types of an older `k8s.io/api` decode them: without the fields that came later.

use serde_json::Value;

use super::{Container, JobSpec, Object, PodSpec, Rest, Shared};

/// Fields that the model does not read: the minor version that added each, and a dotted path that passes through lists.
type Added = &'static [(u16, &'static str)];

const POD_FIELDS: Added = &[
    (26, "resourceClaims"),
    (31, "resourceClaims.resourceClaimName"),
    (31, "resourceClaims.resourceClaimTemplateName"),
    (31, "volumes.image"),
    (34, "hostnameOverride"),
    (34, "volumes.projected.sources.podCertificate"),
    (35, "workloadRef"),
    (36, "schedulingGroup"),
    (37, "evictionResponders"),
    (37, "volumes.configMap.defaultUser"),
    (37, "volumes.emptyDir.mode"),
    (37, "volumes.secret.defaultUser"),
];

const SECURITY_FIELDS: Added = &[(31, "supplementalGroupsPolicy"), (32, "seLinuxChangePolicy")];

const CONTAINER_FIELDS: Added = &[
    (33, "lifecycle.stopSignal"),
    (34, "env.valueFrom.fileKeyRef"),
    (34, "restartPolicyRules"),
    (37, "volumeMounts.bindMountOptions"),
];

/// The fields without those added after 1.`minor`. `None` when they have none of them.
fn without(fields: &Rest, added: Added, minor: u16) -> Option<Rest> {
    let mut kept: Option<Rest> = None;
    for (_, path) in added.iter().filter(|(since, _)| *since > minor) {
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

/// The last minor release to add a field that the model reads.
const NEWEST_FIELDS: u16 = 32;

/// Applies an edit, but keeps the value shared if it changes nothing.
fn edit<T: Clone + PartialEq>(shared: &mut Shared<T>, change: impl FnOnce(&mut T)) {
    let mut value = T::clone(shared);
    change(&mut value);
    if value != **shared {
        *shared = value.into();
    }
}

impl Shared<PodSpec> {
    /// Drops the fields that Kubernetes 1.`minor` does not have.
    pub fn forget_after(&mut self, minor: u16) {
        if minor < 26 && !self.scheduling_gates.is_empty() {
            self.scheduling_gates = Default::default();
        }
        if minor < 28 && self.init_containers.iter().any(|container| !container.restart_policy.is_empty()) {
            self.init_containers.iter_mut().for_each(|container| container.restart_policy = Default::default());
        }
        if minor < 32 && self.resources.is_some() {
            self.resources = None;
        }
        if let Some(known) = self.security_context.as_ref().and_then(|it| without(it, SECURITY_FIELDS, minor)) {
            self.security_context = Some(known);
        }
        if let Some(rest) = without(&self.rest, POD_FIELDS, minor) {
            self.rest = rest;
        }
        let known = |container: &Container| without(&container.rest, CONTAINER_FIELDS, minor);
        if self.containers.iter().chain(&self.init_containers).any(|container| known(container).is_some()) {
            let PodSpec { containers, init_containers, .. } = &mut **self;
            for container in containers.iter_mut().chain(init_containers.iter_mut()) {
                container.rest = known(container).unwrap_or_else(|| container.rest.clone());
            }
        }
    }
}

impl Shared<JobSpec> {
    /// Drops the fields that Kubernetes 1.`minor` does not have.
    pub fn forget_after(&mut self, minor: u16) {
        edit(self, |spec| {
            if minor < 28 {
                (spec.backoff_limit_per_index, spec.max_failed_indexes, spec.pod_replacement_policy) =
                    (None, None, None);
            }
            if minor < 30 {
                (spec.success_policy, spec.managed_by) = (None, None);
            }
            if minor < 37 {
                spec.rest.remove("scheduling");
            }
            spec.template.spec.forget_after(minor);
        });
    }
}

impl Object {
    /// Drops the fields of a Job or a Pod that Kubernetes 1.`minor` does not have.
    pub fn forget_after(&mut self, minor: u16) {
        match self {
            _ if minor >= NEWEST_FIELDS => {}
            Self::Job(job) => edit(job, |job| {
                job.spec.forget_after(minor);
                if minor < 28 {
                    (job.status.terminating, job.status.failed_indexes) = (None, None);
                }
            }),
            Self::Pod(pod) => edit(pod, |pod| pod.spec.forget_after(minor)),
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
        older.forget_after(33);
        current.forget_after(34);
        assert_eq!(older.containers[0].rest.get("env"), Some(&json!([{"name": "A", "valueFrom": {}}])));
        assert!(current.same(&spec));
    }
}
