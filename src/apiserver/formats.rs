//! The formats of names, with the complaints of apimachinery's `util/validation`. No complaint means valid.

fn complaints(text: &str, longest: usize, is_well_formed: bool, rule: &str) -> Vec<String> {
    if is_well_formed && text.len() <= longest {
        return Vec::new();
    }
    let too_long = (text.len() > longest).then(|| format!("must be no more than {longest} characters"));
    too_long.into_iter().chain((!is_well_formed).then(|| rule.to_owned())).collect()
}

/// Whether the text begins and ends with a plain character, and has only those and `inner` ones.
fn is_word(text: &[u8], is_plain: impl Fn(&u8) -> bool, inner: &[u8]) -> bool {
    let ends_are_plain = text.first().is_some_and(&is_plain) && text.last().is_some_and(&is_plain);
    ends_are_plain && text.iter().all(|letter| is_plain(letter) || inner.iter().any(|it| it == letter))
}

fn is_dns_label(text: &[u8]) -> bool {
    is_word(text, |letter| letter.is_ascii_lowercase() || letter.is_ascii_digit(), b"-")
}

fn is_dns_subdomain(text: &str) -> bool {
    text.as_bytes().split(|letter| *letter == b'.').all(is_dns_label)
}

fn is_label_word(text: &str) -> bool {
    is_word(text.as_bytes(), u8::is_ascii_alphanumeric, b"-_.")
}

/// `IsDNS1035Label`.
pub fn dns_1035_label(text: &str) -> Vec<String> {
    let rule = "a DNS-1035 label must consist of lower case alphanumeric characters or '-', start with an alphabetic \
        character, and end with an alphanumeric character (e.g. 'my-name',  or 'abc-123', regex used for validation \
        is '[a-z]([-a-z0-9]*[a-z0-9])?')";
    complaints(
        text,
        63,
        is_dns_label(text.as_bytes()) && !text.starts_with(|letter: char| letter.is_ascii_digit()),
        rule,
    )
}

/// `IsDNS1123Subdomain`.
pub fn dns_subdomain(text: &str) -> Vec<String> {
    let rule = "a lowercase RFC 1123 subdomain must consist of lower case alphanumeric characters, '-' or '.', and must \
        start and end with an alphanumeric character (e.g. 'example.com', regex used for validation is \
        '[a-z0-9]([-a-z0-9]*[a-z0-9])?(\\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*')";
    complaints(text, 253, is_dns_subdomain(text), rule)
}

/// `IsValidLabelValue`.
pub fn label_value(text: &str) -> Vec<String> {
    let rule = "a valid label must be an empty string or consist of alphanumeric characters, '-', '_' or '.', and must \
        start and end with an alphanumeric character (e.g. 'MyValue',  or 'my_value',  or '12345', regex used for \
        validation is '(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])?')";
    complaints(text, 63, text.is_empty() || is_label_word(text), rule)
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
    let is_subdomain = text.contains('.') && is_dns_subdomain(text);
    complaints(text, 63, is_dns_label(text.as_bytes()), if is_subdomain { "must not contain dots" } else { rule })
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
    let mut problems = prefix.map_or(Vec::new(), dns_subdomain);
    problems.iter_mut().for_each(|problem| problem.insert_str(0, "prefix part "));
    for problem in complaints(name, 63, is_label_word(name), rule) {
        problems.push(format!("name part {problem}"));
    }
    problems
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
