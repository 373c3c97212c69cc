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
