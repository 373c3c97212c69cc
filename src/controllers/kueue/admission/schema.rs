//! The checks that an OpenAPI schema and its CEL rules are made of, with the API server's texts.

use std::{fmt::Display, ops::RangeInclusive};

use serde_json::json;

use crate::{
    api::{Conditions, Key, Stamp, Str, Toleration},
    apiserver::{Error, FieldErrors, formats, syntax},
    releases::Release,
};

const LABEL: &str = "[a-z0-9]([-a-z0-9]*[a-z0-9])?";
const EFFECTS: [&str; 3] = ["NoSchedule", "PreferNoSchedule", "NoExecute"];
const UNKNOWN_EFFECT: &str = "supported taint effect values: 'NoSchedule', 'PreferNoSchedule', 'NoExecute'";

/// Collects what is wrong with one custom resource.
pub struct Schema<'a> {
    pub release: &'a Release,
    errors: FieldErrors,
    /// The path, the type and the message of each CEL rule that failed.
    broken_rules: Vec<(String, &'static str, &'static str)>,
    /// A value is missing, too large or not of its enum, so the API server does not evaluate CEL.
    is_malformed: bool,
}

impl<'a> Schema<'a> {
    pub fn new(release: &'a Release) -> Self {
        Self { release, errors: FieldErrors::default(), broken_rules: Vec::new(), is_malformed: false }
    }

    /// Ends the checks of a CRD that has no CEL, and so none that was skipped.
    pub fn has_no_rules(&mut self) {
        self.is_malformed = false;
    }

    pub fn finish(mut self, key: Key) -> Result<(), Error> {
        if self.is_malformed {
            let why = "some validation rules were not checked because the object was invalid; \
                       correct the existing errors to complete validation";
            self.errors.invalid("<nil>", format_args!("null"), why);
        } else {
            self.broken_rules.iter().for_each(|(path, shape, message)| self.errors.invalid(path, shape, message));
        }
        self.errors.into_invalid(key)
    }

    /// A CEL rule on a value of this JSON type. The root's path is `<nil>`.
    pub fn rule(&mut self, path: impl Display, shape: &'static str, holds: bool, message: &'static str) {
        if !holds {
            self.broken_rules.push((path.to_string(), shape, message));
        }
    }

    pub fn required(&mut self, path: impl Display, is_present: bool) {
        if !is_present {
            self.is_malformed = true;
            self.errors.required(path, "");
        }
    }

    /// An enum that may be absent.
    pub fn one_of(&mut self, path: impl Display, value: Str, allowed: &[&str]) {
        if !value.is_empty() && !allowed.contains(&value.as_str()) {
            self.is_malformed = true;
            self.errors.unsupported(path, value, allowed);
        }
    }

    pub fn minimum(&mut self, path: impl Display, value: Option<i32>, least: i32) {
        if let Some(value) = value.filter(|value| *value < least) {
            self.errors.invalid(
                &path,
                value,
                format_args!("{path} in body should be greater than or equal to {least}"),
            );
        }
    }

    pub fn size(&mut self, path: impl Display, count: usize, allowed: RangeInclusive<usize>) {
        let (least, most) = allowed.into_inner();
        if count > most {
            self.is_malformed = true;
            self.errors.too_many(path, count, most);
        } else if count < least {
            self.errors.invalid(&path, count, format_args!("{path} in body should have at least {least} items"));
        }
    }

    /// A list that is a map by one field of its items, or a set if the field is empty.
    pub fn unique<T>(&mut self, path: impl Display, field: &str, items: &[T], key: impl Fn(&T) -> Str) {
        // A longer list has failed its size already, and would take long to compare.
        for (at, item) in items.iter().enumerate().take(256) {
            if items[..at].iter().any(|earlier| key(earlier) == key(item)) {
                let value = if field.is_empty() { json!(key(item)) } else { json!({field: key(item)}) };
                self.errors.duplicate(format_args!("{path}[{at}]"), format_args!("{value}"));
            }
        }
    }

    pub fn length(&mut self, path: impl Display, text: &str, most: usize) {
        if text.len() > most {
            self.is_malformed = true;
            self.errors.push(path, "Too long", format_args!("may not be more than {most} bytes"));
        }
    }

    /// The name of another object, which may be absent.
    pub fn reference(&mut self, path: impl Display, name: Str) {
        self.length(&path, &name, 253);
        if !name.is_empty() && name.len() <= 253 && !syntax::dns_subdomain(&name).is_empty() {
            self.mismatch(path, name, format_args!("{LABEL}(\\.{LABEL})*"));
        }
    }

    pub fn pod_set_name(&mut self, path: impl Display, name: Str) {
        self.length(&path, &name, 63);
        if name.len() <= 63 && !syntax::dns_label(&name).is_empty() {
            self.mismatch(path, name, LABEL);
        }
    }

    /// The key of a label, which must be there.
    pub fn label_name(&mut self, path: impl Display, key: Str) {
        self.required(&path, !key.is_empty());
        self.length(&path, &key, 316);
        if !key.is_empty() && !formats::qualified_name(&key).is_empty() {
            self.mismatch(
                path,
                key,
                format_args!("({LABEL}(\\.{LABEL})*/)?(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])"),
            );
        }
    }

    fn mismatch(&mut self, path: impl Display, text: Str, pattern: impl Display) {
        self.errors.invalid(&path, text, format_args!("{path} in body should match '^{pattern}$'"));
    }

    /// The schema of `metav1.Condition`.
    pub fn conditions(&mut self, conditions: &Conditions) {
        self.unique("status.conditions", "type", conditions, |condition| condition.r#type);
        for (at, condition) in conditions.iter().enumerate() {
            let (path, reason) = (format_args!("status.conditions[{at}]"), condition.reason);
            self.required(format_args!("{path}.type"), !condition.r#type.is_empty());
            self.required(format_args!("{path}.reason"), !reason.is_empty());
            self.required(format_args!("{path}.lastTransitionTime"), condition.last_transition_time != Stamp(0));
            self.length(format_args!("{path}.message"), &condition.message, 32768);
            let is_word = reason.starts_with(|first: char| first.is_ascii_alphabetic())
                && reason.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_,:".contains(&byte))
                && !reason.ends_with([',', ':']);
            if !is_word && !reason.is_empty() {
                self.mismatch(format_args!("{path}.reason"), reason, "[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?");
            }
        }
    }

    pub fn effects(&mut self, path: impl Display, mut effects: impl Iterator<Item = Str>) {
        self.rule(path, "array", effects.all(|it| EFFECTS.contains(&it.as_str())), UNKNOWN_EFFECT);
    }

    pub fn tolerations(&mut self, path: impl Display, tolerations: &[Toleration]) {
        type TolerationTest = fn(&Toleration) -> bool;
        const RULES: [(TolerationTest, &str); 4] = [
            (
                |it| !it.key.is_empty() || it.operator == "Exists",
                "operator must be Exists when 'key' is empty, which means 'match all values and all keys'",
            ),
            (
                |it| it.toleration_seconds.is_none() || it.effect == "NoExecute",
                "effect must be 'NoExecute' when 'tolerationSeconds' is set",
            ),
            (
                |it| matches!(it.operator.as_str(), "" | "Equal" | "Exists"),
                "supported toleration values: 'Equal'(default), 'Exists'",
            ),
            (|it| it.operator != "Exists" || it.value.is_empty(), "a value must be empty when 'operator' is 'Exists'"),
        ];
        self.size(&path, tolerations.len(), 0..=8);
        for (holds, message) in RULES {
            self.rule(&path, "array", tolerations.iter().all(holds), message);
        }
        self.effects(path, tolerations.iter().map(|toleration| toleration.effect).filter(|effect| !effect.is_empty()));
    }
}
