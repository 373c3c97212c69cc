//! One entry of a log: what it says of a request, in the same form whoever exported it.

use chrono::DateTime;
use serde::{Deserialize, Serialize, de::IgnoredAny};
use serde_json::Value;

use super::gke;
use crate::api::{Key, Kind, Time, digest};

/// A request that has been answered, without its bodies.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Entry {
    /// Equal for two copies of one entry, as files that overlap have.
    pub identity: u64,
    pub received: Time,
    pub completed: Time,
    pub user: String,
    pub agent: String,
    pub verb: String,
    pub target: ObjectRef,
    /// The query of the URL.
    pub query: String,
    pub status: ResponseStatus,
    pub has_request: bool,
    pub response: Option<Outline>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ObjectRef {
    pub api_group: String,
    pub api_version: String,
    pub resource: String,
    pub subresource: String,
    pub namespace: String,
    pub name: String,
    /// The version that an update names.
    pub resource_version: String,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct ResponseStatus {
    pub code: u16,
    pub reason: String,
    pub message: String,
}

/// As much of a response as the first pass needs.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Outline {
    pub kind: String,
    pub metadata: OutlineMeta,
    /// These are of a `Status`, whose code an export may have made a float.
    pub code: f64,
    pub reason: String,
    pub message: String,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct OutlineMeta {
    pub name: String,
    pub resource_version: String,
}

/// An `Event` of audit.k8s.io, or a `LogEntry` of Google Cloud.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Written {
    #[serde(rename = "auditID")]
    audit_id: String,
    stage: String,
    verb: String,
    #[serde(rename = "requestURI")]
    request_uri: String,
    user: User,
    impersonated_user: Option<User>,
    user_agent: String,
    object_ref: Option<ObjectRef>,
    response_status: Option<ResponseStatus>,
    request_object: Option<IgnoredAny>,
    response_object: Option<Outline>,
    request_received_timestamp: String,
    stage_timestamp: String,
    proto_payload: Option<gke::Payload>,
    operation: Option<gke::Operation>,
    timestamp: Value,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct User {
    username: String,
}

/// What a JSON object turned out to be.
pub enum Reading {
    Answered(Box<Entry>),
    /// An entry for an earlier stage of a request, or for a URL that is no resource.
    Other,
    /// No entry, though it may have some inside.
    Foreign,
}

pub fn time(text: &str) -> Option<Time> {
    DateTime::parse_from_rfc3339(text).ok()?.timestamp_nanos_opt().map(Time)
}

pub fn read(text: &[u8]) -> Result<Reading, String> {
    let written: Written = serde_json::from_slice(text).map_err(|error| error.to_string())?;
    let logged = written.timestamp.as_str().and_then(time);
    let mut entry = match (written.proto_payload, written.object_ref) {
        (Some(payload), _) => {
            let at = logged.ok_or("it has no timestamp")?;
            let Some(entry) = payload.entry(written.operation, at) else { return Ok(Reading::Other) };
            entry
        }
        _ if written.verb.is_empty() || written.stage.is_empty() && written.audit_id.is_empty() => {
            return Ok(Reading::Foreign);
        }
        (None, Some(target)) if !["RequestReceived", "ResponseStarted"].contains(&written.stage.as_str()) => {
            let received = time(&written.request_received_timestamp).or(logged);
            let completed = time(&written.stage_timestamp).or(received).ok_or("it has no stageTimestamp")?;
            Entry {
                identity: digest(&written.audit_id) as u64,
                received: received.unwrap_or(completed),
                completed,
                user: written.impersonated_user.unwrap_or(written.user).username,
                agent: written.user_agent,
                verb: written.verb,
                target,
                query: written.request_uri.split_once('?').unwrap_or_default().1.to_owned(),
                status: written.response_status.unwrap_or_default(),
                has_request: written.request_object.is_some(),
                response: written.response_object,
            }
        }
        _ => return Ok(Reading::Other),
    };
    entry.complete();
    Ok(Reading::Answered(Box::new(entry)))
}

/// The entries that a log service has wrapped, as text or as objects, in an object of its own.
pub fn unwrapped(value: &Value, found: &mut Vec<String>) {
    match value {
        Value::String(text) if text.contains("\"auditID\"") => found.push(text.clone()),
        Value::Object(fields) if fields.contains_key("auditID") => found.push(value.to_string()),
        Value::Object(fields) => fields.values().for_each(|field| unwrapped(field, found)),
        Value::Array(items) => items.iter().for_each(|item| unwrapped(item, found)),
        _ => {}
    }
}

/// The request's body and the response's, each null if the entry has none.
pub fn bodies(text: &[u8]) -> [Value; 2] {
    #[derive(Default, Deserialize)]
    #[serde(default, rename_all = "camelCase")]
    struct Bodies {
        #[serde(alias = "request")]
        request_object: Value,
        #[serde(alias = "response")]
        response_object: Value,
        proto_payload: Option<Box<Bodies>>,
    }
    let mut bodies: Bodies = serde_json::from_slice(text).unwrap_or_default();
    let bodies = bodies.proto_payload.take().map_or(bodies, |inner| *inner);
    [bodies.request_object, bodies.response_object].map(|mut body| {
        body.as_object_mut().and_then(|fields| fields.remove("@type"));
        body.get_mut("metadata").and_then(Value::as_object_mut).and_then(|meta| meta.remove("managedFields"));
        body
    })
}

impl Entry {
    /// Fills in what only the response says.
    fn complete(&mut self) {
        if let Some(status) = self.response.take_if(|it| it.kind == "Status" && it.code >= 400.0) {
            self.status = ResponseStatus { code: status.code as u16, reason: status.reason, message: status.message };
        }
        if let Some(response) = self.response.as_ref().filter(|_| self.target.name.is_empty()) {
            self.target.name.clone_from(&response.metadata.name);
        }
        self.identity = digest(&(self.identity, self.completed, &self.user, &self.verb, &self.target.name)) as u64;
    }

    pub fn is_accepted(&self) -> bool {
        self.status.code < 400
    }

    pub fn has_parameter(&self, name: &str) -> bool {
        form_urlencoded::parse(self.query.as_bytes()).any(|(own, value)| own == name && !value.is_empty())
    }

    /// The resource version of the object in the response.
    pub fn version(&self) -> Option<u64> {
        let object = self.response.as_ref().filter(|_| !["get", "deletecollection"].contains(&self.verb.as_str()))?;
        object.metadata.resource_version.parse().ok()
    }

    /// Whether a response at the level RequestResponse would hold the object as the request left it.
    pub fn returns_object(&self) -> bool {
        self.is_accepted()
            && ["create", "update", "patch"].contains(&self.verb.as_str())
            && ["", "status"].contains(&self.target.subresource.as_str())
    }
}

impl ObjectRef {
    /// Such as `batch/v1`.
    pub fn group_version(&self) -> String {
        format!("{}/{}", self.api_group, self.api_version).trim_start_matches('/').into()
    }

    /// A kind that is not modelled is named so that its plural is the resource.
    pub fn kind(&self) -> Kind {
        let is_it = |kind: &&Kind| {
            (kind.plural(), kind.group()) == (&self.resource, &self.api_group)
                && kind.versions().iter().any(|version| version.ends_with(&self.api_version))
        };
        // The policy that the audit asks for leaves these kinds out.
        Kind::MODELLED.iter().filter(|kind| !kind.is_on_demand()).find(is_it).copied().unwrap_or_else(|| {
            let endings = [("ies", "y"), ("sses", "ss"), ("s", "")];
            let singular =
                endings.iter().find_map(|(many, one)| Some(self.resource.strip_suffix(many)?.to_owned() + one));
            Kind::Other(singular.as_ref().unwrap_or(&self.resource).as_str().into())
        })
    }

    pub fn key(&self) -> Key {
        Key::new(self.kind(), self.namespace.as_str().into(), self.name.as_str().into())
    }
}
