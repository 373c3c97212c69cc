//! What a process says of itself in its Prometheus metrics.

use std::collections::BTreeMap;

#[derive(Debug, Default, PartialEq)]
pub struct Metrics {
    /// A sample that shows a key in a work queue, or a worker that has one. A key that waits for a timer does not show.
    pub work: Option<String>,
    /// By controller, in the model's names.
    pub reconciles: BTreeMap<String, u64>,
    /// How many of controller-runtime's controllers it has begun to start.
    pub controllers: usize,
    pub has_garbage_collector: bool,
    pub holds_lease: bool,
    pub version: Option<String>,
}

fn label<'a>(labels: &'a str, name: &str) -> Option<&'a str> {
    labels.split_once(&format!("{name}=\""))?.1.split('"').next()
}

impl Metrics {
    pub fn read(text: &str) -> Self {
        let mut metrics = Self::default();
        // The controllers of certificates log nothing, and the one that makes the first stops with its gauges as they were.
        let samples = text.lines().filter(|line| !line.contains("cert-rotator")).filter_map(|line| {
            let (name, rest) = line.split_once('{')?;
            Some((name, rest, || rest.rsplit(' ').next().and_then(|it| it.parse::<f64>().ok()).unwrap_or_default()))
        });
        for (name, labels, value) in samples {
            let mut count =
                |controller: &str| *metrics.reconciles.entry(controller.into()).or_default() += value() as u64;
            let work = || (value() > 0.0).then(|| format!("{name}{{{labels}"));
            match name {
                "job_controller_job_syncs_total" => count("job"),
                "controller_runtime_reconcile_total" => {
                    count(label(labels, "controller").unwrap_or_default().trim_end_matches("_controller"));
                }
                "workqueue_depth" | "workqueue_unfinished_work_seconds" => {
                    metrics.work = metrics.work.take().or_else(work);
                    metrics.has_garbage_collector |= labels.contains("garbage_collector_graph_changes");
                }
                "controller_runtime_active_workers" => {
                    metrics.work = metrics.work.take().or_else(work);
                    metrics.controllers += 1;
                }
                "leader_election_master_status" => metrics.holds_lease |= value() > 0.0,
                "kubernetes_build_info" => metrics.version = label(labels, "git_version").map(str::to_owned),
                _ => {}
            }
        }
        metrics
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_queued_key_or_a_busy_worker_is_work_and_reconciles_add_up_over_their_results() {
        let idle = "# TYPE workqueue_depth gauge
workqueue_depth{name=\"job\"} 0
controller_runtime_active_workers{controller=\"cert-rotator\"} 0
workqueue_unfinished_work_seconds{name=\"cert-rotator-bootstrap\"} 4.01
controller_runtime_active_workers{controller=\"workload_controller\"} 0
controller_runtime_reconcile_total{controller=\"workload_controller\",result=\"error\"} 2
controller_runtime_reconcile_total{controller=\"workload_controller\",result=\"success\"} 1e+01
";
        let reconciles = [("workload".to_owned(), 12)].into();
        assert_eq!(Metrics::read(idle), Metrics { reconciles, controllers: 1, ..Metrics::default() });
        for busy in ["\"job\"} ", "_controller\"} "] {
            assert!(Metrics::read(&idle.replace(&format!("{busy}0"), &format!("{busy}1"))).work.is_some());
        }
    }
}
