//! The ledger's incremental arithmetic against the recursive definitions, on random cohort trees.

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::{
    QuotaLedger,
    tree::{NodeSpec, QuotaTree},
};
use crate::{
    api::{FlavorQuotas, KueueResourceQuota, Quantity, ResourceGroup, Str, text},
    controllers::kueue::workload::{Amount, FlavorResource, Usage},
};

const COHORTS: usize = 4;
const NODES: usize = 10;

/// The quota of one resource at one node. Cohorts come first, and a parent before its children.
struct Plain {
    parent: Option<usize>,
    nominal: Amount,
    borrowing_limit: Option<Amount>,
    lending_limit: Option<Amount>,
    used: Amount,
}

struct Forest(Vec<Plain>);

fn gpus() -> FlavorResource {
    FlavorResource { flavor: "default".into(), resource: "example.com/gpu".into() }
}

impl Forest {
    /// Every eighth forest has quotas that add up to more than 64 bits hold.
    fn random(random: &mut ChaCha8Rng) -> Self {
        let unit = if random.random_ratio(1, 8) { Amount::from(i64::MAX / 10) } else { 1 };
        let node = |id: usize| {
            let parent = (id > 0 && random.random_bool(0.85)).then(|| random.random_range(0..id.min(COHORTS)));
            let nominal = random.random_range(0..10) * unit;
            let mut limit = |most| (parent.is_some() && random.random_bool(0.4)).then(|| random.random_range(0..=most));
            let lendable = if id < COHORTS { 9 * unit } else { nominal };
            Plain { parent, nominal, borrowing_limit: limit(9 * unit), lending_limit: limit(lendable), used: 0 }
        };
        Self((0..NODES).map(node).collect())
    }

    fn ledger(&self) -> QuotaLedger {
        let (FlavorResource { flavor, resource }, idle) = (gpus(), Usage::default());
        let quantity = |amount: Amount| Quantity::of(&resource, amount as i64);
        let groups = Vec::from_iter(self.0.iter().map(|node| {
            let quota = KueueResourceQuota {
                name: resource,
                nominal_quota: quantity(node.nominal),
                borrowing_limit: node.borrowing_limit.map(quantity),
                lending_limit: node.lending_limit.map(quantity),
                ..Default::default()
            };
            let flavor = FlavorQuotas { name: flavor, resources: vec![quota].into(), ..Default::default() };
            [ResourceGroup { flavors: vec![flavor].into(), ..Default::default() }]
        }));
        let source = |id: usize| NodeSpec {
            name: text!("n{id}"),
            parent: self.0[id].parent.map_or(Str::EMPTY, |parent| text!("n{parent}")),
            groups: &groups[id],
            sharing: &None,
            usage: (id >= COHORTS).then_some(&idle),
            is_active: true,
            contributes: true,
        };
        QuotaLedger::new(QuotaTree::new(&Vec::from_iter((0..NODES).map(source)), true))
    }

    fn over_children(&self, id: usize, term: impl Fn(usize) -> Amount) -> Amount {
        (0..NODES).filter(|child| self.0[*child].parent == Some(id)).map(term).sum()
    }

    fn subtree(&self, id: usize) -> Amount {
        self.0[id].nominal + self.over_children(id, |child| self.subtree(child) - self.kept(child))
    }

    fn kept(&self, id: usize) -> Amount {
        self.0[id].lending_limit.map_or(0, |limit| (self.subtree(id) - limit).max(0))
    }

    fn usage(&self, id: usize) -> Amount {
        self.0[id].used + self.over_children(id, |child| (self.usage(child) - self.kept(child)).max(0))
    }

    fn available(&self, id: usize) -> Amount {
        let (subtree, kept, usage) = (self.subtree(id), self.kept(id), self.usage(id));
        let Some(parent) = self.0[id].parent else { return subtree - usage };
        let cap = self.0[id].borrowing_limit.map(|limit| subtree - kept - (usage - kept).max(0) + limit);
        (kept - usage).max(0) + self.available(parent).min(cap.unwrap_or(Amount::MAX))
    }

    /// No root uses more than its tree has, and no other node borrows more than it may.
    fn is_within_limits(&self) -> bool {
        self.0.iter().enumerate().all(|(id, node)| {
            let may_borrow = if node.parent.is_none() { Some(0) } else { node.borrowing_limit };
            may_borrow.is_none_or(|limit| self.usage(id) <= self.subtree(id) + limit)
        })
    }
}

fn forests() -> impl Iterator<Item = (Forest, QuotaLedger, ChaCha8Rng)> {
    (0..60).map(ChaCha8Rng::seed_from_u64).map(|mut random| {
        let forest = Forest::random(&mut random);
        let ledger = forest.ledger();
        (forest, ledger, random)
    })
}

#[test]
fn any_order_of_charges_and_releases_gives_the_defined_usage_and_balance() {
    for (mut forest, mut ledger, mut random) in forests() {
        for _ in 0..20 {
            let queue = random.random_range(COHORTS..NODES);
            let change = random.random_range(-forest.0[queue].used..=forest.0[queue].nominal + 3);
            let usage = Usage::of(gpus(), change.abs());
            if change < 0 {
                ledger.remove_usage(queue, &usage)
            } else {
                ledger.add_usage(queue, &usage)
            }
            forest.0[queue].used += change;
            for id in 0..NODES {
                let figures = (ledger.quota_for(id, gpus()).usage, ledger.balance(id, gpus()));
                assert_eq!(figures, (forest.usage(id), forest.available(id)));
            }
        }
    }
}

#[test]
fn what_is_available_is_exactly_what_breaks_no_limit() {
    for (mut forest, mut ledger, mut random) in forests() {
        for _ in 0..10 {
            let queue = random.random_range(COHORTS..NODES);
            let (used, available) = (forest.0[queue].used, ledger.available(queue, gpus()));
            for (amount, is_allowed) in [(available, true), (available + 1, false)] {
                forest.0[queue].used = used + amount;
                assert_eq!(forest.is_within_limits(), is_allowed);
            }
            let taken = random.random_range(0..=available);
            forest.0[queue].used = used + taken;
            ledger.add_usage(queue, &Usage::of(gpus(), taken));
        }
    }
}

#[test]
fn the_potential_is_what_is_available_in_an_idle_tree() {
    for (forest, ledger, _) in forests() {
        (0..NODES).for_each(|id| assert_eq!(ledger.quota_for(id, gpus()).potential, forest.available(id)));
    }
}
