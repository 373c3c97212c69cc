//! The steps that send requests.

use std::{collections::VecDeque, sync::Arc, time::Duration};

use serde_json::Value;

use super::{
    Backend, Response,
    user::{PATIENCE, StepProgress, User},
};
use crate::{
    api::{Object, Phase, Pod, Typed, wire},
    apiserver::{Body, Edit, Error, Lock, Part, Read, Reason, Request},
    controllers::kubelet,
    events::{Actor, Cluster, Fault},
    input::InputError,
    manifest::Document,
    plan::script::{Ask, Handling},
    releases::Component,
    runtime::{Stalled, WEBHOOK_TIMEOUT},
    scenario::format::Exit,
};

impl Ask {
    fn documents(&self) -> &[Document] {
        match self {
            Self::Create(documents) | Self::Apply(documents, _) => documents,
            _ => &[],
        }
    }

    /// The next requests of the step, unless it lacks its target.
    fn requests(&self, sent: usize, cluster: &Cluster) -> Option<VecDeque<Request>> {
        let store = &cluster.store;
        let request = match self {
            Self::Create(documents) => Request::create(documents[sent].object.clone()),
            Self::Apply(documents, earlier) => apply(&documents[sent].object, earlier.get(&sent), cluster),
            Self::Change(target, part, body) => {
                let key = target.find(store)?.key();
                Request { key, part: *part, body: body.clone() }
            }
            Self::FinishPods(owner, count, exit) => {
                let pods = owner.running_pods(store);
                return Some(pods.get(..*count as usize)?.iter().map(|pod| finish(pod, *exit, cluster)).collect());
            }
        };
        Some([request].into())
    }

    fn lack(&self, cluster: &Cluster) -> String {
        let store = &cluster.store;
        match self {
            Self::FinishPods(owner, count, _) if owner.find(store).is_some() => {
                format!("{owner} has {} running Pods, not {count}", owner.running_pods(store).len())
            }
            Self::FinishPods(target, ..) | Self::Change(target, ..) => target.missing(store),
            Self::Create(_) | Self::Apply(..) => unreachable!("a manifest needs nothing to exist"),
        }
    }
}

/// As `kubectl apply`: a create, or a patch that also removes what the previous manifest had and this one lacks.
fn apply(object: &Object, earlier: Option<&Object>, cluster: &Cluster) -> Request {
    if cluster.store.find(object.key()).is_none() {
        return Request::create(object.clone());
    }
    let declared = |object: &Object| {
        let mut value = wire::encode(object, cluster.api_version(object.kind()));
        for owned in ["uid", "resourceVersion", "generation", "creationTimestamp"] {
            value["metadata"].as_object_mut().and_then(|meta| meta.remove(owned));
        }
        value.as_object_mut().and_then(|fields| fields.remove("status"));
        value
    };
    let mut patch = declared(object);
    earlier.into_iter().for_each(|earlier| remove_dropped(&declared(earlier), &mut patch));
    Request { key: object.key(), part: Part::Main, body: Body::MergePatch(Arc::new(patch)) }
}

fn remove_dropped(earlier: &Value, patch: &mut Value) {
    if let (Value::Object(earlier), Value::Object(patch)) = (earlier, patch) {
        earlier.iter().for_each(|(name, value)| remove_dropped(value, patch.entry(name).or_insert(Value::Null)));
    }
}

/// A Pod that has ended by itself in the meantime keeps its result.
fn finish(pod: &Pod, exit: Exit, cluster: &Cluster) -> Request {
    let (phase, code) = if exit == Exit::Failed { (Phase::Failed, 1) } else { (Phase::Succeeded, 0) };
    let now = cluster.now().stamp();
    let apply = Arc::new(move |object: &mut Object| {
        if let Some(pod) = Pod::cast_mut(object).filter(|pod| !pod.is_terminal()) {
            kubelet::set_phase(pod, phase, code, now);
        }
    });
    let edit = Edit { basis: pod.clone().into(), lock: Lock::Uid, apply };
    Request { key: pod.key(), part: Part::Status, body: Body::Edit(edit) }
}

impl<Lane: Copy + Eq> User<Lane> {
    pub(super) fn ask(
        &mut self,
        backend: &mut impl Backend<Lane = Lane>,
        cluster: &Cluster,
        line: usize,
        ask: &Ask,
        handling: &Handling,
        fault: Option<Fault>,
    ) -> Result<(), InputError> {
        let StepProgress::Sending { requests, stalled } = &mut self.stage else {
            return self.begin(backend, cluster, line, ask, handling);
        };
        let Some(request) = requests.front().cloned() else {
            return self.respond(backend, cluster, line, ask, handling, Ok(200));
        };
        let code = if request.verb() == "create" { 201 } else { 200 };
        let is_kubelet = matches!(ask, Ask::FinishPods(..));
        let actor = if is_kubelet { Actor { component: Component::Kubelet, controller: "pods" } } else { Actor::USER };
        let round_trip = backend.timing().reply + backend.latency(cluster.name, &request);
        match backend.send(cluster.name, actor, request, fault, *stalled) {
            Err(Stalled) => {
                *stalled = true;
                self.pause(backend, WEBHOOK_TIMEOUT);
            }
            Ok(Err(error)) if fault.is_some() && matches!(error.reason, Reason::Injected | Reason::WebhookDown) => {
                self.pause(backend, round_trip);
            }
            Ok(Ok(_)) if requests.len() > 1 => {
                requests.pop_front();
                self.pause(backend, round_trip);
            }
            Ok(Ok(_)) if self.sent + 1 < ask.documents().len() => {
                (self.sent, self.stage) = (self.sent + 1, StepProgress::Ready);
                self.pause(backend, backend.timing().reply);
            }
            Ok(result) => return self.respond(backend, cluster, line, ask, handling, result.map(|_| code)),
        }
        Ok(())
    }

    fn begin(
        &mut self,
        backend: &mut impl Backend<Lane = Lane>,
        cluster: &Cluster,
        line: usize,
        ask: &Ask,
        handling: &Handling,
    ) -> Result<(), InputError> {
        // A step that is ready for a refusal may be asking for a 404, so it waits only for what is under way.
        let may_miss =
            (handling.label.is_some() || handling.refusal.is_some()) && (!self.is_patient || backend.is_settled());
        let as_written = match ask {
            Ask::Change(target, part, body) if may_miss => {
                target.plain_key().map(|key| Request { key, part: *part, body: body.clone() })
            }
            _ => None,
        };
        let requests = match (ask.requests(self.sent, cluster), as_written) {
            (Some(requests), _) => requests,
            (None, Some(request)) => [request].into(),
            (None, None) if self.wait(backend) => return Ok(()),
            (None, None) => return Err(self.plan.error(line, format!("after {PATIENCE:?}, {}", ask.lack(cluster)))),
        };
        self.pause(backend, requests.front().map_or(Duration::ZERO, |request| backend.latency(cluster.name, request)));
        self.stage = StepProgress::Sending { requests, stalled: false };
        Ok(())
    }

    fn respond(
        &mut self,
        backend: &mut impl Backend<Lane = Lane>,
        cluster: &Cluster,
        line: usize,
        ask: &Ask,
        handling: &Handling,
        result: Result<u16, Error>,
    ) -> Result<(), InputError> {
        match (&result, &handling.refusal) {
            (Err(error), Some(text)) if error.message.contains(text) => {}
            (Err(error), Some(text)) => {
                self.fail(cluster, line, format!("the refusal should say {text:?}, but says: {error}"))
            }
            (Ok(_), Some(text)) => {
                self.fail(cluster, line, format!("the request should be refused with {text:?}, but was accepted"))
            }
            (Err(error), None) if handling.label.is_none() => {
                let message =
                    format!("the request was refused with {} (to go on, put the step in Try): {error}", error.code());
                return Err(match ask.documents().get(self.sent) {
                    Some(document) => InputError::new(&document.file, Some(document.line), message),
                    None => self.plan.error(line, message),
                });
            }
            _ => {}
        }
        if let Some(label) = &handling.label {
            let response = match result {
                Ok(code) => Response { code, message: String::new() },
                Err(error) => Response { code: error.code(), message: error.to_string() },
            };
            self.responses.push((label.clone(), response));
        }
        self.next(backend, backend.timing().reply);
        Ok(())
    }
}
