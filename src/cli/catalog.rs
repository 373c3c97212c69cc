//! `reconsim behaviours` and `reconsim releases`.

use std::path::Path;

use super::{Failure, Status, inputs, output};
use crate::{
    releases::Component,
    report::{
        catalog::{Behaviours, Releases},
        upgrade::Upgrade,
    },
};

#[derive(Clone, Copy, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum Listing {
    #[default]
    Table,
    Json,
}

/// List the named behaviours: what each means, which releases have it, and how far it is confirmed
#[derive(clap::Args)]
#[command(after_help = "Examples:
  reconsim behaviours partial
  reconsim behaviours --pr 14874
  reconsim behaviours --between 0.19.2 0.20 my.ron
  reconsim behaviours --at kueue=0.14.1 --format json")]
pub struct BehavioursArgs {
    /// Show only those whose name, component, meaning or pull request has this text. With --between, a scenario
    filter: Option<String>,
    /// Show only those that this release has, such as kueue=0.14.1
    #[arg(long, value_name = "COMPONENT=VERSION")]
    at: Option<String>,
    /// Say whether a pull request, or one that it is a cherry-pick of, is modelled, such as 14874 or jobset#1179
    #[arg(long, value_name = "N", conflicts_with_all = ["filter", "at", "between"])]
    pr: Option<String>,
    /// Account for every bug fix in Kueue's changelogs from 0.17 on
    #[arg(long, conflicts_with_all = ["filter", "at", "between", "pr"])]
    fixes: bool,
    /// List what changes between two releases: of Kueue, or as in jobset=0.10 0.12. With a scenario, what changes its run
    #[arg(long, num_args = 2, value_names = ["A", "B"], conflicts_with = "at", action = clap::ArgAction::Set)]
    between: Vec<String>,
    #[arg(long, value_enum, default_value_t)]
    format: Listing,
}

/// List the supported releases, and with a component its feature gates
#[derive(clap::Args)]
#[command(after_help = "Examples:
  reconsim releases
  reconsim releases kueue")]
pub struct ReleasesArgs {
    /// apiserver, controller-manager, kueue, jobset, mpi-operator or lws
    component: Option<Component>,
    #[arg(long, value_enum, default_value_t)]
    format: Listing,
}

pub fn behaviours(args: &BehavioursArgs) -> Result<Status, Failure> {
    if let [from, to] = &args.between[..] {
        return between(args, from, to);
    }
    let at = args.at.as_deref().map(|text| {
        let (component, version) = text.split_once('=').ok_or(format!("--at {text}: write it like kueue=0.14.1"))?;
        let component: Component = component.parse()?;
        component.version(version).map(|version| (component, version))
    });
    let list = match &args.pr {
        Some(text) => {
            let (repository, number) = text.rsplit_once('#').unwrap_or(("", text));
            let number = number.parse().map_err(|_| format!("--pr {text}: write it like 14874 or jobset#1179"))?;
            Behaviours::for_pr(repository.rsplit('/').next().filter(|name| !name.is_empty()), number)
        }
        None if args.fixes => Behaviours::of_all_fixes(),
        None => Behaviours::new(args.filter.as_deref().unwrap_or_default(), at.transpose()?),
    };
    output::print(&if args.format == Listing::Json { output::json(&list) } else { list.text() })?;
    Ok(Status::Expected)
}

fn between(args: &BehavioursArgs, from: &str, to: &str) -> Result<Status, Failure> {
    let [(first, from), (second, to)] =
        [from, to].map(|text| text.split_once('=').map_or((None, text), |(name, version)| (Some(name), version)));
    if first.zip(second).is_some_and(|(first, second)| first != second) {
        return Err("--between needs two releases of one component".to_owned().into());
    }
    let component = first.or(second).map_or(Ok(Component::Kueue), str::parse)?;
    let mut upgrade = Upgrade::new(component, component.version(from)?, component.version(to)?);
    if let Some(file) = &args.filter {
        upgrade.narrow_to(&inputs::scenario(Path::new(file))?)?;
    }
    output::print(&if args.format == Listing::Json { output::json(&upgrade) } else { upgrade.text() })?;
    Ok(if upgrade.is_inconclusive() { Status::Inconclusive } else { Status::Expected })
}

pub fn releases(args: &ReleasesArgs) -> Result<Status, Failure> {
    let list = Releases::new(args.component);
    let text = if args.format == Listing::Json { output::json(&list) } else { list.text(args.component.is_some()) };
    output::print(&text)?;
    Ok(Status::Expected)
}
