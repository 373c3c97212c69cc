//! The CRD defaults and rules of MultiKueue's kinds, and of the fields that it has in a Workload's status.

use super::schema::Schema;
use crate::{
    api::{MultiKueueCluster, MultiKueueConfig, WorkloadStatus},
    releases::Release,
};

const MOST_CLUSTERS: usize = 20;
const LONGEST_NAME: usize = 256;

pub fn default_cluster(_: &Release, cluster: &mut MultiKueueCluster) {
    if cluster.spec.cluster_source.kube_config.as_ref().is_some_and(|it| it.location_type.is_empty()) {
        cluster.spec.cluster_source.kube_config.iter_mut().for_each(|it| it.location_type = "Secret".into());
    }
}

pub fn cluster(schema: &mut Schema, _: Option<&MultiKueueCluster>, new: &MultiKueueCluster) {
    let source = &new.spec.cluster_source;
    if let Some(config) = &source.kube_config {
        let path = "spec.clusterSource.kubeConfig";
        schema.required(format_args!("{path}.location"), !config.location.is_empty());
        schema.length(format_args!("{path}.location"), &config.location, LONGEST_NAME);
        schema.one_of(format_args!("{path}.locationType"), config.location_type, &["Secret", "Path"]);
    }
    let has_one = source.kube_config.is_some() != source.rest.get("clusterProfileRef").is_some();
    let message = "exactly one of the fields in [kubeConfig clusterProfileRef] must be set";
    schema.rule("spec.clusterSource", "object", has_one, message);
    schema.conditions(&new.status.conditions);
}

pub fn config(schema: &mut Schema, _: Option<&MultiKueueConfig>, new: &MultiKueueConfig) {
    let clusters = &new.spec.clusters;
    schema.size("spec.clusters", clusters.len(), 1..=MOST_CLUSTERS);
    let is_unique = clusters.iter().enumerate().all(|(at, name)| !clusters[..at].contains(name));
    schema.rule("spec.clusters", "array", is_unique, "must be unique");
}

pub fn workload_status(schema: &mut Schema, was: &WorkloadStatus, is: &WorkloadStatus) {
    schema.size("status.nominatedClusterNames", is.nominated_cluster_names.len(), 0..=MOST_CLUSTERS);
    if let Some(name) = is.cluster_name {
        schema.length("status.clusterName", &name, LONGEST_NAME);
        schema.rule(
            "status",
            "object",
            was.cluster_name.is_none_or(|it| it == name),
            "clusterName is immutable once set",
        );
        let message = "clusterName and nominatedClusterNames are mutually exclusive";
        schema.rule("status", "object", is.nominated_cluster_names.is_empty(), message);
    }
}
