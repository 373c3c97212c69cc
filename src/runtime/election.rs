//! Standby replicas, and the election that makes one of them the leader.

use std::time::Duration;

use super::{Arrival, Lane, Next, Program, Site, World, pid::Pid, process::Process};
use crate::{
    api::{Key, Kind},
    apiserver::Read,
    events::{Actor, Fact, State},
    releases::Component,
};

/// How many processes run a program, of which one leads.
#[derive(Clone, Copy, Debug)]
pub struct Election {
    pub replicas: u8,
    /// How long the others wait for a leader that has died.
    pub lease: Duration,
}

impl Default for Election {
    fn default() -> Self {
        Self { replicas: 1, lease: Duration::from_secs(15) }
    }
}

/// What a controller does in a process that does not lead.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Standby {
    /// It starts at the election, with a list of everything in the caches.
    Idles,
    /// Its handlers run. It drops a key whose object is gone, and puts off any other for one lease after another.
    Defers,
    Works,
}

/// Some of a process's controllers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Audience {
    All,
    /// Those that start with the process.
    Standby,
    /// Those that start at the election.
    Elected,
}

impl Audience {
    pub(super) fn includes(self, program: &Program, controller: u8) -> bool {
        let idles = || program.controllers[usize::from(controller)].standby == Standby::Idles;
        self == Self::All || idles() == (self == Self::Elected)
    }
}

impl Program {
    /// Otherwise a standby has no caches either.
    pub(super) fn works_on_standby(&self) -> bool {
        self.controllers.iter().any(|controller| controller.standby != Standby::Idles)
    }
}

impl Process {
    pub(super) fn stand_by(&mut self) {
        for (queue, controller) in self.inner.queues.iter_mut().zip(&self.program.0.controllers) {
            queue.awaits_election = controller.standby == Standby::Idles;
        }
    }
}

impl World {
    pub(super) fn replicas(&self, site: Site, component: Component) -> Vec<Pid> {
        let first = site.first(component);
        let count = self.process(first).map_or(0, |process| process.program.0.election.replicas);
        (0..count).map(|replica| Pid { replica, ..first }).collect()
    }

    /// `None` for a component that the cluster lacks.
    pub(super) fn leader(&self, site: Site, component: Component) -> Option<&Process> {
        let mut replicas = (0..).map_while(|replica| self.process(Pid { replica, ..site.first(component) }));
        replicas.find(|process| process.rank == 0)
    }

    /// The replica that the API server's calls of a component's webhooks reach.
    pub(super) fn webhook_server<'a>(&'a self, first: &'a Process) -> &'a Process {
        if first.program.0.election.replicas == 1 {
            return first;
        }
        let replicas = self.replicas(first.pid.site, first.pid.component).into_iter().filter_map(|it| self.process(it));
        let is_passed_over = |it: &Process| self.standbys_serve && it.rank == 0;
        replicas.min_by_key(|it| (it.state == State::Stopped, is_passed_over(it), it.rank)).unwrap_or(first)
    }

    /// Kills a component's leader, if it is running and has a standby.
    pub fn fail_over(&mut self, site: Site, component: Component) {
        let leader = self.leader(site, component).filter(|leader| leader.state == State::Running);
        if let Some((pid, election)) = leader.map(|it| (it.pid, it.program.0.election))
            && election.replicas > 1
        {
            self.kill(pid);
            self.agenda.after(election.lease, Lane::Election(pid));
        }
    }

    /// Moves each standby up the line, at whose end the dead leader starts again.
    pub(super) fn elect(&mut self, dead: Pid) {
        let replicas = self.replicas(dead.site, dead.component);
        for &pid in &replicas {
            let process = self.process_mut(pid);
            process.rank = process.rank.checked_sub(1).unwrap_or(replicas.len() as u8 - 1);
        }
        self.relaunch(dead);
        let leader = self.leader(dead.site, dead.component).expect("one replica has the first rank");
        if leader.program.0.works_on_standby() { self.promote(leader.pid) } else { self.relaunch(leader.pid) }
    }

    /// The Event that client-go records when a process has acquired its lease.
    pub(super) fn announce_leader(&mut self, pid: Pid) {
        let actor = Actor { component: pid.component, controller: "election" };
        let object = Key::cluster(Kind::Other("Lease".into()), pid.component.name().into());
        self.report(pid.site, Fact::Event { actor, object, reason: "LeaderElection", message: "became leader".into() });
    }

    fn promote(&mut self, pid: Pid) {
        let process = self.process_mut(pid);
        process.audience = Audience::Elected;
        let (state, informers) = (process.state, process.informers());
        self.enter_state(pid, state);
        self.announce_leader(pid);
        informers.into_iter().for_each(|watch| self.list(pid, watch, Arrival::FirstList));
        self.process_mut(pid).audience = Audience::All;
        let mut local = self.local(pid, 0);
        for index in 0..local.inner.queues.len() {
            let mut queue = local.queue_at(index as u8);
            queue.queue.awaits_election = false;
            queue.wake_dormant(true);
            queue.wake();
        }
    }

    /// A standby's turn with the next key of a controller that [`Standby::Defers`], if it is that. Returns its cause.
    pub(super) fn defer(&mut self, pid: Pid, controller: u8) -> Option<u32> {
        let program = &self.process(pid).filter(|process| process.rank > 0)?.program.0;
        let lease = program.election.lease;
        if program.controllers[usize::from(controller)].standby != Standby::Defers {
            return None;
        }
        let mut local = self.local(pid, controller);
        let (key, cause) = local.own_queue().take();
        if local.cache.find(key).is_some() {
            local.own_queue().add_dormant(key, lease);
        }
        local.own_queue().done(key, &Ok(Next::Done));
        Some(cause)
    }
}
