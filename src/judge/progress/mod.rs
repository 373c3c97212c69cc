//! Whether a cluster comes to rest, and in time.

pub mod looping;
mod outline;
pub mod survey;
pub mod timers;
