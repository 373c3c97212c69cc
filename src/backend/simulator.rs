//! The model as a back end. Only this one can be cloned and fingerprinted, so only this one can be searched.

use std::{cell::Ref, hash::Hash, sync::Arc, time::Duration};

use crate::{
    api::{Digester, Object, Time, Typed},
    apiserver::{Error, Request},
    events::{Action, Actor, Evidence, Fact, Fault, Insight, Step},
    plan::{Plan, dump},
    play::{self, Backend, Setup},
    releases::Component,
    runtime::{Lane, Program, Sim, Stalled, Timing, World},
};

/// A run of the model. A clone goes on exactly as the original would.
pub type Run<W = Sim> = play::Run<W, Lane>;
pub type Offer = play::Offer<Lane>;

impl Run {
    pub fn new(plan: &Arc<Plan>, setup: &Setup) -> Self {
        let state = &plan.scenario.state;
        let began = if state.is_empty() { Time::START } else { dump::start_time(state) };
        let timing = if setup.instant { Timing::INSTANT } else { Timing::REAL };
        let mut world = World::new(plan.programs[0].clone(), began + Duration::from_millis(setup.phase.into()), timing);
        world.store.break_ties(setup.ties);
        for object in dump::built_in() {
            world.put(object.key(), Some(object));
        }
        dump::restore(&mut world, state);
        dump::restore(&mut world, &plan.policies);
        world.announce_objects();
        plan.programs[1..].iter().for_each(|program| world.start(program.clone()));
        Self::on(world.into(), plan, setup)
    }

    /// Makes the run keep its snapshots, and with `tracing` the details that only a trace shows.
    pub fn record(&mut self, tracing: bool) {
        self.keep_snapshots();
        self.backend.world_mut().tracing = tracing;
    }

    pub fn world(&self) -> Ref<'_, World> {
        self.backend.world()
    }

    /// Equal for runs with the same futures and the same verdicts ahead of them.
    pub fn fingerprint(&self) -> u128 {
        let state = &mut Digester::default();
        self.world().fingerprint().hash(state);
        self.hash_players(state);
        state.digest()
    }

    /// A copy that can cross threads.
    #[cfg(test)]
    pub fn freeze(&self) -> Run<World> {
        self.with_backend(self.world().clone())
    }
}

#[cfg(test)]
impl Run<World> {
    pub fn thaw(self) -> Run {
        self.with_backend(self.backend.clone().into())
    }
}

impl Backend for Sim {
    type Lane = Lane;

    const EVIDENCE: &'static [Evidence] = Evidence::ALL;

    fn began(&self) -> Time {
        self.world().began()
    }

    fn now(&self) -> Time {
        self.world().now()
    }

    fn next(&mut self) -> Option<Offer> {
        let (pending, action) = self.peek()?;
        let was_held = pending.was_held;
        Some(Offer { lane: pending.lane, at: pending.at, action, was_held, can_wait: !was_held })
    }

    fn take(&mut self, action: Action, fault: Option<Fault>) -> Step {
        self.step(action, fault)
    }

    fn drain_facts(&mut self, into: &mut Vec<Fact>) {
        into.append(&mut self.world_mut().facts);
    }

    fn hold(&mut self, limit: Duration) {
        self.world_mut().hold(limit);
    }

    fn release(&mut self, lane: Lane) -> bool {
        self.world_mut().release(lane)
    }

    fn is_holding(&self, test: impl Fn(Lane) -> bool) -> bool {
        self.world().held().any(test)
    }

    fn is_settled(&self) -> bool {
        self.world().is_settled()
    }

    fn is_idle(&self) -> bool {
        self.world().agenda().all(|pending| pending.lane == Lane::User)
    }

    fn wake_user(&mut self, after: Duration) -> Time {
        self.world_mut().call_user(after)
    }

    fn cancel_user(&mut self, at: Time) -> bool {
        self.world_mut().cancel_user(at)
    }

    fn send(
        &mut self,
        actor: Actor,
        request: Request,
        fault: Option<Fault>,
        has_waited: bool,
    ) -> Result<Result<Object, Error>, Stalled> {
        self.world_mut().perform(actor, request, fault, has_waited)
    }

    fn timing(&self) -> Timing {
        self.world().timing()
    }

    fn latency(&self, request: &Request) -> Duration {
        self.world().latency(request)
    }

    fn request(&self, lane: Lane) -> Option<Request> {
        self.world().request(lane).cloned()
    }

    fn calls_webhooks(&self, request: &Request) -> bool {
        self.world().calls_webhooks(request)
    }

    fn start(&mut self, program: &Arc<Program>) {
        self.world_mut().start(program.clone());
    }

    fn restart(&mut self, component: Component) {
        self.world_mut().restart(component);
    }

    fn stop(&mut self, component: Component) {
        self.world_mut().stop(component);
    }

    fn pause(&mut self, component: Component) {
        self.world_mut().pause(component);
    }

    fn resume(&mut self, component: Component) {
        self.world_mut().resume(component);
    }

    fn inspect<R>(&self, look: impl FnOnce(Option<&dyn Insight>) -> R) -> R {
        look(Some(&*self.world()))
    }
}
