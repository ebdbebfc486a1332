//! The entry point of the container that runs templates: it keeps `argocd-cmp-server` running, queues renders, keeps
//! their sources, and renders one again when the broker asks. It holds no credentials.

mod children;
mod connection;
pub mod generate;
mod kept;
mod queue;
mod relay;
mod tree;
mod trial;

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;
use std::{env, io};

use kept::Kept;
use queue::Queue;
use relay::Relay;
use tokio::net::UnixListener;
use tokio::runtime::Builder;

use crate::sidecar::Sockets;
use crate::sidecar::process::{self, StopSignals, drain, listen};

pub struct Options {
    pub sockets: Sockets,
    pub cmp_server: PathBuf,
    /// The folder of `plugin.yaml`, if it is not the program's own.
    pub config_dir: Option<PathBuf>,
    pub state_dir: PathBuf,
    pub max_renders: usize,
    pub max_kept_bytes: usize,
    /// The variables that carry the limits to each render.
    pub limits: Vec<(String, String)>,
}

struct Runner {
    program: PathBuf,
    /// What every render's process gets, beyond the runner's own environment.
    environment: Vec<(OsString, OsString)>,
    queue: Queue,
    kept: Kept,
    relay: Relay,
    /// Those for Argo CD that are running, or waiting for their turn.
    renders: AtomicUsize,
}

impl Runner {
    fn has_renders(&self) -> bool {
        self.renders.load(Ordering::Relaxed) > 0
    }
}

/// Runs until the process is asked to end.
pub fn run(options: Options) -> io::Result<()> {
    process::serve(&mut Builder::new_current_thread(), serve(options))
}

async fn serve(options: Options) -> io::Result<()> {
    let program = env::current_exe()?;
    if std::process::id() == 1 {
        return children::act_as_init(&program).await;
    }

    let mut stop = StopSignals::new()?;
    let own_folder = program.parent().unwrap_or(Path::new("/")).to_owned();
    let kept = Kept::new(&options.state_dir, options.max_kept_bytes as u64).map_err(|error| {
        let folder = options.state_dir.display();
        io::Error::other(format!("cannot keep sources in {folder}: {error}\nGive --state-dir a writable folder."))
    })?;
    let listener = listen(&options.sockets.runner())?;
    let runner = Arc::new(Runner {
        environment: environment(&options, &own_folder)?,
        program,
        queue: Queue::new(options.max_renders),
        kept,
        relay: Relay::start(options.sockets),
        renders: AtomicUsize::new(0),
    });
    tracing::info!(version = env!("CARGO_PKG_VERSION"), "the runner has started");

    let config_dir = options.config_dir.unwrap_or(own_folder);
    let drained = async {
        stop.next().await;
        tracing::info!("draining");
        drain(async || runner.has_renders()).await;
    };
    tokio::select! {
        () = children::supervise(&options.cmp_server, &config_dir, &runner.environment) => {}
        () = accept(listener, &runner) => {}
        () = drained => {}
    }
    runner.kept.forget(|_, _| true);
    Ok(())
}

fn environment(options: &Options, own_folder: &Path) -> io::Result<Vec<(OsString, OsString)>> {
    let inherited = env::var_os("PATH");
    let folders = std::iter::once(own_folder.to_owned()).chain(inherited.iter().flat_map(env::split_paths));
    let mut environment = vec![
        ("PATH".into(), env::join_paths(folders).map_err(io::Error::other)?),
        (Sockets::VARIABLE.into(), std::path::absolute(&options.sockets.0)?.into()),
    ];
    environment.extend(options.limits.iter().map(|(name, value)| (name.into(), value.into())));
    Ok(environment)
}

async fn accept(listener: UnixListener, runner: &Arc<Runner>) {
    loop {
        match listener.accept().await {
            Ok((stream, _)) => drop(tokio::spawn(connection::serve(Arc::clone(runner), stream))),
            Err(error) => {
                tracing::error!(%error, "cannot accept a connection");
                tokio::time::sleep(Duration::from_millis(100)).await;
            }
        }
    }
}
