//! Reading a chart's files on another thread, while this one parses its values.
//!
//! It only saves time. A file that the other thread has not come to, or could not read, is read by whoever needs it.

use std::io;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread;

use crate::source::repository::read_file;

/// Starting a thread costs as much as reading this many files.
const FEWEST_FILES: usize = 8;
/// What is read ahead may never be needed, and does not count as the render's memory.
const MOST_BYTES: usize = 4 << 20;

pub struct DiskFile {
    path: PathBuf,
    state: Mutex<State>,
}

enum State {
    Untouched,
    ReadAhead(Vec<u8>),
    Claimed,
}

/// Starts to read the files, in this order.
pub fn start(files: Vec<Arc<DiskFile>>) {
    if files.len() >= FEWEST_FILES {
        let read_all = move || files.iter().fold(MOST_BYTES, |room, file| room - file.read_ahead(room));
        _ = thread::Builder::new().spawn(read_all);
    }
}

impl DiskFile {
    pub fn new(path: PathBuf) -> Arc<Self> {
        Arc::new(Self { path, state: Mutex::new(State::Untouched) })
    }

    /// As [`read_file`].
    pub fn read(&self, max_bytes: usize) -> io::Result<Vec<u8>> {
        let state = std::mem::replace(&mut *self.state(), State::Claimed);
        match state {
            State::ReadAhead(bytes) if bytes.len() <= max_bytes => Ok(bytes),
            _ => read_file(&self.path, max_bytes),
        }
    }

    /// Returns how many bytes it read.
    fn read_ahead(&self, max_bytes: usize) -> usize {
        if !matches!(*self.state(), State::Untouched) {
            return 0;
        }
        // The lock is not held meanwhile, so that the render never waits for this thread.
        let Ok(bytes) = read_file(&self.path, max_bytes) else { return 0 };
        let size = bytes.len();
        *self.state() = State::ReadAhead(bytes);
        size
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
