//! The arguments and configuration that keep each program on loopback and inside the private folder.

use std::{collections::BTreeMap, path::Path};

use serde_json::{Value, json};

use super::{layout::Member, process::Port, proxy::OPERATORS_NAMESPACE};
use crate::{audit, kinds, releases::Component};

/// controller-runtime looks for its certificates in these folders under `TMPDIR`.
pub const CERTIFICATE_FOLDERS: [&str; 2] = ["k8s-webhook-server/serving-certs", "k8s-metrics-server/serving-certs"];

pub const AUDIT_POLICY: &str = "audit-policy.yaml";

/// etcd takes no credentials, so it listens on sockets in the private folder. It wants them named like an address.
const ETCD: &str = "unix://etcd:0";
const ETCD_PEER: &str = "unix://etcd-peer:0";
const CERTIFICATE: [&str; 2] = ["--tls-cert-file=tls.crt", "--tls-private-key-file=tls.key"];

/// The settings of the controller manager that a scenario can give, in lower case, with their flags.
const MANAGER_FLAGS: [(&str, &str); 12] = [
    ("leaderelection.leaseduration", "leader-elect-lease-duration"),
    ("leaderelection.renewdeadline", "leader-elect-renew-deadline"),
    ("leaderelection.retryperiod", "leader-elect-retry-period"),
    ("clientconnection.qps", "kube-api-qps"),
    ("clientconnection.burst", "kube-api-burst"),
    ("jobcontroller.concurrentjobsyncs", "concurrent-job-syncs"),
    ("garbagecollectorcontroller.concurrentgcsyncs", "concurrent-gc-syncs"),
    ("ttlafterfinishedcontroller.concurrentttlsyncs", "concurrent-ttl-after-finished-syncs"),
    ("deploymentcontroller.concurrentdeploymentsyncs", "concurrent-deployment-syncs"),
    ("replicasetcontroller.concurrentrssyncs", "concurrent-replicaset-syncs"),
    ("statefulsetcontroller.concurrentstatefulsetsyncs", "concurrent-statefulset-syncs"),
    ("resourcequotacontroller.concurrentresourcequotasyncs", "concurrent-resource-quota-syncs"),
];

/// Kubernetes' programs serve everything on the first.
pub struct Ports {
    pub metrics: Port,
    pub health: Port,
    pub webhooks: Port,
}

impl Ports {
    pub fn free() -> Result<Self, String> {
        Ok(Self { metrics: Port::free()?, health: Port::free()?, webhooks: Port::free()? })
    }
}

fn gates_flag(gates: &BTreeMap<String, bool>) -> Option<String> {
    let settings = Vec::from_iter(gates.iter().map(|(name, on)| format!("{name}={on}")));
    (!gates.is_empty()).then(|| format!("--feature-gates={}", settings.join(",")))
}

pub fn etcd() -> Vec<String> {
    vec![
        "--data-dir=etcd".into(),
        "--unsafe-no-fsync".into(),
        format!("--listen-client-urls={ETCD}"),
        format!("--advertise-client-urls={ETCD}"),
        format!("--listen-peer-urls={ETCD_PEER}"),
        format!("--initial-advertise-peer-urls={ETCD_PEER}"),
        format!("--initial-cluster=default={ETCD_PEER}"),
    ]
}

fn kubernetes(member: &Member, ports: &Ports, own: &[&str]) -> Vec<String> {
    let fixed = ["--bind-address=127.0.0.1", "--profiling=false"].iter().chain(&CERTIFICATE).chain(own);
    let port = format!("--secure-port={}", ports.metrics.number);
    fixed.map(|flag| (*flag).to_owned()).chain([port]).chain(gates_flag(&member.gates)).collect()
}

/// The policy that `reconsim audit` recommends, and the other kinds that controllers write at a level that has no data.
pub fn audit_policy() -> String {
    let others = "{level: Metadata, verbs: [create, update, patch, delete]}";
    format!("apiVersion: audit.k8s.io/v1\nkind: Policy\nrules: [{}, {others}]\n", audit::POLICY_RULE)
}

pub fn api_server(member: &Member, ports: &Ports, audit_log: Option<&Path>) -> Vec<String> {
    let own = [
        &format!("--etcd-servers={ETCD}"),
        "--advertise-address=127.0.0.1",
        "--endpoint-reconciler-type=none",
        "--service-cluster-ip-range=10.0.0.0/24",
        "--token-auth-file=tokens.csv",
        "--anonymous-auth=false",
        "--authorization-mode=AlwaysAllow",
        "--service-account-issuer=reconsim",
        "--service-account-key-file=tls.crt",
        "--service-account-signing-key-file=tls.key",
        // As in the model, there are no service accounts, and no controller that would lift the taint of a new Node.
        "--disable-admission-plugins=ServiceAccount,DefaultTolerationSeconds,TaintNodesByCondition",
        "--enable-priority-and-fairness=false",
    ];
    let auditing = audit_log.map(|path| {
        [
            format!("--audit-policy-file={AUDIT_POLICY}"),
            format!("--audit-log-path={}", path.display()),
            "--audit-log-maxsize=100000".into(),
        ]
    });
    kubernetes(member, ports, &own).into_iter().chain(auditing.into_iter().flatten()).collect()
}

pub fn controller_manager(member: &Member, ports: &Ports) -> Vec<String> {
    let on_demand = ["deployment", "replicaset", "statefulset", "resourcequota"];
    let needed = on_demand.into_iter().filter(|name| member.controllers.contains(name));
    let controllers = Vec::from_iter(["job", "garbagecollector", "ttl-after-finished"].into_iter().chain(needed));
    let own = [
        "--kubeconfig=controller-manager.kubeconfig",
        &format!("--leader-elect={}", member.standby_lease.is_some()),
        &format!("--controllers={}", controllers.join(",")),
        "--authorization-always-allow-paths=/metrics",
        "--kube-api-content-type=application/json",
    ];
    let mut arguments = kubernetes(member, ports, &own);
    manager_flags("", &member.config, &mut arguments);
    arguments
}

fn manager_flags(path: &str, value: &Value, flags: &mut Vec<String>) {
    for (name, field) in value.as_object().into_iter().flatten() {
        manager_flags(&format!("{path}.{}", name.to_lowercase()), field, flags);
    }
    let own = MANAGER_FLAGS.iter().find(|(setting, _)| path.ends_with(setting));
    let value = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
    flags.extend(own.map(|(_, flag)| format!("--{flag}={value}")));
}

/// How an operator is started.
pub struct Operator {
    pub arguments: Vec<String>,
    pub configuration: Value,
    pub metrics_scheme: &'static str,
    /// The resources of other groups whose webhooks it serves.
    pub resources: Vec<String>,
}

/// `shipped` is the checkout's own Configuration. Its list of frameworks gives way to those that the cluster has.
pub fn operator(
    member: &Member,
    shipped: &Value,
    ports: &Ports,
    cluster: &[Component],
    certificates: &str,
) -> Operator {
    let (name, is_kueue) = (member.component.name(), member.component == Component::Kueue);
    let (mut configuration, mut gates) = (shipped.clone(), member.gates.clone());
    if is_kueue {
        let frameworks = kinds::frameworks(cluster.iter().copied()).into_iter().filter(|name| *name != "pod");
        configuration["integrations"] = json!({"frameworks": Vec::from_iter(frameworks)});
        // The visibility server listens on every interface.
        gates.insert("VisibilityOnDemand".into(), false);
    }
    if member.config.is_object() {
        json_patch::merge(&mut configuration, &member.config);
    }
    let confinement = json!({
        "leaderElection": {"leaderElect": member.standby_lease.is_some(), "resourceNamespace": OPERATORS_NAMESPACE},
        "health": {"healthProbeBindAddress": ports.health.address(), "readinessEndpointName": null},
        "metrics": {"bindAddress": ports.metrics.address()},
        "pprofBindAddress": null,
        "webhook": {"host": "127.0.0.1", "port": ports.webhooks.number, "certDir": certificates},
        // With this off, Kueue reads a certificate from /etc/kueue. With it on, it makes one that nothing uses.
        "internalCertManagement": {"enable": is_kueue, "webhookServiceName": null, "webhookSecretName": null},
        "namespace": is_kueue.then_some(OPERATORS_NAMESPACE),
    });
    json_patch::merge(&mut configuration, &confinement);
    let frameworks = configuration["integrations"]["frameworks"].as_array().into_iter().flatten();
    let mut resources =
        Vec::from_iter(frameworks.filter_map(|it| Some(format!("{}s", it.as_str()?.rsplit('/').next()?))));
    // The integration of a serving kind brings the one for Pods with it, and lws has webhooks for its own Pods.
    if member.controllers.contains(&"pod") && !resources.iter().any(|it| it == "pods") {
        resources.push("pods".into());
    }
    let files = [format!("--config={name}.yaml"), format!("--kubeconfig={name}.kubeconfig")];
    // Releases that serve their metrics without TLS do so on this port.
    let metrics_scheme = if shipped["metrics"]["bindAddress"] == ":8080" { "http" } else { "https" };
    Operator {
        arguments: files.into_iter().chain(gates_flag(&gates)).collect(),
        configuration,
        metrics_scheme,
        resources,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_scenario_configures_kueue_but_cannot_take_it_off_loopback() {
        let config = json!({"health": {"healthProbeBindAddress": ":80"}, "pprofBindAddress": ":81", "clientConnection": {"qps": 5}});
        let gates = [("VisibilityOnDemand".to_owned(), true)].into();
        let member = Member {
            component: Component::Kueue,
            binary: "kueue".into(),
            checkout: None,
            gates,
            config,
            controllers: Vec::new(),
            standby_lease: None,
        };
        let (shipped, ports) = (json!({"clientConnection": {"qps": 300, "burst": 500}}), Ports::free().unwrap());
        let Operator { arguments, configuration, resources, .. } = operator(&member, &shipped, &ports, &[], "");
        assert_eq!(configuration["clientConnection"], json!({"qps": 5, "burst": 500}));
        assert_eq!(configuration["health"]["healthProbeBindAddress"], ports.health.address());
        assert_eq!(configuration.get("pprofBindAddress"), None);
        assert!(arguments.contains(&"--feature-gates=VisibilityOnDemand=false".to_owned()));
        assert_eq!(resources, ["jobs"]);
    }
}
