//! The clusters on which a plan can be played.

pub mod real;
pub mod simulator;
