//! Resource quantities such as `500m` and `2Gi`.

use std::{
    cmp::Ordering,
    fmt,
    hash::{Hash, Hasher},
    str::FromStr,
};

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};
use serde_json::Value;

use super::Map;

/// Amounts by resource name.
pub type ResourceList = Map<Quantity>;

const NANO: i128 = 1_000_000_000;
/// Kubernetes caps a quantity with a binary suffix at 2^63 - 1. Others have no cap there, and a far higher one here.
const MAX_BINARY: i128 = i64::MAX as i128 * NANO;
const MAX: i128 = 10i128.pow(36);
const DECIMAL: [&str; 10] = ["n", "u", "m", "", "k", "M", "G", "T", "P", "E"];
const BINARY: [&str; 7] = ["", "Ki", "Mi", "Gi", "Ti", "Pi", "Ei"];

/// A `resource.Quantity`. Two are equal when their values are, however they were spelt.
#[derive(Clone, Copy, Debug, Default)]
pub struct Quantity {
    nanos: i128,
    format: Format,
}

/// How a quantity prints, which follows how it was written.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
enum Format {
    #[default]
    DecimalSI,
    BinarySI,
    DecimalExponent,
}

impl Quantity {
    /// From the integer that Kueue counts this resource in: millicores for CPU, units for the rest.
    pub fn of(resource: &str, amount: i64) -> Self {
        let scale = if resource == "cpu" { NANO / 1000 } else { NANO };
        let binary = matches!(resource, "memory" | "ephemeral-storage") || resource.starts_with("hugepages-");
        Self { nanos: i128::from(amount) * scale, format: if binary { Format::BinarySI } else { Format::DecimalSI } }
    }

    /// The inverse of [`Quantity::nanos`], shown with a decimal suffix.
    pub fn from_nanos(nanos: i128) -> Self {
        Self { nanos: nanos.clamp(-MAX, MAX), format: Format::DecimalSI }
    }

    /// The inverse of [`Quantity::of`], rounded up.
    pub fn amount(self, resource: &str) -> i64 {
        if resource == "cpu" { self.milli() } else { self.in_units_of(NANO) }
    }

    /// Thousandths, rounded up.
    pub fn milli(self) -> i64 {
        self.in_units_of(NANO / 1000)
    }

    /// Rounded away from zero to thousandths.
    pub fn rounded(self) -> Self {
        match self.nanos % (NANO / 1000) {
            0 => self,
            rest => Self { nanos: self.nanos - rest + rest.signum() * (NANO / 1000), ..self },
        }
    }

    pub fn as_integer(self) -> Option<i64> {
        (self.nanos / NANO).try_into().ok().filter(|_| self.nanos % NANO == 0)
    }

    pub fn as_double(self) -> f64 {
        self.as_integer().map_or(self.nanos as f64 / NANO as f64, |whole| whole as f64)
    }

    /// Billionths, which is exact.
    pub fn nanos(self) -> i128 {
        self.nanos
    }

    /// As it is after a Go client has read it back. One that was to be shown in Ki and is no multiple of that turns decimal.
    pub fn reparsed(self) -> Self {
        self.to_string().parse().unwrap_or(self)
    }

    /// Whether it is shown in Ki and above where it can be.
    pub fn is_binary(self) -> bool {
        self.format == Format::BinarySI
    }

    pub fn is_negative(self) -> bool {
        self.nanos < 0
    }

    fn in_units_of(self, nanos: i128) -> i64 {
        let magnitude = self.nanos.unsigned_abs().div_ceil(nanos as u128);
        i64::try_from(magnitude).unwrap_or(i64::MAX) * self.nanos.signum() as i64
    }
}

impl std::ops::Add for Quantity {
    type Output = Self;
    fn add(self, other: Self) -> Self {
        let format = if self.nanos == 0 { other.format } else { self.format };
        Self { nanos: (self.nanos + other.nanos).clamp(-MAX, MAX), format }
    }
}

impl std::ops::Neg for Quantity {
    type Output = Self;
    fn neg(self) -> Self {
        Self { nanos: -self.nanos, ..self }
    }
}

impl FromStr for Quantity {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let invalid = || format!("{text:?} is not a quantity such as 2, 500m or 1Gi");
        let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
        let end = unsigned.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(unsigned.len());
        let (number, suffix) = unsigned.split_at(end);
        let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
        if fraction.contains('.') || whole.len() + fraction.len() == 0 {
            return Err(invalid());
        }
        let (format, twos, tens) = if let Some(at) = DECIMAL.iter().position(|s| *s == suffix) {
            (Format::DecimalSI, 0, 3 * at as i64)
        } else if let Some(at) = BINARY.iter().position(|s| *s == suffix) {
            (Format::BinarySI, 10 * at, 9)
        } else {
            let exponent = suffix.strip_prefix(['e', 'E']).and_then(|e| e.parse::<i32>().ok());
            (Format::DecimalExponent, 0, 9 + i64::from(exponent.ok_or_else(invalid)?))
        };
        let nanos = scale(whole.bytes().chain(fraction.bytes()), twos, tens - fraction.len() as i64);
        let nanos = if format == Format::BinarySI { nanos.min(MAX_BINARY) } else { nanos };
        Ok(Self { nanos: if text.starts_with('-') { -nanos } else { nanos }, format })
    }
}

/// A numeral of any length, times 2^`twos` and 10^`tens`, rounded up and capped.
fn scale(numeral: impl DoubleEndedIterator<Item = u8>, twos: usize, mut tens: i64) -> i128 {
    let (mut total, mut carry, mut is_inexact) = (0i128, 0, false);
    let mut digits = numeral.rev().fuse();
    while let Some(digit) = digits.next().or((carry != 0).then_some(b'0')) {
        let product = (i128::from(digit - b'0') << twos) + carry;
        carry = product / 10;
        if tens < 0 {
            is_inexact |= product % 10 != 0;
        } else {
            total = (total + product % 10 * 10i128.pow(tens.min(36) as u32)).min(MAX);
        }
        tens += 1;
    }
    (total + i128::from(is_inexact)).min(MAX)
}

impl fmt::Display for Quantity {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let (mut number, base, suffixes) = match self.nanos {
            0 => return f.write_str("0"),
            nanos if self.format == Format::BinarySI && nanos % (1024 * NANO) == 0 && nanos.abs() < MAX_BINARY => {
                (nanos / NANO, 1024, &BINARY[..])
            }
            nanos => (nanos, 1000, &DECIMAL[..]),
        };
        let (mut step, has_exponent) = (0, self.format == Format::DecimalExponent);
        while number % base == 0 && (has_exponent || step + 1 < suffixes.len()) {
            (number, step) = (number / base, step + 1);
        }
        match 3 * step as i32 - 9 {
            exponent if has_exponent && exponent != 0 => write!(f, "{number}e{exponent}"),
            _ => write!(f, "{number}{}", suffixes[step]),
        }
    }
}

impl Eq for Quantity {}

impl PartialEq for Quantity {
    fn eq(&self, other: &Self) -> bool {
        self.nanos == other.nanos
    }
}

impl Ord for Quantity {
    fn cmp(&self, other: &Self) -> Ordering {
        self.nanos.cmp(&other.nanos)
    }
}

impl PartialOrd for Quantity {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Hash for Quantity {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.nanos.hash(state);
    }
}

impl Serialize for Quantity {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Quantity {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match Value::deserialize(deserializer)? {
            Value::String(text) => text.trim().parse(),
            // kubectl sends a number as Go prints it, which has an exponent only far from 1.
            Value::Number(number) if number.is_f64() => number.as_f64().unwrap_or_default().to_string().parse(),
            other => other.to_string().parse(),
        }
        .map_err(de::Error::custom)
    }
}

#[cfg(test)]
mod tests {
    use proptest::{prop_assert, prop_assert_eq};

    use super::*;
    use crate::property;

    #[test]
    fn every_spelling_prints_in_canonical_form() {
        let cases = [
            ("0.5", "500m"),
            (".5", "500m"),
            ("2.", "2"),
            ("+1000m", "1"),
            ("-1.5", "-1500m"),
            ("1024Mi", "1Gi"),
            ("1.5Gi", "1536Mi"),
            ("1e3", "1e3"),
            ("1.5e3", "1500"),
            ("10000e0", "10e3"),
            ("10E", "10E"),
            ("1E-1", "100e-3"),
            ("1E", "1E"),
            ("1e-30", "1e-9"),
            ("1.000000000000000000000000000000000000000000Ei", "1Ei"),
            ("0.99999999999999999999999999999999999999999999", "1"),
            ("0e999", "0"),
            ("9Ei", "9223372036854775807"),
            ("1e999", "1e27"),
        ];
        for (text, canonical) in cases {
            assert_eq!(text.parse::<Quantity>().unwrap().to_string(), canonical, "{text}");
        }
    }

    #[test]
    fn malformed_quantities_are_refused() {
        for text in ["", ".", "1.2.3", "1gi", "1K", "m", "1 Gi", "--1", "1e", "1,5"] {
            assert!(text.parse::<Quantity>().is_err(), "{text}");
        }
    }

    #[test]
    fn amounts_round_up() {
        assert_eq!("1500u".parse::<Quantity>().unwrap().amount("cpu"), 2);
        assert_eq!("1500m".parse::<Quantity>().unwrap().amount("memory"), 2);
    }

    #[test]
    fn a_value_is_the_same_however_its_point_and_suffix_are_placed() {
        let nanos = |text: String| text.parse::<Quantity>().unwrap().nanos;
        property::check(1000, (0..1_000_000i128, 0..5usize), |(number, step)| {
            let thousandths = format!("{}.{:03}", number / 1000, number % 1000);
            prop_assert_eq!(nanos(format!("{thousandths}{}", DECIMAL[step + 1])), number * 1000i128.pow(step as u32));
            prop_assert_eq!(nanos(format!("-{thousandths}e{step}")), -number * 10i128.pow(6 + step as u32));
            prop_assert_eq!(nanos(format!("{thousandths}{}", BINARY[step])), (number * 1_000_000) << (10 * step));
            Ok(())
        });
    }

    #[test]
    fn any_text_is_refused_or_prints_as_an_equal_quantity() {
        const PIECES: [&str; 14] =
            ["0", "1", "7", "1024", "99999999999999999999", ".", "-", "+", "e", "E", "Ki", "Ei", "n", "é"];
        property::check(10_000, property::text_of(&PIECES, 6), |text| {
            if let Ok(quantity) = text.parse::<Quantity>() {
                prop_assert_eq!(quantity.to_string().parse(), Ok(quantity));
                prop_assert_eq!((quantity + quantity).to_string().parse(), Ok(quantity + quantity));
                prop_assert_eq!((quantity + quantity).milli().signum(), quantity.nanos.signum() as i64);
                prop_assert!(quantity.rounded().milli() == quantity.milli());
            }
            Ok(())
        });
    }
}
