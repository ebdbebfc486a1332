//! `migrate` and `diff`, with Argo CD's own tools and its ApplicationSet controller as the judges.

mod application_sets;
mod diff;

use std::fs;
use std::path::PathBuf;

use serde_json::Value;

use crate::rig::{Repository, documents, folder, plugin, run};

const CHART: (&str, &str) = ("Chart.yaml", "{apiVersion: v2, name: web, version: 1.0.0}");

fn saved(object: &Value) -> PathBuf {
    let file = folder("application").join("application.yaml");
    fs::write(&file, serde_yaml::to_string(object).unwrap()).unwrap();
    file
}

/// The object as `migrate` rewrites it.
#[track_caller]
fn migrated(object: &Value, repository: &Repository, flags: &[&str]) -> Value {
    let checkout = format!("--repo={}={}", repository.url(), repository.path().display());
    documents(&run(plugin().arg("migrate").arg(saved(object)).arg(checkout).args(flags)).success()).remove(0)
}
