//! What a single request must not be, whatever it is about.

pub mod lost_update;
pub mod refusals;
pub mod waste;
