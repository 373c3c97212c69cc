//! Virtual time, and the whole-second timestamps that objects carry.

use std::{
    fmt,
    ops::{Add, Sub},
    time::Duration,
};

use chrono::{DateTime, SecondsFormat};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

const SECOND: i64 = 1_000_000_000;

/// An instant of virtual time, in nanoseconds since 1970. Arithmetic saturates.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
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
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Stamp(pub i64);

impl Stamp {
    pub fn time(self) -> Time {
        Time(self.0.saturating_mul(SECOND))
    }
}

/// A duration from a count of seconds in an object. A negative count is zero.
pub fn seconds(count: impl Into<i64>) -> Duration {
    Duration::from_secs(count.into().max(0) as u64)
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
