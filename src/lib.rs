//! An Argo CD plugin that renders Helm charts, Kustomize trees and plain templates with live lookups.
//!
//! This library exists for the `argocd-templating` program and offers no API besides [`run`].
//! `docs/architecture.md` has the map. Each module may use only those listed before it.

mod value;

mod yaml;

mod template;

mod cluster;

mod functions;

mod source;

mod registry;

mod argocd;

mod refresh;

mod sidecar;

mod cli;

pub use cli::run;
