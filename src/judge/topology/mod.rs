//! What Kueue promises about Nodes and topology domains.

pub mod assignment;
pub mod capacity;
pub mod failures;
pub mod fit;
pub mod occupancy;
pub mod pods;
pub mod room;
pub mod site;
