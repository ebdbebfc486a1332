//! `runner`: the entry point of the container that runs templates.

use std::num::NonZeroUsize;
use std::path::PathBuf;

use super::console::Failure;
use super::limits::{RenderLimits, Size};
use super::sidecar::{LogArguments, SocketArguments};
use crate::runner;

#[derive(clap::Args)]
pub struct RunnerArguments {
    #[command(flatten)]
    socket: SocketArguments,
    /// Argo CD's argocd-cmp-server
    #[arg(
        long,
        env = "ARGOCD_TEMPLATING_CMP_SERVER",
        value_name = "PATH",
        default_value = "/var/run/argocd/argocd-cmp-server"
    )]
    cmp_server: PathBuf,
    /// The folder of plugin.yaml [default: this program's]
    #[arg(long, env = "ARGOCD_TEMPLATING_CONFIG_DIR", value_name = "DIR")]
    config_dir: Option<PathBuf>,
    /// Where sources are kept for trial renders. Nothing in it outlasts a restart
    #[arg(long, env = "ARGOCD_TEMPLATING_STATE_DIR", value_name = "DIR", default_value = "/tmp/argocd-templating")]
    state_dir: PathBuf,
    #[command(flatten)]
    log: LogArguments,

    #[command(flatten)]
    limits: RenderLimits,
    /// Renders at once. The rest wait, fairly by project
    #[arg(long, env = "ARGOCD_TEMPLATING_MAX_RENDERS", value_name = "N", default_value = "4", help_heading = "Limits")]
    max_renders: NonZeroUsize,
    /// Kept sources. The oldest go
    #[arg(
        long,
        env = "ARGOCD_TEMPLATING_MAX_KEPT",
        value_name = "SIZE",
        default_value = "1GiB",
        help_heading = "Limits"
    )]
    max_kept: Size,
}

pub fn run(arguments: RunnerArguments) -> Result<(), Failure> {
    let options = runner::Options {
        sockets: arguments.socket.sockets(),
        cmp_server: arguments.cmp_server,
        config_dir: arguments.config_dir,
        state_dir: arguments.state_dir,
        max_renders: arguments.max_renders.get(),
        max_kept_bytes: arguments.max_kept.0,
        limits: arguments.limits.to_environment(),
    };
    arguments.log.start_logging();
    Ok(runner::run(options)?)
}
