//! The model as a back end. Only this one can be cloned and fingerprinted, so only this one can be searched.

use std::{cell::Ref, sync::Arc, time::Duration};

use crate::{
    api::{Object, Str, Time, Typed, digest, timeless_digest},
    apiserver::{Error, Request},
    events::{Action, Actor, Evidence, Fact, Fault, Insight, Step},
    plan::{Plan, dump},
    play::{self, Backend, Setup},
    releases::Component,
    runtime::{Lane, Program, Sim, Site, Stalled, Timing, World},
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
        world.announce_objects(Site::HOME);
        for worker in &plan.workers {
            let site = world.add_worker(worker.name, worker.programs[0].clone(), setup.ties);
            dump::built_in().for_each(|object| _ = world.put_at(site, object.key(), Some(object)));
            world.announce_objects(site);
            worker.programs[1..].iter().for_each(|program| world.start_at(site, program.clone()));
        }
        plan.programs[1..].iter().for_each(|program| world.start(program.clone()));
        // Which replica a Service picks is as arbitrary as the order of UIDs, and as lasting.
        world.standbys_serve = setup.ties % 2 == 1;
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
        digest(&(self.world().fingerprint(), self.players()))
    }

    /// Equal for settled runs that differ only in times: see [`World::likeness`].
    pub fn likeness(&self) -> u128 {
        timeless_digest(&(self.world().likeness(), self.players()))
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

impl Sim {
    fn alter(&mut self, cluster: Str, change: impl FnOnce(&mut World, Site)) {
        let site = self.world().site(cluster);
        change(&mut self.world_mut(), site);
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

    #[inline]
    fn next(&mut self) -> Option<Offer> {
        let (pending, action) = self.peek()?;
        if pending.is_later && self.world().agenda().all(|it| self.world().is_routine(it)) {
            return None;
        }
        let was_held = pending.was_held;
        Some(Offer { lane: pending.lane, at: pending.at, action, was_held, can_wait: !was_held })
    }

    #[inline]
    fn take(&mut self, action: Action, fault: Option<Fault>) -> Step {
        self.step(action, fault)
    }

    #[inline]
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
        self.world().agenda().all(|pending| pending.lane == Lane::User || self.world().is_routine(pending))
    }

    fn wake_user(&mut self, after: Duration) -> Time {
        self.world_mut().call_user(after)
    }

    fn cancel_user(&mut self, at: Time) -> bool {
        self.world_mut().cancel_user(at)
    }

    fn send(
        &mut self,
        cluster: Str,
        actor: Actor,
        request: Request,
        fault: Option<Fault>,
        has_waited: bool,
    ) -> Result<Result<Object, Error>, Stalled> {
        let site = self.world().site(cluster);
        self.world_mut().perform(site, actor, request, fault, has_waited)
    }

    fn timing(&self) -> Timing {
        self.world().timing()
    }

    fn latency(&self, cluster: Str, request: &Request) -> Duration {
        let world = self.world();
        world.latency(world.site(cluster), request)
    }

    fn request(&self, lane: Lane) -> Option<Request> {
        self.world().request(lane).cloned()
    }

    fn calls_webhooks(&self, cluster: Str, request: &Request) -> bool {
        let world = self.world();
        world.calls_webhooks(world.site(cluster), request)
    }

    fn start(&mut self, cluster: Str, program: &Arc<Program>) {
        self.alter(cluster, |world, site| world.start_at(site, program.clone()));
    }

    fn restart(&mut self, cluster: Str, component: Component) {
        self.alter(cluster, |world, site| world.restart(site, component));
    }

    fn stop(&mut self, cluster: Str, component: Component) {
        self.alter(cluster, |world, site| world.stop(site, component));
    }

    fn pause(&mut self, cluster: Str, component: Component) {
        self.alter(cluster, |world, site| world.pause(site, component));
    }

    fn resume(&mut self, cluster: Str, component: Component) {
        self.alter(cluster, |world, site| world.resume(site, component));
    }

    fn fail_over(&mut self, cluster: Str, component: Component) {
        self.alter(cluster, |world, site| world.fail_over(site, component));
    }

    fn set_connected(&mut self, cluster: Str, is_connected: bool) {
        self.alter(cluster, |world, site| world.set_connected(site, is_connected));
    }

    fn inspect<R>(&self, look: impl FnOnce(Option<&dyn Insight>) -> R) -> R {
        look(Some(&self.world().insight()))
    }
}
