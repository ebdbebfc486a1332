//! What `generate`, the runner and the broker say to each other. All three are one binary, so none of it is public.
//!
//! The broker speaks HTTP, and one connection is one render. The runner takes one JSON message a line. Both see the
//! end of a connection, so a render that is killed leaves nothing behind.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::argocd::{CacheEntry, Digest, Request};
use crate::cluster::Query;
use crate::engine::functions::Entropy;
use crate::refresh::{Outcome, RenderId};

/// The folder that both containers mount.
#[derive(Clone, Debug)]
pub struct Sockets(pub PathBuf);

impl Sockets {
    pub const VARIABLE: &str = "ARGOCD_TEMPLATING_SOCKET_DIR";

    pub fn broker(&self) -> PathBuf {
        self.0.join("broker.sock")
    }

    pub fn runner(&self) -> PathBuf {
        self.0.join("runner.sock")
    }
}

/// The broker's routes. Each takes JSON, and fails with a `ReadError`.
pub mod route {
    /// [`super::Open`], answered with a `Tracking`.
    pub const OPEN: &str = "/open";
    /// [`super::Lookup`], answered with the object or list, or with nothing for "not found".
    pub const LOOKUP: &str = "/lookup";
    /// A `Download`, answered with its bytes.
    pub const DOWNLOAD: &str = "/download";
    /// An `Outcome`, answered when the output may be printed.
    pub const FINISH: &str = "/finish";
    /// [`super::Unseen`], from the runner.
    pub const UNSEEN: &str = "/unseen";
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Open {
    pub id: RenderId,
    pub entry: CacheEntry,
    pub is_trial: bool,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Lookup {
    pub query: Query,
    /// The query holds the value of a Secret, so it must be neither logged nor stored.
    pub is_secret: bool,
    pub max_bytes: usize,
}

/// A render that did not reach the broker: it looked nothing up, or the broker was away.
#[derive(Clone, Serialize, Deserialize)]
pub struct Unseen {
    pub id: RenderId,
    pub entry: CacheEntry,
    pub outcome: Outcome,
    pub took: Duration,
    /// The time since it ended.
    pub age: Duration,
}

#[derive(Serialize, Deserialize)]
pub enum ToRunner {
    /// From `generate`, answered with `null` when it is its turn. [`FromRender`] messages follow.
    Enter(RenderId, Box<CacheEntry>),
    /// From the broker, answered with a [`Comparison`].
    Trial(RenderId),
    Forget(Vec<RenderId>),
    /// Forget all but these, and those that the broker may not have heard of yet.
    Retain(Vec<RenderId>),
    /// Answered with whether any render for Argo CD is under way.
    HasRenders,
}

#[derive(Serialize, Deserialize)]
pub enum FromRender {
    /// Gives up the turn while the render waits for the network.
    StepAside,
    /// Answered with `null` when it is the render's turn again.
    Resume,
    /// Answered with `null` when the files are no longer needed.
    Keep(Box<Replay>, Digest),
    /// The render is over. The outcome is given if the broker does not know it.
    Done(Option<Outcome>),
}

/// All that a render starts from, apart from the cluster, the clock and randomness.
#[derive(Clone, Serialize, Deserialize)]
pub struct Job {
    pub id: RenderId,
    pub request: Request,
    pub entry: CacheEntry,
    pub repository: PathBuf,
    /// The source's folder within `repository`.
    pub folder: PathBuf,
}

/// A job with the clock and the random values that it had. A trial reads one from stdin.
#[derive(Serialize, Deserialize)]
pub struct Replay {
    pub job: Job,
    pub entropy: Entropy,
}

/// What a trial writes to stdout.
#[derive(Serialize, Deserialize)]
pub struct Replayed {
    /// Of the manifests, or of the error.
    pub digest: Digest,
    /// The Application's own objects among those that were read.
    pub own: BTreeSet<String>,
}

#[derive(Serialize, Deserialize)]
pub enum Comparison {
    Same,
    Different { own: BTreeSet<String> },
    Unknown,
}

/// One message of the runner's socket.
pub fn line(message: &impl Serialize) -> std::io::Result<Vec<u8>> {
    let mut line = serde_json::to_vec(message)?;
    line.push(b'\n');
    Ok(line)
}
