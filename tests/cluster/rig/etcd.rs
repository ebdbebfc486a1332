//! This module runs etcd, and can restore it from a snapshot.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use serde_json::json;

use super::process::{Process, run};
use super::scratch::{folder, free_port};
use super::tools::command;
use super::wait::block_on;

pub struct Etcd {
    pub(super) url: String,
    data: PathBuf,
    process: Process,
}

impl Etcd {
    /// Returns the etcd that holds nearly every cluster, each under its own prefix.
    pub(super) fn shared() -> &'static Self {
        static SHARED: LazyLock<Etcd> = LazyLock::new(Etcd::start);
        &SHARED
    }

    pub fn start() -> Self {
        let port = free_port();
        let url = format!("http://127.0.0.1:{port}");
        let data = folder("etcd").join("data");
        let mut etcd = command("etcd");
        etcd.args(["--listen-client-urls", &url, "--advertise-client-urls", &url, "--unsafe-no-fsync"]);
        etcd.arg(format!("--listen-peer-urls=http://127.0.0.1:{}", free_port())).arg("--data-dir").arg(&data);
        let process = Process::listening("etcd", etcd, port);
        process.start();
        Self { url, data, process }
    }

    pub fn snapshot(&self) -> PathBuf {
        let file = folder("snapshot").join("etcd.db");
        run(command("etcdctl").args(["--endpoints", &self.url, "snapshot", "save"]).arg(&file)).success();
        file
    }

    /// Restores a snapshot. Stop the API servers that use this etcd first, as an administrator would.
    pub fn restore(&self, snapshot: &Path) {
        self.process.kill();
        fs::remove_dir_all(&self.data).unwrap();
        run(command("etcdctl").args(["snapshot", "restore"]).arg(snapshot).arg("--data-dir").arg(&self.data)).success();
        self.process.start();
    }

    /// Drops the history before a revision, for every cluster on this etcd.
    pub(super) fn compact(&self, revision: &str) {
        let client = reqwest::Client::builder().no_proxy().build().unwrap();
        let request = client.post(format!("{}/v3/kv/compaction", self.url)).json(&json!({"revision": revision}));
        block_on(async { request.send().await }).unwrap().error_for_status().unwrap();
    }
}
