//! Reads numbers, times and quantities as spreadsheets write them. What could mean two things is refused.

use super::{Trace, Unit, Value};
use crate::api::Quantity;

/// A bare amount of memory below this is surely not meant in bytes.
const LEAST_BYTES: f64 = 1e6;

/// How exports of spreadsheets and data frames mark a missing value.
pub fn is_blank(cell: &str) -> bool {
    ["", "-", "na", "n/a", "#n/a", "nan", "null", "none", "unknown"]
        .iter()
        .any(|blank| cell.eq_ignore_ascii_case(blank))
}

/// The length of the unit with this suffix. With none it is a second.
pub fn micros_in(suffix: &str) -> f64 {
    humantime::parse_duration(&format!("1{suffix}")).map_or(1e6, |unit| unit.as_nanos() as f64 / 1e3)
}

pub struct Locale {
    decimal: Option<char>,
    /// Spreadsheets save with semicolons where the decimal mark is a comma, so a point may group thousands.
    doubts_points: bool,
}

impl Locale {
    pub fn new(options: &Trace, delimiter: u8) -> Self {
        let decimal = options.decimal.as_ref().and_then(|mark| mark.chars().next());
        Self { decimal, doubts_points: delimiter == b';' }
    }

    /// The cell's value if it is just a number.
    pub fn number(&self, cell: &str) -> Option<f64> {
        self.plain(cell).ok()?.parse().ok().filter(|number: &f64| number.is_finite())
    }

    /// `suffix` is the unit of a bare number.
    pub fn value(&self, unit: Unit, cell: &str, suffix: &str) -> Result<Value, String> {
        let cell = cell.replace('\u{2212}', "-");
        let end = cell.find(|c: char| c.is_alphabetic() || c == ':').unwrap_or(cell.len());
        if cell[end..].starts_with(':') && unit == Unit::Time {
            return unit.read(&clock(&cell)?.to_string());
        }
        let text = self.plain(&cell[..end])? + &cell[end..];
        match (text.parse::<f64>(), unit) {
            (Ok(number), Unit::Time) => unit.read(&(number * (micros_in(suffix) / 1e6)).to_string()),
            (Err(_), Unit::Time) if text.split(|c: char| !c.is_alphabetic()).any(|word| word == "M") => {
                Err(format!("the M in {text:?} may be minutes or months; write it as min"))
            }
            (Ok(number), Unit::Resource(name))
                if suffix.is_empty() && is_size(&name) && number > 0.0 && number < LEAST_BYTES =>
            {
                Err(format!("{text} has no unit, and is too little for bytes; end the title in MiB, GiB or bytes"))
            }
            (Ok(number), Unit::Resource(name)) => amount(&name, &format!("{number}{}", suffix.trim_end_matches('B'))),
            (Err(_), Unit::Resource(name)) => amount(&name, text.replace("KB", "k").trim_end_matches('B')),
            _ => unit.read(&text),
        }
    }

    /// A numeral without groups, and with a point for its decimal mark.
    fn plain(&self, numeral: &str) -> Result<String, String> {
        let groups = numeral.trim().split(|c: char| c.is_whitespace() || c == '\'' || c == '\u{2019}');
        if groups.clone().skip(1).any(|group| group.bytes().take_while(u8::is_ascii_digit).count() != 3) {
            return Err(format!("{numeral:?} is not one number"));
        }
        let text = String::from_iter(groups);
        let Some(last) = text.rfind([',', '.']) else { return Ok(text) };
        let (mark, whole) = (char::from(text.as_bytes()[last]), text[..last].trim_start_matches(['-', '+']));
        let other = if mark == ',' { '.' } else { ',' };
        let may_group = text.len() - last == 4 && (1..=3).contains(&whole.len()) && !whole.starts_with('0');
        let decimal = match self.decimal {
            Some(decimal) => decimal,
            None if whole.contains(mark) => other,
            None if may_group && (mark == ',' || self.doubts_points) => {
                return Err(format!("the {mark:?} in {text} may group thousands; give `decimal: \".\"` or `\",\"`"));
            }
            None => mark,
        };
        let (whole, fraction) = text.split_once(decimal).unwrap_or((&text, ""));
        let group = if decimal == ',' { '.' } else { ',' };
        if whole.split(group).skip(1).any(|digits| digits.len() != 3) || fraction.contains([',', '.']) {
            return Err(format!("{text:?} is not a number with {decimal:?} for its decimal mark"));
        }
        Ok(whole.replace(group, "") + if fraction.is_empty() { "" } else { "." } + fraction)
    }
}

/// The seconds in `H:MM:SS` or Slurm's `D-HH:MM:SS`.
fn clock(cell: &str) -> Result<f64, String> {
    let (days, clock) = cell.split_once('-').unwrap_or(("0", cell));
    let part = |part: &str| part.replace(',', ".").parse::<f64>().ok().filter(|part| *part >= 0.0);
    match [days].into_iter().chain(clock.split(':')).map(part).collect::<Option<Vec<_>>>().as_deref() {
        Some(&[days, hours, minutes @ ..60.0, seconds @ ..60.0]) => {
            Ok(((days * 24.0 + hours) * 60.0 + minutes) * 60.0 + seconds)
        }
        Some([_, _, _]) => Err(format!("{cell:?} may be hours or minutes; write it as H:MM:SS")),
        _ => Err(format!("{cell:?} is not a time such as 1:30:00")),
    }
}

/// Whether a resource is counted in bytes.
pub fn is_size(resource: &str) -> bool {
    matches!(resource, "memory" | "ephemeral-storage")
}

/// Refuses the quantities that Kubernetes would read as what nobody means, or would refuse itself.
fn amount(resource: &str, text: &str) -> Result<Value, String> {
    let (quantity, value) = (text.parse::<Quantity>()?, Unit::Resource(resource.into()).read(text)?);
    let suffix = &text[text.trim_end_matches(char::is_alphabetic).len()..];
    match resource {
        "cpu" if !["", "m", "u", "n"].contains(&suffix) => {
            Err(format!("{text} is no amount of CPU; 500m is half of one"))
        }
        _ if is_size(resource) && ["m", "u", "n"].contains(&suffix) => {
            Err(format!("{text} counts fractions of a byte; megabytes are M or Mi"))
        }
        _ if resource.contains('/') && Quantity::of(resource, quantity.amount(resource)) != quantity => {
            Err(format!("{text} is not a whole number, and a Pod cannot ask for a part of one {resource}"))
        }
        _ => Ok(value),
    }
}
