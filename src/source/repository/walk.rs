//! This module walks the files below a folder of a repository.

use std::path::{Path, PathBuf};

use super::{FileKind, Repository, describe};
use crate::source::error::{Error, Result};

/// Links to folders can make a small tree endlessly wide, so a walk follows at most this many.
const MAX_FOLDER_LINKS: usize = 1_000;

/// A walk offers each file and folder to its filter in this form.
pub struct WalkEntry<'a> {
    /// The name is the path from the walk's start, with `/` as its separator.
    pub name: &'a str,
    pub is_folder: bool,
}

/// A walk returns each file that its filter accepted in this form.
pub struct FoundFile {
    /// The name is the path from the walk's start, with `/` as its separator.
    pub name: String,
    /// This is the file's real path, inside the repository.
    pub path: PathBuf,
}

impl Repository {
    /// Lists the files below a resolved folder that `wanted` accepts, depth first and by name. It follows links.
    pub fn walk(&self, folder: &Path, wanted: &mut dyn FnMut(&WalkEntry<'_>) -> bool) -> Result<Vec<FoundFile>> {
        let mut walk = Walk { repository: self, wanted, found: Vec::new(), open: Vec::new(), folder_links: 0 };
        walk.folder(folder, "")?;
        Ok(walk.found)
    }
}

struct Walk<'a> {
    repository: &'a Repository,
    wanted: &'a mut dyn FnMut(&WalkEntry<'_>) -> bool,
    found: Vec<FoundFile>,
    /// These folders are being walked, outermost first.
    open: Vec<PathBuf>,
    folder_links: usize,
}

impl Walk<'_> {
    fn folder(&mut self, folder: &Path, prefix: &str) -> Result<()> {
        let repository = self.repository;
        let entries =
            repository.files.list(folder).map_err(|error| Error::at(repository.show(folder), describe(&error)))?;
        self.open.push(folder.to_owned());
        for (base_name, kind) in entries {
            let name = [prefix, &base_name.to_string_lossy()].concat();
            let path = folder.join(base_name);
            if kind == FileKind::Link {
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
            let found = target.and_then(|target| Some((repository.files.kind(&target)?, target)));
            found.ok_or_else(|| problem("this link leads nowhere"))
        });
        let (kind, target) = match followed {
            Ok(followed) => followed,
            Err(error) => {
                // The target may be a file or a folder that Argo CD has not sent, and neither may go missing unnoticed.
                let mut is_wanted = |is_folder| (self.wanted)(&WalkEntry { name: &name, is_folder });
                let is_needed = is_wanted(false) || (repository.files.may_lead_to_folder(link) && is_wanted(true));
                return if is_needed { Err(error) } else { Ok(()) };
            }
        };
        if kind == FileKind::Folder && (self.wanted)(&WalkEntry { name: &name, is_folder: true }) {
            self.folder_links += 1;
            if self.open.contains(&target) {
                return Err(problem("this link leads back to a folder that holds it"));
            } else if self.folder_links > MAX_FOLDER_LINKS {
                return Err(problem(&format!("the source has more than {MAX_FOLDER_LINKS} links to folders")));
            }
        }
        self.entry(name, target, kind)
    }

    fn entry(&mut self, name: String, path: PathBuf, kind: FileKind) -> Result<()> {
        if !(self.wanted)(&WalkEntry { name: &name, is_folder: kind == FileKind::Folder }) {
            return Ok(());
        }
        match kind {
            FileKind::Folder => self.folder(&path, &(name + "/")),
            FileKind::File => {
                self.found.push(FoundFile { name, path });
                Ok(())
            }
            FileKind::Link | FileKind::Special => {
                Err(Error::at(self.repository.show(&path), "this is neither a file nor a folder"))
            }
        }
    }
}
