//! The seam through which other processes take part in a write.

use super::{Error, Part};
use crate::api::{Kind, Object, ResourceQuota};

/// The points of a write at which rules from outside the API server run, in order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Stage {
    /// A CRD's pruning and defaults. These outlive the operator's process.
    Default,
    /// Mutating webhooks.
    Mutate,
    /// A CRD's schema and CEL rules. These outlive the operator's process too.
    Schema,
    /// Validating webhooks. Admission policies come just before them.
    Validate,
}

/// A write under admission.
pub struct Review<'a, T = Object> {
    pub part: Part,
    /// The stored object. `None` on create.
    pub old: Option<&'a T>,
    /// The candidate. A change to it counts only in the stages that default and mutate.
    pub new: &'a mut T,
}

/// A write or a delete, as admission policies see it.
pub struct Attempt<'a> {
    pub part: Part,
    /// `None` on create.
    pub old: Option<&'a Object>,
    /// `None` on delete.
    pub new: Option<&'a Object>,
}

impl<'a> Attempt<'a> {
    pub fn object(&self) -> &'a Object {
        self.new.or(self.old).expect("a request is about an object")
    }
}

pub trait Admission {
    /// Runs the ValidatingAdmissionPolicies, if there are any.
    fn check_policies(&self, _attempt: &Attempt) -> Result<(), Error> {
        Ok(())
    }

    /// Takes a ResourceQuota whose status is to be stored, whatever becomes of the request.
    fn charge(&self, _quota: ResourceQuota) {}

    /// Runs every rule of one stage, and stops at the first that refuses.
    fn run(&self, stage: Stage, review: &mut Review) -> Result<(), Error>;

    /// The API version in which objects of this kind are stored, and so patched.
    fn api_version(&self, kind: Kind) -> &'static str;
}
