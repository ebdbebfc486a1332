//! Works out what an ApplicationSet does to the template that `migrate` rewrites.

use serde_json::Value as Json;

use super::embedded::prints;
use crate::engine::template;
use crate::engine::yaml::{self, Located};
use crate::source::{Error, Result};

/// This word stands for the unknown text that an action prints.
const GENERATED: &str = "GENERATED";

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
    if let Some(field) = patched_field(patch) {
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

/// Returns the field of the spec that a `templatePatch` may set, of those that decide what is rendered and for where.
fn patched_field(patch: &str) -> Option<&'static str> {
    let mut actions = template::actions(patch.as_bytes());
    if let Some(field) = actions.find_map(|action| named_field(&patch[action.span])) {
        return Some(field);
    }
    // The branches of an `if` need not be valid YAML together.
    let Ok(documents) = yaml::read_located(&without_actions(patch)) else { return named_field(patch) };
    let may_set = |node: &Located, fields: &[&str]| {
        let is_meant =
            |key: &Located| key.value.as_str().is_some_and(|key| key.contains(GENERATED) || fields.contains(&key));
        node.value.is_string() || node.entries().any(|(key, _)| is_meant(key))
    };
    for root in &documents {
        if may_set(root, &[])
            || values_of(root, "spec").any(|spec| may_set(spec, &["source", "sources", "sourceHydrator"]))
        {
            return Some("source");
        }
        let mut destinations = values_of(root, "spec").flat_map(|spec| values_of(spec, "destination"));
        if destinations.any(|destination| may_set(destination, &["server", "name"])) {
            return Some("destination");
        }
    }
    None
}

fn named_field(text: &str) -> Option<&'static str> {
    let words = || text.split(|character: char| !character.is_alphanumeric() && character != '.');
    ["source", "sources", "destination"].into_iter().find(|field| words().any(|word| word == *field))
}

/// A key may occur once in each branch of an `if`.
fn values_of<'a>(mapping: &'a Located, key: &'a str) -> impl Iterator<Item = &'a Located> {
    mapping.entries().filter(move |(written, _)| written.value == key).map(|(_, value)| value)
}

/// Turns a template into YAML that has all its branches, and [`GENERATED`] wherever an action prints something.
fn without_actions(template: &str) -> String {
    let mut yaml = String::new();
    let mut copied = 0;
    for action in template::actions(template.as_bytes()) {
        yaml += &template[copied..action.span.start];
        copied = action.span.end;
        let pipeline = template[action.span.start + 2..copied - 2].trim_matches('-').trim();
        if !prints(pipeline) {
            continue;
        }
        let before = yaml.rsplit('\n').next().unwrap_or_default();
        let after = template[copied..].lines().next().unwrap_or_default();
        // An action that indents its lines, or has a line of its own, stands for any number of fields.
        yaml += &match pipeline.rsplit_once("indent ").and_then(|(_, columns)| columns.parse::<u8>().ok()) {
            Some(columns) => format!("\n{}{GENERATED}:", " ".repeat(columns.into())),
            None if before.trim().is_empty() && after.trim().is_empty() => format!("{GENERATED}:"),
            None => GENERATED.to_owned(),
        };
    }
    yaml + &template[copied..]
}

/// Lists each generator with its kind, also those inside `matrix` and `merge`.
pub fn generators(holder: &Json) -> Vec<(&str, &Json)> {
    let listed = holder["generators"].as_array().into_iter().flatten().filter_map(Json::as_object).flatten();
    listed.flat_map(|(kind, generator)| [(kind.as_str(), generator)].into_iter().chain(generators(generator))).collect()
}
