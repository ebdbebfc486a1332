//! This module stages the plugin configurations in `generators`, `transformers` and `validators`, which name files too.

use std::path::Path;

use serde::Deserialize;
use serde_json::{Value as Json, json};

use super::fields::{self, Fields};
use super::scratch::write_new;
use super::stage::{Layer, StagedTarget, Stager, is_inline, relative};
use crate::source::error::{Error, Result};

impl Stager<'_, '_> {
    pub fn plugins(&mut self, layer: &Layer, kustomization: &mut Fields) -> Result<()> {
        for list in ["generators", "transformers", "validators"] {
            fields::rewrite(kustomization, &[list], &mut |entry| self.plugin_entry(layer, entry))?;
        }
        Ok(())
    }

    fn plugin_entry(&mut self, layer: &Layer, entry: &str) -> Result<Option<String>> {
        if is_inline(entry) {
            let configurations = self.configurations(layer, "an inline plugin", entry.as_bytes())?;
            return Ok((!configurations.is_empty()).then_some(configurations));
        }
        let (name, text) = match self.target(layer, entry)? {
            StagedTarget::File(text) => (entry.to_owned(), text),
            StagedTarget::Folder(copy) => (format!("{entry}.built"), self.build_configurations(&copy)?),
        };
        let configurations = self.configurations(layer, entry, &text)?;
        self.put(layer, &name, configurations.as_bytes()).map(Some)
    }

    /// Builds a folder of plugin configurations in order to check them, as its kustomization can patch in any path.
    fn build_configurations(&mut self, copy: &Path) -> Result<Vec<u8>> {
        let serial = self.next_serial();
        let folder = self.scratch.root().join(format!("plugins-{serial}"));
        // Without this wrapper, the build would sort the configurations and drop those marked as local.
        let wrapper = json!({
            "resources": [relative(&folder, copy)],
            "sortOptions": {"order": "fifo"},
            "transformers": [json!({
                "apiVersion": "builtin",
                "kind": "AnnotationsTransformer",
                "metadata": {"name": "keep"},
                "annotations": {"config.kubernetes.io/local-config": "false"},
                "fieldSpecs": [{"path": "metadata/annotations"}],
            }).to_string()],
        });
        write_new(&folder.join("kustomization.yaml"), wrapper.to_string().as_bytes())?;
        self.build(&folder)
    }

    /// Stages what the configurations in a text name, and writes them anew.
    fn configurations(&mut self, layer: &Layer, place: &str, text: &[u8]) -> Result<String> {
        let mut documents = Vec::new();
        for mut configuration in parse(text).map_err(|problem| Error::at(place, problem))? {
            let text_of = |name| configuration.get(name).and_then(Json::as_str).unwrap_or_default().to_owned();
            let api_version = text_of("apiVersion");
            let kind = text_of("kind");
            match (api_version.as_str(), fields::in_plugin(&kind)) {
                ("builtin", Some(references)) => self.references(layer, &mut configuration, references)?,
                ("builtin", None) if kind == "HelmChartInflationGenerator" => {
                    self.helm_generator(layer, &mut configuration)?;
                }
                _ => {
                    let problem = format!("{api_version} {kind} is not one of Kustomize's built-in plugins");
                    return Err(Error::at(place, problem).note("exec plugins and KRM functions are never run"));
                }
            }
            documents.push(fields::to_yaml(configuration));
        }
        Ok(documents.join("\n---\n"))
    }
}

/// Parses configurations as Kustomize parses resources: as YAML 1.2, in which `on` is a string, with lists flattened.
fn parse(text: &[u8]) -> Result<Vec<Fields>> {
    let text = crate::engine::text::decode(text).map_err(Error::new)?;
    let mut configurations = Vec::new();
    for document in serde_yaml::Deserializer::from_str(&text) {
        let mut document = serde_yaml::Value::deserialize(document).map_err(Error::new)?;
        document.apply_merge().map_err(Error::new)?;
        collect(serde_json::to_value(document).map_err(Error::new)?, &mut configurations)?;
    }
    Ok(configurations)
}

fn collect(document: Json, configurations: &mut Vec<Fields>) -> Result<()> {
    let is_list = document["kind"].as_str().is_some_and(|kind| kind.ends_with("List"));
    match document {
        Json::Null => Ok(()),
        Json::Object(mut list) if is_list => collect(list.remove("items").unwrap_or_default(), configurations),
        Json::Array(items) => items.into_iter().try_for_each(|item| collect(item, configurations)),
        Json::Object(configuration) if configuration.is_empty() => Ok(()),
        Json::Object(configuration) => {
            configurations.push(configuration);
            Ok(())
        }
        _ => Err(Error::new("this is not the configuration of a plugin")),
    }
}
