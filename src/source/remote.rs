//! What a source takes from other repositories.

use serde::{Deserialize, Serialize};

/// The way to everything that is not in the source's repository. An error is ready to print.
pub trait Remote {
    /// The packaged chart.
    fn chart(&mut self, wanted: &RemoteChart) -> Result<Vec<u8>, String>;

    /// Whether Kustomize may fetch this remote base.
    fn permit_base(&mut self, url: &str) -> Result<(), String>;
}

/// A chart in a chart repository or an OCI registry.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct RemoteChart {
    /// A URL (`https://`, `oci://`), or the name of a configured repository (`@name`, `alias:name`).
    pub repository: String,
    pub name: String,
    /// A version or a constraint. Empty is the latest.
    pub version: String,
}

/// Downloads nothing.
pub struct NoDownloads;

impl Remote for NoDownloads {
    fn chart(&mut self, wanted: &RemoteChart) -> Result<Vec<u8>, String> {
        Err(format!("--offline does not download {} from {}", wanted.name, wanted.repository))
    }

    fn permit_base(&mut self, url: &str) -> Result<(), String> {
        Err(format!("--offline does not download {url}"))
    }
}
