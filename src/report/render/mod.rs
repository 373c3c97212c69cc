//! Turns a result into text. A result describes itself once, as a [`Document`], and each format lays that out.

mod bands;
pub mod csv;
pub mod html;
pub mod junit;
pub mod markdown;
pub mod plot;
pub mod terminal;

use serde::Serialize;

use self::plot::Plot;
use super::{measure::site_map::SiteMap, story::StoryLine, timeline::Timeline};

/// A result that can be given in every format.
pub trait Report: Serialize {
    /// With `is_full` it has every table; otherwise it aims to fit a screen.
    fn document(&self, is_full: bool) -> Document<'_>;

    /// What its HTML page has.
    fn page(&self) -> Document<'_> {
        self.document(true)
    }

    fn cases(&self) -> Vec<junit::Case>;
}

pub type Document<'a> = Vec<Block<'a>>;

/// All text in a block is plain. Each format escapes it.
pub enum Block<'a> {
    Title {
        name: String,
        verdict: Text,
        detail: String,
    },
    Heading(Text),
    Paragraph(Text),
    List(Vec<String>),
    Command(String),
    /// A heading within a section.
    Label(&'static str),
    /// The text of a RON file.
    Listing(&'a str),
    Footnote(String),
    Story(&'a [StoryLine]),
    Table(Table),
    /// Only a page shows this.
    Plots(Vec<Plot>),
    /// Only a page shows this.
    Timeline(&'a Timeline),
    /// Only a page shows this.
    Site(&'a SiteMap),
    /// A page's [summary], with the column that leads to each row's entry.
    Summary(Table, usize),
    /// The details of this row of the summary. Its stories are those of its timeline.
    Entry(usize, Document<'a>),
}

/// For a page: a table with a row for each entry, which the column named `linked` leads to, and then the entries.
pub fn summary<'a, const N: usize>(
    header: [&str; N],
    linked: &str,
    entries: impl IntoIterator<Item = ([Text; N], Document<'a>)>,
) -> Document<'a> {
    let (rows, entries): (Vec<_>, Vec<_>) = entries.into_iter().unzip();
    let column = header.iter().position(|name| *name == linked).expect("the column is one of the table's");
    let table = (!rows.is_empty()).then(|| Block::Summary(Table::new(header, rows), column));
    table.into_iter().chain(entries.into_iter().enumerate().map(|(row, blocks)| Block::Entry(row, blocks))).collect()
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Tone {
    #[default]
    Plain,
    Good,
    Bad,
    Warning,
    Faint,
}

#[derive(Clone, Debug, Default)]
pub struct Text {
    pub text: String,
    pub tone: Tone,
}

pub struct Table {
    pub header: Vec<String>,
    pub rows: Vec<Vec<Text>>,
}

impl Tone {
    pub fn on(self, text: impl Into<String>) -> Text {
        Text { text: text.into(), tone: self }
    }

    /// A count in this tone, or a faint zero.
    pub fn count(self, value: f64) -> Text {
        (if value == 0.0 { Self::Faint } else { self }).on(value.to_string())
    }
}

impl<T: Into<String>> From<T> for Text {
    fn from(text: T) -> Self {
        Tone::Plain.on(text)
    }
}

impl Block<'_> {
    pub fn heading(text: impl Into<Text>) -> Self {
        Self::Heading(text.into())
    }

    pub fn paragraph(text: impl Into<Text>) -> Self {
        Self::Paragraph(text.into())
    }
}

impl Table {
    pub fn new<const N: usize>(header: [&str; N], rows: impl IntoIterator<Item = [Text; N]>) -> Self {
        Self { header: header.map(String::from).into(), rows: rows.into_iter().map(Vec::from).collect() }
    }

    /// Whether a column has only numbers, which are set flush right.
    fn is_numeric(&self, column: usize) -> bool {
        let is_number = |Text { text, .. }: &Text| {
            let amount = text.split(" ± ").next().and_then(|it| it.split(" (n=").next()).unwrap_or_default();
            let bare = ["%", "Ki", "Mi", "Gi", "Ti"].iter().find_map(|unit| amount.strip_suffix(unit));
            bare.unwrap_or(amount).parse::<f64>().is_ok() || text == ABSENT
        };
        self.rows.iter().all(|row| row.get(column).is_none_or(is_number))
    }

    /// The table under a heading, with at most `most` rows and a note of the rest, or nothing if it is empty.
    pub fn section<'a>(mut self, heading: &str, most: usize) -> Document<'a> {
        let left_out = self.rows.len().saturating_sub(most);
        self.rows.truncate(most);
        if self.rows.is_empty() {
            return Vec::new();
        }
        let note = (left_out > 0).then(|| Block::Paragraph(Tone::Faint.on(format!("And {left_out} more."))));
        [Block::heading(heading), Block::Table(self)].into_iter().chain(note).collect()
    }
}

const ABSENT: &str = "-";

/// A number, or a dash where there is none.
pub fn number(value: Option<f64>) -> Text {
    value.map_or(Tone::Faint.on(ABSENT), |value| value.to_string().into())
}

/// Such as `1 job` or `2 jobs`.
pub fn plural(count: impl std::fmt::Display, noun: &str) -> String {
    let count = count.to_string();
    format!("{count} {noun}{}", if count == "1" { "" } else { "s" })
}

/// The same as [`printable`], for text that keeps its lines and tabs.
fn printable_lines(text: &str) -> String {
    text.lines().map(|line| Vec::from_iter(line.split('\t').map(printable)).join("\t") + "\n").collect()
}

/// Text on one line. Control characters, those that reorder text and those that XML forbids are spelt out.
pub fn printable(text: &str) -> String {
    let is_unsafe = |c: char| {
        c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{fffe}' | '\u{ffff}')
    };
    text.chars().fold(String::with_capacity(text.len()), |mut shown, c| {
        if is_unsafe(c) {
            shown.extend(c.escape_default());
        } else {
            shown.push(c);
        }
        shown
    })
}
