//! Plays a plan's steps, as a user would, on any [`Backend`].

mod ask;
mod backend;
mod caveats;
mod drain;
mod faults;
mod history;
mod outcome;
mod overrun;
mod pace;
mod policies;
mod review;
mod run;
mod setup;
mod submit;
mod traps;
mod user;
mod waiting;
mod watcher;

pub use self::{
    backend::{Backend, Offer},
    caveats::{Caveats, Gap},
    history::{History, Recorder},
    outcome::{End, Outcome, Response, Snapshot, Verdict},
    pace::{Moment, Pace},
    review::{Review, Reviewed},
    run::Run,
    setup::Setup,
    user::least_time,
    waiting::Waiting,
    watcher::{Observation, Watcher},
};
