//! What a schedule fixes before its first step.

use serde::{Deserialize, Serialize};

use crate::scenario::format::is_default;

/// The choices that are made before a run starts. The default is the ordinary schedule's.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Setup {
    /// Hops take no time, as in an exhaustive search.
    #[serde(skip_serializing_if = "is_default")]
    pub instant: bool,
    /// Shuffles UIDs, by which Kueue breaks ties.
    #[serde(skip_serializing_if = "is_default")]
    pub ties: u32,
    /// How many milliseconds into a second the run begins, which decides what whole-second timestamps tell apart.
    #[serde(skip_serializing_if = "is_default")]
    pub phase: u16,
    /// For each `AnyOrder`, the order of its steps, counted from 0. An empty one is the written order.
    #[serde(skip_serializing_if = "is_default")]
    pub orders: Vec<Vec<usize>>,
}
