//! Behaviours of Kueue's job reconcilers, Workload controller and webhooks.

behaviours! {
    /// Behaviours of Kueue's job reconcilers, Workload controller and webhooks.
    enum KueueJobs in table 4 for Kueue {
        EmptyUpdateChurn("empty-update-churn", "0.12.0..0.13.7, 0.14.0..0.14.2", "kueue#7299", "mission/pod-priority-churn-0.14.1")
            "A waiting job whose priority comes from a Pod PriorityClass has its Workload rewritten, unchanged, on every reconcile.",
    }
}
