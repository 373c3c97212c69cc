//! The API server: the store and its change log, and the order of work in a request.
//!
//! It knows the rules of built-in kinds. Webhooks and the schemas of custom kinds reach it through [`Admission`].

mod admission;
mod deletion;
mod error;
mod field;
pub mod formats;
mod index;
mod members;
mod names;
mod patch;
#[cfg(test)]
mod properties;
pub mod quota;
mod request;
mod rules;
mod server;
mod store;
mod table;

pub use self::{
    admission::{Admission, Attempt, Review, Stage},
    error::{Error, Reason},
    field::FieldErrors,
    index::Index,
    names::{is_name_hash, stems},
    request::{Body, DeleteOptions, Edit, Lock, Part, Propagation, Request},
    rules::{Json, LARGEST_CONFIG_MAP, pod_totals, syntax, system_priority_classes, validate_int_or_percent},
    server::{Decision, Server},
    store::{Read, Store},
    table::Table,
};
