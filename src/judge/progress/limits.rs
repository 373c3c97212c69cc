//! The time limits that were still to come when their objects were last surveyed.

use std::collections::BTreeSet;

use super::{changes::SurveyScope, timers::TimeLimit};
use crate::api::{Key, Lookup, Shared, Time};

/// Only the earliest limit of each object is kept, since the object is surveyed again once that has passed.
#[derive(Clone, Default)]
pub struct PendingLimits {
    by_object: Shared<Lookup<Key, TimeLimit>>,
    by_time: Shared<BTreeSet<(Time, Key)>>,
}

impl PendingLimits {
    /// Replaces the limits of what a survey looked at with those that it found.
    pub fn replace(&mut self, scope: &SurveyScope, found: Vec<TimeLimit>) {
        if scope.is_everything && !self.by_object.is_empty() {
            *self = Self::default();
        }
        scope.objects.iter().for_each(|key| self.remove(*key));
        for limit in found {
            if self.by_object.get(&limit.object).is_none_or(|known| limit.at < known.at) {
                self.remove(limit.object);
                self.by_object.insert(limit.object, limit);
                self.by_time.insert((limit.at, limit.object));
            }
        }
    }

    pub fn earliest(&self) -> Option<TimeLimit> {
        self.by_object.get(&self.by_time.first()?.1).copied()
    }

    pub fn take_earliest(&mut self, test: impl Fn(&TimeLimit) -> bool) -> Option<TimeLimit> {
        self.earliest().filter(test).inspect(|limit| self.remove(limit.object))
    }

    fn remove(&mut self, object: Key) {
        if let Some(at) = self.by_object.get(&object).map(|limit| limit.at) {
            self.by_object.remove(&object);
            self.by_time.remove(&(at, object));
        }
    }
}
