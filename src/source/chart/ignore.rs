//! This module applies `.helmignore`, whose rules look like those of `.gitignore` but differ.

use crate::source::glob::Glob;
use crate::source::text::base_name;

pub struct HelmIgnoreRules(Vec<HelmIgnoreRule>);

struct HelmIgnoreRule {
    /// A rule whose pattern is invalid has no glob, and matches nothing.
    glob: Option<Glob>,
    /// A negated rule hides everything that it does not match.
    negated: bool,
    folders_only: bool,
    /// An anchored glob is matched against the whole path, not only its last name.
    anchored: bool,
}

impl HelmIgnoreRules {
    pub fn parse(text: &[u8]) -> Result<Self, String> {
        let text = String::from_utf8_lossy(text);
        let lines = text.trim_start_matches('\u{FEFF}').lines().map(str::trim).zip(1..);
        let rules = lines
            .filter(|(line, _)| !line.is_empty() && !line.starts_with('#'))
            .chain([("templates/.?*", 0)])
            .map(|(line, number)| {
                HelmIgnoreRule::parse(line).map_err(|problem| format!("line {number}: {line:?}: {problem}"))
            });
        rules.collect::<Result<_, _>>().map(Self)
    }

    pub fn hide(&self, path: &str, is_folder: bool) -> bool {
        let base_name = base_name(path);
        self.0.iter().any(|rule| {
            let name = if rule.anchored { path } else { base_name };
            let applies = is_folder || !rule.folders_only;
            let matches = applies && rule.glob.as_ref().is_some_and(|glob| glob.matches(name));
            matches != rule.negated
        })
    }
}

impl HelmIgnoreRule {
    fn parse(line: &str) -> Result<Self, &'static str> {
        if line.contains("**") {
            return Err("Helm does not support ** here; a pattern without / matches at any depth");
        }
        let pattern = line.strip_prefix('!').unwrap_or(line);
        let pattern = pattern.strip_suffix('/').unwrap_or(pattern);
        let glob = Glob::for_ignoring(pattern.strip_prefix('/').unwrap_or(pattern));
        if glob.is_none() && helm_notices_flaw(line) {
            return Err("this is not a valid pattern");
        }
        Ok(Self {
            glob,
            negated: line.starts_with('!'),
            folders_only: line.ends_with('/'),
            anchored: pattern.contains('/'),
        })
    }
}

/// Returns whether Helm reports an invalid pattern. Helm only tries the pattern on `abc`, and so misses a flaw behind a
/// part that does not match.
fn helm_notices_flaw(line: &str) -> bool {
    let sound_part = line.rmatch_indices('*').find_map(|(star, _)| Glob::for_ignoring(&line[..=star]));
    sound_part.is_none_or(|glob| glob.matches("abc"))
}
