//! What Kueue's controllers get from their manager, and the names by which they reach each other's work queues.

use crate::{
    api::{Key, Kind, KueueConfig},
    apiserver::Error,
    releases::{KueueCore, KueueGate, Release},
    runtime::{Backoff, Builder, Client, Ctx, Next, Program, Sharing, Standby},
};

pub const CLUSTER_QUEUE_CONTROLLER: &str = "clusterqueue";
pub const LOCAL_QUEUE_CONTROLLER: &str = "localqueue";
pub const SCHEDULER: &str = "scheduler";

/// What controller-runtime makes of a nil pointer in a reconcile or a webhook.
pub const NIL_DEREFERENCE: &str = "panic: runtime error: invalid memory address or nil pointer dereference [recovered]";

/// Adds a controller as Kueue's manager would: the workers configured for its kind, and the one shared client.
pub fn controller<'p, F: Future<Output = Result<Next, Error>> + 'static>(
    program: &'p mut Program,
    name: &'static str,
    kind: Kind,
    reconcile: impl Fn(Ctx, Key) -> F + Send + Sync + 'static,
) -> Builder<'p> {
    let config = program.config::<KueueConfig>();
    let sharing =
        if program.release.has(KueueCore::VariantClientLimitPerKind) { Sharing::PerKind } else { Sharing::All };
    let client = Client { name: "kueue", qps: config.qps, burst: config.burst, sharing };
    let (workers, has_priorities) = (config.workers(kind), program.release.has(KueueCore::PriorityWorkQueues));
    let backoff = if has_priorities { Backoff { bucket: None, ..Backoff::CONTROLLER } } else { Backoff::CONTROLLER };
    let awaits_handlers = program.release.has(KueueCore::WorkersAwaitHandlers);
    program
        .controller(name, reconcile)
        .awaits_handlers(awaits_handlers)
        .workers(workers)
        .client(client)
        .backoff(backoff)
        .priority_queue(has_priorities)
}

/// A controller with `NeedLeaderElection: false` and `WithLeadingManager`, whose handlers keep a standby's memory.
pub fn leader_aware<'p, F: Future<Output = Result<Next, Error>> + 'static>(
    program: &'p mut Program,
    name: &'static str,
    kind: Kind,
    reconcile: impl Fn(Ctx, Key) -> F + Send + Sync + 'static,
) -> Builder<'p> {
    controller(program, name, kind, reconcile).on_standby(Standby::Defers)
}

/// Ends a reconcile with the result of its last request. An object that is gone needs no retry.
pub fn conclude<T>(result: Result<T, Error>) -> Result<Next, Error> {
    result.map(drop).or_else(Error::ignore_not_found).map(|()| Next::Done)
}

/// How many requests `parallelize.Until` has in flight.
pub fn max_parallelism(release: &Release) -> usize {
    if release.has(KueueGate::HighMaxParallelismWithinReconcile) { 32 } else { 8 }
}
