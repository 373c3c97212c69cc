//! Searches over set-ups as well as schedules: generates scenarios, runs them, and shrinks those that show something.

mod case;
mod ending;
mod generate;
mod search;
mod shrink;
mod trial;

pub use self::{
    generate::Fixed,
    search::{Catch, Coverage, Hunt, order},
    trial::Quarry,
};
