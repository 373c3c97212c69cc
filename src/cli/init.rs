//! `reconsim init`.

use std::path::{Path, PathBuf};

use super::{Failure, Status, audit, files, inputs, output};
use crate::{
    explore,
    input::InputError,
    plan::{
        Plan, Scenario,
        starter::{self, Given},
    },
    play::End,
    redact::Redactor,
    scenario::{
        Settings,
        source::{Files, Named, Source},
    },
};

/// Write a working, commented scenario, around your own manifests if you give them
#[derive(clap::Args)]
#[command(after_help = "Examples:
  reconsim init demo
  reconsim init mine --from queues.yaml jobs/
  reconsim init incident --from audit.log.gz --anonymise")]
pub struct Args {
    /// The folder to write scenario.ron in
    dir: PathBuf,
    /// Manifests or dumps of a cluster, which are copied without their secrets, or audit logs, whose users' actions become the steps
    #[arg(long, value_name = "FILE", num_args = 1..)]
    from: Vec<PathBuf>,
    /// Rename namespaces, objects and images
    #[arg(long, alias = "anonymize", requires = "from")]
    anonymise: bool,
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
fn copies(paths: &[PathBuf], is_anonymous: bool) -> Result<Vec<Named>, Failure> {
    let mut copies = Vec::<Named>::new();
    for path in paths {
        for file in inputs::manifests(path)? {
            let own = Path::new(&file.path).file_name().unwrap_or_default().to_string_lossy();
            let own = if is_anonymous { "objects.yaml" } else { own.trim_end_matches(".gz") }.to_owned();
            let names = [own.clone()].into_iter().chain((2..).map(|number| format!("{number}-{own}")));
            let name =
                names.map(|name| format!("manifests/{name}")).find(|name| copies.iter().all(|it| it.name != *name));
            copies.push(Named { name: name.unwrap_or_default(), ..file });
        }
    }
    Ok(copies)
}

enum Unplayed {
    Refused(InputError),
    /// It got as far as a step that could not be carried out.
    Skipped(InputError),
}

/// Plays the scenario once, since only that shows whether the cluster takes every object.
fn try_out(scenario: &str, given: &[Given]) -> Result<(), Unplayed> {
    let files = Files::Held(given.iter().map(|file| (file.name.clone(), file.text.clone())).collect());
    let scenario = Scenario::read(Source::new("scenario.ron", scenario), &files).map_err(Unplayed::Refused)?;
    let plan = Plan::new(&scenario, &Settings::default()).map_err(Unplayed::Refused)?;
    match explore::play(&plan, None, &mut ()).end {
        End::Skipped(error) => Err(Unplayed::Skipped(error)),
        _ => Ok(()),
    }
}

/// Reads the manifests. `has_log` says whether there is anything else to make a scenario of.
fn given(manifests: &[Named], has_log: bool, is_anonymous: bool) -> Result<Vec<Given>, Failure> {
    let (mut given, mut warnings) = (Vec::new(), Vec::new());
    for Named { name, path, text } in manifests {
        given.push(Given::read(name, path, text, &mut warnings)?);
    }
    // Warnings name objects. A run of the scenario gives them again, under the new names.
    if !is_anonymous {
        output::warn(&warnings);
    }
    match given.iter().filter(|file| file.has_configuration()).count() {
        0 if !has_log && given.iter().all(Given::is_empty) => {
            Err("the manifests have no objects in them".to_owned().into())
        }
        2.. => Err("several files have a Configuration of Kueue; give only one".to_owned().into()),
        _ => Ok(given),
    }
}

pub fn main(args: &Args) -> Result<Status, Failure> {
    let own =
        starter::OWN_MANIFESTS.map(|(name, text)| Named { name: name.into(), path: name.into(), text: text.into() });
    let (logs, paths): (Vec<_>, Vec<_>) = args.from.iter().cloned().partition(|path| audit::has_log(path));
    let manifests = if args.from.is_empty() { own.into() } else { copies(&paths, args.anonymise)? };
    let mut given = given(&manifests, !logs.is_empty(), args.anonymise)?;
    let (mut stack, mut redactor) = (starter::stack(&given), Redactor::new(args.anonymise));
    given.iter_mut().try_for_each(|file| file.redact(&mut redactor))?;
    stack.configuration.iter_mut().for_each(|it| redactor.configuration(it));
    let folder = std::path::absolute(&args.dir).unwrap_or_default();
    let name = files::slug(&folder.file_name().unwrap_or_default().to_string_lossy());
    let text = if logs.is_empty() {
        starter::scenario(&name, &stack, &given, args.from.is_empty())
    } else {
        let log = audit::open(&logs)?;
        let stack = stack.with_log(&log.census);
        let replay = starter::replay(&name, &log, &stack, &starter::documents(&given), redactor)?;
        replay.notes.iter().for_each(|note| output::complain("warning", note));
        given.clear();
        replay.text
    };
    match try_out(&text, &given) {
        Ok(()) => {}
        // What went otherwise in the cluster than in the model may be the very thing to look into.
        Err(Unplayed::Skipped(error)) if !logs.is_empty() => {
            output::complain("warning", format_args!("the model does not follow the log to its end: {error}"));
        }
        Err(Unplayed::Refused(error) | Unplayed::Skipped(error)) => {
            let copy = manifests.iter().find(|it| *it.name == *error.file);
            let cause = copy
                .map_or(error.message.clone(), |it| InputError::new(&it.path, error.line, &error.message).to_string());
            return Err(format!("{cause}; the scenario would not run, so nothing was written").into());
        }
    }
    let scenario = args.dir.join("scenario.ron");
    let copies = given.into_iter().filter(|file| !file.is_empty()).map(|file| (args.dir.join(file.name), file.text));
    let files = Vec::from_iter([(scenario.clone(), text)].into_iter().chain(copies));
    write_new(&files)?;
    let dir = args.dir.display();
    output::print(&format!("Wrote {}. Next:\n  reconsim run {dir}\n  reconsim explore {dir}\n", scenario.display()))?;
    Ok(Status::Expected)
}
