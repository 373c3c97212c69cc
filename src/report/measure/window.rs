//! The part of a run that its queueing figures cover.

use std::{fmt, str::FromStr, time::Duration};

use serde::{Deserialize, Serialize};

/// In seconds from the start of the run. The default is all of it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Window {
    pub from: f64,
    pub to: Option<f64>,
}

impl Window {
    pub fn end(self) -> f64 {
        self.to.unwrap_or(f64::INFINITY)
    }

    pub fn contains(self, at: f64) -> bool {
        (self.from..self.end()).contains(&at)
    }

    pub fn clamp(self, at: f64) -> f64 {
        at.max(self.from).min(self.end())
    }
}

impl FromStr for Window {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let refusal = || format!("{text:?} is not a window such as 2h..10h, 2h.. or ..10h");
        let bound = |time: &str| match time.trim() {
            "" => Ok(None),
            time => humantime::parse_duration(time).map(|time| Some(time.as_secs_f64())).map_err(|_| refusal()),
        };
        let (from, to) = text.split_once("..").ok_or_else(refusal)?;
        let window = Self { from: bound(from)?.unwrap_or(0.0), to: bound(to)? };
        if window.from < window.end() { Ok(window) } else { Err("a window must end after it begins".into()) }
    }
}

impl fmt::Display for Window {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let time = |seconds| {
            humantime::format_duration(Duration::try_from_secs_f64(seconds).unwrap_or_default())
                .to_string()
                .replace(' ', "")
        };
        write!(f, "{}..{}", time(self.from), self.to.map(time).unwrap_or_default())
    }
}
