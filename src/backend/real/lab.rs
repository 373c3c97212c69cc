//! Readies real binaries for one plan after another, keeping the API server where it can.

use std::{
    collections::BTreeMap,
    sync::Arc,
    time::{Duration, Instant},
};

use super::{
    Programs,
    backend::Real,
    cluster::Cluster,
    kubeconfigs,
    layout::{self, Layout},
    lifecycle::Reconciles,
    programs::Binary,
};
use crate::{
    apiserver::Request,
    events::Actor,
    input::InputError,
    plan::Plan,
    play::{History, Pace, Recorder, Run, Setup, Watcher},
};

/// The API server looks for new admission policies once a second.
const POLICY_LAG: Duration = Duration::from_secs(2);

pub struct Lab {
    programs: Programs,
    /// The scenario's own comes first.
    clusters: Vec<Cluster>,
}

/// What a run on real binaries came to.
pub struct RealRun {
    pub history: History,
    pub pace: Pace,
    /// What really ran, by component.
    pub binaries: BTreeMap<String, Binary>,
    /// From the processes' own metrics: up to the end of the last step, and after it.
    pub reconciles: [Reconciles; 2],
}

impl Lab {
    /// Starts nothing yet.
    pub fn new(programs: Programs) -> Self {
        Self { programs, clusters: Vec::new() }
    }

    /// Whether a plan can be played with these programs within this time.
    pub fn check(&self, plan: &Plan, time: Duration) -> Result<(), InputError> {
        layout::check_time(plan, time)?;
        Layout::all(plan, &self.programs).map(drop)
    }

    /// Plays a plan on an empty cluster with fresh controllers. The run may take `time`, start-up aside, and goes
    /// on for at least `tail` after its last step.
    pub fn play(
        &mut self,
        plan: &Arc<Plan>,
        time: Duration,
        tail: Duration,
        watcher: &mut impl Watcher,
    ) -> Result<RealRun, InputError> {
        layout::check_time(plan, time)?;
        let layouts = Layout::all(plan, &self.programs)?;
        self.clusters =
            self.prepare(&layouts, plan).map_err(|why| InputError::new(&plan.scenario.source.path, None, why))?;
        let binaries = self.clusters[0].binaries();
        let deadline = Instant::now() + time.min(layout::LONGEST_RUN);
        let mut run = Run::on(Real::new(&mut self.clusters, plan, deadline, tail), plan, &Setup::default());
        run.keep_snapshots();
        let (mut entries, mut pace, mut in_steps) = (Recorder::default(), Pace::default(), None);
        while let Some(offer) = run.offer().filter(|_| !watcher.has_seen_enough()) {
            run.take(&offer, None);
            pace.note(&run);
            run.show(&mut entries, offer.was_held);
            run.show(watcher, offer.was_held);
            if run.is_in_tail() && in_steps.is_none() {
                in_steps = Some(run.backend.take_reconciles());
            }
        }
        pace.note(&run);
        let in_steps = in_steps.unwrap_or_else(|| run.backend.take_reconciles());
        let reconciles = [in_steps, run.backend.take_reconciles()];
        Ok(RealRun { history: entries.finish(run.cluster().began(), run.outcome()), pace, binaries, reconciles })
    }

    fn prepare(&mut self, layouts: &[Layout], plan: &Plan) -> Result<Vec<Cluster>, String> {
        // A cluster that cannot be emptied is replaced. The manager goes first, and so leaves its workers alone.
        let mut kept = std::mem::take(&mut self.clusters);
        kept.retain_mut(|cluster| layouts.iter().any(|it| cluster.layout.serves(it)) && cluster.reset().is_ok());
        let mut provide = |layout| match kept.iter().position(|cluster| cluster.layout.serves(layout)) {
            Some(at) => Ok(kept.remove(at)),
            None => Cluster::new(layout),
        };
        let mut clusters: Vec<_> = layouts.iter().map(&mut provide).collect::<Result<_, _>>()?;
        let ([cluster, workers @ ..], [layout, of_workers @ ..]) = (&mut clusters[..], layouts) else {
            unreachable!("a plan has a cluster of its own");
        };
        workers.iter_mut().zip(of_workers).try_for_each(|(worker, layout)| worker.populate(layout))?;
        kubeconfigs::install(plan, cluster, workers)?;
        for document in &plan.policies {
            let creation =
                cluster.proxy.clone().submit(Actor::USER, Request::create(document.object.clone()), None, false);
            cluster
                .runtime
                .block_on(creation)
                .map_err(|error| format!("{}:{}: {error}", document.file, document.line))?;
        }
        std::thread::sleep(if plan.policies.is_empty() { Duration::ZERO } else { POLICY_LAG });
        cluster.populate(layout)?;
        // The log is to have the run, and not what it took to start the cluster. The API server goes on appending.
        if let Some(log) = &layout.audit_log {
            std::fs::write(log, "").map_err(|error| format!("cannot write {}: {error}", log.display()))?;
        }
        Ok(clusters)
    }
}
