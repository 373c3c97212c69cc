//! Objects that Kueue's configuration treats otherwise than their labels suggest.

use rustc_hash::FxHashSet;

use crate::{
    api::{Kind, KueueConfig, Object, QUEUE_NAME, Typed},
    input::Warning,
    manifest::{self, Document},
    plan::{Plan, dump, queued::queues_its_pods},
    releases::{Component, KueueGate, KueueJobs},
};

pub fn review(plan: &Plan) -> Vec<Warning> {
    let Some(kueue) = plan.programs.iter().find(|it| it.release.component == Component::Kueue) else {
        return Vec::new();
    };
    let (config, release) = (kueue.config::<KueueConfig>(), &kueue.release);
    let documents = || plan.scenario.state.iter().chain(plan.submitted());
    let keys = documents().map(|it| it.object.key());
    let default_queues = keys.filter(|key| key.kind == Kind::LocalQueue && key.name == "default");
    let default_queues = default_queues.filter(|_| release.has(KueueGate::LocalQueueDefaulting));
    let defaulted = FxHashSet::from_iter(default_queues.map(|key| key.namespace));
    let manages_unlabelled = |namespace| {
        let own =
            documents().map(|it| &it.object).find(|it| it.kind() == Kind::Namespace && it.meta().name == namespace);
        let mut labels = dump::namespace(namespace).meta().labels.clone();
        own.into_iter().for_each(|own| labels.merge(&own.meta().labels));
        config.selects_namespace(&labels)
    };
    let mut said = FxHashSet::default();
    let warning = |Document { object, file, line, .. }: &Document| {
        let (kind, meta) = (object.kind(), object.meta());
        let is_job = (kind.is_job() || kind == Kind::Pod) && meta.controller().is_none();
        let (is_labelled, version) = (meta.labels.contains(QUEUE_NAME), release.version);
        let why = match object {
            _ if said.contains(&kind) => return None,
            Object::Other(other)
                if (config.manage_jobs_without_queue_name || defaulted.contains(&meta.namespace))
                    && !is_labelled
                    && manifest::runs_pods(other)
                    && manages_unlabelled(meta.namespace) =>
            {
                "is not modelled, and Kueue may queue its Pods although they have no queue label".into()
            }
            _ if is_job && is_labelled && !config.integrates(kind) => {
                format!("has a queue label, but Kueue {version} runs without that integration and leaves it alone")
            }
            _ if is_job
                && !is_labelled
                && meta.annotations.contains(QUEUE_NAME)
                && release.has(KueueJobs::QueueLabelOnly) =>
            {
                format!("names its queue in an annotation, and Kueue {version} reads only the label")
            }
            _ if is_job && queues_its_pods(object) && !config.integrates(Kind::Pod) => {
                format!("has its queue label on its Pod template, where Kueue {version} does not read it as configured")
            }
            _ => return None,
        };
        said.insert(kind);
        let warning = Warning::new(file, Some(*line), format!("{} {why}", object.key()));
        Some(if is_job { warning } else { warning.leaving_gap(kind.name()) })
    };
    documents().filter_map(warning).collect()
}
