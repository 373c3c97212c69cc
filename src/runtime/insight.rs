//! What the model can tell the judge of the inside of its processes.

use super::{Lane, World};
use crate::{
    api::Key,
    events::{Handled, Insight, ReportedMemory, Scheduled, State, Topic},
    releases::Component,
};

impl Insight for World {
    fn agenda(&self) -> Box<dyn Iterator<Item = Scheduled> + '_> {
        Box::new(self.agenda.iter().filter(|pending| pending.lane != Lane::User).map(|pending| Scheduled {
            at: pending.at,
            component: pending.lane.component(),
            key: self.action(pending).key,
            is_later: pending.is_later,
        }))
    }

    fn is_only_retrying(&self) -> bool {
        self.agenda.is_only_retrying()
    }

    fn memory(&self, component: Component, topic: Topic) -> Option<Vec<ReportedMemory>> {
        self.program(component)?.beliefs.map(|report| report(&self.view_of(component), topic))
    }

    fn handled(&self, component: Component, key: Key) -> Handled<'_> {
        let process = self.process(component).filter(|process| process.state != State::Stopped);
        let Some(process) = process.filter(|process| process.inner.queues.iter().all(|queue| queue.syncing == 0))
        else {
            return Handled::Unknown;
        };
        let table = self.store.table(key.kind);
        let cursor = process.watches_of(key.kind).next().map_or(table.head(), |watch| process.handled(watch));
        let seen = table.get(&key, cursor);

        if self.store.is_current(key, seen) { Handled::Stored } else { Handled::Older(seen) }
    }
}
