//! The scenario file, as it is written. `docs/scenario-reference.md` describes each field.

use std::collections::BTreeMap;

use ron::{Options, extensions::Extensions};
use serde::{Deserialize, Serialize};

use super::{
    budget::Budget,
    load::{Class, Client, Trace},
};
use crate::{
    apiserver::Propagation,
    controllers::{autoscaler::ProvisioningOutcome, placement::Placement},
    events::Fault,
};

/// The newest version of the format. A file that names none is version 1.
pub const FORMAT: u32 = 1;

/// How many brackets may be open at once in a RON file.
pub const NESTING: usize = 64;
/// The parser counts up to this many levels of its own for one bracket.
const LEVELS_PER_BRACKET: usize = 4;

/// The RON dialect of scenarios and witnesses, in which optional fields are written bare.
pub fn dialect() -> Options {
    Options::default()
        .with_default_extension(Extensions::IMPLICIT_SOME)
        .with_recursion_limit(LEVELS_PER_BRACKET * (NESTING + 1))
}

/// Any text as a RON string that needs no escapes.
pub fn raw_string(text: &str) -> String {
    let fences = (1..).map(|count| "#".repeat(count));
    let fence = fences.into_iter().find(|fence| !text.contains(&format!("\"{fence}"))).unwrap_or_default();
    format!("r{fence}\"{text}\"{fence}")
}

pub fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(rename = "Scenario", deny_unknown_fields)]
pub struct File {
    pub format: Option<u32>,
    pub name: String,
    #[serde(default)]
    pub about: String,
    pub cluster: BTreeMap<String, Member>,
    /// MultiKueue's worker clusters, by name. One that lists no components has those of `cluster`.
    #[serde(default)]
    pub workers: BTreeMap<String, BTreeMap<String, Member>>,
    #[serde(default)]
    pub pods: Pods,
    pub autoscaler: Option<AutoscalerAnswers>,
    #[serde(default)]
    pub with: Vec<String>,
    #[serde(default)]
    pub without: Vec<String>,
    /// Edits of its objects, configurations and loads, as `--set` takes them.
    #[serde(default)]
    pub set: BTreeMap<String, String>,
    /// Dumps whose objects are stored, as they are, before any controller starts.
    #[serde(default)]
    pub state: Vec<String>,
    pub steps: Vec<ScenarioStep>,
    #[serde(default)]
    pub invariants: Vec<Rule>,
    #[serde(default)]
    pub expect: Vec<Expected>,
    #[serde(default)]
    pub accept: Vec<Accepted>,
    /// The names of the gaps that do not make the verdict inconclusive.
    #[serde(default)]
    pub waive: Vec<String>,
    #[serde(default)]
    pub limits: Limits,
    #[serde(default)]
    pub budgets: Vec<Budget>,
    /// The text of each file that it names. A scenario that has these reads none from disk.
    #[serde(default)]
    pub files: BTreeMap<String, String>,
}

/// One component of the cluster.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Member {
    pub version: String,
    #[serde(default)]
    pub gates: BTreeMap<String, bool>,
    pub config: Option<String>,
    pub replicas: Option<u32>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Pods {
    pub startup: Option<String>,
    pub termination: Option<String>,
    pub runtime: Option<String>,
    #[serde(default)]
    pub placement: Placement,
}

/// How ProvisioningRequests are answered, where no step does it.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct AutoscalerAnswers {
    pub delay: String,
    #[serde(default)]
    pub outcomes: Vec<ProvisioningOutcome>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Limits {
    pub steps: Option<u32>,
}

/// An invariant in CEL, with just one of `always`, `settled` and `reached`.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Rule {
    pub name: String,
    /// A kind, each of whose objects the expression sees as `object`.
    pub each: Option<String>,
    pub always: Option<String>,
    pub settled: Option<String>,
    pub reached: Option<String>,
    pub message: Option<String>,
}

/// Components with a range of releases, and `with` or `without` with behaviours. All must match.
pub type When = BTreeMap<String, String>;

/// The invariants that break under some settings.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Expected {
    #[serde(default)]
    pub when: When,
    pub violates: Vec<String>,
}

/// A known finding, which is listed but does not decide the verdict.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Accepted {
    pub invariant: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub containing: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub why: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub when: When,
}

impl Accepted {
    pub fn covers(&self, invariant: &str, message: &str) -> bool {
        self.invariant == invariant && message.contains(&self.containing)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Exit {
    Succeeded,
    Failed,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
#[serde(rename = "Step")]
pub enum ScenarioStep {
    Create(String),
    Apply(String),
    Patch(String, String),
    PatchStatus(String, String),
    JsonPatch(String, String),
    JsonPatchStatus(String, String),
    Delete(String, #[serde(default)] Option<String>),
    FinishPods(String, u32, Exit),
    Try(String, Box<ScenarioStep>),
    Refused(String, Box<ScenarioStep>),
    Wait(String),
    Settle,
    Snapshot(String),
    Stop(String),
    Start(String),
    Pause(String),
    Resume(String),
    Upgrade(String, String),
    Failover(String),
    Disconnect(String),
    Reconnect(String),
    In(String, Vec<ScenarioStep>),
    Expect(String, String, String),
    ExpectPods(String, u32),
    Until(String, String, String),
    Hold(String, #[serde(default)] Option<u32>),
    Release(String),
    Fail(String, Fault),
    When(When, Vec<ScenarioStep>),
    AnyOrder(Vec<ScenarioStep>),
    Queues {
        template: String,
        count: Option<u64>,
        /// Instead of `count`: one copy for each tenant in this.
        trace: Option<Trace>,
        cohorts: Option<u64>,
    },
    Nodes {
        template: String,
        #[serde(default)]
        levels: Vec<(String, u64)>,
        hosts: u64,
    },
    Load {
        #[serde(default)]
        seed: u64,
        client: Option<Client>,
        classes: Vec<Class>,
    },
    Drain(String),
}

impl ScenarioStep {
    /// The object or component that it names, which may have a cluster in front.
    pub fn subject_mut(&mut self) -> Option<&mut String> {
        use ScenarioStep::*;
        match self {
            Patch(it, _) | PatchStatus(it, _) | JsonPatch(it, _) | JsonPatchStatus(it, _) | Delete(it, _) => Some(it),
            FinishPods(it, ..) | Expect(it, ..) | ExpectPods(it, _) | Until(it, ..) => Some(it),
            Stop(it) | Start(it) | Pause(it) | Resume(it) | Upgrade(it, _) | Failover(it) => Some(it),
            Try(_, inner) | Refused(_, inner) => inner.subject_mut(),
            _ => None,
        }
    }
}

/// Reads the second argument of `Delete`.
pub fn propagation(text: Option<&str>) -> Result<Propagation, String> {
    match text {
        None | Some("Background") => Ok(Propagation::Background),
        Some("Foreground") => Ok(Propagation::Foreground),
        Some("Orphan") => Ok(Propagation::Orphan),
        Some(other) => Err(format!("unknown propagation {other:?}; use \"Background\", \"Foreground\" or \"Orphan\"")),
    }
}
