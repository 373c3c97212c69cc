//! Whether, where and at whose cost new jobs would be admitted.

use std::collections::BTreeMap;

use super::{MOST_TRIED, Remedy, Triage, change::edit, model::Model, remedy};
use crate::{
    api::{ClusterQueue, Key, Kind, Object, Str, Typed, Workload},
    apiserver::{Error, Part, Read, Request, Store},
    explain::{self, JobState, Jobs},
    plan::dump,
};

/// What became of a new job.
pub struct Submitted {
    pub job: Key,
    /// The error is the refusal of the job itself.
    pub state: Result<JobState, Error>,
    pub placed: Option<Placed>,
    pub victims: Vec<Key>,
    pub remedies: Option<Vec<Remedy>>,
}

/// Where a job has its quota.
pub struct Placed {
    pub queue: Str,
    pub pod_sets: Vec<PlacedPodSet>,
    /// The cohort from which its ClusterQueue then borrows one of these resources.
    pub borrows_from: Option<Str>,
}

pub struct PlacedPodSet {
    pub name: Str,
    /// How many of its Pods are admitted, and how many it has.
    pub admitted: i32,
    pub count: i32,
    /// By resource.
    pub flavors: BTreeMap<Str, Str>,
}

impl Triage<'_> {
    /// The submitted jobs and any refused object, and whether the controllers came to rest.
    pub fn submit(&self) -> (Vec<Submitted>, bool) {
        let (mut model, mut sent) = (self.settled.branch(), Vec::new());
        let (work, setup): (Vec<_>, Vec<_>) =
            self.dump.submitted.iter().map(|it| &it.object).partition(|it| it.kind().is_work());
        for objects in [setup, work] {
            for object in objects {
                match apply(&mut model, object) {
                    Ok(new) if new.kind().is_work() => sent.push((explain::job_of(&model.cluster.store, &new), None)),
                    Ok(_) => {}
                    Err(error) => sent.push((Request::create(object.clone()).target(), Some(error))),
                }
            }
            model.settle();
        }
        sent.dedup();
        let (mut jobs, is_alone) = (Jobs::new(&model.cluster), sent.len() == 1);
        let each = |(at, (job, refusal)): (usize, (Key, Option<Error>))| {
            let workload = jobs.workload(job).filter(|_| refusal.is_none());
            let state = refusal.map_or_else(|| Ok(model.state(&mut jobs, job)), Err);
            let state = state.map(|state| match state {
                JobState::Waiting(cause) => JobState::Waiting(self.confirmed(cause, Str::EMPTY)),
                state => state,
            });
            let is_own = |message: &str| is_alone || workload.is_some_and(|it| message.contains(&*it.meta.uid));
            let waits = matches!(&state, Ok(JobState::Waiting(cause)) if !cause.is_outside_model());
            Submitted {
                job,
                state,
                placed: workload.and_then(|it| placed(&model.cluster.store, it)),
                victims: model.victims(is_own).collect(),
                remedies: (waits && at < MOST_TRIED).then(|| remedy::find(&model, job)),
            }
        };
        (sent.into_iter().enumerate().map(each).collect(), model.is_at_rest)
    }
}

/// A queue or a class replaces the one of its name, so that a job can be tried together with an edit.
fn apply(model: &mut Model, object: &Object) -> Result<Object, Error> {
    let namespace = Key::cluster(Kind::Namespace, object.meta().namespace);
    if !namespace.name.is_empty() && model.cluster.store.find(namespace).is_none() {
        model.send(Request::create(dump::namespace(namespace.name)))?;
    }
    let (stored, new) = (model.cluster.store.find(object.key()).filter(|it| !it.kind().is_work()), object.clone());
    let replace = move |old: &mut Object| {
        old.copy_spec(&new);
        old.meta_mut().labels.merge(&new.meta().labels);
    };
    model.send(stored.map_or_else(|| Request::create(object.clone()), |old| edit(old, Part::Main, replace)))
}

fn placed(store: &Store, workload: &Workload) -> Option<Placed> {
    let admission = workload.status.admission.as_ref()?;
    let queue = store.named::<ClusterQueue>(admission.cluster_queue)?;
    let sets = admission.pod_set_assignments.iter().zip(&workload.spec.pod_sets);
    let pod_sets = Vec::from_iter(sets.map(|(given, asked)| {
        let flavors = BTreeMap::from_iter(given.flavors.iter().map(|(resource, flavor)| (resource, *flavor)));
        PlacedPodSet { name: given.name, admitted: given.count.unwrap_or(asked.count), count: asked.count, flavors }
    }));
    let borrows = queue.status.flavors_reservation.iter().any(|flavor| {
        let mut borrowed = flavor.resources.iter().filter(|it| it.borrowed.is_some_and(|it| it.nanos() > 0));
        borrowed.any(|resource| pod_sets.iter().any(|set| set.flavors.get(&resource.name) == Some(&flavor.name)))
    });
    Some(Placed { queue: queue.meta.name, pod_sets, borrows_from: borrows.then_some(queue.spec.cohort_name) })
}
