//! Deletion: grace periods, finalizers and propagation. This is `rest.BeforeDelete` and `Store.Delete`.

use super::{Attempt, Decision, DeleteOptions, Error, Part, Propagation, Server, server::require_uid};
use crate::api::{Kind, Object, Pod, Stamp, Typed};

const DEFAULT_GRACE_SECONDS: i64 = 30;

impl Server<'_> {
    pub(super) fn delete(&self, old: &Object, options: &DeleteOptions) -> Result<Decision, Error> {
        let was = old.meta();
        require_uid(old, options.uid.unwrap_or_default())?;
        if options.version.is_some_and(|version| version != was.resource_version) {
            return Err(Error::stale(old.key()));
        }
        let grace = old.to::<Pod>().map_or(0, |pod| grace_seconds(pod, options));
        let running_grace = was.deletion_grace_period_seconds.filter(|seconds| *seconds > 0);
        if running_grace.is_some_and(|seconds| grace >= seconds) {
            return Ok(Decision::Keep(old.clone()));
        }
        self.admission.check_policies(&Attempt { part: Part::Main, old: Some(old), new: None })?;
        let mut new = old.clone();
        set_propagation(&mut new, options.propagation);
        let is = new.meta_mut();
        match (was.deletion_timestamp, running_grace) {
            (None, _) => {
                (is.deletion_timestamp, is.deletion_grace_period_seconds) =
                    (Some(Stamp(self.now.0.saturating_add(grace))), Some(grace));
                is.generation += 1;
            }
            (Some(Stamp(due)), Some(seconds)) => {
                (is.deletion_timestamp, is.deletion_grace_period_seconds) =
                    (Some(Stamp(due - seconds + grace)), Some(grace));
            }
            (Some(_), None) => {}
        }
        Ok(if is.finalizers.is_empty() && is.deletion_grace_period_seconds.unwrap_or(0) == 0 {
            if old.kind() == Kind::Pod && !was.is_deleting() {
                Decision::StoreAndRemove(new)
            } else {
                Decision::Remove(new)
            }
        } else if new == *old {
            Decision::Keep(new)
        } else {
            Decision::Store(new)
        })
    }
}

/// `podStrategy.CheckGracefulDelete`: a Pod with nothing to stop goes at once.
fn grace_seconds(pod: &Pod, options: &DeleteOptions) -> i64 {
    if pod.spec.node_name.is_empty() || pod.is_terminal() {
        return 0;
    }
    options.grace_seconds.or(pod.spec.termination_grace_period_seconds).unwrap_or(DEFAULT_GRACE_SECONDS).max(0)
}

/// Leaves the finalizer that tells the garbage collector what to do with the dependents.
fn set_propagation(object: &mut Object, requested: Option<Propagation>) {
    let finalizers = [(Propagation::Orphan, "orphan"), (Propagation::Foreground, "foregroundDeletion")];
    let present = finalizers.iter().find(|(_, name)| object.meta().has_finalizer(name)).map(|(policy, _)| *policy);
    let default = if object.kind() == Kind::Job { Propagation::Orphan } else { Propagation::Background };
    let chosen = requested.or(present).unwrap_or(default);
    for (policy, name) in finalizers {
        if policy == chosen {
            object.meta_mut().add_finalizer(name)
        } else {
            object.meta_mut().remove_finalizer(name)
        };
    }
}
