//! Stands in for kube-scheduler and the kubelets: binds, starts, finishes and terminates Pods after fixed times.

use std::time::Duration;

use super::placement::{Binder, Placement, takes_room};
use crate::{
    api::{
        Condition, ContainerState, ContainerStatus, Job, Key, Kind, Lookup, NO_NODE, Node, Object, Phase, Pod, Running,
        Stamp, Str, Terminated, Time, Typed,
    },
    apiserver::{DeleteOptions, Error, Lock, Part, Read, Reason},
    releases::{Component, Release, Version},
    runtime::{Cache, Ctx, Local, Next, Program, WatchEvent},
};

/// The Pod annotations that override [`Lifecycle`], in the order of its fields.
pub const ANNOTATIONS: [&str; 3] = ["reconsim/startup", RUNTIME, "reconsim/termination"];
/// A bare Workload can have this one too.
pub const RUNTIME: &str = "reconsim/runtime";

const KILLED: i32 = 143;

/// How long each part of a Pod's life takes. `None` is for ever. With it, how a Node is chosen.
#[derive(Clone, Copy, Debug)]
pub struct Lifecycle {
    pub startup: Option<Duration>,
    pub runtime: Option<Duration>,
    pub termination: Option<Duration>,
    pub placement: Placement,
}

impl Default for Lifecycle {
    fn default() -> Self {
        Self {
            startup: Some(Duration::from_millis(100)),
            runtime: None,
            termination: Some(Duration::from_millis(300)),
            placement: Placement::default(),
        }
    }
}

/// Reads a time such as `1.5s`, or `never`.
pub fn span(text: &str) -> Result<Option<Duration>, String> {
    match text.trim() {
        "never" => Ok(None),
        time => humantime::parse_duration(time)
            .map(Some)
            .map_err(|error| format!("{text:?} is not a time such as \"1.5s\" or \"300ms\": {error}")),
    }
}

/// Checks the annotations of a Pod, or of the Pod template of a Job.
pub fn check_annotations(object: &Object) -> Result<(), String> {
    let annotations = object.to::<Job>().map_or(&object.meta().annotations, |job| &job.spec.template.meta.annotations);
    for (name, value) in annotations.iter().filter(|(name, _)| ANNOTATIONS.contains(&name.as_str())) {
        span(value).map_err(|message| format!("annotation {name}: {message}"))?;
    }
    Ok(())
}

/// What a Pod is waiting for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum PodWait {
    Binding,
    Start,
    Finish,
    Termination,
}

fn wait(pod: &Pod) -> Option<PodWait> {
    match pod.status.phase {
        _ if pod.meta.is_deleting() => {
            pod.meta.deletion_grace_period_seconds.is_some_and(|grace| grace > 0).then_some(PodWait::Termination)
        }
        Phase::Pending if pod.obstacle().is_some() => None,
        _ if pod.spec.node_name.is_empty() => pod.spec.scheduling_gates.is_empty().then_some(PodWait::Binding),
        Phase::Pending => Some(PodWait::Start),
        Phase::Running => Some(PodWait::Finish),
        _ => None,
    }
}

pub fn stage(pod: Option<&Pod>) -> Option<(Str, PodWait)> {
    pod.and_then(|pod| Some((pod.meta.uid, wait(pod)?)))
}

/// When the wait of each Pod or bare Workload ends. A reconcile before then, or for an earlier wait, does nothing.
#[derive(Clone, Default, Hash)]
struct Deadlines(Lookup<Key, Time>);

pub fn program(lifecycle: Lifecycle) -> Program {
    let mut program = Program::new(Release::new(Component::Kubelet, Version::default()), lifecycle);
    program.controller("pods", reconcile).workers(usize::MAX).watch_if(matters, pod_changed).watch(node_changed);
    program
}

/// How long a Pod waits for what it waits for now.
pub fn delay(pod: &Pod, lifecycle: Lifecycle) -> Option<Duration> {
    let time = |annotation, default| {
        let own = pod.meta.annotations.get(annotation).and_then(|text| span(text).ok());
        own.unwrap_or(default)
    };
    let [startup, runtime, termination] = ANNOTATIONS;
    match wait(pod)? {
        PodWait::Binding => Some(Duration::ZERO),
        PodWait::Start => time(startup, lifecycle.startup),
        // A real kubelet restarts the containers of such a Pod, so it ends only if a step makes it.
        PodWait::Finish
            if pod.spec.restart_policy == "Always"
                && pod.meta.controller_key().is_some_and(|owner| owner.kind.is_serving()) =>
        {
            None
        }
        PodWait::Finish => time(runtime, lifecycle.runtime),
        PodWait::Termination => time(termination, lifecycle.termination),
    }
}

/// Whether the cluster has ever had a Node. Until then no account is kept of room.
fn has_had_nodes(cache: &Cache) -> bool {
    cache.cursor(Kind::Node).0.head() > 0
}

fn matters(cache: &Cache, event: WatchEvent<Pod>) -> bool {
    stage(event.before()) != stage(event.after())
        || has_had_nodes(cache) && event.before().is_some_and(takes_room) != event.after().is_some_and(takes_room)
}

/// Tells the binder of a Pod. Returns the Pods that now have a Node.
pub fn tell(binder: &mut Binder, key: Key, pod: Option<&Pod>, lifecycle: Lifecycle) -> Vec<Key> {
    binder.set_pod(key, pod, pod.and_then(wait) == Some(PodWait::Binding), lifecycle.placement)
}

/// Changes the binder, which starts from all that exists by then, and binds the Pods that it has found a Node for.
fn update_binder(local: &mut Local, change: impl FnOnce(&mut Binder) -> Vec<Key>) {
    let (cache, mut placed) = (local.cache, Vec::new());
    let binder = local.memory::<Option<Binder>>().get_or_insert_with(|| {
        let (mut binder, mut pods) = (Binder::default(), Vec::from_iter(cache.list::<Pod>()));
        cache.list::<Node>().for_each(|node| drop(binder.set_node(node.meta.name, Some(node))));
        pods.sort_by_key(|pod| !takes_room(pod));
        placed.extend(pods.into_iter().flat_map(|pod| tell(&mut binder, pod.key(), Some(pod), *cache.config())));
        binder
    });
    placed.extend(change(binder));
    placed.into_iter().for_each(|key| set_due(local, key, Some(Duration::ZERO), false));
}

fn node_changed(local: &mut Local, event: WatchEvent<Node>) {
    let (cache, name) = (local.cache, event.object().meta.name);
    update_binder(local, |binder| binder.set_node(name, cache.named(name)));
}

fn pod_changed(local: &mut Local, event: WatchEvent<Pod>) {
    if stage(event.before()) != stage(event.after()) {
        schedule(local, event);
    }
    let (cache, key) = (local.cache, event.object().key());
    if has_had_nodes(&cache) {
        update_binder(local, |binder| tell(binder, key, cache.get(key.namespace, key.name), *cache.config()));
    }
}

/// The Node for a Pod, if one has room.
fn target(cx: &Ctx, pod: Key) -> Option<Str> {
    cx.read(|view| match view.memory::<Option<Binder>>().and_then(Option::as_ref).and_then(|it| it.node_of(pod)) {
        None if view.cursor(Kind::Node).0.is_empty() => Some(NO_NODE.into()),
        chosen => chosen,
    })
}

fn schedule(local: &mut Local, event: WatchEvent<Pod>) {
    let (key, lifecycle) = (event.object().key(), *local.config::<Lifecycle>());
    let (wait, delay) = (event.after().and_then(wait), event.after().and_then(|pod| delay(pod, lifecycle)));
    // A deleted Pod stops in every fair run, so the world is not settled before it has.
    set_due(local, key, delay, wait == Some(PodWait::Termination));
}

/// Replaces an object's timer. With no delay it has none.
pub(super) fn set_due(local: &mut Local, key: Key, delay: Option<Duration>, is_work: bool) {
    local.own_queue().cancel_timer(key);
    let Some(delay) = delay else {
        local.memory::<Deadlines>().0.remove(&key);
        return;
    };
    let due = local.now() + delay;
    local.memory::<Deadlines>().0.insert(key, due);
    if is_work { local.own_queue().add_soon(key, delay) } else { local.own_queue().add_later(key, delay) }
}

/// The present, if an object's wait has ended.
pub(super) fn due(cx: &Ctx, key: Key) -> Option<Stamp> {
    cx.effect(|local| {
        let now = local.now();
        local.memory::<Deadlines>().0.get(&key).is_some_and(|due| *due <= now).then_some(now.stamp())
    })
}

/// There is nothing to retry for an object that is gone, or whose name another has.
pub(super) fn conclude(result: Result<(), Error>) -> Result<Next, Error> {
    match result {
        Err(error) if !matches!(error.reason, Reason::NotFound | Reason::Conflict | Reason::Invalid) => Err(error),
        _ => Ok(Next::Done),
    }
}

async fn reconcile(cx: Ctx, key: Key) -> Result<Next, Error> {
    let (Some(now), Some(pod)) = (due(&cx, key), cx.load::<Pod>(key)) else { return Ok(Next::Done) };
    conclude(match wait(&pod) {
        Some(PodWait::Termination) => terminate(&cx, &pod, now).await,
        Some(PodWait::Binding) => match target(&cx, key) {
            Some(node) => cx.edit(Part::Binding, &pod, Lock::Uid, move |pod| pod.spec.node_name = node).await.map(drop),
            None => Ok(()),
        },
        Some(awaited) => enter(&cx, &pod, awaited, now).await,
        None => Ok(()),
    })
}

impl PodWait {
    /// The subresource whose write ends it.
    pub fn part(self) -> Part {
        if self == Self::Binding { Part::Binding } else { Part::Status }
    }

    /// A kubelet knows its own containers, so the phase changes only if the Pod still waits for that.
    pub fn end(self, pod: &mut Pod, now: Stamp) {
        match self {
            Self::Binding => pod.spec.node_name = NO_NODE.into(),
            _ if wait(pod) != Some(self) || pod.is_terminal() => {}
            Self::Start => set_phase(pod, Phase::Running, 0, now),
            Self::Finish => set_phase(pod, Phase::Succeeded, 0, now),
            Self::Termination => set_phase(pod, Phase::Failed, KILLED, now),
        }
    }
}

async fn enter(cx: &Ctx, pod: &Pod, awaited: PodWait, now: Stamp) -> Result<(), Error> {
    cx.edit(awaited.part(), pod, Lock::Uid, move |pod| awaited.end(pod, now)).await.map(drop)
}

async fn terminate(cx: &Ctx, pod: &Pod, now: Stamp) -> Result<(), Error> {
    if !pod.is_terminal() {
        enter(cx, pod, PodWait::Termination, now).await?;
    }
    let options = DeleteOptions { grace_seconds: Some(0), uid: Some(pod.meta.uid), ..DeleteOptions::default() };
    cx.delete(pod.key(), options).await
}

/// Writes the status of a Pod that has just started running, or has ended with this exit code.
pub fn set_phase(pod: &mut Pod, phase: Phase, exit_code: i32, now: Stamp) {
    let ready = phase == Phase::Running;
    let state = ContainerState {
        running: ready.then(|| Running { started_at: now, ..Running::default() }),
        terminated: (!ready).then(|| Terminated { exit_code, finished_at: Some(now), ..Terminated::default() }),
        ..ContainerState::default()
    };
    let status = |name| ContainerStatus { name, state: state.clone(), ready, ..ContainerStatus::default() };
    pod.status.container_statuses = pod.spec.containers.iter().map(|container| status(container.name)).collect();
    pod.status.phase = phase;
    pod.status.conditions.unset("Ready");
    pod.status.conditions.push(Condition::new("Ready", ready, "", "", now));
}
