//! The CRDs, webhooks and configuration of an operator, from a source tree in kubebuilder's layout.

use std::{
    fs,
    path::{Path, PathBuf},
};

use hyper::Method;
use serde::Deserialize;
use serde_json::{Value, json};

use super::client::{Client, parse};
use crate::{
    api::{Kind, LWS_NAME},
    manifest,
    releases::Component,
};

const CRDS: &str = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions";
const WEBHOOKS: &str = "/apis/admissionregistration.k8s.io/v1";
/// Server-side apply takes YAML as it is, and serves for an upgrade too.
const APPLY: &str = "application/apply-patch+yaml";
const AS_RECONSIM: &str = "fieldManager=reconsim&force=true&fieldValidation=Ignore";

#[derive(Clone, Debug, PartialEq)]
pub struct Checkout {
    component: Component,
    /// The API group of its own kinds.
    group: String,
    components: PathBuf,
}

/// A CRD without its schema, which is large.
#[derive(Deserialize)]
pub struct Definition {
    pub group: String,
    pub names: Names,
    versions: Vec<Served>,
}

#[derive(Deserialize)]
pub struct Names {
    pub plural: String,
}

#[derive(Deserialize)]
struct Served {
    name: String,
    storage: bool,
}

impl Definition {
    pub fn stored_version(&self) -> &str {
        self.versions.iter().find(|version| version.storage).map_or("", |version| &version.name)
    }
}

fn read(path: &Path) -> Result<String, String> {
    manifest::read_file(path).map_err(|error| error.to_string())
}

fn documents(path: &Path) -> Result<Vec<Value>, String> {
    let value = |text| manifest::read_value(text, &path.display().to_string(), 1).map_err(|error| error.to_string());
    let text = read(path)?;
    let values = text.split("\n---").map(value).collect::<Result<Vec<_>, _>>()?;
    Ok(values.into_iter().filter(Value::is_object).collect())
}

async fn apply(client: &Client, path: &str, manifest: String) -> Result<hyper::body::Bytes, String> {
    let reply = client.call(Method::PATCH, &format!("{path}?{AS_RECONSIM}"), APPLY, manifest.into()).await?;
    reply.ok_or_else(|| format!("the API server does not serve {path}"))
}

/// Kueue starts its provisioning controller only where the autoscaler's kind is served, and has no CRD for it. This
/// one checks what the model does.
fn provisioning_crd() -> String {
    let kind = Kind::ProvisioningRequest;
    let open =
        |properties| json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true, "properties": properties});
    let pod_sets = json!({"type": "array", "items": open(json!({"count": {"type": "integer", "minimum": 1}}))});
    let schema = json!({"openAPIV3Schema": open(json!({"spec": open(json!({"podSets": pod_sets}))}))});
    let version = |name: &str| json!({"name": name, "served": true, "storage": name == "v1", "subresources": {"status": {}}, "schema": schema});
    let crd = json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": kind.qualify(kind.plural())},
        "spec": {
            "group": kind.group(),
            "scope": "Namespaced",
            "names": {"kind": kind.name(), "plural": kind.plural()},
            "versions": [version("v1"), version("v1beta1")],
        },
    });
    crd.to_string()
}

impl Checkout {
    pub fn open(component: Component, root: &Path) -> Result<Self, String> {
        let (name, folder) = match component {
            Component::Lws => ("leaderworkerset", "config"),
            _ => (component.name(), "config/components"),
        };
        let checkout = Self { component, group: format!("{name}.x-k8s.io"), components: root.join(folder) };
        let is_own = |file: &PathBuf| file.file_name().is_some_and(|it| it.to_string_lossy().starts_with(name));
        if checkout.crd_files().iter().any(is_own) {
            return Ok(checkout);
        }
        Err(format!("{} is not a checkout of {component}: its CRDs are not in {folder}/crd/bases", root.display()))
    }

    /// The `Configuration` that its manifests deploy.
    pub fn configuration(&self) -> Result<Value, String> {
        let path = self.components.join("manager/controller_manager_config.yaml");
        documents(&path)?.pop().ok_or_else(|| format!("{} holds no Configuration", path.display()))
    }

    fn crd_files(&self) -> Vec<PathBuf> {
        let entries = fs::read_dir(self.components.join("crd/bases")).into_iter().flatten().flatten();
        let files = entries.map(|entry| entry.path()).filter(|path| path.extension().is_some_and(|it| it == "yaml"));
        let mut files = Vec::from_iter(files);
        files.sort();
        files
    }

    /// `hook` gives the `clientConfig` to use in place of a webhook's own.
    pub async fn install_crds(
        &self,
        client: &Client,
        hook: impl Fn(&Value) -> Value,
    ) -> Result<Vec<Definition>, String> {
        #[derive(Deserialize)]
        struct Crd {
            spec: Definition,
        }
        let kustomization =
            documents(&self.components.join("crd/kustomization.yaml"))?.pop().unwrap_or_default().to_string();
        let mut definitions = Vec::new();
        for file in self.crd_files() {
            // controller-gen names a file GROUP_PLURAL.yaml, and ends it with the spec.
            let stem = file.file_stem().unwrap_or_default().to_string_lossy();
            let Some((group, plural)) = stem.split_once('_').filter(|(group, _)| !group.is_empty()) else { continue };
            let mut manifest = read(&file)?;
            if kustomization.contains(&format!("webhook_in_{plural}.yaml")) {
                let client_config = hook(&json!({"clientConfig": {"service": {"path": "/convert"}}}));
                let webhook = json!({"conversionReviewVersions": ["v1"], "clientConfig": client_config});
                let conversion = json!({"strategy": "Webhook", "webhook": webhook});
                manifest = manifest.replacen("\nspec:\n", &format!("\nspec:\n  conversion: {conversion}\n"), 1);
            }
            let stored = apply(client, &format!("{CRDS}/{plural}.{group}"), manifest).await;
            definitions.push(parse::<Crd>(&stored.map_err(|why| format!("{}: {why}", file.display()))?)?.spec);
        }
        if self.component == Component::Kueue {
            let kind = Kind::ProvisioningRequest;
            let stored = apply(client, &format!("{CRDS}/{}", kind.qualify(kind.plural())), provisioning_crd()).await?;
            definitions.push(parse::<Crd>(&stored)?.spec);
        }
        Ok(definitions)
    }

    /// Installs the webhooks of the operator's own kinds, and those of the `others` among other groups' resources.
    pub async fn install_webhooks(
        &self,
        client: &Client,
        hook: impl Fn(&Value) -> Value,
        others: &[String],
    ) -> Result<(), String> {
        let is_wanted = |webhook: &Value| {
            let (group, resource) = (&webhook["rules"][0]["apiGroups"][0], &webhook["rules"][0]["resources"][0]);
            *group == self.group || others.iter().any(|other| resource == other)
        };
        for mut configuration in documents(&self.components.join("webhook/manifests.yaml"))? {
            let all = configuration["webhooks"].as_array().cloned().unwrap_or_default();
            let redirect = |mut webhook: Value| {
                webhook["clientConfig"] = hook(&webhook);
                // Its kustomization adds this.
                if self.component == Component::Lws && webhook["rules"][0]["resources"][0] == "pods" {
                    webhook["objectSelector"] = json!({"matchExpressions": [{"key": LWS_NAME, "operator": "Exists"}]});
                }
                webhook
            };
            configuration["webhooks"] = all.into_iter().filter(is_wanted).map(redirect).collect();
            configuration["metadata"] = json!({"name": self.component.name()});
            let plural = format!("{}s", configuration["kind"].as_str().unwrap_or_default().to_lowercase());
            apply(client, &format!("{WEBHOOKS}/{plural}/{}", self.component), configuration.to_string()).await?;
        }
        Ok(())
    }
}
