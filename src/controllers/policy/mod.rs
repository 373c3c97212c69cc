//! The API server's ValidatingAdmissionPolicy plugin.

mod evaluation;
mod matching;
mod reach;
mod spec;

use std::rc::Rc;

pub use self::reach::{applies, flaw, is_policy};
use self::{
    evaluation::PolicyEvaluation,
    matching::Attributes,
    spec::{BINDING, POLICY, Spec},
};
use crate::{
    api::{Kind, Object, Other, Str, Typed},
    apiserver::{Attempt, Error, Read, Store},
    releases::Component,
    runtime::{Program, Site, World},
};

/// Whether an object is a policy or a binding.
pub fn concerns(object: &Object) -> bool {
    object.to::<Other>().is_some_and(|other| [POLICY, BINDING].contains(&&*other.spec.kind))
}

/// Refuses a policy or a binding that cannot be evaluated.
pub fn check(object: &Object) -> Result<(), String> {
    let Some(other) = object.to::<Other>().filter(|_| concerns(object)) else { return Ok(()) };
    Spec::of(other)?.check_names()
}

pub fn install(program: &mut Program) {
    program.policies = Some(admit);
}

/// Each stored binding's name and spec, with the spec of its policy.
fn bindings(store: &Store) -> Vec<(Str, Rc<Spec>, Rc<Spec>)> {
    let stored = store.all(Kind::Other(Str::EMPTY));
    let of_kind = |kind| stored.iter().filter_map(|it| it.to::<Other>()).filter(move |it| it.spec.kind == kind);
    let bound = of_kind(BINDING).filter_map(|binding| {
        let spec = Spec::of(binding).ok()?;
        let policy = Spec::of(of_kind(POLICY).find(|it| it.meta.name == spec.policy_name)?).ok()?;
        Some((binding.meta.name, spec, policy))
    });
    bound.collect()
}

fn admit(world: &World, site: Site, attempt: &Attempt) -> Result<(), Error> {
    let object = attempt.object();
    if concerns(object) {
        return Ok(());
    }
    let (kueue, store) = (world.release_of(site, Component::Kueue), world.store_at(site));
    let request = Attributes::new(attempt, store, world.api_version_at(site, object.kind()), kueue);
    for (name, binding, policy) in bindings(store) {
        if let Some((reason, why)) = PolicyEvaluation::new(&request, &policy, &binding).and_then(|it| it.denial()) {
            let why = format_args!("{POLICY} '{}' with binding '{name}' denied request: {why}", binding.policy_name);
            return Err(Error { reason, ..Error::forbidden(object.key(), why) });
        }
    }
    Ok(())
}
