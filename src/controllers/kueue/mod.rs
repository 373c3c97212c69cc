//! Kueue.

mod admission;
mod jobs;

use serde_json::Value;

use crate::{
    releases::{Component, Release},
    runtime::Program,
};

pub fn program(
    release: Release,
    _config: Option<&Value>,
    _cluster: &[Component],
    _warnings: &mut Vec<String>,
) -> Result<Program, String> {
    let mut program = Program::new(release, ());
    admission::install(&mut program);
    jobs::install(&mut program);
    Ok(program)
}
