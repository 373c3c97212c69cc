//! The job reconciler and its integrations.

use crate::runtime::Program;

pub fn install(_program: &mut Program) {}
