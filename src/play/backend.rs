//! What the player of steps needs of a cluster, modelled or real.

use std::{hash::Hash, sync::Arc, time::Duration};

use crate::{
    api::{Object, Str, Time},
    apiserver::{Error, Request},
    events::{Action, Actor, Evidence, Fact, Fault, Insight, Step},
    releases::Component,
    runtime::{Program, Stalled, Timing},
};

/// What will happen next unless the schedule intervenes.
#[derive(Clone, Copy, Debug)]
pub struct Offer<Lane> {
    pub lane: Lane,
    pub at: Time,
    /// When it is the user's turn, the actor is [`Actor::USER`].
    pub action: Action,
    pub was_held: bool,
    /// It is something that could really be late, and has not been held yet.
    pub can_wait: bool,
}

/// A cluster that offers one action at a time, and lets it be taken, failed or held back.
///
/// Where a method takes a `cluster`, that is the name of a worker, or empty.
pub trait Backend {
    /// A sequence of actions that keeps its order, such as one watch, or one request and its reply.
    type Lane: Copy + Eq + Hash;

    /// What its events tell beyond requests and objects.
    const EVIDENCE: &'static [Evidence];

    /// When the run began.
    fn began(&self) -> Time;

    fn now(&self) -> Time;

    /// The next action, which stays on offer until it is taken or held. `None` when nothing will ever happen.
    fn next(&mut self) -> Option<Offer<Self::Lane>>;

    /// Lets the action on offer happen, or fail in this way. For the user's turn this only moves the clock.
    fn take(&mut self, action: Action, fault: Option<Fault>) -> Step;

    /// Hands over what has happened since the last call. The first call gives the objects and processes at the start.
    fn drain_facts(&mut self, into: &mut Vec<Fact>);

    /// Holds back the action on offer, and its lane, for at most this long.
    fn hold(&mut self, limit: Duration);

    /// Makes a held lane the next on offer. Returns whether it was held.
    fn release(&mut self, lane: Self::Lane) -> bool;

    /// Whether a lane that passes this test is being held back.
    fn is_holding(&self, test: impl Fn(Self::Lane) -> bool) -> bool;

    /// See [`crate::events::Event::is_settled`].
    fn is_settled(&self) -> bool;

    /// Whether it is known that nothing more will happen unless the user acts.
    fn is_idle(&self) -> bool;

    /// Whether a process may be behind with its work for lack of CPU, so that a quiet store does not show that it is done.
    fn is_lagging(&self) -> bool {
        false
    }

    /// Why the run cannot go on, once [`Backend::next`] has given `None` for that reason.
    fn trouble(&self) -> Option<&str> {
        None
    }

    /// Gives the user a turn after this long, and returns its time.
    fn wake_user(&mut self, after: Duration) -> Time;

    /// Takes back the turn at this time. Returns whether it was still to come.
    fn cancel_user(&mut self, at: Time) -> bool;

    /// Carries out a user's request now. Unless it `has_waited` for a webhook that does not answer, it may have to.
    fn send(
        &mut self,
        cluster: Str,
        actor: Actor,
        request: Request,
        fault: Option<Fault>,
        has_waited: bool,
    ) -> Result<Result<Object, Error>, Stalled>;

    /// How long the user should allow for each hop, where the back end does not take that time by itself.
    fn timing(&self) -> Timing;

    /// The same for a request's way to the store.
    fn latency(&self, cluster: Str, request: &Request) -> Duration;

    /// The request that a lane is about to land.
    fn request(&self, lane: Self::Lane) -> Option<Request>;

    /// Whether [`Fault::WebhookDown`] would make a difference to a request.
    fn calls_webhooks(&self, cluster: Str, request: &Request) -> bool;

    /// Starts this release of a component, killing its earlier process.
    fn start(&mut self, cluster: Str, program: &Arc<Program>);

    /// Starts again what a component last ran.
    fn restart(&mut self, cluster: Str, component: Component);

    fn stop(&mut self, cluster: Str, component: Component);

    fn pause(&mut self, cluster: Str, component: Component);

    fn resume(&mut self, cluster: Str, component: Component);

    /// Kills a component's leader, so that a standby takes over.
    fn fail_over(&mut self, cluster: Str, component: Component);

    /// Cuts a worker off from the manager, or ends that.
    fn set_connected(&mut self, cluster: Str, is_connected: bool);

    /// Lends a look inside the processes, if there is one.
    fn inspect<R>(&self, look: impl FnOnce(Option<&dyn Insight>) -> R) -> R;
}
