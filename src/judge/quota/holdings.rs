//! What the Workloads that hold quota in a queue add up to.

use std::collections::BTreeSet;

use super::usage::{self, QuotaAmount, QuotaSlot};
use crate::api::{Key, Workload};

/// Some Workloads' number and charges.
#[derive(Clone, Default)]
pub struct ChargeSum {
    pub count: i64,
    pub amounts: Vec<(QuotaSlot, QuotaAmount)>,
}

#[derive(Clone, Default)]
pub struct Holdings {
    pub reserving: ChargeSum,
    pub admitted: ChargeSum,
    /// How many are deactivated. Kueue has freed their quota in memory, unless it has restarted.
    pub inactive: i64,
    /// How many are evicted or deactivated, and so on their way out.
    pub leaving: i64,
    /// Each after its priority. Only a ClusterQueue lists them.
    pub members: BTreeSet<(i64, Key)>,
}

impl ChargeSum {
    pub fn of_all(workloads: &[&Workload]) -> Self {
        let mut sum = Self::default();
        workloads.iter().for_each(|workload| sum.add(workload, 1));
        sum
    }

    pub fn add(&mut self, workload: &Workload, sign: i64) {
        self.count += sign;
        for (slot, amount) in usage::charges(workload) {
            usage::accumulate(&mut self.amounts, slot, QuotaAmount::from(sign) * amount);
        }
    }

    pub fn of(&self, slot: QuotaSlot) -> QuotaAmount {
        self.amounts.iter().find(|(own, _)| *own == slot).map_or(0, |(_, amount)| *amount)
    }
}

impl Holdings {
    /// All that a Workload's part in the sums is computed from.
    pub fn terms(workload: &Workload) -> impl PartialEq {
        let (spec, status) = (&workload.spec, &workload.status);
        let state = (workload.is_admitted(), workload.is_evicted(), workload.is_active());
        (&status.admission, &status.reclaimable_pods, &spec.pod_sets, spec.queue_name, state)
    }

    pub fn add(&mut self, workload: &Workload, sign: i64) {
        self.reserving.add(workload, sign);
        if workload.is_admitted() {
            self.admitted.add(workload, sign);
        }
        self.inactive += sign * i64::from(!workload.is_active());
        self.leaving += sign * i64::from(!workload.is_active() || workload.is_evicted());
    }

    pub fn list(&mut self, member: (i64, Key), is_member: bool) {
        if is_member {
            self.members.insert(member)
        } else {
            self.members.remove(&member)
        };
    }
}
