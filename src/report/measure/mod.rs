//! Measures one run as it goes. It keeps totals, and a few bytes for each step and object, but no history.

pub mod backlog;
pub mod causes;
pub mod churn;
pub mod demand;
pub mod jobs;
pub mod queueing;
pub mod quota;
pub mod series;
pub mod service;
pub mod site;
pub mod site_map;
pub mod stats;
#[cfg(test)]
mod tests;
pub mod window;

use self::{
    causes::Causes,
    churn::Churn,
    jobs::Ledger,
    queueing::Queueing,
    quota::Quota,
    series::Series,
    site::{LevelUse, Sites},
    site_map::SiteMap,
    window::Window,
};
use crate::{
    api::Object,
    events::{Cluster, Event, Fact},
    play::{Observation, Outcome, Watcher},
};

/// Watches a run for everything that its result reports.
#[derive(Default)]
pub struct Meter {
    counter: churn::Counter,
    late_counter: churn::Counter,
    causes: Causes,
    ledger: Ledger,
    quota: Quota,
    sites: Sites,
    activity: series::Activity,
    requests: u64,
    window: Option<Window>,
}

/// What a [`Meter`] found.
pub struct Measured {
    pub churn: Churn,
    /// The counts after the end of the last step, which `churn` leaves out.
    pub late: Vec<churn::Count>,
    pub queueing: Queueing,
    pub series: Series,
    pub topology: Vec<LevelUse>,
    pub site_map: SiteMap,
    pub ledger: Ledger,
    /// Requests in the whole run.
    pub requests: u64,
}

impl Meter {
    /// Its queueing figures cover only this window, if there is one.
    pub fn within(window: Option<Window>) -> Self {
        Self { window, quota: Quota::within(window.unwrap_or_default()), ..Self::default() }
    }

    fn changed(&mut self, cluster: &Cluster, before: Option<&Object>, after: Option<&Object>, at: f64, is_churn: bool) {
        self.ledger.changed(&cluster.store, before, after, at, is_churn);
        self.quota.changed(before, after, at);
        self.sites.changed(&cluster.store, before, after, at);
    }

    /// Sums up the run that it watched.
    pub fn finish(self, outcome: &Outcome) -> Measured {
        let end = self.activity.end.max(outcome.duration.as_secs_f64());
        let span = self.ledger.span(end);
        let mut churn = self.counter.churn(&self.ledger);
        (churn.triggers, churn.loops) = (self.causes.triggers(), self.causes.loops());
        let queueing = Queueing::new(&self.ledger, self.quota.usage(span), span, self.window);
        let series = Series::new(self.activity, self.quota, end);
        let late = self.late_counter.totals(self.ledger.late_losses).counts();
        let (topology, site_map) = self.sites.finish(span);
        Measured { churn, late, queueing, series, topology, site_map, ledger: self.ledger, requests: self.requests }
    }
}

impl Watcher for Meter {
    fn stepped(&mut self, &Observation { event, cluster, .. }: &Observation) {
        let (Event { step, facts, .. }, is_churn) = (event, !event.is_in_tail);
        if is_churn {
            self.counter.count(step, facts);
            self.causes.follow(step, facts);
        } else {
            self.late_counter.count(step, facts);
        }
        let at = cluster.elapsed().as_secs_f64();
        for fact in facts {
            self.activity.count(fact, at, !is_churn);
            match fact {
                Fact::Existing(object) => {
                    self.changed(cluster, None, Some(object), if step.id > 1 { at } else { 0.0 }, false)
                }
                Fact::Exchange(it) => {
                    self.requests += 1;
                    if it.changed_store() {
                        self.changed(cluster, it.before.as_ref(), it.after.as_ref(), at, is_churn);
                    }
                }
                _ => {}
            }
            if is_churn {
                self.ledger.count(fact);
            }
        }
    }
}
