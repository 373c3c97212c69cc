//! Works out which components a cluster has, and their releases, from its objects or from its audit log.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use crate::{
    api::{Kind, Object, QUEUE_NAME, Str, Typed, wire},
    audit::Census,
    kinds,
    manifest::Document,
    releases::{Component, Release, Version},
    scenario::Settings,
};

/// The newest branch that the recordings cover.
const RECORDED_KUBERNETES: Version = Version::new(1, 34, Version::BRANCH);
const KUBERNETES: [Component; 2] = [Component::ApiServer, Component::ControllerManager];

/// The `cluster` of a scenario.
#[derive(Clone, Default)]
pub struct Stack {
    components: BTreeSet<Component>,
    /// The releases that an image, a Node or an agent states.
    stated: BTreeMap<Component, Version>,
    /// The kinds that occur, each with the API versions that it is written in.
    kinds: BTreeSet<(Kind, Str)>,
    /// Kueue's Configuration.
    pub configuration: Option<Value>,
}

impl Stack {
    pub fn of_objects(documents: &[&Document], configuration: Option<Value>) -> Self {
        let objects = || documents.iter().map(|document| &document.object);
        let is_queued = |object: &Object| object.meta().labels.contains(QUEUE_NAME);
        let mut stack = Self::of_kinds(documents.iter().map(|it| (it.object.kind(), it.api_version)));
        stack.components.extend((configuration.is_some() || objects().any(is_queued)).then_some(Component::Kueue));
        objects().for_each(|object| stack.read_releases(object));
        let has_own_pods = objects().any(|it| {
            it.kind() == Kind::Pod
                && is_queued(it)
                && it.meta().controller_key().is_none_or(|owner| !owner.kind.is_batch_job())
        });
        let mut frameworks = kinds::frameworks(stack.components.iter().copied());
        let is_built_in = |it: &&kinds::Description| it.kind.is_serving() && !it.kind.is_custom();
        let has_any = |it: &&kinds::Description| objects().any(|object| object.kind() == it.kind && is_queued(object));
        frameworks.extend(kinds::ALL.iter().filter(is_built_in).filter(has_any).filter_map(|it| it.framework));
        stack.configuration =
            configuration.or(has_own_pods.then(|| json!({"integrations": {"frameworks": frameworks}})));
        stack
    }

    pub fn of_log(census: &Census) -> Self {
        Self::default().with_log(census)
    }

    pub fn with_log(mut self, census: &Census) -> Self {
        let Self { components, kinds, .. } =
            Self::of_kinds(census.kinds.iter().map(|(kind, version)| (*kind, *version)));
        self.components.extend(components);
        self.kinds.extend(kinds);
        for (component, release) in census.components.iter().filter(|(it, _)| Component::VERSIONED.contains(it)) {
            self.components.insert(*component);
            self.state(*component, release);
        }
        self
    }

    fn of_kinds(kinds: impl Iterator<Item = (Kind, Str)>) -> Self {
        let kinds = BTreeSet::from_iter(kinds);
        let components = kinds.iter().filter_map(|(kind, _)| kind.served_by()).chain(KUBERNETES).collect();
        Self { components, kinds, ..Self::default() }
    }

    fn read_releases(&mut self, object: &Object) {
        let encoded = || wire::encode(object, "");
        let images = match object {
            Object::Pod(pod) => Vec::from_iter(pod.spec.containers.iter().map(|it| it.image.to_string())),
            Object::Deployment(it) => {
                Vec::from_iter(it.spec.template.spec.containers.iter().map(|it| it.image.to_string()))
            }
            _ if object.kind().name() == "Node" && !self.stated.contains_key(&Component::ApiServer) => Vec::from_iter(
                encoded()["status"]["nodeInfo"]["kubeletVersion"].as_str().map(|it| format!("apiserver:{it}")),
            ),
            _ => Vec::new(),
        };
        for (program, tag) in images.iter().filter_map(|image| image.rsplit('/').next()?.split_once(':')) {
            program.trim_start_matches("kube-").parse().into_iter().for_each(|component| self.state(component, tag));
        }
    }

    /// Takes in a text such as `v1.33.5-gke.1`. A patch release that the table lacks counts as the last of its branch.
    fn state(&mut self, component: Component, text: &str) {
        let numbers = text.trim_start_matches('v').split(['-', '+', '@']).next().unwrap_or_default();
        let branch = numbers.rsplit_once('.').map_or("", |(branch, _)| branch);
        if let Ok(version) = component.version(numbers).or_else(|_| component.version(branch)) {
            let alike = if KUBERNETES.contains(&component) { &KUBERNETES[..] } else { &[component] };
            self.stated.extend(alike.iter().map(|component| (*component, version)));
        }
    }

    pub fn has(&self, component: Component) -> bool {
        self.components.contains(&component)
    }

    /// A sentence on the releases that neither the input nor the settings state, if there are any.
    pub fn assumption(&self, settings: &Settings) -> Option<String> {
        let is_open = |it: &&Component| !self.stated.contains_key(it) && !settings.set.contains_key(it.name());
        let open =
            Vec::from_iter(self.components.iter().filter(is_open).map(|it| format!("{it}={}", self.version(*it))));
        (!open.is_empty()).then(|| format!("The releases {} are guessed. --set gives the real ones.", open.join(", ")))
    }

    fn version(&self, component: Component) -> Version {
        match (self.stated.get(&component), component) {
            (Some(version), _) => *version,
            (_, Component::ApiServer | Component::ControllerManager) => RECORDED_KUBERNETES,
            (_, Component::JobSet) if self.kinds.iter().any(|(_, it)| *it == "jobset.x-k8s.io/v1alpha1") => {
                Version::JOBSET_ALPHA
            }
            (_, Component::Kueue) => self.serving().unwrap_or(component.newest()),
            _ => component.newest(),
        }
    }

    /// The newest release of Kueue that serves every API version that occurs.
    fn serving(&self) -> Option<Version> {
        let written = || self.kinds.iter().filter(|(kind, _)| kind.served_by() == Some(Component::Kueue));
        // Kueue makes Workloads, and kubectl shows them, in the newest version that it serves.
        let is_served = |release: &Release, (kind, version): &(Kind, Str)| match release.served_versions(*kind) {
            [newest, ..] if *kind == Kind::Workload && self.kinds.iter().filter(|it| it.0 == *kind).count() == 1 => {
                version == newest
            }
            served => served.contains(&version.as_str()),
        };
        Component::Kueue.releases().into_iter().rev().find(|version| {
            let release = Release::new(Component::Kueue, *version);
            written().all(|it| is_served(&release, it))
        })
    }

    /// The entries of `cluster`, one to a line.
    pub fn to_ron(&self) -> String {
        let member = |&component: &Component| {
            let config = self.configuration.as_ref().filter(|_| component == Component::Kueue);
            let config = config.map(|it| format!(", config: {}", super::writer::block(it)));
            format!(
                "        \"{component}\": (version: \"{}\"{}),\n",
                self.version(component),
                config.unwrap_or_default()
            )
        };
        self.components.iter().map(member).collect()
    }

    /// The text of a scenario that has this cluster, and only waits for it to settle.
    pub fn scenario(&self, name: &str) -> String {
        format!("Scenario(name: {name:?}, cluster: {{\n{}}}, steps: [Settle])", self.to_ron())
    }
}
