//! This module returns free memory to the system. Otherwise glibc keeps the peak allocation of each thread.

use std::time::Duration;

const INTERVAL: Duration = Duration::from_secs(10);

/// Makes glibc use one heap for all threads. Call this before any thread is started. Only glibc's first heap can be
/// trimmed whole, and the others grow by a system call for each page.
pub fn use_one_heap() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    #[expect(unsafe_code)]
    // SAFETY: `mallopt` takes two numbers, and no other thread is allocating yet. It has no safe wrapper.
    unsafe {
        libc::mallopt(libc::M_ARENA_MAX, 1);
    }
}

/// Gives the heap's free pages back to the system at intervals, and never returns.
pub async fn keep_trimming() {
    loop {
        tokio::time::sleep(INTERVAL).await;
        #[cfg(all(target_os = "linux", target_env = "gnu"))]
        #[expect(unsafe_code)]
        // SAFETY: `malloc_trim` releases only pages that are free, under glibc's own lock. It has no safe wrapper.
        unsafe {
            libc::malloc_trim(0);
        }
    }
}
