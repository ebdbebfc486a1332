//! A query says what a lookup asks for.

use std::fmt;

use serde::{Deserialize, Serialize};

/// Names one object or a list of them. An empty namespace, name or selector matches all.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Query {
    #[serde(skip_serializing_if = "String::is_empty")]
    pub api_version: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub kind: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub namespace: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub name: String,
    /// This label selector has the syntax of `kubectl --selector`.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub selector: String,
}

impl Query {
    /// Takes the arguments of Helm's `lookup`, in the same order.
    pub fn new(api_version: &str, kind: &str, namespace: &str, name: &str) -> Self {
        Self {
            api_version: api_version.to_owned(),
            kind: kind.to_owned(),
            namespace: namespace.to_owned(),
            name: name.to_owned(),
            selector: String::new(),
        }
    }

    pub fn with_selector(self, selector: &str) -> Self {
        Self { selector: selector.to_owned(), ..self }
    }

    pub fn reads_secrets(&self) -> bool {
        self.kind == "Secret" && self.group_and_version().0.is_empty()
    }

    /// Splits the apiVersion. The core group is the empty string.
    pub fn group_and_version(&self) -> (&str, &str) {
        self.api_version.split_once('/').unwrap_or(("", &self.api_version))
    }
}

/// A query is shown as `Secret shop/db`, `Node *` or `Pod shop/* (app=web)`.
impl fmt::Display for Query {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ", self.kind.escape_debug())?;
        if !self.namespace.is_empty() {
            write!(f, "{}/", self.namespace.escape_debug())?;
        }
        write!(f, "{}", if self.name.is_empty() { "*" } else { &self.name }.escape_debug())?;
        if !self.selector.is_empty() {
            write!(f, " ({})", self.selector.escape_debug())?;
        }
        Ok(())
    }
}
