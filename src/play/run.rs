//! One run of a plan: a back end, the user who plays the steps, and the judge who watches.

use std::{hash::Hash, sync::Arc, time::Duration};

use super::{
    Backend, End, Observation, Offer, Outcome, Setup, Watcher,
    overrun::{endless_job, exceeded, has_deadline},
    policies::PolicyUse,
    user::{StepProgress, User},
    waiting::Starts,
};
use crate::{
    apiserver::Request,
    events::{Action, Actor, Cluster, Event, Fault, Step, What},
    input::Warning,
    judge::{Judge, Violation, rules::RuleChecker},
    plan::Plan,
    scenario::limits::{self, Limit},
};

/// A run between two steps.
#[derive(Clone)]
pub struct Run<B, Lane = <B as Backend>::Lane> {
    pub backend: B,
    pub(super) user: User<Lane>,
    cluster: Cluster,
    judge: Judge,
    rules: RuleChecker,
    policies: PolicyUse,
    starts: Starts,
    /// The last step.
    event: Event,
    pub step_limit: u32,
    end: Option<End>,
}

#[cfg(test)]
impl<B, Lane: Clone> Run<B, Lane> {
    /// A copy on another form of the same back end.
    pub fn with_backend<C>(&self, backend: C) -> Run<C, Lane> {
        let Self { user, cluster, judge, rules, event, step_limit, end, .. } = self;
        let (user, cluster, judge, rules) = (user.clone(), cluster.clone(), judge.clone(), rules.clone());
        Run {
            backend,
            user,
            cluster,
            judge,
            rules,
            policies: self.policies.clone(),
            starts: self.starts.clone(),
            event: event.clone(),
            step_limit: *step_limit,
            end: end.clone(),
        }
    }
}

impl<B: Backend> Run<B> {
    /// The back end already has the plan's processes, and the objects of its `state`.
    pub fn on(mut backend: B, plan: &Arc<Plan>, setup: &Setup) -> Self {
        Self {
            user: User::new(plan.clone(), setup, &mut backend),
            cluster: Cluster::new(backend.began()),
            judge: Judge::new(B::EVIDENCE).accepting({
                let plan = plan.clone();
                move |violation| plan.acceptance(violation).is_some()
            }),
            rules: RuleChecker::default(),
            policies: PolicyUse::new(plan),
            starts: Starts::default(),
            event: Event::new(Step::idle(0, backend.began())),
            step_limit: plan.step_limit,
            end: None,
            backend,
        }
    }

    pub fn keep_snapshots(&mut self) {
        self.user.keeps_snapshots = true;
    }

    /// Tells the user that the schedule is not the ordinary one, so that steps wait and retry.
    pub fn perturb(&mut self) {
        self.user.is_patient = true;
    }

    /// Makes every `Load` step draw other numbers than its own seed gives.
    pub fn vary_load(&mut self, seed: u64) {
        self.user.draws = seed.wrapping_add(1);
    }

    /// The objects and processes after the last step.
    pub fn cluster(&self) -> &Cluster {
        &self.cluster
    }

    /// The request that is on offer, if it is one.
    pub fn request(&self, offer: &Offer<B::Lane>) -> Option<Request> {
        if offer.action.actor == Actor::USER { self.user.request().cloned() } else { self.backend.request(offer.lane) }
    }

    /// The last step.
    pub fn event(&self) -> &Event {
        &self.event
    }

    /// How many of the scenario's steps are behind the user.
    pub fn position(&self) -> usize {
        self.user.position
    }

    /// Whether the last step of the scenario is over.
    pub fn is_in_tail(&self) -> bool {
        self.user.is_done()
    }

    /// Whether the user is about to begin a step, with the cluster at rest.
    pub fn is_between_steps(&self) -> bool {
        self.user.is_between_steps() && self.backend.is_settled()
    }

    /// Whether the user is waiting out a `Settle`.
    pub fn is_settling(&self) -> bool {
        matches!(self.user.stage, StepProgress::Settling { .. })
    }

    /// `None` once the run has ended.
    pub fn offer(&mut self) -> Option<Offer<B::Lane>> {
        while self.end.is_none() {
            let next = self.backend.next().filter(|_| !(self.user.is_done() && self.judge.is_looping()));
            let horizon = self.cluster.began() + limits::SIMULATED_TIME;
            match next {
                Some(offer) if offer.at > horizon && !self.user.is_done() => self.end = Some(End::Limit(Limit::Time)),
                Some(offer) if offer.at > horizon => self.conclude(),
                None => match self.backend.trouble() {
                    Some(why) => self.end = Some(End::Broken(why.to_owned())),
                    None => self.conclude(),
                },
                Some(offer) if offer.action.actor == Actor::USER => {
                    let own = self.user.action();
                    let action = own.unwrap_or(Action { what: What::Wake, ..offer.action });
                    return Some(Offer { action, can_wait: offer.can_wait && own.is_some(), ..offer });
                }
                Some(offer) if self.user.traps.catch(&offer, &self.cluster, &mut self.backend) => {}
                Some(offer) => return Some(offer),
            }
        }
        None
    }

    /// Holds back what is on offer, for at most this long.
    pub fn hold(&mut self, limit: Duration) {
        self.backend.hold(limit);
    }

    /// Makes a held lane the next on offer.
    pub fn release(&mut self, lane: B::Lane) -> bool {
        self.backend.release(lane)
    }

    /// Lets what is on offer happen.
    pub fn take(&mut self, offer: &Offer<B::Lane>, fault: Option<Fault>) -> Step {
        let fault = fault.or_else(|| self.scripted_fault(offer));
        self.event.step = self.backend.take(offer.action, fault);
        self.event.facts.clear();
        if offer.action.actor == Actor::USER {
            self.gather();
            if let Err(error) = self.user.act(&mut self.backend, &self.cluster, fault) {
                self.end = Some(End::Skipped(error));
            }
        }
        self.gather();
        self.user.notice(&mut self.backend, &self.event, offer.was_held || fault.is_some());
        self.judge();
        self.event.step
    }

    /// Shows the last step to a watcher.
    pub fn show(&self, watcher: &mut impl Watcher, was_held: bool) {
        let (event, cluster, violations) = (&self.event, &self.cluster, self.judge.violations());
        watcher.stepped(&Observation { event, cluster, violations, was_held });
    }

    /// Brings the event, and with it the cluster, up to what the back end has done.
    fn gather(&mut self) {
        self.backend.drain_facts(&mut self.event.facts);
        self.event.is_settled = self.backend.is_settled();
        self.event.is_holding = self.backend.is_holding(|_| true);
        self.event.is_in_tail = self.user.is_done();
        self.cluster.apply(&self.event);
    }

    fn judge(&mut self) {
        let Self { backend, cluster, judge, event, .. } = self;
        backend.inspect(|insight| judge.observe(event, cluster, insight));
        if let Err(error) = self.rules.observe(&self.user.plan.rules, event, cluster, judge) {
            self.end = Some(End::Skipped(error));
        }
        self.policies.notice(event, cluster);
        if self.user.is_reported() {
            self.starts.notice(&self.user.plan, event, cluster);
        }
        let endless = || endless_job(cluster, event).filter(|_| !backend.inspect(has_deadline));
        if let Some(limit) = exceeded(cluster, event, self.step_limit).or_else(endless) {
            self.end.get_or_insert(End::Limit(limit));
        }
    }

    /// The fault that a `Fail` step has in store for what is on offer.
    fn scripted_fault(&mut self, offer: &Offer<B::Lane>) -> Option<Fault> {
        let possible = self.user.traps.has_faults().then(|| self.possible_faults(offer))?;
        self.user.traps.spring(&offer.action, possible, &self.cluster)
    }

    /// All that can change a verdict, apart from the back end.
    pub fn players(&self) -> impl Hash {
        (&self.user, &self.judge, &self.rules, self.end.is_some())
    }

    pub fn violations(&self) -> impl Iterator<Item = &Violation> {
        self.judge.violations().iter().chain(&self.user.failures).chain(&self.rules.violations)
    }

    /// The findings of the built-in invariants, in the order in which they were made.
    pub fn broken_invariants(&self) -> &[Violation] {
        self.judge.violations()
    }

    pub fn note(&self) -> Option<&str> {
        self.judge.note()
    }

    pub fn end(&self) -> Option<&End> {
        self.end.as_ref()
    }

    /// The traps, rules and policies that had nothing to act on. Only a run that reached its end can tell.
    pub fn unused(&self) -> Vec<Warning> {
        let plan = &self.user.plan;
        let path = &plan.scenario.source.path;
        let mut unused = Vec::from_iter(self.user.idle_traps.iter().map(|trap| trap.warning(path)));
        if self.end == Some(End::Judged) {
            unused.extend(self.rules.unjudged(&plan.rules, path).chain(self.policies.unused(plan)));
        }
        unused
    }

    /// What the run came to, once [`Run::offer`] has given `None`.
    pub fn outcome(self) -> Outcome {
        let mut violations: Vec<_> = self.violations().cloned().collect();
        violations.sort_by_key(|violation| violation.step);
        let finished = self.user.finished.unwrap_or(self.backend.now());
        let (plan, unused) = (&self.user.plan, self.unused());
        let (waiting, mut warnings) =
            if self.user.is_reported() { self.starts.conclude(plan, &self.cluster) } else { Default::default() };
        // The steps that a run did not reach might have set up the rest.
        warnings.retain(|_| self.end == Some(End::Judged));
        Outcome {
            end: self.end.unwrap_or(End::Limit(Limit::Steps(self.step_limit))),
            violations,
            evidence: B::EVIDENCE,
            note: self.judge.note().map(str::to_owned),
            unused,
            warnings,
            waiting,
            responses: self.user.responses.to_vec(),
            snapshots: self.user.snapshots.to_vec(),
            steps: self.cluster.steps(),
            duration: finished - self.cluster.began(),
        }
    }

    /// Time can have passed since the last step, for actions that waited for a process that never came back.
    fn conclude(&mut self) {
        self.event = Event::new(Step::idle(self.cluster.steps(), self.backend.now()));
        self.gather();
        let Self { backend, cluster, judge, .. } = self;
        backend.inspect(|insight| judge.finish(cluster, insight));
        self.rules.finish(&self.user.plan.rules, cluster);
        self.end = Some(End::Judged);
    }
}
