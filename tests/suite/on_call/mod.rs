//! What is done with a real cluster's dump or audit log.

mod audit;
mod dumps;
mod explain;
mod logs;
mod secrets;

use std::{fs, path::Path};

use serde_json::json;

use self::dumps::{CLASS, created, dump, job, kueue, labelled, list, queues};

/// The files that `docs/on-call.md` takes its reader to have.
pub fn write_examples(folder: &Path) {
    let mut objects = queues("main", json!({"preemption": {"withinClusterQueue": "LowerPriority"}}));
    objects.push(kueue("WorkloadPriorityClass", "high", json!({"value": 10})));
    objects.extend([job("running", "main", 3), job("next", "main", 2), job("typo", "mian", 1)]);
    fs::write(folder.join("stuck.yaml"), list(&dump(&created(objects)))).unwrap();
    fs::write(folder.join("urgent.yaml"), labelled(job("urgent", "main", 4), CLASS, "high").to_string()).unwrap();
    fs::copy(crate::repo("tests/suite/data/audit/loop.log.gz"), folder.join("audit.log.gz")).unwrap();
}
