//! Whether a cluster comes to rest, and in time.

pub mod looping;
pub mod survey;
pub mod timers;
