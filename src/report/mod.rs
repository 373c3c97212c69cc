//! Results as tables and as JSON. It does not know how a run is scheduled.

pub mod catalog;
pub mod churn;
pub mod diff;
pub mod log;
pub mod matrix;
pub mod run;
pub mod search;
pub mod story;
pub mod table;
