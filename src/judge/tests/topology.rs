//! Room on Nodes, required levels, where Pods are sent, and failed Nodes.

use serde_json::{Value, json};

use super::stage::*;
use crate::{
    api::{HOSTNAME, TOPOLOGY_GATE, UNCONSTRAINED_TOPOLOGY},
    judge::finding::*,
};

/// The hosts `a1` and `a2` in rack `a`, and `b1` and `b2` in rack `b`, each with two CPUs. Quota is ample.
fn site() -> TestStage {
    let mut stage = TestStage::new();
    let levels = json!([{"nodeLabel": "rack"}, {"nodeLabel": HOSTNAME}]);
    stage.create(USER, "topology/site", json!({"spec": {"levels": levels}}));
    stage.patch(USER, "resourceflavor/default", json!({"spec": {"topologyName": "site"}}));
    let preemption = json!({"withinClusterQueue": "LowerPriority"});
    let spec = json!({"resourceGroups": quota(json!({"nominalQuota": 99})), "preemption": preemption});
    stage.patch(USER, "clusterqueue/main", json!({"spec": spec.clone()})).queue("apart", spec);
    for host in ["a1", "a2", "b1", "b2"] {
        let labels = json!({"pool": "default", "rack": host[..1], HOSTNAME: host});
        let status = json!({"allocatable": {"cpu": 2, "pods": 9}, "conditions": [{"type": "Ready", "status": "True"}]});
        stage.create(USER, &format!("node/{host}"), json!({"metadata": {"labels": labels}, "status": status}));
    }
    stage.settle().clone()
}

fn in_a_rack() -> Value {
    json!({"required": "rack"})
}

fn in_pairs() -> Value {
    json!({"podSetSliceRequiredTopology": HOSTNAME, "podSetSliceSize": 2})
}

impl TestStage {
    fn asking(&mut self, name: &str, count: i32, request: Value) -> &mut Self {
        let sets = json!([{"name": "main", "count": count, "template": template(), "topologyRequest": request}]);
        self.create(KUEUE, &format!("workload/{name}"), json!({"spec": {"queueName": "main", "podSets": sets}}))
    }

    /// Admits a Workload, or moves it, with one Pod for each time that a host is named.
    fn assign(&mut self, name: &str, hosts: &str) -> &mut Self {
        let name = &format!("workload/{name}");
        let spec = self.get(name).to::<crate::api::Workload>().unwrap().spec.clone();
        let (count, hosts) = (spec.pod_sets[0].count, Vec::from_iter(hosts.split(' ')));
        let domains =
            Vec::from_iter(hosts.chunk_by(|a, b| a == b).map(|it| json!({"values": [it[0]], "count": it.len()})));
        let set = json!({
            "name": "main", "count": count, "flavors": {"cpu": "default"}, "resourceUsage": {"cpu": count},
            "topologyAssignment": {"levels": [HOSTNAME], "domains": domains},
        });
        let admission = json!({"clusterQueue": spec.queue_name, "podSetAssignments": [set]});
        let conditions = self.conditions(name, "QuotaReserved Admitted");
        self.status(SCHEDULER, name, json!({"admission": admission, "conditions": conditions}))
    }

    fn holding(&mut self, name: &str, queue: &str, hosts: &str) -> &mut Self {
        self.workload(name, queue, hosts.split(' ').count() as i32, 0).assign(name, hosts)
    }

    /// A Pod of one CPU that Kueue did not place.
    fn stranger(&mut self, host: &str) -> &mut Self {
        let mut pod = template();
        pod["spec"]["nodeName"] = host.into();
        self.create(USER, &format!("pod/on-{host}"), pod)
    }

    /// The Job `a`, assigned to `a1` and `a2`, whose Pods have been sent to these hosts. A `-` is still gated.
    fn sent_to(&mut self, hosts: [&str; 2]) -> &mut Self {
        self.queued().assign("a", "a1 a2").start();
        for (pod, host) in ["a-0", "a-1"].into_iter().zip(hosts) {
            let spec = match host {
                "-" => json!({"schedulingGates": [{"name": TOPOLOGY_GATE}]}),
                "" => json!({}),
                _ => json!({"nodeSelector": {HOSTNAME: host}, "nodeName": host}),
            };
            let patch = json!({"metadata": {"annotations": {UNCONSTRAINED_TOPOLOGY: "true"}}, "spec": spec});
            self.pod(pod).patch(KUEUE, &format!("pod/{pod}"), patch);
        }
        self.settle()
    }

    fn is_owed_room(&mut self) -> bool {
        !self.settle().messages(FITTING_WORK_IS_ADMITTED).is_empty()
    }
}

#[test]
fn a_host_is_not_assigned_more_than_it_has() {
    site().holding("a", "main", "a1").holding("b", "apart", "a1 a2").keeps(CAPACITY_RESPECTED);
    let shared = "has 2 cpu, and 3 is now assigned. It is shared with workload/a";
    site().holding("a", "main", "a1").holding("b", "apart", "a1 a1").breaks(CAPACITY_RESPECTED, shared);
    site().holding("a", "main", "a1").release("a").holding("b", "main", "a1 a1").keeps(CAPACITY_RESPECTED);
    site().holding("a", "main", "a1 a1").holding("b", "main", "a2").assign("b", "a1").breaks(CAPACITY_RESPECTED, "a1");
}

#[test]
fn another_pod_or_a_smaller_node_counts_once_kueue_must_have_seen_it() {
    site().stranger("a1").settle().holding("a", "main", "a1 a1").breaks(CAPACITY_RESPECTED, "other Pods take 1");
    site().stranger("a1").holding("a", "main", "a1 a1").keeps(CAPACITY_RESPECTED);
    site().stranger("a1").phase("on-a1", "Succeeded").settle().holding("a", "main", "a1 a1").keeps(CAPACITY_RESPECTED);
    let shrunk = site().status(USER, "node/a1", json!({"allocatable": {"cpu": 1}})).clone();
    shrunk.clone().holding("a", "main", "a1 a1").keeps(CAPACITY_RESPECTED);
    shrunk.clone().settle().holding("a", "main", "a1 a1").breaks(CAPACITY_RESPECTED, "has 1 cpu");
}

#[test]
fn an_assignment_keeps_to_its_level_its_slices_and_its_count() {
    let assigned = |count, request, hosts| site().asking("a", count, request).assign("a", hosts).clone();
    assigned(2, in_a_rack(), "a1 a2").keeps(TOPOLOGY_RESPECTED);
    assigned(2, in_a_rack(), "a1 b1").breaks(TOPOLOGY_RESPECTED, "requires one rack, and lies in a and b");
    assigned(2, json!({"preferred": "rack"}), "a1 b1").keeps(TOPOLOGY_RESPECTED);
    assigned(4, in_pairs(), "a1 a1 b1 b1").keeps(TOPOLOGY_RESPECTED);
    assigned(3, in_pairs(), "a1 a1 b1").keeps(TOPOLOGY_RESPECTED);
    assigned(4, in_pairs(), "a1 a1 a2 b1").breaks(TOPOLOGY_RESPECTED, "has 1 in a2 and 1 in b1");
    assigned(3, in_pairs(), "a1 a1").breaks(TOPOLOGY_RESPECTED, "admitted for 3 Pods and has domains for 2");
    assigned(1, in_a_rack(), "c1").breaks(TOPOLOGY_RESPECTED, "no domain of its flavor");
    site().asking("a", 1, in_a_rack()).admit("a").breaks(TOPOLOGY_RESPECTED, "admitted with no domain");
}

#[test]
fn a_replacement_stays_in_the_required_domain() {
    let failed = site().asking("a", 2, in_a_rack()).assign("a", "a1 a2").remove("node/a2").clone();
    failed.clone().assign("a", "a1 a1").keeps(TOPOLOGY_RESPECTED);
    failed.clone().assign("a", "a1 b1").breaks(TOPOLOGY_RESPECTED, "lies in a and b");
}

#[test]
fn a_node_that_repels_the_pods_is_not_assigned_once_kueue_must_have_seen_that() {
    for spec in [json!({"unschedulable": true}), json!({"taints": [{"key": "repair", "effect": "NoSchedule"}]})] {
        let mut stage = site().patch(USER, "node/a1", json!({"spec": spec})).clone();
        stage.clone().holding("a", "main", "a1").keeps(TOPOLOGY_RESPECTED);
        stage.settle().holding("a", "main", "a1").breaks(TOPOLOGY_RESPECTED, "is assigned to a1, which");
    }
}

#[test]
fn free_quota_is_owed_only_where_a_domain_has_room() {
    let fragmented = site().holding("x", "apart", "a1 a2 b1").clone();
    let is_owed = |count, request| fragmented.clone().asking("a", count, request).is_owed_room();
    assert!(is_owed(3, in_a_rack()) && !is_owed(4, in_a_rack()));
    assert!(is_owed(5, json!({"preferred": "rack"})) && !is_owed(6, json!({"preferred": "rack"})));
    assert!(is_owed(2, in_pairs()) && !is_owed(4, in_pairs()));
    assert!(is_owed(5, Value::Null) && !is_owed(6, Value::Null));
    assert!(!is_owed(1, json!({"required": "row"})));
    assert!(!fragmented.clone().stranger("b2").asking("a", 3, in_a_rack()).is_owed_room());
    let cordon = json!({"spec": {"unschedulable": true}});
    assert!(!fragmented.clone().patch(USER, "node/b2", cordon).asking("a", 3, in_a_rack()).is_owed_room());
}

#[test]
fn room_that_another_cohort_or_another_pod_gives_back_is_owed() {
    let mut stage = site().holding("x", "apart", "a1 b1").asking("a", 4, in_a_rack()).clone();
    assert!(!stage.is_owed_room() && stage.remove("workload/x").is_owed_room());
    let mut stage = site().stranger("a1").stranger("b1").asking("a", 4, in_a_rack()).clone();
    assert!(!stage.is_owed_room() && stage.remove("pod/on-a1").is_owed_room());
}

#[test]
fn room_is_owed_that_a_permitted_preemption_would_make() {
    let is_owed = |queue, priority: i32| {
        let mut stage = site().holding("x", queue, "a1 b1").asking("a", 4, in_a_rack()).clone();
        stage.patch(USER, "workload/a", json!({"spec": {"priority": priority}})).is_owed_room()
    };
    assert!(is_owed("main", 1) && !is_owed("main", 0) && !is_owed("apart", 1));
}

#[test]
fn each_pod_is_sent_to_a_place_of_its_own() {
    site().sent_to(["a2", "a1"]).keeps(PODS_FOLLOW_ASSIGNMENT);
    site().sent_to(["a1", "a1"]).breaks(PODS_FOLLOW_ASSIGNMENT, "2 Pods are sent to a1, which is assigned 1");
    site().sent_to(["a1", "b1"]).breaks(PODS_FOLLOW_ASSIGNMENT, "pod/a-1 is sent to b1, which is not assigned");
    site().sent_to(["a1", ""]).breaks(PODS_FOLLOW_ASSIGNMENT, "pod/a-1 selects no domain");
    site().sent_to(["a1", "-"]).breaks(PODS_FOLLOW_ASSIGNMENT, "still gated, although a2 has a place");
    site().sent_to(["a1", "a2"]).remove("node/a2").assign("a", "a1 b1").settle().keeps(PODS_FOLLOW_ASSIGNMENT);
}

#[test]
fn a_failed_node_is_given_up() {
    let running = site().sent_to(["a1", "a2"]).clone();
    let gone = running.clone().remove("node/a2").clone();
    gone.clone().settle().breaks(FAILED_NODES_ARE_REPLACED, "assigned to a2, which is gone");
    gone.clone().assign("a", "a1 b1").settle().keeps(FAILED_NODES_ARE_REPLACED);
    gone.clone().set(KUEUE, "workload/a", "Evicted:NodeFailures").settle().keeps(FAILED_NODES_ARE_REPLACED);
    let mut marked = gone.clone().status(KUEUE, "workload/a", json!({"unhealthyNodes": [{"name": "a2"}]})).clone();
    marked.settle().breaks(FAILED_NODES_ARE_REPLACED, "has marked it as unhealthy");

    let taint = json!({"spec": {"taints": [{"key": "repair", "effect": "NoSchedule"}]}});
    for failing in [running.clone().set(USER, "node/a2", "Ready=False"), running.clone().patch(USER, "node/a2", taint)]
    {
        failing.settle().keeps(FAILED_NODES_ARE_REPLACED);
        failing.phase("a-1", "Failed").settle().breaks(FAILED_NODES_ARE_REPLACED, "assigned to a2");
    }
}
