//! The quota that older releases leave in a cohort when a ClusterQueue or a child Cohort is deleted.
//!
//! Upstream keeps each cohort's total, and works it out again only when something in its tree is added or changed.

use super::{NodeId, QuotaLedger};
use crate::{
    api::{FlavorQuotas, KueueResourceQuota, ResourceGroup, Str, text},
    controllers::kueue::workload::{Amount, FlavorResource, Usage, quantity},
};

/// What a deleted node lent to its cohort, and what it used of the cohort's.
#[derive(Clone, Debug, Hash)]
pub struct DepartedNode {
    /// One that no object can have.
    pub name: Str,
    pub parent: Str,
    pub groups: Vec<ResourceGroup>,
    pub usage: Usage,
}

impl DepartedNode {
    /// `None` for a node with no parent.
    pub fn of(ledger: &QuotaLedger, id: NodeId) -> Option<Self> {
        let (tree, mut usage, mut flavors) = (&ledger.tree, Usage::default(), Vec::new());
        let parent = tree.nodes[tree.nodes[id].parent?].name;
        for cell in &tree.cells[tree.nodes[id].cells.clone()] {
            usage.add(cell.fr, (ledger.quota_for(id, cell.fr).usage - cell.kept).max(0));
            flavors.push(flavor_quotas(cell.fr, cell.subtree - cell.kept));
        }
        let groups = vec![ResourceGroup { flavors: flavors.into(), ..ResourceGroup::default() }];
        Some(Self { name: text!("deleted {}", tree.nodes[id].name), parent, groups, usage })
    }
}

fn flavor_quotas(FlavorResource { flavor, resource }: FlavorResource, amount: Amount) -> FlavorQuotas {
    let quota = KueueResourceQuota {
        name: resource,
        nominal_quota: quantity(resource, amount),
        ..KueueResourceQuota::default()
    };
    FlavorQuotas { name: flavor, resources: vec![quota].into(), ..FlavorQuotas::default() }
}
