//! This module adds the dependencies that are not in `charts/`, as `helm dependency build` would.

use std::path::{Path, PathBuf};

use data_encoding::HEXLOWER;
use sha2::{Digest, Sha256};

use super::contents::{self, SizeBudget};
use super::load::{Chart, Lock};
use super::metadata::{Dependency, satisfies};
use crate::source::error::{Error, Result};
use crate::source::session::Session;
use crate::source::{ChartUsage, Download, RemoteChart};

/// Adds the chart's missing dependencies. `folders` ends with the chart's own folder, after those of the charts that
/// led to it, and is empty for a packaged chart.
pub fn complete(session: &mut Session<'_>, chart: &mut Chart, folders: &[PathBuf], budget: &SizeBudget) -> Result<()> {
    let vendored: Vec<String> = chart.subcharts.iter().map(|subchart| subchart.name().to_owned()).collect();
    if chart.metadata.dependencies().iter().all(|dependency| vendored.contains(&dependency.name)) {
        return Ok(());
    }
    for dependency in pinned(chart)? {
        if vendored.contains(&dependency.name) || chart.subcharts.iter().any(|sub| dependency.is_met_by(&sub.metadata))
        {
            continue;
        }
        let subchart = fetch(session, &dependency, folders, budget).map_err(|error| {
            Error::new(format_args!(
                "{} depends on {}, which is not in charts/: {error}",
                chart.name(),
                dependency.name
            ))
        })?;
        chart.subcharts.push(subchart);
    }
    Ok(())
}

fn fetch(session: &mut Session<'_>, wanted: &Dependency, folders: &[PathBuf], budget: &SizeBudget) -> Result<Chart> {
    let Dependency { name, version, repository, .. } = wanted;
    let chart = if repository.is_empty() {
        return Err(Error::new("it has no repository").help("add the chart to charts/, or give it a repository"));
    } else if let Some(path) = repository.strip_prefix("file://") {
        from_folder(session, Path::new(path), folders, budget)?
    } else {
        let wanted = RemoteChart {
            repository: repository.clone(),
            name: name.clone(),
            version: version.clone(),
            usage: ChartUsage::Dependency,
        };
        let archive = session.download(&Download::Chart(wanted))?;
        let place = format!("{name}.tgz");
        Chart::load(&place, contents::of_archive(&place, &archive, budget)?, budget)?
    };
    let found = &chart.metadata;
    if found.name != *name || !(version.is_empty() || satisfies(&found.version, version)) {
        return Err(Error::new(format_args!(
            "{repository} holds {} {}, not {name} {version}",
            found.name, found.version
        )));
    }
    Ok(chart)
}

fn from_folder(session: &mut Session<'_>, path: &Path, folders: &[PathBuf], budget: &SizeBudget) -> Result<Chart> {
    let Some(parent) = folders.last() else {
        return Err(
            Error::new("a packaged chart cannot use file://").help("run `helm dependency build` before packaging")
        );
    };
    let folder = session.repository.resolve(&parent.join(path))?;
    let place = session.repository.show(&folder);
    if folders.contains(&folder) {
        return Err(Error::at(place, "this chart depends on itself"));
    }
    let mut chart = Chart::load(&place, contents::of_folder(&session.repository, &folder)?, budget)?;
    complete(session, &mut chart, &[folders, &[folder]].concat(), budget)?;
    Ok(chart)
}

/// Returns the dependencies, with the versions of the lock file if there is one.
fn pinned(chart: &Chart) -> Result<Vec<Dependency>> {
    let mut declared = chart.metadata.dependencies().to_vec();
    let Some(lock) = &chart.parts.lock else { return Ok(declared) };
    let same_names = declared.iter().map(|wanted| &wanted.name).eq(lock.dependencies.iter().map(|held| &held.name));
    if !same_names || !digests(&declared, lock).contains(&lock.digest) {
        let files = if chart.metadata.api_version == "v1" {
            "requirements.lock is out of sync with requirements.yaml"
        } else {
            "Chart.lock is out of sync with Chart.yaml"
        };
        return Err(Error::at(chart.name(), files)
            .note("its digest is not that of the dependencies")
            .help("run `helm dependency update` and commit the lock file"));
    }
    for (wanted, held) in declared.iter_mut().zip(&lock.dependencies) {
        wanted.version.clone_from(&held.version);
        wanted.repository.clone_from(&held.repository);
    }
    Ok(declared)
}

/// Returns two lock digests: the one that Helm 3 and 4 would write, and the one that Helm 2 would.
fn digests(declared: &[Dependency], lock: &Lock) -> [String; 2] {
    let mut resolved = declared.to_vec();
    for (wanted, held) in resolved.iter_mut().zip(&lock.dependencies) {
        if wanted.repository.starts_with('@') || wanted.repository.starts_with("alias:") {
            wanted.repository.clone_from(&held.repository);
        }
    }
    let json = |dependencies: &[Dependency]| serde_json::to_string(dependencies).unwrap_or_default();
    [format!("[{},{}]", json(&resolved), json(&lock.dependencies)), format!("{{\"dependencies\":{}}}", json(declared))]
        .map(|json| json.replace('<', "\\u003c").replace('>', "\\u003e").replace('&', "\\u0026"))
        .map(|as_go_writes_it| format!("sha256:{}", HEXLOWER.encode(&Sha256::digest(as_go_writes_it))))
}
