//! Takes a cluster whose controllers are gone back to what it stored at first.

use std::collections::BTreeMap;

use hyper::Method;
use serde_json::{Value, json};

use super::{
    client::parse,
    proxy::{Proxy, decode},
};
use crate::api::{Key, Kind, Object, ResourceVersion, Typed, wire};

/// The objects that the API server makes by itself, among the kinds that the model knows.
#[derive(Default)]
pub struct Baseline(BTreeMap<Key, Object>);

impl Baseline {
    pub async fn take(proxy: &Proxy) -> Result<Self, String> {
        let mut baseline = Self::default();
        for kind in [Kind::Namespace, Kind::PriorityClass] {
            let Some(resource) = proxy.resource(kind, None).await? else { continue };
            let list: Value = parse(&proxy.client.get(&resource.path("", "")).await?.unwrap_or_default())?;
            for mut item in list["items"].as_array().cloned().unwrap_or_default() {
                (item["apiVersion"], item["kind"]) = (json!(resource.api_version), json!(kind.name()));
                let object = decode(item)?;
                proxy.mirror.put(object.key(), Some(object.clone()));
                baseline.0.insert(object.key(), object);
            }
        }
        Ok(baseline)
    }

    pub async fn restore(&self, proxy: &Proxy) -> Result<(), String> {
        proxy.mirror.drain().await;
        let mut objects = proxy.mirror.objects();
        // A namespace goes after what is in it.
        objects.sort_by_key(|object| object.kind() == Kind::Namespace);
        for object in &objects {
            let Some(resource) = proxy.resource(object.kind(), Some(object)).await? else { continue };
            let (key, first) = (object.key(), self.0.get(&object.key()));
            let path = resource.path(&key.namespace, &key.name);
            match first {
                Some(first) if first == object => continue,
                Some(first) => {
                    let mut first = first.clone();
                    first.meta_mut().resource_version = ResourceVersion::default();
                    proxy.client.write(Method::PUT, &path, &wire::encode(&first, &resource.api_version)).await?;
                }
                None => remove(proxy, &path, object).await?,
            }
            let stored = proxy.client.get(&path).await?.map(|stored| decode(parse(&stored)?)).transpose()?;
            if stored.as_ref().map(|it| it.meta().is_deleting()) != first.map(|_| false) {
                return Err(format!("{key} cannot be put back as it was"));
            }
            proxy.mirror.put(key, stored);
        }
        let is_whole = self.0.keys().all(|key| proxy.mirror.get(*key).is_some());
        is_whole.then_some(()).ok_or_else(|| "one of the cluster's own objects is gone".to_owned())
    }
}

async fn remove(proxy: &Proxy, path: &str, object: &Object) -> Result<(), String> {
    let client = &proxy.client;
    if !object.meta().finalizers.is_empty() {
        client.write(Method::PATCH, path, &json!({"metadata": {"finalizers": null}})).await?;
    }
    client.write(Method::DELETE, path, &json!({"gracePeriodSeconds": 0, "propagationPolicy": "Background"})).await?;
    // No namespace controller runs to take its finalizer off.
    if object.kind() == Kind::Namespace
        && let Some(stored) = client.get(path).await?
    {
        let mut namespace: Value = parse(&stored)?;
        namespace["spec"] = json!({});
        client.write(Method::PUT, &format!("{path}/finalize"), &namespace).await?;
    }
    Ok(())
}
