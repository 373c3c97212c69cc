//! Each invariant against a store that is fed by hand: what makes it fire, and each transient that must not.

mod admission;
mod churn;
mod fit;
mod jobs;
mod policies;
mod promises;
mod quota;
mod reach;
mod stage;
mod status;
mod time;
mod topology;
