//! Turns what the proxy reports into one action after another, on the wall clock.
//!
//! In a run that holds or fails nothing, the proxy lets everything through and each action is offered once it has
//! happened. Otherwise each waits at its gate until it is taken, and requests land one at a time.

use std::{
    collections::VecDeque,
    sync::{
        Arc,
        mpsc::{self, Receiver},
    },
    time::{Duration, Instant},
};

use super::{
    clock::Clock,
    cluster::{Cluster, POLL},
    lifecycle::Processes,
    pods::StandIns,
    proxy::{Gate, Lane, Signal},
    rest::Rest,
};
use crate::{
    api::{Object, Str, Time},
    apiserver::{Error, Reason, Request},
    events::{Action, Actor, Evidence, Fact, Fault, Insight, Step, What},
    plan::{Plan, script::Op},
    play::{Backend, Offer},
    releases::{Component, Kcm},
    runtime::{Program, Stalled, Timing},
};

/// How long other actions wait for a request to land. It takes longer only if a webhook or the API server hangs.
const LANDING: Duration = Duration::from_secs(1);
/// Just over the API server's own limit on a request.
const USER_TIMEOUT: Duration = Duration::from_secs(70);
/// How long the cluster may take to come to rest after the last step and the last delay.
const TAIL: Duration = Duration::from_secs(45);
/// The action of a step that only reports: an Event, a late answer, or that the cluster has come to rest.
const REPORT: Action = Action::new(Actor { component: Component::ApiServer, controller: "" }, What::Wake, None);

#[expect(clippy::large_enum_variant, reason = "most turns are of the large kind")]
enum Turn {
    User { was_held: bool },
    Gate { gate: Box<Gate>, was_held: bool },
    Past { action: Action, fact: Option<Fact> },
}

impl Turn {
    fn lane(&self) -> Lane {
        match self {
            Self::User { .. } => Lane::USER,
            Self::Gate { gate, .. } => gate.lane,
            Self::Past { .. } => Lane::NONE,
        }
    }

    fn waits_in(&self, component: Component) -> bool {
        matches!(self, Self::Gate { gate, .. } if gate.action.actor.component == component)
    }

    fn was_held(&self) -> bool {
        matches!(self, Self::User { was_held: true } | Self::Gate { was_held: true, .. })
    }

    fn is_exchange(&self) -> bool {
        matches!(self, Self::Past { fact: Some(Fact::Exchange(_)), .. })
    }
}

/// One run on real binaries.
pub struct Real<'a> {
    pub processes: Processes<'a>,
    clock: Clock,
    deadline: Instant,
    is_gated: bool,
    signals: Receiver<Signal>,
    on_offer: Option<Turn>,
    /// With the time at which each came up.
    queue: VecDeque<(Time, Turn)>,
    /// With the time at which each delay ends.
    held: Vec<(Time, Turn)>,
    user_due: Option<Time>,
    facts: Vec<Fact>,
    steps: u32,
    stand_ins: StandIns,
    rest: Rest,
    is_settled: bool,
    last_check: Time,
    /// When the last step or, after it, the last delay ended.
    tail_began: Option<Time>,
    /// How long the run goes on after that, however soon it comes to rest.
    least_tail: Duration,
    last_request: String,
    trouble: Option<String>,
}

impl<'a> Real<'a> {
    pub fn new(cluster: &'a mut Cluster, plan: &Plan, deadline: Instant, least_tail: Duration) -> Self {
        let is_gated = plan.lines.iter().any(|line| matches!(line.op, Op::Hold(..) | Op::Fail(..)));
        let (sender, signals) = mpsc::channel();
        let stand_ins = StandIns::new(plan, cluster.proxy.clone(), cluster.runtime.handle().clone());
        let mut facts = Vec::new();
        let processes = Processes::new(cluster, plan, &mut facts);
        let clock = Clock::start();
        processes.cluster.proxy.listen(Some(sender), is_gated);
        facts.extend(processes.cluster.proxy.mirror.objects().into_iter().map(Fact::Existing));
        let mut releases = plan.programs.iter().map(|program| &program.release);
        let is_slow = releases.any(|it| it.component == Component::ControllerManager && !it.has(Kcm::SeparateBackoffs));
        Self {
            rest: Rest::new(clock.began, Duration::from_secs(if is_slow { 10 } else { 1 })),
            last_check: clock.began,
            processes,
            clock,
            deadline,
            is_gated,
            signals,
            on_offer: None,
            queue: VecDeque::new(),
            held: Vec::new(),
            user_due: None,
            facts,
            steps: 0,
            stand_ins,
            is_settled: false,
            tail_began: None,
            least_tail,
            last_request: String::new(),
            trouble: None,
        }
    }

    /// Queues the next signal, if one comes within the limit.
    fn receive(&mut self, limit: Duration) -> bool {
        let Ok(signal) = self.signals.recv_timeout(limit) else { return false };
        let now = self.now();
        // Where actions wait at gates, one that has already happened must not be taken for one that can be held.
        let past = |action, fact| Turn::Past { action: if self.is_gated { REPORT } else { action }, fact };
        let turn = match signal {
            Signal::Arrived(gate) => Turn::Gate { gate, was_held: false },
            Signal::Delivered(action) => past(action, None),
            Signal::Exchanged(exchange) => {
                self.rest.enter(&exchange, now);
                self.stand_ins.notice(&exchange);
                self.last_request = format!("\"{}\" by {}", exchange.request, exchange.actor);
                let own = Action::new(exchange.actor, What::send(&exchange.request), Some(exchange.request.target()));
                past(if exchange.actor == Actor::USER { REPORT } else { own }, Some(Fact::Exchange(exchange)))
            }
            Signal::Emitted(fact) => {
                self.queue.push_back((now, past(REPORT, Some(fact))));
                return true;
            }
            Signal::Lost(why) => {
                self.trouble.get_or_insert(why);
                return true;
            }
        };
        self.stir();
        self.queue.push_back((now, turn));
        true
    }

    fn stir(&mut self) {
        self.rest.stir(self.now());
        self.is_settled = false;
    }

    /// Makes a request's result part of the present step, unless that would put it before an earlier one.
    fn claim_exchange(&mut self, is_own: impl Fn(&Action) -> bool, limit: Duration) {
        let end = self.now() + limit;
        while !self.queue.iter().any(|(_, turn)| turn.is_exchange()) && self.receive(end - self.now()) {}
        let Some(first) = self.queue.iter().position(|(_, turn)| turn.is_exchange()) else { return };
        if let (_, Turn::Past { fact: Some(Fact::Exchange(it)), .. }) = &self.queue[first]
            && is_own(&Action::new(it.actor, What::send(&it.request), Some(it.request.target())))
            && let Some((_, Turn::Past { fact, .. })) = self.queue.remove(first)
        {
            self.facts.extend(fact);
        }
    }

    /// The turn that has been due for longest.
    fn due_turn(&mut self) -> Option<Turn> {
        let now = self.now();
        if let Some(over) = self.held.iter().position(|(until, _)| *until <= now) {
            return Some(self.held.remove(over).1);
        }
        let user_due = self.user_due.filter(|due| *due <= now && self.processes.are_up(now));
        // The user goes first, so that a step can act on one write before the next lands, but sees all earlier writes.
        let position = match user_due {
            Some(due) => self.queue.iter().position(|(at, turn)| *at <= due && (turn.is_exchange() || turn.was_held())),
            None => Some(0),
        };
        match position {
            Some(position) => self.queue.remove(position).map(|(_, turn)| turn),
            None => self.user_due.take().map(|_| Turn::User { was_held: false }),
        }
    }

    fn has_traffic(&self) -> bool {
        let proxy = &self.processes.cluster.proxy;
        !self.held.is_empty() || proxy.mirror.is_busy() || proxy.has_broken_watch() || self.stand_ins.has_work()
    }

    /// Looks after the processes, and notices rest.
    fn check(&mut self) {
        let now = self.now();
        self.last_check = now;
        if let Err(why) = self.processes.check(now) {
            self.trouble.get_or_insert(why);
        } else if Instant::now() >= self.deadline {
            self.trouble.get_or_insert("the run had not ended when --time ran out".into());
        } else if self.has_traffic() || !self.processes.are_up(now) {
            self.stir();
        } else if self.rest.wants_probe(now) {
            self.rest.probed(self.processes.unfinished_work().is_none());
        }
        while self.receive(Duration::ZERO) {}
        if !self.is_settled && self.queue.is_empty() && self.rest.is_reached(now) {
            self.is_settled = true;
            self.queue.push_back((now, Turn::Past { action: REPORT, fact: None }));
        }
    }

    /// Whether the user is done, and the cluster is at rest with no Pod about to end and no timer expected.
    fn is_over(&mut self) -> bool {
        if self.user_due.is_some() || self.is_holding(|lane| lane == Lane::USER) {
            return false;
        }
        let now = self.now();
        let began = *self.tail_began.insert(self.tail_began.filter(|_| self.held.is_empty()).unwrap_or(now));
        let end = began + TAIL;
        let is_awaited =
            now < began + self.least_tail || self.stand_ins.next_due().is_some_and(|due| now + due + TAIL / 4 < end);
        let is_over = self.is_settled && self.queue.is_empty() && !is_awaited;
        if !is_over && now > end {
            let (last, work) = (&self.last_request, self.processes.unfinished_work());
            let work = work.map_or(String::new(), |work| format!("{work}, and "));
            let why =
                format!("the cluster was not at rest {TAIL:?} after the last step; {work}the last request was {last}");
            self.trouble.get_or_insert(why);
        }
        is_over
    }

    /// Carries out a change to a process. What that process had at the gates is lost if it is killed.
    fn alter(
        &mut self,
        killed: Option<Component>,
        change: impl FnOnce(&mut Processes, &mut Vec<Fact>) -> Result<(), String>,
    ) {
        if let Err(why) = change(&mut self.processes, &mut self.facts) {
            self.trouble.get_or_insert(why);
        }
        while self.receive(Duration::ZERO) {}
        if let Some(component) = killed {
            self.queue.retain(|(_, turn)| !turn.waits_in(component));
            self.held.retain(|(_, turn)| !turn.waits_in(component));
            self.rest.forget(component);
        }
        self.rest.change(self.now());
        self.stir();
    }
}

impl Backend for Real<'_> {
    type Lane = Lane;

    const EVIDENCE: &'static [Evidence] = Evidence::FROM_PROXY;

    fn began(&self) -> Time {
        self.clock.began
    }

    fn now(&self) -> Time {
        self.clock.now()
    }

    fn next(&mut self) -> Option<Offer<Lane>> {
        while self.on_offer.is_none() {
            while self.receive(Duration::ZERO) {}
            if self.now() - self.last_check >= POLL {
                self.check();
            }
            if self.is_over() || self.trouble.is_some() {
                return None;
            }
            self.on_offer = self.due_turn();
            if self.on_offer.is_none() {
                let (now, ends) = (self.now(), self.held.iter().map(|(until, _)| *until));
                let first = ends.chain(self.user_due.filter(|_| self.processes.are_up(now))).min();
                self.receive(first.map_or(POLL, |at| (at - now).min(POLL)));
            }
            self.on_offer.take_if(|turn| matches!(turn, Turn::Gate { gate, .. } if gate.is_abandoned()));
        }
        let turn = self.on_offer.as_ref()?;
        let action = match turn {
            Turn::User { .. } => Action::new(Actor::USER, What::Step, None),
            Turn::Gate { gate, .. } => gate.action,
            Turn::Past { action, .. } => *action,
        };
        let (was_held, can_wait) = (turn.was_held(), !turn.was_held() && turn.lane() != Lane::NONE);
        Some(Offer { lane: turn.lane(), at: self.now(), action, was_held, can_wait })
    }

    fn take(&mut self, action: Action, fault: Option<Fault>) -> Step {
        match self.on_offer.take() {
            Some(Turn::Gate { .. }) if fault == Some(Fault::Restart) => {
                self.restart(Str::EMPTY, action.actor.component)
            }
            Some(Turn::Gate { gate, .. }) => {
                gate.open(fault);
                self.stir();
                if matches!(action.what, What::Send(..)) {
                    self.claim_exchange(|landed| (landed.actor, landed.what) == (action.actor, action.what), LANDING);
                }
            }
            Some(Turn::Past { fact, .. }) => self.facts.extend(fact),
            Some(Turn::User { .. }) | None => {}
        }
        self.steps += 1;
        Step { id: self.steps, cause: None, at: self.now(), action, fault }
    }

    fn drain_facts(&mut self, into: &mut Vec<Fact>) {
        into.append(&mut self.facts);
    }

    fn hold(&mut self, limit: Duration) {
        let mut turn = self.on_offer.take().expect("an action is on offer");
        if let Turn::User { was_held } | Turn::Gate { was_held, .. } = &mut turn {
            *was_held = true;
        }
        self.held.push((self.now() + limit, turn));
        self.stir();
    }

    fn release(&mut self, lane: Lane) -> bool {
        let position = self.held.iter().position(|(_, turn)| turn.lane() == lane);
        position.map(|at| self.queue.push_front((Time::default(), self.held.remove(at).1))).is_some()
    }

    fn is_holding(&self, test: impl Fn(Lane) -> bool) -> bool {
        self.held.iter().any(|(_, turn)| test(turn.lane()))
    }

    fn is_settled(&self) -> bool {
        self.is_settled
    }

    /// A controller may have a timer that nothing shows.
    fn is_idle(&self) -> bool {
        false
    }

    fn is_lagging(&self) -> bool {
        self.held.is_empty() && self.rest.is_lagging(self.now())
    }

    fn trouble(&self) -> Option<&str> {
        self.trouble.as_deref()
    }

    fn wake_user(&mut self, after: Duration) -> Time {
        *self.user_due.insert(self.now() + after)
    }

    fn cancel_user(&mut self, at: Time) -> bool {
        self.user_due.take_if(|due| *due == at).is_some()
    }

    fn send(
        &mut self,
        _: Str,
        actor: Actor,
        request: Request,
        fault: Option<Fault>,
        _: bool,
    ) -> Result<Result<Object, Error>, Stalled> {
        let cluster = &self.processes.cluster;
        let sending = cluster.proxy.clone().submit(actor, request, fault, false);
        let result = cluster.runtime.block_on(async { tokio::time::timeout(USER_TIMEOUT, sending).await });
        self.claim_exchange(|landed| landed.actor == actor, Duration::ZERO);
        while self.receive(Duration::ZERO) {}
        Ok(result.unwrap_or_else(|_| Err(Error::new(Reason::Internal, "the API server does not answer"))))
    }

    fn timing(&self) -> Timing {
        Timing::INSTANT
    }

    fn latency(&self, _: Str, _: &Request) -> Duration {
        Duration::ZERO
    }

    fn request(&self, lane: Lane) -> Option<Request> {
        let waiting = self.queue.iter().chain(&self.held).map(|(_, turn)| turn);
        self.on_offer.iter().chain(waiting).find_map(|turn| match turn {
            Turn::Gate { gate, .. } if gate.lane == lane => gate.request.clone(),
            _ => None,
        })
    }

    fn calls_webhooks(&self, _: Str, request: &Request) -> bool {
        self.processes.cluster.proxy.webhooks.cover(request)
    }

    fn start(&mut self, _: Str, program: &Arc<Program>) {
        self.alter(Some(program.release.component), |processes, facts| processes.upgrade(program, facts));
    }

    fn restart(&mut self, _: Str, component: Component) {
        self.alter(Some(component), |processes, facts| processes.start(component, facts));
    }

    fn stop(&mut self, _: Str, component: Component) {
        self.alter(Some(component), |processes, facts| processes.stop(component, facts));
    }

    fn pause(&mut self, _: Str, component: Component) {
        self.alter(None, |processes, facts| processes.pause(component, facts));
    }

    fn resume(&mut self, _: Str, component: Component) {
        self.alter(None, |processes, facts| processes.resume(component, facts));
    }

    fn fail_over(&mut self, _: Str, _: Component) {
        unreachable!("a layout has no replicas");
    }

    fn set_connected(&mut self, _: Str, _: bool) {
        unreachable!("a layout has no workers");
    }

    fn inspect<R>(&self, look: impl FnOnce(Option<&dyn Insight>) -> R) -> R {
        look(None)
    }
}

impl Drop for Real<'_> {
    fn drop(&mut self) {
        self.processes.cluster.proxy.listen(None, false);
    }
}
