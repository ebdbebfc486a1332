//! This module builds a chart and its subcharts from the chart's files.

use std::collections::BTreeMap;
use std::rc::Rc;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer};

use super::contents::{self, ChartFile, SizeBudget};
use super::metadata::{Dependency, Metadata};
use crate::engine::value::Map;
use crate::engine::yaml;
use crate::source::error::{Error, Result};
use crate::source::{text, values};

/// No real chart nests this deep, but an archive can be made to hold itself.
const MAX_NESTING: usize = 100;

/// Each alias of a subchart is a clone, and clones share their files and their `values`.
#[derive(Clone)]
pub struct Chart {
    pub metadata: Metadata,
    /// These defaults may be replaced, but are never changed in place.
    pub values: Map,
    pub parts: Rc<ChartParts>,
    pub subcharts: Vec<Chart>,
}

#[derive(Default)]
pub struct ChartParts {
    pub templates: Vec<ChartFile>,
    /// `.Files` holds these files, which include `crds/`.
    pub files: Vec<ChartFile>,
    pub schema: Option<ChartFile>,
    pub lock: Option<Lock>,
}

/// This mirrors `Chart.lock` or `requirements.lock`.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Lock {
    pub digest: String,
    pub dependencies: Vec<Dependency>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Requirements {
    /// A null takes away the list in `Chart.yaml`, and a missing key does not.
    #[serde(deserialize_with = "present")]
    dependencies: Option<Option<Vec<Dependency>>>,
}

fn present<'de, D: Deserializer<'de>, T: Deserialize<'de>>(deserializer: D) -> Result<Option<T>, D::Error> {
    T::deserialize(deserializer).map(Some)
}

impl Chart {
    /// Loads a chart from its files. `place` says where the files are, for messages.
    pub fn load(place: &str, files: Vec<ChartFile>, budget: &SizeBudget) -> Result<Self> {
        Loader { place, budget, nesting: 0 }.chart(files)
    }

    pub fn name(&self) -> &str {
        &self.metadata.name
    }

    pub fn has_subchart(&self, name: &[u8]) -> bool {
        self.subcharts.iter().any(|subchart| subchart.name().as_bytes() == name)
    }
}

struct Loader<'a> {
    place: &'a str,
    budget: &'a SizeBudget,
    nesting: usize,
}

impl Loader<'_> {
    fn chart(&self, files: Vec<ChartFile>) -> Result<Chart> {
        let Some(description) = files.iter().rfind(|file| file.name == "Chart.yaml") else {
            return Err(Error::at(self.place, "there is no Chart.yaml here")
                .help("everything in charts/ must be a chart or start with _ or a dot, and .helmignore must not hide Chart.yaml"));
        };
        let mut metadata: Metadata = self.typed(description)?;
        let is_v1 = matches!(metadata.api_version.as_str(), "" | "v1");
        let mut parts = ChartParts::default();
        let mut values = Map::new();
        let mut below = Vec::new();
        for file in files {
            match file.name.as_str() {
                "Chart.yaml" => {}
                "values.yaml" => values = values::parse(&self.path(&file.name), &file.read(self.budget)?)?,
                "values.schema.json" => parts.schema = Some(file),
                "Chart.lock" => parts.lock = Some(self.typed(&file)?),
                "requirements.lock" => {
                    parts.lock = Some(self.typed(&file)?);
                    if is_v1 {
                        parts.files.push(file);
                    }
                }
                "requirements.yaml" => {
                    metadata.dependencies =
                        self.typed::<Requirements>(&file)?.dependencies.unwrap_or(metadata.dependencies);
                    if is_v1 {
                        parts.files.push(file);
                    }
                }
                name if name.starts_with("templates/") => parts.templates.push(file),
                name if name.starts_with("charts/") && !name.ends_with(".prov") => below.push(file),
                _ => parts.files.push(file),
            }
        }
        metadata.tidy_and_check().map_err(|problem| Error::at(self.path("Chart.yaml"), problem))?;
        Ok(Chart { metadata, values, parts: Rc::new(parts), subcharts: self.subcharts(below)? })
    }

    /// Loads the charts that the files under `charts/` make up.
    fn subcharts(&self, files: Vec<ChartFile>) -> Result<Vec<Chart>> {
        let mut entries: BTreeMap<String, Vec<ChartFile>> = BTreeMap::new();
        for mut file in files {
            let path = file.name.strip_prefix("charts/").unwrap_or_default();
            let (entry, inner) = path.split_once('/').unwrap_or((path, ""));
            if !entry.starts_with(['_', '.']) {
                let entry = entries.entry(entry.to_owned()).or_default();
                file.name = inner.to_owned();
                entry.push(file);
            }
        }
        let subchart = |(entry, mut files): (String, Vec<ChartFile>)| {
            let place = self.path(&format!("charts/{entry}"));
            if self.nesting == MAX_NESTING {
                return Err(Error::at(place, format_args!("subcharts are nested more than {MAX_NESTING} deep")));
            }
            if entry.ends_with(".tgz")
                && let Some(archive) = files.first_mut()
            {
                archive.name.clone_from(&place);
                files = contents::of_archive(&place, &archive.read(self.budget)?, self.budget)?;
            }
            Loader { place: &place, budget: self.budget, nesting: self.nesting + 1 }.chart(files)
        };
        entries.into_iter().map(subchart).collect()
    }

    fn typed<T: DeserializeOwned>(&self, file: &ChartFile) -> Result<T> {
        let content = file.read(self.budget)?;
        yaml::read_typed(&content).map_err(|error| text::yaml_error(self.path(&file.name), &content, &error))
    }

    fn path(&self, name: &str) -> String {
        if self.place == "." { name.to_owned() } else { format!("{}/{name}", self.place) }
    }
}
