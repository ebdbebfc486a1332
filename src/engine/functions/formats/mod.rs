//! Converts values to and from YAML, JSON and TOML.
//!
//! Most of these functions hide their failures, or return them as values. None hides that a limit was exceeded.
//! The names that end in capitals are Open Cluster Management's, and behave as they do there.

mod from_toml;
mod to_toml;

use super::{Call, Function, FunctionError, Result, functions};
use crate::engine::value::json::{self, Style};
use crate::engine::value::{List, Map, Numbers, Str, Value};
use crate::engine::yaml;

pub static FUNCTIONS: &[Function] = functions! {
    "toYaml" => |value: Value| or_empty(yaml::write(&value).map(without_final_break)),
    "mustToYaml" => |value: Value| yaml::write(&value).map(without_final_break),
    "toYAML" => |value: Value| yaml::write_pretty(&value).map(without_final_break),
    "toYamlPretty" => |value: Value| or_empty(yaml::write_pretty(&value).map(without_final_break)),
    "fromYaml" => from_yaml,
    "fromYAML" => |text: Str| yaml::read(&text, Numbers::Whole),
    "fromYamlArray" => |text: Str| or_error_item(yaml::read_list(&text).map(Option::unwrap_or_default)),

    "toJson" | "toJSON" => |value: Value| or_empty(json::write(&value, Style::Compact)),
    "mustToJson" | "mustToJSON" => |value: Value| json::write(&value, Style::Compact),
    "toPrettyJson" => |value: Value| or_empty(json::write(&value, Style::Pretty)),
    "mustToPrettyJson" => |value: Value| json::write(&value, Style::Pretty),
    "toRawJson" | "toRawJSON" => |value: Value| json::write(&value, Style::Raw),
    "mustToRawJson" | "mustToRawJSON" => |value: Value| json::write(&value, Style::Raw),
    "fromJson" => from_json,
    "fromJsonArray" => from_json_array,
    "fromJSON" => from_any_json,
    "mustFromJson" | "mustFromJSON" => |text: Str| json::read(&text, Numbers::Float),

    "toToml" => |value: Value| to_toml::write(&value).or_else(|error| error.into_text().map(String::into_bytes)),
    "mustToToml" => |value: Value| to_toml::write(&value),
    "fromToml" => |text: Str| or_error_key(from_toml::read(&text)),
};

/// Marks an error that does not stop a render in Helm.
trait Tolerated {
    /// Returns the text that Helm gives the template for this failure. An exceeded limit still stops the render.
    fn into_text(self) -> Result<String>;
}

impl Tolerated for String {
    fn into_text(self) -> Result<String> {
        Ok(self)
    }
}

impl Tolerated for yaml::Error {
    fn into_text(self) -> Result<String> {
        if self.is_limit() { Err(self.to_string().into()) } else { Ok(self.go_message()) }
    }
}

impl Tolerated for yaml::WriteError {
    fn into_text(self) -> Result<String> {
        if let Self::TooDeep(too_deep) = self { Err(too_deep.into()) } else { Ok(self.to_string()) }
    }
}

impl Tolerated for json::Error {
    fn into_text(self) -> Result<String> {
        if let Self::TooDeep(too_deep) = self { Err(too_deep.into()) } else { Ok(self.to_string()) }
    }
}

impl Tolerated for to_toml::Error {
    fn into_text(self) -> Result<String> {
        match self {
            Self::TooDeep(_) | Self::Nil => Err(FunctionError(self.to_string())),
            _ => Ok(self.to_string()),
        }
    }
}

fn or_empty(text: Result<Vec<u8>, impl Tolerated>) -> Result<Vec<u8>> {
    text.or_else(|error| error.into_text().map(|_| Vec::new()))
}

fn or_error_key(map: Result<Map, impl Tolerated>) -> Result<Map> {
    map.or_else(|error| Ok(Map::from_iter([("Error", error.into_text()?)])))
}

fn or_error_item(list: Result<List, impl Tolerated>) -> Result<List> {
    list.or_else(|error| Ok(List::from(vec![error.into_text()?.into()])))
}

fn without_final_break(mut text: Vec<u8>) -> Vec<u8> {
    text.pop_if(|last| *last == b'\n');
    text
}

fn from_yaml(call: &mut Call, text: Str) -> Result<Map> {
    let read = yaml::read_map(&text).map(Option::unwrap_or_default);
    if read.is_err() {
        warn_of_error_key(call, "fromYaml", "YAML");
    }
    or_error_key(read)
}

fn from_json(call: &mut Call, text: Str) -> Result<Map> {
    let reason = match json::read(&text, Numbers::Float) {
        Ok(Value::Map(map)) => return Ok(map),
        Ok(Value::Nil) => return Ok(Map::nil()),
        Ok(other) => mismatch(&other, "map[string]interface {}"),
        Err(error) => error.into_text()?,
    };
    warn_of_error_key(call, "fromJson", "JSON");
    or_error_key(Err(reason))
}

/// The warning leaves out the parser's reason, which may quote a part of a Secret.
fn warn_of_error_key(call: &mut Call, function: &str, format: &str) {
    let site = call.site;
    call.context.warn(format!(
        "{site}: the text is not a {format} map, so {function} gave {{\"Error\": ...}}, as in Helm; \
         use {function}Array for a list, or from{format} for any value"
    ));
}

fn from_any_json(call: &mut Call, text: Str) -> Result<Value> {
    json::read(&text, Numbers::Float).or_else(|error| {
        error.into_text()?;
        let site = call.site;
        call.context.warn(format!("{site}: the text is not JSON, so fromJSON gave nil; mustFromJSON would fail"));
        Ok(Value::Nil)
    })
}

fn from_json_array(text: Str) -> Result<List> {
    match json::read(&text, Numbers::Float) {
        Ok(Value::List(list)) => Ok(list),
        Ok(Value::Nil) => Ok(List::nil()),
        Ok(other) => or_error_item(Err(mismatch(&other, "[]interface {}"))),
        Err(error) => or_error_item(Err(error)),
    }
}

fn mismatch(found: &Value, go_type: &str) -> String {
    let found = match found {
        Value::Map(_) => "object",
        Value::List(_) => "array",
        Value::Float(_) => "number",
        _ => found.kind(),
    };
    format!("json: cannot unmarshal {found} into Go value of type {go_type}")
}
