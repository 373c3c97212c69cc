//! The Pod writes that a controller has sent and not yet seen in its cache: Kueue's `expectations.Store`.

use std::collections::BTreeSet;

use crate::{
    api::{Key, Pod, Str},
    apiserver::Error,
    controllers::kueue::manager::max_parallelism,
    events::ReportedMemory,
    runtime::{Ctx, Local, View},
};

/// Which write is awaited, and so which controller's store it is in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Awaited {
    Finalized,
    Ungated,
    SentToDomain,
}

/// Each entry is a write, the key of a Pod group or a chain of slices, and a Pod's UID.
#[derive(Clone, Default, Hash)]
struct PodExpectations(BTreeSet<(Awaited, Key, Str)>);

impl Awaited {
    pub fn satisfied(self, cx: &Ctx, key: Key) -> bool {
        cx.read(|view| {
            let first = view.memory::<PodExpectations>().and_then(|all| all.0.range((self, key, Str::EMPTY)..).next());
            first.is_none_or(|(write, owner, _)| (*write, *owner) != (self, key))
        })
    }

    pub fn observed_uid(self, local: &mut Local, key: Key, pod: &Pod) {
        local.memory::<PodExpectations>().0.remove(&(self, key, pod.meta.uid));
    }

    /// Writes to each Pod and awaits the event, unless `write` fails or answers that it changed nothing.
    pub async fn write_each(
        self,
        cx: &Ctx,
        key: Key,
        pods: &[Pod],
        write: impl AsyncFn(&Pod) -> Result<bool, Error>,
    ) -> Result<(), Error> {
        if pods.is_empty() {
            return Ok(());
        }
        cx.memory(|all: &mut PodExpectations| all.0.extend(pods.iter().map(|pod| (self, key, pod.meta.uid))));
        parallelize_until(cx, pods, async |pod| {
            let written = write(pod).await;
            if written != Ok(true) {
                cx.effect(|local| self.observed_uid(local, key, pod));
            }
            written.map(drop)
        })
        .await
    }
}

/// `parallelize.Until`: every item is tried, and the first error is returned.
pub async fn parallelize_until<T, E>(cx: &Ctx, items: &[T], work: impl AsyncFn(&T) -> Result<(), E>) -> Result<(), E> {
    let mut outcome = Ok(());
    for batch in items.chunks(max_parallelism(cx.release())) {
        let results = cx.all(batch.iter().map(|item| work(item))).await;
        outcome = outcome.and(results.into_iter().collect());
    }
    outcome
}

/// What the Pod reconciler and the ungaters are waiting for.
pub fn beliefs(view: &View) -> impl Iterator<Item = ReportedMemory> {
    view.memory::<PodExpectations>().into_iter().flat_map(|all| &all.0).map(|&(write, object, _)| {
        let what = match write {
            Awaited::Finalized => "the removal of a Pod's finalizer",
            Awaited::Ungated | Awaited::SentToDomain => "the ungating of a Pod",
        };
        ReportedMemory::Awaiting { object, what }
    })
}
