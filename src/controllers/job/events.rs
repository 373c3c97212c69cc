//! Events, and the share of the client's rate limit that sending them takes.

use std::fmt::Display;

use super::{JobControllerConfig, memory};
use crate::{
    api::{Key, Kind, Time},
    runtime::{Ctx, Local},
};

/// The spam filter lets this many Events of one object through.
const BURST: u8 = 25;
/// The broadcaster drops Events beyond this many.
const LONGEST_BACKLOG: u32 = 1000;

/// One goroutine sends the Events in turn, so at most one of them waits for the client at a time.
#[derive(Clone, Default, Hash)]
struct Sink {
    busy_until: Time,
    backlog: u32,
}

pub fn emit(cx: &Ctx, job: Key, reason: &'static str, message: impl Display) {
    cx.effect(|local| {
        local.event(job, reason, &message);
        let passes = memory::with(local, job, |record| {
            let passes = record.events.0 < BURST;
            record.events.0 += u8::from(passes);
            passes
        });
        send(local, passes.into());
    });
}

/// Adds to the backlog, and sends as much of it as the client allows now.
pub fn send(local: &mut Local, new: u32) {
    let (now, client) = (local.now(), local.config::<JobControllerConfig>().client);
    local.with(|sink: &mut Sink, local| {
        // The backlog is looked at only now. Tokens that have overflowed the bucket meanwhile paid for some of it.
        let spare = ((now - sink.busy_until).as_secs_f64() * client.qps) as u32;
        sink.backlog = (sink.backlog.saturating_sub(spare.saturating_sub(client.burst)) + new).min(LONGEST_BACKLOG);
        while sink.backlog > 0 && sink.busy_until <= now {
            let wait = local.take_token(Kind::Job).unwrap_or_default();
            sink.backlog -= 1;
            sink.busy_until = if wait.is_zero() { Time::default() } else { now + wait };
        }
    });
}
