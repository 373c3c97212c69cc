//! What is promised about a job, its children and its status.

pub mod convergence;
pub mod counting;
pub mod description;
pub mod family;
pub mod finality;
pub mod finalizers;
pub mod groups;
pub mod identity;
pub mod indexes;
pub mod operators;
pub mod pod_failure;
pub mod running;
pub mod surplus;
pub mod tally;
pub mod template;
pub mod unmanaged;
