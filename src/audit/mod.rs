//! Reads Kubernetes audit logs into the events that any run has.
//!
//! A first pass keeps the requests that matter in a temporary file, and puts them in the order in which they took
//! effect. They can then be gone through any number of times, with only the stored objects in memory.

mod bodies;
mod clients;
mod entry;
mod gke;
mod log;
mod order;
mod scan;
mod tracker;

pub use self::{
    clients::is_modelled,
    log::{AuditLog, Census, is_log},
    tracker::Tracker,
};

/// The rule of an audit policy that gives all the evidence that a log can hold.
pub const POLICY_RULE: &str = "{level: RequestResponse, verbs: [create, update, patch, delete, deletecollection], \
    resources: [{group: \"\", resources: [pods, pods/*, namespaces, limitranges]}, {group: batch}, \
    {group: scheduling.k8s.io}, {group: kueue.x-k8s.io}, {group: jobset.x-k8s.io}, {group: kubeflow.org}]}";
