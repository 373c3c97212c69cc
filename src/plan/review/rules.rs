//! Slips in a scenario's own invariants that CEL lets pass: a guarded field or a condition that nothing ever has.

use std::sync::LazyLock;

use regex::Regex;

use crate::{
    api::Kind,
    input::Warning,
    manifest::{self, Remark},
    plan::{Plan, target::kind_named},
    scenario::format::Rule,
};

/// A chain of fields from `object`, with the bracket that makes its last name a method.
static PATH: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r#"(?:^|[^\w.'"])object((?:\.\??\w+)+)(\s*\()?"#).expect("the pattern is valid"));
static CONDITION: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r#"hasCondition\(\s*['"](\w+)['"]"#).expect("the pattern is valid"));

fn slips(rule: &Rule) -> Vec<Remark> {
    let Some(text) = [&rule.always, &rule.settled, &rule.reached].into_iter().flatten().next() else {
        return Vec::new();
    };
    let each = rule.each.as_deref().map(kind_named);
    let paths = PATH.captures_iter(text).filter_map(|found| {
        let mut parts = Vec::from_iter(found.get(1)?.as_str().split(['.', '?']).filter(|part| !part.is_empty()));
        parts.truncate(parts.len() - usize::from(found.get(2).is_some()));
        manifest::check_path(each?, &parts)
    });
    // It is not known which object is asked, so only a condition that none of the rule's kinds has is a slip.
    let is_read = |kind: &Kind| each == Some(*kind) || text.contains(kind.plural());
    let conditions = CONDITION.captures_iter(text).filter_map(|found| {
        let kinds = Kind::MODELLED.iter().copied().filter(is_read);
        let is_known = kinds.clone().any(|kind| manifest::conditions(kind).any(|it| it == &found[1]));
        kinds.filter(|_| !is_known).find_map(|kind| {
            manifest::check_path(kind, &["status", "conditions", &found[1]])
                .filter(|_| manifest::conditions(kind).count() > 0)
        })
    });
    paths.chain(conditions).collect()
}

pub fn review(plan: &Plan) -> Vec<Warning> {
    let source = &plan.scenario.source;
    let warnings = plan.scenario.file.invariants.iter().flat_map(|rule| {
        slips(rule).into_iter().map(|Remark { message, weight, .. }| {
            let error = source.error_at_string(&rule.name, format!("invariant {:?}: {message}", rule.name));
            Warning::new(&error.file, error.line, error.message).weighing(weight)
        })
    });
    warnings.collect()
}
