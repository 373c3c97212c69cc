//! Tries changes in the model, and keeps those after which a job runs.

use super::{
    change::{Act, Change, Proposer},
    model::Model,
};
use crate::{
    api::Key,
    explain::{JobState, Jobs},
};

/// Behind one cause there may be another. This many are dealt with in turn.
const MOST_ROUNDS: usize = 6;
/// Nobody would call more changes than this a remedy.
const MOST_CHANGES: usize = 3;

/// Changes that have started a job in the model.
pub struct Remedy {
    /// Each goes on from "starts if".
    pub conditions: Vec<String>,
    /// The jobs that were evicted on the way.
    pub victims: Vec<Key>,
}

/// One remedy at most for each way to deal with the job's cause.
pub fn find(model: &Model, job: Key) -> Vec<Remedy> {
    let first = proposals(model, job, 0).unwrap_or_default();
    first.into_iter().filter_map(|change| pursue(model, job, change)).collect()
}

/// `None` if the job runs.
fn proposals(model: &Model, job: Key, round: usize) -> Option<Vec<Change>> {
    let mut jobs = Jobs::new(&model.cluster);
    match model.state(&mut jobs, job) {
        JobState::Running => None,
        JobState::Over => Some(Vec::new()),
        JobState::Waiting(cause) => Some(Proposer { cluster: &model.cluster, jobs: &jobs, job, round }.changes(&cause)),
    }
}

/// Every round starts afresh, so that what is offered is just what was done.
fn pursue(model: &Model, job: Key, first: Change) -> Option<Remedy> {
    let mut changes = vec![first];
    for round in 1..=MOST_ROUNDS {
        let after = carry_out(model, &changes)?;
        let Some(mut further) = proposals(&after, job, round) else {
            let conditions = changes.into_iter().map(|change| change.words).collect();
            return Some(Remedy { conditions, victims: after.victims(|_| true).collect() });
        };
        let earlier = |new: &Change| changes.iter().position(|old| old.topic == new.topic);
        match further.iter().enumerate().find_map(|(new, change)| Some((new, earlier(change)?))) {
            Some((new, old)) if further[new].words != changes[old].words => changes[old] = further.swap_remove(new),
            None if changes.len() < MOST_CHANGES => changes.push(further.into_iter().next()?),
            _ => return None,
        }
    }
    None
}

/// `None` if a request is refused, or if the controllers do not come to rest.
fn carry_out(model: &Model, changes: &[Change]) -> Option<Model> {
    let mut model = model.branch();
    for change in changes {
        match &change.act {
            Act::Wait(time) => model.wait(*time),
            Act::Send(requests) => {
                requests.iter().try_for_each(|request| model.send(request.clone()).map(drop)).ok()?;
                model.settle();
            }
        }
    }
    model.is_at_rest.then_some(model)
}
