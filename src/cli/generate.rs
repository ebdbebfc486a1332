//! `generate`, which Argo CD starts for each render, and `replay`, which the runner starts for each trial.

use std::io::Read;
use std::time::{Duration, Instant};

use super::console::{self, Failure};
use super::limits::RenderLimits;
use super::sidecar::SocketArguments;
use super::{allocator, guard};
use crate::runner::generate::{Generation, Setting};

/// Trials leave the processor to real renders.
const TRIAL_NICENESS: i32 = 5;

#[derive(clap::Args)]
pub struct GenerateArguments {
    #[command(flatten)]
    socket: SocketArguments,
    #[command(flatten)]
    limits: RenderLimits,
}

impl GenerateArguments {
    fn setting(&self) -> Setting {
        Setting {
            sockets: self.socket.sockets(),
            limits: self.limits.for_source(),
            max_answer_bytes: self.limits.max_answer.0,
            held_bytes: allocator::held_by_this_thread,
        }
    }
}

pub fn run(arguments: GenerateArguments) -> Result<(), Failure> {
    let (started, mut limits) = (Instant::now(), arguments.limits);
    let generation = Generation::enter(arguments.setting(), limits.max_time.0)?;
    // Argo CD's own deadline does not stand still in the queue either.
    limits.max_time.0 = limits.max_time.0.saturating_sub(Duration::from_secs(started.elapsed().as_secs()));
    let render = generation.clone();
    let generated = guard::run(&limits, move || render.run())
        .inspect_err(|stopped| generation.abandon(!matches!(stopped, guard::Stopped::Memory(_))))?;
    generated.warnings.iter().for_each(console::warn);
    console::print(&generated.result?)
}

pub fn replay(arguments: GenerateArguments) -> Result<(), Failure> {
    // A process may always lower its own priority, and a trial that could not would still be right.
    let _ = rustix::process::nice(TRIAL_NICENESS);
    let (mut input, setting) = (Vec::new(), arguments.setting());
    std::io::stdin().read_to_end(&mut input)?;
    let replay = serde_json::from_slice(&input)?;
    let replayed = guard::run(&arguments.limits, move || Generation::replay(replay, setting))??;
    console::print(&serde_json::to_vec(&replayed)?)
}
