//! This module finds the programs that the tests run, and installs them from conda-forge at first use.
//!
//! `RIG_TOOLS` names their folder, `RIG_ARGOCD` another version of Argo CD, and `RIG_PLUGIN` the absolute path of
//! another build of the program under test.

use std::env;
use std::ffi::OsStr;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::LazyLock;

use super::scratch::folder;

const PACKAGES: &[&str] = &[
    "argocd-cli=3.4.3",
    "etcd=3.4.16",
    "kubernetes-client=1.34.3",
    "kubernetes-helm=4.2.0",
    "kubernetes-server=1.34.3",
    "kustomize=5.8.1",
    "redis-server",
];

/// Returns a command for the program under test, in an environment that holds no credentials.
pub fn plugin() -> Command {
    command(env::var_os("RIG_PLUGIN").unwrap_or_else(|| env!("CARGO_BIN_EXE_argocd-templating").into()))
}

/// Returns a command for a program among the tools or on `PATH`. It has an empty home and inherits no other variable.
pub fn command(program: impl AsRef<OsStr>) -> Command {
    static HOME: LazyLock<PathBuf> = LazyLock::new(|| folder("home"));
    let inherited = env::var_os("PATH").unwrap_or_default();
    let path = env::join_paths(FOLDERS.iter().cloned().chain(env::split_paths(&inherited))).unwrap();
    let mut command = Command::new(program);
    command.env_clear().env("PATH", path).env("HOME", &*HOME).stdin(Stdio::null());
    command
}

static FOLDERS: LazyLock<Vec<PathBuf>> = LazyLock::new(|| {
    let cache = || env::var_os("XDG_CACHE_HOME").map_or_else(|| env::home_dir().unwrap().join(".cache"), Into::into);
    let root = env::var_os("RIG_TOOLS").map_or_else(|| cache().join("argocd-templating-rig"), PathBuf::from);
    let mut folders = vec![install(&root, PACKAGES)];
    if let Ok(version) = env::var("RIG_ARGOCD") {
        let beside = PathBuf::from(format!("{}-argocd-{version}", root.display()));
        folders.insert(0, install(&beside, &[&format!("argocd-cli={version}")]));
    }
    folders
});

fn install(prefix: &Path, packages: &[&str]) -> PathBuf {
    let programs = prefix.join("bin");
    fs::create_dir_all(prefix.parent().unwrap()).unwrap();
    let lock = File::create(format!("{}.lock", prefix.display())).unwrap();
    lock.lock().unwrap();
    if !programs.join("argocd").exists() {
        let mut micromamba = Command::new("micromamba");
        micromamba.args(["create", "--yes", "--quiet", "--channel", "conda-forge", "--prefix"]).arg(prefix);
        let status = micromamba.args(packages).status();
        assert!(
            status.as_ref().is_ok_and(|status| status.success()),
            "micromamba did not install {packages:?} ({status:?}). Put micromamba on PATH, or put these programs \
             in {} yourself.",
            programs.display()
        );
    }
    programs
}
