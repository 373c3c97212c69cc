//! `reconsim init`.

use std::path::{Path, PathBuf};

use super::{Failure, Status, files, inputs, output};
use crate::{
    explore,
    input::InputError,
    plan::{
        Plan, Scenario,
        starter::{self, Given},
    },
    play::End,
    scenario::{
        Settings,
        source::{Files, Named, Source},
    },
};

/// Write a working, commented scenario, around your own manifests if you give them
#[derive(clap::Args)]
#[command(after_help = "Examples:
  reconsim init demo
  reconsim init mine --from queues.yaml jobs/")]
pub struct Args {
    /// The folder to write scenario.ron in
    dir: PathBuf,
    /// Manifests, folders of them, or dumps of a cluster. They are copied, but for Kueue's Configuration, which goes into the scenario
    #[arg(long, value_name = "FILE", num_args = 1..)]
    from: Vec<PathBuf>,
}

/// Writes files, or none of them if one would replace something different.
pub fn write_new(files: &[(PathBuf, String)]) -> Result<(), Failure> {
    let differs =
        |path: &Path, text: &str| path.exists() && std::fs::read_to_string(path).ok().as_deref() != Some(text);
    if let Some((path, _)) = files.iter().find(|(path, text)| differs(path, text)) {
        return Err(format!("{} exists already, and nothing was written", path.display()).into());
    }
    files.iter().rev().filter(|(path, _)| !path.exists()).try_for_each(|(path, text)| files::save(path, text))
}

/// The user's files, each under a name of its own in one folder.
fn copies(paths: &[PathBuf]) -> Result<Vec<Named>, Failure> {
    let mut copies = Vec::<Named>::new();
    for path in paths {
        for file in inputs::manifests(path)? {
            let own = Path::new(&file.path).file_name().unwrap_or_default().to_string_lossy().into_owned();
            let names = [own.clone()].into_iter().chain((2..).map(|number| format!("{number}-{own}")));
            let name =
                names.map(|name| format!("manifests/{name}")).find(|name| copies.iter().all(|it| it.name != *name));
            copies.push(Named { name: name.unwrap_or_default(), ..file });
        }
    }
    Ok(copies)
}

/// Plays the scenario once, since only that shows whether the cluster takes every object.
fn try_out(scenario: &str, given: &[Given]) -> Result<(), InputError> {
    let files = Files::Held(given.iter().map(|file| (file.name.clone(), file.text.clone())).collect());
    let plan = Plan::new(&Scenario::read(Source::new("scenario.ron", scenario), &files)?, &Settings::default())?;
    match explore::play(&plan, None, &mut ()).end {
        End::Skipped(error) => Err(error),
        _ => Ok(()),
    }
}

pub fn main(args: &Args) -> Result<Status, Failure> {
    let own =
        starter::OWN_MANIFESTS.map(|(name, text)| Named { name: name.into(), path: name.into(), text: text.into() });
    let manifests = if args.from.is_empty() { own.into() } else { copies(&args.from)? };
    let (mut given, mut warnings) = (Vec::new(), Vec::new());
    for Named { name, path, text } in &manifests {
        given.push(Given::read(name, path, text, &mut warnings)?);
    }
    output::warn(&warnings);
    match given.iter().filter(|file| file.has_configuration()).count() {
        0 if given.iter().all(Given::is_empty) => {
            return Err("the manifests have no objects in them".to_owned().into());
        }
        2.. => return Err("several files have a Configuration of Kueue; give only one".to_owned().into()),
        _ => {}
    }
    let folder = std::path::absolute(&args.dir).unwrap_or_default();
    let name = files::slug(&folder.file_name().unwrap_or_default().to_string_lossy());
    let (scenario, text) = (args.dir.join("scenario.ron"), starter::scenario(&name, &given, args.from.is_empty()));
    try_out(&text, &given).map_err(|error| {
        let copy = manifests.iter().find(|it| *it.name == *error.file);
        let cause =
            copy.map_or(error.message.clone(), |it| InputError::new(&it.path, error.line, &error.message).to_string());
        format!("{cause}; the scenario would not run, so nothing was written")
    })?;
    let copies = given.into_iter().filter(|file| !file.is_empty()).map(|file| (args.dir.join(file.name), file.text));
    let files = Vec::from_iter([(scenario.clone(), text)].into_iter().chain(copies));
    write_new(&files)?;
    let dir = args.dir.display();
    output::print(&format!("Wrote {}. Next:\n  reconsim run {dir}\n  reconsim explore {dir}\n", scenario.display()))?;
    Ok(Status::Expected)
}
