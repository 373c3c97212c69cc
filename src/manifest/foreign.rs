//! Files that lie beside manifests, or look like them, and that no API server takes.

use serde_json::Value;

use crate::api::wire::DecodeError;

/// The fields of a kustomization, which need not give its kind.
const KUSTOMIZATION: [&str; 7] =
    ["resources", "bases", "components", "patches", "patchesStrategicMerge", "configMapGenerator", "helmCharts"];

/// Refuses such a file by its name, with what to give instead.
pub fn refuse(document: &Value) -> Result<(), DecodeError> {
    let (api_version, kind) = (document["apiVersion"].as_str().unwrap_or_default(), document["kind"].as_str());
    let is_kustomization = kind.is_none() && KUSTOMIZATION.iter().any(|field| document[field].is_array());
    let message = match (api_version.split_once('/').map_or("", |(group, _)| group), kind) {
        (group, _) if group == "kustomize.config.k8s.io" || is_kustomization => {
            "this is a kustomization; render it first, with `kubectl kustomize`"
        }
        ("audit.k8s.io", Some("Event")) => "this is an audit log, which `reconsim audit` reads",
        ("", None) if document["name"].is_string() && document["version"].is_string() => {
            "this is a Helm chart; render it first, with `helm template`"
        }
        ("", Some("Config")) if api_version == "v1" => "this is a kubeconfig, and not a manifest",
        _ => return Ok(()),
    };
    Err(DecodeError { path: "kind".into(), message: message.into() })
}
