//! Warnings, gaps and waiting jobs, as every format shows them.

use std::collections::BTreeSet;

use super::render::{Block, Document, Tone, plural};
use crate::play::{Caveats, Gap};

/// Without `--full`, a list ends after this many lines.
const MOST_LINES: usize = 10;
/// Even with it, no more waiting jobs than this are listed.
const MOST_WAITING: usize = 200;

fn section<'a>(heading: &str, mut lines: Vec<String>, is_full: bool) -> Document<'a> {
    let left_out = if is_full { 0 } else { lines.len().saturating_sub(MOST_LINES) };
    lines.truncate(lines.len() - left_out);
    lines.extend((left_out > 0).then(|| format!("And {left_out} more, which --full shows.")));
    if lines.is_empty() { Vec::new() } else { vec![Block::Heading(Tone::Warning.on(heading)), Block::List(lines)] }
}

fn names<'a>(gaps: impl Iterator<Item = &'a Gap>) -> Vec<&'a str> {
    BTreeSet::from_iter(gaps.map(|gap| gap.name.as_str())).into_iter().collect()
}

impl Caveats {
    /// What the line with the verdict adds to it.
    pub fn summary(&self, accepted: usize) -> String {
        let waived = names(self.gaps.iter().filter(|gap| gap.waived)).len();
        let counts = [(accepted, "accepted finding"), (waived, "waiver")];
        let with = Vec::from_iter(counts.iter().filter(|it| it.0 > 0).map(|(count, noun)| plural(count, noun)));
        let mut summary = if with.is_empty() { String::new() } else { format!(", with {}", with.join(" and ")) };
        let waiting = BTreeSet::from_iter(self.waiting.iter().map(|it| &it.object)).len();
        summary.extend((waiting > 0).then(|| format!("; {} never started", plural(waiting, "job"))));
        summary
    }

    /// The first reason why a run in which nothing broke is not a pass.
    pub fn reason(&self) -> Option<&str> {
        self.open_gaps().next().map(|gap| gap.message.as_str())
    }

    pub fn document<'a>(&self, is_full: bool) -> Document<'a> {
        let lines = |waived| self.gaps.iter().filter(|it| it.waived == waived).map(|it| it.message.clone()).collect();
        let mut document = section("Not modelled or not tested", lines(false), is_full);
        let open = names(self.open_gaps());
        if !open.is_empty() {
            let shown = &open[..if is_full { open.len() } else { open.len().min(MOST_LINES) }];
            let advice = format!("If the answer does not depend on that, add to the scenario: waive: {shown:?}");
            document.push(Block::paragraph(advice));
        }
        document.extend(section("Waived", lines(true), is_full));
        let waiting = self.waiting.iter().take(MOST_WAITING).map(|it| format!("{}: {}", it.object, it.message));
        let rest =
            self.waiting.len().checked_sub(MOST_WAITING + 1).map(|rest| format!("And {} more in the JSON.", rest + 1));
        document.extend(section("Never started", waiting.chain(rest).collect(), is_full));
        let others = self.warnings.iter().filter(|message| self.gaps.iter().all(|gap| gap.message != **message));
        document.extend(section("Warnings", others.cloned().collect(), is_full));
        document
    }

    /// The warnings and gaps of several results, each once.
    pub fn union<'a>(all: impl IntoIterator<Item = &'a Self>) -> Self {
        let (mut union, mut seen) = (Self::default(), BTreeSet::new());
        for caveats in all {
            union.gaps.extend(caveats.gaps.iter().filter(|gap| !seen.contains(&gap.message)).cloned());
            union.warnings.extend(caveats.warnings.iter().filter(|message| seen.insert(*message)).cloned());
        }
        union
    }

    /// The same for results of one scenario, whose waiting jobs can be listed together.
    pub fn union_with_waiting<'a>(all: impl Iterator<Item = &'a Self> + Clone) -> Self {
        let waiting = BTreeSet::from_iter(all.clone().flat_map(|caveats| &caveats.waiting));
        Self { waiting: waiting.into_iter().cloned().collect(), ..Self::union(all) }
    }
}
