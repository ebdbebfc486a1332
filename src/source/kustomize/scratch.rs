//! This module provides the folder that a build works in, and the janitor that removes it if the render dies.
//!
//! Rendered templates may hold Secrets, and a render that passes a limit or gets a signal runs no destructor. The
//! janitor is another process, which notices the end of a pipe. It leads the process group of every program that the
//! build starts, and ends those too.

use std::env;
use std::fs::{self, OpenOptions, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use rustix::process::{Pid, Signal, getpid, kill_process_group};

use super::ROLE_VARIABLE;
use crate::source::error::{Error, Result};
use crate::source::repository::describe;

pub const JANITOR_ROLE: &str = "janitor";

const PREFIX: &str = "argocd-templating-kustomize-";

/// A scratch folder is private, and does not outlive this process.
pub struct Scratch {
    root: PathBuf,
    janitor: Child,
    /// Each program may use this much memory.
    memory_bytes: usize,
}

impl Scratch {
    pub fn create(memory_bytes: usize) -> Result<Self> {
        Self::try_create(memory_bytes).map_err(|error| failure(&error))
    }

    fn try_create(memory_bytes: usize) -> io::Result<Self> {
        let private = Permissions::from_mode(0o700);
        let folder = tempfile::Builder::new().prefix(PREFIX).permissions(private).tempdir()?;
        let janitor = Command::new(env::current_exe()?)
            .env_clear()
            .env(ROLE_VARIABLE, JANITOR_ROLE)
            .current_dir(&folder)
            .process_group(0)
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()?;
        // The root is canonical because Kustomize's messages have real paths.
        let root = fs::canonicalize(folder.keep())?;
        Ok(Self { root, janitor, memory_bytes })
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    pub fn process_group(&self) -> Pid {
        Pid::from_child(&self.janitor)
    }

    /// Prepares a program that is killed when the scratch folder is removed.
    pub fn command(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        command.process_group(self.process_group().as_raw_nonzero().get()).current_dir(&self.root).stdin(Stdio::null());
        command
    }

    /// Starts a command from [`Self::command`], with pipes for its output and a limit on its memory.
    pub fn start(&self, command: &mut Command) -> io::Result<Child> {
        let child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
        limit_memory(&child, self.memory_bytes);
        Ok(child)
    }

    /// Kills every program that was started, with its children, and the janitor. Afterwards `self` may only be dropped.
    pub fn end_programs(&self) {
        _ = kill_process_group(self.process_group(), Signal::KILL);
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        _ = fs::remove_dir_all(&self.root);
        self.end_programs();
        _ = self.janitor.wait();
    }
}

#[cfg(target_os = "linux")]
fn limit_memory(child: &Child, bytes: usize) {
    use rustix::process::{Resource, Rlimit, prlimit};
    let limit = Some(bytes.saturating_add(crate::source::SourceLimits::KUSTOMIZE_OVERHEAD) as u64);
    // This fails if the child has ended or already has a lower limit.
    _ = prlimit(Some(Pid::from_child(child)), Resource::Data, Rlimit { current: limit, maximum: limit });
}

#[cfg(not(target_os = "linux"))]
fn limit_memory(_: &Child, _: usize) {}

pub fn run_janitor() -> io::Result<()> {
    let folder = env::current_dir()?;
    if !folder.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(PREFIX.as_bytes())) {
        return Err(io::ErrorKind::InvalidInput.into());
    }
    _ = io::copy(&mut io::stdin(), &mut io::sink());
    // A program that is still running can add a file while the folder is being emptied.
    for _ in 0..10 {
        if fs::remove_dir_all(&folder).is_ok() {
            break;
        }
    }
    Ok(kill_process_group(getpid(), Signal::KILL)?)
}

/// Writes a file and the folders above it. It never replaces one, so what was checked stays as it was.
pub fn write_new(path: &Path, content: &[u8]) -> Result<()> {
    let write = || {
        fs::create_dir_all(path.parent().unwrap_or(path))?;
        OpenOptions::new().write(true).create_new(true).open(path)?.write_all(content)
    };
    write().map_err(|error| failure(&error))
}

pub fn failure(error: &io::Error) -> Error {
    Error::new(format!(
        "cannot use a scratch folder for Kustomize in {}: {}",
        env::temp_dir().display(),
        describe(error)
    ))
    .help("set TMPDIR to a folder that can be written to and has room")
}
