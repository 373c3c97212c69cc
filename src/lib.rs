//! A deterministic simulator of the Kubernetes batch control plane: the API server, the Job controller, Kueue and the
//! operators of other kinds of job, each at a chosen release.
//!
//! A [`Scenario`] is a cluster and what users do to it. [`Scenario::run`] plays its ordinary schedule, and
//! [`Scenario::explore`] searches the others for a broken invariant.
//!
//! ```
//! use reconsim::{Scenario, Search, Verdict};
//!
//! let scenario = Scenario::open("scenarios/partial-admission/at-minimum.ron")?;
//! assert_eq!(scenario.run()?.verdict(), Verdict::Violated);
//!
//! let report = scenario.set("kueue=0.8.2")?.explore(&Search::sample(10))?;
//! assert_eq!(report.verdict(), Verdict::Holds, "{report}");
//! # Ok::<(), reconsim::Error>(())
//! ```
//!
//! Each [`Finding`] prints as a short story, and has a witness that [`Scenario::replay`] repeats exactly.
//!
//! Your own [`Controller`], [`Webhook`] or [`Invariant`] takes part as the built-in ones do. It sees objects as
//! [`serde_json::Value`]s in their newest API version. `examples/reporter.rs` has a controller with a race, and its
//! fix.
//!
//! What is documented here keeps working in later releases.

mod api;
mod apiserver;
mod audit;
mod backend;
mod cli;
mod controllers;
mod events;
mod explain;
mod explore;
mod expression;
mod hunt;
mod input;
mod judge;
mod kinds;
mod library;
mod manifest;
mod plan;
mod play;
#[cfg(test)]
mod property;
mod redact;
mod releases;
mod report;
mod runtime;
mod scenario;
mod triage;

#[doc(hidden)]
pub use self::cli::main;
pub use self::{
    library::{
        ApiError, Builder, Context, Controller, Error, Finding, Invariant, Name, Objects, Report, Scenario, Search,
        Webhook,
    },
    play::Verdict,
};
