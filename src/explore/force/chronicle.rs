//! What one schedule did, and how to name its objects and moments so that the names hold on a real cluster too.

use std::sync::Arc;

use serde_json::Value;

use super::script::Cue;
use crate::{
    api::{Key, Kind, Lookup, Object, Str, Time, Typed, text, wire},
    events::{Action, Actor, Cluster, Fault, Qualified, Step, What},
    explore::{Point, Schedule, Stop, Until, driver::Driver, findings::is_same, follow::Follower, schedule::unhashed},
    judge::Violation,
    plan::Plan,
    play::{Observation, Watcher},
    releases::Component,
};

/// A longer run is cut here, since a loop shows nothing new and a load has too many actions to try each.
const MOST_MOMENTS: usize = 50_000;

/// An action that happened or was held back.
pub struct PlayedAction {
    pub point: Point,
    pub action: Action,
    pub at: Time,
    /// The step that the user was at, or would begin next.
    pub position: usize,
    /// `None` where it was held back.
    pub step: Option<Step>,
    /// The object before and after, if it changed the store.
    pub write: Option<(Option<Object>, Option<Object>)>,
    /// The faults that could have struck it.
    pub faults: &'static [Fault],
}

pub struct Chronicle {
    pub plan: Arc<Plan>,
    pub moments: Vec<PlayedAction>,
    /// For each position that was reached, the moment at which the user began that step.
    pub begins: Vec<usize>,
    /// The start of each name whose end is random.
    stems: Lookup<Key, Str>,
    violations: Vec<Violation>,
}

/// What the last action stored.
#[derive(Default)]
struct LastAction {
    step: Option<Step>,
    write: Option<(Option<Object>, Option<Object>)>,
}

impl Watcher for LastAction {
    fn stepped(&mut self, Observation { event, .. }: &Observation) {
        let write = event.exchanges().find(|it| it.changed_store()).map(|it| (it.before.clone(), it.after.clone()));
        *self = Self { step: Some(event.step), write };
    }

    fn held(&mut self, _: &Cluster, _: &Action, _: Time) {
        *self = Self::default();
    }
}

/// Whether a proxy before the API server sees it, or it is the user's own doing.
pub fn is_visible(action: &Action) -> bool {
    action.actor == Actor::USER || matches!(action.what, What::Send(..) | What::Reply(..) | What::Deliver)
}

impl Chronicle {
    pub fn of(plan: &Arc<Plan>, schedule: &Schedule, stop: Stop) -> Self {
        let (moments, begins, stems, violations) = Default::default();
        let mut chronicle = Self { plan: plan.clone(), moments, begins, stems, violations };
        let (mut driver, mut follower) = (Driver::new(plan, &schedule.setup), Follower::new(schedule));
        while chronicle.moments.len() < MOST_MOMENTS
            && !stop.is_due()
            && let Some(offer) = driver.run.offer()
        {
            let (position, faults) = (driver.run.position(), driver.run.possible_faults(&offer));
            let mut last = LastAction::default();
            driver.advance(&mut follower, &mut last);
            let (Until::After(point) | Until::Reached(point)) = driver.last else { break };
            let LastAction { step, write } = last;
            chronicle.add(PlayedAction { point, action: offer.action, at: offer.at, position, step, write, faults });
        }
        Self { violations: driver.run.outcome().violations, ..chronicle }
    }

    fn add(&mut self, moment: PlayedAction) {
        if moment.action.actor == Actor::USER && self.begins.len() == moment.position {
            self.begins.push(self.moments.len());
        }
        if let Some((None, Some(made))) = &moment.write
            && let Some(stem) = self.stem_of(made)
        {
            self.stems.insert(made.key(), stem);
        }
        self.moments.push(moment);
    }

    /// A name is random from where `generateName` ends, or from where the name of the owner in it is.
    fn stem_of(&self, made: &Object) -> Option<Str> {
        let meta = made.meta();
        let inherited = meta.controller_key().and_then(|owner| {
            let (stem, at) = (self.stems.get(&owner)?, meta.name.find(&*owner.name)?);
            Some(text!("{}{stem}", &meta.name[..at]))
        });
        inherited.or(Some(meta.generate_name).filter(|stem| !stem.is_empty()))
    }

    fn object(&self, key: Key) -> String {
        self.stems.get(&key).map_or_else(|| unhashed(key), |stem| Key { name: text!("{stem}*"), ..key }).to_string()
    }

    /// The text of a pattern for an action. It names a controller only where a proxy can always tell which it is.
    pub fn pattern(&self, action: &Action) -> String {
        let Actor { component, controller } = action.actor;
        let is_told_apart = component == Component::ControllerManager || matches!(controller, "scheduler" | "metadata");
        let actor = Actor { component, controller: if is_told_apart { controller } else { "" } };
        let (verb, suffix, part) = action.what.words();
        let object = action.key.map(|key| self.object(key)).unwrap_or_default();
        let object = Qualified(action.object().map(|it| it.0).unwrap_or_default(), object);
        format!("{} {verb}{suffix} {object} {}", actor.at(action.place), part.name()).trim_end().into()
    }

    /// The moment at which an action was held back, and the one at which it then happened, if it did.
    pub fn delay_of(&self, point: Point) -> Option<(usize, usize)> {
        let held = self.moments.iter().position(|it| it.point == point && it.step.is_none())?;
        Some((held, self.taking_of(point).unwrap_or(self.moments.len() - 1)))
    }

    /// The moment at which a finding was made, if this schedule shows it.
    pub fn moment_of(&self, violation: &Violation) -> Option<usize> {
        let own = self.violations.iter().find(|it| is_same(&self.plan, it, violation))?;
        self.moments.iter().position(|it| it.step.is_some_and(|step| step.id >= own.step))
    }

    pub fn taking_of(&self, point: Point) -> Option<usize> {
        self.moments.iter().position(|it| it.point == point && it.step.is_some())
    }

    /// The controllers' writes among some moments that a step can wait for, latest first. A queue's status is left
    /// out, since how often it is written varies.
    pub fn cues(&self, moments: std::ops::Range<usize>) -> impl Iterator<Item = (usize, Cue)> {
        moments.rev().filter(|at| self.moments[*at].action.actor != Actor::USER).filter_map(|at| {
            let (before, after) = self.moments[at].write.as_ref()?;
            let key = after.as_ref().or(before.as_ref())?.key();
            let is_steady = !key.kind.is_queue() && !matches!(key.kind, Kind::Other(_));
            let (path, value) = is_steady.then(|| change(before.as_ref(), after.as_ref())).flatten()?;
            Some((at, Cue { object: self.object(key), path, value }))
        })
    }
}

/// The field that best tells that a write has been stored, with its new value.
fn change(before: Option<&Object>, after: Option<&Object>) -> Option<(String, String)> {
    let (old, new) = match (before, after) {
        (Some(old), Some(new)) => (old, new),
        (None, Some(new)) if new.key().namespace.is_empty() => return None,
        (None, Some(new)) => return Some(("metadata.namespace".into(), format!("{:?}", &*new.key().namespace))),
        (_, None) => return Some(("metadata.name".into(), "null".into())),
    };
    let turned = old.conditions().zip(new.conditions()).and_then(|(old, new)| {
        let turned = new.iter().filter(|it| old.find(&it.r#type).is_none_or(|old| old.status != it.status));
        turned
            .max_by_key(|it| it.is_true())
            .map(|it| (format!("conditions[{}].status", it.r#type), format!("{:?}", it.status)))
    });
    turned.or_else(|| {
        let [old, new] = [old, new].map(|object| wire::encode(object, ""));
        let is_plain = |name: &str, value: &Value| value.is_boolean() || value.is_number() || name == "phase";
        ["spec", "status"].into_iter().find_map(|part| {
            let mut fields = [&new, &old].into_iter().filter_map(|it| it[part].as_object()).flatten();
            let (name, _) = fields.find(|(name, value)| is_plain(name, value) && old[part][name] != new[part][name])?;
            let value = &new[part][name];
            Some((
                format!("{part}.{name}"),
                if value.is_null() { zero_like(&old[part][name]) } else { value.to_string() },
            ))
        })
    })
}

/// An absent field equals its zero, which unlike null also needs the object to exist.
fn zero_like(value: &Value) -> String {
    if value.is_boolean() { "false" } else { "0" }.into()
}
