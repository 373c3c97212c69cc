//! Whether a scenario runs MultiKueue's controllers, and the uses of them that are not modelled.

use super::{
    Plan, Scenario,
    script::{self, Ask, Op},
};
use crate::{
    api::{AdmissionCheck, Kind, MultiKueueCluster, Object, QUEUE_NAME, Typed},
    apiserver::{Body, Part},
    input::Warning,
    kinds,
    manifest::{self, Document},
    releases::Component,
};

const ELASTIC_JOB: &str = "kueue.x-k8s.io/elastic-job";

fn is_multikueue(object: &Object) -> bool {
    matches!(object.kind(), Kind::MultiKueueCluster | Kind::MultiKueueConfig)
        || object.to().is_some_and(AdmissionCheck::is_multikueue)
}

impl Scenario {
    /// A dump has no workers, and a scenario that waives `controllerName` and activates a check plays its controller.
    pub(super) fn runs_multikueue(&self) -> bool {
        let lines = script::nested(&self.lines);
        let is_activation = |op: &Op| matches!(op, Op::Ask(Ask::Change(target, Part::Status, _), _) if target.kind() == Kind::AdmissionCheck);
        let is_played =
            || self.file.waive.iter().any(|it| it == "controllerName") && lines.iter().any(|it| is_activation(&it.op));
        let mut documents = lines.iter().filter(|line| line.cluster.is_empty()).flat_map(|line| line.op.documents());
        !self.file.workers.is_empty()
            || self.state.is_empty() && documents.any(|it| is_multikueue(&it.object)) && !is_played()
    }
}

/// Drops the gaps that reading a manifest has left for MultiKueue if it is modelled here, and adds narrower ones.
pub(super) fn review(plan: &mut Plan) {
    let is_modelled = plan.all_programs().all(|program| program.release.has_modelled_multikueue());
    if is_modelled && plan.scenario.state.is_empty() {
        plan.warnings.retain(|warning| !manifest::concerns_multikueue(warning));
    } else if !plan.workers.is_empty() {
        let (source, message) =
            (&plan.scenario.source, "worker clusters are not modelled with a `state` or before Kueue 0.19");
        plan.warnings
            .push(Warning::new(&source.path, source.error_at("workers", "").line, message).leaving_gap("workers"));
    }
    if plan.programs.iter().any(|program| program.connections.is_some()) {
        let gaps = [of_documents(plan), of_steps(plan)].concat();
        plan.warnings.extend(gaps);
    }
}

fn of_documents(plan: &Plan) -> Vec<Warning> {
    let has_secret =
        |name| plan.submitted().any(|it| it.object.kind().name() == "Secret" && it.object.meta().name == name);
    let has_no_worker = |cluster: &MultiKueueCluster| {
        plan.workers.iter().all(|worker| worker.name != cluster.meta.name)
            && cluster.spec.secret().is_none_or(has_secret)
    };
    let manager = plan.lines.iter().filter(|line| line.cluster.is_empty()).flat_map(|line| line.op.documents());
    let in_workers = plan.lines.iter().filter(|line| !line.cluster.is_empty()).flat_map(|line| line.op.documents());
    let of_manager = manager.filter_map(|document| {
        let (object, meta) = (&document.object, document.object.meta());
        let is_queued = meta.labels.contains(QUEUE_NAME) && (object.kind().is_job() || object.kind() == Kind::Pod);
        let (name, what) = match object {
            Object::MultiKueueCluster(it) if has_no_worker(it) => {
                ("workers", "has a kubeconfig, but no worker has its name")
            }
            Object::Topology(_) => ("Topology", "is in the manager, and MultiKueue is not modelled with a Topology"),
            _ if meta.annotations.value(ELASTIC_JOB) == "true" => {
                (ELASTIC_JOB, "is elastic, which is not modelled with MultiKueue")
            }
            _ if is_queued && !kinds::is_dispatchable(object.kind()) => {
                (object.kind().name(), "is of a kind that is not modelled with MultiKueue")
            }
            _ => return None,
        };
        Some(gap(document, name, what))
    });
    let nested = in_workers.filter(|it| is_multikueue(&it.object));
    of_manager.chain(nested.map(|it| gap(it, "workers", "makes a worker a manager, which is not modelled"))).collect()
}

fn gap(Document { object, file, line, .. }: &Document, name: &str, what: &str) -> Warning {
    Warning::new(file, Some(*line), format!("{} {what}", object.key())).leaving_gap(name)
}

fn of_steps(plan: &Plan) -> Vec<Warning> {
    let lines = plan.lines.iter().filter_map(|line| {
        let what = match &line.op {
            Op::Ask(Ask::Change(target, Part::Main, body), handling)
                if handling.refusal.is_none() && line.cluster.is_empty() =>
            {
                let is_edit = target.kind() == Kind::MultiKueueCluster && !matches!(body, Body::Delete(_));
                (is_edit || target.kind().name() == "secret")
                    .then_some(("kubeconfig", "a change of a worker's kubeconfig"))?
            }
            Op::Pause(Component::ApiServer) if !line.cluster.is_empty() => ("Pause", "a worker that hangs"),
            _ => return None,
        };
        Some(plan.warning(line.number, format!("{} is not modelled", what.1)).leaving_gap(what.0))
    });
    lines.collect()
}
