//! The sources of past renders, kept for trials.
//!
//! Files are on disk, each tree once. A render's random values are as secret as the passwords that it drew from them,
//! so they stay in memory, and a runner that restarts begins with nothing.

use std::collections::HashMap;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::time::{Duration, Instant};
use std::{fs, io};

use tempfile::{NamedTempFile, TempPath};

use super::tree::{Listing, Tree};
use crate::argocd::Digest;
use crate::engine::functions::Entropy;
use crate::refresh::RenderId;
use crate::sidecar::protocol::{Job, Replay};

/// Every method may block on the disk.
pub struct Kept {
    folder: PathBuf,
    max_bytes: u64,
    index: Mutex<Index>,
}

#[derive(Default)]
struct Index {
    sources: HashMap<RenderId, Arc<Source>>,
    trees: HashMap<[u8; 32], Weak<Tree>>,
}

/// Its files last as long as it does.
pub struct Source {
    /// A job lists the cluster's API versions, which is too much to hold in memory for thousands.
    job: TempPath,
    job_bytes: u64,
    tree: Arc<Tree>,
    entropy: Entropy,
    kept_at: Instant,
    /// Of what the render gave.
    pub digest: Digest,
}

impl Source {
    pub fn replay(&self) -> io::Result<Replay> {
        let job: Job = serde_json::from_slice(&fs::read(&self.job)?)?;
        Ok(Replay { job: Job { repository: self.tree.path.clone(), ..job }, entropy: self.entropy.clone() })
    }
}

impl Kept {
    pub fn new(state_dir: &Path, max_bytes: u64) -> io::Result<Self> {
        let folder = std::path::absolute(state_dir.join("kept"))?;
        if folder.exists() {
            fs::remove_dir_all(&folder)?;
        }
        fs::DirBuilder::new().recursive(true).mode(0o700).create(&folder)?;
        Ok(Self { folder, max_bytes, index: Mutex::default() })
    }

    /// Keeps a source, at the cost of the oldest if need be.
    pub fn keep(&self, Replay { job, entropy }: Replay, digest: Digest) -> io::Result<()> {
        let too_large = || io::Error::other("it is larger than --max-kept");
        let listing = Listing::of(&job.repository, self.max_bytes)?.ok_or_else(too_large)?;
        let known = self.index().trees.get(&listing.digest).and_then(Weak::upgrade);
        let tree = match known {
            Some(tree) => tree,
            None => Arc::new(listing.copy_to(self.folder.join(job.id.to_string()))?),
        };
        let (text, file) = (serde_json::to_vec(&job)?, NamedTempFile::new_in(&self.folder)?.into_temp_path());
        fs::write(&file, &text)?;

        let mut index = self.index();
        // Another render of the same files may have copied them meanwhile.
        let tree = index.trees.get(&listing.digest).and_then(Weak::upgrade).unwrap_or(tree);
        index.trees.insert(listing.digest, Arc::downgrade(&tree));
        let source = Source { job: file, job_bytes: text.len() as u64, tree, entropy, kept_at: Instant::now(), digest };
        index.sources.insert(job.id, Arc::new(source));
        while index.bytes() > self.max_bytes
            && let Some((&oldest, _)) = index.sources.iter().min_by_key(|(_, source)| source.kept_at)
        {
            index.sources.remove(&oldest);
        }
        Ok(())
    }

    pub fn get(&self, id: RenderId) -> Option<Arc<Source>> {
        self.index().sources.get(&id).cloned()
    }

    /// Forgets the sources that `is_unwanted` picks, given each one's age.
    pub fn forget(&self, is_unwanted: impl Fn(RenderId, Duration) -> bool) {
        let mut index = self.index();
        let unwanted: Vec<_> =
            index.sources.extract_if(|id, source| is_unwanted(*id, source.kept_at.elapsed())).collect();
        index.trees.retain(|_, tree| tree.strong_count() > 0);
        // Deleting takes a while, and need not hold up other renders.
        drop(index);
        drop(unwanted);
    }

    fn index(&self) -> MutexGuard<'_, Index> {
        self.index.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Index {
    fn bytes(&self) -> u64 {
        let trees: HashMap<_, _> =
            self.sources.values().map(|source| (Arc::as_ptr(&source.tree), source.tree.bytes)).collect();
        trees.values().sum::<u64>() + self.sources.values().map(|source| source.job_bytes).sum::<u64>()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Keeps a source of one file, and deletes the original as Argo CD does.
    fn keep(kept: &Kept, id: u64, text: &str) -> io::Result<()> {
        let repository = tempfile::tempdir()?;
        fs::write(repository.path().join("a.yaml"), text)?;
        std::os::unix::fs::symlink("a.yaml", repository.path().join("link.yaml"))?;
        let (request, entry, folder) = Default::default();
        let job = Job { id: RenderId(Digest(id)), request, entry, repository: repository.path().into(), folder };
        kept.keep(Replay { job, entropy: Entropy::fresh() }, Digest(0))
    }

    fn repository(kept: &Kept, id: u64) -> Option<PathBuf> {
        Some(kept.get(RenderId(Digest(id)))?.replay().unwrap().job.repository)
    }

    #[test]
    fn the_same_files_are_stored_once_and_go_with_their_last_source() {
        let state = tempfile::tempdir().unwrap();
        let kept = Kept::new(state.path(), 1 << 20).unwrap();
        [(1, "same"), (2, "same"), (3, "other")].into_iter().for_each(|(id, text)| keep(&kept, id, text).unwrap());
        assert_eq!(repository(&kept, 1), repository(&kept, 2));
        assert_ne!(repository(&kept, 1), repository(&kept, 3));

        kept.forget(|id, _| id != RenderId(Digest(2)));
        assert_eq!(fs::read_to_string(repository(&kept, 2).unwrap().join("link.yaml")).unwrap(), "same");
        kept.forget(|_, _| true);
        assert_eq!(fs::read_dir(state.path().join("kept")).unwrap().count(), 0);
    }

    #[test]
    fn the_oldest_go_at_the_limit_and_one_beyond_it_is_refused() {
        let state = tempfile::tempdir().unwrap();
        let kept = Kept::new(state.path(), 20_000).unwrap();
        (1..=3).for_each(|id| keep(&kept, id, &id.to_string()).unwrap());
        assert!(keep(&kept, 4, &"x".repeat(20_000)).unwrap_err().to_string().contains("--max-kept"));
        assert_eq!([1, 2, 3, 4].map(|id| repository(&kept, id).is_some()), [false, true, true, false]);
    }
}
