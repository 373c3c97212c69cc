//! Builds JSON values from a YAML parser's events as kubectl does, and hands over the items of a list one at a time.

use granit_parser::{ErrorKind, Event, Parser, ScalarStyle, ScanError, StrInput};
use rustc_hash::{FxHashMap, FxHashSet};
use serde_json::{Map, Value};

use super::{limits, scalar, text::Chunk};
use crate::input::InputError;

/// An object as it was written.
pub struct Item {
    pub value: Value,
    /// Its place in the document, such as `items[3]`. Empty for the document itself.
    pub path: String,
    pub line: usize,
}

/// Takes each object, and stops the reading if it fails.
type Receiver<'r> = dyn FnMut(Item) -> Result<(), InputError> + 'r;

pub struct Yaml<'a> {
    chunk: Chunk<'a>,
    file: &'a str,
    events: Parser<'a, StrInput<'a>>,
    /// The line of the last event.
    line: usize,
    anchors: FxHashMap<usize, (Value, Size)>,
    /// What anchors and aliases have copied. The size of the file bounds the rest.
    copied: Size,
    /// The first key that a mapping has twice.
    pub repeated: Option<InputError>,
}

#[derive(Clone, Copy, Default)]
struct Size {
    nodes: usize,
    bytes: usize,
    depth: usize,
}

impl Size {
    fn of(value: &Value) -> Self {
        let with = |sum: Self, (key, inner): (&str, &Value)| {
            let inner = Self::of(inner);
            let bytes = sum.bytes + key.len() + inner.bytes;
            Self { nodes: sum.nodes + inner.nodes, bytes, depth: sum.depth.max(inner.depth + 1) }
        };
        let own = Self { nodes: 1, bytes: value.as_str().map_or(0, str::len), depth: 0 };
        match value {
            Value::Array(items) => items.iter().map(|item| ("", item)).fold(own, with),
            Value::Object(fields) => fields.iter().map(|(key, field)| (key.as_str(), field)).fold(own, with),
            _ => own,
        }
    }
}

/// A mapping that is being read.
#[derive(Default)]
struct Mapping {
    fields: Map<String, Value>,
    /// The keys that came from `<<`, which may be given again.
    merged: FxHashSet<String>,
}

fn too_deep() -> String {
    limits::exceeded("nesting", format_args!("values may be {} levels deep", limits::NESTING))
}

impl<'a> Yaml<'a> {
    pub fn new(chunk: Chunk<'a>, file: &'a str) -> Self {
        let (events, line) = (Parser::new_from_str(chunk.text), chunk.first_line);
        Self { chunk, file, events, line, anchors: FxHashMap::default(), copied: Size::default(), repeated: None }
    }

    /// The value of each document.
    pub fn values(&mut self) -> Result<Vec<Item>, InputError> {
        let mut values = Vec::new();
        while let Some(first) = self.document()? {
            let line = self.line;
            values.push(Item { value: self.value(first, 0)?, path: String::new(), line });
        }
        Ok(values)
    }

    /// Gives each document to a function or, if it is a list, each of its items.
    pub fn objects(&mut self, receive: &mut Receiver) -> Result<(), InputError> {
        while let Some(first) = self.document()? {
            match first {
                Event::SequenceStart { .. } => self.items("", &Map::new(), receive)?,
                Event::MappingStart { .. } => self.object_or_list(receive)?,
                first => {
                    if !self.value(first, 0)?.is_null() {
                        return Err(self.error("expected a Kubernetes object, with apiVersion and kind"));
                    }
                }
            }
        }
        Ok(())
    }

    fn object_or_list(&mut self, receive: &mut Receiver) -> Result<(), InputError> {
        let (line, mut head, mut is_list) = (self.line, Mapping::default(), false);
        while let Some(key) = self.element()? {
            let is_items = key.scalar().is_some_and(|(key, _)| key == "items");
            if is_items && matches!(self.events.peek(), Some(Ok((Event::SequenceStart { anchor_id: 0, .. }, _)))) {
                is_list = true;
                self.next()?;
                self.items("items", &head.fields, receive)?;
            } else {
                self.entry(&mut head, key, 1)?;
            }
        }
        if is_list || head.fields.is_empty() {
            return Ok(());
        }
        receive(Item { value: head.fields.into(), path: String::new(), line })
    }

    /// `head` has the fields of the list that came before its items.
    fn items(&mut self, path: &str, head: &Map<String, Value>, receive: &mut Receiver) -> Result<(), InputError> {
        // The API server leaves the kind out of each item of a JobList.
        let kind = head.get("kind").and_then(|kind| kind.as_str()?.strip_suffix("List"));
        let inherited = kind.filter(|kind| !kind.is_empty()).zip(head.get("apiVersion"));
        let mut at = 0;
        while let Some(first) = self.element()? {
            let (line, mut value) = (self.line, self.value(first, if path.is_empty() { 1 } else { 2 })?);
            if let (Some(fields), Some((kind, api_version))) = (value.as_object_mut(), inherited) {
                fields.entry("kind").or_insert_with(|| kind.into());
                fields.entry("apiVersion").or_insert_with(|| api_version.clone());
            }
            receive(Item { value, path: format!("{path}[{at}]"), line })?;
            at += 1;
        }
        Ok(())
    }

    /// The first event of the next document's value.
    fn document(&mut self) -> Result<Option<Event<'a>>, InputError> {
        loop {
            match self.next()? {
                None => return Ok(None),
                Some(Event::DocumentStart { .. }) => return self.next(),
                Some(_) => {}
            }
        }
    }

    fn next(&mut self) -> Result<Option<Event<'a>>, InputError> {
        let Some(parsed) = self.events.next() else { return Ok(None) };
        let (event, span) = parsed.map_err(|error| self.explain(&error))?;
        self.line = self.chunk.line(span.start.line());
        Ok(Some(event))
    }

    /// The first event of a collection's next item or key.
    fn element(&mut self) -> Result<Option<Event<'a>>, InputError> {
        Ok(self.next()?.filter(Event::is_node))
    }

    /// The value that begins with this event, inside so many collections.
    fn value(&mut self, first: Event, depth: usize) -> Result<Value, InputError> {
        let value = match &first {
            Event::Scalar { value, style, tag, .. } => {
                scalar::resolve(value, *style, tag.as_deref()).map_err(|message| self.error(message))?
            }
            Event::Alias { anchor_id, .. } => return self.alias(*anchor_id, depth),
            _ if depth == limits::NESTING => return Err(self.error(too_deep())),
            Event::SequenceStart { .. } => {
                let mut items = Vec::new();
                while let Some(first) = self.element()? {
                    items.push(self.value(first, depth + 1)?);
                }
                items.into()
            }
            _ => {
                let mut mapping = Mapping::default();
                while let Some(key) = self.element()? {
                    self.entry(&mut mapping, key, depth + 1)?;
                }
                mapping.fields.into()
            }
        };
        if let Some(anchor) = first.anchor_id() {
            let size = Size::of(&value);
            self.copy(size)?;
            self.anchors.insert(anchor, (value.clone(), size));
        }
        Ok(value)
    }

    fn entry(&mut self, mapping: &mut Mapping, key: Event, depth: usize) -> Result<(), InputError> {
        let (line, is_merge) = (self.line, matches!(key.scalar(), Some(("<<", ScalarStyle::Plain { .. }))));
        let key = scalar::key(self.value(key, depth)?).map_err(|message| self.error(message))?;
        let value = self.element()?.map_or(Ok(Value::Null), |first| self.value(first, depth))?;
        if is_merge {
            return self.merge(mapping, value);
        }
        if !mapping.merged.remove(&key) && mapping.fields.contains_key(&key) && self.repeated.is_none() {
            self.repeated = Some(InputError::new(self.file, Some(line), format!("the key {key:?} is given twice")));
        }
        mapping.fields.insert(key, value);
        Ok(())
    }

    /// Against YAML's own rule, kubectl lets a merge replace the keys above it. Of several mappings the first wins.
    fn merge(&self, mapping: &mut Mapping, value: Value) -> Result<(), InputError> {
        let sources = if let Value::Array(sources) = value { sources } else { vec![value] };
        for source in sources.into_iter().rev() {
            let Value::Object(fields) = source else {
                return Err(self.error("`<<` takes a mapping, or a list of them"));
            };
            mapping.merged.extend(fields.keys().cloned());
            mapping.fields.extend(fields);
        }
        Ok(())
    }

    fn alias(&mut self, anchor: usize, depth: usize) -> Result<Value, InputError> {
        let &(_, size) = self.anchors.get(&anchor).ok_or_else(|| self.error("this alias is inside its own anchor"))?;
        if depth + size.depth > limits::NESTING {
            return Err(self.error(too_deep()));
        }
        self.copy(size)?;
        Ok(self.anchors[&anchor].0.clone())
    }

    fn copy(&mut self, size: Size) -> Result<(), InputError> {
        self.copied.nodes += size.nodes;
        self.copied.bytes += size.bytes;
        let (nodes, bytes) = (limits::alias_nodes(self.chunk.text.len()), limits::alias_bytes(self.chunk.text.len()));
        if self.copied.nodes <= nodes && self.copied.bytes <= bytes {
            return Ok(());
        }
        let detail = format_args!("this document may grow to {nodes} nodes, {bytes} bytes");
        Err(self.error(limits::exceeded("alias expansion", detail)))
    }

    fn error(&self, message: impl Into<String>) -> InputError {
        self.error_on(self.line, message.into())
    }

    fn explain(&self, error: &ScanError) -> InputError {
        let message = if matches!(error.kind(), ErrorKind::RecursionLimitExceeded) { too_deep() } else { error.info() };
        self.error_on(self.chunk.line(error.marker().line()), message)
    }

    /// Where the line shows a likelier cause than the parser can know, that is given instead.
    fn error_on(&self, line: usize, message: String) -> InputError {
        let source = self.chunk.text.lines().nth(line - self.chunk.first_line).unwrap_or_default();
        let message = match message {
            message if message.starts_with(limits::OVER) => message,
            _ if source.contains("{{") => "this looks like a template; render it first, as `helm template` does".into(),
            _ if source.contains('\u{a0}') => "this line has a no-break space, which is not a space to YAML".into(),
            message => message,
        };
        InputError::new(self.file, Some(line), message)
    }
}
