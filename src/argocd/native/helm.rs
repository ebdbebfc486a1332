//! Translates the fields of `source.helm` into the plugin's parameters.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::folder::{self, SourceListing};
use super::{NativeSource, NativeSpec, Translation};
use crate::argocd::patterns::plain_url;
use crate::argocd::without_vendor_suffix;
use crate::registry::is_pinned;
use crate::source::{Error, ParameterValue, RemoteChart, Result};

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Helm {
    release_name: String,
    namespace: String,
    value_files: Vec<String>,
    ignore_missing_value_files: bool,
    values: String,
    parameters: Vec<Assignment>,
    file_parameters: Vec<FileAssignment>,
    skip_crds: bool,
    skip_schema_validation: bool,
    kube_version: String,
    api_versions: Vec<String>,
    pass_credentials: bool,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Assignment {
    name: String,
    value: String,
    force_string: bool,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct FileAssignment {
    name: String,
    path: String,
}

pub fn translate(
    spec: &NativeSpec,
    index: usize,
    files: Option<&SourceListing>,
    translation: &mut Translation,
) -> Result<()> {
    let source = &spec.sources[index];
    let helm = &source.helm;
    let paths = || helm.value_files.iter().chain(helm.file_parameters.iter().map(|assignment| &assignment.path));
    for path in paths() {
        check_scheme(path, translation)?;
        translation.references.extend(split_reference(spec, path)?.map(|(other, _)| other));
    }
    locate_chart(spec, source, files, translation)?;

    let moves_to_values = translation.moves_to.is_some();
    let path_of = |path: &str| match split_reference(spec, path) {
        Ok(Some((_, rest))) => format!("/{}", rest.trim_start_matches('/')),
        _ if moves_to_values && !path.contains("://") => format!("$chart/{}", path.trim_start_matches('/')),
        _ => path.to_owned(),
    };
    let assignments = |force_string: bool| {
        let chosen = helm.parameters.iter().filter(|assignment| assignment.force_string == force_string);
        ParameterValue::Map(chosen.map(|assignment| (assignment.name.clone(), assignment.value.clone())).collect())
    };
    let file_assignments = helm.file_parameters.iter().map(|file| (file.name.clone(), path_of(&file.path)));
    let text = |text: &str| ParameterValue::String(text.to_owned());
    let switch = |is_on: bool| text(if is_on { "true" } else { "" });
    let values_object = &source.json["helm"]["valuesObject"];
    let parameters = [
        ("releaseName", "releaseName", text(&helm.release_name)),
        ("releaseNamespace", "namespace", text(&helm.namespace)),
        ("kubeVersion", "kubeVersion", text(plain_version(&helm.kube_version))),
        ("apiVersions", "apiVersions", ParameterValue::Array(helm.api_versions.clone())),
        ("skipCrds", "skipCrds", switch(helm.skip_crds)),
        ("skipSchemaValidation", "skipSchemaValidation", switch(helm.skip_schema_validation)),
        (
            "valueFiles",
            "valueFiles",
            ParameterValue::Array(helm.value_files.iter().map(|path| path_of(path)).collect()),
        ),
        ("ignoreMissingValueFiles", "ignoreMissingValueFiles", switch(helm.ignore_missing_value_files)),
        ("set", "parameters", assignments(false)),
        ("setString", "parameters", assignments(true)),
        ("setFile", "fileParameters", ParameterValue::Map(file_assignments.collect())),
    ];
    for (name, field, value) in parameters.into_iter().filter(|(_, _, value)| !value.is_empty()) {
        translation.add(name, value, &["helm", field]);
    }

    let own_paths = paths().map(|path| split_reference(spec, path).ok().flatten().map_or(&**path, |(_, rest)| rest));
    let expanded = own_paths.chain(helm.parameters.iter().map(|assignment| assignment.value.as_str()));
    expand_variables(&Vec::from_iter(expanded), translation)?;
    if helm.value_files.iter().any(|path| folder::is_template(path)) {
        folder::keep_templates_verbatim(translation);
    }

    // Argo CD does not merge `values` and `valuesObject`: the latter wins whole.
    if !values_object.is_null() {
        translation.add_yaml("values", values_object.clone(), &["helm", "valuesObject"]);
        if !helm.values.is_empty() {
            translation.notes.push("helm.values is left out, because Argo CD ignores it beside valuesObject".into());
        }
    } else if !helm.values.is_empty() {
        translation.add("values", text(&helm.values), &["helm", "values"]);
    }
    if helm.pass_credentials {
        let note = "passCredentials has no effect: give the broker credentials for each host that it downloads from";
        translation.notes.push(note.to_owned());
    }
    Ok(())
}

/// Cuts a version of Kubernetes as Argo CD does, unless an ApplicationSet is still to fill it in.
pub fn plain_version(version: &str) -> &str {
    if version.contains("{{") { version } else { without_vendor_suffix(version) }
}

fn check_scheme(path: &str, translation: &mut Translation) -> Result<()> {
    match path.split_once("://") {
        None => {}
        Some(("http" | "https", _)) => translation.notes.push(format!("the project's sourceRepos must permit {path}")),
        Some((scheme, _)) => {
            let reader = if scheme.starts_with("secrets") { "helm-secrets and SOPS" } else { "a plugin of Helm's" };
            return Err(Error::new(format_args!("{path} needs {reader}"))
                .help("put those values into a Secret, which the parameter valuesFrom can read"));
        }
    }
    Ok(())
}

/// For `$values/a.yaml`, returns the index of the source whose `ref` is `values`, and the rest of the path.
fn split_reference<'a>(spec: &NativeSpec, path: &'a str) -> Result<Option<(usize, &'a str)>> {
    if path.starts_with("{{") && spec.sources.iter().any(|source| !source.reference.is_empty()) {
        return Err(Error::new(format_args!("{path} is generated, so it cannot be told which source it is in"))
            .help("write its start out, as in $values/{{…}}"));
    }
    let Some(after_dollar) = path.strip_prefix('$') else { return Ok(None) };
    let (name, rest) = after_dollar.split_once('/').unwrap_or((after_dollar, ""));
    match spec.sources.iter().position(|source| !name.is_empty() && source.reference == name) {
        Some(index) => Ok(Some((index, rest))),
        None if name.trim_start_matches('{').starts_with("ARGOCD_") => Ok(None),
        None => Err(Error::new(format_args!("{path} is in another source, but none has `ref: {name}`"))),
    }
}

/// A plugin is sent the files of one repository. If the values are not where the chart is, the source moves to them.
fn locate_chart(
    spec: &NativeSpec,
    source: &NativeSource,
    files: Option<&SourceListing>,
    translation: &mut Translation,
) -> Result<()> {
    let remote_chart = source.remote_chart();
    let first_reference = translation.references.first().copied();
    let home = match first_reference {
        Some(other) if remote_chart.is_some() => &spec.sources[other],
        _ => source,
    };
    let mut references = translation.references.iter().map(|&other| &spec.sources[other]);
    if let Some(other) = references.find(|other| commit_of(other) != commit_of(home)) {
        let place = |source: &NativeSource| format!("{} at {}", source.repository, commit_of(source).1);
        return Err(Error::new(format_args!(
            "it needs files of both {} and {}, and a plugin is sent only one repository",
            place(home),
            place(other)
        ))
        .help("keep the value files in one repository, and a chart from Git beside them or in a registry"));
    }
    let entries = match (remote_chart, first_reference) {
        (Some(RemoteChart { repository, name, version, .. }), Some(other)) => {
            if !matches!(source.path.as_str(), "" | "." | "./") && source.chart.is_empty() {
                return Err(Error::new(
                    "it takes one folder of an OCI image, and the plugin fetches only whole charts",
                ));
            }
            if source.may_be_chart_or_folder() {
                return Err(Error::new(
                    "it has a generated chart beside a path, and only a chart can move to its values",
                )
                .help("give the charts and the folders an ApplicationSet each"));
            }
            if !is_pinned(&version) && !version.contains("{{") && !version.starts_with("sha256:") {
                let note =
                    format!("a new release that meets {version:?} now arrives only with a commit or a hard refresh");
                translation.notes.push(note);
            }
            translation.moves_to = Some(other);
            translation
                .notes
                .push(format!("the broker now fetches the chart, and needs any credentials for {repository}"));
            vec![("repoURL", repository), ("name", name), ("version", version)]
        }
        // Left to itself, the plugin would prefer a kustomization to the chart.
        (None, _) if files.is_none_or(SourceListing::has_kustomization) => vec![("path", ".".to_owned())],
        _ => return Ok(()),
    };
    let entries: BTreeMap<_, _> = entries.into_iter().map(|(key, value)| (key.to_owned(), value)).collect();
    translation.add("chart", ParameterValue::Map(entries), &[]);
    Ok(())
}

fn commit_of(source: &NativeSource) -> (String, &str) {
    let revision = if source.target_revision.is_empty() { "HEAD" } else { &source.target_revision };
    (plain_url(source.repository.trim_end_matches('/')), revision)
}

/// Argo CD fills in variables in these texts, and the plugin does so only when asked to.
fn expand_variables(texts: &[&str], translation: &mut Translation) -> Result<()> {
    let describes_source = |text: &&&str| text.contains("ARGOCD_APP_REVISION") || text.contains("ARGOCD_APP_SOURCE_");
    if let Some(text) = texts.iter().find(describes_source)
        && translation.moves_to.is_some()
    {
        return Err(Error::new(format_args!("{text} would come to describe the values' repository, not the chart"))
            .help("write the value out"));
    }
    // What an ApplicationSet fills in may hold a variable too, but that cannot be told from here.
    if texts.iter().any(|text| text.contains('$')) {
        translation.add("expandVariables", ParameterValue::String("true".to_owned()), &[]);
    }
    Ok(())
}
