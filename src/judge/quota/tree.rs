//! The stored ClusterQueues and cohorts as a forest, and how much quota each queue has left.

use super::usage::{QuotaAmount, QuotaSlot};
use crate::{
    api::{ClusterQueue, Cohort, Lookup, Quantity, ResourceGroup, Str},
    apiserver::Read,
    events::Cluster,
    releases::{Component, KueueGate},
};

#[derive(Default)]
pub struct Tree {
    nodes: Vec<QuotaNode>,
    queues: Lookup<Str, usize>,
    cohorts: Lookup<Str, usize>,
}

#[derive(Default)]
struct QuotaNode {
    /// Empty for a cohort.
    queue: Str,
    parent: Option<usize>,
    children: Vec<usize>,
    quotas: Vec<(QuotaSlot, NodeQuota)>,
}

#[derive(Clone, Copy, Default)]
struct NodeQuota {
    nominal: QuotaAmount,
    borrowing_limit: Option<QuotaAmount>,
    lending_limit: Option<QuotaAmount>,
}

/// The balances that have been worked out so far, for one state of usage.
#[derive(Default)]
pub struct Balances(Lookup<(usize, QuotaSlot), Balance>);

/// One slot of a node and everything below it.
#[derive(Clone, Copy)]
struct Balance {
    /// Its own quota, and what its children lend it.
    pooled: QuotaAmount,
    /// The part of that which it does not lend on.
    kept: QuotaAmount,
    used: QuotaAmount,
}

impl Tree {
    pub fn new(cluster: &Cluster) -> Self {
        let lends_in_part =
            cluster.installation(Component::Kueue).is_some_and(|it| it.release.has(KueueGate::LendingLimit));
        let mut tree = Self::default();
        for cohort in cluster.store.list::<Cohort>() {
            let node = tree.cohort(cohort.meta.name);
            tree.nodes[node].quotas = quotas(&cohort.spec.resource_groups, true);
            tree.attach(node, cohort.spec.parent_name);
        }
        for queue in cluster.store.list::<ClusterQueue>() {
            let (node, quotas) = (tree.nodes.len(), quotas(&queue.spec.resource_groups, lends_in_part));
            tree.nodes.push(QuotaNode { queue: queue.meta.name, quotas, ..QuotaNode::default() });
            tree.queues.insert(queue.meta.name, node);
            tree.attach(node, queue.spec.cohort_name);
        }
        tree
    }

    /// What a queue could still take, given each queue's usage. It is `None` for a queue that is missing or lies
    /// under a cycle of cohorts.
    pub fn headroom(&self, queue: Str, slot: QuotaSlot, usage: &impl Fn(Str) -> QuotaAmount) -> Option<QuotaAmount> {
        self.headroom_in(&mut Balances::default(), queue, slot, usage)
    }

    /// [`Tree::headroom`] for one of many questions, which then do not each cost a pass over the cohort.
    pub fn headroom_in(
        &self,
        known: &mut Balances,
        queue: Str,
        slot: QuotaSlot,
        usage: &impl Fn(Str) -> QuotaAmount,
    ) -> Option<QuotaAmount> {
        self.root(queue)?;
        let mut balance = |node| {
            let balance = self.balance(known, node, slot, usage);
            known.0.insert((node, slot), balance);
            balance
        };
        Some(self.available(*self.queues.get(&queue)?, slot, &mut balance))
    }

    pub fn nominal(&self, queue: Str, slot: QuotaSlot) -> QuotaAmount {
        self.queues.get(&queue).map_or(0, |node| self.quota(*node, slot).nominal)
    }

    /// A number that queues share exactly when quota can flow between them.
    pub fn root(&self, queue: Str) -> Option<usize> {
        self.top(*self.queues.get(&queue)?)
    }

    /// The queues that share quota with this one, and itself.
    pub fn relatives(&self, queue: Str) -> Vec<Str> {
        let below = self.root(queue).map(|root| self.below(root)).unwrap_or_default();
        below.into_iter().map(|node| self.nodes[node].queue).filter(|name| !name.is_empty()).collect()
    }

    /// Whether a queue's cohort has neither a parent nor other cohorts below it.
    pub fn is_flat(&self, queue: Str) -> bool {
        let is_queue = |node: &usize| !self.nodes[*node].queue.is_empty();
        self.root(queue).is_some_and(|root| self.nodes[root].children.iter().all(is_queue))
    }

    /// The nominal quota of a cohort and everything below it. It is `None` under a cycle.
    pub fn capacity(&self, cohort: Str, slot: QuotaSlot) -> Option<QuotaAmount> {
        let Some(&node) = self.cohorts.get(&cohort) else { return Some(0) };
        self.top(node)?;
        Some(self.below(node).into_iter().map(|node| self.quota(node, slot).nominal).sum())
    }

    fn cohort(&mut self, name: Str) -> usize {
        *self.cohorts.entry(name).or_insert_with(|| {
            self.nodes.push(QuotaNode::default());
            self.nodes.len() - 1
        })
    }

    fn attach(&mut self, node: usize, cohort: Str) {
        if !cohort.is_empty() {
            let parent = self.cohort(cohort);
            self.nodes[node].parent = Some(parent);
            self.nodes[parent].children.push(node);
        }
    }

    fn top(&self, node: usize) -> Option<usize> {
        let path = std::iter::successors(Some(node), |node| self.nodes[*node].parent);
        path.take(self.nodes.len()).find(|node| self.nodes[*node].parent.is_none())
    }

    fn below(&self, top: usize) -> Vec<usize> {
        let (mut nodes, mut next) = (vec![top], 0);
        while let Some(&node) = nodes.get(next) {
            nodes.extend(&self.nodes[node].children);
            next += 1;
        }
        nodes
    }

    fn quota(&self, node: usize, slot: QuotaSlot) -> NodeQuota {
        self.nodes[node].quotas.iter().find(|(own, _)| *own == slot).map(|(_, quota)| *quota).unwrap_or_default()
    }

    fn balance(&self, known: &Balances, node: usize, slot: QuotaSlot, usage: &impl Fn(Str) -> QuotaAmount) -> Balance {
        if let Some(balance) = known.0.get(&(node, slot)) {
            return *balance;
        }
        let (QuotaNode { queue, children, .. }, quota) = (&self.nodes[node], self.quota(node, slot));
        let (mut pooled, mut used) = (quota.nominal, if queue.is_empty() { 0 } else { usage(*queue) });
        for child in children {
            let child = self.balance(known, *child, slot, usage);
            pooled += child.pooled - child.kept;
            used += (child.used - child.kept).max(0);
        }
        Balance { pooled, kept: quota.lending_limit.map_or(0, |limit| (pooled - limit).max(0)), used }
    }

    fn available(&self, node: usize, slot: QuotaSlot, balance: &mut impl FnMut(usize) -> Balance) -> QuotaAmount {
        let Balance { pooled, kept, used } = balance(node);
        let Some(parent) = self.nodes[node].parent else { return pooled - used };
        let limit = self.quota(node, slot).borrowing_limit;
        let allowance = limit.map_or(QuotaAmount::MAX, |limit| pooled - kept.max(used) + limit);
        (kept - used).max(0) + self.available(parent, slot, balance).min(allowance)
    }
}

fn quotas(groups: &[ResourceGroup], lends_in_part: bool) -> Vec<(QuotaSlot, NodeQuota)> {
    let flavors = groups.iter().flat_map(|group| &group.flavors);
    let slots = flavors.flat_map(|flavor| flavor.resources.iter().map(move |quota| (flavor.name, quota)));
    let entries = slots.map(|(flavor, quota)| {
        let amount = |quantity: Quantity| QuotaAmount::from(quantity.amount(&quota.name));
        let (nominal, borrowing_limit) = (amount(quota.nominal_quota), quota.borrowing_limit.map(amount));
        let lending_limit = quota.lending_limit.filter(|_| lends_in_part).map(amount);
        (QuotaSlot { flavor, resource: quota.name }, NodeQuota { nominal, borrowing_limit, lending_limit })
    });
    entries.collect()
}
