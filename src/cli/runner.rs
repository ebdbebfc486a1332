//! The command `runner` is the entry point of the container that runs templates.

use std::num::NonZeroUsize;
use std::path::PathBuf;

use super::console::Failure;
use super::limits::{RenderLimits, Size, TimeSpan};
use super::sidecar::{LogArguments, SocketArguments};
use crate::runner;

#[derive(clap::Args)]
pub struct RunnerArguments {
    #[command(flatten)]
    socket: SocketArguments,
    /// Has no effect, since the runner speaks to Argo CD itself
    #[arg(long, value_name = "PATH", hide = true)]
    cmp_server: Option<PathBuf>,
    /// The folder in which the repo server looks for its plugins
    #[arg(
        long,
        env = "ARGOCD_PLUGINSOCKFILEPATH",
        value_name = "DIR",
        default_value = "/home/argocd/cmp-server/plugins"
    )]
    plugins_dir: PathBuf,
    /// The folder of plugin.yaml [default: the one that is built in]
    #[arg(long, env = "ARGOCD_TEMPLATING_CONFIG_DIR", value_name = "DIR")]
    config_dir: Option<PathBuf>,
    /// Where the files of renders are kept. Nothing in it outlasts a restart
    #[arg(long, env = "ARGOCD_TEMPLATING_STATE_DIR", value_name = "DIR", default_value = "/tmp/argocd-templating")]
    state_dir: PathBuf,
    /// How long to go on serving after the signal to end. Keep it below the pod's terminationGracePeriodSeconds
    #[arg(long, env = "ARGOCD_TEMPLATING_DRAIN_TIME", value_name = "TIME", default_value = "25s")]
    drain_time: TimeSpan,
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
    /// The files that Argo CD sends for one render, unpacked
    #[arg(
        long,
        env = "ARGOCD_TEMPLATING_MAX_REPOSITORY",
        value_name = "SIZE",
        default_value = "2GiB",
        help_heading = "Limits"
    )]
    max_repository: Size,
}

pub fn run(arguments: RunnerArguments) -> Result<(), Failure> {
    let options = runner::Options {
        sockets: arguments.socket.sockets(),
        plugins_dir: arguments.plugins_dir,
        config_dir: arguments.config_dir,
        state_dir: arguments.state_dir,
        capacity: runner::Capacity {
            renders: arguments.max_renders.get(),
            kept_bytes: arguments.max_kept.0 as u64,
            repository_bytes: arguments.max_repository.0 as u64,
        },
        limits: arguments.limits.for_job(),
        drain_time: arguments.drain_time.0,
    };
    arguments.log.start_logging();
    Ok(runner::run(options)?)
}
