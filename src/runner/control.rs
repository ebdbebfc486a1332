//! This module serves the runner's own socket, which takes requests from the broker and from `generate`.

use std::collections::HashSet;
use std::io;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures::stream;
use tokio::io::AsyncReadExt;
use tokio::net::UnixStream;

use super::Runner;
use super::child::ManifestFormat;
use super::client::{FromRunner, HEARTBEAT, Submission};
use super::job::{self, Job, JobAnswer};
use super::upload::{self, Packing};
use crate::refresh::RenderId;
use crate::sidecar::frame;
use crate::sidecar::protocol::ToRunner;
use crate::source::Error;

/// `Retain` spares sources younger than this, because the broker may not have heard of their renders yet.
const GRACE_PERIOD: Duration = Duration::from_secs(30);
const MAX_MESSAGE_BYTES: usize = 64 << 20;

pub async fn serve(runner: Arc<Runner>, mut stream: UnixStream) -> io::Result<()> {
    match frame::receive(&mut stream, MAX_MESSAGE_BYTES).await?.0 {
        ToRunner::Generate => generate(&runner, stream).await,
        ToRunner::Trial(id) => {
            let comparison = tokio::select! {
                comparison = job::trial(&runner, id) => comparison,
                _ = stream.read_u8() => return Ok(()),
            };
            frame::send(&mut stream, &comparison, &[]).await
        }
        ToRunner::Forget(ids) => forget(&runner, stream, move |id, _| ids.contains(&id)).await,
        ToRunner::Retain(ids) => {
            let wanted: HashSet<_> = ids.into_iter().collect();
            forget(&runner, stream, move |id, age| age > GRACE_PERIOD && !wanted.contains(&id)).await
        }
        ToRunner::Status => frame::send(&mut stream, &runner.status(), &[]).await,
    }
}

async fn forget(
    runner: &Arc<Runner>,
    mut stream: UnixStream,
    is_unwanted: impl Fn(RenderId, Duration) -> bool + Send + 'static,
) -> io::Result<()> {
    let runner = Arc::clone(runner);
    tokio::task::spawn_blocking(move || runner.store.forget(is_unwanted)).await?;
    frame::send(&mut stream, &(), &[]).await
}

async fn generate(runner: &Arc<Runner>, mut stream: UnixStream) -> io::Result<()> {
    let _request = Arc::clone(&runner.requests);
    let (Submission { request, folder, limits }, _) = frame::receive(&mut stream, MAX_MESSAGE_BYTES).await?;
    let chunks =
        stream::try_unfold(&mut stream, async |stream| match frame::receive(stream, MAX_MESSAGE_BYTES).await {
            Ok(((), chunk)) if chunk.is_empty() => Ok(None),
            Ok(((), chunk)) => Ok(Some((chunk.into(), stream))),
            Err(error) => Err(Error::at("the files did not arrive", error)),
        });
    let tree = upload::receive(runner, chunks, Packing::Tar).await;

    let mut answer = pin!(async {
        match Job::new(request, &folder, limits.unwrap_or(runner.limits)) {
            Ok(job) => job::render(runner, job, tree, ManifestFormat::Yaml, None).await,
            Err(error) => JobAnswer { result: Err(error), warnings: Vec::new() },
        }
    });
    let JobAnswer { result, warnings } = loop {
        tokio::select! {
            answer = &mut answer => break answer,
            _ = stream.read_u8() => return Ok(()),
            () = tokio::time::sleep(HEARTBEAT) => frame::send(&mut stream, &FromRunner::Working, &[]).await?,
        }
    };
    let error = result.as_ref().err().cloned();
    frame::send(&mut stream, &FromRunner::Answer { error, warnings }, &result.unwrap_or_default()).await
}
