//! Applies `--set`, `--vary` and a scenario's own `set` to its objects, configurations and loads.

use std::{collections::BTreeMap, sync::Arc};

use itertools::Itertools;
use serde_json::Value;

use super::{
    Scenario,
    script::{self, Ask, Line, Op},
};
use crate::{
    api::{Typed, wire},
    controllers,
    input::{InputError, Warning, suggestion},
    manifest::{self, Document, FieldEdit},
    releases::{Component, Release},
    scenario::{
        Settings,
        edit::{self, ObjectPattern, Place},
        format::Member,
    },
};

impl Scenario {
    /// The scenario as if its files had been edited. The narrowest edits apply last, so that one of a single object
    /// wins over one with a `*`, and one of a field over one of the mapping around it.
    pub fn edited(self: &Arc<Self>, settings: &Settings) -> Result<Arc<Self>, InputError> {
        let written = self.as_written.as_ref().unwrap_or(self);
        let edits = BTreeMap::from_iter(written.file.set.clone().into_iter().chain(settings.fields.clone()));
        if edits.is_empty() {
            return Ok(written.clone());
        }
        let mut scenario = Self { as_written: Some(written.clone()), ..Self::clone(written) };
        for (name, value) in edits.iter().sorted_by_key(|(name, _)| name.parse().ok().map(|it: Place| it.specificity()))
        {
            let refuse = |why| written.source.error_at_string(name, format!("{name}={value}: {why}"));
            scenario.edit(name, value, settings).map_err(refuse)?;
        }
        scenario.file.set = edits;
        Ok(Arc::new(scenario))
    }

    fn edit(&mut self, name: &str, value: &str, settings: &Settings) -> Result<(), String> {
        edit::check(name, value)?;
        match name.parse()? {
            Place::Field(objects, path) => self.edit_objects(objects, path, value),
            Place::Config(component, path) => self.edit_config(component, &FieldEdit::new(path, value)?, settings),
            Place::Intensity(class) => self.intensify(class.as_deref(), edit::intensity(value)?),
        }
    }

    fn edit_objects(&mut self, objects: ObjectPattern, path: Vec<String>, value: &str) -> Result<(), String> {
        let is_status = path[0] == "status";
        let (edit, warnings) = (FieldEdit::new(path, value)?, Vec::new());
        let mut editor = Editor { objects, edit, warnings, matched: 0, edited: 0 };
        self.state.iter_mut().try_for_each(|document| editor.document(document).map(drop))?;
        self.warnings.append(&mut editor.warnings);
        if is_status && editor.edited == 0 {
            return Err("only an object in a scenario's `state` keeps its status".into());
        }
        each_line(&mut self.lines, &mut |line| if is_status { Ok(()) } else { editor.line(line) })?;
        let pattern = &editor.objects.text;
        match editor {
            Editor { matched: 0, .. } => {
                let documents = script::nested(&self.lines).into_iter().flat_map(|line| line.op.documents());
                let keys = self.state.iter().chain(documents).map(|it| it.object.key().to_string());
                let names = keys.flat_map(|key| [format!("{}/*", key.split('/').next().unwrap_or_default()), key]);
                Err(format!("the scenario has no {pattern}{}", suggestion(pattern, names)))
            }
            Editor { edited: 0, .. } => Err(format!("this path leads nowhere in any {pattern}")),
            _ => Ok(()),
        }
    }

    fn edit_config(&mut self, component: Component, edit: &FieldEdit, settings: &Settings) -> Result<(), String> {
        let name = component.name();
        let version = settings.set.get(name).or(self.file.cluster.get(name).map(|member| &member.version));
        let version = version.ok_or_else(|| format!("the cluster has no {component}"))?.clone();
        let release = Release::new(component, component.version(&version)?);
        let member = self.file.cluster.entry(name.into()).or_insert(Member { version, ..Member::default() });
        let config = manifest::read_value(member.config.as_deref().unwrap_or_default(), "", 1);
        let mut config = config.map_err(|error| format!("the config of {component}: {}", error.message))?;
        if !edit.apply(&mut config) {
            return Err(format!("this path leads nowhere in the config of {component}"));
        }
        wire::tidy(&mut config);
        controllers::configured_gates(component, Some(&config))?;
        // Kueue's unknown fields have just been refused. The other components only warn of theirs.
        let (mut alone, mut warnings) = (Value::Null, Vec::new());
        if component != Component::Kueue && edit.apply(&mut alone) {
            wire::tidy(&mut alone);
            controllers::program(release, Some(&alone), &[], &mut warnings)?;
        }
        member.config = Some(config.to_string());
        warnings.pop().map_or(Ok(()), |(_, message)| Err(message))
    }

    fn intensify(&mut self, class: Option<&str>, factor: f64) -> Result<(), String> {
        let mut paced = Vec::new();
        each_line(&mut self.lines, &mut |line| {
            if let Op::Load(load) = &mut line.op {
                paced.extend(load.paced_classes());
                Arc::make_mut(load).intensify(class, factor);
            }
            Ok(())
        })?;
        match class {
            None if paced.is_empty() => Err("the scenario has no Load whose jobs arrive over time".into()),
            Some(class) if paced.iter().all(|name| *name != class) => {
                let hint = suggestion(class, paced.iter().map(|name| name.as_str()));
                Err(format!("no Load has a class {class:?} whose jobs arrive over time{hint}"))
            }
            _ => Ok(()),
        }
    }
}

fn each_line(lines: &mut [Line], edit: &mut impl FnMut(&mut Line) -> Result<(), String>) -> Result<(), String> {
    lines.iter_mut().try_for_each(|line| match &mut line.op {
        Op::When(_, inner) | Op::AnyOrder(inner) => each_line(inner, edit),
        _ => edit(line),
    })
}

/// One edit on its way through a scenario's objects.
struct Editor {
    objects: ObjectPattern,
    edit: FieldEdit,
    warnings: Vec<Warning>,
    /// How many objects the pattern has matched, and in how many of them the path led somewhere.
    matched: usize,
    edited: usize,
}

impl Editor {
    /// Returns whether the edit applied.
    fn document(&mut self, document: &mut Document) -> Result<bool, String> {
        if !self.objects.matches(&document.object) {
            return Ok(false);
        }
        self.matched += 1;
        let mut remarks = Vec::new();
        let Some(object) = self.edit.checked(document, &mut remarks)? else { return Ok(false) };
        (document.object, self.edited) = (object, self.edited + 1);
        script::check(document).map_err(|error| error.message)?;
        for remark in remarks {
            let message = format!("{}: {}", self.objects.text, remark.message);
            let warning = Warning::new(&document.file, Some(document.line), message).weighing(remark.weight);
            self.warnings.extend((!self.warnings.contains(&warning)).then_some(warning));
        }
        Ok(true)
    }

    fn documents(&mut self, documents: &mut Arc<[Document]>) -> Result<(), String> {
        Arc::make_mut(documents).iter_mut().try_for_each(|document| self.document(document).map(drop))
    }

    fn line(&mut self, line: &mut Line) -> Result<(), String> {
        match &mut line.op {
            Op::Ask(Ask::Create(documents), _) => self.documents(documents)?,
            Op::Ask(Ask::Apply(documents, earlier), _) => {
                self.documents(documents)?;
                for (at, object) in Arc::make_mut(earlier).iter_mut().filter(|(_, it)| self.objects.matches(it)) {
                    let edited = self.edit.applied(object, &documents[*at].api_version)?;
                    edited.into_iter().for_each(|edited| *object = edited);
                }
            }
            Op::Load(load) => {
                let edit = (self.objects.clone(), self.edit.clone());
                Arc::make_mut(load).edit(edit, &mut |document| self.document(document))?;
            }
            _ => {}
        }
        line.warnings.append(&mut self.warnings);
        Ok(())
    }
}
