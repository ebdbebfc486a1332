//! What a source takes from other repositories.

use serde::{Deserialize, Serialize};

/// The way to everything that is not in the source's repository.
pub trait Remote {
    /// The bytes that were asked for, or an error that is ready to print.
    fn fetch(&mut self, wanted: &Download) -> Result<Vec<u8>, String>;
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Download {
    /// Answered with the packaged chart.
    Chart(RemoteChart),
    /// Answered with the file's content.
    File { url: String, max_bytes: usize },
    /// Answered with one tar archive for the repository and one for each submodule, back to back.
    Base { checkout: Checkout, max_bytes: usize },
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

/// One revision of a Git repository.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Checkout {
    pub url: String,
    pub revision: String,
    pub submodules: bool,
}

impl Download {
    /// What messages call it. It may hold a password, if the source spells one out.
    pub fn name(&self) -> &str {
        match self {
            Self::Chart(chart) => &chart.name,
            Self::File { url, .. } | Self::Base { checkout: Checkout { url, .. }, .. } => url,
        }
    }
}

/// Whether Git or a server would resolve a URL to another than the one that a glob has permitted.
pub fn is_disguised(url: &str) -> bool {
    let is_dots = |segment: &str| matches!(segment.to_ascii_lowercase().replace("%2e", ".").as_str(), "." | "..");
    url.contains(['#', '\\']) || url.contains(char::is_control) || url.split(['/', ':']).any(is_dots)
}

/// Downloads nothing.
pub struct NoDownloads;

impl Remote for NoDownloads {
    fn fetch(&mut self, wanted: &Download) -> Result<Vec<u8>, String> {
        Err(match wanted {
            Download::Chart(chart) => format!("--offline does not download {} from {}", chart.name, chart.repository),
            other => format!("--offline does not download {}", other.name()),
        })
    }
}
