//! Kubernetes: the API server's and the controller manager's behaviours, and the gates they share.

behaviours! {
    /// Behaviours of kube-apiserver.
    enum Api in table 0 for ApiServer {
        ResumeStartTimeRejected("job-resume-starttime-rejected", "..1.32.10, 1.33.0..1.33.6, 1.34.0..1.34.2", "kubernetes#134769", "skew/resume-refused-1.32.3")
            "With JobManagedBy, status validation refuses the new startTime that the Job controller writes on resume.",
    }
}

behaviours! {
    /// Behaviours of kube-controller-manager.
    enum Kcm in table 1 for ControllerManager {
        PodCountedTwice("job-pod-counted-twice", "..1.23", "kubernetes#105197", "")
            "The Job controller does not remember the finalizers it has removed, so a stale Pod is counted again.",
    }
}

gates! {
    /// Feature gates of Kubernetes. Each process has its own settings.
    enum K8sGate in table 2 for [ApiServer, ControllerManager] {
        JobManagedBy("1.30..1.35", "1.32.."),
        MutablePodResourcesForSuspendedJobs("1.35..", "1.36.."),
    } not modelled {
        WorkloadWithJob("1.36..", ""),
    }
}
