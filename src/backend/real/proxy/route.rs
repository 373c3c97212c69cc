//! What a request's method and URL ask of the API server, and where each kind is served.

use std::{collections::BTreeMap, sync::Mutex};

use hyper::{Method, Uri};
use serde::Deserialize;

use crate::{
    api::{Key, Kind, Str},
    apiserver::Part,
    backend::real::client::{Client, parse},
};

/// A request for a resource, as opposed to one for discovery or health.
#[derive(Debug, PartialEq)]
pub struct Route {
    pub verb: &'static str,
    /// Such as `v1` or `batch/v1`.
    pub api_version: String,
    pub namespace: String,
    pub plural: String,
    pub name: String,
    pub subresource: String,
}

pub fn has_parameter(uri: &Uri, name: &str) -> bool {
    let mut pairs = uri.query().unwrap_or_default().split('&').filter_map(|pair| pair.split_once('='));
    pairs.any(|(own, value)| own == name && !matches!(value, "" | "0" | "false"))
}

fn group_of(api_version: &str) -> &str {
    api_version.rsplit_once('/').map_or("", |(group, _)| group)
}

fn root(api_version: &str) -> String {
    format!("/{}/{api_version}", if api_version.contains('/') { "apis" } else { "api" })
}

impl Route {
    pub fn of(method: &Method, uri: &Uri) -> Option<Self> {
        let segments = Vec::from_iter(uri.path().split('/').filter(|segment| !segment.is_empty()));
        let (api_version, rest) = match &segments[..] {
            ["api", version, rest @ ..] => ((*version).to_owned(), rest),
            ["apis", group, version, rest @ ..] => (format!("{group}/{version}"), rest),
            _ => return None,
        };
        let (namespace, rest) = match rest {
            ["namespaces", _, "status" | "finalize"] => ("", rest),
            ["namespaces", namespace, rest @ ..] if !rest.is_empty() => (*namespace, rest),
            _ => ("", rest),
        };
        let word = |at: usize| rest.get(at).copied().unwrap_or_default().to_owned();
        let verb = match (method.as_str(), rest.len()) {
            (_, 0) => return None,
            ("GET", _) if has_parameter(uri, "watch") => "watch",
            ("GET", 1) => "list",
            ("GET", _) => "get",
            ("POST", _) => "create",
            ("PUT", _) => "update",
            ("PATCH", _) => "patch",
            ("DELETE", 1) => "deletecollection",
            ("DELETE", _) => "delete",
            _ => return None,
        };
        Some(Self {
            verb,
            api_version,
            namespace: namespace.into(),
            plural: word(0),
            name: word(1),
            subresource: word(2),
        })
    }

    pub fn group(&self) -> &str {
        group_of(&self.api_version)
    }

    pub fn part(&self) -> Part {
        match self.subresource.as_str() {
            "status" => Part::Status,
            "binding" => Part::Binding,
            _ => Part::Main,
        }
    }

    /// Whether it only serves to run a component: leases, reviews, certificates and the definitions of kinds.
    pub fn is_machinery(&self) -> bool {
        const GROUPS: [&str; 4] = ["coordination", "authentication", "authorization", "apiextensions"];
        self.group().strip_suffix(".k8s.io").is_some_and(|group| GROUPS.contains(&group))
            || self.plural == "secrets" && self.namespace == super::OPERATORS_NAMESPACE
    }
}

/// A kind, in the version that its objects are read in.
#[derive(Clone, Debug)]
pub struct Resource {
    pub kind: Kind,
    pub api_version: String,
    plural: String,
    is_namespaced: bool,
}

impl Resource {
    pub fn key(&self, namespace: &str, name: &str) -> Key {
        Key {
            kind: self.kind,
            namespace: if self.is_namespaced { namespace.into() } else { Str::EMPTY },
            name: name.into(),
        }
    }

    /// With no name, the path of its collection.
    pub fn path(&self, namespace: &str, name: &str) -> String {
        let scope = if self.is_namespaced && !namespace.is_empty() {
            format!("/namespaces/{namespace}")
        } else {
            String::new()
        };
        let escaped = percent_encoding::utf8_percent_encode(name, UNSAFE_IN_NAME);
        format!("{}{scope}/{}/{escaped}", root(&self.api_version), self.plural).trim_end_matches('/').to_owned()
    }
}

const UNSAFE_IN_NAME: &percent_encoding::AsciiSet =
    &percent_encoding::NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b':');

#[derive(Clone, Deserialize)]
struct Discovered {
    name: String,
    kind: String,
    namespaced: bool,
}

/// The resources that the API server serves, asked for as they come up.
#[derive(Default)]
pub struct Catalog {
    discovered: Mutex<BTreeMap<String, Vec<Discovered>>>,
    /// The stored version of each custom resource, by group and plural.
    stored: Mutex<BTreeMap<(String, String), String>>,
}

impl Catalog {
    pub fn define(&self, group: &str, plural: &str, version: &str) {
        self.stored.lock().unwrap().insert((group.into(), plural.into()), format!("{group}/{version}"));
    }

    /// The version that a modelled kind is stored in.
    pub fn api_version(&self, kind: Kind) -> String {
        self.stored_version(kind.group(), kind.plural()).unwrap_or_else(|| kind.newest_version().to_owned())
    }

    /// Finds a resource by its plural or by its kind.
    pub async fn find(&self, client: &Client, api_version: &str, name: &str) -> Result<Option<Resource>, String> {
        #[derive(Deserialize)]
        struct List {
            resources: Vec<Discovered>,
        }
        if self.known(api_version, name).is_none()
            && let Some(list) = client.get(&root(api_version)).await?
        {
            self.discovered.lock().unwrap().insert(api_version.into(), parse::<List>(&list)?.resources);
        }
        Ok(self.known(api_version, name).map(|found| Resource {
            kind: Kind::of(api_version, found.kind.as_str().into()),
            api_version: self.stored_version(group_of(api_version), &found.name).unwrap_or_else(|| api_version.into()),
            plural: found.name,
            is_namespaced: found.namespaced,
        }))
    }

    fn known(&self, api_version: &str, name: &str) -> Option<Discovered> {
        let is_it =
            |it: &&Discovered| !it.name.contains('/') && (it.name == name || it.kind.eq_ignore_ascii_case(name));
        self.discovered.lock().unwrap().get(api_version)?.iter().find(is_it).cloned()
    }

    fn stored_version(&self, group: &str, plural: &str) -> Option<String> {
        self.stored.lock().unwrap().get(&(group.into(), plural.into())).cloned()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_url_is_read_as_the_api_server_reads_it() {
        for (method, url, expected) in [
            ("PATCH", "/apis/batch/v1/namespaces/team/jobs/a/status?force=true", "patch batch/v1 team jobs a status"),
            ("POST", "/api/v1/namespaces/default/pods", "create v1 default pods  "),
            ("GET", "/api/v1/pods?resourceVersion=7&watch=true", "watch v1  pods  "),
            ("GET", "/api/v1/pods?watch=false", "list v1  pods  "),
            ("GET", "/api/v1/namespaces/team", "get v1  namespaces team "),
            ("PUT", "/api/v1/namespaces/team/finalize", "update v1  namespaces team finalize"),
            ("DELETE", "/api/v1/namespaces/team/pods", "deletecollection v1 team pods  "),
        ] {
            let Route { verb, api_version, namespace, plural, name, subresource } =
                Route::of(&method.parse().unwrap(), &url.parse().unwrap()).unwrap();
            assert_eq!([verb, &api_version, &namespace, &plural, &name, &subresource].join(" "), expected);
        }
        assert_eq!(Route::of(&Method::GET, &"/apis/batch/v1".parse().unwrap()), None);
    }
}
