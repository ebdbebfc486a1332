//! This module has `generate`, which a stock `argocd-cmp-server` starts for each render, and the runner's child `job`.

use super::console::{self, Failure};
use super::limits::RenderLimits;
use super::sidecar::SocketArguments;
use super::{allocator, guard};
use crate::runner::child::Child;
use crate::runner::client;

#[derive(clap::Args)]
pub struct GenerateArguments {
    #[command(flatten)]
    socket: SocketArguments,
    #[command(flatten)]
    limits: RenderLimits,
}

pub fn run(arguments: GenerateArguments) -> Result<(), Failure> {
    let answer = client::generate(arguments.socket.sockets(), arguments.limits.for_job())?;
    answer.warnings.iter().for_each(console::warn);
    console::print(&answer.result?)
}

pub fn run_job() -> Result<(), Failure> {
    let child = Child::start()?;
    Ok(guard::limit_memory(child.max_memory_bytes(), move || child.run(allocator::held_by_this_thread))??)
}
