//! One line for each write, with the fields that it changed.

use std::fmt::Write;

use super::diff;
use crate::{
    events::{Effect, Exchange, Fact},
    play::{Observation, Watcher},
};

/// With `is_full`, every action gets a line.
pub struct Log<F> {
    pub is_full: bool,
    pub print: F,
}

fn result(exchange: &Exchange) -> String {
    match (&exchange.outcome, &exchange.before, &exchange.after) {
        (Effect::Refused(error), ..) => format!("{} {error}", error.code()),
        (Effect::Empty, ..) => "no-op".into(),
        (Effect::Removed, ..) => "removed".into(),
        (Effect::Unknown, ..) => "200".into(),
        (Effect::Read, ..) => "read".into(),
        (Effect::Stored, Some(before), Some(after)) => {
            diff::between(before, after).iter().fold("200".into(), |mut text, it| {
                let _ = write!(text, " {}={}", it.path, it.after);
                text
            })
        }
        (Effect::Stored, ..) => format!("201 {}", exchange.key.name),
    }
}

impl<F: FnMut(&str)> Watcher for Log<F> {
    fn is_tracing(&self) -> bool {
        self.is_full
    }

    fn stepped(&mut self, Observation { event, cluster, .. }: &Observation) {
        let step = event.step;
        let mut print = |text: &str| (self.print)(&format!("{:9.4} {text}", cluster.elapsed().as_secs_f64()));
        if self.is_full && event.facts.iter().all(|fact| fact.located().1.exchange().is_none()) {
            print(&format!("  {}", step.action));
        }
        for (cluster, fact) in event.facts.iter().map(Fact::located) {
            let mut print =
                |text: &str| if cluster.is_empty() { print(text) } else { print(&format!("[{cluster}] {text}")) };
            match fact {
                Fact::Exchange(it) => print(&format!("{} {} {}", it.actor, it.request, result(it))),
                Fact::Process(component, state) if step.id > 1 => print(&format!("-- {component} is {state:?}")),
                Fact::Reachable(is_up) => print(if *is_up { "-- can be reached" } else { "-- is out of reach" }),
                Fact::Event { object, reason, message, .. } if self.is_full => {
                    print(&format!("    Event {reason} on {object}: {message}"))
                }
                Fact::Ended { result, .. } if self.is_full => print(&format!("    returns {result:?}")),
                Fact::Note(note) if self.is_full => print(&format!("    {note:?}")),
                _ => {}
            }
        }
    }
}
