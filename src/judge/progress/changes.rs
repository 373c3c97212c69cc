//! What has changed since the last survey, and so what the next one must look at.

use std::collections::BTreeSet;

use super::timers;
use crate::{
    api::{Key, Kind, LocalQueue, Meta, Object, Pod, Shared, Str, Time, Typed, Workload, WorkloadStatus},
    apiserver::{Index, Read, Store},
    events::Exchange,
    judge::{
        jobs::family,
        quota::{fit, usage},
    },
    releases::Component,
};

/// All of it decides only what is looked at again, so none of it is hashed.
#[derive(Clone, Default)]
pub struct Changes {
    marks: Shared<Vec<ChangeMark>>,
    /// A rule or a process has changed, or there are more marks than objects, so that a whole survey is no dearer.
    is_everything: bool,
    /// Some marks are worth a look only along with others.
    has_news: bool,
    /// Workloads that become eligible with time alone.
    backoffs: Shared<BTreeSet<(Time, Key)>>,
    /// Room on Nodes has been freed, which Kueue will have noticed by this time.
    freed_room: Option<Time>,
}

#[derive(Clone, Copy)]
enum ChangeMark {
    /// A job, a Pod or a Workload.
    Object(Key),
    /// A Workload that has changed in nothing that its Pods are judged by.
    Tally(Key),
    /// A Workload, with the name of its LocalQueue. It may be gone.
    Queued(Key, Str),
    /// A LocalQueue's status.
    LocalQueue(Key),
    /// A ClusterQueue's status, or what it should show.
    ClusterQueue(Str),
    /// A Workload that held quota in this ClusterQueue has changed.
    Holder(Str),
}

/// What one survey looks at.
#[derive(Default)]
pub struct SurveyScope {
    pub is_everything: bool,
    /// Jobs, Pods and Workloads, which may be gone.
    pub objects: BTreeSet<Key>,
    /// The ClusterQueues whose books are checked.
    pub queues: BTreeSet<Str>,
    /// The Workloads among the objects that may be waiting, each after its ClusterQueue.
    pub queued: BTreeSet<(Str, Key)>,
    /// The ClusterQueues in which quota may have become free, for any Workload of their cohorts.
    pub freed: BTreeSet<Str>,
    /// Room on Nodes may have become free, for a Workload of any cohort.
    pub has_freed_room: bool,
    /// The Workloads among the objects that have brought all their Pods.
    whole: BTreeSet<Key>,
}

impl Changes {
    pub fn has_news(&self) -> bool {
        self.has_news
    }

    pub fn mark_everything(&mut self) {
        if !self.marks.is_empty() {
            self.marks = Shared::default();
        }
        (self.is_everything, self.has_news) = (true, true);
    }

    /// Takes in a write that changed the store.
    pub fn enter(&mut self, store: &Store, exchange: &Exchange) {
        let (key, old, new) = (exchange.key, exchange.before.as_ref(), exchange.after.as_ref());
        self.has_news = true;
        new.into_iter().for_each(|new| self.expect_backoff(new));
        if self.is_everything {
            return;
        }
        let is_status = exchange.is_by(Component::Kueue)
            && old.zip(new).is_some_and(|(old, new)| old.same_spec(new) && !old.same_status(new));
        let queue_name = |object: Option<&Object>| Some(object?.to::<Workload>()?.spec.queue_name);
        match key.kind {
            Kind::ClusterQueue if is_status => self.marks.push(ChangeMark::ClusterQueue(key.name)),
            Kind::LocalQueue if is_status => self.marks.push(ChangeMark::LocalQueue(key)),
            Kind::Cohort if is_status => {}
            Kind::ResourceQuota | Kind::ControllerRevision => {}
            _ if queue_name(old).zip(queue_name(new)).is_some_and(|(old, new)| old != new) => self.mark_everything(),
            kind if kind.is_work() || matches!(kind, Kind::ProvisioningRequest | Kind::Other(_)) => {
                self.enter_work(store, old, new)
            }
            _ => self.mark_everything(),
        }
        self.bound(store);
    }

    pub fn free_room(&mut self, noticed_by: Time) {
        self.freed_room = self.freed_room.max(Some(noticed_by));
    }

    pub fn expect_backoff(&mut self, object: &Object) {
        if let Some(end) = object.to().and_then(timers::requeue_time) {
            self.backoffs.insert((end + fit::REQUEUE_LAG, object.key()));
        }
    }

    /// Has an object looked at again, at the next rest if `is_news` and otherwise along with the next change.
    pub fn revisit(&mut self, store: &Store, key: Key, is_news: bool) {
        self.has_news |= is_news;
        if self.is_everything {
            return;
        }
        match key.kind {
            kind if kind.is_work() => self.marks.push(ChangeMark::Object(key)),
            _ => return self.mark_everything(),
        }
        self.bound(store);
    }

    /// `None` if nothing has changed.
    pub fn take(&mut self, store: &Store, now: Time) -> Option<SurveyScope> {
        while let Some(&(end, workload)) = self.backoffs.first().filter(|(end, _)| *end < now) {
            self.backoffs.remove(&(end, workload));
            self.revisit(store, workload, true);
        }
        let has_freed_room = self.freed_room.is_some();
        self.has_news |= self.freed_room.take_if(|noticed_by| *noticed_by <= now).is_some();
        if !std::mem::take(&mut self.has_news) {
            return None;
        }
        if std::mem::take(&mut self.is_everything) {
            return Some(SurveyScope::everything());
        }
        let mut scope = SurveyScope { has_freed_room, ..SurveyScope::default() };
        std::mem::take(&mut *self.marks).into_iter().for_each(|mark| scope.add(store, mark));
        if !store.table(Kind::ResourceQuota).is_empty() {
            scope.objects.extend(store.all(Kind::ResourceQuota).into_iter().map(Typed::key));
        }
        Some(scope)
    }

    fn enter_work(&mut self, store: &Store, old: Option<&Object>, new: Option<&Object>) {
        let marks = &mut *self.marks;
        let is_tally = old.and_then(Object::to).zip(new.and_then(Object::to)).is_some_and(only_reclaims);
        marks.extend(new.or(old).map(Typed::key).map(if is_tally { ChangeMark::Tally } else { ChangeMark::Object }));
        if let Some(Object::Workload(workload)) = new.filter(|it| it.to().is_some_and(usage::holds_quota)) {
            marks.push(ChangeMark::ClusterQueue(usage::queue_of(workload)));
        }
        let Some(old) = old else { return };
        if let Object::Workload(workload) = old {
            marks.push(ChangeMark::Queued(old.key(), workload.spec.queue_name));
            marks.extend(usage::holds_quota(workload).then(|| ChangeMark::Holder(usage::queue_of(workload))));
        }
        // What the store no longer shows cannot be followed from it.
        let is_alike =
            |new: &Object| new.meta().owner_references == old.meta().owner_references && group(new) == group(old);
        if !new.is_some_and(is_alike) {
            marks.extend(owners(old).map(ChangeMark::Object).chain(group(old).map(ChangeMark::Tally)));
        }
        if new.is_none_or(|new| new.has_ended() != old.has_ended()) {
            let pods = store.indexed(Kind::Pod, Index::Owner(old.key()));
            marks.extend(pods.map(|pod| ChangeMark::Object(pod.key())));
        }
    }

    fn bound(&mut self, store: &Store) {
        if self.marks.len() > store.len() {
            self.mark_everything();
        }
    }
}

impl SurveyScope {
    pub fn everything() -> Self {
        Self { is_everything: true, ..Self::default() }
    }

    /// These objects, and what is judged together with them.
    pub fn around(store: &Store, keys: impl IntoIterator<Item = Key>) -> Self {
        let mut scope = Self::default();
        for key in keys {
            match key.kind {
                Kind::ClusterQueue => scope.add(store, ChangeMark::ClusterQueue(key.name)),
                Kind::LocalQueue => scope.add(store, ChangeMark::LocalQueue(key)),
                kind if kind.is_work() => scope.add(store, ChangeMark::Object(key)),
                _ => return Self::everything(),
            }
        }
        scope
    }

    pub fn queued_in(&self, queue: Str) -> impl Iterator<Item = Key> {
        let first = (queue, Key::cluster(Kind::Workload, Str::EMPTY));
        self.queued.range(first..).take_while(move |(own, _)| *own == queue).map(|(_, workload)| *workload)
    }

    fn add(&mut self, store: &Store, mark: ChangeMark) {
        let target = |namespace, name| store.get::<LocalQueue>(namespace, name).map(|it| it.spec.cluster_queue);
        match mark {
            ChangeMark::Object(key) => self.add_family(store, key, true),
            ChangeMark::Tally(key) => self.add_family(store, key, false),
            ChangeMark::Queued(workload, local) => {
                if let Some(queue) = target(workload.namespace, local) {
                    self.queues.insert(queue);
                    self.queued.insert((queue, workload));
                }
            }
            ChangeMark::LocalQueue(key) => self.queues.extend(target(key.namespace, key.name)),
            ChangeMark::ClusterQueue(name) => _ = self.queues.insert(name),
            ChangeMark::Holder(name) => {
                self.queues.insert(name);
                self.freed.insert(name);
            }
        }
    }

    /// A check reads an object's owners and its Workloads. The first Pod of a group speaks for the rest, so those come
    /// only with a Workload that `is_whole`.
    fn add_family(&mut self, store: &Store, key: Key, is_whole: bool) {
        let mut open = vec![(key, is_whole)];
        while let Some((key, is_whole)) = open.pop() {
            let is_whole = is_whole && key.kind == Kind::Workload;
            if !(self.objects.insert(key) | (is_whole && self.whole.insert(key))) {
                continue;
            }
            let object = store.find(key);
            let references = object.into_iter().flat_map(|it| &it.meta().owner_references);
            let above = references.filter(|it| is_whole || key.kind != Kind::Workload || it.kind != "Pod");
            open.extend(above.map(|it| (it.key(key.namespace), true)));
            let workloads = store.indexed(Kind::Workload, Index::Owner(key)).map(Typed::key);
            open.extend(workloads.chain(object.and_then(group)).map(|it| (it, key.kind != Kind::Pod)));
            if key.kind == Kind::Workload {
                let members = store.indexed(Kind::Pod, Index::PodGroup(key.namespace, key.name));
                open.extend(members.take(if is_whole { usize::MAX } else { 1 }).map(|pod| (pod.key(), true)));
            }
            if let Some(Object::Workload(workload)) = object {
                self.add(store, ChangeMark::Queued(key, workload.spec.queue_name));
            }
        }
    }
}

fn owners(object: &Object) -> impl Iterator<Item = Key> {
    object.meta().owner_references.iter().map(|owner| owner.key(object.meta().namespace))
}

/// The Workload of a Pod's group.
fn group(object: &Object) -> Option<Key> {
    family::group_key(&object.to::<Pod>()?.meta)
}

fn only_reclaims((old, new): (&Workload, &Workload)) -> bool {
    old.status.reclaimable_pods != new.status.reclaimable_pods
        && old.spec == new.spec
        && old.meta == Meta { resource_version: old.meta.resource_version, ..new.meta.clone() }
        && old.status == WorkloadStatus { reclaimable_pods: old.status.reclaimable_pods.clone(), ..new.status.clone() }
}
