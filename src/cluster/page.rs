//! The pages of a list, and the answer that Helm would make of them. Objects are copied as text, never as trees.

use std::borrow::Cow;

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::value::RawValue;

use super::exchange::{Failure, parse};
use super::selection::Selection;
use super::{Fingerprint, Query};

/// What a query found, and at which versions.
#[derive(Clone, PartialEq, Eq)]
pub struct Reading {
    /// `None` for "not found".
    pub json: Option<Vec<u8>>,
    pub fingerprint: Fingerprint,
}

impl Reading {
    /// The answer to a query that can match nothing.
    pub(super) fn nothing(query: &Query) -> Self {
        let list = || {
            let kind = format!("{}List", query.kind);
            let list = serde_json::json!({"apiVersion": query.api_version, "kind": kind, "metadata": {}, "items": []});
            list.to_string().into_bytes()
        };
        Self { json: query.name.is_empty().then(list), fingerprint: Fingerprint::default() }
    }
}

/// Takes in a list, page by page.
pub trait Gather {
    /// Called before the first page, and again if the list has to start over.
    fn start(&mut self);
    fn add(&mut self, selection: &Selection, page: &Page<'_>) -> Result<(), Failure>;
    /// How many bytes the next page may have.
    fn room(&self) -> usize;
}

#[derive(Deserialize)]
pub struct Page<'a> {
    kind: String,
    #[serde(borrow)]
    metadata: Option<&'a RawValue>,
    #[serde(borrow)]
    items: Option<Vec<&'a RawValue>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Position {
    pub resource_version: String,
    #[serde(rename = "continue")]
    pub next_page: String,
}

impl<'a> Page<'a> {
    pub fn parse(json: &'a [u8]) -> Result<Self, Failure> {
        // Whatever else has no items must not pass for an empty list.
        parse(json)
            .ok()
            .filter(|page: &Self| page.items.is_some() || page.kind.ends_with("List"))
            .ok_or(Failure::Garbled)
    }

    pub fn position(&self) -> Result<Position, Failure> {
        self.metadata.map_or(Ok(Position::default()), |metadata| parse(metadata.get().as_bytes()))
    }

    pub fn items(&self) -> impl Iterator<Item = Result<Item<'a>, Failure>> {
        self.items.iter().flatten().map(|json| Item::parse(json))
    }
}

/// One object, of which only the identity is parsed.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Item<'a> {
    #[serde(skip)]
    json: &'a str,
    api_version: Option<IgnoredAny>,
    kind: Option<IgnoredAny>,
    #[serde(borrow)]
    pub metadata: Identity<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Identity<'a> {
    #[serde(borrow)]
    pub namespace: Cow<'a, str>,
    #[serde(borrow)]
    pub name: Cow<'a, str>,
    #[serde(borrow)]
    uid: Cow<'a, str>,
    #[serde(borrow)]
    pub resource_version: Cow<'a, str>,
}

impl<'a> Item<'a> {
    pub fn parse(json: &'a RawValue) -> Result<Self, Failure> {
        Ok(Self { json: json.get(), ..parse(json.get().as_bytes())? })
    }

    /// Some aggregated APIs give their objects no versions. Then only the content shows a change.
    pub fn fingerprint(&self) -> Fingerprint {
        let Identity { uid, resource_version, .. } = &self.metadata;
        Fingerprint::of(uid, if resource_version.is_empty() { self.json } else { resource_version })
    }
}

/// Builds what Helm's `lookup` returns: the object if the query has a name, and else one list.
pub struct Answer {
    /// The one object, or the opening of the list and its items so far.
    json: Vec<u8>,
    /// What closes the list. It stays empty for one object.
    ending: String,
    fingerprint: Fingerprint,
    max_bytes: usize,
}

const LIST_OPENING: &[u8] = br#"{"items":["#;

impl Answer {
    pub fn new(max_bytes: usize) -> Self {
        Self { json: Vec::new(), ending: String::new(), fingerprint: Fingerprint::default(), max_bytes }
    }

    pub fn finish(mut self) -> Reading {
        self.json.extend_from_slice(self.ending.as_bytes());
        Reading { json: Some(self.json).filter(|json| !json.is_empty()), fingerprint: self.fingerprint }
    }
}

impl Gather for Answer {
    fn start(&mut self) {
        *self = Self::new(self.max_bytes);
    }

    fn add(&mut self, selection: &Selection, page: &Page<'_>) -> Result<(), Failure> {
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
            if !selection.admits(&item.metadata.name) {
                continue;
            }
            self.fingerprint.add(item.fingerprint());
            if !is_list {
                self.json.clear();
            } else if self.json.len() > LIST_OPENING.len() {
                self.json.push(b',');
            }
            // The items of a built-in kind's list do not say what they are.
            self.json.push(b'{');
            if item.api_version.is_none() {
                self.json.extend_from_slice(api_version.as_bytes());
            }
            if item.kind.is_none() {
                self.json.extend_from_slice(kind.as_bytes());
            }
            self.json.extend_from_slice(item.json.strip_prefix('{').ok_or(Failure::Garbled)?.as_bytes());
        }
        if self.json.len() + self.ending.len() > self.max_bytes { Err(Failure::TooLarge) } else { Ok(()) }
    }

    fn room(&self) -> usize {
        // A page's own frame and its continue token are no part of the answer.
        const FRAME: usize = 4096;
        self.max_bytes.saturating_sub(self.json.len()).saturating_add(FRAME)
    }
}
