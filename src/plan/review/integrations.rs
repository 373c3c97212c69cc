//! Objects that Kueue's configuration treats otherwise than their labels suggest.

use itertools::Itertools;
use rustc_hash::FxHashSet;

use crate::{
    api::{Kind, KueueConfig, Object, QUEUE_NAME, Str, Typed},
    input::Warning,
    manifest::{self, Document},
    plan::{Plan, dump, queued::queues_its_pods},
    releases::{Component, KueueGate, KueueJobs, Release},
};

/// One warning of each sort for each kind.
pub fn review(plan: &Plan) -> Vec<Warning> {
    let Some(kueue) = plan.programs.iter().find(|it| it.release.component == Component::Kueue) else {
        return Vec::new();
    };
    let (config, release) = (kueue.config::<KueueConfig>(), &kueue.release);
    let documents = || plan.scenario.state.iter().chain(plan.submitted());
    let warning =
        |it: &Document, why: &str| Warning::new(&it.file, Some(it.line), format!("{} {why}", it.object.key()));
    let ignored = documents().filter_map(|it| Some((it, why_ignored(&it.object, config, release)?)));
    let ignored = ignored.unique_by(|(it, _)| it.object.kind()).map(|(it, why)| warning(it, &why));

    let default_queues =
        documents().map(|it| it.object.key()).filter(|it| it.kind == Kind::LocalQueue && it.name == "default");
    let defaulted = FxHashSet::from_iter(
        default_queues.map(|it| it.namespace).filter(|_| release.has(KueueGate::LocalQueueDefaulting)),
    );
    let is_claimed = |it: &&Document| {
        let meta = it.object.meta();
        (config.manage_jobs_without_queue_name || defaulted.contains(&meta.namespace))
            && !meta.labels.contains(QUEUE_NAME)
            && it.object.to().is_some_and(manifest::runs_pods)
            && is_managed(meta.namespace, config, documents())
    };
    let claimed = documents().filter(is_claimed).unique_by(|it| it.object.kind()).map(|it| {
        warning(it, "is not modelled, and Kueue may queue its Pods although they have no queue label")
            .leaving_gap(it.object.kind().name())
    });
    ignored.chain(claimed).collect()
}

fn is_managed<'a>(namespace: Str, config: &KueueConfig, documents: impl Iterator<Item = &'a Document>) -> bool {
    let built = dump::namespace(namespace);
    let mut labels = built.meta().labels.clone();
    documents.filter(|it| it.object.key() == built.key()).for_each(|it| labels.merge(&it.object.meta().labels));
    config.selects_namespace(&labels)
}

/// Why Kueue leaves alone a job that names a queue. A real one does so too, so that is no gap.
fn why_ignored(job: &Object, config: &KueueConfig, release: &Release) -> Option<String> {
    let (kind, meta, version) = (job.kind(), job.meta(), release.version);
    if !(kind.is_job() || kind == Kind::Pod) || meta.controller().is_some() {
        None
    } else if meta.labels.contains(QUEUE_NAME) && kind != Kind::ReplicaSet {
        (!config.integrates(kind)).then(|| {
            format!("has a queue label, but Kueue {version} runs without that integration and leaves it alone")
        })
    } else if meta.annotations.contains(QUEUE_NAME) && release.has(KueueJobs::QueueLabelOnly) {
        Some(format!("names its queue in an annotation, and Kueue {version} reads only the label"))
    } else {
        (queues_its_pods(job) && !config.integrates(Kind::Pod))
            .then(|| format!("has its queue label only on its Pods, and Kueue {version} runs without that integration"))
    }
}
