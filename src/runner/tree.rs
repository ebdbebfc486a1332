//! A copy of a repository's files, which Argo CD deletes after each render.

use std::fs::{self, File};
use std::io::{self, Read};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use sha2::{Digest, Sha256};

/// What even an empty file takes on disk.
const BLOCK: u64 = 4096;

/// The files under a folder, and a digest that is the same only for the same files.
pub struct Listing {
    root: PathBuf,
    /// A folder comes before what is in it.
    items: Vec<(PathBuf, Item)>,
    pub digest: [u8; 32],
    pub bytes: u64,
}

enum Item {
    Folder,
    File,
    Link(PathBuf),
}

impl Listing {
    /// Gives `None` if the files take more than `max_bytes`. Links are not followed.
    pub fn of(root: &Path, max_bytes: u64) -> io::Result<Option<Self>> {
        let (mut items, mut hasher, mut bytes) = (Vec::new(), Sha256::new(), 0);
        let mut folders = vec![PathBuf::new()];
        let mut buffer = vec![0; 64 << 10];
        while let Some(folder) = folders.pop() {
            let mut entries = fs::read_dir(root.join(&folder))?.collect::<io::Result<Vec<_>>>()?;
            entries.sort_by_cached_key(fs::DirEntry::file_name);
            for entry in entries {
                let (path, metadata) = (folder.join(entry.file_name()), entry.metadata()?);
                // Git's own files differ from one request to the next, and would make every copy unique.
                if path == Path::new(".git") {
                    continue;
                }
                bytes += if metadata.is_file() { metadata.len().max(1).next_multiple_of(BLOCK) } else { BLOCK };
                if bytes > max_bytes {
                    return Ok(None);
                }
                hasher.update(path.as_os_str().as_bytes());
                let item = if metadata.is_dir() {
                    hasher.update(b"\0folder");
                    folders.push(path.clone());
                    Item::Folder
                } else if metadata.is_symlink() {
                    let target = fs::read_link(entry.path())?;
                    hasher.update([b"\0link", target.as_os_str().as_bytes(), b"\0"].concat());
                    Item::Link(target)
                } else if metadata.is_file() {
                    hasher.update([b"\0file".as_slice(), &metadata.len().to_be_bytes()].concat());
                    hash_file(&entry.path(), &mut hasher, &mut buffer)?;
                    Item::File
                } else {
                    return Err(io::Error::other(format!("{} is no file, folder or link", path.display())));
                };
                items.push((path, item));
            }
        }
        Ok(Some(Self { root: root.to_owned(), items, digest: hasher.finalize().into(), bytes }))
    }

    /// Copies the files to the new folder `path`, by hard links where the file system allows.
    pub fn copy_to(&self, path: PathBuf) -> io::Result<Tree> {
        fs::create_dir(&path)?;
        let tree = Tree { path, bytes: self.bytes };
        for (relative, item) in &self.items {
            let (from, to) = (self.root.join(relative), tree.path.join(relative));
            match item {
                Item::Folder => fs::create_dir(to)?,
                Item::File => fs::hard_link(&from, &to).or_else(|_| fs::copy(&from, &to).map(drop))?,
                Item::Link(target) => std::os::unix::fs::symlink(target, to)?,
            }
        }
        Ok(tree)
    }
}

fn hash_file(path: &Path, hasher: &mut Sha256, buffer: &mut [u8]) -> io::Result<()> {
    let mut file = File::open(path)?;
    loop {
        match file.read(buffer)? {
            0 => return Ok(()),
            length => hasher.update(&buffer[..length]),
        }
    }
}

/// A copy, which is deleted when it is dropped.
pub struct Tree {
    pub path: PathBuf,
    pub bytes: u64,
}

impl Drop for Tree {
    fn drop(&mut self) {
        if let Err(error) = fs::remove_dir_all(&self.path) {
            tracing::warn!(path = %self.path.display(), %error, "cannot delete a kept source");
        }
    }
}
