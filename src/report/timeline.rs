//! The marks of a page's timeline: reconciles, requests and what the schedule did, each with its cause.

use std::{collections::BTreeSet, time::Duration};

use rustc_hash::FxHashMap;
use serde::Serialize;

use super::{
    diff::{self, Difference},
    measure::jobs::{Job, Ledger},
    trace::{self, Returned, Sent},
};
use crate::{
    api::{Key, Str, Time},
    events::{Action, Actor, Cluster, Effect, Fact, Place, Role, Step, What},
    play::{Observation, Watcher},
    scenario::format::is_default,
};

/// A page stays quick with this many marks.
const MOST_MARKS: usize = 4000;
/// A run of more steps is shown through a few of its jobs.
const WHOLE_RUN_STEPS: u32 = 12_000;
/// How many jobs are chosen for each reason.
const CHOSEN: usize = 4;
/// In such a run, how many objects of one kind are shown for a job.
const MEMBERS: usize = 12;

#[derive(Clone, Debug, Default, Serialize)]
pub struct Mark {
    step: u32,
    at: f64,
    lane: String,
    title: String,
    object: String,
    /// The job that the object belongs to.
    #[serde(skip_serializing_if = "is_default")]
    job: String,
    /// The nearest mark among its causes, by position.
    #[serde(skip_serializing_if = "is_default")]
    cause: Option<u32>,
    /// `reconcile`, `request`, `delay`, `release`, `fault` or `process`.
    kind: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    request: Option<Sent>,
    /// The fields of the object that the request removed.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    removed: Vec<Difference>,
    /// For a reconcile, its result and the step at which it returned.
    #[serde(skip_serializing_if = "Option::is_none")]
    returned: Option<(Returned, u32)>,
    #[serde(skip_serializing_if = "is_default")]
    notes: Vec<String>,
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct Timeline {
    marks: Vec<Mark>,
    /// What was left out, if anything.
    summary: Vec<String>,
}

/// Draws a run that has been measured once already, so that it knows which jobs matter.
#[derive(Default)]
pub struct Drafter {
    timeline: Timeline,
    /// The job of each object that is shown.
    jobs: FxHashMap<Key, Key>,
    /// In a long run, the objects besides those that are shown.
    focus: Option<BTreeSet<Key>>,
    /// In a long run, the Pods and child Jobs of a large job that are not shown.
    hidden: BTreeSet<Key>,
    /// For each step that descends from a mark: the mark it follows from, and its own.
    origins: FxHashMap<u32, (Option<u32>, Option<u32>)>,
    /// The mark of each reconcile under way.
    open: FxHashMap<(Str, Actor, Key), u32>,
    /// The mark at the start of each delay under way.
    delays: FxHashMap<Action, u32>,
    left_out: u64,
    /// The steps and the jobs of the whole run.
    size: (u32, usize),
}

/// The first jobs, and those that wasted the most, waited the longest and were evicted the most.
fn notable(jobs: &[Job]) -> BTreeSet<Key> {
    let measures: [fn(&Job) -> f64; 4] = [
        |_| 1.0,
        |job| job.churn.wasted().into(),
        |job| job.admitted.map_or(0.0, |at| at - job.created),
        |job| job.evictions.into(),
    ];
    let greatest = |measure: fn(&Job) -> f64| {
        let mut ranked = Vec::from_iter(jobs.iter().filter(|job| measure(job) > 0.0));
        ranked.sort_by(|a, b| measure(b).total_cmp(&measure(a)));
        ranked.into_iter().take(CHOSEN).map(|job| job.key)
    };
    measures.into_iter().flat_map(greatest).collect()
}

impl Drafter {
    /// `implicated` are the objects of the run's violations.
    pub fn new(ledger: &Ledger, steps: u32, implicated: &[Key]) -> Self {
        let mut drafter =
            Self { jobs: ledger.members().collect(), size: (steps, ledger.jobs.len()), ..Self::default() };
        if steps > WHOLE_RUN_STEPS && ledger.jobs.len() > CHOSEN {
            let mut chosen = notable(&ledger.jobs);
            chosen.extend(implicated.iter().filter_map(|key| drafter.jobs.get(key)));
            drafter.jobs.retain(|_, job| chosen.contains(job));
            drafter.focus = Some(implicated.iter().copied().collect());
        }
        if steps > WHOLE_RUN_STEPS {
            let mut members = Vec::from_iter(drafter.jobs.iter().map(|(member, job)| (*job, *member)));
            members.sort_unstable();
            let alike = members.chunk_by(|a, b| (a.0, a.1.kind) == (b.0, b.1.kind));
            let surplus = alike.flat_map(|members| members.iter().skip(MEMBERS)).map(|(_, member)| *member);
            drafter.hidden = surplus.filter(|member| !implicated.contains(member)).collect();
        }
        drafter
    }

    pub fn finish(mut self) -> Timeline {
        let ((steps, jobs), marks) = (self.size, &self.timeline.marks);
        let shown = BTreeSet::from_iter(marks.iter().map(|mark| &mark.job).filter(|job| !job.is_empty())).len();
        if self.focus.is_some() {
            self.timeline.summary.push(format!(
                "This run has {steps} steps, so the timeline follows {shown} of its {jobs} jobs. They are chosen from the \
                 first, those in a violation, and those with the most wasted writes, the longest waits and the most evictions."
            ));
        }
        if !self.hidden.is_empty() {
            let hidden = self.hidden.len();
            self.timeline.summary.push(format!(
                "It shows {MEMBERS} Pods or Jobs of each job, and those in a violation. It leaves out {hidden}; --trace has them."
            ));
        }
        if let Some(last) = marks.last().filter(|_| self.left_out > 0) {
            let (at, left_out) = (last.at, self.left_out);
            self.timeline
                .summary
                .push(format!("It ends at {at:.3} s, and leaves out {left_out} later actions; --trace has them."));
        }
        self.timeline
    }

    /// Adds a mark if it is to be shown. `fill` is called only then, since diffs take time.
    fn mark(
        &mut self,
        (step, at): (u32, Duration),
        action: &Action,
        cause: Option<u32>,
        fill: impl FnOnce(Mark) -> Mark,
    ) -> Option<u32> {
        let job = action.key.and_then(|key| self.jobs.get(&key));
        if job.is_none() && self.focus.as_ref().zip(action.key).is_some_and(|(focus, key)| !focus.contains(&key)) {
            return None;
        }
        if action.key.is_some_and(|key| self.hidden.contains(&key)) {
            return None;
        }
        if self.timeline.marks.len() >= MOST_MARKS {
            self.left_out += 1;
            return None;
        }
        let lane = action.actor.at(action.place).to_string();
        self.timeline.marks.push(fill(Mark {
            step,
            at: at.as_micros() as f64 / 1e6,
            title: action.to_string()[lane.len()..].trim().into(),
            lane,
            object: action.object().map(|key| key.to_string()).unwrap_or_default(),
            job: job.map(Key::to_string).unwrap_or_default(),
            cause,
            ..Mark::default()
        }));
        Some(self.timeline.marks.len() as u32 - 1)
    }

    /// The mark that a step follows from. What a reconcile does follows from the reconcile, not from its last write.
    fn origin(&self, step: &Step) -> Option<u32> {
        let (inherited, own) = self.origins.get(&step.cause?).copied()?;
        match step.action.what {
            _ if step.action.actor == Actor::USER => None,
            What::Deliver => own,
            _ => inherited,
        }
    }
}

impl Watcher for Drafter {
    fn is_tracing(&self) -> bool {
        true
    }

    fn held(&mut self, cluster: &Cluster, action: &Action, at: Time) {
        let moment = (cluster.steps(), at - cluster.began());
        let start = self.mark(moment, action, None, |mark| Mark { kind: "delay", ..mark });
        self.delays.extend(start.map(|mark| (*action, mark)));
    }

    fn stepped(&mut self, &Observation { event, cluster, was_held, .. }: &Observation) {
        let (step, moment) = (&event.step, (event.step.id, cluster.elapsed()));
        if was_held {
            let start = self.delays.remove(&step.action);
            self.mark(moment, &step.action, start, |mark| Mark { kind: "release", ..mark });
        }
        let (mut origin, mut own) = (self.origin(step), None);
        if let Some(fault) = step.fault {
            let fill = |mark: Mark| Mark { kind: "fault", title: format!("Fault {fault:?}: {}", mark.title), ..mark };
            self.mark(moment, &step.action, origin, fill);
        }
        for (cluster, fact) in event.facts.iter().map(Fact::located) {
            let place = |actor: Actor| match actor == Actor::USER || actor.is_multikueue() {
                true => Place::visiting(cluster),
                false => Place { cluster, role: Role::Leader },
            };
            match fact {
                Fact::Began { actor, key } => {
                    let mark = self.mark(moment, &step.action, origin, |mark| Mark { kind: "reconcile", ..mark });
                    self.open.extend(mark.map(|mark| ((cluster, *actor, *key), mark)));
                    origin = mark.or(origin);
                }
                Fact::Exchange(it) => {
                    let what = What::Send(it.request.verb(), it.request.part);
                    let gone = it.before.iter().filter(|_| it.outcome == Effect::Removed).flat_map(diff::of_removed);
                    let fill =
                        |mark| Mark { kind: "request", request: Some(Sent::new(it)), removed: gone.collect(), ..mark };
                    own = self.mark(
                        moment,
                        &Action { actor: it.actor, what, key: Some(it.key), place: place(it.actor) },
                        origin,
                        fill,
                    );
                }
                Fact::Ended { actor, key, .. } => {
                    if let Some(mark) = self.open.remove(&(cluster, *actor, *key)) {
                        self.timeline.marks[mark as usize].returned = Returned::of(fact).map(|it| (it, step.id));
                    }
                }
                Fact::Event { actor, .. } => {
                    let mark = origin.map(|mark| &mut self.timeline.marks[mark as usize]);
                    if let Some(mark) =
                        mark.filter(|mark| mark.kind == "reconcile" && mark.lane == actor.at(place(*actor)).to_string())
                    {
                        mark.notes.extend(trace::note(fact));
                    }
                }
                Fact::Process(component, _) if step.id > 1 => {
                    let actor = Actor { component: *component, controller: "" };
                    let fill = |mark| Mark { kind: "process", title: trace::note(fact).unwrap_or_default(), ..mark };
                    self.mark(moment, &Action { actor, key: None, place: place(actor), ..step.action }, None, fill);
                }
                Fact::Reachable(_) => {
                    let title = trace::note(&fact.clone().about(cluster)).unwrap_or_default();
                    self.mark(moment, &Action::new(Actor::USER, What::Step, None), None, |mark| Mark {
                        kind: "process",
                        title,
                        ..mark
                    });
                }
                Fact::Existing(_) | Fact::Installed(_) | Fact::Process(..) | Fact::Note(_) => {}
                Fact::Remote(..) => {}
            }
        }
        if origin.or(own).is_some() && self.left_out == 0 {
            self.origins.insert(step.id, (origin, own));
        }
    }
}
