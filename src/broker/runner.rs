//! The broker's end of the runner's socket.

use std::collections::HashMap;
use std::io;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use futures::FutureExt;
use futures::future::BoxFuture;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::UnixStream;

use crate::refresh::{Findings, KeptSources, Read, RenderId, Verdict};
use crate::sidecar::Sockets;
use crate::sidecar::protocol::{self, Comparison, ToRunner};

/// Enough for a trial to wait for a slow render, and to be one.
const PATIENCE: Duration = Duration::from_secs(120);

pub struct Runner {
    sockets: Sockets,
    /// For each running trial, what its own session has read.
    trials: Mutex<HashMap<RenderId, Option<Vec<Read>>>>,
}

impl Runner {
    pub fn new(sockets: Sockets) -> Self {
        Self { sockets, trials: Mutex::default() }
    }

    pub fn trial_has_read(&self, id: RenderId, reads: Vec<Read>) {
        self.trials().entry(id).and_modify(|known| *known = Some(reads));
    }

    /// Whether any render for Argo CD is running, or waiting for its turn.
    pub async fn has_renders(&self) -> bool {
        let answer = self.ask(ToRunner::HasRenders).await;
        answer.is_ok_and(|answer| serde_json::from_slice(&answer).unwrap_or(false))
    }

    /// Gives all that the runner answers.
    async fn ask(&self, message: ToRunner) -> io::Result<Vec<u8>> {
        let exchange = async {
            let (mut stream, mut answer) = (UnixStream::connect(self.sockets.runner()).await?, Vec::new());
            stream.write_all(&protocol::line(&message)?).await?;
            stream.read_to_end(&mut answer).await.map(|_| answer)
        };
        tokio::time::timeout(PATIENCE, exchange).await?
    }

    fn trials(&self) -> MutexGuard<'_, HashMap<RenderId, Option<Vec<Read>>>> {
        self.trials.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// A runner that is away has lost its sources, so there is nothing to try and nothing to forget.
impl KeptSources for Runner {
    fn trial(&self, id: RenderId) -> BoxFuture<'_, Verdict> {
        Box::pin(async move {
            self.trials().insert(id, None);
            let answer = self.ask(ToRunner::Trial(id)).await;
            let comparison = answer.ok().and_then(|answer| serde_json::from_slice(&answer).ok());
            match (comparison, self.trials().remove(&id).flatten()) {
                (Some(Comparison::Same), Some(reads)) => Verdict::Same { reads, findings: Findings::default() },
                (Some(Comparison::Different { own }), _) => Verdict::Different { own, fields: Vec::new() },
                _ => Verdict::Unknown,
            }
        })
    }

    fn forget(&self, ids: Vec<RenderId>) -> BoxFuture<'_, ()> {
        self.ask(ToRunner::Forget(ids)).map(drop).boxed()
    }

    fn retain(&self, ids: Vec<RenderId>) -> BoxFuture<'_, ()> {
        self.ask(ToRunner::Retain(ids)).map(drop).boxed()
    }
}
