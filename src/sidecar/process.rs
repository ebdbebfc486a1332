//! The broker and the runner share this code for logging, listening and shutting down.

use std::io;
use std::path::Path;
use std::time::{Duration, Instant};

use tokio::net::UnixListener;
use tokio::runtime::Builder;
use tokio::signal::unix::{Signal, SignalKind, signal};
use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::SubscriberExt;
use tracing_subscriber::util::SubscriberInitExt;

use super::heap;

/// Shutdown waits at most this long for running renders, unless Kubernetes kills the container first.
const DRAIN_TIME: Duration = Duration::from_secs(20);
/// Shutdown waits until the process has been idle this long. That covers the gap between the signals to the two
/// containers, and the gap between two requests.
pub const QUIET_TIME: Duration = Duration::from_millis(500);
const DRAIN_CHECK_INTERVAL: Duration = Duration::from_millis(50);

/// Writes one JSON object a line to stderr.
pub fn log_as_json(level: Level) {
    // Libraries stay at warnings, because below that they may log requests and their bodies.
    let targets = Targets::new().with_target(env!("CARGO_CRATE_NAME"), level).with_default(level.min(Level::WARN));
    let lines = tracing_subscriber::fmt::layer().json().flatten_event(true).with_target(false).with_writer(io::stderr);
    tracing_subscriber::registry().with(lines).with(targets).init();
}

/// Runs a container's main task, and does not wait for the others when it has ended.
pub fn serve(runtime: &mut Builder, task: impl Future<Output = io::Result<()>>) -> io::Result<()> {
    let runtime = runtime.enable_all().build()?;
    runtime.spawn(heap::keep_trimming());
    let result = runtime.block_on(task);
    runtime.shutdown_background();
    result
}

/// Listens on one of the two sockets in the shared folder.
pub fn listen(path: &Path) -> io::Result<UnixListener> {
    bind(path).map_err(|error| {
        let fix = "Give --socket-dir a writable folder with a short path, the same for the broker and the runner.";
        io::Error::new(error.kind(), format!("cannot listen on {}: {error}\n{fix}", path.display()))
    })
}

/// Listens at `path`, in place of a socket that an earlier process has left.
pub fn bind(path: &Path) -> io::Result<UnixListener> {
    path.parent().map(std::fs::create_dir_all).transpose()?;
    match std::fs::remove_file(path) {
        Err(error) if error.kind() != io::ErrorKind::NotFound => Err(error),
        _ => UnixListener::bind(path),
    }
}

/// The signals that ask a process to end.
pub struct StopSignals([Signal; 2]);

impl StopSignals {
    pub fn new() -> io::Result<Self> {
        Ok(Self([signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?]))
    }

    pub async fn next(&mut self) {
        let [terminate, interrupt] = &mut self.0;
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    }
}

/// Returns when `is_busy` has been false for a moment, or when there is no time left.
pub async fn drain(is_busy: impl AsyncFn() -> bool) {
    let quiet = async {
        let mut busy_at = Instant::now();
        while busy_at.elapsed() < QUIET_TIME {
            tokio::time::sleep(DRAIN_CHECK_INTERVAL).await;
            if is_busy().await {
                busy_at = Instant::now();
            }
        }
    };
    if tokio::time::timeout(DRAIN_TIME, quiet).await.is_err() {
        tracing::warn!("stopping with renders still running");
    }
}
