//! Reads users' manifests: YAML or JSON, several documents, lists, and dumps of a cluster.

mod coverage;
mod edit;
mod export;
mod foreign;
mod limits;
mod locate;
mod objects;
mod patch;
mod path;
mod reader;
mod scalar;
mod schema;
#[cfg(test)]
mod tests;
mod text;
mod yaml;

use std::{
    fs::File,
    io::Read,
    path::Path,
    sync::{Arc, atomic::AtomicUsize},
};

use rustc_hash::FxHashSet;
use serde_json::Value;

pub use self::{
    coverage::{concerns_multikueue, concerns_topology, is_unset, mentions, runs_pods},
    edit::FieldEdit,
    export::resubmit,
    patch::{DEEPEST, check_patch},
    path::{check_path, conditions, path_parts},
};
use self::{reader::Reader, yaml::Yaml};
use crate::{
    api::{Object, Str, Typed},
    input::{self, InputError, Warning, Weight},
    releases::Release,
};

/// A large file is read in up to this many parts at once. The number is fixed, so that every machine says the same.
const MOST_PARTS: usize = 16;
/// Fewer documents than this are not worth a thread.
const SMALLEST_PART: usize = 1000;

/// One object of a manifest.
#[derive(Clone, Debug)]
pub struct Document {
    pub object: Object,
    /// The API version that it was written in.
    pub api_version: Str,
    pub file: Arc<str>,
    pub line: usize,
}

/// The text of a file, unpacked if it is gzipped and [decoded](decode).
pub fn read_file(path: &Path) -> Result<String, InputError> {
    let failure = |message: String| InputError::new(&path.display().to_string(), None, message);
    let file = File::open(path).map_err(|error| failure(error.to_string()))?;
    if file.metadata().is_ok_and(|about| about.len() > limits::FILE_BYTES as u64) {
        return Err(failure(limits::file_too_large()));
    }
    decode(input::unzipped(file).map_err(|error| failure(error.to_string()))?).map_err(failure)
}

/// Reads UTF-8, or UTF-16 with a byte order mark, as PowerShell writes it. The lines of the result end in `\n`.
pub fn decode(bytes: impl Read) -> Result<String, String> {
    let mut text = String::new();
    let mut decoded = encoding_rs_io::DecodeReaderBytes::new(bytes).take(limits::FILE_BYTES as u64 + 1);
    if decoded.read_to_string(&mut text).map_err(|error| error.to_string())? > limits::FILE_BYTES {
        return Err(limits::file_too_large());
    }
    Ok(normalize_line_endings::normalized(text.chars()).collect())
}

/// Reads every object in a text that begins on `first_line` of `file`.
pub fn read(
    text: &str,
    file: &str,
    first_line: usize,
    warnings: &mut Vec<Warning>,
) -> Result<Vec<Document>, InputError> {
    let text = text::dedent(text);
    let (chunks, count) = (text::split(&text, first_line), AtomicUsize::new(0));
    let read = |chunks| Reader::new(file, &count).read_all(chunks);
    let mut parts = chunks.chunks(chunks.len().div_ceil(MOST_PARTS).max(SMALLEST_PART));
    let parts = std::thread::scope(|scope| {
        let first = parts.next();
        let others = Vec::from_iter(parts.map(|part| scope.spawn(move || read(part))));
        let others = others.into_iter().map(|thread| thread.join().expect("reading does not panic"));
        Vec::from_iter(first.map(read).into_iter().chain(others))
    });
    reader::join(parts, warnings)
}

/// Reads one YAML or JSON value, such as a patch. An empty text is null.
pub fn read_value(text: &str, file: &str, first_line: usize) -> Result<Value, InputError> {
    let (text, mut values) = (text::dedent(text), Vec::new());
    for chunk in text::split(&text, first_line) {
        let mut yaml = Yaml::new(chunk, file);
        values.extend(yaml.values()?);
        yaml.repeated.map_or(Ok(()), Err)?;
        if let Some(second) = values.get(1) {
            return Err(InputError::new(file, Some(second.line), "expected one value, but a second begins"));
        }
    }
    Ok(values.pop().map_or(Value::Null, |only| only.value))
}

/// Kueue's Configuration, if the object is one or is its ConfigMap.
pub fn kueue_configuration(object: &Object) -> Option<Value> {
    let Object::Other(other) = object else { return None };
    if other.spec.api_version.starts_with("config.kueue.x-k8s.io/") {
        let mut fields = serde_json::json!(other.spec.fields);
        fields["apiVersion"] = other.spec.api_version.as_str().into();
        return Some(fields);
    }
    let text = other.spec.fields.get("data")?["controller_manager_config.yaml"].as_str()?;
    let is_kueues = |it: &Value| it["apiVersion"].as_str().is_none_or(|it| it.starts_with("config.kueue.x-k8s.io/"));
    read_value(text, "", 1).ok().filter(|value| value.is_object() && is_kueues(value))
}

/// A text without the document whose content begins on this line. The other lines keep their numbers.
pub fn without_document(text: &str, line: usize) -> String {
    let chunk = text::split(text, 1).into_iter().find(|chunk| chunk.content_line() == Some(line));
    let gone = chunk.map_or(0..0, |chunk| line..chunk.first_line + chunk.text.lines().count());
    text.split_inclusive('\n').zip(1..).map(|(own, at)| if gone.contains(&at) { "\n" } else { own }).collect()
}

/// Warns once of each kind that is written in an API version that this release of Kueue does not serve.
pub fn unserved(documents: &[Document], kueue: &Release, warnings: &mut Vec<Warning>) {
    let mut said = FxHashSet::default();
    for Document { object, api_version, file, line } in documents {
        let (kind, version) = (object.kind(), kueue.version);
        let Some(stored) = kueue.stored_version(kind) else { continue };
        if !kueue.served_versions(kind).contains(&api_version.as_str()) && said.insert((kind, api_version)) {
            let message =
                format!("Kueue {version} does not serve {} in {api_version}; it is read as {stored}", kind.name());
            warnings.push(Warning::new(file, Some(*line), message));
        }
    }
}

/// Something to say about a field, before its line is known.
pub struct Remark {
    path: String,
    pub message: String,
    pub weight: Weight,
}
