//! Creating a check's ProvisioningRequest and its PodTemplates.

use serde_json::json;

use super::{
    ProvisioningCheck,
    check_state::apply_checks,
    names::pod_template_name,
    pod_sets::{self, NeededPods},
};
use crate::{
    api::{
        AdmissionCheckState, Key, Kind, Labels, Meta, Object, Other, OwnerReference, PROVISIONING_PARAMETER,
        PodTemplate, PodTemplateReference, ProvisioningRequest, ProvisioningRequestConfigSpec, ProvisioningRequestSpec,
        RequestedPods, Resource, Str, Typed, Workload, wire,
    },
    apiserver::{DeleteOptions, Error, Reason},
    releases::{KueueCore, KueueGate},
    runtime::Ctx,
};

pub async fn sync_owned_provision_request(
    cx: &Ctx,
    workload: &Workload,
    check: &ProvisioningCheck,
) -> Result<(), Error> {
    let state = workload.status.admission_checks.iter().find(|state| state.name == check.name);
    let config = check.config.as_ref().filter(|_| check.is_request_needed);
    let Some((state, config)) = state.filter(|state| state.state != "Ready").zip(config) else { return Ok(()) };
    let is_spent = |request: &ProvisioningRequest| {
        let conditions = &request.status.conditions;
        conditions.is_true("Failed") || conditions.is_true("BookingExpired") && !workload.is_admitted()
    };
    let maker = RequestMaker { cx, workload, state, config: &config.spec };
    let earlier_attempts = match &check.request {
        Some(request) if is_spent(request) && state.state == "Pending" => request.attempt(),
        Some(request) => return maker.sync_provision_requests_pod_templates(request).await,
        None => state.retry_count.filter(|_| cx.has(KueueCore::FinishedRequestsDeleted)),
    };
    let request = maker.create_request(check.names.name(earlier_attempts.unwrap_or(0).saturating_add(1))).await?;
    maker.sync_provision_requests_pod_templates(&request).await
}

struct RequestMaker<'a> {
    cx: &'a Ctx,
    workload: &'a Workload,
    state: &'a AdmissionCheckState,
    config: &'a ProvisioningRequestConfigSpec,
}

impl RequestMaker<'_> {
    /// The metadata of something that the Workload owns.
    fn meta(&self, name: Str) -> Meta {
        let api_version = self.cx.release().served_versions(Kind::Workload).first().copied().unwrap_or_default();
        Meta {
            name,
            namespace: self.workload.meta.namespace,
            labels: Labels::from_iter([("kueue.x-k8s.io/managed".into(), "true".into())]),
            owner_references: vec![self.workload.controller_reference(api_version)].into(),
            ..Meta::default()
        }
    }

    async fn create_request(&self, name: Str) -> Result<ProvisioningRequest, Error> {
        let (cx, config) = (self.cx, self.config);
        let mut spec = ProvisioningRequestSpec {
            provisioning_class_name: config.provisioning_class_name,
            parameters: config.parameters.clone(),
            ..ProvisioningRequestSpec::default()
        };
        for (key, value) in self.workload.meta.annotations.iter() {
            key.strip_prefix(PROVISIONING_PARAMETER).into_iter().for_each(|name| spec.parameters.insert(name, *value));
        }
        let required = pod_sets::required(self.workload, config, cx.release());
        for needed in pod_sets::merge_pod_sets(required, &config.pod_set_merge_policy) {
            let pod_template_ref =
                PodTemplateReference { name: pod_template_name(name, needed.pod_set.name), ..Default::default() };
            let pods = RequestedPods { pod_template_ref, count: needed.count, ..RequestedPods::default() };
            let key = pods.template_key(self.workload.meta.namespace);
            if let Err(error) = self.ensure_pod_template(key, &needed).await {
                return Err(self.handle_error(key, error).await);
            }
            spec.pod_sets.push(pods);
        }
        let request: ProvisioningRequest =
            Resource { meta: self.meta(name), spec: spec.into(), status: Default::default() }.into();
        match cx.create(&request).await {
            Ok(stored) => {
                let message = format_args!("Created ProvisioningRequest: {:?}", name.as_str());
                cx.event(self.workload.key(), "ProvisioningRequestCreated", message);
                Ok(stored)
            }
            Err(error) => Err(self.handle_error(request.key(), error).await),
        }
    }

    /// The Workload owns a new template, so that it is collected even if its request is never made.
    async fn ensure_pod_template(&self, key: Key, needed: &NeededPods<'_>) -> Result<(), Error> {
        let (cx, found) = (self.cx, self.cx.find(key));
        if found.is_some() && !cx.has(KueueGate::EnforceProvisioningPodTemplateContents) {
            return Ok(());
        }
        let wanted = cx.read(|view| needed.build_pod_template(view))?;
        match found {
            Some(found) if is_equivalent(&found, &wanted) => return Ok(()),
            Some(_) => cx.delete(key, DeleteOptions::default()).await.or_else(Error::ignore_not_found)?,
            None => {}
        }
        cx.create(&Other::core(key.kind.name(), self.meta(key.name), [("template", json!(wanted))])).await.map(drop)
    }

    /// Shows in the check's message why an object could not be created. Returns the error, for a retry.
    async fn handle_error(&self, object: Key, error: Error) -> Error {
        let cx = self.cx;
        if cx.has(KueueCore::CreateErrorCleared) && error.reason == Reason::AlreadyExists && cx.find(object).is_none() {
            return error;
        }
        let message = format!("Error creating {} {:?}: {}", object.kind.name(), object.name.as_str(), error.message);
        cx.event(self.workload.key(), "FailedCreate", &message);
        let state = AdmissionCheckState {
            message: message.into(),
            last_transition_time: cx.now().stamp(),
            ..self.state.clone()
        };
        // The reconcile fails whether or not this write does.
        _ = apply_checks(cx, self.workload, vec![state], None).await;
        error
    }

    /// Hands each template over from the Workload to the request.
    async fn sync_provision_requests_pod_templates(&self, request: &ProvisioningRequest) -> Result<(), Error> {
        let is_workload = |owner: &OwnerReference| owner.controller && owner.uid == self.workload.meta.uid;
        for pods in &request.spec.pod_sets {
            let Some(mut template) = self.cx.find(pods.template_key(request.meta.namespace)) else { continue };
            let (key, heir) = (template.key(), request.controller_reference(request.kind().newest_version()));
            match template.meta().controller() {
                Some(owner) if owner.uid == heir.uid => continue,
                // A reference to a predecessor of the same name is replaced.
                Some(owner) if !is_workload(owner) && (owner.kind, owner.name) != (heir.kind, heir.name) => {
                    let (path, kind, name) = (key.path(), owner.kind, owner.name);
                    let message = format!("Object {path} is already owned by another {kind} controller {name}");
                    return Err(Error::local(message));
                }
                _ => {}
            }
            let owners = &mut template.meta_mut().owner_references;
            owners.retain(|owner| !owner.controller);
            owners.push(heir);
            self.cx.update(&template).await?;
        }
        Ok(())
    }
}

fn is_equivalent(stored: &Object, wanted: &PodTemplate) -> bool {
    let template = stored.to::<Other>().and_then(|it| it.spec.fields.get("template")).cloned().unwrap_or_default();
    wire::decode_at::<PodTemplate>("template", template).is_ok_and(|stored| {
        let (a, b) = (&stored.spec, &wanted.spec);
        (&a.containers, &a.init_containers) == (&b.containers, &b.init_containers)
            && (&a.tolerations, &a.node_selector) == (&b.tolerations, &b.node_selector)
    })
}
