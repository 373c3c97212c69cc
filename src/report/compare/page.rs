//! The page of one comparison or of several: a summary, failures first, and its entries.

use super::{Comparison, Side};
use crate::report::render::{Block, Document, Report, Text, Tone, plural, summary};

impl Side {
    fn fails(&self) -> bool {
        self.violations.iter().any(|it| it.standing(&self.subject.expected).tone == Tone::Bad)
    }

    /// A row and an entry for each of its findings.
    fn findings(&self) -> impl Iterator<Item = ([Text; 3], Document<'_>)> {
        self.violations.iter().map(|found| {
            let mut entry = found.document();
            entry.insert(1, Block::Paragraph(Tone::Faint.on(format!("With {}.", self.label))));
            (
                [
                    found.standing(&self.subject.expected),
                    (&found.invariant).into(),
                    format!("broken with {}", self.label).into(),
                ],
                entry,
            )
        })
    }
}

/// What comes before the first heading, and each heading with what follows it.
fn sections(document: Document) -> (Document, Vec<Document>) {
    let (mut lead, mut sections) = (Vec::new(), Vec::<Document>::new());
    for block in document {
        sections.extend(matches!(block, Block::Heading(_)).then(Vec::new));
        sections.last_mut().unwrap_or(&mut lead).push(block);
    }
    (lead, sections)
}

impl Comparison {
    fn findings(&self) -> Vec<([Text; 3], Document<'_>)> {
        let mut findings = Vec::from_iter(self.after.findings().chain(self.before.findings()));
        findings.sort_by_key(|([standing, ..], _)| standing.tone != Tone::Bad);
        findings
    }

    pub(super) fn summarised(&self) -> Document<'_> {
        let (mut page, sections) = sections(self.document(true));
        let entries = sections.into_iter().filter_map(|section| {
            let (heading, extent) = match &section[..] {
                [Block::Heading(heading), Block::Table(table), ..] => {
                    (heading.clone(), plural(table.rows.len(), "row"))
                }
                [Block::Heading(heading), Block::List(items), ..] => (heading.clone(), plural(items.len(), "item")),
                _ => return None,
            };
            Some(([Text::default(), heading, extent.into()], section))
        });
        page.extend(summary(["", "subject", "what"], "subject", self.findings().into_iter().chain(entries)));
        page
    }
}

/// What fails only on the second side comes first, since that is what a change broke.
pub fn of_several(comparisons: &[Comparison]) -> Document<'_> {
    let mut ordered = Vec::from_iter(comparisons);
    ordered.sort_by_key(|it| (!it.after.fails(), it.before.fails(), it.outcomes.is_empty(), it.count() == 0));
    let differing = comparisons.iter().filter(|it| it.count() > 0).count();
    let verdict = if differing == 0 { Tone::Good } else { Tone::Warning }.on(format!("{differing} with differences"));
    let title = Block::Title {
        name: plural(comparisons.len(), "scenario"),
        verdict,
        detail: "Each compared with its namesake".into(),
    };
    let entries = ordered.into_iter().map(|it| {
        let [before, after] = [&it.before, &it.after]
            .map(|side| if side.fails() { Tone::Bad } else { Tone::Plain }.on(side.verdict.to_string()));
        let mut entry = it.document(true);
        entry.extend(it.findings().into_iter().flat_map(|(_, finding)| finding));
        ([(&it.after.subject.scenario).into(), before, after, Tone::Warning.count(it.count() as f64)], entry)
    });
    [title].into_iter().chain(summary(["scenario", "before", "after", "differences"], "scenario", entries)).collect()
}
