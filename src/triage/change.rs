//! What somebody could do about each cause. Nothing here is known to work until it has been tried.

use std::{sync::Arc, time::Duration};

use itertools::Itertools;

use super::stand_ins;
use crate::{
    api::{
        ADMISSION_GATED_BY, AdmissionCheck, ClusterQueue, Condition, Key, Kind, KueueResourceQuota, LimitRange,
        LocalQueue, Namespace, Object, Pod, ProvisioningRequest, QUEUE_NAME, Quantity, ResourceFlavor, Str, Typed,
        Workload,
    },
    apiserver::{Body, DeleteOptions, Edit, Lock, Part, Propagation, Read, Request},
    events::Cluster,
    explain::{Cause, Jobs, PRIORITY_CLASS, Shortage},
    kinds,
    plan::dump,
};

/// The longest that the Job controller waits after a Pod has failed.
const LONGEST_BACKOFF: Duration = Duration::from_secs(600);
/// How many of a namespace's LocalQueues are tried for a job that has none.
const MOST_QUEUES: usize = 2;

pub struct Change {
    /// It goes on from "starts if".
    pub words: String,
    /// A change replaces an earlier one with the same topic.
    pub topic: String,
    pub act: Act,
}

pub enum Act {
    Send(Vec<Request>),
    Wait(Duration),
}

pub struct Proposer<'a> {
    pub cluster: &'a Cluster,
    pub jobs: &'a Jobs<'a>,
    pub job: Key,
    /// How many attempts have failed so far.
    pub round: usize,
}

fn change(words: String, requests: impl IntoIterator<Item = Request>) -> Option<Change> {
    let requests = Vec::from_iter(requests);
    (!requests.is_empty()).then(|| Change { topic: words.clone(), words, act: Act::Send(requests) })
}

fn wait(words: &str, time: Duration) -> Option<Change> {
    Some(Change { words: words.into(), topic: words.into(), act: Act::Wait(time) })
}

pub fn edit<T: Typed>(object: &T, part: Part, change: impl Fn(&mut T) + Send + Sync + 'static) -> Request {
    let apply = Arc::new(move |object: &mut Object| T::cast_mut(object).into_iter().for_each(&change));
    Request {
        key: object.key(),
        part,
        body: Body::Edit(Edit { basis: object.clone().into(), lock: Lock::None, apply }),
    }
}

fn delete(key: Key) -> Request {
    Request { key, part: Part::Main, body: Body::Delete(DeleteOptions::propagating(Propagation::Background)) }
}

impl Proposer<'_> {
    /// The least drastic comes first.
    pub fn changes(&self, cause: &Cause) -> Vec<Change> {
        let changes = match *cause {
            Cause::Missing { object, named_by, meant } => self.supply(object, named_by, meant),
            Cause::NoQueue => self.other_queues(None),
            Cause::Suspended => self.other_queues(None).into_iter().chain([self.resume()]).collect(),
            Cause::InactiveCheck { check, .. } => vec![self.activate_check(check)],
            Cause::NamespaceNotSelected { queue: Some(queue), namespace } => vec![self.label(namespace, queue)],
            Cause::RequestsNotAllowed { namespace } => {
                let ranges = self.cluster.store.list::<LimitRange>().filter(|it| it.meta.namespace == namespace);
                ranges.map(|it| change(format!("{} is deleted", it.key()), [delete(it.key())])).collect()
            }
            Cause::Uncovered { queue, resource } => vec![self.cover(queue, resource)],
            Cause::NoFlavorSuits { ref flavors, .. } => flavors.iter().map(|flavor| self.tolerate(*flavor)).collect(),
            Cause::Gated(gate) => vec![self.ungate(gate)],
            Cause::Deactivated => vec![self.on_workload("its Workload is activated", Part::Main, |workload| {
                workload.spec.active = Some(true);
            })],
            Cause::QueueStopped(queue) => vec![self.restart(queue)],
            Cause::OpenChecks(ref checks) => vec![self.pass(checks)],
            Cause::AwaitsProvisioning { request, .. } => vec![self.provision(request)],
            Cause::TooLarge { queue, ref shortages } => vec![shortages.first().and_then(|it| self.raise(queue, it))],
            Cause::NoQuota { queue, ref shortages } => {
                vec![
                    shortages.iter().find_map(|it| self.free(it)),
                    shortages.first().and_then(|it| self.raise(queue, it)),
                ]
            }
            Cause::BehindHead { queue, head, .. } => vec![
                self.end(&[head], "is deleted"),
                self.on_queue(queue, format!("clusterqueue/{queue} is BestEffortFIFO"), |queue| {
                    queue.spec.queueing_strategy = "BestEffortFIFO".into();
                }),
            ],
            Cause::AwaitsReadiness(job) => vec![self.end(&[job], "is deleted")],
            Cause::Backoff(until) => vec![wait("its backoff runs out", until.time() - self.cluster.now())],
            Cause::PodFailed(_) => vec![wait("its backoff runs out", LONGEST_BACKOFF)],
            _ => Vec::new(),
        };
        changes.into_iter().flatten().collect()
    }

    fn on_queue(
        &self,
        name: Str,
        words: String,
        apply: impl Fn(&mut ClusterQueue) + Send + Sync + 'static,
    ) -> Option<Change> {
        change(words, [edit(self.cluster.store.named::<ClusterQueue>(name)?, Part::Main, apply)])
    }

    fn on_workload(
        &self,
        words: &str,
        part: Part,
        apply: impl Fn(&mut Workload) + Send + Sync + 'static,
    ) -> Option<Change> {
        change(words.into(), [edit(self.jobs.workload(self.job)?, part, apply)])
    }

    /// What a user submitted: the job itself, or the Pods of a group.
    fn submitted(&self) -> impl Iterator<Item = &Object> {
        let members = self.jobs.members(self.job);
        let is_group = self.job.kind == Kind::Workload && members.iter().any(|it| it.kind() == Kind::Pod);
        members.iter().copied().filter(move |it| if is_group { it.kind() == Kind::Pod } else { it.key() == self.job })
    }

    fn relabel(&self, noun: &str, label: &'static str, value: Str) -> Option<Change> {
        let apply = move |object: &mut Object| match object {
            Object::Workload(workload) if label == QUEUE_NAME => workload.spec.queue_name = value,
            _ => object.meta_mut().labels.insert(label, value),
        };
        let words = format!("it names the {noun} {:?}", value.as_str());
        change(words, self.submitted().map(|object| edit(object, Part::Main, apply)))
    }

    fn other_queues(&self, meant: Option<Str>) -> Vec<Option<Change>> {
        let own = self.cluster.store.list::<LocalQueue>().filter(|it| it.meta.namespace == self.job.namespace);
        let names = meant.map_or_else(|| own.map(|it| it.meta.name).take(MOST_QUEUES).collect(), |name| vec![name]);
        names.into_iter().map(|name| self.relabel("LocalQueue", QUEUE_NAME, name)).collect()
    }

    fn resume(&self) -> Option<Change> {
        let patch = serde_json::json!({"spec": kinds::describe(self.job.kind)?.recipe.suspend?(false)});
        let request = Request { key: self.job, part: Part::Main, body: Body::MergePatch(Arc::new(patch)) };
        change("it is resumed by hand".into(), [request])
    }

    /// Names the object that was meant instead, or creates the one that is named.
    fn supply(&self, object: Key, named_by: Option<Key>, meant: Option<Str>) -> Vec<Option<Change>> {
        let store = &self.cluster.store;
        let only_queue = || store.list::<ClusterQueue>().exactly_one().ok().map(|it| it.meta.name);
        let create = || change(format!("{object} is created"), dump::stand_in(object, 0).map(Request::create));
        match object.kind {
            Kind::LocalQueue => {
                let namesake = store.list::<LocalQueue>().find(|it| it.meta.name == object.name);
                let queue = namesake.map(|it| it.spec.cluster_queue).or_else(only_queue).filter(|_| meant.is_none());
                self.other_queues(meant).into_iter().chain([queue.and_then(|it| self.lead(object, it))]).collect()
            }
            Kind::ClusterQueue => vec![named_by.zip(meant.or_else(only_queue)).and_then(|(it, to)| self.lead(it, to))],
            Kind::WorkloadPriorityClass => {
                vec![meant.and_then(|name| self.relabel(object.kind.name(), PRIORITY_CLASS, name)), create()]
            }
            _ => vec![create()],
        }
    }

    /// A LocalQueue cannot be pointed elsewhere, so one that exists is made anew.
    fn lead(&self, local: Key, queue: Str) -> Option<Change> {
        let (old, mut new) = (self.cluster.store.find(local), LocalQueue::default());
        (new.meta.namespace, new.meta.name) = (local.namespace, local.name);
        new.spec.cluster_queue = queue;
        let words = format!("{local} is created{} for clusterqueue/{queue}", if old.is_some() { " anew" } else { "" });
        change(words, old.map(|_| delete(local)).into_iter().chain([Request::create(new.into())]))
    }

    fn activate_check(&self, name: Str) -> Option<Change> {
        let (check, now) = (self.cluster.store.named::<AdmissionCheck>(name)?, self.cluster.now().stamp());
        let request = edit(check, Part::Status, move |check| {
            check.status.conditions.set(Condition::new("Active", true, "Active", "The check is active", now));
        });
        change(format!("{} becomes Active", check.key()), [request])
    }

    fn label(&self, namespace: Str, queue: Str) -> Option<Change> {
        let store = &self.cluster.store;
        let Some(selector) = &store.named::<ClusterQueue>(queue)?.spec.namespace_selector else {
            let words = format!("clusterqueue/{queue} has the namespaceSelector {{}}");
            return self.on_queue(queue, words, |queue| queue.spec.namespace_selector = Some(Default::default()));
        };
        let labels = stand_ins::labels_for(selector);
        let shown = labels.iter().map(|(key, value)| format!("{key}={value}")).join(", ");
        let request = edit(store.named::<Namespace>(namespace)?, Part::Main, move |it| it.meta.labels.merge(&labels));
        change(format!("the namespace {namespace} is labelled {shown}"), [request])
    }

    /// The quota is 0 at first. The next round raises it.
    fn cover(&self, queue: Str, resource: Str) -> Option<Change> {
        self.on_queue(queue, format!("clusterqueue/{queue} covers {resource}"), move |queue| {
            let Some(group) = queue.spec.resource_groups.first_mut() else { return };
            group.covered_resources.push(resource);
            let quota = KueueResourceQuota { name: resource, ..KueueResourceQuota::default() };
            group.flavors.iter_mut().for_each(|flavor| flavor.resources.push(quota.clone()));
        })
    }

    fn tolerate(&self, flavor: Str) -> Option<Change> {
        let flavor = self.cluster.store.named::<ResourceFlavor>(flavor).filter(|it| !it.spec.node_taints.is_empty())?;
        let request = edit(flavor, Part::Main, |flavor| flavor.spec.node_taints.clear());
        change(format!("{} has no nodeTaints", flavor.key()), [request])
    }

    fn ungate(&self, gate: Str) -> Option<Change> {
        let pods =
            self.jobs.members(self.job).iter().filter_map(|it| it.to::<Pod>()).filter(|it| it.spec.has_gate(&gate));
        let pods =
            pods.map(|pod| edit(pod, Part::Main, move |pod| pod.spec.scheduling_gates.retain(|it| it.name != gate)));
        let jobs = self.submitted().filter(|it| it.meta().annotations.contains(ADMISSION_GATED_BY));
        let jobs =
            jobs.map(|job| edit(job, Part::Main, |job| _ = job.meta_mut().annotations.remove(ADMISSION_GATED_BY)));
        // Kueue's own gate stands for admission, and is not for a user to lift.
        change(format!("the gate {gate} is lifted"), pods.chain(jobs)).filter(|_| !gate.starts_with("kueue.x-k8s.io/"))
    }

    fn restart(&self, queue: Key) -> Option<Change> {
        let request = edit(self.cluster.store.find(queue)?, Part::Main, |queue| match queue {
            Object::ClusterQueue(queue) => queue.spec.stop_policy = "None".into(),
            Object::LocalQueue(queue) => queue.spec.stop_policy = "None".into(),
            _ => {}
        });
        change(format!("the stopPolicy of {queue} is None"), [request])
    }

    fn pass(&self, checks: &[(Str, Str)]) -> Option<Change> {
        let names = checks.iter().map(|(name, _)| format!("admissioncheck/{name}")).join(" and ");
        let words = format!("{names} {} Ready", if checks.len() == 1 { "becomes" } else { "become" });
        self.on_workload(&words, Part::Status, |workload| {
            workload.status.admission_checks.iter_mut().for_each(|check| check.state = "Ready".into());
        })
    }

    fn provision(&self, key: Key) -> Option<Change> {
        let (request, now) = (self.cluster.store.find(key)?.to::<ProvisioningRequest>()?, self.cluster.now().stamp());
        let answer = edit(request, Part::Status, move |request| {
            request.status.conditions.set(Condition::new("Provisioned", true, "Provisioned", "", now));
        });
        change(format!("the autoscaler provisions {key}"), [answer])
    }

    /// Other waiting jobs may take what is added, so later rounds add more than is lacking.
    fn raise(&self, queue: Str, Shortage { slot, asked, available, .. }: &Shortage) -> Option<Change> {
        let groups = &self.cluster.store.named::<ClusterQueue>(queue)?.spec.resource_groups;
        let (slot, group) = (*slot, groups.iter().find(|it| it.covered_resources.contains(&slot.resource))?);
        let quotas = &group.flavors.iter().find(|it| it.name == slot.flavor)?.resources;
        let old = quotas.iter().find(|it| it.name == slot.resource)?.nominal_quota.amount(&slot.resource);
        let added = (asked - available).checked_mul(4_i128.pow(self.round.saturating_sub(2) as u32))?;
        let new = Quantity::of(&slot.resource, i64::try_from(added).ok()?.checked_add(old)?);
        let flavor = if group.flavors.len() > 1 { format!(" in the flavor {}", slot.flavor) } else { String::new() };
        let topic = format!("the {} quota of clusterqueue/{queue}{flavor}", slot.resource);
        let change = self.on_queue(queue, format!("{topic} is {new}"), move |queue| {
            let flavors = queue.spec.resource_groups.iter_mut().flat_map(|group| group.flavors.iter_mut());
            let quotas = flavors.filter(|it| it.name == slot.flavor).flat_map(|it| it.resources.iter_mut());
            quotas.filter(|it| it.name == slot.resource).for_each(|it| it.nominal_quota = new);
        })?;
        Some(Change { topic, ..change })
    }

    /// Ends as few of the holders as will make room.
    fn free(&self, Shortage { asked, available, holders, .. }: &Shortage) -> Option<Change> {
        let is_enough = |jobs: &&[(Key, i128)]| jobs.iter().map(|it| it.1).sum::<i128>() >= asked - available;
        let several = (2..=holders.len()).map(|count| &holders[..count]);
        let jobs = Vec::from_iter(holders.chunks(1).chain(several).find(is_enough)?.iter().map(|it| it.0));
        self.end(&jobs, if jobs.len() == 1 { "ends" } else { "end" })
    }

    fn end(&self, jobs: &[Key], verb: &str) -> Option<Change> {
        let now = self.cluster.now().stamp();
        let requests = |&job: &Key| match self.jobs.members(job) {
            [Object::Workload(workload)] => vec![edit(workload, Part::Status, move |workload| {
                workload.status.conditions.set(Condition::new("Finished", true, "Succeeded", "It has ended", now));
            })],
            group if job.kind == Kind::Workload => group.iter().map(|it| delete(it.key())).collect(),
            _ => vec![delete(job)],
        };
        change(format!("{} {verb}", jobs.iter().join(" and ")), jobs.iter().flat_map(requests))
    }
}
