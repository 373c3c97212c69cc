//! JobSet's behaviours and feature gates.

behaviours! {
    /// Behaviours of the JobSet controller and its webhooks.
    enum JobSetBehaviour in table 6 for JobSet {
        V1Alpha1("jobset-v1alpha1", "..0.2", "jobset#173", "")
            "The API is v1alpha1, with `network` on each replicated job and one Service for each.",
    }
}

gates! {
    /// Feature gates of JobSet.
    enum JobSetGate in table 7 for [JobSet] {} not modelled {
        InPlaceRestart("0.11..", ""),
    }
}
