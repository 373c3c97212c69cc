//! Where one pod set, perhaps with a leader, goes on one site: `findTopologyAssignment`.
//!
//! First the room of every domain is counted from the leaves up. Then domains are chosen from the requested level down.

mod balanced;
mod choice;
mod counting;
mod message;

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex, OnceLock, PoisonError},
};

use self::{
    choice::Chooser,
    counting::{Counter, Room},
};
use super::{
    request::{Layout, PodShape},
    site::Site,
    tree::{DomainId, TopologyTree},
};
use crate::{
    api::{DomainAssignment, List, Lookup, Str, TopologyAssignment, digest},
    releases::{KueueGate, Release},
};

/// How many problems a site remembers before it starts afresh.
const MOST_ESTIMATES: usize = 64;

pub struct Problem<'a> {
    pub site: &'a Site,
    pub layout: Layout,
    pub workers: &'a PodShape,
    pub leader: Option<&'a PodShape>,
    /// The path of the domain that a replacement must stay in.
    pub within: Option<&'a str>,
    pub release: &'a Release,
}

/// What one domain is given.
#[derive(Clone, Copy, Debug)]
pub struct Share {
    pub domain: DomainId,
    pub pods: i32,
    pub has_leader: bool,
}

#[derive(Clone, Debug)]
pub struct Solution {
    pub workers: TopologyAssignment,
    /// It has no domains if there is no leader.
    pub leader: TopologyAssignment,
    pub leaves: List<Share>,
}

#[derive(Clone, Copy, Debug)]
pub enum Shortfall {
    NoDomains {
        level: usize,
    },
    /// Only this many slices fit at the last level that was tried.
    TooFew {
        level: usize,
        slices: i32,
    },
    TailSplit,
}

/// A problem on a site that no Workload uses.
#[derive(Debug)]
struct Estimate {
    rooms: Vec<Room>,
    solution: OnceLock<Result<Solution, Shortfall>>,
}

/// A scheduler meets the same few problems again and again, so a search recounts only the domains that are in use.
/// The entries follow from their keys, so clones of a world can share them.
#[derive(Clone, Debug, Default)]
pub struct Estimates(Arc<Mutex<Lookup<u128, Arc<Estimate>>>>);

impl Problem<'_> {
    /// `used` is the table of usage, or empty for none.
    pub fn solve(&self, used: &[i64]) -> Result<Solution, Shortfall> {
        let estimate = self.estimate();
        if used.is_empty() {
            return estimate.solution.get_or_init(|| self.descend(&Counter::new(self, used), &estimate.rooms)).clone();
        }
        let (counter, mut rooms) = (Counter::new(self, used), estimate.rooms.clone());
        counter.recount(&mut rooms);
        self.descend(&counter, &rooms)
    }

    fn estimate(&self) -> Arc<Estimate> {
        let key = digest(&(&self.layout, self.workers, self.leader, self.within));
        let mut known = self.site.estimates.0.lock().unwrap_or_else(PoisonError::into_inner);
        if known.len() >= MOST_ESTIMATES && !known.contains(&key) {
            *known = Lookup::default();
        }
        let count = || Estimate { rooms: Counter::new(self, &[]).fill_in_counts(), solution: OnceLock::new() };
        known.entry(key).or_insert_with(|| count().into()).clone()
    }

    fn descend(&self, counter: &Counter, rooms: &[Room]) -> Result<Solution, Shortfall> {
        let (layout, tree) = (&self.layout, &self.site.tree);
        let may_balance = !layout.is_required && !layout.is_unconstrained && layout.tail == 0;
        let balanced = (may_balance && self.release.has(KueueGate::TASBalancedPlacement))
            .then(|| balanced::place(self, counter, rooms))
            .flatten();
        let (chooser, top, mut shares) = match &balanced {
            Some(found) => (Chooser::new(self, &found.rooms), found.level, found.shares.clone()),
            None => {
                let chooser = Chooser::new(self, rooms);
                (chooser, layout.slice_level(), chooser.place_slices()?)
            }
        };
        for level in top + 1..tree.tiers.len() {
            shares = shares.into_iter().flat_map(|share| chooser.divide(share, layout.unit_at(level))).collect();
        }
        self.build_assignments(shares)
    }

    fn build_assignments(&self, mut leaves: Vec<Share>) -> Result<Solution, Shortfall> {
        let tree = &self.site.tree;
        leaves.retain(|share| share.pods > 0 || share.has_leader);
        let domains = |pods: fn(&Share) -> i32| {
            let mut counts = BTreeMap::new();
            for share in leaves.iter().filter(|share| pods(share) > 0) {
                *counts.entry(tree.ancestor(share.domain, tree.lowest_level())).or_default() += pods(share);
            }
            let named =
                |(id, count): (DomainId, i32)| DomainAssignment { values: tree.domains[id].name.clone(), count };
            Vec::from_iter(counts.into_iter().map(named))
        };
        let (mut workers, leader) = (domains(|share| share.pods), domains(|share| share.has_leader.into()));
        let is_complete = || leaves.iter().map(|share| share.pods).sum::<i32>() == self.layout.count;
        if self.layout.tail > 0 && !(is_complete() && put_tail_last(tree, &self.layout, &mut workers)) {
            return Err(Shortfall::TailSplit);
        }
        let levels = List::from(tree.levels[tree.first_named_level()..].to_vec());
        let assignment = |domains: Vec<_>| TopologyAssignment { levels: levels.clone(), domains: domains.into() };
        Ok(Solution { workers: assignment(workers), leader: assignment(leader), leaves: leaves.into() })
    }
}

/// `DomainID`.
pub fn path_text(path: &[Str]) -> String {
    Vec::from_iter(path.iter().map(|value| value.as_str())).join(",")
}

/// The Pods that an assignment has in each domain of a level, in the order in which it first names them.
pub fn pods_by_domain(tree: &TopologyTree, domains: &[DomainAssignment], level: usize) -> Vec<(DomainId, i32)> {
    let mut counts = Vec::<(DomainId, i32)>::new();
    for (id, pods) in domains.iter().filter_map(|it| Some((tree.ancestor(tree.find(&it.values)?, level), it.count))) {
        match counts.iter_mut().rfind(|(known, _)| *known == id) {
            Some((_, total)) => *total = total.saturating_add(pods),
            None => counts.push((id, pods)),
        }
    }
    counts
}

/// Ranks follow the order of domains, so the one with the short slice must come last. Returns whether every slice
/// then lies in one domain.
pub fn put_tail_last(tree: &TopologyTree, layout: &Layout, domains: &mut [DomainAssignment]) -> bool {
    let counts = pods_by_domain(tree, domains, layout.slice_level());
    let mut uneven = counts.iter().filter(|(_, pods)| pods % layout.slice_size() != 0);
    if let Some((short, _)) = uneven.next() {
        domains
            .sort_by_key(|it| tree.find(&it.values).map(|id| tree.ancestor(id, layout.slice_level())) == Some(*short));
    }
    uneven.next().is_none()
}
