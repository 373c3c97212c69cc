//! An HTTP client for the servers of one cluster.

use std::{error::Error, sync::Arc};

use http_body_util::{BodyExt, Full};
use hyper::{
    Method, Request, Response, StatusCode,
    body::{Bytes, Incoming},
    header::{AUTHORIZATION, CONTENT_TYPE, HeaderValue},
};
use hyper_rustls::{HttpsConnector, HttpsConnectorBuilder};
use hyper_util::{
    client::legacy::{self, connect::HttpConnector},
    rt::TokioExecutor,
};
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::credentials::Credentials;

pub const JSON: &str = "application/json";
pub const MERGE_PATCH: &str = "application/merge-patch+json";

#[derive(Clone)]
pub struct Client {
    http: legacy::Client<HttpsConnector<HttpConnector>, Full<Bytes>>,
    /// The API server's URL.
    server: Arc<str>,
    authorization: HeaderValue,
}

/// An error with its causes, which hyper's messages leave out.
pub fn explain(error: &dyn Error) -> String {
    Vec::from_iter(std::iter::successors(Some(error), |error| (*error).source()).map(ToString::to_string)).join(": ")
}

pub fn parse<T: DeserializeOwned>(body: &[u8]) -> Result<T, String> {
    serde_json::from_slice(body).map_err(|error| format!("an answer of the API server cannot be read: {error}"))
}

/// What a refusal says.
pub fn message(reply: &Response<Bytes>) -> String {
    let status: Value = parse(reply.body()).unwrap_or_default();
    status["message"].as_str().map_or_else(|| String::from_utf8_lossy(reply.body()).trim().to_owned(), str::to_owned)
}

impl Client {
    pub fn new(credentials: &Credentials, server: &str) -> Self {
        let mut tcp = HttpConnector::new();
        tcp.enforce_http(false);
        tcp.set_nodelay(true);
        let tls = HttpsConnectorBuilder::new().with_tls_config(credentials.client.clone());
        Self {
            http: legacy::Client::builder(TokioExecutor::new())
                .build(tls.https_or_http().enable_http1().wrap_connector(tcp)),
            server: server.into(),
            authorization: format!("Bearer {}", credentials.admin_token).try_into().expect("a token is hexadecimal"),
        }
    }

    /// Sends a request as the administrator: to the API server, unless it has a whole URL.
    pub async fn open(&self, mut request: Request<Bytes>) -> Result<Response<Incoming>, String> {
        if request.uri().scheme().is_none() {
            *request.uri_mut() =
                format!("{}{}", self.server, request.uri()).parse().map_err(|error| explain(&error))?;
        }
        if request.uri().scheme_str() == Some("https") {
            request.headers_mut().insert(AUTHORIZATION, self.authorization.clone());
        }
        self.http.request(request.map(Full::new)).await.map_err(|error| explain(&error))
    }

    /// [`Client::open`], with the whole body of the reply.
    pub async fn send(&self, request: Request<Bytes>) -> Result<Response<Bytes>, String> {
        let (head, body) = self.open(request).await?.into_parts();
        Ok(Response::from_parts(head, body.collect().await.map_err(|error| explain(&error))?.to_bytes()))
    }

    /// The body of a reply, or `None` if there is no such object. Any other refusal is an error.
    pub async fn call(&self, method: Method, url: &str, kind: &str, body: Bytes) -> Result<Option<Bytes>, String> {
        let request = Request::builder().method(&method).uri(url).header(CONTENT_TYPE, kind).body(body);
        let reply = self.send(request.map_err(|error| explain(&error))?).await?;
        match reply.status() {
            StatusCode::NOT_FOUND if method != Method::POST => Ok(None),
            status if status.is_success() => Ok(Some(reply.into_body())),
            status => Err(format!("{method} {url} was refused with {}: {}", status.as_u16(), message(&reply))),
        }
    }

    pub async fn get(&self, url: &str) -> Result<Option<Bytes>, String> {
        self.call(Method::GET, url, JSON, Bytes::new()).await
    }

    /// Sends JSON, as a merge patch if it is a patch.
    pub async fn write(&self, method: Method, path: &str, body: &Value) -> Result<(), String> {
        let kind = if method == Method::PATCH { MERGE_PATCH } else { JSON };
        self.call(method, path, kind, body.to_string().into()).await.map(drop)
    }
}
