//! Generates valid scenarios. Each draws on a random subset of the features, so that none crowds out the others.

mod actions;
mod admission;
mod clusters;
mod fixed;
mod jobs;
mod queues;
mod serving;
mod site;

use std::collections::BTreeMap;

use itertools::Itertools;
use rand::{RngExt, seq::IndexedRandom};
use rand_chacha::ChaCha8Rng;
use serde_json::{Value, json};

pub use self::fixed::Fixed;
use super::{
    Quarry,
    case::{CaseStep, HuntCase},
};
use crate::{
    kinds,
    releases::{Component, KueueApi, KueueCore, KueueGate, Release},
    scenario::{Settings, settings},
};

/// What stays the same from case to case.
pub struct Generator<'a> {
    versions: BTreeMap<Component, String>,
    /// Each Kueue release that a case must be valid on.
    kueues: Vec<Release>,
    fixed: Option<&'a Fixed>,
}

/// A LocalQueue that jobs can be sent to.
#[derive(Clone, Debug)]
struct JobDestination {
    namespace: String,
    name: String,
    cluster_queue: String,
    /// Each resource with the size of one unit of a request, in thousandths.
    resources: Vec<(String, i64)>,
}

/// What the cluster offers to jobs.
#[derive(Clone, Debug, Default)]
struct Offerings {
    destinations: Vec<JobDestination>,
    priority_classes: Vec<String>,
    pod_priority_classes: Vec<String>,
    node_labels: Vec<(String, String)>,
    has_check: bool,
    /// The levels of the Topology, highest first, if there is one.
    levels: Vec<String>,
    /// The Nodes that were generated.
    nodes: Vec<Value>,
}

/// The draws of one case.
struct Dice<'a> {
    rng: &'a mut ChaCha8Rng,
    /// Each feature is decided when it is first asked about.
    features: BTreeMap<&'static str, bool>,
    kueues: &'a [Release],
}

impl Dice<'_> {
    fn chance(&mut self, probability: f64) -> bool {
        self.rng.random_bool(probability)
    }

    /// Whether this case has a feature, which one in about `1 / probability` does.
    fn has(&mut self, feature: &'static str, probability: f64) -> bool {
        *self.features.entry(feature).or_insert_with(|| self.rng.random_bool(probability))
    }

    /// Whether a feature that the case has is used this time.
    fn uses(&mut self, feature: &'static str, probability: f64) -> bool {
        self.has(feature, probability) && self.chance(0.5)
    }

    fn number(&mut self, low: i64, high: i64) -> i64 {
        self.rng.random_range(low..=high.max(low))
    }

    fn pick<T: Clone>(&mut self, items: &[T]) -> T {
        items.choose(self.rng).expect("there is something to pick from").clone()
    }

    fn supports(&self, test: impl Fn(&Release) -> bool) -> bool {
        self.kueues.iter().all(test)
    }
}

fn object(api_version: &str, kind: &str, name: &str) -> Value {
    json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name}})
}

impl<'a> Generator<'a> {
    /// A component that the settings do not name is at its newest release.
    pub fn new(settings: &Settings, quarry: &Quarry, fixed: Option<&'a Fixed>) -> Result<Self, String> {
        let version =
            |settings: &Settings, it: Component| settings.set.get(it.name()).map(|text| it.version(text)).transpose();
        let mut versions = BTreeMap::new();
        for component in Component::VERSIONED {
            // The two halves of Kubernetes go together unless both are named.
            let twin = matches!(component, Component::ApiServer | Component::ControllerManager);
            let twin = version(settings, Component::ApiServer)?
                .or(version(settings, Component::ControllerManager)?)
                .filter(|_| twin);
            versions.insert(component, version(settings, component)?.or(twin).unwrap_or(component.newest()));
        }
        let other = if let Quarry::Differences(against) = quarry { version(against, Component::Kueue)? } else { None };
        let kueues =
            [versions[&Component::Kueue]].into_iter().chain(other).map(|it| Release::new(Component::Kueue, it));
        let kueues = kueues.collect();
        Ok(Self {
            versions: versions.into_iter().map(|(it, version)| (it, version.to_string())).collect(),
            kueues,
            fixed,
        })
    }

    pub fn case(&self, number: u64, rng: &mut ChaCha8Rng) -> HuntCase {
        let dice = &mut Dice { rng, features: BTreeMap::new(), kueues: &self.kueues };
        if number % 20 == 9 && self.fixed.is_none() && dice.supports(Release::has_modelled_multikueue) {
            return clusters::multikueue(dice, &self.versions);
        }
        // Going by the number lets `--shard 2/5` hunt on sites alone.
        let has_site = number % 5 == 2 && self.fixed.is_none() && dice.supports(can_have_site);
        dice.features.insert(site::SITE, has_site);
        let has_serving = number % 10 == 4 && self.fixed.is_none() && dice.supports(Release::has_modelled_serving);
        admission::choose(dice, number, self.fixed);
        // Half of the cases are only about quota, since preemption loops need many jobs and nothing else.
        if dice.chance(0.5) {
            dice.features.extend(jobs::features().chain(actions::FEATURES).map(|feature| (feature, false)));
        }
        serving::choose(dice, has_serving);
        if has_site || dice.has(admission::PROVISIONING, 0.0) || self.fixed.is_some_and(Fixed::has_topology) {
            dice.features.insert(jobs::ELASTIC, false);
        }
        let (mut steps, offerings) = match self.fixed {
            Some(fixed) => fixed.setup(dice),
            None => queues::setup(dice),
        };
        steps.extend(serving::resource_quota(dice, &offerings));
        steps.push(CaseStep::Settle);
        steps.extend(actions::script(dice, &offerings, &self.versions, &steps));
        if number % 20 == 19 && dice.supports(Release::has_modelled_standby) {
            clusters::add_failover(dice, &mut steps);
        }
        let mut versions = self.versions.clone();
        for unused in kinds::optional().filter(|description| !dice.has(description.kind.name(), 0.0)) {
            versions.remove(&unused.operator);
        }
        let needs_gate =
            dice.has(jobs::ELASTIC, 0.0) && !dice.supports(|it| it.has(KueueGate::ElasticJobsViaWorkloadSlices));
        HuntCase {
            config: self.config(dice, &versions),
            versions,
            gates: BTreeMap::from_iter(needs_gate.then(|| ("ElasticJobsViaWorkloadSlices".into(), true))),
            runtime: dice.has(actions::RUNTIME, 0.3).then(|| dice.number(2, 12) as u32),
            autoscaler: admission::autoscaler(dice),
            is_v1beta1: !dice.supports(|release| release.has(KueueApi::V1Beta2Served)),
            steps,
        }
    }

    fn config(&self, dice: &mut Dice, versions: &BTreeMap<Component, String>) -> Value {
        let mut config = self.fixed.map_or_else(|| queues::config(dice), |fixed| fixed.config.clone());
        let serving = serving::frameworks(dice);
        if dice.has(jobs::POD_GROUPS, 0.0) || !serving.is_empty() {
            let frameworks = kinds::frameworks(versions.keys().copied()).into_iter().chain(serving);
            config["integrations"] = json!({"frameworks": Vec::from_iter(frameworks.unique())});
        }
        config
    }
}

fn has_cohort_objects(release: &Release) -> bool {
    release.has(KueueCore::CohortObjects) && release.has(KueueCore::CohortGraduated)
}

fn can_have_site(release: &Release) -> bool {
    release.has(KueueGate::TopologyAwareScheduling) && release.has_modelled_topology()
}

fn can_be_elastic(release: &Release) -> bool {
    settings::gate(Component::Kueue, "ElasticJobsViaWorkloadSlices")
        .is_ok_and(|gate| release.clone().set_gate(gate, true).is_ok())
}
