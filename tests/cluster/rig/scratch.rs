//! This module hands out folders, names and ports that no other test uses.

use std::fs;
use std::net::TcpListener;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU32, Ordering};

/// Creates an empty folder, which is removed when the test process ends.
pub fn folder(name: &str) -> PathBuf {
    let path = ROOT.path.join(unique(name));
    fs::create_dir(&path).unwrap();
    path
}

/// Returns a new path for the log of a process. Logs outlive a run that failed.
pub(super) fn log_file(name: &str) -> PathBuf {
    ROOT.path.join("logs").join(unique(name))
}

/// Appends a number to `name` that makes it unique in this run.
pub fn unique(name: &str) -> String {
    static NEXT: AtomicU32 = AtomicU32::new(1);
    format!("{name}-{}", NEXT.fetch_add(1, Ordering::Relaxed))
}

/// Returns a port below the range of outgoing connections, so that it is still free when its server starts again.
pub fn free_port() -> u16 {
    static NEXT: AtomicU32 = AtomicU32::new(0);
    let offset = || (std::process::id() % 40 * 500 + NEXT.fetch_add(1, Ordering::Relaxed)) % 20_000;
    std::iter::repeat_with(|| 12_000 + offset() as u16)
        .find(|port| TcpListener::bind(("127.0.0.1", *port)).is_ok())
        .unwrap()
}

/// Resolves a path in the project's checkout.
pub fn project_file(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

pub fn write_files(folder: &Path, files: &[(&str, &str)]) {
    for (name, text) in files {
        let path = folder.join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }
}

struct Root {
    path: PathBuf,
    /// This shell cleans up when its input closes, however the test process ends. A static's `Drop` would never run.
    _sweeper: Child,
}

const SWEEP: &str = r#"read -r _; sleep 1
if [ -e "$0/logs/failed" ]; then find "$0" -mindepth 1 -maxdepth 1 ! -name logs -exec rm -rf {} +; else rm -rf "$0"; fi"#;

static ROOT: LazyLock<Root> = LazyLock::new(|| {
    // Cargo's target folder may be too deep, because the path of a socket holds only 107 bytes.
    let path = tempfile::Builder::new().prefix("rig-").tempdir().unwrap().keep();
    let logs = path.join("logs");
    fs::create_dir(&logs).unwrap();
    let report = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        report(panic);
        fs::write(logs.join("failed"), "").ok();
        eprintln!("The servers' logs are in {}", logs.display());
    }));
    let mut sweeper = Command::new("sh");
    sweeper.args(["-c", SWEEP]).arg(&path).stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
    Root { _sweeper: sweeper.process_group(0).spawn().unwrap(), path }
});
