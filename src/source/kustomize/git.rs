//! Checking out remote bases. Each repository is permitted before it is contacted.

use std::path::Path;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;
use std::{fs, thread};

use super::address::{Checkout, is_disguised};
use super::scratch::{self, Scratch};
use crate::source::Remote;
use crate::source::error::{Error, Result};
use crate::source::repository::describe;

/// The folder, in the scratch folder, that holds every checkout.
pub const CLONES: &str = "git";

const MEASURE_EVERY: Duration = Duration::from_millis(100);
/// The least that a file counts as, so that very many empty ones are bounded too.
const BYTES_PER_FILE: u64 = 4 << 10;

/// Checks out one revision into a new folder.
pub fn check_out(wanted: &Checkout, folder: &Path, scratch: &Scratch, remote: &mut dyn Remote) -> Result<()> {
    remote.permit_base(&wanted.url).map_err(Error::new)?;
    fs::create_dir_all(folder).map_err(|error| scratch::failure(&error))?;
    let git = Git { scratch, url: &wanted.url };
    git.run(folder, &["init", "--quiet"])?;
    git.run(folder, &["remote", "add", "--", "origin", &wanted.url])?;
    git.run(folder, &["fetch", "--quiet", "--depth=1", "--no-recurse-submodules", "--", "origin", &wanted.revision])?;
    git.run(folder, &["checkout", "--quiet", "--no-recurse-submodules", "FETCH_HEAD"])?;
    if wanted.submodules {
        git.add_submodules(folder, remote)?;
    }
    git.check_size()?;
    // Git may have noted credentials there, and a kustomization could read them.
    fs::remove_dir_all(folder.join(".git")).map_err(|error| scratch::failure(&error))
}

struct Git<'a> {
    scratch: &'a Scratch,
    url: &'a str,
}

impl Git<'_> {
    fn add_submodules(&self, folder: &Path, remote: &mut dyn Remote) -> Result<()> {
        if !folder.join(".gitmodules").exists() {
            return Ok(());
        }
        self.run(folder, &["submodule", "--quiet", "init"])?;
        for setting in self.run(folder, &["config", "--local", "--null", "--list"])?.split('\0') {
            if let Some((key, url)) = setting.split_once('\n')
                && key.starts_with("submodule.")
                && key.ends_with(".url")
            {
                let permitted =
                    if is_disguised(url) { Err(format!("{url} is not a plain URL")) } else { remote.permit_base(url) };
                permitted.map_err(|refusal| {
                    Error::new(refusal).help("add submodules=false to the base's address, if it needs none of them")
                })?;
            }
        }
        self.run(folder, &["submodule", "--quiet", "update"])?;
        let index = self.run(folder, &["ls-files", "--stage", "-z"])?;
        let mut submodules = index.split('\0').filter_map(|entry| entry.strip_prefix("160000 ")?.split_once('\t'));
        submodules.try_for_each(|(_, path)| self.add_submodules(&folder.join(path), remote))
    }

    /// Git keeps our environment, which on a laptop has the user's credentials, and in the runner none.
    fn run(&self, folder: &Path, arguments: &[&str]) -> Result<String> {
        let mut command = self.scratch.command("git");
        // Inside a Git hook these name the user's own repository.
        for name in ["GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_OBJECT_DIRECTORY", "GIT_COMMON_DIR"] {
            command.env_remove(name);
        }
        command.env("GIT_ALLOW_PROTOCOL", "https:http:ssh").env("GIT_LFS_SKIP_SMUDGE", "1");
        // A question on the terminal would stop a process that is not in the foreground.
        command.env("GIT_TERMINAL_PROMPT", "0").env("SSH_ASKPASS_REQUIRE", "force");
        let lost = |error| Error::new(format!("cannot start `git` to fetch {}: {}", self.url, describe(&error)));
        let child = self.scratch.start(command.current_dir(folder).args(arguments)).map_err(lost)?;
        let output = self.while_there_is_room(|| child.wait_with_output())?.map_err(lost)?;
        if !output.status.success() {
            let reason = String::from_utf8_lossy(&output.stderr);
            return Err(Error::new(format!("cannot fetch {}: {}", self.url, reason.trim())));
        }
        Ok(String::from_utf8_lossy(&output.stdout).into_owned())
    }

    /// Git has no limit on what it receives or checks out, so another thread measures that while `wait` lasts.
    fn while_there_is_room<T>(&self, wait: impl FnOnce() -> T) -> Result<T> {
        let (running, ended) = mpsc::channel::<()>();
        thread::scope(|threads| {
            let watcher = threads.spawn(move || {
                while ended.recv_timeout(MEASURE_EVERY) == Err(RecvTimeoutError::Timeout) {
                    self.check_size().inspect_err(|_| self.scratch.end_programs())?;
                }
                Ok(())
            });
            let outcome = wait();
            drop(running);
            watcher.join().unwrap_or(Ok(())).map(|()| outcome)
        })
    }

    /// The limit is that on memory, as a temporary folder may be there. That on charts is too low for real repositories.
    fn check_size(&self) -> Result<()> {
        let limit = self.scratch.memory_bytes;
        if size_of_folder(&self.scratch.root().join(CLONES)) <= limit as u64 {
            return Ok(());
        }
        let problem =
            format!("cannot fetch {}: the remote bases take more than {limit} bytes (--max-memory)", self.url);
        Err(Error::new(problem).help("copy what you need of it into your repository, or raise --max-memory"))
    }
}

/// Git adds and removes files meanwhile, so those that cannot be read are passed over. Links are not followed.
fn size_of_folder(folder: &Path) -> u64 {
    let (mut size, mut folders) = (0, vec![folder.to_owned()]);
    while let Some(folder) = folders.pop() {
        for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
            let Ok(metadata) = entry.metadata() else { continue };
            size += metadata.len().max(BYTES_PER_FILE);
            if metadata.is_dir() {
                folders.push(entry.path());
            }
        }
    }
    size
}
