//! The Secrets that lead a manager's Kueue to the proxies of its workers, and to no other server.

use base64::{Engine, prelude::BASE64_STANDARD};
use hyper::Method;
use serde_json::json;

use super::{cluster::Cluster, proxy::OPERATORS_NAMESPACE};
use crate::{
    api::{Kind, MultiKueueCluster, Typed},
    apiserver::Body,
    input::InputError,
    manifest::Document,
    plan::{
        Plan,
        script::{Ask, Op},
    },
};

const MARK: &str = "reconsim-kubeconfig";

fn documents(plan: &Plan) -> impl Iterator<Item = &Document> {
    plan.policies.iter().chain(plan.lines.iter().flat_map(|line| line.op.documents()))
}

fn clusters(plan: &Plan) -> impl Iterator<Item = &MultiKueueCluster> {
    documents(plan).filter_map(|document| document.object.to())
}

fn is_secret(kind: Kind) -> bool {
    kind.name().eq_ignore_ascii_case("Secret")
}

/// Refuses whatever could give Kueue a kubeconfig of the scenario's own.
pub fn check(plan: &Plan) -> Result<(), InputError> {
    if clusters(plan).next().is_none() {
        return Ok(());
    }
    for Document { object, file, line, .. } in documents(plan) {
        let shares = |own: &MultiKueueCluster| {
            clusters(plan).any(|it| it.meta.name != own.meta.name && it.spec.secret() == own.spec.secret())
        };
        let message = match object.to::<MultiKueueCluster>() {
            Some(cluster) if cluster.spec.secret().is_none() => {
                "a MultiKueueCluster could lead a real program to another server, so it must name a Secret, which the run makes"
            }
            Some(cluster) if shares(cluster) => "each MultiKueueCluster needs a Secret of its own",
            None if is_secret(object.kind()) && object.meta().namespace == OPERATORS_NAMESPACE => {
                "a Secret here could lead a real program to another server; leave it out, since the run makes each worker's kubeconfig"
            }
            _ => continue,
        };
        return Err(InputError::new(file, Some(*line), message));
    }
    for line in &plan.lines {
        if let Op::Ask(Ask::Change(target, _, body), _) = &line.op
            && (is_secret(target.kind())
                || target.kind() == Kind::MultiKueueCluster && !matches!(body, Body::Delete(_)))
        {
            let message =
                format!("a change of {target} could lead a real program to another server, so it is not sent");
            return Err(plan.error(line.number, message));
        }
    }
    Ok(())
}

/// Replaces those of an earlier run.
pub fn install(plan: &Plan, manager: &Cluster, workers: &[Cluster]) -> Result<(), String> {
    let (client, path) = (&manager.proxy.client, format!("/api/v1/namespaces/{OPERATORS_NAMESPACE}/secrets"));
    manager.runtime.block_on(client.write(Method::DELETE, &format!("{path}?labelSelector={MARK}"), &json!({})))?;
    for worker in workers {
        let data = json!({"kubeconfig": BASE64_STANDARD.encode(worker.invite_manager())});
        let own = clusters(plan).filter(|cluster| cluster.meta.name == worker.layout.cluster);
        for name in std::collections::BTreeSet::from_iter(own.filter_map(|cluster| cluster.spec.secret())) {
            let secret = json!({"metadata": {"name": name, "labels": {MARK: ""}}, "data": data});
            manager.runtime.block_on(client.write(Method::POST, &path, &secret))?;
        }
    }
    Ok(())
}
