//! One description of each kind of job, which the judge, the steps, generated load, `init` and `hunt` all read.
//!
//! A description says what the kind's API documents. How Kueue reads a job is `GenericJob`, which is kept apart so
//! that a mistake there cannot hide from the invariants. Nothing here has a default, so a new kind has to answer
//! every question.

mod deployment;
mod job;
mod jobset;
mod leaderworkerset;
mod mpijob;
mod statefulset;

use serde_json::Value;

use crate::{
    api::{Condition, Digester, Kind, Object, PodTemplate, Stamp, Str, Typed},
    releases::Component,
};

/// Registers the kinds of job, by passing their names to another macro. Each layer that needs something of every kind
/// expands this list, so it fails to compile until a new kind has supplied it.
macro_rules! with_job_kinds {
    ($then:ident) => {
        $then! { Job, JobSet, MPIJob, Deployment, ReplicaSet, StatefulSet, LeaderWorkerSet }
    };
}
pub(crate) use with_job_kinds;

/// What holds for all jobs of a kind.
pub struct Description {
    pub kind: Kind,
    /// The component that runs it.
    pub operator: Component,
    /// Its name in Kueue's `integrations.frameworks`, if it has an integration.
    pub framework: Option<&'static str>,
    pub queueing: Queueing,
    /// The conditions in which it ends well and badly. A kind that never ends has none.
    pub outcomes: Option<Outcomes>,
    /// The kinds of the objects that it controls itself.
    pub children: &'static [Kind],
    /// Type, field and feature, for each field of its own types that is not modelled.
    pub unmodelled: &'static [(&'static str, &'static str, &'static str)],
    pub recipe: Recipe,
}

/// What a Workload stands for.
#[derive(Clone, Copy)]
pub enum Queueing {
    /// The whole job, which is suspended while it waits.
    Whole,
    /// One Pod, which is gated while it waits.
    EachPod,
    /// A group of gated Pods. The function gives the groups that a job asks for.
    InGroups(fn(&Object) -> Groups),
}

#[derive(Clone, Copy)]
pub struct Groups {
    pub count: i32,
    /// The Pods in each.
    pub size: i32,
}

#[derive(Clone, Copy)]
pub struct Outcomes {
    pub succeeded: &'static str,
    pub failed: &'static str,
    /// The conditions that may stand beside neither.
    pub contradicting: &'static [&'static str],
}

/// How to write a job of a kind, and the edits that its users make.
pub struct Recipe {
    /// The spec of a job of this many Pods with this Pod spec. The last argument says yes with a given probability.
    pub spec: fn(i64, &Value, &mut dyn FnMut(f64) -> bool) -> Value,
    /// The merge patch of the spec that suspends or resumes it. `None` if it has no suspend field.
    pub suspend: Option<fn(bool) -> Value>,
    /// The merge patch of the spec that changes its number of Pods. `None` if that cannot change.
    pub resize: Option<fn(i64) -> Value>,
}

/// Gives a kind's description from its type.
pub trait Described {
    const DESCRIPTION: Description;
}

/// What can be asked of a job of any kind.
pub trait AnyJob {
    /// The Pod templates, in the order of its Workload's pod sets.
    fn templates(&self) -> Vec<&PodTemplate>;

    /// Calls `edit` with each template and the name of its pod set, in any letter case.
    fn edit_templates(&mut self, edit: &mut dyn FnMut(Str, &mut PodTemplate));

    /// The position among the pod sets of a child that it controls, and so of that child's Pods.
    fn pod_set_of(&self, child: &Object) -> Option<usize>;

    /// How many Pods it asks for, as the limit on Pods counts them.
    fn pods_wanted(&self) -> i64;

    /// Sets the number of Pods. Of several pod sets the last is resized, since a leader comes before its workers.
    fn resize(&mut self, pods: i32);

    /// `None` for a kind with no suspend field, whose Pods are gated instead.
    fn suspension(&self) -> Option<bool>;

    /// Whether it is left to some other controller than its operator.
    fn is_foreign(&self) -> bool;

    /// The field by which MultiKueue takes it from its operator. `None` for a kind that MultiKueue is not modelled for.
    fn managed_by(&mut self) -> Option<ManagedBy<'_>> {
        None
    }

    /// Whether its own status shows active Pods.
    fn reports_active(&self) -> bool;

    /// The PriorityClass that it names apart from those of its templates.
    fn priority_class(&self) -> Option<Str>;

    /// The seconds after its end at which it is due to be deleted.
    fn time_to_live(&self) -> Option<i32>;

    /// The latest time in its status, conditions aside.
    fn latest_time(&self) -> Option<Stamp>;

    /// Hashes what shows progress in its spec and status: no times, messages or retry counts.
    fn hash_progress(&self, state: &mut Digester);
}

pub struct ManagedBy<'a> {
    pub field: &'a mut Option<Str>,
    pub path: &'static str,
    /// The name that means the kind's own controller.
    pub own: &'static str,
}

macro_rules! register {
    ($($kind:ident),*) => {
        pub const ALL: &[Description] = &[$(crate::api::$kind::DESCRIPTION),*];

        /// `None` for a kind that is not a job.
        pub fn describe(kind: Kind) -> Option<&'static Description> {
            match kind {
                $(Kind::$kind => Some(&crate::api::$kind::DESCRIPTION),)*
                _ => None,
            }
        }

        /// Whether MultiKueue can hand a job of this kind to a worker.
        pub fn is_dispatchable(kind: Kind) -> bool {
            match kind {
                $(Kind::$kind => crate::api::$kind::default().managed_by().is_some(),)*
                _ => false,
            }
        }

        impl Object {
            pub fn as_job(&self) -> Option<&dyn AnyJob> {
                match self {
                    $(Self::$kind(job) => Some(job),)*
                    _ => None,
                }
            }

            pub fn as_job_mut(&mut self) -> Option<&mut dyn AnyJob> {
                match self {
                    $(Self::$kind(job) => Some(job),)*
                    _ => None,
                }
            }
        }
    };
}

with_job_kinds!(register);

/// The kinds of job.
pub fn job_kinds() -> impl Iterator<Item = Kind> + Clone {
    ALL.iter().map(|description| description.kind)
}

/// The kinds that need an operator, which a cluster may or may not have.
pub fn optional() -> impl Iterator<Item = &'static Description> + Clone {
    ALL.iter().filter(|description| description.kind.is_custom())
}

/// Kueue's `integrations.frameworks` for Pods, and for the jobs that these components run.
pub fn frameworks(components: impl IntoIterator<Item = Component>) -> Vec<&'static str> {
    let run_by = |component| optional().filter(move |it| it.operator == component).filter_map(|it| it.framework);
    crate::api::Job::DESCRIPTION
        .framework
        .into_iter()
        .chain(["pod"])
        .chain(components.into_iter().flat_map(run_by))
        .collect()
}

/// A Pod spec as the kinds that keep their Pods running need it.
fn serving_pod(pod: &Value) -> Value {
    let mut pod = pod.clone();
    pod["restartPolicy"] = "Always".into();
    pod
}

impl Kind {
    pub fn is_job(self) -> bool {
        describe(self).is_some()
    }

    /// Whether it is a job that keeps Pods running and never ends, as a Deployment does. Kueue gates those Pods.
    pub fn is_serving(self) -> bool {
        describe(self).is_some_and(|description| !matches!(description.queueing, Queueing::Whole))
    }

    /// Whether it is a job that can be suspended as a whole.
    pub fn is_batch_job(self) -> bool {
        self.is_job() && !self.is_serving()
    }

    /// Whether its controllers, and the watches of it, run only in a scenario that has one.
    pub fn is_on_demand(self) -> bool {
        self.is_serving() || matches!(self, Self::ControllerRevision | Self::ResourceQuota)
    }

    /// This kind, and those of all the objects that its controllers make for one.
    pub fn with_descendants(self) -> Vec<Self> {
        let children = describe(self).map_or(&[][..], |description| description.children).iter().copied();
        let history = (self == Self::StatefulSet).then_some(Self::ControllerRevision);
        [self].into_iter().chain(history).chain(children.flat_map(Self::with_descendants)).collect()
    }

    /// Whether it is a job, a Pod or a Workload, and so not part of the cluster's set-up.
    pub fn is_work(self) -> bool {
        self.is_job() || matches!(self, Self::Pod | Self::Workload)
    }

    /// The component whose CRD serves it.
    pub fn served_by(self) -> Option<Component> {
        // The autoscaler, whose CRD this is, is no component.
        let has_operator = self.is_custom() && self != Self::ProvisioningRequest;
        has_operator.then(|| describe(self).map_or(Component::Kueue, |description| description.operator))
    }
}

impl Object {
    /// The condition in which a job has ended.
    pub fn outcome(&self) -> Option<&Condition> {
        let (outcomes, conditions) = (describe(self.kind())?.outcomes?, self.conditions()?);
        conditions.find_true(outcomes.succeeded).or_else(|| conditions.find_true(outcomes.failed))
    }

    /// Whether a job, a Workload or a Pod has ended.
    pub fn has_ended(&self) -> bool {
        match self {
            Self::Workload(workload) => workload.is_finished(),
            Self::Pod(pod) => pod.is_terminal(),
            _ => self.outcome().is_some(),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::api::wire;

    fn manifest(description: &Description, pods: i64) -> Value {
        let pod = json!({"restartPolicy": "Never", "containers": [{"name": "main", "image": "busybox"}]});
        let (kind, spec) = (description.kind, (description.recipe.spec)(pods, &pod, &mut |_| false));
        json!({"apiVersion": kind.newest_version(), "kind": kind.name(), "metadata": {"name": "a"}, "spec": spec})
    }

    fn patched(mut manifest: Value, spec: &Value) -> Object {
        json_patch::merge(&mut manifest["spec"], spec);
        wire::decode(manifest).unwrap()
    }

    #[test]
    fn each_kind_reads_back_what_its_recipe_writes() {
        for description in ALL {
            let (written, name) = (manifest(description, 3), description.kind.name());
            let mut object = wire::decode(written.clone()).unwrap();
            assert!(!object.has_ended(), "{name}");
            let job = object.as_job_mut().unwrap();
            let (wanted, mut edited) = (job.pods_wanted(), 0);
            job.edit_templates(&mut |_, _| edited += 1);
            assert!(wanted >= 3 && edited > 0 && edited == job.templates().len(), "{name}");
            job.resize(5);
            assert!(job.pods_wanted() > wanted, "{name}");
            let suspended = description.recipe.suspend.map(|suspend| patched(written.clone(), &suspend(true)));
            assert_eq!(suspended.and_then(|it| it.as_job()?.suspension()), job.suspension().map(|was| !was), "{name}");
            if let Some(resize) = description.recipe.resize {
                assert_eq!(patched(written, &resize(2)).as_job().unwrap().pods_wanted(), wanted - 1, "{name}");
            }
        }
    }
}
