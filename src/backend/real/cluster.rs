//! The processes of one real control plane: starting them, asking how they are, and readying them for another run.

use std::{
    collections::BTreeMap,
    sync::Arc,
    time::{Duration, Instant},
};

use hyper::Method;
use serde_json::json;
use tokio::runtime::Runtime;

use super::{
    checkout::Checkout,
    client::Client,
    credentials::Credentials,
    launch::{self, CERTIFICATE_FOLDERS, Ports},
    layout::{Layout, Member},
    metrics::Metrics,
    process::{Folder, Process},
    programs::Binary,
    proxy::{OPERATORS_NAMESPACE, Proxy},
    reset::Baseline,
};
use crate::{
    events::{Qualified, Role},
    releases::Component,
};

/// How long a program may take to start, on a machine that is very busy.
pub const START_LIMIT: Duration = Duration::from_secs(180);
pub const POLL: Duration = Duration::from_millis(200);
const PROBE_LIMIT: Duration = Duration::from_secs(5);
/// A process that starts lists one kind after another, with no pause as long as this.
const LISTS_ARE_OVER: Duration = Duration::from_millis(400);

struct Running {
    process: Process,
    metrics_url: String,
    health_url: String,
}

/// Fields are dropped in this order: connections, then processes, then their folder.
pub struct Cluster {
    pub runtime: Runtime,
    pub proxy: Arc<Proxy>,
    pub layout: Layout,
    baseline: Baseline,
    credentials: Credentials,
    running: BTreeMap<Component, Running>,
    standbys: BTreeMap<Component, Running>,
    etcd: Process,
    ports: BTreeMap<Component, Ports>,
    standbys_ports: BTreeMap<Component, Ports>,
    folder: Folder,
}

impl Cluster {
    /// Starts etcd and the API server, and installs the operators' CRDs.
    pub fn new(layout: &Layout) -> Result<Self, String> {
        let folder = Folder::new().map_err(|error| format!("cannot make a temporary folder: {error}"))?;
        let etcd = folder.spawn("etcd", &layout.etcd, &launch::etcd())?;
        let credentials = Credentials::new().map_err(|error| format!("cannot make a certificate: {error}"))?;
        for place in ["."].iter().chain(&CERTIFICATE_FOLDERS) {
            folder.write(&format!("{place}/tls.crt"), &credentials.certificate)?;
            folder.write(&format!("{place}/tls.key"), &credentials.key)?;
        }
        folder.write("tokens.csv", format!("{},reconsim,reconsim,system:masters\n", credentials.admin_token))?;
        let ports = Component::VERSIONED.map(|component| Ports::free().map(|ports| (component, ports)));
        let ports: BTreeMap<_, _> = ports.into_iter().collect::<Result<_, _>>()?;
        let client = Client::new(&credentials, &format!("https://{}", ports[&Component::ApiServer].metrics.address()));
        let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(2).enable_all().build();
        let runtime = runtime.map_err(|error| format!("cannot start threads: {error}"))?;
        let proxy = runtime.block_on(Proxy::start(layout.cluster, &credentials, client));
        let proxy = proxy.map_err(|error| format!("cannot listen on 127.0.0.1: {error}"))?;
        let (layout, baseline, running) = (layout.clone(), Baseline::default(), BTreeMap::new());
        let (standbys, standbys_ports) = Default::default();
        let mut cluster = Self {
            runtime,
            proxy,
            layout,
            baseline,
            credentials,
            running,
            standbys,
            etcd,
            ports,
            standbys_ports,
            folder,
        };
        cluster.start(Component::ApiServer)?;
        cluster.await_ready(Component::ApiServer)?;
        cluster.furnish()?;
        Ok(cluster)
    }

    fn furnish(&mut self) -> Result<(), String> {
        let (client, namespace) = (&self.proxy.client, json!({"metadata": {"name": OPERATORS_NAMESPACE}}));
        let secret = json!({"metadata": {"name": "kueue-webhook-server-cert"}});
        self.runtime.block_on(async {
            client.write(Method::POST, "/api/v1/namespaces", &namespace).await?;
            client.write(Method::POST, &format!("/api/v1/namespaces/{OPERATORS_NAMESPACE}/secrets"), &secret).await
        })?;
        for member in self.layout.members.values().cloned().collect::<Vec<_>>() {
            self.install_crds(&member)?;
        }
        self.baseline = self.runtime.block_on(Baseline::take(&self.proxy))?;
        Ok(())
    }

    fn install_crds(&mut self, Member { component, checkout, .. }: &Member) -> Result<(), String> {
        let (proxy, Some(checkout)) = (self.proxy.clone(), checkout) else { return Ok(()) };
        let hook = |webhook: &_| proxy.webhooks.redirect(*component, webhook);
        for definition in self.runtime.block_on(checkout.install_crds(&proxy.client, hook))? {
            let (group, plural, version) = (&definition.group, &definition.names.plural, definition.stored_version());
            proxy.catalog.define(group, plural, version);
            // The garbage collector reads discovery as it starts, and then only every 30 s.
            self.await_that(Component::ApiServer, |cluster| {
                let found =
                    cluster.runtime.block_on(proxy.catalog.find(&proxy.client, &format!("{group}/{version}"), plural));
                found.is_ok_and(|found| found.is_some())
            })?;
        }
        Ok(())
    }

    /// Starts the controllers of a layout that this cluster serves, and waits until they are at work.
    pub fn populate(&mut self, layout: &Layout) -> Result<(), String> {
        self.layout = layout.clone();
        self.proxy.webhooks.forget();
        let controllers = Vec::from_iter(layout.members.keys().copied().filter(|it| *it != Component::ApiServer));
        controllers.iter().try_for_each(|component| self.start(*component))?;
        for &component in &controllers {
            self.await_ready(component)?;
            if self.start_standby(component)? {
                self.await_that(component, |cluster| cluster.is_standby_ready(component))?;
            }
        }
        Ok(())
    }

    /// A kubeconfig with which a manager's Kueue reaches this cluster.
    pub fn invite_manager(&self) -> String {
        self.proxy.set_connected(true);
        self.credentials.kubeconfig(&self.proxy.url, &self.proxy.admit((Component::Kueue, Role::Visitor))).to_string()
    }

    /// Kills the controllers, so that they remember nothing, and removes whatever a run has stored.
    pub fn reset(&mut self) -> Result<(), String> {
        Component::VERSIONED.into_iter().filter(|it| *it != Component::ApiServer).for_each(|it| self.stop(it));
        self.resume(Component::ApiServer)?;
        let restored = self
            .runtime
            .block_on(async { tokio::time::timeout(START_LIMIT, self.baseline.restore(&self.proxy)).await });
        restored.map_err(|_| "the cluster cannot be emptied".to_owned())?
    }

    /// Starts a leader, and returns as soon as the process exists.
    pub fn start(&mut self, component: Component) -> Result<(), String> {
        self.stop(component);
        if self.layout.members[&component].standby_lease.is_some() {
            self.end_lease(component)?;
        }
        self.proxy.webhooks.serve_from(component, self.ports[&component].webhooks.address());
        let running = self.spawn(component, Role::Leader, &self.ports[&component])?;
        self.running.insert(component, running);
        Ok(())
    }

    /// In the model a component that is started leads at once.
    fn end_lease(&self, component: Component) -> Result<(), String> {
        let shipped = self.layout.members[&component].checkout.as_ref().map(Checkout::configuration).transpose()?;
        let name = [Some(&self.layout.members[&component].config), shipped.as_ref()].into_iter().flatten();
        let name = name.filter_map(|it| it["leaderElection"]["resourceName"].as_str()).next();
        let (namespace, name) = name.map_or(("kube-system", "kube-controller-manager"), |it| (OPERATORS_NAMESPACE, it));
        let path = format!("/apis/coordination.k8s.io/v1/namespaces/{namespace}/leases/{name}");
        self.runtime.block_on(self.proxy.client.write(Method::DELETE, &path, &json!({})))
    }

    /// Starts the standby of a component whose leader is ready, if it is to have one. Returns whether it did.
    pub fn start_standby(&mut self, component: Component) -> Result<bool, String> {
        if self.layout.members[&component].standby_lease.is_none() {
            return Ok(false);
        }
        let ports = self.standbys_ports.remove(&component).map_or_else(Ports::free, Ok)?;
        let standby = self.spawn(component, Role::Standby(1), &ports)?;
        self.standbys_ports.insert(component, ports);
        self.standbys.insert(component, standby);
        Ok(true)
    }

    /// Kills a leader. Its standby serves the webhooks from now on, and is ready once it has been elected.
    pub fn fail_over(&mut self, component: Component) {
        let Some((standby, ports)) = self.standbys.remove(&component).zip(self.standbys_ports.remove(&component))
        else {
            return;
        };
        self.stop(component);
        self.proxy.promote(component);
        self.proxy.webhooks.serve_from(component, ports.webhooks.address());
        self.running.insert(component, standby);
        self.standbys_ports.extend(self.ports.insert(component, ports).map(|ports| (component, ports)));
    }

    /// The files that this writes are read only at the start, so two replicas can take turns with them.
    fn spawn(&self, component: Component, role: Role, ports: &Ports) -> Result<Running, String> {
        let member = &self.layout.members[&component];
        let kubeconfig = self.credentials.kubeconfig(&self.proxy.url, &self.proxy.admit((component, role)));
        self.folder.write(&format!("{component}.kubeconfig"), kubeconfig.to_string())?;
        let (arguments, scheme) = match &member.checkout {
            Some(checkout) => self.prepare_operator(member, checkout, ports)?,
            None if component == Component::ApiServer => {
                self.folder.write(launch::AUDIT_POLICY, launch::audit_policy())?;
                (launch::api_server(member, ports, self.layout.audit_log.as_deref()), "https")
            }
            None => (launch::controller_manager(member, ports), "https"),
        };
        let name = Qualified(self.layout.cluster, component);
        let name =
            if role == Role::Leader { name.to_string() } else { format!("{name} on port {}", ports.metrics.number) };
        Ok(Running {
            process: self.folder.spawn(&name, &member.binary, &arguments)?,
            metrics_url: format!("{scheme}://{}/metrics", ports.metrics.address()),
            health_url: format!("http://{}/readyz", ports.health.address()),
        })
    }

    fn prepare_operator(
        &self,
        member: &Member,
        checkout: &Checkout,
        ports: &Ports,
    ) -> Result<(Vec<String>, &'static str), String> {
        let (component, webhooks) = (member.component, &self.proxy.webhooks);
        let cluster = Vec::from_iter(self.layout.members.keys().copied());
        let certificates = self.folder.path.join(CERTIFICATE_FOLDERS[0]).display().to_string();
        let operator = launch::operator(member, &checkout.configuration()?, ports, &cluster, &certificates);
        self.folder.write(&format!("{component}.yaml"), operator.configuration.to_string())?;
        let hook = |webhook: &_| webhooks.redirect(component, webhook);
        self.runtime.block_on(checkout.install_webhooks(&self.proxy.client, hook, &operator.resources))?;
        Ok((operator.arguments, operator.metrics_scheme))
    }

    /// Makes the next start of a component that of another version.
    pub fn upgrade(&mut self, component: Component, version: String) -> Result<(), String> {
        let member = self.layout.upgrades[&(component, version)].clone();
        self.install_crds(&member)?;
        self.layout.members.insert(component, member);
        Ok(())
    }

    pub fn stop(&mut self, component: Component) {
        self.running.remove(&component);
        self.standbys.remove(&component);
        self.proxy.dismiss(component);
    }

    fn process(&self, component: Component) -> Result<&Process, String> {
        self.running
            .get(&component)
            .map(|running| &running.process)
            .ok_or_else(|| format!("{component} is not running"))
    }

    pub fn pause(&self, component: Component) -> Result<(), String> {
        self.standbys.get(&component).inspect(|standby| standby.process.pause());
        self.process(component).map(Process::pause)
    }

    pub fn resume(&self, component: Component) -> Result<(), String> {
        self.standbys.get(&component).inspect(|standby| standby.process.resume());
        self.process(component).map(Process::resume)
    }

    /// Fails if a process has died.
    pub fn check(&mut self) -> Result<(), String> {
        self.etcd.check()?;
        self.running.values_mut().chain(self.standbys.values_mut()).try_for_each(|running| running.process.check())
    }

    pub fn complaint(&self, component: Component, what: &str) -> String {
        self.running.get(&component).map_or_else(|| format!("{component} {what}"), |it| it.process.complaint(what))
    }

    fn probe(&self, url: &str) -> Option<String> {
        let body = self.runtime.block_on(async { tokio::time::timeout(PROBE_LIMIT, self.proxy.client.get(url)).await });
        Some(String::from_utf8_lossy(&body.ok()?.ok()??).into_owned())
    }

    /// `None` if it does not answer.
    pub fn metrics(&self, component: Component) -> Option<Metrics> {
        self.probe(&self.running.get(&component)?.metrics_url).map(|text| Metrics::read(&text))
    }

    /// Whether its caches are filled, its workers run and its webhooks answer.
    pub fn is_ready(&self, component: Component) -> bool {
        let has_listed = || self.proxy.silence(component) >= LISTS_ARE_OVER;
        match (component, self.running.get(&component)) {
            (_, None) => false,
            _ if self.layout.members[&component].standby_lease.is_some()
                && !self.metrics(component).is_some_and(|it| it.holds_lease) =>
            {
                false
            }
            (Component::ApiServer, _) => {
                self.probe("/readyz").and_then(|_| self.probe("/api/v1/namespaces/default")).is_some()
            }
            (Component::ControllerManager, _) => {
                has_listed() && self.metrics(component).is_some_and(|it| it.has_garbage_collector) && has_listed()
            }
            (_, Some(running)) => self.is_at_work(running, 1),
        }
    }

    /// Whether an operator answers, and has the workers of each of its controllers running.
    fn is_at_work(&self, operator: &Running, least_controllers: usize) -> bool {
        let started = || operator.process.log().matches("Starting workers").count();
        let controllers = || Some(Metrics::read(&self.probe(&operator.metrics_url)?).controllers);
        self.probe(&operator.health_url).is_some()
            && controllers().is_some_and(|it| (least_controllers..=started()).contains(&it))
    }

    pub fn is_standby_ready(&self, component: Component) -> bool {
        self.standbys.get(&component).is_some_and(|standby| match component {
            Component::ControllerManager => self.probe(&standby.metrics_url).is_some(),
            _ => self.is_at_work(standby, usize::from(component == Component::Kueue)),
        })
    }

    fn await_ready(&mut self, component: Component) -> Result<(), String> {
        self.await_that(component, |cluster| cluster.is_ready(component))
    }

    fn await_that(&mut self, component: Component, is_so: impl Fn(&Self) -> bool) -> Result<(), String> {
        let began = Instant::now();
        while !is_so(self) {
            self.check()?;
            if began.elapsed() > START_LIMIT {
                return Err(self.complaint(component, &format!("was not ready after {START_LIMIT:?}")));
            }
            std::thread::sleep(POLL);
        }
        Ok(())
    }

    /// What is running, by component.
    pub fn binaries(&self) -> BTreeMap<String, Binary> {
        let describe = |Member { component, binary, .. }: &Member| {
            let version = self.version(*component).unwrap_or_else(|| "of unknown version".into());
            (component.to_string(), Binary { version, path: binary.display().to_string() })
        };
        self.layout.members.values().map(describe).collect()
    }

    /// The version that a running component says it is, without a `v`.
    fn version(&self, component: Component) -> Option<String> {
        let stated = |text: &str| Some(text.split_once("\"gitVersion\":")?.1.split('"').nth(1)?.to_owned());
        let version = match component {
            Component::ApiServer => stated(&self.probe("/version")?),
            Component::ControllerManager => self.metrics(component)?.version,
            _ => stated(&self.running.get(&component)?.process.log()),
        };
        version.map(|version| version.trim_start_matches('v').to_owned())
    }
}
