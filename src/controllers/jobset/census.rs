//! The cached Jobs of each JobSet, in groups that a reconcile cannot tell apart.
//!
//! Each change of a child brings a reconcile, and each of those looks at one Job of a group unless it has work to do
//! on them all.

use std::collections::BTreeMap;

use super::{
    children::{is_ready, parent},
    labels::{JOB_INDEX, JOB_RESTART_ATTEMPT},
};
use crate::{
    api::{Job, Key, Kind, Lookup, RESTART_ATTEMPT, Shared, Str, Unhashed},
    runtime::{View, WatchEvent},
};

/// All that is read of a Job on which there is no work to do.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Likeness {
    owner_uid: Str,
    parent: Str,
    attempts: [Option<Str>; 2],
    size: [Option<i32>; 2],
    /// Whether it has failed, is finished, ready, active, suspended and being deleted.
    state: [bool; 6],
    /// The name of a Job that is not named after its labels, and so is like no other.
    odd_name: Option<Str>,
}

/// The names of a group's Jobs, by index.
type Members = BTreeMap<usize, Str>;

/// It follows from the cache, so it is not hashed.
#[derive(Clone, Default, Hash)]
pub struct Census(Unhashed<Lookup<Key, Shared<BTreeMap<Likeness, Members>>>>);

#[derive(Clone, Copy, Hash)]
pub struct Group {
    pub likeness: Likeness,
    /// The name of one of its Jobs.
    pub example: Str,
    pub size: usize,
    /// `None` for a Job with an odd name.
    pub last_index: Option<usize>,
}

/// A Job's JobSet, its group, and its index.
fn place(job: &Job) -> Option<(Key, Likeness, usize)> {
    let owner = job.meta.controller()?;
    let set = Some(owner.key(job.meta.namespace)).filter(|set| set.kind == Kind::JobSet)?;
    let index = job.meta.labels.value(JOB_INDEX).parse().ok();
    let index = index.filter(|index: &usize| job.meta.name == *format!("{}-{}-{index}", set.name, parent(job)));
    let likeness = Likeness {
        owner_uid: owner.uid,
        parent: parent(job),
        attempts: [RESTART_ATTEMPT, JOB_RESTART_ATTEMPT].map(|label| job.meta.labels.get(label).copied()),
        size: [job.spec.parallelism, job.spec.completions],
        state: [
            job.status.conditions.is_true("Failed"),
            job.is_finished(),
            is_ready(job),
            job.status.active > 0,
            job.spec.is_suspended(),
            job.meta.is_deleting(),
        ],
        odd_name: index.is_none().then_some(job.meta.name),
    };
    Some((set, likeness, index.unwrap_or(0)))
}

impl Census {
    pub fn enter(&mut self, event: WatchEvent<Job>) {
        let sets = &mut self.0.0;
        if let Some((set, likeness, index)) = event.before().and_then(place) {
            let groups = &mut **sets.entry(set).or_default();
            groups.entry(likeness).or_default().remove(&index);
            if groups[&likeness].is_empty() {
                groups.remove(&likeness);
            }
            if groups.is_empty() {
                sets.remove(&set);
            }
        }
        if let Some((set, likeness, index)) = event.after().and_then(place) {
            sets.entry(set).or_default().entry(likeness).or_default().insert(index, event.object().meta.name);
        }
    }

    fn of<'a>(view: &View<'a>, set: Key) -> Option<&'a BTreeMap<Likeness, Members>> {
        view.memory::<Self>()?.0.0.get(&set).map(|groups| &**groups)
    }

    pub fn groups(view: &View, set: Key) -> Vec<Group> {
        let group = |(&likeness, members): (&Likeness, &Members)| {
            let (&last, &example) = members.last_key_value()?;
            Some(Group {
                likeness,
                example,
                size: members.len(),
                last_index: likeness.odd_name.is_none().then_some(last),
            })
        };
        Self::of(view, set).into_iter().flatten().filter_map(group).collect()
    }

    pub fn names(view: &View, set: Key, group: &Group) -> Vec<Str> {
        let members = Self::of(view, set).and_then(|groups| groups.get(&group.likeness));
        members.into_iter().flat_map(Members::values).copied().collect()
    }
}
