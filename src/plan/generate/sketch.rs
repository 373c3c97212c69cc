//! What sets one job apart from its template, and the making of that job.

use std::time::Duration;

use rustc_hash::FxHashMap;

use super::units::{Unit, Value};
use crate::{
    api::{Key, Labels, Object, PodTemplate, QUEUE_NAME, Quantity, ResourceList, Str, Typed, text},
    controllers::kubelet,
};

const PRIORITY_CLASS: &str = "kueue.x-k8s.io/priority-class";

/// A row of a trace, or a set of draws. What is `None` stays as the template has it.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Sketch {
    /// From the start of the step.
    pub at: Duration,
    pub queue: Option<Key>,
    pub priority: Option<Value>,
    pub pods: Option<i32>,
    pub runtime: Option<Duration>,
    /// For each Pod.
    pub requests: ResourceList,
    /// For all its Pods together, until they are [shared out](Self::share_totals).
    pub totals: ResourceList,
}

impl Sketch {
    /// Takes a value for what is still open. A time is the runtime.
    pub fn fill(&mut self, unit: Unit, value: Value) {
        let number = value.number().unwrap_or_default();
        match unit {
            Unit::Pods => self.pods = self.pods.or(number.try_into().ok()),
            Unit::Time => self.runtime = self.runtime.or(Some(value.time())),
            Unit::Priority => self.priority = self.priority.or(Some(value)),
            Unit::Resource(name) if self.requests.contains(&name) => {}
            Unit::Resource(name) => self.requests.insert(name, Quantity::of(&name, number)),
        }
    }

    /// Divides the totals among its Pods, or gives them to one. No Pod can have part of a device, so the job gets the
    /// most Pods that can share its devices evenly, and asks for no more than the trace says.
    pub fn share_totals(&mut self) {
        let totals = std::mem::take(&mut self.totals);
        let is_even = |pods: &i32| {
            totals.iter().all(|(name, it)| !name.contains('/') || it.amount(&name) % i64::from(*pods) == 0)
        };
        let Some(pods) = (1..=self.pods.unwrap_or(1)).rev().find(is_even).filter(|_| !totals.is_empty()) else {
            return;
        };
        self.pods = Some(pods);
        for (name, total) in totals.iter() {
            let each = total.amount(&name).unsigned_abs().div_ceil(pods.unsigned_abs().into());
            self.requests.insert(name, Quantity::of(&name, each as i64));
        }
    }
}

/// The WorkloadPriorityClass that gives a job this priority.
pub fn priority_class(priority: Value) -> Str {
    match priority {
        Value::Name(name) => name,
        Value::Number(number) if number < 0 => text!("priority-minus-{}", -number),
        Value::Number(number) => text!("priority-{number}"),
    }
}

/// Makes the copies of one template. Each cache holds the template with some more of a sketch applied.
pub struct Press {
    template: Object,
    sized: FxHashMap<ResourceList, Object>,
    shaped: FxHashMap<(ResourceList, Option<i32>, Option<Duration>), Object>,
    labels: FxHashMap<(Option<Str>, Option<Value>), Labels>,
}

impl Press {
    pub fn new(template: &Object) -> Self {
        let (sized, shaped, labels) = Default::default();
        Self { template: template.clone(), sized, shaped, labels }
    }

    pub fn make(&mut self, name: Str, sketch: &Sketch) -> Object {
        let Sketch { queue, priority, pods, runtime, ref requests, .. } = *sketch;
        let shape = || {
            let size = || with_requests(self.template.clone(), requests);
            let mut object = self.sized.entry(requests.clone()).or_insert_with(size).clone();
            pods.into_iter().for_each(|pods| set_pods(&mut object, pods));
            runtime.into_iter().for_each(|runtime| set_runtime(&mut object, runtime));
            object
        };
        let mut object = self.shaped.entry((requests.clone(), pods, runtime)).or_insert_with(shape).clone();
        let meta = object.meta_mut();
        (meta.name, meta.generate_name) = (name, Str::EMPTY);
        meta.namespace = queue.map_or(meta.namespace, |queue| queue.namespace);
        let queue = queue.map(|queue| queue.name);
        if let Object::Workload(workload) = &mut object {
            let spec = &mut workload.spec;
            spec.queue_name = queue.unwrap_or(spec.queue_name);
            spec.priority = priority.and_then(|priority| priority.number()?.try_into().ok()).or(spec.priority);
        } else {
            let labelled = self.labels.entry((queue, priority)).or_insert_with(|| {
                let mut labels = self.template.meta().labels.clone();
                queue.into_iter().for_each(|queue| labels.insert(QUEUE_NAME, queue));
                priority.into_iter().for_each(|priority| labels.insert(PRIORITY_CLASS, priority_class(priority)));
                labels
            });
            object.meta_mut().labels = labelled.clone();
        }
        object
    }
}

fn each_pod_template(object: &mut Object, change: impl Fn(&mut PodTemplate)) {
    match object {
        Object::Workload(workload) => workload.spec.pod_sets.iter_mut().for_each(|set| change(&mut set.template)),
        _ => object.as_job_mut().into_iter().for_each(|job| job.edit_templates(&mut |_, template| change(template))),
    }
}

/// The API server wants a limit equal to the request for an extended resource, and none below it for the rest.
fn with_requests(mut object: Object, requests: &ResourceList) -> Object {
    for (name, &amount) in requests.iter() {
        each_pod_template(&mut object, |template| {
            let Some(resources) = template.spec.containers.first_mut().map(|it| &mut it.resources) else { return };
            let is_limited = resources.limits.remove(&name).is_some() || name.contains('/');
            resources.requests.remove(&name);
            if amount != Quantity::default() {
                resources.requests.insert(name, amount);
                is_limited.then(|| resources.limits.insert(name, amount));
            }
        });
    }
    object
}

/// Of several sets of Pods the last is resized, since a leader comes before its workers.
fn set_pods(object: &mut Object, pods: i32) {
    match object {
        Object::Workload(workload) => workload.spec.pod_sets.last_mut().into_iter().for_each(|set| set.count = pods),
        _ => object.as_job_mut().into_iter().for_each(|job| job.resize(pods)),
    }
}

fn set_runtime(object: &mut Object, runtime: Duration) {
    let runtime = text!("{}", humantime::format_duration(runtime));
    match object {
        Object::Workload(workload) => workload.meta.annotations.insert(kubelet::RUNTIME, runtime),
        _ => each_pod_template(object, |template| template.meta.annotations.insert(kubelet::RUNTIME, runtime)),
    }
}
