//! The uses of standby replicas that are not modelled.

use crate::{
    input::Warning,
    plan::{Plan, script::Op},
    releases::Component,
};

const GAP: &str = "replicas";

pub fn review(plan: &Plan) -> Vec<Warning> {
    let source = &plan.scenario.source;
    let mut replicated = plan.all_programs().filter(|program| program.election.replicas > 1);
    let older = replicated.find(|program| !program.release.has_modelled_standby()).map(|program| {
        let message = format!("what a standby of kueue {} keeps in memory is not modelled", program.release.version);
        Warning::new(&source.path, source.error_at(GAP, "").line, message)
    });
    let lapses = plan.lines.iter().filter(|line| {
        let has_standby = |component| plan.election(line.cluster, component).replicas > 1;
        match line.op {
            Op::Stop(Component::ApiServer) | Op::Pause(Component::ApiServer) => {
                Component::VERSIONED.into_iter().any(has_standby)
            }
            Op::Pause(component) => has_standby(component),
            _ => false,
        }
    });
    let lapse = "a leader cannot renew its lease after this step, and the loss of a lease is not modelled";
    let all = older.into_iter().chain(lapses.map(|line| plan.warning(line.number, lapse)));
    all.map(|warning| warning.leaving_gap(GAP)).collect()
}
