//! The `deployment` integration, which is only its webhooks. Each Pod gets a Workload of its own.

use super::{
    super::{Integration, pod::MANAGED},
    webhook::{self, ServingWebhook},
};
use crate::{
    api::{Deployment, SUSPENDING_PARENT},
    apiserver::FieldErrors,
    runtime::{Program, View},
};

impl Integration for Deployment {
    fn install(program: &mut Program) {
        webhook::install::<Self>(program);
    }
}

impl ServingWebhook for Deployment {
    const WEBHOOKS: [&'static str; 2] = ["mdeployment.kb.io", "vdeployment.kb.io"];

    fn ready_replicas(&self) -> i32 {
        self.status.ready_replicas
    }

    /// The queue and the priority class are in the template, so a change of either starts a rollout.
    fn mark_templates(&mut self, _: &View) {
        let own = self.meta.clone();
        let template = &mut self.spec.template.meta;
        template.annotations.insert(SUSPENDING_PARENT, "deployment");
        template.labels.insert(MANAGED, "true");
        webhook::pass_on_labels(&own, &mut template.labels);
    }

    fn validate(&self, _: &View, _: &mut FieldErrors) {}

    fn validate_queued_update(&self, _: &View, _: &Self, _: &mut FieldErrors) {}
}
