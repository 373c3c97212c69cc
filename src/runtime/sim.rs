//! Steps a world, keeping the live futures of its tasks beside it.

use std::{
    cell::{Ref, RefCell, RefMut},
    rc::Rc,
    sync::Arc,
    task::{Context, Poll, Waker},
};

use rustc_hash::FxHashMap;

use super::{
    Ctx, Lane, Next, Pending, World,
    agenda::TaskId,
    ctx::{Live, OwnProgram},
    pid::Pid,
    task::{Answer, Body, Call, Reply, Task, Work},
};
use crate::{
    api::digest,
    apiserver::Error,
    events::{Action, Actor, Fact, Fault, Step, What},
    releases::Component,
};

/// A world that can be stepped. A clone has no futures, and rebuilds each from its task's log when it is next due.
pub struct Sim {
    world: Rc<RefCell<World>>,
    futures: FxHashMap<(Pid, TaskId), Running>,
    programs: [Option<OwnProgram>; Component::COUNT],
}

struct Running {
    born: u32,
    cx: Ctx,
    work: Work,
}

impl From<World> for Sim {
    fn from(world: World) -> Self {
        Self { world: Rc::new(RefCell::new(world)), futures: FxHashMap::default(), programs: Default::default() }
    }
}

impl Clone for Sim {
    fn clone(&self) -> Self {
        self.world().clone().into()
    }
}

impl Sim {
    pub fn world(&self) -> Ref<'_, World> {
        self.world.borrow()
    }

    pub fn world_mut(&mut self) -> RefMut<'_, World> {
        self.world.borrow_mut()
    }

    /// What will happen next, or `None` when nothing ever will.
    #[inline]
    pub fn peek(&mut self) -> Option<(Pending, Action)> {
        let mut world = self.world.borrow_mut();
        loop {
            let next = *world.agenda.peek()?;
            if world.earliest_resync.is_some_and(|at| at < next.at)
                && !next.was_held
                && world.schedule_resync_before(next.at)
            {
                continue;
            }
            let Some(blocker) = world.blocker(next.lane) else { return Some((next, world.action(&next))) };
            world.agenda.pop();
            world.process_mut(blocker).parked.push(next);
        }
    }

    /// Lets the next action happen.
    #[cfg(test)]
    pub fn advance(&mut self) -> Option<Step> {
        self.peek().map(|(_, action)| self.step(action, None))
    }

    /// Lets the action that [`Sim::peek`] has just given happen. For the user's step this only moves the clock.
    pub fn step(&mut self, action: Action, fault: Option<Fault>) -> Step {
        let mut world = self.world.borrow_mut();
        let Pending { lane, key, mut cause, .. } = world.agenda.pop().expect("an action was peeked");
        world.agenda.step += 1;
        let (id, at) = (world.agenda.step, world.now());
        let mut woken = None;
        let pid = lane.pid();
        if let Some(fault @ (Fault::Disconnect | Fault::LoseWorker)) = fault {
            world.break_link(lane, fault);
        }
        match lane {
            Lane::User => {}
            _ if fault == Some(Fault::Restart) => world.relaunch(pid),
            _ if fault == Some(Fault::Failover) => world.fail_over(pid.site, pid.component),
            Lane::Watch(_, watch) if fault == Some(Fault::Relist) => world.relist(pid, watch),
            Lane::Watch(..) if matches!(fault, Some(Fault::Disconnect | Fault::LoseWorker)) => {}
            Lane::Watch(_, watch) => cause = world.deliver(pid, watch),
            Lane::Handler(_, handler) => cause = world.handle(pid, handler),
            Lane::Timer(_, controller, _) => match key {
                Some(key) => world.local(pid, controller).own_queue().fire(key),
                None => world.resync(pid),
            },
            Lane::Worker(_, controller) => match world.defer(pid, controller) {
                Some(added) => cause = added,
                None => {
                    let mut local = world.local(pid, controller);
                    let key;
                    (key, cause) = local.own_queue().take();
                    let task = TaskId { controller, tag: digest(&key) as u64 };
                    local.inner.tasks.insert(task, Task::new(key, Body::Reconcile, id).into());
                    local.report(Fact::Began { actor: action.actor, key });
                    woken = Some((task, None));
                }
            },
            Lane::Call(_, task, call) if matches!(action.what, What::Send(..)) => {
                world.serve(action.actor, pid, task, call, fault);
            }
            Lane::Call(_, task, call) => woken = Some((task, end_call(world.task_mut(pid, task), call))),
            Lane::Election(_) => world.elect(pid),
            Lane::Outage(site) => world.end_outage(site),
        }
        drop(world);
        if let Some((task, reply)) = woken {
            self.resume(action.actor, pid, task, reply);
        }
        let mut world = self.world.borrow_mut();
        if world.process(pid).is_some_and(|process| process.inner.has_crashed) {
            // Its standbys have the same object to deal with.
            world.stop(pid.site, pid.component);
        }
        Step { id, cause: Some(cause), at, action, fault }
    }

    /// Runs a task up to its next call. With no reply, this is its start.
    fn resume(&mut self, actor: Actor, pid: Pid, id: TaskId, reply: Option<(u32, Reply)>) {
        let (born, log) = {
            let mut world = self.world.borrow_mut();
            let task = world.task_mut(pid, id);
            (task.born.0, std::mem::take(&mut task.log))
        };
        let kept = self.futures.remove(&(pid, id)).filter(|running| running.born == born && reply.is_some());
        let is_kept = kept.is_some();
        let mut running = kept.unwrap_or_else(|| self.instantiate(pid, id));
        running.cx.0.tape.borrow_mut().log = log;
        if let Some((call, reply)) = reply {
            if !is_kept {
                running.replay();
            }
            let mut tape = running.cx.0.tape.borrow_mut();
            tape.log.push(Answer::Woken(call, reply.clone()));
            tape.woken = Some((call, reply));
        }
        let polled = running.poll();
        let mut world = self.world.borrow_mut();
        world.task_mut(pid, id).log = std::mem::take(&mut running.cx.0.tape.borrow_mut().log);
        match polled {
            Poll::Pending => drop(self.futures.insert((pid, id), running)),
            Poll::Ready(result) => finish(&mut world, actor, pid, id, result),
        }
    }

    fn instantiate(&mut self, pid: Pid, id: TaskId) -> Running {
        let world = self.world.borrow();
        let process = world.process(pid).expect("a task has a process");
        let (task, program) = (process.inner.tasks.get(&id).expect("the task is due"), &process.program.0);
        let own = &mut self.programs[pid.component as usize];
        own.take_if(|own| !Arc::ptr_eq(own, program));
        let own = own.get_or_insert_with(|| Rc::new(program.clone())).clone();
        let live = Live { world: self.world.clone(), program: own, pid, id, tape: RefCell::default() };
        let cx = Ctx(Rc::new(live), pid.site);
        let work = match &task.body {
            Body::Reconcile => (program.controllers[usize::from(id.controller)].reconcile)(cx.clone(), task.key),
            Body::Background { start, .. } => start(cx.clone()),
        };
        Running { born: task.born.0, cx, work }
    }
}

impl Running {
    fn poll(&mut self) -> Poll<Result<Next, Error>> {
        self.work.as_mut().poll(&mut Context::from_waker(Waker::noop()))
    }

    /// Brings a new future to where its log ends, with effects switched off.
    fn replay(&mut self) {
        self.cx.0.tape.borrow_mut().replayed = Some(0);
        loop {
            assert!(
                self.poll().is_pending(),
                "a rebuilt task ended early: it depends on something outside its context"
            );
            let tape = &mut *self.cx.0.tape.borrow_mut();
            let position = tape.replayed.take().unwrap_or_default();
            let Some(Answer::Woken(call, reply)) = tape.log.get(position) else { return };
            (tape.woken, tape.replayed) = (Some((*call, reply.clone())), Some(position + 1));
        }
    }
}

/// The reply to a call. The start of a background task has none.
fn end_call(task: &mut Task, number: u32) -> Option<(u32, Reply)> {
    match task.calls.remove(task.position(number)?)? {
        (_, Call::Answered { reply, .. }) => Some((number, reply)),
        _ => Some((number, Ok(None))),
    }
}

fn finish(world: &mut World, actor: Actor, pid: Pid, id: TaskId, result: Result<Next, Error>) {
    let mut local = world.local(pid, id.controller);
    let task = local.inner.tasks.remove(&id).expect("the task has just run");
    assert!(task.calls.is_empty(), "a task waits for every call that it begins");
    if let Body::Reconcile = task.body {
        local.own_queue().done(task.key, &result);
        let stale = local.tracing.then(|| task.stale(local.cache.store, task.key));
        local.report(Fact::Ended { actor, key: task.key, result, writes: task.writes, stale });
    }
}
