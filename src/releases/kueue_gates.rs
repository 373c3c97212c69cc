//! Kueue's feature gates.

gates! {
    /// Feature gates of Kueue.
    enum KueueGate in table 5 for [Kueue] {
        PartialAdmission("..", ".."),
        DisableWaitForPodsReady("0.19..", ""),
        ElasticJobsViaWorkloadSlices("0.13..", "0.18.."),
    } not modelled {
        VisibilityOnDemand("..", "0.9.."),
    }
}
