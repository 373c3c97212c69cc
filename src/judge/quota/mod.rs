//! What Kueue promises about quota, order and preemption.

pub mod admission;
pub mod eviction;
pub mod fit;
pub mod ledger;
pub mod order;
pub mod pending;
pub mod preemption;
pub mod reservation;
pub mod tree;
pub mod usage;
