//! Works out which tool Argo CD uses for a folder, and which of its files the plugin would read differently.

use serde_json::{Value as Json, json};

use super::fields::is_zero;
use super::helm::plain_version;
use super::{NativeSource, Translation};
use crate::argocd::patterns::{Wildcards, glob_matches};
use crate::source::{Error, ParameterValue, Result};

const KUSTOMIZATIONS: [&str; 3] = ["kustomization.yaml", "kustomization.yml", "Kustomization"];
const TEMPLATES: [&str; 2] = ["*.gotmpl", "*.hbs"];

/// Lists the names of a source's files, as far as they can be seen.
#[derive(Debug, Default)]
pub struct SourceListing {
    /// Holds the source's folder, or every folder that a generated path may resolve to.
    folders: Vec<Folder>,
    /// A kustomization can reach any file of its repository.
    repository_has_templates: bool,
}

#[derive(Debug)]
struct Folder {
    path: String,
    /// Lists every file below the folder, by its path from there.
    files: Vec<String>,
}

impl SourceListing {
    /// `repository` lists every file. Those paths and `folders` start at the root, which is the empty path.
    pub fn new(repository: &[String], folders: impl IntoIterator<Item = String>) -> Self {
        let folder = |path: String| {
            let path = if path.is_empty() { path } else { path + "/" };
            let files = repository.iter().filter_map(|file| file.strip_prefix(&path)).map(str::to_owned).collect();
            Folder { path, files }
        };
        Self {
            folders: folders.into_iter().map(folder).collect(),
            repository_has_templates: repository.iter().any(|file| is_template(file)),
        }
    }

    /// Finds a file that Argo CD merges into the source of the Application with this name.
    pub(super) fn override_file(&self, application: &str) -> Option<String> {
        let applies = |file: &str| {
            let Some(rest) = file.strip_prefix(".argocd-source").and_then(|rest| rest.strip_suffix(".yaml")) else {
                return false;
            };
            // In the file's name, the Application's name may be preceded by its namespace.
            let named = rest.split_once('_').map_or(rest.trim_start_matches('-'), |(_, name)| name);
            rest.is_empty() || named == application || application.contains("{{")
        };
        self.folders.iter().find_map(|folder| folder.find(applies))
    }

    pub(super) fn has_chart(&self) -> bool {
        self.folders.iter().any(|folder| !folder.is_plain() && !folder.is_kustomization())
    }

    pub(super) fn has_kustomization(&self) -> bool {
        self.folders.iter().any(Folder::is_kustomization)
    }
}

impl Folder {
    fn is_kustomization(&self) -> bool {
        self.find(|file| KUSTOMIZATIONS.contains(&file)).is_some()
    }

    fn is_plain(&self) -> bool {
        !self.is_kustomization() && self.find(|file| file == "Chart.yaml").is_none()
    }

    fn find(&self, wanted: impl Fn(&str) -> bool) -> Option<String> {
        self.files.iter().find(|file| wanted(file)).map(|file| format!("{}{file}", self.path))
    }
}

/// Returns whether the plugin renders a file of this name, where Argo CD would not.
pub fn is_template(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    TEMPLATES.iter().any(|pattern| name.ends_with(&pattern[1..]))
}

/// Translates a source that names no tool, so that Argo CD chooses one by the folder's files.
pub fn translate_detected(
    source: &NativeSource,
    files: Option<&SourceListing>,
    translation: &mut Translation,
) -> Result<()> {
    let Some(files) = files else {
        let NativeSource { repository, path, .. } = source;
        return Err(Error::new(format_args!(
            "the folder {path} cannot be seen, and its files decide whether Argo CD uses Helm, Kustomize or neither"
        ))
        .help(format_args!("name a checkout with --repo '{repository}=DIR'")));
    };
    // A generator may come up with a plain folder at any time.
    if source.path.contains("{{") || files.folders.iter().any(Folder::is_plain) {
        let plain: Vec<_> = files.folders.iter().filter(|folder| folder.is_plain()).collect();
        translation.add_yaml("directory", json!({}), &[]);
        check_directories(&Json::Null, &plain, translation)?;
    }
    if files.has_kustomization() && files.repository_has_templates {
        keep_templates_verbatim(translation);
    }
    Ok(())
}

pub fn translate_kustomize(source: &NativeSource, files: Option<&SourceListing>, translation: &mut Translation) {
    let settings = &source.json["kustomize"];
    let mut parameter = settings.clone();
    if let Some(version) = settings["kubeVersion"].as_str() {
        parameter["kubeVersion"] = plain_version(version).into();
    }
    translation.add_yaml("kustomize", parameter, &["kustomize"]);
    if !is_zero(&settings["version"]) {
        translation.notes.push("kustomize.version has no effect: the plugin uses its container's Kustomize".to_owned());
    }
    if files.is_none_or(|files| files.repository_has_templates) {
        keep_templates_verbatim(translation);
    }
}

pub fn translate_directory(
    source: &NativeSource,
    files: Option<&SourceListing>,
    translation: &mut Translation,
) -> Result<()> {
    let settings = &source.json["directory"];
    let names_jsonnet = settings["include"].as_str().is_some_and(|pattern| pattern.contains("jsonnet"));
    if files.is_none() && (names_jsonnet || !is_zero(&settings["jsonnet"])) {
        return Err(Error::new("its settings are for Jsonnet, which the plugin does not evaluate"));
    }
    let mut parameter = settings.clone();
    if is_zero(settings) && files.is_none_or(|files| !files.folders.iter().all(Folder::is_plain)) {
        // With no setting, the plugin would build a chart or a kustomization that it finds there.
        parameter = json!({"include": "*"});
        let note =
            "an empty `directory` in `sources` is taken as Argo CD 3.4 takes it: no chart or kustomization is built";
        translation.notes.push(note.to_owned());
    }
    translation.add_yaml("directory", parameter, &["directory"]);
    let Some(files) = files else {
        exclude_templates(translation, "*.gotmpl and *.hbs files");
        return Ok(());
    };
    check_directories(settings, &Vec::from_iter(&files.folders), translation)
}

fn check_directories(settings: &Json, folders: &[&Folder], translation: &mut Translation) -> Result<()> {
    let is_reached = |file: &str| settings["recurse"] == true || !file.contains('/');
    let matches = |field: &str, file: &str| match settings[field].as_str() {
        None | Some("") => None,
        Some(pattern) => Some(glob_matches(pattern, file, Wildcards::MatchSlash)),
    };
    let is_jsonnet = |file: &str| {
        let is_selected = matches("include", file) != Some(false) && matches("exclude", file) != Some(true);
        file.ends_with(".jsonnet") && is_reached(file) && is_selected
    };
    if let Some(file) = folders.iter().find_map(|folder| folder.find(is_jsonnet)) {
        return Err(Error::new(format_args!("{file} is Jsonnet, which the plugin does not evaluate")));
    }
    if let Some(file) = folders.iter().find_map(|folder| folder.find(|file| is_template(file) && is_reached(file))) {
        exclude_templates(translation, &file);
    }
    Ok(())
}

pub fn keep_templates_verbatim(translation: &mut Translation) {
    translation.add("verbatim", template_patterns(), &[]);
    let note =
        "Argo CD reads *.gotmpl and *.hbs files as they are. Remove the parameter verbatim to have them rendered.";
    translation.notes.push(note.to_owned());
}

pub fn exclude_templates(translation: &mut Translation, files: &str) {
    translation.add("exclude", template_patterns(), &[]);
    translation
        .notes
        .push(format!("Argo CD ignores {files}. Remove the parameter exclude to have templates rendered."));
}

fn template_patterns() -> ParameterValue {
    ParameterValue::Array(TEMPLATES.map(str::to_owned).into())
}
