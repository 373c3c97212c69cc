//! Joins the results of shards into the result that one machine would have given.

use std::{
    collections::{BTreeMap, BTreeSet},
    hash::Hash,
};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{
    hunt::{Caught, HuntReport},
    matrix::MatrixReport,
    search::{SearchReport, Witnessed},
};
use crate::{
    api::digest,
    explore::{Grid, MOSTLY_SKIPPED, Noted, Shard, is_mostly_skipped},
    hunt,
    judge::rules::UNREACHED,
    plan::Scenario,
    play::Caveats,
};

/// Which share of which work a result is.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Share {
    #[serde(flatten)]
    pub shard: Shard,
    /// A hash of the text of every file that the work read.
    pub input: String,
    /// The release that did the work. Another may number its schedules differently.
    pub reconsim: String,
}

impl Share {
    pub fn new(shard: Shard, input: &impl Hash) -> Self {
        Self { shard, input: format!("{:032x}", digest(input)), reconsim: env!("CARGO_PKG_VERSION").into() }
    }
}

impl Scenario {
    /// The text of the scenario and of each file that it names.
    pub fn texts(&self) -> impl Hash {
        (&self.source.text, &self.files)
    }
}

/// What all shards of one piece of work have in common, as pointers into their JSON, in the order of checking.
const COMMON: [(&str, &str); 19] = [
    ("/shard/reconsim", "release of reconsim"),
    ("/scenario", "scenario"),
    ("/shard/count", "number of shards"),
    ("/shard/input", "text of the scenario and its files"),
    ("/settings", "settings"),
    ("/search/seed", "seed"),
    ("/search/runs", "number of runs"),
    ("/search/faults", "number of faults"),
    ("/search", "search"),
    ("/axes", "axes"),
    ("/method/settings", "settings"),
    ("/method/seed", "seed"),
    ("/method/runs", "number of runs"),
    ("/method/faults", "number of faults"),
    ("/method/seeds", "number of seeds"),
    ("/method/window", "window"),
    ("/method", "method"),
    ("/hunt/seed", "seed"),
    ("/hunt", "hunt"),
];

/// How many missing shards an error lists.
const MOST_NAMED: usize = 12;

/// Sorts the results, each with the name of its file, by shard. Fails unless they are all the shards of one piece of
/// work, once each.
pub fn arrange(results: &mut [(String, Value)]) -> Result<(), String> {
    let shard = |result: &Value| Share::deserialize(&result["shard"]).ok().map(|share| share.shard);
    if let Some((file, _)) = results.iter().find(|(_, it)| shard(it).is_none_or(|it| it.index >= it.count)) {
        return Err(format!("{file} is not the result of a shard; make it with --shard I/N --format json"));
    }
    results.sort_by_key(|(_, result)| shard(result).map(|shard| shard.index));
    let Some((first_file, first)) = results.first() else { return Err("there are no results to merge".into()) };
    for (file, result) in results.iter() {
        if let Some((at, what)) = COMMON.iter().find(|(at, _)| result.pointer(at) != first.pointer(at)) {
            let [ours, theirs] = [result, first].map(|it| it.pointer(at).map_or("none".into(), Value::to_string));
            return Err(format!("{file} does not match {first_file} in its {what}: {ours} against {theirs}"));
        }
    }
    let shards = Vec::from_iter(results.iter().filter_map(|(file, result)| Some((shard(result)?, file))));
    if let Some([(shard, first), (_, second)]) = shards.windows(2).find(|pair| pair[0].0 == pair[1].0) {
        return Err(format!("shard {shard} is repeated: it is in {first} and in {second}"));
    }
    let (count, present) = (shards[0].0.count, BTreeSet::from_iter(shards.iter().map(|(shard, _)| shard.index)));
    let missing = (0..count).filter(|index| !present.contains(index)).take(MOST_NAMED);
    let named = Vec::from_iter(missing.map(|index| Shard { index, count }.to_string())).join(", ");
    match count - present.len() as u64 {
        0 => Ok(()),
        1 => Err(format!("shard {named} is missing")),
        absent if absent <= MOST_NAMED as u64 => Err(format!("shards {named} are missing")),
        absent => Err(format!("{absent} shards are missing, starting with {named}")),
    }
}

/// Each finding keeps the witness of its simplest schedule, which is the one that a single search would have shrunk.
pub fn searches(first: SearchReport, others: Vec<SearchReport>) -> SearchReport {
    // What a rule says must be reached has been, if any schedule of any shard reached it.
    let lacks = |shard: &SearchReport, finding| {
        shard.schedules > shard.skipped && !shard.violations.iter().any(|own| is_same(own, finding))
    };
    let all = || others.iter().chain([&first]);
    let unreached = all().flat_map(|shard| &shard.violations).filter(|it| it.signature.starts_with(UNREACHED));
    let reached = Vec::from_iter(unreached.filter(|it| all().any(|shard| lacks(shard, it))).cloned());
    let skipping = all().flat_map(|shard| &shard.caveats.gaps).find(|gap| gap.name == MOSTLY_SKIPPED).cloned();
    let mut whole = first;
    for other in others {
        whole.skip = whole.skip.into_iter().chain(other.skip).reduce(Noted::join);
        whole.schedules = whole.schedules.saturating_add(other.schedules);
        whole.skipped = whole.skipped.saturating_add(other.skipped);
        whole.steps = whole.steps.saturating_add(other.steps);
        whole.states = whole.states.saturating_add(other.states);
        whole.exhausted &= other.exhausted;
        whole.limit = whole.limit.or(other.limit);
        // A shard with no schedule of its own knows nothing of what a run shows.
        if other.schedules > 0 {
            whole.caveats.intersect(&other.caveats);
        }
        whole.notes = Vec::from_iter(whole.notes.into_iter().chain(other.notes).reduce(Noted::join));
        other.violations.into_iter().for_each(|finding| take_in(&mut whole.violations, finding));
    }
    whole.caveats.close(|gap| gap.name == MOSTLY_SKIPPED);
    if let Some(gap) = skipping.filter(|_| is_mostly_skipped(whole.skipped, whole.schedules)) {
        whole.caveats.warnings.push(gap.message.clone());
        whole.caveats.gaps.push(gap);
    }
    whole.violations.retain(|finding| !reached.iter().any(|it| is_same(it, finding)));
    whole.violations.sort_by_key(|finding| finding.first);
    whole.conclude();
    SearchReport { shard: None, ..whole }
}

fn is_same(a: &Witnessed, b: &Witnessed) -> bool {
    (&a.found.invariant, &a.signature, a.found.accepted) == (&b.found.invariant, &b.signature, b.found.accepted)
}

/// Findings that one schedule showed first stay in the order in which that schedule's shard has them.
fn take_in(findings: &mut Vec<Witnessed>, new: Witnessed) {
    let Some(at) = findings.iter().position(|it| is_same(it, &new)) else { return findings.push(new) };
    let known = findings.remove(at);
    let place = if new.first < known.first { findings.len() } else { at };
    let (first, count) = (known.first.min(new.first), known.count.saturating_add(new.count));
    findings.insert(place, Witnessed { first, count, ..if new.rank < known.rank { new } else { known } });
}

/// Fails on a cell that its axes do not have.
pub fn matrices(first: MatrixReport, others: Vec<MatrixReport>) -> Result<MatrixReport, String> {
    let MatrixReport { scenario, method, axes, mut limit, mut cells, .. } = first;
    for other in others {
        limit = limit.or(other.limit);
        cells.extend(other.cells);
    }
    cells.sort_by_key(|cell| cell.number);
    let total = Grid(&axes).cells()?;
    if cells.last().is_some_and(|cell| cell.number >= total) || limit.is_none() && cells.len() as u64 != total {
        return Err(format!("the shards do not have just the {total} cells of their axes"));
    }
    Ok(MatrixReport { limit, ..MatrixReport::new(&scenario, method, axes, cells) })
}

/// Each cause keeps the scenario of its least rank.
pub fn hunts(first: HuntReport, others: Vec<HuntReport>) -> HuntReport {
    let cut_short = |shard: &HuntReport| shard.limit.clone().filter(|_| shard.limit != shard.shortcoming());
    let cut_short = [&first].into_iter().chain(&others).find_map(cut_short);
    let mut caveats = Caveats::union([&first].into_iter().chain(&others).map(|shard| &shard.caveats));
    caveats.gaps.sort_by(|a, b| (&a.name, &a.message).cmp(&(&b.name, &b.message)));
    caveats.warnings = caveats.gaps.iter().map(|gap| gap.message.clone()).collect();
    let mut whole = HuntReport { caveats, ..first };
    for other in others {
        let totals =
            [&mut whole.scenarios, &mut whole.skipped, &mut whole.limited, &mut whole.schedules, &mut whole.steps];
        let more = [other.scenarios, other.skipped, other.limited, other.schedules, other.steps];
        totals.into_iter().zip(more).for_each(|(total, more)| *total = total.saturating_add(more));
        whole.violations.extend(other.violations);
        add_counts(&mut whole.coverage.behaviours, other.coverage.behaviours);
        add_counts(&mut whole.coverage.refusals, other.coverage.refusals);
        add_counts(&mut whole.coverage.eviction_reasons, other.coverage.eviction_reasons);
        whole.coverage.behaviours_not_reached.extend(other.coverage.behaviours_not_reached);
    }
    whole.coverage.behaviours_not_reached.retain(|name| !whole.coverage.behaviours.contains_key(name));
    let cause = |it: &Caught| (it.found.invariant.clone(), it.signature.clone());
    whole.violations.sort_by_key(|it| (cause(it), it.rank));
    whole.violations.dedup_by(|later, kept| {
        kept.count = kept.count.saturating_add(if cause(later) == cause(kept) { later.count } else { 0 });
        cause(later) == cause(kept)
    });
    hunt::order(&mut whole.violations, |it| (it.rank, it.count), !whole.hunt.by_cause);
    whole.conclude(cut_short);
    HuntReport { shard: None, ..whole }
}

fn add_counts(totals: &mut BTreeMap<String, u64>, more: BTreeMap<String, u64>) {
    for (name, count) in more {
        totals.entry(name).and_modify(|total| *total = total.saturating_add(count)).or_insert(count);
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn result(index: u64, count: u64) -> (String, Value) {
        let shard = json!({"index": index, "count": count, "input": "1f", "reconsim": "0.1.0"});
        (format!("{index}.json"), json!({"scenario": "a", "settings": [], "search": {"seed": 0}, "shard": shard}))
    }

    fn refusal(indexes: &[u64], count: u64) -> String {
        arrange(&mut Vec::from_iter(indexes.iter().map(|index| result(*index, count)))).unwrap_err()
    }

    #[test]
    fn missing_and_repeated_shards_are_named() {
        assert_eq!(refusal(&[2, 0], 3), "shard 1/3 is missing");
        assert_eq!(refusal(&[1], 3), "shards 0/3, 2/3 are missing");
        assert!(refusal(&[0], u64::MAX).starts_with("18446744073709551614 shards are missing, starting with 1/"));
        assert_eq!(refusal(&[1, 0, 1], 2), "shard 1/2 is repeated: it is in 1.json and in 1.json");
        assert!(refusal(&[0, 2], 2).starts_with("2.json is not the result of a shard"));
    }

    #[test]
    fn a_shard_of_other_work_is_named_with_what_differs() {
        let changes = [
            ("/search/seed", json!(7), "seed: 7 against 0"),
            ("/shard/count", json!(3), "number of shards: 3 against 2"),
            ("/shard/input", json!("2e"), "text of the scenario"),
            ("/settings", json!(["--set kueue=0.8.1"]), "settings: [\"--set kueue=0.8.1\"] against []"),
        ];
        for (pointer, value, what) in changes {
            let mut results = [result(1, 2), result(0, 2)];
            *results[0].1.pointer_mut(pointer).unwrap() = value;
            let error = arrange(&mut results).unwrap_err();
            assert!(error.starts_with(&format!("1.json does not match 0.json in its {what}")), "{error}");
        }
    }
}
