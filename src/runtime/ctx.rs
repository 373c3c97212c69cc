//! A reconciler's only window on the world.

use std::{any::Any, cell::RefCell, fmt, future::poll_fn, hash::Hash, rc::Rc, sync::Arc, task::Poll, time::Duration};

use super::{
    Cache, Lane, Local, Program, Site, View, World,
    agenda::TaskId,
    memory::Remembered,
    pid::Pid,
    task::{Answer, Call, Reply},
};
use crate::{
    api::{Key, Object, OfKind, Str, Time, Typed},
    apiserver::{Index, Read},
    events::{Note, What},
    releases::{Release, Switch},
};

/// What a closure can hand back to a task, which logs it.
pub trait Logged: Clone + Hash + Send + Sync + 'static {}

impl<T: Clone + Hash + Send + Sync + 'static> Logged for T {}

/// A task's cached reads, memory, clock and requests.
///
/// Everything between two awaits is one step. A task must be a pure function of what this answers, because a cloned
/// world rebuilds it by giving it the same answers again, with the closures and other effects skipped.
#[derive(Clone)]
pub struct Ctx(
    pub(super) Rc<Live>,
    /// Where its requests go.
    pub(super) Site,
);

/// Tasks count their references here, since the threads of a search would all meet at a program's own count.
pub type OwnProgram = Rc<Arc<Program>>;

pub struct Live {
    pub world: Rc<RefCell<World>>,
    pub program: OwnProgram,
    pub pid: Pid,
    pub id: TaskId,
    pub tape: RefCell<Tape>,
}

/// The task's log while it is being polled.
#[derive(Default)]
pub struct Tape {
    pub log: Vec<Answer>,
    /// While the task is being rebuilt, how many answers it has been given again.
    pub replayed: Option<usize>,
    pub calls: u32,
    /// The call that has just ended, until the future that awaits it takes it.
    pub woken: Option<(u32, Reply)>,
}

const IMPURE: &str = "a rebuilt task asked another question than before: it depends on something outside its context";

impl Ctx {
    pub fn release(&self) -> &Release {
        &self.0.program.release
    }

    /// Whether this release has a behaviour or a feature gate.
    pub fn has(&self, switch: impl Switch) -> bool {
        self.release().has(switch)
    }

    pub fn config<C: Any>(&self) -> &C {
        self.0.program.config()
    }

    pub fn now(&self) -> Time {
        self.ask(
            |world| Answer::Now(world.now()),
            |answer| if let Answer::Now(now) = answer { Some(*now) } else { None },
        )
    }

    /// A cached read.
    pub fn find(&self, key: Key) -> Option<Object> {
        self.found(key, |cache| cache.find(key).cloned())
    }

    /// A read of the metadata-only cache, which has a watch of its own.
    pub fn find_metadata(&self, key: Key) -> Option<Object> {
        self.found(key, |cache| cache.find_metadata(key).cloned())
    }

    /// A cached read of the object of type `T` that has this key's namespace and name.
    pub fn load<T: OfKind>(&self, key: Key) -> Option<T> {
        self.get(key.namespace, key.name)
    }

    /// A cached read. The namespace is ignored for a cluster-scoped kind.
    pub fn get<T: OfKind>(&self, namespace: Str, name: Str) -> Option<T> {
        self.find(Key::new(T::KIND, namespace, name)).as_ref().and_then(T::cast).cloned()
    }

    /// A cached read of a cluster-scoped object.
    pub fn named<T: OfKind>(&self, name: Str) -> Option<T> {
        self.get(Str::EMPTY, name)
    }

    /// Every cached object of a kind, in key order. This scans, so prefer [`Ctx::select`] for jobs and Pods.
    pub fn list<T: OfKind>(&self) -> Vec<T> {
        self.listed(|cache| cache.all(T::KIND).into_iter().cloned().collect())
    }

    /// The cached objects of a kind in one index, in key order.
    pub fn select<T: OfKind>(&self, index: Index) -> Vec<T> {
        self.listed(|cache| cache.indexed(T::KIND, index).cloned().collect())
    }

    /// Any other list of cached objects.
    pub fn gather<T: Typed>(&self, read: impl FnOnce(&Cache) -> Vec<T>) -> Vec<T> {
        self.listed(|cache| read(cache).into_iter().map(T::into).collect())
    }

    /// Computes anything from the caches and memory. Unlike [`Ctx::get`], this is not seen by the check for stale
    /// reads.
    pub fn read<R: Logged>(&self, read: impl Fn(&View) -> R) -> R {
        self.value(|world| read(&world.view_of(self.0.pid)))
    }

    /// Does anything that a handler can, at once. The closure is `Fn` so that its result is its only way out.
    pub fn effect<R: Logged>(&self, effect: impl Fn(&mut Local) -> R) -> R {
        self.value(|world| effect(&mut world.local(self.0.pid, self.0.id.controller)))
    }

    /// Reads or changes the process's one value of type `M`.
    pub fn memory<M: Remembered, R: Logged>(&self, effect: impl Fn(&mut M) -> R) -> R {
        self.effect(|local| effect(local.memory()))
    }

    /// Emits an Event. Pass `format_args!`: the message is formatted only for a trace.
    pub fn event(&self, object: Key, reason: &'static str, message: impl fmt::Display) {
        self.act(|local| local.event(object, reason, message));
    }

    /// See [`Local::note`].
    pub fn note(&self, note: Note) {
        self.act(|local| local.note(note));
    }

    /// A scheduling point, where upstream lets go of a lock or computes for a while.
    pub async fn yield_now(&self) {
        self.sleep(Duration::ZERO).await;
    }

    /// Waits as part of the work, so the world is not settled meanwhile.
    pub async fn sleep(&self, time: Duration) {
        self.pause(What::Wake, |handoff| time.max(handoff)).await;
    }

    /// A scheduling point before a snapshot is taken, which the ordinary schedule passes in no time.
    pub async fn yield_before_snapshot(&self) {
        self.pause(What::Snapshot, |_| Duration::ZERO).await;
    }

    async fn pause(&self, what: What, time: impl FnOnce(Duration) -> Duration) {
        let begin = |local: &mut Local, lane| {
            local.agenda.after(time(local.agenda.timing.handoff), lane);
            Call::Asleep(what)
        };
        drop(self.call(begin).await);
    }

    /// Begins a call, which `begin` puts on the agenda, and waits for its end.
    pub(super) async fn call(&self, begin: impl FnOnce(&mut Local, Lane) -> Call) -> Reply {
        let number = {
            let mut tape = self.0.tape.borrow_mut();
            tape.calls += 1;
            tape.calls
        };
        self.act(|local| {
            let call = begin(local, Lane::Call(self.0.pid, self.0.id, number));
            let task = local.inner.tasks.get_mut(&self.0.id).expect("a running task is in its process");
            task.writes += u32::from(matches!(&call, Call::Sent { request, .. } if request.is_write()));
            task.calls.push_back((number, call));
            if self.1 != self.0.pid.site {
                task.remote_calls.push((number, self.1));
            }
        });
        let ended = || self.0.tape.borrow_mut().woken.take_if(|(woken, _)| *woken == number);
        poll_fn(|_| ended().map_or(Poll::Pending, |(_, reply)| Poll::Ready(reply))).await
    }

    /// An effect with no result, which a rebuilt task skips.
    fn act(&self, effect: impl FnOnce(&mut Local)) {
        if self.0.tape.borrow().replayed.is_none() {
            effect(&mut self.0.world.borrow_mut().local(self.0.pid, self.0.id.controller));
        }
    }

    fn ask<R>(&self, live: impl FnOnce(&mut World) -> Answer, open: impl FnOnce(&Answer) -> Option<R>) -> R {
        let tape = &mut *self.0.tape.borrow_mut();
        let position = match &mut tape.replayed {
            Some(replayed) => std::mem::replace(replayed, *replayed + 1),
            None => {
                tape.log.push(live(&mut self.0.world.borrow_mut()));
                tape.log.len() - 1
            }
        };
        tape.log.get(position).and_then(open).expect(IMPURE)
    }

    fn found(&self, key: Key, read: impl FnOnce(&Cache) -> Option<Object>) -> Option<Object> {
        self.ask(
            |world| Answer::Found(key, read(&world.view_of(self.0.pid))),
            |answer| if let Answer::Found(_, object) = answer { Some(object.clone()) } else { None },
        )
    }

    fn listed<T: Typed>(&self, read: impl FnOnce(&Cache) -> Vec<Object>) -> Vec<T> {
        self.ask(
            |world| Answer::Listed(read(&world.view_of(self.0.pid))),
            |answer| match answer {
                Answer::Listed(objects) => Some(objects.iter().filter_map(T::cast).cloned().collect()),
                _ => None,
            },
        )
    }

    pub(super) fn value<R: Logged>(&self, compute: impl FnOnce(&mut World) -> R) -> R {
        if let Some(unit) = (&() as &dyn Any).downcast_ref::<R>() {
            let is_live = self.0.tape.borrow().replayed.is_none();
            return if is_live { compute(&mut self.0.world.borrow_mut()) } else { unit.clone() };
        }
        self.ask(
            |world| Answer::Value(Arc::new(compute(world))),
            |answer| {
                if let Answer::Value(value) = answer { (&**value as &dyn Any).downcast_ref().cloned() } else { None }
            },
        )
    }
}
