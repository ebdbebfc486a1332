//! This module decides what kind of source a folder is, from its parameters and its files.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::Serialize;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::Value as Json;

use super::error::{Error, Result};
use super::kustomize::{Overrides, is_kustomization};
use super::plain::Directory;
use super::session::Session;
use super::{ChartUsage, Parameters, RemoteChart, text};
use crate::engine;
use crate::engine::yaml::{self, Located, NodeForm};

pub enum SourceKind {
    /// The chart is a folder or an archive in the repository.
    Chart(PathBuf),
    RemoteChart(RemoteChart),
    Kustomize(Box<Overrides>),
    Directory(Directory),
    Plain,
}

impl SourceKind {
    /// Decides by the parameters first. A parameter whose fields are all empty leaves the decision to the files, so
    /// that a template for many Applications can serve folders of every kind.
    pub fn of(session: &Session<'_>) -> Result<Self> {
        let Session { repository, folder, .. } = session;
        let parameters = &session.inputs.parameters;
        check_one_kind(parameters)?;
        let overrides: Option<Overrides> = parse("kustomize", &parameters.kustomize)?;
        let directory: Option<Directory> = parse("directory", &parameters.directory)?;
        let falls_back_on_directory = overrides.is_some() || directory.is_some();
        let overrides = overrides.unwrap_or_default();
        let directory = directory.unwrap_or_default();

        Ok(if !parameters.chart.is_empty() {
            named_chart(session, &parameters.chart)?
        } else if let Some(path) = &session.packaged_chart {
            Self::Chart(path.clone())
        } else if !directory.is_empty() {
            Self::Directory(directory)
        } else if overrides != Overrides::default() || is_kustomization(repository, folder) {
            Self::Kustomize(overrides.into())
        } else if repository.has_entry(&folder.join("Chart.yaml")) {
            Self::Chart(folder.clone())
        } else if falls_back_on_directory {
            Self::Directory(directory)
        } else {
            Self::Plain
        })
    }
}

fn check_one_kind(Parameters { chart, kustomize, directory, .. }: &Parameters) -> Result<()> {
    let kinds = [("chart", chart.is_empty()), ("kustomize", kustomize.is_empty()), ("directory", directory.is_empty())];
    let mut given = kinds.into_iter().filter(|(_, is_empty)| !is_empty).map(|(name, _)| name);
    match given.next().zip(given.next()) {
        Some((first, second)) => {
            Err(Error::new(format_args!("the parameters {first} and {second} exclude each other"))
                .help("keep one; to patch a chart, name it under helmCharts in a kustomization"))
        }
        None => Ok(()),
    }
}

/// Reads a parameter that is a YAML map, and refuses unknown fields, as a typo would silently change what is deployed.
fn parse<T: Serialize + DeserializeOwned>(name: &str, text: &str) -> Result<Option<T>> {
    if text.is_empty() {
        return Ok(None);
    }
    let place = format!("the parameter {name}");
    let invalid = |error| text::yaml_error(&place, text.as_bytes(), &error);
    let fields: T = yaml::read_typed(text.as_bytes()).map_err(invalid)?;
    let given: BTreeMap<String, IgnoredAny> = yaml::read_typed(text.as_bytes()).map_err(invalid)?;
    let read = serde_json::json!(fields);
    let known: Vec<&str> = read.as_object().into_iter().flatten().map(|(field, _)| field.as_str()).collect();
    if let Some(unknown) = given.keys().find(|field| !known.contains(&field.as_str())) {
        return Err(Error::at(&place, format_args!("it has no field {unknown:?}"))
            .note(format_args!("its fields are {}", known.join(", "))));
    }
    let text = engine::text::with_line_feeds(text);
    let written = yaml::read_located(&text).unwrap_or_default();
    if let Some((written, read)) = written.first().and_then(|root| altered_scalar(&text, root, &read)) {
        return Err(Error::at(&place, format_args!("YAML reads {written} as {read}")).help("put it in quotes"));
    }
    Ok(Some(fields))
}

/// Finds an unquoted number or boolean, such as `1.10` or `on`, that has become a different text in `read`.
fn altered_scalar<'a>(text: &'a str, node: &Located, read: &'a Json) -> Option<(&'a str, &'a str)> {
    match read {
        Json::String(read) if node.form == NodeForm::Scalar && (node.value.is_number() || node.value.is_boolean()) => {
            let written = &text[node.span.clone()];
            (written != read).then_some((written, read))
        }
        Json::Array(items) => node.children.iter().zip(items).find_map(|(node, read)| altered_scalar(text, node, read)),
        _ => node.entries().find_map(|(key, value)| altered_scalar(text, value, &read[key.value.as_str()?])),
    }
}

fn named_chart(session: &Session<'_>, fields: &BTreeMap<String, String>) -> Result<SourceKind> {
    let invalid = |problem: &str| {
        Error::at("the parameter chart", problem)
            .help("write `map: {repoURL: https://charts.example.com, name: web, version: 1.2.3}`")
    };
    if let Some(unknown) = fields.keys().find(|key| !["repoURL", "name", "version", "path"].contains(&key.as_str())) {
        return Err(invalid(&format!("it has no field {unknown:?}")));
    }
    let field = |name: &str| fields.get(name).map_or("", |value| value.trim());
    match (field("path"), field("repoURL"), field("name")) {
        ("", "", _) => Err(invalid("it needs a repoURL")),
        ("", _, "") => Err(invalid("it needs a name")),
        ("", url, name) => {
            // A URL without a scheme is a registry, as in an Application's `repoURL`.
            let is_registry = !url.contains("://") && !url.starts_with('@') && !url.starts_with("alias:");
            let repository = if is_registry { format!("oci://{url}") } else { url.to_owned() };
            Ok(SourceKind::RemoteChart(RemoteChart {
                repository,
                name: name.to_owned(),
                version: field("version").to_owned(),
                usage: ChartUsage::Source,
            }))
        }
        (path, _, _) if fields.len() == 1 => Ok(SourceKind::Chart(session.path_of(path))),
        _ => Err(invalid("a path names a chart in this repository, and goes with no other field")),
    }
}
