//! The controller that makes a provisioning AdmissionCheck `Active` while its configuration exists.

use super::{changes_requests, checks_using};
use crate::{
    api::{AdmissionCheck, Condition, Key, Kind, Typed},
    apiserver::Error,
    controllers::kueue::manager::{conclude, controller},
    releases::KueueCore,
    runtime::{Ctx, Next, Program, WatchEvent},
};

const CONFIG: Kind = Kind::ProvisioningRequestConfig;

pub fn install(program: &mut Program) {
    controller(program, "provisioning-admissioncheck", Kind::AdmissionCheck, reconcile)
        .watch_if(
            |_, event: WatchEvent<AdmissionCheck>| event.object().is_provisioning(),
            |local, event| local.enqueue_request(event.object().key()),
        )
        .watch_if(changes_requests, |local, event| {
            checks_using(local.cache, event.object()).for_each(|check| local.own_queue().add(check));
        });
}

/// The configuration that a provisioning check names, or what is wrong with its parameters.
pub fn config_key(check: &AdmissionCheck) -> Result<Key, String> {
    check.provisioning_config().ok_or_else(|| {
        let Some(named) = &check.spec.parameters else { return "missing parameters reference".to_owned() };
        let (field, got, wanted) = match named.api_group == CONFIG.group() {
            true => ("kind", named.kind, CONFIG.name()),
            false => ("group", named.api_group, CONFIG.group()),
        };
        format!("wrong {field} {:?}, expecting {wanted:?}: bad parameters reference", got.as_str())
    })
}

async fn reconcile(cx: Ctx, key: Key) -> Result<Next, Error> {
    let Some(mut check) = cx.load::<AdmissionCheck>(key).filter(AdmissionCheck::is_provisioning) else {
        return Ok(Next::Done);
    };
    let missing = |config: Key| format!("{} {:?} not found", CONFIG.qualify(CONFIG.name()), config.name.as_str());
    let (is_active, reason, message) = match config_key(&check).and_then(|it| cx.find(it).ok_or_else(|| missing(it))) {
        Ok(_) => (true, "Active", "The admission check is active".to_owned()),
        Err(why) => (false, "BadParametersRef", why),
    };
    let active = Condition::new("Active", is_active, reason, message, cx.now().stamp());
    let was = check.status.conditions.find("Active").map(|condition| condition.status);
    let is_due = was != Some(active.status) || cx.has(KueueCore::CheckGenerationObserved);
    let observed_generation = check.meta.generation;
    if is_due && check.status.conditions.set(Condition { observed_generation, ..active }) {
        return conclude(cx.update_status(&check).await);
    }
    Ok(Next::Done)
}
