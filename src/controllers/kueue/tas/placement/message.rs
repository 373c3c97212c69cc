//! What a Workload's status says when a pod set finds no place: `notFitMessage`.

use std::{cmp::Reverse, collections::BTreeMap};

use super::{
    Problem, Shortfall,
    counting::{Counter, Exclusion},
};
use crate::api::{Str, Taint};

impl Problem<'_> {
    pub fn explain(&self, shortfall: Shortfall, used: &[i64], pod_set: Str) -> String {
        let (layout, counter) = (&self.layout, Counter::new(self, used));
        let (level, fitting) = match shortfall {
            Shortfall::TooFew { level, slices } => (level, slices),
            Shortfall::NoDomains { level } => {
                return format!("no topology domains at level: {}", self.site.tree.levels[level]);
            }
            Shortfall::TailSplit => {
                return format!("cannot place the partial slice of PodSet {pod_set} in a single topology domain");
            }
        };
        let unit = if layout.slice_size() == 1 { "pod" } else { "slice" };
        let wanted = layout.slices() + i32::from(layout.tail > 0);
        let verdict = match fitting {
            _ if layout.layers.len() > 1 => format!("doesn't allow to fit{}", self.describe_layers(&counter, level)),
            0 => format!("doesn't allow to fit any of {wanted} {unit}(s)"),
            _ => format!("allows to fit only {fitting} out of {wanted} {unit}(s)"),
        };
        let topology = self.site.spec.topology_name.unwrap_or_default();
        format!("topology {topology:?} {verdict}{}", self.describe_exclusions(&counter))
    }

    /// How many slices of each layer the roomiest domain of a level holds.
    fn describe_layers(&self, counter: &Counter, level: usize) -> String {
        let (tree, rooms) = (&self.site.tree, counter.fill_in_counts());
        let best = tree.tiers[level].clone().min_by_key(|id| Reverse(rooms[*id].slices));
        let describe = |&(inner, size): &(usize, i32)| {
            let inside = tree.tiers[inner].clone().filter(|id| Some(tree.ancestor(*id, level)) == best);
            let fitting: i64 = inside.map(|id| i64::from(rooms[id].pods / size)).sum();
            format!("; {fitting}/{} slice(s) fit on level {}", self.layout.count / size, tree.levels[inner])
        };
        self.layout.layers.iter().map(describe).collect()
    }

    fn describe_exclusions(&self, counter: &Counter) -> String {
        let (leaves, mut counts) = (self.site.tree.leaves(), BTreeMap::<_, usize>::new());
        for exclusion in leaves.clone().filter_map(|leaf| counter.exclusion(leaf)) {
            let cause = match exclusion {
                Exclusion::Taint(Taint { key, value, effect, .. }) => ("taint", *key, *value, *effect),
                Exclusion::Resource(name) => ("resource", name, Str::EMPTY, Str::EMPTY),
                Exclusion::NodeSelector => ("nodeSelector", Str::EMPTY, Str::EMPTY, Str::EMPTY),
                Exclusion::Affinity => ("affinity", Str::EMPTY, Str::EMPTY, Str::EMPTY),
                Exclusion::TopologyDomain => ("topologyDomain", Str::EMPTY, Str::EMPTY, Str::EMPTY),
            };
            *counts.entry(cause).or_default() += 1;
        }
        let describe = |((cause, name, value, effect), count): ((&str, Str, Str, Str), usize)| {
            let part = |mark, text: Str| if text.is_empty() { String::new() } else { format!("{mark}{text}") };
            match format!("{name}{}{}", part('=', value), part(':', effect)) {
                subject if subject.is_empty() => format!("{cause}: {count}"),
                subject => format!("{cause} {subject:?}: {count}"),
            }
        };
        let mut reasons = Vec::from_iter(counts.into_iter().map(describe));
        reasons.sort_unstable();
        if reasons.is_empty() {
            String::new()
        } else {
            format!(". Total nodes: {}; excluded: {}", leaves.len(), reasons.join(", "))
        }
    }
}
