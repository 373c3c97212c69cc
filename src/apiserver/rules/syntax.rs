//! Validation of labels, annotations and label selectors.

use std::fmt::Display;

pub use crate::apiserver::formats::{dns_label, dns_subdomain, label_value, qualified_name};
use crate::{
    api::{LabelSelector, Labels},
    apiserver::FieldErrors,
};

/// Reports each fault that a check finds in a text.
pub fn check(path: impl Display, text: &str, rule: fn(&str) -> Vec<String>, errors: &mut FieldErrors) {
    for fault in rule(text) {
        errors.invalid(&path, text, fault);
    }
}

/// `ValidateLabels`.
pub fn check_labels(path: impl Display, labels: &Labels, errors: &mut FieldErrors) {
    for (key, value) in labels.iter() {
        check(&path, &key, qualified_name, errors);
        check(&path, value, label_value, errors);
    }
}

/// `ValidateAnnotations`.
pub fn check_annotations(path: impl Display, annotations: &Labels, errors: &mut FieldErrors) {
    const LARGEST: usize = 256 * 1024;
    for key in annotations.keys() {
        check(&path, &key, |key| qualified_name(&key.to_lowercase()), errors);
    }
    if annotations.iter().map(|(key, value)| key.len() + value.len()).sum::<usize>() > LARGEST {
        super::value::too_long(path, LARGEST, errors);
    }
}

/// `ValidateLabelSelector`.
pub fn check_selector(path: impl Display, selector: &LabelSelector, errors: &mut FieldErrors) {
    check_labels(format_args!("{path}.matchLabels"), &selector.match_labels, errors);
    for (at, requirement) in selector.match_expressions.iter().enumerate() {
        let path = format_args!("{path}.matchExpressions[{at}]");
        let values = format_args!("{path}.values");
        match (requirement.operator.as_str(), requirement.values.is_empty()) {
            ("In" | "NotIn", true) => errors.required(values, "must be specified when `operator` is 'In' or 'NotIn'"),
            ("Exists" | "DoesNotExist", false) => {
                errors.forbidden(values, "may not be specified when `operator` is 'Exists' or 'DoesNotExist'");
            }
            ("In" | "NotIn" | "Exists" | "DoesNotExist", _) => {}
            (other, _) => errors.invalid(format_args!("{path}.operator"), other, "not a valid selector operator"),
        }
        check(format_args!("{path}.key"), &requirement.key, qualified_name, errors);
        for (at, value) in requirement.values.iter().enumerate() {
            check(format_args!("{values}[{at}]"), value, label_value, errors);
        }
    }
}
