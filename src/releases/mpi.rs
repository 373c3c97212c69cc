//! The MPI operator's behaviours.

behaviours! {
    /// Behaviours of mpi-operator.
    enum MpiBehaviour in table 8 for MpiOperator {
        LauncherFollowsAdmission(not "mpijob-launcher-ignores-admission", "..0.8", "mpi-operator#772", "")
            "Resuming only flips the launcher Job's `suspend`, so what Kueue injected reaches the workers alone.",
        FinishEndsRunning(not "running-after-finish", "..0.8.1", "mpi-operator#787", "")
            "A Pod cache that lags behind the Job cache sets `Running` on an MPIJob that has just finished.",
        LauncherCopiedBeforeEdit(not "launcher-cache-mutation", "..0.8.1", "mpi-operator#819", "")
            "The cached launcher Job is edited in place, so the retry of a failed update finds nothing to do.",
        LauncherReplacement("launcher-replacement", "0.8.1..", "mpi-operator#810", "")
            "The launcher Job has `podReplacementPolicy: Failed`.",
        Types126(not "mpijob-types-before-1-26", "..0.5", "", "")
            "Its Kubernetes types lack scheduling gates, sidecars and the Pod replacement policy, and drop them.",
        Types132(not "mpijob-types-before-1-32", "..0.7", "", "")
            "Its Kubernetes types lack Pod-level resources, and drop them.",
        SingleService(not "mpijob-service-per-role", "..0.5", "mpi-operator#612", "")
            "The workers have a Service of their own, and under Intel MPI so has the launcher.",
        LauncherCreationPolicy("mpijob-launcher-creation-policy", "0.5..", "mpi-operator#484", "")
            "`launcherCreationPolicy` exists.",
        LauncherAsWorker("mpijob-launcher-as-worker", "0.5..", "mpi-operator#612", "")
            "`runLauncherAsWorker` exists.",
        Mpich("mpijob-mpich", "0.5..", "mpi-operator#562", "")
            "`mpiImplementation` can be `MPICH`.",
        ManagedBy("mpijob-managed-by", "0.6..", "mpi-operator#650", "")
            "`runPolicy.managedBy` exists.",
        LauncherTakesIndexZero("mpijob-launcher-takes-index-zero", "0.7..", "mpi-operator#690", "")
            "A launcher that runs as a worker has index 0, and the workers' index labels start at 1.",
        PublishNotReady("mpijob-publish-not-ready", "0.7..", "mpi-operator#703", "")
            "The Service publishes Pods that are not ready when the launcher runs as a worker.",
        WorkerSearchDomain("mpijob-worker-search-domain", "0.5..", "", "")
            "A worker has its Service's domain among its DNS searches.",
        RelistReportsDeletionsFirst("mpijob-relist-reports-deletions-first", "0.7..", "", "")
            "A relist tells the handlers of deletions before anything else.",
    }
}
