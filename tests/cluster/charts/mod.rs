//! Dependencies that are not vendored are downloaded from real chart repositories and a real registry.

mod broker;
mod like_helm;
mod registries;
mod repositories;
mod repository_secrets;
pub mod servers;

use std::path::PathBuf;
use std::process::Command;

use serde_json::json;

use crate::rig::{command, folder, plugin, run, write_files};

/// Creates a chart that depends on `web`.
fn parent(repository: &str, version: &str) -> PathBuf {
    let source = folder("parent");
    let dependency = json!({"name": "web", "version": version, "repository": repository});
    let chart = json!({"apiVersion": "v2", "name": "parent", "version": "1.0.0", "dependencies": [dependency]});
    write_files(&source, &[("Chart.yaml", &chart.to_string())]);
    source
}

/// A user has a home folder of their own, and so their own logins and cache.
struct User {
    home: PathBuf,
}

impl User {
    fn new() -> Self {
        Self { home: folder("home") }
    }

    fn helm(&self, arguments: &[&str]) {
        run(command("helm").env("HOME", &self.home).args(arguments)).success();
    }

    fn render(&self, repository: &str, version: &str) -> Command {
        let mut render = plugin();
        render.env("HOME", &self.home).arg("render").arg(parent(repository, version));
        render
    }

    /// Returns a command that renders `web` through the parameter `chart`.
    fn render_as_source(&self, source: &std::path::Path, repository: &str, version: &str) -> Command {
        let chart = json!({"repoURL": repository, "name": "web", "version": version});
        let mut render = plugin();
        render.env("HOME", &self.home).arg("render").arg(source).arg(format!("--param=chart={chart}"));
        render
    }
}

/// Runs a command, and returns the version of `web` that it rendered.
#[track_caller]
fn rendered(command: &mut Command) -> String {
    run(command).objects()[0]["data"]["version"].as_str().unwrap().to_owned()
}

#[track_caller]
fn fails_with(command: &mut Command, phrases: &[&str]) {
    let message = run(command).failure();
    assert!(phrases.iter().all(|phrase| message.contains(phrase)) && !message.contains("hunter"), "{message}");
}

#[test]
fn helm_decrypts_what_we_encrypt() {
    let sealed = servers::evaluate("{{ encryptAES `key` `more than one block of text` }}");
    let chart = folder("chart");
    let template = ["text: {{ decryptAES `key` `", &sealed, "` }}"].concat();
    write_files(
        &chart,
        &[("Chart.yaml", "{apiVersion: v2, name: a, version: 1.0.0}"), ("templates/a.yaml", &template)],
    );
    assert_eq!(run(command("helm").arg("template").arg(chart)).objects()[0]["text"], "more than one block of text");
}
