//! Writes a first scenario, around the user's manifests or around two of its own.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::{
    api::{Kind, QUEUE_NAME, Typed},
    input::{InputError, Warning},
    kinds,
    manifest::{self, Document},
    releases::{Component, Release, Version},
};

pub const OWN_MANIFESTS: [(&str, &str); 2] =
    [("queues.yaml", include_str!("queues.yaml")), ("job.yaml", include_str!("job.yaml"))];

/// The newest branch that the recordings cover.
const RECORDED_KUBERNETES: Version = Version::new(1, 34, Version::BRANCH);

/// A manifest, under the name that the scenario will have for it.
pub struct Given {
    pub name: String,
    /// The file, without Kueue's Configuration, which no API server takes.
    pub text: String,
    documents: Vec<Document>,
    configuration: Option<Value>,
}

impl Given {
    pub fn read(name: &str, path: &str, text: &str, warnings: &mut Vec<Warning>) -> Result<Self, InputError> {
        let mut said = Vec::new();
        let documents = manifest::read(text, path, 1, &mut said)?;
        let found = documents.iter().find_map(|it| Some((manifest::kueue_configuration(&it.object)?, it.line)));
        let Some((configuration, line)) = found else {
            warnings.append(&mut said);
            return Ok(Self { name: name.into(), text: text.into(), documents, configuration: None });
        };
        let text = manifest::without_document(text, line);
        let documents = manifest::read(&text, path, 1, warnings)?;
        Ok(Self { name: name.into(), text, documents, configuration: Some(configuration) })
    }

    pub fn has_configuration(&self) -> bool {
        self.configuration.is_some()
    }

    pub fn is_empty(&self) -> bool {
        self.documents.is_empty()
    }

    /// It was exported from a cluster, so it says what is there rather than what to create.
    fn is_dump(&self) -> bool {
        self.documents.iter().all(|document| !document.object.meta().uid.is_empty())
    }

    fn has_work(&self) -> bool {
        self.documents.iter().any(|document| document.object.kind().is_work())
    }
}

/// The newest release of Kueue that serves every API version that the documents are written in.
fn serving(documents: &[&Document]) -> Option<Version> {
    let written = documents.iter().filter(|it| it.object.kind().served_by() == Some(Component::Kueue));
    let written = BTreeSet::from_iter(written.map(|it| (it.object.kind(), it.api_version.as_str())));
    Component::Kueue.releases().into_iter().rev().find(|version| {
        let release = Release::new(Component::Kueue, *version);
        written.iter().all(|(kind, api_version)| release.served_versions(*kind).contains(api_version))
    })
}

/// The `config` of a component, as YAML in a raw string.
fn config_field(config: &Value) -> String {
    let yaml = serde_saphyr::to_string(config).unwrap_or_else(|_| config.to_string());
    let fence = "#"
        .repeat(1 + yaml.split('"').map(|rest| rest.bytes().take_while(|it| *it == b'#').count()).max().unwrap_or(0));
    let lines = String::from_iter(yaml.lines().map(|line| format!("            {line}\n")));
    format!(", config: r{fence}\"\n{lines}        \"{fence}")
}

fn cluster(documents: &[&Document], configuration: Option<&Value>) -> String {
    let is_queued = |document: &Document| document.object.meta().labels.contains(QUEUE_NAME);
    let mut components = BTreeSet::from([Component::ApiServer, Component::ControllerManager]);
    components.extend(documents.iter().filter_map(|document| document.object.kind().served_by()));
    let has_kueue = configuration.is_some() || documents.iter().any(|document| is_queued(document));
    components.extend(has_kueue.then_some(Component::Kueue));
    let frameworks = kinds::frameworks(components.iter().copied());
    let is_own_pod =
        |it: &&Document| it.object.kind() == Kind::Pod && is_queued(it) && it.object.meta().controller().is_none();
    let members = components.iter().map(|&component| {
        let is_alpha =
            component == Component::JobSet && documents.iter().any(|it| it.api_version == "jobset.x-k8s.io/v1alpha1");
        let version = match component {
            Component::ApiServer | Component::ControllerManager => RECORDED_KUBERNETES,
            _ if is_alpha => Version::JOBSET_ALPHA,
            Component::Kueue => serving(documents).unwrap_or(component.newest()),
            _ => component.newest(),
        };
        let for_pods = documents.iter().any(is_own_pod).then(|| json!({"integrations": {"frameworks": frameworks}}));
        let config = configuration.or(for_pods.as_ref()).filter(|_| component == Component::Kueue);
        let config = config.map(config_field).unwrap_or_default();
        format!("        \"{component}\": (version: \"{version}\"{config}),\n")
    });
    members.collect()
}

/// The namespaces that the manifests use and do not create.
fn namespaces(applied: &[&Given], dumps: &[&Given]) -> String {
    let objects =
        |files: &[&Given]| Vec::from_iter(files.iter().flat_map(|file| &file.documents).map(|it| it.object.key()));
    let mut missing: BTreeSet<_> = objects(applied).iter().map(|key| key.namespace).collect();
    for key in objects(applied).into_iter().chain(objects(dumps)).filter(|key| key.kind == Kind::Namespace) {
        missing.remove(&key.name);
    }
    missing.retain(|name| {
        !["", "default"].contains(&name.as_str()) && objects(dumps).iter().all(|key| key.namespace != *name)
    });
    let create = |name| format!("{{apiVersion: v1, kind: Namespace, metadata: {{name: {name:?}}}}}");
    missing.into_iter().map(|name| format!("        Create({:?}),\n", create(name))).collect()
}

fn steps(applied: &[&Given]) -> String {
    let apply = |has_work: bool| {
        let mut files: Vec<_> = applied.iter().filter(|file| file.has_work() == has_work).collect();
        files.sort_by_key(|file| file.documents.iter().map(|document| document.object.kind()).min());
        let lines: String = files.iter().map(|file| format!("        Apply({:?}),\n", file.name)).collect();
        if lines.is_empty() { lines } else { lines + "        Settle,\n" }
    };
    apply(false) + &apply(true)
}

const OWN_STEPS: &str = r##"        // Add what users do. A step with no Settle before it races with the controllers under `explore`.
        Patch("job/train", r#"{"metadata": {"labels": {"team": "blue"}}}"#),
        Settle,
        ExpectPods("job/train", 2),
        FinishPods("job/train", 2, Succeeded),
        Settle,
        Expect("job/train", "conditions[Complete].status", "True"),
"##;

/// The text of a commented scenario. With `is_own` the manifests are [`OWN_MANIFESTS`].
pub fn scenario(name: &str, given: &[Given], is_own: bool) -> String {
    let documents: Vec<_> = given.iter().flat_map(|file| &file.documents).collect();
    let (dumps, applied): (Vec<_>, Vec<_>) =
        given.iter().filter(|file| !file.is_empty()).partition(|file| file.is_dump());
    let state = match Vec::from_iter(dumps.iter().map(|file| &file.name)) {
        names if names.is_empty() => String::new(),
        names => format!("    // What the cluster already holds, running Jobs included.\n    state: {names:?},\n"),
    };
    let job = documents.iter().map(|it| &it.object).find(|it| it.kind() == Kind::Job && !it.meta().name.is_empty());
    let job = job.map_or("job/a".into(), |job| job.key().to_string());
    let (pods, further) = match is_own {
        true => ("(startup: \"100ms\")", OWN_STEPS.to_owned()),
        false => (
            // A runtime would also end the Pods that a dump shows running.
            if dumps.is_empty() { "(runtime: \"1m\")" } else { "(startup: \"100ms\")" },
            format!(
                "        // Add what users do, and what you expect. For example:\n        // Delete({job:?}),\n        // Stop(\"controller-manager\"),\n"
            ),
        ),
    };
    let configuration = given.iter().find_map(|file| file.configuration.as_ref());
    let (cluster, steps) = (cluster(&documents, configuration), namespaces(&applied, &dumps) + &steps(&applied));
    let steps = if steps.is_empty() { "        Settle,\n".into() } else { steps };
    format!(
        r#"// `reconsim run` plays this once. `reconsim explore` searches its schedules for races.
Scenario(
    format: 1,
    name: {name:?},
    about: "Say here what this scenario shows.",
    // Only the components listed here run. `reconsim releases` lists their versions.
    cluster: {{
{cluster}    }},
    // How long Pods take. With no `runtime` they run until a FinishPods step ends them.
    pods: {pods},
{state}    steps: [
{steps}        Snapshot("started"),
{further}    ],
    // Twenty built-in invariants are always checked. Add your own in CEL:
    // invariants: [(name: "few-pods", always: "pods.size() <= 100")],
)
"#
    )
}
