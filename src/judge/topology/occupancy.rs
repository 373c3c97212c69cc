//! The checker's own account of the room that is taken in each domain, kept up write by write.

use std::sync::{Arc, OnceLock};

use super::site::{LeafId, Site};
use crate::{
    api::{
        Key, Kind, Lookup, Object, PREFERRED_TOPOLOGY, Pod, PodSet, PodSetAssignment, REPLACEMENT_FOR,
        REQUIRED_TOPOLOGY, ResourceFlavor, SLICE_CONSTRAINTS, SLICE_TOPOLOGY, Shared, Str, TopologyAssignment, Typed,
        UNCONSTRAINED_TOPOLOGY, Workload,
    },
    apiserver::{Read, Store},
    judge::quota::{
        requests,
        usage::{self, QuotaAmount, QuotaSlot},
    },
};

/// An amount of each resource.
pub type Amounts = Vec<(Str, QuotaAmount)>;

/// The room that one Pod of a pod set takes on a Node, under the dearest reading, with itself as one of `pods`.
#[derive(Clone)]
pub struct Footprint {
    pub amounts: Amounts,
    /// Every release reads it so.
    pub is_sure: bool,
}

/// The room that one pod set has been assigned.
#[derive(Clone)]
pub struct RoomClaim {
    pub flavor: Str,
    pub each: Footprint,
    pub assignment: TopologyAssignment,
}

/// What is assigned to one leaf.
#[derive(Clone, Default)]
pub struct LeafUsage {
    amounts: Vec<(QuotaSlot, QuotaAmount)>,
    /// How many of the claims may take less than is counted for them.
    pub doubts: i64,
}

#[derive(Clone, Default)]
pub struct Occupancy {
    sites: Arc<OnceLock<Vec<Site>>>,
    /// By Workload. They are kept, since a LimitRange may change before they are given back.
    claims: Shared<Lookup<Key, Vec<RoomClaim>>>,
    assigned: Shared<Lookup<LeafId, LeafUsage>>,
    /// By Node, what the Pods take that Kueue did not place.
    others: Shared<Lookup<Str, Amounts>>,
}

impl Footprint {
    pub fn of(store: &Store, workload: &Workload, set: &PodSet) -> Self {
        let readings = requests::on_node(store, workload.meta.namespace, &set.template.spec).unwrap_or_default();
        let mut amounts = Amounts::from([("pods".into(), 1)]);
        for &(resource, amount) in readings.iter().flat_map(|it| &it.amounts).filter(|(_, amount)| *amount > 0) {
            match amounts.iter_mut().find(|(known, _)| *known == resource) {
                Some((_, most)) => *most = amount.max(*most),
                None => amounts.push((resource, amount)),
            }
        }
        // An elastic slice shares its Pods with the one that it replaces.
        let is_sure = readings.first().is_some_and(|first| readings.iter().all(|it| it.amounts == first.amounts))
            && !workload.meta.annotations.contains(REPLACEMENT_FOR);
        Self { amounts, is_sure }
    }
}

impl RoomClaim {
    pub fn all(store: &Store, workload: &Workload) -> Vec<Self> {
        let claim = |(assigned, assignment): (&PodSetAssignment, &TopologyAssignment)| {
            let each = Footprint::of(store, workload, pod_set(workload, assigned)?);
            Some(Self { flavor: topology_flavor(store, assigned)?, each, assignment: assignment.clone() })
        };
        held_assignments(workload).filter_map(claim).collect()
    }

    /// Each leaf, with its number of Pods.
    pub fn leaves(&self) -> impl Iterator<Item = (LeafId, QuotaAmount)> {
        self.assignment.domains.iter().map(|domain| (LeafId::of(&domain.values), domain.count.into()))
    }
}

pub fn pod_set<'a>(workload: &'a Workload, assigned: &PodSetAssignment) -> Option<&'a PodSet> {
    workload.spec.pod_sets.iter().find(|set| set.name == assigned.name)
}

/// The flavor of a pod set that names a Topology.
pub fn topology_flavor(store: &Store, assigned: &PodSetAssignment) -> Option<Str> {
    let has_topology =
        |name: &Str| store.named(*name).is_some_and(|it: &ResourceFlavor| it.spec.topology_name.is_some());
    assigned.flavors.iter().map(|(_, flavor)| *flavor).find(has_topology)
}

/// Those of a charged Workload's pod sets. One whose Pods have all succeeded needs no room, but nothing tells which
/// domains a part of one has left.
fn held_assignments(workload: &Workload) -> impl Iterator<Item = (&PodSetAssignment, &TopologyAssignment)> {
    let is_done = |set| usage::needed_count(workload, set) == 0;
    let charged = workload.topology_assignments().filter(|_| usage::is_charged(workload));
    charged.filter(move |(assigned, _)| !pod_set(workload, assigned).is_some_and(is_done))
}

/// Whether two versions of a Workload hold the same room.
pub fn holds_same_room(old: Option<&Workload>, new: Option<&Workload>) -> bool {
    let [old, new] = [old, new].map(|it| it.into_iter().flat_map(held_assignments).map(|(_, assignment)| assignment));
    old.eq(new)
}

/// The Node on which a Pod takes room that no assignment stands for.
pub fn node_taken_by(pod: &Pod) -> Option<Str> {
    let marks = [REQUIRED_TOPOLOGY, PREFERRED_TOPOLOGY, UNCONSTRAINED_TOPOLOGY, SLICE_TOPOLOGY, SLICE_CONSTRAINTS];
    let is_assigned = || marks.iter().any(|mark| pod.meta.annotations.contains(mark));
    (!pod.spec.node_name.is_empty() && !pod.is_terminal() && !is_assigned()).then_some(pod.spec.node_name)
}

/// Whether a write can change which Nodes a flavor has, or what they offer.
pub fn alters_sites(old: Option<&Object>, new: Option<&Object>) -> bool {
    match old.or(new).map(Typed::kind) {
        Some(Kind::Node) => true,
        Some(Kind::Topology | Kind::ResourceFlavor) => old.zip(new).is_none_or(|(old, new)| !old.same_spec(new)),
        _ => false,
    }
}

fn amount_of(amounts: &Amounts, resource: Str) -> QuotaAmount {
    amounts.iter().find(|(own, _)| *own == resource).map_or(0, |(_, amount)| *amount)
}

impl Occupancy {
    /// `None` while no Topology is stored, since then no account is needed.
    pub fn of(store: &Store) -> Option<Self> {
        if store.table(Kind::Topology).is_empty() {
            return None;
        }
        let mut occupancy = Self::default();
        let objects = [Kind::Workload, Kind::Pod].into_iter().flat_map(|kind| store.all(kind));
        objects.for_each(|object| occupancy.enter(store, None, Some(object)));
        Some(occupancy)
    }

    /// Takes in a write that changed the store.
    pub fn enter(&mut self, store: &Store, old: Option<&Object>, new: Option<&Object>) {
        match old.or(new) {
            Some(Object::Workload(workload)) => {
                let new = new.and_then(Object::to);
                if !holds_same_room(old.and_then(Object::to), new) {
                    self.claim(workload.key(), new.map(|new| RoomClaim::all(store, new)).unwrap_or_default());
                }
            }
            Some(Object::Pod(_)) => self.enter_pod(old.and_then(Object::to), new.and_then(Object::to)),
            _ if alters_sites(old, new) => self.sites = Arc::default(),
            _ => {}
        }
    }

    fn claim(&mut self, workload: Key, claims: Vec<RoomClaim>) {
        let given_back = self.claims.remove(&workload).unwrap_or_default();
        for (claim, sign) in given_back.iter().map(|it| (it, -1)).chain(claims.iter().map(|it| (it, 1))) {
            claim.leaves().for_each(|(leaf, pods)| self.assigned.entry(leaf).or_default().add(claim, pods, sign));
        }
        if !claims.is_empty() {
            self.claims.insert(workload, claims);
        }
    }

    fn enter_pod(&mut self, old: Option<&Pod>, new: Option<&Pod>) {
        let [was, is] = [old, new].map(|pod| pod.and_then(|pod| Some((node_taken_by(pod)?, &pod.spec))));
        if was == is {
            return;
        }
        for ((node, spec), sign) in was.map(|it| (it, -1)).into_iter().chain(is.map(|it| (it, 1))) {
            let taken = self.others.entry(node).or_default();
            let amounts = requests::as_written(spec).into_iter().chain([("pods".into(), 1)]);
            amounts.for_each(|(resource, amount)| usage::accumulate(taken, resource, sign * amount));
        }
    }

    pub fn site(&self, store: &Store, flavor: Str) -> Option<&Site> {
        self.sites.get_or_init(|| Site::all(store)).iter().find(|site| site.flavor == flavor)
    }

    pub fn claims(&self, workload: Key) -> &[RoomClaim] {
        self.claims.get(&workload).map_or(&[], Vec::as_slice)
    }

    pub fn usage(&self, leaf: LeafId) -> Option<&LeafUsage> {
        self.assigned.get(&leaf)
    }

    /// What the Pods that Kueue did not place take of a Node.
    pub fn taken_by_others(&self, node: Str, resource: Str) -> QuotaAmount {
        self.others.get(&node).map_or(0, |taken| amount_of(taken, resource))
    }
}

impl LeafUsage {
    pub fn add(&mut self, claim: &RoomClaim, pods: QuotaAmount, sign: i64) {
        self.doubts += sign * i64::from(!claim.each.is_sure);
        for &(resource, amount) in &claim.each.amounts {
            let slot = QuotaSlot { flavor: claim.flavor, resource };
            usage::accumulate(&mut self.amounts, slot, QuotaAmount::from(sign) * pods * amount);
        }
    }

    /// Through one flavor, or through all.
    pub fn of(&self, flavor: Option<Str>, resource: Str) -> QuotaAmount {
        let counts = |slot: &QuotaSlot| slot.resource == resource && flavor.is_none_or(|own| own == slot.flavor);
        self.amounts.iter().filter(|(slot, _)| counts(slot)).map(|(_, amount)| amount).sum()
    }
}
