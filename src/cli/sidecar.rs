//! Defines the flags that the sidecar's commands have in common.

use std::path::PathBuf;

use crate::sidecar::{self, Sockets};

#[derive(Clone, clap::Args)]
pub struct SocketArguments {
    /// The folder that the broker's and the runner's containers share
    #[arg(long, env = "ARGOCD_TEMPLATING_SOCKET_DIR", value_name = "DIR", default_value = "/run/argocd-templating")]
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

impl LogArguments {
    pub fn start_logging(&self) {
        sidecar::log_as_json(self.log_level);
    }
}
