//! Which domains get the Pods: as few as will do, and the last of them the tightest that does (BestFit), or else the
//! fullest first (LeastFreeCapacity).

use std::cmp::Reverse;

use super::{Problem, Share, Shortfall, counting::Room};
use crate::{
    controllers::kueue::tas::tree::DomainId,
    releases::{KueueGate, KueueTas},
};

/// What is still to be placed.
#[derive(Clone, Copy)]
struct Need {
    slices: i32,
    leader: bool,
    tail: bool,
}

#[derive(Clone, Copy)]
pub struct Chooser<'a> {
    problem: &'a Problem<'a>,
    rooms: &'a [Room],
    /// Below the level of slices, the size of the runs of Pods that take their place.
    unit: Option<i32>,
    is_best_fit: bool,
}

impl<'a> Chooser<'a> {
    pub fn new(problem: &'a Problem, rooms: &'a [Room]) -> Self {
        let is_best_fit = !(problem.layout.is_unconstrained && problem.release.has(KueueGate::TASProfileMixed));
        Self { problem, rooms, unit: None, is_best_fit }
    }

    fn room(&self, id: DomainId) -> Room {
        self.unit.map_or(self.rooms[id], |unit| self.rooms[id].cut_into(unit, 0))
    }

    fn size(&self) -> i32 {
        self.unit.unwrap_or(self.problem.layout.slice_size())
    }

    fn heeds_leader(&self) -> bool {
        self.problem.release.has(KueueTas::LeaderPlacedWhereItFits)
    }

    fn holds(&self, id: DomainId, need: Need) -> bool {
        let room = self.room(id);
        (room.takes_leader || !need.leader) && room.capacity_with(need.leader, need.tail) >= Some(need.slices)
    }

    /// `sortedDomains` and `sortedDomainsWithLeader`.
    pub fn sorted(&self, domains: impl IntoIterator<Item = DomainId>, with_leader: bool) -> Vec<DomainId> {
        let mut sorted = Vec::from_iter(domains);
        sorted.sort_unstable_by_key(|&id| {
            let room = &self.rooms[id];
            let (slices, pods) =
                (room.capacity(with_leader), if with_leader { room.pods_beside_leader } else { room.pods });
            let by_size = if self.is_best_fit { -slices } else { slices };
            (with_leader && !room.takes_leader, Reverse(room.affinity), by_size, pods, id)
        });
        sorted
    }

    /// The first of the domains with least room that holds it all, among those as much preferred as the first. If
    /// none does, it is the first.
    fn best_fit(&self, sorted: &[DomainId], need: Need) -> DomainId {
        let tier = sorted
            .iter()
            .take_while(|id| self.is_best_fit && self.rooms[**id].affinity == self.rooms[sorted[0]].affinity);
        let fitting = tier.filter_map(|&id| {
            let room = self.room(id);
            let capacity = room.capacity_with(need.leader, need.tail).filter(|capacity| *capacity >= need.slices)?;
            (room.takes_leader || !need.leader || !self.heeds_leader())
                .then_some(((capacity, room.capacity(need.leader)), id))
        });
        fitting.min_by_key(|(tightness, _)| *tightness).map_or(sorted[0], |(_, id)| id)
    }

    /// Places whole slices, from the requested level down to their own.
    pub fn place_slices(&self) -> Result<Vec<Share>, Shortfall> {
        let Problem { site, layout, leader, .. } = self.problem;
        let need = Need { slices: layout.slices(), leader: leader.is_some(), tail: layout.tail > 0 };
        let (top, domains) = self.find_level_with_fit_domains(layout.level, need)?;
        let mut shares = self.spread(domains, need);
        for _ in top..layout.slice_level() {
            let below = shares.iter().flat_map(|share| site.tree.children(share.domain));
            shares = self.spread(self.sorted(below, false), need);
        }
        Ok(shares)
    }

    /// Hands a domain's share to its children, in runs of `unit` Pods.
    pub fn divide(&self, share: Share, unit: i32) -> Vec<Share> {
        let children = self.sorted(self.problem.site.tree.children(share.domain), false);
        Self { unit: Some(unit), ..*self }
            .spread(children, Need { slices: share.pods / unit, leader: share.has_leader, tail: false })
    }

    /// One domain of this level. Failing that, a preference tries the levels above, and ends with several domains.
    fn find_level_with_fit_domains(&self, level: usize, need: Need) -> Result<(usize, Vec<DomainId>), Shortfall> {
        let layout = &self.problem.layout;
        let sorted = self.sorted(self.problem.site.tree.tiers[level].clone(), need.leader);
        let &last = sorted.last().ok_or(Shortfall::NoDomains { level })?;
        if let Some(only) = self.single_domain(&sorted, need) {
            Ok((level, vec![only]))
        } else if layout.is_required {
            let slices = if self.is_best_fit { self.rooms[sorted[0]].slices } else { self.rooms[last].pods };
            Err(Shortfall::TooFew { level, slices })
        } else if level > 0 && !layout.is_unconstrained {
            self.find_level_with_fit_domains(level - 1, need)
        } else {
            self.several_domains(sorted, need)
                .map(|found| (level, found))
                .map_err(|slices| Shortfall::TooFew { level, slices })
        }
    }

    fn single_domain(&self, sorted: &[DomainId], need: Need) -> Option<DomainId> {
        let first_holder = || sorted.iter().position(|id| self.holds(*id, need));
        let start = if self.is_best_fit && !self.problem.layout.is_required { 0 } else { first_holder()? };
        Some(self.best_fit(&sorted[start..], need)).filter(|id| self.holds(*id, need))
    }

    /// The error is the number of slices that fit.
    fn several_domains(&self, mut sorted: Vec<DomainId>, need: Need) -> Result<Vec<DomainId>, i32> {
        let (mut shares, mut left) = (Vec::new(), need);
        if need.leader {
            self.prioritize_leader_domain(&mut sorted, need);
            if !self.rooms[sorted[0]].takes_leader {
                return Err(0);
            }
            shares.push(self.take_next(&sorted, &mut left));
            (sorted, left.leader) = (self.sorted(sorted.into_iter().skip(1), false), false);
        }
        for at in 0..sorted.len() {
            if left.slices > 0 {
                shares.push(self.take_next(&sorted[at..], &mut left));
            }
        }
        if left.slices > 0 || need.tail && !self.place_tail(&mut shares, &sorted) {
            return Err(need.slices - left.slices);
        }
        Ok(shares.iter().map(|share| share.domain).collect())
    }

    /// Fills the first domain, unless it could take all that is left: then the best fit for that gets it.
    fn take_next(&self, sorted: &[DomainId], left: &mut Need) -> Share {
        let whole = Need { tail: false, ..*left };
        let domain = if self.holds(sorted[0], whole) { self.best_fit(sorted, whole) } else { sorted[0] };
        let room = self.room(domain);
        let (slices, has_leader) = (room.capacity(left.leader).min(left.slices), left.leader && room.takes_leader);
        (left.slices, left.leader) = (left.slices - slices, left.leader && !has_leader);
        Share { domain, pods: slices * self.size(), has_leader }
    }

    /// `updateCountsToMinimumGeneric`. If the domains turn out too small, upstream logs that and assigns nothing.
    fn spread(&self, mut sorted: Vec<DomainId>, need: Need) -> Vec<Share> {
        self.prioritize_leader_domain(&mut sorted, need);
        let (mut shares, mut left, mut is_tail_homeless) = (Vec::new(), need, need.tail);
        for at in 0..sorted.len() {
            if is_tail_homeless && let Some(domain) = self.closing_domain_with_tail(&sorted[at..], left) {
                let pods = left.slices * self.size() + self.problem.layout.tail;
                shares.push(Share { domain, pods, has_leader: left.leader });
                return shares;
            }
            let share = self.take_next(&sorted[at..], &mut left);
            is_tail_homeless = is_tail_homeless && !self.has_room_for_tail(&share);
            shares.push(share);
            if left.slices == 0 && !left.leader {
                return if !need.tail || self.place_tail(&mut shares, &sorted) { shares } else { Vec::new() };
            }
        }
        Vec::new()
    }

    /// A domain for all that is left and the short slice too, if it is no larger than the best fit for the rest alone.
    fn closing_domain_with_tail(&self, sorted: &[DomainId], left: Need) -> Option<DomainId> {
        let whole = Need { tail: false, ..left };
        let capacity = |id| self.room(id).capacity(left.leader);
        let found = self.holds(sorted[0], whole).then(|| self.best_fit(sorted, left))?;
        (self.holds(found, left) && capacity(found) <= capacity(self.best_fit(sorted, whole))).then_some(found)
    }

    fn has_room_for_tail(&self, share: &Share) -> bool {
        self.holds(share.domain, Need { slices: share.pods / self.size(), leader: share.has_leader, tail: true })
    }

    /// The short slice joins the first domain that has room for it, or else opens another.
    fn place_tail(&self, shares: &mut Vec<Share>, sorted: &[DomainId]) -> bool {
        let pods = self.problem.layout.tail;
        if let Some(share) = shares.iter_mut().find(|share| self.has_room_for_tail(share)) {
            share.pods += pods;
            return true;
        }
        let is_unused = |id: DomainId| shares.iter().all(|share| share.domain != id);
        let opened = sorted.iter().copied().find(|id| self.rooms[*id].slices_beside_tail.is_some() && is_unused(*id));
        shares.extend(opened.map(|domain| Share { domain, pods, has_leader: false }));
        opened.is_some()
    }

    /// Moves to the front the first domain that can take the leader and still leave the workers enough room.
    fn prioritize_leader_domain(&self, sorted: &mut [DomainId], need: Need) {
        if !need.leader || !self.heeds_leader() {
            return;
        }
        let slack = sorted.iter().map(|id| i64::from(self.room(*id).slices)).sum::<i64>() - i64::from(need.slices);
        let is_affordable = |&id: &DomainId| {
            let others = sorted.iter().filter(|other| **other != id).map(|other| self.room(*other));
            self.room(id).leader_cost(need.tail, others).is_some_and(|cost| i64::from(cost) <= slack)
        };
        if let Some(at) = sorted.iter().position(is_affordable) {
            sorted[..=at].rotate_right(1);
        }
    }
}
