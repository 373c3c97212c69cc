//! What all of Kueue's controllers do with a Workload: `pkg/workload`.

mod checks;
mod conditions;
mod info;
mod limits;
mod requests;
mod writes;

pub use self::{
    checks::{CheckRules, checks_in},
    conditions::{Stage, Stamper, deactivated},
    info::{Amount, Fr, Info, PodSetResources, Usage, clamp, quantity},
    limits::{adjust_resources, validate_resources},
    requests::accumulate,
    writes::{Eviction, apply_admission, delete, evict, finalize_orphan, finish, remove_finalizer},
};
