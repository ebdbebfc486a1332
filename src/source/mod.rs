//! This module turns a folder of files into manifests.

mod chart;
mod cluster_values;
mod error;
mod glob;
pub mod handlebars;
mod inputs;
mod kind;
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
mod variables;

pub use error::{Error, Result};
pub use glob::Glob;
pub use inputs::{Inputs, SourceLimits, ValueFlags};
pub use kustomize::{Scratch, run_as_helper};
pub use manifests::{Manifest, Manifests, heads_in};
pub use objects::{Discover, ServedApis};
#[cfg(test)]
pub use parameters::PARAMETERS;
pub use parameters::{Parameter, ParameterShape, ParameterValue, Parameters};
pub use remote::{ChartUsage, Checkout, Download, NoDownloads, Remote, RemoteChart, is_ambiguous_url};
pub use repository::{ArchiveError, Repository, Snapshot, describe as describe_io, unpack};
pub use revision::Revision;
pub use session::Session;
pub use variables::Variables;

pub use crate::engine::functions::lookup::{Mask, ObjectId, Ownership};

use chart::Package;
use kind::SourceKind;

/// Runs the source's templates once.
pub fn render(session: &mut Session<'_>) -> Result<Manifests> {
    match SourceKind::of(session)? {
        SourceKind::Chart(path) => chart::render_source(session, Package::Path(&path)),
        SourceKind::RemoteChart(wanted) => {
            let name = format!("{}.tgz", wanted.name);
            let archive = session.download(&Download::Chart(wanted))?;
            chart::render_source(session, Package::Archive { name: &name, bytes: &archive })
        }
        SourceKind::Kustomize(overrides) => kustomize::render(session, &overrides),
        SourceKind::Directory(directory) => directory.render(session),
        SourceKind::Plain => plain::render(session),
    }
}
