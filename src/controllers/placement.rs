//! Stands in for kube-scheduler's choice of a Node. It is told of each change, and keeps running totals.

use std::collections::{BTreeMap, BTreeSet};

use serde::Deserialize;

use crate::{
    api::{Key, Lookup, NO_NODE, Node, Pod, PodSpec, Shared, Str, digest},
    apiserver::pod_totals,
};

/// Which of the Nodes that can take a Pod gets it. A tie goes to the first by name.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
pub enum Placement {
    #[default]
    FirstFit,
    /// The one that will be fullest.
    Pack,
    /// The one that will be emptiest.
    Spread,
}

/// An amount of each resource, `pods` included.
type Amounts = Vec<(Str, i128)>;

/// Pods that ask for the same, so that none fits where the first does not.
#[derive(Clone, Debug, Hash)]
struct Backlog {
    spec: Shared<PodSpec>,
    requests: Amounts,
    /// By their order of arrival.
    pods: BTreeMap<u64, (Key, Str)>,
}

#[derive(Clone, Debug, Hash)]
enum Seat {
    /// With its backlog, and its place there.
    Waiting(u128, u64),
    /// It is bound, or its binding is on its way.
    Taken(Str, Amounts),
}

/// The Nodes, the room that Pods take on them, and the Pods that wait for room.
#[derive(Clone, Debug, Default, Hash)]
pub struct Binder {
    nodes: Lookup<Str, Node>,
    names: BTreeSet<Str>,
    /// The Nodes that have each label.
    labelled: Lookup<(Str, Str), BTreeSet<Str>>,
    used: Lookup<Str, Amounts>,
    /// With each Pod's UID.
    seats: Lookup<Key, (Str, Seat)>,
    backlogs: BTreeMap<u128, Backlog>,
    arrivals: u64,
}

fn requests(spec: &PodSpec) -> Amounts {
    let amounts = pod_totals(spec);
    let amounts = amounts.iter().map(|(name, quantity)| (name, i128::from(quantity.amount(&name))));
    amounts.filter(|(_, amount)| *amount > 0).chain([("pods".into(), 1)]).collect()
}

fn allows(spec: &PodSpec, node: &Node) -> bool {
    let affinity = spec.node_affinity().and_then(|affinity| affinity.required.as_ref());
    node.is_schedulable()
        && node.has_labels(&spec.node_selector)
        && node.untolerated_taint(&spec.tolerations).is_none()
        && affinity.is_none_or(|required| required.matches(node))
}

/// Whether a Pod takes room on a Node.
pub fn takes_room(pod: &Pod) -> bool {
    !pod.spec.node_name.is_empty() && !pod.is_terminal()
}

impl Binder {
    /// The Node that a Pod is bound to, or is to be bound to.
    pub fn node_of(&self, pod: Key) -> Option<Str> {
        match self.seats.get(&pod)? {
            (_, Seat::Taken(node, _)) => Some(*node),
            (_, Seat::Waiting(..)) => None,
        }
    }

    /// Takes in the present state of a Node. Returns the waiting Pods that now have one.
    pub fn set_node(&mut self, name: Str, node: Option<&Node>) -> Vec<Key> {
        for (key, value) in self.nodes.remove(&name).iter().flat_map(|old| old.meta.labels.iter()) {
            let names = self.labelled.entry((key, *value)).or_default();
            if names.remove(&name) && names.is_empty() {
                self.labelled.remove(&(key, *value));
            }
        }
        let Some(node) = node else {
            self.names.remove(&name);
            return if self.names.is_empty() { self.fill(NO_NODE.into(), |_, _| true) } else { Vec::new() };
        };
        self.names.insert(name);
        self.nodes.insert(name, node.clone());
        for (key, value) in node.meta.labels.iter() {
            self.labelled.entry((key, *value)).or_default().insert(name);
        }
        self.offer(name)
    }

    /// Takes in the present state of a Pod, and whether it `is_ready` to be bound. Returns the Pods that now have a
    /// Node: this one, or those that waited for its room.
    pub fn set_pod(&mut self, key: Key, pod: Option<&Pod>, is_ready: bool, placement: Placement) -> Vec<Key> {
        let pod = pod.filter(|pod| is_ready || takes_room(pod));
        let is_known = self.seats.get(&key).zip(pod).is_some_and(|((uid, seat), pod)| {
            *uid == pod.meta.uid && (is_ready || matches!(seat, Seat::Taken(node, _) if *node == pod.spec.node_name))
        });
        if is_known {
            return Vec::new();
        }
        let freed = self.vacate(key);
        let mut placed = Vec::new();
        match pod {
            Some(pod) if is_ready => placed.extend(self.place(key, pod, placement)),
            Some(pod) => self.seat(key, pod.meta.uid, pod.spec.node_name, requests(&pod.spec)),
            None => {}
        }
        placed.extend(freed.into_iter().flat_map(|node| self.offer(node)));
        placed
    }

    fn place(&mut self, key: Key, pod: &Pod, placement: Placement) -> Option<Key> {
        let (spec, requests) = (&pod.spec, requests(&pod.spec));
        let shape = digest(&(&requests, &spec.node_selector, &spec.affinity, &spec.tolerations));
        let chosen = (!self.backlogs.contains_key(&shape)).then(|| self.choose(spec, &requests, placement));
        if let Some(node) = chosen.flatten() {
            self.seat(key, pod.meta.uid, node, requests);
            return Some(key);
        }
        self.arrivals += 1;
        let backlog = Backlog { spec: spec.clone(), requests, pods: BTreeMap::new() };
        self.backlogs.entry(shape).or_insert(backlog).pods.insert(self.arrivals, (key, pod.meta.uid));
        self.seats.insert(key, (pod.meta.uid, Seat::Waiting(shape, self.arrivals)));
        None
    }

    fn choose(&self, spec: &PodSpec, requests: &Amounts, placement: Placement) -> Option<Str> {
        let labelled = spec.node_selector.iter().map(|(key, value)| self.labelled.get(&(key, *value)));
        let names = labelled.min_by_key(|names| names.map_or(0, BTreeSet::len)).unwrap_or(Some(&self.names))?;
        let mut fitting = names.iter().filter_map(|name| Some((*name, self.fullness(*name, spec, requests)?)));
        let chosen = match placement {
            Placement::FirstFit => fitting.next(),
            Placement::Pack => fitting.min_by_key(|(_, fullness)| -fullness),
            Placement::Spread => fitting.min_by_key(|(_, fullness)| *fullness),
        };
        chosen.map(|(name, _)| name)
    }

    /// If a Node can take a Pod, the shares of each requested resource that would then be in use, added up.
    fn fullness(&self, name: Str, spec: &PodSpec, requests: &Amounts) -> Option<i128> {
        const WHOLE: i128 = 1_000_000;
        let (node, used) = (self.nodes.get(&name)?, self.used.get(&name));
        let share = |(resource, amount): &(Str, i128)| {
            let allocatable = i128::from(node.status.allocatable.get(resource)?.amount(resource));
            let total = amount + used.into_iter().flatten().find(|it| it.0 == *resource).map_or(0, |it| it.1);
            (total <= allocatable).then(|| total * WHOLE / allocatable)
        };
        requests.iter().map(share).sum::<Option<i128>>().filter(|_| allows(spec, node))
    }

    /// No other Node can take a waiting Pod, so only the one that changed is tried.
    fn offer(&mut self, node: Str) -> Vec<Key> {
        self.fill(node, |binder, backlog| binder.fullness(node, &backlog.spec, &backlog.requests).is_some())
    }

    /// Gives a Node to waiting Pods, oldest first, for as long as any fits.
    fn fill(&mut self, node: Str, fits: impl Fn(&Self, &Backlog) -> bool) -> Vec<Key> {
        let mut placed = Vec::new();
        loop {
            let fitting = self.backlogs.values().filter(|backlog| fits(self, backlog));
            let heads = fitting.filter_map(|backlog| Some((backlog.pods.first_key_value()?, &backlog.requests)));
            let Some(((_, &(key, uid)), requests)) = heads.min() else { return placed };
            let requests = requests.clone();
            self.vacate(key);
            self.seat(key, uid, node, requests);
            placed.push(key);
        }
    }

    fn seat(&mut self, key: Key, uid: Str, node: Str, requests: Amounts) {
        self.count(node, &requests, 1);
        self.seats.insert(key, (uid, Seat::Taken(node, requests)));
    }

    /// Forgets a Pod. Returns the Node on which that frees room.
    fn vacate(&mut self, key: Key) -> Option<Str> {
        match self.seats.remove(&key)?.1 {
            Seat::Taken(node, requests) => {
                self.count(node, &requests, -1);
                Some(node)
            }
            Seat::Waiting(shape, place) => {
                self.backlogs.get_mut(&shape)?.pods.remove(&place);
                if self.backlogs[&shape].pods.is_empty() {
                    self.backlogs.remove(&shape);
                }
                // The count starts again when none waits, so that equal states hash alike.
                self.arrivals *= u64::from(!self.backlogs.is_empty());
                None
            }
        }
    }

    fn count(&mut self, node: Str, requests: &Amounts, sign: i128) {
        let used = self.used.entry(node).or_default();
        for (resource, amount) in requests {
            match used.binary_search_by_key(resource, |it| it.0) {
                Ok(at) => used[at].1 += sign * amount,
                Err(at) => used.insert(at, (*resource, sign * amount)),
            }
        }
        used.retain(|(_, amount)| *amount != 0);
        if used.is_empty() {
            self.used.remove(&node);
        }
    }
}
