//! Behaviours of Kueue's job reconcilers and of its job and Pod webhooks.

use super::{Release, Version};

impl Release {
    /// Whether all that sets this release's integrations of the serving kinds apart has a row here, or a feature gate.
    pub fn has_modelled_serving(&self) -> bool {
        self.version >= Version::new(0, 19, 2)
    }
}

behaviours! {
    /// Behaviours of Kueue's job reconcilers and of its job and Pod webhooks.
    enum KueueJobs in table 4 for Kueue {
        // Starting, stopping and resizing a job.
        MinParallelismCheckedOnChange(not "min-parallelism-rechecked", "0.4..0.8.2", "kueue#3152", "fixes/partial-admission-at-minimum-0.8.1")
            "The Job webhook checks the minimum parallelism on every update, so it refuses to start a Job admitted at its minimum.",
        ParallelismRestoreAllowed(not "parallelism-restore-denied", "0.8.0..0.8.2", "kueue#3153", "fixes/partial-admission-restored-0.8.1")
            "The Job webhook takes a half-stopped Job for running, so it refuses to restore a partially admitted Job's parallelism.",
        JobStopResumable(not "job-stop-not-resumable", "0.4..0.8", "kueue#2567", "")
            "Nothing marks a Job as half stopped, so after a failed write its template may never be restored.",
        ResizeRestartsJob("resize-restarts-job", "..", "", "fixes/job-scale-out-0.19.2")
            "Resizing a running job that is not elastic stops it and replaces its Workload. Without this it runs on at the old charge.",
        VariantDenyScaleOutBeyondQuota("deny-scale-out-beyond-quota", "", "kueue#658", "")
            "The job webhooks refuse to scale out a running job when its ClusterQueue lacks the quota. Proposed, never shipped.",
        PodSetLabelAlways("podset-label-always", "0.12..", "kueue#5215", "fixes/job-scale-out-0.14.1")
            "Every start adds the pod set's name to the template's labels, with or without topology-aware scheduling.",
        GatesRestored("scheduling-gates-restored", "0.9..", "kueue#3262", "")
            "A stop restores the template's scheduling gates too.",
        TolerationsComparedByValue("tolerations-compared-by-value", "0.16.9..0.17, 0.17.4..", "kueue#11147", "")
            "A start leaves out a toleration that the template already has in another spelling or with other seconds.",
        PodsReadyErrorRetried("pods-ready-error-retried", "0.15..", "kueue#7364", "")
            "A failed write of `PodsReady` is retried, not just logged.",
        PodsReadyCountsUncounted("pods-ready-counts-uncounted", "0.11..", "kueue#4294", "")
            "A Job's succeeded Pods count as ready before the Job controller has counted them.",
        JobStatusAppliesLocked("job-status-applies-locked", "0.16..", "kueue#8125", "kueue/pod-group-evicted-0.19.2")
            "The writes of `PodsReady`, reclaimable Pods and `WaitingForReplacementPods` carry the resource version.",
        ReclaimableByIndex("reclaimable-by-index", "0.17.8..0.18, 0.18.4..", "kueue#13178", "")
            "An Indexed Job's reclaimable Pods follow its completed indexes within `completions`, not `succeeded`.",
        ReclaimableFailedIndexes("reclaimable-failed-indexes", "0.18.5..0.19, 0.19.1..", "kueue#13717", "")
            "An index that has failed for good frees its quota too.",
        ReclaimableCapped("reclaimable-capped", "0.17.7..0.18, 0.18.3..", "kueue#12766", "")
            "No more Pods are reported reclaimable than the pod set has.",
        ReclaimableWithinPodCount(not "reclaimable-frees-running-pods", "..0.18.10, 0.19.0..0.19.6", "kueue#16111", "")
            "A Job whose parallelism exceeds its completions reports running Pods as reclaimable.",
        PodSetCountErrorOrdered(not "pod-set-count-error-swapped", "..0.18.5, 0.19.0..0.19.1", "kueue#13671", "")
            "The message for a wrong number of pod sets gives the two numbers the wrong way round.",

        // Keeping one Workload.
        UpdateKeepsActive(not "update-reactivates", "0.6..0.14.8, 0.15.0..0.15.3", "kueue#8424", "")
            "Updating a waiting job's Workload in place resets `spec.active` to true.",
        CreateRetriedWithBackoff(not "create-retried-at-once", "0.14..0.17.7, 0.18.0..0.18.3", "kueue#6721", "")
            "When creating a Workload answers AlreadyExists, the job is reconciled again with no backoff.",
        DeletingWorkloadLeftAlone("deleting-workload-left-alone", "0.16.9..0.17, 0.17.4..", "kueue#11181", "")
            "A surplus Workload that is already being deleted only loses its finalizer.",
        JobFinishesOrphans("job-reconciler-finishes-orphans", "0.16.9..0.17, 0.17.4..", "kueue#11296", "kueue/delete-job-0.19.2")
            "Under `FinishOrphanedWorkloads`, the job reconciler finishes the Workloads of a job that is gone, and matches owners by UID.",
        InitContainersSanitized("init-containers-sanitized", "0.15.5..0.16, 0.16.2..", "kueue#9118", "")
            "Repeated environment variables are dropped from a pod set's init containers too.",
        EquivalenceCoversPodResources("equivalence-covers-pod-resources", "0.18.7..0.19, 0.19.3..", "kueue#14436", "")
            "A Workload describes its job only if their Pods' own resources and resource claims are equal too.",
        OnlyControlledWorkloadsMatched(not "uncontrolled-workload-breaks-job", "..0.18.9, 0.19.0..0.19.5", "kueue#13573", "")
            "A Workload that a job owns and does not control is deleted, or crashes each reconcile of the job if nothing controls it.",
        WorkloadsOutliveDeletingJob("workloads-outlive-deleting-job", "0.18.9..0.19, 0.19.5..", "kueue#12849", "")
            "A job's Workloads are finished as orphans only when the job is gone, and not while it is being deleted.",
        QueueLabelOnly(not "queue-name-annotation", "..0.15", "kueue#7271", "")
            "A job's queue name is also read from an annotation.",
        MissingPrebuiltRetried("missing-prebuilt-retried", "0.9..", "kueue#3255", "kueue/prebuilt-workload-0.19.2")
            "A job whose prebuilt Workload is missing is retried with backoff.",
        PrebuiltMpiJob("prebuilt-mpijob", "0.9..", "kueue#2880", "")
            "An MPIJob may name a prebuilt Workload.",
        PrebuiltPods("prebuilt-pods", "0.11..", "kueue#4034", "")
            "A Pod or a Pod group may name a prebuilt Workload.",
        PrebuiltMutableWhileSuspended("prebuilt-mutable-while-suspended", "0.11..", "kueue#4326", "kueue/job-webhook-0.19.2")
            "A suspended job's prebuilt Workload name may change.",

        // Priority.
        PodPriorityLeftAlone(not "empty-update-churn", "0.12.0..0.13.7, 0.14.0..0.14.2", "kueue#7299", "fixes/pod-priority-churn-0.14.1")
            "A waiting job whose priority comes from a Pod PriorityClass has its Workload rewritten, unchanged, on every reconcile.",
        PriorityLabelMutable("priority-label-mutable", "0.12..", "kueue#5197", "kueue/priority-label-0.14.1")
            "The priority class label may change while the job is suspended, and the Workload follows it.",
        PriorityLabelNotRemovable("priority-label-not-removable", "0.12..", "kueue#5241", "kueue/priority-label-0.14.1")
            "The priority class label may not be removed.",
        AddedLabelFollowed(not "added-label-ignored", "0.13.7..0.14, 0.14.2..0.15.3", "kueue#8480", "")
            "A priority class label added to a job whose Workload has no class is accepted, but never reaches the Workload.",
        PriorityMutableRunning("priority-mutable-running", "0.15..", "kueue#7289", "kueue/priority-label-0.19.2")
            "One priority class may replace another while the job runs, and only the Workload's priority is rewritten.",
        PriorityRefusalsExplained("priority-refusals-explained", "0.15.2..", "kueue#8334", "kueue/priority-label-0.19.2")
            "Refusing to add or remove a priority class has texts of its own, in place of `field is immutable`.",
        PriorityReachesSlices("priority-reaches-slices", "0.18.5..0.19, 0.19.1..", "kueue#13871", "")
            "A changed priority class reaches an elastic Job's slices, and skips a reserved Workload that has no class.",
        ReservedPriorityRefKept(not "reserved-priority-rewrite-refused", "..0.18.7, 0.19.0..0.19.3", "kueue#14565", "")
            "Kueue keeps sending a change of priority class that the API server refuses for a Workload with quota.",
        DefaultPriorityRespectsSelector("default-priority-respects-selector", "0.18.10..0.19, 0.19.6..", "kueue#15851", "")
            "A job gets the default WorkloadPriorityClass only in a namespace that `managedJobsNamespaceSelector` matches.",

        // Which jobs are Kueue's.
        TopmostAncestor("topmost-ancestor", "0.11.4..", "kueue#4824", "")
            "A job or Pod is a child only if some ancestor is managed by Kueue, not whenever its owner's kind is integrated.",
        AncestorUidChecked("ancestor-uid-checked", "0.18.6..0.19, 0.19.2..", "kueue#14658", "")
            "The search for an ancestor stops at an owner whose UID is not the one referenced.",
        ChildFollowsLatestWorkload("child-follows-latest-workload", "0.15.4..0.16, 0.16.1..", "kueue#8341", "")
            "A child job may run by its ancestor's latest unfinished Workload, found by name, not by the first found by UID.",
        DefaultQueueNotRemovable("default-queue-not-removable", "0.11.6..0.12, 0.12.2..", "kueue#5451", "")
            "A job's queue name may not be removed in a namespace that has a LocalQueue named `default`.",
        DefaultQueueRespectsSelector("default-queue-respects-selector", "0.18.5..0.19, 0.19.1..", "kueue#13887", "")
            "A job gets the default LocalQueue only in a namespace that `managedJobsNamespaceSelector` matches.",

        // The job webhooks.
        WebhookKeepsUnknownFields(not "webhook-drops-unknown-fields", "..0.8.2", "kueue#3132", "kueue/skew-unknown-field-0.8.1")
            "The mutating webhooks remove every field that the types Kueue was built with lack.",
        DisabledJobWebhookInert(not "job-webhook-runs-unconfigured", "0.9..0.17.1", "kueue#10315", "")
            "Without the framework `batch/job` the Job webhooks still run, and crash on each new Job if LocalQueueDefaulting is on.",
        MinParallelismFitsInt32("min-parallelism-fits-int32", "0.18.10..0.19, 0.19.6..", "kueue#15499", "")
            "A minimum parallelism beyond 32 bits is refused, where it wrapped around.",
        EqualCompletionsRefusalSpelt(not "equal-completions-typo", "..0.18.5, 0.19.0..0.19.1", "kueue#14025", "kueue/job-webhook-0.8.1")
            "The refusal of unequal completions reads `is annotation is true`.",

        // The Kubernetes types that Kueue is built with.
        Types131("kubernetes-1-31-types", "0.9..", "", "")
            "Kueue knows the Pod fields that Kubernetes 1.31 added, so its Workloads and its updates keep them.",
        Types132("kubernetes-1-32-types", "0.11..", "", "")
            "Kueue knows the Pod fields that Kubernetes 1.32 added, so its Workloads and its updates keep them.",
        Types133("kubernetes-1-33-types", "0.13..", "", "")
            "Kueue knows the Pod fields that Kubernetes 1.33 added, so its Workloads and its updates keep them.",
        Types134("kubernetes-1-34-types", "0.14..", "", "")
            "Kueue knows the Pod fields that Kubernetes 1.34 added, so its Workloads and its updates keep them.",
        Types135("kubernetes-1-35-types", "0.16..", "", "")
            "Kueue knows the Pod fields that Kubernetes 1.35 added, so its Workloads and its updates keep them.",
        Types136("kubernetes-1-36-types", "0.18..", "", "")
            "Kueue knows the Pod fields that Kubernetes 1.36 added, so its Workloads and its updates keep them.",

        // Elastic Jobs.
        SlicesMarkedElastic("slices-marked-elastic", "0.14..", "kueue#6445", "kueue/elastic-scale-0.19.2")
            "A slice carries the `elastic-job` annotation, which a job may not gain or lose.",
        ElasticUseValidated("elastic-use-validated", "0.18..", "kueue#11300", "")
            "The webhooks refuse `elastic-job` on a kind that cannot be elastic, and beside partial admission.",
        SliceChainNamed("slice-chain-named", "0.15.4..", "kueue#8768", "kueue/elastic-scale-0.19.2")
            "Slices and their Pods carry the name of the job's first slice.",
        SliceNameOnlyIfElastic(not "slice-name-on-every-job", "0.15.4..0.16.9, 0.17.0..0.17.4", "kueue#11620", "")
            "While the elastic gate is on, every started job gets the slice name annotation.",
        StaleSliceAnnotationsOverwritten("stale-slice-annotations-overwritten", "0.17.8..0.18, 0.18.4..", "kueue#12994", "")
            "A start overwrites an earlier slice's annotations, where it used to fail for good.",
        ReplacedSliceListed(not "replaced-slice-hidden", "0.13.0..0.13.1", "kueue#6221", "")
            "A slice that another names as replaced is passed over, even while it is unfinished.",
        PastEvictionIgnored(not "once-evicted-slice-finished", "0.14..0.16", "kueue#8456", "")
            "Of two slices, the older is finished if it has ever been evicted.",
        AdmittedSliceFinishesOld("admitted-slice-finishes-old", "0.16..", "kueue#8456", "")
            "Of two slices, the job reconciler finishes the older if it is evicted or its replacement has quota.",
        SlicesNormalised("slices-normalised", "0.16.9..0.17, 0.17.4..", "kueue#11327", "kueue/elastic-scale-0.19.2")
            "Any number of unfinished slices is cut down to the latest with quota and its pending replacement.",
        SlicesOrderedByUid("slices-ordered-by-uid", "0.17.7..0.18, 0.18.3..", "kueue#12931", "")
            "Slices of one second are ordered by UID, and one whose replacement has quota is never kept.",
        ReplacedSliceReason("replaced-slice-reason", "0.18.5..0.19, 0.19.1..", "kueue#13575", "kueue/elastic-scale-0.19.2")
            "The job reconciler finishes a replaced slice as `WorkloadSliceReplaced`, not `OutOfSync`.",
        EvictedSliceNotActive("evicted-slice-not-active", "0.18.5..0.19, 0.19.1..", "kueue#13923", "")
            "An evicted slice that still holds quota is not taken for the job's active one.",
        MissingPriorityClassEvent("missing-priority-class-event", "0.20..", "kueue#13775", "")
            "A job whose WorkloadPriorityClass does not exist gets an Event that says so.",
        EvictedSliceKeepsQuota("evicted-slice-keeps-quota", "0.18.9..0.19, 0.19.5..", "kueue#15661", "")
            "An evicted slice stops its job and keeps its quota until the Pods are gone, even if a replacement is pending.",
        ElasticUngater("elastic-ungater", "0.16.6..0.17, 0.17.1..", "kueue#10272", "kueue/elastic-scale-0.19.2")
            "A controller of its own ungates an elastic Job's Pods, in place of the job reconciler.",
        UngatingCapped("ungating-capped", "0.17.7..0.18, 0.18.3..", "kueue#12045", "kueue/elastic-beyond-quota-0.19.2")
            "No more Pods are ungated than the latest slice with quota counts.",
        EndedPodsFreeRoom(not "ended-pods-keep-others-gated", "0.17.7, 0.18.3", "kueue#13126", "")
            "Pods that have ended still count against their slice's size, so their replacements stay gated.",
        UngatingFollowsAdmittedSlice("ungating-follows-admitted-slice", "0.18.5..0.19, 0.19.1..", "kueue#14139", "kueue/elastic-beyond-quota-0.19.2")
            "Pods are ungated only under an admitted, unevicted slice, which is found through the job.",
        UngatingAddsCheckSelectors("ungating-adds-check-selectors", "0.18.5..0.19, 0.19.1..", "kueue#14210", "")
            "A Pod that is ungated also gets the node selectors that its slice's admission checks chose.",

        // Pods and Pod groups.
        PodFinalizerPatchStrict(not "pod-finalizer-patch-drops-others", "..0.15.4, 0.16.0..0.16.1", "kueue#3912", "")
            "Kueue removes its Pod finalizer with no resource version, so the patch replaces the list with a stale one.",
        PodFinalizerPatchGated("pod-finalizer-patch-gated", "0.15.4..0.16, 0.16.1..", "kueue#3912", "")
            "Turning `RemoveFinalizersWithStrictPatch` off brings back the patch with no resource version.",
        PodsReadyNeedsWholeGroup(not "podsready-on-incomplete-group", "..0.16.9, 0.17.0..0.17.4", "kueue#11654", "kueue/pod-group-ready-while-incomplete-0.14.1")
            "A Pod group is ready once the members that exist are ready, however many are missing.",
        FastAdmission("pod-group-fast-admission", "0.9..", "kueue#3189", "kueue/pod-group-ready-while-incomplete-0.14.1")
            "A group with the fast admission annotation gets its Workload from its first Pod.",
        FastGroupNeedsOnePod("fast-group-needs-one-pod", "0.17.7..0.18, 0.18.3..", "kueue#12768", "kueue/pod-group-ready-while-incomplete-0.19.2")
            "Fast admission needs the value `true`, and such a group waits for replacements only when it has no Pod.",
        ServingGroups("serving-pod-groups", "0.10..", "kueue#3684", "")
            "A serving group's succeeded Pods free no quota.",
        ServingGroupNeverFinishes("serving-group-never-finishes", "0.11.4..", "kueue#4790", "")
            "A serving group's Workload does not finish with its Pods.",
        ServingGroupKeepsQueue("serving-group-keeps-queue", "0.16.8..0.17, 0.17.3..", "kueue#11191", "")
            "A serving group's Workload does not follow the queue name of its Pods.",
        EvictedServingPodsFinalized("evicted-serving-pods-finalized", "0.18.7..0.19, 0.19.3..", "kueue#14632", "")
            "An evicted serving group's Pod loses Kueue's finalizer once it has ended, and no longer counts as a member.",
        PodSuspendedByParent("pod-suspended-by-parent", "0.10..", "kueue#3815", "")
            "A Pod with the `pod-suspending-parent` annotation is gated whatever its labels and owners.",
        PodIndexChecked("pod-index-checked", "0.10..", "kueue#3717", "")
            "A group gets no Workload while its first Pod's index label is not below the total count.",
        PodsGatedForTopology("pods-gated-for-topology", "0.11..", "kueue#4591", "kueue/single-pod-0.19.2")
            "With topology-aware scheduling on, every managed Pod has the topology gate until it starts.",
        PodMayJoinGroup("pod-may-join-group", "0.11..", "kueue#3515", "")
            "A Pod without a group name may be given one.",
        RoleHashOnEveryPod("role-hash-on-every-pod", "0.12.7..0.13, 0.13.2..", "kueue#6286", "")
            "Every managed Pod gets a role hash, not only the members of a group.",
        RoleHashCoversPodResources("role-hash-covers-pod-resources", "0.17.7..0.18, 0.18.3..", "kueue#12334", "")
            "A Pod's own requests are part of its role.",
        StuckPodNotActive("stuck-pod-not-active", "0.12.10..0.13, 0.13.5..", "kueue#6872", "")
            "A member that is still running long after its grace period no longer holds its group's quota.",
        WorkloadDeletionWakesPods("workload-deletion-wakes-pods", "0.12.10..0.13, 0.13.5..", "kueue#7028", "")
            "The Pod reconciler runs when a Workload is removed, so the Workload is created again.",
        MissingPodNotDeleted("missing-pod-not-deleted", "0.18..", "kueue#10297", "")
            "A stop sends no delete for a Pod that its status write did not find.",
        RestoreNeedsSameRoles("restore-needs-same-roles", "0.17.8..0.18, 0.18.4..", "kueue#13104", "")
            "A stop restores nothing in an MPIJob that has gained or lost a role since its Workload was made.",

        // Deployments, StatefulSets and LeaderWorkerSets.
        PodIntegrationImplied("pod-integration-implied", "0.15..", "kueue#6736", "")
            "Listing the integration of a serving kind turns on the one for Pods, but only for that kind's Pods.",
        ResumedStatefulSetResized(not "statefulset-keeps-old-count", "..0.18.8, 0.19.0..0.19.4", "kueue#15279", "serving/statefulset-scales-0.19.2")
            "A StatefulSet that is scaled to zero and then to another size gets back a Workload of its old size.",
        EmptyGroupKeepsWorkload(not "empty-group-keeps-quota", "..0.18.10, 0.19.0..0.19.6", "kueue#14578", "")
            "A group with no Pods is taken for gone although its owner lives, so its Workload keeps its quota when evicted.",
        OnlyGatedPodsRelabelled(not "statefulset-relabels-ungated-pods", "..0.18.11, 0.19.0..0.19.7", "kueue#16270", "")
            "A StatefulSet's new queue name is written to its ungated Pods too, which Kueue's own webhook refuses.",
        RolloutAwaitsAdmission(not "rollout-ungates-old-pods", "..0.18.11, 0.19.0..0.19.7", "kueue#16329", "")
            "During a rolling update, Pods of the old revision are ungated whether or not their Workload is admitted.",
        PercentSurgeRead(not "percent-surge-read-as-zero", "..0.18.11, 0.19.0..0.19.7", "kueue#14405", "")
            "A LeaderWorkerSet's `maxSurge` in percent is read as none, so its surge groups get no Workloads.",
        StatefulSetTopologyValidated("statefulset-topology-validated", "0.18.10..0.19, 0.19.6..", "kueue#15857, kueue#16039", "")
            "The StatefulSet webhook checks the topology annotations of the template.",
        ParentRemovesBothGates("parent-removes-both-gates", "0.20..", "kueue#13316", "")
            "A StatefulSet's or LeaderWorkerSet's reconciler that ungates a Pod removes its topology gate in the same patch.",
        StatefulSetLabelsOwnPods("statefulset-labels-own-pods", "0.20..", "", "")
            "The StatefulSet reconciler puts Pods into their group, a second later, and ungates those of a deleted set.",
    }
}
