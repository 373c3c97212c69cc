//! The syntax of names, labels and selectors, from apimachinery's `validation` package.
//!
//! Each check of a text returns what is wrong with it, and allocates nothing for a good one.

use std::fmt::Display;

use crate::{
    api::{LabelSelector, Labels},
    apiserver::FieldErrors,
};

const LABEL: &str = "a lowercase RFC 1123 label must consist of lower case alphanumeric characters or '-', and must \
    start and end with an alphanumeric character (e.g. 'my-name',  or '123-abc', regex used for validation is \
    '[a-z0-9]([-a-z0-9]*[a-z0-9])?')";
const SUBDOMAIN: &str = "a lowercase RFC 1123 subdomain must consist of lower case alphanumeric characters, '-' or \
    '.', and must start and end with an alphanumeric character (e.g. 'example.com', regex used for validation is \
    '[a-z0-9]([-a-z0-9]*[a-z0-9])?(\\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*')";
const NAME: &str = "must consist of alphanumeric characters, '-', '_' or '.', and must start and end with an \
    alphanumeric character (e.g. 'MyName',  or 'my.name',  or '123-abc', regex used for validation is \
    '([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9]')";
const VALUE: &str = "a valid label must be an empty string or consist of alphanumeric characters, '-', '_' or '.', \
    and must start and end with an alphanumeric character (e.g. 'MyValue',  or 'my_value',  or '12345', regex used \
    for validation is '(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])?')";

fn is_word(text: &str, edge: impl Fn(&u8) -> bool, inner: &[u8]) -> bool {
    let bytes = text.as_bytes();
    bytes.first().is_some_and(&edge)
        && bytes.last().is_some_and(&edge)
        && bytes.iter().all(|byte| edge(byte) || inner.contains(byte))
}

fn is_dns_word(text: &str) -> bool {
    is_word(text, |byte| byte.is_ascii_lowercase() || byte.is_ascii_digit(), b"-")
}

fn is_name(text: &str) -> bool {
    is_word(text, u8::is_ascii_alphanumeric, b"-_.")
}

fn faults(text: &str, longest: usize, well_formed: bool, form: &str) -> Vec<String> {
    let too_long = (text.len() > longest).then(|| format!("must be no more than {longest} characters"));
    too_long.into_iter().chain((!well_formed).then(|| form.to_owned())).collect()
}

/// `IsDNS1123Label`.
pub fn dns_label(text: &str) -> Vec<String> {
    let form = if text.contains('.') && text.split('.').all(is_dns_word) { "must not contain dots" } else { LABEL };
    faults(text, 63, is_dns_word(text), form)
}

/// `IsDNS1123Subdomain`.
pub fn dns_subdomain(text: &str) -> Vec<String> {
    faults(text, 253, text.split('.').all(is_dns_word), SUBDOMAIN)
}

/// `IsValidLabelValue`.
pub fn label_value(text: &str) -> Vec<String> {
    faults(text, 63, text.is_empty() || is_name(text), VALUE)
}

/// `IsQualifiedName`: the key of a label, for one.
pub fn qualified_name(text: &str) -> Vec<String> {
    let (prefix, name) = text.split_once('/').map_or((None, text), |(prefix, name)| (Some(prefix), name));
    if name.contains('/') {
        let form = "with an optional DNS subdomain prefix and '/' (e.g. 'example.com/MyName')";
        return vec![format!("a qualified name {NAME} {form}")];
    }
    let in_prefix = prefix.map(dns_subdomain).into_iter().flatten().map(|fault| format!("prefix part {fault}"));
    let in_name = faults(name, 63, is_name(name), NAME).into_iter().map(|fault| format!("name part {fault}"));
    in_prefix.chain(in_name).collect()
}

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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_qualified_name_has_at_most_one_lower_case_prefix() {
        let accepted = |text| qualified_name(text).is_empty();
        assert!(["a", "My_name.1", "example.com/A"].map(accepted).iter().all(|accepted| *accepted));
        assert!(!["", "-a", "a/", "/a", "a/b/c", "Example.com/a", "a..b/c", "é"].map(accepted).contains(&true));
    }

    #[test]
    fn a_long_and_malformed_label_has_both_faults() {
        assert_eq!(dns_label(&"a".repeat(63)).len(), 0);
        assert_eq!(dns_label(&"A".repeat(64)).len(), 2);
    }
}
