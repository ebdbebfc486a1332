//! This module renders plain folders, in which every YAML file at any depth is a template.

mod directory;
mod selection;

use std::path::PathBuf;

use bstr::ByteSlice;
use serde_json::value::RawValue;

use super::error::{Error, Result};
use super::handlebars::{Handlebars, PartialScope};
use super::manifests::Manifests;
use super::repository::{FoundFile, describe};
use super::session::Session;
use super::templates::{TemplateFile, TemplateSet};
use super::text;
use super::values::{self, BaseValues};
use crate::engine::value::{Map, Numbers};
use crate::engine::yaml::{self, Head};
pub use directory::Directory;
pub use selection::Globs;
use selection::{FileSelection, Role, holds_values};

/// Renders the folder's files in the order of their paths.
pub fn render(session: &mut Session<'_>) -> Result<Manifests> {
    let defaults = default_values(session)?;
    let given = values::gather(session, BaseValues::Folder(&defaults))?;
    values::merge(&defaults, &given.values)?;
    let files = read_files(session, &given.files)?;
    let mut templates = FolderTemplates::new(session, defaults, &files)?;

    let mut manifests = Manifests::default();
    let mut size = 0;
    for (file, role) in files {
        let Some(output) = templates.render(session, &file, role)? else { continue };
        size += output.len();
        session.check_output(size)?;
        manifests.add_objects(&file.name, &output.into()).map_err(|error| {
            error.help(format_args!("if {} is not meant to give objects, list it in the parameter exclude", file.name))
        })?;
    }
    Ok(manifests)
}

/// The templates of a folder share their values, their `define`s and their partials.
struct FolderTemplates {
    go: TemplateSet,
    handlebars: Handlebars,
}

impl FolderTemplates {
    fn new(session: &mut Session<'_>, values: Map, files: &[(TemplateFile, Role)]) -> Result<Self> {
        let folder = session.folder.clone();
        let mut go = TemplateSet::new(session, &folder, values)?;
        let mut handlebars = Handlebars::new(PartialScope::Anywhere);
        // As in a chart, of two `define`s the one in the shallower file wins, and then the first by name.
        let mut by_precedence: Vec<_> = files.iter().collect();
        by_precedence.sort_by_cached_key(|(file, _)| (file.name.matches('/').count(), &file.name));
        for (file, role) in by_precedence.into_iter().rev() {
            match role {
                Role::Template | Role::Definitions => go.define(file).map_err(|error| suggest_verbatim(error, file))?,
                Role::Partial => handlebars.add_partial(file)?,
                Role::Handlebars | Role::Verbatim | Role::Json => {}
            }
        }
        Ok(Self { go, handlebars })
    }

    /// Returns a file's YAML, or `None` if the file only holds `define`s or a partial.
    fn render(&mut self, session: &mut Session<'_>, file: &TemplateFile, role: Role) -> Result<Option<Vec<u8>>> {
        session.exempt_from_mask(&file.name);
        Ok(Some(match role {
            Role::Definitions | Role::Partial => return Ok(None),
            Role::Template => self.go.execute(session, &file.name).map_err(|error| suggest_verbatim(error, file))?,
            Role::Handlebars => self.handlebars.render(session, file, &self.go.context(&file.name))?,
            Role::Verbatim => text::decode(&file.name, file.text.clone())?,
            Role::Json => json_as_yaml(file)?,
        }))
    }
}

fn read_files(session: &Session<'_>, value_files: &[PathBuf]) -> Result<Vec<(TemplateFile, Role)>> {
    let selection = FileSelection::new(&session.inputs.parameters)?;
    let found = session.repository.walk(&session.folder, &mut |entry| match entry.is_folder {
        true => !selection.leaves_out(entry.name),
        false => selection.role(entry.name).is_some(),
    })?;
    let mut files = Vec::new();
    for found in found.into_iter().filter(|found| !value_files.contains(&found.path)) {
        let file = read(session, found)?;
        refuse_misnamed(&file)?;
        if let Some(role) = selection.role(&file.name)
            && !holds_values(&file)
        {
            files.push((file, role));
        }
    }
    selection.check_include(files.iter().map(|(_, role)| *role))?;
    Ok(files)
}

fn read(session: &Session<'_>, found: FoundFile) -> Result<TemplateFile> {
    let bytes = session.repository.read_at_most(&found.path, usize::MAX);
    let bytes = bytes.map_err(|error| Error::at(&found.name, describe(&error)))?;
    TemplateFile::new(found.name, bytes)
}

/// Refuses a misspelled `Chart.yaml` or `kustomization.yaml`. Taken for a plain folder, the chart or Kustomize tree
/// would deploy its raw parts.
fn refuse_misnamed(file: &TemplateFile) -> Result<()> {
    let right_name = match file.name.to_ascii_lowercase().as_str() {
        "chart.yaml" | "chart.yml" => "Chart.yaml",
        "kustomization.yaml" | "kustomization.yml" => "kustomization.yaml",
        _ => return Ok(()),
    };
    let describes_source =
        |head: Head| head.kind.is_empty() || head.api_version.starts_with("kustomize.config.k8s.io/");
    if yaml::head(&file.text).is_ok_and(|head| !head.empty && describes_source(head)) {
        return Err(Error::at(&file.name, "under this name the file does not tell the kind of source")
            .help(format_args!("rename it to {right_name}")));
    }
    Ok(())
}

/// Reads `values.yaml` at the top of the folder, as in a chart.
fn default_values(session: &Session<'_>) -> Result<Map> {
    let is_named = |name: &str| ["values.yaml", "values.yml"].iter().any(|usual| usual.eq_ignore_ascii_case(name));
    let found = session.repository.walk(&session.folder, &mut |entry| !entry.is_folder && is_named(entry.name))?;
    let defaults = Map::new();
    for file in found.into_iter().map(|found| read(session, found)) {
        let file = file?;
        let is_damaged = || !file.text.contains_str("{{") && yaml::read_all(&file.text, Numbers::Float).is_err();
        if holds_values(&file) || is_damaged() {
            values::merge(&defaults, &values::parse(&file.name, &file.text)?)?;
        }
    }
    Ok(defaults)
}

/// Suggests the parameter `verbatim` if the file's `{{ }}` seem meant for another system. Alert rules, dashboards,
/// ApplicationSets and policies have braces of their own, and are valid YAML as they stand.
fn suggest_verbatim(error: Error, file: &TemplateFile) -> Error {
    if error.message().contains("--max-") {
        return error;
    }
    let is_foreign = ["not defined", "undefined variable"].iter().any(|phrase| error.message().contains(phrase));
    let uses_our_objects = [".Values", ".Release", "lookup", "include"].iter().any(|word| file.text.contains_str(word));
    let is_yaml = || yaml::read_all(&file.text, Numbers::Float).is_ok();
    if is_foreign || !uses_our_objects && is_yaml() {
        let name = &file.name;
        return error.help(format_args!(
            "if these {{{{ }}}} are meant for another system, list {name} in the parameter verbatim"
        ));
    }
    error
}

/// Converts JSON for Argo CD, which reads the stream as YAML. YAML lacks some of JSON's escapes, and needs `---`
/// between objects.
fn json_as_yaml(file: &TemplateFile) -> Result<Vec<u8>> {
    let invalid = |error: serde_json::Error| Error::at(&file.name, format_args!("this is not JSON: {error}"));
    let mut stream = Vec::new();
    for object in serde_json::Deserializer::from_slice(&file.text).into_iter::<&RawValue>() {
        let text = object.map_err(invalid)?.get();
        if !stream.is_empty() {
            stream.extend_from_slice(b"\n---\n");
        }
        if yaml::head(text.as_bytes()).is_ok() {
            stream.extend_from_slice(text.as_bytes());
        } else {
            let object: serde_json::Value = serde_json::from_str(text).map_err(invalid)?;
            serde_json::to_writer_pretty(&mut stream, &object).map_err(invalid)?;
        }
    }
    Ok(stream)
}
