//! `render --show-only` selects the part of the output that some templates gave.

use bstr::ByteSlice;

use crate::source::{Error, Glob, Result};

const SEPARATOR: &str = "---\n";
const SOURCE: &str = "---\n# Source: ";

/// Returns the documents of the files that each pattern matches, in the order of the patterns.
pub fn select(manifests: &[u8], patterns: &[String]) -> Result<Vec<u8>> {
    let documents = documents(manifests);
    let mut selected = Vec::new();
    for pattern in patterns {
        let glob = Glob::for_files(pattern.trim_start_matches("./"));
        let matches = |path: &str| glob.as_ref().is_some_and(|glob| glob.matches(path));
        // Helm's paths start inside the chart, and those in the output with its name.
        let is_wanted = |path: &str| matches(path) || path.split_once('/').is_some_and(|(_, inner)| matches(inner));
        let texts: Vec<_> = documents.iter().filter(|(path, _)| is_wanted(path)).map(|(_, text)| *text).collect();
        if texts.is_empty() {
            return Err(Error::new(format_args!("could not find template {pattern} in the output")).help(
                "give a path from a `# Source:` line, such as templates/service.yaml, of a file that is not empty",
            ));
        }
        selected.extend(texts.concat());
    }
    Ok(selected)
}

/// Pairs each document with the path of its file. Only a file of `crds` can give several under one `# Source:` line.
fn documents(manifests: &[u8]) -> Vec<(&str, &[u8])> {
    let is_line_start = |&offset: &usize| offset == 0 || manifests[offset - 1] == b'\n';
    let starts: Vec<_> = manifests.find_iter(SEPARATOR).filter(is_line_start).chain([manifests.len()]).collect();
    let mut path = "";
    let texts = starts.windows(2).map(|bounds| &manifests[bounds[0]..bounds[1]]);
    let with_path = texts.map(|text| {
        match text.strip_prefix(SOURCE.as_bytes()).and_then(|rest| rest.lines().next()) {
            Some(line) => path = line.to_str().unwrap_or_default(),
            None if !path.contains("/crds/") => path = "",
            None => {}
        }
        (path, text)
    });
    with_path.collect()
}
