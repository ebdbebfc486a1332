//! Works out what an ApplicationSet does to the template that `migrate` rewrites.

use serde_json::Value as Json;

use crate::engine::template;
use crate::source::{Error, Result};

/// Says how the strings of the template are filled in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Templating {
    Go,
    /// The strings have placeholders such as `{{name}}`, and no functions.
    Placeholders,
}

impl Templating {
    pub fn of(spec: &Json) -> Self {
        if spec["goTemplate"] == true { Self::Go } else { Self::Placeholders }
    }
}

/// Fails if the ApplicationSet can give its Applications other sources or another cluster than its template says.
pub fn check_overrides(spec: &Json) -> Result<()> {
    let advice = "move that into the template, or rewrite both by hand";
    let patch = spec["templatePatch"].as_str().unwrap_or_default();
    let mut words = patch.split(|character: char| !character.is_alphanumeric() && character != '.');
    if let Some(field) = words.find(|word| ["source", "sources", "destination"].contains(word)) {
        return Err(Error::new(format_args!("its templatePatch may change the {field}")).help(advice));
    }
    let is_set = |value: &Json| !value.is_null() && value != "";
    let overrides = |generator: &&Json| {
        let spec = &generator["template"]["spec"];
        let mut source_fields = spec["source"].as_object().into_iter().flat_map(serde_json::Map::values);
        source_fields.any(is_set)
            || [&spec["sources"][0], &spec["destination"]["server"], &spec["destination"]["name"]]
                .into_iter()
                .any(is_set)
    };
    match generators(spec).into_iter().find(|(_, generator)| overrides(generator)) {
        Some((kind, _)) => {
            Err(Error::new(format_args!("its {kind} generator overrides the template's source or cluster"))
                .help(advice))
        }
        None => Ok(()),
    }
}

/// Returns a glob that matches at least the folders which a path of the template can resolve to.
pub fn path_pattern(spec: &Json, path: &str) -> String {
    let mut pattern = String::new();
    let mut copied = 0;
    for action in template::actions(path.as_bytes()) {
        pattern += &globset::escape(&path[copied..action.span.start]);
        copied = action.span.end;
        let choices = choices(spec, path[action.span].trim_matches(['{', '}', '-', ' ', '.']));
        pattern += &if choices.is_empty() { "*".to_owned() } else { format!("{{{}}}", choices.join(",")) };
    }
    pattern + &globset::escape(&path[copied..])
}

/// Returns globs for the values of a parameter, where the generators spell them out.
fn choices(spec: &Json, parameter: &str) -> Vec<String> {
    let texts = |list: &Json, field: &str| -> Vec<String> {
        let items = list.as_array().into_iter().flatten().filter(|item| item["exclude"] != true);
        items.filter_map(|item| Some(item[field].as_str()?.trim_start_matches("./").to_owned())).collect()
    };
    let of_generator = |(kind, generator): (&str, &Json)| match (kind, parameter) {
        ("list", _) => texts(&generator["elements"], parameter),
        ("git", "path" | "path.path") => texts(&generator["directories"], "path"),
        _ => Vec::new(),
    };
    let choices: Vec<_> = generators(spec).into_iter().flat_map(of_generator).collect();
    let is_usable = |choice: &String| !choice.is_empty() && !choice.contains(['{', '}', ',']);
    if choices.iter().all(is_usable) { choices } else { Vec::new() }
}

/// Lists each generator with its kind, also those inside `matrix` and `merge`.
fn generators(holder: &Json) -> Vec<(&str, &Json)> {
    let listed = holder["generators"].as_array().into_iter().flatten().filter_map(Json::as_object).flatten();
    listed.flat_map(|(kind, generator)| [(kind.as_str(), generator)].into_iter().chain(generators(generator))).collect()
}
