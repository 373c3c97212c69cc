//! The defaults and rules of `multiKueue`.

use std::time::Duration;

use super::Resolver;
use crate::{
    api::{Dispatcher, Labels, MULTIKUEUE_ORIGIN, MultiKueueOptions},
    apiserver::syntax,
    releases::KueueGate,
};

const ALL_AT_ONCE: &str = "kueue.x-k8s.io/multikueue-dispatcher-all-at-once";
const INCREMENTAL: &str = "kueue.x-k8s.io/multikueue-dispatcher-incremental";
const DEFAULT_STEP_SIZE: i32 = 3;

impl Resolver<'_> {
    pub(super) fn multi_kueue(&mut self) -> MultiKueueOptions {
        let written = &self.written.multi_kueue;
        let origin = written.origin.filter(|it| !it.is_empty()).unwrap_or_else(|| "multikueue".into());
        let mut label = Labels::default();
        label.insert(MULTIKUEUE_ORIGIN, origin);
        syntax::check_labels("multiKueue.origin", &label, &mut self.errors);
        MultiKueueOptions {
            gc_interval: written.gc_interval.map_or(Duration::from_secs(60), |it| it.0),
            origin,
            worker_lost_timeout: written.worker_lost_timeout.map_or(Duration::from_secs(15 * 60), |it| it.0),
            dispatcher: self.dispatcher(),
        }
    }

    fn dispatcher(&mut self) -> Dispatcher {
        let (written, path) = (&self.written.multi_kueue, "multiKueue.incrementalDispatcherConfig");
        let name = written.dispatcher_name.filter(|it| !it.is_empty()).map_or(ALL_AT_ONCE, |it| it.as_str());
        let config = written.incremental_dispatcher_config.as_ref();
        let step_size = config.and_then(|it| it.step_size).unwrap_or(DEFAULT_STEP_SIZE);
        if config.is_some() && name != INCREMENTAL {
            let why =
                "incrementalDispatcherConfig is only valid when dispatcherName is set to the incremental dispatcher";
            self.errors.invalid(path, step_size, why);
        }
        if step_size < 1 {
            self.errors.invalid(format_args!("{path}.stepSize"), step_size, "must be greater than or equal to 1");
        }
        let is_read = self.release.has(KueueGate::MultiKueueIncrementalDispatcherConfig);
        match name {
            ALL_AT_ONCE => Dispatcher::AllAtOnce,
            INCREMENTAL => Dispatcher::Incremental {
                step_size: if is_read { step_size } else { DEFAULT_STEP_SIZE }.max(1) as usize,
            },
            _ => Dispatcher::External,
        }
    }
}
