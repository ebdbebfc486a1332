//! Running the `git` program on a temporary bare repository, within bounds.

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

use crate::registry::buffer::Budget;
use crate::registry::credentials::GitAccess;
use crate::registry::{Downloader, Problem};
use crate::source::{Scratch, describe_io};

/// Each Git process may take this part of the memory for downloads, besides what any program needs.
const SHARE_OF_MEMORY: usize = 4;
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
    scratch: Scratch,
    /// It comes last, so that it is dropped when the programs have been ended.
    _orphans: Orphans,
}

impl<'a> Git<'a> {
    pub async fn init(url: &'a str, access: &'a GitAccess, downloader: &'a Downloader) -> Result<Self, Problem> {
        let scratch = Scratch::create(downloader.options.memory_bytes / SHARE_OF_MEMORY);
        let scratch = scratch.map_err(|error| Problem::Invalid(error.to_string()))?;
        prepare_folder(scratch.root(), access).map_err(cannot_run)?;
        let git = Self { url, access, budget: &downloader.budget, _orphans: Orphans(scratch.process_group()), scratch };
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

    /// Git keeps our environment, which on a laptop has the user's credentials.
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
        // These may hold secrets, and any process can read a command line.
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

/// A Git that is given up must stop writing before its folder is removed.
impl Drop for Git<'_> {
    fn drop(&mut self) {
        self.scratch.end_programs();
    }
}

/// The broker is the first process of its container, so it inherits the helpers of a Git that was ended.
struct Orphans(Pid);

impl Drop for Orphans {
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
