//! Rendering a kept source again, to learn whether its output has changed.

use std::io;
use std::process::Stdio;
use std::sync::Arc;

use tokio::io::AsyncWriteExt;
use tokio::process::Command;

use super::Runner;
use super::kept::Source;
use super::queue::Claimant;
use crate::refresh::RenderId;
use crate::sidecar::protocol::{Comparison, Replayed};

pub async fn compare(runner: &Runner, id: RenderId) -> Comparison {
    let Some(source) = runner.kept.get(id) else { return Comparison::Unknown };
    match replay(runner, &source).await {
        Ok(replayed) if replayed.digest == source.digest => Comparison::Same,
        Ok(replayed) => Comparison::Different { own: replayed.own },
        Err(error) => {
            tracing::warn!(render = %id, %error, "a trial render gave no result");
            Comparison::Unknown
        }
    }
}

/// Like every render, a trial has a process of its own, so that it can fail in any way.
async fn replay(runner: &Runner, source: &Arc<Source>) -> io::Result<Replayed> {
    let replay = tokio::task::spawn_blocking({
        let source = Arc::clone(source);
        move || source.replay()
    });
    let replay = replay.await??;
    let _turn = runner.queue.turn(Claimant { project: replay.job.entry.project.clone(), is_trial: true }).await;

    let mut command = Command::new(&runner.program);
    command.arg("replay").envs(runner.environment.iter().cloned()).kill_on_drop(true);
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
    if let Some(mut stdin) = child.stdin.take() {
        stdin.write_all(&serde_json::to_vec(&replay)?).await?;
    }
    let output = child.wait_with_output().await?;
    if !output.status.success() {
        return Err(io::Error::other(format!("{}: {}", output.status, String::from_utf8_lossy(&output.stderr).trim())));
    }
    Ok(serde_json::from_slice(&output.stdout)?)
}
