//! This module creates Git repositories on disk, which Argo CD clones by a `file://` URL.

use std::path::{Path, PathBuf};

use super::process::run;
use super::scratch::{folder, write_files};
use super::tools::command;

pub struct Repository {
    path: PathBuf,
}

impl Repository {
    /// Creates a repository with one commit on `main`.
    pub fn new(files: &[(&str, &str)]) -> Self {
        let repository = Self { path: folder("repository") };
        repository.git(&["init", "--initial-branch=main"]);
        repository.commit(files);
        repository
    }

    /// Writes these files, commits all changes, and returns the revision.
    pub fn commit(&self, files: &[(&str, &str)]) -> String {
        write_files(&self.path, files);
        self.git(&["add", "--all"]);
        self.git(&["commit", "--allow-empty", "--message=Change"]);
        self.git(&["rev-parse", "HEAD"])
    }

    pub fn git(&self, arguments: &[&str]) -> String {
        let mut git = command("git");
        git.current_dir(&self.path).args(["-c", "user.name=rig", "-c", "user.email=rig@rig.invalid"]);
        run(git.args(arguments)).success().trim().to_owned()
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn url(&self) -> String {
        format!("file://{}", self.path.display())
    }
}
