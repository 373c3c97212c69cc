//! `reconsim behaviours` and `reconsim releases`.

use super::{Failure, Status, output};
use crate::{
    releases::Component,
    report::catalog::{Behaviours, Releases},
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
  reconsim behaviours --at kueue=0.14.1 --format json")]
pub struct BehavioursArgs {
    /// Show only those whose name, component or meaning has this text
    filter: Option<String>,
    /// Show only those that this release has, such as kueue=0.14.1
    #[arg(long, value_name = "COMPONENT=VERSION")]
    at: Option<String>,
    #[arg(long, value_enum, default_value_t)]
    format: Listing,
}

/// List the supported releases, and with a component its feature gates
#[derive(clap::Args)]
#[command(after_help = "Examples:
  reconsim releases
  reconsim releases kueue")]
pub struct ReleasesArgs {
    /// apiserver, controller-manager, kueue, jobset or mpi-operator
    component: Option<Component>,
    #[arg(long, value_enum, default_value_t)]
    format: Listing,
}

pub fn behaviours(args: &BehavioursArgs) -> Result<Status, Failure> {
    let at = args.at.as_deref().map(|text| {
        let (component, version) = text.split_once('=').ok_or(format!("--at {text}: write it like kueue=0.14.1"))?;
        let component: Component = component.parse()?;
        component.version(version).map(|version| (component, version))
    });
    let list = Behaviours::new(args.filter.as_deref().unwrap_or_default(), at.transpose()?);
    output::print(&if args.format == Listing::Json { output::json(&list) } else { list.text() })?;
    Ok(Status::Expected)
}

pub fn releases(args: &ReleasesArgs) -> Result<Status, Failure> {
    let list = Releases::new(args.component);
    let text = if args.format == Listing::Json { output::json(&list) } else { list.text(args.component.is_some()) };
    output::print(&text)?;
    Ok(Status::Expected)
}
