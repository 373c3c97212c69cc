//! Behaviours of Kueue's API, queues, cache and scheduler.

behaviours! {
    /// Behaviours of Kueue's API, queues, cache and scheduler.
    enum KueueCore in table 3 for Kueue {
        CohortObjects("cohort-objects", "0.9..", "kueue#2693", "scheduler/cohort-tree-0.19.2")
            "Cohorts can be objects, with quota and a parent of their own.",
        CohortV1Alpha1("cohort-v1alpha1", "0.9..0.13", "kueue#5595", "")
            "The Cohort API is v1alpha1, which spells `parentName` as `parent`.",
        V1Beta2Storage("v1beta2-storage", "0.16..", "kueue#8020", "mission/job-scale-out-0.19.2")
            "Objects are stored, patched and shown as v1beta2 rather than v1beta1.",
    }
}
