//! One connection to the runner: a render from its start to its end, or a request of the broker's.

use std::collections::HashSet;
use std::io;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::UnixStream;
use tokio::task::spawn_blocking;

use super::queue::{Claimant, Turn};
use super::{Runner, trial};
use crate::argocd::CacheEntry;
use crate::refresh::Outcome;
use crate::sidecar::protocol::{self, FromRender, ToRunner, Unseen};

/// The broker has heard of a render by this time after its source was kept.
const RECORDING_TIME: Duration = Duration::from_secs(30);

pub async fn serve(runner: Arc<Runner>, stream: UnixStream) -> io::Result<()> {
    let mut peer = Peer(BufReader::new(stream));
    match peer.receive().await? {
        ToRunner::Enter(id, entry) => {
            let started = Instant::now();
            runner.renders.fetch_add(1, Ordering::Relaxed);
            // A render that vanishes was killed, which says nothing about its source.
            let unreported = attend(&runner, &mut peer, &entry).await.unwrap_or(Some(Outcome::Blocked));
            runner.renders.fetch_sub(1, Ordering::Relaxed);
            if let Some(outcome) = unreported {
                let (took, age) = (started.elapsed(), Duration::ZERO);
                runner.relay.report(Unseen { id, entry: *entry, outcome, took, age });
            }
        }
        ToRunner::Trial(id) => {
            let comparison = peer.while_there(trial::compare(&runner, id)).await?;
            peer.send(&comparison).await?;
        }
        ToRunner::Forget(ids) => spawn_blocking(move || runner.kept.forget(|id, _| ids.contains(&id))).await?,
        ToRunner::Retain(ids) => {
            let wanted: HashSet<_> = ids.into_iter().collect();
            spawn_blocking(move || runner.kept.forget(|id, age| age > RECORDING_TIME && !wanted.contains(&id))).await?;
        }
        ToRunner::HasRenders => peer.send(&runner.has_renders()).await?,
    }
    Ok(())
}

/// Sees one render through, and gives its outcome if the broker has yet to learn it.
async fn attend(runner: &Arc<Runner>, peer: &mut Peer, entry: &CacheEntry) -> io::Result<Option<Outcome>> {
    let mut turn = wait_for_turn(runner, peer, entry).await?;
    loop {
        match peer.receive().await? {
            FromRender::StepAside => drop(turn.take()),
            FromRender::Resume => turn = wait_for_turn(runner, peer, entry).await?,
            FromRender::Keep(replay, digest) => {
                let runner = Arc::clone(runner);
                if let Err(error) = spawn_blocking(move || runner.kept.keep(*replay, digest)).await? {
                    let application = &entry.application;
                    tracing::warn!(%application, %error, "cannot keep a source, so any change it read refreshes it");
                }
                drop(turn.take());
                peer.send(&()).await?;
            }
            FromRender::Done(outcome) => return Ok(outcome),
        }
    }
}

async fn wait_for_turn(runner: &Runner, peer: &mut Peer, entry: &CacheEntry) -> io::Result<Option<Turn>> {
    let turn =
        peer.while_there(runner.queue.turn(Claimant { project: entry.project.clone(), is_trial: false })).await?;
    peer.send(&()).await?;
    Ok(turn)
}

struct Peer(BufReader<UnixStream>);

impl Peer {
    async fn receive<T: DeserializeOwned>(&mut self) -> io::Result<T> {
        let mut line = Vec::new();
        self.0.read_until(b'\n', &mut line).await?;
        Ok(serde_json::from_slice(&line)?)
    }

    async fn send(&mut self, message: &impl Serialize) -> io::Result<()> {
        self.0.write_all(&protocol::line(message)?).await
    }

    /// Does `work`, unless the peer stops waiting for it.
    async fn while_there<T>(&mut self, work: impl Future<Output = T>) -> io::Result<T> {
        tokio::select! {
            result = work => Ok(result),
            _ = self.0.fill_buf() => Err(io::ErrorKind::ConnectionAborted.into()),
        }
    }
}
