//! The schemas of ProvisioningRequestConfig, and of the autoscaler's ProvisioningRequest as far as Kueue can break it.

use super::schema::Schema;
use crate::api::{ProvisioningPodSetUpdates, ProvisioningRequest, ProvisioningRequestConfig};

const MERGE_POLICIES: [&str; 2] = ["IdenticalPodTemplates", "IdenticalWorkloadSchedulingRequirements"];

pub fn config(schema: &mut Schema, _: Option<&ProvisioningRequestConfig>, new: &ProvisioningRequestConfig) {
    let spec = &new.spec;
    schema.reference("spec.provisioningClassName", spec.provisioning_class_name);
    for (name, value) in spec.parameters.iter() {
        schema.length(format_args!("spec.parameters.{name}"), value, 255);
    }
    schema.size("spec.managedResources", spec.managed_resources.len(), 0..=100);
    schema.unique("spec.managedResources", "", &spec.managed_resources, |resource| *resource);
    schema.one_of("spec.podSetMergePolicy", spec.pod_set_merge_policy, &MERGE_POLICIES);
    if let Some(updates) = &spec.pod_set_updates {
        pod_set_updates(schema, updates);
    }
    schema.required("spec.provisioningClassName", !spec.provisioning_class_name.is_empty());
    schema.has_no_rules();
}

fn pod_set_updates(schema: &mut Schema, updates: &ProvisioningPodSetUpdates) {
    let path = "spec.podSetUpdates.nodeSelector";
    schema.size(path, updates.node_selector.len(), 0..=8);
    schema.unique(path, "key", &updates.node_selector, |selector| selector.key);
    for (at, selector) in updates.node_selector.iter().enumerate() {
        schema.required(format_args!("{path}[{at}].key"), !selector.key.is_empty());
        let has_detail = !selector.value_from_provisioning_class_detail.is_empty();
        schema.required(format_args!("{path}[{at}].valueFromProvisioningClassDetail"), has_detail);
    }
}

pub fn request(schema: &mut Schema, _: Option<&ProvisioningRequest>, new: &ProvisioningRequest) {
    for (at, pods) in new.spec.pod_sets.iter().enumerate() {
        schema.minimum(format_args!("spec.podSets[{at}].count"), Some(pods.count), 1);
    }
}
