//! The apps/v1 kinds: Deployment, ReplicaSet, StatefulSet and ControllerRevision.

use std::{fmt, hash::Hash};

use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::{Value, json};

use super::{Conditions, ControllerRevision, LabelSelector, Meta, Pod, PodTemplate, Str, digest};

/// On a ReplicaSet and its Pods: which template of their Deployment they have.
pub const POD_TEMPLATE_HASH: &str = "pod-template-hash";
/// On a StatefulSet's Pod: the name of the ControllerRevision that it was made from.
pub const CONTROLLER_REVISION_HASH: &str = "controller-revision-hash";
/// On a StatefulSet's Pod: its ordinal.
pub const POD_INDEX: &str = "apps.kubernetes.io/pod-index";
/// On a Pod that Kueue gates for its owner's sake: the owner's integration.
pub const SUSPENDING_PARENT: &str = "kueue.x-k8s.io/pod-suspending-parent";
/// Marks an object of a dump that its controllers leave alone, since the dump lacks some of its family.
pub const SET_ASIDE: &str = "reconsim/set-aside";

record! {
    pub struct DeploymentSpec {
        replicas: Option<i32>,
        selector: Option<LabelSelector>,
        strategy: UpdateStrategy,
        min_ready_seconds: i32,
        revision_history_limit: Option<i32>,
        paused: bool,
        progress_deadline_seconds: Option<i32>,
    } always {
        template: PodTemplate,
    }

    pub struct UpdateStrategy {
        r#type: Str,
        rolling_update: Option<RollingUpdate>,
    }

    /// The limits of a rollout. Each kind has some of them.
    pub struct RollingUpdate {
        max_unavailable: Option<IntOrPercent>,
        max_surge: Option<IntOrPercent>,
        partition: Option<i32>,
    }

    pub struct DeploymentStatus {
        observed_generation: i64,
        replicas: i32,
        updated_replicas: i32,
        ready_replicas: i32,
        available_replicas: i32,
        unavailable_replicas: i32,
        conditions: Conditions,
        collision_count: Option<i32>,
    }

    pub struct ReplicaSetSpec {
        replicas: Option<i32>,
        min_ready_seconds: i32,
        selector: Option<LabelSelector>,
    } always {
        template: PodTemplate,
    }

    pub struct ReplicaSetStatus {
        fully_labeled_replicas: i32,
        ready_replicas: i32,
        available_replicas: i32,
        observed_generation: i64,
        conditions: Conditions,
    } always {
        replicas: i32,
    }

    pub struct StatefulSetSpec {
        replicas: Option<i32>,
        selector: Option<LabelSelector>,
        service_name: Str,
        pod_management_policy: Str,
        update_strategy: UpdateStrategy,
        revision_history_limit: Option<i32>,
        min_ready_seconds: i32,
        ordinals: Option<Ordinals>,
    } always {
        template: PodTemplate,
    }

    pub struct Ordinals {} always {
        start: i32,
    }

    pub struct StatefulSetStatus {
        observed_generation: i64,
        ready_replicas: i32,
        current_replicas: i32,
        updated_replicas: i32,
        current_revision: Str,
        update_revision: Str,
        collision_count: Option<i32>,
        conditions: Conditions,
    } always {
        replicas: i32,
        available_replicas: i32,
    }

    /// The top-level fields of a ControllerRevision. Its `data` has whatever shape its owner's controller likes.
    pub struct RevisionSpec {} always {
        revision: i64,
    }
}

/// A number of Pods, or a share of the replicas such as `25%`.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(untagged, expecting = "a whole number, or a percentage such as \"25%\"")]
pub enum IntOrPercent {
    Int(i32),
    Percent(Str),
}

impl fmt::Debug for IntOrPercent {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}", json!(self))
    }
}

impl IntOrPercent {
    /// `None` for a number, and for text that is no percentage.
    pub fn percent(self) -> Option<i32> {
        let Self::Percent(text) = self else { return None };
        text.strip_suffix('%').filter(|digits| digits.bytes().all(|byte| byte.is_ascii_digit()))?.parse().ok()
    }

    /// `GetScaledValueFromIntOrPercent`.
    pub fn of(self, total: i32, rounds_up: bool) -> i32 {
        if let Self::Int(count) = self {
            return count;
        }
        let hundredths = i64::from(self.percent().unwrap_or(0)) * i64::from(total);
        ((hundredths + if rounds_up { 99 } else { 0 }) / 100).try_into().unwrap_or(i32::MAX)
    }
}

impl RollingUpdate {
    /// `maxSurge` and `maxUnavailable` for this many replicas.
    pub fn limits(&self, replicas: i32) -> (i32, i32) {
        let scaled = |limit: Option<IntOrPercent>, rounds_up| limit.map_or(0, |it| it.of(replicas, rounds_up));
        (scaled(self.max_surge, true), scaled(self.max_unavailable, false))
    }
}

impl DeploymentSpec {
    pub fn count(&self) -> i32 {
        self.replicas.unwrap_or(1)
    }
}

impl ReplicaSetSpec {
    pub fn count(&self) -> i32 {
        self.replicas.unwrap_or(1)
    }
}

impl StatefulSetSpec {
    pub fn count(&self) -> i32 {
        self.replicas.unwrap_or(1)
    }

    /// The ordinals of the Pods that it asks for.
    pub fn ordinals(&self) -> std::ops::Range<i32> {
        let start = self.ordinals.as_ref().map_or(0, |it| it.start);
        start..start.saturating_add(self.count())
    }

    pub fn partition(&self) -> i32 {
        self.update_strategy.rolling_update.as_ref().and_then(|it| it.partition).unwrap_or(0)
    }
}

impl Meta {
    pub fn is_set_aside(&self) -> bool {
        self.annotations.contains(SET_ASIDE)
    }
}

impl Pod {
    /// `getParentNameAndOrdinal`.
    pub fn parent_and_ordinal(&self) -> Option<(&'static str, i32)> {
        let (parent, digits) = self.meta.name.as_str().rsplit_once('-')?;
        Some((parent, digits.parse().ok().filter(|_| !digits.starts_with('+'))?))
    }
}

impl ControllerRevision {
    /// Records one field of its owner's spec, as a patch that replaces it.
    pub fn record(&mut self, field: &str, value: &impl Serialize) {
        let mut data = self.spec.rest.get("data").cloned().unwrap_or_default();
        data["spec"][field] = json!(value);
        data["spec"][field]["$patch"] = "replace".into();
        self.spec.rest.insert("data", data);
    }

    pub fn recorded<T: DeserializeOwned>(&self, field: &str) -> Option<T> {
        let mut value: Value = self.spec.rest.get("data")?["spec"].get(field)?.clone();
        value.as_object_mut()?.remove("$patch");
        serde_json::from_value(value).ok()
    }
}

/// Ten letters of the alphabet that upstream's hashes of templates have. Those hash Go's own print of a structure, so
/// the letters differ.
pub fn template_hash(template: &impl Hash) -> Str {
    const ALPHABET: &[u8; 10] = b"456789bcdf";
    let digits = format!("{:010}", digest(template) as u32);
    String::from_iter(digits.bytes().map(|digit| char::from(ALPHABET[usize::from(digit - b'0')]))).into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_surge_rounds_up_and_an_unavailable_share_down() {
        let quarter = Some(IntOrPercent::Percent("25%".into()));
        let limits = RollingUpdate { max_surge: quarter, max_unavailable: quarter, ..RollingUpdate::default() };
        assert_eq!([0, 1, 4, 10].map(|replicas| limits.limits(replicas)), [(0, 0), (1, 0), (1, 1), (3, 2)]);
    }

    #[test]
    fn a_revision_gives_back_what_it_recorded() {
        let mut template = PodTemplate::default();
        template.meta.labels.insert("app", "db");
        let mut revision = ControllerRevision::default();
        revision.record("template", &template);
        assert_eq!(revision.recorded("template"), Some(template));
        assert_eq!(revision.recorded::<PodTemplate>("other"), None);
    }
}
