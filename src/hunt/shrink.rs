//! Shrinks a case: drops steps, objects and fields, and lowers numbers, while its finding stays.

use std::{collections::BTreeSet, sync::Arc};

use serde_json::Value;

use super::{
    Quarry,
    case::{CaseStep, HuntCase},
    trial::Sighting,
};
use crate::{
    explore::{self, Stop},
    kinds,
    plan::Plan,
    scenario::Settings,
};

/// How many candidates are run for one finding.
const ATTEMPTS: u32 = 1500;

/// Shrinking one finding takes about as long as trying this many cases, which are larger than what it runs.
pub const TYPICAL_CASES: u64 = 60;

/// Fields without which an object is not worth trying, or no longer reads as a manifest should.
const KEPT: [&str; 16] = [
    "apiVersion",
    "kind",
    "name",
    "metadata",
    "spec",
    "template",
    "containers",
    "image",
    "restartPolicy",
    "namespaceSelector",
    "clusterQueue",
    "nominalQuota",
    "coveredResources",
    "flavors",
    "value",
    "cpu",
];

struct Shrinker<'a> {
    quarry: &'a Quarry,
    settings: &'a Settings,
    case: HuntCase,
    sighting: Sighting,
    /// A difference in churn may shrink to this.
    least: u64,
    attempts: u32,
    /// What was said of the case at first. A smaller one that draws another warning no longer means what it seems to.
    warnings: BTreeSet<String>,
    stop: Stop<'a>,
}

pub fn shrink(
    quarry: &Quarry,
    settings: &Settings,
    case: &HuntCase,
    sighting: &Sighting,
    stop: Stop,
) -> (HuntCase, Sighting) {
    let (case, sighting, least) = (case.clone(), sighting.clone(), sighting.weight / 4);
    let warnings = plan(&case, settings).map(|plan| quarry.warnings(&plan)).unwrap_or_default();
    let mut shrinker = Shrinker { quarry, settings, case, sighting, least, attempts: 0, warnings, stop };
    loop {
        shrinker.shrink_schedule();
        while shrinker.drop_steps() | shrinker.drop_objects() {}
        if !(shrinker.simplify_cluster() | shrinker.simplify_steps() | shrinker.merge_queues()) {
            return (shrinker.case, shrinker.sighting);
        }
    }
}

fn plan(case: &HuntCase, settings: &Settings) -> Option<Arc<Plan>> {
    case.write(settings, None).plan(settings).ok()
}

/// Each way to make a value a little simpler, outer parts first. A count of zero would be a case of its own.
fn simpler(value: &Value, least: u64) -> Vec<Value> {
    let lower = |number: u64| {
        [0, 1, number / 2, number.saturating_sub(1)].into_iter().filter(move |it| (least..number).contains(it))
    };
    let mut candidates: Vec<Value> = match value {
        Value::Number(number) => lower(number.as_u64().unwrap_or(0)).map(Value::from).collect(),
        Value::String(text) => lower(text.parse().unwrap_or(0)).map(|it| it.to_string().into()).collect(),
        Value::Array(items) => {
            let dropped =
                (0..items.len()).filter(|_| items.len() > 1).map(|at| [&items[..at], &items[at + 1..]].concat());
            let replaced = items.iter().enumerate().flat_map(|(at, item)| {
                simpler(item, least).into_iter().map(move |item| [&items[..at], &[item], &items[at + 1..]].concat())
            });
            dropped.chain(replaced).map(Value::from).collect()
        }
        Value::Object(fields) => {
            let with = |name: &String, field: Option<Value>| {
                let mut fields = fields.clone();
                fields.remove(name);
                fields.extend(field.map(|field| (name.clone(), field)));
                Value::from(fields)
            };
            let dropped = fields.keys().filter(|name| !KEPT.contains(&name.as_str())).map(|name| with(name, None));
            let replaced = fields.iter().flat_map(|(name, field)| {
                simpler(field, u64::from(name != "nominalQuota")).into_iter().map(|it| with(name, Some(it)))
            });
            dropped.chain(replaced).collect()
        }
        _ => Vec::new(),
    };
    candidates.dedup();
    candidates
}

fn simpler_steps(step: &CaseStep) -> Vec<CaseStep> {
    match step {
        CaseStep::Create(objects) => {
            let lists = simpler(&objects.clone().into(), 1)
                .into_iter()
                .filter_map(|it| serde_json::from_value::<Vec<_>>(it).ok());
            lists.filter(|list| list.len() == objects.len()).map(CaseStep::Create).collect()
        }
        CaseStep::Patch(object, patch) => {
            simpler(patch, 1).into_iter().map(|it| CaseStep::Patch(object.clone(), it)).collect()
        }
        CaseStep::FinishPods(owner, 2.., exit) => vec![CaseStep::FinishPods(owner.clone(), 1, *exit)],
        CaseStep::WaitSeconds(_) => vec![CaseStep::Settle],
        _ => Vec::new(),
    }
}

impl Shrinker<'_> {
    fn attempt(&mut self, change: impl FnOnce(&mut HuntCase)) -> bool {
        if self.attempts >= ATTEMPTS || self.stop.is_due() {
            return false;
        }
        let mut candidate = self.case.clone();
        change(&mut candidate);
        if candidate == self.case {
            return false;
        }
        self.attempts += 1;
        let plan = plan(&candidate, self.settings).filter(|plan| self.quarry.warnings(plan).is_subset(&self.warnings));
        let sighting = plan.and_then(|plan| self.quarry.sight_again(&plan, &self.sighting, self.least, self.stop));
        sighting.map(|sighting| (self.case, self.sighting) = (candidate, sighting)).is_some()
    }

    fn shrink_schedule(&mut self) {
        if let Some((plan, violation)) = plan(&self.case, self.settings).zip(self.sighting.violation.as_ref()) {
            let shorter = Sighting {
                schedule: explore::shrink(&plan, violation, &self.sighting.schedule, self.stop).1,
                ..self.sighting.clone()
            };
            if let Some(sighting) = self.quarry.sight_again(&plan, &shorter, self.least, self.stop) {
                self.sighting = sighting;
            }
        }
    }

    /// A step goes with the pause after it if it can. Other pauses stay unless they are doubled, since without them
    /// the finding would rest on millisecond timings that a real cluster does not repeat.
    fn drop_steps(&mut self) -> bool {
        let is_pause = |step: Option<&CaseStep>| matches!(step, Some(CaseStep::Settle | CaseStep::WaitSeconds(_)));
        (0..self.case.steps.len()).rev().fold(false, |any, at| {
            let [before, own, after] = [at.wrapping_sub(1), at, at + 1].map(|at| self.case.steps.get(at));
            let is_kept =
                own.is_none() || matches!(own, Some(CaseStep::Keep(_))) || is_pause(own) && !is_pause(before) && at > 0;
            let with_pause = is_pause(before) && is_pause(after);
            any | (!is_kept
                && (with_pause && self.attempt(|case| drop(case.steps.drain(at..=at + 1)))
                    || self.attempt(|case| drop(case.steps.remove(at)))))
        })
    }

    fn drop_objects(&mut self) -> bool {
        let places = self.case.steps.iter().enumerate().flat_map(|(step, it)| match it {
            CaseStep::Create(objects) if objects.len() > 1 => Vec::from_iter((0..objects.len()).map(|at| (step, at))),
            _ => Vec::new(),
        });
        Vec::from_iter(places).into_iter().rev().fold(false, |any, (step, at)| {
            any | self.attempt(|case| {
                if let CaseStep::Create(objects) = &mut case.steps[step]
                    && objects.len() > 1
                {
                    objects.remove(at);
                }
            })
        })
    }

    /// What is left out of a configuration has each release's own default. So in a comparison, only a whole feature goes.
    fn simpler_configs(&self) -> Vec<Value> {
        let config = &self.case.config;
        let mut simpler = simpler(config, 1);
        if matches!(self.quarry, Quarry::Differences(_)) {
            let has_pods = self.case.count(&["Pod"]) > 0;
            let sections = |it: &Value| it.as_object().map_or(0, |sections| sections.len());
            simpler.retain(|it| sections(it) < sections(config) && (!has_pods || it["integrations"].is_object()));
        }
        simpler
    }

    fn simplify_cluster(&mut self) -> bool {
        let mut any = self.attempt(|case| case.runtime = None);
        any |= self.attempt(|case| case.autoscaler = None);
        // A gate, too, may be on by default on one side of a comparison.
        any |= matches!(self.quarry, Quarry::Violations) && self.attempt(|case| case.gates.clear());
        for (operator, kind) in kinds::optional().map(|it| (it.operator, it.kind.name())) {
            let is_named = self.case.count(&[kind]) > 0 || self.case.config.to_string().contains(&kind.to_lowercase());
            any |= !is_named && self.attempt(|case| drop(case.versions.remove(&operator)));
        }
        let is_given = self.case.steps.iter().any(|step| matches!(step, CaseStep::Keep(_)));
        while !is_given && self.simpler_configs().into_iter().any(|config| self.attempt(|case| case.config = config)) {
            any = true;
        }
        any
    }

    /// After a success the search goes on from the same place, since what came before it has just been tried.
    fn simplify_steps(&mut self) -> bool {
        let mut any = false;
        for at in 0..self.case.steps.len() {
            let mut tried = 0;
            while let Some(found) = simpler_steps(&self.case.steps[at])
                .into_iter()
                .skip(tried)
                .position(|step| self.attempt(|case| case.steps[at] = step))
            {
                (tried, any) = (tried + found, true);
            }
        }
        any
    }

    /// Sends one queue's jobs to an earlier one, so that the next round can drop it.
    fn merge_queues(&mut self) -> bool {
        const LABEL: &str = "/metadata/labels/kueue.x-k8s.io~1queue-name";
        fn labels(case: &mut HuntCase) -> impl Iterator<Item = &mut Value> {
            let objects = case
                .steps
                .iter_mut()
                .filter_map(|step| if let CaseStep::Create(objects) = step { Some(objects) } else { None });
            objects.flatten().filter_map(|object| object.pointer_mut(LABEL))
        }
        let mut queues =
            Vec::from_iter(labels(&mut self.case).map(|label| label.as_str().unwrap_or_default().to_owned()));
        queues.sort();
        queues.dedup();
        let mut pairs =
            queues.iter().flat_map(|from| queues.iter().filter(move |to| *to != from).map(move |to| (from, to)));
        pairs.any(|(from, to)| {
            self.attempt(|case| labels(case).filter(|it| **it == **from).for_each(|it| *it = to.as_str().into()))
        })
    }
}
