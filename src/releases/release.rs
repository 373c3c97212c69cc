//! One component at one version, with its switches resolved.

use std::{cell::RefCell, collections::BTreeMap};

use serde::{Deserialize, Serialize};

use super::{
    Behaviour, Component, Gate, Range, Switch, Version,
    table::{Position, WORDS},
};
use crate::api::FieldSet;

/// What one process does: the table's row for its version, after the scenario's overrides.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Release {
    pub component: Component,
    pub version: Version,
    /// The fields of Jobs and Pods that its Kubernetes types lack.
    pub unknown_fields: FieldSet,
    bits: [u128; WORDS],
}

pub(super) fn covers(range: &str, version: Version) -> bool {
    range.parse::<Range>().expect("the table's ranges are well formed").contains(version)
}

impl Release {
    /// Reading the table's ranges takes longer than a small run, so each release is resolved once.
    pub fn new(component: Component, version: Version) -> Self {
        thread_local! {
            static RESOLVED: RefCell<BTreeMap<(Component, Version), Release>> = RefCell::default();
        }
        RESOLVED.with_borrow_mut(|resolved| {
            resolved.entry((component, version)).or_insert_with(|| Self::resolve(component, version)).clone()
        })
    }

    fn resolve(component: Component, version: Version) -> Self {
        let mut release = Self { component, version, unknown_fields: FieldSet::default(), bits: [0; WORDS] };
        for behaviour in super::behaviours().filter(|it| it.component == component) {
            release.set(behaviour.position, covers(behaviour.releases, version) != behaviour.is_opposite);
        }
        release.unknown_fields = release.find_unknown_fields();
        for gate in super::gates(component) {
            release.set(gate.position, covers(gate.on, version));
        }
        release
    }

    pub fn has(&self, switch: impl Switch) -> bool {
        self.get(switch.position())
    }

    pub fn has_behaviour(&self, behaviour: &Behaviour) -> bool {
        self.get(behaviour.position) != behaviour.is_opposite
    }

    pub fn has_gate(&self, gate: &Gate) -> bool {
        self.get(gate.position)
    }

    /// Another component's behaviour is passed over.
    pub fn set_behaviour(&mut self, behaviour: &Behaviour, on: bool) {
        if behaviour.component == self.component {
            self.set(behaviour.position, on != behaviour.is_opposite);
            self.unknown_fields = self.find_unknown_fields();
        }
    }

    /// Fails where the release lacks the gate, or has locked it to the other value.
    pub fn set_gate(&mut self, gate: &Gate, on: bool) -> Result<(), String> {
        let Self { component, version, .. } = *self;
        if covers(gate.settable, version) {
            self.set(gate.position, on);
            return Ok(());
        }
        match (covers(gate.on, version), on) {
            (true, true) => Ok(()),
            (true, false) => Err(format!("feature gate {} is locked to true in {component} {version}", gate.name)),
            (false, false) if self.locks_off(gate) => Ok(()),
            (false, true) if self.locks_off(gate) => {
                Err(format!("feature gate {} is locked to false in {component} {version}", gate.name))
            }
            (false, _) => {
                Err(format!("{component} {version} has no feature gate {} (releases {})", gate.name, gate.settable))
            }
        }
    }

    fn get(&self, at: Position) -> bool {
        self.bits[at.word] >> at.bit & 1 == 1
    }

    fn set(&mut self, at: Position, on: bool) {
        self.bits[at.word] = self.bits[at.word] & !(1 << at.bit) | u128::from(on) << at.bit;
    }
}
