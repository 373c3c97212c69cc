//! What a manifest may ask for that would change a real cluster's behaviour and is not modelled.

use serde_json::Value;

use super::Remark;
use crate::api::{Kind, Other, QUEUE_NAME, wire};

const TAS: &str = "topology-aware scheduling";
const DRA: &str = "dynamic resource allocation";
const MULTI_KUEUE: &str = "MultiKueue";
const PROVISIONING: &str = "provisioning requests";
const CONCURRENT: &str = "concurrent admission";
const ADMISSION_FAIRNESS: &str = "admission fair sharing";
const PLACEMENT: &str = "placement of Pods on nodes";
const GANG: &str = "gang scheduling";

/// Type, field and feature.
const FIELDS: [(&str, &str, &str); 17] = [
    ("ResourceFlavorSpec", "topologyName", TAS),
    ("PodSetTopologyRequest", "required", TAS),
    ("PodSetTopologyRequest", "preferred", TAS),
    ("PodSetTopologyRequest", "unconstrained", TAS),
    ("PodSetTopologyRequest", "podSetSliceRequiredTopology", TAS),
    ("ClusterQueueSpec", "admissionScope", ADMISSION_FAIRNESS),
    ("LocalQueueSpec", "fairSharing", ADMISSION_FAIRNESS),
    ("ClusterQueueSpec", "concurrentAdmissionPolicy", CONCURRENT),
    ("WorkloadSpec", "preemptionGates", "preemption gates"),
    ("PodSpec", "resourceClaims", DRA),
    ("PodSpec", "schedulingGroup", GANG),
    ("PodSpec", "activeDeadlineSeconds", "a Pod's own deadline"),
    ("PodSpec", "readinessGates", "readiness gates"),
    ("Container", "restartPolicyRules", "container restart rules"),
    ("RuntimeClass", "scheduling", "a RuntimeClass's node selector and tolerations"),
    ("SchedulingPolicy", "minAvailable", GANG),
    ("SchedulingPolicy", "queue", GANG),
];

/// The start of a label's or an annotation's key, and the feature.
const KEYS: [(&str, &str); 12] = [
    ("kueue.x-k8s.io/podset-required-topology", TAS),
    ("kueue.x-k8s.io/podset-preferred-topology", TAS),
    ("kueue.x-k8s.io/podset-unconstrained-topology", TAS),
    ("kueue.x-k8s.io/podset-slice-", TAS),
    ("kueue.x-k8s.io/podset-group-name", TAS),
    ("kueue.x-k8s.io/multikueue-", MULTI_KUEUE),
    ("kueue.x-k8s.io/concurrent-admission", CONCURRENT),
    ("kueue.x-k8s.io/workload-allowed-resource-flavors", CONCURRENT),
    ("kueue.x-k8s.io/priority-boost", "priority boosts"),
    ("kueue.x-k8s.io/safe-to-forcefully-delete", "recovery from failed nodes"),
    ("provreq.kueue.x-k8s.io/", PROVISIONING),
    ("alpha.jobset.sigs.k8s.io/exclusive-topology", "exclusive placement"),
];

/// The keys that users set for Kueue, and the one place where it reads each, if there is only one.
const KUEUE_KEYS: [(&str, Option<&str>); 13] = [
    (QUEUE_NAME, None),
    ("kueue.x-k8s.io/prebuilt-workload-name", None),
    ("kueue.x-k8s.io/pod-group-name", None),
    ("kueue.x-k8s.io/priority-class", Some("labels")),
    ("kueue.x-k8s.io/max-exec-time-seconds", Some("labels")),
    ("kueue.x-k8s.io/job-min-parallelism", Some("annotations")),
    ("kueue.x-k8s.io/job-completions-equal-parallelism", Some("annotations")),
    ("kueue.x-k8s.io/elastic-job", Some("annotations")),
    ("kueue.x-k8s.io/admission-gated-by", Some("annotations")),
    ("kueue.x-k8s.io/pod-group-total-count", Some("annotations")),
    ("kueue.x-k8s.io/pod-group-fast-admission", Some("annotations")),
    ("kueue.x-k8s.io/pod-group-serving", Some("annotations")),
    ("kueue.x-k8s.io/retriable-in-group", Some("annotations")),
];

/// Kinds that the model stores unread although they bear on batch workloads, and the feature.
const KINDS: [(&[&str], &str); 10] = [
    (&["Topology"], TAS),
    (&["MultiKueueConfig", "MultiKueueCluster", "ClusterProfile"], MULTI_KUEUE),
    (&["ProvisioningRequestConfig", "ProvisioningRequest"], PROVISIONING),
    (&["ResourceClaim", "ResourceClaimTemplate", "DeviceClass", "ResourceSlice"], DRA),
    (&["ResourceQuota"], "a namespace's ResourceQuota"),
    (&["Node", "PodDisruptionBudget"], PLACEMENT),
    (&["PodGroup", "Workload"], GANG),
    (&["MutatingWebhookConfiguration", "ValidatingWebhookConfiguration"], "other projects' webhooks"),
    (&["MutatingAdmissionPolicy", "MutatingAdmissionPolicyBinding"], "mutating admission policies"),
    (&["FlowSchema", "PriorityLevelConfiguration"], "API priority and fairness"),
];

/// Kinds whose controllers would create Pods or Jobs, besides any whose name ends in `Job`.
const POD_OWNERS: [&str; 10] = [
    "Deployment",
    "StatefulSet",
    "DaemonSet",
    "ReplicaSet",
    "ReplicationController",
    "RayCluster",
    "RayService",
    "LeaderWorkerSet",
    "AppWrapper",
    "SparkApplication",
];

fn not_modelled(feature: &str) -> String {
    format!("asks for {feature}, which is not modelled")
}

/// What to say about a real field of one of the schema's types.
pub fn of_field(type_name: &str, field: &str, value: &Value) -> Option<String> {
    let feature = match (field, value.as_str()) {
        _ if value.is_null() || value.as_array().is_some_and(Vec::is_empty) => return None,
        ("managedBy" | "controllerName", Some("kueue.x-k8s.io/multikueue")) => MULTI_KUEUE,
        ("controllerName", Some("kueue.x-k8s.io/provisioning-request")) => PROVISIONING,
        ("restartStrategy", Some("InPlaceRestart")) => "in-place restarts",
        _ => FIELDS.iter().find(|row| (row.0, row.1) == (type_name, field))?.2,
    };
    Some(not_modelled(feature))
}

/// What to say about a key among an object's `labels` or `annotations`.
pub fn of_key(place: &str, key: &str) -> Option<String> {
    if let Some((_, feature)) = KEYS.iter().find(|(prefix, _)| key.starts_with(prefix)) {
        return Some(not_modelled(feature));
    }
    match KUEUE_KEYS.iter().find(|(known, _)| *known == key) {
        Some((_, only)) => only.filter(|only| *only != place).map(|only| format!("is read only among the {only}")),
        None => {
            // These keys share a long prefix, so only a slip of a letter or two counts.
            let is_slip = |known: &&str| known.len().abs_diff(key.len()) <= 2 && strsim::osa_distance(known, key) <= 2;
            let known = KUEUE_KEYS.iter().map(|(known, _)| *known).find(is_slip)?;
            Some(format!("means nothing to Kueue; did you mean {known}?"))
        }
    }
}

/// Refuses an object that was surely meant to be of a modelled kind, as a real API server would.
pub fn misnamed(object: &Other) -> Option<wire::DecodeError> {
    let (api_version, name) = (object.spec.api_version, object.spec.kind);
    let group = api_version.rsplit_once('/').map_or("", |(group, _)| group);
    let is_slip = |a: &str, b: &str| strsim::osa_distance(&a.to_lowercase(), &b.to_lowercase()) <= b.len() / 5;
    let kind = *Kind::MODELLED
        .iter()
        .find(|kind| is_slip(&name, kind.name()) && (is_slip(group, kind.group()) || group.is_empty()))?;
    // The training operator has a kind of the same name in this version.
    if api_version == "kubeflow.org/v1" {
        return None;
    }
    let (path, message) = if name == kind.name() {
        ("apiVersion", format!("{name} is not in {api_version}, but in {}", kind.versions().join(" or ")))
    } else {
        ("kind", format!("there is no kind {name}; did you mean {}?", kind.name()))
    };
    Some(wire::DecodeError { path: path.into(), message })
}

/// What to say about an object of a kind that is not modelled.
pub fn of_kind(object: &Other) -> Option<Remark> {
    let (name, api_version) = (object.spec.kind.as_str(), object.spec.api_version);
    let message = if name.starts_with("ValidatingAdmissionPolicy") {
        return None;
    } else if let Some((_, feature)) = KINDS.iter().find(|(kinds, _)| kinds.contains(&name)) {
        format!("{name} {}", not_modelled(feature))
    } else if object.meta.labels.contains(QUEUE_NAME) {
        format!("{name} ({api_version}) is not modelled: it gets no Workload, no quota and no Pods")
    } else if name.ends_with("Job") || POD_OWNERS.contains(&name) {
        format!("{name} ({api_version}) is not modelled: nothing runs for it")
    } else if api_version.starts_with("config.kueue.x-k8s.io/") || object.meta.name == "kueue-manager-config" {
        "Kueue's Configuration is not read from a manifest; put it in the `config` of the scenario's \"kueue\"".into()
    } else if api_version.starts_with("kueue.x-k8s.io/") {
        format!("{name} ({api_version}) is not modelled")
    } else {
        return Some(Remark {
            is_note: true,
            ..Remark::warning("kind", format!("{name} is stored, and has no bearing on the run"))
        });
    };
    Some(Remark::warning("kind", message))
}
