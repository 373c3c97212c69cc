//! The validating webhooks of ClusterQueues, Cohorts and ResourceFlavors.

use std::{collections::BTreeSet, fmt::Display};

use crate::{
    api::{
        AdmissionCheckRule, ClusterQueue, ClusterQueueSpec, Cohort, FairSharing, FlavorQuotas, KueueResourceQuota,
        Quantity, ResourceFlavor, ResourceGroup, Str, Toleration,
    },
    apiserver::{FieldErrors, syntax},
    releases::{KueueApi, KueueGate, Release},
};

/// What the quotas of a ClusterQueue or a Cohort are checked against.
struct QuotaOwner<'a> {
    release: &'a Release,
    /// What it lacks, if it has nothing to borrow from or lend to.
    missing_parent: Option<&'static str>,
    /// A Cohort also lends its children's quota, so its limit may exceed its own.
    lends_only_its_own: bool,
}

/// `ValidateClusterQueue` and `ValidateClusterQueueUpdate`.
pub fn validate_cluster_queue(
    release: &Release,
    old: Option<&ClusterQueue>,
    new: &ClusterQueue,
    errors: &mut FieldErrors,
) {
    let spec = &*new.spec;
    let owner = QuotaOwner {
        release,
        missing_parent: spec.cohort_name.is_empty().then_some("cohort"),
        lends_only_its_own: true,
    };
    owner.validate_resource_groups(&spec.resource_groups, errors);
    if let Some(selector) = &spec.namespace_selector {
        syntax::check_selector("spec.namespaceSelector", selector, errors);
    }
    validate_fair_sharing(release, spec.fair_sharing.as_ref(), errors);
    let has_both = !spec.admission_checks.is_empty() && !spec.admission_checks_strategy.admission_checks.is_empty();
    if has_both && !release.has(KueueApi::V1Beta2Served) {
        errors.push(
            "spec",
            "Invalid value",
            "Either AdmissionChecks or AdmissionCheckStrategy can be set, but not both",
        );
    }
    if release.has(KueueApi::WideResourceGroups) {
        validate_totals(&spec.resource_groups, errors);
    }
    if release.has(KueueApi::CheckFlavorsValidated) {
        let old = old.filter(|_| !release.has(KueueGate::RejectUpdatesToCQWithInvalidOnFlavors));
        validate_admission_check_on_flavors(old.map(|old| &*old.spec), spec, errors);
    }
}

pub fn validate_cohort(release: &Release, _: Option<&Cohort>, new: &Cohort, errors: &mut FieldErrors) {
    let parent = if release.has(KueueApi::CohortLimitNamesParent) { "parent" } else { "cohort" };
    validate_fair_sharing(release, new.spec.fair_sharing.as_ref(), errors);
    QuotaOwner {
        release,
        missing_parent: new.spec.parent_name.is_empty().then_some(parent),
        lends_only_its_own: false,
    }
    .validate_resource_groups(&new.spec.resource_groups, errors);
}

pub fn validate_resource_flavor(
    _: &Release,
    _: Option<&ResourceFlavor>,
    new: &ResourceFlavor,
    errors: &mut FieldErrors,
) {
    syntax::check_labels("spec.nodeLabels", &new.spec.node_labels, errors);
    let mut seen = BTreeSet::new();
    for (at, taint) in new.spec.node_taints.iter().enumerate() {
        let path = format_args!("spec.nodeTaints[{at}]");
        syntax::check(format_args!("{path}.key"), &taint.key, syntax::qualified_name, errors);
        syntax::check(format_args!("{path}.value"), &taint.value, syntax::label_value, errors);
        if !seen.insert((taint.key, taint.effect)) {
            errors.push(
                path,
                format_args!("Duplicate value: {:?}", taint.key),
                "taints must be unique by key and effect pair",
            );
        }
    }
    validate_tolerations("spec.tolerations", &new.spec.tolerations, errors);
}

pub fn validate_tolerations(path: impl Display, tolerations: &[Toleration], errors: &mut FieldErrors) {
    for (at, toleration) in tolerations.iter().enumerate().filter(|(_, it)| !it.key.is_empty()) {
        syntax::check(format_args!("{path}[{at}].key"), &toleration.key, syntax::qualified_name, errors);
    }
}

pub fn validate_resource_quantity(path: impl Display, quantity: Quantity, errors: &mut FieldErrors) {
    if quantity.is_negative() {
        errors.invalid(path, quantity.to_string(), "must be greater than or equal to 0");
    }
}

fn validate_fair_sharing(release: &Release, sharing: Option<&FairSharing>, errors: &mut FieldErrors) {
    let Some(weight) = sharing.and_then(|sharing| sharing.weight) else { return };
    validate_resource_quantity("spec.fairSharing", weight, errors);
    if release.has(KueueApi::TinyWeightRefused) && Ok(weight) == "1n".parse() {
        errors.invalid("spec.fairSharing", weight.to_string(), "When not 0, weight must be > 10e-9");
    }
}

/// `validateTotalFlavors`, `validateTotalCoveredResources` and `validateFlavorResourceCombinations`.
fn validate_totals(groups: &[ResourceGroup], errors: &mut FieldErrors) {
    let flavors = groups.iter().map(|group| group.flavors.len()).sum::<usize>();
    let resources = groups.iter().map(|group| group.covered_resources.len()).sum();
    for (what, total) in [("flavors", flavors), ("covered resources", resources)] {
        if total > 256 {
            let why = format_args!("total number of {what} across all resourceGroups must be ≤ 256, got {total}");
            errors.invalid("spec.resourceGroups", total, why);
        }
    }
    for (at, group) in groups.iter().enumerate() {
        let total = group.flavors.len() * group.covered_resources.len();
        if total > 512 {
            let why =
                format_args!("number of flavor-resource combinations in a resourceGroup must be ≤ 512, got {total}");
            errors.invalid(format_args!("spec.resourceGroups[{at}]"), total, why);
        }
    }
}

/// A rule is excused if neither it nor the set of flavors differs from `old`.
fn validate_admission_check_on_flavors(
    old: Option<&ClusterQueueSpec>,
    new: &ClusterQueueSpec,
    errors: &mut FieldErrors,
) {
    let names = |spec: &ClusterQueueSpec| -> BTreeSet<&str> {
        spec.resource_groups.iter().flat_map(|group| &group.flavors).map(|flavor| flavor.name.as_str()).collect()
    };
    let outline = |rule: &AdmissionCheckRule| (rule.name, rule.on_flavors.iter().copied().collect::<BTreeSet<Str>>());
    let known = names(new);
    let excused = old.filter(|old| names(old) == known).map(|old| &old.admission_checks_strategy.admission_checks);
    for (at, rule) in new.admission_checks_strategy.admission_checks.iter().enumerate() {
        if excused.is_some_and(|rules| rules.iter().any(|old| outline(old) == outline(rule))) {
            continue;
        }
        for (index, flavor) in rule.on_flavors.iter().enumerate().filter(|(_, name)| !known.contains(name.as_str())) {
            let path = format_args!("spec.admissionChecksStrategy.admissionChecks[{at}].onFlavors[{index}]");
            errors.unsupported(path, flavor, &Vec::from_iter(known.iter().copied()));
        }
    }
}

impl QuotaOwner<'_> {
    fn validate_resource_groups(&self, groups: &[ResourceGroup], errors: &mut FieldErrors) {
        let (mut resources, mut flavors) = (BTreeSet::new(), BTreeSet::new());
        for (at, group) in groups.iter().enumerate() {
            let path = format_args!("spec.resourceGroups[{at}]");
            for (at, name) in group.covered_resources.iter().enumerate() {
                let path = format_args!("{path}.coveredResources[{at}]");
                syntax::check(path, name, syntax::qualified_name, errors);
                if !resources.insert(*name) {
                    errors.duplicate(path, name);
                }
            }
            for (at, FlavorQuotas { name, resources, .. }) in group.flavors.iter().enumerate() {
                let path = format_args!("{path}.flavors[{at}]");
                for (at, (quota, covered)) in resources.iter().zip(&group.covered_resources).enumerate() {
                    self.validate_flavor_quotas(format_args!("{path}.resources[{at}]"), quota, *covered, errors);
                }
                if !flavors.insert(*name) {
                    errors.duplicate(format_args!("{path}.name"), name);
                }
            }
        }
    }

    /// `validateFlavorQuotas`, for one resource.
    fn validate_flavor_quotas(
        &self,
        path: impl Display,
        quota: &KueueResourceQuota,
        covered: Str,
        errors: &mut FieldErrors,
    ) {
        if quota.name != covered {
            errors.invalid(format_args!("{path}.name"), quota.name, "must match the name in coveredResources");
        }
        validate_resource_quantity(format_args!("{path}.nominalQuota"), quota.nominal_quota, errors);
        let lending_limit = quota.lending_limit.filter(|_| self.release.has(KueueGate::LendingLimit));
        for (field, limit) in [("borrowingLimit", quota.borrowing_limit), ("lendingLimit", lending_limit)] {
            let (path, Some(limit)) = (format_args!("{path}.{field}"), limit) else { continue };
            validate_resource_quantity(path, limit, errors);
            if let Some(parent) = self.missing_parent {
                errors.invalid(path, limit.to_string(), format_args!("must be nil when {parent} is empty"));
            }
        }
        if let Some(limit) = lending_limit.filter(|limit| self.lends_only_its_own && *limit > quota.nominal_quota) {
            let why = "must be less than or equal to the nominalQuota";
            errors.invalid(format_args!("{path}.lendingLimit"), limit.to_string(), why);
        }
    }
}
