//! x
#![allow(dead_code, unused_imports, unused_macros)]
mod api;
mod apiserver;
mod releases;
mod scenario;
