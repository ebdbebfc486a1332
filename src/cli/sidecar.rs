//! What the sidecar's commands have in common.

use std::io;
use std::path::PathBuf;

use super::console::Failure;
use crate::sidecar::{self, Sockets};

#[derive(Clone, clap::Args)]
pub struct SocketArguments {
    /// The folder that the broker's and the runner's containers share
    #[arg(long, env = Sockets::VARIABLE, value_name = "DIR", default_value = "/run/argocd-templating")]
    socket_dir: PathBuf,
}

impl SocketArguments {
    pub fn sockets(&self) -> Sockets {
        Sockets(self.socket_dir.clone())
    }
}

#[derive(clap::Args)]
pub struct LogArguments {
    /// The least that is logged: error, warn, info or debug. Audit lines are info
    #[arg(long, env = "ARGOCD_TEMPLATING_LOG_LEVEL", value_name = "LEVEL", default_value = "info")]
    log_level: tracing::Level,
}

/// Runs a container's main task, and does not wait for the others when it has ended.
pub fn serve(log: &LogArguments, task: impl Future<Output = io::Result<()>>) -> Result<(), Failure> {
    sidecar::log_as_json(log.log_level);
    let runtime = sidecar::runtime()?;
    let result = runtime.block_on(task);
    runtime.shutdown_background();
    Ok(result?)
}
