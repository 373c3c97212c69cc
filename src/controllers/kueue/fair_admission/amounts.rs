//! The arithmetic of decaying usage: `pkg/util/admissionfairsharing`.

use std::time::Duration;

// It computes without the platform's mathematics library, so a run gives the same amounts everywhere.
use rand_distr::num_traits::Float;

use crate::{
    api::{AdmissionFairSharing, Quantity, ResourceList, Str},
    controllers::kueue::workload::{Amount, quantity},
    releases::{KueueCore, Release},
};

const THOUSANDTH: i128 = 1_000_000;

pub fn add(to: &mut ResourceList, amounts: impl IntoIterator<Item = (Str, Quantity)>) {
    for (resource, amount) in amounts {
        to.insert(resource, to.get(&resource).copied().unwrap_or_default() + amount);
    }
}

pub fn each(list: &ResourceList) -> impl Iterator<Item = (Str, Quantity)> {
    list.iter().map(|(resource, amount)| (resource, *amount))
}

pub fn total(amounts: impl Iterator<Item = (Str, Amount)>) -> ResourceList {
    let mut list = ResourceList::default();
    add(&mut list, amounts.map(|(resource, amount)| (resource, quantity(resource, amount))));
    list
}

/// The decay of one configuration, as one release rounds it.
#[derive(Clone, Copy)]
pub struct Decay<'a> {
    pub config: &'a AdmissionFairSharing,
    pub release: &'a Release,
}

impl Decay<'_> {
    /// `calculateAlphaRate`: the weight that the present gains over the past in this time.
    fn alpha(self, elapsed: Duration) -> f64 {
        let half_life = self.config.half_life;
        if half_life.is_zero() { 0.0 } else { 1.0 - Float::powf(0.5, elapsed.div_duration_f64(half_life)) }
    }

    /// `MulByFloat`. It rounds down, so that a history comes to zero.
    fn scaled(self, list: &ResourceList, factor: f64) -> ResourceList {
        let grain = if self.release.has(KueueCore::UsageKeptInBillionths) { 1 } else { THOUSANDTH };
        let scale = |amount: Quantity| ((amount.nanos() / grain) as f64 * factor) as i128 * grain;
        each(list).map(|(resource, amount)| (resource, Quantity::from_nanos(scale(amount)))).collect()
    }

    /// What requests would add to a history in one sampling interval.
    pub fn calculate_entry_penalty(self, requests: &ResourceList) -> ResourceList {
        self.scaled(requests, self.alpha(self.config.sampling_interval))
    }

    pub fn calculate_decayed_consumed(
        self,
        past: &ResourceList,
        held: &ResourceList,
        elapsed: Duration,
    ) -> ResourceList {
        let alpha = self.alpha(elapsed);
        let mut consumed = self.scaled(past, 1.0 - alpha);
        add(&mut consumed, each(&self.scaled(held, alpha)));
        consumed
    }
}
