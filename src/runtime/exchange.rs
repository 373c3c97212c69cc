//! A request's way through the API server.

use std::time::Duration;

use super::{Lane, Site, World, agenda::TaskId, footprint::Resource, pid::Pid, task::Call, webhook::Chain};
use crate::{
    api::{Object, Typed},
    apiserver::{Body, Decision, Error, Part, Read, Reason, Request, Server},
    events::{Actor, Effect, Exchange, Fact, Fault, State, What, Workings},
};

/// How long the API server waits for a webhook.
pub const WEBHOOK_TIMEOUT: Duration = Duration::from_secs(10);

/// The request must first wait for a webhook whose process is paused.
pub struct Stalled;

struct Sender {
    actor: Actor,
    /// A user has none.
    task: Option<(Pid, TaskId)>,
    /// How long its client held the request.
    throttled: Duration,
}

fn injected() -> Error {
    Error::new(Reason::Injected, "etcdserver: request timed out")
}

impl World {
    fn webhook_count(&self, site: Site, request: &Request) -> u32 {
        if matches!(request.body, Body::Get | Body::Delete(_)) {
            return 0;
        }
        let is_create = matches!(request.body, Body::Create(_));
        let webhooks = self.components(site).flat_map(|process| &process.program.0.webhooks[request.key.kind.slot()]);
        webhooks.filter(|it| it.is_remote() && it.covers(request.key.kind, request.part, is_create)).count() as u32
    }

    /// How long a request takes to land.
    pub fn latency(&self, site: Site, request: &Request) -> Duration {
        let (timing, kind) = (self.agenda.timing, request.key.kind);
        let has_templates = kind.is_custom()
            && kind.is_job()
            && request.part == Part::Main
            && !matches!(request.body, Body::Get | Body::Delete(_));
        timing.request
            + timing.webhook * self.webhook_count(site, request)
            + timing.templates * u32::from(has_templates)
    }

    /// Whether [`Fault::WebhookDown`] would make a difference to a request.
    pub fn calls_webhooks(&self, site: Site, request: &Request) -> bool {
        self.webhook_count(site, request) > 0
    }

    /// Carries out a user's request now. Unless it `has_waited` for [`WEBHOOK_TIMEOUT`], it may have to.
    pub fn perform(
        &mut self,
        site: Site,
        actor: Actor,
        request: Request,
        fault: Option<Fault>,
        has_waited: bool,
    ) -> Result<Result<Object, Error>, Stalled> {
        self.exchange(site, Sender { actor, task: None, throttled: Duration::ZERO }, request, fault, has_waited)
    }

    /// Carries out a task's request, and sends the reply on its way.
    pub(super) fn serve(&mut self, actor: Actor, pid: Pid, id: TaskId, number: u32, fault: Option<Fault>) {
        let (lane, site) = (Lane::Call(pid, id, number), self.site_reached(Lane::Call(pid, id, number)));
        let Some(Call::Sent { request, throttled, stalled }) = self.call(lane).cloned() else { return };
        let (what, key) = (What::Reply(request.verb(), request.part), request.target());
        let answered = if site != pid.site && (!self.is_reachable(site) || fault == Some(Fault::Disconnect)) {
            Ok(Err(super::remote::unreachable()))
        } else {
            self.exchange(site, Sender { actor, task: Some((pid, id)), throttled }, request, fault, stalled)
        };
        let task = self.task_mut(pid, id);
        let position = task.position(number).expect("the call was just read");
        match (answered, &mut task.calls[position].1) {
            (Err(Stalled), Call::Sent { stalled, .. }) => {
                *stalled = true;
                self.agenda.after(WEBHOOK_TIMEOUT, lane);
            }
            (answered, call) => {
                *call = Call::Answered { what, key, reply: answered.unwrap_or_else(|_| Err(injected())).map(Some) };
                self.agenda.after(self.agenda.timing.reply, lane);
            }
        }
    }

    fn exchange(
        &mut self,
        site: Site,
        Sender { actor, task, throttled }: Sender,
        request: Request,
        fault: Option<Fault>,
        has_waited: bool,
    ) -> Result<Result<Object, Error>, Stalled> {
        Resource::Store.read();
        let chain = Chain::new(self, site, fault == Some(Fault::WebhookDown));
        let decision = self.decide(&request, &chain, fault);
        if chain.stalled.get() && !has_waited {
            return Err(Stalled);
        }
        let (webhook_calls, rewrites, charged) = (chain.calls.get(), chain.rewrites.take(), chain.charged.take());
        let (key, outcome) = match &decision {
            Ok(Decision::Keep(_)) if request.is_write() => (request.key, Effect::Empty),
            Ok(Decision::Keep(_)) => (request.key, Effect::Read),
            Ok(Decision::Store(object)) => (object.key(), Effect::Stored),
            Ok(Decision::Remove(_) | Decision::StoreAndRemove(_)) => (request.key, Effect::Removed),
            Err(error) => (request.target(), Effect::Refused(error.clone())),
        };
        let is_local = task.is_some_and(|(pid, _)| pid.site == site);
        let (task, store) = (task.and_then(|(pid, id)| self.process(pid)?.inner.tasks.get(&id)), self.store_at(site));
        let is_suspect = outcome == Effect::Empty || decision.as_ref().is_err_and(|error| error.is_denial());
        let stale = task.filter(|_| is_local && (is_suspect || self.tracing)).map(|task| task.stale(store, key));
        let (task, before) = (task.map(|task| task.key), store.find(key).cloned());
        let reply = decision.map(|decision| self.commit(site, decision));
        let after = match outcome {
            Effect::Stored => reply.clone().ok(),
            Effect::Removed => None,
            _ => before.clone(),
        };
        let reply_lost = fault == Some(Fault::LoseReply);
        self.report(
            site,
            Fact::Exchange(Box::new(Exchange {
                actor,
                request,
                key,
                before,
                after,
                outcome,
                reply_lost,
                workings: Some(Workings { task, rewrites, webhook_calls, throttled, stale }),
            })),
        );
        for quota in charged.into_iter().map(Object::from) {
            let before = self.store_at(site).find(quota.key()).cloned();
            let after = self.commit(site, Decision::Store(quota));
            self.report(site, Fact::Exchange(Box::new(Exchange::charging(before, after))));
        }
        Ok(if reply_lost { Err(injected()) } else { reply })
    }

    fn decide(&self, request: &Request, admission: &Chain, fault: Option<Fault>) -> Result<Decision, Error> {
        if fault == Some(Fault::Refuse) {
            return Err(injected());
        }
        let Some(server) = self.api_server(admission.site).filter(|it| it.state == State::Running) else {
            return Err(Error::new(Reason::Injected, "the API server does not answer"));
        };
        let (store, release) = (self.store_at(admission.site), &server.program.0.release);
        Server { store, release, admission, now: self.now().stamp() }.decide(request)
    }

    fn commit(&mut self, site: Site, decision: Decision) -> Object {
        let mut store = |object: Object| self.put_at(site, object.key(), Some(object)).expect("an object was put");
        let removed = match decision {
            Decision::Keep(object) => return object,
            Decision::Store(object) => return store(object),
            Decision::StoreAndRemove(object) => store(object),
            Decision::Remove(object) => object,
        };
        self.put_at(site, removed.key(), None);
        removed
    }
}
