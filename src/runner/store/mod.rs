//! The store manages the runner's disk: the files of running renders, the sources kept for trials, and scratch folders.
//!
//! A repository is an index and a few blocks, each identified by its content, so requests and kept sources share equal
//! files. A file is deleted when its last user drops it. Every method may block on the disk.

mod kept;
#[cfg(test)]
mod tests;

use std::collections::HashMap;
use std::io::{self, ErrorKind, Read, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::time::Duration;
use std::{fs, iter};

use kept::KeptSources;
pub use kept::{KeptSource, SourceId};
use rustix::fs::{StatVfs, statvfs};
use serde::Serialize;
use sha2::{Digest, Sha256};
use tempfile::{NamedTempFile, TempDir, TempPath};

use crate::refresh::RenderId;
use crate::source::{self, ArchiveError};

/// This much space is left free for running renders, or a quarter of the disk if that is less.
const RESERVE_BYTES: u64 = 512 << 20;
/// Even a tiny file takes this much space on disk.
const PAGE_BYTES: u64 = 4096;

pub struct Store {
    kept_folder: PathBuf,
    blocks_folder: PathBuf,
    scratch_folder: PathBuf,
    max_kept_bytes: u64,
    /// Kept sources are evicted when less space than this is free.
    reserve_bytes: u64,
    by_content: Mutex<HashMap<[u8; 32], Weak<StoredFile>>>,
    kept: Mutex<KeptSources>,
}

/// The file is deleted when this value is dropped.
pub struct StoredFile {
    pub path: TempPath,
    bytes: u64,
}

/// Holds the files of one request.
pub struct StoredTree {
    pub index: Arc<StoredFile>,
    pub blocks: Vec<Arc<StoredFile>>,
    /// This is the size of the files in `.git`, which are not stored.
    pub git_bytes: u64,
    /// Holds the symlink that points furthest above the archive's top, with the number of levels that it climbs.
    pub outermost_link: Option<(usize, PathBuf)>,
}

impl StoredTree {
    fn files(&self) -> impl Iterator<Item = &Arc<StoredFile>> {
        iter::once(&self.index).chain(&self.blocks)
    }
}

impl Store {
    /// Creates an empty store. It deletes what an earlier runner left, since scratch files can hold Secret values.
    pub fn new(state_dir: &Path, max_kept_bytes: u64) -> io::Result<Self> {
        let empty_folder = |name: &str| {
            let folder = std::path::absolute(state_dir.join(name))?;
            if folder.exists() {
                fs::remove_dir_all(&folder)?;
            }
            fs::DirBuilder::new().recursive(true).mode(0o700).create(&folder)?;
            io::Result::Ok(folder)
        };
        let kept_folder = empty_folder("kept")?;
        let disk = statvfs(&kept_folder)?;
        Ok(Self {
            kept_folder,
            blocks_folder: empty_folder("blocks")?,
            scratch_folder: empty_folder("scratch")?,
            max_kept_bytes,
            reserve_bytes: RESERVE_BYTES.min(disk.f_blocks * disk.f_frsize / 4),
            by_content: Mutex::default(),
            kept: Mutex::default(),
        })
    }

    pub fn unpack(&self, tar: impl Read, max_bytes: u64) -> Result<StoredTree, ArchiveError> {
        let mut blocks = Vec::new();
        let unpacked = source::unpack(tar, max_bytes, &mut |block| {
            blocks.push(self.share(&self.blocks_folder, block)?);
            Ok(())
        })?;
        let index = self.share(&self.kept_folder, &unpacked.index).map_err(ArchiveError::NotStored)?;
        Ok(StoredTree { index, blocks, git_bytes: unpacked.git_bytes, outermost_link: unpacked.outermost_link })
    }

    /// Creates a folder for one render to write in.
    pub fn scratch(&self) -> io::Result<TempDir> {
        TempDir::new_in(&self.scratch_folder)
    }

    /// Keeps a render's files and the state that a trial needs, evicting the oldest sources if necessary.
    pub fn keep(
        &self,
        id: RenderId,
        source_id: SourceId,
        tree: Arc<StoredTree>,
        state: &impl Serialize,
    ) -> io::Result<()> {
        if tree.files().map(|file| file.bytes).sum::<u64>() > self.max_kept_bytes {
            return Err(io::Error::other("it is larger than --max-kept"));
        }
        let source = KeptSource::seal(source_id, tree, state, |bytes| self.write(&self.kept_folder, bytes))?;
        lock(&self.kept).insert(id, source);
        self.evict_while(|| lock(&self.kept).bytes() > self.max_kept_bytes);
        Ok(())
    }

    /// Replaces the state of a source, unless the source has been forgotten meanwhile.
    pub fn update(&self, id: RenderId, earlier: &KeptSource, state: &impl Serialize) -> io::Result<()> {
        let source = earlier.with_state(state, |bytes| self.write(&self.kept_folder, bytes))?;
        let mut kept = lock(&self.kept);
        if kept.get(id).is_some() {
            kept.insert(id, source);
        }
        Ok(())
    }

    pub fn get(&self, id: RenderId) -> Option<Arc<KeptSource>> {
        lock(&self.kept).get(id)
    }

    /// Returns the most recently kept source with this id.
    pub fn newest(&self, source_id: &SourceId) -> Option<Arc<KeptSource>> {
        lock(&self.kept).newest(source_id)
    }

    /// Forgets the sources that `is_unwanted` picks, given each one's age.
    pub fn forget(&self, is_unwanted: impl Fn(RenderId, Duration) -> bool) {
        let unwanted = lock(&self.kept).remove_where(is_unwanted);
        // The files are deleted here, after the lock is released, so that no other render waits.
        drop(unwanted);
    }

    /// Returns the stored file with this content, and writes it only if there is none yet.
    fn share(&self, folder: &Path, content: &[u8]) -> io::Result<Arc<StoredFile>> {
        let digest: [u8; 32] = Sha256::digest(content).into();
        if let Some(known) = lock(&self.by_content).get(&digest).and_then(Weak::upgrade) {
            return Ok(known);
        }
        let file = Arc::new(self.write(folder, content)?);
        let mut by_content = lock(&self.by_content);
        // Another request may have written the same content meanwhile.
        if let Some(known) = by_content.get(&digest).and_then(Weak::upgrade) {
            return Ok(known);
        }
        if by_content.len() == by_content.capacity() {
            by_content.retain(|_, file| file.strong_count() > 0);
        }
        by_content.insert(digest, Arc::downgrade(&file));
        Ok(file)
    }

    fn write(&self, folder: &Path, content: &[u8]) -> io::Result<StoredFile> {
        let bytes = (content.len() as u64).next_multiple_of(PAGE_BYTES);
        self.evict_while(|| self.is_short_of(bytes));
        loop {
            let written = NamedTempFile::new_in(folder).and_then(|mut file| file.write_all(content).map(|()| file));
            match written {
                Ok(file) => return Ok(StoredFile { path: file.into_temp_path(), bytes }),
                // An exceeded quota or a lack of inodes shows only when a write fails.
                Err(error) if is_full(&error) && self.evict_oldest() => {}
                Err(error) => return Err(error),
            }
        }
    }

    fn is_short_of(&self, bytes: u64) -> bool {
        // A file system without a fixed size reports zero blocks.
        let is_short = |disk: StatVfs| disk.f_blocks > 0 && disk.f_bavail * disk.f_frsize < bytes + self.reserve_bytes;
        statvfs(&self.kept_folder).is_ok_and(is_short)
    }

    fn evict_while(&self, is_needed: impl Fn() -> bool) {
        while is_needed() && self.evict_oldest() {}
    }

    fn evict_oldest(&self) -> bool {
        let oldest = lock(&self.kept).remove_oldest();
        oldest.is_some()
    }
}

fn is_full(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::StorageFull | ErrorKind::QuotaExceeded)
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
