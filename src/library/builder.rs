//! Builds a scenario in code.

use std::{collections::BTreeMap, time::Duration};

use serde_json::Value;

use super::{Error, Scenario};

/// Writes a scenario's text, step by step. [`Builder::step`] and [`Builder::field`] reach all of the format.
#[derive(Clone, Debug)]
#[must_use]
pub struct Builder {
    name: String,
    cluster: BTreeMap<String, String>,
    fields: Vec<String>,
    steps: Vec<String>,
}

impl Builder {
    pub(super) fn new(name: &str) -> Self {
        Self { name: name.into(), cluster: BTreeMap::new(), fields: Vec::new(), steps: Vec::new() }
    }

    /// Lists a component, such as `("kueue", "0.19.2")`. Every cluster needs an `apiserver`.
    pub fn component(mut self, name: &str, version: &str) -> Self {
        self.cluster.insert(name.into(), version.into());
        self
    }

    /// Adds a field of the scenario in RON, such as `pods: (runtime: "5s")`.
    pub fn field(mut self, ron: &str) -> Self {
        self.fields.push(ron.into());
        self
    }

    /// Adds any step in RON, such as `Stop("kueue")`.
    pub fn step(mut self, ron: &str) -> Self {
        self.steps.push(ron.into());
        self
    }

    /// Creates the objects of a manifest in YAML or JSON.
    pub fn create(self, manifest: &str) -> Self {
        self.step(&format!("Create({manifest:?})"))
    }

    /// Sends a JSON merge patch to an object such as `job/a`.
    pub fn patch(self, object: &str, patch: &Value) -> Self {
        self.step(&format!("Patch({object:?}, {:?})", patch.to_string()))
    }

    /// Deletes an object such as `job/a`.
    pub fn delete(self, object: &str) -> Self {
        self.step(&format!("Delete({object:?})"))
    }

    /// Lets simulated time pass.
    pub fn wait(self, time: Duration) -> Self {
        self.step(&format!("Wait(\"{}\")", humantime::format_duration(time)))
    }

    /// Runs until nothing has changed for three seconds.
    pub fn settle(self) -> Self {
        self.step("Settle")
    }

    /// Checks the scenario, and reads the files that it names from the current directory.
    pub fn build(self) -> Result<Scenario, Error> {
        let lines = |items: &[String]| items.iter().map(|item| format!("    {item},\n")).collect::<String>();
        let cluster: Vec<_> =
            self.cluster.iter().map(|(name, version)| format!("{name:?}: (version: {version:?})")).collect();
        let (name, cluster, fields, steps) = (&self.name, lines(&cluster), lines(&self.fields), lines(&self.steps));
        Scenario::parse(&format!(
            "Scenario(\n  name: {name:?},\n  cluster: {{\n{cluster}  }},\n{fields}  steps: [\n{steps}  ],\n)\n"
        ))
    }
}
