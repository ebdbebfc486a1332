//! Decides which sources `--remember` applies to.

use std::collections::BTreeSet;

use serde_json::Value as Json;

use super::node::NewNode;
use crate::argocd::native::{NativeSpec, Translation};
use crate::source::Result;

/// Returns the indices of the sources that get the parameter `remember`. Of several native sources, only charts do.
///
/// A memory is named after its release, so two sources with one release name cannot both have one.
pub fn choose(spec: &NativeSpec, translations: &[Option<Translation>], notes: &mut Vec<String>) -> Result<Vec<usize>> {
    let has_several = spec.sources.iter().filter(|source| source.deploys()).count() > 1;
    let mut taken = BTreeSet::new();
    let mut candidates = Vec::new();
    for (index, translation) in translations.iter().enumerate() {
        let source = match translation {
            Some(translation) if translation.is_chart || !has_several => spec.translated(index, translation)?,
            None if spec.sources[index].names_plugin() => spec.sources[index].json.clone(),
            _ => continue,
        };
        let release = parameter(&source, "releaseName").unwrap_or(&spec.name).to_owned();
        match parameter(&source, "remember") {
            None => candidates.push((index, release)),
            Some("true") => _ = taken.insert(release),
            Some(_) => {}
        }
    }
    let mut chosen = Vec::new();
    for (index, release) in candidates {
        if taken.insert(release) {
            chosen.push(index);
        } else {
            notes.push(format!("source {} can remember only with a releaseName of its own", index + 1));
        }
    }
    Ok(chosen)
}

/// Adds the parameter to a source that names the plugin.
pub fn add_parameter(source: &mut NewNode) {
    let plugin = source.entry("plugin", NewNode::Map(Vec::new()));
    if let Some(NewNode::List(parameters)) =
        plugin.and_then(|plugin| plugin.entry("parameters", NewNode::List(Vec::new())))
    {
        parameters.push(NewNode::map([("name", NewNode::text("remember")), ("string", NewNode::text("true"))]));
    }
}

fn parameter<'a>(source: &'a Json, name: &str) -> Option<&'a str> {
    let found = source["plugin"]["parameters"].as_array()?.iter().find(|parameter| parameter["name"] == name)?;
    Some(found["string"].as_str().unwrap_or_default())
}
