//! The part of the checker's arithmetic that needs only the stored objects, for explanations to share.

pub use super::quota::{
    fair_usage::weighted_usage,
    fit::{
        check_names, flavor_names, group_of, is_candidate, is_stopped, is_strict, least_count, local_queues, may_suit,
        suits,
    },
    namespace::{is_in_scope, pod_charge},
    provisioning::newest_request,
    requests::readings,
    tree::Tree,
    usage::{QuotaAmount, QuotaSlot, accumulate, charges, is_charged, needed_count, queue_of},
};
pub use super::topology::{
    occupancy::{Amounts, Footprint, Occupancy, RoomClaim, alters_sites, holds_same_room},
    room::{SiteView, explicit_request, serves, topology_of},
    site::{LeafId, Site},
};
