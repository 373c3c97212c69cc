//! Trades each delay inside a process for a delay of a request, a reply or a watch event.

use std::collections::BTreeSet;

use itertools::Itertools;

use super::{
    chronicle::{Chronicle, is_visible},
    rehearsal::Rehearsal,
};
use crate::{
    events::{Actor, What},
    explore::{Point, Schedule, ScheduleDecision, Until},
};

/// How many equivalent schedules are kept, and how many stand-ins of each sort are tried for one delay.
const MOST_EQUIVALENTS: usize = 5;
const MOST_OF_A_SORT: usize = 3;

/// Schedules that show the same finding and decide only what a proxy sees, or else the decision that has no stand-in.
pub fn equivalents(rehearsal: &mut Rehearsal, schedule: &Schedule) -> Result<Vec<Schedule>, String> {
    let (mut pending, mut found, mut obstacle) = (vec![schedule.clone()], Vec::new(), None);
    while found.len() < MOST_EQUIVALENTS
        && !rehearsal.is_over()
        && let Some(schedule) = pending.pop()
    {
        let chronicle = rehearsal.chronicle(&schedule);
        let hidden = schedule.decisions.iter().enumerate().find_map(|(at, decision)| {
            let ScheduleDecision::Delay(point, until) = *decision else { return None };
            let (held, resumed) = chronicle.delay_of(point)?;
            (!is_visible(&chronicle.moments[held].action)).then_some((at, until, held, resumed))
        });
        let Some((at, until, held, resumed)) = hidden else {
            found.push(schedule);
            continue;
        };
        let ends = ends(&chronicle, until, held, resumed);
        let traded = stand_ins(&chronicle, held, resumed).into_iter().filter_map(|point| {
            ends.iter().find_map(|until| {
                let mut candidate = schedule.clone();
                candidate.decisions[at] = ScheduleDecision::Delay(point, *until);
                rehearsal.follow(&candidate)
            })
        });
        let traded = Vec::from_iter(traded);
        if traded.is_empty() {
            obstacle.get_or_insert(schedule.decisions[at].to_string());
        }
        pending.extend(traded.into_iter().rev());
    }
    obstacle.filter(|_| found.is_empty()).map_or(Ok(found), Err)
}

/// What a stand-in's delay may end on.
fn ends(chronicle: &Chronicle, own: Until, held: usize, resumed: usize) -> Vec<Until> {
    let moments = &chronicle.moments;
    let writes = chronicle.cues(held..resumed).take(2).map(|(at, _)| Until::After(moments[at].point));
    let lasted = Until::Micros((moments[resumed].at - moments[held].at).as_micros() as u64);
    [own].into_iter().chain(writes).chain([lasted, Until::Micros(2_000_000), Until::LONGEST]).dedup().collect()
}

/// The visible actions whose delay could have the same effect, likeliest first: the requests that the delayed action
/// leads to, what led to it, the requests that could keep its controller busy, and the events that it had not seen.
fn stand_ins(chronicle: &Chronicle, held: usize, resumed: usize) -> Vec<Point> {
    let moments = &chronicle.moments;
    let actor = moments[held].action.actor;
    let suits = |at: &usize| {
        let action = &moments[*at].action;
        is_visible(action) && action.actor != Actor::USER && action.actor.component == actor.component
    };
    let mut led_to = BTreeSet::from_iter(moments[resumed].step.map(|step| step.id));
    let effects = (resumed + 1..moments.len()).filter(|at| {
        let step = moments[*at].step.filter(|step| step.cause.is_some_and(|cause| led_to.contains(&cause)));
        step.is_some_and(|step| led_to.insert(step.id)) && matches!(moments[*at].action.what, What::Send(..))
    });
    // Without the delay, such a request comes up before the others of its name that overtook it.
    let brought_forward = |at: usize| {
        let Point(name, _) = moments[at].point;
        Point(name, moments[..held].iter().filter(|it| it.point.0 == name).map(|it| it.point.1).max().unwrap_or(0) + 1)
    };
    let cause_of = |at: &usize| {
        let cause = moments[*at].step?.cause?;
        moments[..*at].iter().rposition(|it| it.step.is_some_and(|step| step.id == cause))
    };
    let causes = std::iter::successors(Some(resumed), cause_of);
    let busy = (0..held).rev().filter(|at| moments[*at].action.actor == actor);
    let unseen = (held..resumed).filter(|at| moments[*at].action.what == What::Deliver);
    let unseen = unseen.sorted_by_key(|at| moments[*at].action.key != moments[held].action.key);
    let few = |all: &mut dyn Iterator<Item = usize>| Vec::from_iter(all.filter(suits).take(MOST_OF_A_SORT));
    let effects = few(&mut { effects }).into_iter().map(brought_forward);
    let others = [few(&mut { causes }), few(&mut { busy }), few(&mut { unseen })].concat();
    effects.chain(others.into_iter().map(|at| moments[at].point)).unique().collect()
}
