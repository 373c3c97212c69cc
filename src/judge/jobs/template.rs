//! `template-follows-admission`: Pods get the user's template plus this admission's additions, and no other's.

use super::{
    family::{self, Family},
    running,
};
use crate::{
    api::{
        Job, Labels, List, Lookup, Object, Pod, PodSet, PodTemplate, ResourceFlavor, Shared, Str, Toleration, Typed,
        Workload,
    },
    apiserver::Read,
    events::Exchange,
    judge::{context::CheckContext, finding::TEMPLATE_FOLLOWS_ADMISSION},
    releases::Component,
};

/// What the user asked for in each unfinished job, by UID. Once Kueue has edited a job, nothing stored is sure to
/// show it.
#[derive(Clone, Default, Hash)]
pub struct Requested(Lookup<Str, UserTemplates>);

#[derive(Clone, Hash)]
struct UserTemplates {
    templates: List<PodTemplate>,
    /// How many Pods a Job runs at once. Partial admission lowers it.
    count: Option<i32>,
}

impl Requested {
    pub fn enter(this: &mut Shared<Self>, exchange: &Exchange) {
        let Some(job) = exchange.after.as_ref().or(exchange.before.as_ref()) else { return };
        let (uid, is_edit) = (job.meta().uid, exchange.is_by(Component::User));
        match (&exchange.before, &exchange.after) {
            (None, _) if family::is_suspended(job) && job.meta().controller().is_none() => {
                this.0.insert(uid, UserTemplates::of(job));
            }
            _ if !this.0.contains(&uid) => {}
            (Some(old), Some(new)) if is_edit && !old.same_spec(new) => this.edit(old, new),
            (_, new) if new.as_ref().is_none_or(Object::has_ended) => this.forget(uid),
            _ => {}
        }
    }

    pub fn forget(&mut self, uid: Str) {
        self.0.remove(&uid);
    }

    fn edit(&mut self, old: &Object, new: &Object) {
        let (uid, before, after) = (new.meta().uid, UserTemplates::of(old), UserTemplates::of(new));
        let Some(request) = self.0.get_mut(&uid) else { return };
        if before.count != after.count {
            request.count = after.count;
        }
        if before.templates == request.templates {
            request.templates = after.templates;
        } else if before.templates != after.templates {
            // The user's edit is mixed with Kueue's additions.
            self.forget(uid);
        }
    }
}

impl UserTemplates {
    fn of(job: &Object) -> Self {
        let count = job.to::<Job>().map(|job| job.spec.pod_count());
        Self { templates: family::templates(job).into_iter().cloned().collect(), count }
    }
}

/// Judges a managed job at rest.
pub fn check_job(cx: &CheckContext, family: &Family) {
    let Some(request) = cx.past.requested.0.get(&family.job.meta().uid) else { return };
    let mut workloads = family.unfinished_workloads();
    let (Some(workload), None) = (workloads.next(), workloads.next()) else { return };
    if family::is_prebuilt(family.job.meta()) || family::is_elastic(family.job.meta()) {
        return;
    }
    if running::may_run(workload) {
        check_pods(cx, family, workload, request);
    } else if family::is_suspended(family.job) && !workload.is_reserved() && !family::reports_active(family.job) {
        check_waiting(cx, family, workload, request);
    }
}

fn check_waiting(cx: &CheckContext, family: &Family, workload: &Workload, request: &UserTemplates) {
    let (key, own) = (family.key(), family::templates(family.job));
    let count = family.job.to::<Job>().map(|job| job.spec.pod_count());
    let in_job = request.templates.iter().zip(&own).find_map(|(asked, own)| {
        let meta = [
            ("labels", &asked.meta.labels, &own.meta.labels),
            ("annotations", &asked.meta.annotations, &own.meta.annotations),
        ];
        let differs = meta.into_iter().find(|(_, asked, own)| asked != own);
        difference(asked, own).or(differs.map(|(field, asked, own)| (field, json(asked), json(own))))
    });
    let in_job =
        in_job.or_else(|| (count != request.count).then(|| ("parallelism", json(&request.count), json(&count))));
    let in_workload = || {
        let sets = &workload.spec.pod_sets;
        let count = count.zip(sets.first().map(|set| set.count));
        let wrong_count =
            count.filter(|(asked, own)| asked != own).map(|(asked, own)| ("count", json(&asked), json(&own)));
        request.templates.iter().zip(sets).find_map(|(asked, set)| difference(asked, &set.template)).or(wrong_count)
    };
    let found = in_job.map(|it| (key, "job", it)).or_else(|| in_workload().map(|it| (workload.key(), "Workload", it)));
    if let Some((holder, place, (field, asked, own))) = found {
        let message = format!(
            "{key} has waited without an admission since {}, and {holder} has {field} {own} where the user set {asked}.",
            cx.since(workload, "QuotaReserved")
        );
        cx.owed(
            Component::Kueue,
            TEMPLATE_FOLLOWS_ADMISSION,
            &format!("waiting {place} has other {field}"),
            key,
            message,
        );
    }
}

fn json(value: &impl serde::Serialize) -> String {
    serde_json::to_string(value).unwrap_or_default()
}

/// The first scheduling field in which a template is not what was asked for, with both values.
fn difference(asked: &PodTemplate, own: &PodTemplate) -> Option<(&'static str, String, String)> {
    let (asked, own) = (&asked.spec, &own.spec);
    if asked.node_selector != own.node_selector {
        Some(("nodeSelector", json(&asked.node_selector), json(&own.node_selector)))
    } else if asked.tolerations != own.tolerations {
        Some(("tolerations", json(&asked.tolerations), json(&own.tolerations)))
    } else if asked.scheduling_gates != own.scheduling_gates {
        Some(("schedulingGates", json(&asked.scheduling_gates), json(&own.scheduling_gates)))
    } else {
        None
    }
}

/// What every Pod of one pod set must have under an admission.
struct ExpectedPod {
    node_selector: Labels,
    tolerations: Vec<Toleration>,
    labels: Labels,
    annotations: Labels,
}

impl ExpectedPod {
    /// `None` if a flavor has changed since it was made, because what it added at the time is then unknown.
    fn of(
        cx: &CheckContext,
        workload: &Workload,
        set: &PodSet,
        asked: &PodTemplate,
        started: &PodTemplate,
    ) -> Option<Self> {
        let admitted = workload.status.conditions.find("QuotaReserved")?.last_transition_time;
        let assignment =
            workload.status.admission.as_ref()?.pod_set_assignments.iter().find(|it| it.name == set.name)?;
        let (mut node_selector, mut tolerations) = (asked.spec.node_selector.clone(), asked.spec.tolerations.to_vec());
        for (_, name) in assignment.flavors.iter() {
            let is_as_made = |it: &&ResourceFlavor| it.meta.generation == 1 && it.meta.creation_timestamp <= admitted;
            let flavor = cx.store.named(*name).filter(is_as_made)?;
            node_selector.merge(&flavor.spec.node_labels);
            tolerations.extend(flavor.spec.tolerations.iter().cloned());
        }
        let updates = workload.status.admission_checks.iter().flat_map(|check| &check.pod_set_updates);
        for update in updates.filter(|update| update.name == set.name) {
            node_selector.merge(&update.node_selector);
            tolerations.extend(update.tolerations.iter().cloned());
        }
        let (mut labels, mut annotations) = (asked.meta.labels.clone(), asked.meta.annotations.clone());
        labels.merge(&started.meta.labels);
        annotations.merge(&started.meta.annotations);
        Some(Self { node_selector, tolerations, labels, annotations })
    }

    /// Admission plugins and operators add entries of their own, so only those of another flavor count as surplus.
    fn fault(&self, cx: &CheckContext, pod: &Pod) -> Option<(&'static str, String)> {
        let (selector, tolerations) = (&pod.spec.node_selector, &pod.spec.tolerations);
        let flavors = || cx.store.list::<ResourceFlavor>().map(|flavor| &flavor.spec);
        let lacks = |wanted: &Labels, own: &Labels, is_exact: bool| {
            let differs = |(key, value): &(Str, &Str)| {
                own.get(key).is_none_or(|own| own != *value && (is_exact || key.starts_with("kueue.x-k8s.io/")))
            };
            wanted.iter().find(differs).map(|(key, value)| format!("{key}={value}"))
        };
        let is_surplus = |(key, value): &(Str, &Str)| {
            !self.node_selector.contains(key) && flavors().any(|flavor| flavor.node_labels.get(key) == Some(value))
        };
        let is_left_over =
            |it: &&Toleration| !self.tolerations.contains(it) && flavors().any(|by| by.tolerations.contains(it));
        let is_missing =
            |wanted: &&Toleration| !tolerations.iter().any(|own| own.key == wanted.key && own.value == wanted.value);
        None.or_else(|| Some(("lacks the nodeSelector", lacks(&self.node_selector, selector, true)?)))
            .or_else(|| {
                Some((
                    "has another flavor's nodeSelector",
                    selector.iter().find(is_surplus).map(|(key, value)| format!("{key}={value}"))?,
                ))
            })
            .or_else(|| Some(("lacks the toleration", json(self.tolerations.iter().find(is_missing)?))))
            .or_else(|| Some(("has another flavor's toleration", json(tolerations.iter().find(is_left_over)?))))
            .or_else(|| Some(("lacks the label", lacks(&self.labels, &pod.meta.labels, false)?)))
            .or_else(|| Some(("lacks the annotation", lacks(&self.annotations, &pod.meta.annotations, false)?)))
    }
}

fn check_pods(cx: &CheckContext, family: &Family, workload: &Workload, request: &UserTemplates) {
    let admitted = workload.status.conditions.find("Admitted").map(|it| it.last_transition_time);
    let sets = workload.spec.pod_sets.iter().zip(&request.templates).zip(family::templates(family.job));
    for (position, ((set, asked), started)) in sets.enumerate() {
        let is_new = |pod: &Pod| pod.is_active() && Some(pod.meta.creation_timestamp) >= admitted;
        let mut pods = family.pods.iter().filter(|(at, pod)| *at == position && is_new(pod)).peekable();
        let Some(expected) = pods.peek().and_then(|_| ExpectedPod::of(cx, workload, set, asked, started)) else {
            continue;
        };
        if let Some((pod, (fault, entry))) = pods.find_map(|(_, pod)| Some((pod, expected.fault(cx, pod)?))) {
            let message = format!(
                "{} of {}, created at {} under the admission of {}, {fault} {entry}.",
                pod.key(),
                family.key(),
                cx.at(pod.meta.creation_timestamp),
                workload.key(),
            );
            return cx.flag(TEMPLATE_FOLLOWS_ADMISSION, &format!("a Pod {fault}"), family.key(), message);
        }
    }
}
