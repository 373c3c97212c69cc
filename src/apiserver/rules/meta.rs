//! Validation of the metadata of any object.

use crate::{api::Meta, apiserver::FieldErrors};

pub fn validate(old: Option<&Meta>, new: &Meta, errors: &mut FieldErrors) {
    let Some(old) = old else {
        if new.name.is_empty() {
            errors.required("metadata.name", "name or generateName is required");
        }
        return;
    };
    if new.uid != old.uid {
        errors.immutable("metadata.uid", new.uid);
    }
    if new.deletion_timestamp != old.deletion_timestamp {
        errors.immutable("metadata.deletionTimestamp", new.deletion_timestamp.unwrap_or_default().to_string());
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
