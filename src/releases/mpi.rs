//! The MPI operator's behaviours.

behaviours! {
    /// Behaviours of mpi-operator.
    enum MpiBehaviour in table 8 for MpiOperator {
        LauncherIgnoresAdmission("mpijob-launcher-ignores-admission", "..0.8", "mpi-operator#772", "")
            "Resuming only flips the launcher Job's `suspend`, so what Kueue injected reaches the workers alone.",
    }
}
