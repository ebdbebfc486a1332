//! This module caches downloads up to a total size, and evicts the least recently used first.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant, SystemTime};

use bytes::Bytes;
use data_encoding::HEXLOWER;
use sha2::{Digest, Sha256};

/// Each entry counts as this many extra bytes, so that many tiny entries are bounded too.
const OVERHEAD: usize = 1024;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Key([u8; 32]);

impl Key {
    pub fn of(parts: &[&str]) -> Self {
        let hash = parts.iter().fold(Sha256::new(), |hash, part| hash.chain_update(Sha256::digest(part)));
        Self(hash.finalize().into())
    }
}

pub struct DownloadCache {
    capacity: usize,
    entries: Mutex<HashMap<Key, CachedDownload>>,
    /// If a folder is set, archives are kept there instead of in memory, so that they outlive the process.
    pub folder: Option<PathBuf>,
}

struct CachedDownload {
    content: Bytes,
    stored: Instant,
    used: Instant,
}

impl DownloadCache {
    pub fn new(capacity: usize) -> Self {
        Self { capacity, entries: Mutex::default(), folder: None }
    }

    pub fn get(&self, key: Key, max_age: Duration) -> Option<Bytes> {
        let mut entries = self.entries.lock().unwrap_or_else(PoisonError::into_inner);
        let entry = entries.get_mut(&key).filter(|entry| entry.stored.elapsed() < max_age)?;
        entry.used = Instant::now();
        Some(entry.content.clone())
    }

    pub fn put(&self, key: Key, content: Bytes) {
        if content.len() + OVERHEAD > self.capacity {
            return;
        }
        let mut entries = self.entries.lock().unwrap_or_else(PoisonError::into_inner);
        entries.insert(key, CachedDownload { content, stored: Instant::now(), used: Instant::now() });
        let sizes = entries.iter().map(|(key, entry)| (*key, entry.used, entry.content.len())).collect();
        for key in overflow(sizes, self.capacity) {
            entries.remove(&key);
        }
    }

    /// Returns a cached archive. The caller must check its digest, because a file may have been changed.
    pub fn archive(&self, key: Key) -> Option<Bytes> {
        let Some(folder) = &self.folder else { return self.get(key, Duration::MAX) };
        let path = file_for(folder, key);
        File::open(&path).ok()?.set_modified(SystemTime::now()).ok();
        fs::read(path).ok().map(Bytes::from)
    }

    pub fn put_archive(&self, key: Key, archive: Bytes) {
        match &self.folder {
            // A folder that cannot be written costs speed and nothing else.
            Some(folder) => _ = self.write(folder, key, &archive),
            None => self.put(key, archive),
        }
    }

    fn write(&self, folder: &Path, key: Key, archive: &[u8]) -> io::Result<()> {
        fs::create_dir_all(folder)?;
        let mut file = tempfile::NamedTempFile::new_in(folder)?;
        file.write_all(archive)?;
        file.persist(file_for(folder, key))?;
        let sizes = fs::read_dir(folder)?.filter_map(|entry| {
            let entry = entry.ok()?;
            let metadata = entry.metadata().ok()?;
            Some((entry.path(), metadata.modified().ok()?, metadata.len() as usize))
        });
        overflow(sizes.collect(), self.capacity).try_for_each(fs::remove_file)
    }
}

fn file_for(folder: &Path, key: Key) -> PathBuf {
    folder.join(HEXLOWER.encode(&key.0)).with_extension("tgz")
}

/// Takes each entry's key, last use and size, and gives the keys of those that no longer fit.
fn overflow<K, T: Ord>(mut entries: Vec<(K, T, usize)>, capacity: usize) -> impl Iterator<Item = K> {
    entries.sort_by(|left, right| right.1.cmp(&left.1));
    let mut total = 0;
    entries.into_iter().filter_map(move |(key, _, size)| {
        total += size + OVERHEAD;
        (total > capacity).then_some(key)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_was_used_longest_ago_goes_first() {
        let entries = vec![("older", 2, 10), ("newest", 3, 10), ("oldest", 1, 10)];
        assert_eq!(Vec::from_iter(overflow(entries, 2 * (10 + OVERHEAD))), ["oldest"]);
    }

    #[test]
    fn neither_memory_nor_the_folder_outgrows_the_capacity() {
        let folder = tempfile::tempdir().unwrap();
        for folder in [None, Some(folder.path().to_owned())] {
            let cache = DownloadCache { folder, ..DownloadCache::new(2 * (10 + OVERHEAD)) };
            let keys = ["a", "b", "c"].map(|name| Key::of(&[name]));
            keys.iter().for_each(|key| cache.put_archive(*key, vec![0; 10].into()));
            assert_eq!(keys.iter().filter_map(|key| cache.archive(*key)).count(), 2);
        }
    }
}
