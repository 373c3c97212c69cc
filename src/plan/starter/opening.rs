//! The steps that make what was there before an audit log began.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::json;

use super::writer::Writer;
use crate::{
    api::{ClusterQueue, Key, Kind, LocalQueue, Object, Pod, QUEUE_NAME, Str, Typed, Workload},
    judge::arithmetic,
    manifest::{self, Document},
    plan::dump,
    scenario::format::raw_string,
};

#[derive(Default)]
pub struct Opening {
    /// What is older than the log, as the log first shows it.
    pub existing: Vec<Object>,
    /// What the steps try to create, and whether that was accepted.
    pub made: BTreeMap<Key, bool>,
    /// What stored objects show to exist, and for a class its priority.
    needed: BTreeMap<Key, i32>,
}

/// Whether a user made it. A log has only the Nodes that were written to, which would be too few.
fn is_replayed(object: &Object) -> bool {
    let is_child = object
        .meta()
        .owner_references
        .iter()
        .map(|it| it.key(Str::EMPTY).kind)
        .any(|kind| kind.is_work() && !kind.is_serving());
    let is_batch = object.kind() != Kind::Pod || object.meta().labels.contains(QUEUE_NAME);
    !is_child && is_batch && !object.has_ended() && !matches!(object.kind(), Kind::Node | Kind::Other(_))
}

impl Opening {
    pub fn note_needs(&mut self, object: &Object) {
        let mut need = |kind, name: Str, priority| {
            if !name.is_empty() {
                self.needed.entry(Key::cluster(kind, name)).or_insert(priority);
            }
        };
        need(Kind::Namespace, object.meta().namespace, 0);
        if let Some(queue) = object.to::<ClusterQueue>().filter(|it| it.status.conditions.is_true("Active")) {
            arithmetic::flavor_names(queue).for_each(|name| need(Kind::ResourceFlavor, name, 0));
            arithmetic::check_names(queue).for_each(|name| need(Kind::AdmissionCheck, name, 0));
        }
        if let Some(local) = object.to::<LocalQueue>().filter(|it| it.status.conditions.is_true("Active")) {
            need(Kind::ClusterQueue, local.spec.cluster_queue, 0);
        }
        if let Some(pod) = object.to::<Pod>() {
            need(Kind::PriorityClass, pod.spec.priority_class_name, pod.spec.priority.unwrap_or(0));
            need(Kind::RuntimeClass, pod.spec.runtime_class_name, 0);
        }
        if let Some(workload) = object.to::<Workload>()
            && let Some(class) = &workload.spec.priority_class_ref
        {
            let kind = if class.kind == "PriorityClass" { Kind::PriorityClass } else { Kind::WorkloadPriorityClass };
            need(kind, class.name, workload.priority());
        }
    }

    /// `dumped` fills in the queues, flavors and classes that the log does not show.
    pub fn steps(&mut self, writer: &Writer, dumped: &[&Document], notes: &mut Vec<String>) -> String {
        let mut objects = self.known(dumped);
        objects.values().for_each(|object| self.note_needs(object));
        let built_in = BTreeSet::from_iter(dump::built_in().map(|it| it.key()));
        for (key, priority) in &self.needed {
            if objects.contains_key(key) || self.made.get(key) == Some(&true) || built_in.contains(key) {
                continue;
            }
            let stand_in = dump::stand_in(*key, *priority);
            let result = if stand_in.is_some() { "a plain one stands in" } else { "the scenario lacks it" };
            let note = format!("{key} is not in the log, so {result}; give a dump of the cluster too");
            notes.extend((key.kind != Kind::Namespace).then_some(note));
            objects.extend(stand_in.map(|object| (*key, object)));
        }
        self.made.extend(objects.keys().map(|key| (*key, true)));
        objects.retain(|key, _| !built_in.contains(key));
        let (mut work, setup): (Vec<_>, Vec<_>) = objects.values().partition(|it| it.kind().is_work());
        notes.extend(
            (!work.is_empty()).then(|| "the jobs that are older than the log are submitted anew, first".into()),
        );
        // Those that ran must get their quota before those that waited.
        work.sort_by_key(|it| (it.as_job().and_then(|job| job.suspension()), it.meta().creation_timestamp));
        create(writer, &setup) + &create(writer, &work)
    }

    fn known(&mut self, dumped: &[&Document]) -> BTreeMap<Key, Object> {
        let existing = std::mem::take(&mut self.existing);
        let replayed = BTreeSet::from_iter(existing.iter().filter(|it| is_replayed(it)).map(Typed::key));
        let document = |object| Document { object, api_version: Str::EMPTY, file: "".into(), line: 1 };
        let existing = manifest::resubmit(existing.into_iter().map(document).collect(), &mut Vec::new());
        let existing = existing.into_iter().map(|it| it.object).filter(|it| replayed.contains(&it.key()));
        let is_setup =
            |it: &&Object| is_replayed(it) && !it.kind().is_work() && self.made.get(&it.key()) != Some(&true);
        let dumped = dumped.iter().map(|it| &it.object).filter(is_setup).cloned();
        dumped.chain(existing).map(|object| (object.key(), object)).collect()
    }
}

fn create(writer: &Writer, objects: &[&Object]) -> String {
    let mut text = String::from_iter(objects.iter().map(|it| format!("        {},\n", writer.create(it, it.key()))));
    let checks = objects.iter().filter(|it| it.kind() == Kind::AdmissionCheck);
    for check in checks.filter(|it| it.conditions().is_some_and(|all| all.is_true("Active"))) {
        let status = json!({"status": writer.encoded(check)["status"]}).to_string();
        text += &format!("        PatchStatus(\"{}\", {}),\n", check.key(), raw_string(&status));
    }
    if text.is_empty() { text } else { text + "        Settle,\n" }
}
