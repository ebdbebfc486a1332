//! Running the `git` program on a temporary bare repository, within bounds.

use std::convert::Infallible;
use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use bytes::Bytes;
use rustix::process::{Pid, Signal, kill_process_group};
use tempfile::TempDir;
use tokio::io::{AsyncRead, AsyncReadExt};
use tokio::process::Command;

use crate::registry::Problem;
use crate::registry::buffer::Budget;
use crate::registry::credentials::GitAccess;
use crate::source::describe_io;

const MEASURE_EVERY: Duration = Duration::from_millis(100);
const MAX_MESSAGE_BYTES: usize = 4 << 10;
const CHUNK_BYTES: usize = 64 << 10;

/// Inside a Git hook these name the user's own repository.
const INHERITED: [&str; 4] = ["GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_OBJECT_DIRECTORY", "GIT_COMMON_DIR"];

const SETTINGS: [&str; 5] = [
    // The pack stays one file, which is quick to write and to measure.
    "fetch.unpackLimit=1",
    "pack.threads=1",
    "gc.auto=0",
    "maintenance.auto=false",
    // A larger file is streamed, and not held in memory.
    "core.bigFileThreshold=16m",
];

pub struct Git<'a> {
    url: &'a str,
    access: &'a GitAccess,
    budget: &'a Budget,
    /// Holds the repository, and beside it the files of `access`.
    folder: TempDir,
}

impl<'a> Git<'a> {
    pub async fn init(url: &'a str, access: &'a GitAccess, budget: &'a Budget) -> Result<Self, Problem> {
        let git = Self { url, access, budget, folder: prepare_folder(access).map_err(no_scratch_folder)? };
        git.run(&["init", "--quiet", "--bare", "--template="], CHUNK_BYTES).await?;
        Ok(git)
    }

    /// Makes `FETCH_HEAD` that revision. Git has no limit on what it receives, so that is measured as it arrives.
    pub async fn fetch(&self, revision: &str, max_bytes: usize) -> Result<(), Problem> {
        let arguments =
            ["fetch", "--quiet", "--depth=1", "--no-tags", "--no-recurse-submodules", "--", self.url, revision];
        tokio::select! {
            fetched = self.run(&arguments, CHUNK_BYTES) => fetched.map(drop),
            Err(too_large) = self.watch_size(max_bytes) => Err(too_large),
        }
    }

    /// What the command prints.
    pub async fn run(&self, arguments: &[&str], max_bytes: usize) -> Result<Bytes, Problem> {
        let lost = |error: io::Error| Problem::Invalid(format!("cannot run `git`: {}", describe_io(&error)));
        let mut child = self.command().args(arguments).spawn().map_err(lost)?;
        let mut group = ProcessGroup(child.id().and_then(|id| Pid::from_raw(id.cast_signed())));
        let pipes = child.stdout.take().zip(child.stderr.take());
        let (mut stdout, stderr) = pipes.ok_or_else(|| lost(io::ErrorKind::BrokenPipe.into()))?;
        let output = async {
            let mut output = self.budget.buffer();
            let mut chunk = vec![0; CHUNK_BYTES];
            loop {
                match stdout.read(&mut chunk).await.map_err(lost)? {
                    0 => return Ok(output.into_bytes()),
                    length if output.len() + length > max_bytes => return Err(Problem::BaseTooLarge(max_bytes)),
                    length => output.push(&chunk[..length])?,
                }
            }
        };
        let (output, message) = tokio::try_join!(output, async { read_message(stderr).await.map_err(lost) })?;
        let status = child.wait().await.map_err(lost)?;
        group.0 = None;
        if !status.success() {
            return Err(Problem::Git { message, advice: self.access.advice.clone() });
        }
        Ok(output)
    }

    /// Git keeps our environment, which on a laptop has the user's credentials.
    fn command(&self) -> Command {
        let mut command = Command::new("git");
        command.current_dir(self.folder.path()).env("GIT_DIR", self.folder.path().join("repository"));
        for name in INHERITED {
            command.env_remove(name);
        }
        command.env("GIT_ALLOW_PROTOCOL", "https:http:ssh").env("GIT_LFS_SKIP_SMUDGE", "1");
        // A question on the terminal would stop a process that is not in the foreground.
        command.env("GIT_TERMINAL_PROMPT", "0").env("SSH_ASKPASS_REQUIRE", "force");
        command.envs(self.access.environment.iter().cloned());
        command.args(SETTINGS.into_iter().flat_map(|setting| ["-c", setting]));
        // These may hold secrets, and any process can read a command line.
        for (index, (name, value)) in self.access.settings.iter().enumerate() {
            command.env(format!("GIT_CONFIG_KEY_{index}"), name).env(format!("GIT_CONFIG_VALUE_{index}"), value);
            command.env("GIT_CONFIG_COUNT", (index + 1).to_string());
        }
        if !self.access.ssh_options.is_empty() {
            command.env("GIT_SSH_COMMAND", format!("ssh -o {}", self.access.ssh_options.join(" -o ")));
        }
        command.process_group(0).stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    async fn watch_size(&self, max_bytes: usize) -> Result<Infallible, Problem> {
        loop {
            tokio::time::sleep(MEASURE_EVERY).await;
            if size_of_folder(self.folder.path()) > max_bytes as u64 {
                return Err(Problem::BaseTooLarge(max_bytes));
            }
        }
    }
}

/// Ends Git with its helpers when a download is given up.
struct ProcessGroup(Option<Pid>);

impl Drop for ProcessGroup {
    fn drop(&mut self) {
        if let Some(leader) = self.0 {
            _ = kill_process_group(leader, Signal::KILL);
        }
    }
}

fn prepare_folder(access: &GitAccess) -> io::Result<TempDir> {
    let private = Permissions::from_mode(0o700);
    let folder = tempfile::Builder::new().prefix("argocd-templating-git-").permissions(private).tempdir()?;
    for (name, content) in &access.files {
        let path = folder.path().join(name);
        fs::write(&path, content)?;
        // `ssh` refuses a key that others may read.
        fs::set_permissions(path, Permissions::from_mode(0o600))?;
    }
    // Kustomize reads a checkout, in which these two attributes have no effect.
    let info = folder.path().join("repository/info");
    fs::create_dir_all(&info)?;
    fs::write(info.join("attributes"), "* -export-ignore -export-subst\n")?;
    Ok(folder)
}

fn no_scratch_folder(error: io::Error) -> Problem {
    let folder = std::env::temp_dir();
    Problem::Invalid(format!(
        "Git cannot use {}: {}; set TMPDIR to another folder",
        folder.display(),
        describe_io(&error)
    ))
}

/// The start of what Git says. The rest is read too, so that Git is not blocked.
async fn read_message(mut stderr: impl AsyncRead + Unpin) -> io::Result<String> {
    let mut message = Vec::new();
    (&mut stderr).take(MAX_MESSAGE_BYTES as u64).read_to_end(&mut message).await?;
    tokio::io::copy(&mut stderr, &mut tokio::io::sink()).await?;
    Ok(String::from_utf8_lossy(&message).trim().to_owned())
}

/// Git adds and removes files meanwhile, so those that cannot be read are passed over.
fn size_of_folder(folder: &Path) -> u64 {
    let size = |entry: fs::DirEntry| match entry.metadata() {
        Ok(metadata) if metadata.is_dir() => size_of_folder(&entry.path()),
        Ok(metadata) => metadata.len(),
        Err(_) => 0,
    };
    fs::read_dir(folder).into_iter().flatten().flatten().map(size).sum()
}
