//! An Argo CD plugin that renders Helm charts, Kustomize trees and plain templates with live lookups.
//!
//! This library exists for the `argocd-templating` program and offers no API besides [`run`].
//! `docs/architecture.md` has the map. Each module may use only those listed before it.

mod engine;

mod cluster;

mod source;

mod release;

mod registry;

mod argocd;

mod refresh;

mod sidecar;

mod runner;

mod broker;

mod cli;

#[doc(hidden)]
pub mod fuzz;

pub use cli::run;
