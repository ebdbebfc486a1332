//! The parameter `directory` selects a folder of finished manifests, where only `*.gotmpl` and `*.hbs` are templates.
//!
//! Which files count, and which are passed over, follows the rules of an Application's `source.directory`.

use std::path::{Path, PathBuf};

use bstr::ByteSlice;
use serde::{Deserialize, Serialize};

use super::selection::{FileSelection, Role};
use super::{FolderTemplates, default_values, json_as_yaml};
use crate::engine::value::{Map, Numbers, Str, Value};
use crate::engine::{self, yaml};
use crate::source::Glob;
use crate::source::error::{Error, Result};
use crate::source::manifests::{Manifest, Manifests};
use crate::source::repository::FoundFile;
use crate::source::session::Session;
use crate::source::templates::TemplateFile;
use crate::source::text::{base_name, has_extension};
use crate::source::values::{self, BaseValues};

const SKIP_MARKER: &str = "+argocd:skip-file-rendering";
const EXTENSIONS: [&str; 4] = ["yaml", "yml", "json", "jsonnet"];

#[derive(Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Directory {
    recurse: bool,
    include: String,
    exclude: String,
    disable_extension_filter: bool,
    /// This field has no effect, since a Jsonnet file is an error.
    jsonnet: Jsonnet,
}

#[derive(Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Jsonnet {
    ext_vars: Vec<serde_json::Value>,
    tlas: Vec<serde_json::Value>,
    libs: Vec<String>,
}

impl Directory {
    pub fn is_empty(&self) -> bool {
        let has_globs = !self.include.is_empty() || !self.exclude.is_empty();
        !self.recurse && !has_globs && !self.disable_extension_filter && self.jsonnet == Jsonnet::default()
    }

    pub fn render(&self, session: &mut Session<'_>) -> Result<Manifests> {
        let mut files = self.find_files(session)?;
        FileSelection::new(&session.inputs.parameters)?.check_include(files.iter().map(|(_, role)| *role))?;
        for (file, _) in files.extract_if(.., |(file, role)| *role == Role::Verbatim && !self.reads(&file.name)) {
            session.warn(format!("{} is left out, as in Argo CD: write its extension in lower case", file.name));
        }
        let has_templates = files.iter().any(|(_, role)| matches!(role, Role::Template | Role::Handlebars));
        // Without templates, a values.yaml and `_*` files are stray files like any other, and need not be valid.
        let values = if has_templates { default_values(session)? } else { Map::new() };
        let given = values::gather(session, BaseValues::Folder(&values))?;
        values::merge(&values, &given.values)?;
        let is_needed = |(found, role): &(FoundFile, Role)| {
            !given.files.contains(&found.path) && (has_templates || *role == Role::Verbatim)
        };
        let files = read_files(session, files.into_iter().filter(is_needed))?;
        let mut templates = FolderTemplates::new(session, values, &files)?;

        let mut manifests = Manifests::default();
        let mut size = 0;
        for (file, role) in files {
            if role == Role::Verbatim {
                size += add_manifests(session, &mut manifests, file)?;
            } else if let Some(output) = templates.render(session, &file, role)? {
                size += output.len();
                manifests.add_objects(&file.name, &output.into())?;
            }
            session.check_output(size)?;
        }
        Ok(manifests)
    }

    fn find_files(&self, session: &mut Session<'_>) -> Result<Vec<(FoundFile, Role)>> {
        let Session { repository, folder, .. } = &*session;
        let selection = FileSelection::new(&session.inputs.parameters)?;
        let include = glob("include", &self.include)?;
        let exclude = glob("exclude", &self.exclude)?;
        let matches = |glob: &Glob, name: &str| glob.matches(&without_separators(name));
        let is_included =
            |name: &str| include.as_ref().is_none_or(|glob| matches(glob, name)) && selection.includes(name);
        let is_excluded =
            |name: &str| exclude.as_ref().is_some_and(|glob| matches(glob, name)) || selection.excludes(name);
        let role_of = |name: &str| {
            let role = self.role(name, &selection)?;
            let is_shared = matches!(role, Role::Definitions | Role::Partial);
            ((is_shared || is_included(name)) && !is_excluded(name)).then_some(role)
        };
        // A manifest that is renamed to make it a template may no longer match `include`.
        let is_renamed_manifest = |name: &str| {
            let is_template = matches!(self.role(name, &selection), Some(Role::Template | Role::Handlebars));
            let was_included = name.rsplit_once('.').is_some_and(|(stem, _)| role_of(stem).is_some());
            is_template && was_included && role_of(name).is_none() && !is_excluded(name)
        };
        let mut renamed = Vec::new();
        let found = repository.walk(folder, &mut |entry| {
            let path = folder.join(entry.name);
            if entry.is_folder {
                self.recurse && base_name(entry.name) != ".git" && !is_link(session, &path)
            } else if is_renamed_manifest(entry.name) {
                renamed.push(entry.name.to_owned());
                false
            } else {
                // A link that leads nowhere is passed over, while one that leads out of the repository is an error.
                role_of(entry.name).is_some() && repository.find(&path) != Ok(None)
            }
        })?;
        for name in renamed {
            session.warn(format!("{name} is left out, because include does not match it: add it there, or exclude it"));
        }
        Ok(found.into_iter().filter_map(|found| role_of(&found.name).map(|role| (found, role))).collect())
    }

    fn reads(&self, name: &str) -> bool {
        self.disable_extension_filter || name.rsplit('.').next().is_some_and(|last| EXTENSIONS.contains(&last))
    }

    fn role(&self, name: &str, selection: &FileSelection) -> Option<Role> {
        let is_shared = base_name(name).starts_with('_');
        let is_go = has_extension(name, "gotmpl") || (is_shared && has_extension(name, "tpl"));
        let is_handlebars = has_extension(name, "hbs");
        if (is_go || is_handlebars) && !selection.is_verbatim(name) {
            return Some(match (is_shared, is_go) {
                (true, true) => Role::Definitions,
                (true, false) => Role::Partial,
                (false, true) => Role::Template,
                (false, false) => Role::Handlebars,
            });
        }
        let has_usual_extension = EXTENSIONS.iter().any(|extension| has_extension(name, extension));
        (has_usual_extension || self.disable_extension_filter).then_some(Role::Verbatim)
    }
}

fn glob(field: &str, pattern: &str) -> Result<Option<Glob>> {
    if pattern.is_empty() {
        return Ok(None);
    }
    let invalid = || Error::at("the parameter directory", format_args!("{field} is not a valid glob: {pattern}"));
    Glob::for_files(&without_separators(pattern)).map(Some).ok_or_else(invalid)
}

/// Replaces each slash with a character that no name can hold, because in a directory's globs `*` also matches `/`.
fn without_separators(text: &str) -> String {
    text.replace('/', "\0")
}

fn is_link(session: &Session<'_>, path: &Path) -> bool {
    session.repository.find(path) != Ok(Some(PathBuf::from(path)))
}

fn read_files(
    session: &mut Session<'_>,
    found: impl Iterator<Item = (FoundFile, Role)>,
) -> Result<Vec<(TemplateFile, Role)>> {
    let mut files = Vec::new();
    for (FoundFile { name, path }, role) in found {
        let bytes = session.repository.read(&path)?;
        let text = engine::text::decode(&bytes).unwrap_or_else(|_| String::from_utf8_lossy(&bytes));
        if text.contains(SKIP_MARKER) {
            continue;
        }
        if name.ends_with(".jsonnet") {
            return Err(Error::at(name, "Jsonnet is not supported").help(
                "render it with a native source of the Application, and leave it out here with directory's exclude",
            ));
        }
        let file = match role {
            Role::Verbatim => TemplateFile { text: engine::text::with_line_feeds(&text).into_owned().into(), name },
            _ => TemplateFile::new(name, bytes)?,
        };
        files.push((file, role));
    }
    Ok(files)
}

/// Adds a file's objects, and returns their size. A file that does not even begin as a manifest is passed over.
fn add_manifests(session: &mut Session<'_>, manifests: &mut Manifests, file: TemplateFile) -> Result<usize> {
    let is_json = file.name.ends_with(".json");
    let text = Str::from(match json_as_yaml(&file) {
        Ok(stream) if is_json || file.text.trim_start().starts_with(b"{") => stream,
        Err(error) if is_json => return Err(error),
        _ => file.text,
    });
    let mut objects = Vec::new();
    if let Err(problem) = split_objects(&text, &mut objects) {
        let looks_like_manifest = ["apiVersion:", "kind:", "metadata:"].iter().all(|word| text.contains_str(word));
        if is_json || looks_like_manifest || !objects.is_empty() {
            let advice = format!("if it is no manifest, name it in directory's exclude, or mark it `# {SKIP_MARKER}`");
            return Err(Error::at(&file.name, problem).help(advice));
        }
    }
    if !objects.is_empty() && text.contains_str("\u{FFFD}") {
        session.warn(format!("{} has characters that could not be read: save it as UTF-8", file.name));
    }
    let size = objects.iter().map(|object| object.len()).sum();
    manifests.extend(objects.into_iter().map(|object| Manifest::unread(&file.name, text.share(object))));
    Ok(size)
}

/// Collects the documents that are objects, up to the first that is neither an object nor empty.
fn split_objects<'a>(text: &'a [u8], objects: &mut Vec<&'a [u8]>) -> Result<(), String> {
    let mut add = |document: &'a [u8], lines_before: usize| {
        match yaml::read(document, Numbers::Whole).map_err(|error| error.below(lines_before).to_string())? {
            Value::Nil => {}
            object if has_kind(&object) => objects.push(document.strip_suffix(b"\n").unwrap_or(document)),
            _ => return Err(format!("the document at line {} has no kind", lines_before + 1)),
        }
        Ok(())
    };
    let mut start = 0;
    let mut end = 0;
    let mut lines_before = 0;
    for (line, number) in text.lines_with_terminator().zip(1..) {
        if let Some(rest) = line.strip_prefix(b"---") {
            if !matches!(rest.trim_ascii(), [] | [b'#', ..]) {
                return Err(format!("line {number} has text after ---"));
            }
            add(&text[start..end], lines_before)?;
            start = end + line.len();
            lines_before = number;
        }
        end += line.len();
    }
    add(&text[start..], lines_before)
}

fn has_kind(object: &Value) -> bool {
    object.at(&["kind"]).is_some_and(|kind| kind.as_str().is_some_and(|kind| !kind.is_empty()))
}
