//! The runner's long-lived children.

use std::ffi::OsString;
use std::io;
use std::path::Path;
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, WaitOptions, kill_process, wait};
use tokio::process::Command;
use tokio::signal::unix::{SignalKind, signal};

use crate::sidecar::process::StopSignals;

const FIRST_RESTART: Duration = Duration::from_millis(100);
const SLOWEST_RESTART: Duration = Duration::from_secs(5);

/// Keeps `argocd-cmp-server` running until this future is dropped.
///
/// It is restarted in place, because a container that restarts takes the whole repo server out of service.
pub async fn supervise(cmp_server: &Path, config_dir: &Path, environment: &[(OsString, OsString)]) {
    let mut command = Command::new(cmp_server);
    command.arg("--config-dir-path").arg(config_dir).kill_on_drop(true);
    command.envs(environment.iter().cloned()).env("ARGOCD_BINARY_NAME", "argocd-cmp-server");
    // These would pass for an Application's own, and no request would then match its spec.
    for (name, _) in std::env::vars_os().filter(|(name, _)| name.as_encoded_bytes().starts_with(b"ARGOCD_ENV_")) {
        command.env_remove(name);
    }
    let mut delay = FIRST_RESTART;
    loop {
        let started = Instant::now();
        match command.status().await {
            Ok(status) => tracing::error!(%status, "argocd-cmp-server has ended, and is started again"),
            Err(error) => {
                let program = cmp_server.display();
                tracing::error!(%program, %error, "cannot start argocd-cmp-server: mount `var-files`, or set --cmp-server");
            }
        }
        delay = if started.elapsed() > SLOWEST_RESTART { FIRST_RESTART } else { SLOWEST_RESTART.min(delay * 2) };
        tokio::time::sleep(delay).await;
    }
}

/// Runs this same command as a child, and does the duties of process 1 for it: passing signals on and reaping orphans.
///
/// Renders that are killed leave orphans. One process cannot reap those and also wait for children of its own.
pub async fn act_as_init(program: &Path) -> io::Result<()> {
    let (mut stop, mut child_ended) = (StopSignals::new()?, signal(SignalKind::child())?);
    let runner = Pid::from_child(&std::process::Command::new(program).args(std::env::args_os().skip(1)).spawn()?);
    loop {
        tokio::select! {
            () = stop.next() => kill_process(runner, Signal::TERM)?,
            _ = child_ended.recv() => {}
        }
        while let Some((ended, status)) = wait(WaitOptions::NOHANG)? {
            match status.exit_status() {
                _ if ended != runner => {}
                Some(0) => return Ok(()),
                _ => return Err(io::Error::other("the runner has failed")),
            }
        }
    }
}
