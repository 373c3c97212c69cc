//! The ways in which steps could begin and end a delay at the moments at which a schedule did.

use std::time::Duration;

use itertools::Itertools;

use super::{
    chronicle::{Chronicle, is_visible},
    script::{AddedStep, Insertion, Script},
};
use crate::{
    apiserver::Store,
    events::{Actor, Fault, What},
    explore::{Schedule, ScheduleDecision},
    judge::Violation,
    plan::{script::Op, target::Pattern},
    releases::Component,
};

/// Ways to do one thing, from the one that leaves the most time to the one that is closest to the schedule.
pub type Alternatives = Vec<Insertion>;

/// How many writes are tried as the one to wait for.
const MOST_CUES: usize = 3;
/// Through how many of the user's later steps a hold may last, where no schedule says.
const MOST_STEPS_HELD: usize = 3;
/// Time for the controllers to see what has been stored, where waiting until they rest would be too long.
const SLACK_MILLIS: u64 = 500;

/// A choice for each end of each decision. The decisions are all visible ones.
pub fn for_schedule(chronicle: &Chronicle, schedule: &Schedule, violation: &Violation) -> Vec<Alternatives> {
    let moments = &chronicle.moments;
    let harm = chronicle.moment_of(violation);
    let alternatives = |decision: &ScheduleDecision| match *decision {
        ScheduleDecision::Fault(point, fault) => Some(vec![failures(chronicle, chronicle.taking_of(point)?, fault)]),
        ScheduleDecision::Delay(point, _) => {
            let (held, resumed) = chronicle.delay_of(point)?;
            Some(match moments[held].action.actor {
                Actor::USER => vec![pauses(chronicle, held, resumed)],
                _ => vec![holds(chronicle, held, resumed), releases(chronicle, held, resumed, harm)],
            })
        }
    };
    schedule.decisions.iter().filter_map(alternatives).flatten().collect()
}

/// Whether a step disturbs the cluster, and so sets off actions.
fn is_deed(op: &Op) -> bool {
    use Op::*;
    matches!(op, Ask(..) | Load(_) | Stop(_) | Start(_) | Pause(_) | Resume(_) | Upgrade(..) | Release(_))
}

/// Where steps can go that are to wait for this moment. A `Wait` that is under way can be put off.
fn positions(chronicle: &Chronicle, moment: usize) -> Vec<usize> {
    let position = chronicle.moments[moment].position;
    let has_begun = chronicle.begins.get(position).is_some_and(|begin| *begin < moment);
    let waiting =
        position.checked_sub(1).filter(|at| !has_begun && matches!(chronicle.plan.lines[*at].op, Op::Wait(_)));
    waiting.into_iter().chain([position]).collect()
}

fn matcher(chronicle: &Chronicle, moment: usize) -> impl Fn(&usize) -> bool {
    let pattern = chronicle.pattern(&chronicle.moments[moment].action).parse::<Pattern>().ok();
    let store = Store::default();
    move |at| pattern.as_ref().is_some_and(|pattern| pattern.matches(&chronicle.moments[*at].action, &store))
}

/// The places at which a trap can be set so that this action is the first to fall into it.
fn ambushes(chronicle: &Chronicle, moment: usize, trap: &AddedStep) -> Alternatives {
    let Chronicle { moments, begins, plan, .. } = chronicle;
    let is_other = |at: &usize| moments[*at].point != moments[moment].point;
    let earliest = (0..moment).rev().filter(is_other).find(matcher(chronicle, moment)).map_or(0, |at| at + 1);
    let open = Vec::from_iter((0..begins.len()).filter(|at| (earliest..=moment).contains(&begins[*at])));
    let is = |at: &usize, test: fn(&Op) -> bool| plan.lines.get(*at).is_some_and(|line| test(&line.op));
    let deed = open.iter().rposition(|at| is(at, is_deed));
    // Any of the deeds that follow one another without a rest may be the one that sets the action off.
    let spell =
        open[..deed.unwrap_or(0)].iter().rev().take_while(|at| !is(at, |op| matches!(op, Op::Settle | Op::Wait(_))));
    let plain =
        spell.last().into_iter().chain(deed.map(|at| &open[at])).chain(open.last()).dedup().map(|at| (*at, Vec::new()));
    // The action that matched before may itself be the write to wait for.
    let cues = Vec::from_iter(chronicle.cues(earliest.saturating_sub(1)..moment));
    let cues = cues.last().into_iter().chain(cues.iter().take(MOST_CUES - 1).rev()).unique_by(|(at, _)| *at);
    let cued = cues.flat_map(|(at, cue)| {
        positions(chronicle, *at).into_iter().take(1).map(|position| (position, vec![AddedStep::Until(cue.clone())]))
    });
    let insertion = |(position, mut steps): (usize, Vec<_>)| {
        steps.push(trap.clone());
        Insertion { position, moment, steps }
    };
    // The steps of an earlier decision may already have waited for long enough.
    let uncued = Some(moments[moment].position).filter(|at| !open.contains(at)).map(|at| (at, Vec::new()));
    plain.chain(cued).chain(uncued).map(insertion).collect()
}

fn failures(chronicle: &Chronicle, moment: usize, fault: Fault) -> Alternatives {
    ambushes(chronicle, moment, &AddedStep::Fail(chronicle.pattern(&chronicle.moments[moment].action), fault))
}

/// A hold takes only one action if the schedule let others like it pass.
fn holds(chronicle: &Chronicle, held: usize, resumed: usize) -> Alternatives {
    let action = &chronicle.moments[held].action;
    let is_once = action.what != What::Deliver && (held + 1..resumed).any(|at| matcher(chronicle, held)(&at));
    ambushes(chronicle, held, &AddedStep::Hold { action: chronicle.pattern(action), is_once })
}

/// Steps that wait until about `moment`, by the writes in `since..until`, when they go at this position.
fn waits(chronicle: &Chronicle, position: usize, since: usize, until: usize, moment: usize) -> Vec<Vec<AddedStep>> {
    use AddedStep::{Settle, Until, WaitMillis};
    let moments = &chronicle.moments;
    let gap = |from: usize| {
        let gap = if from < moment { moments[moment].at - moments[from].at } else { Duration::ZERO };
        Some(gap.as_millis() as u64).filter(|millis| *millis > 0).map(WaitMillis)
    };
    let cues = Vec::from_iter(chronicle.cues(since..until).take(MOST_CUES));
    let after_cues = |then: Option<AddedStep>| {
        cues.iter().map(move |(_, cue)| [Until(cue.clone())].into_iter().chain(then.clone()).collect())
    };
    let exact = match cues.first() {
        Some((at, cue)) => Vec::from_iter([Until(cue.clone())].into_iter().chain(gap(*at))),
        None => Vec::from_iter(chronicle.begins.get(position).and_then(|begin| gap(*begin))),
    };
    let slack = WaitMillis(SLACK_MILLIS);
    let loose = after_cues(Some(Settle)).take(1).chain([vec![Settle]]).chain(after_cues(Some(slack.clone())));
    loose
        .chain([vec![slack], Vec::new()])
        .chain(after_cues(None))
        .filter(|it| *it != exact)
        .chain([exact.clone()])
        .collect()
}

/// A release waits for a write where it can, so that a cluster which never gets there is not taken to have passed. But
/// a fixed controller must get there too, so it does not wait for the harm, nor by choice for what a controller with a
/// stale cache wrote.
fn releases(chronicle: &Chronicle, held: usize, resumed: usize, harm: Option<usize>) -> Alternatives {
    let action = &chronicle.moments[held].action;
    let until = harm.map_or(resumed, |harm| harm.min(resumed));
    let mut alternatives = Vec::new();
    for position in positions(chronicle, resumed) {
        let mut waits = waits(chronicle, position, held, until, resumed);
        if action.what == What::Deliver || until < resumed {
            waits.sort_by_key(|steps| steps[..] != [AddedStep::Settle]);
        }
        let ranked = waits.into_iter().enumerate();
        alternatives.extend(ranked.flat_map(|(rank, wait)| {
            releases_after(chronicle, position, resumed, wait, held).into_iter().map(move |it| (rank, it))
        }));
    }
    alternatives.sort_by_key(|(rank, _)| *rank);
    alternatives.into_iter().map(|(_, insertion)| insertion).collect()
}

/// A release with time for its effects, and without, unless the plan's next step gives that time.
fn releases_after(
    chronicle: &Chronicle,
    position: usize,
    moment: usize,
    wait: Vec<AddedStep>,
    held: usize,
) -> Alternatives {
    let release = AddedStep::Release(chronicle.pattern(&chronicle.moments[held].action));
    let endings = match chronicle.plan.lines.get(position).map(|line| &line.op) {
        Some(Op::Settle | Op::Wait(_)) => vec![None],
        Some(_) => vec![Some(AddedStep::Settle), None],
        None => vec![Some(AddedStep::Settle)],
    };
    let steps = |ending| wait.iter().cloned().chain([release.clone()]).chain(ending).collect();
    endings.into_iter().map(|ending| Insertion { position, moment, steps: steps(ending) }).collect()
}

/// The user is late by waiting.
fn pauses(chronicle: &Chronicle, since: usize, moment: usize) -> Alternatives {
    let position = chronicle.moments[moment].position;
    let waits = waits(chronicle, position, since, moment, moment);
    waits.into_iter().map(|steps| Insertion { position, moment, steps }).collect()
}

/// The moments at which a controller's action passes the proxy, before the last step is over.
fn crossings(chronicle: &Chronicle) -> impl Iterator<Item = usize> {
    let end = chronicle.begins.get(chronicle.plan.lines.len()).copied().unwrap_or(chronicle.moments.len());
    (0..end).filter(|at| {
        let moment = &chronicle.moments[*at];
        let is_controller = !matches!(moment.action.actor.component, Component::User | Component::Kubelet);
        is_controller && moment.step.is_some() && is_visible(&moment.action)
    })
}

/// Every way to hold one of some moments' actions until the rest has settled, at once or after more of the user's steps.
pub fn single_holds(chronicle: &Chronicle, suits: impl Fn(&usize) -> bool) -> Vec<Script> {
    let lines = &chronicle.plan.lines;
    let mut scripts = Vec::new();
    for held in crossings(chronicle).filter(suits) {
        let action = &chronicle.moments[held].action;
        let trap = AddedStep::Hold { action: chronicle.pattern(action), is_once: action.what != What::Deliver };
        let Some(hold) = ambushes(chronicle, held, &trap).into_iter().next() else { continue };
        let first = positions(chronicle, held)[0];
        let later = (first..lines.len()).filter(|at| is_deed(&lines[*at].op)).map(|at| at + 1).take(MOST_STEPS_HELD);
        for position in [first].into_iter().chain(later) {
            let release = releases_after(chronicle, position, usize::MAX, vec![AddedStep::Settle], held);
            scripts.extend(release.into_iter().take(1).map(|release| Script(vec![hold.clone(), release])));
        }
    }
    // Setting up queues comes first in a scenario, and seldom matters.
    scripts
        .into_iter()
        .rev()
        .unique_by(|it| Vec::from_iter(it.0.iter().map(|it| (it.position, it.steps.clone()))))
        .collect()
}

/// Every way to fail one action.
pub fn single_faults(chronicle: &Chronicle) -> Vec<Script> {
    let struck = crossings(chronicle).flat_map(|at| chronicle.moments[at].faults.iter().map(move |fault| (at, *fault)));
    struck
        .filter_map(|(at, fault)| failures(chronicle, at, fault).into_iter().next())
        .map(|it| Script(vec![it]))
        .collect()
}

/// Each deed that follows another with no `Settle` just before it, after that other.
fn hurried(chronicle: &Chronicle) -> impl Iterator<Item = (usize, usize)> {
    let lines = &chronicle.plan.lines;
    let deeds = (0..lines.len().min(chronicle.begins.len())).filter(|at| is_deed(&lines[*at].op));
    deeds.tuple_windows().filter(|(_, at)| !matches!(lines[at - 1].op, Op::Settle))
}

/// Every way to let the cluster settle before one hurried step.
pub fn settles(chronicle: &Chronicle) -> Vec<Script> {
    let settle = |position| Insertion { position, moment: chronicle.begins[position], steps: vec![AddedStep::Settle] };
    hurried(chronicle).map(|(_, position)| Script(vec![settle(position)])).collect()
}

/// What may fix an order that a finding rests on: a step that waits for what came before it, or one more hold.
pub fn supports(chronicle: &Chronicle, violation: &Violation) -> Vec<Script> {
    let begins = &chronicle.begins;
    let pauses = hurried(chronicle).flat_map(|(before, at)| pauses(chronicle, begins[before], begins[at]));
    let harm = chronicle.moment_of(violation).unwrap_or(usize::MAX);
    let bears = |at: &usize| {
        let kind = chronicle.moments[*at].action.key.map(|key| key.kind);
        *at <= harm && kind.is_some_and(|kind| !kind.is_queue() || violation.object.kind.is_queue())
    };
    let pauses = pauses.filter(|it| !it.steps.is_empty()).map(|it| Script(vec![it]));
    pauses.chain(single_holds(chronicle, bears)).collect()
}
