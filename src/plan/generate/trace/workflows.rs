//! Turns the event logs that gke-labs/kueue-optimizer scrapes from a cluster into rows, one for each submitted job.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::{
    Wanted, columns,
    rows::{Fault, Role, Row, Rows},
};
use crate::api::Quantity;

/// The log beside `workflows.json` that says how long each job ran.
pub const EXECUTIONS: &str = "execution-time.json";
const RUNTIME: &str = "kueue-optimizer.gke.io/pod-execution-time-seconds";
const TITLES: [&str; 7] = ["submit", "runtime", "pods", "priority", "queue", "namespace", "tenant"];

/// The kind, namespace and name of a job.
type Identity = [String; 3];

#[derive(Default)]
struct Submitted {
    line: usize,
    at: String,
    runtime: String,
    priority: String,
    queue: String,
    identity: Identity,
    pods: i64,
    /// For all its Pods, in what Kueue counts each resource in.
    totals: BTreeMap<String, i64>,
}

pub fn is_log(path: &str) -> bool {
    [".json", ".jsonl"].iter().any(|ending| path.to_lowercase().ends_with(ending))
}

fn text(value: &Value) -> String {
    value.as_str().map_or_else(|| value.as_number().map(ToString::to_string).unwrap_or_default(), String::from)
}

/// A count of Pods or of copies, which is 1 if it is left out.
fn count(fields: &Value, name: &str) -> Result<i64, String> {
    let whole = text(&fields[name]).parse().ok().filter(|count: &f64| *count >= 0.0 && count.fract() == 0.0);
    match &fields[name] {
        Value::Null => Ok(1),
        value => whole.map(|count| count as i64).ok_or_else(|| format!("{name} is {value}, which is not a count")),
    }
}

/// Each event with its line. One of another type means another of the scraper's files, or a newer format.
fn events(log: &str, types: [&str; 3]) -> impl Iterator<Item = Result<(usize, Value), Fault>> {
    log.lines().zip(1..).filter(|(text, _)| !text.trim().is_empty()).map(move |(text, line)| {
        let event = serde_json::from_str::<Value>(text).unwrap_or_default();
        match event["eventType"].as_str() {
            Some(own) if types.contains(&own) => Ok((line, event)),
            Some(own) => Err((line, format!("the eventType {own:?} is none of {}", types.join(", ")))),
            None => Err((line, "this is not one JSON event with an \"eventType\" on one line".to_owned())),
        }
    })
}

impl Submitted {
    /// Adds the Pods of every template below a value. Each count on the way there multiplies them.
    fn add(&mut self, value: &Value, copies: i64) -> Result<(), String> {
        let Value::Object(fields) = value else {
            return value.as_array().into_iter().flatten().try_for_each(|item| self.add(item, copies));
        };
        if self.runtime.is_empty() {
            self.runtime = text(&value["metadata"]["annotations"][RUNTIME]);
        }
        if let Some(containers) = value["containers"].as_array() {
            self.pods = self.pods.saturating_add(copies);
            return containers.iter().try_for_each(|container| self.add_container(&container["resources"], copies));
        }
        let own = count(value, "replicas")?.saturating_mul(count(value, "parallelism")?);
        // A LeaderWorkerSet's `size` counts its leader too.
        let size = if fields.contains_key("workerTemplate") { count(value, "size")? } else { 1 };
        let workers = size - i64::from(fields.contains_key("leaderTemplate"));
        let each = |name: &str| copies.saturating_mul(if name == "workerTemplate" { workers } else { own }.max(0));
        fields
            .iter()
            .filter(|(name, _)| !["metadata", "submitterPodTemplate"].contains(&name.as_str()))
            .try_for_each(|(name, inner)| self.add(inner, each(name)))
    }

    fn add_container(&mut self, resources: &Value, copies: i64) -> Result<(), String> {
        let listed =
            ["limits", "requests"].into_iter().flat_map(|part| resources[part].as_object().into_iter().flatten());
        for (name, amount) in BTreeMap::from_iter(listed) {
            let amount = text(amount).parse::<Quantity>().map_err(|why| format!("{name}: {why}"))?.amount(name);
            let total = self.totals.entry(name.clone()).or_default();
            *total = total.saturating_add(amount.saturating_mul(copies));
        }
        Ok(())
    }
}

/// The jobs that users submitted. The Pods of a group are one job.
fn submitted(log: &str) -> Result<Vec<Submitted>, Fault> {
    let (mut jobs, mut groups) = (Vec::<Submitted>::new(), BTreeMap::new());
    for event in events(log, ["New", "Update", "Deleted"]) {
        let (line, event) = event?;
        let (payload, meta) = (&event["payload"], &event["payload"]["object"]["metadata"]);
        let is_child = meta["ownerReferences"].as_array().is_some_and(|owners| !owners.is_empty());
        if event["eventType"] != "New" || is_child {
            continue;
        }
        let group = meta["labels"][crate::api::POD_GROUP_NAME]
            .as_str()
            .map(|name| (text(&payload["namespace"]), name.to_owned()));
        let place = group.map_or(jobs.len(), |group| *groups.entry(group).or_insert(jobs.len()));
        jobs.extend((place == jobs.len()).then(|| Submitted {
            line,
            at: text(&payload["creationTime"]),
            priority: text(&meta["labels"]["kueue.x-k8s.io/priority-class"]),
            queue: text(&payload["localQueueName"]),
            identity: ["objectKind", "namespace", "name"].map(|field| text(&payload[field])),
            ..Submitted::default()
        }));
        jobs[place].add(&payload["object"], 1).map_err(|why| (line, why))?;
    }
    Ok(jobs)
}

/// The seconds for which each job ran when it was not preempted.
pub fn runtimes(log: &str) -> Result<BTreeMap<Identity, String>, Fault> {
    let all = events(log, ["Admitted", "PartialExecution", "FullExecution"]);
    let whole = all.filter(|event| !event.as_ref().is_ok_and(|(_, it)| it["eventType"] != "FullExecution"));
    let entry = |(_, event): (usize, Value)| {
        let payload = &event["payload"];
        (
            ["ownerKind", "namespace", "ownerName"].map(|field| text(&payload[field])),
            text(&payload["executionDurationSeconds"]),
        )
    };
    whole.map(|event| event.map(entry)).collect()
}

pub fn rows<'a>(log: &str, wanted: &Wanted, runtimes: BTreeMap<Identity, String>) -> Result<Rows<'a>, Fault> {
    let jobs = submitted(log)?;
    let named = BTreeSet::from_iter(jobs.iter().flat_map(|job| job.totals.keys().cloned()));
    let (resources, unread): (Vec<_>, Vec<_>) = named.into_iter().partition(|name| columns::Field::named(name).is_ok());
    let totals = Vec::from_iter(resources.iter().map(|name| format!("total {name}")));
    let titles = Vec::from_iter(TITLES.into_iter().chain(totals.iter().map(String::as_str)));
    let columns = columns::find(&titles, &wanted.options.columns, wanted).map_err(|message| (1, message))?;
    let rest = jobs.into_iter().map(move |job| {
        let runtime =
            Some(job.runtime).filter(|it| !it.is_empty()).or(runtimes.get(&job.identity).cloned()).unwrap_or_default();
        let [_, namespace, _] = job.identity;
        let tenant = format!("{namespace}-{}", job.queue);
        // With `B`, a small number of bytes is not taken for one that lacks its unit.
        let amount =
            |name: &String| format!("{}{}", job.totals.get(name).unwrap_or(&0), if name == "cpu" { "m" } else { "B" });
        let role = match job.pods {
            _ if job.queue.is_empty() => Role::Unqueued,
            0 => Role::Unrun,
            _ => Role::Job,
        };
        let own = [job.at, runtime, job.pods.to_string(), job.priority, job.queue, namespace, tenant];
        Ok(Row { line: job.line, cells: own.into_iter().chain(resources.iter().map(amount)).collect(), role })
    });
    Ok(Rows { columns, unread, delimiter: b',', layout: Some("the log of kueue-optimizer"), rest: Box::new(rest) })
}
