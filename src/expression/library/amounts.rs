//! Quantities, durations, timestamps and semantic versions.

use std::cmp::Ordering;

use cel::Value;
use chrono::DateTime;
use semver::{BuildMetadata, Version};

use super::{
    Added, Answer,
    Arg::{self, Own, Plain, Text},
    DOUBLE, Library, gives,
};
use crate::api::{Quantity, go_duration};

pub const LIBRARY: Library = Library {
    functions: &["quantity", "isQuantity", "sign", "duration", "timestamp", "semver", "isSemver"],
    methods: &[
        "isGreaterThan",
        "isLessThan",
        "compareTo",
        "add",
        "sub",
        "isInteger",
        "asInteger",
        "asApproximateFloat",
        "major",
        "minor",
        "patch",
    ],
    call,
};

#[derive(Clone, Copy, Debug, Eq)]
pub struct Amount {
    quantity: Quantity,
    /// Go holds it as a small whole number. That goes by its spelling, so `1000m` and `1.5Gi` are no integers.
    is_small_integer: bool,
}

impl PartialEq for Amount {
    fn eq(&self, other: &Self) -> bool {
        self.quantity == other.quantity
    }
}

impl Amount {
    fn parse(text: &str) -> Result<Self, String> {
        let refusal = "quantities must match the regular expression '^([+-]?[0-9.]+)([eEinumkKMGTP]*[-+]?[0-9]*)$'";
        let quantity = text.parse().map_err(|_| refusal)?;
        let text = text.trim_start_matches(['+', '-']);
        let (numeral, suffix) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
        let (whole, fraction) = numeral.split_once('.').unwrap_or((numeral, ""));
        let digits = whole.trim_start_matches('0').len() + fraction.len();
        let last_place = format!("0.{}1{suffix}", "0".repeat(fraction.len().saturating_sub(1)));
        let is_small_integer = match ["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"].iter().position(|it| *it == suffix) {
            Some(step) => fraction.is_empty() && digits + 3 * (step + 1) < 15,
            None => {
                let unit = if fraction.is_empty() { format!("1{suffix}") } else { last_place };
                digits <= 18 && unit.parse().ok().and_then(Quantity::as_integer).is_some()
            }
        };
        Ok(Self { quantity, is_small_integer })
    }

    /// In an invariant a quantity is a double.
    fn of(arg: Arg) -> Option<Self> {
        let quantity = match arg {
            Own(Added::Quantity(amount)) => return Some(*amount),
            Plain(Value::Int(number)) => Quantity::of("", *number),
            Plain(Value::Float(number)) => number.to_string().parse().ok()?,
            _ => return None,
        };
        Some(Self { quantity, is_small_integer: true })
    }

    fn as_integer(self) -> Option<i64> {
        self.quantity.as_integer().filter(|_| self.is_small_integer)
    }
}

/// Builds take no part in comparisons. To normalise is to allow a `v`, leading zeros and missing numbers.
fn version(text: &str, args: &[Arg]) -> Result<Version, String> {
    let mut text = text.to_owned();
    if let [Plain(Value::Bool(true))] = args {
        let mut parts = Vec::from_iter(text.strip_prefix('v').unwrap_or(&text).splitn(3, '.').map(|part| {
            let rest = part.trim_start_matches('0');
            if rest.starts_with(|first: char| first.is_ascii_digit()) { rest.to_owned() } else { format!("0{rest}") }
        }));
        parts.resize(3, "0".into());
        text = parts.join(".");
    }
    Version::parse(&text).map(|it| Version { build: BuildMetadata::EMPTY, ..it }).map_err(|error| error.to_string())
}

fn order(a: Arg, b: Arg) -> Option<Ordering> {
    match (a, b) {
        (Own(Added::Semver(a)), Own(Added::Semver(b))) => Some(a.cmp(b)),
        _ => Some(Amount::of(a)?.quantity.cmp(&Amount::of(b)?.quantity)),
    }
}

fn call(name: &str, args: &[Arg]) -> Answer {
    match (name, args) {
        ("quantity", [Text(text)]) => Some(Amount::parse(text).map(|amount| Added::Quantity(amount).into())),
        (DOUBLE, [Text(text)]) => Some(Amount::parse(text.trim()).map(|amount| amount.quantity.as_double().into())),
        ("isQuantity", [Text(text)]) => gives(Amount::parse(text).is_ok()),
        ("sign", &[own]) => gives(order(own, Plain(&Value::Int(0)))? as i64),
        ("isGreaterThan", &[a, b]) => gives(order(a, b)?.is_gt()),
        ("isLessThan", &[a, b]) => gives(order(a, b)?.is_lt()),
        ("compareTo", &[a, b]) => gives(order(a, b)? as i64),
        ("add" | "sub", &[own, other]) => {
            let (a, b) = (Amount::of(own)?, Amount::of(other)?);
            let quantity = a.quantity + if name == "add" { b.quantity } else { -b.quantity };
            let total =
                Added::Quantity(Amount { quantity, is_small_integer: a.is_small_integer && b.is_small_integer });
            if matches!(own, Own(_)) { gives(total) } else { gives(quantity.as_double()) }
        }
        ("isInteger", &[own]) => gives(Amount::of(own)?.as_integer().is_some()),
        ("asInteger", &[own]) => {
            Some(Amount::of(own)?.as_integer().map(Value::Int).ok_or("cannot convert value to integer".into()))
        }
        ("asApproximateFloat", &[own]) => gives(Amount::of(own)?.quantity.as_double()),
        ("duration", [Text(text)]) => {
            let time = go_duration(text).map(|nanos| Value::Duration(chrono::Duration::nanoseconds(nanos)));
            Some(time.ok_or("type conversion error from 'string' to 'google.protobuf.Duration'".into()))
        }
        // With no time zone given, its hours and days are those of UTC.
        ("timestamp", [Text(text)]) => {
            gives(Value::Timestamp(DateTime::parse_from_rfc3339(text).ok()?.to_utc().into()))
        }
        ("semver", [Text(text), rest @ ..]) => Some(version(text, rest).map(|version| Added::Semver(version).into())),
        ("isSemver", [Text(text), rest @ ..]) => gives(version(text, rest).is_ok()),
        ("major", [Own(Added::Semver(version))]) => gives(version.major as i64),
        ("minor", [Own(Added::Semver(version))]) => gives(version.minor as i64),
        ("patch", [Own(Added::Semver(version))]) => gives(version.patch as i64),
        _ => None,
    }
}
