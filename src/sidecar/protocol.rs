//! What the runner and the broker say to each other. Both are one binary, so none of it is public.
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

/// The folder that both containers mount.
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

/// The broker's routes. Each takes JSON, and fails with a `ReadError`.
pub mod route {
    /// Takes [`super::Open`], and answers with [`super::Admitted`].
    pub const OPEN: &str = "/open";
    /// Takes a [`super::Lookup`], and answers with the object or list, or with nothing for "not found".
    pub const LOOKUP: &str = "/lookup";
    /// Takes a `Download`, and answers with its bytes.
    pub const DOWNLOAD: &str = "/download";
    /// Takes [`super::Finish`], and answers when the output may go to Argo CD.
    pub const FINISH: &str = "/finish";
    /// Takes a [`super::RelayedRender`].
    pub const RELAYED: &str = "/relayed";
}

/// Says whose render a connection is for.
#[derive(Clone, Serialize, Deserialize)]
pub struct Open {
    pub id: RenderId,
    pub entry: CacheEntry,
    pub is_trial: bool,
}

/// What the broker tells a render about its Application.
#[derive(Serialize, Deserialize)]
pub struct Admitted {
    pub tracking: Tracking,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Lookup {
    pub query: Query,
    /// The query holds the value of a Secret, so it must be neither logged nor stored.
    pub is_secret: bool,
    pub max_bytes: usize,
}

/// How a render has ended.
#[derive(Clone, Serialize, Deserialize)]
pub struct Finish {
    pub outcome: Outcome,
    pub findings: Findings,
    /// The lookups that found an own object which the output holds.
    pub own_reads: BTreeSet<Query>,
}

impl Finish {
    /// Describes a render of which only the outcome is known.
    pub fn new(outcome: Outcome) -> Self {
        Self { outcome, findings: Findings::default(), own_reads: BTreeSet::new() }
    }
}

/// A render that had no connection of its own, because it looked nothing up or the broker was away.
#[derive(Clone, Serialize, Deserialize)]
pub struct RelayedRender {
    pub id: RenderId,
    pub entry: CacheEntry,
    pub finish: Finish,
    pub took: Duration,
    /// The time since it ended.
    pub age: Duration,
}

#[derive(Serialize, Deserialize)]
pub enum ToRunner {
    /// Comes from the command `generate`. The runner's own messages follow.
    Generate,
    /// Is answered with a [`Comparison`].
    Trial(RenderId),
    Forget(Vec<RenderId>),
    /// Forgets all sources but these, and those that the broker may not have heard of yet.
    Retain(Vec<RenderId>),
    /// Is answered with a [`RunnerStatus`].
    Status,
}

/// What a trial has shown.
#[derive(Serialize, Deserialize)]
pub enum Comparison {
    Same,
    Different {
        /// The Application's own objects among those that were read.
        own: BTreeSet<String>,
        /// The objects and fields of the output that differ.
        fields: Vec<String>,
    },
    Unknown,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct RunnerStatus {
    /// Whether any render for Argo CD is arriving, waiting or running.
    pub has_renders: bool,
    /// Whether it has been asked to end, and goes on serving a repo server that is ending too.
    pub is_draining: bool,
    pub sandbox: Sandbox,
}

/// The parts of the renders' sandbox that the kernel has.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Sandbox {
    /// Landlock keeps a render from other files.
    pub landlock: bool,
    /// A seccomp filter keeps it from the network and the broker's socket.
    pub seccomp: bool,
}
