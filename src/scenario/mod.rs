//! The scenario format, and the running of its steps.
//!
//! A file becomes a [`Scenario`], which with [`Settings`] becomes a [`Plan`], of which each [`Run`] is one schedule.

mod ask;
pub mod budget;
mod cluster;
mod dump;
pub mod error;
mod faults;
mod field;
pub mod format;
mod generate;
mod keys;
pub mod limits;
mod load;
pub mod manifest;
mod outcome;
mod plan;
pub mod rules;
mod run;
mod script;
pub mod settings;
pub mod source;
pub mod starter;
mod target;
mod traps;
mod user;

pub use self::{
    error::{InputError, Warning},
    load::Scenario,
    outcome::{End, Outcome, Response, Snapshot, Verdict},
    plan::{Extensions, Plan, operator_of},
    run::{Offer, Run, Setup},
    settings::Settings,
    target::suggestion,
};
