//! The public API. It is a thin layer with types of its own, so that everything behind it is free to change.

mod builder;
mod context;
mod extend;
mod objects;
mod report;
mod scenario;
mod search;

pub use self::{
    builder::Builder,
    context::{ApiError, Context},
    extend::{Controller, Invariant, Webhook},
    objects::{Name, Objects},
    report::{Error, Finding, Report},
    scenario::Scenario,
    search::Search,
};
