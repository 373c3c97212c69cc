//! Rate limits of clients and of work queues.

use std::time::Duration;

use crate::api::{Kind, Time};

/// A rate-limited connection to the API server. Controllers of one process that give the same name share it.
#[derive(Clone, Copy, Debug)]
pub struct Client {
    pub name: &'static str,
    /// Requests a second. A negative rate is no limit, and at zero nothing is sent once the burst is spent.
    pub qps: f64,
    pub burst: u32,
    pub sharing: Sharing,
}

/// Which requests of a client draw on one token bucket.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sharing {
    All,
    /// Each kind has a bucket, as in a controller-runtime client with no shared limiter.
    PerKind,
    /// Built-in kinds share one bucket and custom kinds another, as with two generated clientsets.
    PerClientset,
}

impl Client {
    pub const UNLIMITED: Self = Self { name: "", qps: -1.0, burst: 0, sharing: Sharing::All };

    /// The limits of a `rest.Config`, in which zero asks for client-go's default.
    pub fn of_rest_config(name: &'static str, qps: f64, burst: u32, sharing: Sharing) -> Self {
        const DEFAULT_QPS: f64 = 5.0;
        const DEFAULT_BURST: u32 = 10;
        Self {
            name,
            qps: if qps == 0.0 { DEFAULT_QPS } else { qps },
            burst: if burst == 0 { DEFAULT_BURST } else { burst },
            sharing,
        }
    }

    pub(super) fn bucket_of(&self, kind: Kind) -> u8 {
        match self.sharing {
            Sharing::All => 0,
            Sharing::PerKind => kind.slot() as u8,
            Sharing::PerClientset => kind.is_custom().into(),
        }
    }
}

/// How long a work queue makes a failing key wait: `base * 2^failures`, at most `max`.
#[derive(Clone, Copy, Debug)]
pub struct Backoff {
    pub base: Duration,
    pub max: Duration,
    /// The rate and burst of a token bucket that all keys share. The longer wait wins.
    pub bucket: Option<(f64, u32)>,
}

impl Backoff {
    /// client-go's `DefaultControllerRateLimiter`.
    pub const CONTROLLER: Self =
        Self { base: Duration::from_millis(5), max: Duration::from_secs(1000), bucket: Some((10.0, 100)) };

    pub const fn exponential(base: Duration, max: Duration) -> Self {
        Self { base, max, bucket: None }
    }

    pub(super) fn delay(&self, failures: u32) -> Duration {
        self.base.saturating_mul(1 << failures.min(31)).min(self.max)
    }
}

/// A token bucket, kept as the time at which it will be full again.
#[derive(Clone, Copy, Debug, Default, Hash)]
pub struct Bucket(Time);

impl Bucket {
    /// Takes a token from a bucket that never fills again, and so counts them instead. Returns whether one was left.
    pub(super) fn spend(&mut self, burst: u32) -> bool {
        let is_left = self.0.0 < burst.into();
        self.0.0 += i64::from(is_left);
        is_left
    }

    /// Takes a token, and returns how long to wait for it.
    pub fn reserve(&mut self, now: Time, qps: f64, burst: u32) -> Duration {
        let interval = Duration::from_nanos((1e9 / qps) as u64);
        self.0 = self.0.max(now) + interval;
        (self.0 - now).saturating_sub(interval.saturating_mul(burst.max(1)))
    }
}
