//! No reduction of the exhaustive search changes a verdict or a final state.

use std::{collections::BTreeSet, sync::Arc};

use super::{CREATE_PARENT, instant, open, plan, small_job, toy};
use crate::{
    explore::{
        Bounds, Control, Shard, exhaust,
        exhaustive::{ExhaustiveSearch, Ground, Reductions, Seen},
        follow,
    },
    plan::{Extensions, Plan},
};

const NONE: Reductions = Reductions {
    fingerprints: false,
    dominance: false,
    junctions: false,
    idling: false,
    stand_ins: false,
    commutation: false,
    likeness: false,
};
pub const FINGERPRINTS: Reductions = Reductions { fingerprints: true, ..NONE };
const DOMINANCE: Reductions = Reductions { dominance: true, ..FINGERPRINTS };
const JUNCTIONS: Reductions = Reductions { junctions: true, ..FINGERPRINTS };
const COMMUTATION: Reductions = Reductions { commutation: true, ..FINGERPRINTS };
/// All that keep the final states to the nanosecond.
const EXACT: Reductions = Reductions { junctions: true, commutation: true, ..DOMINANCE };

pub struct Searched {
    pub states: u64,
    steps: u64,
    pub broken: BTreeSet<String>,
    ends: BTreeSet<u128>,
    timeless_ends: BTreeSet<u128>,
}

pub fn search(plan: &Arc<Plan>, delays: u8, faults: u8, reductions: Reductions) -> Searched {
    let bounds = &Bounds { reductions, ..Bounds::new(delays, faults) };
    let (control, seen) = (&Control::threads(1), &Seen::new());
    let mut search = ExhaustiveSearch::new(Ground { plan, bounds, control, seen });
    search.run(&instant());
    assert_eq!(search.exploration.cut_short, None);
    let broken = search.exploration.findings.iter().map(|it| it.violation.signature.clone()).collect();
    let [ends, timeless_ends] = [0, 1].map(|at| search.ends.iter().map(|hashes| hashes[at]).collect());
    Searched { states: seen.len(), steps: search.exploration.steps, broken, ends, timeless_ends }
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
    assert_eq!([0, 1].map(|delays| search(&lone, delays, 0, FINGERPRINTS).states), [4, 7]);
}

#[test]
fn each_reduction_keeps_the_toys_verdicts_and_final_states() {
    for (delays, faults) in [(1, 0), (2, 0), (1, 1)] {
        let [none, fingerprints, dominance, junctions, all] =
            compare(&toy(), delays, faults, [NONE, FINGERPRINTS, DOMINANCE, JUNCTIONS, EXACT]);
        assert!(fingerprints < none && dominance < fingerprints && junctions < fingerprints && all < dominance);
    }
}

#[test]
fn each_reduction_keeps_the_job_controllers_verdicts_and_final_states() {
    let [none, fingerprints, dominance, commutation, junctions, all] =
        compare(&small_job(), 1, 0, [NONE, FINGERPRINTS, DOMINANCE, COMMUTATION, JUNCTIONS, EXACT]);
    assert!(fingerprints < none && all < junctions);
    assert!([dominance, commutation, junctions].iter().all(|states| *states < fingerprints));
}

/// Its second finding needs a delay to end after an action that is independent of it, at a later instant.
#[test]
fn commutation_keeps_kueues_verdicts_and_final_states() {
    let plan = open("scenarios/bugs/pod-finalizer-patch-drops-others.ron");
    let [without, with] = compare(&plan, 1, 0, [Reductions { commutation: false, ..EXACT }, EXACT]);
    assert!(with < without);
}

/// Checks that each of these prunes, and that neither it nor all of them together lose a finding or a final state.
fn compare_apart_from_times(path: &str, choices: &[Reductions]) {
    let plan = open(path);
    let whole = search(&plan, 1, 0, EXACT);
    assert!(!whole.broken.is_empty() && whole.timeless_ends.len() > 1, "{path} has little in it");
    for &reductions in choices.iter().chain([&Bounds::new(1, 0).reductions]) {
        let reduced = search(&plan, 1, 0, reductions);
        assert!(reduced.steps < whole.steps, "{path}: {reductions:?}");
        assert_eq!((&reduced.broken, &reduced.timeless_ends), (&whole.broken, &whole.timeless_ends), "{reductions:?}");
    }
}

#[test]
fn the_reductions_that_change_times_lose_nothing_of_a_race_in_the_job_controller() {
    let choices = [
        Reductions { idling: true, ..EXACT },
        Reductions { stand_ins: true, ..EXACT },
        Reductions { likeness: true, ..EXACT },
    ];
    compare_apart_from_times("scenarios/bugs/job-recreate-inherits-backoff.ron", &choices);
    compare_apart_from_times("scenarios/bugs/job-pod-counted-twice.ron", &[]);
}

#[test]
fn the_reductions_that_change_times_lose_nothing_of_a_race_in_kueue() {
    compare_apart_from_times("scenarios/bugs/pod-finalizer-patch-drops-others.ron", &[]);
}

#[test]
fn threads_change_nothing_even_in_a_search_that_is_cut_short() {
    let whole = Bounds::new(2, 1);
    for bounds in [whole, Bounds { first: true, ..whole }, Bounds { states: 700, ..whole }] {
        let [one, three] = [1, 3].map(|threads| exhaust(&toy(), &bounds, &Control::threads(threads)).unwrap());
        assert_eq!(one.exhausted, !bounds.first && bounds.states == whole.states);
        assert_eq!(format!("{one:?}"), format!("{three:?}"));
    }
}

#[test]
fn shards_divide_the_work_and_together_find_what_the_whole_search_does() {
    let search = |shard| exhaust(&toy(), &Bounds { shard, ..Bounds::new(2, 0) }, &Control::threads(1)).unwrap();
    let (whole, shards) = (search(Shard::WHOLE), [0, 1, 2].map(|index| search(Shard { index, count: 3 })));
    assert!(shards.iter().all(|shard| shard.exhausted && shard.steps < whole.steps));
    let found = shards.iter().flat_map(|shard| &shard.findings).map(|it| it.violation.invariant);
    assert_eq!(BTreeSet::from_iter(found), BTreeSet::from(["one-child"]));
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
