//! This module reads the parameters in an Application's `source.plugin.parameters`.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::error::{Error, Result};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Parameters {
    pub chart: BTreeMap<String, String>,
    pub kustomize: String,
    pub directory: String,
    pub value_files: Vec<String>,
    pub ignore_missing_value_files: bool,
    pub values_from: String,
    pub values: String,
    pub values_template: String,
    pub set: BTreeMap<String, String>,
    pub set_string: BTreeMap<String, String>,
    pub set_file: BTreeMap<String, String>,
    pub expand_variables: bool,
    pub release_name: Option<String>,
    pub release_namespace: Option<String>,
    pub kube_version: Option<String>,
    pub api_versions: Vec<String>,
    pub remember: bool,
    pub skip_crds: bool,
    pub skip_schema_validation: bool,
    pub include: Vec<String>,
    pub exclude: Vec<String>,
    pub verbatim: Vec<String>,
    pub cluster: Option<String>,
}

/// A parameter's value has one of the three shapes that Argo CD knows.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum ParameterValue {
    String(String),
    Array(Vec<String>),
    Map(BTreeMap<String, String>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ParameterShape {
    String,
    Array,
    Map,
}

/// This ties a parameter's name to the field of [`Parameters`] that takes its value.
pub struct Parameter {
    pub name: &'static str,
    field: ParameterField,
}

enum ParameterField {
    Text(fn(&mut Parameters) -> &mut String),
    /// Empty text leaves the field unset.
    Name(fn(&mut Parameters) -> &mut Option<String>),
    Switch(fn(&mut Parameters) -> &mut bool),
    Array(fn(&mut Parameters) -> &mut Vec<String>),
    Map(fn(&mut Parameters) -> &mut BTreeMap<String, String>),
}

pub const PARAMETERS: &[Parameter] = &[
    Parameter { name: "chart", field: ParameterField::Map(|all| &mut all.chart) },
    Parameter { name: "kustomize", field: ParameterField::Text(|all| &mut all.kustomize) },
    Parameter { name: "directory", field: ParameterField::Text(|all| &mut all.directory) },
    Parameter { name: "valueFiles", field: ParameterField::Array(|all| &mut all.value_files) },
    Parameter {
        name: "ignoreMissingValueFiles",
        field: ParameterField::Switch(|all| &mut all.ignore_missing_value_files),
    },
    Parameter { name: "valuesFrom", field: ParameterField::Text(|all| &mut all.values_from) },
    Parameter { name: "values", field: ParameterField::Text(|all| &mut all.values) },
    Parameter { name: "valuesTemplate", field: ParameterField::Text(|all| &mut all.values_template) },
    Parameter { name: "set", field: ParameterField::Map(|all| &mut all.set) },
    Parameter { name: "setString", field: ParameterField::Map(|all| &mut all.set_string) },
    Parameter { name: "setFile", field: ParameterField::Map(|all| &mut all.set_file) },
    Parameter { name: "expandVariables", field: ParameterField::Switch(|all| &mut all.expand_variables) },
    Parameter { name: "releaseName", field: ParameterField::Name(|all| &mut all.release_name) },
    Parameter { name: "releaseNamespace", field: ParameterField::Name(|all| &mut all.release_namespace) },
    Parameter { name: "kubeVersion", field: ParameterField::Name(|all| &mut all.kube_version) },
    Parameter { name: "apiVersions", field: ParameterField::Array(|all| &mut all.api_versions) },
    Parameter { name: "remember", field: ParameterField::Switch(|all| &mut all.remember) },
    Parameter { name: "skipCrds", field: ParameterField::Switch(|all| &mut all.skip_crds) },
    Parameter { name: "skipSchemaValidation", field: ParameterField::Switch(|all| &mut all.skip_schema_validation) },
    Parameter { name: "include", field: ParameterField::Array(|all| &mut all.include) },
    Parameter { name: "exclude", field: ParameterField::Array(|all| &mut all.exclude) },
    Parameter { name: "verbatim", field: ParameterField::Array(|all| &mut all.verbatim) },
    Parameter { name: "cluster", field: ParameterField::Name(|all| &mut all.cluster) },
];

impl Parameters {
    pub fn from_given<N: AsRef<str>>(given: impl IntoIterator<Item = (N, ParameterValue)>) -> Result<Self> {
        let mut parameters = Self::default();
        let mut seen = Vec::new();
        for (name, value) in given {
            let name = Parameter::named(name.as_ref())?.name;
            if seen.contains(&name) {
                return Err(Error::new(format_args!("the parameter {name} is given twice")).help("join the two"));
            }
            seen.push(name);
            parameters.assign(name, value)?;
        }
        Ok(parameters)
    }

    /// Replaces one parameter's value.
    pub fn assign(&mut self, name: &str, value: ParameterValue) -> Result<()> {
        let parameter = Parameter::named(name)?;
        // Argo CD drops an empty array or map on the way, so an empty value cannot tell its shape.
        let value = if value.is_empty() { parameter.shape().empty() } else { value };
        match (&parameter.field, value) {
            (ParameterField::Text(field), ParameterValue::String(text)) => *field(self) = text,
            (ParameterField::Name(field), ParameterValue::String(text)) => {
                let name = text.trim();
                *field(self) = (!name.is_empty()).then(|| name.to_owned());
            }
            (ParameterField::Switch(field), ParameterValue::String(text)) => *field(self) = switch(name, &text)?,
            (ParameterField::Array(field), ParameterValue::Array(items)) => *field(self) = items,
            (ParameterField::Map(field), ParameterValue::Map(entries)) => *field(self) = entries,
            _ => {
                let (shape, example) = match parameter.shape() {
                    ParameterShape::String => ("a string", "string: …"),
                    ParameterShape::Array => ("an array", "array: […]"),
                    ParameterShape::Map => ("a map", "map: {…}"),
                };
                return Err(Error::new(format_args!("the parameter {name} must be {shape}"))
                    .help(format_args!("write it as `{{name: {name}, {example}}}`")));
            }
        }
        Ok(())
    }
}

impl Parameter {
    pub fn named(name: &str) -> Result<&'static Self> {
        PARAMETERS.iter().find(|parameter| parameter.name == name).ok_or_else(|| unknown(name))
    }

    pub fn shape(&self) -> ParameterShape {
        match self.field {
            ParameterField::Text(_) | ParameterField::Name(_) | ParameterField::Switch(_) => ParameterShape::String,
            ParameterField::Array(_) => ParameterShape::Array,
            ParameterField::Map(_) => ParameterShape::Map,
        }
    }
}

impl ParameterShape {
    fn empty(self) -> ParameterValue {
        match self {
            Self::String => ParameterValue::String(String::new()),
            Self::Array => ParameterValue::Array(Vec::new()),
            Self::Map => ParameterValue::Map(BTreeMap::new()),
        }
    }
}

impl ParameterValue {
    pub fn is_empty(&self) -> bool {
        match self {
            Self::String(text) => text.is_empty(),
            Self::Array(items) => items.is_empty(),
            Self::Map(entries) => entries.is_empty(),
        }
    }
}

fn switch(name: &str, text: &str) -> Result<bool> {
    match text.trim().to_ascii_lowercase().as_str() {
        "true" => Ok(true),
        "false" | "" => Ok(false),
        _ => Err(Error::new(format_args!("the parameter {name} must be \"true\" or \"false\", not {text:?}"))),
    }
}

fn unknown(name: &str) -> Error {
    let names = || PARAMETERS.iter().map(|parameter| parameter.name);
    let lower_case = name.to_lowercase();
    let likeness = |known: &str| strsim::jaro_winkler(&lower_case, &known.to_lowercase());
    let nearest = match name {
        // These fields of `source.helm` go by another name here.
        "parameters" => "set",
        "fileParameters" => "setFile",
        "namespace" => "releaseNamespace",
        "valuesObject" => "values",
        _ => names().max_by(|a, b| likeness(a).total_cmp(&likeness(b))).unwrap_or_default(),
    };
    Error::new(format_args!("there is no parameter {name:?}; did you mean {nearest}?"))
        .note(format_args!("the parameters are {}", names().collect::<Vec<_>>().join(", ")))
}
