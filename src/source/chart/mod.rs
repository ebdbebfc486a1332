//! This module renders Helm charts as `helm template` does.

mod arrange;
mod coalesce;
mod contents;
mod dependencies;
mod execute;
mod fetch;
mod ignore;
mod load;
mod metadata;
mod schema;

use std::path::{Path, PathBuf};

use coalesce::Nulls;
use contents::{ChartFile, SizeBudget};
use load::Chart;

use super::error::{Error, Result};
use super::manifests::Manifests;
use super::objects::Release;
use super::repository::Repository;
use super::session::Session;
use super::values::{self, BaseValues};
use crate::engine::value::Map;

#[derive(Clone, Copy)]
pub enum Package<'a> {
    /// Holds the absolute path of a folder or a `.tgz` in the repository.
    Path(&'a Path),
    Archive {
        name: &'a str,
        bytes: &'a [u8],
    },
}

/// These options correspond to the flags of `helm template`.
#[derive(Clone)]
pub struct Options {
    pub release: Release,
    pub kube_version: Option<String>,
    pub api_versions: Vec<String>,
    pub include_crds: bool,
    pub include_tests: bool,
    pub include_hooks: bool,
    pub validate_schema: bool,
}

impl Options {
    /// Returns the options for the Application's own chart.
    pub fn of(session: &Session<'_>) -> Self {
        let inputs = session.inputs;
        Self {
            release: session.release(),
            kube_version: inputs.effective_kube_version().map(str::to_owned),
            api_versions: inputs.effective_api_versions().to_vec(),
            include_crds: !inputs.parameters.skip_crds,
            include_tests: false,
            include_hooks: true,
            validate_schema: !inputs.parameters.skip_schema_validation,
        }
    }
}

/// Renders the chart that is the source, with the Application's values.
pub fn render_source(session: &mut Session<'_>, package: Package<'_>) -> Result<Manifests> {
    let budget = SizeBudget::new(session.inputs.limits.chart_bytes);
    let chart = load(session, package, &budget)?;
    let repository = session.repository.clone();
    let limit = session.inputs.limits.chart_bytes;
    let files = || {
        let budget = SizeBudget::new(limit);
        let files = open(&repository, package, &budget)?.files;
        files.into_iter().map(|file| file.read(&budget).map(|bytes| (file.name, bytes))).collect()
    };
    let given = values::gather(session, BaseValues::Chart { values: &chart.values, files: &files })?.values;
    install(session, chart, &given, &Options::of(session), &budget)
}

/// Renders a chart that the source refers to.
pub fn render(session: &mut Session<'_>, package: Package<'_>, given: Map, options: &Options) -> Result<Manifests> {
    let budget = SizeBudget::new(session.inputs.limits.chart_bytes);
    let chart = load(session, package, &budget)?;
    install(session, chart, &given, options, &budget)
}

struct OpenedPackage {
    place: String,
    folder: Option<PathBuf>,
    files: Vec<ChartFile>,
}

fn open(repository: &Repository, package: Package<'_>, budget: &SizeBudget) -> Result<OpenedPackage> {
    match package {
        Package::Archive { name, bytes } => Ok(OpenedPackage {
            place: name.to_owned(),
            folder: None,
            files: contents::of_archive(name, bytes, budget)?,
        }),
        Package::Path(path) => match (repository.resolve(path)?, repository.show(path)) {
            (real, place) if repository.is_folder(&real) => {
                Ok(OpenedPackage { place, files: contents::of_folder(repository, &real)?, folder: Some(real) })
            }
            (real, name) => open(repository, Package::Archive { name: &name, bytes: &repository.read(&real)? }, budget),
        },
    }
}

fn load(session: &mut Session<'_>, package: Package<'_>, budget: &SizeBudget) -> Result<Chart> {
    let OpenedPackage { place, folder, files } = open(&session.repository, package, budget)?;
    let mut chart = Chart::load(&place, files, budget)?;
    let metadata = &chart.metadata;
    if !matches!(metadata.api_version.as_str(), "v1" | "v2") {
        let problem = format!("the apiVersion in Chart.yaml must be v1 or v2, not {:?}", metadata.api_version);
        return Err(Error::at(chart.name(), problem));
    } else if metadata.is_library() {
        return Err(
            Error::at(chart.name(), "a library chart cannot be installed").help("render a chart that depends on it")
        );
    } else if metadata.deprecated {
        session.warn(format!("the chart {} is deprecated", chart.name()));
    }
    fetch::complete(session, &mut chart, folder.as_slice(), budget)?;
    Ok(chart)
}

fn install(
    session: &mut Session<'_>,
    mut chart: Chart,
    given: &Map,
    options: &Options,
    budget: &SizeBudget,
) -> Result<Manifests> {
    let release = &options.release;
    check_release_name(&release.name)?;
    let capabilities = session.capabilities.with(options.kube_version.as_deref(), &options.api_versions)?;
    let required = &chart.metadata.kube_version;
    if !required.is_empty() {
        let version = capabilities.plain_version().to_string();
        if !metadata::satisfies(&version, required) {
            let problem =
                format!("the chart requires kubeVersion {required}, which Kubernetes {version} does not meet");
            return Err(Error::at(chart.name(), problem));
        }
    }

    dependencies::apply(&mut chart, given)?;
    let values = coalesce::with_defaults(&chart, given, Nulls::Delete)?;
    if options.validate_schema {
        schema::validate(session, &chart, &values, budget)?;
    }

    session.context.lookups.set_release(&release.name, &release.namespace);
    let output = execute::execute(session, &chart, values, capabilities, options, budget);
    session.context.lookups.definitions = Default::default();
    arrange::arrange(output?, options, &mut |warning| session.warn(warning))
}

fn check_release_name(name: &str) -> Result<()> {
    let is_label = |label: &str| {
        label.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-'))
            && !(label.is_empty() || label.starts_with('-') || label.ends_with('-'))
    };
    if name.len() <= 53 && name.split('.').all(is_label) {
        return Ok(());
    }
    Err(Error::new(format_args!("{name:?} cannot be a release name"))
        .note("Helm allows up to 53 lower-case letters, digits, - and ., with a letter or digit at each end")
        .help("set the parameter releaseName"))
}
