//! The combinations of releases, gates, behaviours and fields that a matrix runs.

use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::{
    releases::{Component, Range},
    scenario::{
        Settings,
        edit::{self, Place},
    },
};

/// A matrix may have this many cells.
const MOST_CELLS: u64 = 100_000;

/// One thing that varies, with its values.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Axis {
    /// A component, `component:Gate`, a behaviour, or the name of a [`Place`].
    pub name: String,
    pub values: Vec<String>,
    /// Its values are consecutive releases, so equal neighbours can be shown as a range.
    pub folds: bool,
}

impl FromStr for Axis {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (name, values) = text.split_once('=').unwrap_or((text, if Place::is_named(text) { "" } else { "all" }));
        let (name, values) = (name.trim(), values.trim());
        let (values, folds) = match name.parse::<Component>() {
            Ok(component) if values == "all" || values.contains("..") => {
                let range: Range = if values == "all" { ".." } else { values }.parse()?;
                let releases = component.releases().into_iter().filter(|release| range.contains(*release));
                (releases.map(|release| release.to_string()).collect(), !values.contains(','))
            }
            Err(_) if values == "all" && !Place::is_named(name) => (vec!["false".to_owned(), "true".to_owned()], false),
            _ => (Vec::from_iter(edit::values(values).into_iter().map(String::from)), false),
        };
        if values.is_empty() {
            return Err(format!("{name} has no release in that range"));
        }
        values.iter().try_for_each(|value| Settings::default().assign(&format!("{name}={value}")))?;
        Ok(Self { name: name.into(), values, folds })
    }
}

/// Cells are numbered with the last axis changing fastest.
pub struct Grid<'a>(pub &'a [Axis]);

impl Grid<'_> {
    pub fn cells(&self) -> Result<u64, String> {
        if let Some(at) = (0..self.0.len()).find(|at| self.0[..*at].iter().any(|axis| axis.name == self.0[*at].name)) {
            return Err(format!("{} is varied twice", self.0[at].name));
        }
        let cells = self.0.iter().fold(1, |cells: u64, axis| cells.saturating_mul(axis.values.len() as u64));
        if cells > MOST_CELLS {
            Err(format!("over the limit on cells: a matrix may have {MOST_CELLS}"))
        } else {
            Ok(cells)
        }
    }

    /// Which value of each axis a cell has.
    pub fn position(&self, mut cell: u64) -> Vec<usize> {
        let mut position = vec![0; self.0.len()];
        for (at, axis) in position.iter_mut().zip(self.0).rev() {
            let size = axis.values.len().max(1) as u64;
            (*at, cell) = ((cell % size) as usize, cell / size);
        }
        position
    }

    /// The name and value of each axis at a cell.
    pub fn assignments(&self, cell: u64) -> impl Iterator<Item = (String, String)> {
        self.0.iter().zip(self.position(cell)).map(|(axis, at)| (axis.name.clone(), axis.values[at].clone()))
    }

    pub fn settings(&self, cell: u64, base: &Settings) -> Result<Settings, String> {
        let mut settings = base.clone();
        self.assignments(cell).try_for_each(|(name, value)| settings.assign(&format!("{name}={value}")))?;
        Ok(settings)
    }
}
