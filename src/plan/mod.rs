//! Makes a scenario file ready to play.
//!
//! With the manifests that it names, a file becomes a [`Scenario`]. With settings, that becomes a [`Plan`].

mod budgets;
mod cluster;
pub mod dump;
mod edit;
pub mod field;
pub mod generate;
mod multikueue;
mod open;
mod queued;
mod resolve;
mod review;
mod rules;
pub mod script;
pub mod starter;
pub mod target;
mod workers;

pub use self::{
    open::Scenario,
    resolve::{EXPECTATION, Extensions, Plan},
    workers::Worker,
};
