//! Users' own invariants: CEL in a scenario, or code through the library.

use std::{
    hash::{Hash, Hasher},
    ops::ControlFlow,
    sync::Arc,
};

use serde_json::json;

use super::{Judge, Repose, Violation};
use crate::{
    api::{Key, Kind, List, Object, Str, Typed, wire},
    apiserver::Read,
    events::{Cluster, Event},
    expression::{self, Expression, Value},
    input::{InputError, Warning},
};

/// The signature of a `reached` rule that never came true. A search reports it only if no schedule reached it.
pub const UNREACHED: &str = "never reached";

/// How many rules a scenario may have.
pub const MOST_RULES: usize = 64;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RuleMoment {
    Always,
    Settled,
    Reached,
}

/// A check in code. Its error is the finding's message.
pub type Predicate = Arc<dyn Fn(&Cluster) -> Result<(), String> + Send + Sync>;

#[derive(Clone)]
enum Test {
    Cel(CelTest),
    Code(Predicate),
}

#[derive(Clone)]
pub struct CelTest {
    pub expression: Arc<Expression>,
    /// The kind of `object`, if the rule is about each object by itself.
    pub each: Option<Kind>,
    /// The kinds whose lists it reads.
    pub lists: Vec<Kind>,
    pub message: Option<String>,
    /// Where it is written.
    pub file: Arc<str>,
    pub line: Option<usize>,
}

#[derive(Clone)]
pub struct UserInvariant {
    pub name: Str,
    moment: RuleMoment,
    test: Test,
}

impl std::fmt::Debug for UserInvariant {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str(&self.name)
    }
}

/// An object as rules see it. Go leaves zeros out of its JSON, which would make every rule guard against that.
fn shown(object: &Object, cluster: &Cluster) -> Value {
    let json = wire::encode(object, cluster.api_version(object.kind()));
    let mut filled = json!({"metadata": {"labels": {}, "annotations": {}, "finalizers": [], "ownerReferences": []}});
    filled["status"] = match object.kind() {
        Kind::Job => json!({"conditions": [], "active": 0, "ready": 0, "terminating": 0, "succeeded": 0, "failed": 0}),
        Kind::ClusterQueue | Kind::LocalQueue => {
            json!({"conditions": [], "pendingWorkloads": 0, "reservingWorkloads": 0, "admittedWorkloads": 0})
        }
        kind if kind.is_serving() => {
            json!({"conditions": [], "replicas": 0, "readyReplicas": 0, "updatedReplicas": 0, "availableReplicas": 0})
        }
        _ => json!({"conditions": []}),
    };
    json_patch::merge(&mut filled, &json);
    expression::from_json(&filled)
}

fn stored(cluster: &Cluster, kind: Kind) -> impl Iterator<Item = &Object> {
    cluster.store.all(kind).into_iter().filter(move |object| is_of(kind, object.kind()))
}

/// A scenario names kinds in lower case.
fn is_of(wanted: Kind, kind: Kind) -> bool {
    wanted.name().eq_ignore_ascii_case(kind.name())
}

impl UserInvariant {
    pub fn code(name: &str, moment: RuleMoment, check: Predicate) -> Self {
        Self { name: name.into(), moment, test: Test::Code(check) }
    }

    pub fn cel(name: &str, moment: RuleMoment, test: CelTest) -> Self {
        Self { name: name.into(), moment, test: Test::Cel(test) }
    }

    fn reads(&self, kind: Kind) -> bool {
        match &self.test {
            Test::Cel(CelTest { each, lists, .. }) => each.iter().chain(lists).any(|own| is_of(*own, kind)),
            Test::Code(_) => true,
        }
    }

    /// Gives `visit` each case in which the test comes out as `wanted`, with its object and a message, until that
    /// breaks off. With `only`, a rule about each object by itself looks at no other.
    fn search(
        &self,
        cluster: &Cluster,
        wanted: bool,
        only: Option<Key>,
        visit: &mut dyn FnMut(Option<Key>, String) -> ControlFlow<()>,
    ) -> Result<(), InputError> {
        match &self.test {
            Test::Code(check) => {
                let result = check(cluster);
                if result.is_ok() == wanted {
                    _ = visit(only, result.err().unwrap_or_default());
                }
                Ok(())
            }
            Test::Cel(test) => test.search(cluster, wanted, only, visit).map_err(|error| {
                InputError::new(
                    &test.file,
                    test.line,
                    format!("invariant {:?} cannot be evaluated: {error}", self.name),
                )
            }),
        }
    }

    /// Whether it speaks of all objects of kinds of which there are none. A rule that counts them has something to say.
    fn is_vacuous(&self, cluster: &Cluster) -> bool {
        let Test::Cel(CelTest { expression, each, lists, .. }) = &self.test else { return false };
        let is_empty = |kind: &Kind| stored(cluster, *kind).next().is_none();
        each.as_ref().map_or_else(|| expression.text.contains(".all(") && lists.iter().all(is_empty), is_empty)
    }

    /// Whether its moment has come. Beside retries, only a rule about each object by itself can leave some out.
    fn applies(&self, repose: Repose) -> bool {
        match (self.moment, repose, &self.test) {
            (RuleMoment::Always | RuleMoment::Reached, ..) | (_, Repose::Whole, _) => true,
            (_, Repose::BesideRetries, Test::Cel(test)) => test.each.is_some() && test.lists.is_empty(),
            _ => false,
        }
    }

    fn violation(&self, cluster: &Cluster, object: Option<Key>, message: String, signature: &str) -> Violation {
        Violation {
            invariant: self.name.as_str(),
            object: object.unwrap_or(Key::cluster(Kind::Other("Invariant".into()), self.name)),
            message,
            signature: signature.into(),
            step: if signature == UNREACHED { 0 } else { cluster.steps() },
            at: cluster.elapsed(),
        }
    }

    fn broken(&self, cluster: &Cluster, object: Option<Key>, message: &str) -> Violation {
        let when = if self.moment == RuleMoment::Settled { "Settled at" } else { "At" };
        let message = format!("{when} {:.3}s: {}.", cluster.elapsed().as_secs_f64(), message.trim_end_matches('.'));
        self.violation(cluster, object, message, "broken")
    }
}

impl CelTest {
    fn search(
        &self,
        cluster: &Cluster,
        wanted: bool,
        only: Option<Key>,
        visit: &mut dyn FnMut(Option<Key>, String) -> ControlFlow<()>,
    ) -> Result<(), String> {
        let Self { expression, each, lists, message, .. } = self;
        let list =
            |kind: &Kind| (kind.plural(), Vec::from_iter(stored(cluster, *kind).map(|it| shown(it, cluster))).into());
        let mut variables: Vec<(&str, Value)> = lists.iter().map(list).collect();
        let message = || message.clone().unwrap_or_else(|| format!("`{}` is false", expression.text));
        let Some(kind) = each else {
            if expression.test(&variables)? == wanted {
                _ = visit(only, message());
            }
            return Ok(());
        };
        let objects: Vec<_> = match only.filter(|_| lists.is_empty()) {
            Some(key) => cluster.store.find(key).into_iter().collect(),
            None => stored(cluster, *kind).collect(),
        };
        for object in objects {
            variables.truncate(lists.len());
            variables.push(("object", shown(object, cluster)));
            if expression.test(&variables).map_err(|error| format!("on {}: {error}", object.key()))? == wanted
                && visit(Some(object.key()), format!("for {}, {}", object.key(), message())).is_break()
            {
                break;
            }
        }
        Ok(())
    }
}

/// Applies the rules to one run. Each is reported once, and once more for a case that the user accepts.
#[derive(Clone, Default)]
pub struct RuleChecker {
    /// A bit for each rule that has broken or been reached.
    decided: u64,
    /// A bit for each rule that has broken in a way that the user accepts.
    accepted: u64,
    /// A bit for each rule that has been evaluated since its objects last changed.
    checked: u64,
    /// A bit for each rule that has been evaluated with something to judge.
    judged: u64,
    /// The same, where objects that wait for a retry were left out.
    checked_in_part: u64,
    pub violations: List<Violation>,
}

impl RuleChecker {
    /// Called once the judge has seen the event. An expression that cannot be evaluated is an error in the scenario.
    pub fn observe(
        &mut self,
        rules: &[UserInvariant],
        event: &Event,
        cluster: &Cluster,
        judge: &Judge,
    ) -> Result<(), InputError> {
        if rules.is_empty() {
            return Ok(());
        }
        let (written, repose) = (event.exchanges().find(|it| it.changed_store()).map(|it| it.key), judge.rest.0.repose);
        for (rule, bit) in rules.iter().zip((0..MOST_RULES).map(|at| 1 << at)) {
            let read = written.filter(|key| rule.reads(key.kind));
            let only = read.filter(|_| self.checked & bit != 0);
            self.checked &= !read.map_or(0, |_| bit);
            self.checked_in_part &= !read.map_or(0, |_| bit);
            let is_in_part = rule.moment == RuleMoment::Settled && repose == Repose::BesideRetries;
            let checked = if is_in_part { self.checked | self.checked_in_part } else { self.checked };
            if (self.decided | checked) & bit != 0 || !rule.applies(repose) {
                continue;
            }
            *(if is_in_part { &mut self.checked_in_part } else { &mut self.checked }) |= bit;
            if self.judged & bit == 0 && !rule.is_vacuous(cluster) {
                self.judged |= bit;
            }
            rule.search(cluster, rule.moment == RuleMoment::Reached, only, &mut |object, message| match object
                .is_some_and(|object| is_in_part && judge.excuses(cluster, object))
            {
                true => ControlFlow::Continue(()),
                false if rule.moment == RuleMoment::Reached => self.decide(bit),
                false => self.report(bit, rule.broken(cluster, object, &message), judge),
            })?;
        }
        Ok(())
    }

    fn decide(&mut self, bit: u64) -> ControlFlow<()> {
        self.decided |= bit;
        ControlFlow::Break(())
    }

    /// Says, once a run has ended, which of the rules that held had nothing to judge, or missed its last changes.
    pub fn unjudged(&self, rules: &[UserInvariant], file: &str) -> impl Iterator<Item = Warning> {
        let open =
            rules.iter().enumerate().filter(|(at, it)| it.moment != RuleMoment::Reached && self.decided >> at & 1 == 0);
        open.filter_map(move |(at, rule)| {
            let why = match ((self.checked | self.checked_in_part) >> at & 1, self.judged >> at & 1) {
                (0, _) => "was not judged on the final state, since the cluster did not settle",
                (_, 0) => "was never judged, since it never had an object to judge",
                _ => return None,
            };
            let line = if let Test::Cel(test) = &rule.test { test.line } else { None };
            Some(
                Warning::new(file, line, format!("invariant {:?} {why}", rule.name.as_str()))
                    .leaving_gap(rule.name.as_str()),
            )
        })
    }

    fn report(&mut self, bit: u64, violation: Violation, judge: &Judge) -> ControlFlow<()> {
        if !judge.accepts(&violation) {
            self.violations.push(violation);
            return self.decide(bit);
        }
        if self.accepted & bit == 0 {
            self.violations.push(violation);
        }
        self.accepted |= bit;
        ControlFlow::Continue(())
    }

    /// Reports what should have been reached and was not.
    pub fn finish(&mut self, rules: &[UserInvariant], cluster: &Cluster) {
        let decided = self.decided;
        for (_, rule) in
            rules.iter().enumerate().filter(|(at, rule)| rule.moment == RuleMoment::Reached && decided >> at & 1 == 0)
        {
            let what = if let Test::Cel(CelTest { expression, .. }) = &rule.test {
                format!("`{}`", expression.text)
            } else {
                "It".into()
            };
            let message = format!("{what} was never true, so the test did not hit its window.");
            self.violations.push(rule.violation(cluster, None, message, UNREACHED));
        }
    }
}

impl Hash for RuleChecker {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.decided.hash(state);
    }
}
