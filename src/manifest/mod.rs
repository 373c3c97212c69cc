//! Reads users' manifests: YAML or JSON, several documents, lists, and dumps of a cluster.

mod coverage;
mod export;
mod limits;
mod locate;
mod objects;
mod schema;
#[cfg(test)]
mod tests;
mod text;
mod yaml;

use std::{fs::File, io::Read, marker::PhantomData, path::Path, sync::Arc};

use rustc_hash::{FxHashMap, FxHashSet};
use serde_json::Value;
use serde_saphyr::DuplicateKeyPolicy;

pub use self::export::resubmit;
use self::{objects::Decoder, text::Chunk, yaml::Item};
use crate::{
    api::{Kind, Object, Str, Typed, digest, wire},
    input::{InputError, Warning},
    releases::Release,
};

/// One object of a manifest.
#[derive(Clone, Debug)]
pub struct Document {
    pub object: Object,
    /// The API version that it was written in.
    pub api_version: Str,
    pub file: Arc<str>,
    pub line: usize,
}

/// The text of a file in UTF-8, or in UTF-16 with a byte order mark, as PowerShell writes it.
pub fn read_file(path: &Path) -> Result<String, InputError> {
    let failure = |message: String| InputError::new(&path.display().to_string(), None, message);
    let file = File::open(path).map_err(|error| failure(error.to_string()))?;
    let (size, mut text) = (file.metadata().map_or(0, |about| about.len()), String::new());
    if size <= limits::FILE_BYTES as u64 {
        // A pipe has no size to check beforehand.
        let mut decoded = encoding_rs_io::DecodeReaderBytes::new(file).take(limits::FILE_BYTES as u64 + 1);
        decoded.read_to_string(&mut text).map_err(|error| failure(error.to_string()))?;
    }
    if size.max(text.len() as u64) > limits::FILE_BYTES as u64 {
        return Err(failure(limits::file_too_large()));
    }
    Ok(text)
}

/// Reads every object in a text that begins on `first_line` of `file`.
pub fn read(
    text: &str,
    file: &str,
    first_line: usize,
    warnings: &mut Vec<Warning>,
) -> Result<Vec<Document>, InputError> {
    let mut reader = Reader { file: file.into(), ..Reader::default() };
    let text = text::normalise(text);
    text::split(&text, first_line).into_iter().try_for_each(|chunk| reader.read_or_recall(chunk, warnings))?;
    Ok(reader.documents)
}

/// Reads one YAML or JSON value, such as a patch. An empty text is null.
pub fn read_value(text: &str, file: &str, first_line: usize) -> Result<Value, InputError> {
    let text = text::normalise(text);
    match text::split(&text, first_line)[..] {
        [] => Ok(Value::Null),
        [chunk] => yaml::parse(chunk, DuplicateKeyPolicy::Error, PhantomData)
            .map_err(|error| yaml::explain(&error, chunk, file)),
        [_, second, ..] => Err(InputError::new(file, second.content_line(), "expected one value, but a second begins")),
    }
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
struct Remark {
    path: String,
    message: String,
    is_note: bool,
}

impl Remark {
    fn warning(path: &str, message: String) -> Self {
        Self { path: path.into(), message, is_note: false }
    }
}

#[derive(Default)]
struct Reader {
    file: Arc<str>,
    documents: Vec<Document>,
    decoder: Decoder,
    /// The first document with each text of a spec, by its digest.
    spec_texts: FxHashMap<u128, usize>,
    /// What has been said already, so that a thousand Jobs with one slip give one warning.
    said: FxHashSet<(Kind, String)>,
    /// The remarks on the current document.
    remarks: Vec<Remark>,
}

impl Reader {
    /// Parsing takes most of the time, and the Jobs of a large file have few distinct specs, so each is parsed once.
    fn read_or_recall(&mut self, chunk: Chunk, warnings: &mut Vec<Warning>) -> Result<(), InputError> {
        let Some((spec, rest)) = chunk.without_spec() else { return self.read(chunk, warnings) };
        let (spec, before) = (digest(&spec), self.documents.len());
        // An item of a list begins on a later line than its document.
        let is_whole = |it: &Document| Some(it.line) == chunk.content_line() && wire::has_spec(it.object.kind());
        if let Some(&twin) = self.spec_texts.get(&spec) {
            self.read(Chunk { text: &rest, ..chunk }, warnings)?;
            let (earlier, added) = self.documents.split_at_mut(before);
            if let (twin, [new]) = (&earlier[twin], added)
                && is_whole(new)
                && (new.object.kind(), new.api_version) == (twin.object.kind(), twin.api_version)
            {
                new.object.copy_spec(&twin.object);
                return Ok(());
            }
            self.documents.truncate(before);
        }
        self.read(chunk, warnings)?;
        if matches!(&self.documents[before..], [new] if is_whole(new)) {
            self.spec_texts.insert(spec, before);
        }
        Ok(())
    }

    fn read(&mut self, chunk: Chunk, warnings: &mut Vec<Warning>) -> Result<(), InputError> {
        let before = self.documents.len();
        let mut outcome = self.parse(chunk, DuplicateKeyPolicy::Error)?;
        if let Err(error) = &outcome
            && matches!(error.original_error(), serde_saphyr::Error::DuplicateMappingKey { .. })
        {
            let InputError { line, message, .. } = yaml::explain(error, chunk, &self.file);
            warnings.push(Warning::new(&self.file, line, format!("{message}; the last one counts, as with kubectl")));
            self.documents.truncate(before);
            outcome = self.parse(chunk, DuplicateKeyPolicy::LastWins)?;
        }
        outcome.map_err(|error| yaml::explain(&error, chunk, &self.file))?;
        if !self.remarks.is_empty() {
            let lines = locate::lines(chunk, self.remarks.iter().map(|remark| remark.path.as_str()));
            let first = warnings.len();
            warnings.extend(self.remarks.drain(..).zip(lines).map(|(Remark { message, is_note, .. }, line)| Warning {
                file: self.file.clone(),
                line: line.or(chunk.content_line()),
                message,
                is_note,
                gap: None,
            }));
            warnings[first..].sort_by_key(|warning| warning.line);
        }
        Ok(())
    }

    /// The outer error is about an object, and the inner one about the YAML.
    fn parse(
        &mut self,
        chunk: Chunk,
        duplicates: DuplicateKeyPolicy,
    ) -> Result<Result<(), Box<serde_saphyr::Error>>, InputError> {
        let (start, mut refusal) = (chunk.content_line().unwrap_or(chunk.first_line), None);
        let mut add = |Item { value, path, line }| {
            refusal = self.add(value, &path, line.map_or(start, |line| chunk.line(line))).err();
            refusal.is_none()
        };
        let outcome = yaml::parse(chunk, duplicates, yaml::Objects(&mut add));
        let Some(Remark { path, message, .. }) = refusal else { return Ok(outcome) };
        let line = locate::lines(chunk, [path.as_str()].into_iter())[0].unwrap_or(start);
        Err(InputError::new(&self.file, Some(line), message))
    }

    fn add(&mut self, mut value: Value, at: &str, line: usize) -> Result<(), Remark> {
        let path = |field: &str| format!("{at}.{field}");
        if let Some(items) = value.get_mut("items").and_then(Value::as_array_mut) {
            let add = |(index, item)| self.add(item, &path(&format!("items[{index}]")), line);
            return items.drain(..).enumerate().try_for_each(add);
        }
        if self.documents.len() == limits::OBJECTS {
            let message = limits::exceeded("objects", format_args!("a file may have {}", limits::OBJECTS));
            return Err(Remark::warning(at, message));
        }
        let mut remarks = Vec::new();
        let (object, api_version) = self.decoder.decode(value, &mut remarks).map_err(|error| {
            // The schema says how to write the value, which helps more than what the decoder expected.
            let advice = remarks.drain(..).find(|remark| remark.path == error.path);
            Remark::warning(&path(&error.path), advice.map_or_else(|| error.to_string(), |advice| advice.message))
        })?;
        for Remark { path: field, message, is_note } in remarks {
            if self.said.len() < limits::WARNINGS && self.said.insert((object.kind(), message.clone())) {
                let (key, meta) = (object.key(), object.meta());
                let star = if meta.name.is_empty() { format!("{}*", meta.generate_name) } else { String::new() };
                let more = if self.said.len() == limits::WARNINGS { " (further warnings are left out)" } else { "" };
                self.remarks.push(Remark {
                    path: path(&field),
                    message: format!("{key}{star}: {message}{more}"),
                    is_note,
                });
            }
        }
        self.documents.push(Document { object, api_version, file: self.file.clone(), line });
        Ok(())
    }
}
