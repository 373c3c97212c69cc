//! Objects: one handle type for each kind, and an enum over all of them.

use std::hash::Hash;

use super::{kind::with_kinds, *};

/// The three parts of any object. Kinds without a `spec`, such as PriorityClass, keep their top-level fields there.
/// The metadata is at one offset for every kind, so that reaching it from an [`Object`] takes no branch.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
#[repr(C)]
pub struct Resource<Spec, Status> {
    pub meta: Meta,
    pub spec: Shared<Spec>,
    pub status: Status,
}

/// A handle to an object of one kind, or [`Object`] for any kind.
pub trait Typed: Clone + Hash + PartialEq + Into<Object> + Send + Sync + 'static {
    fn cast(object: &Object) -> Option<&Self>;
    fn cast_mut(object: &mut Object) -> Option<&mut Self>;
    fn kind(&self) -> Kind;
    fn meta(&self) -> &Meta;
    fn meta_mut(&mut self) -> &mut Meta;

    fn key(&self) -> Key {
        Key { kind: self.kind(), namespace: self.meta().namespace, name: self.meta().name }
    }

    /// `metav1.NewControllerRef`.
    fn controller_reference(&self, api_version: &str) -> OwnerReference {
        OwnerReference {
            api_version: api_version.into(),
            kind: self.kind().name().into(),
            name: self.meta().name,
            uid: self.meta().uid,
            controller: true,
            block_owner_deletion: true,
            rest: Rest::default(),
        }
    }
}

/// A handle whose kind follows from its type.
pub trait OfKind: Typed {
    const KIND: Kind;
}

/// The spec of an object of a kind that is not modelled: its kind, its API version and its top-level fields.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct OtherSpec {
    pub api_version: Str,
    pub kind: Str,
    pub fields: Rest,
}

/// An object of a kind that the model stores without reading it.
pub type Other = Shared<Resource<OtherSpec, Opaque>>;

macro_rules! objects {
    ($d:tt $($_number:literal $kind:ident($spec:ty, $status:ty $(, $conditions:ident)?) $_plural:literal $_group:literal $_scope:ident $_versions:expr,)*) => {
        $(pub type $kind = Shared<Resource<$spec, $status>>;)*

        /// An object of any kind.
        #[derive(Clone, Debug, PartialEq, Eq, Hash)]
        pub enum Object { $($kind($kind),)* Other(Other) }

        /// Evaluates the same code for whichever kind the object has.
        macro_rules! each {
            ($d object:expr, $d it:ident => $d body:expr) => {
                match $d object { $(Object::$kind($d it) => $d body,)* Object::Other($d it) => $d body }
            };
        }

        /// Evaluates the same code for two objects of one kind.
        macro_rules! both {
            ($d pair:expr, ($d a:ident, $d b:ident) => $d body:expr) => {
                match $d pair {
                    $((Object::$kind($d a), Object::$kind($d b)) => $d body,)*
                    (Object::Other($d a), Object::Other($d b)) => $d body,
                    _ => unreachable!("versions of one object have one kind"),
                }
            };
        }

        $(
            impl OfKind for $kind { const KIND: Kind = Kind::$kind; }
            objects!(@typed $kind, _object => Kind::$kind);
        )*
        objects!(@typed Other, object => Kind::Other(object.spec.kind));

        impl Object {
            /// Builds an object of a modelled kind from its JSON parts.
            pub(super) fn from_parts(kind: Kind, parts: wire::Parts) -> Result<Self, wire::DecodeError> {
                match kind {
                    $(Kind::$kind => parts.decode().map(Self::$kind),)*
                    Kind::Other(name) => parts.decode_other(name).map(Self::Other),
                }
            }

            pub fn conditions(&self) -> Option<&Conditions> {
                match self {
                    $($(Self::$kind(it) => Some(&it.status.$conditions),)?)*
                    _ => None,
                }
            }

            pub(super) fn to_parts(&self) -> wire::Parts {
                match self {
                    $(Self::$kind(it) => wire::Parts::of(&it.meta, &it.spec, &it.status),)*
                    Self::Other(it) => wire::Parts::of(&it.meta, &it.spec.fields, &it.status),
                }
            }
        }
    };
    (@typed $kind:ident, $object:ident => $kind_of:expr) => {
        impl From<$kind> for Object {
            fn from(object: $kind) -> Self { Self::$kind(object) }
        }

        impl Typed for $kind {
            fn cast(object: &Object) -> Option<&Self> {
                if let Object::$kind(it) = object { Some(it) } else { None }
            }
            fn cast_mut(object: &mut Object) -> Option<&mut Self> {
                if let Object::$kind(it) = object { Some(it) } else { None }
            }
            fn kind(&self) -> Kind { let $object = self; $kind_of }
            fn meta(&self) -> &Meta { &self.meta }
            fn meta_mut(&mut self) -> &mut Meta { &mut self.meta }
        }
    };
}

with_kinds!(objects $);

impl Typed for Object {
    fn cast(object: &Object) -> Option<&Self> {
        Some(object)
    }

    fn cast_mut(object: &mut Object) -> Option<&mut Self> {
        Some(object)
    }

    fn kind(&self) -> Kind {
        each!(self, it => it.kind())
    }

    fn meta(&self) -> &Meta {
        each!(self, it => &it.meta)
    }

    fn meta_mut(&mut self) -> &mut Meta {
        each!(self, it => &mut it.meta)
    }
}

impl Object {
    /// This object as a handle of its kind, if it has that kind.
    pub fn to<T: Typed>(&self) -> Option<&T> {
        T::cast(self)
    }

    pub fn same_spec(&self, other: &Self) -> bool {
        both!((self, other), (a, b) => a.spec == b.spec)
    }

    pub fn same_status(&self, other: &Self) -> bool {
        both!((self, other), (a, b) => a.status == b.status)
    }

    pub fn copy_spec(&mut self, from: &Self) {
        both!((self, from), (a, b) => if !a.spec.same(&b.spec) { a.spec = b.spec.clone() });
    }

    pub fn copy_status(&mut self, from: &Self) {
        both!((self, from), (a, b) => if a.status != b.status { a.status = b.status.clone() });
    }

    pub fn clear_status(&mut self) {
        each!(self, it => it.status = Default::default());
    }
}
