//! Checks the `Queues`, `Nodes` and `Load` steps, and reads the files that they name.

use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};

use super::{
    CLASS_LABEL, Load, MOST_JOBS,
    class::{Class, JobSource},
    nodes, queues,
    spread::Spread,
    too_many_jobs, trace,
    units::Unit,
};
use crate::{
    api::{Key, Kind, Str, Typed},
    apiserver::formats,
    input::{InputError, suggestion},
    kinds,
    manifest::{self, Document},
    plan::script::{Ask, Compiler, Handling, Op},
    scenario::{
        load::{self, Arrivals, Client, Trace},
        source::Named,
    },
};

/// Leaves room for a number in the 63 characters of a Job's name.
const LONGEST_NAME: usize = 55;

/// What the steps so far create, as far as a `Load` step depends on it.
#[derive(Default)]
pub struct Made {
    queues: Vec<Key>,
    /// The LocalQueue of each tenant of a trace.
    tenants: FxHashMap<String, Key>,
    classes: FxHashSet<Str>,
    jobs: u64,
}

impl Made {
    pub fn note(&mut self, documents: &[Document]) {
        self.queues.extend(documents.iter().map(|it| it.object.key()).filter(|key| key.kind == Kind::LocalQueue));
    }

    /// The LocalQueues whose name, or `namespace/name`, is the pattern or starts with what precedes its `*`.
    fn matching(&self, pattern: &str) -> Result<Vec<Key>, String> {
        let name = |key: &Key| if pattern.contains('/') { key.path() } else { key.name.to_string() };
        let fits = |name: String| pattern.strip_suffix('*').map_or(name == pattern, |start| name.starts_with(start));
        let mut seen = FxHashSet::default();
        let found = Vec::from_iter(self.queues.iter().copied().filter(|key| fits(name(key)) && seen.insert(*key)));
        if found.is_empty() {
            let hint = suggestion(pattern, self.queues.iter().map(name));
            return Err(format!("no earlier step creates a LocalQueue {pattern:?}{hint}"));
        }
        Ok(found)
    }

    fn name(&mut self, written: &load::Class, template: &Document) -> Result<Str, String> {
        let meta = template.object.meta();
        let own = if meta.name.is_empty() { meta.generate_name.trim_end_matches('-') } else { &meta.name };
        let name = Str::from(written.name.as_deref().unwrap_or(own));
        if name.len() > LONGEST_NAME || !formats::dns_label(&name).is_empty() {
            return Err(format!("the name {name:?} is not up to {LONGEST_NAME} lower-case letters, digits and `-`"));
        }
        if !self.classes.insert(name) {
            return Err(format!("an earlier class is also named {name:?}; give this one a `name`"));
        }
        Ok(name)
    }

    fn count(&mut self, jobs: u64) -> Result<(), String> {
        self.jobs = self.jobs.saturating_add(jobs);
        match jobs {
            0 => Err("this class has no jobs".into()),
            _ if self.jobs > MOST_JOBS => Err(too_many_jobs()),
            _ => Ok(()),
        }
    }
}

impl Compiler<'_> {
    pub fn queues(
        &mut self,
        template: &str,
        count: Option<u64>,
        trace: Option<&Trace>,
        cohorts: Option<u64>,
        text: &str,
    ) -> Result<Op, InputError> {
        let (template, tenants) =
            (self.template(template, text)?, trace.map(|trace| self.tenants(trace, text)).transpose()?);
        let documents = match (count, &tenants) {
            (Some(count), None) => queues::copies(&template, count, |number| number.to_string(), cohorts),
            (None, Some(_)) if template.iter().filter(|it| it.object.kind() == Kind::LocalQueue).count() != 1 => {
                Err("the template for a tenant's queues needs just one LocalQueue".into())
            }
            (None, Some(tenants)) => {
                let suffixes = queues::suffixes(tenants);
                queues::copies(&template, tenants.len() as u64, |number| suffixes[number as usize - 1].clone(), cohorts)
            }
            _ => Err("Queues has one of `count` and `trace`".into()),
        };
        let documents = documents.map_err(|message| self.error(text, message))?;
        let local = documents.iter().map(|it| it.object.key()).filter(|key| key.kind == Kind::LocalQueue);
        self.made.tenants.extend(tenants.into_iter().flatten().zip(local));
        self.made.note(&documents);
        Ok(Op::Ask(Ask::Create(documents.into()), Handling::default()))
    }

    pub fn nodes(
        &mut self,
        template: &str,
        levels: &[(String, u64)],
        hosts: u64,
        text: &str,
    ) -> Result<Op, InputError> {
        let documents = nodes::site(&self.template(template, text)?, levels, hosts);
        Ok(Op::Ask(Ask::Create(documents.map_err(|message| self.error(text, message))?.into()), Handling::default()))
    }

    fn trace_file(&self, options: &Trace) -> Result<Named, String> {
        trace::check(options)?;
        Ok(self.files.read(&options.file)?.swap_remove(0))
    }

    fn tenants(&mut self, options: &Trace, text: &str) -> Result<Vec<String>, InputError> {
        let file = self.trace_file(options).map_err(|message| self.error(text, message))?;
        let tenants = trace::tenants(&file, options)?;
        self.read.insert(file.name, file.text);
        Ok(tenants)
    }

    pub fn load(
        &mut self,
        seed: u64,
        client: Option<Client>,
        classes: &[load::Class],
        text: &str,
    ) -> Result<Op, InputError> {
        if classes.is_empty() {
            return Err(self.error(text, "Load needs at least one class".into()));
        }
        let texts = load::class_texts(text);
        let class = |(at, class)| self.class(class, texts.get(at).copied().unwrap_or(text));
        let classes = classes.iter().enumerate().map(class).collect::<Result<_, _>>()?;
        Ok(Op::Load(Arc::new(Load::new(seed, client, classes))))
    }

    /// A path has neither a line break nor a brace, and a manifest has one or the other.
    fn template(&mut self, written: &str, text: &str) -> Result<Vec<Document>, InputError> {
        let queues = self.made.queues.len();
        let documents = if written.contains(['\n', '{']) {
            let line = self.line_of(text, written);
            manifest::read(written, &self.source.path, line, &mut self.warnings).and_then(|it| self.checked(it, text))
        } else {
            self.documents(written, text)
        };
        // The template's own objects are never created.
        self.made.queues.truncate(queues);
        documents
    }

    fn class(&mut self, written: &load::Class, text: &str) -> Result<Class, InputError> {
        let (path, line) = (&self.source.path, self.source.line(text));
        let refuse = |message: String| InputError::new(path, Some(line), message);
        let is_job = |it: &Document| it.object.kind().is_job() || it.object.kind() == Kind::Workload;
        let mut template = match <[_; 1]>::try_from(self.template(&written.template, text)?) {
            Ok([template]) if is_job(&template) => template,
            _ => {
                let jobs = Vec::from_iter(kinds::job_kinds().map(Kind::name)).join(", ");
                return Err(refuse(format!("the template of a class is one {jobs} or Workload")));
            }
        };
        let name = self.made.name(written, &template).map_err(refuse)?;
        template.object.meta_mut().labels.insert(CLASS_LABEL, name);
        let queues = written.queues.as_ref().map_or(Ok(Vec::new()), |it| self.made.matching(it)).map_err(refuse)?;
        let is_bare = template.object.kind() == Kind::Workload;
        let spreads = spreads(written, is_bare).map_err(refuse)?;
        let source = match &written.trace {
            None => drawn(written, queues.len()).map_err(refuse)?,
            Some(_) if written.arrivals.is_some() || written.per_queue.is_some() => {
                return Err(refuse("a trace has its own arrivals, so leave out `arrivals` and `per_queue`".into()));
            }
            Some(options) => {
                let (file, most) = (self.trace_file(options).map_err(refuse)?, written.count.unwrap_or(u64::MAX));
                let companion = trace::companion(&options.file).and_then(|name| self.files.read(&name).ok()?.pop());
                let (known, tenants, has_runtime) = (&self.made.queues, &self.made.tenants, written.runtime.is_some());
                let reads_tenants = queues.is_empty() && !tenants.is_empty();
                let wanted = trace::Wanted {
                    options,
                    queues: &queues,
                    known,
                    is_bare,
                    most,
                    tenants,
                    reads_tenants,
                    has_runtime,
                };
                let rows = trace::read(&file, companion.as_ref(), &wanted, &mut self.warnings)?;
                self.read.extend([file].into_iter().chain(companion).map(|file| (file.name, file.text)));
                JobSource::Trace(rows)
            }
        };
        let jobs = match &source {
            JobSource::Drawn { streams, count, .. } => count.saturating_mul(*streams as u64),
            JobSource::Trace(rows) => rows.len() as u64,
        };
        self.made.count(jobs).map_err(refuse)?;
        Ok(Class { name, template, queues, source, spreads })
    }
}

fn drawn(written: &load::Class, queues: usize) -> Result<JobSource, String> {
    let (streams, count) = match (written.count, written.per_queue) {
        (Some(count), None) => (1, count),
        (None, Some(count)) if queues > 0 => (queues, count),
        (None, Some(_)) => return Err("`per_queue` needs `queues`".into()),
        _ => return Err("a class has one of `count`, `per_queue` and `trace`".into()),
    };
    let pauses = Spread::pauses(written.arrivals.as_ref().unwrap_or(&Arrivals::AtOnce));
    Ok(JobSource::Drawn { streams, count, pauses: pauses.map_err(|why| format!("arrivals: {why}"))? })
}

fn spreads(written: &load::Class, is_bare: bool) -> Result<Vec<(Unit, Spread)>, String> {
    let fields = [(Unit::Pods, &written.pods), (Unit::Time, &written.runtime), (Unit::Priority, &written.priority)];
    let fields = fields.into_iter().filter_map(|(unit, draw)| Some((unit, draw.as_ref()?)));
    let requests = written.requests.iter().map(|(name, draw)| (Unit::Resource(name.as_str().into()), draw));
    let spread = |(unit, draw)| match Spread::new(draw, unit) {
        Ok(spread) if is_bare && spread.has_names() => Err("priority: a bare Workload takes a number".into()),
        Ok(spread) => Ok((unit, spread)),
        Err(why) => Err(format!("{}: {why}", unit.field())),
    };
    fields.chain(requests).map(spread).collect()
}
