//! Checks a rendered manifest as Helm does, and reads the few fields that decide how it is handled.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::document::{Document, NodeRef, NodeShape};
use super::error::Error;
use super::syntax::Detail;
use super::with_parser;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Head {
    /// The document holds only comments, or null.
    pub empty: bool,
    pub api_version: String,
    pub kind: String,
    pub name: String,
    pub namespace: String,
    /// The annotations are sorted by key.
    pub annotations: Vec<(String, String)>,
    /// There is a key `items` at the top, as in a list of objects.
    pub has_items: bool,
    /// More text follows the document. Helm and Argo CD silently drop that text.
    pub more: bool,
}

/// Reads a document's head. It fails exactly where Helm fails on the document, but keeps nothing of the rest.
pub fn head(document: &[u8]) -> Result<Head, Error> {
    // The head lies in three levels: the object, its metadata and its annotations.
    const LEVELS: usize = 3;
    with_parser(document, Detail::Outline(LEVELS), |text, mut parser| {
        let document = Document::first(text, &mut parser)?;
        let root = document.root();
        let Checked { api_version, kind, metadata: Metadata { name, annotations } } = Checked::deserialize(root)?;
        let namespace = member(root, "metadata").and_then(|metadata| member(metadata, "namespace"));
        Ok(Head {
            empty: root.is_null(),
            api_version,
            kind,
            name,
            namespace: namespace.and_then(|namespace| String::deserialize(namespace).ok()).unwrap_or_default(),
            annotations: annotations.into_iter().collect(),
            has_items: member(root, "items").is_some(),
            more: parser.has_more(),
        })
    })
}

impl Head {
    pub fn annotation(&self, key: &str) -> Option<&str> {
        self.annotations.iter().find(|(name, _)| name == key).map(|(_, value)| value.as_str())
    }
}

/// Helm insists on the types of these fields.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Checked {
    api_version: String,
    kind: String,
    metadata: Metadata,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Metadata {
    name: String,
    annotations: BTreeMap<String, String>,
}

fn member<'a>(mapping: NodeRef<'a>, name: &str) -> Option<NodeRef<'a>> {
    let NodeShape::Map = mapping.shape() else { return None };
    let mut found = None;
    mapping.for_each_pair(&mut |key, value| {
        if *key.key_text() == *name.as_bytes() {
            found = Some(value);
        }
    });
    found
}
