//! A deterministic simulator of the Kubernetes batch control plane.
#![allow(dead_code, unused_imports, unused_macros)]

mod api;
mod apiserver;
mod cli;
mod controllers;
mod explore;
mod invariants;
mod releases;
mod report;
mod runtime;
mod scenario;

pub use cli::main;
