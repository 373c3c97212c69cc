//! kube-controller-manager.

use serde_json::Value;

use crate::{releases::Release, runtime::Program};

pub fn program(release: Release, _config: Option<&Value>, _warnings: &mut Vec<String>) -> Result<Program, String> {
    Ok(Program::new(release, ()))
}
