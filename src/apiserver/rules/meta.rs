//! Validation of the metadata of any object: `ValidateObjectMeta` and `ValidateObjectMetaUpdate`.

use super::{syntax, value::Json};
use crate::{
    api::{Kind, Meta},
    apiserver::FieldErrors,
};

pub fn validate(kind: Kind, old: Option<&Meta>, new: &Meta, errors: &mut FieldErrors) {
    match old {
        None => validate_name(kind, new, errors),
        Some(old) => validate_update(old, new, errors),
    }
    // What is stored has passed already, and most writes leave it alone.
    if old.is_none_or(|old| old.labels != new.labels) {
        syntax::check_labels("metadata.labels", &new.labels, errors);
    }
    if old.is_none_or(|old| old.annotations != new.annotations) {
        syntax::check_annotations("metadata.annotations", &new.annotations, errors);
    }
    if old.is_none_or(|old| old.owner_references != new.owner_references) {
        validate_owners(new, errors);
    }
    if old.is_none_or(|old| old.finalizers != new.finalizers) {
        validate_finalizers(kind, new, errors);
    }
}

fn validate_name(kind: Kind, meta: &Meta, errors: &mut FieldErrors) {
    if meta.name.is_empty() {
        return errors.required("metadata.name", "name or generateName is required");
    }
    let rule = match kind {
        Kind::Namespace | Kind::StatefulSet => syntax::dns_label,
        // Some kinds, such as roles, take almost any name.
        Kind::Other(_) => return,
        _ => syntax::dns_subdomain,
    };
    let prefix = meta.generate_name;
    if !prefix.is_empty() {
        for fault in rule(prefix.trim_end_matches('-')) {
            errors.invalid("metadata.generateName", prefix, fault);
        }
    }
    syntax::check("metadata.name", &meta.name, rule, errors);
}

fn validate_owners(meta: &Meta, errors: &mut FieldErrors) {
    for owner in &meta.owner_references {
        let fields = [
            ("apiVersion", "version", owner.api_version),
            ("kind", "kind", owner.kind),
            ("name", "name", owner.name),
            ("uid", "uid", owner.uid),
        ];
        for (field, what, _) in fields.into_iter().filter(|(_, _, value)| value.is_empty()) {
            let path = format_args!("metadata.ownerReferences.{field}");
            errors.invalid(path, "", format_args!("{what} must not be empty"));
        }
    }
    let mut controllers = meta.owner_references.iter().filter(|owner| owner.controller);
    if let (Some(first), Some(second)) = (controllers.next(), controllers.next()) {
        let detail = format_args!(
            "Only one reference can have Controller set to true. Found \"true\" in references for {}/{} and {}/{}",
            first.kind, first.name, second.kind, second.name
        );
        errors.invalid("metadata.ownerReferences", Json(&meta.owner_references), detail);
    }
}

fn validate_finalizers(kind: Kind, meta: &Meta, errors: &mut FieldErrors) {
    let built_in = !kind.is_custom() && !matches!(kind, Kind::Other(_));
    for (at, name) in meta.finalizers.iter().enumerate() {
        syntax::check("metadata.finalizers", name, syntax::qualified_name, errors);
        if built_in && !name.contains('/') && !["kubernetes", "orphan", "foregroundDeletion"].contains(&name.as_str()) {
            let detail = "name is neither a standard finalizer name nor is it fully qualified";
            errors.invalid(format_args!("metadata.finalizers[{at}]"), name, detail);
        }
    }
    if meta.has_finalizer("orphan") && meta.has_finalizer("foregroundDeletion") {
        let detail = "finalizer orphan and foregroundDeletion cannot be both set";
        errors.invalid("metadata.finalizers", &meta.finalizers, detail);
    }
}

fn validate_update(old: &Meta, new: &Meta, errors: &mut FieldErrors) {
    if new.uid != old.uid {
        errors.immutable("metadata.uid", new.uid);
    }
    if new.deletion_timestamp != old.deletion_timestamp {
        errors.immutable("metadata.deletionTimestamp", Json(new.deletion_timestamp));
    }
    if new.deletion_grace_period_seconds != old.deletion_grace_period_seconds {
        errors.immutable("metadata.deletionGracePeriodSeconds", Json(new.deletion_grace_period_seconds));
    }
    if old.is_deleting() {
        let added: Vec<_> =
            new.finalizers.iter().filter(|name| !old.has_finalizer(name)).map(|name| format!("{name:?}")).collect();
        if !added.is_empty() {
            let found = added.join(", ");
            let detail = format_args!(
                "no new finalizers can be added if the object is being deleted, found new finalizers []string{{{found}}}"
            );
            errors.forbidden("metadata.finalizers", detail);
        }
    }
}
