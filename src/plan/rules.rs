//! Users' own invariants: CEL in a scenario, or code through the library.

use std::{
    hash::{Hash, Hasher},
    sync::Arc,
};

use serde_json::json;

use super::target;
use crate::{
    api::{Key, Kind, List, Object, Str, Typed, wire},
    apiserver::Read,
    expression::{self, Expression, Value},
    input::{InputError, suggestion},
    judge::{self, Violation},
    runtime::{Fact, World},
    scenario::{format, source::Source},
};

/// The signature of a `reached` rule that never came true. A search reports it only if no schedule reached it.
pub const UNREACHED: &str = "never reached";

/// How many rules a scenario may have.
const MOST_RULES: usize = 64;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Moment {
    Always,
    Settled,
    Reached,
}

/// A check in code. Its error is the finding's message.
pub type Check = Arc<dyn Fn(&World) -> Result<(), String> + Send + Sync>;

#[derive(Clone)]
enum Test {
    Cel {
        expression: Arc<Expression>,
        each: Option<Kind>,
        lists: Vec<Kind>,
        message: Option<String>,
        line: Option<usize>,
    },
    Code(Check),
}

#[derive(Clone)]
pub struct Rule {
    pub name: Str,
    moment: Moment,
    test: Test,
}

impl std::fmt::Debug for Rule {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str(&self.name)
    }
}

/// An object as rules see it. Go leaves zeros out of its JSON, which would make every rule guard against that.
fn shown(object: &Object, world: &World) -> Value {
    let json = wire::encode(object, world.api_version(object.kind()));
    let mut filled = json!({"metadata": {"labels": {}, "annotations": {}, "finalizers": [], "ownerReferences": []}});
    filled["status"] = match object.kind() {
        Kind::Job => json!({"conditions": [], "active": 0, "ready": 0, "terminating": 0, "succeeded": 0, "failed": 0}),
        Kind::ClusterQueue | Kind::LocalQueue => {
            json!({"conditions": [], "pendingWorkloads": 0, "reservingWorkloads": 0, "admittedWorkloads": 0})
        }
        _ => json!({"conditions": []}),
    };
    json_patch::merge(&mut filled, &json);
    expression::from_json(&filled)
}

fn stored(world: &World, kind: Kind) -> impl Iterator<Item = &Object> {
    world.store.all(kind).into_iter().filter(move |object| is_of(kind, object.kind()))
}

/// A scenario names kinds in lower case.
fn is_of(wanted: Kind, kind: Kind) -> bool {
    wanted.name().eq_ignore_ascii_case(kind.name())
}

impl Rule {
    pub fn code(name: &str, moment: Moment, check: Check) -> Self {
        Self { name: name.into(), moment, test: Test::Code(check) }
    }

    pub fn compile(written: &format::Rule, source: &Source) -> Result<Self, InputError> {
        let error =
            |message: String| source.error_at_string(&written.name, format!("invariant {:?}: {message}", written.name));
        let moments = [
            (Moment::Always, &written.always),
            (Moment::Settled, &written.settled),
            (Moment::Reached, &written.reached),
        ];
        let given: Vec<_> = moments.into_iter().filter_map(|(moment, text)| Some((moment, text.as_ref()?))).collect();
        let [(moment, text)] = given[..] else {
            return Err(error("give just one of always, settled and reached".into()));
        };
        let expression = Expression::compile(text).map_err(error)?;
        let names = expression.variables();
        let lists = Kind::MODELLED.iter().copied().filter(|kind| names.iter().any(|name| name == kind.plural()));
        let (lists, each) = (Vec::from_iter(lists), written.each.as_deref().map(target::kind_named));
        if let Some(Kind::Other(name)) = each {
            let hint = suggestion(&name, Kind::MODELLED.iter().map(|kind| kind.name().to_lowercase()));
            if !hint.is_empty() {
                return Err(error(format!("there is no kind {name:?}{hint}")));
            }
        }
        if lists.is_empty() && each.is_none() {
            return Err(error(
                "it reads no objects; use a list such as `jobs`, or `each: \"job\"` and `object`".into(),
            ));
        }
        let (message, line) = (written.message.clone(), error(String::new()).line);
        let test = Test::Cel { expression: Arc::new(expression), each, lists, message, line };
        Ok(Self { name: written.name.as_str().into(), moment, test })
    }

    /// Names must not clash, and each rule has one bit in a [`Referee`].
    pub fn check_all(rules: &[Self], source: &Source) -> Result<(), InputError> {
        let is_taken = |at: usize, name| judge::NAMES.contains(&name) || rules[..at].iter().any(|it| it.name == name);
        match rules.iter().enumerate().find(|(at, rule)| is_taken(*at, rule.name.as_str()) || rule.name.is_empty()) {
            Some((_, rule)) => Err(source
                .error_at_string(&rule.name, format!("an invariant needs a name of its own, not {:?}", rule.name))),
            None if rules.len() > MOST_RULES => {
                Err(source
                    .error_at("invariants", format!("over the limit on invariants: a scenario may add {MOST_RULES}")))
            }
            None => Ok(()),
        }
    }

    fn reads(&self, kind: Kind) -> bool {
        match &self.test {
            Test::Cel { each, lists, .. } => each.iter().chain(lists).any(|own| is_of(*own, kind)),
            Test::Code(_) => true,
        }
    }

    /// Looks for a case in which the test comes out as `wanted`, and gives its object and a message. With `only`,
    /// a rule about each object by itself looks at no other.
    fn find(&self, world: &World, wanted: bool, only: Option<Key>) -> Result<Option<(Option<Key>, String)>, String> {
        let (expression, each, lists, message) = match &self.test {
            Test::Code(check) => {
                let result = check(world);
                return Ok((result.is_ok() == wanted).then(|| (only, result.err().unwrap_or_default())));
            }
            Test::Cel { expression, each, lists, message, .. } => (expression, each, lists, message),
        };
        let list =
            |kind: &Kind| (kind.plural(), Vec::from_iter(stored(world, *kind).map(|it| shown(it, world))).into());
        let mut variables: Vec<(&str, Value)> = lists.iter().map(list).collect();
        let message = || message.clone().unwrap_or_else(|| format!("`{}` is false", expression.text));
        let Some(kind) = each else { return Ok((expression.test(&variables)? == wanted).then(|| (only, message()))) };
        let objects: Vec<_> = match only.filter(|_| lists.is_empty()) {
            Some(key) => world.store.find(key).into_iter().collect(),
            None => stored(world, *kind).collect(),
        };
        for object in objects {
            variables.truncate(lists.len());
            variables.push(("object", shown(object, world)));
            if expression.test(&variables).map_err(|error| format!("on {}: {error}", object.key()))? == wanted {
                return Ok(Some((Some(object.key()), format!("for {}, {}", object.key(), message()))));
            }
        }
        Ok(None)
    }
}

/// Applies the rules to one run. Each is reported once.
#[derive(Clone, Default)]
pub struct Referee {
    /// A bit for each rule that has broken or been reached.
    decided: u64,
    /// A bit for each rule that has been evaluated since its objects last changed.
    checked: u64,
    pub violations: List<Violation>,
}

impl Referee {
    /// An expression that cannot be evaluated is an error in the scenario.
    pub fn observe(
        &mut self,
        rules: &[Rule],
        source: &Source,
        world: &World,
        facts: &[Fact],
    ) -> Result<(), InputError> {
        let written = facts.iter().filter_map(Fact::exchange).find(|it| it.changed_store()).map(|it| it.key);
        for (rule, bit) in rules.iter().zip((0..MOST_RULES).map(|at| 1 << at)) {
            let only = written.filter(|key| rule.reads(key.kind) && self.checked & bit != 0);
            self.checked &= !only.map_or(0, |_| bit);
            if (self.decided | self.checked) & bit != 0 || rule.moment == Moment::Settled && !world.is_settled() {
                continue;
            }
            self.checked |= bit;
            let found = rule.find(world, rule.moment == Moment::Reached, only).map_err(|error| {
                let line = if let Test::Cel { line, .. } = rule.test { line } else { None };
                InputError::new(&source.path, line, format!("invariant {:?} cannot be evaluated: {error}", rule.name))
            })?;
            let Some((object, message)) = found else { continue };
            self.decided |= bit;
            if rule.moment != Moment::Reached {
                let when = if rule.moment == Moment::Settled { "Settled at" } else { "At" };
                let message = format!(
                    "{when} {:.3}s: {}.",
                    (world.now() - world.began()).as_secs_f64(),
                    message.trim_end_matches('.')
                );
                self.report(rule, world, object, message, "broken");
            }
        }
        Ok(())
    }

    /// Reports what should have been reached and was not.
    pub fn finish(&mut self, rules: &[Rule], world: &World) {
        let decided = self.decided;
        for (_, rule) in
            rules.iter().enumerate().filter(|(at, rule)| rule.moment == Moment::Reached && decided >> at & 1 == 0)
        {
            let what = if let Test::Cel { expression, .. } = &rule.test {
                format!("`{}`", expression.text)
            } else {
                "It".into()
            };
            self.report(
                rule,
                world,
                None,
                format!("{what} was never true, so the test did not hit its window."),
                UNREACHED,
            );
        }
    }

    fn report(&mut self, rule: &Rule, world: &World, object: Option<Key>, message: String, signature: &str) {
        self.violations.push(Violation {
            invariant: rule.name.as_str(),
            object: object.unwrap_or(Key::cluster(Kind::Other("Invariant".into()), rule.name)),
            message,
            signature: signature.into(),
            step: if signature == UNREACHED { 0 } else { world.steps() },
            at: world.now() - world.began(),
        });
    }
}

impl Hash for Referee {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.decided.hash(state);
    }
}
