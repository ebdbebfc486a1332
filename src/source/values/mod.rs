//! This module merges the values that an Application gives its source, layer by layer.

pub mod assignment;
mod files;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

pub use assignment::{Presence, presence};
use assignment::{Syntax, assign};
use files::{Finder, ValueFile};

use super::error::{Error, Result};
use super::session::Session;
use super::templates::{TemplateFile, TemplateSet};
use super::{Inputs, ValueFlags, cluster_values, text};
use crate::engine::value::{self, Depth, Map, Numbers, Str, TooDeep, Value};
use crate::engine::yaml;

/// This holds the values that the parameters and flags add up to.
pub struct Gathered {
    pub values: Map,
    /// These are the real paths of the value files.
    pub files: Vec<PathBuf>,
}

/// The Application's values override these values, which are the source's own.
#[derive(Clone, Copy)]
pub enum BaseValues<'a> {
    /// The values come from a chart's `values.yaml`. A value file that is not UTF-8 is then read as Helm reads it.
    Chart {
        values: &'a Map,
        /// Reads all the chart's files, by name.
        files: &'a dyn Fn() -> Result<BTreeMap<String, Str>>,
    },
    Folder(&'a Map),
}

/// Layers the values in the order of the parameters' table. Templates among them also see the `base_values`.
pub fn gather(session: &mut Session<'_>, base_values: BaseValues<'_>) -> Result<Gathered> {
    let Inputs { parameters, flags, .. } = session.inputs;
    let layers = Layers { values: Map::new(), base_values };

    let mut finder = Finder::new("valueFiles", base_values);
    let mut files = Vec::new();
    for file in finder.find_all(session)? {
        let text = finder.read(session, &file)?;
        layers.add_file(session, file.name(session), text)?;
        if let ValueFile::Repository(path) = file {
            files.push(path);
        }
    }
    for path in &flags.files {
        let text = session.read_users_file(path)?;
        layers.add_file(session, path.display().to_string(), text.to_vec())?;
        files.push(path.clone());
    }
    let mut targets = cluster_values::apply(session, &layers.values)?;
    layers.add("the parameter values", parameters.values.as_bytes())?;
    targets.restore(&layers.values)?;
    if !parameters.values_template.is_empty() {
        layers
            .add_template(session, TemplateFile::new("valuesTemplate", parameters.values_template.clone().into())?)?;
        targets.restore(&layers.values)?;
    }
    assign_parameter(session.inputs, &layers.values, "set", &parameters.set, || Syntax::Typed)?;
    assign_parameter(session.inputs, &layers.values, "setString", &parameters.set_string, || Syntax::Text)?;
    assign_files(session, &layers)?;
    assign_flags(session, &layers.values, flags)?;
    targets.restore(&layers.values)?;

    let files =
        files.iter().filter_map(|path| session.repository.find(&std::path::absolute(path).ok()?).ok()?).collect();
    Ok(Gathered { values: layers.values, files })
}

/// Reads a values file as Helm does: all its documents, merged.
pub fn parse(place: &str, text: &[u8]) -> Result<Map> {
    let documents = yaml::read_values(text).map_err(|error| text::yaml_error(place, text, &error))?;
    let mut documents = documents.into_iter();
    let values = documents.next().filter(|first| !first.is_nil()).unwrap_or_default();
    documents.try_for_each(|document| merge(&values, &document))?;
    Ok(values)
}

/// Lays `top` over `values`. Maps are merged and all else is replaced. `values` may come to share maps with `top`.
pub fn merge(values: &Map, top: &Map) -> Result<()> {
    fn merge_at(values: &Map, top: &Map, depth: Depth) -> Result<(), TooDeep> {
        for (key, value) in top.unsorted_entries() {
            match (values.get_str(&key), value) {
                (Some(Value::Map(below)), Value::Map(above)) => {
                    depth.descend(|depth| merge_at(&below, &above, depth))?
                }
                (_, value) => _ = values.insert(key, value),
            }
        }
        Ok(())
    }
    Ok(merge_at(values, top, Depth::top())?)
}

/// Returns a copy that shares no map with the original.
pub fn copy(values: &Map) -> Result<Map> {
    Ok(values.try_map_values(Value::deep_copy)?)
}

/// Puts one string, exactly as it is, at a path that is written as for `--set`.
pub fn assign_literal(values: &Map, path: &str, text: &[u8]) -> Result<()> {
    assignment::assign_at(values, path, text.into()).map_err(Error::new)
}

struct Layers<'a> {
    values: Map,
    base_values: BaseValues<'a>,
}

impl Layers<'_> {
    fn add(&self, place: &str, text: &[u8]) -> Result<()> {
        if text.is_empty() { Ok(()) } else { merge(&self.values, &parse(place, text)?) }
    }

    fn add_file(&self, session: &mut Session<'_>, name: String, text: Vec<u8>) -> Result<()> {
        if text::has_extension(&name, "gotmpl") && !session.is_verbatim(&name) {
            return self.add_template(session, TemplateFile::new(name, text)?);
        }
        match self.base_values {
            BaseValues::Chart { .. } => self.add(&name, &text),
            BaseValues::Folder(_) => self.add(&name, &text::decode(&name, text)?),
        }
    }

    fn add_template(&self, session: &mut Session<'_>, file: TemplateFile) -> Result<()> {
        let (BaseValues::Chart { values: defaults, .. } | BaseValues::Folder(defaults)) = self.base_values;
        let so_far = copy(defaults)?;
        merge(&so_far, &copy(&self.values)?)?;
        let folder = session.folder.clone();
        let rendered = TemplateSet::new(session, &folder, so_far)?.render(session, &file)?;
        self.add(&format!("the output of {}", file.name), &rendered)
    }
}

fn assign_parameter(
    inputs: &Inputs,
    values: &Map,
    name: &str,
    entries: &BTreeMap<String, String>,
    syntax: fn() -> Syntax<'static>,
) -> Result<()> {
    entries.iter().try_for_each(|(key, value)| {
        let value = if inputs.parameters.expand_variables { &inputs.variables.expand(value) } else { value };
        assign(values, &format!("{key}={}", escape_commas(value)), syntax())
            .map_err(|error| Error::at(format_args!("the parameter {name}, at {key}"), error))
    })
}

fn assign_files(session: &mut Session<'_>, layers: &Layers<'_>) -> Result<()> {
    let mut finder = Finder::new("setFile", layers.base_values);
    for (key, written) in &session.inputs.parameters.set_file {
        let file = finder.locate(session, written)?;
        assign_literal(&layers.values, key, &finder.read(session, &file)?)
            .map_err(|error| Error::at(format_args!("the parameter setFile, at {key}"), error))?;
    }
    Ok(())
}

/// Escapes a value's commas so that they are part of it, unless the value is a `{list}`.
fn escape_commas(value: &str) -> String {
    if value.starts_with('{') && value.ends_with('}') {
        return value.to_owned();
    }
    value.replace("\\,", ",").replace(',', "\\,")
}

/// Applies the `--set` flags. Their kinds take effect in Helm's order, not in the order in which they were given.
fn assign_flags(session: &mut Session<'_>, values: &Map, flags: &ValueFlags) -> Result<()> {
    let assign = |flag: &str, text: &str, syntax: Syntax<'_>| {
        assign(values, text, syntax).map_err(|error| Error::at(flag, error))
    };
    for text in &flags.set_json {
        if text.trim_start().starts_with('{') {
            let object = value::json::read(text.trim().as_bytes(), Numbers::Float);
            let object = object.map_err(|error| Error::at("--set-json", format_args!("this is not JSON: {error}")))?;
            object.as_map().map_or(Ok(()), |object| merge(values, object))?;
        } else {
            assign("--set-json", text, Syntax::Json)?;
        }
    }
    flags.set.iter().try_for_each(|text| assign("--set", text, Syntax::Typed))?;
    flags.set_string.iter().try_for_each(|text| assign("--set-string", text, Syntax::Text))?;
    let mut read = |path: &str| -> Result<Str, String> {
        session.read_users_file(Path::new(path)).map_err(|error| error.to_string())
    };
    flags.set_file.iter().try_for_each(|text| assign("--set-file", text, Syntax::File(&mut read)))?;
    flags.set_literal.iter().try_for_each(|text| assign("--set-literal", text, Syntax::Literal))
}
