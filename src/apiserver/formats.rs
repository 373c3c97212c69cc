//! The formats of names, with the complaints of apimachinery's `util/validation`. No complaint means valid.

fn complaints(text: &str, longest: usize, is_well_formed: bool, rule: &str) -> Vec<String> {
    let too_long = (text.len() > longest).then(|| format!("must be no more than {longest} characters"));
    too_long.into_iter().chain((!is_well_formed).then(|| rule.to_owned())).collect()
}

/// Whether the text begins and ends with a plain character, and has only those and `inner` ones.
fn is_word(text: &str, is_plain: fn(char) -> bool, inner: &str) -> bool {
    text.starts_with(is_plain) && text.ends_with(is_plain) && text.chars().all(|it| is_plain(it) || inner.contains(it))
}

fn is_dns_label(text: &str) -> bool {
    is_word(text, |letter| letter.is_ascii_lowercase() || letter.is_ascii_digit(), "-")
}

/// `IsDNS1035Label`.
pub fn dns_1035_label(text: &str) -> Vec<String> {
    let rule = "a DNS-1035 label must consist of lower case alphanumeric characters or '-', start with an alphabetic \
        character, and end with an alphanumeric character (e.g. 'my-name',  or 'abc-123', regex used for validation \
        is '[a-z]([-a-z0-9]*[a-z0-9])?')";
    complaints(text, 63, is_dns_label(text) && !text.starts_with(|letter: char| letter.is_ascii_digit()), rule)
}

/// `IsDNS1123Subdomain`.
pub fn dns_subdomain(text: &str) -> Vec<String> {
    let rule = "a lowercase RFC 1123 subdomain must consist of lower case alphanumeric characters, '-' or '.', and must \
        start and end with an alphanumeric character (e.g. 'example.com', regex used for validation is \
        '[a-z0-9]([-a-z0-9]*[a-z0-9])?(\\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*')";
    complaints(text, 253, text.split('.').all(is_dns_label), rule)
}

/// `IsValidLabelValue`.
pub fn label_value(text: &str) -> Vec<String> {
    let rule = "a valid label must be an empty string or consist of alphanumeric characters, '-', '_' or '.', and must \
        start and end with an alphanumeric character (e.g. 'MyValue',  or 'my_value',  or '12345', regex used for \
        validation is '(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])?')";
    complaints(text, 63, text.is_empty() || is_word(text, |letter| letter.is_ascii_alphanumeric(), "-_."), rule)
}

/// `IsDomainPrefixedPath`. Each complaint comes with the part of the text that it is about.
pub fn domain_prefixed_path(text: &str) -> Vec<(&str, String)> {
    let Some((host, path)) = text.split_once('/').filter(|(host, path)| !host.is_empty() && !path.is_empty()) else {
        return vec![(text, r#"must be a domain-prefixed path (such as "acme.io/foo")"#.to_owned())];
    };
    let mut problems = Vec::from_iter(dns_subdomain(host).into_iter().map(|problem| (host, problem)));
    if !path.chars().all(|letter| letter.is_ascii_alphanumeric() || "/-._~%!$&'()*+,;=:".contains(letter)) {
        problems.push((path, r"Invalid path (regex used for validation is '[A-Za-z0-9/\-._~%!$&'()*+,;=:]+')".into()));
    }
    problems
}

/// `IsDNS1123Label`.
pub fn dns_label(text: &str) -> Vec<String> {
    let rule = "a lowercase RFC 1123 label must consist of lower case alphanumeric characters or '-', and must start and \
        end with an alphanumeric character (e.g. 'my-name',  or '123-abc', regex used for validation is \
        '[a-z0-9]([-a-z0-9]*[a-z0-9])?')";
    let is_subdomain = text.contains('.') && text.split('.').all(is_dns_label);
    complaints(text, 63, is_dns_label(text), if is_subdomain { "must not contain dots" } else { rule })
}

/// `IsQualifiedName`: the key of a label, for one.
pub fn qualified_name(text: &str) -> Vec<String> {
    let rule = "must consist of alphanumeric characters, '-', '_' or '.', and must start and end with an alphanumeric \
        character (e.g. 'MyName',  or 'my.name',  or '123-abc', regex used for validation is \
        '([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9]')";
    let (prefix, name) = text.split_once('/').map_or((None, text), |(prefix, name)| (Some(prefix), name));
    if name.contains('/') {
        let form = "with an optional DNS subdomain prefix and '/' (e.g. 'example.com/MyName')";
        return vec![format!("a qualified name {rule} {form}")];
    }
    let in_prefix = prefix.map(dns_subdomain).into_iter().flatten().map(|problem| format!("prefix part {problem}"));
    let in_name = complaints(name, 63, is_word(name, |letter| letter.is_ascii_alphanumeric(), "-_."), rule);
    in_prefix.chain(in_name.into_iter().map(|problem| format!("name part {problem}"))).collect()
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
