//! A rolling update, which moves the partition of the leaders' StatefulSet down as groups become ready.

use super::objects::{REPLICAS, revision_key};
use crate::{
    api::{LeaderWorkerSet, Phase, Pod, StatefulSet, Str, text},
    runtime::Ctx,
};

/// What is known of a group that has its leader and its workers' StatefulSet.
#[derive(Clone, Copy, Default)]
pub struct GroupState {
    pub is_ready: bool,
    pub is_updated: bool,
}

impl GroupState {
    pub fn of(cx: &Ctx, set: &LeaderWorkerSet, leader: &Pod, revision: Str) -> Option<Self> {
        let is_ready = leader.status.phase == Phase::Running && leader.is_ready();
        let mut state = Self { is_ready, is_updated: revision_key(&leader.meta) == revision };
        if set.spec.size() > 1 {
            let workers: StatefulSet = cx.get(leader.meta.namespace, leader.meta.name)?;
            let status = &workers.status;
            state.is_ready &=
                status.available_replicas == workers.spec.count() && status.current_revision == status.update_revision;
            state.is_updated &= revision_key(&workers.meta) == revision;
        }
        Some(state)
    }

    pub fn is_done(self) -> bool {
        self.is_ready && self.is_updated
    }
}

/// The partition and the replicas that the leaders' StatefulSet should have.
pub fn rolling_update_parameters(
    cx: &Ctx,
    set: &LeaderWorkerSet,
    leaders: Option<&StatefulSet>,
    revision: Str,
    is_updated: bool,
) -> (i32, i32) {
    let (wanted, limits) = (set.spec.count(), set.spec.rolling_update());
    let floor = limits.partition.unwrap_or(0);
    let Some(leaders) = leaders else { return (floor, wanted) };
    let (present, partition) = (leaders.spec.count(), leaders.spec.partition());
    let (surge, unavailable) = limits.limits(wanted);
    let surge = surge.min(wanted);
    // The surge is given back as the last groups come up.
    let with_surge =
        |unready: i32| wanted.saturating_add(if unready <= surge { (unready - unavailable).max(0) } else { surge });
    let (partition, replicas) = if is_updated {
        (wanted.min(present), if present < wanted { wanted } else { with_surge(wanted) })
    } else if present < wanted || (partition, present) == (0, wanted) {
        (partition, wanted)
    } else {
        let state = |index| {
            let leader: Pod = cx.get(set.meta.namespace, text!("{}-{index}", set.meta.name))?;
            GroupState::of(cx, set, &leader, revision)
        };
        let states = Vec::from_iter((0..present).map(|index| state(index).unwrap_or_default()));
        let unready = states.iter().take(wanted as usize).filter(|state| !state.is_done()).count() as i32;
        let is_resized = leaders.meta.annotations.value(REPLICAS).parse() != Ok(wanted);
        let limit = match is_resized {
            true => wanted.saturating_add(surge),
            false => rolling_update_partition(&states, unavailable.saturating_add(present - wanted)),
        };
        (partition.min(limit), with_surge(unready))
    };
    (partition.max(floor), replicas)
}

/// The lowest partition at which no more than `step` groups are out of service.
fn rolling_update_partition(states: &[GroupState], step: i32) -> i32 {
    let done = states.iter().rev().take_while(|state| state.is_done()).count();
    let lowest = (states.len() - done).saturating_sub(step as usize);
    let held_back = lowest + states[..lowest].iter().filter(|state| !state.is_ready).count();
    // Updating a group that is not ready takes nothing out of service.
    let candidates = (lowest..states.len().min(held_back + 1)).rev();
    candidates.take_while(|at| !states[*at].is_ready || states[*at].is_updated).last().unwrap_or(held_back) as i32
}

#[cfg(test)]
mod tests {
    use super::*;

    /// `o` is an old group and `n` a new one, in upper case if it is ready.
    fn partition(groups: &str, step: i32) -> i32 {
        let state = |it: char| GroupState { is_ready: it.is_uppercase(), is_updated: it.eq_ignore_ascii_case(&'n') };
        rolling_update_partition(&Vec::from_iter(groups.chars().map(state)), step)
    }

    #[test]
    fn the_partition_moves_only_as_far_as_ready_groups_allow() {
        let cases = [("OOO", 1), ("OOn", 1), ("OON", 1), ("OOO", 2), ("oOO", 1), ("ooo", 1), ("NNN", 1)];
        assert_eq!(cases.map(|(groups, step)| partition(groups, step)), [2, 2, 1, 1, 3, 2, 0]);
    }
}
