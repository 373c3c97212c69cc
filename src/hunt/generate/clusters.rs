//! Cases with a standby replica, and cases with a manager and two workers.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::{Dice, actions::there_and_back, object};
use crate::{
    api::{MULTIKUEUE, QUEUE_NAME},
    hunt::case::{CaseStep, HuntCase},
    kinds,
    releases::Component,
};

const KUEUE: &str = "kueue.x-k8s.io/v1beta2";
const WORKERS: [&str; 2] = ["worker1", "worker2"];
const TIMEOUT_SECONDS: u32 = 60;

/// An upgrade could lead to a release whose standby is not modelled, so a case with one gets no failover.
pub fn add_failover(dice: &mut Dice, steps: &mut Vec<CaseStep>) {
    if !steps.iter().any(|step| matches!(step, CaseStep::Upgrade(..))) {
        let first = steps.iter().position(|step| *step == CaseStep::Settle).unwrap_or(0);
        steps.insert(dice.number(first as i64 + 1, steps.len() as i64) as usize, CaseStep::Failover(Component::Kueue));
    }
}

fn with(mut object: Value, field: &str, value: Value) -> Value {
    object[field] = value;
    object
}

fn queues(cpus: i64, checks: &[&str]) -> Vec<Value> {
    let flavors = json!([{"name": "default", "resources": [{"name": "cpu", "nominalQuota": cpus}]}]);
    let mut spec = json!({
        "namespaceSelector": {},
        "preemption": {"withinClusterQueue": "LowerPriority"},
        "resourceGroups": [{"coveredResources": ["cpu"], "flavors": flavors}],
    });
    for check in checks {
        spec["admissionChecksStrategy"] = json!({"admissionChecks": [{"name": check}]});
    }
    vec![
        object(KUEUE, "ResourceFlavor", "default"),
        with(object(KUEUE, "ClusterQueue", "main"), "spec", spec),
        with(object(KUEUE, "LocalQueue", "main"), "spec", json!({"clusterQueue": "main"})),
        with(object(KUEUE, "WorkloadPriorityClass", "high"), "value", json!(100)),
    ]
}

fn connections() -> Vec<Value> {
    let source = |worker| json!({"clusterSource": {"kubeConfig": {"locationType": "Secret", "location": worker}}});
    let clusters = WORKERS.map(|worker| with(object(KUEUE, "MultiKueueCluster", worker), "spec", source(worker)));
    let parameters = json!({"apiGroup": "kueue.x-k8s.io", "kind": "MultiKueueConfig", "name": "workers"});
    let check = json!({"controllerName": MULTIKUEUE, "parameters": parameters});
    let others = [
        with(object(KUEUE, "MultiKueueConfig", "workers"), "spec", json!({"clusters": WORKERS})),
        with(object(KUEUE, "AdmissionCheck", "dispatch"), "spec", check),
    ];
    [clusters, others].concat()
}

fn job(dice: &mut Dice, name: &str) -> Value {
    let container = json!({"name": "main", "image": "worker", "resources": {"requests": {"cpu": dice.number(1, 2)}}});
    let (pods, template) = (dice.number(1, 2), json!({"spec": {"restartPolicy": "Never", "containers": [container]}}));
    let spec = json!({"parallelism": pods, "completions": pods, "template": template});
    let mut job = with(object("batch/v1", "Job", name), "spec", spec);
    job["metadata"]["labels"][QUEUE_NAME] = "main".into();
    if dice.chance(0.3) {
        job["metadata"]["labels"]["kueue.x-k8s.io/priority-class"] = "high".into();
    }
    job
}

fn disturbance(dice: &mut Dice, job: &str) -> Vec<CaseStep> {
    let worker = dice.pick(&WORKERS);
    let patch = |target: &str, spec: Value| CaseStep::Patch(target.into(), json!({"spec": spec}));
    let (workload, queue) = (format!("workload-of:job/{job}"), format!("{worker}:clusterqueue/main"));
    match dice.number(0, 4) {
        0 => vec![CaseStep::Delete(format!("job/{job}"))],
        1 => {
            there_and_back(dice, patch(&workload, json!({"active": false})), patch(&workload, json!({"active": true})))
        }
        2 => there_and_back(
            dice,
            patch(&queue, json!({"stopPolicy": "HoldAndDrain"})),
            patch(&queue, json!({"stopPolicy": "None"})),
        ),
        3 => vec![CaseStep::Failover(Component::Kueue)],
        _ => {
            let away = CaseStep::WaitSeconds(dice.pick(&[2, 2 * TIMEOUT_SECONDS + 10]));
            vec![CaseStep::Connect(worker, false), away, CaseStep::Connect(worker, true)]
        }
    }
}

pub fn multikueue(dice: &mut Dice, versions: &BTreeMap<Component, String>) -> HuntCase {
    let mut steps = Vec::from(WORKERS.map(|worker| CaseStep::CreateIn(worker, queues(dice.number(2, 5), &[]))));
    steps.extend([
        CaseStep::Create([connections(), queues(dice.number(4, 9), &["dispatch"])].concat()),
        CaseStep::Settle,
    ]);
    for name in &["a", "b", "c"][..dice.number(1, 3) as usize] {
        steps.push(CaseStep::Create(vec![job(dice, name)]));
        steps.extend(dice.chance(0.7).then_some(CaseStep::Settle));
        if dice.chance(0.5) {
            steps.extend(disturbance(dice, name));
        }
    }
    steps.push(CaseStep::Settle);
    let mut versions = versions.clone();
    kinds::optional().for_each(|unused| _ = versions.remove(&unused.operator));
    HuntCase {
        versions,
        config: json!({"multiKueue": {"workerLostTimeout": format!("{TIMEOUT_SECONDS}s")}}),
        gates: BTreeMap::new(),
        runtime: dice.chance(0.5).then(|| dice.number(2, 12) as u32),
        autoscaler: None,
        is_v1beta1: false,
        steps,
    }
}
