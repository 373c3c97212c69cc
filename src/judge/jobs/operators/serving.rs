//! The promises of the controllers that keep replicas: of Deployments, ReplicaSets, StatefulSets and LeaderWorkerSets.

use std::collections::BTreeMap;

use super::{OperatorChecks, flag_policy, owe_policy};
use crate::{
    api::{
        CONTROLLER_REVISION_HASH, Condition, Deployment, Key, Kind, LeaderWorkerSet, Object, POD_TEMPLATE_HASH, Pod,
        ReplicaSet, StatefulSet, Typed,
    },
    apiserver::Read,
    events::Exchange,
    judge::{
        context::CheckContext,
        finding::{STATUS_IS_TRUTHFUL, several},
        jobs::{
            convergence::{Lag, miscount},
            counting::check_bound,
            family::{self, Family},
            running::report_children,
            tally::JobTally,
        },
    },
};

/// What is left to ask of a kind that never ends and always wants all its Pods.
trait ReplicaChecks {
    fn check_replicas(&self, cx: &CheckContext, family: &Family);

    /// Each count of its status, with what the store gives for it.
    fn counts(&self, cx: &CheckContext, family: &Family) -> Vec<(&'static str, i32, usize)>;

    /// The Pods that its status counts as existing and as ready, if it controls them itself.
    fn own_pods(&self) -> Option<(i32, i32)>;

    /// The field and the reason by which its controller should not have created this child.
    fn forbids(&self, child: &Object, tally: &JobTally) -> Option<(&'static str, String)>;
}

impl<T: ReplicaChecks> OperatorChecks for T {
    fn check_children(&self, cx: &CheckContext, family: &Family) {
        self.check_replicas(cx, family);
    }

    fn stale_status(&self, cx: &CheckContext, family: &Family) -> Lag {
        self.counts(cx, family).into_iter().find_map(|(field, shown, real)| miscount(field, shown, real))
    }

    fn check_counts(&self, cx: &CheckContext, exchange: &Exchange, tally: &JobTally) {
        if let Some((all, ready)) = self.own_pods() {
            check_bound(cx, exchange, STATUS_IS_TRUTHFUL, ("replica", all.into()), (tally.pods, "existed"));
            check_bound(cx, exchange, STATUS_IS_TRUTHFUL, ("ready Pod", ready.into()), (tally.started, "ran"));
        }
    }

    fn contradiction(&self, _: &CheckContext, _: &Object, _: &Condition, _: &JobTally) -> Option<String> {
        None
    }

    fn check_child(&self, cx: &CheckContext, exchange: &Exchange, child: &Object, tally: &JobTally) {
        if let Some(((field, why), set)) = self.forbids(child, tally).zip(child.meta().controller_key()) {
            flag_policy(cx, exchange, set, field, &why);
        }
    }

    fn check_clean_up(&self, _: &CheckContext) {}

    fn pods_left(&self, _: usize) -> Option<i64> {
        None
    }

    fn obeys_managed_by(&self, _: &CheckContext) -> bool {
        false
    }
}

fn active<'a>(family: &Family<'a>) -> impl Iterator<Item = &'a Pod> {
    family.pods().filter(|pod| pod.is_active())
}

fn active_counts(family: &Family, replicas: i32, ready: i32) -> Vec<(&'static str, i32, usize)> {
    vec![
        ("status.replicas", replicas, active(family).count()),
        ("status.readyReplicas", ready, active(family).filter(|pod| pod.is_ready()).count()),
    ]
}

/// Whether a rollout has nothing to wait for. With `minReadySeconds` it may be waiting for a timer.
fn is_unhindered(family: &Family, min_ready_seconds: i32) -> bool {
    min_ready_seconds == 0 && family.pods().all(|pod| pod.is_active() && pod.is_ready())
}

impl ReplicaChecks for ReplicaSet {
    fn check_replicas(&self, cx: &CheckContext, family: &Family) {
        let (found, wanted) = (active(family).count(), i64::from(self.spec.count()));
        if found as i64 != wanted {
            report_children(cx, family, found, wanted, "active Pod");
        }
    }

    fn counts(&self, _: &CheckContext, family: &Family) -> Vec<(&'static str, i32, usize)> {
        active_counts(family, self.status.replicas, self.status.ready_replicas)
    }

    fn own_pods(&self) -> Option<(i32, i32)> {
        Some((self.status.replicas, self.status.ready_replicas))
    }

    /// Its controller may act on any `replicas` that it has had.
    fn forbids(&self, _: &Object, _: &JobTally) -> Option<(&'static str, String)> {
        None
    }
}

impl ReplicaChecks for Deployment {
    fn check_replicas(&self, cx: &CheckContext, family: &Family) {
        let is_waiting = self.spec.strategy.rolling_update.is_none() && family.pods().any(family::is_terminating);
        if self.spec.paused || is_waiting {
            return;
        }
        let sets = Vec::from_iter(family::dependents::<ReplicaSet>(cx.store, self));
        let (asked, wanted) =
            (sets.iter().map(|set| i64::from(set.spec.count())).sum::<i64>(), i64::from(self.spec.count()));
        let surge = self.spec.strategy.rolling_update.as_ref().and_then(|it| it.max_surge).map_or(0, |surge| {
            surge.percent().map_or_else(|| surge.of(0, true).into(), |percent| (wanted * i64::from(percent) + 99) / 100)
        });
        let is_outdated = |set: &&&ReplicaSet| {
            let mut template = set.spec.template.clone();
            template.meta.labels.remove(POD_TEMPLATE_HASH);
            set.spec.count() > 0 && template != self.spec.template
        };
        if asked < wanted {
            report_children(cx, family, asked as usize, wanted, "replica");
        } else if asked > wanted + surge {
            owe_policy(
                cx,
                self.key(),
                "maxSurge",
                &format!("asks for {asked} Pods, where {wanted} and a surge of {surge} are allowed"),
            );
        } else if let Some(old) = sets.iter().find(is_outdated)
            && active(family).count() as i64 == asked
            && is_unhindered(family, self.spec.min_ready_seconds)
            && !cx.past.refusals.awaits_quota(self.key())
        {
            owe_policy(
                cx,
                self.key(),
                "strategy",
                &format!("still runs {}, although all its Pods are ready", old.key()),
            );
        }
    }

    fn counts(&self, _: &CheckContext, family: &Family) -> Vec<(&'static str, i32, usize)> {
        active_counts(family, self.status.replicas, self.status.ready_replicas)
    }

    fn own_pods(&self) -> Option<(i32, i32)> {
        None
    }

    /// A ReplicaSet for a template that the Deployment has never had could only come from an older generation.
    fn forbids(&self, child: &Object, _: &JobTally) -> Option<(&'static str, String)> {
        let is_new = child.kind() == Kind::ReplicaSet && self.spec.paused && self.meta.generation == 1;
        is_new.then(|| ("paused", "the Deployment has been paused from the start".to_owned()))
    }
}

impl ReplicaChecks for StatefulSet {
    fn check_replicas(&self, cx: &CheckContext, family: &Family) {
        let (spec, wanted) = (&self.spec, self.spec.ordinals());
        let pods = BTreeMap::from_iter(family.pods().filter_map(|pod| Some((pod.parent_and_ordinal()?.1, pod))));
        let may_act = spec.pod_management_policy == "Parallel" || is_unhindered(family, spec.min_ready_seconds);
        // A Pod that is not its own may have the name.
        let is_free = |ordinal: &i32| {
            let name = format!("{}-{ordinal}", self.meta.name).into();
            cx.store.find(Key::new(Kind::Pod, self.meta.namespace, name)).is_none()
        };
        let missing = wanted.clone().find(|ordinal| !pods.contains_key(ordinal));
        let has_surplus =
            missing.is_none() && pods.iter().any(|(at, pod)| !wanted.contains(at) && !pod.meta.is_deleting());
        let is_outdated = |(ordinal, pod): &(&i32, &&Pod)| {
            **ordinal - wanted.start >= spec.partition()
                && pod.meta.labels.value(CONTROLLER_REVISION_HASH) != self.status.update_revision
        };
        if may_act && (missing.as_ref().is_some_and(is_free) || has_surplus) {
            report_children(cx, family, pods.len(), spec.count().into(), "Pod");
        } else if let Some((_, pod)) = pods.iter().find(is_outdated)
            && missing.is_none()
            && spec.update_strategy.r#type == "RollingUpdate"
            && is_unhindered(family, spec.min_ready_seconds)
        {
            owe_policy(
                cx,
                self.key(),
                "updateStrategy",
                &format!("has not updated {}, although all its Pods are ready", pod.key()),
            );
        }
    }

    fn counts(&self, _: &CheckContext, family: &Family) -> Vec<(&'static str, i32, usize)> {
        let ready = family.pods().filter(|pod| pod.is_ready()).count();
        vec![
            ("status.replicas", self.status.replicas, family.pods.len()),
            ("status.readyReplicas", self.status.ready_replicas, ready),
        ]
    }

    fn own_pods(&self) -> Option<(i32, i32)> {
        Some((self.status.replicas, self.status.ready_replicas))
    }

    fn forbids(&self, child: &Object, tally: &JobTally) -> Option<(&'static str, String)> {
        let is_ordered = self.spec.pod_management_policy == "OrderedReady" && self.spec.ordinals.is_none();
        let before = child.to::<Pod>().filter(|_| is_ordered)?.parent_and_ordinal()?.1;
        let why = || format!("only {} of the {} before it had ever run", tally.started, several(before, "Pod"));
        (tally.started < before.into()).then(|| ("podManagementPolicy", why()))
    }
}

impl ReplicaChecks for LeaderWorkerSet {
    fn check_replicas(&self, cx: &CheckContext, family: &Family) {
        let (asked, wanted) = (leaders(cx, self).map_or(0, |set| set.spec.count()), self.spec.count());
        if asked < wanted {
            return report_children(cx, family, asked as usize, wanted.into(), "group");
        }
        let may_start =
            |leader: &&Pod| self.spec.size() > 1 && (self.spec.startup_policy != "LeaderReady" || leader.is_ready());
        let lacks_workers =
            |leader: &&Pod| cx.store.get::<StatefulSet>(leader.meta.namespace, leader.meta.name).is_none();
        let due = Vec::from_iter(active(family).filter(may_start));
        let lacking = due.iter().copied().filter(lacks_workers).count();
        if lacking > 0 {
            report_children(cx, family, due.len() - lacking, due.len() as i64, "worker StatefulSet");
        }
    }

    fn counts(&self, _: &CheckContext, family: &Family) -> Vec<(&'static str, i32, usize)> {
        vec![("status.replicas", self.status.replicas, family.pods.len())]
    }

    fn own_pods(&self) -> Option<(i32, i32)> {
        None
    }

    fn forbids(&self, child: &Object, _: &JobTally) -> Option<(&'static str, String)> {
        let asked = child.to::<StatefulSet>().filter(|_| self.meta.generation == 1)?.spec.count();
        (asked != self.spec.count())
            .then(|| ("replicas", format!("it asks for {}", several(self.spec.count(), "group"))))
    }
}

fn leaders<'a>(cx: &CheckContext<'a>, set: &LeaderWorkerSet) -> Option<&'a StatefulSet> {
    cx.store.get(set.meta.namespace, set.meta.name)
}
