//! The classes of a `Load` step, and the drawing of their jobs.

use std::{sync::Arc, time::Duration};

use rand::SeedableRng;
use rand_chacha::ChaCha8Rng;
use rustc_hash::FxHashSet;

use super::{
    sketch::{Press, Sketch, priority_class},
    spread::Spread,
    throttle::throttle,
    units::{Unit, Value},
};
use crate::{
    api::{Key, Object, Str, WorkloadPriorityClass, digest, text},
    manifest::Document,
    scenario::load::Client,
};

#[derive(Debug)]
pub struct Class {
    pub name: Str,
    pub template: Document,
    /// Jobs that have no queue yet take these in turn.
    pub queues: Vec<Key>,
    pub source: JobSource,
    pub spreads: Vec<(Unit, Spread)>,
}

#[derive(Debug)]
pub enum JobSource {
    /// `streams` run side by side, and each has `count` jobs.
    Drawn {
        streams: usize,
        count: u64,
        pauses: Spread,
    },
    Trace(Vec<Sketch>),
}

/// Every supported release of Kueue serves this.
const PRIORITY_CLASS_VERSION: &str = "kueue.x-k8s.io/v1beta1";

/// An object, and how long after the start of its step it is created.
pub type Arrival = (Duration, Object);

/// A `Load` step, ready to run.
#[derive(Debug)]
pub struct Load {
    seed: u64,
    client: Option<Client>,
    classes: Vec<Class>,
    /// The arrivals under the scenario's own seed, which every schedule of a search shares.
    own: Arc<[Arrival]>,
    /// An object of each sort that it creates.
    pub samples: Vec<Document>,
    /// How many jobs it makes under its own seed, with every two Pods that it asks for counted as one more.
    pub weight: u64,
}

impl Load {
    pub fn new(seed: u64, client: Option<Client>, classes: Vec<Class>) -> Self {
        let (mut batch, mut samples, mut weight) = (Batch::default(), Vec::new(), 0);
        for class in &classes {
            let sketches = class.sketches(seed, 0);
            weight += sketches.iter().map(|it| 1 + u64::from(it.pods.unwrap_or(0).unsigned_abs()) / 2).sum::<u64>();
            batch.add(class, &sketches);
            let sample =
                |(_, it): &Arrival, api_version| Document { object: it.clone(), api_version, ..class.template.clone() };
            samples.extend(batch.jobs.last().map(|job| sample(job, class.template.api_version)));
            samples.extend(batch.priority_classes.last().map(|it| sample(it, PRIORITY_CLASS_VERSION.into())));
        }
        Self { seed, client, classes, own: batch.in_order(client), samples, weight }
    }

    /// In order of time. A `variation` other than 0 gives other draws.
    pub fn arrivals(&self, variation: u64) -> Arc<[Arrival]> {
        if variation == 0 {
            return self.own.clone();
        }
        let mut batch = Batch::default();
        self.classes.iter().for_each(|class| batch.add(class, &class.sketches(self.seed, variation)));
        batch.in_order(self.client)
    }
}

#[derive(Default)]
struct Batch {
    jobs: Vec<Arrival>,
    /// The positions of the jobs that follow one another, in order of time.
    streams: Vec<Vec<usize>>,
    /// Only a Workload has a field for its priority, so any other job needs a class with that number.
    priority_classes: Vec<Arrival>,
    priorities: FxHashSet<i64>,
}

impl Batch {
    fn add(&mut self, class: &Class, sketches: &[Sketch]) {
        let is_bare = matches!(class.template.object, Object::Workload(_));
        let numbers = sketches.iter().filter(|_| !is_bare).filter_map(|sketch| sketch.priority?.number());
        for number in numbers.filter(|number| self.priorities.insert(*number)) {
            let mut priority = WorkloadPriorityClass::default();
            (priority.meta.name, priority.spec.value) = (priority_class(Value::Number(number)), number as i32);
            self.priority_classes.push((Duration::ZERO, priority.into()));
        }
        let mut press = Press::new(&class.template.object);
        let job = |(sketch, number): (&Sketch, u32)| (sketch.at, press.make(text!("{}-{number}", class.name), sketch));
        let (first, streams) =
            (self.jobs.len(), if let JobSource::Drawn { streams, .. } = class.source { streams } else { 1 });
        self.jobs.extend(sketches.iter().zip(1..).map(job));
        for start in first..first + streams {
            let mut stream = Vec::from_iter((start..self.jobs.len()).step_by(streams));
            stream.sort_by_key(|at| self.jobs[*at].0);
            self.streams.push(stream);
        }
    }

    fn in_order(mut self, client: Option<Client>) -> Arc<[Arrival]> {
        client.into_iter().for_each(|client| throttle(&mut self.jobs, &self.streams, client));
        self.jobs.sort_by_key(|(at, _)| *at);
        self.priority_classes.into_iter().chain(self.jobs).collect()
    }
}

impl Class {
    /// Each class and each field has random numbers of its own, so that changing one leaves the others as they were.
    fn sketches(&self, seed: u64, variation: u64) -> Vec<Sketch> {
        let rng = |field: &str| ChaCha8Rng::seed_from_u64(digest(&(seed, variation, self.name, field)) as u64);
        let mut sketches = match &self.source {
            JobSource::Trace(rows) => rows.clone(),
            JobSource::Drawn { streams, count, pauses } => {
                let (rng, mut clocks) = (&mut rng("arrivals"), vec![Duration::ZERO; *streams]);
                let next = |number: usize| {
                    let clock = &mut clocks[number % streams];
                    *clock += pauses.draw(rng).time();
                    Sketch { at: *clock, ..Sketch::default() }
                };
                (0..streams * *count as usize).map(next).collect()
            }
        };
        for (sketch, queue) in sketches.iter_mut().zip(self.queues.iter().cycle()) {
            sketch.queue.get_or_insert(*queue);
        }
        for (unit, spread) in &self.spreads {
            let rng = &mut rng(unit.field());
            sketches.iter_mut().for_each(|sketch| sketch.fill(*unit, spread.draw(rng)));
        }
        sketches
    }
}
