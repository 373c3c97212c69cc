//! What the checkers remember of a run, because the store no longer shows it. It is part of a state's fingerprint.

use super::{
    context::Knowledge,
    jobs::{family, tally::JobTallies, template::Requested},
    quota::{namespace, usage},
    topology::{
        occupancy,
        site::{Leaf, Site},
    },
    writes::refusals::Refusals,
};
use crate::{
    api::{ClusterQueue, Key, Kind, Lookup, Node, Object, Shared, Str, Typed, Workload},
    apiserver::Read,
    events::Cluster,
    events::{Effect, Exchange, Handled, Note},
    releases::Component,
};

#[derive(Clone, Default, Hash)]
pub struct History {
    pub recent: Shared<Recent>,
    pub tallies: Shared<JobTallies>,
    pub requested: Shared<Requested>,
    pub refusals: Shared<Refusals>,
    /// The types of the conditions that others than Kueue have set, by the Workload's UID.
    outside_conditions: Shared<Lookup<Str, Vec<Str>>>,
    /// The Workloads whose domains have changed under their present admission, by UID.
    pub moved: Shared<Lookup<Str, ()>>,
    /// The ResourceQuotas whose scope a Pod has left since they were last written.
    pub left_quotas: Shared<Lookup<Key, ()>>,
}

/// What has happened since the cluster was last settled, and so may not have reached every controller.
#[derive(Clone, Default, Hash, PartialEq)]
pub struct Recent {
    /// Quota may have shrunk, or usage grown, in a way that Kueue takes in at no known moment.
    quota_moved: bool,
    /// ClusterQueues that were edited, until a scheduling cycle begins with those edits handled.
    edited: Vec<Str>,
    /// Workloads that the scheduler has admitted in memory, in such a cycle, and has yet to write. It is `None` if
    /// there was no edit.
    informed: Option<Vec<Key>>,
    /// Something that decides who may be admitted or preempted has changed, other than a Workload.
    pub rules_moved: bool,
    /// Such a thing was edited or removed, or one that sets defaults was made. Kueue admits nothing into what it has
    /// not seen, so merely making a queue or a flavor is no edit.
    pub rules_edited: bool,
    /// ClusterQueues of a cohort in which some Workload's charge may have fallen.
    pub relieved: Lookup<Str, ()>,
    /// Workloads that ceased to be admitted, and their owners.
    pub unadmitted: Lookup<Key, ()>,
    /// Jobs and Pods that went from reporting nothing active to reporting something.
    pub activated: Lookup<Key, ()>,
    /// Workloads whose spec or boost changed, and jobs and Pods whose labels a user changed.
    pub respecified: Lookup<Key, ()>,
    /// Nodes that were edited or removed, or that got a Pod which Kueue did not place.
    pub touched_nodes: Lookup<Str, ()>,
    /// Workloads with a ProvisioningRequest that another than Kueue has removed, or taken a condition back from.
    pub retracted: Lookup<Key, ()>,
}

impl Recent {
    /// Whether Kueue knew of the stored quota when it decided to admit this Workload.
    pub fn knew_quota(&self, workload: Key) -> bool {
        !self.quota_moved && self.informed.as_ref().is_none_or(|informed| informed.contains(&workload))
    }

    /// Whether Kueue surely knows a leaf as it is stored. One of several Nodes may have lost any that was touched.
    pub fn knew_leaf(&self, site: &Site, leaf: &Leaf) -> bool {
        match site.has_hosts() {
            true => leaf.nodes.iter().all(|node| !self.touched_nodes.contains(&node.meta.name)),
            false => self.touched_nodes.is_empty(),
        }
    }
}

impl History {
    pub fn enter_note(&mut self, Knowledge { cluster, insight, .. }: Knowledge, note: Note) {
        match note {
            Note::Heads if !self.recent.edited.is_empty() => {
                let Some(insight) = insight else { return };
                let spec =
                    |it: Option<&Object>| it?.to::<ClusterQueue>().map(|it| (it.meta.generation, it.spec.clone()));
                let is_handled = |key| match insight.handled(Component::Kueue, key) {
                    Handled::Unknown => false,
                    Handled::Stored => true,
                    Handled::Older(seen) => spec(seen) == spec(cluster.store.find(key)),
                };
                if self.recent.edited.iter().all(|name| is_handled(Key::cluster(Kind::ClusterQueue, *name))) {
                    self.recent.edited.clear();
                }
            }
            Note::Assumed { workload } if self.recent.edited.is_empty() && !self.recent.knew_quota(workload) => {
                self.recent.informed.iter_mut().for_each(|informed| informed.push(workload));
            }
            _ => {}
        }
    }

    /// Takes in a write that changed the store, after the checkers have seen it.
    pub fn enter(&mut self, cluster: &Cluster, exchange: &Exchange) {
        if exchange.after.is_none() {
            Refusals::forget(&mut self.refusals, exchange.key);
        }
        if !cluster.store.table(Kind::ResourceQuota).is_empty() {
            self.left_quotas.remove(&exchange.key);
            namespace::left_by(&cluster.store, exchange).for_each(|quota| _ = self.left_quotas.insert(quota, ()));
        }
        match exchange.key.kind {
            Kind::Workload => self.enter_workload(cluster, exchange),
            kind if kind.is_work() => self.enter_job(cluster, exchange),
            Kind::Node if exchange.before.is_some() => _ = self.recent.touched_nodes.insert(exchange.key.name, ()),
            Kind::ProvisioningRequest => self.enter_request(exchange),
            Kind::Node | Kind::ControllerRevision | Kind::Other(_) => {}
            _ => self.enter_rules(exchange),
        }
    }

    /// Every process has now seen everything.
    pub fn settle(&mut self) {
        if *self.recent != Recent::default() {
            self.recent = Shared::default();
        }
    }

    /// Takes in an object whose earlier life is not known.
    pub fn meet(&mut self, object: &Object) {
        if let Some(group) = family::group_key(object.meta()).filter(|_| object.kind() == Kind::Pod) {
            self.tallies.doubt_group(group);
        }
    }

    /// Any queue, flavor or class may just have been edited.
    pub fn doubt_rules(&mut self) {
        let recent = &mut *self.recent;
        (recent.quota_moved, recent.rules_moved, recent.rules_edited) = (true, true, true);
    }

    /// Every process has now seen the queues, flavors and classes as they are.
    pub fn trust_rules(&mut self) {
        if self.recent.rules_moved || self.recent.quota_moved {
            let recent = &mut *self.recent;
            (recent.quota_moved, recent.rules_moved, recent.rules_edited, recent.edited, recent.informed) =
                Default::default();
        }
    }

    pub fn is_set_from_outside(&self, workload: &Workload, condition: &str) -> bool {
        self.outside_conditions.get(&workload.meta.uid).is_some_and(|types| types.iter().any(|it| *it == condition))
    }

    fn enter_job(&mut self, cluster: &Cluster, exchange: &Exchange) {
        JobTallies::enter(&mut self.tallies, cluster, exchange);
        if cluster.state(Component::Kueue).is_none() {
            return;
        }
        if exchange.is_by(Component::User)
            && exchange.updated::<Object>().is_some_and(|(old, new)| old.meta().labels != new.meta().labels)
        {
            self.recent.respecified.insert(exchange.key, ());
        }
        if let [None, Some(node)] =
            [exchange.old(), exchange.new_version()].map(|it| it.and_then(occupancy::node_taken_by))
            && cluster.store.named::<Node>(node).is_some()
        {
            self.recent.touched_nodes.insert(node, ());
        }
        let is_pod = exchange.key.kind == Kind::Pod;
        if !is_pod {
            Requested::enter(&mut self.requested, exchange);
        }
        if let Some((old, new)) = exchange.updated::<Object>()
            && family::reports_active(new)
            && !family::reports_active(old)
            && (!is_pod || new.meta().labels.contains(family::MANAGED))
        {
            self.recent.activated.insert(exchange.key, ());
        }
    }

    fn enter_workload(&mut self, cluster: &Cluster, exchange: &Exchange) {
        let (old, new) = (exchange.old::<Workload>(), exchange.new_version::<Workload>());
        if new.is_none_or(Workload::is_reserved) && self.recent.informed.is_some() {
            self.recent.informed.iter_mut().for_each(|informed| informed.retain(|key| *key != exchange.key));
        }
        let is_admitted = |workload: &&Workload| workload.is_admitted();
        if let Some(old) = old.filter(is_admitted).filter(|_| new.filter(is_admitted).is_none()) {
            let owners = old.meta.owner_references.iter().map(|owner| owner.key(old.meta.namespace));
            for key in owners.chain([exchange.key]) {
                self.recent.unadmitted.insert(key, ());
            }
        }
        if let Some(old) = old.filter(|_| !occupancy::holds_same_room(old, new)) {
            self.enter_assignment(old, new);
        }
        let is_respecified = |(old, new): (&Workload, &Workload)| {
            old.spec != new.spec
                || old.meta.annotations.get(usage::PRIORITY_BOOST) != new.meta.annotations.get(usage::PRIORITY_BOOST)
                || !new.is_reserved() && old.status.reclaimable_pods != new.status.reclaimable_pods
        };
        if old.zip(new).is_some_and(is_respecified) {
            self.recent.respecified.insert(exchange.key, ());
        }
        if let Some(old) = old.filter(|old| usage::holds_quota(old) && is_relieved(old, new))
            && let Some(queue) = cluster.store.named::<ClusterQueue>(usage::queue_of(old))
            && !queue.spec.cohort_name.is_empty()
            && !self.recent.relieved.contains(&queue.meta.name)
        {
            self.recent.relieved.insert(queue.meta.name, ());
        }
        match (old, new) {
            (Some(old), Some(new)) if !exchange.is_by(Component::Kueue) => self.enter_outside_write(old, new),
            (Some(old), None) if self.outside_conditions.contains(&old.meta.uid) => {
                self.outside_conditions.remove(&old.meta.uid);
            }
            _ => {}
        }
        if let (Some(old), None, true) = (old, new, exchange.is_by(Component::User)) {
            // With its Workload gone, nothing holds the template that a job is to get back.
            old.meta.controller().into_iter().for_each(|owner| self.requested.forget(owner.uid));
        }
    }

    fn enter_assignment(&mut self, old: &Workload, new: Option<&Workload>) {
        if old.is_admitted() && new.is_some_and(usage::is_charged) {
            self.moved.insert(old.meta.uid, ());
        } else if self.moved.contains(&old.meta.uid) {
            self.moved.remove(&old.meta.uid);
        }
    }

    fn enter_outside_write(&mut self, old: &Workload, new: &Workload) {
        if usage::is_charged(new) && !usage::is_charged(old) {
            self.recent.quota_moved = true;
        }
        for condition in new.status.conditions.iter().filter(|it| old.status.conditions.find(&it.r#type) != Some(it)) {
            if !self.is_set_from_outside(new, &condition.r#type) {
                self.outside_conditions.entry(new.meta.uid).or_default().push(condition.r#type);
            }
        }
    }

    fn enter_request(&mut self, exchange: &Exchange) {
        let Some(old) = exchange.before.as_ref().filter(|_| !exchange.is_by(Component::Kueue)) else { return };
        let new = exchange.after.as_ref().and_then(Object::conditions);
        let mut held = old.conditions().into_iter().flatten().filter(|condition| condition.is_true());
        if new.is_none_or(|new| held.any(|condition| !new.is_true(&condition.r#type))) {
            old.meta().controller_key().into_iter().for_each(|owner| _ = self.recent.retracted.insert(owner, ()));
        }
    }

    fn enter_rules(&mut self, exchange: &Exchange) {
        if !is_rule(exchange) {
            return;
        }
        self.recent.rules_moved = true;
        self.recent.rules_edited |=
            exchange.before.is_some() || matches!(exchange.key.kind, Kind::LimitRange | Kind::RuntimeClass);
        // A new ClusterQueue only adds quota, but a new Cohort can bring limits.
        match (exchange.key.kind, &exchange.before, &exchange.after) {
            (Kind::ClusterQueue, Some(_), Some(new)) if !new.meta().is_deleting() => {
                self.recent.edited.retain(|name| *name != exchange.key.name);
                self.recent.edited.push(exchange.key.name);
                self.recent.informed = Some(Vec::new());
            }
            (Kind::Cohort, ..) | (Kind::ClusterQueue, Some(_), _) => self.recent.quota_moved = true,
            _ => {}
        }
    }
}

/// Whether a write may change who can be admitted or preempted. Kueue's own only report on that.
pub fn is_rule(exchange: &Exchange) -> bool {
    let is_report = exchange.is_by(Component::Kueue) && exchange.outcome != Effect::Removed
        || exchange.key.kind == Kind::ResourceQuota && !exchange.is_by(Component::User);
    !(exchange.key.kind.is_work()
        || matches!(exchange.key.kind, Kind::ControllerRevision | Kind::ProvisioningRequest | Kind::Other(_))
        || is_report)
}

fn is_relieved(old: &Workload, new: Option<&Workload>) -> bool {
    new.is_none_or(|new| !usage::holds_quota(new) || !usage::charges(old).eq(usage::charges(new)))
}
