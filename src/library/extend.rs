//! Users' own controllers, webhooks and invariants.

use std::{pin::Pin, sync::Arc};

use serde_json::Value;

use super::{
    ApiError, Context, Name, Objects, context,
    objects::{json, kind},
};
use crate::{
    api::{Kind, Object, Str, Typed},
    apiserver::{Error, Reason, Review, Stage},
    judge::rules::{RuleMoment, UserInvariant},
    runtime::{self, Local, Next, Program, WatchEvent},
};

type Reconcile = Arc<dyn Fn(Context, Name) -> Pin<Box<dyn Future<Output = Result<(), ApiError>>>> + Send + Sync>;
type Mapper = Arc<dyn Fn(&Value) -> Vec<Name> + Send + Sync>;

/// A controller of your own. It runs in the component `custom`, with an informer cache, a work queue and backoff like
/// the built-in ones, and a search delays, refuses and restarts it in the same ways.
#[derive(Clone)]
pub struct Controller {
    name: Str,
    kind: Kind,
    workers: usize,
    reconcile: Reconcile,
    watches: Vec<(Kind, Mapper)>,
}

impl Controller {
    /// Reconciles each object of a kind whenever it changes.
    pub fn new<F>(name: &str, kind: &str, reconcile: impl Fn(Context, Name) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<(), ApiError>> + 'static,
    {
        let reconcile: Reconcile = Arc::new(move |cx, name| Box::pin(reconcile(cx, name)));
        let controller = Self { name: name.into(), kind: self::kind(kind), workers: 1, reconcile, watches: Vec::new() };
        controller.watches(kind, |object| vec![Name::of(object)])
    }

    /// Also caches another kind, and reconciles what `map` names when one of its objects changes. A kind that is not
    /// watched is read from the API server's store, and so is never stale.
    #[must_use]
    pub fn watches(mut self, kind: &str, map: impl Fn(&Value) -> Vec<Name> + Send + Sync + 'static) -> Self {
        self.watches.push((self::kind(kind), Arc::new(map)));
        self
    }

    /// Also caches another kind, and reconciles the owner when one of its objects changes.
    #[must_use]
    pub fn owns(self, kind: &str) -> Self {
        let own = self.kind.name();
        self.watches(kind, move |object| {
            let owners = object["metadata"]["ownerReferences"].as_array().into_iter().flatten();
            let names = owners.filter(|owner| owner["kind"] == own).filter_map(|owner| owner["name"].as_str());
            names.map(|name| Name::new(own, Name::of(object).namespace(), name)).collect()
        })
    }

    /// How many objects it reconciles at once. The default is one.
    #[must_use]
    pub fn workers(self, workers: usize) -> Self {
        Self { workers, ..self }
    }

    pub(super) fn install(&self, program: &mut Program) {
        let reconcile = self.reconcile.clone();
        let reconcile = move |cx, key| {
            let work = reconcile(Context { cx, key }, Name(key));
            async { work.await.map(|()| Next::Done).map_err(|error| error.0) }
        };
        let mut builder = program.controller(self.name.as_str(), reconcile).workers(self.workers);
        for (kind, map) in self.watches.clone() {
            let handler = move |local: &mut Local, event: WatchEvent<Object>| {
                let versions = event.before().into_iter().chain(event.after());
                versions.flat_map(|version| map(&json(version))).for_each(|name| local.own_queue().add(name.0));
            };
            builder = builder.watch_kind(kind, move |_, event| event.object().kind() == kind, handler);
        }
    }
}

type Admit = Arc<dyn Fn(Option<&Value>, &mut Value) -> Result<(), String> + Send + Sync>;

/// An admission webhook of your own, called on each create and update of one kind. It fails closed unless
/// it is told otherwise.
#[derive(Clone)]
pub struct Webhook {
    name: Str,
    kind: Kind,
    stage: Stage,
    admit: Admit,
    fails_open: bool,
}

impl Webhook {
    /// `validate` gets the stored object, if there is one, and the new one. Its error denies the request.
    pub fn validating(
        name: &str,
        kind: &str,
        validate: impl Fn(Option<&Value>, &Value) -> Result<(), String> + Send + Sync + 'static,
    ) -> Self {
        Self { stage: Stage::Validate, ..Self::mutating(name, kind, move |old, new| validate(old, new)) }
    }

    /// Like [`Webhook::validating`], but it may change the new object. It runs after the built-in webhooks.
    pub fn mutating(
        name: &str,
        kind: &str,
        mutate: impl Fn(Option<&Value>, &mut Value) -> Result<(), String> + Send + Sync + 'static,
    ) -> Self {
        Self {
            name: name.into(),
            kind: self::kind(kind),
            stage: Stage::Mutate,
            admit: Arc::new(mutate),
            fails_open: false,
        }
    }

    /// `failurePolicy: Ignore`: a request goes through unchecked when a fault keeps the webhook from answering.
    #[must_use]
    pub fn fail_open(self) -> Self {
        Self { fails_open: true, ..self }
    }

    pub(super) fn install(&self, program: &mut Program) {
        let admit = self.admit.clone();
        let webhook =
            runtime::Webhook::for_kind(self.name.as_str(), self.stage, self.kind, move |_, review: &mut Review| {
                let sent = json(review.new);
                let mut answer = sent.clone();
                admit(review.old.map(json).as_ref(), &mut answer)
                    .map_err(|message| Error::new(Reason::Forbidden, message))?;
                if answer != sent {
                    let changed = context::decode(answer)?;
                    if changed.kind() != review.new.kind() || review.old.is_some_and(|old| old.key() != changed.key()) {
                        return Err(Error::new(Reason::BadRequest, "a webhook cannot change which object this is"));
                    }
                    *review.new = changed;
                }
                Ok(())
            });
        program.webhook(if self.fails_open { webhook.fail_open() } else { webhook });
    }
}

/// An invariant of your own. The error of its check is the finding's message.
#[derive(Clone)]
pub struct Invariant(pub(super) UserInvariant);

impl Invariant {
    /// Checked after every write.
    pub fn always(name: &str, check: impl Fn(&Objects) -> Result<(), String> + Send + Sync + 'static) -> Self {
        Self(UserInvariant::code(name, RuleMoment::Always, Arc::new(move |cluster| check(&Objects(cluster)))))
    }

    /// Checked whenever no event, request, ready key or retry is outstanding.
    pub fn settled(name: &str, check: impl Fn(&Objects) -> Result<(), String> + Send + Sync + 'static) -> Self {
        Self(UserInvariant::code(name, RuleMoment::Settled, Arc::new(move |cluster| check(&Objects(cluster)))))
    }

    /// Must be true at some moment of a run, or of at least one schedule of a search.
    pub fn reached(name: &str, test: impl Fn(&Objects) -> bool + Send + Sync + 'static) -> Self {
        let check = move |cluster: &_| test(&Objects(cluster)).then_some(()).ok_or_else(String::new);
        Self(UserInvariant::code(name, RuleMoment::Reached, Arc::new(check)))
    }
}
