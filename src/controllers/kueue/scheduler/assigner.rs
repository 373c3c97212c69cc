//! The flavor assigner, and the search for a size at which a Workload can be admitted.

use super::{
    assignment::{Assignment, Choice, Mode, Obstacle, PodSetPlan},
    grade::{Grade, Reach, Taste},
    snapshot::{Applicant, Snapshot, Target},
};
use crate::{
    api::{Key, Kind, PodSet, REPLACEMENT_FOR, ResourceGroup, Str},
    controllers::kueue::{
        cache::Holder,
        workload::{Amount, Fr, PodSetResources, Usage},
    },
    releases::{KueueCore, KueueGate},
};

pub struct Assigner<'s, 'a> {
    snapshot: &'s mut Snapshot<'a>,
    applicant: Applicant<'a>,
    /// Where earlier attempts stopped.
    next_flavors: &'s [(usize, Str, usize)],
    /// The slice that the Workload replaces.
    replaced: Option<&'a Holder>,
}

/// One resource group's search for one pod set.
struct Search<'s> {
    pod_set: usize,
    group: &'s ResourceGroup,
    resources: &'s PodSetResources,
    /// What the earlier pod sets use.
    earlier: &'s Usage,
}

impl<'s, 'a> Assigner<'s, 'a> {
    pub fn new(
        snapshot: &'s mut Snapshot<'a>,
        applicant: Applicant<'a>,
        next_flavors: &'s [(usize, Str, usize)],
    ) -> Self {
        let meta = &applicant.info.workload.meta;
        let path =
            meta.annotations.get(REPLACEMENT_FOR).filter(|_| snapshot.has(KueueGate::ElasticJobsViaWorkloadSlices));
        let name = path.and_then(|path| path.strip_prefix(meta.namespace.as_str())?.strip_prefix('/'));
        let replaced =
            name.and_then(|name| snapshot.quota.holder(Key::new(Kind::Workload, meta.namespace, name.into())));
        let replaced = replaced.map(|holder| &**holder).filter(|holder| holder.queue == snapshot.name(applicant.node));
        Self { snapshot, applicant, next_flavors, replaced }
    }

    /// `getInitialAssignments`: the full size, or else the largest size that fits or has victims.
    pub fn nominate(&mut self) -> (Assignment<'a>, Vec<Target<'a>>) {
        let (full, targets) = self.attempt(None);
        let viable = match targets {
            Some(targets) => Ok((full, targets)),
            None => self.reduce().ok_or(full),
        };
        match viable {
            Ok((assignment, mut targets)) => {
                targets.extend(self.replaced.map(|holder| Target { holder, node: self.applicant.node, reason: "" }));
                (assignment, targets)
            }
            Err(full) => (full, Vec::new()),
        }
    }

    /// The targets are `None` if the Workload can neither fit nor preempt at this size.
    fn attempt(&mut self, counts: Option<&[i32]>) -> (Assignment<'a>, Option<Vec<Target<'a>>>) {
        let assignment = self.assign(counts);
        let targets = match assignment.mode() {
            Mode::NoFit => None,
            Mode::Fit => Some(Vec::new()),
            Mode::Preempt => {
                let (needs, requests) = (assignment.needing_preemption(), self.room_needed(&assignment));
                Some(self.snapshot.targets(self.applicant, &needs, &requests)).filter(|targets| !targets.is_empty())
            }
        };
        (assignment, targets)
    }

    /// `PodSetReducer.Search`: a binary search over how many Pods to give up, spread evenly over the pod sets.
    fn reduce(&mut self) -> Option<(Assignment<'a>, Vec<Target<'a>>)> {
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

    /// `TotalRequestsFor`: what preemption has to make room for.
    fn room_needed(&self, assignment: &Assignment) -> Usage {
        let mut needed = Usage::default();
        for (at, (plan, full)) in assignment.pod_sets.iter().zip(&self.applicant.info.pod_sets).enumerate() {
            let count = match self.replaced.and_then(|holder| holder.info.pod_sets.get(at)) {
                Some(old) => full.count - old.count,
                None if self.snapshot.has(KueueCore::PartialPreemptsFullSize) => full.count,
                None => plan.resources.count,
            };
            let resources = full.clone().scaled_to(count);
            for Choice { fr, .. } in &plan.choices {
                let counts_pods = fr.resource == "pods" && !self.snapshot.has(KueueCore::PreemptionIgnoresPodCount);
                let amount = if counts_pods { count.into() } else { resources.request(fr.resource) };
                if amount != 0 {
                    needed.add(*fr, amount);
                }
            }
        }
        needed
    }

    fn group_of(&self, resource: &str) -> Option<&'a ResourceGroup> {
        let covers = |group: &&ResourceGroup| group.covered_resources.iter().any(|covered| *covered == resource);
        self.applicant.spec.resource_groups.iter().find(covers)
    }

    /// `assignFlavors`.
    fn assign(&mut self, counts: Option<&[i32]>) -> Assignment<'a> {
        let mut assignment = Assignment::default();
        for (at, full) in self.applicant.info.pod_sets.iter().enumerate() {
            let count = counts.and_then(|counts| counts.get(at)).copied().unwrap_or(full.count);
            let mut resources = full.clone().scaled_to(count);
            if self.group_of("pods").is_some() {
                resources.requests.retain(|(name, _)| *name != "pods");
                resources.requests.push(("pods".into(), resources.count.into()));
            }
            let plan = self.assign_pod_set(at, resources, &assignment.usage);
            let by_difference = self.snapshot.has(KueueCore::SliceChargedByDifference);
            let old = self.replaced.and_then(|holder| holder.info.pod_sets.get(at)).filter(|_| by_difference);
            for Choice { fr, .. } in &plan.choices {
                assignment
                    .usage
                    .add(*fr, plan.resources.request(fr.resource) - old.map_or(0, |it| it.request(fr.resource)));
            }
            let has_failed = plan.choices.is_empty() && !plan.resources.requests.is_empty();
            assignment.pod_sets.push(plan);
            if has_failed {
                break;
            }
        }
        assignment
    }

    fn assign_pod_set(&mut self, pod_set: usize, resources: PodSetResources, earlier: &Usage) -> PodSetPlan<'a> {
        let (mut choices, mut obstacles) = (Vec::<Choice>::new(), Vec::new());
        for &(resource, amount) in &resources.requests {
            if choices.iter().any(|choice| choice.fr.resource == resource) {
                continue;
            }
            let (found, in_the_way) = match self.group_of(&resource) {
                Some(group) => self.find_flavor(&Search { pod_set, group, resources: &resources, earlier }, resource),
                None if self.is_free(amount) => continue,
                None => (Vec::new(), vec![Obstacle::Uncovered(resource)]),
            };
            if found.is_empty() {
                (choices, obstacles) = (found, in_the_way);
                break;
            }
            choices.extend(found);
            obstacles.extend(in_the_way);
        }
        PodSetPlan { resources, choices, obstacles }
    }

    /// Whether a request for a resource that the queue does not cover is let through.
    fn is_free(&self, amount: Amount) -> bool {
        self.snapshot.config.resources.ignore_undeclared
            || amount == 0 && self.snapshot.has(KueueCore::UncoveredZeroRequestIgnored)
    }

    /// `findFlavorForPodSets`: one flavor for all the resources of a group, or none.
    fn find_flavor(&mut self, search: &Search, resource: Str) -> (Vec<Choice>, Vec<Obstacle<'a>>) {
        let taste = Taste(&self.applicant.spec.flavor_fungibility, self.snapshot.release);
        let is_fungible = self.snapshot.has(KueueGate::FlavorFungibility);
        let resumed = self.next_flavors.iter().find(|it| (it.0, it.1) == (search.pod_set, resource));
        let (mut best, mut best_grade, mut obstacles, mut next) = (Vec::new(), Grade::WORST, Vec::new(), 0);
        for (at, flavor) in search.group.flavors.iter().enumerate().skip(resumed.map_or(0, |it| it.2)) {
            let (choices, grade) = self.try_flavor(search, flavor.name, &taste, &mut obstacles);
            let is_settled = taste.settles_for(grade);
            if is_settled || if is_fungible { taste.prefers(grade, best_grade) } else { grade.reach > best_grade.reach }
            {
                (best, best_grade) = (choices, grade);
            }
            if is_settled {
                next = if is_fungible { (at + 1) % search.group.flavors.len() } else { 0 };
                break;
            }
        }
        best.iter_mut().for_each(|choice| choice.next_flavor = next);
        if best_grade.reach == Reach::Fit {
            obstacles.clear();
        }
        (best, obstacles)
    }

    fn try_flavor(
        &mut self,
        search: &Search,
        flavor: Str,
        taste: &Taste,
        obstacles: &mut Vec<Obstacle<'a>>,
    ) -> (Vec<Choice>, Grade) {
        let (mut choices, mut worst) = (Vec::new(), Grade::BEST);
        let pod_set = self.applicant.info.workload.spec.pod_sets.get(search.pod_set);
        if let Some(Err(obstacle)) = pod_set.map(|it| self.snapshot.placement(&it.template.spec, flavor, search.group))
        {
            obstacles.push(obstacle);
            return (choices, Grade::WORST);
        }
        let old = self.replaced.and_then(|holder| holder.info.pod_sets.get(search.pod_set));
        let covered =
            search.resources.requests.iter().filter(|(name, _)| search.group.covered_resources.contains(name));
        for &(resource, mut amount) in covered {
            match old.map(|old| (old, old.flavors.value(&resource))) {
                Some((old, original)) if original == flavor => amount -= old.request(resource),
                Some((_, original)) => {
                    worst = Grade::WORST;
                    obstacles.push(Obstacle::SliceFlavor { flavor, original });
                }
                None => {}
            }
            let fr = Fr { flavor, resource };
            let (grade, obstacle) = self.snapshot.grade(self.applicant, fr, search.earlier.get(fr), amount);
            obstacles.extend(obstacle);
            worst = taste.worse(worst, grade);
            choices.push(Choice { fr, mode: grade.mode(), borrow_level: grade.borrow_level, next_flavor: 0 });
            if worst.reach == Reach::NoFit && !self.snapshot.has(KueueCore::EveryShortageReported) {
                break;
            }
        }
        (choices, worst)
    }
}
