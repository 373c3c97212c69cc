//! The trace: a header line, and then every action as one line of JSON.

use std::io::{self, Write};

use serde::{Deserialize, Serialize};

use super::{
    diff::{self, Difference},
    run::Subject,
};
use crate::{
    api::Object,
    apiserver::Body,
    events::{Action, Effect, Exchange, Fact, Fault, Next, Stale, What},
    play::{Observation, Watcher},
    scenario::format::is_default,
};

#[derive(Debug, Serialize, Deserialize)]
pub struct Record {
    pub step: u32,
    /// The step that made this one possible, or 0.
    pub cause: u32,
    /// Simulated seconds from the start.
    pub at: f64,
    pub actor: String,
    /// Such as `reconcile`, `patch` or `patch-reply`.
    pub action: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub object: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub held: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub fault: Option<Fault>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub requests: Vec<Sent>,
    /// Events, and processes that started or stopped.
    #[serde(default, skip_serializing_if = "is_default")]
    pub notes: Vec<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub returned: Option<Returned>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum TracedEffect {
    Read,
    Created,
    Changed,
    Removed,
    Empty,
    Accepted,
    Refused,
}

/// A request and what came of it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Sent {
    pub verb: String,
    pub object: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub subresource: String,
    pub outcome: TracedEffect,
    /// The status code and message of a refusal.
    #[serde(default, skip_serializing_if = "is_default")]
    pub error: Option<String>,
    /// What it changed or, if it was refused, would have.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub diff: Vec<Difference>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub stale: Vec<StaleRead>,
    /// The mutating webhooks that changed it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub rewritten_by: Vec<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub throttled_seconds: f64,
    /// The sender got an error whatever the outcome.
    #[serde(default, skip_serializing_if = "is_default")]
    pub reply_lost: bool,
}

/// How the stored object (`after`) differed from the copy that a controller had (`before`).
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct StaleRead {
    pub object: String,
    pub was_seen: bool,
    pub is_stored: bool,
    pub diff: Vec<Difference>,
}

/// The end of a reconcile.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Returned {
    pub object: String,
    pub result: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub stale: Vec<StaleRead>,
}

/// The object as a request would have left it, before webhooks.
fn intended(exchange: &Exchange) -> Option<Object> {
    match &exchange.request.body {
        Body::Create(object) | Body::Update { sent: object, .. } | Body::LockedPatch(object) => Some(object.clone()),
        Body::Edit(edit) => exchange.before.clone().map(|mut object| {
            (edit.apply)(&mut object);
            object
        }),
        Body::Get | Body::MergePatch(_) | Body::JsonPatch(_) | Body::Delete(_) => None,
    }
}

impl Sent {
    pub fn new(exchange: &Exchange) -> Self {
        let (outcome, after) = match exchange.outcome {
            Effect::Read => (TracedEffect::Read, None),
            Effect::Stored if exchange.before.is_none() && exchange.request.verb() == "create" => {
                (TracedEffect::Created, exchange.after.clone())
            }
            Effect::Stored => (TracedEffect::Changed, exchange.after.clone()),
            Effect::Removed => (TracedEffect::Removed, None),
            Effect::Unknown => (TracedEffect::Accepted, None),
            Effect::Empty => (TracedEffect::Empty, None),
            Effect::Refused(_) => (TracedEffect::Refused, intended(exchange)),
        };
        // A conflict says little against the stored object, whose newer fields the sender never meant to touch.
        let (stale, workings) = (exchange.stale().unwrap_or_default(), exchange.workings.as_ref());
        let copy = stale.iter().find(|it| it.key == exchange.key && outcome == TracedEffect::Refused);
        let is_whole = matches!(exchange.request.body, Body::Update { .. } | Body::LockedPatch(_));
        let before = copy.filter(|_| is_whole).and_then(|it| it.seen.as_ref()).or(exchange.before.as_ref());
        let diff = after.map(|after| match before {
            Some(before) => diff::between(before, &after),
            None => diff::of_new(&after),
        });
        Self {
            verb: exchange.request.verb().into(),
            object: exchange.key.to_string(),
            subresource: exchange.request.part.name().into(),
            outcome,
            error: exchange.error().map(|error| format!("{} {error}", error.code())),
            diff: diff.unwrap_or_default(),
            stale: stale.iter().map(StaleRead::new).collect(),
            rewritten_by: workings
                .iter()
                .flat_map(|it| &it.rewrites)
                .map(|(webhook, ..)| webhook.to_string())
                .collect(),
            throttled_seconds: workings.map_or(0.0, |it| it.throttled.as_secs_f64()),
            reply_lost: exchange.reply_lost,
        }
    }
}

impl StaleRead {
    fn new(Stale { key, seen, stored }: &Stale) -> Self {
        let diff = seen.as_ref().zip(stored.as_ref()).map(|(seen, stored)| diff::between(seen, stored));
        let (was_seen, is_stored) = (seen.is_some(), stored.is_some());
        Self { object: key.to_string(), was_seen, is_stored, diff: diff.unwrap_or_default() }
    }
}

impl Returned {
    pub fn of(fact: &Fact) -> Option<Self> {
        let Fact::Ended { key, result, stale, .. } = fact.located().1 else { return None };
        let result = match result {
            Ok(Next::Done | Next::Keep | Next::Skipped) => "done".into(),
            Ok(Next::Requeue) => "requeue".into(),
            Ok(Next::After(delay) | Next::Soon(delay)) => format!("requeue after {delay:?}"),
            Err(error) => format!("error: {error}"),
        };
        Some(Self { object: key.to_string(), result, stale: stale.iter().flatten().map(StaleRead::new).collect() })
    }
}

/// An Event or a change of a process, in words.
pub fn note(fact: &Fact) -> Option<String> {
    match fact {
        Fact::Event { object, reason, message, .. } => Some(format!("Event {reason} on {object}: {message}")),
        Fact::Process(component, state) => Some(format!("{component} is {state:?}").to_lowercase()),
        Fact::Reachable(is_up) => Some(if *is_up { "can be reached" } else { "is out of reach" }.into()),
        Fact::Remote(worker, fact) => note(fact).map(|note| format!("{worker}: {note}")),
        _ => None,
    }
}

impl Record {
    fn new(&Observation { event, cluster, was_held: held, .. }: &Observation) -> Self {
        let step = &event.step;
        let ((verb, suffix, _), facts) = (step.action.what.words(), &event.facts);
        let is_request = matches!(step.action.what, What::Send(..));
        let exchanges = || facts.iter().filter_map(|fact| fact.located().1.exchange());
        let created = exchanges().next().filter(|_| is_request).map(|exchange| exchange.key);
        Self {
            step: step.id,
            cause: step.cause.unwrap_or(0),
            at: cluster.elapsed().as_nanos() as f64 / 1e9,
            actor: step.action.actor.at(step.action.place).to_string(),
            action: format!("{verb}{suffix}"),
            object: Action { key: created.or(step.action.key), ..step.action }
                .object()
                .map(|key| key.to_string())
                .unwrap_or_default(),
            held,
            fault: step.fault,
            requests: exchanges().map(Sent::new).collect(),
            notes: facts.iter().filter_map(note).collect(),
            returned: facts.iter().find_map(Returned::of),
        }
    }
}

/// Writes a trace as the run goes, keeping none of it.
pub struct Tracer<W> {
    /// The first failure ends the writing.
    pub to: io::Result<W>,
}

pub fn write_line(to: &mut impl Write, value: &impl Serialize) -> io::Result<()> {
    serde_json::to_writer(&mut *to, value)?;
    to.write_all(b"\n")
}

impl<W: Write> Tracer<W> {
    pub fn new(subject: &Subject, mut to: W) -> Self {
        Self { to: write_line(&mut to, subject).map(|()| to) }
    }
}

impl<W: Write> Watcher for Tracer<W> {
    fn is_tracing(&self) -> bool {
        true
    }

    fn stepped(&mut self, seen: &Observation) {
        if let Ok(to) = &mut self.to
            && let Err(error) = write_line(to, &Record::new(seen))
        {
            self.to = Err(error);
        }
    }
}
