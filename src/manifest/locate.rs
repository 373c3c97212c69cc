//! Finds the lines of fields by a second pass, so that a document with nothing to report pays nothing for them.

use std::cell::Cell;

use granit_parser::{Event, Parser};

use super::text::Chunk;

/// The line of each path, such as `spec.containers[0].name`, or of as much of it as the document has.
pub fn lines<'p>(chunk: Chunk, paths: impl Iterator<Item = &'p str>) -> Vec<Option<usize>> {
    let found: Vec<_> = paths.map(|path| (path, Cell::new(None))).collect();
    let search = PathFinder(found.iter().map(|(path, line)| (*path, line)).collect());
    // A failure only means that some lines stay less exact.
    let events = Parser::new_from_str(chunk.text).map_while(Result::ok);
    let mut events = events.map(|(event, span)| (event, chunk.line(span.start.line())));
    if let Some((first, _)) = events.find(|(event, _)| event.is_node()) {
        search.walk(&first, &mut events);
    }
    found.iter().map(|(_, line)| line.get()).collect()
}

/// What is left of each path that leads into a value, and where its line goes.
struct PathFinder<'a>(Vec<(&'a str, &'a Cell<Option<usize>>)>);

impl PathFinder<'_> {
    /// The paths that go through one key or index, which is on this line. A key may itself contain dots.
    fn through(&self, step: &str, line: usize) -> Self {
        let rests = self.0.iter().filter_map(|&(path, found)| {
            let rest = path.strip_prefix('.').unwrap_or(path).strip_prefix(step)?;
            (rest.is_empty() || rest.starts_with(['.', '['])).then_some((rest, found))
        });
        Self(rests.inspect(|(_, found)| found.set(Some(line))).collect())
    }

    /// Passes over the value that begins with `first`.
    fn walk<'e>(&self, first: &Event, events: &mut impl Iterator<Item = (Event<'e>, usize)>) {
        let is_mapping = match first {
            Event::MappingStart { .. } => true,
            Event::SequenceStart { .. } => false,
            _ => return,
        };
        for at in 0.. {
            let Some((element, line)) = events.next().filter(|(event, _)| event.is_node()) else { return };
            if !is_mapping {
                self.through(&format!("[{at}]"), line).walk(&element, events);
            } else if let (Some((key, _)), Some((value, _))) = (element.scalar(), events.next()) {
                self.through(key, line).walk(&value, events);
            }
        }
    }
}
