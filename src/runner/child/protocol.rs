//! The runner and a child exchange these messages, in frames on the child's standard input and output.
//!
//! The runner sends a [`ChildAssignment`]. The child describes the source, makes its calls, and concludes. A call is
//! answered with an optional `ReadError`, and the broker's bytes as the body. The child never states its own identity.

use std::collections::BTreeSet;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::argocd::FileFacts;
use crate::cluster::Query;
use crate::refresh::Findings;
use crate::runner::job::Job;
use crate::runner::store::StoredTree;
use crate::sidecar::protocol::{LookupRequest, TrialResult};
use crate::source::{Download, Error};

#[derive(Serialize, Deserialize)]
pub struct ChildAssignment {
    pub job: Job,
    pub files: SnapshotFiles,
    pub purpose: JobPurpose,
    /// This comes from the [`Conclusion`] of an earlier render of the same source.
    pub last_seen: Option<Box<RawValue>>,
}

/// Locates the repository's snapshot in the runner's store.
#[derive(Serialize, Deserialize)]
pub struct SnapshotFiles {
    pub index: PathBuf,
    pub blocks: Vec<PathBuf>,
    pub git_bytes: u64,
}

impl SnapshotFiles {
    pub fn of(tree: &StoredTree) -> Self {
        let blocks = tree.blocks.iter().map(|block| block.path.to_path_buf()).collect();
        Self { index: tree.index.path.to_path_buf(), blocks, git_bytes: tree.git_bytes }
    }
}

#[derive(Serialize, Deserialize)]
pub enum JobPurpose {
    Answer(ManifestFormat),
    /// Compares the output with the baseline in an earlier [`Conclusion`].
    Trial(Box<RawValue>),
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub enum ManifestFormat {
    Yaml,
    /// Each line is one object.
    JsonLines,
}

#[derive(Serialize, Deserialize)]
pub enum FromChild {
    /// The child sends this first, before any template has run.
    Described(FileFacts),
    Call {
        call: BrokerCall,
        held_bytes: usize,
    },
    /// The child sends this last, with the manifests as the frame's body.
    Concluded(Box<Conclusion>),
}

#[derive(Serialize, Deserialize)]
pub enum BrokerCall {
    /// This call is answered with `Admitted`.
    Admit,
    Lookup(LookupRequest),
    Download(Download),
}

#[derive(Serialize, Deserialize)]
pub struct Conclusion {
    pub error: Option<Error>,
    /// This is true if the error is temporary, even though no call has failed.
    pub is_blocked: bool,
    pub warnings: Vec<String>,
    pub findings: Findings,
    pub own_reads: BTreeSet<Query>,
    /// A real render returns a baseline if its output could change later, which makes its source worth keeping.
    pub baseline: Option<Box<RawValue>>,
    pub last_seen: Option<Box<RawValue>>,
    /// Only a trial sets this, to say how its output compares with the earlier render's.
    pub comparison: Option<TrialResult>,
}
