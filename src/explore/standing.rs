//! What matters of an object to a controller, without its name or any number.

use std::{collections::BTreeSet, fmt};

use crate::api::{Object, Str, Typed};

/// Whether an object exists, is suspended or is being deleted, and the conditions that are true of it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Standing(Option<Vec<Str>>);

impl Standing {
    pub fn of(object: Option<&Object>) -> Self {
        Self(object.map(|object| {
            let conditions = object.conditions().into_iter().flat_map(|all| all.iter()).filter(|it| it.is_true());
            let is_suspended = matches!(object, Object::Job(job) if job.spec.is_suspended());
            let marks = [("deleting", object.meta().is_deleting()), ("suspended", is_suspended)];
            let marks = marks.into_iter().filter(|(_, is_so)| *is_so).map(|(mark, _)| mark.into());
            Vec::from_iter(BTreeSet::from_iter(conditions.map(|it| it.r#type).chain(marks)))
        }))
    }

    /// Whether something is true of this one that is not of the other.
    pub fn adds_to(&self, other: &Self) -> bool {
        self.0.iter().flatten().any(|mark| !other.0.iter().flatten().any(|own| own == mark))
    }
}

impl fmt::Display for Standing {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self.0.as_deref() {
            None => write!(f, "absent"),
            Some([]) => write!(f, "without conditions"),
            Some(marks) => write!(f, "{}", Vec::from_iter(marks.iter().map(|it| it.as_str())).join("+")),
        }
    }
}
