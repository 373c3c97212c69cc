//! No reduction of the exhaustive search changes a verdict or a final state.

use std::{collections::BTreeSet, sync::Arc};

use super::{CREATE_PARENT, instant, plan, small_job, toy};
use crate::{
    explore::{
        Bounds, Control, exhaust,
        exhaustive::{ExhaustiveSearch, Reductions, SearchState},
        follow,
    },
    plan::{Extensions, Plan},
};

const NONE: Reductions = Reductions { fingerprints: false, dominance: false, commutation: false };
pub const FINGERPRINTS: Reductions = Reductions { fingerprints: true, ..NONE };
const DOMINANCE: Reductions = Reductions { dominance: true, ..FINGERPRINTS };
const COMMUTATION: Reductions = Reductions { commutation: true, ..FINGERPRINTS };
const ALL: Reductions = Reductions { commutation: true, ..DOMINANCE };

pub struct Searched {
    pub states: u64,
    pub broken: BTreeSet<&'static str>,
    ends: BTreeSet<u128>,
}

pub fn search(plan: &Arc<Plan>, delays: u8, faults: u8, reductions: Reductions) -> Searched {
    let (bounds, control) = (Bounds { reductions, ..Bounds::new(delays, faults) }, Control::threads(1));
    let mut ends = BTreeSet::new();
    let mut on_end = |node: &SearchState| _ = ends.insert(node.driver.run.world().fingerprint());
    let mut search = ExhaustiveSearch::new(plan, &bounds, &control);
    search.on_end = Some(&mut on_end);
    search.run(&instant());
    assert_eq!(search.exploration.cut_short, None);
    let broken = search.exploration.findings.iter().map(|it| it.violation.invariant).collect();
    Searched { states: search.states(), broken, ends }
}

/// The number of states under each choice of reductions, having checked that all end alike.
fn compare<const N: usize>(plan: &Arc<Plan>, delays: u8, faults: u8, choices: [Reductions; N]) -> [u64; N] {
    let results = choices.map(|reductions| search(plan, delays, faults, reductions));
    for (result, reductions) in results.iter().zip(choices) {
        assert_eq!(result.broken, results[0].broken, "{reductions:?}");
        assert_eq!(result.ends, results[0].ends, "{reductions:?}");
    }
    results.map(|result| result.states)
}

/// The user begins, sends and ends, which is four states in a row. Only the request can be delayed, and with nothing
/// else going on it waits out its limit, which adds the delayed state and two after it.
#[test]
fn a_lone_request_has_the_states_that_one_can_count() {
    let lone = plan(&["apiserver"], CREATE_PARENT, &Extensions::default());
    assert_eq!([0, 1].map(|delays| search(&lone, delays, 0, ALL).states), [4, 7]);
}

#[test]
fn each_reduction_keeps_the_toys_verdicts_and_final_states() {
    let choices = [NONE, FINGERPRINTS, DOMINANCE, COMMUTATION, ALL];
    let counts = [(0, 0), (1, 0), (2, 0), (1, 1)].map(|(delays, faults)| compare(&toy(), delays, faults, choices));
    assert_eq!(
        counts,
        [[20; 5], [691, 284, 268, 284, 268], [10707, 1299, 1042, 1299, 1042], [4378, 1313, 1047, 1313, 1047]]
    );
}

#[test]
fn each_reduction_keeps_the_job_controllers_verdicts_and_final_states() {
    let [none, fingerprints, dominance, commutation, all] =
        compare(&small_job(), 1, 0, [NONE, FINGERPRINTS, DOMINANCE, COMMUTATION, ALL]);
    assert!(fingerprints < none && dominance < fingerprints && commutation < fingerprints && all < dominance);
}

#[test]
fn a_race_is_found_within_the_bound_that_it_needs_and_its_schedule_replays() {
    let (plan, control) = (toy(), Control::threads(1));
    let calm = exhaust(&plan, &Bounds::new(1, 0), &control).unwrap();
    assert!(calm.exhausted && calm.findings.is_empty());
    let found = exhaust(&plan, &Bounds::new(2, 0), &control).unwrap();
    let finding = found.findings.iter().find(|it| it.violation.invariant == "one-child").unwrap();
    let replayed = follow(&plan, &finding.schedule, &mut ());
    assert!(found.exhausted && replayed.unapplied.is_empty() && finding.schedule.delays() == 2);
    assert!(replayed.outcome.violations.iter().any(|it| it.invariant == "one-child"));
}
