//! What every reader of users' files shares.

mod error;
mod gzip;
mod spelling;

pub use self::{
    error::{InputError, Warning, Weight, refuse_mistakes},
    gzip::unzipped,
    spelling::suggestion,
};
