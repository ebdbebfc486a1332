//! The parameter `kustomize` changes the source's own kustomization. It has the fields of Argo CD's `source.kustomize`.

use std::collections::BTreeMap;
use std::path::Path;

use serde::{Deserialize, Serialize};
use serde_json::Value as Json;

use super::fields::{Fields, take_as};
use crate::source::error::{Error, Result};
use crate::source::repository::{Repository, normalize};
use crate::source::{Glob, Variables};

#[derive(Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Overrides {
    name_prefix: String,
    name_suffix: String,
    namespace: String,
    images: Vec<String>,
    replicas: Vec<Replicas>,
    common_labels: BTreeMap<String, String>,
    force_common_labels: bool,
    label_without_selector: bool,
    label_include_templates: bool,
    common_annotations: BTreeMap<String, String>,
    force_common_annotations: bool,
    common_annotations_envsubst: bool,
    patches: Vec<Json>,
    components: Vec<String>,
    ignore_missing_components: bool,
    pub kube_version: String,
    pub api_versions: Vec<String>,
    pub version: String,
}

#[derive(PartialEq, Serialize, Deserialize)]
struct Replicas {
    name: String,
    /// The count may be written as a number or as a string.
    count: String,
}

impl Overrides {
    /// Adds the fields that name files, so that those are staged like the kustomization's own.
    pub fn add_references(&self, kustomization: &mut Fields, repository: &Repository, folder: &Path) -> Result<()> {
        if !self.patches.is_empty() {
            let mut patches: Vec<Json> = take_as(kustomization, "patches")?;
            patches.extend_from_slice(&self.patches);
            kustomization.insert("patches".to_owned(), patches.into());
        }
        if !self.components.is_empty() {
            let mut components: Vec<String> = take_as(kustomization, "components")?;
            for pattern in &self.components {
                if self.ignore_missing_components && repository.find(&normalize(&folder.join(pattern)))?.is_none() {
                    continue;
                }
                for component in expand(repository, folder, pattern)? {
                    if !components.contains(&component) {
                        components.push(component);
                    }
                }
            }
            kustomization.insert("components".to_owned(), components.into());
        }
        Ok(())
    }

    /// Returns the arguments of each `kustomize edit` that applies the fields which name no files. How those merge with
    /// the kustomization's own differs between versions of Kustomize, so that is left to the program.
    pub fn edits(&self, variables: &Variables) -> Vec<Vec<String>> {
        let pairs = |entries: &BTreeMap<String, String>, expands: bool| {
            let value = |text: &String| if expands { variables.expand(text) } else { text.clone() };
            entries.iter().map(|(key, text)| format!("{key}:{}", value(text))).collect()
        };
        let single = |text: &String| if text.is_empty() { Vec::new() } else { vec![text.clone()] };
        let images = self.images.iter().map(|image| variables.expand(image)).collect();
        let replicas = self.replicas.iter().map(|Replicas { name, count }| format!("{name}={count}")).collect();
        let label_flags = [
            ("--force", self.force_common_labels),
            ("--without-selector", self.label_without_selector),
            ("--include-templates", self.label_include_templates),
        ];
        let annotation_flags = [("--force", self.force_common_annotations)];
        let annotations = pairs(&self.common_annotations, self.common_annotations_envsubst);
        let edits = [
            edit(["set", "nameprefix"], &[], single(&self.name_prefix)),
            edit(["set", "namesuffix"], &[], single(&self.name_suffix)),
            edit(["set", "image"], &[], images),
            edit(["set", "replicas"], &[], replicas),
            edit(["add", "label"], &label_flags, pairs(&self.common_labels, true)),
            edit(["add", "annotation"], &annotation_flags, annotations),
            edit(["set", "namespace"], &[], single(&self.namespace)),
        ];
        edits.into_iter().flatten().collect()
    }
}

/// Builds the arguments of one edit. The operands follow `--`, so that none can be taken for a flag.
fn edit(command: [&str; 2], flags: &[(&str, bool)], operands: Vec<String>) -> Option<Vec<String>> {
    if operands.is_empty() {
        return None;
    }
    let flags = flags.iter().filter(|(_, is_set)| *is_set).map(|(flag, _)| *flag);
    Some(command.into_iter().chain(flags).chain(["--"]).map(str::to_owned).chain(operands).collect())
}

/// Returns the paths that a component's glob matches, sorted by name. Any other path or URL stands for itself.
fn expand(repository: &Repository, folder: &Path, pattern: &str) -> Result<Vec<String>> {
    let Some(wildcard) = pattern.find(['*', '?', '[']) else { return Ok(vec![pattern.to_owned()]) };
    if super::address::is_remote(pattern) {
        return Ok(vec![pattern.to_owned()]);
    }
    let (fixed, rest) = pattern.split_at(pattern[..wildcard].rfind('/').map_or(0, |slash| slash + 1));
    let no_match = || Error::at("the parameter kustomize", format_args!("the component {pattern} matches nothing"));
    let glob = Glob::for_ignoring(rest).ok_or_else(no_match)?;
    let mut matches = Vec::new();
    repository.walk(&repository.resolve(&normalize(&folder.join(fixed)))?, &mut |entry| {
        if glob.matches(entry.name) {
            matches.push(format!("{fixed}{}", entry.name));
        }
        entry.is_folder && entry.name.matches('/').count() < rest.matches('/').count()
    })?;
    if matches.is_empty() { Err(no_match()) } else { Ok(matches) }
}
