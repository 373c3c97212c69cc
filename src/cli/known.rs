//! The flags for known findings, which `explore` and `hunt` share.

use std::path::PathBuf;

use super::{Failure, files, output};
use crate::{
    explore::{FindingCause, KnownCauses},
    report::{known, render::plural},
};

#[derive(clap::Args)]
#[command(next_help_heading = "Known findings")]
pub struct KnownFlags {
    /// Fail only on findings whose cause is not in this file
    #[arg(long, value_name = "FILE")]
    known: Option<PathBuf>,
    /// Write the causes of the findings, and those of --known, to this file
    #[arg(long, value_name = "FILE", conflicts_with = "shard")]
    save_known: Option<PathBuf>,
}

impl KnownFlags {
    /// `None` unless findings must be told apart by their causes.
    pub fn open(&self) -> Result<Option<KnownCauses>, Failure> {
        let Some(path) = &self.known else { return Ok(self.is_saving().then(KnownCauses::default)) };
        files::protect(path);
        Ok(Some(known::read(path)?))
    }

    pub fn is_gating(&self) -> bool {
        self.known.is_some()
    }

    pub fn is_saving(&self) -> bool {
        self.save_known.is_some()
    }

    /// The file to save, unless it is the one that was read, which is then brought up to date.
    pub fn output(&self) -> Option<&PathBuf> {
        files::unless_updating(self.save_known.as_ref(), self.known.as_ref())
    }

    /// Why a cause does not fail the search, if it does not.
    pub fn excuse(&self, known: Option<&KnownCauses>, cause: &FindingCause) -> Option<String> {
        let path = self.known.as_ref().filter(|_| known.is_some_and(|known| known.cover(cause)))?;
        Some(format!("its cause is in {}", path.display()))
    }

    /// A search that was cut short may add to a file, but would lose rare causes by replacing one.
    pub fn save(&self, known: Option<KnownCauses>, found: impl Iterator<Item = FindingCause>, cut_short: Option<&str>) {
        let Some((path, mut known)) = self.save_known.as_ref().zip(known) else { return };
        if let Some(reason) = cut_short.filter(|_| self.output().is_some_and(|path| path.is_file())) {
            files::carry_on(Err(format!(
                "{} is not replaced, since the search was cut short: {reason}",
                path.display()
            )
            .into()));
            return;
        }
        known.0.extend(found);
        if files::carry_on(files::update(path, &known::to_json(&known))) {
            output::complain("note", format_args!("{} has {}", path.display(), plural(known.0.len(), "known cause")));
        }
    }
}
