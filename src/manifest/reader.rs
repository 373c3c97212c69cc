//! Reads a run of documents into objects and warnings, and joins the runs of one file.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering},
};

use rustc_hash::FxHashSet;
use serde_json::Value;

use super::{
    Document, Remark, limits, locate,
    objects::Decoder,
    text::Chunk,
    yaml::{Item, Yaml},
};
use crate::{
    api::{Kind, Typed},
    input::{InputError, Warning, Weight},
};

/// What a warning says, apart from its object, so that a thousand Jobs with one slip give one warning.
type Topic = (Option<Kind>, String);

/// The topics so far. Gaps and mistakes are counted apart, so that lesser warnings cannot crowd them out.
#[derive(Default)]
struct Said([FxHashSet<Topic>; 2]);

impl Said {
    /// `None` for a topic that is not new or is past the limit, and otherwise whether it is the last within it.
    fn insert(&mut self, topic: &Topic, weight: &Weight) -> Option<bool> {
        let topics = &mut self.0[usize::from(weight.name().is_some())];
        (topics.len() < limits::WARNINGS && topics.insert(topic.clone())).then_some(topics.len() == limits::WARNINGS)
    }
}

/// What some documents of a file gave, up to the first error.
#[derive(Default)]
pub struct Part {
    documents: Vec<Document>,
    warnings: Vec<(Topic, Warning)>,
    error: Option<InputError>,
}

pub struct Reader<'a> {
    file: Arc<str>,
    /// The objects of the whole file so far.
    count: &'a AtomicUsize,
    decoder: Decoder,
    said: Said,
    /// The remarks on the current document.
    remarks: Vec<(Topic, Remark)>,
    part: Part,
}

/// The objects of a file's parts, or its first error.
pub fn join(parts: Vec<Part>, warnings: &mut Vec<Warning>) -> Result<Vec<Document>, InputError> {
    let (mut documents, mut said) = (Vec::new(), Said::default());
    for part in parts {
        for (topic, mut warning) in part.warnings {
            if let Some(is_last) = said.insert(&topic, &warning.weight) {
                if is_last {
                    warning.message += " (further warnings are left out)";
                }
                warnings.push(warning);
            }
        }
        part.error.map_or(Ok(()), Err)?;
        documents.extend(part.documents);
    }
    Ok(documents)
}

impl<'a> Reader<'a> {
    pub fn new(file: &str, count: &'a AtomicUsize) -> Self {
        let (decoder, said, remarks, part) = Default::default();
        Self { file: file.into(), count, decoder, said, remarks, part }
    }

    pub fn read_all(mut self, chunks: &[Chunk]) -> Part {
        self.part.error = chunks.iter().try_for_each(|chunk| self.read(*chunk)).err();
        self.part
    }

    fn read(&mut self, chunk: Chunk) -> Result<(), InputError> {
        let (file, first) = (self.file.clone(), self.part.warnings.len());
        let mut yaml = Yaml::new(chunk, &file);
        yaml.objects(&mut |item| self.add(item, chunk))?;
        if let Some(InputError { line, message, .. }) = yaml.repeated
            && self.said.insert(&(None, message.clone()), &Weight::Plain).is_some()
        {
            let warning = Warning::new(&file, line, format!("{message}; the last one counts, as with kubectl"));
            self.part.warnings.push(((None, message), warning));
        }
        if !self.remarks.is_empty() {
            let lines = locate::lines(chunk, self.remarks.iter().map(|(_, remark)| remark.path.as_str()));
            for ((topic, remark), line) in self.remarks.drain(..).zip(lines) {
                let warning = Warning::new(&file, line.or(chunk.content_line()), remark.message);
                self.part.warnings.push((topic, warning.weighing(remark.weight)));
            }
            self.part.warnings[first..].sort_by_key(|(_, warning)| warning.line);
        }
        Ok(())
    }

    fn add(&mut self, Item { mut value, path: at, line }: Item, chunk: Chunk) -> Result<(), InputError> {
        let path = |field: &str| format!("{at}.{field}");
        if let Some(items) = nested_items(&mut value) {
            let item = |(index, value)| Item { value, path: path(&format!("items[{index}]")), line };
            return items.into_iter().enumerate().map(item).try_for_each(|item| self.add(item, chunk));
        }
        if self.count.fetch_add(1, Ordering::Relaxed) >= limits::OBJECTS {
            let message = limits::exceeded("objects", format_args!("a file may have {}", limits::OBJECTS));
            return Err(InputError::new(&self.file, None, message));
        }
        let mut remarks = Vec::new();
        let (object, api_version) = self.decoder.decode(value, &mut remarks).map_err(|error| {
            // The schema says how to write the value, which helps more than what the decoder expected.
            let advice = remarks.drain(..).find(|remark| remark.path == error.path);
            let line = locate::lines(chunk, [path(&error.path).as_str()].into_iter())[0].unwrap_or(line);
            InputError::new(&self.file, Some(line), advice.map_or_else(|| error.to_string(), |advice| advice.message))
        })?;
        for remark in remarks {
            let topic = (Some(object.kind()), remark.message.clone());
            if self.said.insert(&topic, &remark.weight).is_some() {
                let (key, meta) = (object.key(), object.meta());
                let star = if meta.name.is_empty() { format!("{}*", meta.generate_name) } else { String::new() };
                let message = format!("{key}{star}: {}", remark.message);
                self.remarks.push((topic, Remark { path: path(&remark.path), message, ..remark }));
            }
        }
        self.part.documents.push(Document { object, api_version, file: self.file.clone(), line });
        Ok(())
    }
}

/// The items of a list that was not handed over one at a time. Go writes an empty list as null.
fn nested_items(value: &mut Value) -> Option<Vec<Value>> {
    match value.get_mut("items")? {
        Value::Array(items) => Some(std::mem::take(items)),
        Value::Null => Some(Vec::new()),
        _ => None,
    }
}
