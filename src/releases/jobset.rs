//! JobSet's behaviours and feature gates.

behaviours! {
    /// Behaviours of the JobSet controller and its webhooks.
    enum JobSetBehaviour in table 6 for JobSet {
        UpdateChecksLength(not "update-index-panic", "..0.12", "jobset#1179", "")
            "The update webhook pairs replicated jobs by position, so adding one to a suspended JobSet crashes it.",
        PodMetadataMutable(not "only-node-selector-mutable", "..0.5.2", "jobset#580", "")
            "A suspended JobSet's Pod labels, annotations and tolerations cannot change.",
        GatesMutable(not "gates-immutable", "..0.6", "jobset#623", "")
            "A suspended JobSet's scheduling gates cannot change.",
        SuspendAndRestoreAllowed(not "suspend-and-restore-denied", "..0.6", "jobset#644", "")
            "The write that suspends a JobSet cannot also change its Pod templates.",
        ResumeClearsStartTime("resume-clears-start-time", "..", "jobset#172", "")
            "Resuming clears a child Job's `startTime` first, so that its template can change.",
        ResumeMergesDirectives(not "resume-copies-only-selector", "..0.5.2", "jobset#590", "")
            "Resuming replaces a child Job's node selector and copies nothing else.",
        ResumeCopiesGates(not "resume-omits-gates", "0.6..0.7.1", "jobset#705", "")
            "Scheduling gates can be added to a suspended JobSet, but never reach its existing Jobs.",
        VariantResumeReplacesDirectives("jobset-resume-replaces-directives", "", "", "")
            "Resuming replaces a child Job's node selector and tolerations, where releases merge and keep old ones.",
        ForegroundDeletion("foreground-deletion", "0.3.2..", "jobset#393", "")
            "Child Jobs are deleted in the foreground, so a restart waits for the old Pods.",
        SingleStatusWrite("single-status-write", "0.5..", "jobset#494", "")
            "Status is written once, at the end of a reconcile, and not once for each change.",
        ChildrenFoundByUid(not "jobset-sees-predecessors-jobs", "..0.11.1", "jobset#1167", "")
            "Child Jobs are found by their owner's name, so those of a deleted JobSet count for its successor.",
        StatusErrorRetried(not "jobset-status-error-swallowed", "0.8..0.12", "jobset#1194", "")
            "A failed status write is retried only if it was a conflict.",
        SkipsDeleted(not "jobset-reconciles-deleted", "..0.5.1", "jobset#562", "")
            "A JobSet that is being deleted is still reconciled, so its Jobs are created again.",
        FinishDeletesActiveJobs(not "jobset-ttl-keeps-active-jobs", "0.5..0.7", "jobset#667", "")
            "The unfinished Jobs of a finished JobSet keep running until its TTL is over.",
        ParallelCreation("jobset-parallel-creation", "0.3..", "jobset#328", "")
            "The Jobs of a replicated job are created up to 50 at a time.",
        CreationErrorsImmediate(not "jobset-creation-errors-deferred", "0.3..0.6", "jobset#516", "")
            "A failed creation is reported after the last replicated job, and never during an in-order start.",
        CreationEvent("jobset-creation-event", "0.11..", "jobset#1076", "")
            "A failed creation of a Job emits `JobCreationFailed`.",
        RestartingCondition("jobset-restarting-condition", "0.12..", "jobset#1225", "")
            "A restart sets the condition `RestartingJobSet`, and a condition's reason can change.",
        PriorityQueue("jobset-priority-queue", "0.12..", "", "")
            "The work queue is controller-runtime's priority queue, whose retries share no rate limit.",
        WorkersAwaitHandlers("jobset-workers-await-handlers", "0.12..", "", "")
            "The worker starts only when the handlers have been through their first lists.",
        RelistReportsDeletionsFirst("jobset-relist-reports-deletions-first", "0.9..", "", "")
            "A relist tells the handlers of deletions before anything else.",
        Types128(not "jobset-types-before-1-28", "..0.3", "", "")
            "Its Kubernetes types lack per-index backoff, the Pod replacement policy and sidecars, and drop them.",
        Types130(not "jobset-types-before-1-30", "..0.6", "", "")
            "Its Kubernetes types lack a Job's `successPolicy` and `managedBy`, and drop them.",
        Types132(not "jobset-types-before-1-32", "..0.8", "", "")
            "Its Kubernetes types lack Pod-level resources, and drop them.",
        FastClient("jobset-fast-client", "0.3..", "", "")
            "The client may send 500 requests a second, where it had 20.",

        V1Alpha2(not "jobset-v1alpha1", "..0.2", "jobset#183", "")
            "The API is v1alpha1, with `network` on each replicated job and one Service for each.",
        LowerCaseCounts(not "jobset-capitalised-counts", "..0.3", "", "")
            "Job counts are stored under `ReplicatedJobsStatus`, where no supported Kueue looks for them.",
        SubdomainOptional(not "jobset-subdomain-defaulted", "0.2..0.3.2", "jobset#395", "")
            "The webhook sets `network.subdomain` to the name, and the controller refuses to work without one.",
        JobNameCheck("jobset-job-name-check", "0.3..", "jobset#284", "")
            "Creation checks that the subdomain and the names of child Jobs are DNS labels.",
        PodNameCheck("jobset-pod-name-check", "0.3.2..", "jobset#409", "")
            "Creation checks the names of Pods too, and explains a name that is too long.",
        PodWebhooks("jobset-pod-webhooks", "0.3..", "jobset#309", "")
            "Webhooks see each new Pod of a JobSet, so none can be created while the process is down.",
        PodWebhooksSelective(not "jobset-pod-webhooks-see-all", "0.3..0.3.2", "", "")
            "The Pod webhooks have no selector, so no Pod at all can be created while the process is down.",
        PriorityLabel("jobset-priority-label", "0.11..", "jobset#1077", "")
            "Each Pod gets its priority as a label.",
        StartupPolicy("jobset-startup-policy", "0.4..", "jobset#246", "")
            "`startupPolicy` and the count `suspended` exist, and an Event has its condition's reason, not its type.",
        NoManagedByLabel(not "jobset-managed-by-label", "0.4", "jobset#407", "")
            "An immutable label names the controller that manages a JobSet.",
        ManagedBy("jobset-managed-by", "0.5..", "jobset#487", "")
            "`managedBy` names the controller that manages a JobSet.",
        ManagedByOptional(not "jobset-managed-by-defaulted", "0.5.0", "jobset#528", "")
            "The webhook fills in `managedBy`, on updates too, and so refuses every update of an older JobSet.",
        Ttl("jobset-ttl", "0.5..", "jobset#443", "")
            "`ttlSecondsAfterFinished` exists.",
        FailureRules("jobset-failure-rules", "0.6..", "jobset#537", "")
            "`failurePolicy.rules`, `restartsCountTowardsMax` and `terminalState` exist.",
        Coordinator("jobset-coordinator", "0.6..", "jobset#618", "")
            "`coordinator` and the global Job index exist.",
        PublishNotReady("jobset-publish-not-ready", "0.6..", "jobset#505", "")
            "`network.publishNotReadyAddresses` exists, and a failed creation of the Service emits an Event.",
        RestartStrategy("jobset-restart-strategy", "0.7..", "jobset#686", "")
            "`failurePolicy.restartStrategy` and the global replica count exist.",
        RecoversPanics("jobset-recovers-panics", "0.7..", "", "")
            "A crash in a webhook is answered as a refusal, where the connection was dropped.",
        ZeroReplicasKept(not "jobset-zero-replicas-defaulted", "..0.8", "", "")
            "The mutating webhook drops `replicas: 0`, which the schema then defaults to 1.",
        DependsOn("jobset-depends-on", "0.8..", "jobset#740", "")
            "`dependsOn` exists.",
        FirstDependencyInWebhook(not "jobset-first-dependency-in-schema", "0.8.0", "jobset#819", "")
            "The schema, not the webhook, refuses `dependsOn` on the first replicated job.",
        SeveralDependencies("jobset-several-dependencies", "0.9..", "jobset#878", "")
            "`dependsOn` takes up to five entries, where it took one.",
        DefaultsOnCreateOnly(not "jobset-defaults-on-update", "..0.8.2", "jobset#927", "")
            "The mutating webhook runs on updates as well as on creation.",
        Groups("jobset-groups", "0.9..", "jobset#822", "")
            "`groupName` exists, and children carry group labels and the JobSet's UID.",
        ErrorsNameFields("jobset-errors-name-fields", "0.9..", "jobset#869", "")
            "The webhook's complaints about names say which field is at fault.",
        MessagePatterns("jobset-message-patterns", "0.10..", "jobset#1033", "")
            "A failure rule can match the message of the Job's failure.",
        CoordinatorLabelCheck("jobset-coordinator-label-check", "0.11..", "jobset#1079", "")
            "Creation checks that the coordinator's address fits in a label.",
        VolumeClaims("jobset-volume-claims", "0.11..", "jobset#1098", "")
            "`volumeClaimPolicies` exists.",
        InPlaceRestartValue("jobset-in-place-restart-value", "0.11..", "jobset#1099", "")
            "The schema allows the restart strategy `InPlaceRestart`.",
        JobRestartValues("jobset-job-restart-values", "0.12..", "jobset#1177", "")
            "The schema allows the failure actions that restart one Job.",
        RefusesAsInvalid("jobset-refuses-as-invalid", "0.12..", "jobset#1207", "")
            "The webhook refuses with 422 Invalid, where it gave 403 Forbidden.",
        NegativeReplicasRefused("jobset-negative-replicas-refused", "0.13..", "jobset#1279", "")
            "The schema refuses a replicated job whose `replicas` is negative.",
        NegativePrioritySpelt(not "jobset-negative-priority-refused", "0.11..0.13", "jobset#1291", "")
            "A negative priority makes an invalid label, so no such Pod can be created. Later it is spelt with `n` for the sign.",
        ServicePorts("jobset-service-ports", "0.13..", "jobset#1300", "")
            "The headless Service has the containers' ports, and is updated if it has others.",
        ForeignTtl("jobset-ttl-despite-managed-by", "0.13..", "jobset#1315", "")
            "A finished JobSet that another controller manages is deleted after its TTL too.",
    }
}

gates! {
    /// Feature gates of JobSet.
    enum JobSetGate in table 7 for [JobSet] {
        ElasticJobSet("0.12..", ""),
        RestartJob("0.12..", ""),
    } not modelled {
        ExecutionAttemptsTracking("0.13..", ""),
        InPlaceRestart("0.11..", ""),
        JobSetActiveDeadlineSeconds("0.13..", ""),
        JobSetWorkloadAwareSchedulingAPI("0.13..", ""),
        TLSOptions("0.12..0.13", "0.12.."),
    }
}
