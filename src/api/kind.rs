//! Kinds, and the keys that name objects.

use std::{
    fmt,
    hash::{Hash, Hasher},
};

use serde::{Deserialize, Serialize};

use super::Str;

macro_rules! kinds {
    ($($number:literal $kind:ident $_types:tt $plural:literal $group:literal $scope:ident $versions:expr,)*) => {
        /// The kinds that the model reads. Any other is stored untouched, as `Other`.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
        pub enum Kind { $($kind,)* Other(Str) }

        impl Hash for Kind {
            #[inline]
            fn hash<H: Hasher>(&self, state: &mut H) {
                state.write_usize(match self { $(Self::$kind => $number,)* Self::Other(_) => OTHER_NUMBER });
                if let Self::Other(name) = self {
                    name.hash(state);
                }
            }
        }

        impl Kind {
            pub const MODELLED: &[Self] = &[$(Self::$kind,)*];

            pub fn name(self) -> &'static str {
                match self { $(Self::$kind => stringify!($kind),)* Self::Other(name) => name.as_str() }
            }

            fn named(name: &str) -> Option<Self> {
                match name { $(stringify!($kind) => Some(Self::$kind),)* _ => None }
            }

            /// The resource in request paths, such as `jobs`.
            pub fn plural(self) -> &'static str {
                match self {
                    $(Self::$kind => $plural,)*
                    Self::Other(name) => pluralise(&name.to_lowercase()).as_str(),
                }
            }

            pub fn group(self) -> &'static str {
                match self { $(Self::$kind => $group,)* Self::Other(_) => "" }
            }

            /// The API versions that it has had, newest first. A kind that is not modelled has none.
            pub fn versions(self) -> &'static [&'static str] {
                match self { $(Self::$kind => $versions,)* Self::Other(_) => &[] }
            }

            pub fn is_namespaced(self) -> bool {
                match self { $(Self::$kind => matches!(Scope::$scope, Scope::Namespaced),)* Self::Other(_) => true }
            }

            /// A dense number, below [`Kind::SLOTS`], that all other kinds share.
            pub fn slot(self) -> usize {
                #[expect(clippy::upper_case_acronyms, reason = "these are the kinds' names")]
                enum Slot { $($kind,)* OTHER }
                match self { $(Self::$kind => Slot::$kind as usize,)* Self::Other(_) => Slot::OTHER as usize }
            }
        }
    };
}

const OTHER_NUMBER: usize = 15;

enum Scope {
    Cluster,
    Namespaced,
}

const KUEUE_VERSIONS: &[&str] = &["kueue.x-k8s.io/v1beta2", "kueue.x-k8s.io/v1beta1"];
const GRADUATED_VERSIONS: &[&str] = &["kueue.x-k8s.io/v1beta2", "kueue.x-k8s.io/v1beta1", "kueue.x-k8s.io/v1alpha1"];

/// Registers the kinds that the model reads, by passing this table to another macro. A row has a number, the types of the
/// spec and the status, the status's conditions, the resource, the group, the scope and the API versions, newest first.
///
/// UIDs follow from the number, and Workloads' names from those. Saved scenarios can hold such names, so a kind keeps
/// its number wherever its row stands.
macro_rules! with_kinds {
    ($then:ident $($first:tt)?) => {
        $then! { $($first)?
            0 Namespace(Opaque, Opaque) "namespaces" "" Cluster &["v1"],
            1 PriorityClass(PrioritySpec, Opaque) "priorityclasses" "scheduling.k8s.io" Cluster &["scheduling.k8s.io/v1"],
            2 RuntimeClass(RuntimeClassSpec, Opaque) "runtimeclasses" "node.k8s.io" Cluster &["node.k8s.io/v1"],
            3 LimitRange(LimitRangeSpec, Opaque) "limitranges" "" Namespaced &["v1"],
            23 ResourceQuota(ResourceQuotaSpec, ResourceQuotaStatus) "resourcequotas" "" Namespaced &["v1"],
            16 Node(NodeSpec, NodeStatus, conditions) "nodes" "" Cluster &["v1"],
            17 Topology(TopologySpec, Opaque) "topologies" "kueue.x-k8s.io" Cluster GRADUATED_VERSIONS,
            4 ResourceFlavor(ResourceFlavorSpec, Opaque) "resourceflavors" "kueue.x-k8s.io" Cluster KUEUE_VERSIONS,
            24 ProvisioningRequestConfig(ProvisioningRequestConfigSpec, Opaque)
                "provisioningrequestconfigs" "kueue.x-k8s.io" Cluster KUEUE_VERSIONS,
            5 AdmissionCheck(AdmissionCheckSpec, AdmissionCheckStatus, conditions)
                "admissionchecks" "kueue.x-k8s.io" Cluster KUEUE_VERSIONS,
            28 MultiKueueConfig(MultiKueueConfigSpec, Opaque) "multikueueconfigs" "kueue.x-k8s.io" Cluster KUEUE_VERSIONS,
            29 MultiKueueCluster(MultiKueueClusterSpec, MultiKueueClusterStatus, conditions)
                "multikueueclusters" "kueue.x-k8s.io" Cluster KUEUE_VERSIONS,
            6 WorkloadPriorityClass(WorkloadPrioritySpec, Opaque)
                "workloadpriorityclasses" "kueue.x-k8s.io" Cluster KUEUE_VERSIONS,
            7 Cohort(CohortSpec, CohortStatus) "cohorts" "kueue.x-k8s.io" Cluster GRADUATED_VERSIONS,
            8 ClusterQueue(ClusterQueueSpec, QueueStatus, conditions)
                "clusterqueues" "kueue.x-k8s.io" Cluster KUEUE_VERSIONS,
            9 LocalQueue(LocalQueueSpec, QueueStatus, conditions) "localqueues" "kueue.x-k8s.io" Namespaced KUEUE_VERSIONS,
            22 LeaderWorkerSet(LeaderWorkerSetSpec, LeaderWorkerSetStatus, conditions)
                "leaderworkersets" "leaderworkerset.x-k8s.io" Namespaced &["leaderworkerset.x-k8s.io/v1"],
            18 Deployment(DeploymentSpec, DeploymentStatus, conditions) "deployments" "apps" Namespaced &["apps/v1"],
            19 ReplicaSet(ReplicaSetSpec, ReplicaSetStatus, conditions) "replicasets" "apps" Namespaced &["apps/v1"],
            20 StatefulSet(StatefulSetSpec, StatefulSetStatus, conditions) "statefulsets" "apps" Namespaced &["apps/v1"],
            21 ControllerRevision(RevisionSpec, Opaque) "controllerrevisions" "apps" Namespaced &["apps/v1"],
            10 JobSet(JobSetSpec, JobSetStatus, conditions)
                "jobsets" "jobset.x-k8s.io" Namespaced &["jobset.x-k8s.io/v1alpha2", "jobset.x-k8s.io/v1alpha1"],
            11 MPIJob(MPIJobSpec, MPIJobStatus, conditions) "mpijobs" "kubeflow.org" Namespaced &["kubeflow.org/v2beta1"],
            12 Job(JobSpec, JobStatus, conditions) "jobs" "batch" Namespaced &["batch/v1"],
            13 Workload(WorkloadSpec, WorkloadStatus, conditions) "workloads" "kueue.x-k8s.io" Namespaced KUEUE_VERSIONS,
            25 ProvisioningRequest(ProvisioningRequestSpec, ProvisioningRequestStatus, conditions) "provisioningrequests"
                "autoscaling.x-k8s.io" Namespaced &["autoscaling.x-k8s.io/v1", "autoscaling.x-k8s.io/v1beta1"],
            14 Pod(PodSpec, PodStatus, conditions) "pods" "" Namespaced &["v1"],
        }
    };
}
pub(super) use with_kinds;

with_kinds!(kinds);

fn pluralise(word: &str) -> Str {
    match word.strip_suffix('y') {
        Some(stem) if !stem.ends_with(['a', 'e', 'o']) => format!("{stem}ies"),
        _ if word.ends_with('s') => format!("{word}es"),
        _ => format!("{word}s"),
    }
    .into()
}

impl Kind {
    pub const SLOTS: usize = Self::MODELLED.len() + 1;

    /// The kind of a manifest or an owner reference. Another group's `Job` is not ours.
    pub fn of(api_version: &str, name: Str) -> Self {
        let group = &api_version[..api_version.bytes().rposition(|byte| byte == b'/').unwrap_or(0)];
        Self::named(&name).filter(|kind| kind.group() == group).unwrap_or(Self::Other(name))
    }

    /// Its `apiVersion` in the newest releases.
    pub fn newest_version(self) -> &'static str {
        self.versions().first().unwrap_or(&"v1")
    }

    /// Whether its status mirrors the Workloads below it.
    pub fn is_queue(self) -> bool {
        matches!(self, Self::ClusterQueue | Self::LocalQueue | Self::Cohort)
    }

    /// Whether a CustomResourceDefinition serves it, which changes some API machinery.
    pub fn is_custom(self) -> bool {
        self.group().contains('.') && !self.group().ends_with(".k8s.io")
    }

    /// A name with its group, as errors give it: `jobs.batch`, `Job.batch`, `pods`.
    pub fn qualify(self, name: &str) -> String {
        if self.group().is_empty() { name.to_owned() } else { format!("{name}.{}", self.group()) }
    }
}

/// Names an object. The namespace of a cluster-scoped one is empty.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Key {
    pub kind: Kind,
    pub namespace: Str,
    pub name: Str,
}

impl Key {
    /// Drops the namespace if the kind has none.
    pub fn new(kind: Kind, namespace: Str, name: Str) -> Self {
        Self { kind, namespace: if kind.is_namespaced() { namespace } else { Str::EMPTY }, name }
    }

    /// The key of a cluster-scoped object.
    pub fn cluster(kind: Kind, name: Str) -> Self {
        Self { kind, namespace: Str::EMPTY, name }
    }

    /// `namespace/name`, as upstream's messages give it.
    pub fn path(self) -> String {
        if self.namespace.is_empty() { self.name.to_string() } else { format!("{}/{}", self.namespace, self.name) }
    }
}

/// As scenarios write it: `job/a`, or `job/team/a` outside the default namespace.
impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let kind = self.kind.name().to_lowercase();
        match self.namespace.as_str() {
            "" | "default" => write!(f, "{kind}/{}", self.name),
            namespace => write!(f, "{kind}/{namespace}/{}", self.name),
        }
    }
}
