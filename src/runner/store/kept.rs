//! This module keeps the sources of past renders, and tracks the disk space that they take.
//!
//! A source's state holds its random values and copies of Secrets. Thousands of states would not fit in RAM, so each is
//! encrypted on disk, with a key that exists only in RAM. A runner that restarts begins with nothing.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{fs, io, iter};

use aws_lc_rs::aead::{AES_256_GCM, Aad, LessSafeKey, Nonce, UnboundKey};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{StoredFile, StoredTree};
use crate::argocd::CacheEntry;
use crate::refresh::RenderId;

/// Identifies one source of one Application across all its renders, whatever the revision and the values.
#[derive(Clone, PartialEq)]
pub struct SourceId([String; 6]);

impl SourceId {
    pub fn of(entry: &CacheEntry) -> Self {
        let CacheEntry { application, project, cluster, namespace, repository, path, .. } = entry.clone();
        Self([application.to_string(), project, cluster.unwrap_or_default(), namespace, repository, path])
    }
}

pub struct KeptSource {
    pub tree: Arc<StoredTree>,
    source_id: SourceId,
    state: StoredFile,
    key: [u8; 32],
    kept_at: Instant,
}

impl KeptSource {
    pub(super) fn seal(
        source_id: SourceId,
        tree: Arc<StoredTree>,
        state: &impl Serialize,
        write: impl FnOnce(&[u8]) -> io::Result<StoredFile>,
    ) -> io::Result<Self> {
        let mut key = [0; 32];
        getrandom::fill(&mut key).map_err(io::Error::other)?;
        let mut bytes = serde_json::to_vec(state)?;
        cipher(&key)?.seal_in_place_append_tag(nonce(), Aad::empty(), &mut bytes).map_err(io::Error::other)?;
        Ok(Self { tree, source_id, state: write(&bytes)?, key, kept_at: Instant::now() })
    }

    pub(super) fn with_state(
        &self,
        state: &impl Serialize,
        write: impl FnOnce(&[u8]) -> io::Result<StoredFile>,
    ) -> io::Result<Self> {
        Ok(Self { kept_at: self.kept_at, ..Self::seal(self.source_id.clone(), Arc::clone(&self.tree), state, write)? })
    }

    pub fn state<T: DeserializeOwned>(&self) -> io::Result<T> {
        let mut bytes = fs::read(&self.state.path)?;
        let json = cipher(&self.key)?.open_in_place(nonce(), Aad::empty(), &mut bytes).map_err(io::Error::other)?;
        Ok(serde_json::from_slice(json)?)
    }

    fn files(&self) -> impl Iterator<Item = &StoredFile> {
        iter::once(&self.state).chain(self.tree.files().map(Arc::as_ref))
    }
}

fn cipher(key: &[u8; 32]) -> io::Result<LessSafeKey> {
    UnboundKey::new(&AES_256_GCM, key).map(LessSafeKey::new).map_err(io::Error::other)
}

/// Each key encrypts one message, so the nonce can be fixed.
fn nonce() -> Nonce {
    Nonce::assume_unique_for_key([0; 12])
}

#[derive(Default)]
pub(super) struct KeptSources {
    sources: HashMap<RenderId, Arc<KeptSource>>,
    /// Counts the sources that use each file, so that a shared file's size is added only once.
    users: HashMap<PathBuf, usize>,
    bytes: u64,
}

impl KeptSources {
    pub fn bytes(&self) -> u64 {
        self.bytes
    }

    pub fn get(&self, id: RenderId) -> Option<Arc<KeptSource>> {
        self.sources.get(&id).cloned()
    }

    pub fn newest(&self, source_id: &SourceId) -> Option<Arc<KeptSource>> {
        self.sources
            .values()
            .filter(|source| source.source_id == *source_id)
            .max_by_key(|source| source.kept_at)
            .cloned()
    }

    pub fn insert(&mut self, id: RenderId, source: KeptSource) {
        self.remove(id);
        for file in source.files() {
            let users = self.users.entry(file.path.to_path_buf()).or_default();
            if *users == 0 {
                self.bytes += file.bytes;
            }
            *users += 1;
        }
        self.sources.insert(id, Arc::new(source));
    }

    pub fn remove_oldest(&mut self) -> Option<Arc<KeptSource>> {
        let (&oldest, _) = self.sources.iter().min_by_key(|(_, source)| source.kept_at)?;
        self.remove(oldest)
    }

    pub fn remove_where(&mut self, is_unwanted: impl Fn(RenderId, Duration) -> bool) -> Vec<Arc<KeptSource>> {
        let unwanted = self.sources.iter().filter(|(id, source)| is_unwanted(**id, source.kept_at.elapsed()));
        let ids: Vec<_> = unwanted.map(|(id, _)| *id).collect();
        ids.into_iter().filter_map(|id| self.remove(id)).collect()
    }

    fn remove(&mut self, id: RenderId) -> Option<Arc<KeptSource>> {
        let source = self.sources.remove(&id)?;
        for file in source.files() {
            let Entry::Occupied(mut users) = self.users.entry(file.path.to_path_buf()) else { continue };
            *users.get_mut() -= 1;
            if *users.get() == 0 {
                users.remove();
                self.bytes -= file.bytes;
            }
        }
        Some(source)
    }
}
