//! Real binaries as a back end: etcd, kube-apiserver, kube-controller-manager and operators, on loopback.
//!
//! A [`Lab`] starts the programs of a plan's `layout` as a `cluster`. Every client reaches the API server through the
//! `proxy`, and the `backend` offers what passes there as actions. The Pods' lifecycle is the model's, in `pods`.

mod backend;
mod checkout;
mod client;
mod clock;
mod cluster;
mod credentials;
mod kubeconfigs;
mod lab;
mod launch;
mod layout;
mod lifecycle;
mod metrics;
mod pods;
mod process;
mod programs;
mod proxy;
mod reset;
mod rest;
mod site;

pub use self::{
    lab::{Lab, RealRun},
    programs::{Binary, Build, Programs},
};
