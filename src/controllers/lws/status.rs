//! A LeaderWorkerSet's counts and conditions.

use super::rollout::GroupState;
use crate::{
    api::{
        Condition, Conditions, LWS_GROUP_INDEX, LWS_NAME, LWS_WORKER_INDEX, LeaderWorkerSet, Pod, StatefulSet, Str,
        Truth, Typed, text,
    },
    apiserver::{Error, Index},
    runtime::Ctx,
};

/// The type, the reason and the message of each condition.
type ConditionText = [&'static str; 3];
const AVAILABLE: ConditionText = ["Available", "AllGroupsReady", "All replicas are ready"];
const PROGRESSING: ConditionText = ["Progressing", "GroupsProgressing", "Replicas are progressing"];
const UPDATING: ConditionText = ["UpdateInProgress", "GroupsUpdating", "Rolling Upgrade is in progress"];

/// Returns whether every group is ready at this revision.
pub async fn update_status(
    cx: &Ctx,
    cached: &LeaderWorkerSet,
    leaders: &StatefulSet,
    revision: Str,
) -> Result<bool, Error> {
    let (mut set, wanted, now) = (cached.clone(), cached.spec.count(), cx.now().stamp());
    let partition = cached.spec.rolling_update().partition.unwrap_or(0);
    let group = |leader: &Pod| {
        Some((
            leader.meta.labels.value(LWS_GROUP_INDEX).parse::<i32>().ok()?,
            GroupState::of(cx, cached, leader, revision)?,
        ))
    };
    let groups = Vec::from_iter(cx.select::<Pod>(Index::Owner(leaders.key())).iter().filter_map(group));
    let count = |from: i32, to: i32, test: fn(GroupState) -> bool| {
        groups.iter().filter(|(index, state)| (from..to).contains(index) && test(*state)).count() as i32
    };
    let (due, done) = (count(partition, wanted, |_| true), count(partition, wanted, GroupState::is_done));
    let conditions: &[_] = if count(partition, wanted, |it| it.is_updated) < due {
        &[UPDATING, PROGRESSING]
    } else if count(0, wanted, |it| it.is_ready) == wanted && done == due {
        &[AVAILABLE]
    } else {
        &[PROGRESSING]
    };
    let status = &mut set.status;
    (status.replicas, status.observed_generation) = (leaders.status.replicas, cached.meta.generation);
    (status.ready_replicas, status.updated_replicas) =
        (count(0, i32::MAX, |it| it.is_ready), count(0, i32::MAX, |it| it.is_updated));
    status.hpa_pod_selector = text!("{LWS_NAME}={},{LWS_WORKER_INDEX}=0", cached.meta.name);
    // Upstream stops at the first condition that changes, and the next sync sets the other.
    let is_changed = conditions.iter().any(|[r#type, reason, message]| {
        raise(&mut status.conditions, Condition::new(r#type, true, *reason, *message, now))
    });
    status.conditions.iter_mut().for_each(|condition| condition.observed_generation = cached.meta.generation);
    if is_changed {
        let ([_, reason, message], ready) = (conditions[0], status.ready_replicas);
        cx.event(cached.key(), reason, format_args!("{message}, with {ready} groups ready of total {wanted} groups"));
    }
    if set != *cached {
        cx.update_status(&set).await?;
    }
    Ok(partition == 0 && done == wanted)
}

/// Sets a condition, and lowers those that it excludes. Returns whether anything changed.
fn raise(conditions: &mut Conditions, new: Condition) -> bool {
    let is_available = |it: &Condition| it.r#type == AVAILABLE[0];
    let mut is_changed = !conditions.is_true(&new.r#type);
    for other in conditions.iter_mut().filter(|it| it.is_true() && is_available(it) != is_available(&new)) {
        (other.status, other.last_transition_time, is_changed) = (Truth::False, new.last_transition_time, true);
    }
    conditions.set(new);
    is_changed
}
