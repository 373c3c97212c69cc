//! How full and how fragmented each level of a site was, and how far jobs were spread over it.

use std::collections::BTreeMap;

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::{
    site_map::SiteMap,
    stats::{Summary, round},
};
use crate::{
    api::{Key, Lookup, Object, Str, Typed, Workload},
    apiserver::Store,
    judge::arithmetic::{self, LeafId, QuotaAmount, RoomClaim, Site},
};

/// Changes of Nodes that follow one another within this many seconds count as one, since each costs a pass over all.
const BURST: f64 = 0.1;

/// One level of one flavor's Topology. Shares are of the time from the first job's creation to the last one's end.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct LevelUse {
    pub flavor: String,
    pub level: String,
    /// The mean number of domains with a Node that is ready and not cordoned.
    pub domains: f64,
    /// The share of them to which something was assigned.
    pub occupied: Option<f64>,
    /// How many domains each admission lay in.
    pub spread: Option<Summary>,
    pub resources: Vec<LevelResource>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct LevelResource {
    pub resource: String,
    /// The share that was assigned, of all domains and of the occupied ones.
    pub mean_use: Option<f64>,
    pub occupied_use: Option<f64>,
    /// The share of what was free that lay in occupied domains, and so was of no use to a job that needs a whole one.
    pub fragmentation: Option<f64>,
}

/// A quantity that is zero outside the time in which there are jobs.
#[derive(Default)]
struct Integral {
    level: f64,
    /// The sum of each change times its time.
    moment: f64,
}

/// One resource of a level, or its number of domains.
#[derive(Default)]
struct LevelAccount {
    /// The time and size of each change of the whole.
    whole: Vec<(f64, f64)>,
    occupied: Integral,
    assigned: Integral,
}

#[derive(Default)]
struct LevelTotals {
    level: Str,
    domains: LevelAccount,
    resources: BTreeMap<Str, LevelAccount>,
    spreads: Vec<f64>,
}

#[derive(Default)]
struct Domain {
    pods: QuotaAmount,
    capacity: BTreeMap<Str, f64>,
}

/// The domains of a site as they are now.
struct Arrangement {
    flavor: Str,
    /// By level, highest first.
    domains: Vec<Vec<Domain>>,
    /// For each leaf that can take Pods, the position of its domain at each level.
    ancestors: Lookup<LeafId, Vec<usize>>,
}

#[derive(Default)]
pub struct Sites {
    /// The Nodes, Topologies and flavors, which the cluster's own store may be ahead of.
    store: Store,
    /// When they last changed, if the arrangements have yet to follow.
    changed_at: Option<f64>,
    arrangements: Vec<Arrangement>,
    held: Lookup<Key, Vec<RoomClaim>>,
    /// By flavor and position of the level.
    totals: BTreeMap<(Str, usize), LevelTotals>,
    map: SiteMap,
}

/// In cores, bytes or devices.
pub fn units(resource: Str, amount: QuotaAmount) -> f64 {
    amount as f64 / if resource == "cpu" { 1000.0 } else { 1.0 }
}

impl Integral {
    fn add(&mut self, at: f64, change: f64) {
        self.level += change;
        self.moment += change * at;
    }
}

impl LevelAccount {
    /// The means of the whole, of what was occupied and of what was assigned.
    fn means(&self, (start, end): (f64, f64)) -> [f64; 3] {
        let whole = self.whole.iter().map(|(at, by)| by * (end - at.clamp(start, end))).sum();
        let [occupied, assigned] = [&self.occupied, &self.assigned].map(|it| it.level * end - it.moment);
        [whole, occupied, assigned].map(|area| area / (end - start))
    }
}

fn share(part: f64, whole: f64) -> Option<f64> {
    (round(whole) > 0.0).then(|| round((part / whole).clamp(0.0, 1.0)))
}

impl Arrangement {
    fn of(site: &Site) -> Self {
        let mut domains = Vec::from_iter(site.levels.iter().map(|_| Vec::<Domain>::new()));
        let (mut ancestors, mut previous) = (Lookup::default(), &[][..]);
        for leaf in site.leaves.iter().filter(|leaf| leaf.schedulable().next().is_some()) {
            let shared = leaf.path.iter().zip(previous).take_while(|(own, other)| own == other).count();
            domains[shared..].iter_mut().for_each(|level| level.push(Domain::default()));
            for domain in domains.iter_mut().filter_map(|level| level.last_mut()) {
                leaf.resources()
                    .for_each(|it| *domain.capacity.entry(it).or_default() += units(it, leaf.allocatable(it)));
            }
            ancestors.insert(leaf.id, domains.iter().map(|level| level.len() - 1).collect());
            previous = &leaf.path;
        }
        Self { flavor: site.flavor, domains, ancestors }
    }

    /// Adds its domains to the totals, or takes them out.
    fn offer(&self, totals: &mut BTreeMap<(Str, usize), LevelTotals>, sign: f64, at: f64) {
        for (level, domains) in self.domains.iter().enumerate() {
            let totals = totals.entry((self.flavor, level)).or_default();
            totals.domains.whole.push((at, sign * domains.len() as f64));
            let sums =
                domains.iter().flat_map(|it| &it.capacity).map(|(name, it)| (*name, *it)).into_grouping_map().sum();
            sums.into_iter()
                .for_each(|(name, sum)| totals.resources.entry(name).or_default().whole.push((at, sign * sum)));
        }
    }

    fn assign(
        &mut self,
        totals: &mut BTreeMap<(Str, usize), LevelTotals>,
        claim: &RoomClaim,
        sign: QuotaAmount,
        at: f64,
    ) {
        let places =
            Vec::from_iter(claim.leaves().filter_map(|(leaf, pods)| Some((self.ancestors.get(&leaf)?, sign * pods))));
        for (level, domains) in self.domains.iter_mut().enumerate().filter(|_| !places.is_empty()) {
            let totals = totals.entry((self.flavor, level)).or_default();
            for (ancestors, pods) in &places {
                let domain = &mut domains[ancestors[level]];
                let change = f64::from(i8::from(domain.pods + pods > 0) - i8::from(domain.pods > 0));
                domain.pods += pods;
                totals.domains.occupied.add(at, change);
                for (resource, capacity) in domain.capacity.iter().filter(|_| change != 0.0) {
                    totals.resources.entry(*resource).or_default().occupied.add(at, change * capacity);
                }
            }
            let pods: QuotaAmount = places.iter().map(|(_, pods)| pods).sum();
            for &(resource, amount) in claim.each.amounts.iter().filter(|(resource, _)| *resource != "pods") {
                totals.resources.entry(resource).or_default().assigned.add(at, units(resource, pods * amount));
            }
        }
    }
}

impl Sites {
    pub fn changed(&mut self, store: &Store, before: Option<&Object>, after: Option<&Object>, at: f64) {
        let Some(object) = after.or(before) else { return };
        let (old, new) = (before.and_then(Object::to::<Workload>), after.and_then(Object::to::<Workload>));
        if arithmetic::alters_sites(before, after) {
            self.changed_at.filter(|last| at - last > BURST).into_iter().for_each(|_| self.rearrange());
            self.store.mirror(object.key(), after);
            self.changed_at = Some(at);
        } else if !arithmetic::holds_same_room(old, new) {
            self.rearrange();
            let claims = new.map(|new| RoomClaim::all(store, new)).unwrap_or_default();
            if !old.is_some_and(arithmetic::is_charged) || !self.held.contains(&object.key()) {
                self.count_spread(&claims);
            }
            self.map.hold(object.key(), crate::explain::job_of(store, object), &claims, at);
            let given_back = self.held.remove(&object.key()).unwrap_or_default();
            for arrangement in &mut self.arrangements {
                given_back.iter().for_each(|claim| arrangement.assign(&mut self.totals, claim, -1, at));
                claims.iter().for_each(|claim| arrangement.assign(&mut self.totals, claim, 1, at));
            }
            if !claims.is_empty() {
                self.held.insert(object.key(), claims);
            }
        }
    }

    fn count_spread(&mut self, claims: &[RoomClaim]) {
        for arrangement in self.arrangements.iter().filter(|it| claims.iter().any(|claim| claim.flavor == it.flavor)) {
            let leaves = claims.iter().filter(|claim| claim.flavor == arrangement.flavor).flat_map(RoomClaim::leaves);
            let ancestors = Vec::from_iter(leaves.filter_map(|(leaf, _)| arrangement.ancestors.get(&leaf)));
            for level in (0..arrangement.domains.len()).filter(|_| !ancestors.is_empty()) {
                let spread = ancestors.iter().map(|it| it[level]).sorted_unstable().dedup().count();
                self.totals.entry((arrangement.flavor, level)).or_default().spreads.push(spread as f64);
            }
        }
    }

    /// Moves all that is held from the old arrangements to new ones, as of the last change.
    fn rearrange(&mut self) {
        let Some(at) = self.changed_at.take() else { return };
        let sites = Site::all(&self.store);
        self.map.arrange(&sites, at);
        let mut old = std::mem::replace(&mut self.arrangements, sites.iter().map(Arrangement::of).collect());
        let held = self.held.sorted();
        for (arrangements, sign) in [(&mut old, -1), (&mut self.arrangements, 1)] {
            for arrangement in arrangements {
                arrangement.offer(&mut self.totals, sign as f64, at);
                held.iter().flat_map(|it| it.1).for_each(|claim| arrangement.assign(&mut self.totals, claim, sign, at));
            }
        }
        for site in &sites {
            for (position, level) in site.levels.iter().enumerate() {
                self.totals.entry((site.flavor, position)).or_default().level = *level;
            }
        }
    }

    /// The figures between two times, outside which nothing is assigned.
    pub fn finish(mut self, span: (f64, f64)) -> (Vec<LevelUse>, SiteMap) {
        self.rearrange();
        let resource = |(resource, account): (&Str, &LevelAccount)| {
            let [whole, occupied, assigned] = account.means(span);
            (round(assigned) > 0.0).then(|| LevelResource {
                resource: resource.to_string(),
                mean_use: share(assigned, whole),
                occupied_use: share(assigned, occupied),
                fragmentation: share(occupied - assigned, whole - assigned),
            })
        };
        let row = |((flavor, _), totals): (&(Str, usize), &LevelTotals)| {
            let [domains, occupied, _] = totals.domains.means(span);
            LevelUse {
                flavor: flavor.to_string(),
                level: totals.level.to_string(),
                domains: round(domains),
                occupied: share(occupied, domains),
                spread: Summary::of(totals.spreads.iter().copied()),
                resources: totals.resources.iter().filter_map(resource).collect(),
            }
        };
        (self.totals.iter().filter(|_| span.1 > span.0).map(row).collect(), self.map)
    }
}
