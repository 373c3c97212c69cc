//! Parses one document as kubectl would, and hands over the items of a list one at a time.

use std::fmt;

use serde::de::{self, DeserializeSeed, Deserializer, MapAccess, SeqAccess, Visitor};
use serde_json::{Map, Value};
use serde_saphyr::{
    DuplicateKeyPolicy, Error, NonFiniteFloatPolicy, Spanned, UserMessageFormatter, budget::BudgetBreach,
};

use super::{limits, text::Chunk};
use crate::input::InputError;

/// Runs a seed over a document, with YAML 1.1's booleans and octal numbers.
pub fn parse<'a, S: DeserializeSeed<'a>>(
    chunk: Chunk<'a>,
    duplicate_keys: DuplicateKeyPolicy,
    seed: S,
) -> Result<S::Value, Box<Error>> {
    // The size of the file bounds everything except nesting and what aliases repeat.
    let (bytes, unlimited) = (chunk.text.len(), usize::MAX);
    let options = serde_saphyr::options! {
        budget: serde_saphyr::budget! {
            max_depth: limits::NESTING,
            max_total_scalar_bytes: limits::alias_bytes(bytes),
            max_recorded_anchor_events: limits::alias_nodes(bytes),
            max_recorded_anchor_bytes: limits::alias_bytes(bytes),
            max_events: unlimited,
            max_nodes: unlimited,
            max_aliases: unlimited,
            max_anchors: unlimited,
            max_merge_keys: unlimited,
            enforce_alias_anchor_ratio: false,
        },
        alias_limits: serde_saphyr::alias_limits! { max_total_replayed_events: limits::alias_nodes(bytes) },
        duplicate_keys: duplicate_keys,
        legacy_octal_numbers: true,
        non_finite_float_policy: NonFiniteFloatPolicy::AsString,
        emit_comments: false,
        with_snippet: false,
    };
    serde_saphyr::with_deserializer_from_str_with_options(chunk.text, options, |yaml| seed.deserialize(yaml))
        .map_err(Box::new)
}

/// A parser's error in the user's terms.
pub fn explain(error: &Error, chunk: Chunk, file: &str) -> InputError {
    let own_line = error.location().map_or(1, |at| at.line());
    let too_deep = || limits::exceeded("nesting", format_args!("values may be {} levels deep", limits::NESTING));
    let message = match (error.budget_breach(), error.original_error()) {
        (Some(BudgetBreach::Depth { .. }), _) => too_deep(),
        (Some(_), _) | (_, Error::AliasReplayLimitExceeded { .. } | Error::AliasReplayStackDepthExceeded { .. }) => {
            let (nodes, bytes) = (limits::alias_nodes(chunk.text.len()), limits::alias_bytes(chunk.text.len()));
            limits::exceeded("alias expansion", format_args!("this document may grow to {nodes} nodes, {bytes} bytes"))
        }
        (_, error) => {
            use serde_saphyr::MessageFormatter;
            let source = chunk.text.lines().nth((own_line as usize).saturating_sub(1)).unwrap_or_default();
            match UserMessageFormatter.format_message(error) {
                message if message.contains("recursion limit") => too_deep(),
                _ if source.contains("{{") => {
                    "this looks like a template; render it first, as `helm template` does".into()
                }
                _ if source.contains('\u{a0}') => "this line has a no-break space, which is not a space to YAML".into(),
                message => message.into_owned(),
            }
        }
    };
    InputError::new(file, Some(chunk.line(own_line)), message)
}

/// An object as it was written.
pub struct Item {
    pub value: Value,
    /// Its place in the document, such as `items[3]`. Empty for the document itself.
    pub path: String,
    /// Its line within the document, if it is an item of a list.
    pub line: Option<u64>,
}

/// Gives each object of a document to a function, which answers whether to go on.
pub struct Objects<'f>(pub &'f mut dyn FnMut(Item) -> bool);

/// The value of `items`, or a document that is a bare list.
struct Items<'f, 'h> {
    objects: &'f mut Objects<'h>,
    path: &'static str,
    /// The fields of the list that came before `items`.
    head: &'f Map<String, Value>,
}

impl Objects<'_> {
    fn give<E: de::Error>(&mut self, item: Item) -> Result<(), E> {
        if self.0(item) { Ok(()) } else { Err(E::custom("stopped")) }
    }
}

impl<'de> DeserializeSeed<'de> for Objects<'_> {
    type Value = ();
    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Objects<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a Kubernetes object, with apiVersion and kind")
    }

    fn visit_unit<E>(self) -> Result<(), E> {
        Ok(())
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, items: A) -> Result<(), A::Error> {
        Items { objects: &mut self, path: "", head: &Map::new() }.visit_seq(items)
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut fields: A) -> Result<(), A::Error> {
        let (mut head, mut is_list) = (Map::new(), false);
        while let Some(key) = fields.next_key::<String>()? {
            if key == "items" {
                is_list = true;
                fields.next_value_seed(Items { objects: &mut self, path: "items", head: &head })?;
            } else {
                head.insert(key, fields.next_value()?);
            }
        }
        if is_list || head.is_empty() {
            return Ok(());
        }
        self.give(Item { value: head.into(), path: String::new(), line: None })
    }
}

impl<'de> DeserializeSeed<'de> for Items<'_, '_> {
    type Value = ();
    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Items<'_, '_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a list of objects")
    }

    fn visit_unit<E>(self) -> Result<(), E> {
        Ok(())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<(), A::Error> {
        // The API server leaves the kind out of each item of a JobList.
        let kind = self.head.get("kind").and_then(|kind| kind.as_str()?.strip_suffix("List"));
        let inherited = kind.filter(|kind| !kind.is_empty()).zip(self.head.get("apiVersion"));
        let mut at = 0;
        while let Some(Spanned { mut value, referenced, .. }) = items.next_element::<Spanned<Value>>()? {
            if let (Some(fields), Some((kind, api_version))) = (value.as_object_mut(), inherited) {
                fields.entry("kind").or_insert_with(|| kind.into());
                fields.entry("apiVersion").or_insert_with(|| api_version.clone());
            }
            self.objects.give(Item { value, path: format!("{}[{at}]", self.path), line: Some(referenced.line()) })?;
            at += 1;
        }
        Ok(())
    }
}
