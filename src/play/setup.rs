//! What a schedule fixes before its first step.

use serde::{Deserialize, Serialize};

use crate::{plan::Plan, scenario::format::is_default};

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

impl Setup {
    /// The positions of a plan's steps, in the order in which they are played.
    pub fn order(&self, plan: &Plan) -> Vec<usize> {
        let mut order = Vec::from_iter(0..plan.lines.len());
        for (groups, wanted) in plan.blocks.iter().zip(&self.orders) {
            let mut sorted = wanted.clone();
            sorted.sort_unstable();
            if let Some(first) = groups.first().filter(|_| sorted.into_iter().eq(0..groups.len())) {
                let lines = wanted.iter().flat_map(|group| groups[*group].clone());
                order[first.start..].iter_mut().zip(lines).for_each(|(place, line)| *place = line);
            }
        }
        order
    }
}
