//! The cluster autoscaler's ProvisioningRequest, and Kueue's configuration for making them.

use super::{AdmissionCheck, Conditions, Key, Kind, Labels, List, ProvisioningRequest, Str};

/// The `controllerName` of an AdmissionCheck that Kueue itself answers, by asking the autoscaler.
pub const PROVISIONING_CONTROLLER: &str = "kueue.x-k8s.io/provisioning-request";
/// The annotations of a job with this prefix become parameters of its requests.
pub const PROVISIONING_PARAMETER: &str = "provreq.kueue.x-k8s.io/";
/// The annotation by which a Pod names the request whose capacity it uses.
pub const CONSUMED_REQUEST: &str = "autoscaling.x-k8s.io/consume-provisioning-request";

record! {
    pub struct ProvisioningRequestConfigSpec {
        provisioning_class_name: Str,
        parameters: Labels,
        managed_resources: List<Str>,
        retry_strategy: RetryStrategy,
        pod_set_updates: Option<ProvisioningPodSetUpdates>,
        pod_set_merge_policy: Str,
    }

    pub struct RetryStrategy {
        backoff_limit_count: Option<i32>,
        backoff_base_seconds: Option<i32>,
        backoff_max_seconds: Option<i32>,
    }

    pub struct ProvisioningPodSetUpdates {
        node_selector: List<SelectorFromDetail>,
    }

    pub struct SelectorFromDetail {
        key: Str,
        value_from_provisioning_class_detail: Str,
    }

    pub struct ProvisioningRequestSpec {
        pod_sets: List<RequestedPods>,
        provisioning_class_name: Str,
        parameters: Labels,
    }

    pub struct RequestedPods {
        pod_template_ref: PodTemplateReference,
    } always {
        count: i32,
    }

    pub struct PodTemplateReference {
        name: Str,
    }

    pub struct ProvisioningRequestStatus {
        conditions: Conditions,
        provisioning_class_details: Labels,
    }
}

/// The CRD's defaults apply to a field that is not set.
impl RetryStrategy {
    pub fn limit(&self) -> i32 {
        self.backoff_limit_count.unwrap_or(3)
    }

    pub fn base_seconds(&self) -> i32 {
        self.backoff_base_seconds.unwrap_or(60)
    }

    pub fn max_seconds(&self) -> i32 {
        self.backoff_max_seconds.unwrap_or(1800)
    }
}

impl AdmissionCheck {
    pub fn is_provisioning(&self) -> bool {
        self.spec.controller_name == PROVISIONING_CONTROLLER
    }

    /// The ProvisioningRequestConfig that its parameters name, if it is such a check and they name one.
    pub fn provisioning_config(&self) -> Option<Key> {
        let (kind, named) = (Kind::ProvisioningRequestConfig, self.spec.parameters.as_ref()?);
        let is_config = named.api_group == kind.group() && named.kind == kind.name() && !named.name.is_empty();
        (self.is_provisioning() && is_config).then(|| Key::cluster(kind, named.name))
    }
}

impl ProvisioningRequest {
    /// The number at the end of its name, where Kueue counts its attempts from 1.
    pub fn attempt(&self) -> Option<i32> {
        self.meta.name.rsplit_once('-')?.1.parse().ok()
    }
}

impl RequestedPods {
    /// A PodTemplate is stored like any kind that is not modelled, with the template in its field `template`.
    pub fn template_key(&self, namespace: Str) -> Key {
        Key::new(Kind::Other("PodTemplate".into()), namespace, self.pod_template_ref.name)
    }
}
