//! The root causes of waiting, and their words.

use std::fmt;

use itertools::Itertools;

use super::room::RoomShortage;
use crate::{
    api::{Key, Kind, QUEUE_NAME, Quantity, Stamp, Str, Typed, wire},
    apiserver::{Read, Store},
    judge::arithmetic::{QuotaAmount, QuotaSlot},
    releases::Component,
};

/// Why a job has not started. `queue` is always the name of a ClusterQueue.
#[derive(Clone, Debug)]
pub enum Cause {
    /// The job, or the queue in `named_by`, refers to an object that does not exist.
    Missing {
        object: Key,
        named_by: Option<Key>,
        meant: Option<Str>,
    },
    /// It has a Workload, and names no LocalQueue.
    NoQueue,
    InactiveCheck {
        queue: Str,
        check: Str,
    },
    CohortCycle {
        queue: Str,
    },
    /// The selector of a ClusterQueue, or else that of Kueue's configuration, leaves out the job's namespace.
    NamespaceNotSelected {
        queue: Option<Str>,
        namespace: Str,
    },
    /// It is suspended and names a queue, but no Kueue manages its kind.
    NotIntegrated(Kind),
    IncompleteGroup {
        name: Str,
        has: usize,
        needs: usize,
    },
    /// A request exceeds its limit, or a LimitRange forbids it.
    RequestsNotAllowed {
        namespace: Str,
    },
    Uncovered {
        queue: Str,
        resource: Str,
    },
    /// Taints, the node selector or affinity rule out every flavor of a resource.
    NoFlavorSuits {
        queue: Str,
        resource: Str,
        flavors: Vec<Str>,
    },
    /// It asks for a topology, with these levels, and no flavor has one that serves.
    NoTopology {
        queue: Str,
        levels: Vec<Str>,
    },
    /// No Node has the labels of these flavors and of their levels.
    NoNodes(Vec<Str>),
    /// No domain has room for a pod set. With `if_empty`, none would with nothing on its Nodes.
    NoRoom {
        pod_set: Str,
        shortages: Vec<RoomShortage>,
        if_empty: bool,
    },
    Suspended,
    /// Its `managedBy` names another controller.
    Foreign,
    Gated(Str),
    Deactivated,
    NotRunning(Component),
    QueueStopped(Key),
    /// Each check that is not ready, with its state.
    OpenChecks(Vec<(Str, Str)>),
    /// Its one open check waits for the autoscaler, which last said this of the request.
    AwaitsProvisioning {
        request: Key,
        attempt: i32,
        said: Str,
    },
    /// It would not fit in an empty cluster.
    TooLarge {
        queue: Str,
        shortages: Vec<Shortage>,
    },
    NoQuota {
        queue: Str,
        shortages: Vec<Shortage>,
    },
    BehindHead {
        queue: Str,
        head: Key,
        /// The head's LocalQueue, if that goes first because it has used less.
        lighter: Option<Key>,
    },
    /// `waitForPodsReady.blockAdmission` holds everything up for this job.
    AwaitsReadiness(Key),
    NoWorkload,
    /// Its Workload ended before it started, with this message.
    WorkloadFinished(Str),
    /// It fits, or what it asks for is not known. This is Kueue's own message, if it has one.
    NotAdmitted(Str),
    /// It is admitted, and still suspended.
    NotResumed,
    /// Nothing holds it back, and yet it has no Pod.
    NoPods,
    /// It was evicted, and is not queued again before this time.
    Backoff(Stamp),
    /// It was evicted and has stopped, and still has its quota.
    NotReleased,
    /// It has no Pod but those that have ended, of which this one failed.
    PodFailed(Key),
    /// The first of the `blocked` Pods that no Node takes, or whose containers do not start.
    PodBlocked {
        pod: Key,
        reason: Str,
        message: Str,
        blocked: usize,
        pods: usize,
    },
    NamespaceQuota {
        quota: Key,
        resource: Str,
        hard: Quantity,
        used: Quantity,
    },
    /// A controller has said in an Event what it failed to do.
    Reported {
        object: Key,
        reason: Str,
        message: Str,
    },
    /// Validation or a webhook denies a request that a controller needs.
    Refused {
        component: Component,
        request: Str,
        message: Str,
    },
    /// A dump has no object of this kind, and the cause lies with one.
    NotDumped(Kind),
}

/// What one flavor lacks.
#[derive(Clone, Debug)]
pub struct Shortage {
    pub slot: QuotaSlot,
    pub asked: QuotaAmount,
    pub available: QuotaAmount,
    /// The first few jobs that hold the quota, those of the same queue first, and how many there are in all.
    pub holders: Vec<(Key, QuotaAmount)>,
    pub holder_count: usize,
}

impl Cause {
    /// That there is no such object, with the stored one that was probably meant.
    pub(super) fn missing(store: &Store, object: Key, named_by: Option<Key>) -> Self {
        // Among Workloads a prebuilt one has no likely neighbour, and there may be very many.
        let others = if object.kind == Kind::Workload { Vec::new() } else { store.all(object.kind) };
        let keys = others.into_iter().map(Typed::key).filter(|it| it.namespace == object.namespace);
        let meant = wire::nearest(&object.name, keys.map(|it| it.name.as_str())).map(Str::from);
        Self::Missing { object, named_by, meant }
    }

    /// A word for the sort of cause, as JSON gives it.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Missing { .. } => "missing-object",
            Self::NoQueue => "no-queue",
            Self::InactiveCheck { .. } => "inactive-check",
            Self::CohortCycle { .. } => "cohort-cycle",
            Self::NamespaceNotSelected { .. } => "namespace-not-selected",
            Self::NotIntegrated(_) => "not-integrated",
            Self::IncompleteGroup { .. } => "incomplete-group",
            Self::RequestsNotAllowed { .. } => "requests-not-allowed",
            Self::Uncovered { .. } => "uncovered-resource",
            Self::NoFlavorSuits { .. } => "no-flavor-suits",
            Self::NoTopology { .. } => "no-topology",
            Self::NoNodes(_) => "no-nodes",
            Self::NoRoom { .. } => "no-room",
            Self::Suspended => "suspended",
            Self::Foreign => "managed-elsewhere",
            Self::Gated(_) => "gated",
            Self::Deactivated => "deactivated",
            Self::NotRunning(_) => "component-down",
            Self::QueueStopped(_) => "queue-stopped",
            Self::OpenChecks(_) => "open-checks",
            Self::AwaitsProvisioning { .. } => "awaits-provisioning",
            Self::TooLarge { .. } => "too-large",
            Self::NoQuota { .. } => "no-quota",
            Self::BehindHead { .. } => "behind-head",
            Self::AwaitsReadiness(_) => "awaits-readiness",
            Self::NoWorkload => "no-workload",
            Self::WorkloadFinished(_) => "workload-finished",
            Self::NotAdmitted(_) => "not-admitted",
            Self::NotResumed => "not-resumed",
            Self::NoPods => "no-pods",
            Self::Backoff(_) => "backoff",
            Self::NotReleased => "not-released",
            Self::PodFailed(_) => "pod-failed",
            Self::PodBlocked { .. } => "pod-blocked",
            Self::NamespaceQuota { .. } => "namespace-quota",
            Self::Reported { .. } => "reported-failure",
            Self::Refused { .. } => "refused",
            Self::NotDumped(_) => "not-in-dump",
        }
    }

    /// Whether it only says which step has not been taken, and not why.
    pub fn is_vague(&self) -> bool {
        matches!(self, Self::NoWorkload | Self::NotAdmitted(_) | Self::NotResumed | Self::NotReleased | Self::NoPods)
    }

    /// Whether it would hold whatever other jobs there are.
    pub fn is_lasting(&self) -> bool {
        self.flaw_in_setup().is_some() || matches!(self, Self::TooLarge { .. } | Self::QueueStopped(_))
    }

    /// Whether the model knows nothing of it, so that what the job does there shows nothing.
    pub fn is_outside_model(&self) -> bool {
        matches!(
            self,
            Self::PodBlocked { .. } | Self::NamespaceQuota { .. } | Self::Reported { .. } | Self::NotDumped(_)
        )
    }

    /// What is at fault, if the job waits because of how the cluster is set up and not because of what goes on in it.
    pub fn flaw_in_setup(&self) -> Option<String> {
        let named = |kind, name: &Str| Key::cluster(kind, *name).to_string();
        Some(match self {
            Self::Missing { object, .. } => object.to_string(),
            Self::InactiveCheck { check, .. } => named(Kind::AdmissionCheck, check),
            Self::CohortCycle { queue } | Self::NoFlavorSuits { queue, .. } => named(Kind::ClusterQueue, queue),
            Self::NamespaceNotSelected { namespace, .. } | Self::RequestsNotAllowed { namespace } => {
                named(Kind::Namespace, namespace)
            }
            Self::NoTopology { queue, .. } => named(Kind::ClusterQueue, queue),
            Self::NoNodes(flavors) => named(Kind::ResourceFlavor, flavors.first()?),
            Self::NoQueue => QUEUE_NAME.into(),
            Self::NotIntegrated(kind) => kind.name().into(),
            Self::IncompleteGroup { name, .. } | Self::Uncovered { resource: name, .. } => name.to_string(),
            _ => return None,
        })
    }
}

/// It goes on from "JOB never started: ".
impl fmt::Display for Cause {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Missing { object, named_by, meant } => {
                let namer = named_by.map_or("it".into(), |key| key.to_string());
                write!(f, "{namer} names the {} {:?}, which does not exist", object.kind.name(), object.name.as_str())?;
                if !["", "default"].contains(&object.namespace.as_str()) {
                    write!(f, " in the namespace {}", object.namespace)?;
                }
                meant.map_or(Ok(()), |meant| write!(f, "; did you mean {:?}?", meant.as_str()))
            }
            Self::InactiveCheck { queue, check } => {
                write!(
                    f,
                    "clusterqueue/{queue} is inactive, since no controller has made admissioncheck/{check} Active"
                )
            }
            Self::CohortCycle { queue } => write!(f, "the cohorts above clusterqueue/{queue} form a cycle"),
            Self::NamespaceNotSelected { queue: Some(queue), namespace } => {
                write!(f, "the namespaceSelector of clusterqueue/{queue} does not match the namespace {namespace}")
            }
            Self::NamespaceNotSelected { queue: None, namespace } => {
                write!(f, "it is suspended, and managedJobsNamespaceSelector does not match the namespace {namespace}")
            }
            Self::NotIntegrated(kind) => {
                write!(f, "it is suspended and names a queue, but no Kueue has the {} integration", kind.name())
            }
            Self::IncompleteGroup { name, has, needs } => {
                write!(f, "the Pod group {name} has {has} of its {needs} Pods")
            }
            Self::RequestsNotAllowed { namespace } => {
                write!(f, "its requests exceed its limits, or break a LimitRange of the namespace {namespace}")
            }
            Self::Uncovered { queue, resource } => {
                write!(f, "it asks for {resource}, which clusterqueue/{queue} does not cover")
            }
            Self::NoFlavorSuits { queue, resource, flavors } => write!(
                f,
                "its node selector, affinity or tolerations rule out each flavor of {resource} in clusterqueue/{queue}: {}",
                flavors.iter().join(", ")
            ),
            Self::NoTopology { queue, levels } => {
                write!(f, "it asks for a topology, and no flavor of clusterqueue/{queue} has one")?;
                if levels.is_empty() { Ok(()) } else { write!(f, " with {}", levels.iter().join(" and ")) }
            }
            Self::NoNodes(flavors) => {
                let flavors = flavors.iter().join(" or ");
                write!(f, "no Node is stored that has the labels of flavor {flavors} and of each level of its Topology")
            }
            Self::NoRoom { pod_set, shortages, if_empty } => {
                let state = if *if_empty {
                    "it would not fit even on empty Nodes"
                } else {
                    "its quota is free, but no domain has room"
                };
                write!(f, "{state}: the pod set {pod_set} needs {}", shortages.iter().format("; or "))
            }
            Self::NoQueue => f.write_str("Kueue manages it, but it names no queue"),
            Self::Suspended => f.write_str("it is suspended, and names no queue that would resume it"),
            Self::Foreign => f.write_str("its managedBy leaves it to a controller that is not in the cluster"),
            Self::Gated(gate) => write!(f, "it waits behind the gate {gate}"),
            Self::Deactivated => f.write_str("its Workload is deactivated"),
            Self::NotRunning(component) => write!(f, "{component} is not running"),
            Self::QueueStopped(queue) => write!(f, "{queue} is stopped or is being deleted"),
            Self::OpenChecks(checks) => {
                let checks = checks.iter().map(|(name, state)| format!("admissioncheck/{name} is {state}"));
                write!(f, "{}", checks.format(", and "))
            }
            Self::AwaitsProvisioning { request, attempt, said } => {
                write!(f, "it has quota, and waits for the autoscaler to provision {request}")?;
                if *attempt > 1 {
                    write!(f, ", its attempt number {attempt}")?;
                }
                if said.is_empty() { Ok(()) } else { write!(f, ": {said}") }
            }
            Self::TooLarge { queue, shortages } => {
                let each = |it: &Shortage| {
                    format!(
                        "{}, of which it can have {} at most",
                        it.slot.describe(it.asked),
                        it.slot.quantity(it.available)
                    )
                };
                write!(
                    f,
                    "it can never fit in clusterqueue/{queue}: it needs {}",
                    shortages.iter().map(each).format("; or ")
                )
            }
            Self::NoQuota { queue, shortages } => {
                write!(f, "it waits for quota in clusterqueue/{queue}: it needs {}", shortages.iter().format("; or "))
            }
            Self::BehindHead { queue, head, lighter } => {
                write!(f, "it would fit, but waits behind {head} in clusterqueue/{queue}, which is StrictFIFO")?;
                lighter.map_or(Ok(()), |local| write!(f, " and admits first from {local}, whose usage is lower"))
            }
            Self::AwaitsReadiness(job) => {
                write!(f, "waitForPodsReady blocks admission until the Pods of {job} are ready")
            }
            Self::NoWorkload => f.write_str("Kueue has made no Workload for it"),
            Self::NotAdmitted(said) if said.is_empty() => {
                f.write_str("no obstacle is stored, but Kueue has not admitted it")
            }
            Self::NotAdmitted(said) => {
                write!(f, "no obstacle is stored, but Kueue has not admitted it, and last said: {said}")
            }
            Self::NotResumed => f.write_str("its Workload is admitted, but Kueue has not resumed it"),
            Self::WorkloadFinished(said) => write!(f, "its Workload has finished without it: {said}"),
            Self::NoPods => f.write_str("no queue holds it back, but it has no Pod that may be scheduled"),
            Self::Backoff(until) => write!(f, "it was evicted, and is not queued again before {until}"),
            Self::NotReleased => f.write_str("it was evicted and has stopped, but Kueue has not released its quota"),
            Self::PodFailed(pod) => write!(f, "{pod} has failed, and has not been replaced yet"),
            Self::PodBlocked { pod, reason, message, blocked, pods } => {
                write!(f, "{blocked} of its {pods} Pods cannot run: {pod} is in the state {reason}")?;
                if message.is_empty() { Ok(()) } else { write!(f, ": {message}") }
            }
            Self::NamespaceQuota { quota, resource, hard, used } => {
                write!(f, "{quota} has no room for its Pods: {used} of {hard} {resource} is used")
            }
            Self::Reported { object, reason, message } => write!(f, "{object} has the Event {reason}: {message}"),
            Self::Refused { component, request, message } => {
                write!(f, "in the model {component} is refused when it tries to {request}: {message}")
            }
            Self::NotDumped(kind) => {
                write!(f, "the cause is not in the dump, which has no {}", kind.qualify(kind.plural()))
            }
        }
    }
}

impl fmt::Display for Shortage {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Self { slot, asked, available, holders, holder_count } = self;
        write!(f, "{}, of which {} is free", slot.describe(*asked), slot.quantity(*available))?;
        if !holders.is_empty() {
            let each = holders.iter().map(|(job, amount)| format!("{job} holds {}", slot.quantity(*amount)));
            write!(f, " while {}", each.format(", "))?;
        }
        match holder_count - holders.len() {
            0 => Ok(()),
            others => write!(f, " and {others} more hold the rest"),
        }
    }
}
