//! Identifies the entry in Argo CD's manifest cache that a request fills.

use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::patterns::plain_url;
use super::{Digest, RenderRequest, Source};
use crate::engine::value::{Numbers, Value};
use crate::engine::yaml;

/// Names an Application as Argo CD does: `namespace_name`, or the name alone in Argo CD's own namespace.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct ApplicationName(pub Arc<str>);

impl ApplicationName {
    pub fn new(namespace: &str, name: &str, argocd_namespace: &str) -> Self {
        Self(if namespace == argocd_namespace { name.into() } else { format!("{namespace}_{name}").into() })
    }

    /// Returns the Application's namespace and name.
    pub fn split<'a>(&'a self, argocd_namespace: &'a str) -> (&'a str, &'a str) {
        self.0.split_once('_').unwrap_or((argocd_namespace, &self.0))
    }
}

impl fmt::Display for ApplicationName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// Describes a request, with its bulky parts as digests. Nothing else of a request is sent to the broker or stored.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct CacheEntry {
    pub application: ApplicationName,
    pub project: String,
    /// This is the destination namespace, not the Application's own.
    pub namespace: String,
    /// Holds the parameter `cluster`, if the source sets it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cluster: Option<String>,
    pub repository: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub path: String,
    /// Names the chart of a source with no path. Argo CD does not pass the name on, so it comes from `Chart.yaml`.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub chart: String,
    pub target_revision: String,
    pub revision: String,
    pub parameters: Digest,
    pub env: Digest,
    /// This digest covers the cluster's version and its API versions.
    pub capabilities: Digest,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub overridden: Option<Overridden>,
}

/// Says what a `.argocd-source.yaml` has changed, so that the request differs from the Application's spec.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Overridden {
    /// The file changes at most the plugin's name or its `env`.
    Settings,
    Parameters,
}

/// Holds the parts of a [`CacheEntry`] that only the source's files tell.
#[derive(Serialize, Deserialize)]
pub struct FileFacts {
    chart: String,
    overridden: Option<Overridden>,
}

impl FileFacts {
    /// `read` gives a file of the source's folder.
    pub fn read(request: &RenderRequest, read: impl Fn(&str) -> Option<Vec<u8>>) -> Self {
        let overrides = [".argocd-source.yaml".to_owned(), format!(".argocd-source-{}.yaml", request.instance)];
        let chart = if request.path.is_empty() { read("Chart.yaml") } else { None };
        let chart =
            chart.and_then(|text| Some(yaml::read(&text, Numbers::Float).ok()?.at(&["name"])?.as_str()?.to_owned()));
        Self {
            chart: chart.unwrap_or_default().chars().take(250).collect(),
            overridden: overrides.iter().filter_map(|name| overridden_by(&read(name)?)).max(),
        }
    }
}

impl CacheEntry {
    /// Builds the entry as far as the request tells. [`Self::add_file_facts`] completes it.
    pub fn new(request: &RenderRequest) -> Self {
        let mut api_versions: Vec<_> = request.api_versions.iter().collect();
        api_versions.sort_unstable();
        Self {
            application: ApplicationName(request.instance.as_str().into()),
            project: request.project.clone(),
            namespace: request.namespace.clone(),
            cluster: request.cluster_parameter().map(str::to_owned),
            repository: request.repository.clone(),
            path: request.path.clone(),
            chart: String::new(),
            target_revision: request.target_revision.clone(),
            revision: request.revision.clone(),
            parameters: Digest::of(&request.parameters),
            env: Digest::of(&request.env),
            capabilities: Digest::of(&(&request.kube_version, api_versions)),
            overridden: None,
        }
    }

    pub fn add_file_facts(&mut self, facts: FileFacts) {
        self.chart = facts.chart;
        self.overridden = facts.overridden;
    }

    /// Two requests have the same key if Argo CD caches both in one place. Argo CD's key has no project and no cluster.
    pub fn cache_key(&self) -> Digest {
        let source = (self.location(), &self.chart, self.parameters, self.env);
        Digest::of(&(&self.application, &self.namespace, &self.revision, source, self.capabilities))
    }

    /// Returns the same digest as [`Source::location`] for the source that was asked for.
    pub fn location(&self) -> Digest {
        location(&self.repository, &self.path)
    }

    /// Returns whether a user uploaded the files. Argo CD does not cache renders of uploaded files.
    pub fn is_uploaded(&self) -> bool {
        self.revision == "streamed"
    }
}

impl Source {
    pub fn location(&self) -> Digest {
        location(&self.repository, &self.path)
    }
}

fn location(repository: &str, path: &str) -> Digest {
    Digest::of(&(plain_url(repository), path))
}

/// Argo CD reads an override file's keys in any letter case. An unreadable file is taken to change everything.
fn overridden_by(text: &[u8]) -> Option<Overridden> {
    let Ok(file) = yaml::read(text, Numbers::Float) else { return Some(Overridden::Parameters) };
    let is_setting = |key: &[u8]| key.eq_ignore_ascii_case(b"name") || key.eq_ignore_ascii_case(b"env");
    let plugins = file.as_map()?.entries().into_iter().filter(|(key, _)| key.eq_ignore_ascii_case(b"plugin"));
    plugins
        .map(|(_, plugin)| match plugin {
            Value::Map(plugin) if plugin.entries().iter().all(|(key, _)| is_setting(key)) => Overridden::Settings,
            _ => Overridden::Parameters,
        })
        .max()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_override_is_told_by_what_it_can_change() {
        let cases = [
            ("", None),
            ("kustomize: {images: [a]}", None),
            ("plugin: {name: argocd-templating-v1.0, env: []}", Some(Overridden::Settings)),
            ("plugin: {parameters: []}", Some(Overridden::Parameters)),
            ("\"\\x50LUGIN\": {Parameters: []}", Some(Overridden::Parameters)),
            ("<<: {plugin: null}", Some(Overridden::Parameters)),
            ("plugin: [", Some(Overridden::Parameters)),
        ];
        for (text, expected) in cases {
            assert_eq!(overridden_by(text.as_bytes()), expected, "{text}");
        }
    }

    #[test]
    fn the_cache_key_leaves_out_what_argo_cds_does() {
        let entry = CacheEntry { repository: "https://git.example/shop.git".into(), ..CacheEntry::default() };
        let same = CacheEntry {
            repository: "https://git.example/Shop".into(),
            project: "other".into(),
            target_revision: "v2".into(),
            ..CacheEntry::default()
        };
        assert_eq!(entry.cache_key(), same.cache_key());
        assert_ne!(entry.cache_key(), CacheEntry { revision: "1a2b".into(), ..entry.clone() }.cache_key());
    }
}
