//! Puts entries in the order in which their requests took effect.
//!
//! An entry is written when its response has been sent, by which time others may have heard of the change through a
//! watch, and acted on it. Resource versions give the true order of the writes that have one.

use std::time::Duration;

use rustc_hash::FxHashMap;

use super::entry::Entry;
use crate::api::{Time, digest};

/// How far the clocks of two API servers may differ. Versions that say otherwise are those of another etcd.
const SKEW: Duration = Duration::from_secs(5);

/// Where an entry is kept, and what decides its place.
#[derive(Clone, Copy)]
pub struct Place {
    pub offset: u64,
    pub length: u32,
    /// When it took effect, once the places are sorted.
    pub at: Time,
    received: Time,
    identity: u64,
    object: u64,
    /// That of its response, or 0.
    version: u64,
    /// Its request named that version, so it did not make it.
    is_echo: bool,
}

impl Place {
    pub fn new(entry: &Entry, offset: u64, length: u32) -> Self {
        let (target, version) = (&entry.target, entry.version());
        Self {
            offset,
            length,
            at: entry.completed,
            received: entry.received,
            identity: entry.identity,
            object: digest(&(&target.resource, &target.namespace, &target.name)) as u64,
            version: version.unwrap_or(0),
            is_echo: version.is_some() && version == target.resource_version.parse().ok(),
        }
    }
}

/// Also drops the copies of an entry.
pub fn sort(places: &mut Vec<Place>) {
    places.sort_unstable_by_key(|it| (it.identity, it.offset));
    places.dedup_by_key(|it| it.identity);
    date_versions(places);
    date_the_rest(places);
    places.sort_unstable_by_key(|it| (it.at, it.version, it.is_echo, it.received, it.offset));
}

/// A version was made no later than the first response that shows it or a later one.
fn date_versions(places: &mut [Place]) {
    places.sort_unstable_by_key(|it| (it.version, it.object, it.is_echo, it.at, it.offset));
    let mut bound = Time(i64::MAX);
    let alike = places.chunk_by_mut(|a, b| (a.version, a.object) == (b.version, b.object));
    for alike in alike.rev().filter(|alike| alike[0].version > 0) {
        bound = alike.iter().map(|it| it.at).fold(bound, Time::min);
        let made = if bound + SKEW < alike[0].received { alike[0].at } else { bound };
        alike[1..].iter_mut().for_each(|it| (it.is_echo, it.at) = (true, made));
        alike[0].at = made;
    }
}

/// A removal has no version of its own. It is put as early as it can have been, so that it comes before its effects.
fn date_the_rest(places: &mut [Place]) {
    places.sort_unstable_by_key(|it| (it.received, it.offset));
    let mut latest = FxHashMap::<u64, (Time, u64)>::default();
    for place in places {
        let latest = latest.entry(place.object).or_default();
        if place.version == 0 {
            (place.at, place.version, place.is_echo) = (place.received.max(latest.0), latest.1, true);
        } else if place.is_echo {
            place.at = place.at.max(place.received);
        }
        *latest = (place.at, place.version).max(*latest);
    }
}
