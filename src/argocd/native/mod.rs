//! Translates a native source into the parameters with which the plugin gives the same output as Argo CD's own tool.

mod fields;
mod folder;
mod helm;

use serde::Deserialize;
use serde_json::{Value as Json, json};

pub use folder::SourceListing;

use super::source::Parameter;
use super::{Destination, LOCAL_NAME, LOCAL_SERVER, PLUGIN_NAME, from_json};
use crate::engine::value::{Numbers, json::from_serde};
use crate::engine::yaml;
use crate::source::{ChartUsage, Error, ParameterValue, RemoteChart, Result};
use helm::Helm;

/// Holds the spec of an Application or of an ApplicationSet's template, with the fields of Argo CD's own tools.
#[derive(Clone, Debug)]
pub struct NativeSpec {
    /// Names the Application.
    pub name: String,
    pub destination: Option<Destination>,
    /// Holds a hydrator's dry source, or else `sources`, or else `source`.
    pub sources: Vec<NativeSource>,
    /// The spec has the list `sources`, and not only a single `source`.
    pub has_list: bool,
    pub is_hydrated: bool,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct NativeSource {
    #[serde(rename = "repoURL")]
    pub repository: String,
    pub path: String,
    pub chart: String,
    pub target_revision: String,
    #[serde(rename = "ref")]
    reference: String,
    helm: Helm,
    /// Holds the whole source, without its unknown fields. Unlike the fields above, it keeps nulls.
    #[serde(skip)]
    pub json: Json,
    #[serde(skip)]
    pub unknown_fields: Vec<String>,
    /// The source is an item of `sources`.
    #[serde(skip)]
    is_in_list: bool,
}

/// Says how a native source is written for the plugin.
#[derive(Debug, Default)]
pub struct Translation {
    pub parameters: Vec<TranslatedParameter>,
    pub is_chart: bool,
    /// The source's values come from files of the sources with these indices.
    pub references: Vec<usize>,
    /// The source moves to the repository of the source with this index, as its chart has become the parameter `chart`.
    pub moves_to: Option<usize>,
    /// These notes are shown to the source's owner.
    pub notes: Vec<String>,
}

#[derive(Debug)]
pub struct TranslatedParameter {
    pub name: &'static str,
    pub value: TranslatedValue,
    /// The parameter stands for the native source's field at this path, which is empty if there is no such field.
    pub origin: Vec<&'static str>,
}

#[derive(Debug)]
pub enum TranslatedValue {
    Given(ParameterValue),
    /// The parameter is a string that holds this data as YAML.
    Yaml(Json),
}

impl NativeSpec {
    /// These fields of a source say which commit of which repository it reads.
    pub const LOCATION: [&str; 3] = ["repoURL", "targetRevision", "tagPrefix"];

    pub fn new(name: &str, spec: &Json) -> Result<Self> {
        let dry_source = &spec["sourceHydrator"]["drySource"];
        let given = match (&spec["sources"], &spec["source"]) {
            _ if !dry_source.is_null() => vec![dry_source],
            (Json::Array(sources), _) if !sources.is_empty() => sources.iter().collect(),
            (Json::Array(_) | Json::Null, Json::Null) => Vec::new(),
            (Json::Array(_) | Json::Null, source) => vec![source],
            _ => return Err(Error::new("its sources are not a list")),
        };
        let destination = match &spec["destination"] {
            Json::Null => None,
            destination => Some(from_json(destination.clone()).map_err(malformed)?),
        };
        let has_list = spec["sources"].get(0).is_some();
        let is_in_list = has_list && dry_source.is_null();
        let source = |json| Ok(NativeSource { is_in_list, ..NativeSource::new(json)? });
        Ok(Self {
            name: name.to_owned(),
            destination,
            sources: given.into_iter().map(source).collect::<Result<_>>()?,
            has_list,
            is_hydrated: !dry_source.is_null(),
        })
    }

    /// Translates a native source that deploys. `files` is `None` if its folder cannot be seen.
    pub fn translate(&self, index: usize, files: Option<&SourceListing>) -> Result<Translation> {
        let source = &self.sources[index];
        if !source.json["plugin"].is_null() {
            let name = source.json["plugin"]["name"].as_str().unwrap_or("which Argo CD discovers");
            return Err(Error::new(format_args!("it uses another plugin, {name}")));
        }
        if let Some(file) = files.and_then(|files| files.override_file(&self.name)) {
            return Err(Error::new(format_args!("{file} overrides its source, as Argo CD Image Updater's files do"))
                .help("move what that file sets into the Application or a value file, and delete it"));
        }
        let tools = source.named_tools();
        let looks_like_chart = source.remote_chart().is_some() || files.is_some_and(SourceListing::has_chart);
        let is_chart = tools == ["helm"] || tools.is_empty() && looks_like_chart;
        let mut translation = Translation { is_chart, ..Translation::default() };
        for field in &source.unknown_fields {
            translation.notes.push(format!("{field} is left out, because Argo CD has no such field"));
        }
        match tools[..] {
            ["helm"] => helm::translate(self, index, files, &mut translation)?,
            ["kustomize"] => folder::translate_kustomize(source, files, &mut translation),
            ["directory"] => folder::translate_directory(source, files, &mut translation)?,
            [] if source.may_be_chart_or_folder() => {
                translation.add_yaml("directory", json!({}), &[]);
                folder::exclude_templates(&mut translation, "*.gotmpl and *.hbs files");
            }
            [] if !source.chart.is_empty() => {}
            // An OCI image may hold a chart, a kustomization or plain manifests.
            [] if source.remote_chart().is_some() => translation.add_yaml("directory", json!({}), &[]),
            [] => folder::translate_detected(source, files, &mut translation)?,
            _ => {
                return Err(Error::new(format_args!("it has {}, and Argo CD allows only one", tools.join(" and "))));
            }
        }
        if let Some(cluster) = self.remote_cluster() {
            translation.add("cluster", ParameterValue::String(cluster.to_owned()), &[]);
        }
        Ok(translation)
    }

    /// Returns the source with its translation applied.
    pub fn translated(&self, index: usize, translation: &Translation) -> Result<Json> {
        let mut source = self.sources[index].json.as_object().cloned().unwrap_or_default();
        source.retain(|field, _| !NativeSource::TOOLS.contains(&field.as_str()));
        if let Some(other) = translation.moves_to {
            source.remove("chart");
            source.insert("path".to_owned(), ".".into());
            for field in Self::LOCATION {
                match &self.sources[other].json[field] {
                    Json::Null => source.remove(field),
                    value => source.insert(field.to_owned(), value.clone()),
                };
            }
        }
        let parameters =
            translation.parameters.iter().map(TranslatedParameter::to_parameter).collect::<Result<Vec<_>>>()?;
        source.insert("plugin".to_owned(), json!({"name": PLUGIN_NAME, "parameters": parameters}));
        Ok(source.into())
    }

    /// Returns the destination's name or server, unless that is the cluster that Argo CD runs in.
    pub fn remote_cluster(&self) -> Option<&str> {
        let Destination { server, name, .. } = self.destination.as_ref()?;
        let cluster = if server.is_empty() { name } else { server };
        (!["", LOCAL_SERVER, LOCAL_NAME].contains(&cluster.trim_end_matches('/'))).then_some(cluster)
    }
}

impl NativeSource {
    pub const TOOLS: [&str; 3] = ["helm", "kustomize", "directory"];

    pub fn new(json: &Json) -> Result<Self> {
        let source = from_json(json.clone()).map_err(malformed)?;
        let mut json = json.clone();
        let unknown_fields = fields::prune_unknown(&mut json);
        Ok(Self { json, unknown_fields, ..source })
    }

    /// Returns whether the source gives manifests. Within `sources`, one with no path and no chart only lends its files.
    pub fn deploys(&self) -> bool {
        !self.path.is_empty() || self.remote_chart().is_some() || (self.reference.is_empty() && !self.is_in_list)
    }

    /// An ApplicationSet may fill in `chart` for some of its Applications, and `path` for the others.
    fn may_be_chart_or_folder(&self) -> bool {
        self.chart.contains("{{") && !self.path.is_empty()
    }

    pub fn names_plugin(&self) -> bool {
        self.json["plugin"]["name"] == PLUGIN_NAME
    }

    /// Returns the chart that Argo CD pulls for the source, or `None` for a source in Git.
    pub fn remote_chart(&self) -> Option<RemoteChart> {
        // Argo CD takes an `oci://` URL for the whole address, and ignores `chart`.
        let (repository, name) = match self.repository.strip_prefix("oci://") {
            Some(address) if address.contains('/') => self.repository.trim_end_matches('/').rsplit_once('/')?,
            _ if self.chart.is_empty() => return None,
            _ => (self.repository.as_str(), self.chart.as_str()),
        };
        let version = self.target_revision.clone();
        Some(RemoteChart {
            repository: repository.to_owned(),
            name: name.to_owned(),
            version,
            usage: ChartUsage::Source,
        })
    }

    /// Argo CD drops a tool's field if it sets nothing, and then goes by the folder's files. Its version 3.4 does
    /// that only for `source`, and not within `sources`.
    fn named_tools(&self) -> Vec<&'static str> {
        let tools =
            |counts: fn(&Json) -> bool| Vec::from_iter(Self::TOOLS.into_iter().filter(|tool| counts(&self.json[tool])));
        let with_settings = tools(|field| !fields::is_zero(field));
        if with_settings.is_empty() && self.is_in_list { tools(|field| !field.is_null()) } else { with_settings }
    }
}

impl Translation {
    fn add(&mut self, name: &'static str, value: ParameterValue, origin: &[&'static str]) {
        self.parameters.push(TranslatedParameter {
            name,
            value: TranslatedValue::Given(value),
            origin: origin.to_vec(),
        });
    }

    fn add_yaml(&mut self, name: &'static str, data: Json, origin: &[&'static str]) {
        self.parameters.push(TranslatedParameter { name, value: TranslatedValue::Yaml(data), origin: origin.to_vec() });
    }
}

impl TranslatedParameter {
    fn to_parameter(&self) -> Result<Parameter> {
        let given = match &self.value {
            TranslatedValue::Given(given) => given.clone(),
            TranslatedValue::Yaml(data) => ParameterValue::String(to_yaml(data)?),
        };
        Ok(Parameter::new(self.name, given))
    }
}

fn malformed(error: serde_json::Error) -> Error {
    Error::new(format_args!("its spec is malformed: {error}"))
        .help("numbers and booleans in parameters and revisions need quotes, and switches such as skipCrds take none")
}

/// Writes YAML in block style, with sorted keys.
pub fn to_yaml(data: &Json) -> Result<String> {
    let text = yaml::write(&from_serde(data, Numbers::Whole)).map_err(Error::new)?;
    String::from_utf8(text).map_err(Error::new)
}
