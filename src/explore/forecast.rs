//! What the model expects of a plan, so that a run on real binaries knows when it has to look.
//!
//! From outside, a timer cannot be seen, and rest is noticed only seconds after it begins. A real run could therefore
//! end before a fault begins, or sleep through one that heals by itself, and take either for a pass.

use std::{ops::RangeInclusive, sync::Arc, time::Duration};

use crate::{
    api::Key,
    backend::simulator::Run,
    plan::Plan,
    play::{Moment, Pace, Setup},
};

/// A real run waits for nothing that the model expects later than this after the last step.
const LONGEST_TAIL: Duration = Duration::from_secs(30);

/// One of the model's findings.
struct Foreseen {
    invariant: &'static str,
    object: Key,
    begins: Moment,
    /// It was found on a cluster at rest.
    needs_rest: bool,
    /// When its object next changed.
    ends: Option<Moment>,
}

pub struct Forecast {
    /// How long after the last step the model still stores a change or finds something.
    pub tail: Duration,
    findings: Vec<Foreseen>,
}

impl Forecast {
    /// Plays the ordinary schedule.
    pub fn new(plan: &Arc<Plan>) -> Self {
        let (mut run, mut pace) = (Run::new(plan, &Setup::default()), Pace::default());
        let mut forecast = Self { tail: Duration::ZERO, findings: Vec::new() };
        while let Some(offer) = run.offer() {
            run.take(&offer, None);
            let now = pace.note(&run);
            let changes = || run.event().exchanges().filter(|it| it.changed_store());
            for found in forecast.findings.iter_mut().filter(|found| changes().any(|it| it.key == found.object)) {
                found.ends.get_or_insert(now);
            }
            let known = forecast.findings.len();
            forecast.findings.extend(run.broken_invariants()[known..].iter().map(|found| Foreseen {
                invariant: found.invariant,
                object: found.object,
                begins: now,
                needs_rest: run.event().is_settled,
                ends: None,
            }));
            let is_eventful = changes().next().is_some() || forecast.findings.len() > known;
            if is_eventful && run.is_in_tail() && now.after <= LONGEST_TAIL {
                forecast.tail = now.after;
            }
        }
        let mut found = run.broken_invariants().iter();
        forecast.findings.retain(|_| found.next().is_some_and(|it| plan.acceptance(it).is_none()));
        forecast
    }

    /// Why a run at this pace could not have shown one of the model's findings, had it been there.
    pub fn blind_spot(&self, plan: &Plan, pace: &Pace) -> Option<String> {
        self.findings.iter().find_map(|Foreseen { invariant, begins, needs_rest, ends, .. }| {
            let overlaps =
                |rest: &RangeInclusive<Moment>| rest.end() >= begins && ends.is_none_or(|ends| *rest.start() <= ends);
            let after = begins.after.as_secs_f64();
            let place = plan.lines.get(begins.position).map(|line| format!("by line {}", line.number));
            match place {
                None if pace.now() < *begins => Some(format!(
                    "the model breaks {invariant} {after:.0}s after the last step, when this run was over; add a Wait"
                )),
                place if *needs_rest && !pace.rests().iter().any(overlaps) => Some(format!(
                    "the model breaks {invariant} on a cluster at rest {}, and this one was not seen at rest in time",
                    place.unwrap_or("at the end".into())
                )),
                _ => None,
            }
        })
    }
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use super::*;
    use crate::{plan::Scenario, scenario::Settings};

    fn finding(name: &str) -> Arc<Plan> {
        let path = Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("scenarios/findings/{name}.ron"));
        Plan::new(&Scenario::open(&path).unwrap(), &Settings::default()).unwrap()
    }

    /// That of a run which is at rest once, at this moment, and ends at the other.
    fn pace(rest: Moment, end: Moment) -> Pace {
        let mut pace = Pace::default();
        pace.mark(rest, true);
        pace.mark(rest, false);
        pace.mark(end, false);
        pace
    }

    fn moment(position: usize, seconds: u64) -> Moment {
        Moment { position, after: Duration::from_secs(seconds) }
    }

    #[test]
    fn a_fault_that_heals_by_itself_is_ruled_out_only_by_rest_while_it_lasts() {
        let plan = finding("recreated-job-inherits-backoff");
        let (forecast, last) = (Forecast::new(&plan), plan.lines.len() + 1);
        let blind_spot = |rest| forecast.blind_spot(&plan, &pace(rest, moment(last, 3)));
        assert_eq!(blind_spot(moment(last - 4, 3)), None);
        for too_early_or_late in [moment(1, 3), moment(last - 2, 5)] {
            assert!(blind_spot(too_early_or_late).unwrap().contains("was not seen at rest in time"));
        }
    }

    #[test]
    fn a_run_must_outlast_a_timer_that_sets_off_a_fault_after_the_last_step() {
        let plan = finding("blocked-admission-ignores-deactivation");
        let (forecast, last) = (Forecast::new(&plan), plan.lines.len() + 1);
        let lasting = |seconds| forecast.blind_spot(&plan, &pace(moment(last, 0), moment(last, seconds)));
        assert!(forecast.tail > Duration::from_secs(5), "{:?}", forecast.tail);
        assert!(lasting(3).unwrap().ends_with("add a Wait"));
        assert_eq!(lasting(forecast.tail.as_secs() + 1), None);
    }
}
