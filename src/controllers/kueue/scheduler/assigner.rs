//! The flavor assigner, and the search for a size at which a Workload can be admitted.

use std::ops::Range;

use super::{
    assignment::{Assignment, FlavorAssignment, FlavorAssignmentMode, Obstacle, PodSetPlan},
    granular_mode::{FungibilityPolicy, GranularMode, PreemptionMode},
    probe::{CapacityProbe, zero_count_fallback_message},
    snapshot::{Applicant, CacheSnapshot, PreemptionTarget},
};
use crate::{
    api::{Key, Kind, PodSet, REPLACEMENT_FOR, ResourceGroup, Str},
    controllers::kueue::{
        cache::ReservingWorkload,
        workload::{Amount, FlavorResource, PodSetResources, UnadmittedReason, Usage, accumulate, to_int64},
    },
    releases::{KueueCore, KueueGate, KueueTas},
};

pub struct FlavorAssigner<'s, 'a> {
    snapshot: &'s mut CacheSnapshot<'a>,
    applicant: Applicant<'a>,
    /// Where earlier attempts stopped.
    next_flavors: &'s [(usize, Str, usize)],
    /// The slice that the Workload replaces.
    replaced: Option<&'a ReservingWorkload>,
    /// `NominationMapping`: the assignment whose flavors are the only ones to try.
    nominated: Option<&'s Assignment<'a>>,
}

/// What one resource group's search came to.
#[derive(Default)]
struct FlavorSearchResult<'a> {
    /// One flavor for all the resources of the group, or none.
    choices: Vec<FlavorAssignment>,
    obstacles: Vec<Obstacle<'a>>,
    /// The mildest reason among the flavors that cannot fit.
    no_fit_reason: Option<UnadmittedReason>,
}

/// One resource group's search for one pod set.
#[derive(Clone, Copy)]
struct FlavorSearch<'s> {
    pod_set: usize,
    group: &'s ResourceGroup,
    resources: &'s PodSetResources,
    /// What the earlier pod sets use.
    earlier: &'s Usage,
    probe: Option<&'s CapacityProbe>,
}

impl<'s, 'a> FlavorAssigner<'s, 'a> {
    pub fn new(
        snapshot: &'s mut CacheSnapshot<'a>,
        applicant: Applicant<'a>,
        next_flavors: &'s [(usize, Str, usize)],
    ) -> Self {
        let meta = &applicant.info.workload.meta;
        let path =
            meta.annotations.get(REPLACEMENT_FOR).filter(|_| snapshot.has(KueueGate::ElasticJobsViaWorkloadSlices));
        let named = path.and_then(|path| path.split_once('/'));
        let named = named.filter(|(namespace, _)| {
            meta.namespace == *namespace || !snapshot.has(KueueCore::ReplacedSliceInOwnNamespace)
        });
        let replaced = named.and_then(|(namespace, name)| {
            snapshot.quota.reserving_workload(Key::new(Kind::Workload, namespace.into(), name.into()))
        });
        let replaced =
            replaced.map(|reserving| &**reserving).filter(|reserving| reserving.queue == snapshot.name(applicant.node));
        Self { snapshot, applicant, next_flavors, replaced, nominated: None }
    }

    pub fn keeping_flavors_of(self, nominated: &'s Assignment<'a>) -> Self {
        Self { nominated: Some(nominated), ..self }
    }

    /// The full size, or else the largest size that fits or has victims.
    pub fn get_initial_assignments(&mut self) -> (Assignment<'a>, Vec<PreemptionTarget<'a>>) {
        let (full, targets) = self.attempt(None);
        let viable = match targets {
            Some(targets) => Ok((full, targets)),
            None => self.search_reduced_counts().ok_or(full),
        };
        match viable {
            Ok((mut assignment, mut targets)) => {
                targets
                    .extend(self.replaced.map(|reserving| PreemptionTarget::new(reserving, self.applicant.node, "")));
                self.snapshot.place_after_preemption(self.applicant, &mut assignment, &targets);
                (assignment, targets)
            }
            Err(full) => (full, Vec::new()),
        }
    }

    /// The targets are `None` if the Workload can neither fit nor preempt at this size.
    fn attempt(&mut self, counts: Option<&[i32]>) -> (Assignment<'a>, Option<Vec<PreemptionTarget<'a>>>) {
        let assignment = self.assign_flavors(counts);
        let simulated = std::mem::take(&mut self.snapshot.simulated);
        let targets = match assignment.representative_mode() {
            FlavorAssignmentMode::NoFit => None,
            FlavorAssignmentMode::Fit => Some(Vec::new()),
            FlavorAssignmentMode::Preempt => {
                let (needs, requests) =
                    (assignment.flavor_resources_need_preemption(), self.total_requests_for(&assignment));
                let to_place = &assignment.topology_requests;
                let is_simple = to_place.is_empty() && requests.iter().map(|(fr, _)| fr).eq(needs.iter().copied());
                let targets = match simulated.into_iter().find(|(asked, _)| is_simple && *asked == requests) {
                    Some((_, targets)) => targets,
                    None => self.snapshot.get_targets(self.applicant, &needs, &requests, to_place),
                };
                Some(targets).filter(|targets| !targets.is_empty())
            }
        };
        (assignment, targets)
    }

    /// `PodSetReducer.Search`: a binary search over how many Pods to give up, spread evenly over the pod sets.
    fn search_reduced_counts(&mut self) -> Option<(Assignment<'a>, Vec<PreemptionTarget<'a>>)> {
        let pod_sets = &self.applicant.info.workload.spec.pod_sets;
        let slack = |it: &PodSet| (i128::from(it.count) - i128::from(it.min_count.unwrap_or(it.count))).max(0);
        let total: i128 = pod_sets.iter().map(slack).sum();
        if total == 0 || !self.snapshot.has(KueueGate::PartialAdmission) {
            return None;
        }
        let (mut low, mut high, mut best) = (0, total + 1, None);
        while low < high {
            let middle = (low + high) / 2;
            let counts =
                Vec::from_iter(pod_sets.iter().map(|it| (i128::from(it.count) - slack(it) * middle / total) as i32));
            match self.attempt(Some(&counts)) {
                (assignment, Some(targets)) => (high, best) = (middle, Some((assignment, targets))),
                (_, None) => low = middle + 1,
            }
        }
        best
    }

    /// What preemption has to make room for.
    fn total_requests_for(&self, assignment: &Assignment) -> Usage {
        let mut needed = Usage::default();
        for (at, (plan, full)) in assignment.pod_sets.iter().zip(&self.applicant.info.pod_sets).enumerate() {
            let count = match self.replaced.and_then(|reserving| reserving.info.pod_sets.get(at)) {
                Some(old) => plan.resources.count - old.count,
                None if !self.snapshot.has(KueueCore::PartialPreemptsReducedSize) => full.count,
                None => plan.resources.count,
            };
            let resources = full.clone().scaled_to(count);
            for FlavorAssignment { fr, .. } in &plan.choices {
                let counts_pods = fr.resource == "pods" && self.snapshot.has(KueueCore::PreemptionCountsPods);
                let amount = if counts_pods { count.into() } else { resources.request(fr.resource) };
                if amount != 0 {
                    needed.add(*fr, amount);
                }
            }
        }
        needed
    }

    fn rg_by_resource(&self, resource: &str) -> Option<&'a ResourceGroup> {
        let covers = |group: &&ResourceGroup| group.covered_resources.iter().any(|covered| *covered == resource);
        self.applicant.spec.resource_groups.iter().find(covers)
    }

    fn assign_flavors(&mut self, counts: Option<&[i32]>) -> Assignment<'a> {
        let (mut assignment, info) = (Assignment::default(), self.applicant.info);
        while assignment.pod_sets.len() < info.pod_sets.len() {
            let members = self.group_at(assignment.pod_sets.len());
            if info.workload.is_reserved() {
                assignment.pod_sets.extend(members.map(|at| self.keep_flavors(at, counts)));
                continue;
            }
            self.assign_group(members.clone(), counts, &mut assignment);
            let has_failed = |plan: &PodSetPlan| plan.choices.is_empty() && !plan.resources.requests.is_empty();
            if assignment.pod_sets[members].iter().any(has_failed) {
                break;
            }
        }
        if !self.snapshot.has(KueueCore::PodSetSumsSaturate) {
            assignment.usage = assignment.usage.map(|_, amount| to_int64(amount, false));
        }
        self.snapshot.assign_topology(self.applicant, &mut assignment);
        assignment
    }

    /// The pod sets from this one on that get their flavors together: a leader and its workers, or this one alone.
    fn group_at(&self, first: usize) -> Range<usize> {
        let info = self.applicant.info;
        let name = |at: usize| info.workload.spec.pod_sets.get(at).and_then(PodSet::group_name);
        let others =
            (first + 1..info.pod_sets.len()).take_while(|at| name(first).is_some() && name(*at) == name(first));
        first..first + 1 + others.count()
    }

    fn resources_of(&self, at: usize, counts: Option<&[i32]>) -> PodSetResources {
        let full = &self.applicant.info.pod_sets[at];
        let count = counts.and_then(|counts| counts.get(at)).copied().unwrap_or(full.count);
        let mut resources = full.clone().scaled_to(count);
        if self.rg_by_resource("pods").is_some() {
            resources.requests.retain(|(name, _)| *name != "pods");
            resources.requests.push(("pods".into(), resources.count.into()));
        }
        resources
    }

    /// In a second pass, the flavors and their quota are the Workload's already.
    fn keep_flavors(&self, at: usize, counts: Option<&[i32]>) -> PodSetPlan<'a> {
        let resources = self.resources_of(at, counts);
        let kept = |(resource, &flavor)| FlavorAssignment {
            fr: FlavorResource { flavor, resource },
            mode: FlavorAssignmentMode::Fit,
            borrow_level: 0,
            next_flavor: 0,
        };
        let mut placed = self.applicant.info.workload.topology_assignments();
        let topology = placed.find(|(it, _)| it.name == resources.name).map(|(_, topology)| topology.clone());
        let choices = resources.flavors.iter().map(kept).collect();
        PodSetPlan { resources, choices, obstacles: Vec::new(), no_fit_reason: None, topology }
    }

    fn assign_group(&mut self, members: Range<usize>, counts: Option<&[i32]>, assignment: &mut Assignment<'a>) {
        let mut total = self.resources_of(members.start, counts);
        for other in members.clone().skip(1).map(|at| self.resources_of(at, counts)) {
            total.count = total.count.saturating_add(other.count);
            other.requests.into_iter().for_each(|(name, amount)| accumulate(&mut total.requests, name, amount));
        }
        let whole = self.assign_pod_set(members.start, total, assignment);
        if members.len() == 1 {
            return self.append(whole, assignment);
        }
        members.for_each(|at| {
            self.append(self.resolve_pod_set_flavors(&whole, self.resources_of(at, counts)), assignment)
        });
    }

    /// One member's part of a group's flavors. A leader that requests nothing still needs one with a Topology.
    fn resolve_pod_set_flavors(&self, group: &PodSetPlan<'a>, resources: PodSetResources) -> PodSetPlan<'a> {
        let is_own = |choice: &FlavorAssignment| match &resources.requests[..] {
            [] => {
                self.snapshot.tas.has_flavor(choice.fr.flavor) && self.snapshot.has(KueueTas::EmptyLeaderSharesFlavor)
            }
            requests => requests.iter().any(|(name, _)| *name == choice.fr.resource),
        };
        let choices = group.choices.iter().copied().filter(is_own).collect();
        PodSetPlan { resources, choices, obstacles: group.obstacles.clone(), topology: None, ..*group }
    }

    fn append(&self, plan: PodSetPlan<'a>, assignment: &mut Assignment<'a>) {
        let old = self.replaced.and_then(|reserving| reserving.info.pod_sets.get(assignment.pod_sets.len()));
        let old = old.filter(|_| self.snapshot.has(KueueCore::SliceChargedByDifference));
        for FlavorAssignment { fr, .. } in &plan.choices {
            assignment
                .usage
                .add(*fr, plan.resources.request(fr.resource) - old.map_or(0, |it| it.request(fr.resource)));
        }
        assignment.pod_sets.push(plan);
    }

    fn assign_pod_set(
        &mut self,
        pod_set: usize,
        resources: PodSetResources,
        so_far: &mut Assignment,
    ) -> PodSetPlan<'a> {
        let probe = CapacityProbe::new(self.snapshot, self.applicant, so_far, resources.count);
        let (earlier, probe) = (&so_far.usage, probe.as_ref());
        let mut all = FlavorSearchResult::default();
        for &(resource, amount) in &resources.requests {
            if all.choices.iter().any(|choice| choice.fr.resource == resource) {
                continue;
            }
            let found = match self.rg_by_resource(&resource) {
                Some(group) => {
                    let search = FlavorSearch { pod_set, group, resources: &resources, earlier, probe };
                    self.find_flavor_or_fall_back(search, resource, &mut so_far.zero_count_fallbacks)
                }
                None if self.is_free(amount) => continue,
                None => {
                    let decides = self.snapshot.has(KueueCore::UncoveredRequestDecidesReason);
                    let no_fit_reason = decides.then_some(UnadmittedReason::NoMatchingFlavor);
                    FlavorSearchResult {
                        choices: Vec::new(),
                        obstacles: vec![Obstacle::Uncovered(resource)],
                        no_fit_reason,
                    }
                }
            };
            all.no_fit_reason = all.no_fit_reason.max(found.no_fit_reason);
            if found.choices.is_empty() {
                (all.choices, all.obstacles) = (found.choices, found.obstacles);
                break;
            }
            all.choices.extend(found.choices);
            all.obstacles.extend(found.obstacles);
        }
        PodSetPlan {
            resources,
            choices: all.choices,
            obstacles: all.obstacles,
            no_fit_reason: all.no_fit_reason,
            topology: None,
        }
    }

    /// Whether a request for a resource that the queue does not cover is let through.
    fn is_free(&self, amount: Amount) -> bool {
        self.snapshot.config.resources.ignore_undeclared
            || amount == 0 && self.snapshot.has(KueueCore::UncoveredZeroRequestIgnored)
    }

    /// The probe is a preference: if no flavor passes it, the search is made again without it.
    fn find_flavor_or_fall_back(
        &mut self,
        search: FlavorSearch,
        resource: Str,
        warnings: &mut Vec<String>,
    ) -> FlavorSearchResult<'a> {
        let probed = self.find_flavor_for_pod_sets(&search, resource);
        if search.probe.is_none() || !probed.choices.is_empty() {
            return probed;
        }
        let found = self.find_flavor_for_pod_sets(&FlavorSearch { probe: None, ..search }, resource);
        if !found.choices.is_empty() {
            let (queue, given) = (self.snapshot.name(self.applicant.node), found.choices.iter().map(|it| it.fr));
            let given = Vec::from_iter(given);
            warnings.push(zero_count_fallback_message(search.resources.name, queue, &given, &probed.obstacles));
        }
        found
    }

    fn find_flavor_for_pod_sets(&mut self, search: &FlavorSearch, resource: Str) -> FlavorSearchResult<'a> {
        let policy = FungibilityPolicy(&self.applicant.spec.flavor_fungibility, self.snapshot.release);
        let is_fungible = self.snapshot.has(KueueGate::FlavorFungibility);
        let resumed = self.next_flavors.iter().find(|it| (it.0, it.1) == (search.pod_set, resource));
        let (mut best, mut best_mode, mut obstacles, mut next) = (Vec::new(), GranularMode::WORST, Vec::new(), 0);
        let nominated = self.nominated.and_then(|it| {
            let members = it.pod_sets.get(self.group_at(search.pod_set))?;
            members.iter().flat_map(|plan| &plan.choices).find(|it| it.fr.resource == resource)
        });
        let flavors = search.group.flavors.iter().enumerate().skip(resumed.map_or(0, |it| it.2));
        let mut no_fit_reason = None;
        for (at, flavor) in flavors.filter(|(_, flavor)| nominated.is_none_or(|it| it.fr.flavor == flavor.name)) {
            let earlier_obstacles = obstacles.len();
            let (choices, granular) = self.try_flavor(search, flavor.name, &policy, &mut obstacles);
            if granular.preemption_mode == PreemptionMode::NoFit {
                let gravest = obstacles[earlier_obstacles..].iter().map(Obstacle::no_fit_reason).max();
                no_fit_reason = no_fit_reason.into_iter().chain(gravest).min();
            }
            let is_settled = policy.settles_for(granular);
            if is_settled
                || if is_fungible {
                    policy.is_preferred(granular, best_mode)
                } else {
                    granular.preemption_mode > best_mode.preemption_mode
                }
            {
                (best, best_mode) = (choices, granular);
            }
            if is_settled {
                next = if is_fungible { (at + 1) % search.group.flavors.len() } else { 0 };
                break;
            }
        }
        best.iter_mut().for_each(|choice| choice.next_flavor = next);
        if best_mode.preemption_mode == PreemptionMode::Fit {
            obstacles.clear();
        }
        FlavorSearchResult { choices: best, obstacles, no_fit_reason }
    }

    fn try_flavor(
        &mut self,
        search: &FlavorSearch,
        flavor: Str,
        policy: &FungibilityPolicy,
        obstacles: &mut Vec<Obstacle<'a>>,
    ) -> (Vec<FlavorAssignment>, GranularMode) {
        let (mut choices, mut worst) = (Vec::new(), GranularMode::BEST);
        let members = self.applicant.info.workload.spec.pod_sets.get(self.group_at(search.pod_set)).unwrap_or_default();
        let check = |pod_set: &PodSet| {
            self.snapshot.check_flavor_for_tas(self.applicant, pod_set, flavor, search.group)?;
            self.snapshot.check_flavor_for_pod_sets(&pod_set.template.spec, flavor, search.group)
        };
        if let Err(obstacle) = members.iter().try_for_each(check) {
            obstacles.push(obstacle);
            return (choices, GranularMode::WORST);
        }
        let too_small = search.probe.map(|it| it.obstacles(self.snapshot, self.applicant.node, search.group, flavor));
        if let Some(found) = too_small.filter(|found| !found.is_empty()) {
            obstacles.extend(found);
            return (choices, GranularMode::WORST);
        }
        let old = self.replaced.and_then(|reserving| reserving.info.pod_sets.get(search.pod_set));
        let old = old.filter(|old| {
            old.count > 0 || !self.snapshot.has(KueueGate::ElasticJobsViaWorkloadSlicesFlavorChangeFromZero)
        });
        let covered =
            search.resources.requests.iter().filter(|(name, _)| search.group.covered_resources.contains(name));
        for &(resource, mut amount) in covered {
            match old.map(|old| (old, old.flavors.value(&resource))) {
                Some((old, original)) if original == flavor => amount -= old.request(resource),
                Some((_, original)) => {
                    worst = GranularMode::WORST;
                    obstacles.push(Obstacle::SliceFlavor { flavor, original });
                }
                None => {}
            }
            let fr = FlavorResource { flavor, resource };
            let (granular, obstacle) =
                self.snapshot.fits_resource_quota(self.applicant, fr, search.earlier.get(fr), amount);
            obstacles.extend(obstacle);
            worst = policy.worse(worst, granular);
            choices.push(FlavorAssignment {
                fr,
                mode: granular.flavor_assignment_mode(),
                borrow_level: granular.borrow_level,
                next_flavor: 0,
            });
            if worst.preemption_mode == PreemptionMode::NoFit && !self.snapshot.has(KueueCore::EveryShortageReported) {
                break;
            }
        }
        (choices, worst)
    }
}
