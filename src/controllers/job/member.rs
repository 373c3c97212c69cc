//! A Job's Pod, as one sync sees it.

use std::{cmp::Reverse, ops::Deref};

use crate::api::{COMPLETION_INDEX, ContainerStatus, JOB_TRACKING_FINALIZER, Phase, Pod};

#[derive(Clone)]
pub struct JobPod {
    pub pod: Pod,
    /// Its completion index, if the Job is Indexed and has that index.
    pub index: Option<i32>,
    /// Whether it has the tracking finalizer, and no removal of that is under way.
    pub is_tracked: bool,
    /// `isPodFailed`, which under some policies includes a Pod that is only being deleted.
    pub has_failed: bool,
}

pub fn has_finalizer(pod: &Pod) -> bool {
    pod.meta.has_finalizer(JOB_TRACKING_FINALIZER)
}

/// A count in an annotation. One that is missing, malformed or negative is `None`.
pub fn annotated_count(pod: &Pod, annotation: &str) -> Option<i32> {
    pod.meta.annotations.get(annotation)?.parse().ok().filter(|count| *count >= 0)
}

pub fn completion_index(pod: &Pod, completions: i32) -> Option<i32> {
    annotated_count(pod, COMPLETION_INDEX).filter(|index| *index < completions)
}

impl Deref for JobPod {
    type Target = Pod;
    fn deref(&self) -> &Pod {
        &self.pod
    }
}

impl JobPod {
    pub fn has_succeeded(&self) -> bool {
        self.status.phase == Phase::Succeeded
    }

    pub fn is_terminating(&self) -> bool {
        self.meta.is_deleting() && !self.is_terminal()
    }

    /// Those of containers, then those of init containers.
    pub fn container_statuses(&self) -> impl Iterator<Item = &ContainerStatus> {
        self.status.container_statuses.iter().chain(&self.status.init_container_statuses)
    }

    /// `controller.ActivePods`: the Pod that has come least far sorts first, and is deleted first.
    pub fn progress(&self) -> impl Ord + use<> {
        let phase = [Phase::Pending, Phase::Unknown, Phase::Running].iter().position(|it| *it == self.status.phase);
        let ready_since = self.status.conditions.find_true("Ready").map(|ready| Reverse(ready.last_transition_time));
        let restarts = self.status.container_statuses.iter().map(|status| status.restart_count).max().unwrap_or(0);
        (!self.spec.node_name.is_empty(), phase, ready_since, Reverse(restarts), Reverse(self.meta.creation_timestamp))
    }
}
