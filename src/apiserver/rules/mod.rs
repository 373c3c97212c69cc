//! What the API server itself knows about each built-in kind: defaults, admission plugins, strategy and validation.

mod apps;
mod classes;
mod indexes;
mod job;
mod job_policies;
mod job_spec;
mod job_status;
mod job_template;
mod limit_range;
mod meta;
mod node;
mod pod;
mod pod_defaults;
mod pod_spec;
mod resource_quota;
pub(super) mod resources;
pub mod syntax;
mod value;

pub use self::{
    apps::validate_int_or_percent, classes::system_priority_classes, job::has_generated_labels, resources::pod_totals,
    value::Json,
};
use super::{Error, FieldErrors, Part, Read, Review, Server};
use crate::api::{Deployment, Key, Kind, Object, ReplicaSet, ResourceQuota, StatefulSet, Typed};

/// The most text that a ConfigMap may hold.
pub const LARGEST_CONFIG_MAP: usize = 1 << 20;

/// Drops unknown fields and fills in defaults, as decoding does.
pub fn default(server: &Server, object: &mut Object) {
    object.forget_fields(server.release.unknown_fields);
    match object {
        Object::Job(job) => job::default(server.release, job),
        Object::Pod(pod) => {
            let mut spec = pod.spec.clone();
            pod::default(server.release, &mut spec);
            if !spec.same(&pod.spec) {
                pod.spec = spec;
            }
        }
        Object::PriorityClass(class) => classes::default_priority_class(class),
        Object::LimitRange(range) => limit_range::default(range),
        Object::Node(node) => node::default(node),
        Object::Deployment(it) => apps::default(&mut it.spec, apps::default_deployment),
        Object::ReplicaSet(it) => apps::default(&mut it.spec, apps::default_replica_set),
        Object::StatefulSet(it) => apps::default(&mut it.spec, apps::default_stateful_set),
        _ => {}
    }
}

/// The built-in admission plugins that run before webhooks.
pub fn admit(server: &Server, review: &mut Review) -> Result<(), Error> {
    if review.old.is_none() {
        require_namespace(server, review.new)?;
    }
    match (review.old.and_then(Typed::cast), &mut *review.new, review.part) {
        (None, Object::Pod(pod), _) => {
            limit_range::fill(server.store, pod);
            classes::resolve_priority(server.store, pod)?;
            classes::apply_runtime_class(server.store, pod)
        }
        (Some(old), Object::Pod(pod), Part::Main) => {
            classes::keep_priority(old, pod);
            Ok(())
        }
        (Some(old), _, Part::Binding) => pod::check_bindable(old),
        _ => Ok(()),
    }
}

/// The kind's strategy: drops gated fields and generates what the server owns.
pub fn prepare(server: &Server, review: &mut Review) {
    match (review.old, &mut *review.new, review.part) {
        (_, Object::Namespace(namespace), _) => {
            let name = namespace.meta.name;
            namespace.meta.labels.insert("kubernetes.io/metadata.name", name);
        }
        (old, Object::Job(job), Part::Main) => job::prepare(server.release, old.and_then(Typed::cast), job),
        // A Deployment's annotations are copied to its ReplicaSet, so they count as part of its spec.
        (Some(Object::Deployment(old)), Object::Deployment(new), Part::Main) => {
            new.meta.generation += i64::from(old.spec == new.spec && old.meta.annotations != new.meta.annotations);
        }
        (old, Object::Pod(pod), part) => pod::prepare(server, part, old.and_then(Typed::cast), pod),
        _ => {}
    }
}

pub fn validate(server: &Server, review: &Review, errors: &mut FieldErrors) {
    // Upstream decodes the stored object too, which matters if another release or a dump stored it.
    let decoded = review.old.filter(|old| review.part == Part::Main && !old.same_spec(review.new)).map(|old| {
        let mut old = old.clone();
        default(server, &mut old);
        old
    });
    let (release, old) = (server.release, decoded.as_ref().or(review.old));
    meta::validate(review.new.kind(), old.map(Typed::meta), review.new.meta(), errors);
    match (&*review.new, old, review.part) {
        (Object::Job(job), Some(Object::Job(old)), Part::Status) => job_status::validate(release, old, job, errors),
        (Object::Job(job), _, _) => job::validate(release, old.and_then(Typed::cast), job, errors),
        (Object::Pod(pod), _, Part::Main) => pod::validate(release, old.and_then(Typed::cast), pod, errors),
        (Object::Other(map), _, _) if map.spec.kind == "ConfigMap" => {
            let data = map.spec.fields.get("data").and_then(|data| data.as_object()).into_iter().flatten();
            if data.filter_map(|(_, text)| text.as_str()).map(str::len).sum::<usize>() > LARGEST_CONFIG_MAP {
                value::too_long("[]", LARGEST_CONFIG_MAP, errors);
            }
        }
        (Object::Deployment(it), _, Part::Main) => {
            apps::validate_deployment(old.and_then(Deployment::cast).map(|old| &*old.spec), &it.spec, errors);
        }
        (Object::ReplicaSet(it), _, Part::Main) => {
            apps::validate_replica_set(old.and_then(ReplicaSet::cast).map(|old| &*old.spec), &it.spec, errors);
        }
        (Object::StatefulSet(it), _, Part::Main) => {
            apps::validate_stateful_set(old.and_then(StatefulSet::cast).map(|old| &*old.spec), &it.spec, errors);
        }
        (Object::ResourceQuota(it), _, Part::Main) => {
            resource_quota::validate(old.and_then(ResourceQuota::cast).map(|old| &*old.spec), &it.spec, errors);
        }
        (Object::Node(node), _, _) => node::validate(node, errors),
        (Object::PriorityClass(class), _, _) => {
            classes::validate_priority_class(old.and_then(Typed::cast), class, errors);
        }
        _ => {}
    }
}

/// The built-in admission plugins that run after validation.
pub fn approve(server: &Server, review: &Review) -> Result<(), Error> {
    match (review.old, &*review.new) {
        (None, Object::Pod(pod)) => {
            limit_range::enforce(server.store, pod)?;
            classes::check_overhead(server.store, pod)
        }
        (_, Object::PriorityClass(class)) => classes::check_single_default(server.store, class),
        _ => Ok(()),
    }
}

/// The NamespaceLifecycle plugin.
fn require_namespace(server: &Server, object: &Object) -> Result<(), Error> {
    if !object.kind().is_namespaced() {
        return Ok(());
    }
    let key = Key::cluster(Kind::Namespace, object.meta().namespace);
    if server.store.find(key).ok_or_else(|| Error::not_found(key))?.meta().is_deleting() {
        let why = format_args!("unable to create new content in namespace {} because it is being terminated", key.name);
        return Err(forbidden(object, why));
    }
    Ok(())
}

/// `admission.NewForbidden`, which names an object by its `generateName` until it has a name.
fn forbidden(object: &impl Typed, why: impl std::fmt::Display) -> Error {
    let meta = object.meta();
    let name = if meta.name.is_empty() { meta.generate_name } else { meta.name };
    Error::forbidden(Key { name, ..object.key() }, why)
}
