//! A namespace's ResourceQuota.

use super::{List, ResourceList, Str};

record! {
    pub struct ResourceQuotaSpec {
        hard: ResourceList,
        scopes: List<Str>,
        scope_selector: Option<ScopeSelector>,
    }

    pub struct ScopeSelector {
        match_expressions: List<ScopeRequirement>,
    }

    pub struct ScopeRequirement {
        scope_name: Str,
        operator: Str,
        values: List<Str>,
    }

    pub struct ResourceQuotaStatus {
        hard: ResourceList,
        used: ResourceList,
    }
}

impl ResourceQuotaSpec {
    /// `getScopeSelectorsFromQuota`: everything that a Pod must meet to be counted.
    pub fn requirements(&self) -> impl Iterator<Item = ScopeRequirement> {
        let exists =
            |name: &Str| ScopeRequirement { scope_name: *name, operator: "Exists".into(), ..Default::default() };
        let selected = self.scope_selector.iter().flat_map(|selector| selector.match_expressions.iter().cloned());
        self.scopes.iter().map(exists).chain(selected)
    }
}
