//! Guards recursion over nested values, so that neither a cycle nor a small stack can crash it.

use std::any::Any;
use std::cell::{Cell, RefCell};

pub const DEFAULT_MAX_DEPTH: usize = 10_000;

/// This much stack must be free between two calls of [`with_stack`]. Unoptimised frames are far larger.
const RESERVE: usize = if cfg!(debug_assertions) { 512 << 10 } else { 192 << 10 };
/// Looking at the stack is not free, and most recursions end long before this depth.
pub const LEVELS_PER_STACK_CHECK: usize = 16;
const SEGMENT: usize = 4 << 20;
const MAX_DROP_DEPTH: usize = 64;

thread_local! {
    static MAX_DEPTH: Cell<usize> = const { Cell::new(DEFAULT_MAX_DEPTH) };
    static DROP_DEPTH: Cell<usize> = const { Cell::new(0) };
    static ANY_POSTPONED: Cell<bool> = const { Cell::new(false) };
    static POSTPONED: RefCell<Vec<Box<dyn Any>>> = const { RefCell::new(Vec::new()) };
}

/// Counts how many more levels a walk over data or expressions may go down.
#[derive(Clone, Copy)]
pub struct Depth {
    remaining: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("nested more than {} levels deep, or contains itself (the limit is --max-depth)", max_depth())]
pub struct TooDeep;

impl Depth {
    pub fn top() -> Self {
        Self { remaining: max_depth() }
    }

    /// Runs `visit` one level further down, with enough stack.
    #[inline]
    pub fn descend<T, E: From<TooDeep>>(self, visit: impl FnOnce(Self) -> Result<T, E>) -> Result<T, E> {
        let remaining = self.remaining.checked_sub(1).ok_or(TooDeep)?;
        let step = || visit(Self { remaining });
        if remaining.is_multiple_of(LEVELS_PER_STACK_CHECK) { with_stack(step) } else { step() }
    }
}

/// Sets how deep data and expressions may nest. The limit is per thread, as values never leave theirs.
pub fn set_max_depth(levels: usize) {
    MAX_DEPTH.set(levels);
}

pub fn max_depth() -> usize {
    MAX_DEPTH.get()
}

/// Runs one step of a recursion, on a new stack segment if the current one is nearly full.
#[inline]
pub fn with_stack<T>(step: impl FnOnce() -> T) -> T {
    stacker::maybe_grow(RESERVE, SEGMENT, step)
}

/// Drops a container's contents. Those far down wait until the stack has unwound, because a loop in a template can
/// nest values without any limit.
pub(super) fn drop_nested<T: 'static>(contents: T) {
    let depth = DROP_DEPTH.get();
    if depth >= MAX_DROP_DEPTH {
        ANY_POSTPONED.set(true);
        // While the thread ends the queue may be gone, and the contents are dropped in place.
        let _ = POSTPONED.try_with(|queue| queue.borrow_mut().push(Box::new(contents)));
        return;
    }
    DROP_DEPTH.set(depth + 1);
    drop(contents);
    if depth == 0 && ANY_POSTPONED.get() {
        while let Ok(Some(postponed)) = POSTPONED.try_with(|queue| queue.borrow_mut().pop()) {
            drop(postponed);
        }
        ANY_POSTPONED.set(false);
    }
    DROP_DEPTH.set(depth);
}
