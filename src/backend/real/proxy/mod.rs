//! Stands between every client and the API server, and between the API server and every webhook.
//!
//! The proxy decides nothing. It tells the run of each request, reply and watch event, waits for the word to go on, and
//! reports what came of each request. So the order of its [`Signal`]s is the order of the run.

mod exchange;
mod mirror;
mod payload;
mod route;
mod user;
mod watch;
mod webhook;

use std::{
    collections::BTreeMap,
    convert::Infallible,
    net::Ipv4Addr,
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, AtomicU64, Ordering},
        mpsc::Sender,
    },
    time::{Duration, Instant},
};

use http_body_util::{BodyExt, Full, combinators::BoxBody};
use hyper::{
    HeaderMap, Request, Response, StatusCode,
    body::{Bytes, Incoming},
    header::{ACCEPT, ACCEPT_ENCODING, AUTHORIZATION, CONTENT_LENGTH, CONTENT_TYPE, HOST, HeaderValue},
    server::conn::http1,
    service::service_fn,
};
use hyper_util::rt::TokioIo;
use serde_json::{Value, json};
use tokio::{net::TcpListener, sync::oneshot, task::AbortHandle};
use tokio_rustls::TlsAcceptor;

pub use self::mirror::decode;
use self::{
    mirror::Mirror,
    route::{Catalog, Resource, Route, has_parameter},
    webhook::Webhooks,
};
use super::{
    client::{Client, JSON, explain, parse},
    credentials::{Credentials, token},
};
use crate::{
    api::{Key, Kind, Str},
    apiserver,
    events::{Action, Actor, Exchange, Fact, Fault, Place, Role, What, attribution},
    releases::Component,
};

/// Where operators keep what is their own, such as their certificates.
pub const OPERATORS_NAMESPACE: &str = "kueue-system";

/// An informer that has not watched again after this long has been stopped.
const LONGEST_RELIST: Duration = Duration::from_secs(65);

pub enum Signal {
    /// Something is about to happen, and waits at its gate.
    Arrived(Box<Gate>),
    /// A watch event has passed, with no gate to wait at.
    Delivered(Action),
    /// The API server has answered a request.
    Exchanged(Box<Exchange>),
    /// A component has recorded a Kubernetes Event.
    Emitted(Fact),
    /// The proxy has lost track of what is stored, so nothing more can be judged.
    Lost(String),
}

/// One watch, or one request with its reply.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Lane(u64);

impl Lane {
    /// That of an action which has already happened.
    pub const NONE: Self = Self(0);
    pub const USER: Self = Self(1);

    fn new() -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(Lane::USER.0 + 1);
        Self(NEXT.fetch_add(1, Ordering::Relaxed))
    }
}

/// A request, a reply or a watch event that waits. Dropping the gate breaks its connection.
pub struct Gate {
    pub lane: Lane,
    pub action: Action,
    pub request: Option<apiserver::Request>,
    word: oneshot::Sender<Option<Fault>>,
}

impl Gate {
    pub fn open(self, fault: Option<Fault>) {
        let _ = self.word.send(fault);
    }

    /// Whether its client has gone away.
    pub fn is_abandoned(&self) -> bool {
        self.word.is_closed()
    }
}

type Body = BoxBody<Bytes, String>;
/// An error breaks the connection, as a server that is down would.
type Answer = Result<Response<Body>, String>;

/// Whose a token is. The manager's Kueue has one for each worker, as a visitor.
pub type Caller = (Component, Role);

pub struct Proxy {
    /// A worker's name, or empty.
    pub cluster: Str,
    pub url: String,
    pub client: Client,
    pub catalog: Catalog,
    pub mirror: Mirror,
    pub webhooks: Webhooks,
    /// The token of each process that is running.
    tokens: Mutex<BTreeMap<Caller, String>>,
    is_cut_off: AtomicBool,
    visitors_watches: Mutex<Vec<AbortHandle>>,
    /// When each component last sent a request.
    last_heard: Mutex<BTreeMap<Component, Instant>>,
    /// When each watch that the server or a fault ended did so, until its client watches again.
    broken_watches: Mutex<BTreeMap<(Actor, Kind), Instant>>,
    signals: Mutex<Option<Sender<(Str, Signal)>>>,
    /// Whether anything may be held or failed. Otherwise nothing has to wait at a gate.
    is_gated: AtomicBool,
}

fn whole(reply: Response<Bytes>) -> Response<Body> {
    reply.map(|bytes| Full::new(bytes).map_err(|never: Infallible| match never {}).boxed())
}

fn reply(code: StatusCode, body: impl Into<Bytes>) -> Response<Bytes> {
    let mut reply = Response::new(body.into());
    *reply.status_mut() = code;
    reply.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(JSON));
    reply
}

fn status(code: StatusCode, reason: &str, message: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "Status", "status": "Failure", "code": code.as_u16(), "reason": reason, "message": message})
}

fn refusal(code: StatusCode, reason: &str, message: &str) -> Response<Bytes> {
    reply(code, status(code, reason, message).to_string())
}

/// Stands for a refused connection. A connection that is merely closed would have the client try again by itself.
fn out_of_reach() -> Response<Bytes> {
    refusal(StatusCode::SERVICE_UNAVAILABLE, "ServiceUnavailable", "connect: connection refused")
}

fn token_of(request: &Request<Bytes>) -> &str {
    header(request.headers(), AUTHORIZATION).strip_prefix("Bearer ").unwrap_or_default()
}

fn header(headers: &HeaderMap, name: impl hyper::header::AsHeaderName) -> &str {
    headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default()
}

/// Clients decode whatever the reply's type is, so asking for plain JSON in their name changes nothing for them.
fn ask_for_json(headers: &mut HeaderMap) {
    let kept = Vec::from_iter(header(headers, ACCEPT).split(',').filter(|it| it.trim().starts_with(JSON))).join(",");
    let accepted = HeaderValue::try_from(kept).ok().filter(|it| !it.is_empty());
    headers.insert(ACCEPT, accepted.unwrap_or(HeaderValue::from_static(JSON)));
    headers.remove(ACCEPT_ENCODING);
}

impl Proxy {
    /// Listens on loopback for as long as the runtime lives.
    pub async fn start(cluster: Str, credentials: &Credentials, client: Client) -> std::io::Result<Arc<Self>> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
        let url = format!("https://{}", listener.local_addr()?);
        let (catalog, mirror, tokens, last_heard, broken_watches, signals, is_gated) = Default::default();
        let webhooks = Webhooks::new(&url, credentials);
        let proxy = Arc::new(Self {
            cluster,
            is_cut_off: AtomicBool::new(false),
            visitors_watches: Mutex::default(),
            url,
            client,
            catalog,
            mirror,
            webhooks,
            tokens,
            last_heard,
            broken_watches,
            signals,
            is_gated,
        });
        let (server, tls) = (proxy.clone(), TlsAcceptor::from(credentials.server.clone()));
        tokio::spawn(async move {
            loop {
                match listener.accept().await {
                    Ok((stream, _)) => drop(tokio::spawn(server.clone().connect(tls.clone(), stream))),
                    Err(error) => break server.signal(Signal::Lost(format!("the proxy cannot accept: {error}"))),
                }
            }
        });
        Ok(proxy)
    }

    /// A token for a component's next process.
    pub fn admit(&self, caller: Caller) -> String {
        let token = token();
        self.tokens.lock().unwrap().insert(caller, token.clone());
        token
    }

    fn caller(&self, token: &str) -> Option<Caller> {
        self.tokens.lock().unwrap().iter().find(|(_, own)| *own == token).map(|(caller, _)| *caller)
    }

    fn action(&self, role: Role, actor: Actor, what: What, key: Key) -> Action {
        Action { actor, what, key: Some(key), place: Place { cluster: self.cluster, role } }
    }

    /// Gives a component's standby the place of its leader, which has been dismissed.
    pub fn promote(&self, component: Component) {
        let mut tokens = self.tokens.lock().unwrap();
        let token = tokens.remove(&(component, Role::Standby(1)));
        tokens.extend(token.map(|token| ((component, Role::Leader), token)));
    }

    /// Ends the manager's watches and refuses its requests, or takes them again.
    pub fn set_connected(&self, is_connected: bool) {
        self.is_cut_off.store(!is_connected, Ordering::SeqCst);
        if !is_connected {
            self.visitors_watches.lock().unwrap().drain(..).for_each(|watch| watch.abort());
        }
    }

    /// Forgets a component's leader, whose token stops working.
    pub fn dismiss(&self, component: Component) {
        self.tokens.lock().unwrap().remove(&(component, Role::Leader));
        self.last_heard.lock().unwrap().remove(&component);
        self.broken_watches.lock().unwrap().retain(|(actor, _), _| actor.component != component);
    }

    pub fn listen(&self, signals: Option<Sender<(Str, Signal)>>, is_gated: bool) {
        *self.signals.lock().unwrap() = signals;
        self.is_gated.store(is_gated, Ordering::SeqCst);
    }

    /// Whether some informer is yet to notice what it has missed.
    pub fn has_broken_watch(&self) -> bool {
        self.broken_watches.lock().unwrap().values().any(|since| since.elapsed() < LONGEST_RELIST)
    }

    /// How long it is since a component's last request.
    pub fn silence(&self, component: Component) -> Duration {
        self.last_heard.lock().unwrap().get(&component).map_or(Duration::ZERO, Instant::elapsed)
    }

    fn signal(&self, signal: Signal) {
        if let Some(signals) = &*self.signals.lock().unwrap() {
            let _ = signals.send((self.cluster, signal));
        }
    }

    /// Waits for the run's word, which may be a fault.
    async fn pass(
        &self,
        lane: Lane,
        action: Action,
        request: impl FnOnce() -> Option<apiserver::Request>,
    ) -> Result<Option<Fault>, String> {
        if !self.is_gated.load(Ordering::SeqCst) {
            if action.what == What::Deliver {
                self.signal(Signal::Delivered(action));
            }
            return Ok(None);
        }
        let (word, heard) = oneshot::channel();
        self.signal(Signal::Arrived(Box::new(Gate { lane, action, request: request(), word })));
        heard.await.map_err(|_| format!("{action} was dropped"))
    }

    async fn connect(self: Arc<Self>, tls: TlsAcceptor, stream: tokio::net::TcpStream) {
        let _ = stream.set_nodelay(true);
        if let Ok(stream) = tls.accept(stream).await {
            let service = service_fn(|request| self.clone().serve(request));
            // A connection that breaks concerns only its client.
            let _ = http1::Builder::new().serve_connection(TokioIo::new(stream), service).await;
        }
    }

    async fn serve(self: Arc<Self>, request: Request<Incoming>) -> Answer {
        let (mut head, body) = request.into_parts();
        let body = body.collect().await.map_err(|error| explain(&error))?.to_bytes();
        head.uri = head.uri.path_and_query().cloned().map(Into::into).unwrap_or_default();
        head.headers.remove(HOST);
        head.headers.remove(CONTENT_LENGTH);
        let request = Request::from_parts(head, body);
        if self.webhooks.owns(request.uri()) {
            return self.call_webhook(request).await.map(whole);
        }
        let Some(caller @ (component, role)) = self.caller(token_of(&request)) else {
            return Ok(whole(refusal(StatusCode::UNAUTHORIZED, "Unauthorized", "Unauthorized")));
        };
        match role {
            Role::Visitor if self.is_cut_off.load(Ordering::SeqCst) => return Ok(whole(out_of_reach())),
            Role::Visitor => return Ok(self.dispatch(caller, request).await.unwrap_or_else(|_| whole(out_of_reach()))),
            Role::Standby(_) => return self.dispatch(caller, request).await,
            Role::Leader => {}
        }
        let hear = || self.last_heard.lock().unwrap().insert(component, Instant::now());
        hear();
        let answer = self.clone().dispatch(caller, request).await;
        hear();
        answer
    }

    async fn dispatch(self: Arc<Self>, caller @ (component, _): Caller, mut request: Request<Bytes>) -> Answer {
        let route = Route::of(request.method(), request.uri()).filter(|_| !has_parameter(request.uri(), "dryRun"));
        let Some(route) = route else { return self.relay(request).await };
        match (route.verb, route.plural.as_str()) {
            // Kueue's certificate management would make the API server distrust the proxy's conversion webhooks. It
            // leaves alone the definitions that it cannot see, and starts seconds sooner.
            ("list" | "watch", "customresourcedefinitions") if component == Component::Kueue => {
                let joint = if request.uri().query().is_some() { '&' } else { '?' };
                let narrowed = format!("{}{joint}labelSelector=reconsim-shows-none", request.uri());
                *request.uri_mut() = narrowed.parse().map_err(|error| explain(&error))?;
                return self.relay(request).await;
            }
            ("create" | "patch", "events") => return self.record_event(component, request).await.map(whole),
            _ if route.verb == "list" || route.is_machinery() => return self.relay(request).await,
            _ => ask_for_json(request.headers_mut()),
        }
        let Some(resource) = self.catalog.find(&self.client, &route.api_version, &route.plural).await? else {
            return self.relay(request).await;
        };
        match route.verb {
            "watch" => self.watch(caller, resource, request).await,
            "deletecollection" => {
                self.signal(Signal::Lost(format!("{component} deleted a whole collection of {}", route.plural)));
                self.relay(request).await
            }
            _ => self.exchange(caller, route, resource, request).await.map(whole),
        }
    }

    async fn relay(&self, request: Request<Bytes>) -> Answer {
        Ok(self.client.open(request).await?.map(|body| body.map_err(|error| explain(&error)).boxed()))
    }

    async fn record_event(&self, component: Component, mut request: Request<Bytes>) -> Result<Response<Bytes>, String> {
        ask_for_json(request.headers_mut());
        let reply = self.client.send(request).await?;
        let event: Value = parse(reply.body()).unwrap_or_default();
        attribution::emitted(component, &event).into_iter().for_each(|fact| self.signal(Signal::Emitted(fact)));
        Ok(reply)
    }
}
