//! What a run does to the processes, and what they say of their work.

use std::{collections::BTreeMap, time::Duration};

use super::cluster::{Cluster, START_LIMIT};
use crate::{
    api::Time,
    events::{Fact, Role, State},
    plan::Plan,
    releases::Component,
    runtime::Program,
};

/// The model's processes start at once, so the user waits for a real one until it has been at work for this long.
const WARM_UP: Duration = Duration::from_secs(2);

/// Reconciles by controller, such as `kueue/workload`.
pub type Reconciles = BTreeMap<String, u64>;

pub struct Processes<'a> {
    pub cluster: &'a mut Cluster,
    states: BTreeMap<Component, State>,
    /// The processes that are not ready yet, each with when that was first seen.
    starting: BTreeMap<(Component, Role), Option<Time>>,
    warm_at: Time,
    /// The components whose standby is yet to take over, each with whether the user waits for that.
    electing: BTreeMap<Component, bool>,
    /// A new leader comes back to what it put off as a standby for up to one lease.
    catches_up_at: Time,
    /// What each process had done when it was last asked.
    counted: BTreeMap<Component, Reconciles>,
    reconciles: Reconciles,
}

impl<'a> Processes<'a> {
    pub fn new(cluster: &'a mut Cluster, plan: &Plan, facts: &mut Vec<Fact>) -> Self {
        let (states, starting, warm_at, electing, catches_up_at, counted, reconciles) = Default::default();
        let mut processes = Self { cluster, states, starting, warm_at, electing, catches_up_at, counted, reconciles };
        for program in plan.programs_in(processes.cluster.layout.cluster) {
            facts.push(Fact::Installed(program.installation()));
            processes.enter(program.release.component, State::Running, facts);
            processes.count(program.release.component);
        }
        processes.reconciles.clear();
        processes
    }

    fn enter(&mut self, component: Component, state: State, facts: &mut Vec<Fact>) {
        self.states.insert(component, state);
        facts.push(Fact::Process(component, state));
    }

    fn is(&self, component: Component, state: State) -> bool {
        self.states.get(&component) == Some(&state)
    }

    /// Adds what a process has reconciled since it was last asked.
    fn count(&mut self, component: Component) {
        if !self.is(component, State::Running) || component == Component::ApiServer {
            return;
        }
        for (controller, count) in self.cluster.metrics(component).map(|it| it.reconciles).unwrap_or_default() {
            let earlier = self.counted.entry(component).or_default().insert(controller.clone(), count).unwrap_or(0);
            *self.reconciles.entry(format!("{component}/{controller}")).or_default() += count.saturating_sub(earlier);
        }
    }

    /// The reconciles since the last call.
    pub fn take_reconciles(&mut self) -> Reconciles {
        Component::VERSIONED.into_iter().for_each(|component| self.count(component));
        self.reconciles.retain(|_, count| *count > 0);
        std::mem::take(&mut self.reconciles)
    }

    pub fn stop(&mut self, component: Component, facts: &mut Vec<Fact>) -> Result<(), String> {
        self.cluster.check()?;
        self.lose_leader(component, facts);
        self.starting.retain(|(own, _), _| *own != component);
        self.electing.remove(&component);
        self.cluster.stop(component);
        Ok(())
    }

    fn lose_leader(&mut self, component: Component, facts: &mut Vec<Fact>) {
        if !self.is(component, State::Stopped) {
            self.count(component);
            self.counted.remove(&component);
            self.enter(component, State::Stopped, facts);
        }
    }

    pub fn fail_over(&mut self, component: Component, is_awaited: bool, facts: &mut Vec<Fact>) -> Result<(), String> {
        if self.starting.keys().any(|(own, _)| *own == component) {
            return Err(format!("the standby of {component} was not yet ready to take over"));
        }
        if self.is(component, State::Running) {
            self.lose_leader(component, facts);
            self.cluster.fail_over(component);
            self.electing.insert(component, is_awaited);
            self.starting.insert((component, Role::Leader), None);
        }
        Ok(())
    }

    /// Takes a sign of life of a component for the end of its election, if one is under way.
    pub fn hear(&mut self, component: Component, now: Time, facts: &mut Vec<Fact>) {
        if self.electing.contains_key(&component) && self.is(component, State::Stopped) {
            self.catches_up_at = now + self.cluster.layout.members[&component].standby_lease.unwrap_or_default();
            self.enter(component, State::Running, facts);
        }
    }

    pub fn start(&mut self, component: Component, facts: &mut Vec<Fact>) -> Result<(), String> {
        self.stop(component, facts)?;
        self.cluster.start(component)?;
        self.starting.insert((component, Role::Leader), None);
        self.enter(component, State::Running, facts);
        Ok(())
    }

    pub fn upgrade(&mut self, program: &Program, facts: &mut Vec<Fact>) -> Result<(), String> {
        let component = program.release.component;
        self.stop(component, facts)?;
        self.cluster.upgrade(component, program.release.version.to_string())?;
        facts.push(Fact::Installed(program.installation()));
        self.start(component, facts)
    }

    pub fn pause(&mut self, component: Component, facts: &mut Vec<Fact>) -> Result<(), String> {
        if self.is(component, State::Running) {
            self.count(component);
            self.cluster.pause(component)?;
            self.enter(component, State::Paused, facts);
        }
        Ok(())
    }

    pub fn resume(&mut self, component: Component, facts: &mut Vec<Fact>) -> Result<(), String> {
        if self.is(component, State::Paused) {
            self.cluster.resume(component)?;
            self.enter(component, State::Running, facts);
        }
        Ok(())
    }

    /// Fails if one has died, or does not become ready.
    pub fn check(&mut self, now: Time, facts: &mut Vec<Fact>) -> Result<(), String> {
        self.cluster.check()?;
        for (process @ (component, role), since) in self.starting.clone() {
            let is_leader = role == Role::Leader;
            if if is_leader { self.cluster.is_ready(component) } else { self.cluster.is_standby_ready(component) } {
                self.starting.remove(&process);
                self.warm_at = now + WARM_UP;
                self.hear(component, now, facts);
                if is_leader && self.cluster.start_standby(component)? {
                    self.starting.insert((component, Role::Standby(1)), None);
                } else {
                    self.electing.remove(&component);
                }
            } else if now - since.unwrap_or(now) > START_LIMIT {
                return Err(self.cluster.complaint(component, &format!("was not ready after {START_LIMIT:?}")));
            } else {
                self.starting.insert(process, since.or(Some(now)));
            }
        }
        Ok(())
    }

    /// Whether the user need not wait for any of them.
    pub fn are_up(&self, now: Time) -> bool {
        self.starting.keys().all(|(component, _)| self.electing.get(component) == Some(&false)) && self.warm_at <= now
    }

    /// Whether no election, nor what follows one, keeps the cluster from rest.
    pub fn have_caught_up(&self, now: Time) -> bool {
        self.starting.is_empty() && self.catches_up_at <= now
    }

    /// Names a running process that does not answer, or that has a key queued or being reconciled.
    pub fn unfinished_work(&self) -> Option<String> {
        let mut running = Component::VERSIONED.into_iter().filter(|component| self.is(*component, State::Running));
        running.find_map(|component| {
            let silent = || Some(format!("{component} does not answer"));
            match component {
                Component::ApiServer => silent().filter(|_| !self.cluster.is_ready(component)),
                _ => self
                    .cluster
                    .metrics(component)
                    .map_or_else(silent, |it| Some(format!("{component} reports {}", it.work?))),
            }
        })
    }
}
