//! Behaviours of Kueue's topology-aware scheduling.

use super::{Release, Version};

/// From this release on, every difference in topology-aware scheduling has a row here, or a feature gate.
const ACCOUNTED_FROM: Version = Version::new(0, 19, 0);

impl Release {
    /// Whether a run of this release of Kueue with a topology can be trusted.
    pub fn has_modelled_topology(&self) -> bool {
        self.version >= ACCOUNTED_FROM
    }
}

behaviours! {
    /// Behaviours of Kueue's topology-aware scheduling.
    enum KueueTas in table 10 for Kueue {
        // Requests and objects.
        RanksAlwaysRecorded("ranks-always-recorded", "0.13.4..", "kueue#6615", "")
            "Every pod set has a `topologyRequest` that names the label with its Pods' indexes.",
        LauncherShiftsRanks("launcher-shifts-ranks", "0.14.8..0.15, 0.15.3..", "kueue#8618", "")
            "The workers of an MPIJob with `runLauncherAsWorker` get the annotation `pod-index-offset`.",
        IndexOffsetValidated("index-offset-validated", "0.18.9..0.19, 0.19.5..", "kueue#14485", "")
            "`pod-index-offset` must be a number, may not be used in a group, and cannot be changed on an MPIJob.",
        SliceSizeInSchema("slice-size-in-schema", "0.20..", "kueue#13634", "")
            "The Workload CRD itself refuses a `podSetSliceSize` below one.",
        TopologiesEditable("topologies-editable", "0.20..", "kueue#13622, kueue#13738, kueue#13910", "")
            "A flavor with a Topology can change its labels and tolerations, and a Topology of hosts its upper levels.",
        TopologyRequestsCompared("topology-requests-compared", "0.20..", "kueue#14585", "")
            "A Workload that asks for another topology than its job no longer describes it.",

        // Room.
        DomainsKeptByLevel(not "host-named-as-domain-left-out", "0.9..0.18.5, 0.19.0", "kueue#14010", "")
            "A host with the name of its domain at the highest level is given no Pods.",
        RecreatedFlavorCharged(not "recreated-flavor-forgets-room", "0.9..0.18.5, 0.19.0", "kueue#13606", "")
            "A flavor that is deleted and created again does not count the room that running Workloads hold.",
        MovedPodRecounted(not "moved-pod-not-recounted", "0.9..0.18.5, 0.19.0", "kueue#13764", "")
            "A Pod without an assignment keeps its first room when an update gives it another Node or size.",
        FinishedPodSetFreesRoom(not "finished-pod-set-keeps-room", "0.9..0.18.8, 0.19.0..0.19.4", "kueue#15219", "")
            "A pod set whose Pods have all succeeded gives back its quota, but keeps its domains.",
        CycleSharesHosts(not "shared-host-booked-twice", "0.9..0.18.8, 0.19.0..0.19.4", "kueue#14366", "")
            "Within a cycle, a flavor does not see what another flavor of the same host takes or frees.",
        LeaderPlacedWhereItFits(not "leader-crowds-out-workers", "0.9..0.18.5, 0.19.0", "kueue#13383", "")
            "A group's leader may be put where it leaves the workers too little room, or has none itself.",
        EmptyLeaderSharesFlavor(not "empty-leader-has-no-flavor", "0.9..0.18.5, 0.19.0", "kueue#12562", "")
            "A group whose leader requests nothing is never admitted.",

        // Retrying parked Workloads.
        FreedNodeWakes(not "freed-node-wakes-nothing", "0.9..0.18.5, 0.19.0", "kueue#8709", "")
            "A Workload that found no room is not tried again when a Pod without an assignment leaves.",
        NodeChangeWakesUsersOnly("node-change-wakes-users-only", "0.18.11..0.19, 0.19.7..", "kueue#16152", "")
            "A change to a Node retries the ClusterQueues that have its flavor, where it retried all.",

        // Failed Nodes.
        NodesFoundByHostname(not "node-name-taken-for-hostname", "0.9..0.18.9, 0.19.0..0.19.5", "kueue#15575", "")
            "A Node whose name differs from its hostname label is taken for failed when well, and missed when it fails.",
        ReplacementAwaitsOwnPods(not "replacement-awaits-other-pods", "0.9..0.18.8, 0.19.0..0.19.4", "kueue#15365", "")
            "A failed Node is not replaced while any Pod of the namespace runs on it.",
        UngaterAvoidsUnhealthyNodes(not "pods-sent-to-unhealthy-node", "0.9..0.18.5, 0.19.0", "kueue#14099", "")
            "New Pods are sent to a Node that waits to be replaced, and are then failed.",
        SecondPassQueuedOnce("second-pass-queued-once", "0.18.5..0.19, 0.19.1..", "kueue#13745", "")
            "A Workload that waits for its second pass is not queued again, and counts as not requeued if one fails.",
        SecondPassNotBlocked(not "replacement-blocked-on-itself", "0.9..0.18.5, 0.19.0", "kueue#13685", "")
            "With `blockAdmission`, a Workload that is not ready loses its admission when a Node of its is replaced.",
        ReplacementMatchesWholeNames(not "replacement-matches-prefix", "0.9..0.18.6, 0.19.0..0.19.2", "kueue#14292", "")
            "A host of `rack-10` can replace one of `rack-1`.",
        ReplacementClaimsRoom(not "replacement-booked-twice", "0.9..0.18.6, 0.19.0..0.19.2", "kueue#14572", "")
            "The room that replaces a failed Node can be given to another Workload in the same cycle.",
        ReplacementNeedsDomain("replacement-needs-domain", "0.20..", "kueue#16321", "")
            "A replacement fails if the required domain cannot be told from the Pods that stay.",
        ReplacementNeedsAdmission("replacement-needs-admission", "0.18.9..0.19, 0.19.5..", "kueue#15571", "")
            "A pending Workload that still lists an unhealthy Node is placed afresh, where it got no assignment.",
        SecondPassReadsAgain(not "second-pass-takes-old-copy", "0.9..0.18.9, 0.19.0..0.19.5", "kueue#15571", "")
            "A second pass acts on the Workload as it was when the wait began, even if it has been evicted since.",
    }
}
