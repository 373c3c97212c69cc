//! Writes a scenario of what users did in an audit log, and when.

use std::{collections::BTreeMap, time::Duration};

use serde_json::{Map, Value, json};

use super::{Stack, opening::Opening, writer::Writer};
use crate::{
    api::{Key, Kind, Object, Phase, Pod, Time, Typed},
    apiserver::{Body, Part},
    audit::{self, AuditLog, POLICY_RULE, Tracker},
    events::{Cluster, Event, Exchange, Fact},
    explain,
    manifest::Document,
    redact::Redactor,
    releases::Component,
    scenario::format::raw_string,
};

/// The model's own requests take about this long, so a shorter pause is not written.
const SHORTEST_WAIT: Duration = Duration::from_millis(20);

/// How long the scenario goes on after the log. A `Settle` would sit out a whole minute of any loop.
const AFTERMATH: Duration = Duration::from_secs(2);

enum UserStep {
    Written(String),
    /// A number of a job's Pods end, in success or not.
    Finish(Key, u32, bool),
}

/// What a log shows users to have done.
#[derive(Default)]
struct Incident {
    writer: Writer,
    opening: Opening,
    /// Each with its time, and the object that it needs a step to have made.
    steps: Vec<(Time, Key, UserStep)>,
    /// When each pending Pod was created, and how long the others took to run.
    pending: BTreeMap<Key, Time>,
    startups: Vec<Duration>,
}

/// A scenario's text, and what its reader should know of it.
pub struct Replay {
    pub text: String,
    pub notes: Vec<String>,
}

/// `setup` has the objects of any dumps. Their queues, flavors and classes fill in for those that the log does not show.
pub fn replay(
    name: &str,
    log: &AuditLog,
    stack: &Stack,
    setup: &[&Document],
    redactor: Redactor,
) -> Result<Replay, String> {
    let census = &log.census;
    if census.unanswered.iter().any(|kind| kind.is_job() || kind.is_custom()) {
        return Err(format!(
            "the log does not show what users wrote; begin the audit policy with this rule: {POLICY_RULE}"
        ));
    }
    let mut incident = Incident { writer: Writer(census.kinds.clone()), ..Incident::default() };
    let mut tracker = Tracker::new(log, &[], redactor).thorough();
    tracker.follow(log, |event, cluster| incident.notice(event, cluster)).map_err(|it| it.to_string())?;
    let (began, ended) = log.span().unwrap_or((Time::START, Time::START));
    let mut notes = Vec::from_iter(tracker.hole.map(|hole| format!("some writes are missing from the log: {hole}")));
    let opening = incident.opening.steps(&incident.writer, setup, &mut notes);
    if opening.is_empty() && incident.steps.is_empty() {
        return Err("the log shows no job, Pod, Workload or queue that a user has made".into());
    }
    incident.startups.sort();
    let startup = incident.startups.get(incident.startups.len() / 2).map_or(100, Duration::as_millis);
    let (cluster, steps) = (stack.to_ron(), incident.timed(began, ended));
    let text = format!(
        r#"// What users did in an audit log, and when. `reconsim run --set kueue=VERSION` plays it on another release, and
// `reconsim explore` searches its schedules for races.
Scenario(
    format: 1,
    name: {name:?},
    about: "The users' actions in an audit log.",
    cluster: {{
{cluster}    }},
    // Half of the log's Pods ran within this time. FinishPods ends them when they ended there.
    pods: (startup: "{startup}ms"),
    steps: [
{opening}{steps}        Snapshot("end"),
    ],
)
"#
    );
    Ok(Replay { text, notes })
}

/// The merge patch that turns one value into another. `None` if they are equal.
fn merge_patch(old: &Value, new: &Value) -> Option<Value> {
    let (Value::Object(old), Value::Object(new)) = (old, new) else { return (old != new).then(|| new.clone()) };
    let field = |fields: &Map<_, _>, name: &String| fields.get(name).cloned().unwrap_or_default();
    let changed = old
        .keys()
        .chain(new.keys())
        .filter_map(|name| Some((name.clone(), merge_patch(&field(old, name), &field(new, name))?)));
    Some(Map::from_iter(changed)).filter(|it| !it.is_empty()).map(Value::Object)
}

/// How a step names an object whose own name a controller makes up.
fn target(object: &Object) -> String {
    let meta = object.meta();
    match meta.controller_key().filter(|owner| owner.kind.is_work() && !owner.kind.is_serving()) {
        Some(owner) if object.kind() == Kind::Workload => format!("workload-of:{owner}"),
        Some(_) if !meta.generate_name.is_empty() => format!("{}*", Key { name: meta.generate_name, ..object.key() }),
        _ => object.key().to_string(),
    }
}

impl Incident {
    fn notice(&mut self, event: &Event, cluster: &Cluster) {
        for fact in &event.facts {
            match fact {
                Fact::Existing(object) => self.opening.existing.push(object.clone()),
                Fact::Exchange(exchange) if !matches!(exchange.key.kind, Kind::Other(_)) => {
                    exchange.after.iter().for_each(|object| self.opening.note_needs(object));
                    let step = match exchange.actor {
                        actor if actor.component == Component::Kubelet => self.of_kubelet(exchange, cluster),
                        actor if audit::is_modelled(actor) => None,
                        _ => self.of_user(exchange).map(UserStep::Written),
                    };
                    if exchange.key.kind == Kind::Pod && exchange.before.is_none() && exchange.after.is_some() {
                        self.pending.insert(exchange.key, cluster.now());
                    }
                    let object = exchange.after.as_ref().or(exchange.before.as_ref());
                    let job = object.filter(|it| {
                        it.meta().controller_key().is_some_and(|owner| owner.kind.is_work() && !owner.kind.is_serving())
                    });
                    let about = job.map_or(exchange.key, |it| explain::job_of(&cluster.store, it));
                    if let (Body::Create(_), Some(UserStep::Written(_))) = (&exchange.request.body, &step) {
                        self.opening
                            .made
                            .entry(about)
                            .and_modify(|it| *it |= object.is_some())
                            .or_insert(object.is_some());
                    }
                    self.push(cluster.now(), about, step);
                }
                _ => {}
            }
        }
    }

    fn push(&mut self, at: Time, about: Key, step: Option<UserStep>) {
        match (self.steps.last_mut(), step) {
            (Some((last, _, UserStep::Finish(job, count, well))), Some(UserStep::Finish(same, _, alike)))
                if (*job, *well) == (same, alike) && at - *last < SHORTEST_WAIT * 10 =>
            {
                *count += 1;
            }
            (_, step) => self.steps.extend(step.map(|step| (at, about, step))),
        }
    }

    /// A Pod that ends by itself is its user's doing. One that is being deleted ends in the model too.
    fn of_kubelet(&mut self, exchange: &Exchange, cluster: &Cluster) -> Option<UserStep> {
        let (old, after) = (exchange.before.as_ref()?.to::<Pod>()?, exchange.after.as_ref()?);
        let new = after.to::<Pod>().filter(|new| new.status.phase != Phase::Pending)?;
        // A gated Pod waits for Kueue, and not for its kubelet.
        let created = self.pending.remove(&exchange.key).filter(|_| new.meta.controller().is_some());
        self.startups.extend(created.map(|at| cluster.now() - at));
        let job = new.meta.controller_key().filter(|it| it.kind == Kind::Job).unwrap_or(new.key());
        let is_own_end = new.is_terminal() && !old.is_terminal() && !new.meta.is_deleting();
        is_own_end.then_some(UserStep::Finish(job, 1, new.status.phase == Phase::Succeeded))
    }

    /// Any change may be refused on another release, or come too late there, so it is in a `Try`.
    fn of_user(&self, exchange: &Exchange) -> Option<String> {
        let Exchange { request, key, before, after, .. } = exchange;
        let is_denied = exchange.error().is_some_and(|it| it.is_denial() && !it.message.contains("is forbidden: User"));
        let step = match (&request.body, before, after) {
            (Body::Create(sent), None, Some(_)) => return Some(self.writer.create(sent, *key)),
            (Body::Create(sent), None, None) if is_denied && key.kind != Kind::Pod => {
                self.writer.create(sent, Key { name: sent.meta().name, ..*key })
            }
            (Body::Delete(options), Some(old), _) if exchange.changed_store() => {
                let propagation = options.propagation.map(|it| format!(", \"{it:?}\"")).unwrap_or_default();
                format!("Delete({:?}{propagation})", target(old))
            }
            (_, Some(old), Some(new)) if exchange.error().is_none() || is_denied => {
                self.patch(exchange, &target(old), old, new)?
            }
            _ => return None,
        };
        Some(format!("Try(\"{} {request}\", {step})", self.steps.len() + 1))
    }

    /// An accepted change is given by its effect, since the model has neither the writer's version nor its patch type.
    fn patch(&self, exchange: &Exchange, target: &str, old: &Object, new: &Object) -> Option<String> {
        let part = exchange.request.part;
        let declared = |object| match part {
            Part::Status => json!({"status": self.writer.encoded(object)["status"]}),
            _ => self.writer.declared(object),
        };
        let (verb, mut patch) = match &exchange.request.body {
            // The first that a log shows of an object may be this very write.
            _ if exchange.error().is_none() && old != new => ("Patch", merge_patch(&declared(old), &declared(new))?),
            Body::Update { sent, .. } => ("Patch", merge_patch(&declared(old), &declared(sent))?),
            Body::MergePatch(sent) if exchange.error().is_some() && sent.is_object() => ("Patch", Value::clone(sent)),
            Body::JsonPatch(sent) if exchange.error().is_some() => ("JsonPatch", json!(sent)),
            _ => return None,
        };
        patch.get_mut("metadata").and_then(Value::as_object_mut).and_then(|meta| meta.remove("resourceVersion"));
        let part = if part == Part::Status { "Status" } else { "" };
        Some(format!("{verb}{part}({target:?}, {})", raw_string(&patch.to_string())))
    }

    fn timed(&self, began: Time, ended: Time) -> String {
        let (mut text, mut clock) = (String::new(), began);
        let mut wait_until = |text: &mut String, at: Time| {
            if at - clock >= SHORTEST_WAIT {
                let time = Duration::from_millis((at - clock).as_millis() as u64);
                *text += &format!("        Wait(\"{}\"),\n", humantime::format_duration(time));
                clock = clock + time;
            }
        };
        for (at, _, step) in self.steps.iter().filter(|(_, about, _)| self.opening.made.contains_key(about)) {
            let step = match step {
                UserStep::Written(step) => step.clone(),
                UserStep::Finish(job, count, well) => {
                    format!("FinishPods(\"{job}\", {count}, {})", if *well { "Succeeded" } else { "Failed" })
                }
            };
            wait_until(&mut text, *at);
            text += &format!("        {step},\n");
        }
        wait_until(&mut text, ended + AFTERMATH);
        text
    }
}
