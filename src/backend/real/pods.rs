//! Plays the stand-ins for kube-scheduler, the kubelet, the autoscaler and the jobs of bare Workloads, on the wall clock.

use std::{
    collections::BTreeMap,
    sync::Arc,
    time::{Duration, Instant},
};

use tokio::{runtime::Handle, task::JoinHandle};

use super::{clock::now, proxy::Proxy};
use crate::{
    api::{Key, Kind, NO_NODE, Object, Pod, Str, Typed},
    apiserver::{Body, DeleteOptions, Edit, Lock, Part, Reason, Request},
    controllers::{
        autoscaler::{self, Autoscaler},
        kubelet::{self, Lifecycle, PodWait},
        placement::Binder,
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

/// The stand-ins that write the status of another kind than Pod.
#[derive(Clone)]
struct Others {
    runner: Runner,
    autoscaler: Option<Autoscaler>,
}

impl Others {
    fn answer_to(&self, object: Option<&Object>) -> Option<(Str, &'static str)> {
        self.autoscaler.as_ref()?.stage(object?.to())
    }
}

pub struct StandIns {
    lifecycle: Lifecycle,
    others: Others,
    binder: Binder,
    /// How many Nodes there are.
    nodes: usize,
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

/// The requests that end an object's wait. `node` is for a Pod that is to be bound.
fn requests(Others { runner, autoscaler }: &Others, object: &Object, node: Str) -> Vec<Request> {
    let stamp = now().stamp();
    match (object, kubelet::stage(object.to())) {
        (Object::Pod(pod), Some((_, PodWait::Binding))) => {
            vec![edit(pod, Part::Binding, Lock::Uid, move |pod: &mut Pod| pod.spec.node_name = node)]
        }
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
        (Object::ProvisioningRequest(request), _) => Vec::from_iter(
            autoscaler.iter().map(|it| edit(request, Part::Status, Lock::None, it.change(request, stamp))),
        ),
        _ => Vec::new(),
    }
}

fn is_unbound(object: &Object) -> bool {
    matches!(kubelet::stage(object.to()), Some((_, PodWait::Binding)))
}

fn has_same_wait(others: &Others, old: Option<&Object>, new: Option<&Object>) -> bool {
    kubelet::stage(old.and_then(Object::to)) == kubelet::stage(new.and_then(Object::to))
        && others.runner.stage(old.and_then(Object::to)) == others.runner.stage(new.and_then(Object::to))
        && others.answer_to(old) == others.answer_to(new)
}

async fn end_wait(others: Others, proxy: Arc<Proxy>, waiting: Object, node: Str, due: Instant) {
    tokio::time::sleep_until(due.into()).await;
    let Some(object) = proxy.mirror.get(waiting.key()).filter(|it| has_same_wait(&others, Some(it), Some(&waiting)))
    else {
        return;
    };
    let controller = match object.kind() {
        Kind::Workload => "workloads",
        Kind::ProvisioningRequest => autoscaler::CONTROLLER,
        _ => "pods",
    };
    for request in requests(&others, &object, node) {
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
            others: Others { runner: plan.runner(), autoscaler: plan.scenario.autoscaler.clone() },
            binder: Binder::default(),
            nodes: 0,
            proxy,
            runtime,
            waits: BTreeMap::new(),
            leaving: Vec::new(),
        }
    }

    pub fn notice(&mut self, Exchange { key, before, after, .. }: &Exchange) {
        let placed = match key.kind {
            _ if before == after => return,
            Kind::Pod => kubelet::tell(&mut self.binder, *key, after.as_ref().and_then(Object::to), self.lifecycle),
            Kind::Node => {
                self.nodes = self.nodes + usize::from(after.is_some()) - usize::from(before.is_some());
                self.binder.set_node(key.name, after.as_ref().and_then(Object::to))
            }
            _ => Vec::new(),
        };
        if !has_same_wait(&self.others, before.as_ref(), after.as_ref()) {
            self.begin_wait(*key, after.clone());
        }
        // The mirror may be ahead, and then the write that ended the wait is still to be noticed.
        let others = placed.into_iter().filter(|other| other != key).filter_map(|other| self.proxy.mirror.get(other));
        for pod in Vec::from_iter(others.filter(is_unbound)) {
            self.begin_wait(pod.key(), Some(pod));
        }
    }

    fn begin_wait(&mut self, key: Key, object: Option<Object>) {
        self.leaving.retain(|handle| !handle.is_finished());
        self.leaving.extend(self.waits.remove(&key).map(|task| task.handle));
        let node = self.binder.node_of(key).or((self.nodes == 0).then(|| NO_NODE.into()));
        let delay = match &object {
            Some(pod) if is_unbound(pod) && node.is_none() => None,
            Some(Object::Pod(pod)) => kubelet::delay(pod, self.lifecycle),
            Some(Object::Workload(workload)) => self.others.runner.delay(workload),
            other => self.others.answer_to(other.as_ref()).and(self.others.autoscaler.as_ref()).map(|it| it.delay),
        };
        if let Some((due, object)) = delay.and_then(|delay| Instant::now().checked_add(delay)).zip(object) {
            let is_work = object.meta().is_deleting();
            let handle = self.runtime.spawn(end_wait(
                self.others.clone(),
                self.proxy.clone(),
                object,
                node.unwrap_or_default(),
                due,
            ));
            self.waits.insert(key, Task { due, is_work, handle });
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
