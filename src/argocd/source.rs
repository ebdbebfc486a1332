//! Models one source of an Application, with its plugin's settings.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::PLUGIN_NAME;
use crate::source::ParameterValue;

#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Source {
    #[serde(rename = "repoURL")]
    pub repository: String,
    pub path: String,
    pub chart: String,
    pub target_revision: String,
    pub plugin: Plugin,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default)]
pub struct Plugin {
    pub name: String,
    pub env: Vec<Variable>,
    pub parameters: Vec<Parameter>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default)]
pub struct Variable {
    pub name: String,
    pub value: String,
}

/// A parameter has the same form in an Application and in a request. An empty value is the same as none.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Parameter {
    pub name: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    string: String,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    array: Vec<String>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    map: BTreeMap<String, String>,
}

impl Source {
    /// Returns whether the source names this plugin. A `.argocd-source.yaml` can switch other sources over to it.
    pub fn names_plugin(&self) -> bool {
        self.plugin.name == PLUGIN_NAME
    }

    /// Of several sources, Argo CD renders none that has neither a path nor a chart, such as a mere `ref`.
    pub fn gives_manifests(&self) -> bool {
        !self.path.is_empty() || !self.chart.is_empty()
    }

    /// Returns the parameter `cluster`, as the Application itself sets it.
    pub fn cluster_parameter(&self) -> Option<&str> {
        Parameter::cluster(&self.plugin.parameters)
    }

    /// Returns a parameter of the type string, unless it is empty.
    pub fn text_parameter(&self, name: &str) -> Option<&str> {
        let parameter = self.plugin.parameters.iter().find(|parameter| parameter.name == name)?;
        Some(parameter.string.trim()).filter(|name| !name.is_empty())
    }
}

impl Parameter {
    pub fn new(name: &str, value: ParameterValue) -> Self {
        let named = Self { name: name.to_owned(), ..Self::default() };
        match value {
            ParameterValue::String(string) => Self { string, ..named },
            ParameterValue::Array(array) => Self { array, ..named },
            ParameterValue::Map(map) => Self { map, ..named },
        }
    }

    pub(super) fn cluster(parameters: &[Self]) -> Option<&str> {
        let parameter = parameters.iter().find(|parameter| parameter.name == "cluster")?;
        Some(parameter.string.trim()).filter(|name| !name.is_empty())
    }

    /// Returns `None` if the parameter sets more than one of `string`, `array` and `map`.
    pub fn value(&self) -> Option<ParameterValue> {
        match (self.string.is_empty(), self.array.is_empty(), self.map.is_empty()) {
            (_, true, true) => Some(ParameterValue::String(self.string.clone())),
            (true, false, true) => Some(ParameterValue::Array(self.array.clone())),
            (true, true, false) => Some(ParameterValue::Map(self.map.clone())),
            _ => None,
        }
    }
}
