//! The sampling strategies: targeted holds, priorities (PCT), and independent random delays.

use std::time::Duration;

use rand::{
    RngExt,
    seq::{IndexedRandom, SliceRandom},
};
use rand_chacha::ChaCha8Rng;
use rustc_hash::FxHashMap;

use super::{
    Point,
    course::Spot,
    driver::{Choice, Driver, Policy},
    schedule::LONGEST_DELAY,
};
use crate::{
    api::{Key, Kind, Str},
    backend::simulator::{Offer, Run},
    events::{Action, Fact, Fault, Step, What},
    plan::Plan,
    play::Setup,
    releases::Component,
};

/// No schedule has more delays than this, so that every run becomes fair.
const MOST_DELAYS: u32 = 48;

/// For how many events the handlers of a restarted process may lag, and how likely each is to.
const START_UP: (u32, f64) = (32, 0.1);

/// How many orders of UIDs are tried. Names follow from them and are interned, so the number is small.
const TIE_BREAKS: u32 = 16;

pub fn setup(plan: &Plan, rng: &mut ChaCha8Rng) -> Setup {
    let mut shuffled = |size| {
        let mut order = Vec::from_iter(0..size);
        order.shuffle(rng);
        order
    };
    let orders = plan.block_sizes().map(&mut shuffled).collect();
    Setup { instant: false, ties: rng.random_range(0..TIE_BREAKS), phase: rng.random_range(0..1000), orders }
}

/// When a delay ends. Each also ends when nothing else is due within the run's horizon.
#[derive(Clone, Copy, Debug)]
pub enum DelayEnd {
    Idle,
    Steps(u32),
    Writes(u32),
    Time(Duration),
}

impl DelayEnd {
    pub fn random(rng: &mut ChaCha8Rng) -> Self {
        match rng.random_range(0..10) {
            0..5 => Self::Idle,
            5..7 => Self::Writes(rng.random_range(1..6)),
            7..9 => Self::Steps(2f64.powf(rng.random_range(0.0..7.0)) as u32),
            _ => Self::Time(Duration::from_micros(10f64.powf(rng.random_range(3.0..7.4)) as u64)),
        }
    }
}

/// How long nothing else must be due before a delay ends: a burst of requests, a Pod's start, a batching timer,
/// or anything at all.
pub const HORIZONS: [Duration; 4] =
    [Duration::from_millis(20), Duration::from_millis(400), Duration::from_millis(1500), LONGEST_DELAY];

pub fn horizon(rng: &mut ChaCha8Rng) -> Duration {
    HORIZONS[[0, 0, 0, 0, 1, 1, 2, 2, 2, 3][rng.random_range(0..10)]]
}

/// How likely an action is to be worth delaying. Handlers and replies are many, and seldom matter alone.
pub fn weight(action: &Action) -> f64 {
    match action.what {
        _ if action.actor.component == Component::User => 2.5,
        _ if action.actor.component == Component::Kubelet => 0.2,
        What::Wake | What::Snapshot => 2.0,
        What::Send(..) => 1.5,
        What::Deliver => 1.0,
        What::Take | What::Timer => 0.6,
        What::Handle => 0.4,
        What::Reply(..) | What::Step => 0.3,
    }
}

/// The action without its object's name.
pub fn class(action: &Action) -> Action {
    Action { key: action.key.map(|key: Key| Key::cluster(key.kind, Str::EMPTY)), ..*action }
}

/// What is delayed besides the targets.
#[derive(Clone, Copy, Debug)]
pub enum Background {
    Nothing,
    /// Each action, independently, with about this probability.
    Random(f64),
    /// Classes of action are slow with about this probability, and have random priorities among themselves. A slow
    /// action waits until nothing faster can run. As in PCT, a priority may change in mid-run.
    Priorities {
        slow: f64,
        by_object: bool,
        change: f64,
    },
}

impl Background {
    /// One that suits a run with about this many actions ahead of it.
    pub fn random(rng: &mut ChaCha8Rng, ahead: f64) -> Self {
        if rng.random_ratio(2, 7) {
            return Self::Random(2f64.powf(rng.random_range(1.0..4.5)) / ahead);
        }
        let (slow, change) = (rng.random_range(0.04..0.3), [0.0, 0.2, 0.6][rng.random_range(0..3)]);
        Self::Priorities { slow, by_object: rng.random(), change }
    }
}

#[derive(Clone)]
pub struct Strategy {
    pub rng: ChaCha8Rng,
    pub background: Background,
    pub horizon: Duration,
    pub delay_at: Vec<(Point, DelayEnd)>,
    pub fail_at: Vec<(Point, Fault)>,
    /// How many more faults may strike at random, and how likely each action is to get one.
    pub random_faults: (u32, f64),
    /// How likely it is that what a fault sets off is late: the error of a failed request, as after a timeout, or some
    /// handlers of a restarted process. No target can name those, since the ordinary schedule lacks them.
    pub late_aftermath: f64,
    late_reply: Option<Action>,
    /// The component that has just restarted, and how many more of its events may lag.
    slow_start: Option<(Component, u32)>,
    delays: u32,
    /// `None` for a class that is not slow.
    priorities: FxHashMap<Action, Option<u32>>,
    held: Vec<(Point, DelayEnd, u32)>,
    /// Whether the delays have been told of the last action.
    is_fresh: bool,
}

impl Strategy {
    pub fn new(mut rng: ChaCha8Rng, background: Background) -> Self {
        Self {
            horizon: horizon(&mut rng),
            rng,
            background,
            delay_at: Vec::new(),
            fail_at: Vec::new(),
            random_faults: (0, 0.0),
            late_aftermath: 0.5,
            late_reply: None,
            slow_start: None,
            delays: 0,
            priorities: FxHashMap::default(),
            held: Vec::new(),
            is_fresh: false,
        }
    }

    /// Passes over these actions of the ordinary schedule, and stops at the first that it would not leave alone.
    pub fn pass(&mut self, spots: &[Spot]) -> Option<usize> {
        spots.iter().position(|spot| {
            self.delay(&spot.action, spot.point).is_some() || self.fault(spot.point, || spot.faults).is_some()
        })
    }

    /// Whether it will do nothing more, should these be all the actions to come.
    pub fn is_spent(&self, ahead: &[Spot]) -> bool {
        self.delay_at.is_empty()
            && self.fail_at.is_empty()
            && self.late_reply.is_none()
            && self.clone().pass(ahead).is_none()
    }

    fn delay(&mut self, action: &Action, point: Point) -> Option<(DelayEnd, u32)> {
        let rng = &mut self.rng;
        if let Some(end) = take_target(&mut self.delay_at, point) {
            return Some((end, rng.random()));
        }
        if self.late_reply.take_if(|reply| reply == action).is_some() {
            return Some((DelayEnd::random(rng), rng.random()));
        }
        if let Some((component, left @ 1..)) = &mut self.slow_start
            && (action.actor.component, action.what) == (*component, What::Handle)
        {
            *left -= 1;
            if rng.random_bool(START_UP.1) {
                return Some((DelayEnd::Idle, rng.random()));
            }
        }
        match self.background {
            _ if self.delays >= MOST_DELAYS => None,
            Background::Nothing => None,
            Background::Random(odds) => {
                (rng.random::<f64>() < odds * weight(action)).then(|| (DelayEnd::random(rng), rng.random()))
            }
            Background::Priorities { slow, by_object, change } => {
                let is_anonymous = action.key.is_some_and(|key| key.kind == Kind::Pod);
                let is_own = action.actor.component == Component::User || by_object && !is_anonymous;
                let draw = |rng: &mut ChaCha8Rng| (rng.random::<f64>() < slow * weight(action)).then(|| rng.random());
                let priority = self.priorities.entry(if is_own { *action } else { class(action) });
                let priority = priority.and_modify(|it| *it = if rng.random_bool(change) { draw(rng) } else { *it });
                priority.or_insert_with(|| draw(rng)).map(|priority| (DelayEnd::Idle, priority))
            }
        }
    }

    fn fault(&mut self, point: Point, possible: impl FnOnce() -> &'static [Fault]) -> Option<Fault> {
        if let Some(fault) = take_target(&mut self.fail_at, point) {
            return Some(fault).filter(|fault| possible().contains(fault));
        }
        let (left, odds) = &mut self.random_faults;
        if *left == 0 || self.rng.random::<f64>() >= *odds {
            return None;
        }
        possible().choose(&mut self.rng).copied().inspect(|_| *left -= 1)
    }
}

fn take_target<T: Copy>(targets: &mut Vec<(Point, T)>, point: Point) -> Option<T> {
    let (_, first) = *targets.iter().find(|(at, _)| *at == point)?;
    targets.retain(|(at, _)| *at != point);
    Some(first)
}

impl Policy for Strategy {
    fn choose(&mut self, offer: &Offer, point: Point, run: &Run) -> Choice {
        self.is_fresh = true;
        if offer.was_held {
            self.held.retain(|(held, ..)| *held != point);
        }
        if let Some((end, priority)) = offer.can_wait.then(|| self.delay(&offer.action, point)).flatten() {
            self.delays += 1;
            if let DelayEnd::Time(time) = end {
                return Choice::Hold(time);
            }
            self.held.push((point, end, priority));
            return Choice::Hold(LONGEST_DELAY);
        }
        let can_fail = offer.can_wait || offer.was_held;
        let fault = can_fail.then(|| self.fault(point, || run.possible_faults(offer)));
        let Some(fault) = fault.flatten() else { return Choice::Go };
        if let (What::Send(verb, part), Fault::Refuse | Fault::LoseReply) = (offer.action.what, fault)
            && self.rng.random_bool(self.late_aftermath)
        {
            self.late_reply = Some(Action { what: What::Reply(verb, part), ..offer.action });
        }
        if fault == Fault::Restart && self.rng.random_bool(self.late_aftermath) {
            self.slow_start = Some((offer.action.actor.component, START_UP.0));
        }
        Choice::Fail(fault)
    }

    fn release(&mut self, driver: &Driver, step: Option<&Step>) -> Option<Point> {
        if !std::mem::take(&mut self.is_fresh) {
            return None;
        }
        let facts = driver.run.event().facts.iter();
        let wrote = step.is_some() && facts.filter_map(Fact::exchange).any(|exchange| exchange.changed_store());
        for (_, end, _) in &mut self.held {
            match end {
                DelayEnd::Steps(left) if step.is_some() => *left = left.saturating_sub(1),
                DelayEnd::Writes(left) if wrote => *left = left.saturating_sub(1),
                _ => {}
            }
        }
        let world = driver.run.world();
        let is_idle = || world.agenda().next().is_none_or(|next| next.at - world.now() > self.horizon);
        let counted = self.held.iter().position(|(_, end, _)| matches!(end, DelayEnd::Steps(0) | DelayEnd::Writes(0)));
        let first = || (0..self.held.len()).max_by_key(|at| self.held[*at].2).filter(|_| is_idle());
        counted.or_else(first).map(|at| self.held.remove(at).0)
    }
}
