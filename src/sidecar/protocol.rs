//! The runner and the broker exchange these messages. Both are the same binary, so the protocol is not public.
//!
//! The broker speaks HTTP, and one connection is one render. The runner takes one [`super::frame`] on a connection, and
//! answers it. Both see the end of a connection, so a peer that is killed leaves nothing behind.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::argocd::{CacheEntry, Tracking};
use crate::cluster::Query;
use crate::refresh::{Findings, Outcome, RenderId};

/// Locates the two sockets in the folder that both containers mount.
#[derive(Clone, Debug)]
pub struct Sockets(pub PathBuf);

impl Sockets {
    pub fn broker(&self) -> PathBuf {
        self.0.join("broker.sock")
    }

    pub fn runner(&self) -> PathBuf {
        self.0.join("runner.sock")
    }
}

/// Lists the broker's routes. Each takes JSON, and fails with a `ReadError`.
pub mod route {
    /// Takes [`super::OpenRequest`], and answers with [`super::Admitted`].
    pub const OPEN: &str = "/open";
    /// Takes a [`super::LookupRequest`], and answers with the object or list, or with nothing for "not found".
    pub const LOOKUP: &str = "/lookup";
    /// Takes a `Download`, and answers with its bytes.
    pub const DOWNLOAD: &str = "/download";
    /// Takes [`super::FinishRequest`], and answers when the output may go to Argo CD.
    pub const FINISH: &str = "/finish";
    /// Takes a [`super::RelayedRender`].
    pub const RELAYED: &str = "/relayed";
}

/// Says whose render a connection is for.
#[derive(Clone, Serialize, Deserialize)]
pub struct OpenRequest {
    pub id: RenderId,
    pub entry: CacheEntry,
    pub is_trial: bool,
}

/// Carries what the broker tells a render about its Application.
#[derive(Serialize, Deserialize)]
pub struct Admitted {
    pub tracking: Tracking,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct LookupRequest {
    pub query: Query,
    /// The query holds the value of a Secret, so it must be neither logged nor stored.
    pub is_secret: bool,
    pub max_bytes: usize,
}

/// Reports how a render has ended.
#[derive(Clone, Serialize, Deserialize)]
pub struct FinishRequest {
    pub outcome: Outcome,
    pub findings: Findings,
    /// These lookups found an own object that is in the output.
    pub own_reads: BTreeSet<Query>,
}

impl FinishRequest {
    /// Describes a render of which only the outcome is known.
    pub fn new(outcome: Outcome) -> Self {
        Self { outcome, findings: Findings::default(), own_reads: BTreeSet::new() }
    }
}

/// Reports a render that had no connection of its own, because it looked nothing up or the broker was unreachable.
#[derive(Clone, Serialize, Deserialize)]
pub struct RelayedRender {
    pub id: RenderId,
    pub entry: CacheEntry,
    pub finish: FinishRequest,
    pub took: Duration,
    /// The render ended this long ago.
    pub age: Duration,
}

#[derive(Serialize, Deserialize)]
pub enum ToRunner {
    /// The command `generate` sends this. The messages in `runner::client` follow.
    Generate,
    /// The runner answers with a [`TrialResult`].
    Trial(RenderId),
    Forget(Vec<RenderId>),
    /// The runner forgets all sources except these and any that the broker may not have heard of yet.
    Retain(Vec<RenderId>),
    /// The runner answers with a [`RunnerStatus`].
    Status,
}

/// Says how a trial's output compares with that of the earlier render.
#[derive(Serialize, Deserialize)]
pub enum TrialResult {
    Same,
    Different {
        /// Names the Application's own objects among those that were read.
        own: BTreeSet<String>,
        /// Names the objects and fields of the output that differ.
        fields: Vec<String>,
    },
    Unknown,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct RunnerStatus {
    /// This is true while any render for Argo CD is arriving, waiting or running.
    pub has_renders: bool,
    /// This is true once the runner has been asked to stop. It goes on serving the repo server, which is stopping too.
    pub is_draining: bool,
    pub sandbox: Sandbox,
}

/// Says which parts of the render sandbox the kernel supports.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Sandbox {
    /// Landlock keeps a render from other files.
    pub landlock: bool,
    /// A seccomp filter keeps a render from the network and the broker's socket.
    pub seccomp: bool,
}
