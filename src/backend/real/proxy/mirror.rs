//! What is stored, as the writes that pass through the proxy have left it.
//!
//! Writes of one object take turns, so each has an exact before and after. Nobody hears of a write, by reply or by
//! watch, until it has been reported. So no effect is reported before its cause.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex},
};

use serde_json::Value;
use tokio::sync::{OwnedMutexGuard, watch};

use crate::api::{Key, Object, Typed, wire};

/// Reads an object whole, but for `managedFields`, which only repeats the rest.
pub fn decode(mut value: Value) -> Result<Object, String> {
    if let Some(meta) = value["metadata"].as_object_mut() {
        meta.remove("managedFields");
    }
    let name = format!("{} {}", value["kind"], value["metadata"]["name"]);
    wire::decode(value).map_err(|error| format!("the stored {name} cannot be read: {error}"))
}

#[derive(Default)]
pub struct Mirror {
    objects: Mutex<BTreeMap<Key, Object>>,
    turns: Mutex<BTreeMap<Key, Arc<tokio::sync::Mutex<()>>>>,
    flights: watch::Sender<Flights>,
}

/// The requests that the API server has been sent and that have not been reported.
#[derive(Default)]
struct Flights {
    keys: BTreeMap<u64, Key>,
    sent: u64,
}

/// The right to send a request about one object. Objects whose names are still to be generated need not take turns.
pub struct Turn<'a> {
    pub number: u64,
    mirror: &'a Mirror,
    _guard: Option<OwnedMutexGuard<()>>,
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        self.mirror.flights.send_modify(|flights| _ = flights.keys.remove(&self.number));
    }
}

impl Mirror {
    pub fn get(&self, key: Key) -> Option<Object> {
        self.objects.lock().unwrap().get(&key).cloned()
    }

    pub fn objects(&self) -> Vec<Object> {
        self.objects.lock().unwrap().values().cloned().collect()
    }

    pub fn put(&self, key: Key, object: Option<Object>) {
        self.put_and(key, object, || ());
    }

    /// Nobody can read the object before `report` has run, nor the old one after.
    pub fn put_and(&self, key: Key, object: Option<Object>, report: impl FnOnce()) {
        let mut objects = self.objects.lock().unwrap();
        match object {
            Some(object) => objects.insert(key, object),
            None => objects.remove(&key),
        };
        report();
    }

    pub fn is_busy(&self) -> bool {
        !self.flights.borrow().keys.is_empty()
    }

    /// Waits until every request that has been sent is reported.
    pub async fn drain(&self) {
        let _ = self.flights.subscribe().wait_for(|flights| flights.keys.is_empty()).await;
    }

    pub async fn turn(&self, key: Key) -> Turn<'_> {
        let lock = (!key.name.is_empty()).then(|| self.turns.lock().unwrap().entry(key).or_default().clone());
        let guard = match lock {
            Some(lock) => Some(lock.lock_owned().await),
            None => None,
        };
        let mut number = 0;
        self.flights.send_modify(|flights| {
            flights.sent += 1;
            number = flights.sent;
            flights.keys.insert(number, key);
        });
        Turn { number, mirror: self, _guard: guard }
    }

    /// Waits until the write that gave an object this resource version has been reported.
    pub async fn catch_up(&self, key: Key, version: u64) {
        let (mut flights, sent) = (self.flights.subscribe(), self.flights.borrow().sent);
        let may_be_it = |own: &Key| *own == key || own.kind == key.kind && own.name.is_empty();
        let is_reported = |flights: &Flights| {
            self.get(key).is_some_and(|object| object.meta().resource_version.0 >= version)
                || !flights.keys.range(..=sent).any(|(_, own)| may_be_it(own))
        };
        let _ = flights.wait_for(is_reported).await;
    }
}
