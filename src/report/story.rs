//! The explanation of a finding.

use serde::{Deserialize, Serialize};

/// One line of a story.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Line {
    /// Simulated seconds from the start.
    pub at: f64,
    /// The step's number in the trace.
    pub step: u32,
    /// Such as `kueue/scheduler`.
    pub actor: String,
    pub kind: Kind,
    pub text: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    /// A request that was carried out.
    Write,
    Refused,
    Empty,
    /// The schedule held an action back.
    Delay,
    /// The schedule put in a fault.
    Fault,
    /// Something inside one process, such as a reconcile that wrote nothing.
    Local,
}

/// The numbered lines.
pub fn text(story: &[Line]) -> String {
    story
        .iter()
        .zip(1..)
        .map(|(line, number)| format!("  {number:>2}. {:>8.3}s  {}  {}\n", line.at, line.actor, line.text))
        .collect()
}
