//! Status conditions.

use serde::{Deserialize, Serialize};

use super::{List, Stamp, Str};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Truth {
    True,
    False,
    #[default]
    Unknown,
}

impl From<bool> for Truth {
    fn from(value: bool) -> Self {
        if value { Self::True } else { Self::False }
    }
}

record! {
    pub struct Condition {
        reason: Str,
        message: Str,
        last_transition_time: Stamp,
        last_probe_time: Option<Stamp>,
        last_update_time: Option<Stamp>,
        observed_generation: i64,
    } always {
        r#type: Str,
        status: Truth,
    }
}

impl Condition {
    pub fn new(r#type: &str, status: bool, reason: impl Into<Str>, message: impl Into<Str>, now: Stamp) -> Self {
        let (reason, message) = (reason.into(), message.into());
        Self {
            r#type: r#type.into(),
            status: status.into(),
            reason,
            message,
            last_transition_time: now,
            ..Self::default()
        }
    }

    pub fn is_true(&self) -> bool {
        self.status == Truth::True
    }
}

pub type Conditions = List<Condition>;

impl Conditions {
    pub fn find(&self, r#type: &str) -> Option<&Condition> {
        self.iter().find(|condition| condition.r#type == r#type)
    }

    /// The condition, if its status is `True`.
    pub fn find_true(&self, r#type: &str) -> Option<&Condition> {
        self.find(r#type).filter(|condition| condition.is_true())
    }

    pub fn is_true(&self, r#type: &str) -> bool {
        self.find_true(r#type).is_some()
    }

    pub fn is_false(&self, r#type: &str) -> bool {
        self.find(r#type).is_some_and(|condition| condition.status == Truth::False)
    }

    /// `meta.SetStatusCondition`: the transition time moves only with the status. Returns whether anything changed.
    pub fn set(&mut self, mut new: Condition) -> bool {
        let Some(at) = self.iter().position(|old| old.r#type == new.r#type) else {
            self.push(new);
            return true;
        };
        if self[at].status == new.status {
            new.last_transition_time = self[at].last_transition_time;
        }
        let changed = self[at] != new;
        if changed {
            self[at] = new;
        }
        changed
    }

    /// Returns whether it was present.
    pub fn unset(&mut self, r#type: &str) -> bool {
        let present = self.find(r#type).is_some();
        if present {
            self.retain(|condition| condition.r#type != r#type);
        }
        present
    }
}
