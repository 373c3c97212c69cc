//! The controllers of Deployments, ReplicaSets and StatefulSets, and what they share.

mod claim;
pub mod deployment;
mod history;
pub mod replica_set;
pub mod stateful_set;

use std::time::Duration;

use crate::{
    api::{Key, Meta, OfKind, Pod, PodTemplate, Resource, Time, Typed, seconds, text},
    apiserver::{DeleteOptions, Error},
    runtime::Ctx,
};

const API_VERSION: &str = "apps/v1";

/// The cached object of a key, unless a dump has set it aside.
fn load<T: OfKind>(cx: &Ctx, key: Key) -> Option<T> {
    cx.load::<T>(key).filter(|it| !it.meta().is_set_aside())
}

/// `GetPodFromTemplate`.
fn pod_from_template(template: &PodTemplate, owner: &impl Typed) -> Pod {
    let meta = Meta {
        generate_name: text!("{}-", owner.meta().name),
        namespace: owner.meta().namespace,
        labels: template.meta.labels.clone(),
        annotations: template.meta.annotations.clone(),
        finalizers: template.meta.finalizers.clone(),
        owner_references: vec![owner.controller_reference(API_VERSION)].into(),
        ..Meta::default()
    };
    Resource { meta, spec: template.spec.clone(), status: Default::default() }.into()
}

/// When a ready Pod counts as available.
fn available_at(pod: &Pod, min_ready_seconds: i32) -> Option<Time> {
    let ready = pod.status.conditions.find_true("Ready")?;
    Some(if min_ready_seconds == 0 { Time(0) } else { ready.last_transition_time.time() + seconds(min_ready_seconds) })
}

/// `IsPodAvailable`.
fn is_available(pod: &Pod, min_ready_seconds: i32, now: Time) -> bool {
    available_at(pod, min_ready_seconds).is_some_and(|at| at <= now)
}

/// How long it is until the next of these Pods becomes available by time alone.
fn until_available(pods: &[Pod], min_ready_seconds: i32, now: Time) -> Option<Duration> {
    pods.iter().filter_map(|pod| available_at(pod, min_ready_seconds)).filter(|at| *at > now).min().map(|at| at - now)
}

fn count<T>(items: impl Iterator<Item = T>) -> i32 {
    items.count().try_into().unwrap_or(i32::MAX)
}

/// `slowStartBatch`: calls in batches of 1, 2, 4 and so on, until one fails. Returns how many succeeded.
async fn slow_start_batch<T>(
    items: &[T],
    call: impl AsyncFn(&T) -> Result<(), Error>,
    cx: &Ctx,
) -> (usize, Result<(), Error>) {
    let (mut rest, mut size, mut successes) = (items, 1, 0);
    while !rest.is_empty() {
        let batch;
        (batch, rest) = rest.split_at(size.min(rest.len()));
        let results = cx.all(batch.iter().map(|item| call(item))).await;
        successes += results.iter().filter(|result| result.is_ok()).count();
        if let Some(failure) = results.into_iter().find(Result::is_err) {
            return (successes, failure);
        }
        size *= 2;
    }
    (successes, Ok(()))
}

async fn delete(cx: &Ctx, object: &impl Typed) -> Result<(), Error> {
    cx.delete(object.key(), DeleteOptions::default()).await
}
