//! The rows of the version table, and the macros that declare them.

use super::Component;

/// How many enums of switches there are.
const TABLES: usize = 12;
const WORDS_PER_TABLE: usize = 2;
/// The size of a release's bit set.
pub const WORDS: usize = TABLES * WORDS_PER_TABLE;

/// A behaviour or a feature gate, as model code names it.
pub trait Switch: Copy {
    fn position(self) -> Position;
}

/// Where a switch is kept in a release's bit set.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Position {
    pub word: usize,
    pub bit: u32,
}

impl Position {
    pub const fn new(table: usize, row: u32) -> Self {
        let word = (row / u128::BITS) as usize;
        assert!(table < TABLES && word < WORDS_PER_TABLE, "a release's bit set has no room for this switch");
        Self { word: table * WORDS_PER_TABLE + word, bit: row % u128::BITS }
    }
}

/// A way in which some releases of a component differ from others.
#[derive(Debug)]
pub struct Behaviour {
    pub name: &'static str,
    pub component: Component,
    /// The releases that have it, as a [`super::Range`]. Empty for a proposal that never shipped.
    pub releases: &'static str,
    /// The upstream change that added or removed it.
    pub upstream: &'static str,
    /// A recording of a real control plane that shows it. Empty when it rests on source alone.
    pub recording: &'static str,
    pub about: &'static str,
    /// Whether model code asks for its absence. The row then describes the older rule, and the switch the newer one.
    pub is_opposite: bool,
    pub position: Position,
}

/// An upstream feature gate.
#[derive(Debug)]
pub struct Gate {
    pub name: &'static str,
    pub components: &'static [Component],
    /// The releases in which it can be set either way.
    pub settable: &'static str,
    /// The releases in which the feature is on unless it is set.
    pub on: &'static str,
    /// Whether the model reads it. Changing one that it does not read gives a warning.
    pub modelled: bool,
    pub position: Position,
}

macro_rules! switches {
    ($(#[$attr:meta])* $name:ident, $table:literal, $($variant:ident)*) => {
        $(#[$attr])*
        #[derive(Clone, Copy, Debug)]
        pub enum $name { $($variant,)* }

        impl $name {
            const fn at(self) -> super::table::Position {
                super::table::Position::new($table, self as u32)
            }
        }

        impl super::Switch for $name {
            fn position(self) -> super::table::Position { self.at() }
        }
    };
}

/// Declares one component's behaviours. A row is: name, releases, upstream change, recording; then its meaning.
///
/// Every switch is named for what the newest release does, so `!has(..)` always leads to an older rule. Where the public
/// name is that of the older rule, the row says `not` before it. A `Variant` is in no release.
macro_rules! behaviours {
    (@is not) => { true };
    (@is) => { false };
    ($(#[$attr:meta])* enum $name:ident in table $table:literal for $component:ident {
        $($variant:ident($($not:ident)? $label:literal, $releases:literal, $upstream:literal, $recording:literal)
            $about:literal,)*
    }) => {
        switches!($(#[$attr])* $name, $table, $($variant)*);

        impl $name {
            pub(super) const ROWS: &[super::Behaviour] = &[$(super::Behaviour {
                name: $label,
                component: super::Component::$component,
                releases: $releases,
                upstream: $upstream,
                recording: $recording,
                about: $about,
                is_opposite: behaviours!(@is $($not)?),
                position: Self::$variant.at(),
            },)*];
        }
    };
}

/// Declares feature gates. A row is: where it can be set, and where it is on by default.
macro_rules! gates {
    ($(#[$attr:meta])* enum $name:ident in table $table:literal for $components:tt {
        $($variant:ident($settable:literal, $on:literal),)*
    } not modelled {
        $($ignored:ident($ignored_settable:literal, $ignored_on:literal),)*
    }) => {
        switches!($(#[$attr])* $name, $table, $($variant)* $($ignored)*);

        impl $name {
            pub(super) const ROWS: &[super::Gate] = &[
                $(gates!(@row $variant, $components, $settable, $on, true),)*
                $(gates!(@row $ignored, $components, $ignored_settable, $ignored_on, false),)*
            ];
        }
    };
    (@row $variant:ident, [$($component:ident),*], $settable:literal, $on:literal, $modelled:literal) => {
        super::Gate {
            name: stringify!($variant),
            components: &[$(super::Component::$component),*],
            settable: $settable,
            on: $on,
            modelled: $modelled,
            position: Self::$variant.at(),
        }
    };
}
