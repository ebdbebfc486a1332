//! The process's allocator counts the memory that the rendering thread holds, and stops that thread at its limit.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::{self, Thread};
use std::time::Duration;

#[global_allocator]
static ALLOCATOR: Counting = Counting;

static EXHAUSTED: AtomicBool = AtomicBool::new(false);
static WAITER: OnceLock<Thread> = OnceLock::new();

// Memory is counted by thread, because that needs no atomic instruction, and a render has one thread.
thread_local! {
    static HELD: Cell<isize> = const { Cell::new(0) };
    static LIMIT: Cell<Option<isize>> = const { Cell::new(None) };
}

/// Once the calling thread holds more than `bytes`, it sleeps for ever and `waiter` is woken.
pub fn limit_this_thread(bytes: usize, waiter: Thread) {
    WAITER.get_or_init(|| waiter);
    LIMIT.set(Some(isize::try_from(bytes).unwrap_or(isize::MAX)));
}

/// Returns whether the limited thread has been stopped.
pub fn is_exhausted() -> bool {
    EXHAUSTED.load(Ordering::Acquire)
}

/// Returns the bytes that the calling thread has allocated and not freed.
pub fn held_by_this_thread() -> usize {
    usize::try_from(HELD.get()).unwrap_or(0)
}

struct Counting;

impl Counting {
    #[inline(always)]
    fn charged(bytes: isize, allocate: impl FnOnce() -> *mut u8) -> *mut u8 {
        let Some(limit) = LIMIT.get() else { return allocate() };
        let held = HELD.get().saturating_add(bytes);
        HELD.set(held);
        // The system may refuse before the limit is reached, under a cap of its own.
        let block = if held > limit { std::ptr::null_mut() } else { allocate() };
        if block.is_null() {
            stop_this_thread();
        }
        block
    }
}

/// An allocator may neither unwind nor allocate, so the error is left to the waiting thread to report.
#[cold]
fn stop_this_thread() -> ! {
    EXHAUSTED.store(true, Ordering::Release);
    if let Some(waiter) = WAITER.get() {
        waiter.unpark();
    }
    loop {
        thread::sleep(Duration::from_secs(3600));
    }
}

// Only an allocator sees every allocation of a thread, and `GlobalAlloc` cannot be implemented without `unsafe`.
// SAFETY: every block comes from the system's allocator and goes back to it, and nothing here allocates or unwinds.
#[expect(unsafe_code)]
unsafe impl GlobalAlloc for Counting {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's contract is the system's.
        Self::charged(layout.size().cast_signed(), || unsafe { System.alloc(layout) })
    }

    #[inline]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's contract is the system's.
        Self::charged(layout.size().cast_signed(), || unsafe { System.alloc_zeroed(layout) })
    }

    #[inline]
    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        let growth = size.cast_signed() - layout.size().cast_signed();
        // SAFETY: the caller's contract is the system's.
        Self::charged(growth, || unsafe { System.realloc(block, layout, size) })
    }

    #[inline]
    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        HELD.set(HELD.get().wrapping_sub(layout.size().cast_signed()));
        // SAFETY: the caller's contract is the system's.
        unsafe { System.dealloc(block, layout) }
    }
}
