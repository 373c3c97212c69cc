//! Which component a request came from, going by its user and its agent.

use super::entry::Entry;
use crate::{events::Actor, releases::Component};

/// Each component, the program's name in its agent, and the ends of the names that its user or service account has.
const KNOWN: [(Component, &str, &[&str]); 6] = [
    (Component::Kueue, "kueue", &["kueue-controller-manager"]),
    (Component::JobSet, "jobset", &["jobset-controller-manager", "jobset-controller"]),
    (Component::MpiOperator, "mpi-operator", &["mpi-operator"]),
    (
        Component::ControllerManager,
        "kube-controller-manager",
        &["kube-controller-manager", ":job-controller", ":generic-garbage-collector", ":ttl-after-finished-controller"],
    ),
    (Component::Kubelet, "kubelet", &["kube-scheduler", "kwok-controller"]),
    (Component::ApiServer, "kube-apiserver", &["system:apiserver"]),
];

/// Whoever is no component is a user, other projects' controllers included.
pub fn component(Entry { user, agent, .. }: &Entry) -> Component {
    let program = agent.split('/').next().unwrap_or_default();
    let by_user = KNOWN.iter().find(|(it, _, ends)| user == it.name() || ends.iter().any(|end| user.ends_with(end)));
    let by_agent = || KNOWN.iter().find(|(_, known, _)| *known == program);
    match by_user.or_else(by_agent) {
        Some((component, ..)) => *component,
        None if user.starts_with("system:node:") || program == "kube-scheduler" => Component::Kubelet,
        None => Component::User,
    }
}

/// The release that an agent such as `kueue/v0.19.2 (linux/amd64) 1a2b3c` states.
pub fn release(component: Component, agent: &str) -> Option<&str> {
    let (program, rest) = agent.split_once("/v")?;
    KNOWN.iter().any(|(own, known, _)| (*own, *known) == (component, program)).then(|| rest.split(' ').next())?
}

/// Whether it is a controller that the model has. The controller manager has many others.
pub fn is_modelled(actor: Actor) -> bool {
    match actor.component {
        Component::ControllerManager => ["job", "ttl", "garbage-collector"].contains(&actor.controller),
        component => component != Component::User,
    }
}
