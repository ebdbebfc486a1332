//! Holds a render to its limits on time and memory.
//!
//! A render runs on a thread of its own, while the calling thread waits for the first of three things: its result, its
//! deadline, or word from the allocator. A render that passed a limit is abandoned, so the caller must end the process.

use std::io;
use std::sync::{Arc, Mutex, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use rustix::process::{Resource, getrlimit};

use super::allocator;
use super::limits::{RenderLimits, Size};

/// The stack has room for data nested as deep as the limits allow. Only the pages that are touched cost memory.
const STACK_BYTES: usize = 256 << 20;

/// Runs `render` under the limits.
pub fn run<T: Send + 'static>(
    limits: &RenderLimits,
    render: impl FnOnce() -> T + Send + 'static,
) -> Result<T, Stopped> {
    run_within(limits.max_time.0, limits.max_memory, render)
}

/// Runs `render` in a process whose time another process limits.
pub fn limit_memory<T: Send + 'static>(
    bytes: usize,
    render: impl FnOnce() -> T + Send + 'static,
) -> Result<T, Stopped> {
    run_within(Duration::MAX, Size(bytes), render)
}

fn run_within<T: Send + 'static>(
    time: Duration,
    memory: Size,
    render: impl FnOnce() -> T + Send + 'static,
) -> Result<T, Stopped> {
    let started = Instant::now();
    let result = Arc::new(Mutex::new(None));
    let slot = Arc::clone(&result);
    let waiter = thread::current();
    let limited = move || {
        allocator::limit_this_thread(memory.0, waiter.clone());
        let value = render();
        *slot.lock().unwrap_or_else(PoisonError::into_inner) = Some(value);
        waiter.unpark();
    };
    thread::Builder::new().stack_size(stack_bytes()).spawn(limited).map_err(Stopped::NotStarted)?;

    loop {
        if let Some(value) = result.lock().unwrap_or_else(PoisonError::into_inner).take() {
            return Ok(value);
        }
        if allocator::is_exhausted() {
            return Err(Stopped::Memory(memory));
        }
        thread::park_timeout(time.checked_sub(started.elapsed()).ok_or(Stopped::Time(time))?);
    }
}

/// Leaves most of a capped address space to the heap. Deep recursion then grows the stack as it goes.
fn stack_bytes() -> usize {
    let cap = getrlimit(Resource::As).current.and_then(|cap| usize::try_from(cap).ok());
    cap.map_or(STACK_BYTES, |cap| STACK_BYTES.min(cap / 8))
}

/// Says why a render has no result.
#[derive(Debug, thiserror::Error)]
pub enum Stopped {
    #[error("the render passed its time limit of {0:?}\nLook for a runaway loop, or raise --max-time.")]
    Time(Duration),
    #[error(
        "the render ran out of memory (its limit is {0})\nLook for a value that grows in a loop, or raise --max-memory."
    )]
    Memory(Size),
    #[error("the render's thread did not start: {0}")]
    NotStarted(#[source] io::Error),
}
