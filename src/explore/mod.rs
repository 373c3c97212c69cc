//! Searches a plan's schedules, shrinks what it finds, and saves it as witnesses. It knows no controller.
//!
//! Every strategy is a [`driver::Policy`], and whatever a policy does is recorded as named [`ScheduleDecision`]s, so that
//! one replayer and one shrinker serve them all.

mod cause;
mod course;
mod diagnosis;
mod driver;
mod exhaustive;
mod findings;
mod follow;
mod force;
mod forecast;
mod grid;
mod play;
mod pool;
mod sample;
mod schedule;
mod shrink;
mod standing;
mod stop;
mod strategy;
#[cfg(test)]
mod tests;
mod witness;

pub use self::{
    cause::{FindingCause, KnownCauses},
    diagnosis::Diagnoser,
    exhaustive::{Bounds, exhaust},
    findings::{Exploration, MOSTLY_SKIPPED, Noted, SearchFinding, is_mostly_skipped},
    follow::follow,
    force::{Aim, Forced, Trial, Unforced, force, play_slowly, trials},
    forecast::Forecast,
    grid::{Axis, Grid},
    play::play,
    pool::{Control, Shard, in_order, map_in_order},
    sample::{Sampling, perturbed, sample, sample_around},
    schedule::{Point, Schedule, ScheduleDecision, Until},
    shrink::shrink,
    stop::Stop,
    witness::Witness,
};
