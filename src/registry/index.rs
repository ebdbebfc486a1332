//! This module reduces a chart repository's `index.yaml` to the fields that locate an archive.
//!
//! Public indexes reach tens of megabytes, of which a tenth is needed. So the reduced form is what is cached.

use std::collections::HashMap;

use memchr::{memchr_iter, memchr3_iter, memmem};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::engine::{text, yaml};

/// This limit is several times the number of items in the largest public indexes.
const MAX_ITEMS: usize = 4_000_000;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct ChartVersion {
    pub version: String,
    pub urls: Vec<String>,
    pub digest: String,
}

#[derive(Deserialize)]
struct IndexFile {
    entries: HashMap<String, Vec<ChartVersion>>,
}

/// Reduces an index to each chart's versions, for [`versions_of`] to read. The error completes a sentence about the
/// index, and quotes nothing from it.
pub fn reduce(bytes: &[u8]) -> Result<Vec<u8>, &'static str> {
    const NO_INDEX: &str = "is not the index of a chart repository";
    let text = text::decode(bytes).map_err(|_| NO_INDEX)?;
    if count_items(text.as_bytes()) > MAX_ITEMS {
        return Err("has too many entries: vendor the chart in charts/");
    }
    // Helm tries JSON first, since YAML lacks some of its escapes.
    let index = serde_json::from_str(&text).or_else(|_| yaml::read_typed(text.as_bytes()));
    let mut index: IndexFile = index.map_err(|_| NO_INDEX)?;
    for versions in index.entries.values_mut() {
        // Helm skips a version that has no URL, and uses only the first URL of the others.
        versions.retain(|entry| !entry.urls.is_empty());
        versions.iter_mut().for_each(|entry| entry.urls.truncate(1));
    }
    serde_json::to_vec(&index.entries).map_err(|_| NO_INDEX)
}

/// Reads one chart's versions from the output of [`reduce`].
pub fn versions_of(reduced: &[u8], chart: &str) -> Vec<ChartVersion> {
    let charts: HashMap<String, &RawValue> = serde_json::from_slice(reduced).unwrap_or_default();
    charts.get(chart).and_then(|versions| serde_json::from_str(versions.get()).ok()).unwrap_or_default()
}

/// Estimates a document's items, with which the parser's memory grows, by counting the marks that can precede one.
fn count_items(text: &[u8]) -> usize {
    let in_blocks = ["- ", "? "].map(|mark| memmem::find_iter(text, mark).count());
    let lines = memchr_iter(b'\n', text).count().max(memchr_iter(b'\r', text).count());
    memchr3_iter(b',', b'[', b'{', text).count() + lines + in_blocks.iter().sum::<usize>()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn versions(index: &str) -> Option<Vec<String>> {
        Some(versions_of(&reduce(index.as_bytes()).ok()?, "web").into_iter().map(|entry| entry.version).collect())
    }

    #[test]
    fn every_layout_gives_the_same_releases() {
        let as_helm_writes = "apiVersion: v1\nentries:\n  api:\n  - description: |\n      web:\n      - x\n    \
            version: 9.0.0\n  web:\n  - urls:\n    - web.tgz\n    version: 2.0.0\n\n  - version: 1.0.0\n    urls: [a]\n  \
            web-ui:\n  - version: 8.0.0\ngenerated: now\n";
        let layouts = [
            as_helm_writes,
            &format!("\u{feff}---\n{}", as_helm_writes.replace('\n', "\r\n")),
            "entries:\n  web:\n  - {version: 2.0.0, urls: &same [a]}\n  - {version: 1.0.0, urls: *same}\n",
            "entries: {web: [null, {version: 3.0.0, urls: []}, {version: 2.0.0, urls: [a]}, {version: 1.0.0, urls: [a]}]}",
            r#"{"a":"\ud83d\ude00","entries":{"web":[{"version":"2.0.0","urls":["a\/b"]},{"version":"1.0.0","urls":["a"]}]}}"#,
            r#"{"entries":{"api":null,"web":[{"version":"2.0.0","urls":["a"]},{"version":"1.0.0","urls":["a"]}]}}"#,
        ];
        for layout in layouts {
            assert_eq!(versions(layout).expect(layout), ["2.0.0", "1.0.0"], "{layout}");
        }
    }

    #[test]
    fn a_document_of_tiny_items_is_refused_before_it_is_parsed() {
        let index = format!("entries: {{web: [{}]}}", "0,".repeat(MAX_ITEMS));
        assert!(reduce(index.as_bytes()).unwrap_err().contains("too many"));
    }

    #[test]
    fn a_missing_chart_is_told_from_a_page_that_is_no_index() {
        assert_eq!(versions("apiVersion: v1\nentries: {}\n"), Some(Vec::new()));
        assert_eq!(versions("entries:\n  api:\n  - version: 1.0.0\n"), Some(Vec::new()));
        assert_eq!(versions("<html>Please log in</html>"), None);
    }
}
