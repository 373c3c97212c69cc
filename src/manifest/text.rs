//! Cuts a file's text into documents, as kubectl does before it parses any of them.

use std::borrow::Cow;

use serde::de::IgnoredAny;

/// The text of one document.
#[derive(Clone, Copy)]
pub struct Chunk<'a> {
    pub text: &'a str,
    /// The line of the file on which `text` begins.
    pub first_line: usize,
}

impl Chunk<'_> {
    /// The line of the file for one of this document's own, which count from 1.
    pub fn line(self, own: usize) -> usize {
        self.first_line + own.saturating_sub(1)
    }

    /// The first line that is not blank, a comment or a marker. An empty document has none.
    pub fn content_line(self) -> Option<usize> {
        let is_content = |line: &str| {
            let line = after_separator(line).unwrap_or(line);
            !is_blank(line) && !line.starts_with('%') && line.trim_end() != "..."
        };
        self.text.lines().position(is_content).map(|at| self.first_line + at)
    }
}

fn is_blank(line: &str) -> bool {
    matches!(line.trim_start().as_bytes().first(), None | Some(b'#'))
}

fn indentation(line: &str) -> usize {
    line.bytes().take_while(|byte| matches!(byte, b' ' | b'\t')).count()
}

fn after_separator(line: &str) -> Option<&str> {
    line.strip_prefix("---").filter(|rest| rest.chars().next().is_none_or(char::is_whitespace))
}

/// Removes the indentation that all lines share, as those of a manifest inside a scenario do.
pub fn dedent(text: &str) -> Cow<'_, str> {
    match text.lines().filter(|line| !is_blank(line)).map(indentation).min() {
        None | Some(0) => text.into(),
        Some(common) => text.split_inclusive('\n').map(|line| &line[indentation(line).min(common)..]).collect(),
    }
}

/// The documents that are not empty: those between `---` lines, and JSON values that follow one another.
pub fn split(text: &str, first_line: usize) -> Vec<Chunk<'_>> {
    let mut cuts = json_ends(text).unwrap_or_else(|| separators(text));
    cuts.push(text.len());
    let (mut start, mut first_line) = (0, first_line);
    let chunks = cuts.into_iter().map(|end| {
        let chunk = Chunk { text: &text[start..end], first_line };
        (start, first_line) = (end, first_line + chunk.text.bytes().filter(|byte| *byte == b'\n').count());
        chunk
    });
    chunks.filter(|chunk| chunk.content_line().is_some()).collect()
}

/// Where to cut. A marker that stands alone is cut out, so that the document after it may begin as a file does.
fn separators(text: &str) -> Vec<usize> {
    let starts = text.match_indices("\n---").map(|(at, _)| at + 1);
    let around = |start: usize| {
        let line = text[start..].split_inclusive('\n').next()?;
        Some([start, if is_blank(after_separator(line)?) { start + line.len() } else { start }])
    };
    [0].into_iter().chain(starts).filter_map(around).flatten().collect()
}

/// Where each value ends, if the whole text is JSON.
fn json_ends(text: &str) -> Option<Vec<usize>> {
    let mut values = serde_json::Deserializer::from_str(text).into_iter::<IgnoredAny>();
    let mut ends = Vec::new();
    while let Some(value) = values.next() {
        value.ok()?;
        ends.push(values.byte_offset());
    }
    Some(ends)
}
