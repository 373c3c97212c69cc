//! The scenario file as it is written, and the settings that change it from outside.

pub mod budget;
pub mod edit;
mod fields;
pub mod format;
mod keys;
pub mod limits;
pub mod load;
pub mod settings;
pub mod source;

pub use self::settings::Settings;
