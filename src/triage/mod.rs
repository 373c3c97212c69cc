//! Answers questions about a dump: why its jobs wait, what would start them, and what would become of a new one.
//!
//! Causes come from the stored objects. Every remedy and every forecast comes from running the model on them.

mod change;
mod configuration;
mod dump;
mod model;
mod omissions;
mod remedy;
mod stand_ins;
mod submit;

use itertools::Itertools;

use self::model::Model;
pub use self::{
    dump::Dump,
    remedy::Remedy,
    submit::{Placed, Submitted},
};
use crate::{
    api::{Key, Kind, Str, Workload},
    events::Cluster,
    explain::{self, Cause, JobState, Jobs, Traits},
};

/// Remedies are tried for this many jobs, since each takes several runs of the whole cluster.
pub const MOST_TRIED: usize = 25;

/// A dump, and what the model makes of it if nobody acts.
pub struct Triage<'a> {
    pub dump: &'a Dump,
    stored: Cluster,
    settled: Model,
}

/// A job that is not running and should be.
pub struct Stuck {
    pub job: Key,
    pub cause: Cause,
    /// Kueue's own account.
    pub said: Str,
    /// If the model starts it as things are: the jobs that are evicted meanwhile.
    pub starts_in_model: Option<Vec<Key>>,
    /// For a job that nothing stored explains, what known findings are compared with.
    pub traits: Option<Traits>,
    /// `None` if none were tried.
    pub remedies: Option<Vec<Remedy>>,
}

impl<'a> Triage<'a> {
    pub fn new(dump: &'a Dump) -> Self {
        let mut settled = Model::new(&dump.plan);
        let stored = settled.cluster.clone();
        settled.settle();
        Self { dump, stored, settled }
    }

    pub fn jobs(&self) -> Jobs<'_> {
        Jobs::new(&self.stored)
    }

    /// Whether the model's controllers came to rest.
    pub fn is_at_rest(&self) -> bool {
        self.settled.is_at_rest
    }

    /// Those of these jobs that wait, in the same order.
    pub fn stuck(&self, keys: &[Key], wants_remedies: bool) -> Vec<Stuck> {
        let (mut stored, mut modelled) = (self.jobs(), Jobs::new(&self.settled.cluster));
        let mut stuck = Vec::from_iter(keys.iter().filter_map(|job| self.diagnose(&mut stored, &mut modelled, *job)));
        // One job for each cause comes first, so that a long backlog cannot crowd out a rare one.
        let has_remedies = |at: &usize| stuck[*at].starts_in_model.is_none() && !stuck[*at].cause.is_outside_model();
        let all = (0..stuck.len()).filter(|_| wants_remedies).filter(has_remedies);
        let first = all.clone().unique_by(|at| (stuck[*at].cause.name(), stuck[*at].cause.flaw_in_setup()));
        for at in Vec::from_iter(first.chain(all).unique().take(MOST_TRIED)) {
            stuck[at].remedies = Some(remedy::find(&self.settled, stuck[at].job));
        }
        stuck
    }

    fn diagnose(&self, stored: &mut Jobs, modelled: &mut Jobs, job: Key) -> Option<Stuck> {
        let JobState::Waiting(cause) = stored.state(job) else { return None };
        let (workload, in_model) = (stored.workload(job), self.settled.state(modelled, job));
        let said = workload.map_or(Str::EMPTY, said);
        let lacks_workloads = matches!(cause, Cause::NoWorkload) && self.dump.lacks_workloads;
        let cause = match &in_model {
            // Without its Workloads, the model hands out the quota anew.
            JobState::Waiting(it) if lacks_workloads && it.is_lasting() => it.clone(),
            _ if lacks_workloads => Cause::NotDumped(Kind::Workload),
            JobState::Waiting(it) if cause.is_vague() && !it.is_vague() => it.clone(),
            _ => cause,
        };
        let cause = self.confirmed(cause, said);
        let starts = matches!(in_model, JobState::Running) && self.settled.is_at_rest && !cause.is_outside_model();
        let traits = match cause {
            Cause::Refused { .. } => explain::traits(&self.settled.cluster, modelled, job),
            _ if starts || cause.is_vague() => explain::traits(&self.stored, stored, job),
            _ => None,
        };
        let starts_in_model = starts.then(|| self.settled.victims(|_| true).filter(|it| *it != job).collect());
        Some(Stuck { job, cause, said, starts_in_model, traits, remedies: None })
    }

    /// That a queue is not in a dump which has none of its kind says nothing, unless Kueue misses it too.
    fn confirmed(&self, cause: Cause, said: Str) -> Cause {
        match cause {
            Cause::Missing { object: Key { kind, .. }, .. }
                if kind.is_queue()
                    && !self.dump.kinds.contains(&kind)
                    && !(said.contains(kind.name()) && said.contains("exist")) =>
            {
                Cause::NotDumped(kind)
            }
            cause => cause,
        }
    }
}

/// Why Kueue gives a Workload no quota, or has taken it away.
fn said(workload: &Workload) -> Str {
    let conditions = &workload.status.conditions;
    let pending = conditions.find("QuotaReserved").filter(|it| !it.is_true() && workload.is_active());
    pending.or(conditions.find_true("Evicted")).map_or(Str::EMPTY, |it| it.message)
}
