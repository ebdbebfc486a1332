//! Plain folders: every YAML file at any depth is a template.

use bstr::ByteSlice;
use globset::{GlobBuilder, GlobSet, GlobSetBuilder};
use serde_json::value::RawValue;

use super::Parameters;
use super::error::{Error, Result};
use super::handlebars::Handlebars;
use super::manifests::Manifests;
use super::repository::{describe, read_file};
use super::session::Session;
use super::templates::{TemplateFile, Templates};
use super::text::{base_name, has_extension};
use super::values::{self, Beneath};
use crate::value::{Map, Numbers};
use crate::yaml;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Role {
    Template,
    /// `_*`: it holds `define`s, and gives no output.
    Definitions,
    Handlebars,
    /// `_*.hbs`
    Partial,
    Verbatim,
    Json,
}

/// Renders the folder's files in the order of their paths.
pub fn render(session: &mut Session<'_>) -> Result<Manifests> {
    let folder = session.folder.clone();
    let defaults = default_values(session)?;
    let given = values::gather(session, Beneath::Folder(&defaults))?;
    values::merge(&defaults, &given.values)?;

    let selection = Selection::new(&session.inputs.parameters)?;
    let found = session.repository.walk(&folder, &mut |entry| match entry.is_folder {
        _ if base_name(entry.name).starts_with('.') => false,
        true => !selection.exclude.matches(entry.name),
        false => selection.role(entry.name).is_some(),
    })?;
    let mut files = Vec::new();
    for found in found.into_iter().filter(|found| !given.files.contains(&found.path)) {
        let bytes = read_file(&found.path, usize::MAX).map_err(|error| Error::at(&found.name, describe(&error)))?;
        let file = TemplateFile::new(found.name, bytes)?;
        files.extend(selection.role(&file.name).filter(|_| !holds_values(&file)).map(|role| (file, role)));
    }
    selection.check_something_is_included(&files)?;

    let mut templates = Templates::new(session, &folder, defaults)?;
    let mut partials = Vec::new();
    // As in a chart, of two `define`s the one in the shallower file wins, and then the first by name.
    let mut by_precedence: Vec<_> = files.iter().collect();
    by_precedence.sort_by_cached_key(|(file, _)| (file.name.matches('/').count(), &file.name));
    for (file, role) in by_precedence.into_iter().rev() {
        match role {
            Role::Template | Role::Definitions => {
                templates.define(session, file).map_err(|error| suggest_verbatim(error, file))?;
            }
            Role::Partial => partials.push(file.clone()),
            Role::Handlebars | Role::Verbatim | Role::Json => {}
        }
    }
    let handlebars = Handlebars::new(&partials)?;

    let (mut manifests, mut size) = (Manifests::default(), 0);
    for (file, role) in files {
        let output = match role {
            Role::Definitions | Role::Partial => continue,
            Role::Template => templates.execute(session, &file.name).map_err(|error| suggest_verbatim(error, &file))?,
            Role::Handlebars => handlebars.render(session, &file, &templates.context(&file.name))?,
            Role::Verbatim => file.text.clone(),
            Role::Json => json_as_yaml(&file)?,
        };
        size += output.len();
        session.check_output(size)?;
        manifests.add_objects(&file.name, &output.into()).map_err(|error| {
            error.help(format_args!("if {} is not meant to give objects, list it in the parameter exclude", file.name))
        })?;
    }
    Ok(manifests)
}

/// `values.yaml` at the top of the folder, as in a chart.
fn default_values(session: &Session<'_>) -> Result<Map> {
    let path = session.folder.join("values.yaml");
    if !path.is_file() {
        return Ok(Map::new());
    }
    let file = TemplateFile::read(session, "values.yaml", &path)?;
    if holds_values(&file) { values::parse(&file.name, &file.text) } else { Ok(Map::new()) }
}

/// Whether a file is named like `values.yaml` or `values-prod.yaml`, and is plainly not a manifest or a template.
fn holds_values(file: &TemplateFile) -> bool {
    let name = base_name(&file.name).to_ascii_lowercase();
    let is_values = |document: &crate::value::Value| {
        document.is_nil()
            || document.as_map().is_some_and(|map| !map.contains_key("apiVersion") || !map.contains_key("kind"))
    };
    name.strip_prefix("values").is_some_and(|rest| rest.starts_with(['.', '-', '_']))
        && yaml::read_all(&file.text, Numbers::Float).is_ok_and(|documents| documents.iter().all(is_values))
}

/// Alert rules, dashboards, ApplicationSets and policies have `{{ }}` of their own. Such a file is YAML as it stands.
fn suggest_verbatim(error: Error, file: &TemplateFile) -> Error {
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

/// Argo CD reads the stream as YAML, which lacks some of JSON's escapes and wants `---` between objects.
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

/// The parameters `include`, `exclude` and `verbatim`.
struct Selection {
    include: Globs,
    exclude: Globs,
    verbatim: Globs,
}

impl Selection {
    fn new(parameters: &Parameters) -> Result<Self> {
        Ok(Self {
            include: Globs::new("include", &parameters.include)?,
            exclude: Globs::new("exclude", &parameters.exclude)?,
            verbatim: Globs::new("verbatim", &parameters.verbatim)?,
        })
    }

    /// `include` does not apply to `_*` files, which those that it names may need.
    fn role(&self, name: &str) -> Option<Role> {
        let is = |extensions: &[&str]| extensions.iter().any(|extension| has_extension(name, extension));
        let role = match base_name(name).starts_with('_') {
            _ if self.exclude.matches(name) => return None,
            true if is(&["hbs"]) => return Some(Role::Partial),
            true => {
                return (is(&["tpl", "yaml", "yml", "gotmpl", "txt"]) || !base_name(name).contains('.'))
                    .then_some(Role::Definitions);
            }
            false if is(&["json"]) => Role::Json,
            false if !is(&["yaml", "yml", "gotmpl", "hbs"]) => return None,
            false if self.verbatim.matches(name) => Role::Verbatim,
            false if is(&["hbs"]) => Role::Handlebars,
            false => Role::Template,
        };
        (self.include.0.is_none() || self.include.matches(name)).then_some(role)
    }

    /// A mistyped glob would otherwise have Argo CD prune everything.
    fn check_something_is_included(&self, files: &[(TemplateFile, Role)]) -> Result<()> {
        if self.include.0.is_none() || files.iter().any(|(_, role)| !matches!(role, Role::Definitions | Role::Partial))
        {
            return Ok(());
        }
        Err(Error::new("the parameter include matches no file").help("a glob starts at the source's folder"))
    }
}

/// As in Argo CD's `directory.include`, `*` also matches `/`. A glob that names a folder covers all in it.
struct Globs(Option<GlobSet>);

impl Globs {
    fn new(parameter: &str, patterns: &[String]) -> Result<Self> {
        let invalid = |error| Error::at(format_args!("the parameter {parameter}"), error);
        let mut set = GlobSetBuilder::new();
        for pattern in patterns {
            let pattern = pattern.trim_start_matches("./").trim_matches('/');
            set.add(GlobBuilder::new(pattern).empty_alternates(true).build().map_err(invalid)?);
        }
        Ok(Self(if patterns.is_empty() { None } else { Some(set.build().map_err(invalid)?) }))
    }

    fn matches(&self, name: &str) -> bool {
        let folders = name.match_indices('/').map(|(slash, _)| &name[..slash]);
        self.0.as_ref().is_some_and(|set| folders.chain([name]).any(|path| set.is_match(path)))
    }
}
