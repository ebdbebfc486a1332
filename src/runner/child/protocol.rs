//! What the runner and a child say to each other, in frames on the child's standard input and output.
//!
//! The runner sends an [`Assignment`]. The child describes the source, makes its calls, and concludes. A call is
//! answered with an optional `ReadError`, and the broker's bytes as the body. The child never says who it is.

use std::collections::BTreeSet;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::argocd::FileFacts;
use crate::cluster::Query;
use crate::refresh::Findings;
use crate::runner::job::Job;
use crate::runner::store::Tree;
use crate::sidecar::protocol::{Comparison, Lookup};
use crate::source::{Download, Error};

#[derive(Serialize, Deserialize)]
pub struct Assignment {
    pub job: Job,
    pub files: Files,
    pub purpose: Purpose,
    /// Comes from the [`Conclusion`] of an earlier render of the same source.
    pub last_seen: Option<Box<RawValue>>,
}

/// The repository's snapshot in the runner's store.
#[derive(Serialize, Deserialize)]
pub struct Files {
    pub index: PathBuf,
    pub blocks: Vec<PathBuf>,
    pub git_bytes: u64,
}

impl Files {
    pub fn of(tree: &Tree) -> Self {
        let blocks = tree.blocks.iter().map(|block| block.path.to_path_buf()).collect();
        Self { index: tree.index.path.to_path_buf(), blocks, git_bytes: tree.git_bytes }
    }
}

#[derive(Serialize, Deserialize)]
pub enum Purpose {
    Answer(Format),
    /// Compares the output with the baseline in an earlier [`Conclusion`].
    Trial(Box<RawValue>),
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub enum Format {
    Yaml,
    /// Each line is one object.
    JsonLines,
}

#[derive(Serialize, Deserialize)]
pub enum FromChild {
    /// Comes first, before any template has run.
    Described(FileFacts),
    Call {
        call: Call,
        held_bytes: usize,
    },
    /// Comes last, with the manifests as its body.
    Concluded(Box<Conclusion>),
}

#[derive(Serialize, Deserialize)]
pub enum Call {
    /// This call is answered with `Admitted`.
    Admit,
    Lookup(Lookup),
    Download(Download),
}

#[derive(Serialize, Deserialize)]
pub struct Conclusion {
    pub error: Option<Error>,
    /// Whether the error will pass, though no call has failed.
    pub is_blocked: bool,
    pub warnings: Vec<String>,
    pub findings: Findings,
    pub own_reads: BTreeSet<Query>,
    /// A real render gives this if it can come out otherwise on another day, so that its source is worth keeping.
    pub baseline: Option<Box<RawValue>>,
    pub last_seen: Option<Box<RawValue>>,
    /// Only a trial gives a comparison, which is with the earlier render.
    pub comparison: Option<Comparison>,
}
