//! A trace in the Trace Event Format, which Perfetto and `chrome://tracing` open.

use std::{
    collections::BTreeMap,
    io::{self, Write},
};

use serde_json::{Value, json};

use super::trace::{Record, TracedEffect, write_line};

/// Where a step is drawn: its process, its thread, and its time in microseconds.
type Place = (u32, u32, u64);

/// Gives each component a process and each controller a thread, with a span for each reconcile and a flow for
/// each cause.
pub struct Perfetto<W> {
    to: W,
    ids: BTreeMap<String, u32>,
    /// By step, in rising order.
    places: Vec<(u32, Place)>,
    /// For each thread, the first microsecond at which a step can be drawn.
    free_from: BTreeMap<u32, u64>,
}

impl<W: Write> Perfetto<W> {
    pub fn new(scenario: &str, mut to: W) -> io::Result<Self> {
        writeln!(to, "{{\"displayTimeUnit\": \"ms\", \"traceEvents\": [")?;
        write_line(&mut to, &json!({"ph": "i", "s": "g", "pid": 0, "tid": 0, "ts": 0, "name": scenario}))?;
        Ok(Self { to, ids: BTreeMap::new(), places: Vec::new(), free_from: BTreeMap::new() })
    }

    fn emit(&mut self, (pid, tid, ts): Place, mut event: Value) -> io::Result<()> {
        (event["pid"], event["tid"], event["ts"]) = (pid.into(), tid.into(), ts.into());
        self.to.write_all(b",")?;
        write_line(&mut self.to, &event)
    }

    /// The number of a process or, given its process, of a thread. The first use declares its name.
    fn id(&mut self, name: &str, pid: Option<u32>) -> io::Result<u32> {
        let kind = if pid.is_some() { "thread_name" } else { "process_name" };
        let next = self.ids.len() as u32 + 1;
        let id = *self.ids.entry(format!("{kind} {name}")).or_insert(next);
        if id == next {
            self.emit((pid.unwrap_or(id), id, 0), json!({"ph": "M", "name": kind, "args": {"name": name}}))?;
        }
        Ok(id)
    }

    /// A flow joins whatever is drawn at its two times, and runs forward. So steps of one instant are drawn one after
    /// another, with a gap, and each after its cause.
    fn reserve(&mut self, thread: u32, at: u64, cause: Option<Place>) -> u64 {
        let free_from = self.free_from.entry(thread).or_default();
        let at = at.max(*free_from).max(cause.map_or(0, |(.., at)| at.saturating_add(1)));
        *free_from = at.saturating_add(2);
        at
    }

    pub fn add(&mut self, record: &Record) -> io::Result<()> {
        let Record { step, actor, action, object, .. } = record;
        let pid = self.id(actor.split('/').next().unwrap_or(actor), None)?;
        let tid = self.id(actor, Some(pid))?;
        let cause = self.places.binary_search_by_key(&record.cause, |(step, _)| *step).ok().map(|at| self.places[at].1);
        let place = (pid, tid, self.reserve(tid, (record.at * 1e6).round() as u64, cause));
        let mark = match record.requests.first().map(|sent| sent.outcome) {
            Some(TracedEffect::Empty) => " (empty)",
            Some(TracedEffect::Refused) => " (refused)",
            _ => "",
        };
        let name = format!("{action} {object}{mark}");
        self.emit(place, json!({"ph": "X", "dur": 1, "cat": "action", "name": name.trim_end(), "args": record}))?;
        if let Some(cause) = cause {
            self.emit(cause, json!({"ph": "s", "cat": "cause", "name": "cause", "id": step}))?;
            self.emit(place, json!({"ph": "f", "bp": "e", "cat": "cause", "name": "cause", "id": step}))?;
        }
        self.places.push((*step, place));
        let began = (action == "reconcile").then_some(("b", object));
        for (phase, object) in began.into_iter().chain(record.returned.iter().map(|it| ("e", &it.object))) {
            let id = json!({"local": format!("{actor} {object}")});
            self.emit(place, json!({"ph": phase, "cat": "reconcile", "name": format!("{actor} {object}"), "id2": id}))?;
        }
        Ok(())
    }

    pub fn finish(mut self) -> io::Result<()> {
        writeln!(self.to, "]}}")
    }
}
