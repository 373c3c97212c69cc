//! Behaviours of MultiKueue, and the releases for which it and standby replicas are modelled.

use super::{Component, Release, Version};

/// From this release on, every difference in what a standby does has a row in the table.
const STANDBYS_ACCOUNTED_FROM: Version = Version::new(0, 17, 0);
/// The same for MultiKueue.
const MULTIKUEUE_ACCOUNTED_FROM: Version = Version::new(0, 19, 0);

impl Release {
    /// Whether a run with several replicas of this release can be trusted. Only Kueue's standbys do any work.
    pub fn has_modelled_standby(&self) -> bool {
        self.component != Component::Kueue || self.version >= STANDBYS_ACCOUNTED_FROM
    }

    /// Whether a run in which this release has a part in MultiKueue can be trusted.
    pub fn has_modelled_multikueue(&self) -> bool {
        self.component != Component::Kueue || self.version >= MULTIKUEUE_ACCOUNTED_FROM
    }
}

behaviours! {
    enum KueueClusters in table 11 for Kueue {
        LossCountsFromDisconnection(not "worker-lost-too-soon", "..0.17.8, 0.18.0..0.18.4", "kueue#12999", "")
            "`workerLostTimeout` counts from the admission, so a short break takes a long job from its worker.",
        OutOfSyncIsRetried(not "remote-out-of-sync-strands-job", "..0.17.8, 0.18.0..0.18.4", "kueue#13047", "")
            "A remote Workload that is finished as `OutOfSync` finishes the manager's, whose job then never ends.",
        LostOwnerIsRetried(not "remote-job-loss-strands-job", "..0.18.7, 0.19.0..0.19.3", "kueue#14997", "")
            "A remote Workload that is finished as `OwnerNotFound` finishes the manager's, whose job then never ends.",
        RemotePriorityLeftAlone("remote-priority-left-alone", "0.18.7..0.19, 0.19.3..", "kueue#14963", "")
            "A worker does not apply its own WorkloadPriorityClasses to the manager's Workloads.",
        CheckGenerationObserved("check-generation-observed", "0.18.7..0.19, 0.19.3..", "kueue#14838", "")
            "An edit of a MultiKueue AdmissionCheck always brings its condition's `observedGeneration` up to date.",
        WorkerClientSharesLimit("worker-client-shares-limit", "0.18.8..0.19, 0.19.4..", "kueue#15310", "")
            "Where a worker's client has the configured rate limit, all kinds draw on one bucket.",
        ClusterGenerationObserved("cluster-generation-observed", "0.18.10..0.19, 0.19.6..", "kueue#15962", "")
            "An edit of a MultiKueueCluster always brings its condition's `observedGeneration` up to date.",
        NewConfigRequeues("new-multikueue-config-requeues", "0.20..", "kueue#10229", "")
            "Workloads are dispatched afresh when their AdmissionCheck names another MultiKueueConfig.",
    }
}
