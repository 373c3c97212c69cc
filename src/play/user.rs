//! The user, who plays a scenario's steps one after another.

use std::{
    collections::VecDeque,
    hash::{Hash, Hasher},
    sync::Arc,
    time::Duration,
};

use super::{
    Backend, Response, Setup, Snapshot,
    drain::Drain,
    submit::Submission,
    traps::{IdleTrap, Traps},
};
use crate::{
    api::{Key, Kind, List, Str, Time, Typed},
    apiserver::Request,
    events::{Action, Actor, Cluster, Event, Fault, Place, Qualified, What},
    input::InputError,
    judge::Violation,
    plan::{
        EXPECTATION, Plan,
        script::{Line, Op},
    },
};

/// `Settle` ends after this long without a change.
const QUIET: Duration = Duration::from_secs(3);
/// How long `Settle` lasts at most, and how long a step waits for what it needs.
pub(super) const PATIENCE: Duration = Duration::from_secs(60);
/// How long a process runs after `Start` before the next step.
const START_UP: Duration = Duration::from_secs(3);

/// How soon `Settle` looks again at a back end that lags.
const LAG: Duration = Duration::from_millis(100);

/// How long a step takes even if it never has to wait for the cluster.
pub fn least_time(op: &Op) -> Duration {
    match op {
        Op::Wait(time) => *time,
        Op::Settle => QUIET,
        Op::Start(_) | Op::Upgrade(..) | Op::Failover(_) => START_UP,
        Op::Load(load) => load.arrivals(0).last().map_or(Duration::ZERO, |(after, _)| *after),
        _ => Duration::ZERO,
    }
}

/// How far the current step has come.
#[derive(Clone, Debug)]
pub(super) enum StepProgress {
    Ready,
    /// It lacks something, and is tried again whenever the store changes.
    Waiting {
        since: Time,
    },
    Settling {
        since: Time,
    },
    /// The first of these requests is about to land.
    Sending {
        requests: VecDeque<Request>,
        stalled: bool,
    },
    Submitting(Submission),
    Draining(Drain),
}

#[derive(Clone)]
pub struct User<Lane> {
    pub plan: Arc<Plan>,
    /// The plan's lines in the order in which this run plays them.
    order: Arc<[usize]>,
    pub(super) position: usize,
    /// How many of the step's documents have been sent.
    pub(super) sent: usize,
    pub(super) stage: StepProgress,
    /// When the user's lane is due.
    due: Time,
    last_change: Time,
    /// When a delay last ended or a fault last struck.
    last_upset: Time,
    pub traps: Traps<Lane>,
    pub is_patient: bool,
    /// The last step that took time was a `Settle`.
    is_calm: bool,
    /// Varies the seed of every `Load` step, unless it is 0.
    pub draws: u64,
    pub keeps_snapshots: bool,
    pub finished: Option<Time>,
    pub responses: List<(String, Response)>,
    pub snapshots: List<(String, Snapshot)>,
    pub idle_traps: List<IdleTrap>,
    pub failures: List<Violation>,
}

impl<Lane: Copy + Eq> User<Lane> {
    pub fn new(plan: Arc<Plan>, setup: &Setup, backend: &mut impl Backend<Lane = Lane>) -> Self {
        let order = setup.order(&plan);
        let (responses, snapshots, idle_traps, failures) = Default::default();
        Self {
            plan,
            order: order.into(),
            position: 0,
            sent: 0,
            stage: StepProgress::Ready,
            due: backend.wake_user(Duration::ZERO),
            last_change: backend.now(),
            last_upset: backend.now(),
            traps: Traps::new(),
            is_patient: false,
            is_calm: false,
            draws: 0,
            keeps_snapshots: false,
            finished: None,
            responses,
            snapshots,
            idle_traps,
            failures,
        }
    }

    pub fn is_done(&self) -> bool {
        self.finished.is_some()
    }

    /// Whether the run's own result is given, as that of a search's other schedules is not.
    pub fn is_reported(&self) -> bool {
        self.keeps_snapshots || !self.is_patient
    }

    pub fn is_between_steps(&self) -> bool {
        matches!(self.stage, StepProgress::Ready) && self.sent == 0 && !self.is_done()
    }

    fn line(&self) -> Option<&Line> {
        self.order.get(self.position).map(|index| &self.plan.lines[*index])
    }

    /// The request that the user is about to land.
    pub fn request(&self) -> Option<&Request> {
        match &self.stage {
            StepProgress::Sending { requests, stalled: false } => requests.front(),
            StepProgress::Submitting(submission) if !submission.stalled => Some(&submission.request),
            _ => None,
        }
    }

    /// What the user does next, if it is something that touches the cluster and so can be late.
    pub fn action(&self) -> Option<Action> {
        let line = self.line()?;
        let (what, key) = match (self.request(), &line.op) {
            (Some(request), _) => (What::Send(request.verb(), request.part), Some(request.target())),
            (_, Op::Stop(_) | Op::Start(_) | Op::Pause(_) | Op::Resume(_) | Op::Upgrade(..)) => (What::Step, None),
            (_, Op::Failover(_) | Op::Connect(_)) => (What::Step, None),
            _ => return None,
        };
        Some(Action { actor: Actor::USER, what, key, place: Place::visiting(line.cluster) })
    }

    /// Keeps track of changes, after every step.
    pub fn notice(&mut self, backend: &mut impl Backend<Lane = Lane>, event: &Event, is_upset: bool) {
        // A failover upsets the cluster once more when the lease has run out.
        if is_upset || event.step.action.is_election() {
            self.last_upset = backend.now();
        }
        if event.changed_any_store() {
            self.last_change = backend.now();
            if matches!(self.stage, StepProgress::Waiting { .. }) && backend.cancel_user(self.due) {
                self.pause(backend, backend.timing().handoff);
            }
        }
        if let StepProgress::Draining(drain) = &mut self.stage
            && drain.notice(event).is_over(backend)
            && self.due > backend.now()
            && backend.cancel_user(self.due)
        {
            self.pause(backend, Duration::ZERO);
        }
    }

    /// Whether a delay of the schedule, rather than a `Hold` step, is outstanding.
    pub(super) fn is_delayed(&self, backend: &impl Backend<Lane = Lane>) -> bool {
        backend.is_holding(|lane| !self.traps.is_holding(lane))
    }

    pub(super) fn pause(&mut self, backend: &mut impl Backend<Lane = Lane>, time: Duration) {
        self.due = backend.wake_user(time);
    }

    /// Ends the current step. The next begins after `time`.
    pub(super) fn next(&mut self, backend: &mut impl Backend<Lane = Lane>, time: Duration) {
        self.is_calm = matches!(self.stage, StepProgress::Settling { .. })
            || self.is_calm && time.is_zero() && self.action().is_none();
        (self.position, self.sent, self.stage) = (self.position + 1, 0, StepProgress::Ready);
        self.pause(backend, time);
    }

    /// Waits for the store to change. Returns false when patience has run out.
    pub(super) fn wait(&mut self, backend: &mut impl Backend<Lane = Lane>) -> bool {
        let since = if let StepProgress::Waiting { since } = self.stage { since } else { backend.now() };
        let left = if self.is_delayed(backend) { QUIET } else { since.max(self.last_upset) + PATIENCE - backend.now() };
        self.stage = StepProgress::Waiting { since };
        if !left.is_zero() {
            self.pause(backend, left.min(QUIET));
        }
        !left.is_zero()
    }

    /// What holds at a moment of the ordinary schedule may not yet under a delay, so other schedules judge only what
    /// is expected of a settled cluster.
    pub(super) fn fail(&mut self, cluster: &Cluster, line: usize, message: String) {
        if self.is_patient && !self.is_calm {
            return;
        }
        self.failures.push(Violation {
            invariant: EXPECTATION,
            object: Key::cluster(Kind::Other("Scenario".into()), Str::from(self.plan.scenario.name())),
            message: format!("Line {line}: {message}."),
            signature: format!("line {line}"),
            step: cluster.steps(),
            at: cluster.elapsed(),
        });
    }

    /// Takes the current step a little further.
    pub fn act(
        &mut self,
        backend: &mut impl Backend<Lane = Lane>,
        cluster: &Cluster,
        fault: Option<Fault>,
    ) -> Result<(), InputError> {
        let plan = self.plan.clone();
        let Some(&index) = self.order.get(self.position) else {
            self.idle_traps.extend(self.traps.clear(backend));
            self.finished = Some(backend.now());
            return Ok(());
        };
        let Line { number, op, cluster: name, .. } = &plan.lines[index];
        let (name, cluster) = (*name, cluster.or_worker(*name));
        let mut time = Duration::ZERO;
        match op {
            Op::Ask(ask, handling) => return self.ask(backend, cluster, *number, ask, handling, fault),
            Op::Load(load) => return self.submit(backend, cluster, *number, load, fault),
            Op::Drain(limit) if !self.has_drained(backend, cluster, *limit) => return Ok(()),
            Op::Settle if !self.has_settled(backend) => return Ok(()),
            Op::Until(test) => {
                if let Some(failure) = test.failure(cluster) {
                    let timeout = || plan.error(*number, format!("after {PATIENCE:?} {failure}"));
                    return self.wait(backend).then_some(()).ok_or_else(timeout);
                }
            }
            Op::Wait(wait) => time = *wait,
            Op::Snapshot(name) if self.keeps_snapshots => {
                for cluster in [cluster].into_iter().chain(&cluster.workers) {
                    let objects = cluster.store.objects().map(|it| (it.clone(), cluster.api_version(it.kind())));
                    self.snapshots.push((Qualified(cluster.name, name).to_string(), objects.collect()));
                }
            }
            Op::Stop(component) => backend.stop(name, *component),
            Op::Pause(component) => backend.pause(name, *component),
            Op::Resume(component) => backend.resume(name, *component),
            Op::Start(component) => {
                if !cluster.is_running(*component) {
                    backend.restart(name, *component);
                }
                time = START_UP;
            }
            Op::Failover(component) => {
                backend.fail_over(name, *component);
                time = plan.election(name, *component).lease + START_UP;
            }
            Op::Connect(is_connected) => backend.set_connected(name, *is_connected),
            Op::Upgrade(..) => {
                backend.start(name, &plan.upgrades[&index]);
                time = START_UP;
            }
            Op::Expect(test) => test.failure(cluster).into_iter().for_each(|it| self.fail(cluster, *number, it)),
            Op::ExpectPods(owner, wanted) => {
                let pods = owner.pods(&cluster.store).into_iter();
                let live = pods.filter(|pod| pod.is_active() && pod.spec.scheduling_gates.is_empty()).count();
                if live != *wanted as usize {
                    self.fail(cluster, *number, format!("{owner} has {live} live Pods, but it should have {wanted}"));
                }
            }
            Op::Hold(pattern, most) => self.traps.hold(*number, pattern, *most),
            Op::Fail(pattern, fault) => self.traps.fail(*number, pattern, *fault),
            Op::Release(text) => self.idle_traps.extend(self.traps.release(text, backend)),
            Op::Settle | Op::Drain(_) | Op::Snapshot(_) | Op::When(..) | Op::AnyOrder(_) => {}
        }
        self.next(backend, time);
        Ok(())
    }

    /// Delays end by themselves within their limit, so waiting for them is the step being late and then releasing
    /// them all.
    fn has_settled(&mut self, backend: &mut impl Backend<Lane = Lane>) -> bool {
        let since = if let StepProgress::Settling { since } = self.stage { since } else { backend.now() };
        let began = since.max(self.last_upset);
        let end = (began.max(self.last_change) + QUIET).min(began + PATIENCE);
        // A fault or a delay can leave a retry whose backoff is longer than the quiet time.
        let is_recovering = self.is_patient && !backend.is_settled() && backend.now() < self.last_upset + PATIENCE / 2;
        let is_early = self.is_delayed(backend) || is_recovering && end <= backend.now();
        let is_lagging = backend.is_lagging() && backend.now() < began + PATIENCE;
        let left =
            if is_early { QUIET } else { (end - backend.now()).max(if is_lagging { LAG } else { Duration::ZERO }) };
        self.stage = StepProgress::Settling { since };
        if !left.is_zero() {
            self.pause(backend, left);
        }
        left.is_zero()
    }
}

impl<Lane: Copy + Eq + Hash> Hash for User<Lane> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (&self.order[self.position.min(self.order.len())..], self.sent, &self.traps, self.is_done()).hash(state);
        match &self.stage {
            StepProgress::Ready => {}
            StepProgress::Waiting { since } => since.max(&self.last_upset).hash(state),
            StepProgress::Settling { since } => (since.max(&self.last_upset), since.max(&self.last_change)).hash(state),
            StepProgress::Sending { requests, stalled } => requests.iter().for_each(|it| (it.key, stalled).hash(state)),
            StepProgress::Submitting(submission) => (submission.began, submission.stalled).hash(state),
            StepProgress::Draining(drain) => drain.deadline.hash(state),
        }
    }
}
