//! The Deployment, and the ReplicaSets that it keeps.

use std::hash::Hash;

use serde_json::{Value, json};

use super::{AnyJob, Described, Description, Queueing, Recipe, serving_pod};
use crate::{
    api::{Deployment, Digester, Kind, Object, PodTemplate, ReplicaSet, Stamp, Str},
    releases::Component,
};

/// The recipe of a kind whose `replicas` are Pods, and that finds them by a label.
pub(super) const fn selecting(spec: fn(i64, &Value, &mut dyn FnMut(f64) -> bool) -> Value) -> Recipe {
    Recipe { spec, suspend: None, resize: Some(|pods| json!({"replicas": pods})) }
}

/// Controllers tell their Pods by the owner, so all sets can share a label.
pub(super) fn plain_spec(pods: i64, pod: &Value, _: &mut dyn FnMut(f64) -> bool) -> Value {
    let labels = json!({"app": "serving"});
    let template = json!({"metadata": {"labels": labels}, "spec": serving_pod(pod)});
    json!({"replicas": pods, "selector": {"matchLabels": labels}, "template": template})
}

impl Described for Deployment {
    const DESCRIPTION: Description = Description {
        kind: Kind::Deployment,
        operator: Component::ControllerManager,
        framework: Some("deployment"),
        queueing: Queueing::EachPod,
        outcomes: None,
        children: &[Kind::ReplicaSet],
        unmodelled: &[],
        recipe: selecting(|pods, pod, chance| {
            let mut spec = plain_spec(pods, pod, chance);
            if chance(0.2) {
                spec["strategy"] = json!({"type": "Recreate"});
            } else if chance(0.4) {
                spec["strategy"] = json!({"rollingUpdate": {"maxSurge": 0, "maxUnavailable": 1}});
            }
            spec
        }),
    };
}

impl Described for ReplicaSet {
    const DESCRIPTION: Description = Description {
        kind: Kind::ReplicaSet,
        operator: Component::ControllerManager,
        framework: None,
        queueing: Queueing::EachPod,
        outcomes: None,
        children: &[Kind::Pod],
        unmodelled: &[],
        recipe: selecting(plain_spec),
    };
}

/// The answers of every kind that never ends and cannot be suspended.
macro_rules! serving {
    () => {
        fn suspension(&self) -> Option<bool> {
            None
        }

        fn is_foreign(&self) -> bool {
            self.meta.is_set_aside()
        }

        fn reports_active(&self) -> bool {
            self.status.replicas > 0
        }

        fn priority_class(&self) -> Option<Str> {
            None
        }

        fn time_to_live(&self) -> Option<i32> {
            None
        }

        fn latest_time(&self) -> Option<Stamp> {
            None
        }
    };
}
pub(super) use serving;

/// Answers for a kind that keeps `replicas` Pods of one template. `$counts` are those of its status that show progress.
macro_rules! replicated {
    ($kind:ident, $($counts:ident),*) => {
        impl AnyJob for $kind {
            fn templates(&self) -> Vec<&PodTemplate> {
                vec![&self.spec.template]
            }

            fn edit_templates(&mut self, edit: &mut dyn FnMut(Str, &mut PodTemplate)) {
                edit("main".into(), &mut self.spec.template);
            }

            fn pod_set_of(&self, _: &Object) -> Option<usize> {
                Some(0)
            }

            fn pods_wanted(&self) -> i64 {
                self.spec.count().into()
            }

            fn resize(&mut self, pods: i32) {
                self.spec.replicas = Some(pods);
            }

            $crate::kinds::deployment::serving!();

            fn hash_progress(&self, state: &mut Digester) {
                (self.spec.replicas, $(self.status.$counts),*).hash(state);
            }
        }
    };
}
pub(super) use replicated;

replicated!(Deployment, replicas, ready_replicas, updated_replicas);
replicated!(ReplicaSet, replicas, ready_replicas);
