//! The rules of Kueue's own kinds.

use crate::runtime::Program;

pub fn install(_program: &mut Program) {}
