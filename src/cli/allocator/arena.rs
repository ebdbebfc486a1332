//! The first megabytes that a render allocates, packed densely into huge pages.
//!
//! A typical render needs about one huge page, and spends more time on page faults than on anything else. Nothing here
//! goes back to the system, so the arena stays closed in the processes that live long.

#![expect(unsafe_code)]

use std::alloc::Layout;
use std::cell::{Cell, UnsafeCell};
use std::ptr::null_mut;
use std::sync::Once;
use std::sync::atomic::{AtomicUsize, Ordering};

const HUGE_PAGE: usize = 2 << 20;
const CAPACITY: usize = 12 * HUGE_PAGE;
const LARGEST_BLOCK: usize = HUGE_PAGE;
const ALIGNMENT: usize = 16;
const CLASSES: usize = Class::of(LARGEST_BLOCK).index + 1;

/// One page larger than the capacity, so that the part in use can start at a huge page.
struct Region(UnsafeCell<[u8; CAPACITY + HUGE_PAGE]>);

// SAFETY: `USED` hands each byte out once, and from then on a block belongs to its holder or to one thread's list.
unsafe impl Sync for Region {}

static REGION: Region = Region(UnsafeCell::new([0; CAPACITY + HUGE_PAGE]));
static USED: AtomicUsize = AtomicUsize::new(CAPACITY);
static OPENED: Once = Once::new();

thread_local! {
    /// For each class, the blocks that this thread has freed. Each begins with the address of the next.
    static FREE: [Cell<*mut u8>; CLASSES] = const { [const { Cell::new(null_mut()) }; CLASSES] };
}

/// Until this is called, the arena counts as full.
pub fn open() {
    OPENED.call_once(|| {
        #[cfg(target_os = "linux")]
        // SAFETY: the range lies within the region, and this advice changes no byte. A refusal only costs speed.
        unsafe {
            libc::madvise(start().cast(), CAPACITY, libc::MADV_HUGEPAGE)
        };
        // SAFETY: the byte lies within the region, and is nobody's yet. Writing it has the kernel clear the first page
        // now, and not when another thread needs it.
        unsafe { start().write_volatile(0) };
        USED.store(0, Ordering::Release);
    });
}

/// A block for `layout`, or null if the arena has none.
#[inline]
pub fn take(layout: Layout) -> *mut u8 {
    if layout.size() > LARGEST_BLOCK || layout.align() > ALIGNMENT {
        return null_mut();
    }
    let class = Class::of(layout.size());
    FREE.with(|lists| {
        let block = lists[class.index].get();
        if block.is_null() {
            return carve(class.bytes);
        }
        // SAFETY: `give_back` wrote the link, and nothing else has had the block since.
        lists[class.index].set(unsafe { block.cast::<*mut u8>().read() });
        block
    })
}

/// # Safety
/// `block` must have come from [`take`] for a size in the same class as `size`, and must not be used again.
#[inline]
pub unsafe fn give_back(block: *mut u8, size: usize) {
    let next = FREE.with(|lists| lists[Class::of(size).index].replace(block));
    // SAFETY: the block is ours now, and every block is large and aligned enough for an address.
    unsafe { block.cast::<*mut u8>().write(next) }
}

#[inline]
pub fn holds(block: *mut u8) -> bool {
    block.addr().wrapping_sub(REGION.0.get().addr()) < size_of::<Region>()
}

/// Whether a block for one size serves for the other too.
#[inline]
pub fn same_class(size: usize, other: usize) -> bool {
    Class::of(size).index == Class::of(other).index
}

#[inline]
fn carve(bytes: usize) -> *mut u8 {
    let claim = |used: usize| Some(used + bytes).filter(|end| *end <= CAPACITY);
    USED.fetch_update(Ordering::Acquire, Ordering::Relaxed, claim).map_or(null_mut(), |used| start().wrapping_add(used))
}

#[inline]
fn start() -> *mut u8 {
    REGION.0.get().cast::<u8>().map_addr(|address| address.next_multiple_of(HUGE_PAGE))
}

/// Sizes are rounded up: in steps of 16 bytes up to 128, and then in four steps to each doubling.
struct Class {
    index: usize,
    bytes: usize,
}

impl Class {
    #[inline]
    const fn of(size: usize) -> Self {
        let last_byte = size.saturating_sub(1);
        let step_bits = (last_byte | 64).ilog2() as usize - 2;
        let steps = last_byte >> step_bits;
        Self { index: steps + 4 * (step_bits - 4), bytes: (steps + 1) << step_bits }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_class_has_one_aligned_size_that_holds_all_its_requests() {
        let mut sizes = [None; CLASSES];
        for size in 1..=LARGEST_BLOCK {
            let Class { index, bytes } = Class::of(size);
            assert!(bytes >= size && bytes.is_multiple_of(ALIGNMENT), "{size}");
            assert_eq!(*sizes[index].get_or_insert(bytes), bytes, "{size}");
        }
    }

    #[test]
    fn contents_survive_growing_out_of_the_arena_and_changing_threads() {
        open();
        let byte_at = |position: usize| (position % 251) as u8;
        let fill = move || {
            let mut bytes = Vec::new();
            (0..2 * LARGEST_BLOCK).for_each(|position| bytes.push(byte_at(position)));
            bytes
        };
        for thread in [(); 4].map(|()| std::thread::spawn(fill)) {
            assert!(thread.join().unwrap().iter().enumerate().all(|(position, byte)| *byte == byte_at(position)));
        }
    }
}
