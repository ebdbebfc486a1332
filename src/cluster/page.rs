//! This module parses the pages of a list, and joins them into the answer that Helm would give. Objects are copied as
//! text, never as trees.

use std::borrow::Cow;

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::value::RawValue;

use super::exchange::{RequestFailure, parse};
use super::selection::ObjectSelection;
use super::{Fingerprint, Query};

/// Says what a query found, and at which versions.
#[derive(Clone, PartialEq, Eq)]
pub struct Reading {
    /// `None` means "not found".
    pub json: Option<Vec<u8>>,
    pub fingerprint: Fingerprint,
}

impl Reading {
    /// Returns the answer to a query that can match nothing.
    pub(super) fn nothing(query: &Query) -> Self {
        let list = || {
            let kind = format!("{}List", query.kind);
            let list = serde_json::json!({"apiVersion": query.api_version, "kind": kind, "metadata": {}, "items": []});
            list.to_string().into_bytes()
        };
        Self { json: query.name.is_empty().then(list), fingerprint: Fingerprint::default() }
    }
}

/// Receives a list, page by page.
pub trait PageSink {
    /// Resets the sink before the first page, and again if the list has to start over.
    fn start(&mut self);
    fn add(&mut self, selection: &ObjectSelection, page: &ListPage<'_>) -> Result<(), RequestFailure>;
    /// Returns how many bytes the next page may have.
    fn room(&self) -> usize;
}

#[derive(Deserialize)]
pub struct ListPage<'a> {
    kind: String,
    #[serde(borrow)]
    metadata: Option<&'a RawValue>,
    #[serde(borrow)]
    items: Option<Vec<&'a RawValue>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ListMetadata {
    pub resource_version: String,
    #[serde(rename = "continue")]
    pub next_page: String,
}

impl<'a> ListPage<'a> {
    pub fn parse(json: &'a [u8]) -> Result<Self, RequestFailure> {
        // An answer that has no items and is not a `List` must not pass for an empty list.
        parse(json)
            .ok()
            .filter(|page: &Self| page.items.is_some() || page.kind.ends_with("List"))
            .ok_or(RequestFailure::Garbled)
    }

    pub fn position(&self) -> Result<ListMetadata, RequestFailure> {
        self.metadata.map_or(Ok(ListMetadata::default()), |metadata| parse(metadata.get().as_bytes()))
    }

    pub fn items(&self) -> impl Iterator<Item = Result<ListItem<'a>, RequestFailure>> {
        self.items.iter().flatten().map(|json| ListItem::parse(json))
    }
}

/// Holds one object as text, with only its identity parsed.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ListItem<'a> {
    #[serde(skip)]
    json: &'a str,
    api_version: Option<IgnoredAny>,
    kind: Option<IgnoredAny>,
    #[serde(borrow)]
    pub metadata: ItemMetadata<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ItemMetadata<'a> {
    #[serde(borrow)]
    pub namespace: Cow<'a, str>,
    #[serde(borrow)]
    pub name: Cow<'a, str>,
    #[serde(borrow)]
    uid: Cow<'a, str>,
    #[serde(borrow)]
    pub resource_version: Cow<'a, str>,
}

impl<'a> ListItem<'a> {
    pub fn parse(json: &'a RawValue) -> Result<Self, RequestFailure> {
        Ok(Self { json: json.get(), ..parse(json.get().as_bytes())? })
    }

    /// Digests the UID and the version, or the content if there is no version, as with some aggregated APIs.
    pub fn fingerprint(&self) -> Fingerprint {
        let ItemMetadata { uid, resource_version, .. } = &self.metadata;
        Fingerprint::of(uid, if resource_version.is_empty() { self.json } else { resource_version })
    }
}

/// Builds what Helm's `lookup` returns: the object if the query has a name, and else one list.
pub struct AnswerBuilder {
    /// Holds the one object, or the opening of the list and its items so far.
    json: Vec<u8>,
    /// Holds the text that closes the list. It stays empty for one object.
    ending: String,
    fingerprint: Fingerprint,
    max_bytes: usize,
}

const LIST_OPENING: &[u8] = br#"{"items":["#;

impl AnswerBuilder {
    pub fn new(max_bytes: usize) -> Self {
        Self { json: Vec::new(), ending: String::new(), fingerprint: Fingerprint::default(), max_bytes }
    }

    pub fn finish(mut self) -> Reading {
        self.json.extend_from_slice(self.ending.as_bytes());
        Reading { json: Some(self.json).filter(|json| !json.is_empty()), fingerprint: self.fingerprint }
    }
}

impl PageSink for AnswerBuilder {
    fn start(&mut self) {
        *self = Self::new(self.max_bytes);
    }

    fn add(&mut self, selection: &ObjectSelection, page: &ListPage<'_>) -> Result<(), RequestFailure> {
        let quote = |text: &str| serde_json::Value::from(text).to_string();
        let api_version = format!(r#""apiVersion":{},"#, quote(&selection.resource.api_version()));
        let kind = format!(r#""kind":{},"#, quote(&selection.resource.kind));
        let is_list = selection.name.is_empty();
        if is_list {
            let metadata = page.metadata.map_or("{}", RawValue::get);
            self.ending = format!(r#"],{api_version}"kind":{},"metadata":{metadata}}}"#, quote(&page.kind));
            if self.json.is_empty() {
                self.json.extend_from_slice(LIST_OPENING);
            }
        }
        for item in page.items() {
            let item = item?;
            if !selection.matches_name(&item.metadata.name) {
                continue;
            }
            self.fingerprint.add(item.fingerprint());
            if !is_list {
                self.json.clear();
            } else if self.json.len() > LIST_OPENING.len() {
                self.json.push(b',');
            }
            // The items of a built-in kind's list have no `apiVersion` or `kind`, so those are added.
            self.json.push(b'{');
            if item.api_version.is_none() {
                self.json.extend_from_slice(api_version.as_bytes());
            }
            if item.kind.is_none() {
                self.json.extend_from_slice(kind.as_bytes());
            }
            self.json.extend_from_slice(item.json.strip_prefix('{').ok_or(RequestFailure::Garbled)?.as_bytes());
        }
        if self.json.len() + self.ending.len() > self.max_bytes { Err(RequestFailure::TooLarge) } else { Ok(()) }
    }

    fn room(&self) -> usize {
        // A page's own frame and its continue token are no part of the answer.
        const FRAME: usize = 4096;
        self.max_bytes.saturating_sub(self.json.len()).saturating_add(FRAME)
    }
}
