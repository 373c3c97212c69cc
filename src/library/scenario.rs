//! A scenario with its settings and extensions.

use std::{
    fmt,
    path::{Path, PathBuf},
    sync::Arc,
};

use super::{Builder, Controller, Error, Invariant, Report, Search, Webhook, report::bad_input};
use crate::{
    explore::{self, Schedule, Witness},
    plan::{Extensions, Plan},
    play::End,
    releases::{Component, Release, Version},
    runtime::Program,
    scenario::{
        Settings,
        source::{Files, Source},
    },
};

/// A cluster, and what users do to it.
#[derive(Clone)]
pub struct Scenario {
    loaded: Arc<crate::plan::Scenario>,
    settings: Settings,
    controllers: Vec<Controller>,
    webhooks: Vec<Webhook>,
    invariants: Vec<Invariant>,
}

/// A caller's text may be a file as it was saved, as with `include_str!`.
fn source(name: &str, text: &str) -> Result<Source, Error> {
    let text = crate::manifest::decode(text.as_bytes());
    Ok(Source::new(name, &text.map_err(|why| bad_input(crate::input::InputError::new(name, None, why)))?))
}

impl Scenario {
    /// Reads a scenario file, and the manifests that it names.
    pub fn open(path: impl AsRef<Path>) -> Result<Self, Error> {
        crate::plan::Scenario::open(path.as_ref()).map(Self::new).map_err(bad_input)
    }

    /// Reads a scenario's text. The files that it names are relative to the current directory.
    pub fn parse(text: &str) -> Result<Self, Error> {
        crate::plan::Scenario::read(source("scenario", text)?, &Files::Beside(PathBuf::new()))
            .map(Self::new)
            .map_err(bad_input)
    }

    /// Starts a scenario in code.
    pub fn builder(name: &str) -> Builder {
        Builder::new(name)
    }

    fn new(loaded: Arc<crate::plan::Scenario>) -> Self {
        let (settings, controllers, webhooks, invariants) = Default::default();
        Self { loaded, settings, controllers, webhooks, invariants }
    }

    /// Changes a release (`kueue=0.8.2`), a gate (`apiserver:JobManagedBy=false`), a behaviour
    /// (`empty-update-churn=on`) or a field (`clusterqueue/*:spec.queueingStrategy=StrictFIFO`).
    pub fn set(mut self, assignment: &str) -> Result<Self, Error> {
        self.settings.assign(assignment).map(|()| self).map_err(Error)
    }

    /// Adds a controller of your own.
    #[must_use]
    pub fn controller(mut self, controller: Controller) -> Self {
        self.controllers.push(controller);
        self
    }

    /// Adds a webhook of your own.
    #[must_use]
    pub fn webhook(mut self, webhook: Webhook) -> Self {
        self.webhooks.push(webhook);
        self
    }

    /// Adds an invariant of your own.
    #[must_use]
    pub fn invariant(mut self, invariant: Invariant) -> Self {
        self.invariants.push(invariant);
        self
    }

    /// Plays the ordinary schedule. A step that cannot be carried out is an error.
    pub fn run(&self) -> Result<Report, Error> {
        let plan = self.plan(&self.settings)?;
        let outcome = explore::play(&plan, None, &mut ());
        if let End::Skipped(error) = outcome.end {
            return Err(bad_input(error));
        }
        Ok(Report::of_run(&plan, outcome, &Schedule::default(), Vec::new()))
    }

    /// Searches the schedules, and shrinks each finding.
    pub fn explore(&self, search: &Search) -> Result<Report, Error> {
        let plan = self.plan(&self.settings)?;
        Ok(Report::of_search(&plan, search.run(&plan).map_err(bad_input)?))
    }

    /// Plays a witness's schedule on this scenario, with this scenario's controllers, webhooks and invariants. What
    /// [`Scenario::set`] changed wins over the witness's settings.
    pub fn replay(&self, witness: &str) -> Result<Report, Error> {
        let witness = Witness::read(&source("witness", witness)?).map_err(bad_input)?;
        let plan = self.plan(&witness.settings.clone().merged(&self.settings))?;
        let replayed = explore::follow(&plan, &witness.schedule(), &mut ());
        let unapplied = replayed.unapplied.iter().map(|at| witness.lapse(*at)).collect();
        Ok(Report::of_run(&plan, replayed.outcome, &replayed.schedule, unapplied))
    }

    fn plan(&self, settings: &Settings) -> Result<Arc<Plan>, Error> {
        let program = (self.controllers.len() + self.webhooks.len() > 0).then(|| {
            let mut program = Program::new(Release::new(Component::Custom, Version::default()), ());
            self.controllers.iter().for_each(|controller| controller.install(&mut program));
            self.webhooks.iter().for_each(|webhook| webhook.install(&mut program));
            Arc::new(program)
        });
        let rules = self.invariants.iter().map(|invariant| invariant.0.clone()).collect();
        Plan::extended(&self.loaded, settings, &Extensions { program, rules }).map_err(bad_input)
    }
}

impl fmt::Debug for Scenario {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_tuple("Scenario").field(&self.loaded.name()).finish()
    }
}
