//! The objects that the operator makes: revisions, StatefulSets and Services.

use serde_json::json;

use super::API_VERSION;
use crate::{
    api::{
        ControllerRevision, LWS_GROUP_INDEX, LWS_LEADER_NAME, LWS_NAME, LWS_WORKER_INDEX, LabelSelector, Labels,
        LeaderWorkerSet, LeaderWorkerTemplate, Meta, Ordinals, Other, OwnerReference, Pod, PodTemplate, RollingUpdate,
        StatefulSet, Str, Typed, template_hash, text,
    },
    apiserver::{Error, Index},
    runtime::Ctx,
};

/// On a revision, a StatefulSet and a Pod: which templates it stands for.
const REVISION_KEY: &str = "leaderworkerset.sigs.k8s.io/template-revision-hash";
pub const GROUP_KEY: &str = "leaderworkerset.sigs.k8s.io/group-key";
pub const SIZE: &str = "leaderworkerset.sigs.k8s.io/size";
/// On the leaders' StatefulSet: the groups that were asked for, without any surge.
pub const REPLICAS: &str = "leaderworkerset.sigs.k8s.io/replicas";
pub const SUBDOMAIN_POLICY: &str = "leaderworkerset.sigs.k8s.io/subdomainPolicy";
pub const UNIQUE_PER_REPLICA: &str = "UniquePerReplica";
const TEMPLATES: &str = "leaderWorkerTemplate";

pub fn revision_key(meta: &Meta) -> Str {
    meta.labels.value(REVISION_KEY)
}

pub fn has_own_subdomains(set: &LeaderWorkerSet) -> bool {
    set.spec.network_config.as_ref().is_some_and(|network| network.subdomain_policy == UNIQUE_PER_REPLICA)
}

fn labels<const N: usize>(entries: [(&str, Str); N]) -> Labels {
    entries.into_iter().map(|(key, value)| (key.into(), value)).collect()
}

fn child_meta(name: Str, namespace: Str, owner: OwnerReference) -> Meta {
    Meta { name, namespace, owner_references: vec![owner].into(), ..Meta::default() }
}

/// A set's revisions, oldest first.
pub fn revisions(cx: &Ctx, set: &LeaderWorkerSet) -> Vec<ControllerRevision> {
    let mut all = cx.select::<ControllerRevision>(Index::Owner(set.key()));
    all.retain(|it| it.meta.controller().is_some_and(|owner| owner.uid == set.meta.uid));
    all.sort_by_key(|it| it.spec.revision);
    all
}

pub fn get_revision(cx: &Ctx, set: &LeaderWorkerSet, key: Str) -> Option<ControllerRevision> {
    revisions(cx, set).into_iter().rfind(|it| revision_key(&it.meta) == key)
}

fn present_key(set: &LeaderWorkerSet) -> Str {
    template_hash(&(&set.spec.leader_worker_template, &set.spec.network_config))
}

/// Whether a revision has the set's present templates. One from a dump has upstream's hash for a key.
pub fn is_present(set: &LeaderWorkerSet, revision: &ControllerRevision) -> bool {
    revision_key(&revision.meta) == present_key(set)
        || revision.recorded(TEMPLATES).as_ref() == Some(&set.spec.leader_worker_template)
            && revision.recorded("networkConfig") == set.spec.network_config
}

/// `NewRevision`: the present templates, under their own key unless one is given.
pub fn new_revision(cx: &Ctx, set: &LeaderWorkerSet, key: Option<Str>) -> ControllerRevision {
    let (mut revision, key) = (ControllerRevision::default(), key.unwrap_or_else(|| present_key(set)));
    let number = revisions(cx, set).last().map_or(1, |last| last.spec.revision + 1);
    let name = text!("{}-{}-{number}", set.meta.name, present_key(set));
    revision.meta = child_meta(name, set.meta.namespace, set.controller_reference(API_VERSION));
    revision.meta.labels = labels([(LWS_NAME, set.meta.name), (REVISION_KEY, key)]);
    revision.spec.revision = number;
    revision.record(TEMPLATES, &set.spec.leader_worker_template);
    revision.record("networkConfig", &set.spec.network_config.clone().unwrap_or_default());
    revision
}

fn stateful_set(
    set: &LeaderWorkerSet,
    meta: Meta,
    selector: Labels,
    mut template: PodTemplate,
    key: Str,
) -> StatefulSet {
    template.meta.labels.merge(&selector);
    template.meta.labels.insert(REVISION_KEY, key);
    template.meta.annotations.insert(SIZE, text!("{}", set.spec.size()));
    let mut own = StatefulSet::default();
    own.meta = meta;
    own.meta.labels.merge(&labels([(LWS_NAME, set.meta.name), (REVISION_KEY, key)]));
    let spec = &mut *own.spec;
    (spec.template, spec.service_name, spec.pod_management_policy) = (template, set.meta.name, "Parallel".into());
    spec.selector = Some(LabelSelector { match_labels: selector, ..LabelSelector::default() });
    own
}

/// `constructLeaderStatefulSetApplyConfiguration`.
pub fn leader_stateful_set(set: &LeaderWorkerSet, partition: i32, replicas: i32, key: Str) -> StatefulSet {
    let templates = &set.spec.leader_worker_template;
    let mut template = templates.leader_template.as_ref().unwrap_or(&templates.worker_template).clone();
    if has_own_subdomains(set) {
        template.meta.annotations.insert(SUBDOMAIN_POLICY, UNIQUE_PER_REPLICA);
    }
    let meta = child_meta(set.meta.name, set.meta.namespace, set.controller_reference(API_VERSION));
    let selector = labels([(LWS_NAME, set.meta.name), (LWS_WORKER_INDEX, "0".into())]);
    let mut leaders = stateful_set(set, meta, selector, template, key);
    leaders.meta.annotations.insert(REPLICAS, text!("{}", set.spec.count()));
    leaders.spec.replicas = Some(replicas);
    leaders.spec.update_strategy.r#type = "RollingUpdate".into();
    leaders.spec.update_strategy.rolling_update =
        Some(RollingUpdate { partition: Some(partition), ..Default::default() });
    leaders
}

/// `constructWorkerStatefulSetApplyConfiguration`: the workers have the revision that their leader has.
pub fn worker_stateful_set(set: &LeaderWorkerSet, leader: &Pod, revision: &ControllerRevision) -> StatefulSet {
    let templates: LeaderWorkerTemplate = revision.recorded(TEMPLATES).unwrap_or_default();
    let mut template = templates.worker_template;
    template.meta.annotations.insert(LWS_LEADER_NAME, leader.meta.name);
    let selector = labels([LWS_NAME, LWS_GROUP_INDEX, GROUP_KEY].map(|key| (key, leader.meta.labels.value(key))));
    let mut meta = child_meta(leader.meta.name, leader.meta.namespace, leader.controller_reference("v1"));
    meta.labels = selector.clone();
    let mut workers = stateful_set(set, meta, selector, template, revision_key(&leader.meta));
    workers.spec.replicas = Some(set.spec.size() - 1);
    workers.spec.ordinals = Some(Ordinals { start: 1, ..Ordinals::default() });
    if has_own_subdomains(set) {
        workers.spec.service_name = leader.meta.name;
    }
    workers
}

/// `CreateHeadlessServiceIfNotExists`, for the whole set or for one leader's group. The Service has its owner's name.
pub async fn ensure_service(cx: &Ctx, set: &LeaderWorkerSet, leader: Option<&Pod>) -> Result<(), Error> {
    let owner =
        leader.map_or_else(|| set.controller_reference(API_VERSION), |leader| leader.controller_reference("v1"));
    let mut selector = labels([(LWS_NAME, set.meta.name)]);
    leader.into_iter().for_each(|leader| selector.insert(LWS_GROUP_INDEX, leader.meta.labels.value(LWS_GROUP_INDEX)));
    let spec = json!({"clusterIP": "None", "publishNotReadyAddresses": true, "selector": selector});
    let service = Other::core("Service", child_meta(owner.name, set.meta.namespace, owner), [("spec", spec)]);
    if cx.find(service.key()).is_none() {
        cx.create(&service).await?;
    }
    Ok(())
}
