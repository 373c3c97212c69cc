//! The model as a back end. Only this one can be cloned and fingerprinted.

mod faults;
mod run;

pub use self::run::{Offer, Run};
