//! Plays one schedule that needs no search: the ordinary one, or a seeded perturbation of it.

use std::{sync::Arc, time::Duration};

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::strategy;
use crate::{
    backend::simulator::Run,
    plan::Plan,
    play::{Outcome, Setup, Watcher},
};

/// With a seed, one action in this many is late.
const JITTER_ODDS: u32 = 8;
const JITTER_MICROS: u64 = 20_000;

/// With a seed, ties and `AnyOrder` blocks are shuffled and some actions are up to 20 ms late, as on a busy machine.
pub fn play(plan: &Arc<Plan>, seed: Option<u64>, watcher: &mut impl Watcher) -> Outcome {
    let mut rng = seed.map(ChaCha8Rng::seed_from_u64);
    let mut run = Run::new(plan, &rng.as_mut().map_or_else(Setup::default, |rng| strategy::setup(plan, rng)));
    run.record(watcher.is_tracing());
    if let Some(seed) = seed {
        run.vary_load(seed);
        run.perturb();
    }
    let mut tail = 0;
    while let Some(offer) = run.offer().filter(|_| !watcher.has_seen_enough()) {
        // A loop can be judged only in a run that is fair, so the jitter dies away after the last step.
        tail += u32::from(run.is_in_tail());
        if let Some(rng) = rng.as_mut().filter(|_| offer.can_wait && tail < plan.step_limit / 1000)
            && rng.random_ratio(1, JITTER_ODDS)
        {
            run.hold(Duration::from_micros(rng.random_range(1..JITTER_MICROS)));
        } else {
            run.take(&offer, None);
            run.show(watcher, offer.was_held && seed.is_none());
        }
    }
    run.outcome()
}
