//! The macro that declares API structs.

/// Declares structs with camelCase JSON names and a `rest` field for whatever is not listed.
///
/// A field at its default is left out of the JSON, as with Go's `omitempty`, unless it stands in the `always` block.
macro_rules! record {
    ($(
        $(#[$attr:meta])*
        pub struct $name:ident { $($(#[$field_attr:meta])* $field:ident: $type:ty,)* }
        $(always { $($(#[$shown_attr:meta])* $shown:ident: $shown_type:ty,)* })?
    )*) => {$(
        $(#[$attr])*
        #[derive(Clone, Debug, Default, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
        #[serde(rename_all = "camelCase", default, expecting = "a mapping")]
        pub struct $name {
            $(
                $(#[$field_attr])*
                #[serde(skip_serializing_if = "crate::api::record::is_default")]
                pub $field: $type,
            )*
            $($($(#[$shown_attr])* pub $shown: $shown_type,)*)?
            #[serde(flatten)]
            pub rest: $crate::api::Rest,
        }
    )*};
}

pub fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
