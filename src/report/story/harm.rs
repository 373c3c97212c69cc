//! Which write of a story does the harm. A finding that no write can be blamed for, such as a missed wake-up, has none.

use super::{LineKind, StoryLine, TracedStep};
use crate::{
    events::{Exchange, Fact},
    judge::Violation,
    report::diff,
};

/// The grounds for blaming a write, the weakest first.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Blame {
    /// The schedule made it late or made it fail.
    Departure,
    /// It set the field that the finding says is wrong.
    Field,
    /// The finding's message tells of such a request, as the one that broke a rule or that keeps being denied.
    Quoted,
}

fn blame(entry: &TracedStep, exchange: &Exchange, violation: &Violation) -> Option<Blame> {
    let is_quoted = violation.message.contains(&format!("\"{}\"", exchange.request));
    if is_quoted && (entry.step.id == violation.step || exchange.error().is_some_and(|error| error.is_denial())) {
        return Some(Blame::Quoted);
    }
    let change = exchange.before.as_ref().zip(exchange.after.as_ref()).filter(|_| exchange.key == violation.object);
    let mut fields = change.into_iter().flat_map(|(before, after)| diff::between(before, after));
    if fields.any(|field| violation.message.split(' ').any(|word| word == field.path)) {
        return Some(Blame::Field);
    }
    (entry.was_held || entry.step.fault.is_some()).then_some(Blame::Departure)
}

/// Marks the last of the lines with the strongest grounds.
pub fn mark(story: &mut [StoryLine], trace: &[TracedStep], violation: &Violation) {
    let requests = story.iter_mut().filter(|line| !matches!(line.kind, LineKind::Delay | LineKind::Local));
    let blamed = requests.filter_map(|line| {
        let entry = trace.get(line.step as usize - 1)?;
        let exchange = entry.facts.iter().find_map(Fact::exchange).filter(|it| it.request.is_write())?;
        Some((blame(entry, exchange, violation)?, line))
    });
    blamed.max_by(|(a, _), (b, _)| a.cmp(b)).into_iter().for_each(|(_, line)| line.harm = true);
}
