//! This module runs the `git` program on a temporary bare repository, with limits on memory and size.

use std::convert::Infallible;
use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Command;
use std::time::Duration;
use std::{io, thread};

use bytes::Bytes;
use rustix::process::{Pid, WaitOptions, waitpgid};
use tokio::io::{AsyncRead, AsyncReadExt};
use tokio::process::{ChildStderr, ChildStdout};

use crate::registry::buffer::MemoryBudget;
use crate::registry::credentials::GitAccess;
use crate::registry::{Downloader, Problem};
use crate::source::{Scratch, describe_io};

/// Each Git process may use the download memory divided by this number, besides what any program needs.
const SHARE_OF_MEMORY: usize = 4;
const MEASURE_EVERY: Duration = Duration::from_millis(100);
const MAX_MESSAGE_BYTES: usize = 4 << 10;
const CHUNK_BYTES: usize = 64 << 10;

/// These variables are removed, because inside a Git hook they name the user's own repository.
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
    budget: &'a MemoryBudget,
    /// This folder holds the repository, and beside it the files of `access`.
    scratch: Scratch,
    /// This field comes last, so that it is dropped after the programs have been killed.
    _reaper: OrphanReaper,
}

impl<'a> Git<'a> {
    pub async fn init(url: &'a str, access: &'a GitAccess, downloader: &'a Downloader) -> Result<Self, Problem> {
        let scratch = Scratch::create(downloader.options.memory_bytes / SHARE_OF_MEMORY);
        let scratch = scratch.map_err(|error| Problem::Invalid(error.to_string()))?;
        prepare_folder(scratch.root(), access).map_err(cannot_run)?;
        let git =
            Self { url, access, budget: &downloader.budget, _reaper: OrphanReaper(scratch.process_group()), scratch };
        git.run(&["init", "--quiet", "--bare", "--template="], CHUNK_BYTES).await?;
        Ok(git)
    }

    /// Fetches a revision as `FETCH_HEAD`. Git has no limit on what it receives, so the folder is measured meanwhile.
    pub async fn fetch(&self, revision: &str, max_bytes: usize) -> Result<(), Problem> {
        let arguments =
            ["fetch", "--quiet", "--depth=1", "--no-tags", "--no-recurse-submodules", "--", self.url, revision];
        tokio::select! {
            fetched = self.run(&arguments, CHUNK_BYTES) => fetched.map(drop),
            Err(too_large) = self.watch_size(max_bytes) => Err(too_large),
        }
    }

    /// Runs a Git command and returns its standard output.
    pub async fn run(&self, arguments: &[&str], max_bytes: usize) -> Result<Bytes, Problem> {
        let mut child = self.scratch.start(self.command().args(arguments)).map_err(cannot_run)?;
        let pipes = child.stdout.take().zip(child.stderr.take());
        let (stdout, stderr) = pipes.ok_or_else(|| cannot_run(io::ErrorKind::BrokenPipe.into()))?;
        let mut stdout = ChildStdout::from_std(stdout).map_err(cannot_run)?;
        let stderr = ChildStderr::from_std(stderr).map_err(cannot_run)?;
        let output = async {
            let mut output = self.budget.buffer();
            let mut chunk = vec![0; CHUNK_BYTES];
            loop {
                match stdout.read(&mut chunk).await.map_err(cannot_run)? {
                    0 => return Ok(output.into_bytes()),
                    length if output.len() + length > max_bytes => return Err(Problem::BaseTooLarge(max_bytes)),
                    length => output.push(&chunk[..length])?,
                }
            }
        };
        let (output, message) = tokio::try_join!(output, async { read_message(stderr).await.map_err(cannot_run) })?;
        let status = tokio::task::spawn_blocking(move || child.wait()).await;
        let status = status.map_err(io::Error::other).flatten().map_err(cannot_run)?;
        if !status.success() {
            return Err(Problem::Git { message, advice: self.access.advice.clone() });
        }
        Ok(output)
    }

    /// Prepares a Git command. It inherits our environment, which on a laptop has the user's credentials.
    fn command(&self) -> Command {
        let mut command = self.scratch.command("git");
        command.env("GIT_DIR", self.scratch.root().join("repository"));
        for name in INHERITED {
            command.env_remove(name);
        }
        command.env("GIT_ALLOW_PROTOCOL", "https:http:ssh").env("GIT_LFS_SKIP_SMUDGE", "1");
        // A question on the terminal would stop a process that is not in the foreground.
        command.env("GIT_TERMINAL_PROMPT", "0").env("SSH_ASKPASS_REQUIRE", "force");
        command.envs(self.access.environment.iter().cloned());
        command.args(SETTINGS.into_iter().flat_map(|setting| ["-c", setting]));
        // The settings go into the environment, as they may hold secrets and any process can read a command line.
        for (index, (name, value)) in self.access.settings.iter().enumerate() {
            command.env(format!("GIT_CONFIG_KEY_{index}"), name).env(format!("GIT_CONFIG_VALUE_{index}"), value);
            command.env("GIT_CONFIG_COUNT", (index + 1).to_string());
        }
        if !self.access.ssh_options.is_empty() {
            command.env("GIT_SSH_COMMAND", format!("ssh -o {}", self.access.ssh_options.join(" -o ")));
        }
        command
    }

    async fn watch_size(&self, max_bytes: usize) -> Result<Infallible, Problem> {
        loop {
            tokio::time::sleep(MEASURE_EVERY).await;
            if size_of_folder(self.scratch.root()) > max_bytes as u64 {
                return Err(Problem::BaseTooLarge(max_bytes));
            }
        }
    }
}

/// A cancelled Git must stop writing before its folder is removed.
impl Drop for Git<'_> {
    fn drop(&mut self) {
        self.scratch.end_programs();
    }
}

/// Reaps a process group when dropped. As the first process of its container, the broker inherits the helper processes
/// of a Git that was killed.
struct OrphanReaper(Pid);

impl Drop for OrphanReaper {
    fn drop(&mut self) {
        let group = self.0;
        _ = thread::Builder::new().spawn(move || while waitpgid(group, WaitOptions::empty()).is_ok() {});
    }
}

fn prepare_folder(folder: &Path, access: &GitAccess) -> io::Result<()> {
    for (name, content) in &access.files {
        let path = folder.join(name);
        fs::write(&path, content)?;
        // `ssh` refuses a key that others may read.
        fs::set_permissions(path, Permissions::from_mode(0o600))?;
    }
    // Kustomize reads a checkout, in which these two attributes have no effect.
    let info = folder.join("repository/info");
    fs::create_dir_all(&info)?;
    fs::write(info.join("attributes"), "* -export-ignore -export-subst\n")
}

fn cannot_run(error: io::Error) -> Problem {
    Problem::Invalid(format!("cannot run `git`: {}", describe_io(&error)))
}

/// Returns the start of Git's standard error. The rest is drained, so that Git is not blocked.
async fn read_message(mut stderr: impl AsyncRead + Unpin) -> io::Result<String> {
    let mut message = Vec::new();
    (&mut stderr).take(MAX_MESSAGE_BYTES as u64).read_to_end(&mut message).await?;
    tokio::io::copy(&mut stderr, &mut tokio::io::sink()).await?;
    Ok(String::from_utf8_lossy(&message).trim().to_owned())
}

/// Adds up the sizes of a folder's files. Git adds and removes files meanwhile, so unreadable ones are skipped.
fn size_of_folder(folder: &Path) -> u64 {
    let size = |entry: fs::DirEntry| match entry.metadata() {
        Ok(metadata) if metadata.is_dir() => size_of_folder(&entry.path()),
        Ok(metadata) => metadata.len(),
        Err(_) => 0,
    };
    fs::read_dir(folder).into_iter().flatten().flatten().map(size).sum()
}
