//! This module does the work of an init process when the runner is process 1 of its container.

use std::process::Command;
use std::{env, io};

use rustix::process::{Pid, Signal, WaitOptions, kill_process, wait};
use tokio::signal::unix::{SignalKind, signal};

use crate::sidecar::process::StopSignals;

/// Runs this same command as a child, passes signals on to it, and reaps orphans.
///
/// Renders that are killed leave orphans. One process cannot reap those and also wait for children of its own.
pub async fn act_as_init() -> io::Result<()> {
    let mut stop = StopSignals::new()?;
    let mut child_ended = signal(SignalKind::child())?;
    let runner = Pid::from_child(&Command::new(env::current_exe()?).args(env::args_os().skip(1)).spawn()?);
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
