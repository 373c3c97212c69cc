//! The part of the checker's arithmetic that needs only the stored objects, for explanations to share.

pub use super::quota::{
    fit::{check_names, flavor_names, group_of, is_candidate, is_stopped, is_strict, local_queues, suits},
    requests::readings,
    tree::Tree,
    usage::{QuotaAmount, QuotaSlot, accumulate, charges, is_charged, needed_count, queue_of},
};
