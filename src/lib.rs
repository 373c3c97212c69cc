//! A deterministic simulator of the Kubernetes batch control plane.
#![allow(dead_code, unused_imports, unused_macros)]

mod api;
mod apiserver;
mod controllers;
mod invariants;
mod releases;
mod runtime;
mod scenario;
