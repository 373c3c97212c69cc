//! The wall clock, which is the one that real programs stamp objects with.

use std::time::{Duration, Instant, UNIX_EPOCH};

use crate::api::Time;

pub fn now() -> Time {
    Time::default() + UNIX_EPOCH.elapsed().unwrap_or_default()
}

/// The time of one run, which never goes back.
pub struct Clock {
    pub began: Time,
    start: Instant,
}

impl Clock {
    /// Waits for a whole second to begin, as the model's runs do, so that the same steps share a timestamp.
    pub fn start() -> Self {
        let present = now();
        std::thread::sleep(present.stamp().time() + Duration::from_secs(1) - present);
        Self { began: now(), start: Instant::now() }
    }

    pub fn now(&self) -> Time {
        self.began + self.start.elapsed()
    }
}
