//! Finds and opens the scenarios that the command line names.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use super::{Failure, files, output, shipped};
use crate::{
    explore::Witness,
    input::InputError,
    manifest,
    plan::{Plan, Scenario},
    scenario::{
        Settings,
        source::{self, Files, Named, Source},
    },
};

pub fn source(path: &Path) -> Result<Source, InputError> {
    if shipped::is_named(path) {
        return shipped::source(path);
    }
    Ok(Source::new(&path.display().to_string(), &text(path)?))
}

pub fn text(path: &Path) -> Result<String, InputError> {
    files::protect(path);
    manifest::read_file(path)
}

/// One manifest, or every one under a folder.
pub fn manifests(path: &Path) -> Result<Vec<Named>, Failure> {
    let manifests = Files::Beside(PathBuf::new()).read(&path.to_string_lossy())?;
    manifests.iter().for_each(|file| files::protect(file.path.as_ref()));
    Ok(manifests)
}

pub fn is_folder(path: &Path) -> bool {
    path.is_dir() || shipped::is_folder(path)
}

/// The files themselves, and the scenarios under the folders. Witnesses in a folder are passed over.
pub fn expand(paths: &[PathBuf]) -> Result<Vec<PathBuf>, Failure> {
    let mut files = Vec::new();
    for path in paths {
        if !is_folder(path) {
            files.push(path.clone());
            continue;
        }
        let mut found = if shipped::is_named(path) { shipped::under(path) } else { source::walk(path, &["ron"])? };
        found.retain(|path| !source(path).is_ok_and(|source| Witness::is_in(&source)));
        if found.is_empty() {
            return Err(format!("{} has no scenario (.ron) in it", path.display()).into());
        }
        files.append(&mut found);
    }
    Ok(files)
}

/// One scenario: a file, or a folder with just one.
pub fn scenario(path: &Path) -> Result<Arc<Scenario>, Failure> {
    let files = expand(&[path.to_owned()])?;
    let [path] = &files[..] else {
        return Err(format!("{} has {} scenarios; name one", path.display(), files.len()).into());
    };
    let source = source(path)?;
    if Witness::is_in(&source) {
        return Err(format!("{0} is a witness; use `reconsim replay {0}`", path.display()).into());
    }
    opened(path, source)
}

/// The scenario in a file's text. A pipe can be read only once.
pub fn opened(path: &Path, source: Source) -> Result<Arc<Scenario>, Failure> {
    if shipped::is_named(path) {
        return Ok(Scenario::read(source, &shipped::files(path))?);
    }
    let folder = path.parent().unwrap_or(path);
    let scenario = Scenario::read(source.clone(), &Files::Beside(folder.to_owned()))
        .inspect_err(|_| protect_mentioned(&source, folder))?;
    scenario.files.keys().for_each(|name| files::protect(&folder.join(name)));
    Ok(scenario)
}

/// A run of several scenarios goes on without one that cannot be read. Any string in that one may name an input.
fn protect_mentioned(source: &Source, folder: &Path) {
    for path in source.text.split('"').filter(|text| !text.is_empty()).map(|text| folder.join(text)) {
        files::protect(&path);
        path.read_dir().into_iter().flatten().flatten().for_each(|entry| files::protect(&entry.path()));
    }
}

/// Opens one scenario under some settings, and prints its warnings.
pub fn plan(path: &Path, settings: &Settings) -> Result<Arc<Plan>, Failure> {
    let plan = Plan::new(&scenario(path)?, settings)?;
    output::warn(&plan.warnings);
    Ok(plan)
}
