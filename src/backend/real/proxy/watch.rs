//! A watch's way through the proxy. Its events keep their order, so one that is held holds all that follow.

use std::{sync::Arc, time::Instant};

use http_body_util::{
    BodyExt,
    channel::{Channel, Sender},
};
use hyper::{
    Request, Response, StatusCode,
    body::{Bytes, Incoming},
    header::ACCEPT,
};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Answer, Caller, Lane, Proxy, Resource, Signal, decode, header, route::has_parameter, status, token_of};
use crate::{
    api::{Key, Kind, Typed},
    backend::real::client::{explain, parse},
    events::{Actor, Exchange, Fault, Role, What},
};

#[derive(Deserialize)]
struct WatchLine {
    r#type: String,
    object: Named,
}

#[derive(Deserialize)]
struct Named {
    metadata: Names,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Names {
    namespace: String,
    name: String,
    resource_version: String,
}

struct Watch {
    lane: Lane,
    actor: Actor,
    /// Tells the role of its process, which an election can change.
    token: String,
    resource: Resource,
    /// It streams a list first, up to a bookmark. That is no event, and is never held.
    is_listing: bool,
    client: Sender<Bytes, String>,
}

impl Proxy {
    pub(super) async fn watch(
        self: Arc<Self>,
        (component, role): Caller,
        resource: Resource,
        request: Request<Bytes>,
    ) -> Answer {
        let is_metadata = header(request.headers(), ACCEPT).contains("PartialObjectMetadata");
        let actor = Actor { component, controller: if is_metadata { "metadata" } else { "" } };
        let token = token_of(&request).to_owned();
        let is_listing = has_parameter(request.uri(), "sendInitialEvents");
        let (head, events) = self.client.open(request).await?.into_parts();
        if !head.status.is_success() {
            return Ok(Response::from_parts(head, events.map_err(|error| explain(&error)).boxed()));
        }
        let (client, body) = Channel::new(1);
        if role == Role::Leader {
            self.broken_watches.lock().unwrap().remove(&(actor, resource.kind));
        }
        let (proxy, mut watch) =
            (self.clone(), Watch { lane: Lane::new(), actor, token, resource, is_listing, client });
        // However the stream ends, an informer sees its end and watches again.
        let pumping = tokio::spawn(async move {
            let is_wanted = proxy.pump(&mut watch, events).await.is_some();
            if is_wanted && watch.is_modelled() && proxy.caller(&watch.token) == Some((component, Role::Leader)) {
                proxy.broken_watches.lock().unwrap().insert((actor, watch.resource.kind), Instant::now());
            }
        });
        if role == Role::Visitor {
            self.visitors_watches.lock().unwrap().push(pumping.abort_handle());
        }
        Ok(Response::from_parts(head, body.boxed()))
    }

    /// Returns when the server or a fault ends the watch, or with `None` when the client has gone.
    async fn pump(&self, watch: &mut Watch, mut events: Incoming) -> Option<()> {
        let mut pending = Vec::new();
        while let Some(Ok(frame)) = events.frame().await {
            pending.extend_from_slice(frame.data_ref().map_or(&[], |data| data));
            while let Some(end) = pending.iter().position(|byte| *byte == b'\n') {
                let rest = pending.split_off(end + 1);
                let line = Bytes::from(std::mem::replace(&mut pending, rest));
                if self.await_word(watch, &line).await? == Some(Fault::Relist) {
                    let expired = status(StatusCode::GONE, "Expired", "too old resource version");
                    let line = format!("{}\n", json!({"type": "ERROR", "object": expired}));
                    return watch.client.send_data(line.into()).await.ok();
                }
                watch.client.send_data(line).await.ok()?;
            }
        }
        Some(())
    }

    /// Waits until an event may go on. The API server's own housekeeping is no part of a run, and goes on at once.
    async fn await_word(&self, watch: &mut Watch, line: &[u8]) -> Option<Option<Fault>> {
        let WatchLine { r#type, object: Named { metadata } } = parse(line).ok()?;
        watch.is_listing &= r#type != "BOOKMARK";
        if watch.is_listing || metadata.name.is_empty() {
            return Some(None);
        }
        let key = watch.resource.key(&metadata.namespace, &metadata.name);
        let version = metadata.resource_version.parse().unwrap_or_default();
        self.mirror.catch_up(key, version).await;
        if key.kind == Kind::ResourceQuota && r#type == "MODIFIED" {
            self.report_charge(key, version, line).await;
        }
        match self.mirror.get(key).map(|stored| stored.meta().resource_version.0) {
            None if !watch.is_modelled() => return Some(None),
            Some(stored) if stored < version && watch.is_modelled() => {
                self.signal(Signal::Lost(format!("{key} was changed by a request whose answer was never seen")));
            }
            _ => {}
        }
        let (_, role) = self.caller(&watch.token)?;
        self.pass(watch.lane, self.action(role, watch.actor, What::Deliver, key), || None).await.ok()
    }

    /// The API server charges a ResourceQuota itself, past the proxy, so only a watch shows that write.
    async fn report_charge(&self, key: Key, version: u64, line: &[u8]) -> Option<()> {
        let _turn = self.mirror.turn(key).await;
        let before = self.mirror.get(key).filter(|stored| stored.meta().resource_version.0 < version)?;
        let after = decode(parse::<Value>(line).ok()?["object"].take()).ok()?;
        let exchange = Exchange::charging(Some(before), after.clone());
        self.mirror.put_and(key, Some(after), || self.signal(Signal::Exchanged(Box::new(exchange))));
        Some(())
    }
}

impl Watch {
    fn is_modelled(&self) -> bool {
        !matches!(self.resource.kind, Kind::Other(_))
    }
}
