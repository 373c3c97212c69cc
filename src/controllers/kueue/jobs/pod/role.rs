//! A Pod's role in its group: a hash of what bears on its scheduling.

use serde::Serialize;
use serde_json::Value;
use sha2::{Digest, Sha256};

use crate::{
    api::{Affinity, Container, Labels, Pod, PodSpec, ResourceList, Str, Toleration, text},
    releases::{KueueJobs, Release},
};

pub const ROLE_HASH: &str = "kueue.x-k8s.io/role-hash";

/// `SpecShape`. Pod sets are sorted by the hash, so the JSON is Go's to the byte: keys in order, and null for nil.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct SpecShape<'a> {
    affinity: Option<&'a Affinity>,
    containers: Option<Vec<ContainerShape<'a>>>,
    init_containers: Option<Vec<ContainerShape<'a>>>,
    node_selector: Option<&'a Labels>,
    overhead: Option<&'a ResourceList>,
    priority: Option<i32>,
    resource_claims: Option<&'a Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    resources: Option<Option<&'a ResourceList>>,
    runtime_class_name: Option<&'a Str>,
    tolerations: Option<&'a Vec<Toleration>>,
    topology_spread_constraints: Option<&'a Value>,
}

#[derive(Serialize)]
struct ContainerShape<'a> {
    ports: Option<&'a Value>,
    resources: RequestsShape<'a>,
}

#[derive(Serialize)]
struct RequestsShape<'a> {
    requests: Option<&'a ResourceList>,
}

pub fn get_role_hash(pod: &Pod, release: &Release) -> Str {
    pod.meta.annotations.get(ROLE_HASH).copied().unwrap_or_else(|| generate_role_hash(&pod.spec, release))
}

pub fn spec_shape(spec: &PodSpec, release: &Release) -> Value {
    serde_json::json!(shape(spec, release))
}

fn shape<'a>(spec: &'a PodSpec, release: &Release) -> SpecShape<'a> {
    let own_resources = spec.resources.as_ref().filter(|_| release.has(KueueJobs::RoleHashCoversPodResources));
    SpecShape {
        affinity: spec.affinity.as_deref(),
        containers: containers(&spec.containers),
        init_containers: containers(&spec.init_containers),
        node_selector: unless_empty(&spec.node_selector),
        overhead: unless_empty(&spec.overhead),
        priority: spec.priority,
        resource_claims: spec.rest.get("resourceClaims"),
        resources: own_resources.map(|resources| unless_empty(&resources.requests)),
        runtime_class_name: unless_empty(&spec.runtime_class_name),
        tolerations: unless_empty(&*spec.tolerations),
        topology_spread_constraints: spec.rest.get("topologySpreadConstraints"),
    }
}

pub fn generate_role_hash(spec: &PodSpec, release: &Release) -> Str {
    let json = serde_json::to_string(&shape(spec, release)).expect("the shape has only text for keys");
    let sum = Sha256::digest(format!(r#"{{"spec":{json}}}"#));
    text!("{:08x}", u32::from_be_bytes([sum[0], sum[1], sum[2], sum[3]]))
}

fn containers(containers: &[Container]) -> Option<Vec<ContainerShape<'_>>> {
    let shapes = containers.iter().map(|container| ContainerShape {
        ports: container.rest.get("ports"),
        resources: RequestsShape { requests: unless_empty(&container.resources.requests) },
    });
    (!containers.is_empty()).then(|| shapes.collect())
}

fn unless_empty<T: Default + PartialEq>(value: &T) -> Option<&T> {
    (*value != T::default()).then_some(value)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::releases::{Component, Version};

    #[test]
    fn a_role_hash_equals_the_one_that_real_kueue_gives() {
        let spec = json!({"priority": 0, "containers": [{"name": "main", "resources": {"requests": {"cpu": "1"}}}]});
        let release = Release::new(Component::Kueue, Version::new(0, 19, 2));
        assert_eq!(generate_role_hash(&serde_json::from_value(spec).unwrap(), &release), "4576969b");
    }
}
