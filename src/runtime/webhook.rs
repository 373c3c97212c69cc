//! Webhooks and CRD rules, and the chain that calls them.

use std::cell::{Cell, RefCell};

use super::{Site, View, World};
use crate::{
    api::{Kind, Object, OfKind, ResourceQuota, Str, Typed},
    apiserver::{Admission, Attempt, Error, Part, Reason, Review, Stage},
    events::State,
    releases::{Component, Release},
};

/// The API server's plugin for admission policies.
pub type PolicyPlugin = fn(&World, Site, &Attempt) -> Result<(), Error>;

type Admitter = Box<dyn Fn(&View, &mut Review) -> Result<(), Error> + Send + Sync>;

/// A rule of a program that takes part in writes of one kind.
///
/// In the stages `Mutate` and `Validate` it is a webhook: it needs its process, and its error is wrapped in the API
/// server's "denied the request". In the others the API server runs it, so it outlives the process.
pub struct Webhook {
    name: &'static str,
    pub(super) kind: Kind,
    stage: Stage,
    on_create: bool,
    on_update: bool,
    on_status: bool,
    fails_open: bool,
    selects: Option<fn(&View, &Object) -> bool>,
    rule: Admitter,
}

impl Webhook {
    /// Runs on create and update of the main resource, and fails closed.
    pub fn new<T: OfKind>(
        name: &'static str,
        stage: Stage,
        rule: impl Fn(&View, &mut Review<T>) -> Result<(), Error> + Send + Sync + 'static,
    ) -> Self {
        Self::for_kind(name, stage, T::KIND, move |view, review| match T::cast_mut(review.new) {
            Some(new) => rule(view, &mut Review { part: review.part, old: review.old.and_then(T::cast), new }),
            None => Ok(()),
        })
    }

    /// [`Webhook::new`] for a kind known only at run time.
    pub fn for_kind(
        name: &'static str,
        stage: Stage,
        kind: Kind,
        rule: impl Fn(&View, &mut Review) -> Result<(), Error> + Send + Sync + 'static,
    ) -> Self {
        let (on_create, on_update, on_status, fails_open) = (true, true, false, false);
        Self { name, kind, stage, on_create, on_update, on_status, fails_open, selects: None, rule: Box::new(rule) }
    }

    pub fn create_only(self) -> Self {
        Self { on_update: false, ..self }
    }

    /// Also runs for writes of `/status`.
    pub fn with_status(self) -> Self {
        Self { on_status: true, ..self }
    }

    /// `failurePolicy: Ignore`.
    pub fn fail_open(self) -> Self {
        Self { fails_open: true, ..self }
    }

    /// The object and namespace selectors, which the API server applies before any call.
    pub fn selecting(self, selects: fn(&View, &Object) -> bool) -> Self {
        Self { selects: Some(selects), ..self }
    }

    pub(super) fn is_remote(&self) -> bool {
        matches!(self.stage, Stage::Mutate | Stage::Validate)
    }

    pub(super) fn covers(&self, kind: Kind, part: Part, is_create: bool) -> bool {
        self.kind == kind
            && match part {
                Part::Main if is_create => self.on_create,
                Part::Main => self.on_update,
                Part::Status => self.on_status,
                Part::Binding => false,
            }
    }

    fn unreachable(&self, why: &str) -> Result<(), Error> {
        if self.fails_open {
            return Ok(());
        }
        let message =
            format!("Internal error occurred: failed calling webhook {:?}: failed to call webhook: {why}", self.name);
        Err(Error::new(Reason::WebhookDown, message))
    }

    fn denial(&self, error: Error) -> Error {
        let prefix = match error.reason {
            Reason::WebhookDown => format!("Internal error occurred: failed calling webhook {:?}", self.name),
            _ => format!("admission webhook {:?} denied the request", self.name),
        };
        let reason = match error.reason {
            Reason::Local => Reason::Forbidden,
            Reason::WebhookDown => Reason::Internal,
            reason => reason,
        };
        Error { reason, ..error.context(&prefix) }
    }
}

/// The admission chain for one request.
pub struct Chain<'a> {
    pub world: &'a World,
    pub site: Site,
    /// No webhook answers.
    pub is_down: bool,
    pub calls: Cell<u32>,
    /// A webhook of a paused process was called, so the real request would have waited.
    pub stalled: Cell<bool>,
    pub rewrites: RefCell<Vec<(Str, Object, Object)>>,
    pub charged: RefCell<Vec<ResourceQuota>>,
}

impl<'a> Chain<'a> {
    pub fn new(world: &'a World, site: Site, is_down: bool) -> Self {
        let (calls, stalled, rewrites, charged) = Default::default();
        Self { world, site, is_down, calls, stalled, rewrites, charged }
    }

    /// A rule that returns [`Reason::WebhookDown`] has crashed its connection, as a Go panic with no recovery does.
    fn call(&self, webhook: &Webhook, view: &View, state: State, review: &mut Review) -> Result<(), Error> {
        self.calls.set(self.calls.get() + 1);
        if state == State::Paused {
            self.stalled.set(true);
            return webhook.unreachable("context deadline exceeded");
        }
        if state == State::Stopped || self.is_down {
            return webhook.unreachable("connect: connection refused");
        }
        let before = review.new.clone();
        (webhook.rule)(view, review).map_err(|error| webhook.denial(error))?;
        if *review.new != before {
            self.rewrites.borrow_mut().push((webhook.name.into(), before, review.new.clone()));
        }
        Ok(())
    }
}

impl Admission for Chain<'_> {
    fn check_policies(&self, attempt: &Attempt) -> Result<(), Error> {
        let mut plugins = self.world.components(self.site).filter_map(|process| process.program.0.policies);
        plugins.try_for_each(|plugin| plugin(self.world, self.site, attempt))
    }

    fn charge(&self, quota: ResourceQuota) {
        self.charged.borrow_mut().push(quota);
    }

    fn run(&self, stage: Stage, review: &mut Review) -> Result<(), Error> {
        let (kind, part, is_create) = (review.new.kind(), review.part, review.old.is_none());
        let slot = kind.slot();
        for process in self.world.components(self.site) {
            let webhooks = process.program.0.webhooks[slot].iter();
            for webhook in webhooks.filter(|it| it.stage == stage && it.covers(kind, part, is_create)) {
                let process = self.world.webhook_server(process);
                let view = self.world.view_of(process.pid);
                if webhook.selects.is_some_and(|selects| !selects(&view, review.new)) {
                    continue;
                }
                if webhook.is_remote() {
                    self.call(webhook, &view, process.state, review)?;
                } else {
                    (webhook.rule)(&view, review)?;
                }
            }
        }
        Ok(())
    }

    fn api_version(&self, kind: Kind) -> &'static str {
        self.world.api_version_at(self.site, kind)
    }
}

impl World {
    pub fn release_of(&self, site: Site, component: Component) -> Option<&Release> {
        self.leader(site, component).map(|process| &process.program.0.release)
    }

    /// The API version in which a kind is stored. An object of an unmodelled kind carries its own.
    pub fn api_version_at(&self, site: Site, kind: Kind) -> &'static str {
        let mut declared = self.components(site).flat_map(|process| &process.program.0.api_versions);
        declared.find(|(known, _)| *known == kind).map_or(kind.newest_version(), |(_, version)| version)
    }
}
