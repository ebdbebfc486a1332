//! Reading files, and only those of the source's repository.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, ErrorKind, Read};
use std::path::{Component, Path, PathBuf};

use super::error::{Error, Result};

/// A folder that no path may lead out of, whether by `..` or by a link.
#[derive(Clone, Debug)]
pub struct Repository {
    root: PathBuf,
}

/// A file or folder that a walk came across.
pub struct Entry<'a> {
    /// The way from the walk's start, with `/` between the names.
    pub name: &'a str,
    pub is_folder: bool,
}

/// A file that a walk has chosen.
pub struct Found {
    /// The way from the walk's start, with `/` between the names.
    pub name: String,
    /// Where the file really is, inside the repository.
    pub path: PathBuf,
}

/// Links to folders can make a small tree endlessly wide, so a walk follows only so many.
const MAX_FOLDER_LINKS: usize = 1_000;

impl Repository {
    pub fn open(root: &Path) -> Result<Self> {
        let root = fs::canonicalize(root).map_err(|error| Error::at(root.display(), describe(&error)))?;
        Ok(Self { root })
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    /// Where an absolute path really leads, or `None` if nothing is there.
    pub fn find(&self, path: &Path) -> Result<Option<PathBuf>> {
        if let Some(real) = self.find_without_links(path) {
            return Ok(Some(real));
        }
        match fs::canonicalize(path) {
            Ok(real) if real.starts_with(&self.root) => Ok(Some(real)),
            Ok(_) => Err(self.escape(path)),
            // What lies outside gets one answer whether it exists or not.
            Err(_) if !self.would_hold(path) => Err(self.escape(path)),
            Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => Ok(None),
            Err(error) => Err(Error::at(self.show(path), describe(&error))),
        }
    }

    /// Where an absolute path really leads.
    pub fn resolve(&self, path: &Path) -> Result<PathBuf> {
        self.find(path)?.ok_or_else(|| Error::at(self.show(path), "no such file or folder"))
    }

    /// The bytes of the file at an absolute path.
    pub fn read(&self, path: &Path) -> Result<Vec<u8>> {
        let real = self.resolve(path)?;
        if !real.is_file() {
            return Err(Error::at(self.show(path), "this is not a file"));
        }
        read_file(&real, usize::MAX).map_err(|error| Error::at(self.show(path), describe(&error)))
    }

    /// The files below a resolved folder that `wanted` accepts, depth first and by name. It follows links.
    pub fn walk(&self, folder: &Path, wanted: &mut dyn FnMut(&Entry<'_>) -> bool) -> Result<Vec<Found>> {
        let mut walk = Walk { repository: self, wanted, found: Vec::new(), open: Vec::new(), folder_links: 0 };
        walk.folder(folder, "")?;
        Ok(walk.found)
    }

    /// A path as messages give it: from the repository's root.
    pub fn show(&self, path: &Path) -> String {
        match path.strip_prefix(&self.root) {
            Ok(inner) if inner.as_os_str().is_empty() => ".".to_owned(),
            Ok(inner) => inner.display().to_string(),
            Err(_) => path.display().to_string(),
        }
    }

    /// The usual case, in which the folders down to the root need no second look.
    fn find_without_links(&self, path: &Path) -> Option<PathBuf> {
        let mut real = self.root.clone();
        for component in path.strip_prefix(&self.root).ok()?.components() {
            let Component::Normal(name) = component else { return None };
            real.push(name);
            real.symlink_metadata().ok().filter(|entry| !entry.is_symlink())?;
        }
        // Taking a path apart drops a final `/` or `/.`, with which a file's name leads nowhere.
        (real.as_os_str() == path.as_os_str()).then_some(real)
    }

    /// Whether a path that leads nowhere stays inside for as far as it can be followed, and beyond.
    fn would_hold(&self, path: &Path) -> bool {
        const MAX_LINKS: usize = 40;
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

    fn escape(&self, path: &Path) -> Error {
        Error::at(self.show(path), "this leads out of the repository")
            .help("a source can use only its own repository's files: copy the file in")
    }
}

struct Walk<'a> {
    repository: &'a Repository,
    wanted: &'a mut dyn FnMut(&Entry<'_>) -> bool,
    found: Vec<Found>,
    /// The folders that are being walked, outermost first.
    open: Vec<PathBuf>,
    folder_links: usize,
}

impl Walk<'_> {
    fn folder(&mut self, folder: &Path, prefix: &str) -> Result<()> {
        let repository = self.repository;
        let entries = list(folder).map_err(|error| Error::at(repository.show(folder), describe(&error)))?;
        self.open.push(folder.to_owned());
        for (base_name, kind) in entries {
            let name = [prefix, &base_name.to_string_lossy()].concat();
            let path = folder.join(base_name);
            if kind.is_symlink() {
                self.link(name, &path)?;
            } else {
                self.entry(name, path, kind)?;
            }
        }
        self.open.pop();
        Ok(())
    }

    fn link(&mut self, name: String, link: &Path) -> Result<()> {
        let repository = self.repository;
        let problem = |problem: &str| Error::at(repository.show(link), problem);
        let followed = repository.find(link).and_then(|target| {
            let found = target.and_then(|target| Some((fs::metadata(&target).ok()?.file_type(), target)));
            found.ok_or_else(|| problem("this link leads nowhere"))
        });
        let (kind, target) = match followed {
            Ok(followed) => followed,
            Err(_) if !(self.wanted)(&Entry { name: &name, is_folder: link.is_dir() }) => return Ok(()),
            Err(error) => return Err(error),
        };
        if kind.is_dir() && (self.wanted)(&Entry { name: &name, is_folder: true }) {
            self.folder_links += 1;
            if self.open.contains(&target) {
                return Err(problem("this link leads back to a folder that holds it"));
            } else if self.folder_links > MAX_FOLDER_LINKS {
                return Err(problem(&format!("the source has more than {MAX_FOLDER_LINKS} links to folders")));
            }
        }
        self.entry(name, target, kind)
    }

    fn entry(&mut self, name: String, path: PathBuf, kind: fs::FileType) -> Result<()> {
        if !(self.wanted)(&Entry { name: &name, is_folder: kind.is_dir() }) {
            Ok(())
        } else if kind.is_dir() {
            self.folder(&path, &(name + "/"))
        } else if kind.is_file() {
            self.found.push(Found { name, path });
            Ok(())
        } else {
            Err(Error::at(self.repository.show(&path), "this is neither a file nor a folder"))
        }
    }
}

fn list(folder: &Path) -> io::Result<Vec<(OsString, fs::FileType)>> {
    let entries =
        fs::read_dir(folder)?.map(|entry| entry.and_then(|entry| Ok((entry.file_name(), entry.file_type()?))));
    let mut entries = entries.collect::<io::Result<Vec<_>>>()?;
    entries.sort_unstable_by(|a, b| a.0.cmp(&b.0));
    Ok(entries)
}

/// Reads a regular file with one call to `read`. One over `max_bytes` gives `ErrorKind::FileTooLarge`.
pub fn read_file(path: &Path, max_bytes: usize) -> io::Result<Vec<u8>> {
    let mut file = File::open(path)?;
    let size = usize::try_from(file.metadata()?.len()).ok().filter(|size| *size <= max_bytes);
    let mut bytes = vec![0; size.ok_or(ErrorKind::FileTooLarge)?];
    file.read_exact(&mut bytes)?;
    Ok(bytes)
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

/// An I/O error without its number.
pub fn describe(error: &io::Error) -> String {
    match error.kind() {
        ErrorKind::NotFound => "no such file or folder".to_owned(),
        _ => error.to_string().split(" (os error").next().unwrap_or_default().to_lowercase(),
    }
}
