//! Finds the lines of fields by a second pass, so that a document with nothing to report pays nothing for them.

use std::{cell::Cell, fmt};

use serde::de::{DeserializeSeed, Deserializer, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde_saphyr::{DuplicateKeyPolicy, Spanned};

use super::{text::Chunk, yaml};

/// The line of each path, such as `spec.containers[0].name`, or of as much of it as the document has.
pub fn lines<'p>(chunk: Chunk, paths: impl Iterator<Item = &'p str>) -> Vec<Option<usize>> {
    let found: Vec<_> = paths.map(|path| (path, Cell::new(None))).collect();
    let search = Search(found.iter().map(|(path, line)| (*path, line)).collect());
    // A failure only means that some lines stay less exact.
    let _ = yaml::parse(chunk, DuplicateKeyPolicy::PassThrough, search);
    found.iter().map(|(_, line)| line.get().map(|line| chunk.line(line))).collect()
}

/// What is left of each path that leads into a value, and where its line goes.
struct Search<'a>(Vec<(&'a str, &'a Cell<Option<u64>>)>);

impl Search<'_> {
    /// The paths that go through one key or index. A key may itself contain dots.
    fn through(&self, step: &str) -> Self {
        let rests = self.0.iter().filter_map(|&(path, line)| {
            let rest = path.strip_prefix('.').unwrap_or(path).strip_prefix(step)?;
            (rest.is_empty() || rest.starts_with(['.', '['])).then_some((rest, line))
        });
        Self(rests.collect())
    }
}

impl<'de> DeserializeSeed<'de> for Search<'_> {
    type Value = ();
    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        if self.0.iter().all(|(rest, _)| rest.is_empty()) {
            deserializer.deserialize_ignored_any(IgnoredAny).map(drop)
        } else {
            deserializer.deserialize_any(self)
        }
    }
}

impl<'de> Visitor<'de> for Search<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a mapping or a list")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut fields: A) -> Result<(), A::Error> {
        while let Some(key) = fields.next_key::<Spanned<String>>()? {
            let inner = self.through(&key.value);
            inner.0.iter().for_each(|(_, line)| line.set(Some(key.referenced.line())));
            fields.next_value_seed(inner)?;
        }
        Ok(())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<(), A::Error> {
        for at in 0.. {
            let inner = self.through(&format!("[{at}]"));
            let more = if inner.0.iter().any(|(rest, _)| !rest.is_empty()) {
                items.next_element_seed(inner)?
            } else {
                let item = items.next_element::<Spanned<IgnoredAny>>()?;
                item.map(|item| inner.0.iter().for_each(|(_, line)| line.set(Some(item.referenced.line()))))
            };
            if more.is_none() {
                break;
            }
        }
        Ok(())
    }
}
