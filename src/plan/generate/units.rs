//! The things that can be drawn or read from a trace, and the whole numbers that they are counted in.

use std::{ops::RangeInclusive, time::Duration};

use crate::{
    api::{Quantity, Str},
    apiserver::formats,
    scenario::limits,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Unit {
    Pods,
    /// In microseconds.
    Time,
    Priority,
    /// In what Kueue counts this resource in.
    Resource(Str),
}

/// Only a priority can be a name, which is that of a WorkloadPriorityClass.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Value {
    Number(i64),
    Name(Str),
}

impl Value {
    pub fn number(self) -> Option<i64> {
        if let Self::Number(number) = self { Some(number) } else { None }
    }

    pub fn time(self) -> Duration {
        Duration::from_micros(self.number().unwrap_or_default().unsigned_abs())
    }
}

impl Unit {
    /// The name of what it measures in a job.
    pub fn field(self) -> &'static str {
        match self {
            Self::Pods => "pods",
            Self::Time => "runtime",
            Self::Priority => "priority",
            Self::Resource(name) => name.as_str(),
        }
    }

    pub fn range(self) -> RangeInclusive<i64> {
        match self {
            Self::Pods => 1..=limits::PODS_PER_JOB.into(),
            Self::Time => 0..=limits::SIMULATED_TIME.as_micros() as i64,
            Self::Priority => i32::MIN.into()..=i32::MAX.into(),
            Self::Resource(_) => 0..=i64::MAX,
        }
    }

    /// What draws are rounded to. Between whole CPUs or mebibytes they are whole too.
    pub fn grain(self, parameters: &[i64]) -> i64 {
        let round = match self {
            Self::Resource(name) if name == "cpu" => 1000,
            Self::Resource(_) => 1 << 20,
            Self::Time | Self::Pods | Self::Priority => 1,
        };
        if parameters.iter().all(|it| it % round == 0) { round } else { 1 }
    }

    /// A time that is just a number is in seconds.
    pub fn read(self, text: &str) -> Result<Value, String> {
        let plain = text.parse::<f64>().ok().filter(|number| number.is_finite());
        let number = match (self, plain) {
            (Self::Resource(name), _) => text.parse::<Quantity>()?.amount(&name),
            (Self::Time, Some(seconds)) => (seconds * 1e6).round() as i64,
            (Self::Time, None) => match humantime::parse_duration(text) {
                Ok(time) => time.as_micros().try_into().unwrap_or(i64::MAX),
                Err(_) => return Err(format!("{text:?} is not a time such as 90, \"1.5s\" or \"2h\"")),
            },
            (_, Some(number)) if number.fract() == 0.0 => number as i64,
            (Self::Priority, None) if formats::dns_subdomain(text).is_empty() => return Ok(Value::Name(text.into())),
            (Self::Priority, _) => {
                return Err(format!("{text:?} is neither a whole number nor the name of a WorkloadPriorityClass"));
            }
            (Self::Pods, _) => return Err(format!("{text:?} is not a whole number of Pods")),
        };
        match self {
            _ if self.range().contains(&number) => Ok(Value::Number(number)),
            Self::Priority => Err(format!("{text} does not fit the 32 bits of a priority")),
            _ if number < *self.range().start() => Err(format!("{text} is less than {}", self.range().start())),
            Self::Pods => Err(format!("{text} is {}", limits::Limit::Pods)),
            _ => Err(format!("{text} is {}", limits::Limit::Time)),
        }
    }
}
