//! The judge and the measures need nothing but events: saved ones give the same results as the run did.

use std::{
    cell::{RefCell, RefMut},
    io::{BufRead, BufReader, BufWriter, Seek, Write},
    path::{Path, PathBuf},
    sync::Arc,
};

use serde::{Deserialize, Serialize};
use serde_json::json;

use super::Meter;
use crate::{
    api::{Key, Object, Str, Time},
    apiserver::Body,
    backend::simulator::Run,
    events::{Cluster, Event, Evidence, Fact, Handled, Insight, ReportedMemory, Scheduled, Step, Topic, What},
    judge::{Judge, Violation},
    plan::{Plan, Scenario},
    play::{Observation, Outcome, Setup, Watcher},
    releases::Component,
    scenario::Settings,
};

/// What the judge was told of the inside of the processes after one event.
#[derive(Clone, Default, Serialize, Deserialize)]
struct Answers {
    agenda: Vec<Scheduled>,
    is_only_retrying: bool,
    memory: Vec<((Component, Topic), Vec<ReportedMemory>)>,
    current: Vec<(Component, Key)>,
    behind: Vec<(Component, Key, Option<Object>)>,
    workers: Vec<(Str, Answers)>,
}

impl Insight for Answers {
    fn agenda(&self) -> Box<dyn Iterator<Item = Scheduled> + '_> {
        Box::new(self.agenda.iter().copied())
    }

    fn is_only_retrying(&self) -> bool {
        self.is_only_retrying
    }

    fn memory(&self, component: Component, topic: Topic) -> Option<Vec<ReportedMemory>> {
        self.memory.iter().find(|(of, _)| *of == (component, topic)).map(|(_, memory)| memory.clone())
    }

    fn handled(&self, component: Component, key: Key) -> Handled<'_> {
        match self.behind.iter().find(|(of, at, _)| (*of, *at) == (component, key)) {
            Some((.., seen)) => Handled::Older(seen.as_ref()),
            None if self.current.contains(&(component, key)) => Handled::Stored,
            None => Handled::Unknown,
        }
    }

    fn in_worker(&self, name: Str) -> Option<Box<dyn Insight + '_>> {
        let answers = self.workers.iter().find(|(own, _)| *own == name).map(|(_, answers)| answers.clone());
        Some(Box::new(answers.unwrap_or_default()))
    }
}

/// Passes questions on, and keeps the answers.
struct Scribe<'a> {
    asked: Box<dyn Insight + 'a>,
    kept: &'a RefCell<Answers>,
    /// The position of its worker in the answers, unless it asks the scenario's own cluster.
    worker: Option<usize>,
}

impl Scribe<'_> {
    fn answers(&self) -> RefMut<'_, Answers> {
        RefMut::map(self.kept.borrow_mut(), |all| match self.worker {
            Some(position) => &mut all.workers[position].1,
            None => all,
        })
    }
}

impl Insight for Scribe<'_> {
    fn agenda(&self) -> Box<dyn Iterator<Item = Scheduled> + '_> {
        Box::new(self.asked.agenda().enumerate().map(|(position, due)| {
            let agenda = &mut self.answers().agenda;
            agenda.extend((position == agenda.len()).then_some(due));
            due
        }))
    }

    fn is_only_retrying(&self) -> bool {
        self.answers().is_only_retrying = self.asked.is_only_retrying();
        self.asked.is_only_retrying()
    }

    fn memory(&self, component: Component, topic: Topic) -> Option<Vec<ReportedMemory>> {
        let memory = self.asked.memory(component, topic);
        memory.inspect(|memory| self.answers().memory.push(((component, topic), memory.clone())))
    }

    fn handled(&self, component: Component, key: Key) -> Handled<'_> {
        let (handled, answers) = (self.asked.handled(component, key), &mut self.answers());
        match handled {
            Handled::Unknown => {}
            Handled::Stored => answers.current.push((component, key)),
            Handled::Older(seen) => answers.behind.push((component, key, seen.cloned())),
        }
        handled
    }

    fn in_worker(&self, name: Str) -> Option<Box<dyn Insight + '_>> {
        let workers = &mut self.answers().workers;
        let position = workers.iter().position(|(own, _)| *own == name).unwrap_or_else(|| {
            workers.push((name, Answers::default()));
            workers.len() - 1
        });
        Some(Box::new(Scribe { asked: self.asked.in_worker(name)?, kept: self.kept, worker: Some(position) }))
    }
}

/// A judge and a meter with a cluster of their own.
struct Reader {
    cluster: Cluster,
    judge: Judge,
    meter: Meter,
}

impl Reader {
    fn new(began: Time, evidence: &'static [Evidence]) -> Self {
        Self { cluster: Cluster::new(began), judge: Judge::new(evidence), meter: Meter::default() }
    }

    fn read(&mut self, event: &Event, is_end: bool, insight: Option<&dyn Insight>) {
        let Self { cluster, judge, meter } = self;
        cluster.apply(event);
        if is_end {
            return judge.finish(cluster, insight);
        }
        judge.observe(event, cluster, insight);
        meter.stepped(&Observation { event, cluster, violations: judge.violations(), was_held: false });
    }
}

fn seen_from_outside(mut event: Event) -> Event {
    event.step.cause = None;
    if !matches!(event.step.action.what, What::Step | What::Send(..) | What::Reply(..) | What::Deliver) {
        event.step = Step::idle(event.step.id, event.step.at);
    }
    event.facts.retain(|fact| !matches!(fact, Fact::Began { .. } | Fact::Ended { .. } | Fact::Note(_)));
    for fact in &mut event.facts {
        if let Fact::Exchange(exchange) = fact {
            exchange.workings = None;
            if let Body::Update { meant, .. } = &mut exchange.request.body {
                *meant = None;
            }
        }
    }
    event
}

/// Plays the ordinary schedule, and writes each event on a line with what the judge asked after it.
fn save(plan: &Arc<Plan>, file: &mut impl Write) -> (Time, Outcome, Meter) {
    let (mut run, mut meter) = (Run::new(plan, &Setup::default()), Meter::default());
    let mut asker = Reader::new(run.cluster().began(), Evidence::ALL);
    let mut write = |run: &Run, is_end| {
        let world = run.world();
        let kept = RefCell::default();
        let scribe = Scribe { asked: Box::new(world.insight()), kept: &kept, worker: None };
        asker.read(run.event(), is_end, Some(&scribe));
        writeln!(file, "{}", serde_json::to_string(&(run.event(), is_end, &kept)).unwrap()).unwrap();
    };
    while let Some(offer) = run.offer() {
        run.take(&offer, None);
        run.show(&mut meter, false);
        write(&run, false);
    }
    write(&run, true);
    (run.cluster().began(), run.outcome(), meter)
}

/// Returns how many violations the full events and the stripped ones gave.
fn check(path: &Path) -> (usize, usize) {
    let plan = Plan::new(&Scenario::open(path).unwrap(), &Settings::default()).unwrap();
    let mut file = BufWriter::new(tempfile::tempfile().unwrap());
    let (began, outcome, meter) = save(&plan, &mut file);
    let mut file = file.into_inner().unwrap();
    file.rewind().unwrap();
    let (mut full, mut blind) = (Reader::new(began, Evidence::ALL), Reader::new(began, Evidence::FROM_PROXY));
    for line in BufReader::new(file).lines() {
        let (event, is_end, answers): (Event, bool, Answers) = serde_json::from_str(&line.unwrap()).unwrap();
        full.read(&event, is_end, Some(&answers));
        blind.read(&seen_from_outside(event), is_end, None);
    }
    let name = path.display();
    let built_in = outcome.violations.iter().filter(|it| crate::judge::NAMES.contains(&it.invariant));
    assert_eq!(Vec::from_iter(full.judge.violations()), Vec::from_iter(built_in), "{name}");
    assert_eq!(json!(full.meter.finish(&outcome).churn), json!(meter.finish(&outcome).churn), "{name}");
    for found in blind.judge.violations() {
        let is_same = |it: &Violation| (it.invariant, it.object) == (found.invariant, found.object);
        assert!(full.judge.violations().iter().any(is_same), "{name}: only when stripped: {}", found.message);
    }
    (full.judge.violations().len(), blind.judge.violations().len())
}

fn shipped(are_loads: bool) -> Vec<PathBuf> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("scenarios");
    let paths = walkdir::WalkDir::new(&root).sort_by_file_name().into_iter().map(|entry| entry.unwrap().into_path());
    let is_scenario = |name: &str| name.ends_with(".ron") && !name.ends_with(".witness.ron");
    let is_wanted = |path: &PathBuf| path.starts_with(root.join("load")) == are_loads;
    paths.filter(|path| is_scenario(&path.to_string_lossy())).filter(is_wanted).collect()
}

#[test]
fn saved_events_give_the_same_results_and_stripped_ones_no_more() {
    let (full, stripped): (Vec<_>, Vec<_>) = shipped(false).iter().map(|path| check(path)).unzip();
    let (full, stripped) = (full.iter().sum::<usize>(), stripped.iter().sum::<usize>());
    assert!(stripped > 20 && full > stripped, "{full} violations, and {stripped} when stripped");
}

#[test]
#[ignore = "takes a release build"]
fn saved_events_of_loads_give_the_same_results() {
    let checked = Vec::from_iter(shipped(true).iter().map(|path| check(path)));
    assert!(checked.len() > 2);
}
