//! The gate TASBalancedPlacement: a preferred level's Pods go to as few domains as a greedy choice would use, but are
//! shared evenly among them.

use std::{cmp::Reverse, collections::BTreeMap, ops::Range};

use super::{
    Problem, Share,
    choice::Chooser,
    counting::{Counter, Room},
};
use crate::controllers::kueue::tas::tree::DomainId;

pub struct Balanced {
    /// The rooms without the domains that are too small for an even share.
    pub rooms: Vec<Room>,
    pub level: usize,
    pub shares: Vec<Share>,
}

/// What a greedy choice comes to.
struct Greedy {
    domains: usize,
    leader_in: Option<DomainId>,
    last: Option<DomainId>,
}

/// Siblings at the requested level, and the fewest slices that any domain below them would get.
struct Family {
    members: Range<DomainId>,
    threshold: i32,
    domains: usize,
    rooms: Vec<Room>,
}

struct Balancer<'a> {
    problem: &'a Problem<'a>,
    counter: &'a Counter<'a>,
}

/// `None` if no even placement is found, and the ordinary one applies.
pub fn place(problem: &Problem, counter: &Counter, rooms: &[Room]) -> Option<Balanced> {
    let (balancer, layout) = (Balancer { problem, counter }, &problem.layout);
    let Family { members, threshold, rooms, .. } = balancer.best_family(rooms)?;
    let (mut domains, mut level) = (Vec::from_iter(members), layout.level);
    if level < layout.slice_level() {
        domains.sort_by(|a, b| {
            let size = |id: &DomainId| Reverse((rooms[*id].takes_leader, rooms[*id].slices_beside_leader));
            size(a).cmp(&size(b)).then_with(|| balancer.entropy(&rooms, *b).total_cmp(&balancer.entropy(&rooms, *a)))
        });
        (domains, level) = (balancer.receivers(balancer.select_optimal_domain_set(&rooms, &domains)?), level + 1);
        domains.sort_unstable();
    }
    let shares = balancer.share_evenly(&rooms, balancer.select_optimal_domain_set(&rooms, &domains)?, threshold)?;
    Some(Balanced { rooms, level, shares })
}

impl Balancer<'_> {
    /// The domains that get even shares: those below the requested level, unless slices are of that level.
    fn receivers(&self, domains: impl IntoIterator<Item = DomainId>) -> Vec<DomainId> {
        let Problem { site, layout, .. } = self.problem;
        let below = |id| if layout.level < layout.slice_level() { site.tree.children(id) } else { id..id + 1 };
        domains.into_iter().flat_map(below).collect()
    }

    /// `evaluateGreedyAssignment`.
    fn greedy(&self, rooms: &[Room], mut domains: Vec<DomainId>) -> Option<Greedy> {
        let (chooser, mut left) = (Chooser::new(self.problem, rooms), self.problem.layout.slices());
        let mut greedy = Greedy { domains: 0, leader_in: None, last: None };
        if self.problem.leader.is_some() {
            domains = chooser.sorted(domains, true);
            let first = domains.first().copied().filter(|id| rooms[*id].takes_leader)?;
            (greedy.domains, greedy.leader_in, left) = (1, Some(first), left - rooms[first].slices_beside_leader);
            domains.remove(0);
        }
        for id in chooser.sorted(domains, false).into_iter().take_while(|id| rooms[*id].slices > 0) {
            if left > 0 {
                (greedy.domains, greedy.last, left) = (greedy.domains + 1, Some(id), left - rooms[id].slices);
            }
        }
        (left <= 0 && greedy.domains > 0).then_some(greedy)
    }

    /// The siblings with the highest threshold, and among those the ones that need the fewest domains.
    fn best_family(&self, rooms: &[Room]) -> Option<Family> {
        let (tree, layout) = (&self.problem.site.tree, &self.problem.layout);
        let families = match layout.level.checked_sub(1) {
            Some(above) => Vec::from_iter(tree.tiers[above].clone().map(|id| tree.children(id))),
            None => tree.tiers[..1].to_vec(),
        };
        let assess = |members: Range<DomainId>| {
            let Greedy { domains, leader_in, last } = self.greedy(rooms, self.receivers(members.clone()))?;
            let smallest =
                leader_in.map(|id| rooms[id].slices_beside_leader).into_iter().chain(last.map(|id| rooms[id].slices));
            let threshold = smallest.fold(layout.slices() / domains as i32, i32::min);
            // The second try leaves the last domain room to take the leader instead.
            let cautious = last.map(|id| rooms[id].slices_beside_leader).filter(|it| *it < threshold);
            [threshold].into_iter().chain(cautious).filter(|it| *it > 0).find_map(|threshold| {
                let rooms = self.pruned(rooms, members.clone(), threshold);
                let domains = self.greedy(&rooms, members.clone().collect())?.domains;
                Some(Family { members: members.clone(), threshold, domains, rooms })
            })
        };
        families.into_iter().filter_map(assess).min_by_key(|family| (Reverse(family.threshold), family.domains))
    }

    /// `pruneDomainsBelowThreshold`.
    fn pruned(&self, rooms: &[Room], members: Range<DomainId>, threshold: i32) -> Vec<Room> {
        let mut rooms = rooms.to_vec();
        for id in members {
            self.problem.site.tree.children(id).for_each(|child| self.prune(&mut rooms, child, threshold));
            self.recount(&mut rooms, id);
            self.prune(&mut rooms, id, threshold);
        }
        rooms
    }

    fn prune(&self, rooms: &mut [Room], id: DomainId, threshold: i32) {
        if rooms[id].slices < threshold {
            self.rewrite(rooms, id, |room| Room { affinity: room.affinity, ..Room::default() });
        } else if rooms[id].takes_leader && rooms[id].slices_beside_leader < threshold {
            self.rewrite(rooms, id, |room| Room {
                takes_leader: false,
                pods_beside_leader: 0,
                slices_beside_leader: 0,
                ..room
            });
        }
    }

    fn rewrite(&self, rooms: &mut [Room], id: DomainId, change: fn(Room) -> Room) {
        rooms[id] = change(rooms[id]);
        self.problem.site.tree.children(id).for_each(|child| self.rewrite(rooms, child, change));
    }

    fn recount(&self, rooms: &mut [Room], id: DomainId) {
        let children = self.problem.site.tree.children(id);
        if !children.is_empty() {
            children.for_each(|child| self.recount(rooms, child));
            rooms[id] = self.counter.add_up(id, rooms, false);
        }
    }

    /// It is highest where a domain's room is spread evenly over its children.
    fn entropy(&self, rooms: &[Room], id: DomainId) -> f64 {
        let counts =
            || self.problem.site.tree.children(id).map(|child| f64::from(rooms[child].pods)).filter(|it| *it > 0.0);
        let total: f64 = counts().sum();
        counts().fold(0.0, |sum, pods| sum - pods / total * (pods / total).log2())
    }

    /// Of the sets as small as the greedy one that hold it all, the first with the least room to spare.
    fn select_optimal_domain_set(&self, rooms: &[Room], domains: &[DomainId]) -> Option<Vec<DomainId>> {
        let (size, layout) = (self.greedy(rooms, domains.to_vec())?.domains, &self.problem.layout);
        // For each size of set, the first set that leaves this leader and these Pods to place.
        let mut sets = vec![BTreeMap::<(bool, i32), Vec<DomainId>>::new(); size + 1];
        sets[0].insert((self.problem.leader.is_some(), layout.slices() * layout.slice_size()), Vec::new());
        for &id in domains {
            let room = &rooms[id];
            for used in (1..=size).rev() {
                let (smaller, larger) = sets.split_at_mut(used);
                for (&(leader, pods), set) in
                    smaller[used - 1].iter().filter(|((leader, pods), _)| *leader || *pods > 0)
                {
                    let leading =
                        (leader && room.takes_leader).then(|| (false, pods.saturating_sub(room.pods_beside_leader)));
                    let working = (room.slices > 0).then(|| (leader, pods.saturating_sub(room.pods)));
                    for left in leading.into_iter().chain(working) {
                        larger[0].entry(left).or_insert_with(|| [&set[..], &[id]].concat());
                    }
                }
            }
        }
        sets[size].range(..=(false, 0)).next_back().map(|(_, set)| set.clone())
    }

    /// Each domain gets the threshold, and the roomiest get what is over.
    fn share_evenly(&self, rooms: &[Room], domains: Vec<DomainId>, threshold: i32) -> Option<Vec<Share>> {
        let layout = &self.problem.layout;
        let mut over =
            Some(layout.slices() - (domains.len() as i32).checked_mul(threshold)?).filter(|over| *over >= 0)?;
        let mut shares = Vec::new();
        for domain in Chooser::new(self.problem, rooms).sorted(domains, true) {
            let has_leader = shares.is_empty() && self.problem.leader.is_some();
            let extra =
                if has_leader || over > 0 { over.min(rooms[domain].capacity(has_leader) - threshold) } else { 0 };
            over -= extra;
            shares.push(Share { domain, pods: (threshold + extra) * layout.slice_size(), has_leader });
        }
        (over == 0).then_some(shares)
    }
}
