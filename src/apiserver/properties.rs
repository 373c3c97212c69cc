//! What holds of the API server and its store over any sequence of requests.

use std::{collections::BTreeMap, sync::Arc};

use rand::{RngExt, SeedableRng, seq::IndexedRandom};
use rand_chacha::ChaCha8Rng;
use serde_json::{Value, json};

use super::*;
use crate::{
    api::{Key, Kind, Object, Stamp, Time, Typed, wire},
    releases::{Component, Release},
};

const KINDS: [Kind; 3] = [Kind::Job, Kind::Pod, Kind::Workload];
const NAMES: [&str; 2] = ["a", "b"];

struct NoWebhooks;

impl Admission for NoWebhooks {
    fn run(&self, _: Stage, _: &mut Review) -> Result<(), Error> {
        Ok(())
    }

    fn api_version(&self, kind: Kind) -> &'static str {
        kind.versions()[0]
    }
}

/// Sends random requests, and remembers every version of every object.
struct Fuzzer {
    random: ChaCha8Rng,
    release: Release,
    store: Store,
    now: Stamp,
    versions: Vec<Object>,
}

/// A request, with the stored object before and after it.
struct Exchange {
    request: Request,
    result: Result<(), Error>,
    before: Option<Object>,
    after: Option<Object>,
}

fn fresh(key: Key) -> Object {
    let pod = json!({"restartPolicy": "Never", "containers": [{"name": "main", "image": "worker"}]});
    let spec = match key.kind {
        Kind::Job => json!({"template": {"spec": pod}}),
        Kind::Workload => json!({"podSets": [{"name": "main", "template": {"spec": pod}}]}),
        Kind::Pod => pod,
        _ => json!({}),
    };
    let (api_version, meta) = (NoWebhooks.api_version(key.kind), json!({"name": key.name, "namespace": key.namespace}));
    wire::decode(json!({"apiVersion": api_version, "kind": key.kind.name(), "metadata": meta, "spec": spec})).unwrap()
}

impl Fuzzer {
    fn new(seed: u64) -> Self {
        let mut random = ChaCha8Rng::seed_from_u64(seed);
        let version = *Component::ApiServer.releases().choose(&mut random).unwrap();
        let (mut store, home) = (Store::default(), Key::cluster(Kind::Namespace, "default".into()));
        store.put(home, Some(fresh(home)), Time::START, 0);
        let release = Release::new(Component::ApiServer, version);
        Self { random, release, store, now: Time::START.stamp(), versions: Vec::new() }
    }

    fn patch(&mut self) -> Value {
        let random = &mut self.random;
        let number = *[-1, 0, 1, 2, 2_000_000_000, i64::from(i32::MAX), i64::MAX].choose(random).unwrap();
        let (name, on) = (NAMES.choose(random).unwrap(), random.random_bool(0.5));
        let owner = json!({"apiVersion": "batch/v1", "kind": "Job", "name": name, "uid": "u", "controller": true});
        let patches = [
            json!({"metadata": {"finalizers": on.then_some(["example.com/keep"])}}),
            json!({"metadata": {"ownerReferences": on.then_some([owner])}}),
            json!({"metadata": {"labels": {"team": name}, "generation": number, "uid": on.then_some("other")}}),
            json!({"metadata": {"deletionTimestamp": null, "creationTimestamp": "2000-01-01T00:00:00Z"}}),
            json!({"spec": {"parallelism": number, "priority": number}, "status": {"active": number}}),
            json!({"spec": {"completions": number, "backoffLimit": number, "activeDeadlineSeconds": number}}),
            json!({"spec": {"suspend": on, "queueName": name}, "status": {"phase": "Running"}}),
            json!({"status": {"succeeded": number, "failed": number, "completedIndexes": format!("0-{number}")}}),
        ];
        patches.choose(random).unwrap().clone()
    }

    fn request(&mut self) -> Request {
        let random = &mut self.random;
        let key = Key::new(*KINDS.choose(random).unwrap(), "default".into(), (*NAMES.choose(random).unwrap()).into());
        let part = if random.random_bool(0.3) { Part::Status } else { Part::Main };
        let seen = self.versions.iter().rev().filter(|it| it.key() == key).nth(random.random_range(0..2));
        let propagation = *[Propagation::Background, Propagation::Foreground].choose(random).unwrap();
        let body = match (random.random_range(0..10), seen) {
            (0 | 1, _) => return Request::create(fresh(key)),
            (2, _) => {
                return Request { key, part: Part::Main, body: Body::Delete(DeleteOptions::propagating(propagation)) };
            }
            (3 | 4, Some(seen)) => Body::Update { sent: seen.clone(), meant: None },
            _ => Body::MergePatch(Arc::new(self.patch())),
        };
        Request { key, part, body }
    }

    fn send(&mut self, request: Request) -> Exchange {
        self.now.0 += 1;
        let (key, before) = (request.key, self.store.find(request.key).cloned());
        let server = Server { store: &self.store, release: &self.release, admission: &NoWebhooks, now: self.now };
        let result = server.decide(&request).map(|decision| match decision {
            Decision::Keep(_) => {}
            Decision::Store(object) => self.versions.extend(self.store.put(key, Some(object), self.now.time(), 0)),
            Decision::Remove(_) | Decision::StoreAndRemove(_) => drop(self.store.put(key, None, self.now.time(), 0)),
        });
        Exchange { request, result, before, after: self.store.find(key).cloned() }
    }
}

/// Runs a check on each exchange of many sequences. It answers whether it applied, which must be often.
fn for_all(mut check: impl FnMut(&mut Fuzzer, Exchange) -> bool) {
    let mut applied = 0;
    for mut fuzzer in (0..12).map(Fuzzer::new) {
        for _ in 0..150 {
            let request = fuzzer.request();
            let exchange = fuzzer.send(request);
            applied += usize::from(check(&mut fuzzer, exchange));
        }
    }
    assert!(applied > 30, "the check applied only {applied} times");
}

#[test]
fn a_write_keeps_identity_and_touches_only_its_own_half() {
    for_all(|_, Exchange { request, before, after, .. }| {
        let Some((old, new)) = before.zip(after).filter(|(old, new)| old != new) else { return false };
        let (was, is) = (old.meta(), new.meta());
        assert_eq!((was.uid, was.creation_timestamp), (is.uid, is.creation_timestamp), "{request}");
        assert!(is.resource_version > was.resource_version && is.is_deleting() >= was.is_deleting(), "{request}");
        assert!(if request.part == Part::Status { new.same_spec(&old) } else { new.same_status(&old) }, "{request}");
        let moves = !new.same_spec(&old) || is.is_deleting() != was.is_deleting();
        assert_eq!(is.generation, was.generation + i64::from(moves), "{request}");
        true
    });
}

#[test]
fn an_update_passes_only_from_the_stored_version() {
    for_all(|_, Exchange { request, result, before, after }| {
        let (Body::Update { sent, .. }, Some(stored)) = (request.body, &before) else { return false };
        assert_eq!(result.is_err_and(|error| error.is_conflict()), sent != *stored);
        assert_eq!(before, after);
        true
    });
}

#[test]
fn a_repeated_patch_changes_nothing() {
    for_all(|fuzzer, first| {
        let applies = matches!(first.request.body, Body::MergePatch(_)) && first.result.is_ok();
        assert!(!applies || fuzzer.send(first.request).after == first.after);
        applies
    });
}

#[test]
fn a_deleted_object_stays_exactly_as_long_as_its_finalizers() {
    for_all(|_, Exchange { request, before, after, .. }| {
        let is_kept = before.is_some_and(|old| old.meta().has_finalizer("example.com/keep"));
        assert!(after.is_some() || !is_kept || !matches!(request.body, Body::Delete(_)));
        after.filter(|new| new.meta().is_deleting()).inspect(|new| assert!(!new.meta().finalizers.is_empty())).is_some()
    });
}

/// A cache that has taken in some number of changes.
struct Lagging<'a>(&'a Store, u64);

impl Read for Lagging<'_> {
    fn cursor(&self, kind: Kind) -> (&Table, u64) {
        (self.0.table(kind), self.1)
    }
}

#[test]
fn a_lagging_cache_lists_and_selects_what_was_stored_then() {
    let owner = Key::new(Kind::Job, "default".into(), "a".into());
    for mut fuzzer in (0..12).map(Fuzzer::new) {
        let mut history = BTreeMap::<u64, Vec<Object>>::new();
        for step in 0..300 {
            let request = fuzzer.request();
            fuzzer.send(request);
            let store = &mut fuzzer.store;
            history.insert(store.table(Kind::Pod).head(), store.all(Kind::Pod).into_iter().cloned().collect());
            if step % 7 == 0 && history.len() > 4 {
                history.pop_first();
                store.trim(Kind::Pod, *history.keys().next().unwrap());
            }
            for (cursor, pods) in &history {
                let cache = Lagging(store, *cursor);
                assert_eq!(cache.all(Kind::Pod), Vec::from_iter(pods));
                let owned = pods.iter().filter(|pod| pod.meta().controller_key() == Some(owner));
                assert!(cache.indexed(Kind::Pod, Index::Owner(owner)).eq(owned));
            }
        }
    }
}
