//! The requests that a task can send. Each waits for its client's rate limit, and returns the server's reply.

use std::{sync::Arc, time::Duration};

use super::{Client, Ctx, Local, Site, agenda::TaskId, footprint::Resource, task::Call};
use crate::{
    api::{Key, Kind, Object, Typed},
    apiserver::{Body, DeleteOptions, Edit, Error, Lock, Part, Request},
};

impl Ctx {
    /// A read of the API server itself, past the cache.
    pub async fn fetch<T: Typed>(&self, key: Key) -> Result<T, Error> {
        self.typed(Request { key, part: Part::Main, body: Body::Get }).await
    }

    pub async fn create<T: Typed>(&self, object: &T) -> Result<T, Error> {
        self.typed(Request::create(self.known_part(object.clone().into()))).await
    }

    /// A PUT, which conflicts unless the object has the stored resource version or none.
    pub async fn update<T: Typed>(&self, object: &T) -> Result<T, Error> {
        self.put(Part::Main, object).await
    }

    pub async fn update_status<T: Typed>(&self, object: &T) -> Result<T, Error> {
        self.put(Part::Status, object).await
    }

    /// A patch with an optimistic lock, given as the changed object. Fields that the client does not know survive.
    pub async fn patch<T: Typed>(&self, part: Part, object: &T) -> Result<T, Error> {
        self.typed(Request { key: object.key(), part, body: Body::LockedPatch(object.clone().into()) }).await
    }

    /// A merge patch or a server-side apply, given as what it does to whatever is stored when it lands.
    pub async fn edit<T: Typed>(
        &self,
        part: Part,
        basis: &T,
        lock: Lock,
        change: impl Fn(&mut T) + Send + Sync + 'static,
    ) -> Result<T, Error> {
        let apply = Arc::new(move |object: &mut Object| T::cast_mut(object).into_iter().for_each(&change));
        let body = Body::Edit(Edit { basis: basis.clone().into(), lock, apply });
        self.typed(Request { key: basis.key(), part, body }).await
    }

    pub async fn delete(&self, key: Key, options: DeleteOptions) -> Result<(), Error> {
        self.send(Request { key, part: Part::Main, body: Body::Delete(options) }).await.map(drop)
    }

    pub async fn send(&self, request: Request) -> Result<Object, Error> {
        let latency = self.0.world.borrow().latency(self.1, &request);
        let reply = self.call(|local, lane| {
            let throttled = local.take_token_for(self.1, request.key.kind);
            if let Some(wait) = throttled {
                let latency = if local.is_starved(self.0.id) { local.agenda.timing.handoff } else { latency };
                local.agenda.after(wait + latency, lane);
            }
            Call::Sent { request, throttled: throttled.unwrap_or_default(), stalled: false }
        });
        reply.await.map(|object| object.expect("an accepted request returns its object"))
    }

    async fn put<T: Typed>(&self, part: Part, object: &T) -> Result<T, Error> {
        let meant: Object = object.clone().into();
        let sent = self.known_part(meant.clone());
        let meant = (sent != meant).then_some(meant);
        self.typed(Request { key: object.key(), part, body: Body::Update { sent, meant } }).await
    }

    fn known_part(&self, mut object: Object) -> Object {
        if let Some(forget) = self.0.program.forget {
            forget(self.release(), &mut object);
        }
        object
    }

    async fn typed<T: Typed>(&self, request: Request) -> Result<T, Error> {
        let object = self.send(request).await?;
        Ok(T::cast(&object).expect("a reply has the kind of its request").clone())
    }
}

impl Local<'_> {
    /// With latencies that never vary, a slow write could lose to a fast one for ever. So in the end it is the fast one.
    fn is_starved(&self, id: TaskId) -> bool {
        let key = || self.inner.tasks.get(&id).expect("a running task is in its process").key;
        self.inner.queues[usize::from(id.controller)].is_starved(key)
    }

    /// Draws on the controller's client for one request, and returns the wait, or `None` if it would never end. Call it
    /// for a request that is not modelled but uses up the rate limit, such as an Event.
    pub fn take_token(&mut self, kind: Kind) -> Option<Duration> {
        let program = self.cache.program;
        let index = program.controllers[usize::from(self.controller)].client;
        self.draw(index as u8, &program.clients[index], kind)
    }

    /// Each worker cluster has a client of its own, numbered after the program's.
    fn take_token_for(&mut self, site: Site, kind: Kind) -> Option<Duration> {
        let program = self.cache.program;
        match program.connections.as_ref().filter(|_| site != self.pid.site) {
            Some(connections) => self.draw(program.clients.len() as u8 + site.0, &connections.client, kind),
            None => self.take_token(kind),
        }
    }

    fn draw(&mut self, index: u8, client: &Client, kind: Kind) -> Option<Duration> {
        if client.qps < 0.0 {
            return Some(Duration::ZERO);
        }
        let bucket = self.inner.buckets.entry((index, client.bucket_of(kind))).or_default();
        let wait = match client.qps {
            0.0 => bucket.spend(client.burst).then_some(Duration::ZERO),
            qps => Some(bucket.reserve(self.cache.now, qps, client.burst)),
        };
        let limit = Resource::Client(self.pid.component);
        if wait == Some(Duration::ZERO) {
            limit.read()
        } else {
            limit.write()
        }
        wait
    }
}
