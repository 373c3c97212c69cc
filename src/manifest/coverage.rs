//! What a manifest may ask for that would change a real cluster's behaviour and is not modelled.

use serde_json::Value;

use super::Remark;
use crate::{
    api::{Kind, Other, QUEUE_NAME, wire},
    input::{Warning, Weight},
    kinds,
};

const TAS: &str = "topology-aware scheduling";
const DRA: &str = "dynamic resource allocation";
const MULTI_KUEUE: &str = "MultiKueue";
const CLUSTER_PROFILES: &str = "cluster profiles";
const CONCURRENT: &str = "concurrent admission";
const GANG: &str = "gang scheduling";

/// Type, field and feature.
const FIELDS: &[(&str, &str, &str)] = &[
    ("ResourceFlavorSpec", "topologyName", TAS),
    ("PodSetTopologyRequest", "required", TAS),
    ("PodSetTopologyRequest", "preferred", TAS),
    ("PodSetTopologyRequest", "unconstrained", TAS),
    ("PodSetTopologyRequest", "podSetSliceRequiredTopology", TAS),
    ("PodSetTopologyRequest", "podsetSliceRequiredTopologyConstraints", TAS),
    ("PodSetAssignment", "topologyAssignment", TAS),
    ("WorkloadStatus", "unhealthyNodes", TAS),
    ("WorkloadStatus", "clusterName", MULTI_KUEUE),
    ("WorkloadStatus", "nominatedClusterNames", MULTI_KUEUE),
    ("ClusterQueueSpec", "concurrentAdmissionPolicy", CONCURRENT),
    ("WorkloadSpec", "preemptionGates", MULTI_KUEUE),
    ("ClusterSource", "clusterProfileRef", CLUSTER_PROFILES),
    ("PodSpec", "resourceClaims", DRA),
    ("PodSpec", "schedulingGroup", GANG),
    ("PodSpec", "workloadRef", GANG),
    ("PodSpec", "activeDeadlineSeconds", "a Pod's own deadline"),
    ("PodSpec", "readinessGates", "readiness gates"),
    ("Container", "restartPolicyRules", "container restart rules"),
    ("SchedulingPolicy", "minAvailable", GANG),
    ("SchedulingPolicy", "queue", GANG),
];

/// The start of a label's or an annotation's key, and the feature.
const KEYS: &[(&str, &str)] = &[
    ("kueue.x-k8s.io/podset-required-topology", TAS),
    ("kueue.x-k8s.io/podset-preferred-topology", TAS),
    ("kueue.x-k8s.io/podset-unconstrained-topology", TAS),
    ("kueue.x-k8s.io/podset-slice-", TAS),
    ("kueue.x-k8s.io/podset-group-name", TAS),
    ("kueue.x-k8s.io/multikueue-", MULTI_KUEUE),
    ("kueue.x-k8s.io/concurrent-admission", CONCURRENT),
    ("kueue.x-k8s.io/workload-allowed-resource-flavors", CONCURRENT),
    ("kueue.x-k8s.io/safe-to-forcefully-delete", "recovery from failed nodes"),
    ("alpha.jobset.sigs.k8s.io/exclusive-topology", "exclusive placement"),
    ("leaderworkerset.sigs.k8s.io/exclusive-topology", "exclusive placement"),
];

/// The keys that users set for Kueue or for the model, and the one place where each is read, if there is only one.
const USERS_KEYS: &[(&str, Option<&str>)] = &[
    (QUEUE_NAME, None),
    ("kueue.x-k8s.io/prebuilt-workload-name", None),
    ("kueue.x-k8s.io/pod-group-name", None),
    ("kueue.x-k8s.io/priority-class", Some("labels")),
    ("kueue.x-k8s.io/max-exec-time-seconds", Some("labels")),
    ("kueue.x-k8s.io/job-min-parallelism", Some("annotations")),
    ("kueue.x-k8s.io/job-completions-equal-parallelism", Some("annotations")),
    ("kueue.x-k8s.io/elastic-job", Some("annotations")),
    ("kueue.x-k8s.io/admission-gated-by", Some("annotations")),
    ("kueue.x-k8s.io/priority-boost", Some("annotations")),
    ("kueue.x-k8s.io/pod-group-total-count", Some("annotations")),
    ("kueue.x-k8s.io/pod-group-fast-admission", Some("annotations")),
    ("kueue.x-k8s.io/pod-group-serving", Some("annotations")),
    ("kueue.x-k8s.io/pod-group-max-not-ready-count", Some("annotations")),
    ("kueue.x-k8s.io/wait-for-pods-ready", Some("annotations")),
    ("kueue.x-k8s.io/retriable-in-group", Some("annotations")),
    ("reconsim/startup", Some("annotations")),
    ("reconsim/runtime", Some("annotations")),
    ("reconsim/termination", Some("annotations")),
];

const KUEUE_PREFIX: &str = "kueue.x-k8s.io/";

/// The rest of Kueue's keys, without their prefix. Its own controllers write them.
const WRITTEN_KEYS: &str = "managed podset workload job-uid job-owner-gvk job-owner-name role-hash stopping \
    local-queue-name cluster-queue-name is-group-workload component-workload-index pod-group-pod-index \
    pod-group-pod-index-label pod-index-offset pod-suspending-parent workload-slice-name workload-slice-replacement-for";

/// Kinds that the model stores unread although they bear on batch workloads, and the feature.
const KINDS: &[(&[&str], &str)] = &[
    (&["ClusterProfile"], CLUSTER_PROFILES),
    (&["ResourceClaim", "ResourceClaimTemplate", "DeviceClass", "ResourceSlice"], DRA),
    (&["PodGroup", "Workload"], GANG),
    (&["MutatingAdmissionPolicy", "MutatingAdmissionPolicyBinding"], "mutating admission policies"),
    (&["FlowSchema", "PriorityLevelConfiguration"], "API priority and fairness"),
];

/// The ends of the API groups of policy engines, whose objects refuse or rewrite requests.
const POLICY_ENGINES: [&str; 3] = ["kyverno.io", "gatekeeper.sh", "kubewarden.io"];

/// Kinds whose controllers would run batch work, besides any whose name ends in `Job`.
const BATCH_KINDS: [&str; 5] = ["RayCluster", "RayService", "AppWrapper", "SparkApplication", "Workflow"];

fn not_modelled(feature: &str) -> String {
    let limit = match feature {
        TAS => " for this release of Kueue",
        MULTI_KUEUE => " in a dump or before Kueue 0.19",
        _ => "",
    };
    format!("asks for {feature}, which is not modelled{limit}")
}

/// Whether a warning says that of topology-aware scheduling. Only a plan knows if its release has that modelled.
pub fn concerns_topology(warning: &Warning) -> bool {
    warning.message.contains(&not_modelled(TAS))
}

/// The same for MultiKueue.
pub fn concerns_multikueue(warning: &Warning) -> bool {
    warning.message.contains(&not_modelled(MULTI_KUEUE))
}

/// Whether a value asks for nothing.
pub fn is_unset(value: &Value) -> bool {
    match value {
        Value::Null | Value::Bool(false) => true,
        Value::String(text) => text.is_empty(),
        Value::Array(items) => items.is_empty(),
        Value::Object(fields) => fields.values().all(is_unset),
        _ => false,
    }
}

/// What to say about a real field of one of the schema's types.
pub fn of_field(type_name: &str, field: &str, value: &Value) -> Option<String> {
    let feature = match (field, value.as_str()) {
        ("managedBy" | "controllerName", Some("kueue.x-k8s.io/multikueue")) => MULTI_KUEUE,
        ("restartStrategy", Some("InPlaceRestart")) => "in-place restarts",
        _ if is_unset(value) => return None,
        _ => {
            let of_jobs = kinds::ALL.iter().flat_map(|it| it.unmodelled);
            FIELDS.iter().chain(of_jobs).find(|row| (row.0, row.1) == (type_name, field))?.2
        }
    };
    Some(not_modelled(feature))
}

/// What to say about a key among the `labels` or `annotations` of an object of this kind, or of a template in it.
pub fn of_key(kind: &str, place: &str, key: &str, value: &Value) -> Option<(Weight, String)> {
    if let Some((_, feature)) = KEYS.iter().find(|(prefix, _)| key.starts_with(prefix)) {
        return (!value.is_null()).then(|| (Weight::Gap(key.into()), not_modelled(feature)));
    }
    let mistake = |message| (Weight::Mistake(key.into()), message);
    if let Some((_, only)) = USERS_KEYS.iter().find(|(known, _)| *known == key) {
        return only.filter(|only| *only != place).map(|only| mistake(format!("is read only among the {only}")));
    }
    let own_name = key.strip_prefix(KUEUE_PREFIX);
    if own_name.is_some_and(|name| WRITTEN_KEYS.split_whitespace().any(|known| known == name)) {
        return None;
    }
    if let Some(known) = USERS_KEYS.iter().map(|(known, _)| *known).find(|known| is_slip(key, known)) {
        return Some(mistake(format!("is read by nothing; did you mean {known}?")));
    }
    let is_on_job = Kind::MODELLED.iter().any(|it| it.is_work() && it.name() == kind);
    (own_name.is_some() && is_on_job && !value.is_null())
        .then(|| (Weight::Gap(key.into()), "is not a key of any modelled release of Kueue".into()))
}

/// These keys share a long prefix, so only a slip of a letter or two counts, or the right name under a wrong prefix.
fn is_slip(key: &str, known: &str) -> bool {
    let name = |key| str::rsplit(key, '/').next();
    known.len().abs_diff(key.len()) <= 2 && strsim::osa_distance(known, key) <= 2
        || key.starts_with("kueue") && known.starts_with("kueue") && name(key) == name(known)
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

/// Whether a field at any depth passes a test of its name and value.
pub fn mentions(value: &Value, test: &dyn Fn(&str, &Value) -> bool) -> bool {
    match value {
        Value::Object(fields) => fields.iter().any(|(key, it)| test(key, it) || mentions(it, test)),
        Value::Array(items) => items.iter().any(|item| mentions(item, test)),
        _ => false,
    }
}

/// A CustomResourceDefinition only describes the fields that it names.
fn has_field(object: &Other, test: &dyn Fn(&str, &Value) -> bool) -> bool {
    object.spec.kind != "CustomResourceDefinition" && object.spec.fields.iter().any(|(_, it)| mentions(it, test))
}

/// Whether its controller would create Pods, as a DaemonSet's does.
pub fn runs_pods(object: &Other) -> bool {
    has_field(object, &|name, _| name == "containers")
}

fn is_queue_label(name: &str, value: &Value) -> bool {
    name == "labels" && value[QUEUE_NAME].is_string()
}

/// Whether it or a template in it has a queue label. A selector of one does not count.
fn labels_with_queue(object: &Other) -> bool {
    object.meta.labels.contains(QUEUE_NAME) || has_field(object, &is_queue_label)
}

/// Whether a webhook configuration would have a stranger called for a modelled kind. Those of the modelled
/// components are part of the model.
fn intercepts(object: &Other) -> bool {
    fn items(list: &Value) -> impl Iterator<Item = &Value> {
        list.as_array().into_iter().flatten()
    }
    let is_modelled = |resource: &Value| {
        let name = resource.as_str().and_then(|it| it.split('/').next()).unwrap_or_default();
        name == "*" || Kind::MODELLED.iter().any(|kind| kind.plural() == name)
    };
    let is_foreign = |webhook: &&Value| {
        let service = webhook["clientConfig"]["service"]["name"].as_str().unwrap_or_default();
        !["kueue-webhook-service", "jobset-webhook-service"].iter().any(|own| service.ends_with(own))
    };
    let webhooks = object.spec.fields.get("webhooks").into_iter().flat_map(items).filter(is_foreign);
    webhooks.flat_map(|webhook| items(&webhook["rules"])).any(|rule| items(&rule["resources"]).any(is_modelled))
}

/// What to say about an object of a kind that is not modelled.
pub fn of_kind(object: &Other) -> Option<Remark> {
    let (name, api_version) = (object.spec.kind.as_str(), object.spec.api_version);
    let group = api_version.rsplit_once('/').map_or("", |(group, _)| group);
    let (gap, unknown) = (Weight::Gap(name.into()), format!("{name} ({api_version}) is not modelled"));
    // Kustomize can put a queue label on everything, and Kubernetes' own kinds that run no Pods are never queued.
    let is_data = (!group.contains('.') || group.ends_with(".k8s.io")) && !runs_pods(object) && !name.ends_with("Job");
    let (weight, message) = if name.starts_with("ValidatingAdmissionPolicy") {
        return None;
    } else if let Some((_, feature)) = KINDS.iter().find(|(kinds, _)| kinds.contains(&name)) {
        (gap, format!("{name} {}", not_modelled(feature)))
    } else if intercepts(object) || POLICY_ENGINES.iter().any(|engine| group.ends_with(engine)) {
        (gap, format!("{name} {}", not_modelled("another project's admission control")))
    } else if !is_data && labels_with_queue(object) {
        (gap, format!("{unknown}: it gets no Workload, no quota and no Pods"))
    } else if name.ends_with("Job") || BATCH_KINDS.contains(&name) {
        (gap, format!("{unknown}: nothing runs for it"))
    } else if group == "config.kueue.x-k8s.io" || name == "ConfigMap" && object.meta.name == "kueue-manager-config" {
        let advice = "put it in the `config` of the scenario's \"kueue\"";
        (Weight::Gap("Configuration".into()), format!("Kueue's Configuration is not read from a manifest; {advice}"))
    } else if group == "kueue.x-k8s.io" {
        (gap, unknown)
    } else if runs_pods(object) {
        (Weight::Plain, format!("{unknown}: nothing runs for it"))
    } else {
        (Weight::Note, format!("{name} is stored, and has no bearing on the run"))
    };
    Some(Remark { path: "kind".into(), message, weight })
}

/// What to say about a patch of an object of a kind that is not modelled.
pub fn of_other_patch(kind: &str, fragment: &Value) -> Option<Remark> {
    let message = format!("{kind} is not modelled, so its queue label gets it no Workload and no quota");
    mentions(fragment, &is_queue_label).then(|| Remark {
        path: "kind".into(),
        message,
        weight: Weight::Gap(kind.into()),
    })
}
