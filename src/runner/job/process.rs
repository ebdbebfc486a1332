//! This module starts a job's child process, exchanges messages with it, and cleans up after it.

use std::io::{self, ErrorKind};
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::Stdio;
use std::time::Duration;
use std::{env, fs};

use serde::Serialize;
use tempfile::TempDir;
use tokio::io::{AsyncReadExt, BufReader};
use tokio::process::{Child, ChildStdin, ChildStdout, Command};

use super::stop::Stop;
use crate::runner::child::FromChild;
use crate::sidecar::frame;

const MAX_STDERR_BYTES: u64 = 4 << 10;
/// The programs that a child has started end a moment after it, and may write a file until then.
const STRAGGLER_TIME: Duration = Duration::from_secs(1);

/// The child is killed, and its scratch folder is deleted, when this is dropped.
pub struct ChildProcess {
    input: ChildStdin,
    output: BufReader<ChildStdout>,
    max_message_bytes: usize,
    /// This is `Some` until `drop` takes it.
    resources: Option<(Child, TempDir)>,
}

impl ChildProcess {
    pub fn start(program: &Path, scratch: TempDir, max_message_bytes: usize) -> io::Result<Self> {
        let mut command = Command::new(program);
        command
            .arg("job")
            .env_clear()
            .env("TMPDIR", scratch.path())
            .envs(env::var_os("PATH").map(|path| ("PATH", path)));
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).kill_on_drop(true);
        let mut child = command.spawn()?;
        let (input, output) = child.stdin.take().zip(child.stdout.take()).ok_or(ErrorKind::BrokenPipe)?;
        Ok(Self { input, output: BufReader::new(output), max_message_bytes, resources: Some((child, scratch)) })
    }

    pub async fn send(&mut self, head: &impl Serialize, body: &[u8]) -> Result<(), Stop> {
        match frame::send(&mut self.input, head, body).await {
            Ok(()) => Ok(()),
            Err(_) => Err(self.cause_of_end().await),
        }
    }

    pub async fn receive(&mut self) -> Result<(FromChild, Vec<u8>), Stop> {
        match frame::receive(&mut self.output, self.max_message_bytes).await {
            Ok(message) => Ok(message),
            Err(error) if error.kind() == ErrorKind::UnexpectedEof => Err(self.cause_of_end().await),
            Err(_) => Err(Stop::Crashed("the render's process sent a message that cannot be read".into())),
        }
    }

    async fn cause_of_end(&mut self) -> Stop {
        let Some((child, _)) = &mut self.resources else { return Stop::Killed };
        let mut stderr_text = Vec::new();
        if let Some(stderr) = child.stderr.take() {
            let _ = stderr.take(MAX_STDERR_BYTES).read_to_end(&mut stderr_text).await;
        }
        let stderr_text = String::from_utf8_lossy(&stderr_text);
        match (child.wait().await, stderr_text.trim()) {
            (Ok(status), _) if matches!(status.signal(), Some(libc::SIGKILL | libc::SIGTERM)) => Stop::Killed,
            (Ok(status), "") => Stop::Crashed(format!("the render's process has ended ({status})")),
            (_, message) => Stop::Crashed(message.trim_start_matches("error: ").to_owned()),
        }
    }
}

impl Drop for ChildProcess {
    fn drop(&mut self) {
        let Some((mut child, scratch)) = self.resources.take() else { return };
        let _ = child.start_kill();
        tokio::spawn(async move {
            let _ = child.wait().await;
            if fs::remove_dir(&scratch).is_err() {
                tokio::time::sleep(STRAGGLER_TIME).await;
                tokio::task::spawn_blocking(|| drop(scratch));
            }
        });
    }
}
