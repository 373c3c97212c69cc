//! `mpod.kb.io`, and the rules that `vpod.kb.io` has for Pods alone.

use super::{
    super::{
        gates,
        marks::{self, Identifier, PREBUILT_WORKLOAD},
        scope::{self, DEFAULT},
        webhook::{
            apply_default_workload_priority_class, default_local_queue_applies,
            rules::{path, validate_as_crd_name},
            topology::TemplateRules,
        },
    },
    ADMISSION_GATE, GROUP_POD_INDEX, GROUP_TOTAL_COUNT, INDEX_LABEL_NAME, MANAGED, RETRIABLE_IN_GROUP, TOPOLOGY_GATE,
    get_pod_group_name, group_total_count, is_unretriable_pod,
    role::{ROLE_HASH, get_role_hash},
};
use crate::{
    api::{KueueConfig, Namespace, POD_GROUP_NAME, Pod, QUEUE_NAME, SUSPENDING_PARENT},
    apiserver::{Error, FieldErrors, Read},
    releases::{KueueGate, KueueJobs, Release},
    runtime::View,
};

/// `PodWebhook.Default`.
pub fn default(view: &View, pod: &mut Pod) -> Result<(), Error> {
    let is_by_parent = view.has(KueueJobs::PodSuspendedByParent) && pod.meta.annotations.contains(SUSPENDING_PARENT);
    if !is_by_parent && !claim(view, pod)? {
        return Ok(());
    }
    // In newer releases a parent that suspends its Pods labels them itself.
    if !(is_by_parent && view.has(KueueJobs::TopmostAncestor)) {
        pod.meta.labels.insert(MANAGED, "true");
    }
    if !(is_by_parent && view.has(KueueGate::SkipFinalizersForPodsSuspendedByParent)) {
        pod.meta.add_finalizer(MANAGED);
    }
    gates::add(&mut pod.spec, ADMISSION_GATE);
    if view.has(KueueGate::TopologyAwareScheduling) {
        if let Some(label) = pod.meta.annotations.get(INDEX_LABEL_NAME) {
            let index = pod.meta.labels.value(label);
            pod.meta.labels.insert(GROUP_POD_INDEX, index);
        }
        if view.has(KueueJobs::PodsGatedForTopology) {
            gates::add(&mut pod.spec, TOPOLOGY_GATE);
        }
    }
    if view.has(KueueJobs::RoleHashOnEveryPod) || get_pod_group_name(pod, view.release()).is_some() {
        let role = get_role_hash(pod, view.release());
        pod.meta.annotations.insert(ROLE_HASH, role);
    }
    Ok(())
}

/// Whether a Pod is Kueue's to manage. One that could be gets the default queue and priority class first.
fn claim(view: &View, pod: &mut Pod) -> Result<bool, Error> {
    let config = view.config::<KueueConfig>();
    let namespace = view.named::<Namespace>(pod.meta.namespace).map(|it| it.meta.labels.clone()).unwrap_or_default();
    let is_selected = config.selects_namespace(&namespace)
        && config.integrations.pod_selector.matches(&pod.meta.labels)
        && config.integrations.pod_namespace_selector.as_ref().is_none_or(|selector| selector.matches(&namespace));
    if !is_selected || scope::is_child(view, &pod.meta)? {
        return Ok(false);
    }
    if default_local_queue_applies(view, &pod.meta) {
        pod.meta.labels.insert(QUEUE_NAME, DEFAULT);
    }
    apply_default_workload_priority_class(view, &mut pod.meta);
    Ok(config.manage_jobs_without_queue_name || scope::has_queue(view, &pod.meta))
}

/// `validateCommon`, and what `ValidateUpdate` adds.
pub fn validate(release: &Release, old: Option<&Pod>, pod: &Pod, errors: &mut FieldErrors) {
    if pod.meta.labels.get(MANAGED).is_some_and(|value| *value != "true") {
        errors.forbidden(path("labels", MANAGED), "managed label value can only be 'true'");
    }
    let (group, field) =
        (get_pod_group_name(pod, release), Identifier::locate(&pod.meta, POD_GROUP_NAME, release).field);
    validate_pod_group_metadata(release, pod, errors);
    if release.has(KueueGate::TopologyAwareScheduling) {
        TemplateRules { path: "metadata", annotations: &pod.meta.annotations, release }.validate_request(errors);
    }
    if let Some((group, prebuilt)) = group.zip(marks::prebuilt_workload_name_for(&pod.meta, release))
        && group != prebuilt
        && release.has(KueueJobs::PrebuiltPods)
    {
        let at = path(Identifier::locate(&pod.meta, PREBUILT_WORKLOAD, release).field, PREBUILT_WORKLOAD);
        errors.invalid(at, prebuilt, "prebuilt workload and pod group should be equal");
    }
    let Some(old) = old else { return };
    if group.is_some() && is_unretriable_pod(old) && !is_unretriable_pod(pod) {
        errors.forbidden(
            path("annotations", RETRIABLE_IN_GROUP),
            "unretriable pod group can't be converted to retriable",
        );
    }
    let was = get_pod_group_name(old, release);
    if was != group && (was.is_some() || !release.has(KueueJobs::PodMayJoinGroup)) {
        errors.immutable(path(field, POD_GROUP_NAME), group.unwrap_or_default());
    }
}

fn validate_pod_group_metadata(release: &Release, pod: &Pod, errors: &mut FieldErrors) {
    let Identifier { field, entries } = Identifier::locate(&pod.meta, POD_GROUP_NAME, release);
    let is_member = get_pod_group_name(pod, release).is_some();
    if is_member {
        validate_as_crd_name(field, entries, POD_GROUP_NAME, errors);
    }
    let both = || {
        let noun = field.trim_end_matches('s');
        format!("both the '{GROUP_TOTAL_COUNT}' annotation and the '{POD_GROUP_NAME}' {noun} should be set")
    };
    match (is_member, pod.meta.annotations.get(GROUP_TOTAL_COUNT)) {
        (false, None) => {}
        (false, Some(_)) => errors.required(path(field, POD_GROUP_NAME), both()),
        (true, None) => errors.required(path("annotations", GROUP_TOTAL_COUNT), both()),
        (true, Some(text)) => {
            if let Err(why) = group_total_count(pod) {
                errors.invalid(path("annotations", GROUP_TOTAL_COUNT), text, why);
            }
        }
    }
}
