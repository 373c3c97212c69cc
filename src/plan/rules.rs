//! Compiles the invariants that a scenario writes in CEL.

use std::sync::Arc;

use super::target;
use crate::{
    api::Kind,
    expression::Expression,
    input::{InputError, suggestion},
    judge::{
        self,
        rules::{CelTest, MOST_RULES, RuleMoment, UserInvariant},
    },
    scenario::{format, source::Source},
};

impl UserInvariant {
    pub fn compile(written: &format::Rule, source: &Source) -> Result<Self, InputError> {
        let error =
            |message: String| source.error_at_string(&written.name, format!("invariant {:?}: {message}", written.name));
        let moments = [
            (RuleMoment::Always, &written.always),
            (RuleMoment::Settled, &written.settled),
            (RuleMoment::Reached, &written.reached),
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
        let (message, InputError { file, line, .. }) = (written.message.clone(), error(String::new()));
        Ok(Self::cel(
            &written.name,
            moment,
            CelTest { expression: Arc::new(expression), each, lists, message, file, line },
        ))
    }

    /// Names must not clash, and each rule has one bit in the checker.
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
}
