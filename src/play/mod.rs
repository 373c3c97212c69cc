//! Plays a plan's steps, as a user would.

mod ask;
mod drain;
mod outcome;
mod setup;
mod submit;
mod traps;
pub mod user;

pub use self::{
    outcome::{End, Outcome, Response, Snapshot, Verdict},
    setup::Setup,
};
