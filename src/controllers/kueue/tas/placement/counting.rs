//! How much of a pod set each domain could take: `fillInCounts`.

use serde::Deserialize;

use super::{Problem, path_text};
use crate::{
    api::{Node, NodeSelectorTerm, Str, Taint},
    controllers::kueue::tas::{
        request::PodShape,
        site::{Demand, Remainder},
        tree::DomainId,
    },
    releases::{KueueGate, KueueTas},
};

/// `domainState`. Where no leader is asked for, the counts beside one equal the plain ones. Below the level of
/// slices, there are none.
#[derive(Clone, Copy, Debug, Default)]
pub struct Room {
    pub pods: i32,
    pub pods_beside_leader: i32,
    pub slices: i32,
    pub slices_beside_leader: i32,
    /// The whole slices that fit beside a short one, if that fits.
    pub slices_beside_tail: Option<i32>,
    pub slices_beside_both: Option<i32>,
    pub takes_leader: bool,
    /// The weights of the preferred terms that its Nodes match.
    pub affinity: i64,
}

impl Room {
    pub fn capacity(&self, with_leader: bool) -> i32 {
        if with_leader { self.slices_beside_leader } else { self.slices }
    }

    pub fn capacity_with(&self, leader: bool, tail: bool) -> Option<i32> {
        match (leader, tail) {
            (_, false) => Some(self.capacity(leader)),
            (false, true) => self.slices_beside_tail,
            (true, true) => self.slices_beside_both,
        }
    }

    pub fn cut_into(mut self, size: i32, tail: i32) -> Self {
        let beside_tail = |pods: i32| (tail > 0 && pods >= tail).then(|| (pods - tail) / size);
        (self.slices, self.slices_beside_leader) = (self.pods / size, self.pods_beside_leader / size);
        (self.slices_beside_tail, self.slices_beside_both) =
            (beside_tail(self.pods), beside_tail(self.pods_beside_leader));
        self
    }

    fn tail_cost(&self) -> Option<i32> {
        Some(self.slices - self.slices_beside_tail?)
    }

    /// The slices that a set of domains loses if this one takes the leader, and it or one of `others` the short slice.
    pub fn leader_cost(&self, has_tail: bool, others: impl Iterator<Item = Self>) -> Option<i32> {
        let own = self.takes_leader.then(|| self.slices - self.slices_beside_leader)?;
        if !has_tail {
            return Some(own);
        }
        let apart = others.filter_map(|other| other.tail_cost()).map(|cost| own.saturating_add(cost));
        apart.chain(self.slices_beside_both.map(|left| self.slices - left)).min()
    }
}

/// Why a leaf takes none of the Pods.
pub enum Exclusion<'a> {
    Taint(&'a Taint),
    NodeSelector,
    Affinity,
    TopologyDomain,
    Resource(Str),
}

#[derive(Deserialize)]
struct PreferredTerm {
    weight: i32,
    preference: NodeSelectorTerm,
}

pub struct Counter<'a> {
    problem: &'a Problem<'a>,
    used: &'a [i64],
    workers: Demand,
    leader: Option<Demand>,
    preferred: Vec<PreferredTerm>,
}

impl<'a> Counter<'a> {
    pub fn new(problem: &'a Problem, used: &'a [i64]) -> Self {
        let demand = |pod: &PodShape| Demand::new(&problem.site.tree, &pod.requests);
        let affinity = problem.workers.affinity.as_ref().and_then(|it| it.node_affinity.as_ref());
        let terms = affinity.and_then(|it| it.rest.get("preferredDuringSchedulingIgnoredDuringExecution"));
        let terms = terms.filter(|_| problem.release.has(KueueGate::TASRespectNodeAffinityPreferred));
        let preferred = terms.and_then(|terms| Vec::deserialize(terms).ok()).unwrap_or_default();
        Self { problem, used, workers: demand(problem.workers), leader: problem.leader.map(demand), preferred }
    }

    pub fn fill_in_counts(&self) -> Vec<Room> {
        let tree = &self.problem.site.tree;
        let mut rooms = vec![Room::default(); tree.domains.len()];
        (0..rooms.len()).rev().for_each(|id| rooms[id] = self.count(id, &rooms));
        rooms
    }

    /// Corrects the counts of a vacant site for the domains in use, and those above them.
    pub fn recount(&self, rooms: &mut [Room]) {
        let (tree, mut stale) = (&self.problem.site.tree, Vec::new());
        for (level, tier) in tree.tiers.iter().enumerate().rev() {
            if level >= tree.lowest_level() {
                stale.extend(tier.clone().filter(|id| self.used[id * tree.resources.len()] != 0));
                stale.sort_unstable();
            }
            stale.dedup();
            for id in &mut stale {
                rooms[*id] = self.count(*id, rooms);
                *id = tree.domains[*id].parent.unwrap_or(*id);
            }
        }
    }

    fn count(&self, id: DomainId, rooms: &[Room]) -> Room {
        let tree = &self.problem.site.tree;
        if id >= tree.leaves().start { self.sliced(id, self.count_leaf(id)) } else { self.add_up(id, rooms, true) }
    }

    /// Gives a domain its slices if it is of their level.
    pub fn sliced(&self, id: DomainId, room: Room) -> Room {
        let layout = &self.problem.layout;
        let is_of_level = self.problem.site.tree.tiers[layout.slice_level()].contains(&id);
        if is_of_level { room.cut_into(layout.slice_size(), layout.tail) } else { room }
    }

    /// The taints, selector and required affinity: `FindFeasibleNodes`.
    fn filter<'n>(&self, pod: &PodShape, node: &'n Node) -> Option<Exclusion<'n>> {
        let required = || pod.affinity.as_ref()?.node_affinity.as_ref()?.required.as_ref();
        let tolerations = || pod.tolerations.iter().chain(&self.problem.site.spec.tolerations);
        if let Some(taint) = node.scheduling_taints().find(|taint| !tolerations().any(|it| it.tolerates(taint, true))) {
            Some(Exclusion::Taint(taint))
        } else if !node.has_labels(&pod.node_selector) {
            Some(Exclusion::NodeSelector)
        } else {
            required().filter(|required| !required.matches(node)).map(|_| Exclusion::Affinity)
        }
    }

    fn is_outside(&self, leaf: DomainId) -> bool {
        self.problem.within.is_some_and(|within| {
            let path = path_text(&self.problem.site.tree.domains[leaf].path);
            let is_whole = |rest: &str| rest.is_empty() || rest.starts_with(',');
            let is_exact = self.problem.release.has(KueueTas::ReplacementMatchesWholeNames);
            !path.strip_prefix(within).is_some_and(|rest| is_whole(rest) || !is_exact)
        })
    }

    pub fn exclusion(&self, leaf: DomainId) -> Option<Exclusion<'a>> {
        let site = self.problem.site;
        let filtered = site.tree.domains[leaf].node.as_ref().and_then(|node| self.filter(self.problem.workers, node));
        filtered
            .or_else(|| self.is_outside(leaf).then_some(Exclusion::TopologyDomain))
            .or_else(|| self.workers.limiting_resource(site.row(self.used, leaf)).map(Exclusion::Resource))
    }

    /// Older releases hold the leader to the workers' filters, and not to its own.
    fn count_leaf(&self, leaf: DomainId) -> Room {
        let Problem { site, workers, leader, release, .. } = self.problem;
        let node = site.tree.domains[leaf].node.as_ref();
        let allows = |pod: &PodShape| node.is_none_or(|node| self.filter(pod, node).is_none());
        let takes_workers = allows(workers);
        let is_apart = release.has(KueueGate::TASLeaderPodSetFeasibility);
        let may_lead = leader.is_some_and(|leader| if is_apart { allows(leader) } else { takes_workers });
        let room =
            if self.is_outside(leaf) { Room::default() } else { self.measure(site.row(self.used, leaf), may_lead) };
        if !takes_workers {
            return Room { takes_leader: room.takes_leader, ..Room::default() };
        }
        let matched = self.preferred.iter().filter(|term| node.is_some_and(|node| term.preference.matches(node)));
        Room { affinity: matched.map(|term| i64::from(term.weight)).sum(), ..room }
    }

    fn measure(&self, left: Remainder, may_lead: bool) -> Room {
        let pods = self.workers.count_in(left, None);
        let leader = self.leader.as_ref().filter(|leader| may_lead && leader.count_in(left, None) > 0);
        let pods_beside_leader = leader.map_or(pods, |leader| self.workers.count_in(left, Some(leader)));
        Room { pods, pods_beside_leader, takes_leader: leader.is_some(), ..Room::default() }
    }

    /// A domain's room from its children's. The leader and a short slice each go where they cost least.
    pub fn add_up(&self, id: DomainId, rooms: &[Room], heeds_inner_layers: bool) -> Room {
        let Problem { site, layout, .. } = self.problem;
        let (children, level) = (&rooms[site.tree.children(id)], site.tree.domains[id].path.len() - 1);
        let unit = if heeds_inner_layers && level >= layout.slice_level() { layout.unit_at(level + 1) } else { 1 };
        let usable = |pods: i32| if unit == 1 { pods } else { pods - pods % unit };
        let mut room = Room::default();
        for child in children {
            room.pods = room.pods.saturating_add(usable(child.pods));
            room.slices = room.slices.saturating_add(child.slices);
            room.affinity += child.affinity;
        }
        (room.pods_beside_leader, room.slices_beside_leader) = (room.pods, room.slices);
        if self.leader.is_some() {
            let hosts = || children.iter().filter(|child| child.takes_leader);
            room.takes_leader = hosts().next().is_some();
            room.pods_beside_leader -=
                hosts().map(|it| usable(it.pods) - usable(it.pods_beside_leader)).min().unwrap_or(room.pods);
            room.slices_beside_leader -=
                hosts().map(|it| it.slices - it.slices_beside_leader).min().unwrap_or(room.slices);
        }
        if layout.tail > 0 {
            let others = |at| children.iter().enumerate().filter(move |(other, _)| *other != at).map(|(_, it)| *it);
            let both = children.iter().enumerate().filter_map(|(at, child)| child.leader_cost(true, others(at)));
            room.slices_beside_tail = children.iter().filter_map(Room::tail_cost).min().map(|cost| room.slices - cost);
            room.slices_beside_both = both.min().map(|cost| room.slices - cost);
        }
        if site.tree.has_added_level() && level == site.tree.lowest_level() {
            // Assignments do not say which Node they use, so only the domain as a whole shows their usage.
            let whole = self.measure(site.row(self.used, id), true);
            room.pods = room.pods.min(whole.pods);
            room.pods_beside_leader = room.pods_beside_leader.min(whole.pods_beside_leader);
            room.takes_leader &= whole.takes_leader;
        }
        self.sliced(id, room)
    }
}
