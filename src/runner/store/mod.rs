//! The runner's disk: the files of the renders under way, the sources that are kept for trials, and scratch folders.
//!
//! A repository is an index and a few blocks, each named by its content, so requests and kept sources share what is
//! equal. A file is deleted when the last of them lets go of it. Every method may block on the disk.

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

use kept::Kept;
pub use kept::{KeptSource, SourceId};
use rustix::fs::{StatVfs, statvfs};
use serde::Serialize;
use sha2::{Digest, Sha256};
use tempfile::{NamedTempFile, TempDir, TempPath};

use crate::refresh::RenderId;
use crate::source::{self, ArchiveError};

/// The room that is left free for the renders under way, unless that is over a quarter of the disk.
const RESERVE_BYTES: u64 = 512 << 20;
/// What even a tiny file takes on disk.
const PAGE_BYTES: u64 = 4096;

pub struct Store {
    kept_folder: PathBuf,
    blocks_folder: PathBuf,
    scratch_folder: PathBuf,
    max_kept_bytes: u64,
    /// Kept sources give way when less than this is free.
    reserve_bytes: u64,
    by_content: Mutex<HashMap<[u8; 32], Weak<StoredFile>>>,
    kept: Mutex<Kept>,
}

/// A file that is deleted when this is dropped.
pub struct StoredFile {
    pub path: TempPath,
    bytes: u64,
}

/// The files of one request.
pub struct Tree {
    pub index: Arc<StoredFile>,
    pub blocks: Vec<Arc<StoredFile>>,
    /// The size of the files in `.git`, which are left out.
    pub git_bytes: u64,
    /// The link that leads furthest above the archive's top, and by how many folders.
    pub outermost_link: Option<(usize, PathBuf)>,
}

impl Tree {
    fn files(&self) -> impl Iterator<Item = &Arc<StoredFile>> {
        iter::once(&self.index).chain(&self.blocks)
    }
}

impl Store {
    /// Deletes what an earlier runner has left, since its scratch files can hold the values of Secrets.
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

    pub fn unpack(&self, tar: impl Read, max_bytes: u64) -> Result<Tree, ArchiveError> {
        let mut blocks = Vec::new();
        let unpacked = source::unpack(tar, max_bytes, &mut |block| {
            blocks.push(self.share(&self.blocks_folder, block)?);
            Ok(())
        })?;
        let index = self.share(&self.kept_folder, &unpacked.index).map_err(ArchiveError::NotStored)?;
        Ok(Tree { index, blocks, git_bytes: unpacked.git_bytes, outermost_link: unpacked.outermost_link })
    }

    /// A folder for one render to write in.
    pub fn scratch(&self) -> io::Result<TempDir> {
        TempDir::new_in(&self.scratch_folder)
    }

    /// Keeps a render's files with what a trial needs besides, at the cost of the oldest sources if need be.
    pub fn keep(&self, id: RenderId, source_id: SourceId, tree: Arc<Tree>, state: &impl Serialize) -> io::Result<()> {
        if tree.files().map(|file| file.bytes).sum::<u64>() > self.max_kept_bytes {
            return Err(io::Error::other("it is larger than --max-kept"));
        }
        let source = KeptSource::seal(source_id, tree, state, |bytes| self.write(&self.kept_folder, bytes))?;
        lock(&self.kept).insert(id, source);
        self.evict_while(|| lock(&self.kept).bytes() > self.max_kept_bytes);
        Ok(())
    }

    /// Replaces the state of a source, unless that has been forgotten meanwhile.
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

    /// The source of the last render before this one.
    pub fn newest(&self, source_id: &SourceId) -> Option<Arc<KeptSource>> {
        lock(&self.kept).newest(source_id)
    }

    /// Forgets the sources that `is_unwanted` picks, given each one's age.
    pub fn forget(&self, is_unwanted: impl Fn(RenderId, Duration) -> bool) {
        let unwanted = lock(&self.kept).remove_where(is_unwanted);
        // Their files are deleted here, where that holds up no other render.
        drop(unwanted);
    }

    /// The file with this content, which is written only if there is none yet.
    fn share(&self, folder: &Path, content: &[u8]) -> io::Result<Arc<StoredFile>> {
        let digest: [u8; 32] = Sha256::digest(content).into();
        if let Some(known) = lock(&self.by_content).get(&digest).and_then(Weak::upgrade) {
            return Ok(known);
        }
        let file = Arc::new(self.write(folder, content)?);
        let mut by_content = lock(&self.by_content);
        // Another request may have written the same meanwhile.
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
                // A quota, or a lack of inodes, shows only now.
                Err(error) if is_full(&error) && self.evict_oldest() => {}
                Err(error) => return Err(error),
            }
        }
    }

    fn is_short_of(&self, bytes: u64) -> bool {
        // A file system with no fixed size reports none.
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
