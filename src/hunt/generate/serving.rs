//! Generates the uses of the serving kinds and of ResourceQuotas, which a tenth of the cases have.

use serde_json::json;

use super::{Dice, Offerings, actions::there_and_back, jobs::Submitted, object, queues::with_spec};
use crate::{
    api::Kind,
    hunt::case::CaseStep,
    kinds::{self, Description},
};

pub const RESOURCE_QUOTA: &str = "ResourceQuota";

fn descriptions() -> impl Iterator<Item = &'static Description> {
    kinds::ALL.iter().filter(|description| description.kind.is_serving())
}

/// Decides these features before any is asked about, so that the other cases draw nothing for them.
pub fn choose(dice: &mut Dice, is_on: bool) {
    let chosen =
        is_on.then(|| dice.pick(&[Kind::Deployment, Kind::StatefulSet, Kind::StatefulSet, Kind::LeaderWorkerSet]));
    let has_quota = is_on && dice.chance(0.3);
    dice.features.extend(descriptions().map(|it| (it.kind.name(), Some(it.kind) == chosen)));
    dice.features.insert(RESOURCE_QUOTA, has_quota);
}

/// The integrations that the case needs.
pub fn frameworks(dice: &mut Dice) -> Vec<&'static str> {
    descriptions().filter(|it| dice.has(it.kind.name(), 0.0)).filter_map(|it| it.framework).collect()
}

pub fn resource_quota(dice: &mut Dice, offerings: &Offerings) -> Option<CaseStep> {
    dice.has(RESOURCE_QUOTA, 0.0).then(|| {
        let hard = json!({dice.pick(&["pods", "count/pods"]): dice.number(1, 5).to_string()});
        let mut quota = with_spec(object("v1", RESOURCE_QUOTA, "team"), json!({"hard": hard}));
        let namespace = dice.pick(&offerings.destinations).namespace;
        if namespace != "default" {
            quota["metadata"]["namespace"] = namespace.into();
        }
        CaseStep::Create(vec![quota])
    })
}

/// Rolls out a new template, scales to zero and back, or deletes a Pod.
pub fn interfere(dice: &mut Dice, job: &Submitted) -> Vec<CaseStep> {
    let patch = |spec| CaseStep::Patch(job.target.clone(), json!({"spec": spec}));
    match dice.number(0, 2) {
        0 => {
            let template = json!({"metadata": {"annotations": {"example.com/build": dice.number(1, 2).to_string()}}});
            let has_groups = job.objects[0]["spec"]["template"].is_null();
            vec![patch(if has_groups {
                json!({"leaderWorkerTemplate": {"workerTemplate": template}})
            } else {
                json!({"template": template})
            })]
        }
        1 => {
            let replicas = dice.number(1, job.pods);
            there_and_back(dice, patch(json!({"replicas": 0})), patch(json!({"replicas": replicas})))
        }
        _ => vec![CaseStep::Delete(format!("pod/{}-*", job.target.split_once('/').map_or("", |(_, path)| path)))],
    }
}
