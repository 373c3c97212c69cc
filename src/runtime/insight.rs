//! What the model can tell the judge of the inside of its processes.

use super::{Lane, Site, World};
use crate::{
    api::{Key, Str},
    events::{Handled, Insight, ReportedMemory, Scheduled, State, Topic},
    releases::Component,
};

/// A look at the leaders of one cluster. The agenda is that of all, since any of them can wake another.
pub struct Inside<'a>(pub &'a World, pub Site);

impl Insight for Inside<'_> {
    fn agenda(&self) -> Box<dyn Iterator<Item = Scheduled> + '_> {
        Box::new(self.0.agenda.iter().filter(|pending| pending.lane != Lane::User && !self.0.is_routine(pending)).map(
            |pending| Scheduled {
                at: pending.at,
                component: pending.lane.component(),
                key: self.0.action(pending).key,
                is_later: pending.is_later,
            },
        ))
    }

    fn is_only_retrying(&self) -> bool {
        self.0.agenda.is_only_retrying()
    }

    fn memory(&self, component: Component, topic: Topic) -> Option<Vec<ReportedMemory>> {
        let leader = self.0.leader(self.1, component)?;
        leader.program.0.beliefs.map(|report| report(&self.0.view_of(leader.pid), topic))
    }

    fn handled(&self, component: Component, key: Key) -> Handled<'_> {
        let process = self.0.leader(self.1, component).filter(|process| process.state != State::Stopped);
        let Some(process) = process.filter(|process| process.inner.queues.iter().all(|queue| queue.syncing == 0))
        else {
            return Handled::Unknown;
        };
        let store = self.0.store_at(self.1);
        let table = store.table(key.kind);
        let cursor = process.watches_of(key.kind).next().map_or(table.head(), |watch| process.handled(watch));
        let seen = table.get(&key, cursor);

        if store.is_current(key, seen) { Handled::Stored } else { Handled::Older(seen) }
    }

    fn in_worker(&self, name: Str) -> Option<Box<dyn Insight + '_>> {
        Some(Box::new(Inside(self.0, self.0.site(name))))
    }
}

impl World {
    pub fn insight(&self) -> Inside<'_> {
        Inside(self, Site::HOME)
    }
}
