//! Delays arrivals as one rate-limited client would.

use std::{cmp::Reverse, collections::BinaryHeap, time::Duration};

use super::class::Arrival;
use crate::{api::Time, runtime::Bucket, scenario::load::Client};

/// Each stream lists its jobs in order, and begins a pause only once its previous job has had its turn.
pub fn throttle(jobs: &mut [Arrival], streams: &[Vec<usize>], Client { qps, burst }: Client) {
    let mut bucket = Bucket::default();
    let firsts =
        streams.iter().enumerate().filter_map(|(stream, own)| Some(Reverse((jobs[*own.first()?].0, stream, 0))));
    let mut ready: BinaryHeap<Reverse<(Duration, usize, usize)>> = firsts.collect();
    while let Some(Reverse((due, stream, turn))) = ready.pop() {
        let sent = due + bucket.reserve(Time::START + due, qps.get().into(), burst);
        let planned = std::mem::replace(&mut jobs[streams[stream][turn]].0, sent);
        if let Some(next) = streams[stream].get(turn + 1) {
            ready.push(Reverse((sent + (jobs[*next].0 - planned), stream, turn + 1)));
        }
    }
}
