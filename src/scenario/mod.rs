//! The scenario format, and the running of its steps.

pub mod dump;
pub mod error;
pub mod manifest;
