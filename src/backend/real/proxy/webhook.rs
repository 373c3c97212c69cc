//! The API server's calls of webhooks, which pass through the proxy so that they can be counted, compared and failed.

use std::{collections::BTreeMap, sync::Mutex};

use base64::{Engine, prelude::BASE64_STANDARD};
use hyper::{Request, Response, StatusCode, Uri, body::Bytes, header::ACCEPT_ENCODING};
use serde_json::{Value, json};

use super::{Proxy, mirror::decode, reply};
use crate::{
    api::{Object, Str},
    apiserver,
    backend::real::{
        client::{explain, parse},
        credentials::{Credentials, token},
    },
    releases::Component,
};

/// The API server hands this header on, as `userInfo.extra.request`.
pub const REQUEST_NUMBER: &str = "impersonate-extra-request";

/// What webhooks did with one request.
#[derive(Default)]
pub struct Calls {
    pub count: u32,
    pub rewrites: Vec<(Str, Object, Object)>,
    are_down: bool,
}

pub struct Webhooks {
    url: String,
    /// A secret path, which only the API server is told.
    prefix: String,
    ca_bundle: String,
    /// The address of each operator's webhook server.
    servers: Mutex<BTreeMap<Component, String>>,
    /// Each webhook's name and rules, by its component and path.
    installed: Mutex<BTreeMap<String, Value>>,
    /// By the number of a request that is in flight.
    calls: Mutex<BTreeMap<u64, Calls>>,
}

impl Webhooks {
    pub fn new(url: &str, credentials: &Credentials) -> Self {
        let (servers, installed, calls) = Default::default();
        Self {
            url: url.into(),
            prefix: format!("/{}/", token()),
            ca_bundle: credentials.ca_bundle(),
            servers,
            installed,
            calls,
        }
    }

    pub fn serve_from(&self, component: Component, address: String) {
        self.servers.lock().unwrap().insert(component, address);
    }

    /// The `clientConfig` that leads through the proxy to where a webhook's own leads.
    pub fn redirect(&self, component: Component, webhook: &Value) -> Value {
        let path = format!("{component}{}", webhook["clientConfig"]["service"]["path"].as_str().unwrap_or_default());
        self.installed.lock().unwrap().insert(path.clone(), webhook.clone());
        json!({"url": format!("{}{}{path}", self.url, self.prefix), "caBundle": self.ca_bundle})
    }

    pub fn forget(&self) {
        self.installed.lock().unwrap().clear();
    }

    pub(super) fn owns(&self, uri: &Uri) -> bool {
        uri.path().starts_with(&self.prefix)
    }

    /// Whether the API server will call any for a request.
    pub fn cover(&self, request: &apiserver::Request) -> bool {
        let resource = format!("{}/{}", request.key.kind.plural(), request.part.name());
        let operation = if request.verb() == "patch" { "UPDATE".to_owned() } else { request.verb().to_uppercase() };
        let has = |list: &Value, word: &str| list.as_array().is_some_and(|list| list.iter().any(|it| it == word));
        let installed = self.installed.lock().unwrap();
        let mut rules = installed.values().filter_map(|webhook| webhook["rules"].as_array()).flatten();
        rules
            .any(|rule| has(&rule["resources"], resource.trim_end_matches('/')) && has(&rule["operations"], &operation))
    }

    pub(super) fn expect(&self, number: u64, are_down: bool) {
        self.calls.lock().unwrap().insert(number, Calls { are_down, ..Calls::default() });
    }

    pub(super) fn conclude(&self, number: u64) -> Calls {
        self.calls.lock().unwrap().remove(&number).unwrap_or_default()
    }

    fn with_calls<R>(&self, number: u64, work: impl FnOnce(&mut Calls) -> R) -> Option<R> {
        self.calls.lock().unwrap().get_mut(&number).map(work)
    }

    fn name(&self, path: &str) -> Str {
        let installed = self.installed.lock().unwrap();
        Str::from(installed.get(path).and_then(|webhook| webhook["name"].as_str()).unwrap_or_default())
    }
}

/// The object as a mutating webhook was given it, and as it gave it back.
fn rewrite(review: &Value, answer: &[u8]) -> Option<(Object, Object)> {
    let answer: Value = parse(answer).ok()?;
    let patch = BASE64_STANDARD.decode(answer["response"]["patch"].as_str()?).ok()?;
    let (asked, mut answered) = (review["object"].clone(), review["object"].clone());
    json_patch::patch(&mut answered, &parse::<json_patch::Patch>(&patch).ok()?).ok()?;
    Some((decode(asked).ok()?, decode(answered).ok()?)).filter(|(asked, answered)| asked != answered)
}

impl Proxy {
    pub(super) async fn call_webhook(&self, mut request: Request<Bytes>) -> Result<Response<Bytes>, String> {
        let webhooks = &self.webhooks;
        let path = request.uri().path()[webhooks.prefix.len()..].to_owned();
        let (component, own_path) = path.split_once('/').unwrap_or_default();
        let address = webhooks.servers.lock().unwrap().get(&component.parse()?).cloned().unwrap_or_default();
        *request.uri_mut() = format!("https://{address}/{own_path}").parse().map_err(|error| explain(&error))?;
        request.headers_mut().remove(ACCEPT_ENCODING);
        if own_path == "convert" {
            return self.client.send(request).await;
        }
        let review = parse::<Value>(request.body())?["request"].take();
        let Some(number) = review["userInfo"]["extra"]["request"][0].as_str().and_then(|it| it.parse().ok()) else {
            // Only the emptying of the cluster between runs goes round the proxy, and no operator is running then.
            let response = json!({"uid": review["uid"], "allowed": true});
            let answer = json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response});
            return Ok(reply(StatusCode::OK, answer.to_string()));
        };
        let is_down = webhooks.with_calls(number, |calls| {
            calls.count += 1;
            calls.are_down
        });
        if is_down == Some(true) {
            return Err("the webhook is down".into());
        }
        let answer = self.client.send(request).await?;
        if let Some((asked, answered)) = rewrite(&review, answer.body()) {
            let name = webhooks.name(&path);
            webhooks.with_calls(number, |calls| calls.rewrites.push((name, asked, answered)));
        }
        Ok(answer)
    }
}
