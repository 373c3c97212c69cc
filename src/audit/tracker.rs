//! Follows each object from entry to entry, and so tells what each request changed.

use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};
use serde_json::{Value, json};

use super::{
    AuditLog,
    bodies::{Seen, actor, body, estimate, is_batch, is_gone, slim},
    clients,
    entry::Entry,
};
use crate::{
    api::{Key, Kind, Object, PodSpec, ResourceVersion, Shared, Str, Time, Typed, digest, wire},
    apiserver::{Error, Part, Read, Reason, Request},
    events::{Action, Cluster, Effect, Event, Evidence, Exchange, Fact, Installation, State, Step, What, attribution},
    input::InputError,
    redact::Redactor,
};

/// Makes the events of one pass over a log.
pub struct Tracker {
    pub cluster: Cluster,
    pub redactor: Redactor,
    /// The first sign that writes are missing from the log.
    pub hole: Option<String>,
    /// The UIDs of the objects that were there before the log began.
    pub existing: FxHashSet<Str>,
    /// Whether the log is meant to have every write of a Pod.
    has_pods: bool,
    /// Whether Pod specs are kept whole.
    is_thorough: bool,
    /// The last version of each object that is counted and not stored, by the digest of its key.
    versions: FxHashMap<u64, u64>,
    /// The UIDs of what has been removed. A write that raced with the removal can come after it.
    removed: FxHashSet<Str>,
    /// Equal Pod specs are held once.
    specs: FxHashSet<Shared<PodSpec>>,
    /// What the next event begins with.
    facts: Vec<Fact>,
}

/// What a refusal says before its first colon: who refused, or which object.
fn without_detail(message: &str) -> &str {
    const SERVER_ERRORS: [&str; 3] = ["failed calling webhook", "conversion webhook", "etcdserver: "];
    let cause = SERVER_ERRORS.into_iter().find(|cause| message.contains(cause));
    cause.unwrap_or_else(|| message.split(':').next().unwrap_or_default())
}

impl Tracker {
    pub fn new(log: &AuditLog, installed: &[Arc<Installation>], redactor: Redactor) -> Self {
        let (hole, existing, is_thorough, versions, removed, specs) = Default::default();
        let mut cluster = Cluster::new(log.span().map_or(Time::START, |(began, _)| began));
        cluster.install(installed);
        // The judge looks at a release when its process starts.
        let facts = installed.iter().map(|it| Fact::Process(it.release.component, State::Running)).collect();
        let has_pods = log.census.evidence().contains(&Evidence::Pods);
        Self { cluster, redactor, hole, existing, has_pods, is_thorough, versions, removed, specs, facts }
    }

    /// Keeps every field, for a reader that writes the objects out again.
    pub fn thorough(self) -> Self {
        Self { is_thorough: true, ..self }
    }

    /// Calls `visit` with each event, and the cluster as that left it.
    pub fn follow(&mut self, log: &AuditLog, mut visit: impl FnMut(&Event, &Cluster)) -> Result<(), InputError> {
        for read in log.entries() {
            let unkept = |error| InputError::new(&std::env::temp_dir().display().to_string(), None, format!("{error}"));
            let (at, entry, bodies) = read.map_err(unkept)?;
            for seen in self.seen(at, entry, bodies) {
                let Some(action) = self.take(seen) else { continue };
                let step = Step { id: self.cluster.steps() + 1, cause: None, at, action, fault: None };
                let event = Event { facts: std::mem::take(&mut self.facts), ..Event::new(step) };
                self.cluster.apply(&event);
                visit(&event, &self.cluster);
            }
        }
        Ok(())
    }

    /// The deletion of a collection counts as one for each object.
    fn seen(&mut self, at: Time, mut entry: Entry, mut bodies: [Value; 2]) -> Vec<Seen> {
        for body in &mut bodies {
            if !self.is_thorough {
                slim(body, &mut self.redactor);
            }
            self.redactor.value(body);
        }
        for name in [&mut entry.target.namespace, &mut entry.target.name] {
            *name = self.redactor.name(name);
        }
        let (key, [sent, mut returned]) = (entry.target.key(), bodies);
        // Only if the request is known can it be told which words of a refusal repeat its secrets.
        let is_known = !matches!(key.kind, Kind::Other(_)) && (entry.has_request || key.kind.is_queue());
        let said = if is_known { &entry.status.message } else { without_detail(&entry.status.message) };
        entry.status.message = self.redactor.message(said);
        if entry.verb != "deletecollection" {
            return vec![Seen { at, entry, key, sent, returned }];
        }
        let names: Vec<Str> = match returned["items"].take() {
            _ if !entry.is_accepted() => Vec::new(),
            Value::Array(items) => {
                items.iter().filter_map(|it| it["metadata"]["name"].as_str()).map(Str::from).collect()
            }
            _ => {
                let stored = self.cluster.store.all(key.kind).into_iter().map(Typed::key);
                let names = Vec::from_iter(stored.filter(|it| it.namespace == key.namespace).map(|it| it.name));
                if !names.is_empty() && entry.query.contains("Selector=") {
                    self.note_hole(at, format!("some {} were deleted, and it does not say which", key.kind.plural()));
                    return Vec::new();
                }
                names
            }
        };
        let entry = Entry { verb: "delete".into(), response: None, ..entry };
        let each = |name| Seen {
            at,
            entry: entry.clone(),
            key: Key { name, ..key },
            sent: sent.clone(),
            returned: Value::Null,
        };
        names.into_iter().map(each).collect()
    }

    fn note_hole(&mut self, at: Time, what: String) {
        self.hole.get_or_insert_with(|| format!("at {} {what}", self.cluster.clock(at)));
    }

    /// Adds the facts of a request. `None` if it has none.
    fn take(&mut self, mut seen: Seen) -> Option<Action> {
        let (component, key) = (clients::component(&seen.entry), seen.key);
        if seen.entry.target.resource == "events" {
            let event = if seen.returned.is_null() { &seen.sent } else { &seen.returned };
            let fact = attribution::emitted(component, event).filter(|_| seen.entry.is_accepted())?;
            let Fact::Event { actor, object, .. } = fact else { return None };
            let is_followed = object.kind.is_work() && !object.kind.is_on_demand();
            self.facts.extend(is_followed.then_some(fact));
            return is_followed.then_some(Action::new(actor, What::Wake, Some(object)));
        }
        if seen.sent["dryRun"].is_array() {
            return None;
        }
        if seen.entry.target.subresource == "eviction" {
            seen.entry.verb = "delete".into();
        }
        let stored = self.cluster.store.find(key).cloned();
        let actor = actor(component, &seen, stored.as_ref());
        let (before, after, outcome) = self.effect(&mut seen, stored);
        let part = [Part::Status, Part::Binding].into_iter().find(|it| it.name() == seen.entry.target.subresource);
        let is_generated = seen.entry.verb == "create" && part.is_none() && seen.sent["metadata"]["name"].is_null();
        let name = if is_generated && !seen.sent.is_null() { Str::EMPTY } else { key.name };
        let body = body(seen, actor, after.as_ref().filter(|_| !matches!(outcome, Effect::Refused(_))));
        let request = Request { key: Key { name, ..key }, part: part.unwrap_or(Part::Main), body };
        let key = if key.name.is_empty() { request.target() } else { key };
        let action = Action::new(actor, What::send(&request), Some(key));
        let exchange = Exchange { actor, request, key, before, after, outcome, reply_lost: false, workings: None };
        self.facts.push(Fact::Exchange(Box::new(exchange)));
        Some(action)
    }

    /// What was stored before a request and after it, as far as that is known, and what the request did.
    fn effect(&mut self, seen: &mut Seen, stored: Option<Object>) -> (Option<Object>, Option<Object>, Effect) {
        let Seen { at, entry, key, .. } = &*seen;
        if !entry.is_accepted() {
            let error = Error::answered(entry.status.code, &entry.status.reason, &entry.status.message);
            if key.kind == Kind::Workload
                && entry.verb != "get"
                && entry.status.code != 429
                && error.reason == Reason::Injected
            {
                self.note_hole(*at, format!("a write of {key} timed out, and may have been carried out"));
            }
            return (stored.clone(), stored, Effect::Refused(error));
        }
        if entry.verb == "get" {
            return (stored.clone(), stored, Effect::Read);
        }
        // Most writes of a loop change nothing, and reading an object takes longer than all else.
        let is_same = |it: &&Object| entry.version() == Some(it.meta().resource_version.0);
        if stored.as_ref().filter(is_same).is_some() && !is_gone(seen) {
            return (stored.clone(), stored, Effect::Empty);
        }
        match self.returned(seen, stored.as_ref()) {
            Some(returned) => self.known_effect(seen, stored, returned),
            None => self.inferred_effect(seen, stored),
        }
    }

    /// The object in the response, if it is one that is stored.
    fn returned(&mut self, seen: &mut Seen, stored: Option<&Object>) -> Option<Object> {
        let mut object = match seen.returned["kind"].as_str()? {
            "PartialObjectMetadata" => {
                let mut object = stored?.clone();
                *object.meta_mut() = wire::decode_at("", seen.returned["metadata"].clone()).ok()?;
                object
            }
            kind if kind != seen.key.kind.name() || stored.is_none() && !is_batch(&seen.returned) => return None,
            _ => {
                let meta = json!({"metadata": seen.returned["metadata"]});
                let decoded = wire::decode(std::mem::replace(&mut seen.returned, meta));
                let unread = |error: &wire::DecodeError| format!("{} cannot be read at {}", seen.key, error.path);
                decoded.inspect_err(|error| self.note_hole(seen.at, unread(error))).ok()?
            }
        };
        self.share_specs(&mut object);
        Some(object).filter(|it| it.key() == seen.key)
    }

    fn share_specs(&mut self, object: &mut Object) {
        const MOST_SPECS: usize = 10_000;
        if self.specs.len() > MOST_SPECS {
            self.specs.clear();
        }
        let mut share = |spec: &mut Shared<PodSpec>| match self.specs.get(spec) {
            Some(equal) => *spec = equal.clone(),
            None => _ = self.specs.insert(spec.clone()),
        };
        match object {
            Object::Pod(pod) => share(&mut pod.spec),
            Object::Workload(workload) => workload.spec.pod_sets.iter_mut().for_each(|it| share(&mut it.template.spec)),
            _ => object.as_job_mut().into_iter().for_each(|job| job.edit_templates(&mut |_, it| share(&mut it.spec))),
        }
    }

    fn known_effect(
        &mut self,
        seen: &Seen,
        stored: Option<Object>,
        new: Object,
    ) -> (Option<Object>, Option<Object>, Effect) {
        let (Seen { at, entry, key, .. }, meta) = (seen, new.meta());
        let named = seen.sent["metadata"]["resourceVersion"].as_str().unwrap_or(&entry.target.resource_version);
        let named = named.parse().ok().map(ResourceVersion);
        if self.removed.contains(&meta.uid) {
            return (stored.clone(), stored, Effect::Stored);
        }
        let before = match stored {
            Some(old) if old.meta().uid != meta.uid && !old.meta().uid.is_empty() => {
                self.note_hole(*at, format!("{key} is another object, and the removal of the first is not there"));
                Some(old)
            }
            Some(old) if old.meta().resource_version > meta.resource_version && !is_gone(seen) => {
                return (Some(old.clone()), Some(old), Effect::Empty);
            }
            Some(old) => {
                // A binding and an eviction change a Pod, and do not return it.
                if named > Some(old.meta().resource_version) && key.kind != Kind::Pod && !old.meta().is_deleting() {
                    self.note_hole(*at, format!("a request names a version of {key} that no entry made"));
                }
                Some(old)
            }
            None if entry.verb == "create" || entry.status.code == 201 => None,
            None => {
                let is_logged = key.kind.is_work() && (key.kind != Kind::Pod || self.has_pods);
                // Timestamps have whole seconds, so within the first only the owner tells.
                let owner = meta.controller_key().and_then(|owner| self.cluster.store.find(owner));
                let is_new = |owner: &Object| {
                    let uid = owner.meta().uid;
                    !self.existing.contains(&uid) && meta.controller().is_some_and(|it| it.uid == uid)
                };
                if is_logged && (meta.creation_timestamp.time() > self.cluster.began() || owner.is_some_and(is_new)) {
                    self.note_hole(*at, format!("{key} is written to, and its creation is not there"));
                }
                Some(self.meet(new.clone()))
            }
        };
        if is_gone(seen) {
            self.removed.insert(meta.uid);
            return (before, None, Effect::Removed);
        }
        let outcome = if named == Some(meta.resource_version) { Effect::Empty } else { Effect::Stored };
        (before, Some(new), outcome)
    }

    /// An object from before the log. What the first write to it changed is not known.
    fn meet(&mut self, object: Object) -> Object {
        self.existing.insert(object.meta().uid);
        self.facts.push(Fact::Existing(object.clone()));
        object
    }

    /// The effect of a write whose response has no object that is stored.
    fn inferred_effect(&mut self, seen: &Seen, stored: Option<Object>) -> (Option<Object>, Option<Object>, Effect) {
        let Seen { at, entry, key, sent, .. } = seen;
        let (is_eviction, mut after) = (entry.target.subresource == "eviction", stored.clone());
        let outcome = match (entry.verb.as_str(), entry.version(), &mut after) {
            (_, Some(_), _) if is_gone(seen) => {
                self.versions.remove(&(digest(key) as u64));
                Effect::Removed
            }
            (_, Some(version), _) => match self.versions.insert(digest(key) as u64, version) {
                Some(last) if last >= version => Effect::Empty,
                _ => Effect::Stored,
            },
            // Only what is removed at once is answered with a `Status`.
            ("delete", _, Some(object))
                if is_eviction || entry.response.is_none() && !object.meta().finalizers.is_empty() =>
            {
                object.meta_mut().deletion_timestamp.get_or_insert(at.stamp());
                Effect::Stored
            }
            ("delete", ..) => Effect::Removed,
            (_, _, Some(Object::Pod(pod))) if entry.target.subresource == "binding" => {
                pod.spec.node_name = sent["target"]["name"].as_str().unwrap_or("node").into();
                Effect::Stored
            }
            (verb, _, after) if key.kind == Kind::Workload && sent.is_object() => {
                *after = estimate(*key, stored.as_ref().and_then(Object::to), sent).map(Object::from).or(after.take());
                if stored.is_none() && verb != "create" {
                    let met = after.take().map(|new| self.meet(new));
                    return (met.clone(), met, Effect::Unknown);
                }
                if *after == stored { Effect::Unknown } else { Effect::Stored }
            }
            ("create", ..) => Effect::Stored,
            _ => Effect::Unknown,
        };
        if outcome == Effect::Removed {
            self.removed.extend(after.take().map(|object| object.meta().uid).filter(|uid| !uid.is_empty()));
        }
        (stored, after, outcome)
    }
}
