//! This module is the broker's client for the runner's socket.

use std::collections::HashMap;
use std::io;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use futures::FutureExt;
use futures::future::BoxFuture;
use serde::de::DeserializeOwned;
use tokio::net::UnixStream;

use super::metrics::Metrics;
use crate::refresh::{Findings, Read, RenderId, RunnerControl, TrialVerdict};
use crate::sidecar::process::QUIET_TIME;
use crate::sidecar::protocol::{RunnerStatus, Sandbox, ToRunner, TrialResult};
use crate::sidecar::{Sockets, frame};

/// This allows a trial to wait for a slow render, and then to be slow itself.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(120);
const STATUS_TIMEOUT: Duration = Duration::from_secs(5);
const STATUS_INTERVAL: Duration = Duration::from_secs(5);
const MAX_ANSWER_BYTES: usize = 16 << 20;

pub struct RunnerClient {
    sockets: Sockets,
    /// Holds the reads and findings that each running trial reports on its own connection when it finishes.
    trials: Mutex<Trials>,
    sandbox: Mutex<Option<Sandbox>>,
}

type Trials = HashMap<RenderId, Option<(Vec<Read>, Findings)>>;

impl RunnerClient {
    pub fn new(sockets: Sockets) -> Self {
        Self { sockets, trials: Mutex::default(), sandbox: Mutex::default() }
    }

    pub fn trial_has_read(&self, id: RenderId, reads: Vec<Read>, findings: Findings) {
        self.trials().entry(id).and_modify(|known| *known = Some((reads, findings)));
    }

    /// Returns what the runner last reported about its sandbox.
    pub fn sandbox(&self) -> Option<Sandbox> {
        *self.sandbox.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Keeps [`Self::sandbox`] and its metric current, for ever.
    pub async fn follow_sandbox(self: Arc<Self>, metrics: Arc<Metrics>) {
        loop {
            if let Some(RunnerStatus { sandbox, .. }) = self.status().await {
                *self.sandbox.lock().unwrap_or_else(PoisonError::into_inner) = Some(sandbox);
                metrics.set_sandbox(sandbox);
            }
            tokio::time::sleep(if self.sandbox().is_some() { STATUS_INTERVAL } else { QUIET_TIME }).await;
        }
    }

    /// Returns `None` if the runner does not answer.
    async fn status(&self) -> Option<RunnerStatus> {
        self.ask(ToRunner::Status, STATUS_TIMEOUT).await.ok()
    }

    /// Returns whether any render for Argo CD is running, or waiting for its turn.
    pub async fn has_renders(&self) -> bool {
        self.status().await.is_some_and(|status| status.has_renders)
    }

    /// Waits for a stopping runner, which still takes requests for a while and needs the broker for them.
    pub async fn wait_while_draining(&self) {
        loop {
            tokio::time::sleep(QUIET_TIME).await;
            if !self.status().await.is_some_and(|status| status.is_draining) {
                return;
            }
        }
    }

    async fn ask<T: DeserializeOwned>(&self, message: ToRunner, timeout: Duration) -> io::Result<T> {
        let exchange = async {
            let mut stream = UnixStream::connect(self.sockets.runner()).await?;
            frame::send(&mut stream, &message, &[]).await?;
            Ok(frame::receive(&mut stream, MAX_ANSWER_BYTES).await?.0)
        };
        tokio::time::timeout(timeout, exchange).await?
    }

    fn trials(&self) -> MutexGuard<'_, Trials> {
        self.trials.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// A runner that does not answer has lost its sources, so there is nothing to try and nothing to forget.
impl RunnerControl for RunnerClient {
    fn trial(&self, id: RenderId) -> BoxFuture<'_, TrialVerdict> {
        Box::pin(async move {
            self.trials().insert(id, None);
            let comparison = self.ask(ToRunner::Trial(id), REQUEST_TIMEOUT).await;
            match (comparison, self.trials().remove(&id).flatten()) {
                (Ok(TrialResult::Same), Some((reads, findings))) => TrialVerdict::Same { reads, findings },
                (Ok(TrialResult::Different { own, fields }), _) => TrialVerdict::Different { own, fields },
                _ => TrialVerdict::Unknown,
            }
        })
    }

    fn forget(&self, ids: Vec<RenderId>) -> BoxFuture<'_, ()> {
        self.ask::<()>(ToRunner::Forget(ids), REQUEST_TIMEOUT).map(drop).boxed()
    }

    fn retain(&self, ids: Vec<RenderId>) -> BoxFuture<'_, ()> {
        self.ask::<()>(ToRunner::Retain(ids), REQUEST_TIMEOUT).map(drop).boxed()
    }

    fn sandbox_parts(&self) -> Option<Vec<&'static str>> {
        let Sandbox { landlock, seccomp } = self.sandbox()?;
        Some([landlock.then_some("landlock"), seccomp.then_some("seccomp")].into_iter().flatten().collect())
    }
}
