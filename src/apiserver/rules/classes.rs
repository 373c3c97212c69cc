//! PriorityClasses and RuntimeClasses, and the admission plugins that apply them to a Pod.

use super::forbidden;
use crate::{
    api::{Pod, PriorityClass, RuntimeClass, Str},
    apiserver::{Error, FieldErrors, Read, Store},
};

const PREEMPTS: &str = "PreemptLowerPriority";
const HIGHEST_USER_PRIORITY: i32 = 1_000_000_000;
/// Every cluster has these two.
const SYSTEM_CLASSES: [(&str, i32); 2] =
    [("system-cluster-critical", 2_000_000_000), ("system-node-critical", 2_000_001_000)];
const OVERHEAD_MISMATCH: &str = "pod rejected: Pod's Overhead doesn't match RuntimeClass's defined Overhead";

pub fn system_priority_classes() -> [PriorityClass; 2] {
    SYSTEM_CLASSES.map(|(name, value)| {
        let mut class = PriorityClass::default();
        (class.meta.name, class.meta.uid, class.meta.generation) = (name.into(), name.into(), 1);
        class.spec.value = value;
        default_priority_class(&mut class);
        class
    })
}

pub fn default_priority_class(class: &mut PriorityClass) {
    if class.spec.preemption_policy.is_empty() {
        class.spec.preemption_policy = PREEMPTS.into();
    }
}

/// `ValidatePriorityClass` and `ValidatePriorityClassUpdate`.
pub fn validate_priority_class(old: Option<&PriorityClass>, class: &PriorityClass, errors: &mut FieldErrors) {
    let (name, value) = (class.meta.name, class.spec.value);
    if let Some(old) = old {
        if old.spec.value != value {
            errors.forbidden("value", "may not be changed in an update.");
        }
        if old.spec.preemption_policy != class.spec.preemption_policy {
            errors.immutable("preemptionPolicy", class.spec.preemption_policy);
        }
    } else if name.starts_with("system-") {
        if !SYSTEM_CLASSES.contains(&(name.as_str(), value)) {
            errors.forbidden(
                "metadata.name",
                "priority class names with 'system-' prefix are reserved for system use only",
            );
        }
    } else if value > HIGHEST_USER_PRIORITY {
        let detail = format_args!("maximum allowed value of a user defined priority is {HIGHEST_USER_PRIORITY}");
        errors.forbidden("value", detail);
    }
}

fn default_class(store: &Store) -> Option<&PriorityClass> {
    store.list::<PriorityClass>().filter(|class| class.spec.global_default).min_by_key(|class| class.spec.value)
}

pub fn check_single_default(store: &Store, class: &PriorityClass) -> Result<(), Error> {
    match default_class(store).map(|other| other.meta.name) {
        Some(other) if class.spec.global_default && other != class.meta.name => {
            let why = format_args!("PriorityClass {other} is already marked as default. Only one default can exist");
            Err(forbidden(class, why))
        }
        _ => Ok(()),
    }
}

/// The Priority plugin, on create.
pub fn resolve_priority(store: &Store, pod: &mut Pod) -> Result<(), Error> {
    let wanted = pod.spec.priority_class_name;
    let class = if wanted.is_empty() { default_class(store) } else { store.named::<PriorityClass>(wanted) };
    let (name, value, policy) = match (class, SYSTEM_CLASSES.iter().find(|(name, _)| wanted == *name)) {
        (Some(class), _) => (class.meta.name, class.spec.value, class.spec.preemption_policy),
        (None, Some((_, value))) => (wanted, *value, PREEMPTS.into()),
        (None, None) if wanted.is_empty() => (wanted, 0, PREEMPTS.into()),
        (None, None) => return Err(forbidden(pod, format_args!("no PriorityClass with name {wanted} was found"))),
    };
    let refusal = |what: &str, given: String, computed: String| {
        let why = format_args!(
            "the {what} ({given}) must not be provided in pod spec; priority admission controller computed {computed} \
             from the given PriorityClass name"
        );
        Err(forbidden(pod, why))
    };
    if let Some(given) = pod.spec.priority.filter(|given| *given != value) {
        return refusal("integer value of priority", given.to_string(), value.to_string());
    }
    if ![Str::EMPTY, policy].contains(&pod.spec.preemption_policy) {
        return refusal("string value of PreemptionPolicy", pod.spec.preemption_policy.to_string(), policy.to_string());
    }
    let spec = &mut *pod.spec;
    (spec.priority_class_name, spec.priority, spec.preemption_policy) = (name, Some(value), policy);
    Ok(())
}

/// The Priority plugin, on update: a client need not send back what the plugin computed.
pub fn keep_priority(old: &Pod, pod: &mut Pod) {
    if pod.spec.priority.is_none() {
        pod.spec.priority = old.spec.priority;
    }
    if pod.spec.preemption_policy.is_empty() {
        pod.spec.preemption_policy = old.spec.preemption_policy;
    }
}

/// The RuntimeClass plugin's `Admit`.
pub fn apply_runtime_class(store: &Store, pod: &mut Pod) -> Result<(), Error> {
    let name = pod.spec.runtime_class_name;
    if name.is_empty() {
        return Ok(());
    }
    let missing = || forbidden(pod, format_args!("pod rejected: RuntimeClass {name:?} not found"));
    let class = &store.named::<RuntimeClass>(name).ok_or_else(missing)?.spec;
    if pod.spec.overhead.is_empty() {
        pod.spec.overhead = class.overhead.pod_fixed.clone();
    }
    for (key, value) in class.scheduling.node_selector.iter() {
        if let Some(own) = pod.spec.node_selector.get(&key).filter(|own| *own != value) {
            let why = format_args!(
                "conflict: runtimeClass.scheduling.nodeSelector[{key}] = {value}; pod.spec.nodeSelector[{key}] = {own}"
            );
            return Err(forbidden(pod, why));
        }
    }
    pod.spec.node_selector.merge(&class.scheduling.node_selector);
    for toleration in &class.scheduling.tolerations {
        if !pod.spec.tolerations.contains(toleration) {
            pod.spec.tolerations.push(toleration.clone());
        }
    }
    Ok(())
}

/// The RuntimeClass plugin's `Validate`.
pub fn check_overhead(store: &Store, pod: &Pod) -> Result<(), Error> {
    let class = store.named::<RuntimeClass>(pod.spec.runtime_class_name);
    match class.map(|class| &class.spec.overhead.pod_fixed).filter(|fixed| !fixed.is_empty()) {
        Some(fixed) if *fixed != pod.spec.overhead => Err(forbidden(pod, OVERHEAD_MISMATCH)),
        None if !pod.spec.overhead.is_empty() => {
            Err(forbidden(pod, "pod rejected: Pod Overhead set without corresponding RuntimeClass defined Overhead"))
        }
        _ => Ok(()),
    }
}
