//! The flavors chosen for a Workload, and what stood in the way of others.

use std::fmt;

use crate::{
    api::{Admission, PodSetAssignment, Str, Taint, TopologyAssignment},
    controllers::kueue::{
        tas::{PodSetRequest, TopologyUsage},
        workload::{Amount, FlavorResource, PodSetResources, UnadmittedReason, Usage, quantity},
    },
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum FlavorAssignmentMode {
    NoFit,
    Preempt,
    Fit,
}

#[derive(Clone, Copy, Debug)]
pub struct FlavorAssignment {
    pub fr: FlavorResource,
    pub mode: FlavorAssignmentMode,
    pub borrow_level: u32,
    /// The flavor at which the next attempt goes on. Zero once all have been tried.
    pub next_flavor: usize,
}

/// Why a flavor could not simply be used. Most are never shown, so they are formatted late.
#[derive(Clone, Copy, Debug)]
pub enum Obstacle<'a> {
    Uncovered(Str),
    FlavorMissing(Str),
    Taint(Str, &'a Taint),
    Affinity(Str),
    SliceFlavor {
        flavor: Str,
        original: Str,
    },
    /// The earlier pod sets' use, where the message tells it apart; the request; and the capacity.
    AboveCapacity(FlavorResource, Option<Amount>, Amount, Amount),
    Shortage(FlavorResource, Amount),
    ShortageInCohort(FlavorResource, Amount),
    AboveNominal(FlavorResource),
    BorrowingLimit(FlavorResource),
    /// A flavor, and how it differs from what the pod set asks of a topology.
    Topology(Str, &'static str),
    NoRoom(Str),
    /// An error rather than a reason: the message is then about this pod set alone.
    Error(Str),
}

impl Obstacle<'_> {
    pub fn no_fit_reason(&self) -> UnadmittedReason {
        match self {
            Self::Uncovered(_)
            | Self::FlavorMissing(_)
            | Self::Taint(..)
            | Self::Affinity(_)
            | Self::Topology(..)
            | Self::Error(_)
            | Self::SliceFlavor { .. } => UnadmittedReason::NoMatchingFlavor,
            Self::NoRoom(_) => UnadmittedReason::TopologyPlacementFailed,
            Self::AboveCapacity(..) | Self::AboveNominal(_) => UnadmittedReason::ExceedsMaxQuota,
            Self::Shortage(..) | Self::ShortageInCohort(..) | Self::BorrowingLimit(_) => {
                UnadmittedReason::WaitingForQuota
            }
        }
    }
}

impl fmt::Display for Obstacle<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let of = |fr: FlavorResource| format!("for {} in flavor {}", fr.resource, fr.flavor);
        let shown = |fr: FlavorResource, amount| quantity(fr.resource, amount);
        match *self {
            Self::Uncovered(resource) => write!(f, "resource {resource} unavailable in ClusterQueue"),
            Self::FlavorMissing(flavor) => write!(f, "flavor {flavor} not found"),
            Self::Taint(flavor, Taint { key, value, effect, .. }) => {
                write!(f, "untolerated taint {{{key} {value} {effect} <nil>}} in flavor {flavor}")
            }
            Self::Affinity(flavor) => write!(f, "flavor {flavor} doesn't match node affinity"),
            Self::SliceFlavor { flavor, original } => {
                write!(f, "could not assign {flavor} flavor since the original workload is assigned: {original}")
            }
            Self::AboveCapacity(fr, earlier, request, most) => {
                let (request, most) = (shown(fr, request), shown(fr, most));
                write!(f, "insufficient quota {}, ", of(fr))?;
                match earlier.map(|earlier| shown(fr, earlier)) {
                    None => write!(f, "request > maximum capacity ({request} > {most})"),
                    Some(earlier) => write!(
                        f,
                        "previously considered podsets requests ({earlier}) + current podset request ({request}) > \
                         maximum capacity ({most})"
                    ),
                }
            }
            Self::Shortage(fr, lack) => {
                write!(f, "insufficient unused quota {}, {} more needed", of(fr), shown(fr, lack))
            }
            Self::ShortageInCohort(fr, lack) => {
                write!(f, "insufficient unused quota in cohort {}, {} more needed", of(fr), shown(fr, lack))
            }
            Self::AboveNominal(fr) => write!(f, "insufficient quota {} in ClusterQueue", of(fr)),
            Self::BorrowingLimit(fr) => write!(f, "borrowing limit {} exceeded", of(fr)),
            Self::Topology(flavor, complaint) => write!(f, "Flavor {flavor:?} {complaint}"),
            Self::NoRoom(text) | Self::Error(text) => f.write_str(&text),
        }
    }
}

#[derive(Debug)]
pub struct PodSetPlan<'a> {
    pub resources: PodSetResources,
    pub choices: Vec<FlavorAssignment>,
    /// Empty if it fits.
    pub obstacles: Vec<Obstacle<'a>>,
    /// The gravest reason, among its resource groups, why even the best of the flavors that cannot fit does not.
    pub no_fit_reason: Option<UnadmittedReason>,
    pub topology: Option<TopologyAssignment>,
}

impl PodSetPlan<'_> {
    fn representative_mode(&self) -> FlavorAssignmentMode {
        let worst = || self.choices.iter().map(|choice| choice.mode).min().unwrap_or(FlavorAssignmentMode::NoFit);
        match self.obstacles.last() {
            None => FlavorAssignmentMode::Fit,
            Some(Obstacle::Error(_)) => FlavorAssignmentMode::NoFit,
            Some(_) => worst(),
        }
    }
}

#[derive(Debug, Default)]
pub struct Assignment<'a> {
    /// It stops at the first pod set that gets no flavors.
    pub pod_sets: Vec<PodSetPlan<'a>>,
    pub usage: Usage,
    /// A warning for each empty pod set that got a flavor too small for one of its Pods.
    pub zero_count_fallbacks: Vec<String>,
    /// The pod sets that need a place.
    pub topology_requests: Vec<PodSetRequest>,
    /// The room that they would newly take.
    pub topology_usage: Vec<TopologyUsage>,
    /// What the search for room has made of the mode.
    mode: Option<FlavorAssignmentMode>,
}

impl Assignment<'_> {
    pub fn representative_mode(&self) -> FlavorAssignmentMode {
        let worst = || self.pod_sets.iter().map(PodSetPlan::representative_mode).min();
        self.mode.or_else(worst).unwrap_or(FlavorAssignmentMode::NoFit)
    }

    /// Gives one mode to all the flavors of a pod set, and to the whole.
    pub fn update_mode(&mut self, pod_set: usize, mode: FlavorAssignmentMode) {
        self.pod_sets[pod_set].choices.iter_mut().for_each(|choice| choice.mode = mode);
        self.mode = Some(mode);
    }

    fn choices(&self) -> impl Iterator<Item = &FlavorAssignment> {
        self.pod_sets.iter().flat_map(|pod_set| &pod_set.choices)
    }

    /// Why a Workload that has no victims waits.
    pub fn resolve_no_fit_reason(&self) -> UnadmittedReason {
        let failed = self.pod_sets.iter().filter(|it| it.representative_mode() == FlavorAssignmentMode::NoFit);
        let reasons = failed.map(|it| it.no_fit_reason.unwrap_or(UnadmittedReason::NoMatchingFlavor));
        reasons.max().unwrap_or(UnadmittedReason::WaitingForQuota)
    }

    pub fn borrows(&self) -> u32 {
        self.choices().map(|choice| choice.borrow_level).max().unwrap_or(0)
    }

    pub fn flavor_resources_need_preemption(&self) -> Vec<FlavorResource> {
        self.choices().filter(|choice| choice.mode == FlavorAssignmentMode::Preempt).map(|choice| choice.fr).collect()
    }

    /// `LastTriedFlavorIdx`, for the searches that stopped before the last flavor.
    pub fn next_flavors(&self) -> Vec<(usize, Str, usize)> {
        let choices = self.pod_sets.iter().enumerate().flat_map(|(at, it)| it.choices.iter().map(move |it| (at, it)));
        choices.filter(|(_, it)| it.next_flavor > 0).map(|(at, it)| (at, it.fr.resource, it.next_flavor)).collect()
    }

    pub fn message(&self) -> String {
        for PodSetPlan { resources, obstacles, .. } in &self.pod_sets {
            if let Some(Obstacle::Error(error)) = obstacles.last() {
                return format!("failed to assign flavors to pod set {}: {error}", resources.name);
            }
        }
        let explain = |pod_set: &PodSetPlan| {
            let mut reasons = Vec::from_iter(pod_set.obstacles.iter().map(ToString::to_string));
            reasons.sort_unstable();
            format!("couldn't assign flavors to pod set {}: {}", pod_set.resources.name, reasons.join(", "))
        };
        Vec::from_iter(self.pod_sets.iter().filter(|it| !it.obstacles.is_empty()).map(explain)).join("; ")
    }

    pub fn to_api(&self, cluster_queue: Str) -> Admission {
        let assigned = |PodSetPlan { resources, choices, topology, .. }: &PodSetPlan| {
            let used = |name| (name, quantity(name, resources.request(name)));
            PodSetAssignment {
                name: resources.name,
                flavors: choices.iter().map(|choice| (choice.fr.resource, choice.fr.flavor)).collect(),
                resource_usage: choices.iter().map(|choice| used(choice.fr.resource)).collect(),
                count: Some(resources.count),
                topology_assignment: topology.clone(),
                ..PodSetAssignment::default()
            }
        };
        Admission {
            cluster_queue,
            pod_set_assignments: self.pod_sets.iter().map(assigned).collect(),
            ..Default::default()
        }
    }
}
