//! This module reads `Chart.yaml` and makes `.Chart` from it.

use std::collections::{BTreeMap, HashSet};

use serde::{Deserialize, Serialize};
use unicode_general_category::{GeneralCategory, get_general_category};

use crate::engine::functions::semver::{Constraint, Version};
use crate::engine::value::{self, List, Map, Numbers, Type, Value};

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Metadata {
    pub api_version: String,
    pub name: String,
    pub version: String,
    pub kube_version: String,
    #[serde(rename = "type")]
    pub kind: String,
    pub deprecated: bool,
    /// To Helm, having no list is not the same as having an empty one.
    pub dependencies: Option<Vec<Dependency>>,
    annotations: Option<BTreeMap<String, String>>,
    app_version: String,
    condition: String,
    description: String,
    home: String,
    icon: String,
    keywords: Vec<String>,
    maintainers: Vec<Option<Maintainer>>,
    sources: Vec<String>,
    tags: String,
}

/// This mirrors an entry of `dependencies`. The digest in `Chart.lock` is computed from its serialized form.
#[derive(Clone, Default, Deserialize, Serialize)]
#[serde(default, rename_all = "kebab-case")]
pub struct Dependency {
    pub name: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub version: String,
    pub repository: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub condition: String,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub tags: Vec<String>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub enabled: bool,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub import_values: Vec<serde_json::Value>,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub alias: String,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
struct Maintainer {
    name: String,
    email: String,
    url: String,
}

impl Metadata {
    pub fn is_library(&self) -> bool {
        self.kind == "library"
    }

    pub fn dependencies(&self) -> &[Dependency] {
        self.dependencies.as_deref().unwrap_or_default()
    }

    /// Brings the text to the form in which Helm shows it, and says what Helm would refuse.
    pub fn tidy_and_check(&mut self) -> Result<(), String> {
        self.tidy();
        if self.api_version.is_empty() {
            self.api_version = "v1".to_owned();
        }
        let Self { name, version, kind, .. } = &self;
        if name.is_empty() || version.is_empty() {
            return Err(format!("the field {} is required", if name.is_empty() { "name" } else { "version" }));
        } else if matches!(name.as_str(), "." | "..") || name.contains('/') {
            return Err(format!("the name {name:?} is a path"));
        } else if !matches!(kind.as_str(), "" | "application" | "library") {
            return Err(format!("the type must be application or library, not {kind:?}"));
        } else if self.maintainers.iter().any(Option::is_none) {
            return Err("the list of maintainers has an empty item".to_owned());
        }
        Version::parse(version).map_err(|error| error.to_string())?;

        let mut names = HashSet::new();
        for dependency @ Dependency { name, alias, .. } in self.dependencies() {
            if name.is_empty() && dependency.version.is_empty() {
                return Err("the list of dependencies has an empty item".to_owned());
            } else if !alias.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte)) {
                return Err(format!("the alias {alias:?} of {name} may hold only letters, digits, - and _"));
            } else if !names.insert(dependency.local_name()) {
                return Err(format!("two dependencies go by the name {}; give one an alias", dependency.local_name()));
            }
        }
        Ok(())
    }

    fn tidy(&mut self) {
        let Self { name, description, home, icon, condition, tags, app_version, kube_version, .. } = self;
        [name, description, home, icon, condition, tags, app_version, kube_version].into_iter().for_each(tidy);
        self.sources.iter_mut().chain(&mut self.keywords).for_each(tidy);
        for Maintainer { name, email, url } in self.maintainers.iter_mut().flatten() {
            [name, email, url].into_iter().for_each(tidy);
        }
        for Dependency { name, version, repository, condition, tags, .. } in self.dependencies.iter_mut().flatten() {
            [name, version, repository, condition].into_iter().chain(tags).for_each(tidy);
        }
    }

    /// Builds `.Chart`.
    pub fn to_value(&self, is_root: bool) -> Value {
        let annotations = match &self.annotations {
            Some(annotations) => annotations.iter().map(|(key, text)| (key.as_str(), text.as_str())).collect(),
            None => Map::nil(),
        };
        let maintainers = self.maintainers.iter().flatten().map(|Maintainer { name, email, url }| {
            Value::from(Map::from_iter([("Name", name.as_str()), ("Email", email), ("URL", url)]))
        });
        Map::from_iter([
            ("APIVersion", Value::from(self.api_version.as_str())),
            ("Annotations", annotations.with_type(&Type::STRING_MAP).into()),
            ("AppVersion", self.app_version.as_str().into()),
            ("Condition", self.condition.as_str().into()),
            ("Dependencies", List::from_iter(self.dependencies().iter().map(Dependency::to_value)).into()),
            ("Deprecated", self.deprecated.into()),
            ("Description", self.description.as_str().into()),
            ("Home", self.home.as_str().into()),
            ("Icon", self.icon.as_str().into()),
            ("IsRoot", is_root.into()),
            ("Keywords", list(&self.keywords)),
            ("KubeVersion", self.kube_version.as_str().into()),
            ("Maintainers", List::from_iter(maintainers).into()),
            ("Name", self.name.as_str().into()),
            ("Sources", list(&self.sources)),
            ("Tags", self.tags.as_str().into()),
            ("Type", self.kind.as_str().into()),
            ("Version", self.version.as_str().into()),
        ])
        .into()
    }
}

impl Dependency {
    /// Returns the name under which the parent's values and templates know the subchart.
    pub fn local_name(&self) -> &str {
        if self.alias.is_empty() { &self.name } else { &self.alias }
    }

    pub fn is_met_by(&self, chart: &Metadata) -> bool {
        self.name == chart.name && satisfies(&chart.version, &self.version)
    }

    /// Returns each entry of `import-values` as a path in the subchart's values and a path in the parent's.
    pub fn imports(&self) -> impl Iterator<Item = (String, String)> {
        let path = |value: Option<&serde_json::Value>| {
            let value = value.map(|value| value::json::from_serde(value, Numbers::Float)).unwrap_or_default();
            value::fmt::to_string(&value).unwrap_or_default().to_string()
        };
        self.import_values.iter().filter_map(move |import| match import {
            serde_json::Value::String(name) => Some((format!("exports.{name}"), ".".to_owned())),
            serde_json::Value::Object(paths) => Some((path(paths.get("child")), path(paths.get("parent")))),
            _ => None,
        })
    }

    fn to_value(&self) -> Value {
        let imports = self.imports().map(|(child, parent)| {
            Value::from(Map::from_iter([("child", child), ("parent", parent)]).with_type(&Type::STRING_MAP))
        });
        Map::from_iter([
            ("Alias", Value::from(self.alias.as_str())),
            ("Condition", self.condition.as_str().into()),
            ("Enabled", self.enabled.into()),
            ("ImportValues", List::from_iter(imports).into()),
            ("Name", self.name.as_str().into()),
            ("Repository", self.repository.as_str().into()),
            ("Tags", list(&self.tags)),
            ("Version", self.version.as_str().into()),
        ])
        .into()
    }
}

/// Returns whether the version meets the constraint. It does not if either cannot be parsed.
pub fn satisfies(version: &str, constraint: &str) -> bool {
    Version::parse(version)
        .is_ok_and(|version| Constraint::parse(constraint).is_ok_and(|range| range.matches(&version)))
}

fn list(texts: &[String]) -> Value {
    List::from_iter(texts.iter().map(|text| Value::from(text.as_str()))).into()
}

/// Turns all white space into spaces, and drops what cannot be printed.
fn tidy(text: &mut String) {
    use GeneralCategory::{Control, Format, PrivateUse, Unassigned};
    if text.bytes().all(|byte| matches!(byte, b' '..=b'~')) {
        return;
    }
    let spaced = text.chars().map(|character| if character.is_whitespace() { ' ' } else { character });
    *text =
        spaced.filter(|c| !matches!(get_general_category(*c), Control | Format | PrivateUse | Unassigned)).collect();
}
