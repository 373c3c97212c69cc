//! The order of work in a create, update or patch: `registry.Store` and the handlers in front of it.

use super::{
    Admission, Attempt, Body, Error, FieldErrors, Lock, Part, Read, Reason, Request, Review, Stage, Store, rules,
};
use crate::{
    api::{Key, Object, ResourceVersion, Stamp, Str, Typed, wire},
    releases::Release,
};

/// Decides requests. It only reads, so that webhooks can look at the same world meanwhile.
pub struct Server<'a> {
    pub store: &'a Store,
    pub release: &'a Release,
    pub admission: &'a dyn Admission,
    pub now: Stamp,
}

/// What an accepted request does to the store.
#[derive(Debug)]
pub enum Decision {
    /// A read, or a write that changes nothing. It keeps its resource version and sends no event.
    Keep(Object),
    Store(Object),
    /// The object as the reply shows it.
    Remove(Object),
    /// A Pod deleted with no grace is first marked as being deleted, and watchers see both.
    StoreAndRemove(Object),
}

impl Server<'_> {
    pub fn decide(&self, request: &Request) -> Result<Decision, Error> {
        let stored = || self.store.find(request.key).ok_or_else(|| Error::not_found(request.key));
        match &request.body {
            Body::Get => stored().cloned().map(Decision::Keep),
            Body::Create(object) => self.create(object.clone()),
            Body::Delete(options) => self.delete(stored()?, options),
            body => {
                let old = stored()?;
                self.update(request.part, old, self.candidate(request.part, old, body)?)
            }
        }
    }

    fn create(&self, mut object: Object) -> Result<Decision, Error> {
        let meta = object.meta_mut();
        (meta.uid, meta.creation_timestamp, meta.resource_version) = Default::default();
        (meta.deletion_timestamp, meta.deletion_grace_period_seconds) = (None, None);
        self.default_and_mutate(Part::Main, None, &mut object)?;
        let is_generated = object.meta().name.is_empty() && !object.meta().generate_name.is_empty();
        if is_generated {
            object.meta_mut().name = self.store.generate_name(object.kind(), object.meta());
        }
        let key = object.key();
        let uid = self.store.generate_uid(key, is_generated);
        let meta = object.meta_mut();
        (meta.uid, meta.creation_timestamp, meta.generation) = (uid, self.now, 1);
        // A kubelet registers its Node together with the status.
        if !matches!(object, Object::Node(_) | Object::Other(_)) {
            object.clear_status();
        }
        let review = &mut Review { part: Part::Main, old: None, new: &mut object };
        rules::prepare(self, review);
        self.validate(key, review)?;
        match self.store.find(key) {
            Some(existing) => Err(Error::already_exists(key, existing.meta().is_deleting())),
            None => Ok(Decision::Store(object)),
        }
    }

    /// The object that an update or a patch asks for.
    fn candidate(&self, part: Part, old: &Object, body: &Body) -> Result<Object, Error> {
        let as_json = || wire::encode(old, self.admission.api_version(old.kind()));
        let patched = match body {
            Body::Update { sent, .. } => return require_uid(old, sent.meta().uid).map(|()| sent.clone()),
            Body::LockedPatch(object) => return Ok(object.clone()),
            Body::Edit(edit) => {
                if edit.lock == Lock::StrategicUid && old.kind().is_custom() {
                    let message = "the body of the request was in an unknown format";
                    return Err(Error::new(Reason::UnsupportedMediaType, message));
                }
                if matches!(edit.lock, Lock::Uid | Lock::StrategicUid) {
                    check_patched_uid(part, old, edit.basis.meta().uid)?;
                }
                let mut new = old.clone();
                (edit.apply)(&mut new);
                if edit.lock == Lock::Version {
                    new.meta_mut().resource_version = edit.basis.meta().resource_version;
                }
                return Ok(new);
            }
            Body::MergePatch(patch) => {
                let mut value = as_json();
                json_patch::merge(&mut value, patch);
                value
            }
            Body::JsonPatch(patch) => {
                let mut value = as_json();
                super::patch::apply(&mut value, patch)?;
                value
            }
            Body::Get | Body::Create(_) | Body::Delete(_) => unreachable!("these bodies have no candidate"),
        };
        let invalid = |error| {
            Error::new(Reason::Invalid, format!("{} {:?} is invalid: {error}", old.kind().name(), old.meta().name))
        };
        let new = wire::decode(patched).map_err(invalid)?;
        if new.key() != old.key() {
            let message =
                format!("the name of the object ({}) does not match the name on the URL ({})", new.key(), old.key());
            return Err(Error::new(Reason::BadRequest, message));
        }
        Ok(new)
    }

    fn update(&self, part: Part, old: &Object, mut new: Object) -> Result<Decision, Error> {
        let key = old.key();
        self.default_and_mutate(part, Some(old), &mut new)?;
        if ![ResourceVersion(0), old.meta().resource_version].contains(&new.meta().resource_version) {
            return Err(Error::stale(key));
        }
        keep_other_half(part, old, &mut new);
        keep_system_fields(old, &mut new);
        let review = &mut Review { part, old: Some(old), new: &mut new };
        rules::prepare(self, review);
        if !review.new.same_spec(old) && part == Part::Main {
            review.new.meta_mut().generation += 1;
        }
        self.validate(key, review)?;
        let (was, is) = (old.meta(), new.meta());
        Ok(if was.is_deleting() && is.finalizers.is_empty() && was.deletion_grace_period_seconds.unwrap_or(0) == 0 {
            Decision::Remove(new)
        } else if new == *old {
            Decision::Keep(new)
        } else {
            Decision::Store(new)
        })
    }

    fn default_and_mutate(&self, part: Part, old: Option<&Object>, new: &mut Object) -> Result<(), Error> {
        let review = &mut Review { part, old, new };
        rules::default(self, review.new);
        self.admission.run(Stage::Default, review)?;
        rules::admit(self, review)?;
        self.admission.run(Stage::Mutate, review)?;
        rules::default(self, review.new);
        Ok(())
    }

    fn validate(&self, key: Key, review: &mut Review) -> Result<(), Error> {
        let mut errors = FieldErrors::default();
        rules::validate(self, review, &mut errors);
        errors.into_invalid(key)?;
        rules::approve(self, review)?;
        self.admission.run(Stage::Schema, review)?;
        self.admission.check_policies(&Attempt { part: review.part, old: review.old, new: Some(review.new) })?;
        self.admission.run(Stage::Validate, review)?;
        self.charge_quotas(review)
    }
}

pub(super) fn require_uid(stored: &Object, wanted: Str) -> Result<(), Error> {
    let uid = stored.meta().uid;
    if wanted.is_empty() || wanted == uid {
        return Ok(());
    }
    let why = format_args!("Precondition failed: UID in precondition: {wanted}, UID in object meta: {uid}");
    Err(Error::conflict(stored.key(), why))
}

/// A UID in a patch is no precondition but a field like any other, and a custom resource's `/status` discards it.
fn check_patched_uid(part: Part, stored: &Object, sent: Str) -> Result<(), Error> {
    let mut errors = FieldErrors::default();
    match part {
        Part::Binding => return require_uid(stored, sent),
        Part::Status if stored.kind().is_custom() => {}
        _ if sent != stored.meta().uid => errors.immutable("metadata.uid", sent),
        _ => {}
    }
    errors.into_invalid(stored.key())
}

/// The main resource discards a change of status, and `/status` a change of spec.
fn keep_other_half(part: Part, old: &Object, new: &mut Object) {
    match part {
        Part::Main => new.copy_status(old),
        Part::Status if old.kind().is_custom() => {
            let sent = std::mem::replace(new, old.clone());
            new.copy_status(&sent);
        }
        Part::Status => new.copy_spec(old),
        Part::Binding => {}
    }
}

fn keep_system_fields(old: &Object, new: &mut Object) {
    let (was, is) = (old.meta(), new.meta());
    let fields = |meta: &crate::api::Meta| {
        let deletion = (meta.deletion_timestamp, meta.deletion_grace_period_seconds);
        (meta.resource_version, meta.generation, meta.creation_timestamp, deletion, meta.uid)
    };
    if fields(was) == fields(is) {
        return;
    }
    let is = new.meta_mut();
    (is.resource_version, is.generation, is.creation_timestamp) =
        (was.resource_version, was.generation, was.creation_timestamp);
    is.deletion_timestamp = was.deletion_timestamp.or(is.deletion_timestamp);
    is.deletion_grace_period_seconds = is.deletion_grace_period_seconds.or(was.deletion_grace_period_seconds);
    if is.uid.is_empty() {
        is.uid = was.uid;
    }
}
