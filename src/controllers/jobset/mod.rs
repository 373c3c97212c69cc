//! The JobSet controller, its CustomResourceDefinition and its webhooks.

mod build;
mod census;
mod children;
mod create;
mod defaults;
mod draft;
mod failure;
mod labels;
mod reconcile;
mod schema;
mod startup;
mod update;

use serde::Deserialize;
use serde_json::Value;

use crate::{
    api::{JobSet, Key, Kind, Map, Object, Pod, Rest, Typed, wire},
    apiserver::{Error, Reason, Review, Stage},
    controllers::ConfigWarnings,
    input::Weight,
    releases::{self, Component, JobSetBehaviour as B, Release},
    runtime::{Backoff, Cache, Client, Informers, Local, Program, Sharing, View, WatchEvent, Webhook},
};

/// The parts of JobSet's `Configuration` that change what it does.
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default, expecting = "a mapping")]
struct Configuration {
    client_connection: ClientConnection,
    feature_gates: Map<bool>,
    #[serde(flatten)]
    rest: Rest,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a mapping")]
struct ClientConnection {
    qps: Option<f64>,
    burst: Option<u32>,
}

/// Settings that have no bearing on any object.
const PLUMBING: [&str; 8] =
    ["apiVersion", "kind", "health", "internalCertManagement", "leaderElection", "metrics", "tls", "webhook"];

pub fn program(mut release: Release, config: Option<&Value>, warnings: &mut ConfigWarnings) -> Result<Program, String> {
    let client = configure(&mut release, config, warnings)?;
    let has_priority_queue = release.has(B::PriorityQueue);
    let bucket = Backoff::CONTROLLER.bucket.filter(|_| !has_priority_queue);
    let awaits_handlers = release.has(B::WorkersAwaitHandlers);
    let relist_reports_deletions_first = release.has(B::RelistReportsDeletionsFirst);
    let mut program = Program::new(release, ());
    program.informers = Informers { relist_reports_deletions_first, resync_period: Some(Informers::SYNC_PERIOD) };
    program.forget = Some(|release, object| object.forget_fields(release.unknown_fields));
    program.stores(Kind::JobSet, build::api_version(&program.release));
    program
        .controller("jobset", reconcile::reconcile)
        .client(client)
        .backoff(Backoff { bucket, ..Backoff::CONTROLLER })
        .priority_queue(has_priority_queue)
        .awaits_handlers(awaits_handlers)
        .reconciles::<JobSet>()
        .tally(census::Census::enter)
        .watch_kind(Kind::Job, is_owned, wake_owner)
        .watch_kind(Kind::Other("Service".into()), is_owned, wake_owner);
    add_webhooks(&mut program);
    Ok(program)
}

fn configure(release: &mut Release, config: Option<&Value>, warnings: &mut ConfigWarnings) -> Result<Client, String> {
    let config = config.map(|value| wire::decode_at::<Configuration>("jobset config", value.clone()));
    let config = config.transpose().map_err(|error| error.to_string())?.unwrap_or_default();
    for (name, on) in config.feature_gates.iter() {
        let gate = releases::gates(Component::JobSet).find(|gate| name == gate.name);
        let gate = gate.ok_or_else(|| format!("jobset has no feature gate {name}"))?;
        if !gate.modelled && release.has_gate(gate) != *on {
            warnings.push((Weight::Gap(name.to_string()), format!("feature gate {name} of jobset is not modelled")));
        }
        release.set_gate(gate, *on)?;
    }
    if let Some(unknown) = config.rest.keys().find(|key| !PLUMBING.contains(&key.as_str())) {
        return Err(format!("jobset config: unknown field `{unknown}`"));
    }
    let (qps, burst) = if release.has(B::FastClient) { (500.0, 500) } else { (20.0, 30) };
    let ClientConnection { qps: own_qps, burst: own_burst } = config.client_connection;
    Ok(Client::of_rest_config("jobset", own_qps.unwrap_or(qps), own_burst.unwrap_or(burst), Sharing::PerKind))
}

/// The JobSets that control an object before and after a change.
fn owners(event: WatchEvent<Object>) -> impl Iterator<Item = Key> {
    let versions = [event.before(), event.after()].into_iter().flatten();
    let watched = versions.filter(|object| matches!(object.kind().name(), "Job" | "Service"));
    let owned = watched.filter(|object| object.meta().controller().is_some_and(|owner| owner.kind == "JobSet"));
    owned.filter_map(|object| object.meta().controller_key()).filter(|owner| owner.kind == Kind::JobSet)
}

fn is_owned(_: &Cache, event: WatchEvent<Object>) -> bool {
    owners(event).next().is_some()
}

fn wake_owner(local: &mut Local, event: WatchEvent<Object>) {
    owners(event).for_each(|owner| local.enqueue_request(owner));
}

fn add_webhooks(program: &mut Program) {
    program.webhook(Webhook::new("jobsets.jobset.x-k8s.io", Stage::Default, |view, review: &mut Review<JobSet>| {
        *review.new = schema::served(review.new, view.release());
        Ok(())
    }));
    program.webhook(Webhook::new("jobsets.jobset.x-k8s.io", Stage::Schema, |view, review: &mut Review<JobSet>| {
        schema::validate(review.old, review.new, view.release())
    }));
    let mutating = Webhook::new("mjobset.kb.io", Stage::Mutate, |view, review: &mut Review<JobSet>| {
        defaults::default(review.new, view.release());
        Ok(())
    });
    program.webhook(if program.release.has(B::DefaultsOnCreateOnly) { mutating.create_only() } else { mutating });
    program.webhook(Webhook::new("vjobset.kb.io", Stage::Validate, validate));
    if program.release.has(B::PodWebhooks) {
        let mutating = Webhook::new("mpod.kb.io", Stage::Mutate, |view, review: &mut Review<Pod>| {
            defaults::default_pod(review.new, view.release());
            Ok(())
        });
        program.webhook(mutating.create_only().selecting(|view, pod| {
            !view.has(B::PodWebhooksSelective) || pod.meta().labels.contains(labels::JOBSET_NAME)
        }));
    }
}

/// `vjobset.kb.io`, and what the API server hears when it crashes. The real error for a dropped connection ends at
/// `EOF`; the cause is added, since there is no server log to look in.
fn validate(view: &View, review: &mut Review<JobSet>) -> Result<(), Error> {
    let result = match review.old {
        None => create::validate_create(review.new, view),
        Some(old) => update::validate_update(old, review.new, view.release()),
    };
    result.map_err(|error| match error.reason {
        Reason::Internal if view.has(B::RecoversPanics) => {
            Error::new(Reason::Internal, format!("panic: {error} [recovered]"))
        }
        Reason::Internal => {
            let version = build::api_version(view.release()).replace(['.', '/'], "-");
            let url =
                format!("https://jobset-webhook-service.jobset-system.svc:443/validate-{version}-jobset?timeout=10s");
            Error::new(
                Reason::WebhookDown,
                format!("failed to call webhook: Post {url:?}: EOF (the server logs \"panic: {error}\")"),
            )
        }
        _ => error,
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::releases::JobSetGate;

    fn configured(version: &str, config: Value) -> Result<(Release, Client), String> {
        let mut release = Release::new(Component::JobSet, Component::JobSet.version(version)?);
        configure(&mut release, Some(&config), &mut Vec::new()).map(|client| (release, client))
    }

    #[test]
    fn the_config_overrides_the_limits_and_gates_of_the_release() {
        let (_, client) = configured("0.2", json!({})).unwrap();
        assert_eq!((client.qps, client.burst), (20.0, 30));
        let config = json!({"clientConnection": {"qps": 7}, "featureGates": {"RestartJob": true}, "metrics": {}});
        let (release, client) = configured("0.12", config).unwrap();
        assert_eq!((client.qps, client.burst, release.has(JobSetGate::RestartJob)), (7.0, 500, true));
    }

    #[test]
    fn a_setting_that_the_release_lacks_is_refused() {
        let refusal = |config| configured("0.11", config).unwrap_err();
        assert!(refusal(json!({"featureGates": {"RestartJob": true}})).contains("no feature gate RestartJob"));
        assert!(refusal(json!({"workers": 4})).contains("unknown field `workers`"));
    }
}
