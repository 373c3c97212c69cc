//! What every reader of users' files shares.

mod error;
mod spelling;

pub use self::{
    error::{InputError, Warning, Weight, refuse_mistakes},
    spelling::suggestion,
};
