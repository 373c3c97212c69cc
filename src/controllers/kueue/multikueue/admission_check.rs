//! The controller that makes an AdmissionCheck active while one of its workers is.

use super::{config_for_admission_check, config_users};
use crate::{
    api::{AdmissionCheck, Condition, Conditions, Key, Kind, MultiKueueCluster, MultiKueueConfig, Str},
    apiserver::{Error, Read},
    controllers::kueue::manager::{conclude, controller},
    releases::KueueClusters,
    runtime::{Cache, Ctx, Local, Next, Program, WatchEvent},
};

pub fn install(program: &mut Program) {
    controller(program, "multikueue-admissioncheck", Kind::AdmissionCheck, reconcile)
        .reconciles::<AdmissionCheck>()
        .watch_if(
            |_, event: WatchEvent<MultiKueueConfig>| {
                !matches!(event, WatchEvent::Updated { old, new } if old.spec.clusters == new.spec.clusters)
            },
            |local, event| queue_reconcile_for_config_users(local, event.object().meta.name),
        )
        .watch_if(
            |_, event: WatchEvent<MultiKueueCluster>| {
                !matches!(event, WatchEvent::Updated { old, new } if old.status == new.status)
            },
            |local, event| {
                let (cache, name) = (local.cache, event.object().meta.name);
                for config in cache.list::<MultiKueueConfig>().filter(|it| it.spec.clusters.contains(&name)) {
                    queue_reconcile_for_config_users(local, config.meta.name);
                }
            },
        );
}

fn queue_reconcile_for_config_users(local: &mut Local, config: Str) {
    for check in config_users(local, config) {
        local.own_queue().add(Key::cluster(Kind::AdmissionCheck, check));
    }
}

/// The status, reason and message of `Active`.
pub type Activity = (bool, &'static str, Str);

/// Returns whether the condition has to be written. Older releases let `observedGeneration` fall behind.
pub fn set_active(cx: &Ctx, conditions: &mut Conditions, activity: Activity, generation: i64, observes: bool) -> bool {
    let (is_active, reason, message) = activity;
    let is_same = |old: &Condition| {
        (old.is_true(), old.reason.as_str(), old.message) == (is_active, reason, message)
            && (!observes || old.observed_generation == generation)
    };
    !conditions.find("Active").is_some_and(is_same) && {
        let condition = Condition::new("Active", is_active, reason, message, cx.now().stamp());
        conditions.set(Condition { observed_generation: generation, ..condition })
    }
}

fn activity(cache: &Cache, check: Str) -> Activity {
    let config = match config_for_admission_check(cache, check) {
        Ok(config) => config,
        Err(error) => {
            return (false, "BadConfig", format!("Cannot load the AdmissionChecks parameters: {error}").into());
        }
    };
    let having = |wanted: Option<bool>| {
        let is_active =
            |name: Str| cache.named(name).map(|it: &MultiKueueCluster| it.status.conditions.is_true("Active"));
        Vec::from_iter(config.spec.clusters.iter().filter(|name| is_active(**name) == wanted).map(|name| name.as_str()))
    };
    let unusable = [("Missing", having(None)), ("Inactive", having(Some(false)))];
    let parts = unusable.iter().filter(|(_, names)| !names.is_empty());
    let parts = Vec::from_iter(parts.map(|(word, names)| format!("{word} clusters: [{}]", names.join(" "))));
    match (parts.is_empty(), having(Some(true)).is_empty()) {
        (true, _) => (true, "Active", "The admission check is active".into()),
        (false, false) => (true, "SomeActiveClusters", parts.join(", ").into()),
        (false, true) => (false, "NoUsableClusters", parts.join(", ").into()),
    }
}

async fn reconcile(cx: Ctx, key: Key) -> Result<Next, Error> {
    let Some(mut check) = cx.load(key).filter(AdmissionCheck::is_multikueue) else { return Ok(Next::Done) };
    let (activity, generation) = (cx.read(|view| activity(view, key.name)), check.meta.generation);
    if set_active(
        &cx,
        &mut check.status.conditions,
        activity,
        generation,
        cx.has(KueueClusters::CheckGenerationObserved),
    ) {
        return conclude(cx.update_status(&check).await);
    }
    Ok(Next::Done)
}
