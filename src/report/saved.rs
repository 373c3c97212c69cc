//! Reads back the JSON files that reconsim wrote.

use std::path::Path;

use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::{input::InputError, manifest};

/// The version of JSON results, baselines and traces. Fields may be added without changing it.
pub const FORMAT: u32 = 1;

pub fn error(path: &Path, line: Option<usize>, message: impl Into<String>) -> InputError {
    InputError::new(&path.display().to_string(), line, message)
}

/// Refuses a value that has no format version, or a newer one.
pub fn check_format(value: &Value) -> Result<(), String> {
    match value["format"].as_u64() {
        Some(version) if (1..=FORMAT.into()).contains(&version) => Ok(()),
        Some(version) => {
            Err(format!("format {version} is not one that this release reads (1 to {FORMAT}); upgrade reconsim"))
        }
        None if value["format"].is_null() => Err("reconsim did not write this: it has no \"format\" number".into()),
        None => Err(format!("\"format\" is {}, where it must be a whole number such as {FORMAT}", value["format"])),
    }
}

/// The object in a file, or each object of the array in it.
pub fn read(path: &Path) -> Result<Vec<Value>, InputError> {
    parse(path, &manifest::read_file(path)?)
}

/// The same, for a file that has been read.
pub fn parse(path: &Path, text: &str) -> Result<Vec<Value>, InputError> {
    let parsed = serde_json::from_str(text);
    let values = match parsed.map_err(|why| error(path, Some(why.line().max(1)), format!("not valid JSON: {why}")))? {
        Value::Array(values) => values,
        value => vec![value],
    };
    values.iter().try_for_each(check_format).map_err(|why| error(path, None, why))?;
    Ok(values)
}

/// `what` says what the file should be, such as "a baseline".
pub fn decode<T: DeserializeOwned>(path: &Path, what: &str, value: Value) -> Result<T, InputError> {
    serde_path_to_error::deserialize(value).map_err(|why| error(path, None, format!("this is not {what}: {why}")))
}
