//! How long a Job waits before it replaces a failed Pod: `backoff_utils.go`.

use std::time::Duration;

use super::SHARED_BACKOFF;
use crate::{
    api::{Pod, Stamp, Time, Truth},
    releases::{Kcm, Release},
    runtime::Backoff,
};

const POD_BACKOFF: Backoff = Backoff::exponential(Duration::from_secs(10), Duration::from_secs(600));
/// The delay has reached its cap by then, so counting further would only tell equal states apart.
const MOST_FAILURES: u32 = 8;

/// `backoffRecord`: the failures since the last success.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct BackoffRecord {
    pub count: u32,
    pub last: Time,
}

impl BackoffRecord {
    /// `newBackoffRecord`, given when the newly succeeded and the newly failed Pods finished.
    pub fn new_backoff_record(
        self,
        successes: impl Iterator<Item = Time>,
        failures: impl Iterator<Item = Time>,
    ) -> Self {
        let success = successes.max();
        let earlier = if success.is_some() { 0 } else { self.count };
        let later = failures.filter(|at| Some(*at) > success);
        match later.fold((0, Time::default()), |(count, last), at| (count + 1, at.max(last))) {
            (0, _) if success.is_some() => Self::default(),
            (0, _) => self,
            (count, last) => Self { count: (earlier + count).min(MOST_FAILURES), last },
        }
    }

    pub fn get_remaining_time(self, release: &Release, now: Time) -> Duration {
        let backoff = if release.has(Kcm::SeparateBackoffs) { POD_BACKOFF } else { SHARED_BACKOFF };
        delay(backoff, self.count).map_or(Duration::ZERO, |delay| self.last + delay - now)
    }
}

/// The delay that some failures earn, if there are any.
pub fn delay(backoff: Backoff, failures: u32) -> Option<Duration> {
    let doublings = failures.min(MOST_FAILURES).checked_sub(1)?;
    Some((backoff.base * (1 << doublings)).min(backoff.max))
}

pub fn get_finished_time(release: &Release, pod: &Pod, now: Time) -> Time {
    let is_sidecar = |name| pod.spec.init_containers.iter().any(|init| init.name == name && init.is_sidecar());
    let sidecars = pod.status.init_container_statuses.iter().filter(|status| is_sidecar(status.name));
    let mut ends = pod.status.container_statuses.iter().chain(sidecars);
    let last_end =
        ends.try_fold(None, |last, status| Some(last.max(Some(status.state.terminated.as_ref()?.finished_at?))));
    if let Some(Some(ended)) = last_end {
        return ended.time();
    }
    if !release.has(Kcm::BackoffFromFinishTime) {
        return now;
    }
    let unready = pod.status.conditions.find("Ready").filter(|ready| ready.status == Truth::False);
    let unready_since = unready.map(|ready| ready.last_transition_time).filter(|at| *at != Stamp::default());
    let grace = pod.meta.deletion_grace_period_seconds.unwrap_or(0);
    let deleted = pod.meta.deletion_timestamp.map(|due| Stamp(due.0.saturating_sub(grace)));
    unready_since.or(deleted).unwrap_or(pod.meta.creation_timestamp).time()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn after(record: BackoffRecord, successes: &[i64], failures: &[i64]) -> (u32, i64) {
        let record = record.new_backoff_record(successes.iter().copied().map(Time), failures.iter().copied().map(Time));
        (record.count, record.last.0)
    }

    #[test]
    fn only_failures_after_the_last_success_count() {
        let two = BackoffRecord { count: 2, last: Time(5) };
        assert_eq!(after(two, &[], &[]), (2, 5));
        assert_eq!(after(two, &[], &[9, 7]), (4, 9));
        assert_eq!(after(two, &[7], &[6, 7, 8]), (1, 8));
        assert_eq!(after(two, &[7], &[7]), (0, 0));
    }

    #[test]
    fn the_delay_doubles_up_to_ten_minutes() {
        let seconds = [0, 1, 2, 6, 7, u32::MAX].map(|failures| delay(POD_BACKOFF, failures).map(|it| it.as_secs()));
        assert_eq!(seconds, [None, Some(10), Some(20), Some(320), Some(600), Some(600)]);
    }
}
