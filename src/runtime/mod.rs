//! The engine: virtual time, processes with informers and work queues, and reconcilers that can be interleaved.
//!
//! A [`World`] is a plain value. A [`Sim`] steps one, and keeps beside it the live futures of its half-done
//! reconciles. Nothing here knows any particular controller: each process runs a [`Program`].

mod agenda;
mod client;
mod ctx;
mod election;
mod exchange;
mod footprint;
mod informer;
mod insight;
mod join;
mod limiter;
mod local;
mod memory;
mod pid;
mod process;
mod program;
mod queue;
mod remote;
mod sim;
mod task;
#[cfg(test)]
mod tests;
mod timetable;
mod view;
mod webhook;
mod world;

pub use self::{
    agenda::{Lane, Pending, Timing},
    ctx::{Ctx, Logged},
    election::{Election, Standby},
    exchange::{Stalled, WEBHOOK_TIMEOUT},
    footprint::Footprint,
    informer::{Arrival, Informers, WatchEvent},
    limiter::{Backoff, Bucket, Client, Sharing},
    local::Local,
    pid::{MOST_REPLICAS, Site},
    program::{Builder, Program},
    remote::Connections,
    sim::Sim,
    view::{Cache, View},
    webhook::Webhook,
    world::World,
};
pub use crate::events::Next;
