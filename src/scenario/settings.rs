//! Changes to a scenario's releases, gates, behaviours and fields, from outside its file.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{
    edit::{self, Place},
    format::is_default,
};
use crate::{
    input::suggestion,
    releases::{self, Behaviour, Component, Gate},
};

/// What `--set`, `--gate`, `--with`, `--without` and `--policy` say. Each wins over the scenario's file.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    /// A version for each component.
    #[serde(skip_serializing_if = "is_default")]
    pub set: BTreeMap<String, String>,
    /// Keyed as `component:Gate`.
    #[serde(skip_serializing_if = "is_default")]
    pub gates: BTreeMap<String, bool>,
    #[serde(skip_serializing_if = "is_default")]
    pub behaviours: BTreeMap<String, bool>,
    /// Manifests of admission policies, by file name, which are stored before the first step.
    #[serde(skip_serializing_if = "is_default")]
    pub policies: BTreeMap<String, String>,
    /// A value for each [`Place`].
    #[serde(skip_serializing_if = "is_default")]
    pub fields: BTreeMap<String, String>,
}

pub fn behaviour(name: &str) -> Result<&'static Behaviour, String> {
    releases::behaviours().find(|known| known.name == name).ok_or_else(|| {
        let hint = suggestion(name, releases::behaviours().map(|known| known.name));
        format!("unknown behaviour {name:?} (`reconsim behaviours` lists them){hint}")
    })
}

pub fn gate(component: Component, name: &str) -> Result<&'static Gate, String> {
    releases::gates(component).find(|known| known.name == name).ok_or_else(|| {
        let hint = suggestion(name, releases::gates(component).map(|known| known.name));
        format!("{component} has no feature gate {name:?}{hint}")
    })
}

fn switch(text: &str) -> Result<bool, String> {
    match text {
        "true" | "on" => Ok(true),
        "false" | "off" => Ok(false),
        _ => Err(format!("{text:?} is not true, false, on or off")),
    }
}

impl Settings {
    /// Takes in `kueue=0.8.2`, `apiserver:Gate=true`, `behaviour=off`, or a value for a [`Place`].
    pub fn assign(&mut self, assignment: &str) -> Result<(), String> {
        let (name, value) = assignment.split_once('=').ok_or_else(|| {
            format!("{assignment:?} is not like kueue=0.8.2, apiserver:JobManagedBy=true or empty-update-churn=off")
        })?;
        let (name, value) = (name.trim(), value.trim());
        if Place::is_named(name) {
            edit::check(name, value)?;
            self.fields.insert(name.into(), edit::named(value).1.into());
        } else if let Some((component, gate_name)) = name.split_once(':') {
            gate(component.parse()?, gate_name)?;
            self.gates.insert(name.into(), switch(value)?);
        } else if name.parse::<Component>().is_err() && switch(value).is_ok() {
            self.behaviours.insert(behaviour(name)?.name.into(), switch(value)?);
        } else {
            name.parse::<Component>()?.version(value)?;
            self.set.insert(name.into(), value.into());
        }
        Ok(())
    }

    /// Adds the other's entries, which win.
    pub fn merged(mut self, other: &Self) -> Self {
        self.set.extend(other.set.clone());
        self.fields.extend(other.fields.clone());
        self.gates.extend(other.gates.clone());
        self.policies.extend(other.policies.clone());
        self.behaviours.extend(other.behaviours.clone());
        self
    }

    /// As command-line flags.
    pub fn flags(&self) -> Vec<String> {
        let set = self.set.iter().map(|(component, version)| format!("--set {component}={version}"));
        let gates = self.gates.iter().map(|(gate, on)| format!("--gate {gate}={on}"));
        let switch = |(name, on): (&String, &bool)| format!("--with{} {name}", if *on { "" } else { "out" });
        let policies = self.policies.keys().map(|file| format!("--policy {file}"));
        let fields = self
            .fields
            .iter()
            .map(|(name, value)| format!("--set {}", shlex::try_quote(&format!("{name}={value}")).unwrap_or_default()));
        set.chain(gates).chain(self.behaviours.iter().map(switch)).chain(policies).chain(fields).collect()
    }
}
