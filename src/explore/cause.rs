//! The cause of a finding, in terms that outlast a change of seed, names, quantities and times.
//!
//! The words of a cause are stored in files of known findings, so they are a format.

use std::{collections::BTreeSet, fmt, sync::Arc};

use serde::{Deserialize, Serialize};

use super::{Schedule, Stop, follow, standing::Standing};
use crate::{
    api::Typed,
    apiserver::{Body, Edit},
    events::{Actor, Event, Exchange, Fact, Fault, State, What},
    judge::Violation,
    plan::{EXPECTATION, Plan},
    play::{Observation, Setup, Watcher},
    releases::Component,
    scenario::format::is_default,
};

/// One race can be forced by delaying any of several actions, in any of several processes, so all delays are one kind.
const DELAY: &str = "delay";

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct FindingCause {
    pub invariant: String,
    /// Which of the invariant's demands is not met, and of what kind of object.
    pub check: String,
    /// The write that does the harm, or the change after which nothing puts things right.
    #[serde(default, skip_serializing_if = "is_default")]
    pub harm: String,
    /// Each kind of fault that it needs, and `delay` if it needs any.
    #[serde(default, skip_serializing_if = "is_default")]
    pub needs: BTreeSet<String>,
}

/// The causes that do not fail a search.
#[derive(Clone, Debug, Default, Hash)]
pub struct KnownCauses(pub BTreeSet<FindingCause>);

impl FindingCause {
    /// Plays a schedule again to see how its finding came about. All its departures count, so shrink it first.
    pub fn of(plan: &Arc<Plan>, violation: &Violation, schedule: &Schedule, stop: Stop) -> Self {
        let (needs, write, fault, deed) = Default::default();
        let mut watchers =
            (Inquest { violation, is_over: violation.step == 0, needs, write, fault, deed }, stop.watcher());
        follow(plan, schedule, &mut watchers);
        let Inquest { mut needs, write, fault, deed, .. } = watchers.0;
        needs.extend((schedule.setup != Setup::default()).then(|| DELAY.into()));
        // After a fault, what else was stale or what the user did last differs from one schedule to the next.
        let harm = match (write, fault) {
            (Some((write, true)), None) => format!("{write}, over a change that it had not seen"),
            (Some((write, _)), _) => write,
            (None, fault) => fault.or(deed).map(|last| format!("unmended after {last}")).unwrap_or_default(),
        };
        Self { invariant: violation.invariant.into(), check: check(plan, violation), harm, needs }
    }

    /// Whether the other is this one, or is this one's fault with a delay besides.
    pub fn covers(&self, other: &Self) -> bool {
        let has_fault = self.needs.iter().any(|need| need != DELAY);
        let adds_a_delay =
            || has_fault && other.needs.symmetric_difference(&self.needs).eq([DELAY]) && other.needs.contains(DELAY);
        (&self.invariant, &self.check, &self.harm) == (&other.invariant, &other.check, &other.harm)
            && (self.needs == other.needs || adds_a_delay())
    }
}

impl fmt::Display for FindingCause {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Self { invariant, check, harm, needs } = self;
        let needs = Vec::from_iter(needs.iter().map(String::as_str)).join(" and ");
        write!(f, "{invariant}; {check}; {harm}; needs {}", if needs.is_empty() { "nothing" } else { &needs })
    }
}

impl KnownCauses {
    pub fn cover(&self, cause: &FindingCause) -> bool {
        self.0.iter().any(|known| known.covers(cause))
    }
}

/// A failed step goes by its name and its path, since its line moves and its object may be renamed.
fn check(plan: &Plan, violation: &Violation) -> String {
    let Violation { invariant, signature, .. } = violation;
    let line =
        plan.lines.iter().find(|line| *invariant == EXPECTATION && *signature == format!("line {}", line.number));
    let Some(step) = line.map(|line| &plan.scenario.source.text[line.span.clone()]) else {
        return signature.strip_prefix(&format!("{invariant}: ")).unwrap_or(signature).into();
    };
    match step.split('(').next().unwrap_or(step).trim() {
        "Expect" => format!("Expect {}", step.split('"').nth(3).unwrap_or_default()),
        name => name.into(),
    }
}

/// Such as `kueue/scheduler patch Workload status`.
fn request(exchange: &Exchange) -> String {
    let Exchange { actor, request, key, .. } = exchange;
    format!("{actor} {} {} {}", request.verb(), key.kind.name(), request.part.name()).trim_end().into()
}

/// Whether a write landed on an object of which something had become true since its sender read it.
fn is_blind(exchange: &Exchange) -> bool {
    let (Body::Edit(Edit { basis, .. }), Some(before)) = (&exchange.request.body, &exchange.before) else {
        return false;
    };
    let is_older = basis.meta().resource_version != before.meta().resource_version;
    exchange.changed_store() && is_older && Standing::of(Some(before)).adds_to(&Standing::of(Some(basis)))
}

fn restart(component: Component) -> String {
    format!("restart of {component}")
}

/// A webhook that is down and so has a request refused is no other fault than a refusal.
fn fault(event: &Event) -> Option<String> {
    let action = event.step.action;
    Some(match (event.step.fault?, event.facts.iter().find_map(|fact| fact.located().1.exchange())) {
        (Fault::Restart, _) => restart(action.actor.component),
        (Fault::Failover, _) => format!("failover of {}", action.actor.component),
        (Fault::Disconnect, _) => "broken connection to a worker".into(),
        (Fault::LoseWorker, _) => "loss of a worker".into(),
        (Fault::Relist, _) => format!("relist of {} by {}", action.key?.kind.name(), action.actor),
        (_, Some(exchange)) if exchange.reply_lost => format!("lost reply to {}", request(exchange)),
        (_, Some(exchange)) if exchange.error().is_some() => format!("failure of {}", request(exchange)),
        (_, exchange) => format!("no webhook for {}", request(exchange?)),
    })
}

/// Follows a run up to one finding.
struct Inquest<'a> {
    violation: &'a Violation,
    is_over: bool,
    needs: BTreeSet<String>,
    /// The last request that the finding tells of, and whether it was blind.
    write: Option<(String, bool)>,
    fault: Option<String>,
    /// The last thing that the user did.
    deed: Option<String>,
}

impl Inquest<'_> {
    fn is_told_of(&self, exchange: &Exchange) -> bool {
        let message = &self.violation.message;
        exchange.request.is_write()
            && message.contains(&*exchange.request.target().name)
            && message.contains(&format!("\"{}\"", exchange.request))
            && message.contains(&exchange.actor.to_string())
    }
}

impl Watcher for Inquest<'_> {
    fn has_seen_enough(&self) -> bool {
        self.is_over
    }

    fn stepped(&mut self, Observation { event, .. }: &Observation) {
        self.is_over = event.step.id >= self.violation.step;
        self.needs.extend(event.is_holding.then(|| DELAY.into()));
        if let Some(fault) = fault(event) {
            self.needs.insert(fault.clone());
            self.fault = Some(fault);
        }
        let is_users = event.step.action.actor == Actor::USER;
        for fact in &event.facts {
            match fact {
                Fact::Exchange(exchange) if is_users && exchange.changed_store() => self.deed = Some(request(exchange)),
                Fact::Exchange(exchange) if !is_users && self.is_told_of(exchange) => {
                    self.write = Some((request(exchange), is_blind(exchange)));
                }
                Fact::Process(component, State::Running)
                    if event.step.action.what == What::Step && event.step.id > 1 =>
                {
                    self.needs.insert(restart(*component));
                    self.deed = Some(restart(*component));
                }
                _ => {}
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_cause_with_a_fault_covers_itself_with_a_delay() {
        let needing = |needs: &[&str]| FindingCause {
            needs: needs.iter().map(|it| (*it).into()).collect(),
            ..FindingCause::default()
        };
        let all = [&[][..], &[DELAY], &["restart"], &["restart", DELAY], &["restart", "relist"]].map(needing);
        for (at, known) in all.iter().enumerate() {
            for (other_at, other) in all.iter().enumerate() {
                assert_eq!(known.covers(other), at == other_at || (at, other_at) == (2, 3), "{known} and {other}");
            }
        }
        assert!(!all[0].covers(&FindingCause { harm: "another write".into(), ..FindingCause::default() }));
    }
}
