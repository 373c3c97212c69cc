//! What each invariant promises, in a sentence.

/// `None` for a name that is not a built-in invariant's.
pub fn promise(invariant: &str) -> Option<&'static str> {
    Some(match invariant {
        "quota-respected" => "No Workload reserves more than its ClusterQueue and cohorts have left.",
        "resource-quota-respected" => "No object is admitted beyond its namespace's ResourceQuotas.",
        "admission-is-valid" => "An admission is one that the Workload and its queues allow.",
        "capacity-respected" => "No topology domain is assigned more than its Nodes have room for.",
        "topology-respected" => "An assignment puts every Pod on a suitable Node, as close together as is required.",
        "pods-follow-assignment" => "Each Pod is sent to a domain in which its Workload has a place for it.",
        "failed-nodes-are-replaced" => "A Workload that has lost a Node gets another, or is evicted.",
        "provisioning-agrees" => {
            "A provisioning check passes, retries or rejects only as its ProvisioningRequest allows."
        }
        "runs-only-when-admitted" => "A job runs only the Pods that its Workload has been admitted for.",
        "template-follows-admission" => {
            "A job's Pods have the user's template with just what the current admission adds."
        }
        "workload-follows-job" => {
            "A job's Workload has the queue, priority, time limit and labels that the job asks for."
        }
        "unmanaged-work-is-untouched" => "A controller leaves alone a job that is not its own.",
        "ledger-agrees" => "Kueue's memory and the queues' statuses agree with the stored Workloads.",
        "queue-order" => "Workloads are admitted and preempted in the order that their queue's policies give.",
        "pods-counted-once" => "Each Pod that ends is counted exactly once.",
        "finished-is-true-and-final" => {
            "An object is marked as finished only for a reason that holds, and then stays so."
        }
        "policies-are-obeyed" => "A job's controller follows the policies in the job's spec.",
        "no-lost-update" => "No write undoes a change that its sender has not seen.",
        "identity-isolation" => "An object that takes a deleted one's name inherits nothing from it.",
        "status-is-truthful" => "A status reports only what has been true.",
        "fitting-work-is-admitted" => {
            "A Workload that fits its queue's quota, and a domain if it needs one, is admitted."
        }
        "admitted-work-runs" => "A job that may run gets its Pods.",
        "eviction-completes" => "An evicted Workload stops and gives up its quota.",
        "unused-quota-is-released" => "A running job keeps no quota for Pods that it will never need again.",
        "finalizers-drain" => "A finalizer is removed once its reason has gone.",
        "status-converges" => "A status comes to match what is stored.",
        "timers-fire" => "A deadline, timeout or backoff takes effect when it is due, and not before.",
        "own-writes-accepted" => {
            "The API server and the webhooks accept what a controller writes from an up-to-date view."
        }
        "no-empty-writes" => "A controller with an up-to-date view sends no write that changes nothing.",
        "settles" => "Controllers stop writing once nothing changes.",
        "no-crashes" => "No process dies of a panic.",
        "bounded-evictions" => "Preemption comes to an end.",
        "runs-in-one-cluster" => "A job runs in at most one of the workers that its manager can reach, and only once.",
        "quota-agrees-across-clusters" => {
            "Quota that the manager reserves is offered to the workers, and held in just one."
        }
        "nothing-remote-is-left" => "A worker keeps no Workload or job that the manager has given up.",
        _ => return None,
    })
}

#[cfg(test)]
mod tests {
    #[test]
    fn every_invariant_says_what_it_promises() {
        let silent = Vec::from_iter(crate::judge::NAMES.iter().filter(|name| super::promise(name).is_none()));
        assert!(silent.is_empty(), "{silent:?}");
    }
}
