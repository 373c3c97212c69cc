//! What a handler or an effect can do in one step, inside its own process.

use std::{fmt, hash::Hash, ops::Deref, sync::Arc};

use super::{
    Arrival, Cache, Ctx, Lane, Next,
    agenda::{Agenda, TaskId},
    footprint::Resource,
    memory::{self, Remembered},
    pid::Pid,
    process::Inner,
    queue::QueueHandle,
    task::{Body, Task},
};
use crate::{
    api::{Key, Str, digest},
    events::{Actor, Fact, Note},
};

/// A process's caches, memory and work queues. To read the cache while memory is borrowed, copy `cache` out first.
pub struct Local<'a> {
    pub cache: Cache<'a>,
    /// In a handler, how its event came to the cache.
    pub arrival: Arrival,
    pub(super) pid: Pid,
    /// The name of its cluster.
    pub(super) cluster: Str,
    pub(super) rank: u8,
    pub(super) controller: u8,
    pub(super) inner: &'a mut Inner,
    pub(super) agenda: &'a mut Agenda,
    pub(super) facts: &'a mut Vec<Fact>,
    pub(super) tracing: bool,
}

impl<'a> Deref for Local<'a> {
    type Target = Cache<'a>;
    fn deref(&self) -> &Cache<'a> {
        &self.cache
    }
}

impl Local<'_> {
    pub(super) fn actor(&self) -> Actor {
        self.cache.program.actor(self.controller)
    }

    pub fn is_standby(&self) -> bool {
        self.rank > 0
    }

    /// The process's one value of this type.
    pub fn memory<M: Remembered>(&mut self) -> &mut M {
        self.inner.memory.get_mut()
    }

    /// Lends out the value of one type together with everything else.
    pub fn with<M: Remembered, R>(&mut self, action: impl FnOnce(&mut M, &mut Self) -> R) -> R {
        let mut cell = self.inner.memory.lend::<M>();
        let result = action(memory::open(&mut *cell), self);
        self.inner.memory.take_back::<M>(cell);
        result
    }

    /// The work queue of the controller that is running.
    pub fn own_queue(&mut self) -> QueueHandle<'_> {
        self.queue_at(self.controller)
    }

    /// What controller-runtime's own handlers do with a key. One that is queued only because its object was listed
    /// at the start, or has not changed, gets the low priority.
    pub fn enqueue_request(&mut self, key: Key) {
        match self.arrival {
            Arrival::FirstList | Arrival::Repeated => self.own_queue().add_to_backlog(key),
            Arrival::Watched | Arrival::Relisted => self.own_queue().add(key),
        }
    }

    /// The work queue of any controller of this process.
    pub fn queue(&mut self, controller: &str) -> QueueHandle<'_> {
        let index = self.cache.program.controllers.iter().position(|known| known.name == controller);
        self.queue_at(index.expect("the program has a controller of this name") as u8)
    }

    /// Sets every timer that [`QueueHandle::add_dormant`] has left out, since they may now find something to do.
    pub fn wake_dormant(&mut self) {
        (0..self.inner.queues.len()).for_each(|index| self.queue_at(index as u8).wake_dormant(false));
    }

    #[inline]
    pub(super) fn queue_at(&mut self, index: u8) -> QueueHandle<'_> {
        let program = self.cache.program;
        Resource::Queue(self.pid.component, index).write();
        QueueHandle {
            queue: &mut self.inner.queues[usize::from(index)],
            agenda: self.agenda,
            controller: &program.controllers[usize::from(index)],
            pid: self.pid,
            index,
        }
    }

    /// Emits an Event. The message is formatted only for a trace.
    pub fn event(&mut self, object: Key, reason: &'static str, message: impl fmt::Display) {
        let message = if self.tracing { message.to_string() } else { String::new() };
        self.report(Fact::Event { actor: self.actor(), object, reason, message });
    }

    /// Tells the invariants of a decision that no request shows.
    pub fn note(&mut self, note: Note) {
        self.report(Fact::Note(note));
    }

    pub(super) fn report(&mut self, fact: Fact) {
        self.facts.push(fact.about(self.cluster));
    }

    /// Panics where Go has no recovery. The process ends with this step, and stays down until it is started again.
    pub fn crash(&mut self, about: Key, function: &'static str) {
        self.inner.has_crashed = true;
        self.note(Note::Crash { component: self.actor().component, about, function: function.into() });
    }

    /// Starts a background task, as `go` does. It is about one object, and all its state is in `argument`.
    pub fn spawn<A, F>(&mut self, about: Key, argument: A, task: fn(Ctx, A) -> F)
    where
        A: Clone + Hash + Send + Sync + 'static,
        F: Future<Output = ()> + 'static,
    {
        let argument = Arc::new(argument);
        let identity = argument.clone();
        let mut id = TaskId { controller: self.controller, tag: digest(&(about, "background")) as u64 };
        while self.inner.tasks.contains(&id) {
            id.tag = id.tag.wrapping_add(1);
        }
        let start = move |cx| -> super::task::Work {
            let running = task(cx, A::clone(&argument));
            Box::pin(async {
                running.await;
                Ok(Next::Done)
            })
        };
        let body = Body::Background { argument: identity, start: Arc::new(start) };
        self.inner.tasks.insert(id, Task::new(about, body, self.agenda.step).into());
        self.agenda.after(self.agenda.timing.handoff, Lane::Call(self.pid, id, 0));
    }
}
