//! A job's own limits on the wait for its Pods: checking them, and passing them on to its Workload.

use super::{composable::ComposableJob, webhook::rules::path};
use crate::{
    api::{KueueConfig, Meta, WAIT_FOR_PODS_READY, Workload, WorkloadTimeouts, seconds},
    apiserver::{Error, FieldErrors, Part},
    releases::KueueGate,
    runtime::Ctx,
};

/// `ValidateWaitForPodsReadyAnnotation`. With `old`, only a change is checked.
pub fn validate(config: &KueueConfig, old: Option<&Meta>, new: &Meta, errors: &mut FieldErrors) {
    let Some(longest) = config.wait_for_pods_ready.and_then(|it| it.max_timeout_on_workload) else { return };
    let (at, read) = (path("annotations", WAIT_FOR_PODS_READY), WorkloadTimeouts::of(new));
    let own = match read {
        _ if old.is_some_and(|old| WorkloadTimeouts::of(old) == read) => return,
        Ok(None) => return,
        Ok(Some(own)) => own,
        Err(why) => {
            let text = new.annotations.value(WAIT_FOR_PODS_READY);
            return errors.invalid(at, text, format_args!("must be a valid JSON object: {why}"));
        }
    };
    let fields = [
        ("timeoutSeconds", Some(own.timeout_seconds), ""),
        ("recoveryTimeoutSeconds", own.recovery_timeout_seconds, " seconds"),
    ];
    for (name, value, unit) in fields.into_iter().filter_map(|(name, value, unit)| Some((name, value?, unit))) {
        if value <= 0 {
            errors.invalid(&at, value, format_args!("{name} must be greater than 0{unit}"));
        } else if seconds(value) > longest {
            let most = longest.as_secs();
            errors.invalid(&at, value, format_args!("{name} must be less than or equal to {most} seconds"));
        }
    }
}

/// `PropagateWaitForPodsReadyAnnotation`. Returns whether the Workload's timeouts changed.
pub fn propagate(job: &Meta, workload: &mut Meta) -> Result<bool, Error> {
    let wanted = WorkloadTimeouts::of(job).map_err(Error::local)?;
    let is_changed = WorkloadTimeouts::of(workload) != Ok(wanted);
    if is_changed {
        workload.annotations.remove(WAIT_FOR_PODS_READY);
        if wanted.is_some() {
            workload.annotations.insert(WAIT_FOR_PODS_READY, job.annotations.value(WAIT_FOR_PODS_READY));
        }
    }
    Ok(is_changed)
}

/// `UpdateWaitForPodsReady`.
pub async fn update(cx: &Ctx, job: &impl ComposableJob, workload: &mut Workload) -> Result<(), Error> {
    if !cx.has(KueueGate::WorkloadLevelWaitForPodsReady) || !propagate(job.meta(), &mut workload.meta)? {
        return Ok(());
    }
    *workload = cx.patch(Part::Main, workload).await?;
    let text = job.meta().annotations.value(WAIT_FOR_PODS_READY);
    cx.event(job.key(), "UpdatedWorkload", format_args!("Updated workload WaitForPodsReady annotation to {text}"));
    Ok(())
}
