//! Writes a first scenario, around the user's manifests or around two of its own.

mod incident;
mod opening;
mod stack;
mod writer;

use std::collections::BTreeSet;

use serde_json::Value;

pub use self::{incident::replay, stack::Stack};
use crate::{
    api::{Kind, Typed},
    input::{InputError, Warning},
    manifest::{self, Document},
    redact::Redactor,
};

pub const OWN_MANIFESTS: [(&str, &str); 2] =
    [("queues.yaml", include_str!("queues.yaml")), ("job.yaml", include_str!("job.yaml"))];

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

    /// Takes out secrets, and for an anonymous redactor names.
    pub fn redact(&mut self, redactor: &mut Redactor) -> Result<(), InputError> {
        self.text = redactor.file(&mut self.documents, std::mem::take(&mut self.text), false)?;
        Ok(())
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

pub fn documents(given: &[Given]) -> Vec<&Document> {
    given.iter().flat_map(|file| &file.documents).collect()
}

/// The cluster that the files need, or that they came from.
pub fn stack(given: &[Given]) -> Stack {
    Stack::of_objects(&documents(given), given.iter().find_map(|file| file.configuration.clone()))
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
pub fn scenario(name: &str, stack: &Stack, given: &[Given], is_own: bool) -> String {
    let documents = documents(given);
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
    let (cluster, steps) = (stack.to_ron(), namespaces(&applied, &dumps) + &steps(&applied));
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
