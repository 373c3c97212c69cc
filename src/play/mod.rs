//! Plays a plan's steps, as a user would, on any [`Backend`].

mod ask;
mod backend;
mod drain;
mod faults;
mod outcome;
mod run;
mod setup;
mod submit;
mod traps;
mod user;
mod watcher;

pub use self::{
    backend::{Backend, Offer},
    outcome::{End, Outcome, Response, Snapshot, Verdict},
    run::Run,
    setup::Setup,
    watcher::{Observation, Watcher},
};
