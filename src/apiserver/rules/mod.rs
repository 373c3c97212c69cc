//! What the API server itself knows about each built-in kind: defaults, admission plugins, strategy and validation.

mod meta;

use super::{Error, FieldErrors, Read, Review, Server};
use crate::api::{Key, Kind, Object, Typed};

/// Fills in defaults, as decoding does.
pub fn default(_server: &Server, _object: &mut Object) {}

/// The built-in admission plugins that run before webhooks.
pub fn admit(server: &Server, review: &mut Review) -> Result<(), Error> {
    let namespace = Key::cluster(Kind::Namespace, review.new.meta().namespace);
    if review.old.is_none() && review.new.kind().is_namespaced() && server.store.find(namespace).is_none() {
        return Err(Error::not_found(namespace));
    }
    Ok(())
}

/// The kind's strategy: drops gated fields and generates what the server owns.
pub fn prepare(_server: &Server, review: &mut Review) {
    if let (None, Object::Namespace(namespace)) = (review.old, &mut *review.new) {
        let name = namespace.meta.name;
        namespace.meta.labels.insert("kubernetes.io/metadata.name", name);
    }
}

pub fn validate(_server: &Server, review: &Review, errors: &mut FieldErrors) {
    meta::validate(review.old.map(Typed::meta), review.new.meta(), errors);
}
