//! What a client can ask for.

use std::{fmt, sync::Arc};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::api::{Key, Object, ResourceVersion, Str, Typed};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Request {
    /// For a create with `generateName`, the name is empty.
    pub key: Key,
    pub part: Part,
    pub body: Body,
}

/// The resource, or one of its subresources.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Part {
    Main,
    Status,
    /// A Pod's `/binding`.
    Binding,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Body {
    Get,
    Create(Object),
    /// A PUT. `meant` is the object before a client too old for some of its fields dropped them.
    Update {
        sent: Object,
        meant: Option<Object>,
    },
    /// A patch that carries the resource version it was computed from. It applies to that version or to none, so
    /// it is given as its result.
    LockedPatch(Object),
    /// A patch or an apply, given as its effect on whatever is stored when it lands.
    Edit(Edit),
    MergePatch(Arc<Value>),
    JsonPatch(Arc<json_patch::Patch>),
    Delete(DeleteOptions),
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(from = "SavedEdit", into = "SavedEdit")]
pub struct Edit {
    /// The object as the writer saw it.
    pub basis: Object,
    pub lock: Lock,
    pub apply: Arc<dyn Fn(&mut Object) + Send + Sync>,
}

/// Code cannot be saved, so an edit is saved as what it makes of its basis.
#[derive(Serialize, Deserialize)]
struct SavedEdit {
    basis: Object,
    lock: Lock,
    edited: Object,
}

impl From<Edit> for SavedEdit {
    fn from(Edit { basis, lock, apply }: Edit) -> Self {
        let mut edited = basis.clone();
        apply(&mut edited);
        Self { basis, lock, edited }
    }
}

impl From<SavedEdit> for Edit {
    fn from(SavedEdit { basis, lock, edited }: SavedEdit) -> Self {
        Self { basis, lock, apply: Arc::new(move |object| object.clone_from(&edited)) }
    }
}

/// What an [`Edit`] demands that the stored object share with its basis.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Lock {
    None,
    /// The patch carries the UID. That has no effect on the status of a custom resource.
    Uid,
    /// As `Uid`, in a strategic merge patch, which only built-in kinds accept.
    StrategicUid,
    Version,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct DeleteOptions {
    pub propagation: Option<Propagation>,
    pub grace_seconds: Option<i64>,
    pub uid: Option<Str>,
    pub version: Option<ResourceVersion>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Propagation {
    #[default]
    Background,
    Foreground,
    Orphan,
}

impl Request {
    pub fn create(object: Object) -> Self {
        Self { key: object.key(), part: Part::Main, body: Body::Create(object) }
    }

    pub fn verb(&self) -> &'static str {
        match self.body {
            _ if self.part == Part::Binding => "create",
            Body::Get => "get",
            Body::Create(_) => "create",
            Body::Update { .. } => "update",
            Body::Delete(_) => "delete",
            Body::LockedPatch(_) | Body::Edit(_) | Body::MergePatch(_) | Body::JsonPatch(_) => "patch",
        }
    }

    pub fn is_write(&self) -> bool {
        !matches!(self.body, Body::Get)
    }

    /// The key, with a name still to be generated shown as `prefix*`.
    pub fn target(&self) -> Key {
        match &self.body {
            Body::Create(object) if self.key.name.is_empty() => {
                Key { name: format!("{}*", object.meta().generate_name).into(), ..self.key }
            }
            _ => self.key,
        }
    }
}

impl Part {
    /// The subresource's name, or the empty string.
    pub fn name(self) -> &'static str {
        match self {
            Self::Main => "",
            Self::Status => "status",
            Self::Binding => "binding",
        }
    }
}

impl DeleteOptions {
    pub fn propagating(propagation: Propagation) -> Self {
        Self { propagation: Some(propagation), ..Self::default() }
    }
}

impl fmt::Debug for Edit {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("Edit").field("lock", &self.lock).finish_non_exhaustive()
    }
}

/// Such as `patch job/a status`.
impl fmt::Display for Request {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(format!("{} {} {}", self.verb(), self.target(), self.part.name()).trim_end())
    }
}
