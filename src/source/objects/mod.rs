//! This module provides Helm's built-in objects: `.Values`, `.Release`, `.Template`, `.Files` and `.Capabilities`.

mod capabilities;
mod files;

pub use capabilities::{Capabilities, Discover, ServedApis};
pub use files::{FILES, without_byte_order_mark};

use crate::engine::value::{Element, Map, Method, Parameter, Str, Type, Value};
use crate::engine::yaml;

/// `.Values` and the top object have this type. Its methods hide keys of the same name.
pub static VALUES: Type = Type {
    name: "common.Values",
    element: Element::Any,
    methods: &[
        Method { name: "AsMap", parameters: &[], call: as_map },
        Method { name: "PathValue", parameters: &[Parameter::String], call: path_value },
        Method { name: "Table", parameters: &[Parameter::String], call: table },
        Method { name: "YAML", parameters: &[], call: to_yaml },
    ],
};

#[derive(Clone, Debug)]
pub struct Release {
    pub name: String,
    pub namespace: String,
    pub revision: u32,
}

impl Release {
    pub fn to_value(&self) -> Value {
        Map::from_iter([
            ("Name", Value::from(self.name.as_str())),
            ("Namespace", self.namespace.as_str().into()),
            ("Service", "Helm".into()),
            ("Revision", Value::Int(self.revision.into())),
            ("IsInstall", (self.revision == 1).into()),
            ("IsUpgrade", (self.revision > 1).into()),
        ])
        .into()
    }
}

/// Builds `.Template`.
pub fn template(name: &str, base_path: &str) -> Map {
    Map::from_iter([("Name", name), ("BasePath", base_path)]).with_type(&VALUES)
}

/// Returns the value at a path of keys with dots between them.
pub fn at_path(values: &Map, path: &str) -> Option<Value> {
    path.split('.').try_fold(Value::from(values.clone()), |value, key| value.as_map()?.get(key))
}

fn receiver(value: &Value) -> Map {
    value.as_map().cloned().unwrap_or_default()
}

fn string_argument(arguments: &[Value]) -> Str {
    arguments.first().and_then(Value::as_string).cloned().unwrap_or_default()
}

fn as_map(values: &Value, _: &[Value]) -> Result<Value, String> {
    Ok(Some(receiver(values)).filter(|values| !values.is_empty()).unwrap_or_default().with_type(&Type::MAP).into())
}

fn path_value(values: &Value, arguments: &[Value]) -> Result<Value, String> {
    let path = string_argument(arguments).to_string();
    let is_table = |value: &Value| value.as_map().is_some_and(|map| *map.go_type() == Type::MAP);
    let found = at_path(&receiver(values), &path).filter(|value| !path.is_empty() && !is_table(value));
    found.ok_or_else(|| format!("{path:?} is not a value"))
}

fn table(values: &Value, arguments: &[Value]) -> Result<Value, String> {
    let path = string_argument(arguments).to_string();
    match at_path(&receiver(values), &path) {
        Some(Value::Map(table)) if table.go_type().element == Element::Any => Ok(table.with_type(&VALUES).into()),
        _ => Err(format!("{path:?} is not a table")),
    }
}

fn to_yaml(values: &Value, _: &[Value]) -> Result<Value, String> {
    yaml::write(values).map(Value::from).map_err(|error| error.to_string())
}
