//! A generated scenario, as data that can be shrunk and as text that can be run.

use std::{collections::BTreeMap, sync::Arc};

use serde_json::Value;

use crate::{
    api::wire,
    controllers::autoscaler::ProvisioningOutcome,
    input::InputError,
    plan::{Plan, Scenario},
    releases::Component,
    scenario::{
        Settings,
        format::{Exit, raw_string},
        source::{Files, Source},
    },
};

#[derive(Clone, Debug, PartialEq)]
pub enum CaseStep {
    Create(Vec<Value>),
    /// The user's own objects, which shrinking leaves alone.
    Keep(Arc<[Value]>),
    Patch(String, Value),
    PatchStatus(String, Value),
    Delete(String),
    FinishPods(String, u32, Exit),
    WaitSeconds(u32),
    Settle,
    Upgrade(Component, String),
    Failover(Component),
    /// Objects in a worker cluster.
    CreateIn(&'static str, Vec<Value>),
    /// Whether the manager can reach this worker from now on.
    Connect(&'static str, bool),
}

#[derive(Clone, Debug, PartialEq)]
pub struct HuntCase {
    pub versions: BTreeMap<Component, String>,
    /// Kueue's configuration and gates.
    pub config: Value,
    pub gates: BTreeMap<String, bool>,
    /// How long Pods run, in seconds, if not for ever.
    pub runtime: Option<u32>,
    /// The delay in seconds and the outcomes of an autoscaler, if there is one.
    pub autoscaler: Option<(u32, Vec<ProvisioningOutcome>)>,
    /// Kueue's objects are written in v1beta1, for a release that has nothing newer.
    pub is_v1beta1: bool,
    pub steps: Vec<CaseStep>,
}

/// A case's text, with the first line of each step.
pub struct Written {
    pub text: String,
    pub lines: Vec<usize>,
}

/// A case that never repeats a state would hold up a whole hunt until the usual limit. One that spins through all its
/// pauses takes about a tenth of this.
const STEPS: usize = 3_000_000;
/// A user's own queues can be many.
const STEPS_PER_FIELD: usize = 50;

fn nodes(value: &Value) -> usize {
    match value {
        Value::Array(items) => 1 + items.iter().map(nodes).sum::<usize>(),
        Value::Object(fields) => 1 + fields.values().map(nodes).sum::<usize>(),
        _ => 1,
    }
}

impl HuntCase {
    /// Smaller is easier to read.
    pub fn size(&self) -> usize {
        let step = |step: &CaseStep| match step {
            CaseStep::Create(objects) => objects.iter().map(nodes).sum(),
            CaseStep::Settle | CaseStep::Keep(_) => 1,
            _ => 8,
        };
        self.steps.iter().map(step).sum::<usize>() + nodes(&self.config)
    }

    /// How many objects of these kinds it creates.
    pub fn count(&self, kinds: &[&str]) -> usize {
        let objects = self.steps.iter().flat_map(|step| match step {
            CaseStep::Create(objects) => &objects[..],
            CaseStep::Keep(objects) => objects,
            _ => &[],
        });
        objects.filter(|object| kinds.iter().any(|kind| object["kind"] == *kind)).count()
    }

    fn in_served_version(&self, object: &Value) -> Option<Value> {
        let is_newer = self.is_v1beta1 && object["apiVersion"] == "kueue.x-k8s.io/v1beta2";
        let mut older = wire::encode(&is_newer.then(|| wire::decode(object.clone()).ok())??, "kueue.x-k8s.io/v1beta1");
        older.as_object_mut()?.remove("status");
        Some(older)
    }

    /// JSON is read faster, and YAML more easily.
    fn manifest(&self, objects: &[Value], is_for_people: bool) -> String {
        let documents = objects.iter().map(|object| {
            let older = self.in_served_version(object);
            let object = older.as_ref().unwrap_or(object);
            is_for_people
                .then(|| serde_saphyr::to_string(object).ok())
                .flatten()
                .unwrap_or_else(|| format!("{object}\n"))
        });
        let text = Vec::from_iter(documents).join("---\n");
        raw_string(&format!(
            "\n{}        ",
            text.lines().map(|line| format!("            {line}\n")).collect::<String>()
        ))
    }

    fn step(&self, step: &CaseStep, is_for_people: bool) -> String {
        match step {
            CaseStep::Create(objects) => format!("Create({})", self.manifest(objects, is_for_people)),
            CaseStep::Keep(objects) => format!("Create({})", self.manifest(objects, is_for_people)),
            CaseStep::Patch(object, patch) => format!("Patch({object:?}, {})", raw_string(&patch.to_string())),
            CaseStep::PatchStatus(object, patch) => {
                format!("PatchStatus({object:?}, {})", raw_string(&patch.to_string()))
            }
            CaseStep::Delete(object) => format!("Delete({object:?})"),
            CaseStep::FinishPods(owner, count, exit) => format!("FinishPods({owner:?}, {count}, {exit:?})"),
            CaseStep::WaitSeconds(seconds) => format!("Wait(\"{seconds}s\")"),
            CaseStep::Settle => "Settle".into(),
            CaseStep::Failover(component) => format!("Failover(\"{component}\")"),
            CaseStep::CreateIn(worker, objects) => {
                format!("In({worker:?}, [Create({})])", self.manifest(objects, is_for_people))
            }
            CaseStep::Connect(worker, true) => format!("Reconnect({worker:?})"),
            CaseStep::Connect(worker, false) => format!("Disconnect({worker:?})"),
            CaseStep::Upgrade(component, version) => format!("Upgrade(\"{component}\", {version:?})"),
        }
    }

    fn member(&self, component: Component, settings: &Settings) -> String {
        let prefix = format!("{component}:");
        let mut gates = if component == Component::Kueue { self.gates.clone() } else { BTreeMap::new() };
        gates
            .extend(settings.gates.iter().filter_map(|(name, on)| Some((name.strip_prefix(&prefix)?.to_owned(), *on))));
        let gates = if gates.is_empty() { String::new() } else { format!(", gates: {gates:?}") };
        let has_config = component == Component::Kueue && nodes(&self.config) > 1;
        let config =
            if has_config { format!(", config: {}", raw_string(&self.config.to_string())) } else { String::new() };
        let replicas = if self.steps.contains(&CaseStep::Failover(component)) { ", replicas: 2" } else { "" };
        format!("        \"{component}\": (version: {:?}{gates}{config}{replicas}),\n", self.versions[&component])
    }

    /// The gates, behaviours and fields of the settings go into the text, so that the file stands alone. A title
    /// makes it a file for people.
    pub fn write(&self, settings: &Settings, title: Option<(&str, &str)>) -> Written {
        let (name, about) = title.unwrap_or(("hunt", ""));
        let mut text =
            format!("Scenario(\n    format: 1,\n    name: {name:?},\n    about: {about:?},\n    cluster: {{\n");
        text.extend(self.versions.keys().map(|component| self.member(*component, settings)));
        text += "    },\n";
        let workers = self.steps.iter().filter_map(|step| match step {
            CaseStep::CreateIn(worker, _) => Some(format!("{worker:?}: {{}}")),
            _ => None,
        });
        let workers = Vec::from_iter(workers).join(", ");
        text.extend((!workers.is_empty()).then(|| format!("    workers: {{{workers}}},\n")));
        text.extend(self.runtime.map(|seconds| format!("    pods: (runtime: \"{seconds}s\"),\n")));
        if let Some((seconds, outcomes)) = &self.autoscaler {
            text += &format!("    autoscaler: (delay: \"{seconds}s\", outcomes: {outcomes:?}),\n");
        }
        for (field, wanted) in [("with", true), ("without", false)] {
            let names =
                Vec::from_iter(settings.behaviours.iter().filter(|(_, on)| **on == wanted).map(|(name, _)| name));
            text.extend((!names.is_empty()).then(|| format!("    {field}: {names:?},\n")));
        }
        text.extend((!settings.fields.is_empty()).then(|| format!("    set: {:?},\n", settings.fields)));
        if title.is_none() {
            text += &format!("    limits: (steps: {}),\n", STEPS + STEPS_PER_FIELD * self.size());
        }
        text += "    steps: [\n";
        let (mut lines, mut line) = (Vec::new(), text.lines().count() + 1);
        for step in &self.steps {
            let own = format!("        {},\n", self.step(step, title.is_some()));
            lines.push(line);
            line += own.lines().count();
            text += &own;
        }
        Written { text: text + "    ],\n)\n", lines }
    }
}

impl Written {
    /// Only policies are not in the text.
    pub fn plan(&self, settings: &Settings) -> Result<Arc<Plan>, InputError> {
        let scenario = Scenario::read(Source::new("generated scenario", &self.text), &Files::Held(BTreeMap::new()))?;
        Plan::new(&scenario, &Settings { policies: settings.policies.clone(), ..Settings::default() })
    }

    /// The step that an error is about.
    pub fn step_at(&self, error: &InputError) -> Option<usize> {
        self.lines.partition_point(|first| Some(*first) <= error.line).checked_sub(1)
    }
}
