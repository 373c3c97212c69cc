//! What set each reconcile off, and the feedback loops among controllers.
//!
//! The graph's nodes are kinds of stimulus, such as "`kueue/job` updates a Workload". An edge from one to another
//! counts the times that the first led, through a watch or a timer, to a reconcile that gave the second.

use petgraph::{
    Direction::Incoming,
    algo::{all_simple_paths, kosaraju_scc},
    graphmap::DiGraphMap,
};
use rustc_hash::{FxBuildHasher, FxHashMap};
use serde::{Deserialize, Serialize};

use super::churn::{Counts, Target};
use crate::events::{Actor, Fact, Next, Step, What};

/// Longer loops are mostly short ones joined together.
const LONGEST_LOOP: usize = 4;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Stimulus {
    Write(Target),
    /// A reconcile failed, or asked to be retried with backoff.
    Retry(Actor),
    /// A reconcile asked to be run again after some time.
    Timer(Actor),
}

/// A stimulus, counted from 1. Zero is none: a process's start or a step of the scenario. A run has a few dozen.
type StimulusId = u8;

type Graph = DiGraphMap<StimulusId, u64, FxBuildHasher>;

/// A controller's wasted writes, with what set off the reconciles that sent them.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Trigger {
    /// Such as `user patch jobs`.
    pub trigger: String,
    /// Such as `kueue/job update workloads`.
    pub request: String,
    pub noop: u64,
    pub conflict: u64,
    pub denied: u64,
}

/// Stimuli of which each led to the next, and the last to the first.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Loop {
    pub through: Vec<String>,
    /// How often its rarest link was taken.
    pub turns: u64,
    /// The wasted writes that its stimuli set off.
    pub wasted: u64,
}

#[derive(Clone, Copy, Default)]
struct Label {
    /// What the step is a consequence of.
    trigger: StimulusId,
    /// What it gives to watches and to timers.
    write: StimulusId,
    timer: StimulusId,
}

#[derive(Default)]
pub struct Causes {
    nodes: FxHashMap<Stimulus, StimulusId>,
    stimuli: Vec<Stimulus>,
    /// By step.
    labels: Vec<Label>,
    edges: Graph,
    waste: FxHashMap<(StimulusId, Target), Counts>,
}

impl Trigger {
    pub fn wasted(&self) -> u64 {
        self.noop + self.conflict + self.denied
    }
}

impl Causes {
    pub fn follow(&mut self, step: &Step, facts: &[Fact]) {
        let Some(cause) = step.cause else { return };
        let cause = self.labels.get(cause as usize).copied().unwrap_or_default();
        let trigger = match step.action.what {
            _ if step.action.actor == Actor::USER => 0,
            What::Deliver => cause.write,
            What::Timer if cause.timer != 0 => cause.timer,
            _ => cause.trigger,
        };
        let mut label = Label { trigger, ..Label::default() };
        for fact in facts {
            match fact {
                Fact::Exchange(it) if it.changed_store() => {
                    label.write = self.link(trigger, Stimulus::Write(Target::of(it)));
                }
                Fact::Exchange(it) if it.actor != Actor::USER => {
                    self.waste.entry((trigger, Target::of(it))).or_default().count(it);
                }
                Fact::Ended { actor, result: Err(_) | Ok(Next::Requeue), .. } => {
                    label.timer = self.link(trigger, Stimulus::Retry(*actor));
                }
                Fact::Ended { actor, result: Ok(Next::After(_) | Next::Soon(_)), .. } => {
                    label.timer = self.link(trigger, Stimulus::Timer(*actor));
                }
                _ => {}
            }
        }
        self.labels.resize(step.id as usize, Label::default());
        self.labels.push(label);
    }

    fn link(&mut self, trigger: StimulusId, stimulus: Stimulus) -> StimulusId {
        let node = *self.nodes.entry(stimulus).or_insert_with(|| {
            self.stimuli.push(stimulus);
            StimulusId::try_from(self.stimuli.len()).unwrap_or(0)
        });
        if let Some(count) = self.edges.edge_weight_mut(trigger, node) {
            *count += 1;
        } else if trigger != 0 && node != 0 {
            self.edges.add_edge(trigger, node, 1);
        }
        node
    }

    fn name(&self, node: StimulusId) -> String {
        match node.checked_sub(1).map(|at| self.stimuli[usize::from(at)]) {
            None => "start or relist".into(),
            Some(Stimulus::Write(target)) => target.to_string(),
            Some(Stimulus::Retry(actor)) => format!("{actor} retry"),
            Some(Stimulus::Timer(actor)) => format!("{actor} timer"),
        }
    }

    /// The most wasteful first.
    pub fn triggers(&self) -> Vec<Trigger> {
        let row = |(&(node, target), counts): (&(StimulusId, Target), &Counts)| {
            let Counts { noop, conflict, denied, .. } = *counts;
            Trigger { trigger: self.name(node), request: target.to_string(), noop, conflict, denied }
        };
        let mut rows = Vec::from_iter(self.waste.iter().map(row).filter(|row| row.wasted() > 0));
        rows.sort_by(|a, b| (b.wasted(), &a.request, &a.trigger).cmp(&(a.wasted(), &b.request, &b.trigger)));
        rows
    }

    /// The most travelled first.
    pub fn loops(&self) -> Vec<Loop> {
        let mut loops = Vec::from_iter(cycles(&self.edges).into_iter().map(|cycle| {
            let links = cycle.iter().zip(cycle.iter().cycle().skip(1));
            let waste = self.waste.iter().filter(|((node, _), _)| cycle.contains(node));
            let mut through = Vec::from_iter(cycle.iter().map(|node| self.name(*node)));
            let first = (0..through.len()).min_by_key(|at| &through[*at]).unwrap_or(0);
            through.rotate_left(first);
            Loop {
                through,
                turns: links.map(|(from, to)| self.edges[(*from, *to)]).min().unwrap_or(0),
                wasted: waste.map(|(_, counts)| counts.wasted()).sum(),
            }
        }));
        // Links that were each taken once need not have followed one another.
        loops.retain(|it| it.turns > 1);
        loops.sort_by(|a, b| (b.turns, &a.through).cmp(&(a.turns, &b.through)));
        loops
    }
}

/// Each short simple cycle once, from its least node.
fn cycles(graph: &Graph) -> Vec<Vec<StimulusId>> {
    let mut cycles = Vec::new();
    for mut component in kosaraju_scc(graph) {
        component.sort_unstable();
        let mut rest: Graph =
            graph.all_edges().filter(|(from, to, _)| component.contains(from) && component.contains(to)).collect();
        for first in component {
            cycles.extend(rest.remove_edge(first, first).map(|_| vec![first]));
            for last in rest.neighbors_directed(first, Incoming) {
                let between = Some(LONGEST_LOOP - 2);
                cycles.extend(all_simple_paths::<Vec<_>, _, FxBuildHasher>(&rest, first, last, 0, between));
            }
            rest.remove_node(first);
        }
    }
    cycles
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_short_cycle_is_found_once() {
        let ring = [(6, 7), (7, 8), (8, 9), (9, 10), (10, 6)];
        let edges = [(1, 2), (2, 1), (2, 3), (3, 4), (4, 1), (3, 3), (4, 5)].into_iter().chain(ring);
        let mut found = cycles(&edges.map(|(from, to)| (from, to, 1)).collect());
        found.sort();
        assert_eq!(found, [vec![1, 2], vec![1, 2, 3, 4], vec![3]]);
    }
}
