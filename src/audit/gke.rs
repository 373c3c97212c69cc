//! The form in which Google Cloud keeps a cluster's audit log.

use serde::{Deserialize, de::IgnoredAny};

use super::entry::{Entry, ObjectRef, Outline, ResponseStatus};
use crate::api::{Time, digest};

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Payload {
    /// Such as `io.k8s.batch.v1.jobs.status.update`.
    method_name: String,
    /// Such as `batch/v1/namespaces/default/jobs/a/status`.
    resource_name: String,
    authentication_info: Authentication,
    request_metadata: RequestMetadata,
    status: Status,
    request: Option<IgnoredAny>,
    response: Option<Outline>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Authentication {
    principal_email: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct RequestMetadata {
    caller_supplied_user_agent: String,
}

/// The code is gRPC's.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Status {
    code: u16,
    message: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Operation {
    id: String,
    first: bool,
    last: bool,
}

impl Status {
    fn over_http(self) -> ResponseStatus {
        let (code, reason) = match self.code {
            0 => (200, ""),
            3 | 9 => (422, ""),
            4 => (504, ""),
            5 => (404, ""),
            6 => (409, "AlreadyExists"),
            7 => (403, ""),
            8 => (429, ""),
            10 => (409, "Conflict"),
            14 => (503, ""),
            16 => (401, ""),
            _ => (500, ""),
        };
        ResponseStatus { code, reason: reason.into(), message: self.message }
    }
}

fn target(resource_name: &str) -> Option<ObjectRef> {
    let parts = Vec::from_iter(resource_name.split('/'));
    let [group, version, rest @ ..] = &parts[..] else { return None };
    let (namespace, rest) = match rest {
        ["namespaces", _, "status" | "finalize"] => ("", rest),
        ["namespaces", namespace, rest @ ..] if !rest.is_empty() => (*namespace, rest),
        _ => ("", rest),
    };
    let part = |at: usize| rest.get(at).copied().unwrap_or_default().to_owned();
    (version.starts_with('v') && !rest.is_empty()).then(|| ObjectRef {
        api_group: if *group == "core" { "" } else { group }.into(),
        api_version: (*version).into(),
        resource: part(0),
        name: part(1),
        subresource: part(2),
        namespace: namespace.into(),
        resource_version: String::new(),
    })
}

impl Payload {
    /// `None` for a request that is still under way, and for one to another of Google's services.
    pub fn entry(self, operation: Option<Operation>, at: Time) -> Option<Entry> {
        let operation = Some(operation.unwrap_or_default()).filter(|it| it.last || !it.first)?;
        Some(Entry {
            identity: digest(&operation.id) as u64,
            received: at,
            completed: at,
            user: self.authentication_info.principal_email,
            agent: self.request_metadata.caller_supplied_user_agent,
            verb: self.method_name.rsplit('.').next()?.into(),
            target: target(&self.resource_name)?,
            query: String::new(),
            status: self.status.over_http(),
            has_request: self.request.is_some(),
            response: self.response,
        })
    }
}
