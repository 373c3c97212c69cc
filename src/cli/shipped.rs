//! The scenarios that are built into the program, and `reconsim list` and `reconsim show`.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
    sync::LazyLock,
};

use include_dir::{Dir, include_dir};
use serde::Serialize;

use super::{Failure, Status, catalog::Listing, inputs, output};
use crate::{
    input::{InputError, suggestion},
    report::run::FORMAT,
    scenario::{
        format::{self, File},
        source::{Files, Source},
    },
};

static SHIPPED: Dir = include_dir!("$CARGO_MANIFEST_DIR/scenarios");

/// A path that starts so names a built-in scenario, or a folder of them.
const PREFIX: &str = "builtin:";

/// List the built-in scenarios, which any command takes as builtin:NAME
#[derive(clap::Args)]
#[command(after_help = "Examples:
  reconsim list bugs
  reconsim run builtin:partial-admission/at-minimum")]
pub struct ListArgs {
    /// Show only those whose name or description has this text
    filter: Option<String>,
    #[arg(long, value_enum, default_value_t)]
    format: Listing,
}

/// Print a built-in scenario with its manifests, or copy them into a folder
#[derive(clap::Args)]
#[command(after_help = "Examples:
  reconsim show partial-admission/at-minimum
  reconsim show partial-admission/at-minimum --out mine")]
pub struct ShowArgs {
    /// A name from `reconsim list`
    name: String,
    /// Write the files here, to edit them
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
}

/// Every built-in file, by its path under scenarios/.
static ALL: LazyLock<BTreeMap<String, &[u8]>> = LazyLock::new(|| {
    let (mut files, mut pending) = (Vec::new(), vec![&SHIPPED]);
    while let Some(folder) = pending.pop() {
        pending.extend(folder.dirs());
        files.extend(folder.files().map(|file| (file.path().to_string_lossy().into_owned(), file.contents())));
    }
    files.into_iter().collect()
});

fn name(path: &Path) -> Option<&str> {
    Some(path.to_str()?.strip_prefix(PREFIX)?.trim_end_matches('/').trim_end_matches(".ron"))
}

pub fn is_named(path: &Path) -> bool {
    name(path).is_some()
}

pub fn is_folder(path: &Path) -> bool {
    let is_file = |name| SHIPPED.get_file(format!("{name}.ron")).is_some();
    name(path).is_some_and(|name| name.is_empty() || SHIPPED.get_dir(name).is_some() && !is_file(name))
}

/// The RON files in a built-in folder.
pub fn under(folder: &Path) -> Vec<PathBuf> {
    let files = ALL.keys().filter(|path| Path::new(path).starts_with(name(folder).unwrap_or_default()));
    files.filter_map(|path| Some(format!("{PREFIX}{}", path.strip_suffix(".ron")?).into())).collect()
}

/// A built-in file, by its path under scenarios/.
pub fn text(path: &str) -> Option<&'static str> {
    str::from_utf8(ALL.get(path)?).ok()
}

pub fn source(path: &Path) -> Result<Source, InputError> {
    let (shown, wanted) = (path.display().to_string(), name(path).unwrap_or_default());
    text(&format!("{wanted}.ron")).map(|text| Source::new(&shown, text)).ok_or_else(|| {
        let hint = suggestion(wanted, under(Path::new(PREFIX)).iter().filter_map(|path| name(path)));
        InputError::new(&shown, None, format!("there is no such built-in scenario (`reconsim list` shows them){hint}"))
    })
}

/// The built-in manifests, named relative to one scenario.
pub fn files(scenario: &Path) -> Files {
    let folder: Vec<_> = name(scenario).unwrap_or_default().split('/').collect();
    let folder = &folder[..folder.len() - 1];
    let relative = |path: &str| {
        let parts: Vec<_> = path.split('/').collect();
        let shared = folder.iter().zip(&parts).take_while(|(a, b)| a == b).count();
        "../".repeat(folder.len() - shared) + &parts[shared..].join("/")
    };
    let manifests = ALL.keys().filter(|path| !path.ends_with(".ron") && !path.ends_with(".md"));
    Files::Held(manifests.filter_map(|path| Some((relative(path), text(path)?.to_owned()))).collect())
}

#[derive(Serialize)]
struct Listed {
    format: u32,
    scenarios: Vec<ListedScenario>,
}

#[derive(Serialize)]
struct ListedScenario {
    name: String,
    about: String,
}

pub fn list(args: &ListArgs) -> Result<Status, Failure> {
    let (filter, mut scenarios) = (args.filter.as_deref().unwrap_or_default().to_lowercase(), Vec::new());
    for path in inputs::expand(&[PREFIX.into()])? {
        let File { about, .. } = source(&path)?.parse(format::FORMAT)?;
        let name = name(&path).unwrap_or_default().to_owned();
        if name.contains(&filter) || about.to_lowercase().contains(&filter) {
            scenarios.push(ListedScenario { name, about: Vec::from_iter(about.split_whitespace()).join(" ") });
        }
    }
    output::print(&match args.format {
        Listing::Json => output::json(&Listed { format: FORMAT, scenarios }),
        Listing::Table => {
            scenarios.iter().map(|ListedScenario { name, about }| format!("{PREFIX}{name}\n    {about}\n")).collect()
        }
    })?;
    Ok(Status::Expected)
}

pub fn show(args: &ShowArgs) -> Result<Status, Failure> {
    let path = PathBuf::from(format!("{PREFIX}{}", args.name.trim_start_matches(PREFIX)));
    let scenario = inputs::scenario(&path)?;
    let Some(out) = &args.out else {
        let manifests = scenario.files.iter().map(|(name, text)| format!("\n# {name}\n{text}"));
        output::print(&[scenario.source.text.clone()].into_iter().chain(manifests).collect::<String>())?;
        return Ok(Status::Expected);
    };
    // The copy keeps the built-in layout, so that a manifest in a sibling folder is found.
    let file = out.join(format!("{}.ron", name(Path::new(&scenario.source.path)).unwrap_or_default()));
    let manifests = scenario.files.iter().map(|(name, text)| (file.with_file_name(name), text.clone()));
    super::init::write_new(&Vec::from_iter(
        [(file.clone(), scenario.source.text.clone())].into_iter().chain(manifests),
    ))?;
    output::print(&format!("Wrote {0}. Run it with: reconsim run {0}\n", file.display()))?;
    Ok(Status::Expected)
}
