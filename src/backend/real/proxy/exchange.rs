//! One request's way through the proxy: its gate, its turn, the API server, and the gate of its reply.

use std::sync::Arc;

use hyper::{
    Request, Response, StatusCode,
    body::Bytes,
    header::{HeaderValue, USER_AGENT},
};
use serde_json::Value;

use super::{
    Caller, Lane, Proxy, Signal, header,
    mirror::{Turn, decode},
    out_of_reach, payload, refusal,
    route::{Resource, Route},
    webhook::{Calls, REQUEST_NUMBER},
};
use crate::{
    api::{Key, Object, ResourceVersion, Typed},
    apiserver::{self, Body, Error, Lock},
    backend::real::client::{message, parse},
    events::{Actor, Effect, Exchange, Fault, Role, What, Workings, attribution},
};

const INJECTED: &str = "etcdserver: request timed out";

/// A request that has passed its gate.
pub(super) struct Passage {
    pub actor: Actor,
    pub resource: Resource,
    /// The name is empty if it is still to be generated.
    pub key: Key,
    pub part: apiserver::Part,
    pub verb: &'static str,
    pub fault: Option<Fault>,
}

fn injected() -> Response<Bytes> {
    refusal(StatusCode::INTERNAL_SERVER_ERROR, "", INJECTED)
}

fn is_locked(body: &Body) -> bool {
    match body {
        Body::Update { sent, .. } => sent.meta().resource_version != ResourceVersion::default(),
        Body::Edit(edit) => edit.lock == Lock::Version,
        _ => false,
    }
}

pub(super) fn error(reply: &Response<Bytes>) -> Error {
    let (status, message): (Value, _) = (parse(reply.body()).unwrap_or_default(), message(reply));
    Error::answered(reply.status().as_u16(), status["reason"].as_str().unwrap_or_default(), &message)
}

impl Proxy {
    pub(super) async fn exchange(
        self: Arc<Self>,
        (component, role): Caller,
        route: Route,
        resource: Resource,
        request: Request<Bytes>,
    ) -> Result<Response<Bytes>, String> {
        let sent = payload::read(request.body());
        let named = |field: &str| sent["metadata"][field].as_str().unwrap_or_default();
        let key = resource.key(&route.namespace, if route.name.is_empty() { named("name") } else { &route.name });
        let target =
            if key.name.is_empty() { Key { name: format!("{}*", named("generateName")).into(), ..key } } else { key };
        let (verb, part, seen) = (route.verb, route.part(), self.mirror.get(key));
        let agent = header(request.headers(), USER_AGENT);
        let actor = match role {
            Role::Visitor => Actor { component, controller: "multikueue-workload" },
            _ => attribution::of_request(
                component,
                agent,
                [verb, &route.plural, &route.subresource],
                &sent,
                seen.as_ref(),
            ),
        };
        let (lane, action) = (Lane::new(), |what| self.action(role, actor, what, target));

        let asked = || {
            Some(apiserver::Request {
                key,
                part,
                body: payload::body(&route, &resource, sent.clone(), seen.clone(), None),
            })
        };
        let fault = self.pass(lane, action(What::Send(verb, part)), asked).await?;
        if matches!(fault, Some(Fault::Disconnect | Fault::LoseWorker)) {
            return Ok(out_of_reach());
        }
        let passage = Passage { actor, resource, key, part, verb, fault };
        // A client that dies now must not stop the write from being reported.
        let proxy = self.clone();
        let landing = tokio::spawn(async move {
            let turn = proxy.mirror.turn(key).await;
            let body = |after: Option<&Object>| payload::body(&route, &passage.resource, sent, seen, after);
            proxy.land(&passage, turn, request, body).await
        });
        let (reply, _) = landing.await.map_err(|error| error.to_string())??;
        self.pass(lane, action(What::Reply(verb, part)), || None).await?;
        Ok(if fault == Some(Fault::LoseReply) { injected() } else { reply })
    }

    /// Has the API server carry out a request, and reports it. Gives the reply, and what is stored afterwards.
    pub(super) async fn land(
        &self,
        passage: &Passage,
        turn: Turn<'_>,
        request: Request<Bytes>,
        body: impl FnOnce(Option<&Object>) -> Body,
    ) -> Result<(Response<Bytes>, Option<Object>), String> {
        let before = self.mirror.get(passage.key);
        let (reply, calls) = self.forward(passage, &turn, request).await?;
        let after = match reply.status().is_success() && passage.verb != "get" {
            true => {
                self.stored_after(passage, &reply).await.inspect_err(|why| self.signal(Signal::Lost(why.clone())))?
            }
            false => before.clone(),
        };
        let version = |object: &Option<Object>| object.as_ref().map(|object| object.meta().resource_version);
        let outcome = match &after {
            _ if !reply.status().is_success() => Effect::Refused(error(&reply)),
            _ if passage.verb == "get" => Effect::Read,
            _ if version(&before) == version(&after) => Effect::Empty,
            Some(_) => Effect::Stored,
            None => Effect::Removed,
        };
        let key = after.as_ref().map_or(passage.key, Typed::key);
        let request = apiserver::Request { key: passage.key, part: passage.part, body: body(after.as_ref()) };
        // A write that names the stored version was made from that version. What else its sender read is unknown.
        let stale = (outcome == Effect::Empty && is_locked(&request.body)).then(Vec::new);
        let workings = Workings { rewrites: calls.rewrites, webhook_calls: calls.count, stale, ..Workings::default() };
        let exchange = Exchange {
            actor: passage.actor,
            key: if key.name.is_empty() { request.target() } else { key },
            request,
            before,
            after: after.clone(),
            outcome,
            reply_lost: passage.fault == Some(Fault::LoseReply),
            workings: Some(workings),
        };
        self.mirror.put_and(key, after.clone(), || self.signal(Signal::Exchanged(Box::new(exchange))));
        Ok((reply, after))
    }

    /// Sends it in its component's name. Its number travels with that name, and so comes back in each webhook's call.
    async fn forward(
        &self,
        passage: &Passage,
        turn: &Turn<'_>,
        mut request: Request<Bytes>,
    ) -> Result<(Response<Bytes>, Calls), String> {
        if passage.fault == Some(Fault::Refuse) {
            return Ok((injected(), Calls::default()));
        }
        let headers = request.headers_mut();
        headers.insert("impersonate-user", HeaderValue::from_static(passage.actor.component.name()));
        headers.insert("impersonate-group", HeaderValue::from_static("system:masters"));
        headers.insert(REQUEST_NUMBER, turn.number.into());
        self.webhooks.expect(turn.number, passage.fault == Some(Fault::WebhookDown));
        let reply = self.client.send(request).await;
        let calls = self.webhooks.conclude(turn.number);
        Ok((reply?, calls))
    }

    /// A reply may be a `Status`, metadata alone, another version, or an object that went with its last finalizer.
    async fn stored_after(&self, passage: &Passage, reply: &Response<Bytes>) -> Result<Option<Object>, String> {
        let Passage { resource, key, verb, .. } = passage;
        let replied: Value = parse(reply.body())?;
        let is_whole = replied["apiVersion"] == resource.api_version && replied["kind"] == resource.kind.name();
        if is_whole && *verb != "delete" && replied["metadata"]["deletionTimestamp"].is_null() {
            return decode(replied).map(Some);
        }
        let name =
            if key.name.is_empty() { replied["metadata"]["name"].as_str().unwrap_or_default() } else { &key.name };
        let stored = self.client.get(&resource.path(&key.namespace, name)).await?;
        stored.map(|stored| decode(parse(&stored)?)).transpose()
    }
}
