//! Puts requests, stale reads and delays into words.

use super::LineKind;
use crate::{
    api::{Condition, Conditions, Object, Typed},
    apiserver::{Error, Part},
    events::{Action, Effect, Exchange, Fault, Next, Note, Stale, What},
    report::diff,
};

/// How many changes of one write are named.
const MOST_CHANGES: usize = 4;
const LONGEST_VALUE: usize = 48;

fn condition(it: &Condition) -> String {
    let has_reason = !it.reason.is_empty() && it.reason != it.r#type;
    format!("{}={:?}{}", it.r#type, it.status, if has_reason { format!(" ({})", it.reason) } else { String::new() })
}

fn condition_changes(before: &Conditions, after: &Conditions) -> Vec<String> {
    let is_new =
        |it: &&Condition| before.find(&it.r#type).is_none_or(|old| (old.status, old.reason) != (it.status, it.reason));
    let dropped = before.iter().filter(|it| after.find(&it.r#type).is_none()).map(|it| format!("drops {}", it.r#type));
    dropped.chain(after.iter().filter(is_new).map(condition)).collect()
}

/// Fields that only repeat what a condition or a phase says.
const DETAIL: [&str; 7] = [
    "status.conditions",
    "status.containerStatuses",
    "status.resourceRequests",
    "status.schedulingStats",
    "status.admission.clusterQueue",
    "metadata.deletionGracePeriodSeconds",
    "spec.template.metadata",
];

fn field(difference: &diff::Difference) -> String {
    let path =
        difference.path.trim_start_matches("status.").trim_start_matches("metadata.").trim_start_matches("spec.");
    let value = difference.after.to_string();
    match value.char_indices().nth(LONGEST_VALUE) {
        _ if difference.after.is_null() => format!("clears {path}"),
        Some((end, _)) => format!("{path}={}…", &value[..end]),
        None => format!("{path}={value}"),
    }
}

/// What changed, the most telling first.
pub fn changes(before: &Object, after: &Object) -> Vec<String> {
    let mut changes =
        before.conditions().zip(after.conditions()).map(|(a, b)| condition_changes(a, b)).unwrap_or_default();
    let mut differences = diff::between(before, after);
    let is_detail = |it: &diff::Difference| {
        DETAIL.iter().any(|detail| it.path.starts_with(detail))
            || it.path.starts_with("status.admission.") && !it.path.ends_with(".count")
            || it.before.is_null() && it.after == 0
    };
    if !changes.is_empty() || !differences.iter().all(is_detail) {
        differences.retain(|it| !is_detail(it));
    }
    differences.sort_by_key(|it| (it.path.starts_with("metadata.annotations"), it.path.len()));
    changes.extend(differences.iter().map(|it| field(it).replace("admission.podSetAssignments", "admitted")));
    changes
}

fn summary(before: &Object, after: &Object) -> String {
    let mut changes = changes(before, after);
    if changes.is_empty() {
        return "only its bookkeeping changes".into();
    }
    let more = changes.len().saturating_sub(MOST_CHANGES);
    changes.truncate(MOST_CHANGES);
    changes.extend((more > 0).then(|| format!("and {more} more")));
    changes.join(", ")
}

/// What a task had cached, against what was stored.
pub fn staleness(Stale { key, seen, stored }: &Stale) -> String {
    match (seen, stored) {
        (None, _) => format!("its cache lacks {key}, which exists"),
        (_, None) => format!("it still sees {key}, which is gone"),
        (Some(seen), Some(stored)) if seen.meta().uid != stored.meta().uid => {
            format!("it sees an earlier {key} than the one that is stored")
        }
        (Some(seen), Some(stored)) => format!("its copy of {key} is from before [{}]", summary(seen, stored)),
    }
}

pub fn exchange(it: &Exchange) -> (LineKind, String) {
    let verb = match (it.request.verb(), it.request.part) {
        (_, Part::Binding) => "binds",
        ("patch", _) => "patches",
        ("create", _) => "creates",
        ("update", _) => "updates",
        ("delete", _) => "deletes",
        _ => "reads",
    };
    let object = if it.before.is_none() { it.request.target() } else { it.key };
    let request = format!("{verb} {object}{}", if it.request.part == Part::Status { " status" } else { "" });
    let (kind, text) = match (&it.outcome, &it.before, &it.after) {
        (Effect::Refused(error), ..) if error.is_conflict() => (LineKind::Refused, format!("{request}: 409 conflict")),
        (Effect::Refused(error), ..) => (LineKind::Refused, format!("{request}: {} {error}", error.code())),
        (Effect::Empty, ..) => (LineKind::Empty, format!("{request}, which changes nothing")),
        (Effect::Removed, ..) if verb != "deletes" => {
            (LineKind::Write, format!("drops the last finalizer of {object}, which goes"))
        }
        (Effect::Stored, Some(_), _) if verb == "deletes" => {
            (LineKind::Write, format!("{request}, which stays for now"))
        }
        (Effect::Stored, Some(before), Some(after)) => {
            (LineKind::Write, format!("{request}: {}", summary(before, after)))
        }
        _ => (LineKind::Write, request),
    };
    (kind, if it.reply_lost { text + "; the reply is lost, so it sees an error" } else { text })
}

/// An action as a thing that can be late.
pub fn subject(action: &Action) -> String {
    let key = action.object().map(|key| key.to_string()).unwrap_or_default();
    let (verb, _, part) = action.what.words();
    let request = format!("{verb} of {key} {}", part.name()).trim_end().to_owned();
    match action.what {
        What::Step => "the next step".into(),
        What::Deliver => format!("the watch event for {key}"),
        What::Handle => format!("the event handler for {key}"),
        What::Take => format!("the reconcile of {key}"),
        What::Send(..) => format!("the {request}"),
        What::Reply(..) => format!("the reply to the {request}"),
        What::Timer if action.is_election() => "the election".into(),
        What::Timer if action.actor.controller == "connection" => "the end of the outage".into(),
        What::Timer if action.key.is_none() => "the resync of its caches".into(),
        What::Timer => format!("the timer for {key}"),
        What::Snapshot => "the snapshot for its heads".into(),
        What::Wake if action.key.is_some_and(|key| key.namespace.is_empty()) => "the rest of its cycle".into(),
        What::Wake => format!("the rest of the work on {key}"),
    }
}

/// A fault that is not part of a request's own line.
pub fn fault(fault: Fault, action: &Action) -> Option<String> {
    match fault {
        Fault::Restart => Some(format!("is killed just before {}, and starts again", subject(action))),
        Fault::Relist => Some(format!("loses its watch at {}, and lists again", subject(action))),
        Fault::Failover => Some(format!("is killed just before {}, and a standby takes over", subject(action))),
        Fault::Disconnect => Some(format!("loses its connection at {}", subject(action))),
        Fault::LoseWorker => {
            Some(format!("loses its connection at {}, until the worker counts as lost", subject(action)))
        }
        Fault::Refuse | Fault::LoseReply | Fault::WebhookDown => None,
    }
}

pub fn note(note: &Note) -> Option<String> {
    match note {
        Note::Head { workload, queue } => Some(format!("takes {workload} from the head of {queue}")),
        Note::Assumed { workload } => Some(format!("counts {workload} as admitted in its memory")),
        Note::Victim { victim, preemptor } => Some(format!("chooses to preempt {victim} for {preemptor}")),
        Note::Crash { about, function, .. } => Some(format!("panics in {function} over {about}, and dies")),
        _ => None,
    }
}

/// How a reconcile left its key.
pub fn parting(result: &Result<Next, Error>) -> String {
    match result {
        Ok(Next::After(time) | Next::Soon(time)) => format!("asks to come back in {time:.0?}"),
        Ok(Next::Requeue) | Err(_) => "will retry".into(),
        Ok(_) => "nothing wakes it again".into(),
    }
}
