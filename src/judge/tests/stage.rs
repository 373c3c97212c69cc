//! A cluster whose processes have no controllers, so that a test makes every write itself.

use std::{sync::Arc, time::Duration};

use serde_json::{Value, json};

use crate::{
    api::{
        Condition, JOB_TRACKING_FINALIZER, Key, Kind, KueueConfig, Object, QUEUE_NAME, Str, Time, Typed,
        WaitForPodsReady, wire,
    },
    apiserver::{Body, Error, Part, Read, Request},
    events::{Actor, Cluster, Effect, Event, Evidence, Exchange, Fact, Note, ReportedMemory, Step, Topic, Workings},
    judge::Judge,
    releases::{Component, Release},
    runtime::{Next, Program, Sim, Site, Timing, World},
};

pub const USER: Actor = Actor::USER;
pub const KUEUE: Actor = Actor { component: Component::Kueue, controller: "job" };
pub const SCHEDULER: Actor = Actor { component: Component::Kueue, controller: "scheduler" };
pub const MANAGER: Actor = Actor { component: Component::ControllerManager, controller: "job" };
pub const JOBSET: Actor = Actor { component: Component::JobSet, controller: "jobset" };
pub const MPI: Actor = Actor { component: Component::MpiOperator, controller: "mpijob" };
pub const KUBELET: Actor = Actor { component: Component::Kubelet, controller: "pods" };

#[derive(Clone)]
pub struct TestStage {
    sim: Sim,
    cluster: Cluster,
    pub judge: Judge,
    /// The feature gates that are turned on when Kueue next starts.
    pub gates: Vec<&'static str>,
    uids: u32,
}

/// Such as `job/a`.
pub fn key(name: &str) -> Key {
    let (kind, name) = name.split_once('/').unwrap();
    let kind = Kind::MODELLED.iter().find(|known| known.name().eq_ignore_ascii_case(kind)).unwrap();
    Key::new(*kind, "default".into(), name.into())
}

pub fn template() -> Value {
    json!({"spec": {"containers": [{"name": "main", "resources": {"requests": {"cpu": "1"}}}]}})
}

pub fn quota(limits: Value) -> Value {
    let mut cpu = json!({"name": "cpu"});
    json_patch::merge(&mut cpu, &limits);
    json!([{"coveredResources": ["cpu"], "flavors": [{"name": "default", "resources": [cpu]}]}])
}

pub fn waits_for_pods() -> WaitForPodsReady {
    WaitForPodsReady {
        timeout: Duration::from_secs(60),
        block_admission: false,
        recovery_timeout: None,
        unscheduled_timeout: None,
        max_timeout_on_workload: None,
        has_max_not_ready: false,
        requeue_by_eviction: true,
        backoff_limit_count: None,
        backoff_base: Duration::from_secs(60),
        backoff_max: Duration::from_secs(60),
    }
}

fn program(component: Component, config: impl std::any::Any + Send + Sync) -> Program {
    Program::new(Release::new(component, component.newest()), config)
}

impl TestStage {
    /// The flavor `default`, and a ClusterQueue and LocalQueue `main` with two CPUs.
    pub fn new() -> Self {
        let mut world = World::new(Arc::new(program(Component::ApiServer, ())), Time::START, Timing::REAL);
        for component in [Component::ControllerManager, Component::JobSet, Component::MpiOperator] {
            world.start(Arc::new(program(component, ())));
        }
        let mut stage = Self {
            sim: world.into(),
            cluster: Cluster::new(Time::START),
            judge: Judge::new(Evidence::ALL),
            gates: Vec::new(),
            uids: 0,
        };
        stage.kueue(None, None);
        stage.create(USER, "namespace/default", json!({}));
        stage.create(USER, "resourceflavor/default", json!({"spec": {"nodeLabels": {"pool": "default"}}}));
        stage.queue("main", json!({})).settle();
        stage
    }

    /// Restarts Kueue. Its watches keep the world unsettled from a write until [`TestStage::settle`].
    pub fn kueue(
        &mut self,
        wait_for_pods_ready: Option<WaitForPodsReady>,
        beliefs: Option<Vec<ReportedMemory>>,
    ) -> &mut Self {
        self.kueue_with(KueueConfig { wait_for_pods_ready, ..KueueConfig::default() }, beliefs)
    }

    pub fn kueue_with(&mut self, mut config: KueueConfig, beliefs: Option<Vec<ReportedMemory>>) -> &mut Self {
        config.integrations.frameworks = vec![Kind::Job, Kind::JobSet, Kind::MPIJob, Kind::Pod];
        let mut kueue = program(Component::Kueue, config);
        for gate in crate::releases::gates(Component::Kueue).filter(|gate| self.gates.contains(&gate.name)) {
            kueue.release.set_gate(gate, true).unwrap();
        }
        if let Some(beliefs) = beliefs {
            self.believe(beliefs);
            kueue.beliefs = Some(|_, topic| {
                BELIEFS.with_borrow(|all| all.iter().copied().filter(|it| is_about(it, topic)).collect())
            });
        }
        let idle = kueue.controller("idle", |_, _| async { Ok(Next::Done) });
        Kind::MODELLED.iter().fold(idle, |builder, kind| builder.reads(*kind));
        self.world(|world| world.start(Arc::new(kueue)))
    }

    /// Replaces the memory of a Kueue that was started with one.
    pub fn believe(&mut self, beliefs: Vec<ReportedMemory>) {
        BELIEFS.set(beliefs);
    }

    pub fn world(&mut self, change: impl FnOnce(&mut World)) -> &mut Self {
        change(&mut self.sim.world_mut());
        let facts = std::mem::take(&mut self.sim.world_mut().facts);
        let world = self.sim.world();
        let event =
            Event { facts, is_settled: world.is_settled(), ..Event::new(Step::idle(world.steps(), world.now())) };
        self.cluster.apply(&event);
        self.judge.observe(&event, &self.cluster, Some(&world.insight()));
        drop(world);
        self
    }

    pub fn fact(&mut self, fact: Fact) -> &mut Self {
        self.world(|world| world.facts.push(fact))
    }

    pub fn note(&mut self, note: Note) -> &mut Self {
        self.fact(Fact::Note(note))
    }

    /// Lets every event reach Kueue, and judges the state at rest.
    pub fn settle(&mut self) -> &mut Self {
        while self.sim.advance().is_some() {}
        self.world(|_| {})
    }

    /// Lets every event reach Kueue, while the judge goes on seeing an unsettled world.
    pub fn deliver(&mut self) -> &mut Self {
        self.pass(0.1)
    }

    /// Lets time pass, while the judge goes on seeing an unsettled world.
    pub fn pass(&mut self, seconds: f64) -> &mut Self {
        self.sim.world_mut().call_user(Duration::from_secs_f64(seconds));
        while self.sim.advance().is_some() {}
        let namespace = self.get("namespace/default");
        self.sim.world_mut().put(namespace.key(), Some(namespace));
        self
    }

    pub fn finish(&mut self) -> &mut Self {
        self.settle();
        self.judge.finish(&self.cluster, Some(&self.sim.world().insight()));
        self
    }

    pub fn get(&self, name: &str) -> Object {
        self.sim.world().store.find(key(name)).unwrap().clone()
    }

    /// The time in some seconds, as an object has it.
    pub fn stamp(&self, seconds: u64) -> String {
        (self.sim.world().now() + Duration::from_secs(seconds)).stamp().to_string()
    }

    pub fn owned_by(&self, name: &str) -> Value {
        let owner = self.get(name);
        json!([owner.controller_reference(self.sim.world().api_version_at(Site::HOME, owner.kind()))])
    }

    /// Stores `after`, and tells the judge of it once `adjust` has had its say.
    pub fn write(
        &mut self,
        actor: Actor,
        key: Key,
        after: Option<Object>,
        adjust: impl FnOnce(&mut Exchange),
    ) -> &mut Self {
        self.world(|world| {
            let before = world.store.find(key).cloned();
            let (body, outcome) = match (&before, after.clone()) {
                (None, Some(new)) => (Body::Create(new), Effect::Stored),
                (_, Some(new)) if before == after => (Body::LockedPatch(new), Effect::Empty),
                (_, Some(new)) => (Body::LockedPatch(new), Effect::Stored),
                (_, None) => (Body::Delete(Default::default()), Effect::Removed),
            };
            let mut exchange = Exchange {
                actor,
                request: Request { key, part: Part::Main, body },
                key,
                after: if outcome == Effect::Empty { after } else { world.put(key, after) },
                before,
                outcome,
                reply_lost: false,
                workings: Some(Workings { task: Some(key), stale: Some(Vec::new()), ..Workings::default() }),
            };
            adjust(&mut exchange);
            world.facts.push(Fact::Exchange(Box::new(exchange)));
        })
    }

    /// A write that changes nothing.
    pub fn repeat(&mut self, actor: Actor, name: &str, adjust: impl FnOnce(&mut Exchange)) -> &mut Self {
        self.write(actor, key(name), Some(self.get(name)), adjust)
    }

    pub fn refuse(&mut self, actor: Actor, name: &str, error: Error) -> &mut Self {
        self.repeat(actor, name, |exchange| exchange.outcome = Effect::Refused(error))
    }

    pub fn create(&mut self, actor: Actor, name: &str, mut fields: Value) -> &mut Self {
        let key = key(name);
        self.uids += 1;
        let meta = json!({
            "name": key.name, "namespace": key.namespace, "uid": format!("uid-{}", self.uids), "generation": 1,
            "creationTimestamp": self.stamp(0),
        });
        let api_version = self.sim.world().api_version_at(Site::HOME, key.kind);
        json_patch::merge(&mut fields, &json!({"apiVersion": api_version, "kind": key.kind.name(), "metadata": meta}));
        self.write(actor, key, Some(wire::decode(fields).unwrap()), |_| {})
    }

    /// The stored object after a merge patch.
    pub fn patched(&self, name: &str, patch: Value) -> Object {
        let object = self.get(name);
        let mut value = wire::encode(&object, self.sim.world().api_version_at(Site::HOME, object.kind()));
        json_patch::merge(&mut value, &patch);
        wire::decode(value).unwrap()
    }

    pub fn patch(&mut self, actor: Actor, name: &str, patch: Value) -> &mut Self {
        self.write(actor, key(name), Some(self.patched(name, patch)), |_| {})
    }

    pub fn status(&mut self, actor: Actor, name: &str, status: Value) -> &mut Self {
        self.patch(actor, name, json!({"status": status}))
    }

    /// The stored conditions with some of the form `Evicted=True:Preempted` set.
    pub fn conditions(&self, name: &str, changes: &str) -> Value {
        let mut conditions = self.get(name).conditions().unwrap().clone();
        for change in changes.split_whitespace() {
            let (change, reason) = change.split_once(':').unwrap_or((change, ""));
            let (r#type, truth) = change.split_once('=').unwrap_or((change, "True"));
            conditions.set(Condition::new(r#type, truth == "True", reason, "", self.sim.world().now().stamp()));
        }
        json!(conditions)
    }

    pub fn set(&mut self, actor: Actor, name: &str, changes: &str) -> &mut Self {
        self.status(actor, name, json!({"conditions": self.conditions(name, changes)}))
    }

    pub fn remove(&mut self, name: &str) -> &mut Self {
        self.write(USER, key(name), None, |_| {})
    }

    /// Marks an object as being deleted.
    pub fn delete(&mut self, name: &str) -> &mut Self {
        self.patch(USER, name, json!({"metadata": {"deletionTimestamp": self.stamp(0)}}))
    }

    /// A ClusterQueue of two CPUs, and a LocalQueue of the same name.
    pub fn queue(&mut self, name: &str, spec: Value) -> &mut Self {
        let mut queue = json!({
            "spec": {"namespaceSelector": {}, "resourceGroups": quota(json!({"nominalQuota": 2}))},
            "status": {"conditions": [{"type": "Active", "status": "True"}]},
        });
        json_patch::merge(&mut queue, &json!({"spec": spec}));
        self.create(USER, &format!("clusterqueue/{name}"), queue);
        self.create(
            USER,
            &format!("localqueue/{name}"),
            json!({"spec": {"clusterQueue": name}, "status": {"conditions": [{"type": "Active", "status": "True"}]}}),
        )
    }

    /// A Workload with no job, whose Pods take one CPU each.
    pub fn workload(&mut self, name: &str, queue: &str, count: i32, priority: i32) -> &mut Self {
        let sets = json!([{"name": "main", "count": count, "template": template()}]);
        let spec = json!({"queueName": queue, "priority": priority, "podSets": sets});
        self.create(KUEUE, &format!("workload/{name}"), json!({"spec": spec}))
    }

    pub fn admit(&mut self, name: &str) -> &mut Self {
        let name = &format!("workload/{name}");
        let Object::Workload(workload) = self.get(name) else { unreachable!() };
        let count = workload.spec.pod_sets[0].count;
        let set =
            json!({"name": "main", "count": count, "flavors": {"cpu": "default"}, "resourceUsage": {"cpu": count}});
        let admission = json!({"clusterQueue": workload.spec.queue_name, "podSetAssignments": [set]});
        let conditions = self.conditions(name, "QuotaReserved Admitted Evicted=False");
        self.status(SCHEDULER, name, json!({"admission": admission, "conditions": conditions}))
    }

    pub fn preempt(&mut self, victim: &str, preemptor: &str) -> &mut Self {
        let (victim, preemptor) = (format!("workload/{victim}"), key(&format!("workload/{preemptor}")));
        self.note(Note::Victim { victim: key(&victim), preemptor }).set(SCHEDULER, &victim, "Evicted:Preempted")
    }

    pub fn release(&mut self, name: &str) -> &mut Self {
        let name = &format!("workload/{name}");
        let conditions = self.conditions(name, "QuotaReserved=False Admitted=False");
        self.status(KUEUE, name, json!({"admission": null, "conditions": conditions}))
    }

    /// The Job `a` of two Pods, which Kueue leaves alone.
    pub fn job(&mut self, spec: Value) -> &mut Self {
        let mut job = json!({"spec": {"parallelism": 2, "completions": 2, "backoffLimit": 6, "template": template()}});
        json_patch::merge(&mut job, &json!({"spec": spec}));
        self.create(USER, "job/a", job)
    }

    /// The suspended Job `a` of two Pods in the queue `main`, and its pending Workload `a`.
    pub fn queued(&mut self) -> &mut Self {
        self.job(json!({"suspend": true})).patch(USER, "job/a", json!({"metadata": {"labels": {QUEUE_NAME: "main"}}}));
        let owners = self.owned_by("job/a");
        self.workload("a", "main", 2, 0).patch(KUEUE, "workload/a", json!({"metadata": {"ownerReferences": owners}}))
    }

    pub fn start(&mut self) -> &mut Self {
        let template = json!({"spec": {"nodeSelector": {"pool": "default"}}});
        self.patch(KUEUE, "job/a", json!({"spec": {"suspend": false, "template": template}}))
    }

    /// [`TestStage::queued`], admitted, with the ready Pods `a-0` and `a-1`, at rest.
    pub fn running(&mut self) -> &mut Self {
        self.queued().admit("a").start().pod("a-0").pod("a-1");
        self.status(MANAGER, "job/a", json!({"active": 2})).settle()
    }

    /// A running Pod of the Job `a`, made from its template.
    pub fn pod(&mut self, name: &str) -> &mut Self {
        let Object::Job(job) = self.get("job/a") else { unreachable!() };
        let meta = json!({"ownerReferences": self.owned_by("job/a"), "finalizers": [JOB_TRACKING_FINALIZER]});
        self.create(MANAGER, &format!("pod/{name}"), json!({"metadata": meta, "spec": job.spec.template.spec}));
        self.phase(name, "Running")
    }

    pub fn phase(&mut self, pod: &str, phase: &str) -> &mut Self {
        let name = &format!("pod/{pod}");
        let conditions = self.conditions(name, if phase == "Running" { "Ready" } else { "Ready=False" });
        self.status(KUBELET, name, json!({"phase": phase, "conditions": conditions}))
    }

    /// The JobSet `set` of one Job, which is `a`.
    pub fn jobset(&mut self) -> &mut Self {
        let replicated = json!([{"name": "main", "template": {"spec": {"template": template()}}}]);
        self.create(USER, "jobset/set", json!({"spec": {"replicatedJobs": replicated}}))
    }

    pub fn child(&mut self) -> &mut Self {
        let labels = json!({crate::api::REPLICATED_JOB_NAME: "main", crate::api::RESTART_ATTEMPT: "0"});
        let meta = json!({"ownerReferences": self.owned_by("jobset/set"), "labels": labels});
        self.create(JOBSET, "job/a", json!({"metadata": meta, "spec": {"parallelism": 0, "completions": 0}}))
    }

    /// A gated member of the group `team` of two.
    pub fn member(&mut self, name: &str) -> &mut Self {
        let managed = crate::judge::jobs::family::MANAGED;
        let meta = json!({
            "labels": {managed: "true", QUEUE_NAME: "main", crate::api::POD_GROUP_NAME: "team"},
            "annotations": {"kueue.x-k8s.io/pod-group-total-count": "2"},
            "finalizers": [managed],
        });
        let spec = json!({"schedulingGates": [{"name": "kueue.x-k8s.io/admission"}]});
        self.create(USER, &format!("pod/{name}"), json!({"metadata": meta, "spec": spec}))
    }

    pub fn ungate(&mut self, name: &str) -> &mut Self {
        self.patch(KUEUE, &format!("pod/{name}"), json!({"spec": {"schedulingGates": null}}))
    }

    pub fn messages(&self, invariant: &str) -> Vec<&str> {
        let violations = self.judge.violations().iter().filter(|violation| violation.invariant == invariant);
        violations.map(|violation| violation.message.as_str()).collect()
    }

    #[track_caller]
    pub fn breaks(&self, invariant: &str, text: &str) {
        let messages = self.messages(invariant);
        assert!(messages.iter().any(|it| it.contains(text)), "{invariant} does not say {text:?}: {messages:#?}");
    }

    #[track_caller]
    pub fn keeps(&self, invariant: &str) {
        assert_eq!(self.messages(invariant), [""; 0], "{invariant}");
    }
}

fn is_about(belief: &ReportedMemory, topic: Topic) -> bool {
    match *belief {
        _ if topic == Topic::All => true,
        ReportedMemory::Usage { queue, .. } => topic == Topic::Usage(queue),
        ReportedMemory::Pending { queue, workload, .. } => topic == Topic::Waiting { queue, workload },
        ReportedMemory::Awaiting { .. } => topic == Topic::Awaited,
        ReportedMemory::Capacity { .. } => false,
        ReportedMemory::LocalUsage { .. } => matches!(topic, Topic::LocalUsage(_)),
    }
}

thread_local! {
    /// A program reports its memory through a plain function, which can capture nothing.
    static BELIEFS: std::cell::RefCell<Vec<ReportedMemory>> = const { std::cell::RefCell::new(Vec::new()) };
}

pub fn name(text: &str) -> Str {
    text.into()
}
