//! Takes secrets, and on request names, out of what a cluster has exported, before anything else reads it.
//!
//! No output can then leak them, and a witness replays on just the objects that its search had.

mod aliases;
mod names;
mod secrets;
#[cfg(test)]
mod tests;

use serde_json::Value;

use self::{aliases::Aliases, secrets::Secrets};
use crate::{
    api::{Kind, Typed, wire},
    input::InputError,
    manifest::Document,
};

/// Gives equal values the same stand-in, in all that passes through it.
#[derive(Default)]
pub struct Redactor {
    secrets: Secrets,
    /// Present when names are replaced too.
    aliases: Option<Aliases>,
    has_met_dump: bool,
}

impl Redactor {
    pub fn new(is_anonymous: bool) -> Self {
        Self { aliases: is_anonymous.then(Aliases::default), ..Self::default() }
    }

    /// Keeps the values that this text spells out. A scenario shows them anyway, and its tests may depend on them.
    pub fn sparing(text: &str) -> Self {
        Self { secrets: Secrets::sparing(text), ..Self::default() }
    }

    /// An object of any kind, or a patch of one.
    pub fn value(&mut self, value: &mut Value) {
        self.secrets.object(value);
        self.aliases.iter_mut().for_each(|aliases| names::rename(aliases, value));
    }

    /// What a server or a controller said. The objects that it is about should have passed through first.
    pub fn message(&mut self, text: &str) -> String {
        let text = self.secrets.message(text);
        self.aliases.as_mut().map(|aliases| aliases.prose(&text)).unwrap_or(text)
    }

    /// The name of an object or of a namespace.
    pub fn name(&mut self, text: &str) -> String {
        self.aliases.as_mut().map_or_else(|| text.to_owned(), |aliases| aliases.words(text))
    }

    pub fn user(&mut self, text: &str) -> String {
        self.aliases.as_mut().map_or_else(|| text.to_owned(), |aliases| aliases.numbered("user", text))
    }

    /// Kueue's Configuration.
    pub fn configuration(&mut self, value: &mut Value) {
        self.secrets.object(value);
        self.aliases.iter_mut().for_each(|aliases| names::configuration(aliases, value));
    }

    /// Takes note of the secrets in a field that is dropped, so that no message repeats them.
    pub fn forget(&mut self, field: &str, mut value: Value) {
        self.secrets.field(field, &mut value);
    }

    /// The objects of a dump. Returns whether any has changed.
    pub fn dump(&mut self, documents: &mut [Document]) -> Result<bool, InputError> {
        // A message can repeat what a later object holds, so every object is read before any is changed.
        for document in documents.iter() {
            self.secrets.read_policy(&document.object);
        }
        for document in documents.iter() {
            self.value(&mut encoded(document));
        }
        self.documents(documents.iter_mut())
    }

    /// The objects of a file, and the text that may be passed on in place of its own.
    ///
    /// What somebody wrote by hand loses only its Secrets, unless a dump came before it, whose objects it may edit.
    pub fn file(&mut self, documents: &mut [Document], text: String, is_dump: bool) -> Result<String, InputError> {
        self.has_met_dump |= is_dump || documents.iter().any(is_exported);
        let has_changed = if self.aliases.is_some() || self.has_met_dump && self.secrets.may_be_in(&text) {
            self.dump(documents)?
        } else {
            self.documents(documents.iter_mut().filter(|it| it.object.kind() == Kind::Other("Secret".into())))?
        };
        // Comments and `managedFields` are not among the objects, and have names in them.
        Ok(if has_changed || self.aliases.is_some() { text_of(documents) } else { text })
    }

    fn documents<'a>(&mut self, documents: impl Iterator<Item = &'a mut Document>) -> Result<bool, InputError> {
        let mut has_changed = false;
        for document in documents {
            let original = encoded(document);
            let mut value = original.clone();
            self.value(&mut value);
            if value != original {
                let failure = |error: wire::DecodeError| {
                    let message = format!("{} looks like a secret or a name, and cannot be replaced", error.path);
                    InputError::new(&document.file, Some(document.line), message)
                };
                (document.object, has_changed) = (wire::decode(value).map_err(failure)?, true);
            }
        }
        Ok(has_changed)
    }
}

fn encoded(document: &Document) -> Value {
    wire::encode(&document.object, &document.api_version)
}

/// Whether it came out of a cluster.
pub fn is_exported(document: &Document) -> bool {
    !document.object.meta().uid.is_empty()
}

/// One object as YAML.
pub fn yaml(object: &Value) -> String {
    serde_saphyr::to_string(object).unwrap_or_else(|_| format!("{object}\n"))
}

/// The text of a file that holds these objects.
fn text_of(documents: &[Document]) -> String {
    Vec::from_iter(documents.iter().map(|document| yaml(&encoded(document)))).join("---\n")
}
