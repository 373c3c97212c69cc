//! Object types and the values they are made of. Nothing here has behaviour.
//!
//! An object has typed fields for what the model reads and keeps every other field in `rest`. All of it is
//! copy-on-write, so cloning an object and assigning to a field copies only the path to that field.

#[macro_use]
mod record;

mod apps;
mod batch;
mod cluster;
mod collections;
mod condition;
mod digest;
mod jobset;
mod kind;
mod kueue;
mod kueue_config;
mod lws;
mod meta;
mod mpi;
mod multikueue;
mod node;
mod object;
mod older;
mod other;
mod pattern;
mod pod;
mod provisioning;
mod quantity;
mod readiness;
mod resource_quota;
pub mod schema;
mod selector;
mod shared;
mod text;
mod time;
mod topology;
mod topology_wire;
mod v1beta1;
pub mod wire;
mod workload;

pub use self::{
    apps::*,
    batch::*,
    cluster::*,
    collections::*,
    condition::*,
    digest::*,
    jobset::*,
    kind::*,
    kueue::*,
    kueue_config::*,
    lws::*,
    meta::*,
    mpi::*,
    multikueue::*,
    node::*,
    object::*,
    older::{FieldSet, NewerField},
    pattern::go_regex,
    pod::*,
    provisioning::*,
    quantity::*,
    readiness::*,
    resource_quota::*,
    selector::*,
    shared::*,
    text::*,
    time::*,
    topology::*,
    workload::*,
};
