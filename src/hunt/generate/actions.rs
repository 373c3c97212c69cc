//! Generates what users do: submit jobs, and then interfere with them and with the queues.

use std::collections::BTreeMap;

use serde_json::json;

use super::{
    Dice, Offerings,
    jobs::{self, Submitted},
    queues::CHECK,
    serving,
    site::{self, NODE_FAILURES, OTHER_PODS},
};
use crate::{hunt::case::CaseStep, releases::Component, scenario::format::Exit};

pub const RUNTIME: &str = "Pods that end";
const SUSPEND: &str = "suspend";
const RESIZE: &str = "resize";
const DEACTIVATE: &str = "deactivate";
const DELETE: &str = "delete and recreate";
const FINISH: &str = "finish and fail Pods";
const DRAIN: &str = "drain";
const QUOTA: &str = "change quota";
const UPGRADE: &str = "upgrade";
const HASTE: &str = "steps with no pause";
const ACTIONS: [&str; 8] = [SUSPEND, RESIZE, DEACTIVATE, DELETE, FINISH, DRAIN, QUOTA, UPGRADE];
/// The features that have nothing to do with quota arithmetic.
pub const FEATURES: [&str; 10] = [SUSPEND, RESIZE, DEACTIVATE, DELETE, FINISH, DRAIN, QUOTA, UPGRADE, HASTE, RUNTIME];

fn pause(dice: &mut Dice) -> Option<CaseStep> {
    if dice.uses(HASTE, 0.4) { dice.chance(0.3).then_some(CaseStep::WaitSeconds(1)) } else { Some(CaseStep::Settle) }
}

/// Does something, and usually undoes it.
pub fn there_and_back(dice: &mut Dice, there: CaseStep, back: CaseStep) -> Vec<CaseStep> {
    let returns = dice.chance(0.8);
    [there].into_iter().chain(pause(dice)).chain(returns.then_some(back)).collect()
}

fn on_job(dice: &mut Dice, action: &str, job: &Submitted) -> Vec<CaseStep> {
    let patch = |spec| CaseStep::Patch(job.target.clone(), json!({"spec": spec}));
    let activate = |is_active: bool| CaseStep::Patch(job.workload.clone(), json!({"spec": {"active": is_active}}));
    let recipe = job.kind.map(|description| &description.recipe);
    match action {
        _ if job.kind.is_some_and(|it| it.kind.is_serving()) && dice.chance(0.6) => serving::interfere(dice, job),
        SUSPEND => Vec::from_iter(recipe.and_then(|it| it.suspend).map(|suspend| patch(suspend(dice.chance(0.6))))),
        RESIZE => Vec::from_iter(recipe.and_then(|it| it.resize).map(|resize| patch(resize(dice.number(1, 5))))),
        DEACTIVATE => there_and_back(dice, activate(false), activate(true)),
        DELETE if dice.chance(0.2) => vec![CaseStep::Delete(job.workload.clone())],
        DELETE => {
            there_and_back(dice, CaseStep::Delete(job.target.clone()), CaseStep::Create(job.objects[..1].to_vec()))
        }
        FINISH => {
            let count = if job.kind.is_none() { 1 } else { dice.number(1, job.pods) as u32 };
            vec![CaseStep::FinishPods(
                job.target.clone(),
                count,
                dice.pick(&[Exit::Succeeded, Exit::Succeeded, Exit::Failed]),
            )]
        }
        _ => Vec::new(),
    }
}

fn on_queue(dice: &mut Dice, action: &str, offerings: &Offerings, setup: &[CaseStep]) -> Vec<CaseStep> {
    let destination = dice.pick(&offerings.destinations);
    let queue = format!("clusterqueue/{}", destination.cluster_queue);
    if action == DRAIN {
        let local = format!("localqueue/{}/{}", destination.namespace, destination.name).replace("/default/", "/");
        let queue = dice.pick(&[&queue, &queue, &local]);
        let stop = |policy: &str| CaseStep::Patch(queue.clone(), json!({"spec": {"stopPolicy": policy}}));
        let policy = dice.pick(&["Hold", "HoldAndDrain", "HoldAndDrain"]);
        return there_and_back(dice, stop(policy), stop("None"));
    }
    // The user's own queues stay as they are, so only generated ones are found here.
    let objects = setup.iter().flat_map(|step| if let CaseStep::Create(objects) = step { &objects[..] } else { &[] });
    let own = objects
        .into_iter()
        .find(|it| it["kind"] == "ClusterQueue" && it["metadata"]["name"] == *destination.cluster_queue);
    let Some(mut groups) = own.map(|it| it["spec"]["resourceGroups"].clone()) else { return Vec::new() };
    let quota = &mut groups[0]["flavors"][0]["resources"][0];
    quota["nominalQuota"] = dice.number(quota["lendingLimit"].as_i64().unwrap_or(0), 9).into();
    vec![CaseStep::Patch(queue, json!({"spec": {"resourceGroups": groups}}))]
}

/// Sets the state of the admission check, as its controller would.
fn answer_check(dice: &mut Dice, job: &Submitted) -> CaseStep {
    let state = dice.pick(&["Ready", "Ready", "Ready", "Retry", "Rejected"]);
    let check = json!({"name": CHECK, "state": state, "message": "", "lastTransitionTime": "2026-01-01T00:00:00Z"});
    CaseStep::PatchStatus(job.workload.clone(), json!({"status": {"admissionChecks": [check]}}))
}

/// Restarts a component, at its own release or at the next.
fn upgrade(dice: &mut Dice, versions: &BTreeMap<Component, String>) -> CaseStep {
    let component = dice.pick(&[Component::Kueue, Component::Kueue, Component::ControllerManager]);
    let mut later =
        component.releases().into_iter().map(|it| it.to_string()).skip_while(|it| *it != versions[&component]);
    let next = later.nth(1).filter(|_| component == Component::Kueue && dice.kueues.len() == 1);
    CaseStep::Upgrade(component, next.unwrap_or_else(|| versions[&component].clone()))
}

pub fn script(
    dice: &mut Dice,
    offerings: &Offerings,
    versions: &BTreeMap<Component, String>,
    setup: &[CaseStep],
) -> Vec<CaseStep> {
    let mut actions = ACTIONS.to_vec();
    // An upgrade names a release, which would undo the difference between two that are being compared.
    actions.retain(|action| dice.has(action, 0.3) && (*action != UPGRADE || dice.kueues.len() == 1));
    if !serving::frameworks(dice).is_empty() {
        actions.push(RESIZE);
    }
    if !offerings.nodes.is_empty() && dice.has(NODE_FAILURES, 0.6) {
        // A Node that is not ready counts as failed only once its Pods have ended.
        actions.extend([NODE_FAILURES, NODE_FAILURES, FINISH]);
    }
    let (mut steps, mut submitted) = (Vec::new(), Vec::new());
    let has_other_pod = !offerings.nodes.is_empty() && dice.has(OTHER_PODS, 0.25);
    if has_other_pod {
        steps.push(site::other_pod(dice, "other", offerings));
        steps.extend(pause(dice));
    }
    for number in 0..if actions.is_empty() { dice.number(3, 8) } else { dice.number(1, 4) } {
        let job = jobs::submit(dice, &format!("j{number}"), offerings);
        steps.extend([CaseStep::Create(job.objects.clone())].into_iter().chain(pause(dice)));
        if offerings.has_check && dice.chance(0.7) {
            steps.extend([CaseStep::Settle, answer_check(dice, &job), CaseStep::Settle]);
        }
        submitted.push(job);
        for _ in 0..if actions.is_empty() { 0 } else { dice.number(0, 2) } {
            let (action, job) = (dice.pick(&actions), dice.pick(&submitted));
            steps.extend(match action {
                DRAIN | QUOTA => on_queue(dice, action, offerings, setup),
                NODE_FAILURES => site::fail_node(dice, offerings),
                UPGRADE => vec![upgrade(dice, versions)],
                _ => on_job(dice, action, &job),
            });
            steps.extend(pause(dice));
        }
    }
    if has_other_pod && dice.chance(0.6) {
        // Kueue looks for the room that this frees only every 10 s.
        steps.extend([CaseStep::Delete("pod/other".into()), CaseStep::WaitSeconds(12)]);
    }
    steps.push(CaseStep::Settle);
    steps.dedup_by(|a, b| *a == CaseStep::Settle && *b == CaseStep::Settle);
    steps
}
