//! Steps that are added to a plan's own.

use std::{fmt, sync::Arc, time::Duration};

use crate::{
    events::Fault,
    plan::{
        Plan,
        field::FieldTest,
        script::{Line, Op},
    },
};

/// The line number of a step that is in no file yet.
pub const ADDED_LINE: usize = 0;

/// A field of a stored object, with its value, as `Until` takes them.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Cue {
    pub object: String,
    pub path: String,
    pub value: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum AddedStep {
    Hold { action: String, is_once: bool },
    Release(String),
    Fail(String, Fault),
    Until(Cue),
    Settle,
    WaitMillis(u64),
}

/// Steps that go before the plan's step at this position.
#[derive(Clone, Debug)]
pub struct Insertion {
    pub position: usize,
    /// Orders those at one position.
    pub moment: usize,
    pub steps: Vec<AddedStep>,
}

#[derive(Clone, Debug, Default)]
pub struct Script(pub Vec<Insertion>);

impl AddedStep {
    fn op(&self) -> Option<Op> {
        Some(match self {
            Self::Hold { action, is_once } => Op::Hold(action.parse().ok()?, is_once.then_some(1)),
            Self::Release(action) => Op::Release(action.clone()),
            Self::Fail(action, fault) => Op::Fail(action.parse().ok()?, *fault),
            Self::Until(Cue { object, path, value }) => {
                Op::Until(FieldTest::new(object.parse().ok()?, path, value).ok()?)
            }
            Self::Settle => Op::Settle,
            Self::WaitMillis(millis) => Op::Wait(Duration::from_millis(*millis)),
        })
    }
}

/// As a scenario writes it.
impl fmt::Display for AddedStep {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Hold { action, is_once: true } => write!(f, "Hold({action:?}, 1)"),
            Self::Hold { action, is_once: false } => write!(f, "Hold({action:?})"),
            Self::Release(action) => write!(f, "Release({action:?})"),
            Self::Fail(action, fault) => write!(f, "Fail({action:?}, {fault:?})"),
            Self::Until(Cue { object, path, value }) => write!(f, "Until({object:?}, {path:?}, {value:?})"),
            Self::Settle => write!(f, "Settle"),
            Self::WaitMillis(millis) if millis.is_multiple_of(1000) => write!(f, "Wait(\"{}s\")", millis / 1000),
            Self::WaitMillis(millis) => write!(f, "Wait(\"{millis}ms\")"),
        }
    }
}

/// A step of the plan, by position, or an added one.
#[derive(Clone, Copy)]
pub enum MergedStep<'a> {
    Own(usize),
    Added(&'a AddedStep),
}

impl Script {
    pub fn with(&self, other: &Self) -> Self {
        Self([&self.0[..], &other.0].concat())
    }

    /// The plan's steps with these among them. As in a search, only what is expected of a settled cluster is kept.
    pub fn merge<'a>(&'a self, plan: &Plan) -> Vec<MergedStep<'a>> {
        let mut insertions = Vec::from_iter(&self.0);
        insertions.sort_by_key(|it| (it.position, it.moment));
        let (mut merged, mut holds, mut is_calm) = (Vec::new(), Vec::new(), false);
        for position in 0..=plan.lines.len() {
            for step in insertions.iter().filter(|it| it.position == position).flat_map(|it| &it.steps) {
                match step {
                    AddedStep::Hold { action, .. } => holds.push(action),
                    AddedStep::Release(action) => holds.retain(|held| *held != action),
                    _ => {}
                }
                is_calm = *step == AddedStep::Settle && holds.is_empty();
                merged.push(MergedStep::Added(step));
            }
            match plan.lines.get(position).map(|line| &line.op) {
                None => break,
                Some(Op::Expect(_) | Op::ExpectPods(..)) if !is_calm && !self.0.is_empty() => continue,
                Some(Op::Expect(_) | Op::ExpectPods(..) | Op::Snapshot(_)) => {}
                Some(op) => is_calm = matches!(op, Op::Settle) && holds.is_empty(),
            }
            merged.push(MergedStep::Own(position));
        }
        merged
    }

    /// `None` if an object's name cannot be written in a step.
    pub fn apply(&self, plan: &Plan) -> Option<Arc<Plan>> {
        let line = |step| match step {
            MergedStep::Own(at) => Some((Some(at), plan.lines[at].clone())),
            MergedStep::Added(step) => Some((
                None,
                Line {
                    warnings: Vec::new(),
                    number: ADDED_LINE,
                    span: 0..0,
                    cluster: Default::default(),
                    op: step.op()?,
                },
            )),
        };
        Some(rearranged(plan, self.merge(plan).into_iter().map(line).collect::<Option<Vec<_>>>()?))
    }
}

/// A plan with these steps, each of which comes with the position that it had, if it had one.
pub fn rearranged(plan: &Plan, lines: impl IntoIterator<Item = (Option<usize>, Line)>) -> Arc<Plan> {
    let mut new = plan.clone();
    (new.lines, new.upgrades, new.blocks) = Default::default();
    for (was_at, line) in lines {
        new.upgrades.extend(was_at.and_then(|at| Some((new.lines.len(), plan.upgrades.get(&at)?.clone()))));
        new.lines.push(line);
    }
    Arc::new(new)
}
