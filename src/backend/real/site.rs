//! One of a run's clusters: its processes, and the stand-ins that run its Pods.

use std::sync::mpsc::Sender;

use super::{
    cluster::Cluster,
    lifecycle::Processes,
    pods::StandIns,
    proxy::{Proxy, Signal},
};
use crate::{api::Str, events::Fact, plan::Plan};

pub struct Site<'a> {
    pub processes: Processes<'a>,
    pub stand_ins: StandIns,
    /// A step has cut it off from the manager.
    pub is_cut_off: bool,
    /// A fault has.
    pub is_lost: bool,
}

impl<'a> Site<'a> {
    pub fn new(cluster: &'a mut Cluster, plan: &Plan, facts: &mut Vec<Fact>) -> Self {
        let (name, mut own) = (cluster.layout.cluster, Vec::new());
        let stand_ins = StandIns::new(plan, cluster.proxy.clone(), cluster.runtime.handle().clone());
        let processes = Processes::new(cluster, plan, &mut own);
        facts.extend(own.into_iter().map(|fact| fact.about(name)));
        Self { processes, stand_ins, is_cut_off: false, is_lost: false }
    }

    pub fn name(&self) -> Str {
        self.proxy().cluster
    }

    pub fn proxy(&self) -> &Proxy {
        &self.processes.cluster.proxy
    }

    /// Has its proxy report from now on, after what is stored already.
    pub fn listen(&self, signals: Sender<(Str, Signal)>, is_gated: bool, facts: &mut Vec<Fact>) {
        self.proxy().listen(Some(signals), is_gated);
        facts.extend(self.proxy().mirror.objects().into_iter().map(|object| Fact::Existing(object).about(self.name())));
    }

    pub fn has_traffic(&self) -> bool {
        self.proxy().mirror.is_busy() || self.proxy().has_broken_watch() || self.stand_ins.has_work()
    }

    /// Makes the proxy do what the two flags say.
    pub fn follow_link(&self, facts: &mut Vec<Fact>) {
        let is_up = !self.is_cut_off && !self.is_lost;
        self.proxy().set_connected(is_up);
        facts.push(Fact::Reachable(is_up));
    }
}

impl Drop for Site<'_> {
    fn drop(&mut self) {
        self.proxy().listen(None, false);
    }
}
