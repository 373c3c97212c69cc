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
    lifecycle::Reconciles,
    proxy::{Gate, Lane, Signal},
    rest::Rest,
    site::Site,
};
use crate::{
    api::{Object, Str, Time},
    apiserver::{Error, Reason, Request},
    events::{Action, Actor, Evidence, Exchange, Fact, Fault, Insight, Place, Qualified, Role, Step, What},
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
    User {
        was_held: bool,
    },
    Gate {
        gate: Box<Gate>,
        was_held: bool,
    },
    Past {
        action: Action,
        fact: Option<Fact>,
    },
    /// The end of the time for which a fault has put this worker out of reach.
    Outage(Str),
}

impl Turn {
    fn lane(&self) -> Lane {
        match self {
            Self::User { .. } => Lane::USER,
            Self::Gate { gate, .. } => gate.lane,
            Self::Past { .. } | Self::Outage(_) => Lane::NONE,
        }
    }

    fn waits_in(&self, cluster: Str, component: Component) -> bool {
        let Self::Gate { gate, .. } = self else { return false };
        gate.action.actor.component == component
            && gate.action.place.of_actor() == Place { cluster, role: Role::Leader }
    }

    fn was_held(&self) -> bool {
        matches!(self, Self::User { was_held: true } | Self::Gate { was_held: true, .. })
    }

    fn exchange(&self) -> Option<&Exchange> {
        if let Self::Past { fact: Some(fact), .. } = self { fact.located().1.exchange() } else { None }
    }

    fn is_exchange(&self) -> bool {
        self.exchange().is_some()
    }
}

/// One run on real binaries.
pub struct Real<'a> {
    /// The scenario's own cluster comes first.
    sites: Vec<Site<'a>>,
    /// How long [`Fault::LoseWorker`] lasts.
    outage: Duration,
    clock: Clock,
    deadline: Instant,
    is_gated: bool,
    signals: Receiver<(Str, Signal)>,
    on_offer: Option<Turn>,
    /// With the time at which each came up.
    queue: VecDeque<(Time, Turn)>,
    /// With the time at which each delay ends.
    held: Vec<(Time, Turn)>,
    user_due: Option<Time>,
    facts: Vec<Fact>,
    steps: u32,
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
    pub fn new(clusters: &'a mut [Cluster], plan: &Plan, deadline: Instant, least_tail: Duration) -> Self {
        let is_gated = plan.lines.iter().any(|line| matches!(line.op, Op::Hold(..) | Op::Fail(..)));
        let (sender, signals) = mpsc::channel();
        let mut facts = Vec::new();
        let sites = Vec::from_iter(clusters.iter_mut().map(|cluster| Site::new(cluster, plan, &mut facts)));
        let clock = Clock::start();
        sites.iter().for_each(|site| site.listen(sender.clone(), is_gated, &mut facts));
        let mut releases = plan.all_programs().map(|program| &program.release);
        let is_slow = releases.any(|it| it.component == Component::ControllerManager && !it.has(Kcm::SeparateBackoffs));
        Self {
            rest: Rest::new(clock.began, Duration::from_secs(if is_slow { 10 } else { 1 })),
            last_check: clock.began,
            sites,
            outage: plan.programs.iter().find_map(|it| it.connections).map(|it| it.outage).unwrap_or_default(),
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
            is_settled: false,
            tail_began: None,
            least_tail,
            last_request: String::new(),
            trouble: None,
        }
    }

    /// The reconciles in the scenario's own cluster since the last call.
    pub fn take_reconciles(&mut self) -> Reconciles {
        self.sites[0].processes.take_reconciles()
    }

    fn place_of(&self, cluster: Str) -> usize {
        self.sites.iter().position(|site| site.name() == cluster).unwrap_or(0)
    }

    fn are_up(&self, now: Time) -> bool {
        self.sites.iter().all(|site| site.processes.are_up(now))
    }

    fn unfinished_work(&self) -> Option<String> {
        self.sites.iter().find_map(|site| Some(Qualified(site.name(), site.processes.unfinished_work()?).to_string()))
    }

    /// Queues what has become known of one cluster's processes.
    fn report(&mut self, cluster: Str, facts: Vec<Fact>) {
        let (now, turn) = (self.now(), |fact: Fact| Turn::Past { action: REPORT, fact: Some(fact.about(cluster)) });
        self.queue.extend(facts.into_iter().map(|fact| (now, turn(fact))));
    }

    /// Queues the next signal, if one comes within the limit.
    fn receive(&mut self, limit: Duration) -> bool {
        let Ok((cluster, signal)) = self.signals.recv_timeout(limit) else { return false };
        let (now, at) = (self.now(), self.place_of(cluster));
        if let Signal::Exchanged(exchange) = &signal {
            let mut facts = Vec::new();
            self.sites[at].processes.hear(exchange.actor.component, now, &mut facts);
            self.report(cluster, facts);
        }
        // Where actions wait at gates, one that has already happened must not be taken for one that can be held.
        let past = |action, fact: Option<Fact>| Turn::Past {
            action: if self.is_gated { REPORT } else { action },
            fact: fact.map(|it| it.about(cluster)),
        };
        let turn = match signal {
            Signal::Arrived(gate) => Turn::Gate { gate, was_held: false },
            Signal::Delivered(action) => past(action, None),
            Signal::Exchanged(exchange) => {
                self.rest.enter(&exchange, now);
                self.sites[at].stand_ins.notice(&exchange);
                self.last_request = format!("\"{}\" by {}", exchange.request, exchange.actor);
                let own = Action::new(exchange.actor, What::send(&exchange.request), Some(exchange.request.target()));
                let is_visit = exchange.actor.is_multikueue();
                let own = Action {
                    place: if is_visit { Place::visiting(cluster) } else { Place { cluster, role: Role::Leader } },
                    ..own
                };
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
        if let Some(it) = self.queue[first].1.exchange()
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
        let user_due = self.user_due.filter(|due| *due <= now && self.are_up(now));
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
        !self.held.is_empty() || self.sites.iter().any(Site::has_traffic)
    }

    /// Looks after the processes, and notices rest.
    fn check(&mut self) {
        let now = self.now();
        self.last_check = now;
        let checked = (0..self.sites.len()).try_for_each(|at| {
            let mut facts = Vec::new();
            self.sites[at].processes.check(now, &mut facts).map(|()| self.report(self.sites[at].name(), facts))
        });
        if let Err(why) = checked {
            self.trouble.get_or_insert(why);
        } else if Instant::now() >= self.deadline {
            self.trouble.get_or_insert("the run had not ended when --time ran out".into());
        } else if self.has_traffic() || !self.are_up(now) {
            self.stir();
        } else if self.rest.wants_probe(now) {
            self.rest.probed(self.unfinished_work().is_none());
        }
        while self.receive(Duration::ZERO) {}
        let has_caught_up = self.sites.iter().all(|site| site.processes.have_caught_up(now));
        if !self.is_settled && self.queue.is_empty() && has_caught_up && self.rest.is_reached(now) {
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
        let is_awaited = now < began + self.least_tail
            || self.sites.iter().filter_map(|site| site.stand_ins.next_due()).any(|due| now + due + TAIL / 4 < end);
        let is_over = self.is_settled && self.queue.is_empty() && !is_awaited;
        if !is_over && now > end {
            let (last, work) = (&self.last_request, self.unfinished_work());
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
        cluster: Str,
        killed: Option<Component>,
        change: impl FnOnce(&mut Site, &mut Vec<Fact>) -> Result<(), String>,
    ) {
        let (at, mut facts) = (self.place_of(cluster), Vec::new());
        if let Err(why) = change(&mut self.sites[at], &mut facts) {
            self.trouble.get_or_insert(why);
        }
        self.facts.extend(facts.into_iter().map(|fact| fact.about(cluster)));
        while self.receive(Duration::ZERO) {}
        if let Some(component) = killed {
            self.queue.retain(|(_, turn)| !turn.waits_in(cluster, component));
            self.held.retain(|(_, turn)| !turn.waits_in(cluster, component));
            self.rest.forget(component);
        }
        self.rest.change(self.now());
        self.stir();
    }

    fn set_lost(&mut self, cluster: Str, is_lost: bool) {
        self.alter(cluster, None, |site, facts| {
            site.is_lost = is_lost;
            site.follow_link(facts);
            Ok(())
        });
    }

    fn break_link(&mut self, cluster: Str, fault: Fault) {
        let was_lost = self.sites[self.place_of(cluster)].is_lost;
        self.set_lost(cluster, true);
        match fault {
            _ if was_lost => {}
            Fault::LoseWorker => self.held.push((self.now() + self.outage, Turn::Outage(cluster))),
            _ => self.set_lost(cluster, false),
        }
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
                let first = ends.chain(self.user_due.filter(|_| self.are_up(now))).min();
                self.receive(first.map_or(POLL, |at| (at - now).min(POLL)));
            }
            self.on_offer.take_if(|turn| matches!(turn, Turn::Gate { gate, .. } if gate.is_abandoned()));
        }
        let turn = self.on_offer.as_ref()?;
        let action = match turn {
            Turn::User { .. } => Action::new(Actor::USER, What::Step, None),
            Turn::Gate { gate, .. } => gate.action,
            Turn::Past { action, .. } => *action,
            Turn::Outage(_) => REPORT,
        };
        let (was_held, can_wait) = (turn.was_held(), !turn.was_held() && turn.lane() != Lane::NONE);
        Some(Offer { lane: turn.lane(), at: self.now(), action, was_held, can_wait })
    }

    fn take(&mut self, action: Action, fault: Option<Fault>) -> Step {
        let (own, component) = (action.place.of_actor().cluster, action.actor.component);
        match self.on_offer.take() {
            Some(Turn::Gate { .. }) if fault == Some(Fault::Restart) => self.restart(own, component),
            Some(Turn::Gate { .. }) if fault == Some(Fault::Failover) => {
                self.alter(own, Some(component), |site, facts| site.processes.fail_over(component, false, facts));
            }
            Some(Turn::Gate { gate, .. }) if matches!(fault, Some(Fault::Disconnect | Fault::LoseWorker)) => {
                fault.into_iter().for_each(|fault| self.break_link(action.place.cluster, fault));
                gate.open(fault);
            }
            Some(Turn::Outage(cluster)) => self.set_lost(cluster, false),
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
        cluster: Str,
        actor: Actor,
        request: Request,
        fault: Option<Fault>,
        _: bool,
    ) -> Result<Result<Object, Error>, Stalled> {
        let cluster = &self.sites[self.place_of(cluster)].processes.cluster;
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

    fn calls_webhooks(&self, cluster: Str, request: &Request) -> bool {
        self.sites[self.place_of(cluster)].proxy().webhooks.cover(request)
    }

    fn start(&mut self, cluster: Str, program: &Arc<Program>) {
        self.alter(cluster, Some(program.release.component), |site, facts| site.processes.upgrade(program, facts));
    }

    fn restart(&mut self, cluster: Str, component: Component) {
        self.alter(cluster, Some(component), |site, facts| site.processes.start(component, facts));
    }

    fn stop(&mut self, cluster: Str, component: Component) {
        self.alter(cluster, Some(component), |site, facts| site.processes.stop(component, facts));
    }

    fn pause(&mut self, cluster: Str, component: Component) {
        self.alter(cluster, None, |site, facts| site.processes.pause(component, facts));
    }

    fn resume(&mut self, cluster: Str, component: Component) {
        self.alter(cluster, None, |site, facts| site.processes.resume(component, facts));
    }

    fn fail_over(&mut self, cluster: Str, component: Component) {
        self.alter(cluster, Some(component), |site, facts| site.processes.fail_over(component, true, facts));
    }

    fn set_connected(&mut self, cluster: Str, is_connected: bool) {
        self.alter(cluster, None, |site, facts| {
            site.is_cut_off = !is_connected;
            site.follow_link(facts);
            Ok(())
        });
    }

    fn inspect<R>(&self, look: impl FnOnce(Option<&dyn Insight>) -> R) -> R {
        look(None)
    }
}
