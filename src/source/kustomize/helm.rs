//! This module renders a kustomization's `helmCharts` with our engine.
//!
//! Kustomize is left only what it alone knows how to do: each entry keeps its namespace and its inline values, and
//! names an empty folder that stands in for the chart. The rest is kept here until Kustomize calls for that folder.

use std::fs;
use std::io::Read;
use std::path::{Path, PathBuf};

use flate2::read::MultiGzDecoder;
use serde_json::Value as Json;

use super::fields::{Fields, take, take_as};
use super::helm_command::TemplateCall;
use super::stage::{Layer, STAGED, StagedRepository, Stager};
use super::{scratch, templates};
use crate::engine::value::Str;
use crate::source::error::{Error, Result};
use crate::source::{ChartUsage, Download, RemoteChart, chart, values};

/// This is an entry of `helmCharts` that is ready to render.
pub struct HelmChartEntry {
    tree: StagedRepository,
    chart: ChartLocation,
    options: chart::Options,
    /// Errors use this name for the first values file.
    values_name: String,
    /// Each pair is the name and the text of a further values file.
    additional_values: Vec<(String, Vec<u8>)>,
}

enum ChartLocation {
    Folder(PathBuf),
    Downloaded { name: String, archive: Str },
}

/// Kustomize still reads these fields of the deprecated `helmChartInflationGenerator`. Each has its new name beside it.
const RENAMED: [(&str, &str); 7] = [
    ("chartName", "name"),
    ("chartVersion", "version"),
    ("chartRepoUrl", "repo"),
    ("values", "valuesFile"),
    ("valuesLocal", "valuesInline"),
    ("valuesMerge", "valuesMerge"),
    ("releaseName", "releaseName"),
];

impl Stager<'_, '_> {
    pub fn helm_charts(&mut self, layer: &Layer, kustomization: &mut Fields) -> Result<()> {
        let mut globals: Option<Fields> = take_as(kustomization, "helmGlobals")?;
        let mut entries: Option<Vec<Fields>> = take_as(kustomization, "helmCharts")?;
        let mut home = String::new();
        for mut old in take_as::<Vec<Fields>>(kustomization, "helmChartInflationGenerator")? {
            let own_home: String = take_as(&mut old, "chartHome")?;
            if !own_home.is_empty() {
                home = own_home;
            }
            let mut entry = Fields::new();
            for (old_name, name) in RENAMED {
                entry.extend(take(&mut old, old_name)?.map(|value| (name.to_owned(), value)));
            }
            entries.get_or_insert_default().push(entry);
        }
        if let Some(globals) = &mut globals {
            home = redirect_home(globals)?;
        }
        if globals.is_none() && entries.is_none() {
            return Ok(());
        }
        let mut entries = entries.unwrap_or_default();
        for entry in &mut entries {
            self.release(layer, entry, &home)?;
        }
        let mut globals = globals.unwrap_or_default();
        redirect_home(&mut globals)?;
        kustomization.insert("helmGlobals".to_owned(), Json::Object(globals));
        kustomization.insert("helmCharts".to_owned(), entries.into_iter().map(Json::Object).collect());
        Ok(())
    }

    /// Works like [`Self::helm_charts`] on a plugin's configuration, which is an entry and the globals in one.
    pub fn helm_generator(&mut self, layer: &Layer, configuration: &mut Fields) -> Result<()> {
        let home = redirect_home(configuration)?;
        self.release(layer, configuration, &home)
    }

    fn release(&mut self, layer: &Layer, entry: &mut Fields, home: &str) -> Result<()> {
        let (chart, folder) = self.chart(layer, entry, home)?;
        let values_file: String = take_as(entry, "valuesFile")?;
        let values_path = if values_file.is_empty() { folder.join("values.yaml") } else { layer.join(&values_file)? };
        let values = match (&chart, values_path.strip_prefix(&folder)) {
            (ChartLocation::Downloaded { archive, .. }, Ok(inner)) => {
                file_in_archive(archive, inner, self.session.inputs.limits.chart_bytes)
            }
            _ => None,
        };
        let values = match values {
            Some(values) => values,
            None if values_file.is_empty() && self.session.repository.find(&values_path)?.is_none() => Vec::new(),
            None if values_file.is_empty() => self.session.repository.read(&values_path)?,
            None => self.read(layer, &values_file)?,
        };
        let mut additional_values = Vec::new();
        for file in take_as::<Vec<String>>(entry, "additionalValuesFiles")? {
            additional_values.push((self.session.repository.show(&layer.join(&file)?), self.read(layer, &file)?));
        }

        let stand_in = format!("chart-{}", self.next_serial());
        let stand_in_folder = layer.copy.join(STAGED).join(&stand_in);
        let values_name = self.session.repository.show(&values_path);
        self.check_aliases(&values_name, &values)?;
        // Kustomize cannot merge into a file with no document.
        let values = if templates::is_blank(&values) { b"{}".to_vec() } else { values };
        scratch::write_new(&stand_in_folder.join("values.yaml"), &values)?;
        entry.insert("name".to_owned(), stand_in.into());

        let release = HelmChartEntry {
            tree: self.tree(),
            chart,
            options: self.options(layer, entry)?,
            values_name,
            additional_values,
        };
        self.releases.insert(stand_in_folder, release);
        Ok(())
    }

    /// Finds or downloads the chart, and also returns the folder in which Kustomize would have it.
    fn chart(&mut self, layer: &Layer, entry: &mut Fields, home: &str) -> Result<(ChartLocation, PathBuf)> {
        let name: String = take_as(entry, "name")?;
        let repository: String = take_as(entry, "repo")?;
        let mut version: String = take_as(entry, "version")?;
        let takes_prereleases: bool = take_as(entry, "devel")?;
        if name.is_empty() {
            return Err(Error::new("an entry of helmCharts has no name"));
        }
        let home = if home.is_empty() { "charts" } else { home };
        self.session.repository.find(&layer.join(home)?)?;
        let folder = if version.is_empty() || repository.is_empty() {
            layer.join(&format!("{home}/{name}"))?
        } else {
            layer.join(&format!("{home}/{name}-{version}/{name}"))?
        };
        if let Some(real) =
            self.session.repository.find(&folder)?.filter(|real| self.session.repository.is_folder(real))
        {
            return Ok((ChartLocation::Folder(real), folder));
        }
        if repository.is_empty() {
            return Err(Error::at(self.session.repository.show(&folder), "no chart is there")
                .help("give the entry of helmCharts a repo, or set helmGlobals.chartHome"));
        }
        if version.is_empty() && takes_prereleases {
            ">0.0.0-0".clone_into(&mut version);
        }
        let wanted = RemoteChart { repository, name: name.clone(), version, usage: ChartUsage::Kustomization };
        let archive = self.session.download(&Download::Chart(wanted))?;
        Ok((ChartLocation::Downloaded { name, archive }, folder))
    }

    fn options(&mut self, layer: &Layer, entry: &mut Fields) -> Result<chart::Options> {
        let mut options = chart::Options::of(self.session);
        let name: String = take_as(entry, "releaseName")?;
        let name_template: String = take_as(entry, "nameTemplate")?;
        options.release.name = match (name.is_empty(), name_template.is_empty()) {
            (true, true) => "release-name".to_owned(),
            (false, true) => name,
            (true, false) => templates::render_name(self.session, &layer.folder, name_template)?,
            (false, false) => return Err(Error::new("an entry of helmCharts has both releaseName and nameTemplate")),
        };
        // The entry wins over the parameter `kustomize`, which wins over the destination.
        let kube_versions = [take_as(entry, "kubeVersion")?, self.overrides.kube_version.clone()];
        options.kube_version = kube_versions.into_iter().find(|version| !version.is_empty()).or(options.kube_version);
        let api_lists = [take_as(entry, "apiVersions")?, self.overrides.api_versions.clone()];
        if let Some(api_versions) = api_lists.iter().find(|list| !list.is_empty()) {
            options.api_versions = api_versions.iter().flat_map(|list| list.split(',')).map(str::to_owned).collect();
        }
        options.include_crds = take_as(entry, "includeCRDs")?;
        options.include_tests = !take_as::<bool>(entry, "skipTests")?;
        options.include_hooks = !take_as::<bool>(entry, "skipHooks")?;
        take(entry, "debug")?;
        Ok(options)
    }

    /// Returns what `helm template` would answer to Kustomize.
    pub fn inflate(&mut self, call: &TemplateCall) -> Result<Vec<u8>> {
        let unknown = || Error::new("kustomize asks for a chart that no kustomization names");
        let (folder, release) = self.releases.remove_entry(&call.chart_folder).ok_or_else(unknown)?;
        let manifests = self.within(release.tree.clone(), |stage| stage.render_release(&release, call));
        self.releases.insert(folder, release);
        manifests
    }

    fn render_release(&mut self, release: &HelmChartEntry, call: &TemplateCall) -> Result<Vec<u8>> {
        let merged_by_kustomize = fs::read(&call.values_file).map_err(|error| scratch::failure(&error))?;
        let values = values::parse(&release.values_name, &merged_by_kustomize)?;
        for (name, text) in &release.additional_values {
            values::merge(&values, &values::parse(name, text)?)?;
        }
        let mut options = release.options.clone();
        options.release.namespace = call.namespace.clone().unwrap_or_else(|| "default".to_owned());
        let package = match &release.chart {
            ChartLocation::Folder(folder) => chart::Package::Path(folder),
            ChartLocation::Downloaded { name, archive } => chart::Package::Archive { name, bytes: archive },
        };
        let manifests = chart::render(self.session, package, values, &options)?.into_bytes();
        self.check_aliases(&format!("the output of the release {}", options.release.name), &manifests)?;
        Ok(manifests)
    }
}

/// Points `chartHome` at the folders that stand in for charts, and returns what it was.
fn redirect_home(globals: &mut Fields) -> Result<String> {
    let home = take_as(globals, "chartHome")?;
    take(globals, "configHome")?;
    globals.insert("chartHome".to_owned(), STAGED.into());
    Ok(home)
}

/// Reads one file of a packaged chart. A damaged archive is reported later, when the chart is loaded.
fn file_in_archive(archive: &[u8], wanted: &Path, max_bytes: usize) -> Option<Vec<u8>> {
    let mut archive = tar::Archive::new(MultiGzDecoder::new(archive).take(max_bytes as u64));
    let is_wanted = |path: &Path| path.components().skip(1).eq(wanted.components());
    let mut entries = archive.entries().ok()?.map_while(|entry| entry.ok());
    let mut content = Vec::new();
    entries.find(|entry| entry.path().is_ok_and(|path| is_wanted(&path)))?.read_to_end(&mut content).ok()?;
    Some(content)
}
