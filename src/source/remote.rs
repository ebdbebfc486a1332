//! This module describes the downloads that a source needs from other repositories.

use serde::{Deserialize, Serialize};

/// A render fetches everything that is not in the source's repository through this trait.
pub trait Remote {
    /// Returns the bytes that were asked for, or an error that is ready to print.
    fn fetch(&mut self, wanted: &Download) -> Result<Vec<u8>, String>;
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Download {
    /// Asks for a packaged chart.
    Chart(RemoteChart),
    /// Asks for a file's content.
    File { url: String, max_bytes: usize },
    /// Asks for one tar archive of the repository and one of each submodule, back to back.
    Base { checkout: Checkout, max_bytes: usize },
}

/// This names a chart in a chart repository or an OCI registry.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct RemoteChart {
    /// This is a URL (`https://`, `oci://`), or the name of a configured repository (`@name`, `alias:name`).
    pub repository: String,
    pub name: String,
    /// This is a version or a constraint. An empty one means the latest version.
    pub version: String,
    pub usage: ChartUsage,
}

/// Says what a chart is downloaded for. That decides which tags count as versions, and where it could be committed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum ChartUsage {
    /// The chart is the source itself, as with the parameter `chart`.
    Source,
    #[default]
    Dependency,
    /// A kustomization names the chart under `helmCharts`.
    Kustomization,
}

/// This names one revision of a Git repository.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Checkout {
    pub url: String,
    pub revision: String,
    pub submodules: bool,
}

impl Download {
    /// Returns the download's name for messages. The name may hold a password, if the source spells one out.
    pub fn name(&self) -> &str {
        match self {
            Self::Chart(chart) => &chart.name,
            Self::File { url, .. } | Self::Base { checkout: Checkout { url, .. }, .. } => url,
        }
    }
}

/// Returns whether Git or a server could resolve a URL to another one than the URL that a glob has permitted.
pub fn is_ambiguous_url(url: &str) -> bool {
    let is_dots = |segment: &str| matches!(segment.to_ascii_lowercase().replace("%2e", ".").as_str(), "." | "..");
    url.contains(['#', '\\']) || url.contains(char::is_control) || url.split(['/', ':']).any(is_dots)
}

/// Refuses every download, for `--offline`.
pub struct NoDownloads;

impl Remote for NoDownloads {
    fn fetch(&mut self, wanted: &Download) -> Result<Vec<u8>, String> {
        Err(match wanted {
            Download::Chart(chart) => format!("--offline does not download {} from {}", chart.name, chart.repository),
            other => format!("--offline does not download {}", other.name()),
        })
    }
}
