//! Rewrites the sources of one Application or ApplicationSet in the text of its file.

use std::ops::Range;

use serde_json::Value as Json;

use super::application_set::{self, Templating};
use super::editor::Editor;
use super::embedded::embed;
use super::generated_paths::GeneratedPaths;
use super::node::NewNode;
use super::{layout, remember};
use crate::argocd::native::{NativeSource, NativeSpec, TranslatedParameter, TranslatedValue, Translation};
use crate::argocd::{Application, PLUGIN_NAME};
use crate::cli::checkouts::Checkouts;
use crate::engine::yaml::{self, Located};
use crate::source::{Error, ParameterValue, Result};

/// Argo CD passes a source's parameters in one environment variable, which Linux limits to this size.
const MAX_PARAMETER_BYTES: usize = 128 << 10;
const IMAGE_UPDATER: &str = "argocd-image-updater.argoproj.io/";

/// Locates an Application or an ApplicationSet in a file.
pub struct ApplicationInFile<'a> {
    pub text: &'a str,
    /// This node has to be read to understand the object. It is the object, or a `List` whose aliases it may use.
    pub scope: &'a Located,
    pub object: &'a Located,
    /// This JSON pointer leads to the object within its scope.
    pub pointer: String,
}

pub struct Rewritten {
    pub range: Range<usize>,
    pub replacement: String,
    /// Holds the object as it is after the edit.
    pub object: Json,
    pub notes: Vec<String>,
}

impl ApplicationInFile<'_> {
    pub fn is_set(&self) -> bool {
        self.object.value["kind"] == "ApplicationSet"
    }

    /// Returns `None` if there is nothing to change.
    pub fn rewrite(&self, checkouts: &Checkouts, remember: bool) -> Result<Option<Rewritten>> {
        let path: &[&str] = if self.is_set() { &["spec", "template"] } else { &[] };
        let application = path.iter().fold(&self.object.value, |object, key| &object[key]);
        let spec = NativeSpec::new(application["metadata"]["name"].as_str().unwrap_or_default(), &application["spec"])?;
        let translations = self.translate(&spec, &application["metadata"], checkouts)?;
        let mut notes: Vec<_> = translations.iter().flatten().flat_map(|it| it.notes.iter().cloned()).collect();
        if translations.iter().any(Option::is_some) {
            notes.extend(annotation_notes(&application["metadata"], &translations));
        }

        let key = if spec.has_list { "sources" } else { "source" };
        let mapping = path.iter().chain(&["spec"]).try_fold(self.object, |node, key| node.get(key));
        let written = mapping.and_then(|mapping| mapping.get(key));
        let mut writer = SourceWriter {
            text: self.text,
            templating: self.is_set().then(|| Templating::of(&self.object.value["spec"])),
            comments: layout::comments(self.text, self.scope),
        };
        let mut sources = Vec::new();
        for (index, source) in spec.sources.iter().enumerate() {
            let written = if spec.has_list { written.and_then(|list| list.children.get(index)) } else { written };
            let is_referred_to = translations.iter().flatten().any(|it| it.references.contains(&index));
            sources.push(match &translations[index] {
                Some(translation) => writer.source(&spec, index, translation, written)?,
                None if !source.deploys() && is_referred_to => NewNode::Removed,
                None => NewNode::ordered(&source.json, written),
            });
        }
        if remember {
            for index in remember::choose(&spec, &translations, &mut notes)? {
                remember::add_parameter(&mut sources[index]);
            }
        }
        let new =
            if spec.has_list { NewNode::List(sources) } else { sources.pop().unwrap_or(NewNode::Data(Json::Null)) };
        if spec.is_hydrated || new.to_json() == application["spec"][key] {
            return Ok(None);
        }

        let inner_pointer = format!("{}/spec/{key}", path.iter().map(|key| format!("/{key}")).collect::<String>());
        let mut expected = self.scope.value.clone();
        if let Some(value) = expected.pointer_mut(&format!("{}{inner_pointer}", self.pointer)) {
            *value = new.to_json();
        }
        let edit = |rewrites_all| {
            let editor = Editor { text: self.text, comments: writer.comments.clone(), rewrites_all };
            editor.replace(mapping?, key, &new).filter(|edit| self.reads_back_as(edit, &expected))
        };
        let (range, replacement) = edit(false).or_else(|| edit(true)).ok_or_else(|| {
            Error::new("its source shares YAML anchors with the rest of the file").help("write those aliases out")
        })?;
        let object = expected.pointer(&self.pointer).cloned().unwrap_or_default();
        Ok(Some(Rewritten { range, replacement, object, notes }))
    }

    /// Returns a translation for each source that Argo CD's own tools render.
    fn translate(&self, spec: &NativeSpec, metadata: &Json, checkouts: &Checkouts) -> Result<Vec<Option<Translation>>> {
        let set = &self.object.value["spec"];
        let translate = |(index, source): (usize, &NativeSource)| {
            if !source.deploys() || source.names_plugin() {
                return Ok(None);
            }
            if spec.is_hydrated {
                return Err(Error::new("it has a sourceHydrator, which would commit what is looked up to Git")
                    .help("if that is what you want, name the plugin in its drySource by hand"));
            }
            if spec.destination.is_none() || source.repository.is_empty() {
                return Err(Error::new("it lacks a destination or a repoURL, so it is only a part of an Application")
                    .help("rewrite a Kustomize patch by hand: its list of parameters replaces the base's whole"));
            }
            let files = if self.is_set() {
                application_set::check_overrides(set)?;
                let paths = GeneratedPaths::new(set, &source.path)?;
                checkouts.files_matching(source, |folder| paths.contains(folder))?
            } else {
                checkouts.files(source)?
            };
            if files.is_none() && source.remote_chart().is_none() && is_overridden_by_image_updater(metadata) {
                return Err(Error::new(
                    "Argo CD Image Updater writes an .argocd-source file into a folder that cannot be seen",
                )
                .help(format_args!("name a checkout with --repo '{}=DIR'", source.repository)));
            }
            let mut translation = spec.translate(index, files.as_ref())?;
            if self.is_set() {
                translation.notes.extend(note_on_missing_keys(set, source));
            }
            if spec.translated(index, &translation)?["plugin"].to_string().len() >= MAX_PARAMETER_BYTES {
                return Err(Error::new("its inline settings pass the 128 KiB that Argo CD can give to a plugin")
                    .help("move the values into a value file"));
            }
            Ok(Some(translation))
        };
        spec.sources.iter().enumerate().map(translate).collect()
    }

    /// Reads the edited text again, so that an unforeseen layout cannot change its meaning.
    fn reads_back_as(&self, (range, replacement): &(Range<usize>, String), expected: &Json) -> bool {
        let whole = layout::extent(self.text, self.scope).unwrap_or(self.scope.span.clone());
        let margin = " ".repeat(layout::column_of(self.text, whole.start));
        let around = self.text.get(whole.start..range.start).zip(self.text.get(range.end..whole.end));
        let read =
            around.and_then(|(before, after)| yaml::read_located(&[&margin, before, replacement, after].concat()).ok());
        matches!(read.as_deref(), Some([read]) if read.value == *expected)
    }
}

/// Builds the new sources, and hands each parameter the comments of the field that it stands for.
struct SourceWriter<'a> {
    text: &'a str,
    templating: Option<Templating>,
    /// No parameter has taken these comments yet.
    comments: Vec<Range<usize>>,
}

impl SourceWriter<'_> {
    fn source(
        &mut self,
        spec: &NativeSpec,
        index: usize,
        translation: &Translation,
        written: Option<&Located>,
    ) -> Result<NewNode> {
        let mut plugin = vec![("name", NewNode::text(PLUGIN_NAME))];
        let parameters = translation.parameters.iter().map(|parameter| self.parameter(parameter, written));
        let parameters = parameters.collect::<Result<Vec<_>>>()?;
        if !parameters.is_empty() {
            plugin.push(("parameters", NewNode::List(parameters)));
        }

        // `path` goes where `chart` was, and `plugin` where the tool's field was.
        let translated = spec.translated(index, translation)?;
        let place = |field: &str| {
            let replaced: &[&str] = match field {
                "plugin" => &NativeSource::TOOLS,
                "path" => &["path", "chart"],
                _ => &[field],
            };
            replaced.iter().find_map(|field| written?.entry(field)).map_or(usize::MAX, |(key, _)| key.span.start)
        };
        let mut fields: Vec<_> = translated.as_object().into_iter().flatten().collect();
        fields.sort_by_key(|(field, _)| (place(field), *field == "plugin"));
        Ok(NewNode::map(fields.into_iter().map(|(field, value)| {
            (
                field.as_str(),
                if field == "plugin" { NewNode::map(plugin.clone()) } else { NewNode::ordered(value, None) },
            )
        })))
    }

    fn parameter(&mut self, parameter: &TranslatedParameter, source: Option<&Located>) -> Result<NewNode> {
        let (field, parents) = parameter.origin.split_last().map_or(("", &[][..]), |(field, parents)| (field, parents));
        let parent = source.and_then(|source| parents.iter().try_fold(source, |node, key| node.get(key)));
        let value = match &parameter.value {
            TranslatedValue::Given(ParameterValue::String(text)) => ("string", NewNode::text(text)),
            TranslatedValue::Given(ParameterValue::Array(items)) => {
                ("array", NewNode::List(items.iter().map(|it| NewNode::text(it)).collect()))
            }
            TranslatedValue::Given(ParameterValue::Map(entries)) => {
                let mut entries: Vec<_> =
                    entries.iter().map(|(key, text)| (key.as_str(), NewNode::text(text))).collect();
                // A chart reads best as repoURL, name, version.
                entries.sort_by_key(|(key, _)| *key != "repoURL");
                ("map", NewNode::map(entries))
            }
            TranslatedValue::Yaml(data) if *data == serde_json::json!({}) => ("string", NewNode::text("{}")),
            TranslatedValue::Yaml(data) => {
                let embedded = embed(self.text, parent.and_then(|parent| parent.get(field)), data, self.templating)?;
                self.take_comments(embedded.copied.as_slice());
                ("string", NewNode::text(&embedded.yaml))
            }
        };
        // A comment on the chart's version, such as one for Renovate, must not stay with the revision of the values.
        let is_fetched_chart =
            matches!(&parameter.value, TranslatedValue::Given(ParameterValue::Map(map)) if map.contains_key("repoURL"));
        let fields = if is_fetched_chart { vec!["repoURL", "chart", "targetRevision"] } else { vec![field] };
        let members = parent.map(|parent| layout::members(self.text, parent)).unwrap_or_default().into_iter();
        let origins = members.filter(|member| member.key.is_some_and(|key| fields.iter().any(|it| key.value == *it)));
        let comments = self.take_comments(&origins.map(|member| member.extent).collect::<Vec<_>>());
        Ok(NewNode::Commented(comments, Box::new(NewNode::map([("name", NewNode::text(parameter.name)), value]))))
    }

    fn take_comments(&mut self, within: &[Range<usize>]) -> Vec<String> {
        let is_within = |comment: &mut Range<usize>| within.iter().any(|range| range.contains(&comment.start));
        self.comments.extract_if(.., is_within).map(|comment| self.text[comment].to_owned()).collect()
    }
}

/// Returns whether Image Updater commits to an `.argocd-source` file, which it does unless it is given another target.
fn is_overridden_by_image_updater(metadata: &Json) -> bool {
    let annotation = |name: &str| metadata["annotations"][format!("{IMAGE_UPDATER}{name}")].as_str();
    annotation("write-back-method").is_some_and(|method| method.starts_with("git"))
        && annotation("write-back-target").is_none()
}

fn note_on_missing_keys(set: &Json, source: &NativeSource) -> Option<String> {
    let has_generated_values = source.json["helm"]["valuesObject"].to_string().contains("{{");
    let fails_on_missing_keys = set["goTemplateOptions"].to_string().contains("missingkey=error");
    let note = "a parameter that a generator lacks now gives null, not <no value>. \
                Set goTemplateOptions: [missingkey=error] to rule that out.";
    (Templating::of(set) == Templating::Go && has_generated_values && !fails_on_missing_keys).then(|| note.to_owned())
}

fn annotation_notes(metadata: &Json, translations: &[Option<Translation>]) -> Vec<String> {
    let annotations: Vec<_> = metadata["annotations"].as_object().into_iter().flat_map(serde_json::Map::keys).collect();
    let mut notes = Vec::new();
    if annotations.iter().any(|key| key.starts_with(IMAGE_UPDATER)) {
        notes.push("Argo CD Image Updater cannot set a plugin's parameters: have it write to a value file".to_owned());
    }
    let paths = Application::GENERATE_PATHS;
    if annotations.iter().any(|key| *key == paths) && translations.iter().flatten().any(|it| !it.references.is_empty())
    {
        notes.push(format!("the annotation {paths} must cover the value files, or commits to them are missed"));
    }
    notes
}
