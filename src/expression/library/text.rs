//! Regular expressions in Go's syntax, and the named formats of text.

use std::cell::RefCell;

use cel::Value;
use chrono::{DateTime, NaiveDate};
use regex::Regex;
use rustc_hash::FxHashMap;

use super::{
    Added, Answer,
    Arg::{self, Own, Plain, Text},
    Library, gives,
    network::Url,
    optional,
};
use crate::{api::go_regex, apiserver::formats};

pub const LIBRARY: Library = Library {
    functions: &[
        "matches",
        "format.named",
        "format.dns1123Label",
        "format.dns1123Subdomain",
        "format.dns1035Label",
        "format.dns1123LabelPrefix",
        "format.dns1123SubdomainPrefix",
        "format.dns1035LabelPrefix",
        "format.qualifiedName",
        "format.labelValue",
        "format.uri",
        "format.uuid",
        "format.byte",
        "format.date",
        "format.datetime",
    ],
    // The last three are the interpreter's, and come here only to pay.
    methods: &["matches", "find", "findAll", "validate", "replace", "join", "split"],
    call,
};

/// How many compiled patterns a thread keeps.
const KEPT: usize = 64;

thread_local! {
    static COMPILED: RefCell<FxHashMap<String, Result<Regex, String>>> = RefCell::default();
}

fn with_regex(pattern: &str, search: impl FnOnce(&Regex) -> Value) -> Answer {
    let compile = || go_regex(pattern).map_err(|_| format!("error parsing regexp: `{pattern}`"));
    COMPILED.with_borrow_mut(|compiled| {
        (compiled.len() > KEPT).then(|| compiled.clear());
        Some(compiled.entry(pattern.into()).or_insert_with(compile).as_ref().map(search).map_err(Clone::clone))
    })
}

fn named(name: &str) -> Option<Added> {
    let mut names = LIBRARY.functions.iter().filter_map(|function| function.strip_prefix("format."));
    names.find(|known| *known == name && name != "named").map(Added::Format)
}

fn complaints(format: &str, text: &str) -> Vec<String> {
    let unless = |is_valid: bool, complaint: &str| Vec::from_iter((!is_valid).then(|| complaint.to_owned()));
    let fits = |pattern| with_regex(pattern, |regex| regex.is_match(text).into()) == gives(true);
    match format {
        "dns1123Label" => formats::dns_label(text),
        "dns1123Subdomain" => formats::dns_subdomain(text),
        "dns1035Label" => formats::dns_1035_label(text),
        "qualifiedName" => formats::qualified_name(text),
        "labelValue" => formats::label_value(text),
        "uri" => unless(Url::parse(text).is_some(), &format!("parse {text:?}: invalid URI for request")),
        "uuid" => unless(fits("^(?i)[0-9a-f]{8}(-?[0-9a-f]{4}){3}-?[0-9a-f]{12}$"), "does not match the UUID format"),
        "byte" => unless(text.len().is_multiple_of(4) && fits("^[A-Za-z0-9+/]+={0,2}$"), "invalid base64"),
        "date" => unless(text.len() == 10 && text.parse::<NaiveDate>().is_ok(), "invalid date"),
        "datetime" => unless(DateTime::parse_from_rfc3339(text).is_ok(), "invalid datetime"),
        // The prefix of a name may end in a dash, since more will follow.
        prefix => match text.strip_suffix('-').filter(|stem| !stem.is_empty()) {
            Some(stem) => complaints(prefix.trim_end_matches("Prefix"), &format!("{stem}a")),
            None => complaints(prefix.trim_end_matches("Prefix"), text),
        },
    }
}

fn call(name: &str, args: &[Arg]) -> Answer {
    let find_all = |text, pattern, most: usize| {
        with_regex(pattern, |regex| Vec::from_iter(regex.find_iter(text).take(most).map(|it| it.as_str())).into())
    };
    match (name, args) {
        ("matches", [Text(text), Text(pattern)]) => with_regex(pattern, |regex| regex.is_match(text).into()),
        ("find", [Text(text), Text(pattern)]) => {
            with_regex(pattern, |it| it.find(text).map_or("", |it| it.as_str()).into())
        }
        ("findAll", &[Text(text), Text(pattern)]) => find_all(text, pattern, usize::MAX),
        ("findAll", &[Text(text), Text(pattern), Plain(&Value::Int(most))]) => {
            find_all(text, pattern, most.try_into().unwrap_or(usize::MAX))
        }
        ("format.named", [Text(name)]) => optional(named(name)),
        ("validate", [Own(Added::Format(format)), Text(text)]) => {
            optional(Some(complaints(format, text)).filter(|complaints| !complaints.is_empty()))
        }
        (_, []) => gives(named(name.strip_prefix("format.")?)?),
        _ => None,
    }
}
