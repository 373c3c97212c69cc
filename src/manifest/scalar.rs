//! What kubectl takes a YAML scalar to be: YAML 1.1, with Go's numerals.

use granit_parser::{ScalarStyle, Tag};
use serde_json::{Number, Value};

/// The value of a scalar. One in quotes, or with a tag that kubectl does not know, is text.
pub fn resolve(text: &str, style: ScalarStyle, tag: Option<&Tag>) -> Result<Value, String> {
    let wanted = match tag.map(Tag::core_suffix) {
        None if matches!(style, ScalarStyle::Plain { .. }) => return plain(text),
        Some(Some(wanted @ ("null" | "bool" | "int" | "float"))) => wanted,
        _ => return Ok(text.into()),
    };
    match (wanted, plain(text)?) {
        ("int", Value::Number(number)) if !number.is_f64() => Ok(number.into()),
        ("null", value @ Value::Null) | ("bool", value @ Value::Bool(_)) | ("float", value @ Value::Number(_)) => {
            Ok(value)
        }
        _ => Err(format!("{text:?} is not of the type !!{wanted}")),
    }
}

fn plain(text: &str) -> Result<Value, String> {
    Ok(match text {
        "" | "~" | "null" | "Null" | "NULL" => Value::Null,
        "y" | "Y" | "yes" | "Yes" | "YES" | "true" | "True" | "TRUE" | "on" | "On" | "ON" => true.into(),
        "n" | "N" | "no" | "No" | "NO" | "false" | "False" | "FALSE" | "off" | "Off" | "OFF" => false.into(),
        _ if !text.starts_with(|first: char| first.is_ascii_digit() || "+-.".contains(first)) => text.into(),
        _ if [".nan", ".NaN", ".NAN"].contains(&text) || [".inf", ".Inf", ".INF"].contains(&unsigned(text)) => {
            return Err(format!("{text} is not a number that JSON can hold; put it in quotes"));
        }
        _ => number(text).map_or_else(|| text.into(), Value::Number),
    })
}

fn unsigned(numeral: &str) -> &str {
    numeral.strip_prefix(['+', '-']).unwrap_or(numeral)
}

fn number(text: &str) -> Option<Number> {
    let numeral = (!text.starts_with("._")).then(|| text.replace('_', "").to_ascii_lowercase())?;
    let (radix, digits) = match unsigned(&numeral).split_at_checked(2) {
        Some(("0x", digits)) => (16, digits),
        Some(("0o", digits)) => (8, digits),
        Some(("0b", digits)) => (2, digits),
        _ if unsigned(&numeral).starts_with('0') => (8, unsigned(&numeral)),
        _ => (10, unsigned(&numeral)),
    };
    let sign = if numeral.starts_with('-') { -1 } else { 1 };
    let magnitude = u64::from_str_radix(digits, radix).ok().filter(|_| !digits.starts_with('+'));
    // What is no integer may still be a float, as `08` is.
    let whole = magnitude.and_then(|magnitude| Number::from_i128(sign * i128::from(magnitude)));
    whole.or_else(|| Number::from_f64(numeral.parse().ok()?))
}

/// JSON has only text for keys, so kubectl prints the value: `on` becomes "true", and `010` becomes "8".
pub fn key(value: Value) -> Result<String, String> {
    match value {
        Value::String(text) => Ok(text),
        Value::Number(number) if number.is_f64() => Ok((number.as_f64().unwrap_or_default() as f32).to_string()),
        Value::Number(_) | Value::Bool(_) => Ok(value.to_string()),
        Value::Null | Value::Array(_) | Value::Object(_) => Err("a key must be text, a number or a boolean".into()),
    }
}
