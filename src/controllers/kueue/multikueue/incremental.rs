//! The incremental dispatcher, which nominates a few more workers in each round.

use std::{collections::BTreeMap, time::Duration};

use super::{check_of, config_for_admission_check, not_cached, options, should_skip_cluster_nomination};
use crate::{
    api::{Dispatcher, Key, Kind, Time, Workload},
    apiserver::{Error, Lock},
    controllers::kueue::{manager::controller, workload::patch_admission_status},
    releases::KueueGate,
    runtime::{Ctx, Next, Program},
};

const ROUND_TIMEOUT: Duration = Duration::from_secs(5 * 60);

#[derive(Clone, Default, Hash)]
struct RoundStartTimes(BTreeMap<Key, Time>);

pub fn install(program: &mut Program) {
    if let Dispatcher::Incremental { step_size } = options(program.config()).dispatcher {
        let reconcile = move |cx, key| reconcile(cx, key, step_size);
        controller(program, "multikueue-dispatcher", Kind::Workload, reconcile).reconciles::<Workload>();
    }
}

async fn reconcile(cx: Ctx, key: Key, step_size: usize) -> Result<Next, Error> {
    let clear_round = || cx.memory(|rounds: &mut RoundStartTimes| _ = rounds.0.remove(&key));
    let Some(workload) = cx.load::<Workload>(key) else {
        clear_round();
        // Upstream returns the miss as an error, and so retries for ever.
        return Err(not_cached(key));
    };
    if workload.meta.is_deleting() {
        clear_round();
        return Ok(Next::Done);
    }
    let check = cx.read(|view| check_of(view, &workload)).filter(|it| !should_skip_cluster_nomination(it, &workload));
    let Some(check) = check else { return Ok(Next::Done) };
    let config = cx.read(|view| config_for_admission_check(view, check.name))?;
    if workload.is_finished() || !workload.is_reserved() {
        clear_round();
        return Ok(Next::Done);
    }
    let (now, began) = (cx.now(), cx.read(|view| view.memory::<RoundStartTimes>()?.0.get(&key).copied()));
    if let Some(left) = began.map(|began| began + ROUND_TIMEOUT - now).filter(|left| !left.is_zero()) {
        return Ok(Next::After(left));
    }
    let (mut workload, mut next) = (workload, config.spec.clusters.to_vec());
    next.retain(|worker| !workload.status.nominated_cluster_names.contains(worker));
    if next.is_empty() {
        return Err(Error::local("no more workers to nominate"));
    }
    if !cx.has(KueueGate::MultiKueueIncrementalDispatcherRespectConfigOrder) {
        next.sort_unstable();
    }
    workload.status.nominated_cluster_names.extend(next.into_iter().take(step_size));
    patch_admission_status(&cx, &workload, Lock::Version).await?;
    cx.memory(|rounds: &mut RoundStartTimes| _ = rounds.0.insert(key, now));
    Ok(Next::Done)
}
