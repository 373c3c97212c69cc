//! The classes of a `Load` step, and the drawing of their jobs.

use std::{sync::Arc, time::Duration};

use rand::SeedableRng;
use rand_chacha::ChaCha8Rng;
use rustc_hash::FxHashSet;

use super::{
    CLASS_LABEL,
    sketch::{Press, Sketch, priority_class},
    spread::Spread,
    throttle::throttle,
    units::{Unit, Value},
};
use crate::{
    api::{Key, Object, Str, Typed, WorkloadPriorityClass, digest, text},
    manifest::{Document, FieldEdit},
    scenario::{edit::ObjectPattern, load::Client},
};

#[derive(Clone, Debug)]
pub struct Class {
    pub name: Str,
    pub template: Document,
    /// Jobs that have no queue yet take these in turn.
    pub queues: Vec<Key>,
    pub source: JobSource,
    pub spreads: Vec<(Unit, Spread)>,
}

#[derive(Clone, Debug)]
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
#[derive(Clone, Debug)]
pub struct Load {
    seed: u64,
    client: Option<Client>,
    classes: Vec<Class>,
    /// What is set in its objects once they have been drawn.
    edits: Vec<(ObjectPattern, FieldEdit)>,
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
        Self { seed, client, classes, edits: Vec::new(), own: batch.in_order(client), samples, weight }
    }

    /// In order of time. A `variation` other than 0 gives other draws.
    pub fn arrivals(&self, variation: u64) -> Arc<[Arrival]> {
        if variation == 0 { self.own.clone() } else { self.draw(variation) }
    }

    fn draw(&self, variation: u64) -> Arc<[Arrival]> {
        let mut batch = Batch::default();
        self.classes.iter().for_each(|class| batch.add(class, &class.sketches(self.seed, variation)));
        for (objects, edit) in &self.edits {
            let all = batch.jobs.iter_mut().chain(&mut batch.priority_classes).map(|(_, object)| object);
            for object in all.filter(|object| objects.matches(object)) {
                // The edit was checked on the jobs of the scenario's own seed, and others differ only in amounts.
                if let Ok(Some(edited)) = edit.applied(object, &self.document(object).api_version) {
                    *object = edited;
                }
            }
        }
        batch.in_order(self.client)
    }

    /// One of its objects, with the file and the API version of its template.
    fn document(&self, object: &Object) -> Document {
        let class = self.classes.iter().find(|class| object.meta().labels.get(CLASS_LABEL) == Some(&class.name));
        let sample = self.samples.iter().find(|sample| sample.object.kind() == object.kind());
        let own = class.map(|class| &class.template).or(sample).unwrap_or(&self.classes[0].template);
        Document { object: object.clone(), ..own.clone() }
    }

    /// Takes an edit for the objects of every seed. `apply` makes it in one, and says whether it applied.
    pub fn edit(
        &mut self,
        edit: (ObjectPattern, FieldEdit),
        apply: &mut dyn FnMut(&mut Document) -> Result<bool, String>,
    ) -> Result<(), String> {
        let (mut own, mut example) = (self.own.to_vec(), None);
        for (_, object) in own.iter_mut().filter(|(_, object)| edit.0.matches(object)) {
            let mut document = self.document(object);
            if apply(&mut document)? {
                let [before, after] =
                    [&*object, &document.object].map(|it| it.as_job().map_or(0, |it| it.pods_wanted()));
                self.weight = self.weight.saturating_add((after - before).max(0).unsigned_abs() / 2);
                *object = document.object.clone();
                example = Some(document);
            }
        }
        self.samples.iter_mut().try_for_each(|sample| apply(sample).map(drop))?;
        self.samples.extend(example);
        self.own = own.into();
        self.edits.push(edit);
        Ok(())
    }

    /// The classes whose jobs do not all arrive at once.
    pub fn paced_classes(&self) -> impl Iterator<Item = Str> {
        let is_paced = |class: &&Class| match &class.source {
            JobSource::Drawn { pauses, .. } => !pauses.is_zero(),
            JobSource::Trace(rows) => rows.iter().any(|row| !row.at.is_zero()),
        };
        self.classes.iter().filter(is_paced).map(|class| class.name)
    }

    /// Makes the jobs of one class, or of all, arrive more often by a factor.
    pub fn intensify(&mut self, name: Option<&str>, factor: f64) {
        for class in self.classes.iter_mut().filter(|class| name.is_none_or(|name| class.name == name)) {
            match &mut class.source {
                JobSource::Drawn { pauses, .. } => pauses.shorten(factor),
                JobSource::Trace(rows) => rows.iter_mut().for_each(|row| {
                    row.at = Duration::from_micros((row.at.as_micros() as f64 / factor) as u64);
                }),
            }
        }
        self.own = self.draw(0);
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
        sketches.iter_mut().for_each(Sketch::share_totals);
        sketches
    }
}
