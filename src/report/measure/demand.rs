//! What a job asks for, which is the same under any policy.

use super::quota::units;
use crate::{
    api::{Labels, Object, PodSpec, Str, Typed, Workload},
    plan::generate::{CLASS_LABEL, RUNTIME},
};

#[derive(Clone, Debug, Default)]
pub struct Demand {
    /// Its class in a `Load` step, if it has one.
    pub class: Str,
    pub pods: i64,
    /// For all its Pods together, in cores, bytes or devices.
    pub requests: Vec<(Str, f64)>,
    /// How many seconds it needs if nothing holds it up, where its annotations say so.
    pub runtime: Option<f64>,
}

fn runtime(annotations: &Labels) -> Option<f64> {
    humantime::parse_duration(annotations.get(RUNTIME)?).ok().map(|time| time.as_secs_f64())
}

impl Demand {
    /// Of the object that a user submitted. Only a Workload tells how many Pods each of several templates has.
    pub fn new(object: &Object) -> Self {
        let meta = object.meta();
        let mut demand =
            Self { class: meta.labels.value(CLASS_LABEL), runtime: runtime(&meta.annotations), ..Self::default() };
        if let Object::Pod(pod) = object {
            demand.add(1, &pod.spec);
        } else if let Some(job) = object.as_job() {
            let templates = job.templates();
            demand.runtime = templates.iter().filter_map(|it| runtime(&it.meta.annotations)).reduce(f64::max);
            match templates[..] {
                [only] => demand.add(job.pods_wanted(), &only.spec),
                _ => demand.pods = job.pods_wanted(),
            }
        }
        if let Object::Job(job) = object {
            let (at_once, all) = (job.spec.parallelism.unwrap_or(1).max(1), job.spec.completions.unwrap_or(1).max(1));
            demand.runtime = demand.runtime.map(|each| each * (f64::from(all) / f64::from(at_once)).ceil());
        }
        demand
    }

    pub fn take_from(&mut self, workload: &Workload) {
        (self.pods, self.requests) = (0, Vec::new());
        workload.spec.pod_sets.iter().for_each(|set| self.add(set.count.into(), &set.template.spec));
    }

    /// A limit stands in for a request that is left out, as in a Pod.
    fn add(&mut self, pods: i64, spec: &PodSpec) {
        self.pods += pods;
        let running = spec.containers.iter().chain(spec.init_containers.iter().filter(|it| it.is_sidecar()));
        for resources in running.map(|container| &container.resources) {
            let limits = resources.limits.iter().filter(|(name, _)| !resources.requests.contains(name));
            for (name, quantity) in resources.requests.iter().chain(limits) {
                let amount = units(name, *quantity) * pods as f64;
                match self.requests.iter_mut().find(|(own, _)| *own == name) {
                    Some((_, total)) => *total += amount,
                    None => self.requests.push((name, amount)),
                }
            }
        }
    }

    pub fn of(&self, resource: &str) -> f64 {
        self.requests.iter().find(|(name, _)| *name == resource).map_or(0.0, |(_, amount)| *amount)
    }
}
