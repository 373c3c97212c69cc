//! One run of a plan: the world, the user who plays the steps, and the judge who watches.

use std::{hash::Hash, sync::Arc, time::Duration};

use crate::{
    api::{Digester, Namespace, Object, Time, Typed},
    apiserver::{Read, Request},
    judge::{Judge, Violation},
    plan::{Plan, dump, rules::Referee},
    play::{End, Outcome, Setup, user::User},
    runtime::{Action, Fact, Fault, Lane, Pending, Sim, Step, Timing, What, World},
    scenario::limits::{self, Limit},
};

/// What will happen next unless the schedule intervenes.
#[derive(Clone, Copy, Debug)]
pub struct Offer {
    pub pending: Pending,
    pub action: Action,
    /// It is something that could really be late, and has not been held yet.
    pub can_wait: bool,
}

/// A run between two steps. A clone goes on exactly as the original would.
#[derive(Clone)]
pub struct Run<W = Sim> {
    sim: W,
    user: User,
    judge: Judge,
    referee: Referee,
    /// What the last step did.
    facts: Vec<Fact>,
    pub step_limit: u32,
    end: Option<End>,
}

#[cfg(test)]
impl Run<World> {
    pub fn thaw(self) -> Run {
        let Self { sim, user, judge, referee, facts, step_limit, end } = self;
        Run { sim: sim.into(), user, judge, referee, facts, step_limit, end }
    }
}

impl Run {
    pub fn new(plan: &Arc<Plan>, setup: &Setup) -> Self {
        let state = &plan.scenario.state;
        let began = if state.is_empty() { Time::START } else { dump::start_time(state) };
        let timing = if setup.instant { Timing::INSTANT } else { Timing::REAL };
        let mut world = World::new(plan.programs[0].clone(), began + Duration::from_millis(setup.phase.into()), timing);
        world.store.break_ties(setup.ties);
        let mut namespace = Namespace::default();
        namespace.meta.name = "default".into();
        namespace.meta.labels.insert("kubernetes.io/metadata.name", "default");
        world.put(namespace.key(), Some(namespace.into()));
        dump::restore(&mut world, state);
        dump::restore(&mut world, &plan.policies);
        plan.programs[1..].iter().for_each(|program| world.start(program.clone()));
        let user = User::new(plan.clone(), setup, &mut world);
        Self {
            sim: world.into(),
            user,
            judge: Judge::default(),
            referee: Referee::default(),
            facts: Vec::new(),
            step_limit: plan.step_limit,
            end: None,
        }
    }

    /// A copy that can cross threads.
    #[cfg(test)]
    pub fn freeze(&self) -> Run<World> {
        let (user, judge, referee, end) =
            (self.user.clone(), self.judge.clone(), self.referee.clone(), self.end.clone());
        Run { sim: self.world().clone(), user, judge, referee, facts: Vec::new(), step_limit: self.step_limit, end }
    }

    /// Makes the run keep its snapshots, and with `tracing` the details that only a trace shows.
    pub fn record(&mut self, tracing: bool) {
        self.user.keeps_snapshots = true;
        self.sim.world_mut().tracing = tracing;
    }

    /// Tells the user that the schedule is not the ordinary one, so that steps wait and retry.
    pub fn perturb(&mut self) {
        self.user.is_patient = true;
    }

    /// Makes every `Load` step draw other numbers than its own seed gives.
    pub fn vary_load(&mut self, seed: u64) {
        self.user.draws = seed.wrapping_add(1);
    }

    pub fn world(&self) -> std::cell::Ref<'_, World> {
        self.sim.world()
    }

    /// The request that is on offer, if it is one.
    pub fn request(&self, offer: &Offer) -> Option<Request> {
        match offer.pending.lane {
            Lane::User => self.user.request().cloned(),
            lane => self.world().request(lane).cloned(),
        }
    }

    pub fn facts(&self) -> &[Fact] {
        &self.facts
    }

    /// Whether the last step of the scenario is over.
    pub fn is_in_tail(&self) -> bool {
        self.user.is_done()
    }

    /// Whether the user is about to begin a step, with the world settled.
    pub fn is_between_steps(&self) -> bool {
        self.user.is_between_steps() && self.world().is_settled()
    }

    /// `None` once the run has ended.
    pub fn offer(&mut self) -> Option<Offer> {
        while self.end.is_none() {
            let next = self.sim.peek().filter(|_| !(self.user.is_done() && self.judge.is_looping()));
            let horizon = self.world().began() + limits::SIMULATED_TIME;
            match next {
                Some((pending, _)) if pending.at > horizon && !self.user.is_done() => {
                    self.end = Some(End::Limit(Limit::Time))
                }
                Some((pending, _)) if pending.at > horizon => self.conclude(),
                None => self.conclude(),
                Some((pending, action)) if pending.lane == Lane::User => {
                    let own = self.user.action();
                    return Some(Offer {
                        pending,
                        action: own.unwrap_or(Action { what: What::Wake, ..action }),
                        can_wait: own.is_some() && !pending.was_held,
                    });
                }
                Some((pending, action)) if self.user.catches(&pending, &action, &mut self.sim) => {}
                Some((pending, action)) => return Some(Offer { pending, action, can_wait: !pending.was_held }),
            }
        }
        None
    }

    /// Holds back what is on offer, for at most this long.
    pub fn hold(&mut self, limit: Duration) {
        self.sim.world_mut().hold(limit);
    }

    /// Makes a held lane the next on offer.
    pub fn release(&mut self, lane: Lane) -> bool {
        self.sim.world_mut().release(lane)
    }

    /// Lets what is on offer happen.
    pub fn take(&mut self, offer: &Offer, fault: Option<Fault>) -> Step {
        let fault = fault.or_else(|| self.scripted_fault(offer));
        let step = self.sim.step(offer.action, fault);
        let world = &mut *self.sim.world_mut();
        if offer.pending.lane == Lane::User
            && let Err(error) = self.user.act(world, fault)
        {
            self.end = Some(End::Skipped(error));
        }
        self.user.notice(world, offer.pending.was_held || fault.is_some());
        self.facts.clear();
        std::mem::swap(&mut self.facts, &mut world.facts);
        self.judge.observe(world, &step, &self.facts);
        let plan = &self.user.plan;
        if !plan.rules.is_empty()
            && let Err(error) = self.referee.observe(&plan.rules, &plan.scenario.source, world, &self.facts)
        {
            self.end = Some(End::Skipped(error));
        }
        if let Some(limit) = exceeded(world, &self.facts, self.step_limit) {
            self.end.get_or_insert(End::Limit(limit));
        }
        step
    }

    /// The fault that a `Fail` step has in store for what is on offer.
    fn scripted_fault(&mut self, offer: &Offer) -> Option<Fault> {
        let possible = self.user.traps.has_faults().then(|| self.possible_faults(offer))?;
        self.user.traps.spring(&offer.action, possible, &self.sim.world().store)
    }

    /// Equal for runs with the same futures and the same verdicts ahead of them.
    pub fn fingerprint(&self) -> u128 {
        let state = &mut Digester::default();
        (self.world().fingerprint(), &self.user, &self.judge, &self.referee, self.end.is_some()).hash(state);
        state.digest()
    }

    pub fn violations(&self) -> impl Iterator<Item = &Violation> {
        self.judge.violations().iter().chain(&self.user.failures).chain(&self.referee.violations)
    }

    pub fn note(&self) -> Option<&str> {
        self.judge.note()
    }

    pub fn end(&self) -> Option<&End> {
        self.end.as_ref()
    }

    /// What the run came to, once [`Run::offer`] has given `None`.
    pub fn outcome(self) -> Outcome {
        let mut violations: Vec<_> = self.violations().cloned().collect();
        violations.sort_by_key(|violation| violation.step);
        let world = self.sim.world();
        Outcome {
            end: self.end.unwrap_or(End::Limit(Limit::Steps(self.step_limit))),
            violations,
            note: self.judge.note().map(str::to_owned),
            idle_traps: self.user.idle_traps.to_vec(),
            responses: self.user.responses.to_vec(),
            snapshots: self.user.snapshots.to_vec(),
            steps: world.steps(),
            duration: self.user.finished.unwrap_or(world.now()) - world.began(),
        }
    }

    fn conclude(&mut self) {
        self.judge.finish(&self.sim.world());
        self.referee.finish(&self.user.plan.rules, &self.sim.world());
        self.end = Some(End::Judged);
    }
}

fn exceeded(world: &World, facts: &[Fact], step_limit: u32) -> Option<Limit> {
    if world.steps() >= step_limit {
        return Some(Limit::Steps(step_limit));
    }
    if world.store.len() > limits::OBJECTS {
        return Some(Limit::Objects);
    }
    let exchange = facts.iter().find_map(Fact::exchange).filter(|exchange| exchange.before.is_none())?;
    let made = exchange.after.as_ref().filter(|it| matches!(it, Object::Pod(_) | Object::Job(_)))?;
    let owner = world.store.find(made.meta().controller_key()?)?;
    (limits::pods_wanted(owner) > limits::PODS_PER_JOB.into()).then_some(Limit::Pods)
}
