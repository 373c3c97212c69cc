//! What an admission adds to a Pod template, and how a stop takes it out again: Kueue's `pkg/podset`.

use std::fmt;

use super::gates;
use crate::{
    api::{
        Labels, List, PodSet, PodSetUpdate, PodSpec, PodTemplate, SchedulingGate, Shared, Str, TOPOLOGY_GATE,
        Toleration,
    },
    releases::{KueueJobs, Release},
};

/// The parts of one pod set's template that Kueue changes.
#[derive(Clone, Debug, Default, Hash)]
pub struct PodSetInfo {
    pub name: Str,
    pub count: i32,
    pub labels: Labels,
    pub annotations: Labels,
    pub node_selector: Labels,
    pub tolerations: List<Toleration>,
    /// `None` leaves the gates as they are.
    pub scheduling_gates: Option<List<SchedulingGate>>,
    /// Its Pods wait for the topology ungater.
    pub has_topology_gate: bool,
    /// Annotations that replace a stale value in the template, where any other would conflict with it.
    pub overriding: &'static [&'static str],
    /// Whether tolerations are compared as `slices.Index` does, so that two with `tolerationSeconds` always differ.
    pub tolerations_by_pointer: bool,
}

/// A failure to start that no retry can cure, so the Workload is finished as `FailedToStart`.
#[derive(Clone, Debug, Hash)]
pub struct BadPodSets(pub String);

impl BadPodSets {
    /// `BadPodSetsInfoLenError`, unless there is one info for each of the job's pod sets.
    pub fn check_len(pod_sets: usize, infos: &[PodSetInfo], release: &Release) -> Result<(), Self> {
        if pod_sets == infos.len() {
            return Ok(());
        }
        let (expected, got) = if release.has(KueueJobs::PodSetCountErrorOrdered) {
            (pod_sets, infos.len())
        } else {
            (infos.len(), pod_sets)
        };
        Err(Self(format!("invalid podset infos: expecting {expected} podset, got {got}")))
    }
}

impl fmt::Display for BadPodSets {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl PodSetInfo {
    /// The template as the user wrote it.
    pub(super) fn from_pod_set(pod_set: &PodSet, release: &Release) -> Self {
        let PodTemplate { meta, spec, .. } = &pod_set.template;
        let scheduling_gates = release.has(KueueJobs::GatesRestored).then(|| spec.scheduling_gates.clone());
        Self {
            name: pod_set.name,
            count: pod_set.count,
            scheduling_gates,
            ..Self::read(&meta.labels, &meta.annotations, spec)
        }
    }

    fn read(labels: &Labels, annotations: &Labels, spec: &PodSpec) -> Self {
        Self {
            labels: labels.clone(),
            annotations: annotations.clone(),
            node_selector: spec.node_selector.clone(),
            tolerations: spec.tolerations.clone(),
            ..Self::default()
        }
    }

    /// Adds what an admission check asks for.
    pub(super) fn add_update(&mut self, update: &PodSetUpdate) -> Result<(), BadPodSets> {
        self.merge(&Self {
            labels: update.labels.clone(),
            annotations: update.annotations.clone(),
            node_selector: update.node_selector.clone(),
            tolerations: update.tolerations.clone(),
            tolerations_by_pointer: self.tolerations_by_pointer,
            ..Self::default()
        })
    }

    fn merge(&mut self, other: &Self) -> Result<(), BadPodSets> {
        add_entries("annotations", &mut self.annotations, &other.annotations)?;
        add_entries("labels", &mut self.labels, &other.labels)?;
        add_entries("nodeSelector", &mut self.node_selector, &other.node_selector)?;
        for new in &other.tolerations {
            let is_present = if other.tolerations_by_pointer {
                new.toleration_seconds.is_none() && self.tolerations.contains(new)
            } else {
                self.tolerations.iter().any(|old| same_toleration(old, new))
            };
            if !is_present {
                self.tolerations.push(new.clone());
            }
        }
        Ok(())
    }

    /// `podset.Merge`. A key that the template has with another value is an error, and changes nothing.
    pub fn merge_into(&self, template: &mut PodTemplate) -> Result<(), BadPodSets> {
        self.merge_into_parts(&mut template.meta.labels, &mut template.meta.annotations, &mut template.spec)
    }

    /// [`Self::merge_into`] for a Pod, whose metadata is not a template's.
    pub(super) fn merge_into_parts(
        &self,
        labels: &mut Labels,
        annotations: &mut Labels,
        spec: &mut Shared<PodSpec>,
    ) -> Result<(), BadPodSets> {
        let mut merged = Self::read(labels, annotations, spec);
        for key in self.overriding.iter().filter(|key| self.annotations.contains(key)) {
            merged.annotations.remove(key);
        }
        merged.merge(self)?;
        merged.write(labels, annotations, spec);
        if self.has_topology_gate {
            gates::add(spec, TOPOLOGY_GATE);
        }
        Ok(())
    }

    pub fn restore_pod_spec(&self, template: &mut PodTemplate) {
        self.write(&mut template.meta.labels, &mut template.meta.annotations, &mut template.spec);
    }

    fn write(&self, labels: &mut Labels, annotations: &mut Labels, spec: &mut Shared<PodSpec>) {
        (*labels, *annotations) = (self.labels.clone(), self.annotations.clone());
        let gates = self.scheduling_gates.as_ref().unwrap_or(&spec.scheduling_gates).clone();
        // An untouched spec stays shared with the Workload's copy, which makes comparing them free.
        if (&self.node_selector, &self.tolerations, &gates)
            != (&spec.node_selector, &spec.tolerations, &spec.scheduling_gates)
        {
            spec.node_selector = self.node_selector.clone();
            spec.tolerations = self.tolerations.clone();
            spec.scheduling_gates = gates;
        }
    }
}

fn add_entries(what: &str, to: &mut Labels, from: &Labels) -> Result<(), BadPodSets> {
    let clash = |(key, old): (Str, &Str)| from.get(&key).filter(|new| *new != old).map(|new| (key, *old, *new));
    if let Some((key, old, new)) = to.iter().find_map(clash) {
        return Err(BadPodSets(format!(
            "invalid admission check PodSetUpdate: conflict for {what}: conflict for key={key}, value1={old}, value2={new}"
        )));
    }
    to.merge(from);
    Ok(())
}

/// `tolerations.Equal`, to which no operator means `Equal`.
fn same_toleration(a: &Toleration, b: &Toleration) -> bool {
    let operator = |it: &Toleration| if it.operator.is_empty() { "Equal" } else { it.operator.as_str() };
    (a.key, a.value, a.effect, operator(a)) == (b.key, b.value, b.effect, operator(b))
}
