//! Adding and removing a Pod's scheduling gates.

use crate::api::{PodSpec, SchedulingGate, Shared};

pub fn add(spec: &mut Shared<PodSpec>, name: &str) {
    if !spec.has_gate(name) {
        spec.scheduling_gates.push(SchedulingGate::new(name));
    }
}

/// Returns whether it was present.
pub fn remove(spec: &mut Shared<PodSpec>, name: &str) -> bool {
    let present = spec.has_gate(name);
    if present {
        spec.scheduling_gates.retain(|gate| gate.name != name);
    }
    present
}
