//! The shipped findings that leave a job waiting as one in a dump does.
//!
//! A dump has no history, so no cause can be traced. A finding fits if it still shows on the dump's releases, and the
//! dumped job has every trait of the job that it leaves waiting.

use std::path::Path;

use super::{recognise, shipped};
use crate::{
    apiserver::Read,
    explain::{self, Jobs, Traits},
    explore::follow,
    plan::Plan,
    play::{Observation, Watcher},
    report::known::ShippedFinding,
};

/// The invariants that a job breaks by waiting.
const INVARIANTS: [&str; 3] = ["fitting-work-is-admitted", "admitted-work-runs", "eviction-completes"];

pub struct Symptoms(Vec<(ShippedFinding, Traits)>);

/// Takes the traits of the first job that is found to wait.
#[derive(Default)]
struct FirstWaiting {
    looked_at: usize,
    traits: Option<Traits>,
}

impl Watcher for FirstWaiting {
    fn has_seen_enough(&self) -> bool {
        self.traits.is_some()
    }

    fn stepped(&mut self, &Observation { cluster, violations, .. }: &Observation) {
        let new = violations.iter().skip(std::mem::replace(&mut self.looked_at, violations.len()));
        for object in new.filter(|it| INVARIANTS.contains(&it.invariant)).filter_map(|it| cluster.store.find(it.object))
        {
            let job = explain::job_of(&cluster.store, object);
            self.traits = self.traits.take().or_else(|| explain::traits(cluster, &mut Jobs::new(cluster), job));
        }
    }
}

impl Symptoms {
    pub fn on_releases_of(dump: &Plan) -> Self {
        let symptom = |name: &str| {
            let text = shipped::text(&format!("findings/{name}.ron"))?;
            let (plan, schedule) =
                INVARIANTS.iter().find(|it| text.contains(*it)).and_then(|_| recognise::scenario(name))?;
            let mut first = FirstWaiting::default();
            follow(&recognise::on_releases_of(&plan, dump)?, &schedule, &mut first);
            Some((recognise::describe(name)?, first.traits?))
        };
        let paths = shipped::under(Path::new("builtin:findings"));
        Self(paths.iter().filter_map(|path| symptom(path.file_name()?.to_str()?)).collect())
    }

    /// Those with the most traits come first, since they are the least likely to fit by chance.
    pub fn fitting(&self, traits: &Traits) -> Vec<ShippedFinding> {
        let mut fitting = Vec::from_iter(self.0.iter().filter(|(_, own)| own.is_subset(traits)));
        fitting.sort_by_key(|(_, own)| std::cmp::Reverse(own.len()));
        fitting.into_iter().map(|(finding, _)| finding.clone()).collect()
    }
}
