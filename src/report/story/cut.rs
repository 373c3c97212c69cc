//! Cuts a trace down to the steps that explain one finding.

use std::collections::{BTreeMap, BTreeSet};

use petgraph::{algo::dijkstra, graph::DiGraph};

use super::{LineKind, StoryLine, TracedStep, harm, phrase};
use crate::{
    api::{self, Key, Lookup, Object, Str, Typed},
    apiserver::Part,
    events::{Actor, Exchange, Fact, Note, Stale, State},
    judge::Violation,
    releases::Component,
};

/// A story has at most this many lines, unless its delays and faults alone are more.
const MOST_LINES: usize = 18;
/// More of the user's steps would crowd out what the controllers made of them.
const MOST_USER_LINES: usize = 7;
/// Only the last writes to other jobs and their Workloads are told, so those before this many steps are not even put into
/// words.
const RIVALS_REACH: usize = 10_000;
/// How central an object is that the finding or the schedule names.
const NAMED: i32 = 24;
/// A line that is never cut.
const ESSENTIAL: i32 = 1000;

/// A line that may be told.
struct Candidate {
    line: StoryLine,
    score: i32,
    /// Equal for lines that say the same of the same or of sibling objects, which are told once.
    gist: String,
    repeats: u32,
}

struct Cutter<'a> {
    trace: &'a [TracedStep],
    violation: &'a Violation,
    /// The objects of the story, each with how central it is.
    cast: BTreeMap<Key, i32>,
    /// For each step that led to the finding, how many links away it is.
    distances: Lookup<u32, u32>,
    /// Whether jobs outside the cast can bear on the story.
    has_rivals: bool,
    /// The first step with a delay or a fault.
    upset: Option<u32>,
    /// A controller that has come out of a delay, and has sent nothing since.
    resumed: Option<Actor>,
    candidates: Vec<Candidate>,
}

fn exchanges(trace: &[TracedStep]) -> impl DoubleEndedIterator<Item = (&TracedStep, &Exchange)> {
    trace.iter().filter_map(|entry| Some((entry, entry.facts.iter().find_map(|fact| fact.located().1.exchange())?)))
}

/// The words of a message, with an object's name as one word, so that `job/a-2` is not found in `mpijob/a-21`.
fn words(message: &str) -> BTreeSet<&str> {
    let words = message.split(|c: char| !c.is_alphanumeric() && !"/-._".contains(c));
    words.map(|word| word.trim_end_matches('.')).collect()
}

/// The violation's object, those that its message or the schedule names, and their owners and dependents.
fn cast(trace: &[TracedStep], violation: &Violation) -> BTreeMap<Key, i32> {
    let mut links = BTreeSet::new();
    let mut cast = BTreeMap::new();
    let named = words(&violation.message);
    for (_, exchange) in exchanges(trace).filter(|(entry, it)| it.before.is_none() || entry.step.cause.is_none()) {
        let owners = exchange.after.iter().flat_map(|object| &object.meta().owner_references);
        links.extend(owners.map(|owner| (owner.key(exchange.key.namespace), exchange.key)));
        cast.extend(named.contains(&*exchange.key.to_string()).then_some((exchange.key, NAMED)));
    }
    for entry in trace {
        let upset = (entry.was_held || entry.step.fault.is_some()).then_some(entry.step.action.key);
        cast.extend(upset.flatten().map(|key| (key, NAMED)));
        for fact in &entry.facts {
            if let Fact::Note(Note::Victim { victim, preemptor }) = fact {
                links.insert((*preemptor, *victim));
            }
        }
    }
    cast.insert(violation.object, 30);
    for _ in 0..3 {
        for (from, to) in links.iter().flat_map(|&(a, b)| [(a, b), (b, a)]) {
            let is_extra = matches!(to.kind, api::Kind::Pod | api::Kind::Other(_));
            if let Some(score) = cast.get(&from).map(|score| score - if is_extra { 16 } else { 5 }) {
                cast.entry(to).and_modify(|own| *own = score.max(*own)).or_insert(score);
            }
        }
    }
    cast
}

/// Walks the cause graph back from the finding. A write also depends on the previous write of its object.
fn distances(trace: &[TracedStep], cast: &BTreeMap<Key, i32>) -> Lookup<u32, u32> {
    let end = trace.len() as u32 + 1;
    let mut edges: Vec<_> = trace.iter().map(|entry| (entry.step.id, entry.step.cause.unwrap_or(0), 0)).collect();
    let mut last_write = BTreeMap::new();
    for (entry, exchange) in exchanges(trace).filter(|(_, it)| it.changed_store()) {
        edges.extend(last_write.insert(exchange.key, entry.step.id).map(|earlier| (entry.step.id, earlier, 1)));
        edges[entry.step.id as usize - 1].2 = 1;
    }
    edges.extend(last_write.iter().filter(|(key, _)| cast.contains_key(key)).map(|(_, step)| (end, *step, 1)));
    edges.extend(trace.iter().filter(|entry| entry.was_held).map(|entry| (end, entry.step.id, 0)));
    edges.push((end, end - 1, 0));
    let graph = DiGraph::<(), u32>::from_edges(edges);
    let mut distances = Lookup::default();
    for (node, distance) in dijkstra(&graph, end.into(), None, |edge| *edge.weight()) {
        distances.insert(node.index() as u32, distance);
    }
    distances
}

/// Other jobs matter to a finding about quota, and to a job that has had to wait for it.
fn has_rivals(trace: &[TracedStep], violation: &Violation, cast: &BTreeMap<Key, i32>) -> bool {
    let is_about_quota = violation.object.kind == api::Kind::Workload || violation.object.kind.is_queue();
    let mut written = exchanges(trace).filter(|(_, it)| cast.contains_key(&it.key)).flat_map(|(_, it)| &it.after);
    let waits = |object: &Object| object.conditions().is_some_and(|all| all.is_false("QuotaReserved"));
    is_about_quota || cast.len() == 1 || written.any(waits)
}

pub fn story(trace: &[TracedStep], violation: &Violation) -> Vec<StoryLine> {
    let cast = cast(trace, violation);
    let upset = trace.iter().find(|entry| !entry.holds.is_empty() || entry.step.fault.is_some()).map(|it| it.step.id);
    let mut cutter = Cutter {
        trace,
        violation,
        distances: distances(trace, &cast),
        has_rivals: has_rivals(trace, violation, &cast),
        cast,
        upset,
        resumed: None,
        candidates: Vec::new(),
    };
    trace.iter().for_each(|entry| cutter.consider(entry));
    cutter.add_last_look();
    let mut candidates = cutter.candidates;
    let essentials = candidates.iter().filter(|it| it.score >= ESSENTIAL).count();
    candidates.sort_by_key(|it| (-it.score, u32::MAX - it.line.step));
    let mut users = 0..;
    candidates.retain(|it| it.score >= ESSENTIAL || it.line.actor != "user" || users.next() < Some(MOST_USER_LINES));
    candidates.truncate(MOST_LINES.max(essentials + 6));
    candidates.sort_by_key(|it| (it.line.step, it.line.kind == LineKind::Delay));
    let told = candidates.into_iter().map(|Candidate { mut line, repeats, .. }| {
        line.text.extend((repeats > 1).then(|| format!(" (×{repeats})")));
        line
    });
    let mut story = Vec::from_iter(told);
    harm::mark(&mut story, trace, violation);
    story
}

impl Cutter<'_> {
    fn add(&mut self, entry: &TracedStep, actor: Actor, (kind, text): (LineKind, String), score: i32, gist: String) {
        let actor = actor.to_string();
        // What the user does in between, such as a deletion, makes a repeated step another one.
        let reach = match kind {
            LineKind::Write if actor == "user" => 1,
            LineKind::Write => 3,
            _ => 8,
        };
        let recent = self.candidates.iter_mut().rev().take(reach);
        if let Some(same) =
            recent.into_iter().find(|it| it.gist == gist && it.line.actor == actor && it.line.kind == kind)
        {
            (same.repeats, same.score) = (same.repeats + 1, same.score.max(score));
            return;
        }
        let line = StoryLine { at: entry.at, step: entry.step.id, actor, kind, text, harm: false };
        self.candidates.push(Candidate { line, score, gist, repeats: 1 });
    }

    fn add_plain(&mut self, entry: &TracedStep, actor: Actor, kind: LineKind, text: String, score: i32) {
        self.add(entry, actor, (kind, text.clone()), score, text);
    }

    fn is_upset(&self, entry: &TracedStep) -> bool {
        self.upset.is_some_and(|step| entry.step.id >= step)
    }

    /// The stale read that bears most on the story.
    fn stale(&self, stale: Option<&[Stale]>) -> Option<String> {
        stale?
            .iter()
            .filter_map(|it| Some((self.cast.get(&it.key).filter(|score| **score > 14)?, it)))
            .max_by_key(|(score, _)| *score)
            .map(|(_, it)| phrase::staleness(it))
    }

    fn consider(&mut self, entry: &TracedStep) {
        let action = entry.step.action;
        if let Some(text) = entry.step.fault.and_then(|fault| phrase::fault(fault, &action)) {
            self.add_plain(entry, action.actor, LineKind::Fault, text, ESSENTIAL);
        } else if entry.was_held && entry.facts.iter().all(|fact| fact.located().1.exchange().is_none()) {
            self.resumed = Some(action.actor);
            self.add_plain(
                entry,
                action.actor,
                LineKind::Local,
                format!("only now gets to {}", phrase::subject(&action)),
                ESSENTIAL,
            );
        }
        for fact in &entry.facts {
            match fact {
                Fact::Exchange(exchange) => self.consider_request(entry, exchange),
                Fact::Process(component, state) if entry.step.id > 1 && entry.step.fault.is_none() => {
                    let verb =
                        if *state == State::Running { "runs".into() } else { format!("is {state:?}").to_lowercase() };
                    self.add_plain(entry, Actor { component: *component, controller: "" }, LineKind::Local, verb, 80);
                }
                Fact::Ended { actor, key, writes: 0, stale, .. }
                    if self.is_upset(entry) && self.cast.contains_key(key) =>
                {
                    if let Some(stale) = self.stale(stale.as_deref()).filter(|_| actor.component != Component::Kubelet)
                    {
                        self.add_plain(
                            entry,
                            *actor,
                            LineKind::Local,
                            format!("reconciles {key} and writes nothing; {stale}"),
                            35,
                        );
                    }
                }
                Fact::Note(note) => self.consider_note(entry, note),
                Fact::Remote(worker, fact) => self.consider_remote(entry, *worker, fact),
                _ => {}
            }
        }
        for (at, held) in &entry.holds {
            let line = StoryLine {
                at: *at,
                step: entry.step.id,
                actor: held.actor.at(held.place).to_string(),
                kind: LineKind::Delay,
                text: format!("DELAY: {}", phrase::subject(held)),
                harm: false,
            };
            self.candidates.push(Candidate { line, score: ESSENTIAL, gist: String::new(), repeats: 1 });
        }
    }

    /// What happens in a worker is told as it would be at home, and then marked with the worker's name.
    fn consider_remote(&mut self, entry: &TracedStep, worker: Str, fact: &Fact) {
        let (known, is_step) = (self.candidates.len(), entry.step.id > 1 && entry.step.fault.is_none());
        let change = match fact {
            Fact::Exchange(exchange) => {
                // Lines are merged by what they say, which is the same in every cluster.
                let earlier = std::mem::take(&mut self.candidates);
                self.consider_request(entry, exchange);
                self.candidates.splice(..0, earlier);
                None
            }
            Fact::Reachable(is_up) if is_step => {
                Some(if *is_up { "restores the connection".into() } else { "cuts the connection".into() })
            }
            Fact::Process(component, state) if is_step => Some(format!("{component} is {state:?}").to_lowercase()),
            _ => None,
        };
        if let Some(text) = change {
            let line = StoryLine {
                at: entry.at,
                step: entry.step.id,
                actor: "user".into(),
                kind: LineKind::Local,
                text,
                harm: false,
            };
            self.candidates.push(Candidate { line, score: ESSENTIAL, gist: String::new(), repeats: 1 });
        }
        for candidate in &mut self.candidates[known..] {
            candidate.line.text = format!("in {worker}, {}", candidate.line.text);
            candidate.gist = format!("{worker} {}", candidate.gist);
        }
    }

    /// A decision in memory matters when its own controller is what the schedule delays next.
    fn consider_note(&mut self, entry: &TracedStep, note: &Note) {
        let actor = entry.step.action.actor;
        let mut soon = self.trace[entry.step.id as usize - 1..].iter().take(40).flat_map(|entry| &entry.holds);
        if let Some(text) = phrase::note(note).filter(|_| soon.any(|(_, held)| held.actor == actor)) {
            self.add_plain(entry, actor, LineKind::Local, text, 60);
        }
    }

    /// Whether it was denied, and the finding's message tells of that request.
    fn is_quoted(&self, exchange: &Exchange) -> bool {
        exchange.error().is_some_and(|error| error.is_denial())
            && self.violation.message.contains(&format!("\"{}\"", exchange.request))
    }

    /// Taking, losing and giving up quota are the turns of most stories. Readiness seldom is.
    fn gravity(&self, exchange: &Exchange) -> i32 {
        let Some((old, new)) = exchange.before.as_ref().zip(exchange.after.as_ref()) else { return 0 };
        let turned = |name| [old, new].map(|it| it.conditions().is_some_and(|all| all.is_true(name)));
        if ["QuotaReserved", "Evicted"].into_iter().map(turned).any(|[was, is]| was != is) {
            return 15;
        }
        let is_readiness = |change: &String| change.starts_with("PodsReady=") || change.starts_with("ready=");
        let is_beside_the_point = !self.violation.message.to_lowercase().contains("ready");
        if is_beside_the_point && phrase::changes(old, new).iter().all(is_readiness) { -20 } else { 0 }
    }

    fn consider_request(&mut self, entry: &TracedStep, exchange: &Exchange) {
        let is_departure = entry.was_held || entry.step.fault.is_some();
        let is_finding = entry.step.id == self.violation.step && self.cast.contains_key(&exchange.key);
        let distance = self.distances.get(&entry.step.id).copied();
        let is_user = exchange.actor.component == Component::User;
        let is_queue = exchange.key.kind.is_queue();
        let is_work =
            exchange.key.kind.is_job() || matches!(exchange.key.kind, api::Kind::Workload | api::Kind::Other(_));
        let follows_delay = !is_queue && self.resumed.take_if(|actor| *actor == exchange.actor).is_some();
        let score = match (self.cast.get(&exchange.key), distance) {
            _ if is_departure || is_finding || follows_delay => ESSENTIAL,
            _ if exchange.request.part == Part::Binding || !exchange.request.is_write() => return,
            (Some(central), _) if is_queue && exchange.key == self.violation.object && exchange.changed_store() => {
                central + 10 + 20 * i32::from(self.is_upset(entry))
            }
            // Any other queue's status only mirrors what happens to its Workloads.
            _ if is_queue && !is_user && exchange.request.part == Part::Status => return,
            (Some(central), _) if self.is_quoted(exchange) => central + 50,
            (Some(central), _) if exchange.error().is_some_and(|error| error.is_denial()) => *central,
            (Some(central), _) if is_user => central + 45,
            (None, _) if is_user && exchange.before.is_some() => 55,
            (None, _) if is_user && is_work && (self.has_rivals || !exchange.key.kind.is_job()) => 40,
            (central, _) if central < Some(&NAMED) && self.trace.len() - entry.step.id as usize > RIVALS_REACH => {
                return;
            }
            (Some(central), Some(distance)) => {
                central + 20 - distance.min(20) as i32 + 10 * i32::from(self.is_upset(entry)) + self.gravity(exchange)
            }
            (Some(central), None) if !exchange.changed_store() && exchange.key == self.violation.object => *central,
            (None, _) if self.has_rivals && exchange.key.kind == api::Kind::Workload && exchange.changed_store() => 15,
            _ => return,
        };
        let (mut kind, mut text) = phrase::exchange(exchange);
        // Pods with generated names differ in nothing that matters here.
        let gist = if exchange.key.kind == api::Kind::Pod && !is_departure {
            text.replace(&*exchange.key.name, "")
        } else {
            text.clone()
        };
        if let Some(stale) = self.stale(exchange.stale()).filter(|_| self.is_upset(entry) || is_finding) {
            text = format!("{text}; {stale}");
        }
        if entry.step.fault.is_some() {
            (kind, text) = (LineKind::Fault, format!("FAULT: {text}"));
        } else if entry.was_held {
            text = format!("only now {text}");
        }
        self.add(entry, exchange.actor, (kind, text), score, gist);
    }

    /// For a stuck state: the last time that a controller looked at the object, and did nothing.
    fn add_last_look(&mut self) {
        let object = self.violation.object;
        let was_seen_at_once =
            self.trace.last().is_some_and(|entry| entry.facts.iter().any(|it| it.exchange().is_some()));
        let mut seen = BTreeSet::new();
        // The message of a stuck state names the component that should have acted.
        let concerned = Component::VERSIONED.into_iter().chain([Component::Custom]);
        let concerned = Vec::from_iter(concerned.filter(|component| self.violation.message.contains(component.name())));
        for entry in self.trace.iter().rev().filter(|_| !was_seen_at_once) {
            for fact in &entry.facts {
                if let Fact::Ended { actor, key, result, writes, .. } = fact
                    && *key == object
                    && concerned.contains(&actor.component)
                    && seen.insert(*actor)
                    && *writes == 0
                {
                    let text = format!("last reconciles {key} and writes nothing; {}", phrase::parting(result));
                    self.add_plain(entry, *actor, LineKind::Local, text, 70);
                }
            }
        }
    }
}
