//! Reads one chart's releases from an `index.yaml`.
//!
//! Public indexes reach tens of megabytes, and a parsed document takes ten times its size. So the chart's entries
//! are cut out of the text and parsed one by one.

use std::collections::HashMap;

use bstr::ByteSlice;
use serde::Deserialize;
use serde_json::value::RawValue;

use crate::engine::{text, yaml};

/// The most YAML that is parsed at once.
const MAX_PIECE_BYTES: usize = 4 << 20;

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Release {
    pub version: String,
    pub urls: Vec<String>,
    pub digest: String,
}

#[derive(Deserialize)]
struct Index<Releases> {
    entries: HashMap<String, Releases>,
}

/// `None` if the text is no index.
pub fn releases(text: &[u8], chart: &str) -> Option<Vec<Release>> {
    let text = text::with_line_feeds(&text::decode(text).ok()?).into_owned().into_bytes();
    entry_by_entry(&text, chart).or_else(|| from_json(&text, chart)).or_else(|| {
        let mut index: Index<Vec<Release>> = parse(&text)?;
        Some(index.entries.remove(chart).unwrap_or_default())
    })
}

fn from_json(text: &[u8], chart: &str) -> Option<Vec<Release>> {
    let index: Index<&RawValue> = serde_json::from_slice(text).ok()?;
    let listed = index.entries.get(chart).map_or("[]", |releases| releases.get());
    if listed.len() > 4 * MAX_PIECE_BYTES { None } else { serde_json::from_str(listed).ok() }
}

/// For the block layout that Helm and every repository server write. `None` for any other.
fn entry_by_entry(text: &[u8], chart: &str) -> Option<Vec<Release>> {
    let charts = blocks(text, is_key).find_map(|block| value_of(block, "entries"))??;
    let Some(listed) = blocks(charts, is_key).find_map(|block| value_of(block, chart)) else { return Some(Vec::new()) };
    blocks(listed?, |_| true).map(|entry| parse::<Vec<Release>>(entry)?.pop()).collect()
}

fn parse<T: serde::de::DeserializeOwned>(piece: &[u8]) -> Option<T> {
    if piece.len() > MAX_PIECE_BYTES { None } else { yaml::read_typed(piece).ok() }
}

/// The items of a list may be indented no deeper than its key.
fn is_key(line: &[u8]) -> bool {
    line != b"-" && !line.starts_with(b"- ")
}

/// Cuts `text` before each line that is as far left as the first, and that `starts_block`.
fn blocks(mut text: &[u8], starts_block: fn(&[u8]) -> bool) -> impl Iterator<Item = &[u8]> {
    let is_content = |line: &[u8]| !matches!(line.trim_ascii(), [] | [b'#', ..]);
    let indentation = |line: &[u8]| line.len() - line.trim_ascii_start().len();
    std::iter::from_fn(move || {
        let blank: usize = text.lines_with_terminator().take_while(|line| !is_content(line)).map(<[u8]>::len).sum();
        let mut lines = text[blank..].lines_with_terminator();
        let first = lines.next()?;
        let continues = |line: &&[u8]| {
            !is_content(line) || indentation(line) > indentation(first) || !starts_block(line.trim_ascii())
        };
        let block;
        (block, text) =
            text[blank..].split_at(first.len() + lines.take_while(continues).map(<[u8]>::len).sum::<usize>());
        Some(block)
    })
}

/// `None` if the block has another key. Inside, `None` if the value starts on the key's own line.
fn value_of<'a>(block: &'a [u8], key: &str) -> Option<Option<&'a [u8]>> {
    let (line, below) = block.split_once_str("\n").unwrap_or((block, b""));
    let (name, beside) = line.split_once_str(":")?;
    let name = name.trim_with(|character| matches!(character, ' ' | '"' | '\''));
    (name == key.as_bytes()).then(|| beside.trim_ascii().is_empty().then_some(below))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn versions(index: &str) -> Option<Vec<String>> {
        Some(releases(index.as_bytes(), "web")?.into_iter().map(|release| release.version).collect())
    }

    #[test]
    fn every_layout_gives_the_same_releases() {
        let as_helm_writes = "apiVersion: v1\nentries:\n  api:\n  - description: |\n      web:\n      - x\n    \
            version: 9.0.0\n  web:\n  - urls:\n    - web.tgz\n    version: 2.0.0\n\n  - version: 1.0.0\n  \
            web-ui:\n  - version: 8.0.0\ngenerated: now\n";
        let layouts = [
            as_helm_writes,
            &format!("\u{feff}---\n{}", as_helm_writes.replace('\n', "\r\n")),
            "entries:\n    # why\n    \"web\":\n        -\n          version: 2.0.0\n        - version: 1.0.0",
            "entries:\n  web:\n  - {version: 2.0.0, urls: &same [a]}\n  - {version: 1.0.0, urls: *same}\n",
            "entries: {web: [{version: 2.0.0}, {version: 1.0.0}]}",
            r#"{"entries": {"api": [], "web": [{"version": "2.0.0"}, {"version": "1.0.0"}]}}"#,
        ];
        for layout in layouts {
            assert_eq!(versions(layout).unwrap(), ["2.0.0", "1.0.0"], "{layout}");
        }
    }

    #[test]
    fn an_index_too_large_to_parse_whole_is_read() {
        let other = format!("  - description: {}\n", "x".repeat(1000)).repeat(MAX_PIECE_BYTES / 1000);
        assert_eq!(versions(&format!("entries:\n  api:\n{other}  web:\n  - version: 1.0.0\n")).unwrap(), ["1.0.0"]);
    }

    #[test]
    fn a_missing_chart_is_told_from_a_page_that_is_no_index() {
        assert_eq!(versions("apiVersion: v1\nentries: {}\n"), Some(Vec::new()));
        assert_eq!(versions("entries:\n  api:\n  - version: 1.0.0\n"), Some(Vec::new()));
        assert_eq!(versions("<html>Please log in</html>"), None);
    }
}
