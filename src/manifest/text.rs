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
    pub fn line(self, own: u64) -> usize {
        self.first_line + (own as usize).saturating_sub(1)
    }

    /// The first line that is not blank, a comment or a marker. An empty document has none.
    pub fn content_line(self) -> Option<usize> {
        let is_content = |line: &str| {
            let line = after_separator(line).unwrap_or(line);
            !is_blank(line) && !line.starts_with('%') && line.trim_end() != "..."
        };
        self.text.lines().position(is_content).map(|at| self.first_line + at)
    }

    /// The text of the top-level `spec`, and the document with comments in its place. It is given only where
    /// that text means the same in any document: in a block mapping with no anchors.
    pub fn without_spec(&self) -> Option<(&str, String)> {
        let start = self.text.find("\nspec:")? + 1;
        let (head, rest) = self.text.split_at(start);
        let mut lines = rest.split_inclusive('\n');
        let first = lines.next()?.len();
        let inner = lines.take_while(|line| line.starts_with(' ') || is_blank(line));
        let (spec, tail) = rest.split_at(first + inner.map(str::len).sum::<usize>());
        let is_key = |line: &str| line.starts_with(|first: char| first.is_ascii_alphabetic());
        let is_block = head.lines().find(|line| !is_blank(line) && line.trim_end() != "---").is_some_and(is_key);
        let is_plain =
            is_block && !self.text.contains('&') && !tail.contains("spec") && (tail.is_empty() || is_key(tail));
        is_plain.then(|| (spec, [head, &"#\n".repeat(spec.lines().count()), tail].concat()))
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

/// Removes carriage returns, byte order marks and the indentation that all lines share. Lines keep their numbers.
pub fn normalise(text: &str) -> Cow<'_, str> {
    let mut text = Cow::from(text.trim_start_matches('\u{feff}'));
    // Files joined with `cat` have a byte order mark wherever one of them began.
    for (from, to) in [("\r\n", "\n"), ("\r", "\n"), ("\n\u{feff}", "\n")] {
        if text.contains(from) {
            text = text.replace(from, to).into();
        }
    }
    match text.lines().filter(|line| !is_blank(line)).map(indentation).min() {
        None | Some(0) => text,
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

fn separators(text: &str) -> Vec<usize> {
    let starts = text.match_indices("\n---").map(|(at, _)| at + 1);
    starts.filter(|&at| after_separator(&text[at..]).is_some()).collect()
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
