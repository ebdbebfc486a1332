//! The command `generate` forwards the request and the files from a stock `argocd-cmp-server` to the runner.

use std::io::{self, BufWriter, ErrorKind, Write};
use std::os::unix::net::UnixStream;
use std::path::{Component, Path, PathBuf};
use std::time::Duration;
use std::{env, fs};

use serde::{Deserialize, Serialize};

use super::job::JobAnswer;
use super::{Capacity, JobLimits, Runner, control};
use crate::argocd::RenderRequest;
use crate::sidecar::protocol::ToRunner;
use crate::sidecar::{Sockets, frame};
use crate::source::Error;

/// The runner reports this often that it is still working.
pub(super) const HEARTBEAT: Duration = Duration::from_millis(500);
const MIN_TIMEOUT: Duration = Duration::from_secs(5);
const CHUNK_BYTES: usize = 256 << 10;
/// `argocd-cmp-server` unpacks each request's files into a new folder within one of this name.
const CMP_SERVER_FOLDER: &str = "_cmp_server";

/// Starts a request. A tar archive follows in the bodies of further frames, and an empty frame ends it.
#[derive(Serialize, Deserialize)]
pub(super) struct Submission {
    pub request: RenderRequest,
    /// This is the source's folder within the archive.
    pub folder: PathBuf,
    /// If this is `None`, the runner's own limits apply.
    pub limits: Option<JobLimits>,
}

#[derive(Serialize, Deserialize)]
pub(super) enum FromRunner {
    Working,
    /// The manifests are in the frame's body.
    Answer {
        error: Option<Error>,
        warnings: Vec<String>,
    },
}

/// Renders the request in the environment variables. `limits` replace the runner's unless they are the defaults.
pub fn generate(sockets: Sockets, limits: JobLimits) -> Result<JobAnswer, Error> {
    let request = RenderRequest::from_environment()?;
    let working_folder = env::current_dir().map_err(|error| Error::at("the working folder", error))?;
    let (repository, folder) = split_repository(&working_folder, &request.path);
    let custom_limits = if limits == JobLimits::default() { None } else { Some(limits) };
    let submission = Submission { request, folder, limits: custom_limits };
    let timeout = limits.time.max(MIN_TIMEOUT);
    let submit = move |stream| submit(stream, &submission, &repository, timeout);
    let answer = match UnixStream::connect(sockets.runner()) {
        Ok(stream) => submit(stream),
        Err(_) => with_own_runner(sockets, limits, submit),
    };
    answer.map_err(|error| match error.kind() {
        ErrorKind::WouldBlock => Error::new(format_args!("the runner has not answered for {timeout:?} (--max-time)"))
            .help("check that its container is running, and has processor time to spare"),
        ErrorKind::UnexpectedEof | ErrorKind::BrokenPipe | ErrorKind::ConnectionReset => {
            Error::new("the runner ended during the render").help("see the log of its container")
        }
        _ => Error::at("cannot hand the files to the runner", error),
    })
}

fn submit(
    mut stream: UnixStream,
    submission: &Submission,
    repository: &Path,
    timeout: Duration,
) -> io::Result<JobAnswer> {
    stream.set_read_timeout(Some(timeout))?;
    stream.set_write_timeout(Some(timeout))?;
    frame::write(&mut stream, &ToRunner::Generate, &[])?;
    frame::write(&mut stream, submission, &[])?;
    pack(repository, BufWriter::with_capacity(CHUNK_BYTES, Chunks(&stream)))?;
    frame::write(&mut stream, &(), &[])?;
    loop {
        if let (FromRunner::Answer { error, warnings }, manifests) = frame::read(&mut stream)? {
            return Ok(JobAnswer { result: error.map_or(Ok(manifests), Err), warnings });
        }
    }
}

/// Runs a single job in this process, for when no runner is listening. The job waits for no other, and nothing is kept.
fn with_own_runner(
    sockets: Sockets,
    limits: JobLimits,
    submit: impl FnOnce(UnixStream) -> io::Result<JobAnswer> + Send + 'static,
) -> io::Result<JobAnswer> {
    let state = tempfile::tempdir()?;
    let (client, server) = UnixStream::pair()?;
    server.set_nonblocking(true)?;
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
        let capacity = Capacity { renders: 1, kept_bytes: 0, repository_bytes: u64::MAX };
        let runner = Runner::new(sockets, state.path(), &capacity, limits)?;
        tokio::spawn(control::serve(runner, tokio::net::UnixStream::from_std(server)?));
        tokio::task::spawn_blocking(|| submit(client)).await?
    })
}

fn pack(repository: &Path, destination: impl Write) -> io::Result<()> {
    let mut tar = tar::Builder::new(destination);
    tar.follow_symlinks(false);
    tar.sparse(false);
    let mut folders = vec![PathBuf::new()];
    while let Some(folder) = folders.pop() {
        let mut entries = fs::read_dir(repository.join(&folder))?.collect::<io::Result<Vec<_>>>()?;
        // A fixed order lets equal files make equal blocks, which the runner stores once.
        entries.sort_by_cached_key(fs::DirEntry::file_name);
        for entry in entries {
            let name = folder.join(entry.file_name());
            let kind = entry.file_type()?;
            if name == Path::new(".git") || !(kind.is_dir() || kind.is_file() || kind.is_symlink()) {
                continue;
            }
            tar.append_path_with_name(entry.path(), &name)?;
            if kind.is_dir() {
                folders.push(name);
            }
        }
    }
    tar.into_inner()?.flush()
}

/// Sends each write as a frame.
struct Chunks<'a>(&'a UnixStream);

impl Write for Chunks<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        frame::write(&mut self.0, &(), bytes)?;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Returns the top folder of what Argo CD has sent, and the source's folder within it.
///
/// The source's path alone does not tell the top, because Argo CD may have sent only a part of the repository.
fn split_repository(working_folder: &Path, source_path: &str) -> (PathBuf, PathBuf) {
    let path: PathBuf =
        Path::new(source_path).components().filter(|part| matches!(part, Component::Normal(_))).collect();
    let is_unpacked = |folder: &&Path| folder.parent().is_some_and(|parent| parent.ends_with(CMP_SERVER_FOLDER));
    let levels = if working_folder.ends_with(&path) { path.components().count() } else { 0 };
    let top = working_folder.ancestors().filter(is_unpacked).last();
    let top = top.or_else(|| working_folder.ancestors().nth(levels)).unwrap_or(working_folder);
    (top.to_owned(), working_folder.strip_prefix(top).unwrap_or(Path::new("")).to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_repository_is_what_argo_cd_has_sent() {
        let cases = [
            ("/tmp/_cmp_server/1/apps/shop", "apps/shop", "/tmp/_cmp_server/1"),
            ("/tmp/_cmp_server/1/shop", "apps/shop", "/tmp/_cmp_server/1"),
            ("/tmp/_cmp_server/1", "tmp/_cmp_server/1", "/tmp/_cmp_server/1"),
            ("/tmp/_cmp_server/1/_cmp_server/2", "_cmp_server/2", "/tmp/_cmp_server/1"),
            ("/src/apps/shop", "./apps/shop/", "/src"),
            ("/src/apps/shop", ".", "/src/apps/shop"),
            ("/src/apps/shop", "elsewhere", "/src/apps/shop"),
        ];
        for (working_folder, path, root) in cases {
            let (repository, folder) = split_repository(Path::new(working_folder), path);
            assert_eq!((repository.join(folder), repository), (working_folder.into(), root.into()), "{path}");
        }
    }
}
