//! Kubernetes: the API server's and the controller manager's behaviours, and the gates they share.

use super::{Release, Version};

impl Release {
    /// Whether this controller manager replaces and numbers a StatefulSet's Pods as the model does.
    pub fn has_modelled_stateful_sets(&self) -> bool {
        self.version >= Version::new(1, 31, 0)
    }
}

behaviours! {
    /// Behaviours of kube-apiserver.
    enum Api in table 0 for ApiServer {
        ResumeStartTimeAccepted(not "job-resume-starttime-rejected", "..1.32.10, 1.33.0..1.33.6, 1.34.0..1.34.2", "kubernetes#134769", "skew/resume-refused-1.32.3")
            "With JobManagedBy, status validation refuses the new startTime that the Job controller writes on resume.",
        ZeroCompletionsNeedNoStart(not "job-zero-completions-stuck", "..1.32.7, 1.33.0..1.33.3", "kubernetes#132614", "api/status-changes-1.32.3")
            "With JobManagedBy, a suspended Job with completions 0 cannot finish, because it has no startTime.",

        TemplateGatesExist(not "template-rule-legacy", "..1.35", "kubernetes#105479", "api/spec-changes-1.34.3")
            "A Job's scheduling directives may change only while it is suspended with no startTime, whatever the gates say.",
        TemplateTwoGates("template-rule-two-gates", "1.35..", "kubernetes#135104", "")
            "One gate for directives and one for resources each demand suspend, Suspended=True and no active Pod instead.",
        TemplateRepaired("template-rule-repaired", "1.36.2..", "kubernetes#139287", "")
            "The two gates accept a Job with no startTime in place of one with Suspended=True.",
        VariantTemplateOneGate("template-rule-one-gate", "", "kubernetes#132441", "")
            "Proposed: MutablePodResourcesForSuspendedJobs alone tightens the rule for directives as well.",
        VariantTemplateLegacyOrNew("template-rule-legacy-or-new", "", "kubernetes#132441", "")
            "Proposed: the gates add their test to the legacy one and do not replace it.",
        VariantTemplateTrustsCondition("template-rule-trusts-condition", "", "kubernetes#132441", "")
            "A variant: the gates demand Suspended=True and no active Pod, and do not look at spec.suspend.",
        SchedulingGatesOpenDirectives(not "scheduling-gates-open-nothing", "..1.27", "kubernetes#115940", "")
            "A suspended Job's schedulingGates are immutable, and so are a gated Pod's nodeSelector and node affinity.",

        PrefixedLabels(not "job-labels-unprefixed", "..1.27", "", "")
            "A Job's generated labels and selector have no batch.kubernetes.io/ prefix.",
        GeneratedLabelsMutable("job-generated-labels-mutable", "1.37..", "", "")
            "An update of a Job may drop or change the generated template labels that its selector does not use.",
        NoTrackingAnnotation(not "job-tracking-annotation", "..1.28", "", "")
            "With JobTrackingWithFinalizers, a new Job is annotated batch.kubernetes.io/job-tracking.",
        TrackingAnnotationRemovable(not "job-tracking-annotation-restored", "1.26..1.28", "", "")
            "An update cannot remove a Job's batch.kubernetes.io/job-tracking annotation.",
        ManualSelectorDefaulted(not "job-manual-selector-unset", "..1.29", "", "")
            "A Job's manualSelector has no default.",

        StrictFinish(not "job-status-lax-finish", "..1.31", "kubernetes#125510", "api/status-changes-managed-by-on-1.30.3")
            "A Job may finish with no interim condition and with terminating Pods; SuccessCriteriaMet needs a successPolicy.",
        StatusRefusalsReworded(not "job-status-old-wording", "..1.34", "", "api/status-changes-1.32.3")
            "Refusals of a Job's completionTime and uncountedTerminatedPods have their first wording.",
        StartTimeImmutableWording(not "job-starttime-required-wording", "..1.36", "kubernetes#136585", "api/status-changes-1.34.3")
            "Any change of an unsuspended Job's startTime is refused as a removal.",

        FailIndexKnown(not "job-fail-index-unknown", "..1.28", "kubernetes#119294", "")
            "FailIndex is an unsupported action of a podFailurePolicy, and not one that a gate drops.",
        SuccessCriteriaChecked(not "job-success-criteria-unchecked", "..1.30", "", "")
            "Status validation has no rules for SuccessCriteriaMet.",

        QuotaFollowsScopeChange(not "quota-ignores-scope-change", "..1.33", "kubernetes#130060", "")
            "An update that gives a Pod a deadline is not checked against the ResourceQuotas whose scope it then enters.",
    }
}

behaviours! {
    /// Behaviours of kube-controller-manager.
    enum Kcm in table 1 for ControllerManager {
        FinalizerRemovalsExpected(not "job-pod-counted-twice", "..1.23", "kubernetes#105197", "")
            "The Job controller does not remember the finalizers it has removed, so a stale Pod is counted again.",
        FinishedJobsRemembered(not "job-extra-pod-after-finish", "..1.34", "kubernetes#130333", "")
            "The Job controller does not remember the Jobs it has finished, so a stale Job gets another Pod.",
        OrphanFinalizersRemoved(not "job-orphan-finalizer-leak", "..1.24", "kubernetes#108752", "")
            "A Pod loses its tracking finalizer only if its deletion is handled after its Job has left the cache.",
        DeletionDropsBackoff(not "job-recreate-inherits-backoff", "1.27..1.31.11, 1.32.0..1.32.7, 1.33.0..1.33.3", "kubernetes#132109", "")
            "Deleting a Job does not drop its failure backoff, so a new Job of that name can inherit it.",
        DeadlineTimerRenewed(not "job-deadline-timer-lost", "..1.25", "kubernetes#110294", "")
            "The wake-up for activeDeadlineSeconds is set only once, and any earlier timer replaces it.",
        DeletionDropsExpectations(not "job-recreate-inherits-expectations", "..1.35.10, 1.36.0..1.36.6, 1.37.0..1.37.2", "kubernetes#142390", "")
            "Deleting a Job does not drop its Pod expectations, so a new Job of that name can wait for them.",
        ActiveCountedDuringBackoff(not "job-zero-active-during-backoff", "1.27..1.34.10, 1.35.0..1.35.7, 1.36.0..1.36.3", "kubernetes#139457", "skew/active-during-backoff-1.34.3-1.33.4")
            "A sync that waits out the failure backoff reports no active Pods, although some run.",

        FinishAwaitsTermination(not "job-finishes-early", "..1.31", "kubernetes#125510", "job/fail-with-slow-termination-1.30.3")
            "Failed and Complete do not wait for terminating Pods, and ready and terminating lag a sync behind deletions.",
        FinishAwaitsCounting(not "job-finishes-before-counting", "..1.25.12, 1.26.0..1.26.7, 1.27.0..1.27.4", "kubernetes#119159", "")
            "A Job can finish with over 500 Pods uncounted, and backoffLimit fires only on a new failure with Pods missing.",
        TerminatingFlushed(not "job-terminating-not-flushed", "..1.29", "kubernetes#121342", "")
            "A change of status.terminating alone is not written.",
        IndexesAlwaysWritten(not "job-indexes-only-on-success", "..1.25.7, 1.26.0..1.26.2", "kubernetes#115349", "")
            "completedIndexes is rewritten only when another index succeeds.",
        PolicyAwaitsTermination(not "job-policy-replaces-terminating", "..1.28", "", "")
            "A Job with a podFailurePolicy replaces a terminating Pod without waiting for it to end.",
        PolicyJudgesEndedPods(not "job-policy-counts-terminating", "..1.26", "kubernetes#113856", "")
            "A podFailurePolicy judges a deleted Pod before it has ended.",
        AlwaysTracksByFinalizer(not "job-tracking-by-annotation", "..1.27", "", "")
            "A Job without the tracking annotation uses no finalizers, and its counters are recomputed from existing Pods.",

        SeparateBackoffs(not "job-shared-backoff", "..1.28", "kubernetes#118759", "job/failure-backoff-1.25.3")
            "A Pod failure fails the sync, one backoff of 10 s to 360 s serves it and API errors, and Job updates are not batched.",
        BackoffByFailureRecord(not "job-backoff-by-retry-count", "..1.27", "kubernetes#114768", "job/failure-backoff-1.25.3")
            "There is no record of Pod failures: only the work queue's retry count delays a replacement.",
        BackoffSurvivesCleanSync(not "job-backoff-forgotten", "..1.25.6, 1.26.0", "kubernetes#114516", "job/failure-backoff-1.25.3")
            "Any clean sync resets the retry count, so failed Pods are replaced at once, and a Conflict is retried as an error.",
        BackoffFromFinishTime(not "job-backoff-from-sync-time", "1.27.0..1.27.5", "kubernetes#119434", "")
            "The failure backoff leaves out ignored failures, and dates a Pod whose containers have not ended to now.",

        FinishQueuesOrphans(not "job-finish-keeps-finalizers", "..1.29", "kubernetes#119944", "")
            "Seeing a Job finish does not queue its Pods that still have the tracking finalizer.",
        OrphansOfJobsOnly(not "job-orphans-of-any-owner", "..1.31", "", "")
            "The tracking finalizer is removed even from a Pod whose controller is not a Job.",
        OrphansBySelector(not "job-orphans-by-name", "..1.32", "kubernetes#127228", "")
            "One worker releases orphan Pods, each under its own key, and an update of a finished Job is synced.",
        OrphanErrorRetried(not "job-orphan-error-dropped", "1.32..1.35.10, 1.36.0..1.36.6, 1.37.0..1.37.2", "", "")
            "A failed finalizer removal among the Pods of a finished or deleted Job is not retried.",
        CollectorChecksVersion(not "collector-ignores-version", "..1.34", "kubernetes#132632", "")
            "The garbage collector's delete has no resourceVersion precondition, so it races with a change of owners.",

        RecreateIgnoresEndedPods(not "recreate-waits-for-ended-pods", "..1.37", "kubernetes#136639", "")
            "A Deployment that recreates its Pods is not woken by the last deletion while it has a Pod that has ended.",
        QuotaRecountsOnScopeChange(not "quota-recount-misses-scope-change", "..1.33", "kubernetes#130060", "")
            "A Pod that gets a deadline stays charged to the ResourceQuotas whose scope it has left, until their next resync.",
        QuotaWritesOffStuckPods(not "quota-counts-stuck-pods", "..1.8", "kubernetes#46542", "")
            "A deleted Pod that never stops is charged to its ResourceQuotas for ever, and not only for its grace period.",
    }
}

gates! {
    /// Feature gates of Kubernetes. Each process has its own settings.
    enum K8sGate in table 2 for [ApiServer, ControllerManager] {
        JobTrackingWithFinalizers("..1.26", ".."),
        JobMutableNodeSchedulingDirectives("..1.27", ".."),
        JobReadyPods("..1.29", ".."),
        JobPodFailurePolicy("..1.31", "1.26.."),
        PodDisruptionConditions("..1.31", "1.26.."),
        PodSchedulingReadiness("1.26..1.30", "1.27.."),
        ElasticIndexedJob("1.27..1.31", "1.27.."),
        PodIndexLabel("1.28..1.32", "1.28.."),
        JobBackoffLimitPerIndex("1.28..1.33", "1.29.."),
        JobPodReplacementPolicy("1.28..1.34", "1.29.."),
        SidecarContainers("1.28..1.33", "1.29.."),
        JobSuccessPolicy("1.30..1.33", "1.31.."),
        JobManagedBy("1.30..1.35", "1.32.."),
        PodLevelResources("1.32..", "1.34.."),
        InOrderInformers("1.33..1.36", "1.33.."),
        MutablePodResourcesForSuspendedJobs("1.35..", "1.36.."),
        MutableSchedulingDirectivesForSuspendedJobs("1.35..", "1.36.."),
        StaleControllerConsistencyJob("1.36..", "1.36.."),
    } not modelled {
        TTLAfterFinished("", ".."),
        SuspendJob("", ".."),
        IndexedJob("", ".."),
        InPlacePodVerticalScaling("1.27..1.35", "1.33.."),
        ConsistentListFromCache("1.28..1.34", "1.31.."),
        RetryGenerateName("1.30..1.32", "1.31.."),
        AtomicFIFO("1.36..", "1.36.."),
        WorkloadWithJob("1.36..", ""),
    }
}
