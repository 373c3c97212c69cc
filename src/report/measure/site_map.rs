//! Who held which domain and when, for the page to draw.

use std::collections::BTreeMap;

use serde::{Serialize, Serializer};

use super::{site::units, stats::round};
use crate::{
    api::{Key, List, Lookup, Str},
    judge::arithmetic::{LeafId, RoomClaim, Site},
};

/// A page stays small enough to open. The drawing ends where a run goes beyond this many stays.
const MOST_STAYS: usize = 20_000;

#[derive(Clone, Debug, Default, Serialize)]
pub struct SiteMap {
    /// By flavor.
    sites: BTreeMap<Str, DrawnSite>,
    stays: Vec<Stay>,
    /// When the first stay began that is left out.
    cut_at: Option<f64>,
    /// The number by which sites and stays refer to each leaf.
    #[serde(skip)]
    numbers: Lookup<LeafId, usize>,
    /// The stays of each Workload that have not ended.
    #[serde(skip)]
    open: Lookup<Key, std::ops::Range<usize>>,
}

#[derive(Clone, Debug, Default, Serialize)]
struct DrawnSite {
    levels: List<Str>,
    /// Each that it has ever had, by number.
    leaves: BTreeMap<usize, DrawnLeaf>,
}

#[derive(Clone, Debug, Default, Serialize)]
struct DrawnLeaf {
    path: Vec<Str>,
    /// The most that it has had.
    capacity: BTreeMap<Str, f64>,
    /// The times at which it came into service and went out of it, by turns.
    turns: Vec<f64>,
}

/// One pod set under one assignment.
#[derive(Clone, Debug, Serialize)]
struct Stay {
    #[serde(serialize_with = "in_words")]
    job: Key,
    from: f64,
    to: Option<f64>,
    /// What one Pod takes.
    each: Vec<(Str, f64)>,
    /// Each leaf, with its number of Pods.
    places: Vec<(usize, u32)>,
}

fn in_words<S: Serializer>(key: &Key, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_str(key)
}

fn number(numbers: &mut Lookup<LeafId, usize>, leaf: LeafId) -> usize {
    let next = numbers.len();
    *numbers.entry(leaf).or_insert(next)
}

impl SiteMap {
    pub fn is_empty(&self) -> bool {
        self.sites.values().all(|site| site.leaves.is_empty())
    }

    /// Takes in the sites as they are from now on.
    pub(super) fn arrange(&mut self, sites: &[Site], at: f64) {
        let mut serving = Lookup::default();
        for site in sites {
            let drawn = self.sites.entry(site.flavor).or_default();
            drawn.levels = site.levels.clone();
            for leaf in &site.leaves {
                let number = number(&mut self.numbers, leaf.id);
                let own = drawn.leaves.entry(number).or_default();
                own.path.clone_from(&leaf.path);
                for resource in leaf.resources() {
                    let most = own.capacity.entry(resource).or_default();
                    *most = most.max(units(resource, leaf.allocatable(resource)));
                }
                serving.insert((site.flavor, number), leaf.schedulable().next().is_some());
            }
        }
        for (flavor, site) in &mut self.sites {
            for (number, leaf) in &mut site.leaves {
                let (was_serving, serves) =
                    (leaf.turns.len() % 2 == 1, serving.get(&(*flavor, *number)) == Some(&true));
                leaf.turns.extend((was_serving != serves).then(|| round(at)));
            }
        }
    }

    /// Takes in what a Workload holds from now on.
    pub(super) fn hold(&mut self, workload: Key, job: Key, claims: &[RoomClaim], at: f64) {
        let (at, first) = (round(at), self.stays.len());
        self.stays[self.open.remove(&workload).unwrap_or_default()].iter_mut().for_each(|stay| stay.to = Some(at));
        if claims.is_empty() {
            return;
        } else if first >= MOST_STAYS {
            self.cut_at.get_or_insert(at);
            return;
        }
        for claim in claims {
            let each =
                claim.each.amounts.iter().map(|&(resource, amount)| (resource, units(resource, amount))).collect();
            let places = claim.leaves().map(|(leaf, pods)| (number(&mut self.numbers, leaf), pods as u32)).collect();
            self.stays.push(Stay { job, from: at, to: None, each, places });
        }
        self.open.insert(workload, first..self.stays.len());
    }
}
