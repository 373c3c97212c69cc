//! Files of known findings, and what a result says of a finding that is known.

use std::path::Path;

use serde::{Deserialize, Serialize};

use super::{
    render::{Block, Document},
    saved::{self, FORMAT},
};
use crate::{
    explore::{FindingCause, KnownCauses},
    input::InputError,
    scenario::format::is_default,
};

#[derive(Serialize, Deserialize)]
struct KnownFile {
    format: u32,
    known: Vec<FindingCause>,
}

pub fn read(path: &Path) -> Result<KnownCauses, InputError> {
    const WHAT: &str = "a file of known findings";
    let Ok([value]) = <[_; 1]>::try_from(saved::read(path)?) else {
        return Err(saved::error(path, None, format!("this is not {WHAT}")));
    };
    let KnownFile { known, .. } = saved::decode(path, WHAT, value)?;
    Ok(KnownCauses(known.into_iter().collect()))
}

/// Sorted, with one cause to a line, so that a diff shows just what came and went.
pub fn to_json(known: &KnownCauses) -> String {
    let lines = known.0.iter().map(|cause| format!("\n    {}", serde_json::to_string(cause).expect("a cause is text")));
    format!("{{\n  \"format\": {FORMAT},\n  \"known\": [{}\n  ]\n}}\n", Vec::from_iter(lines).join(","))
}

/// One of the findings that ship with reconsim.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ShippedFinding {
    /// Such as `builtin:findings/lost-reply-runs-uncharged`.
    pub scenario: String,
    pub title: String,
    /// What upstream knows of it, such as `known` or `none found`.
    pub upstream: String,
    pub links: Vec<String>,
}

impl ShippedFinding {
    pub fn describe(&self) -> String {
        let Self { scenario, title, upstream, links } = self;
        let upstream = if links.is_empty() { upstream.clone() } else { format!("{upstream}, {}", links.join(" ")) };
        format!("{scenario}: {title}. Upstream: {upstream}")
    }
}

/// Where else a finding of a search has been seen.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Provenance {
    /// It is absent if there was no time to trace it.
    #[serde(skip_serializing_if = "is_default")]
    pub cause: Option<FindingCause>,
    /// Why it does not fail the search.
    #[serde(skip_serializing_if = "is_default")]
    pub known: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub matches: Vec<ShippedFinding>,
}

impl Provenance {
    pub fn document<'a>(&self) -> Document<'a> {
        let known = self.known.iter().map(|why| format!("It is not new: {why}."));
        let matches = self.matches.iter().map(|it| format!("It matches {}", it.describe()));
        known.chain(matches).map(Block::paragraph).collect()
    }
}
