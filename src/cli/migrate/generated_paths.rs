//! Works out which folders the `path` of an ApplicationSet's template can come to.

use regex::Regex;
use serde_json::Value as Json;

use super::application_set::generators;
use crate::engine::template;
use crate::source::{Error, Result};

const ANYTHING: &str = ".*";

/// Matches at least the folders that a generated path can resolve to.
pub struct GeneratedPaths {
    possible: Regex,
    /// The Git generator's `exclude` rules out these folders.
    excluded: Option<Regex>,
}

impl GeneratedPaths {
    /// `spec` is the ApplicationSet's, and `path` is the source's as the template has it.
    pub fn new(spec: &Json, path: &str) -> Result<Self> {
        let generators = generators(spec);
        let possible = fill_in(path, |parameter| {
            generators.iter().flat_map(|(kind, generator)| values_of(parameter, kind, generator)).collect()
        })?;

        let exclusions = match parameters(path)[..] {
            [parameter] => exclusions(&generators, parameter),
            _ => Vec::new(),
        };
        let excluded = if exclusions.is_empty() { None } else { Some(fill_in(path, |_| exclusions.clone())?) };
        Ok(Self { possible, excluded })
    }

    pub fn contains(&self, folder: &str) -> bool {
        self.possible.is_match(folder) && !self.excluded.as_ref().is_some_and(|excluded| excluded.is_match(folder))
    }
}

/// Returns the folders that a parameter is sure not to have. What one generator excludes, another may still give.
fn exclusions(generators: &[(&str, &Json)], parameter: &str) -> Vec<String> {
    let giving = generators.iter().filter(|(kind, generator)| !values_of(parameter, kind, generator).is_empty());
    let [("git", git)] = Vec::from_iter(giving)[..] else { return Vec::new() };
    directories(git, true).into_iter().filter(|pattern| pattern != ANYTHING).collect()
}

/// Returns whether a Git generator gives the folders that it finds to the template under this name.
fn is_folder_parameter(git: &Json, parameter: &str) -> bool {
    let prefix = git["pathParamPrefix"].as_str().unwrap_or_default();
    matches!(parameter.strip_prefix(prefix).map(|rest| rest.trim_start_matches('.')), Some("path" | "path.path"))
}

/// Builds a regular expression from a path, with the alternatives that `values` gives for each parameter.
fn fill_in(path: &str, values: impl Fn(&str) -> Vec<String>) -> Result<Regex> {
    let path = trimmed(path);
    let mut pattern = String::new();
    let mut copied = 0;
    for (action, parameter) in template::actions(path.as_bytes()).zip(parameters(path)) {
        pattern += &regex::escape(&path[copied..action.span.start]);
        copied = action.span.end;
        let values = values(parameter);
        pattern += &if values.is_empty() { ANYTHING.to_owned() } else { format!("(?:{})", values.join("|")) };
    }
    Regex::new(&format!("^{pattern}{}$", regex::escape(&path[copied..]))).map_err(Error::new)
}

fn parameters(path: &str) -> Vec<&str> {
    template::actions(path.as_bytes()).map(|action| path[action.span].trim_matches(['{', '}', '-', ' ', '.'])).collect()
}

/// Returns a regular expression for each value of a parameter, if this generator spells them out.
fn values_of(parameter: &str, kind: &str, generator: &Json) -> Vec<String> {
    match kind {
        "list" => texts(&generator["elements"], parameter).map(|value| pattern_of(value, regex::escape)).collect(),
        "git" if is_folder_parameter(generator, parameter) => {
            // In the glob of `files`, a star also matches slashes.
            let folder_of = |glob: &str| match glob.replace("/**/", "*/").rsplit_once('/') {
                Some((folder, name)) if !name.contains('*') => from_glob(folder, ANYTHING),
                Some((folder, _)) => from_glob(folder, ANYTHING) + "(?:/.*)?",
                None => ANYTHING.to_owned(),
            };
            let of_files = texts(&generator["files"], "path").map(|glob| pattern_of(glob, folder_of));
            directories(generator, false).into_iter().chain(of_files).collect()
        }
        _ => Vec::new(),
    }
}

fn directories(git: &Json, are_excluded: bool) -> Vec<String> {
    let items = git["directories"].as_array().into_iter().flatten();
    let chosen = items.filter(|item| (item["exclude"] == true) == are_excluded);
    chosen.filter_map(|item| Some(pattern_of(item["path"].as_str()?, |glob| from_glob(glob, "[^/]*")))).collect()
}

fn texts<'a>(list: &'a Json, field: &'a str) -> impl Iterator<Item = &'a str> {
    list.as_array().into_iter().flatten().filter_map(move |item| item[field].as_str())
}

/// Converts a value, unless it is the repository's root or is itself generated, and so could be anything.
fn pattern_of(value: &str, convert: impl Fn(&str) -> String) -> String {
    match trimmed(value) {
        "" | "." => ANYTHING.to_owned(),
        value if value.contains(['{', '[']) => ANYTHING.to_owned(),
        value => convert(value),
    }
}

fn from_glob(glob: &str, star: &str) -> String {
    regex::escape(glob).replace(r"\*", star).replace(r"\?", "[^/]")
}

fn trimmed(path: &str) -> &str {
    path.trim_start_matches("./").trim_matches('/')
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_the_folders_that_a_generator_can_give_count() {
        let folders = ["apps/a", "apps/a/deep", "apps/old", "other"];
        let git = |fields: Json| json!({"git": fields});
        let directories = json!([{"path": "apps/*"}, {"path": "apps/old", "exclude": true}]);
        let old = json!({"list": {"elements": [{"path": "apps/old"}]}});
        for (generator, path, expected) in [
            (git(json!({"directories": directories})), "{{ .path.path }}", "apps/a"),
            (git(json!({"directories": directories})), "{{path}}/deep/", "apps/a/deep"),
            (git(json!({"files": [{"path": "apps/**/app.json"}]})), "{{path}}", "apps/a apps/a/deep apps/old"),
            (git(json!({"files": [{"path": "apps/a/*.json"}]})), "{{path}}", "apps/a apps/a/deep"),
            (json!({"list": {"elements": [{"folder": "./other/"}]}}), "{{folder}}", "other"),
            (git(json!({"directories": directories, "pathParamPrefix": "app"})), "{{app.path}}", "apps/a"),
            (git(json!({"directories": directories, "pathParamPrefix": "app"})), "{{path}}", &folders.join(" ")),
            (
                json!({"merge": {"generators": [git(json!({"directories": directories})), old]}}),
                "{{path}}",
                "apps/a apps/old",
            ),
            (json!({"clusters": {}}), "apps/{{name}}", "apps/a apps/a/deep apps/old"),
        ] {
            let paths = GeneratedPaths::new(&json!({"generators": [generator]}), path).unwrap();
            let found: Vec<_> = folders.into_iter().filter(|folder| paths.contains(folder)).collect();
            assert_eq!(found.join(" "), expected, "{generator}");
        }
    }
}
