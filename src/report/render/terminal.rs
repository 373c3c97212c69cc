//! A document as terminal text.

use anstyle::{AnsiColor, Style};
use itertools::Itertools;
use tabled::{
    builder::Builder,
    settings::{self, Alignment, Width, object::Columns, peaker::Priority, width::Wrap},
};

use super::{Block, Table, Text, Tone, printable, printable_lines};
use crate::report::story::{LineKind, StoryLine};

/// The default is plain text of any width, as for a pipe.
#[derive(Clone, Copy, Default)]
pub struct Terminal {
    pub width: Option<usize>,
    pub has_colour: bool,
}

/// A story's text goes under its actor when less than this is left beside it.
const NARROWEST_TEXT: usize = 30;

impl Terminal {
    pub fn render(self, document: &[Block]) -> String {
        let text: String = document.iter().map(|block| self.block(block)).collect();
        text.trim_start_matches('\n').into()
    }

    fn block(self, block: &Block) -> String {
        match block {
            Block::Title { name, verdict, detail } => {
                let title = format!("{}: {}", self.bold(&name.into()), self.bold(verdict));
                format!("\n{}{}", self.wrapped("", &title), self.wrapped("", &self.paint(&Tone::Faint.on(detail))))
            }
            Block::Heading(text) => format!("\n{}", self.wrapped("", &self.bold(text))),
            Block::Paragraph(text) => self.wrapped("", &self.paint(text)),
            Block::List(items) => items.iter().map(|item| self.wrapped("  - ", &printable(item))).collect(),
            Block::Command(command) => format!("  {}\n", printable(command)),
            Block::Label(label) => self.wrapped("", &self.bold(&(*label).into())),
            Block::Listing(text) => printable_lines(text),
            Block::Footnote(text) => format!("\n{}", self.wrapped("", &self.paint(&Tone::Faint.on(text)))),
            Block::Story(lines) => self.story(lines),
            Block::Table(table) => self.table(table),
            Block::Plots(_) | Block::Site(_) | Block::Timeline(_) | Block::Summary(..) | Block::Entry(..) => {
                String::new()
            }
        }
    }

    fn styled(self, text: &Text, base: Style) -> String {
        let style = match text.tone {
            Tone::Plain => base,
            Tone::Good => base.fg_color(Some(AnsiColor::Green.into())),
            Tone::Bad => base.fg_color(Some(AnsiColor::Red.into())),
            Tone::Warning => base.fg_color(Some(AnsiColor::Yellow.into())),
            Tone::Faint => base.dimmed(),
        };
        let text = printable(&text.text);
        if self.has_colour { format!("{style}{text}{style:#}") } else { text }
    }

    fn paint(self, text: &Text) -> String {
        self.styled(text, Style::new())
    }

    fn bold(self, text: &Text) -> String {
        self.styled(text, Style::new().bold())
    }

    /// Lines that begin with `lead` and then hang under its end.
    fn wrapped(self, lead: &str, text: &str) -> String {
        let indent = lead.chars().count();
        let room = self.width.map(|width| width.saturating_sub(indent).max(1));
        let text = room.map_or(text.into(), |room| Wrap::wrap(text, room, true));
        let leads = [lead.to_owned()].into_iter().chain(std::iter::repeat(" ".repeat(indent)));
        leads.zip(text.lines()).map(|(lead, line)| format!("{lead}{}\n", line.trim())).collect()
    }

    fn story(self, lines: &[StoryLine]) -> String {
        let actors = lines.iter().map(|line| line.actor.chars().count()).max().unwrap_or(0);
        let row = |(line, number): (&StoryLine, u32)| {
            let lead = format!("  {number:>2}. {:>8.3}s  {:actors$}  ", line.at, printable(&line.actor));
            let text = self.paint(&tone(line.kind).on(&line.text));
            if self.width.is_some_and(|width| width < lead.len() + NARROWEST_TEXT) {
                return format!("{}\n{}", lead.trim_end(), self.wrapped("      ", &text));
            }
            self.wrapped(&lead, &text)
        };
        lines.iter().zip(1..).map(row).collect()
    }

    fn table(self, table: &Table) -> String {
        table.bands(self.width.unwrap_or(usize::MAX)).iter().map(|columns| self.band(table, columns)).collect()
    }

    fn band(self, table: &Table, columns: &[usize]) -> String {
        let mut builder = Builder::default();
        builder.push_record(columns.iter().map(|column| self.bold(&(&table.header[*column]).into())));
        for row in &table.rows {
            builder.push_record(columns.iter().filter_map(|column| row.get(*column)).map(|cell| self.paint(cell)));
        }
        let mut drawn = builder.build();
        drawn.with(
            settings::Style::sharp()
                .remove_vertical()
                .remove_horizontals()
                .horizontals([(1, settings::style::HorizontalLine::new('─').left('├').right('┤'))]),
        );
        for place in columns.iter().positions(|column| table.is_numeric(*column)) {
            drawn.modify(Columns::one(place), Alignment::right());
        }
        if let Some(width) = self.width {
            drawn.with(Width::wrap(width).priority(Priority::max(true)).keep_words(true));
        }
        format!("{drawn}\n")
    }
}

pub(super) fn tone(kind: LineKind) -> Tone {
    match kind {
        LineKind::Write | LineKind::Local => Tone::Plain,
        LineKind::Refused | LineKind::Fault => Tone::Bad,
        LineKind::Empty | LineKind::Delay => Tone::Warning,
    }
}
