//! Behaviours of Kueue's API, queues, cache and scheduler.

use super::{Release, Version};

/// From this release on, the differences in the provisioning controller are all in the table.
const PROVISIONING_ACCOUNTED_FROM: Version = Version::new(0, 12, 0);
/// The same for admission fair sharing.
const FAIR_ADMISSION_ACCOUNTED_FROM: Version = Version::new(0, 17, 0);

impl Release {
    pub fn has_modelled_provisioning(&self) -> bool {
        self.version >= PROVISIONING_ACCOUNTED_FROM
    }

    pub fn has_modelled_fair_admission(&self) -> bool {
        self.version >= FAIR_ADMISSION_ACCOUNTED_FROM
    }
}

behaviours! {
    /// Behaviours of Kueue's API, queues, cache and scheduler.
    enum KueueCore in table 3 for Kueue {
        CohortObjects("cohort-objects", "0.9..", "kueue#2693", "scheduler/cohort-tree-0.19.2")
            "Cohorts can be objects, with quota and a parent of their own.",
        CohortGraduated(not "cohort-v1alpha1", "0.9..0.13", "kueue#5595", "")
            "The Cohort API is v1alpha1, which spells `parentName` as `parent`.",
        V1Beta2Storage("v1beta2-storage", "0.16..", "kueue#8020", "fixes/job-scale-out-0.19.2")
            "Objects are stored, patched and shown as v1beta2 rather than v1beta1.",

        // The process.
        PriorityWorkQueues("priority-work-queues", "0.17..", "", "")
            "Controllers use controller-runtime's priority queue, in which adding a key cancels its timer.",
        WorkersAwaitHandlers("workers-await-handlers", "0.17..", "", "")
            "A controller's workers start only when its handlers have been through their first lists.",
        RelistReportsDeletionsFirst("relist-reports-deletions-first", "0.13..", "", "")
            "A relist tells the handlers of deletions before anything else.",
        NegativeQpsUnlimited("negative-qps-unlimited", "0.12.6..0.13, 0.13.1..", "", "")
            "A negative `clientConnection.qps` lifts the limit, where it let no request through after the burst.",
        VariantClientLimitPerKind("client-limit-per-kind", "", "", "")
            "The client's rate limit applies to each kind apart, as in the manager that upstream's benchmark runs.",

        // Status writes to Workloads.
        ChecksResetOnEviction("checks-reset-on-eviction", "0.8.3..", "kueue#3323", "kueue/checks-retry-and-reject-0.19.2")
            "An eviction sets admission checks back to Pending.",
        ExecutionTimeAccumulated("execution-time-accumulated", "0.9..", "kueue#3200", "")
            "A Workload records how long it has been admitted, and can have a maximum execution time.",
        EvictionsCounted("evictions-counted", "0.12..", "kueue#5259", "kueue/preempt-and-resume-0.19.2")
            "Evictions are counted in `status.schedulingStats`.",
        FinishedByAdmissionManager("finished-by-admission-manager", "0.15..", "kueue#7582", "")
            "`Finished` is written with the admission fields and a resource version, so a stale write of those can erase it.",
        FinishingKeepsReservation(not "finishing-releases-reservation", "0.15.0..0.15.3", "kueue#7724", "")
            "A finished Workload loses its admission, `QuotaReserved` and `Admitted`.",
        AdmissionWriteCarriesPodsReady("admission-write-carries-pods-ready", "0.18..", "", "")
            "A write of the admission fields also puts back the `PodsReady` condition that its author saw.",
        LoosePendingWrite("loose-pending-write", "0.14.5..", "kueue#7246", "scheduler/queueing-strategy-0.19.2")
            "The scheduler's pending status write carries no resource version.",
        LooseEvictionWrite("loose-eviction-write", "0.14.7..0.15, 0.15.2..", "kueue#7933", "")
            "The write that preempts a Workload carries no resource version.",
        RequestsComparedByValue(not "pending-status-always-patched", "0.9.0..0.10.6, 0.11.0..0.11.5", "kueue#5110", "")
            "Quantities in `status.resourceRequests` are compared by form, so every failed attempt sends a patch.",
        QuantitiesCanonical(not "admission-quantity-rewritten", "..0.13.9, 0.14.0..0.14.4", "kueue#7430", "")
            "A status update respells a decimal memory usage and so comes to own it, after which the admission cannot be cleared.",

        // Requests.
        PartialAdmissionChargedAsAdmitted(not "partial-admission-overcharged", "0.4..0.8.2", "kueue#3118", "kueue/partial-charge-0.8.1")
            "A partially admitted Workload is charged for its full size.",
        ReclaimablePodsGated("reclaimable-pods-gated", "0.13.9..0.14, 0.14.4..", "", "")
            "Reclaimable Pods lower a Workload's charge only while the gate ReclaimablePods is on.",
        PodLevelRequests("pod-level-requests", "0.11..", "", "")
            "A Pod's own `resources.requests` replace those of its containers.",
        PodLevelLimitsDefaulted("pod-level-limits-defaulted", "0.17.7..0.18, 0.18.3..", "kueue#12334", "")
            "A Pod's own `resources` get LimitRange defaults, and its limits stand in for missing requests.",
        PodRequestsCoverContainers("pod-requests-cover-containers", "0.18.10..0.19, 0.19.6..", "kueue#16047", "")
            "A Pod's own requests count for no less than those of its containers together.",
        LimitsBeforeLimitRange(not "limit-range-default-beats-limit", "..0.18.7, 0.19.0..0.19.3", "kueue#15023", "")
            "A container with only a limit is charged the LimitRange's default request, though its Pod requests the limit.",
        TransformationsExact(not "transformation-rounds-input", "..0.17.7, 0.18.0..0.18.3", "kueue#12953", "")
            "A request is rounded up to whole units before it is transformed.",
        RetainedInputUntouched(not "transformation-alters-retained-input", "..0.18.5, 0.19.0..0.19.1", "kueue#13986", "")
            "`multiplyBy` scales a retained input too, and a negative output lowers what is retained.",
        ExcludedInputTransformed("excluded-input-transformed", "0.18.10..0.19, 0.19.6..", "kueue#16041", "")
            "A resource that is excluded from quota is still the input of its transformation.",
        ExcludedMultiplierApplied("excluded-multiplier-applied", "0.20..", "kueue#15954", "")
            "A resource that is excluded from quota still multiplies a transformation.",
        MillicoresSaturate(not "millicores-overflow", "..0.18", "kueue#11139", "")
            "A CPU request of more than 2^63 millicores wraps around.",
        PodSetTotalsSaturate(not "pod-set-total-overflows", "..0.18", "kueue#11182", "")
            "A Pod's request times the count of Pods wraps around past 2^63.",
        PodSetSumsSaturate(not "pod-set-sum-overflows", "..0.16.8, 0.17.0..0.17.3", "kueue#11137", "")
            "The sum of two pod sets' requests wraps around past 2^63, and then fits any quota.",
        LargeQuantitiesSaturate(not "large-quantity-overflows", "..0.18.5, 0.19.0..0.19.1", "kueue#14042", "")
            "A transformed amount of more than 2^63 units wraps around.",

        // The Workload controller.
        NoUngatedOwnerCheck(not "workload-finished-owner-unseen", "0.16.6..0.16.8, 0.17.1..0.17.3", "kueue#11296", "")
            "The Workload controller finishes a Workload whose owner is not in its metadata-only cache.",
        NoGatedOwnerCheck(not "owner-check-behind-gate", "0.16.8..0.16.9, 0.17.3..0.17.4", "kueue#11296", "")
            "`workload-finished-owner-unseen` applies if the gate FinishOrphanedWorkloads is turned on.",
        OwnerlessWorkloadFinished("ownerless-workload-finished", "0.16.9..0.17, 0.17.4..", "kueue#11596", "")
            "A job's Workload that has lost its owner references is finished, and retention drops the finalizer before it deletes.",
        DeactivationReason("deactivation-reason", "0.10..", "kueue#3593", "kueue/deactivate-0.19.2")
            "The reason `InactiveWorkload` is spelt `Deactivated`, and a cause follows it after `DueTo`.",
        OldDeactivationReasonIgnored(not "old-deactivation-reason-read", "0.10..0.12", "kueue#3593", "")
            "A Workload that an older release evicted as `InactiveWorkload` can still be reactivated.",
        ReactivatedAfterAnyCause(not "reactivation-ignored-after-cause", "..0.18.7, 0.19.0..0.19.3", "kueue#14874", "")
            "A Workload that Kueue itself deactivated is not requeued when it is reactivated.",
        RejectionReachesEvicted(not "rejection-ignored-once-evicted", "..0.18.7, 0.19.0..0.19.3", "kueue#14309", "")
            "A check that rejects a Workload during its eviction does not deactivate it, and a spent execution time undoes a reactivation.",
        DeactivationByPatch("deactivation-by-patch", "0.18.8..0.19, 0.19.4..", "kueue#15095", "")
            "Kueue sets a Workload's spec.active to false by a patch, and not by an update.",
        BackoffRequeueAdjusted(not "backoff-requeue-drops-defaults", "..0.18.8, 0.19.0..0.19.4", "kueue#15096", "")
            "A Workload that is queued at the end of its backoff lacks the requests that limits, LimitRanges and overhead give.",
        LimitRangeEditWakes("limit-range-edit-wakes", "0.18.7..0.19, 0.19.3..", "kueue#14967", "")
            "Any change to a LimitRange's limits retries the ClusterQueues in which Workloads of its namespace wait.",
        PriorityClassSyncedInParallel("priority-class-synced-in-parallel", "0.18.7..0.19, 0.19.3..", "kueue#14737", "")
            "The Workloads of a changed WorkloadPriorityClass are updated several at a time.",
        RejectionTargetsDeactivation("rejection-targets-deactivation", "0.9.1..", "kueue#3350", "kueue/checks-retry-and-reject-0.19.2")
            "A rejected check sets `DeactivationTarget` instead of `spec.active`.",
        CheckEvictionBacksOff("check-eviction-backs-off", "0.9..", "kueue#3375", "kueue/checks-retry-and-reject-0.19.2")
            "A Workload evicted by a check is requeued after its backoff, and queues by the time of that eviction.",
        CheckMessagesNamed("check-messages-named", "0.18..", "kueue#10623", "kueue/checks-retry-and-reject-0.19.2")
            "An eviction by admission checks names them and quotes their messages.",
        DelayedCheckRetries("delayed-check-retries", "0.15..", "kueue#7620", "")
            "A check can ask for a delay, and the reconciler rather than a timer queues a Workload when `requeueAt` is due.",
        CommonChecksApplyEarly("common-checks-apply-early", "0.16.6..0.17, 0.17.1..", "kueue#9359", "")
            "A pending Workload gets the checks that cover every flavor even when others do not.",
        PodsReadyRecovery("pods-ready-recovery", "0.11..", "kueue#4301", "kueue/pods-ready-recovery-0.19.2")
            "A Workload that was ready and no longer is has `recoveryTimeout` rather than `timeout`.",
        LocalQueueEvictionEvent("local-queue-eviction-event", "0.11.9..0.12, 0.12.5..", "", "kueue/stop-policies-0.19.2")
            "An eviction by a stopped LocalQueue emits an Event.",
        AdmittedSyncContinues("admitted-sync-continues", "0.18.5..", "kueue#12510", "")
            "A reconcile goes on after it has written `Admitted`.",
        PriorityChangeWakes("priority-change-wakes", "0.15..", "kueue#7289", "")
            "Changing the priority of a Workload that holds quota retries the parked ones.",
        PriorityClassValueSynced("priority-class-value-synced", "0.15.3..", "kueue#8442", "")
            "A changed WorkloadPriorityClass value is copied to the Workloads that use it.",

        // Queues and the cache.
        RequeueNoticedWhileInFlight(not "requeue-missed-while-in-flight", "..0.3", "kueue#427", "")
            "Quota freed while the scheduler examines a head does not stop that head from being parked.",
        FinishedWorkloadNotCharged(not "finished-workload-recharged-on-restart", "..0.5.3", "kueue#1689", "")
            "A ClusterQueue that is added to memory is charged for its finished Workloads.",
        StickyPreemptor(not "nofit-head-preemption-loop", "..0.13.6, 0.14.0..0.14.1", "kueue#7157", "")
            "A preemptor does not keep its place at the head of a BestEffortFIFO queue while its victims stop.",
        RollbackNotifiesQueues(not "clusterqueue-finalizer-after-failed-admission", "..0.16.7, 0.17.0..0.17.2", "kueue#10821", "")
            "Rolling back a failed admission reconciles no queue, so a deleted ClusterQueue keeps its finalizer.",
        InactiveWorkloadNotQueued(not "inactive-workload-queued", "..0.11.7, 0.12.0..0.12.3", "", "")
            "A Workload that is inactive when Kueue first sees it, or its LocalQueue, is queued.",
        InactiveWorkloadNotCharged(not "inactive-workload-charged", "..0.15.4, 0.16.0..0.16.1", "kueue#8919", "")
            "A Workload that is inactive and holds quota when Kueue first sees it is charged.",
        HeldWorkloadNotQueued("held-workload-not-queued", "0.17.7..0.18, 0.18.3..", "kueue#12233", "kueue/pod-group-evicted-0.19.2")
            "A Workload that is on hold or waits for replacement Pods is not queued.",
        StandbyForgetsDeletedWorkloads(not "standby-keeps-deleted-workloads", "0.17.0..0.17.1", "kueue#10518", "")
            "A standby replica goes on charging for deleted Workloads, so their quota is lost after a failover.",
        DeletionAlwaysWakes("deletion-always-wakes", "0.14.8..0.15, 0.15.3..", "", "")
            "Deleting any Workload, and not only one with a reservation, drops it from the cache and retries the parked ones.",
        BatchedRequeue("batched-requeue", "0.15.5..0.16, 0.16.2..", "kueue#9232", "scheduler/quota-raised-and-lowered-0.19.2")
            "Parked Workloads are retried a second after the cause, once for each cohort tree.",
        InFlightHeadKeptOut("in-flight-head-kept-out", "0.15.6..0.16, 0.16.3..", "kueue#9598, kueue#9661", "")
            "An update does not put the head under examination back in the heap. A later one retries it if its spec has changed.",
        RequeueAdjustsResources("requeue-adjusts-resources", "0.15.7..0.16, 0.16.4..", "kueue#9894", "scheduler/effective-requests-0.19.2")
            "A requeued head gets its LimitRange and RuntimeClass defaults again.",
        RequeueChecksAdmissible("requeue-checks-admissible", "0.16.8..0.17, 0.17.3..", "kueue#11014", "")
            "A head that has meanwhile finished or been deactivated is not requeued.",
        RequeueRecomputesRequests("requeue-recomputes-requests", "0.18.5..", "", "")
            "A requeued head has the requests of its newest spec.",
        ShapeParkedOnlyForQuota("shape-parked-only-for-quota", "0.15.6..0.15.7, 0.16.3..0.16.4, 0.18..", "", "")
            "Only a head that lacks quota, and not one that is invalid, parks the Workloads of its shape.",
        FlavorEditWakes("flavor-edit-wakes", "0.18.5..0.19, 0.19.1..", "kueue#13790", "")
            "Editing a ResourceFlavor's labels, taints or tolerations retries the parked Workloads.",
        InactiveQueueLends("inactive-queue-lends", "0.9..", "", "")
            "The quota and usage of an inactive ClusterQueue count in its cohort.",
        QueueDeletionRecomputesCohort(not "deleted-queue-still-lends", "0.9..0.11.9, 0.12.0..0.12.5", "kueue#5985", "")
            "A cohort keeps a deleted ClusterQueue's quota until something else in its tree changes.",
        CohortDeletionRecomputesParent(not "deleted-cohort-still-lends", "0.9..0.16.7, 0.17.0..0.17.2", "kueue#10797", "")
            "A cohort keeps a deleted child Cohort's quota until something else in its tree changes.",
        ShapeCoversTotalRequests("shape-covers-total-requests", "0.18..", "", "")
            "A Workload's shape includes the requests that it is charged, and not only those in its templates.",
        FailedPreemptorLosesPlace("failed-preemptor-loses-place", "0.18.7..0.19, 0.19.3..", "kueue#14863", "")
            "A preemptor whose evictions all failed no longer keeps its place at the head of its queue.",
        DroppedHeadForgotten("dropped-head-forgotten", "0.18.7..0.19, 0.19.3..", "kueue#13885", "")
            "A head that is not requeued where it came from stops counting as pending there at once.",

        // Queue statuses.
        InactiveReasonsDetailed("inactive-reasons-detailed", "0.9..", "kueue#3127", "kueue/missing-queue-objects-0.19.2")
            "An inactive ClusterQueue names what it misses, and tells a missing check from an inactive one.",
        DependencyChangesBatched("dependency-changes-batched", "0.11..", "", "kueue/missing-queue-objects-0.19.2")
            "A ClusterQueue's status follows a change of its flavors or checks after a second, rather than at once.",
        TerminatingStatusWritten("terminating-status-written", "0.18.5..0.19, 0.19.1..", "kueue#13680", "kueue/delete-queues-in-use-0.19.2")
            "A deleted ClusterQueue that still holds Workloads keeps its status up to date.",
        LocalQueueReadyMessage("local-queue-ready-message", "0.10.5..0.11, 0.11.4..", "", "kueue/succeed-and-fail-0.19.2")
            "A ready LocalQueue's message ends in `localQueue` rather than `clusterQueue`.",
        LostQueueUsageCleared("lost-queue-usage-cleared", "0.18.5..0.19, 0.19.1..", "kueue#13835", "")
            "A LocalQueue shows no usage as soon as the informer lacks its ClusterQueue.",
        CohortsGated("cohorts-gated", "0.11.4..", "", "")
            "Cohort objects take effect only while the gate HierarchicalCohorts is on.",
        CohortStatusWritten("cohort-status-written", "0.11..", "kueue#4561", "scheduler/cohort-tree-0.19.2")
            "A Cohort has a status, and is reconciled whenever a ClusterQueue below it changes.",
        CohortCycleRetried("cohort-cycle-retried", "0.18..", "", "")
            "The reconcile of a Cohort that is part of a cycle fails and is retried.",
        CohortCycleDeactivatesQueue("cohort-cycle-deactivates-queue", "0.18.11..0.19, 0.19.7..", "kueue#13774", "")
            "A ClusterQueue below a cycle of Cohorts is inactive, with the reason `CohortCycleDetected`.",
        SelectorSetBelowCycle(not "queue-below-cycle-crashes", "0.9..0.18.7, 0.19.0..0.19.3", "kueue#13571", "")
            "Kueue dies if a Namespace changes between the arrival of a ClusterQueue below a cycle of Cohorts and its next update.",
        UnchangedQueueStatusSkipped(not "queue-status-always-written", "..0.18.9, 0.19.0..0.19.5", "kueue#15237", "")
            "Every reconcile of a ClusterQueue, a LocalQueue or a Cohort writes its status, changed or not.",

        // Flavor assignment.
        FlavorTolerationsCount("flavor-tolerations-count", "0.9.2..", "kueue#3722", "scheduler/flavor-taints-0.19.2")
            "A flavor's own tolerations count against its taints.",
        AffinityByFlavorKeys("affinity-by-flavor-keys", "0.17.6..0.18, 0.18.2..", "kueue#12449", "scheduler/flavor-affinity-0.19.2")
            "Node affinity is matched on the label keys of each flavor, and not on those of its whole resource group.",
        UncoveredZeroRequestIgnored("uncovered-zero-request-ignored", "0.16..", "kueue#8241", "")
            "A request of zero for a resource that the ClusterQueue does not cover is no obstacle.",
        ReclaimPreferred("reclaim-preferred", "0.8.1..", "kueue#2811", "")
            "A flavor whose quota can be reclaimed is preferred to one that needs preemption within the queue.",
        CapacityCheckedFirst("capacity-checked-first", "0.8.4..0.9, 0.9.1..", "kueue#3536", "scheduler/borrowing-limit-0.19.2")
            "A request is compared with the most that the queue could ever get, and then with what is free.",
        PodSetRequestsExplained("podset-requests-explained", "0.13.7..0.14, 0.14.2..", "kueue#7232", "")
            "The message for a request above capacity tells earlier pod sets from this one.",
        EveryShortageReported("every-shortage-reported", "0.18.5..0.19, 0.19.1..", "", "")
            "A flavor's other resources are still examined after one that cannot fit.",
        PreemptionSimulated("preemption-simulated", "0.12.3..", "kueue#5529", "scheduler/fungibility-preempt-0.19.2")
            "A flavor counts as reachable by preemption only if there are victims.",
        FlavorsRankedByBorrowing("flavors-ranked-by-borrowing", "0.13..", "kueue#6132", "")
            "Between flavors that are otherwise equal, the one that borrows less after preemption wins.",
        FlavorsRankedByDistance("flavors-ranked-by-distance", "0.13.5..", "kueue#7024", "")
            "Borrowing from a nearer cohort counts as borrowing less.",
        PreferenceAsNamed(not "fungibility-preference-swapped", "0.15.0..0.16.2", "kueue#9464", "")
            "The two values of `flavorFungibility.preference` have each other's meaning.",
        VictimlessFlavorLast("victimless-flavor-last", "0.18.5..0.19, 0.19.1..", "kueue#13896", "")
            "Under `PreemptionOverBorrowing`, a flavor with no victims loses to one that borrows.",
        SliceChargedByDifference("slice-charged-by-difference", "0.15.5..0.16, 0.16.2..", "kueue#9322", "")
            "The assignment of a replacement slice uses only what it adds to the old one.",
        ComparisonTolerations("comparison-tolerations", "0.16..", "", "")
            "A toleration with the operator `Gt` or `Lt` can tolerate a flavor's taint.",
        UncoveredRequestDecidesReason("uncovered-request-decides-reason", "0.18.8..0.19, 0.19.4..", "kueue#15304", "")
            "A request for a resource that the ClusterQueue lacks gives `NoMatchingFlavor`, whatever else is requested.",
        EmptyPodSetProbesFlavor("empty-pod-set-probes-flavor", "0.18.10..0.19, 0.19.6..", "kueue#15444", "")
            "A pod set with no Pods prefers a flavor that could hold one of them.",
        FlavorlessQueueAdmitsNothing("flavorless-queue-admits-nothing", "0.17.5..0.18, 0.18.1..", "kueue#12055", "scheduler/flavorless-queue-0.19.2")
            "A ClusterQueue with no resource groups counts as topology-aware, and so refuses even a Pod that asks for nothing.",
        ReplacedSliceInOwnNamespace(not "slice-replaces-across-namespaces", "0.13..0.17.8, 0.18.0..0.18.4", "kueue#13071", "")
            "A slice can name a Workload of another namespace as the one that it replaces, and so have it finished.",

        // The cycle.
        CohortUsageTrackedInCycle(not "cohort-same-cycle-overadmission", "0.3.0..0.3.2", "kueue#805", "")
            "A cohort's second head in one cycle is held back only if it borrows itself.",
        RollbackUnconditional(not "rollback-only-while-assumed", "..0.16", "kueue#8474", "")
            "A failed admission write frees the quota only if the stored admission has not been seen meanwhile.",
        AdmissionEndsEvictionExpectation(not "late-admission-erases-eviction", "0.15.8..0.16, 0.16.5..0.16.9, 0.17.0..0.17.4", "kueue#11502", "")
            "An eviction is sent once, even if the victim's late admission write has erased it.",
        EvictionsExpected("evictions-expected", "0.15.6..0.16, 0.16.3..", "kueue#9437", "")
            "The scheduler remembers each eviction that it has sent, and does not repeat it.",
        EvictionExpectationOutlivesEvent(not "eviction-expectation-ends-in-handler", "0.15.6..0.15.8, 0.16.3..0.16.5", "kueue#9437", "")
            "The record of a sent eviction ends as soon as its watch event is handled.",
        ShortSchedulerBackoff("short-scheduler-backoff", "0.15.6..0.16, 0.16.3..", "kueue#9697", "scheduler/queueing-strategy-0.19.2")
            "Cycles that admit nothing are at most 10 ms apart, rather than 100 ms.",
        ReclaimerReservesNothing("reclaimer-reserves-nothing", "0.10.4..0.11, 0.11.2..", "kueue#4813", "")
            "A head that cannot preempt holds back no quota if its queue may reclaim from anyone.",
        FitRecheckedWithoutVictims("fit-rechecked-without-victims", "0.11..", "kueue#4449", "")
            "A later head of a cycle is checked with all victims so far removed, rather than by its net usage.",
        VictimsRemovedWhereTheyRun(not "victims-removed-from-own-queue", "0.11..0.13.5", "kueue#7077", "")
            "Simulating a preemption takes the victims' usage from the preemptor's queue, wherever they run.",
        FailedPreemptionRetried("failed-preemption-retried", "0.13.10..0.14, 0.14.5..", "kueue#7665", "")
            "A head whose evictions all failed goes back to the heap.",
        SliceReplacedAfterAdmission("slice-replaced-after-admission", "0.16.9..0.17, 0.17.4..", "kueue#11195", "kueue/elastic-scale-0.19.2")
            "The old slice is finished after the new one's admission is stored, and not before.",
        ValidationErrorsListed("validation-errors-listed", "0.9.4..0.10, 0.10.2..", "", "")
            "Invalid requests are reported as field errors.",
        NamespaceMessageLowerCase("namespace-message-lower-case", "0.18.5..", "kueue#12510", "scheduler/namespace-selector-0.19.2")
            "The message for a namespace that the ClusterQueue does not select begins in lower case.",
        BorrowingRankedAtEachLevel("borrowing-ranked-at-each-level", "0.15.8..0.16, 0.16.5..", "kueue#10149", "")
            "Under `FairSharingPrioritizeNonBorrowing`, each cohort asks whether its own child would borrow, not the ClusterQueue.",

        // Preemption.
        PartialPreemptsReducedSize(not "partial-preempts-full-size", "..0.8.2", "kueue#2826", "")
            "Victims for a reduced size are chosen to make room for the full size.",
        PreemptionCountsPods(not "preemption-ignores-pod-count", "0.18.0..0.18.11, 0.19.0..0.19.7", "kueue#16167", "")
            "Victims are chosen without regard to the quota for the resource `pods`.",
        HierarchicalPreemption("hierarchical-preemption", "0.12..", "kueue#4806", "")
            "Classic preemption sorts candidates into classes by the cohort tree, and borrowing has a level.",
        HierarchicalFairSharing("hierarchical-fair-sharing", "0.11..", "kueue#4572", "")
            "Fair sharing orders heads by a tournament and picks victims down the cohort tree.",
        OrderingEndsWithoutCohort(not "fair-sharing-panics-without-cohort", "0.11..0.18", "kueue#10891", "")
            "Under fair sharing, Kueue dies when the victims in a ClusterQueue without a cohort do not make enough room.",
        FairSharingIgnoresThreshold(not "fair-sharing-honours-threshold", "..0.9.5, 0.10.0..0.10.3, 0.10.4..0.11", "kueue#4165", "")
            "Under fair sharing, `borrowWithinCohort` allows victims that the strategies do not.",
        PreciseShares("precise-shares", "0.13.5..", "kueue#6925", "scheduler/fair-sharing-order-0.19.2")
            "Fair shares are real numbers rather than truncated integers.",
        ShareHasNoFloor(not "smallest-share-is-one", "0.12.8..0.13, 0.13.3..0.13.5", "", "")
            "A truncated share is at least 1 for a queue that borrows.",
        ZeroWeightInfiniteOnlyIfBorrowing(not "zero-weight-always-infinite", "..0.11.4", "", "")
            "A queue of weight zero has an infinite share even when it borrows nothing.",
        PreemptionNamesJob("preemption-names-job", "0.11..", "", "kueue/preempt-and-resume-0.19.2")
            "A preemption's message gives the UID of the preemptor's job.",
        PreemptionNamesPaths("preemption-names-paths", "0.15..", "kueue#7522", "kueue/preempt-and-resume-0.19.2")
            "A preemption's message gives the place of both queues in the cohort tree.",
        PreemptionEvictionEvent("preemption-eviction-event", "0.12.7..0.13, 0.13.2..", "", "kueue/preempt-and-resume-0.19.2")
            "A victim gets the Event `EvictedDueToPreempted` as well as `Preempted`.",
        PreemptorEvent("preemptor-event", "0.17..", "kueue#9120", "kueue/preempt-and-resume-0.19.2")
            "A preemptor gets the Event `PreemptedWorkload`.",

        // The provisioning controller.
        ProvisioningWriteLocked(not "provisioning-write-unlocked", "..0.12.6, 0.13.0", "kueue#6283", "")
            "A provisioning check's state is written with no resource version, so a late `Retry` evicts a second time.",
        ProvisioningRetriesCounted(not "provisioning-retry-count-stuck", "..0.12.6, 0.13.0", "kueue#6322", "")
            "Each failed ProvisioningRequest sets the count of requeues to 1, so no third request is ever made.",
        OlderConsumeAnnotationsDropped(not "older-consume-annotations", "..0.14", "kueue#6381", "")
            "Pods name their ProvisioningRequest under the prefix `cluster-autoscaler.kubernetes.io` as well.",
        CheckUpdatesAnnounced("check-updates-announced", "0.14.8..0.15, 0.15.3..", "kueue#8394", "provisioning/provisioned-0.19.2")
            "The provisioning controller emits the Event `AdmissionCheckUpdated`.",
        FinishedRequestsDeleted("finished-requests-deleted", "0.17.7..0.18, 0.18.3..", "kueue#12522", "provisioning/provisioned-0.19.2")
            "A finished Workload's ProvisioningRequests are deleted, and a new one is numbered by the check's `retryCount`.",
        CreateErrorCleared(not "provisioning-error-outlives-cause", "..0.18.5, 0.19.0", "kueue#13785", "")
            "A failure to create a ProvisioningRequest, even because it exists already, stays in the check's message.",
        EmptyPodSetsNotProvisioned(not "provisioning-asks-for-no-pods", "..0.18.5, 0.19.0", "kueue#13975", "")
            "A pod set with no Pods goes into the ProvisioningRequest, which is then refused.",
        CheckGenerationObserved(not "provisioning-check-generation-stale", "..0.18.7, 0.19.0..0.19.3", "kueue#14931", "")
            "The `Active` condition of a provisioning check is written only when its status changes.",
        LongRequestNamesMatched(not "long-request-name-loop", "..0.18.9, 0.19.0..0.19.5", "kueue#14916", "")
            "A ProvisioningRequest whose name had to be cut short is not recognised, and is deleted and made again without end.",

        // Admission fair sharing.
        PenaltiesSettle(not "entry-penalty-never-settles", "..0.17.1", "kueue#10156", "")
            "An entry penalty is never folded into the consumed usage, so it never decays.",
        SamplingIgnoresStaleStatus(not "stale-status-samples-early", "..0.17.7, 0.18.0..0.18.3", "kueue#12671", "")
            "A LocalQueue whose cached status has no sample yet is sampled, however recent the last sample was.",
        UsageRestoredFromStatus(not "restart-forgets-usage", "..0.17.7, 0.18.0..0.18.3", "kueue#12891", "")
            "A LocalQueue's consumed usage starts from what it holds now, and a sample can overwrite a settled penalty.",
        MissingLocalQueueWeighsOne(not "deleted-local-queue-stops-scheduler", "..0.17.8, 0.18.0..0.18.4", "kueue#13214", "")
            "Every cycle fails and loses its heads while a Workload holds quota by usage and its LocalQueue is gone.",
        ZeroWeightQueueLast(not "idle-zero-weight-queue-first", "..0.18.5, 0.19.0", "kueue#13481", "")
            "A LocalQueue of weight zero that has used nothing goes before all others.",
        UsageKeptInBillionths(not "small-usage-truncated", "..0.18.5, 0.19.0", "kueue#13621", "")
            "Usage is rounded down to thousandths at each step, so under a long half-life that of CPU stays zero.",
        PenaltySettlesAfterChecks(not "penalty-kept-after-checks", "..0.18.5, 0.19.0", "kueue#12786", "")
            "The entry penalty of a Workload that had to pass admission checks is never settled.",
        PenaltyOnlyByUsage(not "penalty-in-any-queue", "..0.18.5, 0.19.0", "kueue#13844", "")
            "A reservation costs an entry penalty even in a ClusterQueue that does not admit by usage, or in a second pass.",
        PenaltiesKeptByWorkload(not "penalty-outlives-workload", "..0.18.6, 0.19.0..0.19.2", "kueue#14153", "")
            "An entry penalty stays when its Workload goes before it is admitted, and each reservation adds another.",
        VictimQueuesToldByNamespace(not "victim-usage-ignores-namespace", "..0.18.7, 0.19.0..0.19.3", "kueue#14547", "")
            "Victims in LocalQueues of one name and different namespaces are not ordered by usage.",
    }
}
