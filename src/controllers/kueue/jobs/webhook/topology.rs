//! The rules for a template's topology annotations: `tas_validation.go`.

use super::super::{
    marks::parse_bool,
    topology_request::{is_mentioned, parse_constraints},
};
use crate::{
    api::{
        Labels, POD_INDEX_OFFSET, POD_SET_GROUP, PREFERRED_TOPOLOGY, PodSet, REQUIRED_TOPOLOGY, SLICE_CONSTRAINTS,
        SLICE_SIZE, SLICE_TOPOLOGY, SliceConstraint, UNCONSTRAINED_TOPOLOGY,
    },
    apiserver::{FieldErrors, formats, syntax},
    releases::{KueueGate, KueueTas, Release},
};

const MOST_LAYERS: usize = 3;
const POSITIVE: &str = "must be greater than or equal to 1";

/// One template's annotations, with the path of its metadata.
pub struct TemplateRules<'a> {
    pub path: &'a str,
    pub annotations: &'a Labels,
    pub release: &'a Release,
}

impl TemplateRules<'_> {
    fn at(&self, key: &str) -> String {
        format!("{}.annotations[{key}]", self.path)
    }

    fn has(&self, key: &str) -> bool {
        self.annotations.contains(key)
    }

    fn exclude(&self, key: &str, others: &[&str], errors: &mut FieldErrors) {
        for other in others.iter().filter(|other| self.has(key) && self.has(other)) {
            errors.forbidden(self.at(key), format_args!("may not be set when '{other}' is specified"));
        }
    }

    /// `ValidateTASPodSetRequest`.
    pub fn validate_request(&self, errors: &mut FieldErrors) {
        if !is_mentioned(self.annotations) {
            return;
        }
        let modes = [REQUIRED_TOPOLOGY, PREFERRED_TOPOLOGY, UNCONSTRAINED_TOPOLOGY];
        if modes.iter().filter(|key| self.has(key)).count() > 1 {
            let why = format_args!("must not contain more than one topology annotation: {modes:?}");
            errors.push(format_args!("{}.annotations", self.path), "Invalid value", why);
        }
        for key in [REQUIRED_TOPOLOGY, PREFERRED_TOPOLOGY, SLICE_TOPOLOGY].into_iter().filter(|key| self.has(key)) {
            syntax::check(self.at(key), &self.annotations.value(key), formats::qualified_name, errors);
        }
        self.validate_group_name(errors);
        if let Some(text) = self.annotations.get(UNCONSTRAINED_TOPOLOGY) {
            match parse_bool(text) {
                Err(_) => errors.invalid(self.at(UNCONSTRAINED_TOPOLOGY), text, "must be a boolean value"),
                Ok(false) if self.release.has(KueueGate::TASRejectFalseUnconstrainedTopology) => {
                    errors.invalid(self.at(UNCONSTRAINED_TOPOLOGY), text, "must be true");
                }
                Ok(_) => {}
            }
        }
        self.validate_slice_size(errors);
        self.validate_constraints(errors);
        if let Some(text) =
            self.annotations.get(POD_INDEX_OFFSET).filter(|_| self.release.has(KueueTas::IndexOffsetValidated))
        {
            self.exclude(POD_INDEX_OFFSET, &[POD_SET_GROUP], errors);
            if !text.parse::<i32>().is_ok_and(|offset| offset >= 0) {
                errors.invalid(self.at(POD_INDEX_OFFSET), text, "must be a non-negative integer");
            }
        }
    }

    fn validate_group_name(&self, errors: &mut FieldErrors) {
        let Some(name) = self.annotations.get(POD_SET_GROUP) else { return };
        if name.parse::<u64>().is_ok() && !name.starts_with('+') {
            errors.invalid(self.at(POD_SET_GROUP), name, "must not be a number");
        }
        if !self.release.has(KueueGate::TASGroupedPodSetSlicing) {
            self.exclude(POD_SET_GROUP, &[SLICE_SIZE, SLICE_TOPOLOGY, SLICE_CONSTRAINTS], errors);
        }
        if !self.has(PREFERRED_TOPOLOGY) && !self.has(REQUIRED_TOPOLOGY) {
            let why = format_args!(
                "may not be set when neither '{PREFERRED_TOPOLOGY}' nor '{REQUIRED_TOPOLOGY}' is specified"
            );
            errors.forbidden(self.at(POD_SET_GROUP), why);
        }
    }

    fn validate_slice_size(&self, errors: &mut FieldErrors) {
        let at = self.at(SLICE_SIZE);
        let Some(text) = self.annotations.get(SLICE_SIZE) else {
            if self.has(SLICE_TOPOLOGY) {
                errors.required(at, format_args!("must be set when '{SLICE_TOPOLOGY}' is specified"));
            }
            return;
        };
        match text.parse::<i32>() {
            Err(_) => errors.invalid(&at, text, "must be a numeric value"),
            Ok(..=0) => errors.invalid(&at, text, POSITIVE),
            Ok(_) => {}
        }
        if !self.has(SLICE_TOPOLOGY) {
            errors.forbidden(at, format_args!("may not be set when '{SLICE_TOPOLOGY}' is not specified"));
        }
    }

    fn validate_constraints(&self, errors: &mut FieldErrors) {
        let Some(text) = self.annotations.get(SLICE_CONSTRAINTS) else { return };
        let at = self.at(SLICE_CONSTRAINTS);
        if !self.release.has(KueueGate::TASMultiLayerTopology) {
            return errors
                .forbidden(at, "the TASMultiLayerTopology feature gate must be enabled to use this annotation");
        }
        self.exclude(SLICE_CONSTRAINTS, &[SLICE_TOPOLOGY, SLICE_SIZE], errors);
        match parse_constraints(text) {
            Err(why) => errors.invalid(at, text, format_args!("must be a valid JSON array: {why}")),
            Ok(layers) if (1..=MOST_LAYERS).contains(&layers.len()) => validate_layers(&at, &layers, errors),
            Ok(_) => errors.invalid(at, text, "topology constraints must contain between 1 and 3 entries"),
        }
    }

    /// `ValidateSliceSizeAnnotationUpperBound`.
    pub fn validate_against_count(&self, count: i32, errors: &mut FieldErrors) {
        let why = format_args!("must not be greater than pod set count {count}");
        if let Some(text) =
            self.annotations.get(SLICE_SIZE).filter(|text| text.parse::<i32>().is_ok_and(|size| size > count))
        {
            errors.invalid(self.at(SLICE_SIZE), text, why);
        }
        let layers = self.annotations.get(SLICE_CONSTRAINTS).and_then(|text| parse_constraints(text).ok());
        match layers.as_deref() {
            Some([outer, ..]) if outer.size > count => errors.invalid(self.at(SLICE_CONSTRAINTS), outer.size, why),
            Some([outer, _, ..])
                if outer.size > 0 && count % outer.size != 0 && self.release.has(KueueGate::TASPartialSlices) =>
            {
                errors.invalid(
                    self.at(SLICE_CONSTRAINTS),
                    outer.size,
                    format_args!("must evenly divide pod set count {count}"),
                );
            }
            _ => {}
        }
    }
}

fn validate_layers(at: &str, layers: &[SliceConstraint], errors: &mut FieldErrors) {
    for (index, SliceConstraint { topology, size, .. }) in layers.iter().enumerate() {
        let (level_path, size_path) = (format!("{at}[{index}].topology"), format!("{at}[{index}].size"));
        syntax::check(&level_path, topology, formats::qualified_name, errors);
        if let Some(earlier) = layers[..index].iter().position(|layer| layer.topology == *topology) {
            errors.duplicate(level_path, format!("{topology} (also at index {earlier})"));
        }
        match layers[..index].last() {
            _ if *size < 1 => errors.invalid(size_path, size, POSITIVE),
            Some(outer) if outer.size % size != 0 => {
                errors.invalid(
                    size_path,
                    size,
                    format_args!("must evenly divide the parent layer size {}", outer.size),
                );
            }
            _ => {}
        }
    }
}

/// The rules for a job of several pod sets. `path` gives the place of each one's metadata.
pub fn validate_pod_sets(
    pod_sets: &[PodSet],
    path: impl Fn(usize) -> String,
    release: &Release,
    errors: &mut FieldErrors,
) {
    if !release.has(KueueGate::TopologyAwareScheduling) {
        return;
    }
    for (at, pod_set) in pod_sets.iter().enumerate() {
        let rules = TemplateRules { path: &path(at), annotations: &pod_set.template.meta.annotations, release };
        rules.validate_request(errors);
        rules.validate_against_count(pod_set.count, errors);
    }
    (0..pod_sets.len()).for_each(|at| validate_membership(pod_sets, at, &path, errors));
}

/// `ValidatePodSetGroupingTopology`, for one pod set: a group is a leader and its workers, which ask for one level.
fn validate_membership(pod_sets: &[PodSet], own: usize, path: impl Fn(usize) -> String, errors: &mut FieldErrors) {
    let Some(name) = pod_sets[own].group_name() else { return };
    let members = Vec::from_iter((0..pod_sets.len()).filter(|at| pod_sets[*at].group_name() == Some(name)));
    let at = format!("{}.annotations[{POD_SET_GROUP}]", path(own));
    let [first, second] = members[..] else {
        let why = format_args!("can only define groups of exactly 2 pod sets, got: {} pod set(s)", members.len());
        return errors.invalid(at, name, why);
    };
    let [one, two] = [first, second].map(|at| pod_sets[at].count);
    if one != 1 && two != 1 {
        let rule = "can only define groups where at least one pod set has only 1 replica";
        errors.invalid(at, name, format_args!("{rule}, got: {one} replica(s) and {two} replica(s) in the group"));
    }
    let level = |at: usize| pod_sets[at].topology_request.as_ref().map(|it| (it.required, it.preferred));
    if level(first) != level(second) {
        let other = path(if own == first { second } else { first });
        let why = format_args!(
            "must specify '{REQUIRED_TOPOLOGY}' or '{PREFERRED_TOPOLOGY}' topology consistent with '{other}.annotations' \
             in group '{name}'"
        );
        errors.push(format_args!("{}.annotations", path(own)), "Invalid value", why);
    }
}
