//! Failed requests, with the API server's codes and texts.

use std::{fmt, sync::Arc};

use serde::{Deserialize, Serialize};

use crate::api::Key;

/// Why a request, or a reconcile, failed.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Error {
    pub reason: Reason,
    pub message: Arc<str>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Reason {
    BadRequest,
    Forbidden,
    NotFound,
    AlreadyExists,
    Conflict,
    Invalid,
    TooLarge,
    UnsupportedMediaType,
    /// The server or a webhook crashed on this request.
    Internal,
    /// A webhook's process did not answer.
    WebhookDown,
    /// A fault that the search or the scenario put in.
    Injected,
    /// A controller's own failure, which no server sent.
    Local,
}

fn resource(key: Key) -> String {
    format!("{} {:?}", key.kind.qualify(key.kind.plural()), key.name)
}

impl Error {
    pub fn new(reason: Reason, message: impl Into<Arc<str>>) -> Self {
        Self { reason, message: message.into() }
    }

    /// What a real API server answered, from the fields of its `Status`.
    pub fn answered(code: u16, reason: &str, message: &str) -> Self {
        let reason = match code {
            400 => Reason::BadRequest,
            403 => Reason::Forbidden,
            404 => Reason::NotFound,
            409 if reason == "AlreadyExists" => Reason::AlreadyExists,
            409 => Reason::Conflict,
            413 => Reason::TooLarge,
            415 => Reason::UnsupportedMediaType,
            422 => Reason::Invalid,
            _ if message.contains("failed calling webhook") || message.contains("conversion webhook") => {
                Reason::WebhookDown
            }
            // A server that is overloaded has not judged the request.
            429 | 503 | 504 => Reason::Injected,
            _ if message.starts_with("etcdserver: ") => Reason::Injected,
            _ => Reason::Internal,
        };
        Self::new(reason, message)
    }

    /// An error that a controller makes itself.
    pub fn local(message: impl Into<Arc<str>>) -> Self {
        Self::new(Reason::Local, message)
    }

    pub fn not_found(key: Key) -> Self {
        Self::new(Reason::NotFound, format!("{} not found", resource(key)))
    }

    pub fn forbidden(key: Key, why: impl fmt::Display) -> Self {
        Self::new(Reason::Forbidden, format!("{} is forbidden: {why}", resource(key)))
    }

    pub(super) fn already_exists(key: Key, deleting: bool) -> Self {
        let prefix = if deleting { "object is being deleted: " } else { "" };
        Self::new(Reason::AlreadyExists, format!("{prefix}{} already exists", resource(key)))
    }

    pub(super) fn conflict(key: Key, why: impl fmt::Display) -> Self {
        Self::new(Reason::Conflict, format!("Operation cannot be fulfilled on {}: {why}", resource(key)))
    }

    pub(super) fn stale(key: Key) -> Self {
        Self::conflict(
            key,
            "the object has been modified; please apply your changes to the latest version and try again",
        )
    }

    /// The same error, as a controller wraps it: `restore info: ...`.
    pub fn context(self, prefix: &str) -> Self {
        Self::new(self.reason, format!("{prefix}: {}", self.message))
    }

    pub fn code(&self) -> u16 {
        match self.reason {
            Reason::BadRequest => 400,
            Reason::Forbidden => 403,
            Reason::NotFound => 404,
            Reason::AlreadyExists | Reason::Conflict => 409,
            Reason::TooLarge => 413,
            Reason::UnsupportedMediaType => 415,
            Reason::Invalid => 422,
            Reason::Internal | Reason::WebhookDown | Reason::Injected | Reason::Local => 500,
        }
    }

    pub fn is_not_found(&self) -> bool {
        self.reason == Reason::NotFound
    }

    pub fn is_conflict(&self) -> bool {
        self.reason == Reason::Conflict
    }

    /// Whether validation or a webhook refused the content.
    pub fn is_denial(&self) -> bool {
        matches!(self.reason, Reason::BadRequest | Reason::Forbidden | Reason::Invalid | Reason::TooLarge)
    }

    /// `client.IgnoreNotFound`, for use with `Result::or_else`.
    pub fn ignore_not_found(self) -> Result<(), Self> {
        if self.is_not_found() { Ok(()) } else { Err(self) }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.message)
    }
}
