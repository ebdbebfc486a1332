//! This module defines the inputs of a render.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Parameters, Revision, Snapshot, Variables};

/// The inputs are a source and all that decides its manifests, apart from the cluster, the clock and randomness.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Inputs {
    /// No path in the source may lead out of this folder.
    pub repository: PathBuf,
    /// This holds the repository's files if they are not on disk.
    #[serde(skip)]
    pub snapshot: Option<Arc<Snapshot>>,
    /// This path names the source's folder or a packaged chart. Like `repository`, it is absolute or starts at the
    /// working directory.
    pub folder: PathBuf,
    /// This is the Application's name, without its namespace.
    pub name: String,
    /// This is the destination namespace.
    pub namespace: String,
    pub kube_version: Option<String>,
    /// These APIs are added to those that Helm knows. Each is `group/version` or `group/version/Kind`.
    pub api_versions: Vec<String>,
    /// An offline render has no cluster at all, as under `helm template`.
    #[serde(skip)]
    pub is_offline: bool,
    pub parameters: Parameters,
    pub variables: Variables,
    pub flags: ValueFlags,
    /// The template function `argocd` returns this value.
    pub request: serde_json::Value,
    pub limits: SourceLimits,
    /// A render without `remember` that ends within this time is run again, to see whether its output is stable.
    #[serde(skip)]
    pub rehearse_within: Option<Duration>,
    /// This is set for each pass of a source with `remember`. Any other render is an install, as under `helm template`.
    #[serde(skip)]
    pub revision: Option<Revision>,
}

impl Inputs {
    /// Returns the version of Kubernetes that templates see: the parameter's, or else the destination's.
    pub fn effective_kube_version(&self) -> Option<&str> {
        self.parameters.kube_version.as_deref().or(self.kube_version.as_deref())
    }

    /// Returns the APIs that templates see besides Helm's own: the parameter's, or else the destination's.
    pub fn effective_api_versions(&self) -> &[String] {
        if self.parameters.api_versions.is_empty() { &self.api_versions } else { &self.parameters.api_versions }
    }
}

/// These are Helm's flags for values. They come from a user's own command line, so their files may be anywhere.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct ValueFlags {
    pub files: Vec<PathBuf>,
    pub set_json: Vec<String>,
    pub set: Vec<String>,
    pub set_string: Vec<String>,
    pub set_file: Vec<String>,
    pub set_literal: Vec<String>,
    /// This caches the files' contents, as a pipe can be read only once and a source may be rendered several times.
    #[serde(skip)]
    pub contents: Arc<Mutex<HashMap<PathBuf, Vec<u8>>>>,
}

/// The renderer enforces these limits itself. Its caller must limit the renderer's own time and memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SourceLimits {
    /// A program that a render starts, such as Kustomize, may use this much memory.
    pub memory_bytes: usize,
    pub output_bytes: usize,
    /// A chart with its subcharts may be this large when unpacked.
    pub chart_bytes: usize,
    /// A render may make this many distinct lookups.
    pub lookups: usize,
    /// Calls of `include` with one name may nest this deep.
    pub include_depth: usize,
    /// `template` actions may nest this deep.
    pub template_depth: usize,
    /// Data and expressions may nest this deep.
    pub data_depth: usize,
}

impl SourceLimits {
    /// Kustomize may take this much beyond `memory_bytes`. Go's runtime maps it before it has done any work.
    #[cfg(any(target_os = "linux", test))]
    pub const KUSTOMIZE_OVERHEAD: usize = 256 << 20;
}

impl Default for SourceLimits {
    fn default() -> Self {
        Self {
            memory_bytes: 1 << 30,
            output_bytes: 100 << 20,
            chart_bytes: 100 << 20,
            lookups: 5_000,
            include_depth: 1_001,
            template_depth: 100_000,
            data_depth: 10_000,
        }
    }
}
