//! Loads a scenario with the manifests that it names.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::Path,
    sync::Arc,
};

use super::{
    dump, review,
    script::{self, Compiler, Line},
};
use crate::{
    api::Kind,
    controllers::{
        autoscaler::Autoscaler,
        kubelet::{self, Lifecycle},
        policy,
    },
    input::{InputError, Warning},
    judge::rules::UserInvariant,
    manifest::{self, Document},
    scenario::{
        format::{FORMAT, File},
        source::{Files, Source},
    },
};

/// A scenario file, read and checked, before any settings are applied.
#[derive(Clone, Debug)]
pub struct Scenario {
    pub source: Source,
    pub file: File,
    /// The text of every file that it names, so that a witness can carry them.
    pub files: BTreeMap<String, String>,
    pub lifecycle: Lifecycle,
    pub state: Vec<Document>,
    pub lines: Vec<Line>,
    pub rules: Vec<UserInvariant>,
    pub has_policies: bool,
    pub has_topologies: bool,
    /// The kinds in use among those that are [on demand](Kind::is_on_demand).
    pub kinds: BTreeSet<Kind>,
    /// An AdmissionCheck is for the provisioning controller.
    pub has_provisioning: bool,
    pub autoscaler: Option<Autoscaler>,
    /// Those about `state`. Each step has its own.
    pub warnings: Vec<Warning>,
    /// It was saved in a witness, which nobody edits and which must go on opening, so its mistakes are only gaps.
    pub is_in_witness: bool,
    /// What it was before its fields were [edited](Self::edited), if they were.
    pub(super) as_written: Option<Arc<Self>>,
}

impl Scenario {
    pub fn open(path: &Path) -> Result<Arc<Self>, InputError> {
        let source = Source::new(&path.display().to_string(), &manifest::read_file(path)?);
        Self::read(source, &Files::Beside(path.parent().unwrap_or(path).to_owned()))
    }

    pub fn read(source: Source, files: &Files) -> Result<Arc<Self>, InputError> {
        Self::compile(source, files).map(Arc::new)
    }

    pub fn from_witness(source: Source, files: &Files) -> Result<Arc<Self>, InputError> {
        Ok(Arc::new(Self { is_in_witness: true, ..Self::compile(source, files)? }))
    }

    /// A scenario that names no file, and starts from these objects. Nobody typed them, so they have no mistakes.
    /// `later` are the objects that may be submitted to it.
    pub fn of_state(source: Source, mut state: Vec<Document>, later: &[Document]) -> Result<Arc<Self>, InputError> {
        let has_policies = state.iter().any(|document| policy::concerns(&document.object));
        let scenario = Self::compile(source, &Files::Held(BTreeMap::new()))?;
        dump::set_aside(&mut state, &mut Vec::new());
        let kinds = state.iter().chain(later).flat_map(|document| script::on_demand(&document.object)).collect();
        Ok(Arc::new(Self { state, has_policies, kinds, is_in_witness: true, ..scenario }))
    }

    fn compile(source: Source, files: &Files) -> Result<Self, InputError> {
        let file: File = source.parse(FORMAT)?;
        if file.name.trim().is_empty() {
            return Err(source.error_at("name", "the scenario needs a name"));
        }
        let inline = Files::Held(file.files.clone());
        let mut compiler = Compiler::new(&source, if file.files.is_empty() { files } else { &inline });
        compiler.workers = super::workers::names(&file, &source)?;
        let mut state = Vec::new();
        compiler.has_state = !file.state.is_empty();
        for name in &file.state {
            let at = source.text.find(&format!("{name:?}")).unwrap_or_default();
            state.extend(compiler.documents(name, &source.text[at..])?);
        }
        dump::set_aside(&mut state, &mut compiler.warnings);
        dump::review(&state, &mut compiler.warnings);
        let lines = compiler.lines(&file.steps, &source.steps())?;
        let Compiler { read: files, warnings, has_policies, has_topologies, has_provisioning, kinds, .. } = compiler;
        let rules =
            file.invariants.iter().map(|rule| UserInvariant::compile(rule, &source)).collect::<Result<_, _>>()?;
        let time = |text: &Option<String>, default| match text {
            Some(text) => kubelet::span(text).map_err(|message| source.error_at_string(text, message)),
            None => Ok(default),
        };
        let (pods, default) = (&file.pods, Lifecycle::default());
        let lifecycle = Lifecycle {
            startup: time(&pods.startup, default.startup)?,
            runtime: time(&pods.runtime, default.runtime)?,
            termination: time(&pods.termination, default.termination)?,
            placement: pods.placement,
        };
        let autoscaler = match &file.autoscaler {
            Some(it) => {
                time(&Some(it.delay.clone()), None)?.map(|delay| Autoscaler { delay, outcomes: it.outcomes[..].into() })
            }
            None => None,
        };
        // A dump that lacks the configurations would have the controller turn off checks that are really active.
        let has_provisioning = has_provisioning && review::unconfigured_check(&state).is_none();
        Ok(Self {
            source,
            file,
            files,
            lifecycle,
            state,
            lines,
            rules,
            has_policies,
            has_topologies,
            kinds,
            has_provisioning,
            autoscaler,
            warnings,
            is_in_witness: false,
            as_written: None,
        })
    }

    pub fn name(&self) -> &str {
        &self.file.name
    }
}
