//! This module turns a tar archive into a snapshot's index and blocks, in one pass and without extracting files.

use std::collections::BTreeMap;
use std::io::{self, Read};
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use prost::Message;
use tar::EntryType;

use super::snapshot::{FileExtent, IndexItem, ItemContent, SnapshotIndex};
use super::{Repository, Snapshot};

const MAX_BLOCK_BYTES: usize = 1 << 20;
/// A block also ends after about one file in this many, chosen by its path. A commit then changes only nearby blocks.
const FILES_PER_BLOCK: u32 = 64;
/// Each file and folder counts as this many extra bytes, so that very many empty ones are bounded too.
const BYTES_PER_ITEM: u64 = 1 << 10;
const MAX_PATH_BYTES: usize = 4 << 10;

/// This describes what an archive held, apart from the blocks.
pub struct Unpacked {
    pub index: Vec<u8>,
    /// The files in `.git`, which are left out, have this size in all.
    pub git_bytes: u64,
    /// This names the link that leads furthest above the archive's top, and says by how many folders.
    pub outermost_link: Option<(usize, PathBuf)>,
}

#[derive(Debug, thiserror::Error)]
pub enum ArchiveError {
    #[error("it holds more than {0} bytes")]
    TooLarge(u64),
    #[error("{} leads out of the repository", .0.display())]
    LeavesRoot(PathBuf),
    #[error("it is damaged: {0}")]
    Damaged(#[from] io::Error),
    #[error("it cannot be stored: {0}")]
    NotStored(io::Error),
}

/// Reads a tar archive, and gives each block to `store` in turn.
pub fn unpack(
    tar: impl Read,
    max_bytes: u64,
    store: &mut dyn FnMut(&[u8]) -> io::Result<()>,
) -> Result<Unpacked, ArchiveError> {
    let mut builder = Builder {
        store,
        max_bytes,
        items: BTreeMap::new(),
        block: Vec::with_capacity(MAX_BLOCK_BYTES),
        block_starts: Vec::new(),
        stored_bytes: 0,
        git_bytes: 0,
        outermost_link: None,
    };
    // Headers take room too, and can be made endless.
    let mut archive = tar::Archive::new(tar.take(max_bytes.saturating_mul(2).saturating_add(1 << 16)));
    // A remote base comes as several archives, end to end.
    archive.set_ignore_zeros(true);
    let read = builder.add_all(&mut archive);
    if archive.into_inner().limit() == 0 {
        return Err(ArchiveError::TooLarge(max_bytes));
    }
    read?;
    builder.finish()
}

impl Repository {
    /// Reads a tar archive into memory. Its files appear under `root`, an absolute path that no other repository uses.
    pub fn from_tar(tar: impl Read, root: &Path) -> Result<Self, ArchiveError> {
        let mut blocks = Vec::new();
        let unpacked = unpack(tar, u64::MAX, &mut |block| {
            blocks.push(block.to_vec());
            Ok(())
        })?;
        Ok(Self::from_snapshot(Arc::new(Snapshot::in_memory(root, &unpacked.index, blocks)?)))
    }
}

struct Builder<'a> {
    store: &'a mut dyn FnMut(&[u8]) -> io::Result<()>,
    max_bytes: u64,
    /// The items are keyed by their folder and name.
    items: BTreeMap<(Vec<u8>, Vec<u8>), Option<ItemContent>>,
    block: Vec<u8>,
    block_starts: Vec<u64>,
    stored_bytes: u64,
    git_bytes: u64,
    outermost_link: Option<(usize, PathBuf)>,
}

impl Builder<'_> {
    fn add_all(&mut self, archive: &mut tar::Archive<impl Read>) -> Result<(), ArchiveError> {
        for entry in archive.entries()? {
            let mut entry = entry?;
            let path = inner_path(&entry.path()?)?;
            self.check_room(entry.size())?;
            if path.starts_with(".git") {
                self.git_bytes += entry.size();
                continue;
            }
            let content = match entry.header().entry_type() {
                EntryType::Directory => None,
                EntryType::Regular => Some(self.add_file(&path, entry.size(), &mut entry)?),
                EntryType::Symlink => Some(self.add_link(&path, &entry.link_name()?.unwrap_or_default())?),
                // Git stores no other kind of entry, and Argo CD skips other kinds too.
                _ => continue,
            };
            self.insert(&path, content)?;
        }
        Ok(())
    }

    fn check_room(&self, more_bytes: u64) -> Result<(), ArchiveError> {
        let taken = self.offset() + self.git_bytes + self.items.len() as u64 * BYTES_PER_ITEM;
        if taken.saturating_add(more_bytes) > self.max_bytes {
            return Err(ArchiveError::TooLarge(self.max_bytes));
        }
        Ok(())
    }

    fn add_file(&mut self, path: &Path, size: u64, content: &mut impl Read) -> Result<ItemContent, ArchiveError> {
        let offset = self.offset();
        while self.offset() < offset + size {
            let filled = self.block.len();
            let wanted = (offset + size - self.offset()).min((MAX_BLOCK_BYTES - filled) as u64);
            self.block.resize(filled + wanted as usize, 0);
            content.read_exact(&mut self.block[filled..])?;
            if self.block.len() == MAX_BLOCK_BYTES {
                self.end_block()?;
            }
        }
        let mut checksum = flate2::Crc::new();
        checksum.update(path.as_os_str().as_bytes());
        if checksum.sum().is_multiple_of(FILES_PER_BLOCK) {
            self.end_block()?;
        }
        Ok(ItemContent::File(FileExtent { offset, size }))
    }

    fn add_link(&mut self, path: &Path, target: &Path) -> Result<ItemContent, ArchiveError> {
        check_length(target)?;
        let mut depth = 0_usize;
        let mut above = 0;
        for component in path.parent().unwrap_or(path).join(target).components() {
            match component {
                Component::Normal(_) => depth += 1,
                Component::ParentDir if depth > 0 => depth -= 1,
                Component::ParentDir => above += 1,
                Component::CurDir => {}
                Component::RootDir | Component::Prefix(_) => above = MAX_PATH_BYTES,
            }
        }
        if above > self.outermost_link.as_ref().map_or(0, |(folders, _)| *folders) {
            self.outermost_link = Some((above, path.to_owned()));
        }
        Ok(ItemContent::Link(target.as_os_str().as_bytes().to_vec()))
    }

    /// Adds an item, and the folders above it that the archive has not named.
    fn insert(&mut self, path: &Path, content: Option<ItemContent>) -> Result<(), ArchiveError> {
        let Some(key) = key_of(path) else { return Ok(()) };
        self.items.insert(key, content);
        for key in path.ancestors().skip(1).filter_map(key_of) {
            match self.items.get(&key) {
                None => _ = self.items.insert(key, None),
                Some(None) => break,
                // The entry lies below a file or a link. Unpacked, it would be written wherever that link leads.
                Some(Some(_)) => return Err(ArchiveError::LeavesRoot(path.to_owned())),
            }
        }
        Ok(())
    }

    fn offset(&self) -> u64 {
        self.stored_bytes + self.block.len() as u64
    }

    fn end_block(&mut self) -> Result<(), ArchiveError> {
        if self.block.is_empty() {
            return Ok(());
        }
        (self.store)(&self.block).map_err(ArchiveError::NotStored)?;
        self.block_starts.push(self.stored_bytes);
        self.stored_bytes = self.offset();
        self.block.clear();
        Ok(())
    }

    fn finish(mut self) -> Result<Unpacked, ArchiveError> {
        self.end_block()?;
        let items =
            self.items.into_iter().map(|((folder, name), content)| IndexItem { folder, name, content }).collect();
        Ok(Unpacked {
            index: SnapshotIndex { items, block_starts: self.block_starts }.encode_to_vec(),
            git_bytes: self.git_bytes,
            outermost_link: self.outermost_link,
        })
    }
}

fn key_of(path: &Path) -> Option<(Vec<u8>, Vec<u8>)> {
    Some((path.parent()?.as_os_str().as_bytes().to_vec(), path.file_name()?.as_bytes().to_vec()))
}

/// Drops `.` from a path of the archive, and refuses one that is absolute or has `..`.
fn inner_path(path: &Path) -> Result<PathBuf, ArchiveError> {
    check_length(path)?;
    let mut inner = PathBuf::with_capacity(path.as_os_str().len());
    for component in path.components() {
        match component {
            Component::Normal(name) => inner.push(name),
            Component::CurDir => {}
            _ => return Err(ArchiveError::LeavesRoot(path.to_owned())),
        }
    }
    Ok(inner)
}

fn check_length(path: &Path) -> io::Result<()> {
    if path.as_os_str().len() > MAX_PATH_BYTES {
        return Err(io::Error::other(format!("a path is longer than {MAX_PATH_BYTES} bytes")));
    }
    Ok(())
}
