//! From a folder of files to manifests.

mod chart;
mod cluster_values;
mod error;
mod glob;
pub mod handlebars;
mod inputs;
mod kustomize;
mod manifests;
mod objects;
mod parameters;
mod plain;
mod remote;
mod repository;
mod revision;
mod session;
pub mod templates;
mod text;
pub mod values;

pub use error::{Error, Result};
pub use glob::Glob;
pub use inputs::{Inputs, Limits, ValueFlags};
pub use kustomize::run_as_assistant;
pub use manifests::{Document, Manifests, heads_in};
pub use objects::{Discover, Served};
#[cfg(test)]
pub use parameters::PARAMETERS;
pub use parameters::{Given, Parameter, Parameters, Shape};
pub use remote::{Checkout, Download, NoDownloads, Remote, RemoteChart, is_disguised};
#[allow(unused_imports)]
pub use repository::{ArchiveError, Repository, Snapshot, Unpacked, describe as describe_io, unpack};
pub use revision::Revision;
pub use session::Session;

pub use crate::engine::functions::lookup::{Mask, ObjectId, Owner};

use chart::Package;

/// Runs the source's templates once.
pub fn render(session: &mut Session<'_>) -> Result<Manifests> {
    let result = render_by_kind(session);
    for warning in std::mem::take(&mut session.context.warnings) {
        session.warn(warning);
    }
    result
}

fn render_by_kind(session: &mut Session<'_>) -> Result<Manifests> {
    if let Some(path) = session.packaged_chart.clone() {
        return chart::render_source(session, Package::Path(&path));
    }
    let folder = session.folder.clone();
    if kustomize::is_kustomization(&session.repository, &folder) {
        kustomize::render(session)
    } else if session.repository.has_entry(&folder.join("Chart.yaml")) {
        chart::render_source(session, Package::Path(&folder))
    } else {
        plain::render(session)
    }
}
