//! Generates provisioning checks with an autoscaler, and ClusterQueues that admit by usage.

use serde_json::{Value, json};

use super::{
    Dice, Fixed, JobDestination, Offerings, object,
    queues::{CHECK, CHECKS, KUEUE, with_spec},
    serving::RESOURCE_QUOTA,
};
use crate::{
    api::PROVISIONING_CONTROLLER,
    controllers::autoscaler::ProvisioningOutcome::{self, *},
    releases::Release,
};

pub const PROVISIONING: &str = "provisioning";
const BY_USAGE: &str = "admission fair sharing";

/// One case in 25 has each. Going by the number lets `--shard 9/25` and `--shard 19/25` hunt on one alone.
pub fn choose(dice: &mut Dice, number: u64, fixed: Option<&Fixed>) {
    let (has_provisioning, is_by_usage) = match fixed {
        Some(fixed) => (fixed.has_provisioning, false),
        None => (
            number % 25 == 9 && dice.supports(Release::has_modelled_provisioning),
            number % 25 == 19 && dice.supports(Release::has_modelled_fair_admission),
        ),
    };
    dice.features.extend([(PROVISIONING, has_provisioning), (BY_USAGE, is_by_usage)]);
    dice.features.extend(has_provisioning.then_some((CHECKS, true)));
}

pub fn provisioning_check(dice: &mut Dice) -> [Value; 2] {
    let retries = json!({"backoffLimitCount": dice.number(0, 2), "backoffBaseSeconds": dice.number(1, 4)});
    let mut spec = json!({"provisioningClassName": "queued.example.com", "retryStrategy": retries});
    if dice.chance(0.4) {
        spec["managedResources"] = json!([dice.pick(&["cpu", "example.com/gpu"])]);
    }
    if dice.chance(0.3) {
        spec["podSetMergePolicy"] = "IdenticalWorkloadSchedulingRequirements".into();
    }
    let parameters = json!({"apiGroup": "kueue.x-k8s.io", "kind": "ProvisioningRequestConfig", "name": CHECK});
    let check = json!({"controllerName": PROVISIONING_CONTROLLER, "parameters": parameters});
    [
        with_spec(object(KUEUE, "ProvisioningRequestConfig", CHECK), spec),
        with_spec(object(KUEUE, "AdmissionCheck", CHECK), check),
    ]
}

pub fn autoscaler(dice: &mut Dice) -> Option<(u32, Vec<ProvisioningOutcome>)> {
    dice.has(PROVISIONING, 0.0).then(|| {
        let mut outcomes = vec![Failed; dice.pick(&[0, 0, 1, 2])];
        outcomes.push(dice.pick(&[Provisioned, Provisioned, Provisioned, BookingExpired, CapacityRevoked, Failed]));
        (dice.number(0, 3) as u32, outcomes)
    })
}

pub fn configure(dice: &mut Dice, config: &mut Value) {
    if dice.has(BY_USAGE, 0.0) {
        let paces = [("10s", "5s"), ("1m", "10s"), ("1h", "5m")];
        // Jobs that a ResourceQuota starves take days of timeouts to repeat a state, and each sample costs steps.
        let paces = if dice.has(RESOURCE_QUOTA, 0.0) { &paces[2..] } else { &paces };
        let (half_life, interval) = dice.pick(paces);
        let weights = json!({"cpu": dice.number(1, 3)});
        config["admissionFairSharing"] =
            json!({"usageHalfLifeTime": half_life, "usageSamplingInterval": interval, "resourceWeights": weights});
    }
}

/// Has most ClusterQueues admit by usage, and gives each of those a second LocalQueue.
pub fn share_by_usage(dice: &mut Dice, objects: &mut Vec<Value>, offerings: &mut Offerings) {
    let mut rivals = Vec::new();
    for (at, queue) in objects.iter_mut().filter(|it| it["kind"] == "ClusterQueue").enumerate() {
        if !dice.has(BY_USAGE, 0.0) || at > 0 && dice.chance(0.3) {
            continue;
        }
        queue["spec"]["admissionScope"] = json!({"admissionMode": "UsageBasedAdmissionFairSharing"});
        let first = offerings.destinations[at].clone();
        let name = format!("{}2", first.name);
        let spec = json!({"clusterQueue": first.cluster_queue, "fairSharing": {"weight": dice.pick(&[0, 1, 1, 2, 3])}});
        rivals.push(with_spec(object(KUEUE, "LocalQueue", &name), spec));
        offerings.destinations.push(JobDestination { name, ..first });
    }
    objects.append(&mut rivals);
}
