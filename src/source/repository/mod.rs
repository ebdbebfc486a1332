//! This module reads files, and only those of the source's repository.
//!
//! A repository is a folder on disk or a snapshot of an archive. A snapshot's paths mean nothing to the operating
//! system, so every question about a source's files has to be asked here.

mod archive;
mod disk;
mod snapshot;
#[cfg(test)]
mod tests;
mod walk;

use std::ffi::OsString;
use std::io::{self, ErrorKind};
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

pub use archive::{ArchiveError, unpack};
use disk::Disk;
pub use snapshot::Snapshot;
pub use walk::FoundFile;

use super::Revision;
use super::error::{Error, Result};

/// A path may lead through as many symbolic links as Linux allows.
const MAX_LINKS: usize = 40;

/// A repository is a folder that no path may lead out of, whether by `..` or by a link.
#[derive(Clone, Debug)]
pub struct Repository {
    files: Arc<dyn FileStore>,
    /// Each file that is read is added to this revision's digest.
    revision: Option<Revision>,
}

/// A store holds a repository's files. Paths are absolute, and only `locate` follows links.
trait FileStore: std::fmt::Debug + Send + Sync {
    fn root(&self) -> &Path;

    /// Returns the topmost folder whose files are all there.
    fn top(&self) -> &Path {
        self.root()
    }

    fn locate(&self, path: &Path) -> io::Result<Resolution>;

    fn kind(&self, path: &Path) -> Option<FileKind>;

    /// Says whether a link that cannot be followed may stand for a folder.
    fn may_lead_to_folder(&self, link: &Path) -> bool;

    /// Lists a folder's entries, sorted by name.
    fn list(&self, folder: &Path) -> io::Result<Vec<(OsString, FileKind)>>;

    fn read(&self, file: &Path, max_bytes: usize) -> io::Result<Vec<u8>>;
}

/// This says where a path leads.
enum Resolution {
    Real(PathBuf),
    Nowhere,
    Outside,
    /// The path leads into a part of the repository that Argo CD has not sent.
    NotSent,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum FileKind {
    Folder,
    File,
    Link,
    Special,
}

impl Repository {
    pub fn open(root: &Path) -> Result<Self> {
        let disk = Disk::open(root).map_err(|error| Error::at(root.display(), describe(&error)))?;
        Ok(Self { files: Arc::new(disk), revision: None })
    }

    pub fn from_snapshot(snapshot: Arc<Snapshot>) -> Self {
        Self { files: snapshot, revision: None }
    }

    /// Returns the same repository, which now adds each file that is read to this revision's digest.
    pub fn adding_to(self, revision: Option<Revision>) -> Self {
        Self { revision, ..self }
    }

    pub fn root(&self) -> &Path {
        self.files.root()
    }

    /// Returns the root, or the folder below it at which Argo CD began when it sent only a part of the repository.
    pub fn top(&self) -> &Path {
        self.files.top()
    }

    /// Returns the real path that an absolute path leads to, or `None` if nothing is there.
    pub fn find(&self, path: &Path) -> Result<Option<PathBuf>> {
        match self.files.locate(path).map_err(|error| Error::at(self.show(path), describe(&error)))? {
            Resolution::Real(real) => Ok(Some(real)),
            Resolution::Nowhere => Ok(None),
            Resolution::Outside => Err(Error::at(self.show(path), "this leads out of the repository")
                .help("a source can use only its own repository's files: copy the file in")),
            Resolution::NotSent => {
                let problem = format!("Argo CD has sent only the folder {} of the repository", self.show(self.top()));
                Err(Error::at(self.show(path), problem)
                    .help("add this path to the Application's annotation argocd.argoproj.io/manifest-generate-paths"))
            }
        }
    }

    /// Returns the real path that an absolute path leads to, and fails if nothing is there.
    pub fn resolve(&self, path: &Path) -> Result<PathBuf> {
        self.find(path)?.ok_or_else(|| Error::at(self.show(path), "no such file or folder"))
    }

    /// Returns whether an absolute path leads to a folder of the repository.
    pub fn is_folder(&self, path: &Path) -> bool {
        matches!(self.find(path), Ok(Some(real)) if self.files.kind(&real) == Some(FileKind::Folder))
    }

    /// Returns whether a resolved folder has an entry of that name, even if it is a broken link.
    pub fn has_entry(&self, path: &Path) -> bool {
        self.files.kind(path).is_some()
    }

    /// Reads the file at an absolute path.
    pub fn read(&self, path: &Path) -> Result<Vec<u8>> {
        let real = self.resolve(path)?;
        if self.files.kind(&real) != Some(FileKind::File) {
            return Err(Error::at(self.show(path), "this is not a file"));
        }
        self.read_at_most(&real, usize::MAX).map_err(|error| Error::at(self.show(path), describe(&error)))
    }

    /// Reads a resolved file. A file over `max_bytes` gives `ErrorKind::FileTooLarge`.
    pub fn read_at_most(&self, real: &Path, max_bytes: usize) -> io::Result<Vec<u8>> {
        let bytes = self.files.read(real, max_bytes)?;
        // The folder is left out, so that a move of the source starts no revision.
        if let Some(revision) = &self.revision {
            revision.add(real.file_name().unwrap_or_default().as_encoded_bytes(), &bytes);
        }
        Ok(bytes)
    }

    /// Formats a path for messages, relative to the repository's root.
    pub fn show(&self, path: &Path) -> String {
        match path.strip_prefix(self.root()) {
            Ok(inner) if inner.as_os_str().is_empty() => ".".to_owned(),
            Ok(inner) => inner.display().to_string(),
            Err(_) => path.display().to_string(),
        }
    }
}

/// Removes `.` and `..` from a path without asking the file system.
pub fn normalize(path: &Path) -> PathBuf {
    let mut normal = PathBuf::new();
    for component in path.components() {
        match component {
            Component::CurDir => {}
            Component::ParentDir => _ = normal.pop(),
            other => normal.push(other),
        }
    }
    normal
}

/// Describes an I/O error without its number.
pub fn describe(error: &io::Error) -> String {
    match error.kind() {
        ErrorKind::NotFound => "no such file or folder".to_owned(),
        _ => error.to_string().split(" (os error").next().unwrap_or_default().to_lowercase(),
    }
}
