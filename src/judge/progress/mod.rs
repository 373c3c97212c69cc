//! Whether a cluster comes to rest, and in time.

pub mod bystanders;
pub mod changes;
pub mod limits;
pub mod looping;
mod outline;
pub mod retries;
pub mod survey;
pub mod timers;
