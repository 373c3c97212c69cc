//! Virtual time, and the whole-second timestamps that objects carry.

use std::{
    fmt,
    hash::{Hash, Hasher},
    ops::{Add, Sub},
    time::Duration,
};

use chrono::{DateTime, SecondsFormat};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use super::digest::is_timeless;

const SECOND: i64 = 1_000_000_000;

/// An instant of virtual time, in nanoseconds since 1970. Arithmetic saturates.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Time(pub i64);

impl Time {
    /// When a run begins, unless it starts from a dump: 2026-01-01T00:00:00Z.
    pub const START: Self = Self(1_767_225_600 * SECOND);

    /// Truncated to the second, as the API stores it.
    pub fn stamp(self) -> Stamp {
        Stamp(self.0.div_euclid(SECOND))
    }
}

impl Add<Duration> for Time {
    type Output = Self;
    fn add(self, duration: Duration) -> Self {
        Self(self.0.saturating_add(duration.as_nanos().try_into().unwrap_or(i64::MAX)))
    }
}

impl Sub for Time {
    type Output = Duration;
    /// Zero when `earlier` is in fact later.
    fn sub(self, earlier: Self) -> Duration {
        Duration::from_nanos(self.0.saturating_sub(earlier.0).max(0) as u64)
    }
}

/// A `metav1.Time`: whole seconds since 1970.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Stamp(pub i64);

impl Hash for Time {
    fn hash<H: Hasher>(&self, state: &mut H) {
        state.write_i64(if is_timeless() { 0 } else { self.0 });
    }
}

impl Hash for Stamp {
    fn hash<H: Hasher>(&self, state: &mut H) {
        Time(self.0).hash(state);
    }
}

impl Stamp {
    pub fn time(self) -> Time {
        Time(self.0.saturating_mul(SECOND))
    }
}

/// A duration from a count of seconds in an object. A negative count is zero.
pub fn seconds(count: impl Into<i64>) -> Duration {
    Duration::from_secs(count.into().max(0) as u64)
}

/// `time.ParseDuration`, in nanoseconds: a sign, and then numbers that each have a unit, as in `1h30m` or `.5s`.
pub fn go_duration(text: &str) -> Option<i64> {
    let mut rest = text.strip_prefix(['+', '-']).unwrap_or(text);
    if rest.is_empty() || rest == "0" {
        return rest.parse().ok();
    }
    let (is_numeral, mut total) = (|it: char| it.is_ascii_digit() || it == '.', 0i128);
    while !rest.is_empty() {
        let (numeral, after) = rest.split_at(rest.find(|it| !is_numeral(it))?);
        let (unit, after) = after.split_at(after.find(is_numeral).unwrap_or(after.len()));
        let unit = match unit {
            "ns" => 1,
            "us" | "\u{b5}s" | "\u{3bc}s" => 1000,
            "ms" => 1_000_000,
            "s" => SECOND,
            "m" => 60 * SECOND,
            "h" => 3600 * SECOND,
            _ => return None,
        };
        let (whole, fraction) = numeral.split_once('.').unwrap_or((numeral, ""));
        // Later digits are worth less than a nanosecond.
        let kept = &fraction[..fraction.len().min(15)];
        let digits = format!("{whole}{kept}").parse::<i128>().ok().filter(|_| !fraction.contains('.'))?;
        total = total.checked_add(digits.checked_mul(unit.into())? / 10i128.pow(kept.len() as u32))?;
        rest = after;
    }
    (if text.starts_with('-') { -total } else { total }).try_into().ok()
}

impl fmt::Display for Stamp {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&DateTime::from_timestamp_nanos(self.time().0).to_rfc3339_opts(SecondsFormat::Secs, true))
    }
}

impl Serialize for Stamp {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Stamp {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text = String::deserialize(deserializer)?;
        let parsed = DateTime::parse_from_rfc3339(&text);
        parsed
            .map(|at| Self(at.timestamp()))
            .map_err(|_| de::Error::custom(format!("{text:?} is not an RFC 3339 time")))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_duration_follows_the_grammar_of_go() {
        let seconds = [("0", 0), ("-0", 0), (".5h", 1800), ("+1h30m", 5400), ("1.m1000ms", 61), ("-1s1s", -2)];
        for (text, count) in seconds {
            assert_eq!(go_duration(text), Some(count * SECOND), "{text}");
        }
        assert_eq!(go_duration("1.9999999999999999999\u{b5}s"), Some(1999));
        for text in ["", "5", "00", "5M", "1d", "1w", "5min", "1h 30m", " 1s", "s", ".s", "1.2.3s", "1h-1m", "2562048h"]
        {
            assert_eq!(go_duration(text), None, "{text}");
        }
    }
}
