//! This module reads a repository that is a folder on disk.

use std::ffi::OsString;
use std::fs::{self, File, FileType};
use std::io::{self, ErrorKind, Read};
use std::path::{Component, Path, PathBuf};

use super::{FileKind, FileStore, MAX_LINKS, Resolution, normalize};

#[derive(Debug)]
pub struct Disk {
    root: PathBuf,
}

impl Disk {
    pub fn open(root: &Path) -> io::Result<Self> {
        Ok(Self { root: fs::canonicalize(root)? })
    }

    /// Resolves the usual path, which has no links, without looking again at the folders down to the root.
    fn find_without_links(&self, path: &Path) -> Option<PathBuf> {
        let mut real = self.root.clone();
        for component in path.strip_prefix(&self.root).ok()?.components() {
            let Component::Normal(name) = component else { return None };
            real.push(name);
            if real.symlink_metadata().ok()?.is_symlink() {
                return None;
            }
        }
        // Taking a path apart drops a final `/` or `/.`, with which a file's name leads nowhere.
        if real.as_os_str() == path.as_os_str() { Some(real) } else { None }
    }

    /// Returns whether a path that does not exist stays inside the root, both as far as it can be followed and beyond.
    fn would_hold(&self, path: &Path) -> bool {
        let mut path = path.to_owned();
        for _ in 0..MAX_LINKS {
            let Some((known, real)) = path.ancestors().find_map(|part| Some((part, fs::canonicalize(part).ok()?)))
            else {
                return false;
            };
            let mut rest = path.strip_prefix(known).unwrap_or(&path).components();
            let next = real.join(rest.next().unwrap_or(Component::CurDir));
            match fs::read_link(&next) {
                Ok(target) => path = real.join(target).join(rest),
                Err(_) => return normalize(&next.join(rest)).starts_with(&self.root),
            }
        }
        true
    }
}

impl FileStore for Disk {
    fn root(&self) -> &Path {
        &self.root
    }

    fn locate(&self, path: &Path) -> io::Result<Resolution> {
        if let Some(real) = self.find_without_links(path) {
            return Ok(Resolution::Real(real));
        }
        match fs::canonicalize(path) {
            Ok(real) if real.starts_with(&self.root) => Ok(Resolution::Real(real)),
            Ok(_) => Ok(Resolution::Outside),
            // A path outside the root gets the same answer whether it exists or not.
            Err(_) if !self.would_hold(path) => Ok(Resolution::Outside),
            Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {
                Ok(Resolution::Nowhere)
            }
            Err(error) => Err(error),
        }
    }

    fn kind(&self, path: &Path) -> Option<FileKind> {
        Some(kind_of(path.symlink_metadata().ok()?.file_type()))
    }

    fn may_lead_to_folder(&self, link: &Path) -> bool {
        link.is_dir()
    }

    fn list(&self, folder: &Path) -> io::Result<Vec<(OsString, FileKind)>> {
        let mut entries = Vec::new();
        for entry in fs::read_dir(folder)? {
            let entry = entry?;
            entries.push((entry.file_name(), kind_of(entry.file_type()?)));
        }
        entries.sort_unstable_by(|a, b| a.0.cmp(&b.0));
        Ok(entries)
    }

    fn read(&self, file: &Path, max_bytes: usize) -> io::Result<Vec<u8>> {
        let mut file = File::open(file)?;
        let size = usize::try_from(file.metadata()?.len()).ok().filter(|size| *size <= max_bytes);
        let mut bytes = vec![0; size.ok_or(ErrorKind::FileTooLarge)?];
        file.read_exact(&mut bytes)?;
        Ok(bytes)
    }
}

fn kind_of(file_type: FileType) -> FileKind {
    if file_type.is_dir() {
        FileKind::Folder
    } else if file_type.is_file() {
        FileKind::File
    } else if file_type.is_symlink() {
        FileKind::Link
    } else {
        FileKind::Special
    }
}
