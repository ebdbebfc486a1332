//! The runner is the container that renders. It holds no credentials.
//!
//! Every render takes the same path. `plugin` or `control` takes the request, `upload` puts its files into the `store`,
//! and `job` waits for a turn in the `queue`, starts a `child`, records the outcome and answers.

pub mod child;
pub mod client;
mod control;
mod init;
mod job;
mod plugin;
mod queue;
mod relay;
mod store;
mod upload;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;
use std::{env, io};

pub use job::JobLimits;
pub use plugin::PLUGIN_YAML;
use plugin::PluginServer;
use queue::Queue;
use relay::Relay;
use store::Store;
use tokio::net::{UnixListener, UnixStream};
use tokio::runtime::Builder;

use crate::sidecar::Sockets;
use crate::sidecar::process::{self, StopSignals, drain, listen};
use crate::sidecar::protocol::{RunnerStatus, Sandbox};

const ACCEPT_RETRY: Duration = Duration::from_millis(100);

pub struct Options {
    pub sockets: Sockets,
    /// The repo server looks for its plugins' sockets in this folder.
    pub plugins_dir: PathBuf,
    /// If this is set, the `plugin.yaml` in this folder replaces the built-in one.
    pub config_dir: Option<PathBuf>,
    pub state_dir: PathBuf,
    pub capacity: Capacity,
    pub limits: JobLimits,
    /// The runner still accepts requests for this long after the signal to stop.
    pub drain_time: Duration,
}

/// Holds the limits of the runner as a whole.
pub struct Capacity {
    pub renders: usize,
    pub kept_bytes: u64,
    /// Limits the unpacked size of one request's files.
    pub repository_bytes: u64,
}

struct Runner {
    program: PathBuf,
    sockets: Sockets,
    limits: JobLimits,
    max_repository_bytes: u64,
    queue: Queue,
    store: Store,
    relay: Relay,
    /// Each request for a render holds a clone of this until it is over.
    requests: Arc<()>,
    is_draining: AtomicBool,
    sandbox: Sandbox,
}

impl Runner {
    fn new(sockets: Sockets, state_dir: &Path, capacity: &Capacity, limits: JobLimits) -> io::Result<Arc<Self>> {
        let store = Store::new(state_dir, capacity.kept_bytes).map_err(|error| {
            let folder = state_dir.display();
            io::Error::other(format!("cannot keep sources in {folder}: {error}\nGive --state-dir a writable folder."))
        })?;
        Ok(Arc::new(Self {
            program: env::current_exe()?,
            relay: Relay::start(sockets.clone()),
            sockets,
            limits,
            max_repository_bytes: capacity.repository_bytes,
            queue: Queue::new(capacity.renders),
            store,
            requests: Arc::default(),
            is_draining: AtomicBool::new(false),
            sandbox: child::sandbox::probe(),
        }))
    }

    fn status(&self) -> RunnerStatus {
        RunnerStatus {
            has_renders: Arc::strong_count(&self.requests) > 1,
            is_draining: self.is_draining.load(Ordering::Relaxed),
            sandbox: self.sandbox,
        }
    }

    /// Runs work on the store in a separate thread, because it may block on the disk.
    async fn with_store<T: Send + 'static>(
        self: &Arc<Self>,
        work: impl FnOnce(&Store) -> io::Result<T> + Send + 'static,
    ) -> io::Result<T> {
        let runner = Arc::clone(self);
        tokio::task::spawn_blocking(move || work(&runner.store)).await?
    }
}

/// Runs until the process is asked to end.
pub fn run(options: Options) -> io::Result<()> {
    process::serve(&mut Builder::new_current_thread(), serve(options))
}

async fn serve(options: Options) -> io::Result<()> {
    if std::process::id() == 1 {
        return init::act_as_init().await;
    }

    let mut stop = StopSignals::new()?;
    let runner = Runner::new(options.sockets, &options.state_dir, &options.capacity, options.limits)?;
    warn_of_missing_parts(runner.sandbox);
    let plugin = Arc::new(PluginServer::new(Arc::clone(&runner), options.config_dir.as_deref())?);
    tokio::spawn(accept(listen(&runner.sockets.runner())?, Arc::clone(&runner), control::serve));
    let plugin_socket = options.plugins_dir.join(plugin.socket_name());
    match process::bind(&plugin_socket) {
        Ok(listener) => drop(tokio::spawn(accept(listener, plugin, PluginServer::serve))),
        // Exiting would take the repo server out of service for every Application, and `generate` can still be served.
        Err(error) => {
            let socket = plugin_socket.display();
            tracing::error!(%socket, %error, "Argo CD cannot reach the plugin: mount the repo server's volume `plugins`");
        }
    }
    tracing::info!(version = env!("CARGO_PKG_VERSION"), "the runner has started");

    // The repo server gets the signal too, and finishes its requests. It may be in the middle of a long fetch, of which
    // a plugin knows nothing until the files arrive.
    stop.next().await;
    tracing::info!("draining");
    runner.is_draining.store(true, Ordering::Relaxed);
    let _ = tokio::time::timeout(options.drain_time, stop.next()).await;
    drain(async || runner.status().has_renders).await;
    runner.store.forget(|_, _| true);
    Ok(())
}

fn warn_of_missing_parts(sandbox: Sandbox) {
    if !sandbox.landlock {
        tracing::warn!("the kernel has no Landlock, so it does not keep renders from each other's files");
    }
    if !sandbox.seccomp {
        tracing::warn!("there is no seccomp filter here, so the kernel does not keep renders from the network");
    }
}

async fn accept<S, F>(listener: UnixListener, server: Arc<S>, serve: fn(Arc<S>, UnixStream) -> F)
where
    F: Future<Output = io::Result<()>> + Send + 'static,
{
    loop {
        match listener.accept().await {
            Ok((stream, _)) => drop(tokio::spawn(serve(Arc::clone(&server), stream))),
            Err(error) => {
                tracing::error!(%error, "cannot accept a connection");
                tokio::time::sleep(ACCEPT_RETRY).await;
            }
        }
    }
}
