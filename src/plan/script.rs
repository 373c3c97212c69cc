//! Steps, checked and ready to run: manifests read, patches parsed, names resolved.

use std::{
    borrow::Cow,
    collections::{BTreeMap, BTreeSet},
    ops::Range,
    sync::Arc,
    time::Duration,
};

use super::{
    field::FieldTest,
    generate::{Load, Made},
    target::{Pattern, Target},
};
use crate::{
    api::{AdmissionCheck, Key, Kind, Lookup, Object, Str, Typed},
    apiserver::{Body, DeleteOptions, Part},
    controllers::{kubelet, policy},
    events::{Fault, Qualified},
    input::{InputError, Warning, Weight},
    manifest::{self, Document},
    redact::Redactor,
    releases::Component,
    scenario::{
        budget::unknown,
        format::{self, Exit, ScenarioStep, When},
        limits,
        source::{Files, Source},
    },
};

/// A step with the line that it is written on.
#[derive(Clone, Debug)]
pub struct Line {
    pub number: usize,
    /// Where in the scenario's text it is.
    pub span: Range<usize>,
    /// The worker cluster that it is played in. It is empty for the scenario's own.
    pub cluster: Str,
    pub op: Op,
    /// What reading its files gave. They count only where the step is played.
    pub warnings: Vec<Warning>,
}

#[derive(Clone, Debug)]
pub enum Op {
    Ask(Ask, Handling),
    Wait(Duration),
    Settle,
    Snapshot(String),
    Stop(Component),
    Start(Component),
    Pause(Component),
    Resume(Component),
    Upgrade(Component, String),
    Failover(Component),
    /// Whether the manager can reach the step's cluster from now on.
    Connect(bool),
    Expect(FieldTest),
    ExpectPods(Target, u32),
    Until(FieldTest),
    /// With the most actions that it takes.
    Hold(Pattern, Option<u32>),
    Release(String),
    Fail(Pattern, Fault),
    When(When, Vec<Line>),
    AnyOrder(Vec<Line>),
    Load(Arc<Load>),
    Drain(Duration),
}

/// A step that sends requests.
#[derive(Clone, Debug)]
pub enum Ask {
    Create(Arc<[Document]>),
    /// With, by position, what an earlier `Apply` said of the same object.
    Apply(Arc<[Document]>, Arc<BTreeMap<usize, Object>>),
    Change(Target, Part, Body),
    FinishPods(Target, u32, Exit),
}

impl Op {
    /// The objects that it creates or applies. Of a `Load` it is one of each sort.
    pub fn documents(&self) -> &[Document] {
        match self {
            Self::Ask(Ask::Create(documents) | Ask::Apply(documents, _), _) => documents,
            Self::Load(load) => &load.samples,
            _ => &[],
        }
    }
}

/// The kinds that are [on demand](Kind::is_on_demand) and that an object needs.
pub fn on_demand(object: &Object) -> Vec<Kind> {
    let kind = Some(object.kind()).filter(|kind| kind.is_on_demand());
    kind.into_iter().flat_map(Kind::with_descendants).filter(|kind| kind.is_on_demand()).collect()
}

/// These steps and all that are inside them.
pub fn nested(lines: &[Line]) -> Vec<&Line> {
    let with_inner = |line| match line {
        &Line { op: Op::When(_, ref inner) | Op::AnyOrder(ref inner), .. } => nested(inner),
        line => vec![line],
    };
    lines.iter().flat_map(with_inner).collect()
}

/// What becomes of a step's response.
#[derive(Clone, Debug, Default)]
pub struct Handling {
    /// From `Try`.
    pub label: Option<String>,
    /// From `Refused`.
    pub refusal: Option<String>,
}

pub struct Compiler<'a> {
    pub source: &'a Source,
    pub files: &'a Files,
    /// Every file that was read, without its secrets, by the name that the scenario has for it.
    pub read: BTreeMap<String, String>,
    pub warnings: Vec<Warning>,
    pub made: Made,
    pub has_state: bool,
    pub has_policies: bool,
    pub has_topologies: bool,
    pub kinds: BTreeSet<Kind>,
    pub has_provisioning: bool,
    pub workers: Vec<Str>,
    /// That of the `In` step being read.
    cluster: Str,
    applied: Lookup<(Str, Key), Object>,
    holds: Vec<String>,
    redactor: Redactor,
}

fn bounded(time: &str) -> Result<Duration, String> {
    kubelet::span(time)?.filter(|time| *time <= limits::SIMULATED_TIME).ok_or_else(|| limits::Limit::Time.to_string())
}

/// Checks what the manifest reader leaves to the model. Returns whether the object is part of an admission policy.
pub fn check(Document { object, file, line, .. }: &Document) -> Result<bool, InputError> {
    let checked = kubelet::check_annotations(object).and_then(|()| policy::check(object));
    checked.map_err(|message| InputError::new(file, Some(*line), message))?;
    Ok(policy::concerns(object))
}

impl<'a> Compiler<'a> {
    pub fn new(source: &'a Source, files: &'a Files) -> Self {
        let (read, warnings, made, has_state, has_policies, has_topologies, applied, holds) = Default::default();
        let (workers, cluster, kinds) = Default::default();
        let redactor = Redactor::sparing(&source.text);
        Self {
            source,
            files,
            read,
            warnings,
            made,
            has_state,
            has_policies,
            has_topologies,
            has_provisioning: false,
            workers,
            cluster,
            kinds,
            applied,
            holds,
            redactor,
        }
    }

    /// `texts` has the source text of each step.
    pub fn lines(&mut self, steps: &[ScenarioStep], texts: &[&str]) -> Result<Vec<Line>, InputError> {
        let line = |(index, step): (usize, _)| {
            let text = texts.get(index).copied().unwrap_or(&self.source.text);
            let earlier = self.warnings.len();
            let (cluster, step) = self.locate(step).map_err(|message| self.error(text, message))?;
            let op = self.op(&step, text)?;
            let mut warnings = self.warnings.split_off(earlier);
            if let Op::Ask(_, Handling { refusal: Some(_), .. }) = op {
                // What must be refused is wrong on purpose, and is never stored.
                warnings.iter_mut().filter(|it| !it.is_note()).for_each(|it| it.weight = Weight::Plain);
            }
            Ok(Line { number: self.source.line(text), span: self.source.span(text), cluster, op, warnings })
        };
        steps.iter().enumerate().map(line).collect()
    }

    /// The cluster that a step is played in, and the step without that name.
    fn locate<'s>(&self, step: &'s ScenarioStep) -> Result<(Str, Cow<'s, ScenarioStep>), String> {
        match step {
            ScenarioStep::Disconnect(name) | ScenarioStep::Reconnect(name) => {
                return Ok((self.worker(name)?, Cow::Borrowed(step)));
            }
            ScenarioStep::Drain(_) if !self.cluster.is_empty() => {
                return Err("a Drain waits for the manager's jobs, so it cannot be in a worker".into());
            }
            ScenarioStep::When(..) | ScenarioStep::AnyOrder(_) | ScenarioStep::In(..) | ScenarioStep::Create(_) => {
                return Ok((self.cluster, Cow::Borrowed(step)));
            }
            _ => {}
        }
        let (mut step, mut cluster) = (step.clone(), self.cluster);
        if let Some(subject) = step.subject_mut()
            && let Qualified(name, rest) = Qualified::read(subject)
            && !name.is_empty()
        {
            (cluster, *subject) = (self.worker(&name)?, rest.to_owned());
        }
        Ok((cluster, Cow::Owned(step)))
    }

    fn worker(&self, name: &str) -> Result<Str, String> {
        match self.workers.iter().find(|worker| **worker == name) {
            Some(worker) => Ok(*worker),
            None if self.workers.is_empty() => {
                Err(format!("{name:?} names a worker cluster, but there are no `workers`"))
            }
            None => Err(unknown("worker cluster", name, self.workers.iter().map(|it| it.as_str()))),
        }
    }

    /// The steps once for each of the workers that are listed, with commas between.
    fn in_workers(&mut self, names: &str, steps: &[ScenarioStep], text: &str) -> Result<Op, InputError> {
        let (outer, mut lines) = (self.cluster, Vec::new());
        if !outer.is_empty() {
            return Err(self.error(text, "an In cannot hold another".into()));
        }
        for name in names.split(',') {
            self.cluster = self.worker(name.trim()).map_err(|message| self.error(text, message))?;
            lines.extend(self.lines(steps, &Source::inner_steps(text))?);
        }
        self.cluster = outer;
        Ok(Op::When(When::new(), lines))
    }

    fn pattern(&self, action: &str) -> Result<Pattern, String> {
        let pattern: Pattern = action.parse()?;
        pattern.workers().try_for_each(|name| self.worker(&name).map(drop))?;
        Ok(pattern)
    }

    /// The objects of a file or a folder.
    pub fn documents(&mut self, name: &str, text: &str) -> Result<Vec<Document>, InputError> {
        let mut documents = Vec::new();
        for file in self.files.read(name).map_err(|message| self.error(text, message))? {
            let mut own = manifest::read(&file.text, &file.path, 1, &mut self.warnings)?;
            self.read.insert(file.name, self.redactor.file(&mut own, file.text, self.has_state)?);
            documents.append(&mut own);
        }
        self.checked(documents, text)
    }

    pub fn error(&self, text: &str, message: String) -> InputError {
        InputError::new(&self.source.path, Some(self.source.line(text)), message)
    }

    pub fn checked(&mut self, documents: Vec<Document>, text: &str) -> Result<Vec<Document>, InputError> {
        if documents.is_empty() {
            return Err(self.error(text, "the manifest has no objects".into()));
        }
        for document in &documents {
            self.has_policies |= check(document)?;
            self.has_topologies |= document.object.kind() == Kind::Topology;
            self.kinds.extend(on_demand(&document.object));
            self.has_provisioning |= document.object.to().is_some_and(AdmissionCheck::is_provisioning);
        }
        self.made.note(&documents);
        Ok(documents)
    }

    /// The line on which a string in a step begins.
    pub fn line_of(&self, text: &str, string: &str) -> usize {
        self.source.line_within(text, string).unwrap_or_else(|| self.source.line(text))
    }

    fn op(&mut self, step: &ScenarioStep, text: &str) -> Result<Op, InputError> {
        Ok(match step {
            ScenarioStep::Create(yaml) => {
                let line = self.line_of(text, yaml);
                let documents = manifest::read(yaml, &self.source.path, line, &mut self.warnings)?;
                Op::Ask(Ask::Create(self.checked(documents, text)?.into()), Handling::default())
            }
            ScenarioStep::Apply(name) => {
                let mut documents = self.documents(name, text)?;
                // With a starting state, an exported object is an edit of one that is there.
                if !self.has_state {
                    documents = manifest::resubmit(documents, &mut self.warnings);
                }
                let named = documents.iter().enumerate().filter(|(_, it)| !it.object.meta().name.is_empty());
                let earlier = named.filter_map(|(at, it)| {
                    Some((at, self.applied.insert((self.cluster, it.object.key()), it.object.clone())?))
                });
                let earlier = Arc::new(earlier.collect());
                Op::Ask(Ask::Apply(documents.into(), earlier), Handling::default())
            }
            ScenarioStep::Patch(object, patch) => self.patch(text, object, Part::Main, patch, false)?,
            ScenarioStep::PatchStatus(object, patch) => self.patch(text, object, Part::Status, patch, false)?,
            ScenarioStep::JsonPatch(object, patch) => self.patch(text, object, Part::Main, patch, true)?,
            ScenarioStep::JsonPatchStatus(object, patch) => self.patch(text, object, Part::Status, patch, true)?,
            ScenarioStep::Try(word, inner) | ScenarioStep::Refused(word, inner) => {
                let Op::Ask(ask, mut handling) = self.op(inner, text)? else {
                    return Err(self.error(text, "Try and Refused take a step that sends a request".into()));
                };
                let field =
                    if matches!(step, ScenarioStep::Try(..)) { &mut handling.label } else { &mut handling.refusal };
                if field.replace(word.clone()).is_some() {
                    return Err(self.error(text, "a step takes one Try and one Refused at most".into()));
                }
                Op::Ask(ask, handling)
            }
            ScenarioStep::When(when, steps) => Op::When(when.clone(), self.lines(steps, &Source::inner_steps(text))?),
            ScenarioStep::In(names, steps) => self.in_workers(names, steps, text)?,
            ScenarioStep::AnyOrder(steps) => Op::AnyOrder(self.lines(steps, &Source::inner_steps(text))?),
            ScenarioStep::Queues { template, count, trace, cohorts } => {
                self.queues(template, *count, trace.as_ref(), *cohorts, text)?
            }
            ScenarioStep::Nodes { template, levels, hosts } => self.nodes(template, levels, *hosts, text)?,
            ScenarioStep::Load { seed, client, classes } => self.load(*seed, *client, classes, text)?,
            _ => self.plain(step).map_err(|message| self.error(text, message))?,
        })
    }

    fn patch(&self, text: &str, object: &str, part: Part, patch: &str, is_list: bool) -> Result<Op, InputError> {
        let target = object.parse().map_err(|message| self.error(text, message))?;
        let value = manifest::read_value(patch, &self.source.path, self.line_of(text, patch))?;
        let body = if is_list {
            let operations = serde_json::from_value(value);
            Body::JsonPatch(Arc::new(
                operations.map_err(|why| self.error(text, format!("this is not a JSON patch: {why}")))?,
            ))
        } else if value.is_object() {
            Body::MergePatch(Arc::new(value))
        } else {
            return Err(self.error(text, "a merge patch is an object; for a list of operations use JsonPatch".into()));
        };
        Ok(Op::Ask(Ask::Change(target, part, body), Handling::default()))
    }

    /// A step with no manifest and no steps inside.
    fn plain(&mut self, step: &ScenarioStep) -> Result<Op, String> {
        Ok(match step {
            ScenarioStep::Delete(object, policy) => {
                let options = DeleteOptions::propagating(format::propagation(policy.as_deref())?);
                Op::Ask(Ask::Change(object.parse()?, Part::Main, Body::Delete(options)), Handling::default())
            }
            ScenarioStep::FinishPods(owner, count, exit) => {
                Op::Ask(Ask::FinishPods(owner.parse()?, *count, *exit), Handling::default())
            }
            ScenarioStep::Wait(time) => Op::Wait(bounded(time)?),
            ScenarioStep::Drain(time) => Op::Drain(bounded(time)?),
            ScenarioStep::Snapshot(name) => Op::Snapshot(name.clone()),
            ScenarioStep::Stop(component) => Op::Stop(component.parse()?),
            ScenarioStep::Start(component) => Op::Start(component.parse()?),
            ScenarioStep::Pause(component) => Op::Pause(component.parse()?),
            ScenarioStep::Resume(component) => Op::Resume(component.parse()?),
            ScenarioStep::Upgrade(component, version) => Op::Upgrade(component.parse()?, version.clone()),
            ScenarioStep::Failover(component) => Op::Failover(component.parse()?),
            ScenarioStep::Disconnect(_) => Op::Connect(false),
            ScenarioStep::Reconnect(_) => Op::Connect(true),
            ScenarioStep::Expect(object, path, value) => Op::Expect(FieldTest::new(object.parse()?, path, value)?),
            ScenarioStep::Until(object, path, value) => Op::Until(FieldTest::new(object.parse()?, path, value)?),
            ScenarioStep::ExpectPods(owner, count) => Op::ExpectPods(owner.parse()?, *count),
            ScenarioStep::Hold(_, Some(0)) => return Err("a Hold takes at least one action".into()),
            ScenarioStep::Hold(action, most) => {
                let pattern = self.pattern(action)?;
                self.holds.push(pattern.text.clone());
                Op::Hold(pattern, *most)
            }
            ScenarioStep::Fail(action, fault) => Op::Fail(self.pattern(action)?, *fault),
            ScenarioStep::Release(action) => match action.parse::<Pattern>()?.text {
                text if self.holds.contains(&text) => Op::Release(text),
                text => return Err(format!("no earlier step is Hold({text:?})")),
            },
            _ => Op::Settle,
        })
    }
}
