//! Plays the model's stand-ins for the kubelet and for the jobs of bare Workloads, on the wall clock.

use std::{
    collections::BTreeMap,
    sync::Arc,
    time::{Duration, Instant},
};

use tokio::{runtime::Handle, task::JoinHandle};

use super::{clock::now, proxy::Proxy};
use crate::{
    api::{Key, Object, Pod, Typed, Workload},
    apiserver::{Body, DeleteOptions, Edit, Lock, Part, Reason, Request},
    controllers::{
        kubelet::{self, Lifecycle, PodWait},
        runner::Runner,
    },
    events::{Actor, Exchange},
    plan::Plan,
    releases::Component,
};

/// How soon a request is sent again when the API server or a webhook is down.
const RETRY: Duration = Duration::from_millis(500);

struct Task {
    due: Instant,
    /// A deleted Pod stops in every fair run, so the cluster is not at rest before it has.
    is_work: bool,
    handle: JoinHandle<()>,
}

pub struct StandIns {
    lifecycle: Lifecycle,
    runner: Runner,
    proxy: Arc<Proxy>,
    runtime: Handle,
    /// The present wait of each object, and those that it has left with a request perhaps still on its way.
    waits: BTreeMap<Key, Task>,
    leaving: Vec<JoinHandle<()>>,
}

fn edit<T: Typed>(basis: &T, part: Part, lock: Lock, change: impl Fn(&mut T) + Send + Sync + 'static) -> Request {
    let apply = Arc::new(move |object: &mut Object| T::cast_mut(object).into_iter().for_each(&change));
    Request { key: basis.key(), part, body: Body::Edit(Edit { basis: basis.clone().into(), lock, apply }) }
}

/// The requests that end an object's wait.
fn requests(runner: Runner, object: &Object) -> Vec<Request> {
    let stamp = now().stamp();
    match (object, kubelet::stage(object.to())) {
        (Object::Pod(pod), Some((uid, wait))) => {
            let write = edit(pod, wait.part(), Lock::Uid, move |pod: &mut Pod| wait.end(pod, stamp));
            let options = DeleteOptions { grace_seconds: Some(0), uid: Some(uid), ..DeleteOptions::default() };
            let delete = Request { key: pod.key(), part: Part::Main, body: Body::Delete(options) };
            let (is_written, is_deleted) = (!pod.is_terminal(), wait == PodWait::Termination);
            [is_written.then_some(write), is_deleted.then_some(delete)].into_iter().flatten().collect()
        }
        (Object::Workload(workload), _) => {
            vec![edit(workload, Part::Status, Lock::None, runner.change(workload, stamp))]
        }
        _ => Vec::new(),
    }
}

fn has_same_wait(runner: Runner, old: Option<&Object>, new: Option<&Object>) -> bool {
    kubelet::stage(old.and_then(Object::to)) == kubelet::stage(new.and_then(Object::to))
        && runner.stage(old.and_then(Object::to)) == runner.stage(new.and_then(Object::to))
}

async fn end_wait(runner: Runner, proxy: Arc<Proxy>, waiting: Object, due: Instant) {
    tokio::time::sleep_until(due.into()).await;
    let Some(object) = proxy.mirror.get(waiting.key()).filter(|it| has_same_wait(runner, Some(it), Some(&waiting)))
    else {
        return;
    };
    let controller = if object.to::<Workload>().is_some() { "workloads" } else { "pods" };
    for request in requests(runner, &object) {
        let send =
            || proxy.clone().submit(Actor { component: Component::Kubelet, controller }, request.clone(), None, true);
        while let Err(error) = send().await {
            if matches!(error.reason, Reason::NotFound | Reason::Conflict | Reason::Invalid) {
                return;
            }
            tokio::time::sleep(RETRY).await;
        }
    }
}

impl StandIns {
    pub fn new(plan: &Plan, proxy: Arc<Proxy>, runtime: Handle) -> Self {
        Self {
            lifecycle: plan.scenario.lifecycle,
            runner: plan.runner(),
            proxy,
            runtime,
            waits: BTreeMap::new(),
            leaving: Vec::new(),
        }
    }

    pub fn notice(&mut self, Exchange { key, before, after, .. }: &Exchange) {
        if has_same_wait(self.runner, before.as_ref(), after.as_ref()) {
            return;
        }
        self.leaving.retain(|handle| !handle.is_finished());
        self.leaving.extend(self.waits.remove(key).map(|task| task.handle));
        let delay = match after {
            Some(Object::Pod(pod)) => kubelet::delay(pod, self.lifecycle),
            Some(Object::Workload(workload)) => self.runner.delay(workload),
            _ => None,
        };
        if let Some((due, object)) = delay.and_then(|delay| Instant::now().checked_add(delay)).zip(after.clone()) {
            let is_work = object.meta().is_deleting();
            let handle = self.runtime.spawn(end_wait(self.runner, self.proxy.clone(), object, due));
            self.waits.insert(*key, Task { due, is_work, handle });
        }
    }

    fn pending(&self) -> impl Iterator<Item = &Task> {
        self.waits.values().filter(|task| !task.handle.is_finished())
    }

    pub fn has_work(&self) -> bool {
        self.pending().any(|task| task.is_work || task.due <= Instant::now())
    }

    /// How soon the first of the waits ends.
    pub fn next_due(&self) -> Option<Duration> {
        self.pending().map(|task| task.due.saturating_duration_since(Instant::now())).min()
    }
}

impl Drop for StandIns {
    fn drop(&mut self) {
        self.waits.values().map(|task| &task.handle).chain(&self.leaving).for_each(JoinHandle::abort);
    }
}
