//! What Kueue promises about quota, order and preemption.

pub mod admission;
pub mod backlog;
pub mod eviction;
pub mod fair_usage;
pub mod fit;
pub mod holdings;
pub mod ledger;
pub mod namespace;
pub mod order;
pub mod pending;
pub mod preemption;
pub mod provisioning;
pub mod reclaim;
pub mod requests;
pub mod reservation;
pub mod room;
pub mod tree;
pub mod usage;
pub mod validity;
