//! Reads dumps into a plan for the model, without their secrets and with a record of what had to be assumed.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use itertools::Itertools;
use rustc_hash::FxHashSet;

use super::{configuration, omissions::Contents};
use crate::{
    api::{JOB_UID, Key, Kind, Object, Str, Typed, Workload},
    controllers::kubelet::RUNTIME,
    input::{InputError, Warning, refuse_mistakes},
    manifest::{self, Document},
    plan::{Plan, Scenario, dump, script, starter::Stack},
    redact::{self, Redactor},
    releases::Component,
    scenario::{
        Settings,
        source::{Named, Source},
    },
};

pub struct Dump {
    pub plan: Arc<Plan>,
    /// The kinds that the files have.
    pub kinds: BTreeSet<Kind>,
    pub lacks_workloads: bool,
    /// What `--submit` gave.
    pub submitted: Vec<Document>,
    /// The job of each Workload that has to speak for it, since it is of another kind or is not in the files.
    pub owners: BTreeMap<Key, Key>,
    /// What was taken for granted, where the files do not say.
    pub assumptions: Vec<String>,
    /// What the cluster has and the model leaves out.
    pub gaps: Vec<String>,
    pub redactor: Redactor,
}

fn read(files: &[Named], warnings: &mut Vec<Warning>) -> Result<Vec<Document>, InputError> {
    files.iter().map(|file| manifest::read(&file.text, &file.path, 1, warnings)).flatten_ok().collect()
}

fn contents<'a>(documents: &'a [Document], kinds: &'a BTreeSet<Kind>) -> Contents<'a> {
    let objects = documents.iter().map(|it| &it.object).collect();
    Contents { objects, kinds, now: dump::start_time(documents).stamp() }
}

impl Dump {
    /// `files` is not empty. Of an object that is in several, the latest version counts.
    pub fn read(files: &[Named], new: &[Named], settings: &Settings, is_anonymous: bool) -> Result<Self, InputError> {
        let (mut warnings, mut redactor) = (Vec::new(), Redactor::new(is_anonymous));
        let mut submitted = manifest::resubmit(read(new, &mut warnings)?, &mut warnings);
        refuse_mistakes(&warnings, &[])?;
        let mut state = read(files, &mut warnings)?;
        state.sort_by_key(|it| (it.object.key(), Reverse(it.object.meta().resource_version)));
        state.dedup_by_key(|it| it.object.key());
        let kinds = BTreeSet::from_iter(state.iter().map(|it| it.object.kind()));
        if kinds.iter().all(|kind| matches!(kind, Kind::Other(_)) || kind.is_on_demand()) {
            return Err(InputError::new(&files[0].path, None, "there is no job, Pod, Workload or queue in it"));
        }
        review(&mut state, &mut warnings);

        // Kueue's messages are read while they still have their own words.
        let (mut stack, mut assumptions) = stack(&state, &submitted, &kinds, settings, &mut warnings);
        let (implied, lacks_workloads) =
            (contents(&state, &kinds).implied(), contents(&state, &kinds).lacks_workloads());
        let made_up = implied.iter().map(Typed::kind).unique().map(Kind::plural).join(", ");
        assumptions.extend((!implied.is_empty()).then(|| {
            format!("Some {made_up} are not in the dump, though its objects show that they exist. Plain ones stand in for them.")
        }));
        let has_plain_flavors = implied.iter().any(|it| it.kind() == Kind::ResourceFlavor);
        add(&mut state, implied);
        let count = state.len();
        state.append(&mut submitted);
        redactor.dump(&mut state)?;
        stack.configuration.iter_mut().for_each(|it| redactor.configuration(it));
        let submitted = state.split_off(count);

        let holders = if lacks_workloads { Vec::new() } else { contents(&state, &kinds).unseen_holders() };
        assumptions.extend((!holders.is_empty()).then(|| {
            "ClusterQueues count Workloads of other namespaces than those in the dump. Stand-ins named not-in-the-dump hold \
             their quota, and cannot be preempted."
                .to_owned()
        }));
        let lacking = [(has_plain_flavors, "ResourceFlavors"), (lacks_workloads && !submitted.is_empty(), "Workloads")];
        let lacking = lacking.into_iter().filter(|it| it.0).map(|(_, kind)| format!("the dump has no {kind}"));
        let unseen = (!holders.is_empty()).then(|| "some Workloads that hold quota are not in the dump".to_owned());
        add(&mut state, holders);
        let owners = detach(&mut state, &kinds);
        let plan = Plan::new(
            &Scenario::of_state(Source::new(&files[0].path, &stack.scenario("dump")), state, &submitted)?,
            settings,
        )?;

        let gaps =
            warnings.iter().chain(&plan.warnings).filter(|it| it.weight.name().is_some_and(|it| it != "Configuration"));
        let gaps = gaps.map(|it| if is_anonymous { redactor.message(&it.message) } else { it.to_string() });
        let gaps = lacking.chain(unseen).chain(gaps).unique().collect();
        Ok(Self { plan, kinds, lacks_workloads, submitted, owners, assumptions, gaps, redactor })
    }
}

/// A cluster has accepted these objects, so what the model cannot take is a gap and no error.
fn review(state: &mut Vec<Document>, warnings: &mut Vec<Warning>) {
    let gap = |it: &Document, why: &str| {
        Warning::new(&it.file, Some(it.line), format!("{} {why}", it.object.key())).leaving_gap(it.object.kind().name())
    };
    let unread = state.extract_if(.., |it| script::check(it).is_err());
    warnings.extend(unread.map(|it| gap(&it, "is left out, since the model cannot read it")));
    let written = state
        .iter()
        .filter(|it| !it.object.kind().is_serving() || it.object.meta().labels.contains(crate::api::QUEUE_NAME))
        .find(|it| !redact::is_exported(it) && (it.object.kind().is_work() || it.object.kind().is_custom()));
    warnings.extend(
        written.map(|it| gap(it, "has no UID, so it is not from a cluster and gets no defaults; try --submit")),
    );
}

/// The releases and the configuration, and what of them is assumed.
fn stack(
    state: &[Document],
    submitted: &[Document],
    kinds: &BTreeSet<Kind>,
    settings: &Settings,
    warnings: &mut Vec<Warning>,
) -> (Stack, Vec<String>) {
    let own = state.iter().find_map(|it| manifest::kueue_configuration(&it.object));
    let mut stack = Stack::of_objects(&Vec::from_iter(state.iter().chain(submitted)), own.clone());
    let mut assumptions = Vec::from_iter(stack.assumption(settings));
    if own.is_none() && stack.has(Component::Kueue) {
        let contents = contents(state, kinds);
        json_patch::merge(stack.configuration.get_or_insert_default(), &configuration::inferred(&contents));
        let advice = "add the ConfigMap kueue-manager-config to the dump";
        assumptions
            .push(format!("Kueue has its default Configuration, but for what its objects show. To be sure, {advice}."));
        warnings.extend(configuration::shows_transformation(&contents).then(|| {
            let message = format!("Kueue charges resources that no container asks for; {advice}");
            Warning::new(&state[0].file, None, message).leaving_gap("transformations")
        }));
    }
    (stack, assumptions)
}

fn add(state: &mut Vec<Document>, objects: Vec<Object>) {
    let file = state[0].file.clone();
    let document = |object: Object| Document {
        api_version: object.kind().newest_version().into(),
        object,
        file: file.clone(),
        line: 1,
    };
    state.extend(objects.into_iter().map(document));
}

/// Makes bare Workloads of those whose jobs the model cannot run, so that its runner gives up their quota when they are
/// evicted. The children of such jobs are left out, since they would seem to have no Workload.
fn detach(state: &mut Vec<Document>, kinds: &BTreeSet<Kind>) -> BTreeMap<Key, Key> {
    let (mut owners, mut gone) = (BTreeMap::new(), FxHashSet::<Str>::default());
    let uids = FxHashSet::from_iter(state.iter().map(|it| it.object.meta().uid));
    for workload in state.iter_mut().filter_map(|it| Workload::cast_mut(&mut it.object)) {
        let (key, references) = (workload.key(), workload.meta.owner_references.clone());
        let is_run = references.iter().any(|it| {
            let kind = it.key(key.namespace).kind;
            kind.is_work() && (uids.contains(&it.uid) || kinds.contains(&kind) && workload.meta.is_deleting())
        });
        if !is_run {
            owners.extend(references.first().map(|owner| (key, owner.key(key.namespace))));
            gone.extend(references.iter().map(|owner| owner.uid));
            workload.meta.owner_references.clear();
            // By this label Kueue would take it for an orphan, and finish it.
            workload.meta.labels.remove(JOB_UID);
            workload.meta.annotations.insert(RUNTIME, "never");
        }
    }
    loop {
        let is_child = |it: &mut Document| it.object.meta().controller().is_some_and(|owner| gone.contains(&owner.uid));
        gone = state.extract_if(.., is_child).map(|it| it.object.meta().uid).collect();
        if gone.is_empty() {
            return owners;
        }
    }
}
