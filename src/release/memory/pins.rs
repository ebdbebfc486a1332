//! Pins preserve the source's own objects as its lookups saw them when the revision began.
//!
//! Helm renders a revision once, before it applies anything. Argo CD renders again after the sync, when the templates
//! would find what they have just created, and so change checksums, leave objects out, or refuse to install twice.

use std::collections::BTreeSet;

use data_encoding::BASE64;
use serde::{Deserialize, Serialize};

use super::objects::IndexedObjects;
use crate::engine::Query;
use crate::engine::functions::lookup;
use crate::engine::value::{List, Map, Numbers, Value, json};
use crate::source::ObjectId;

/// The pins are sorted by query.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Pins(Vec<Pin>);

#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Pin {
    query: Query,
    /// Holds the JSON of each own object that was in the answer.
    shown: Vec<String>,
    /// Holds the namespace and name of each own object that was missing from the answer.
    absent: BTreeSet<(String, String)>,
}

impl Pins {
    /// Returns the `live` answer with the source's own objects as they were pinned, and without the `memory` itself.
    pub fn answer(&self, query: &Query, live: Option<Vec<u8>>, memory: &Query) -> Option<Vec<u8>> {
        let pin = self.find(query).ok().map(|index| &self.0[index]);
        let is_about_memory = query.reads_secrets() && [&*memory.name, ""].contains(&&*query.name);
        if pin.is_none() && !is_about_memory {
            return live;
        }
        let shown = pin.map(|pin| &pin.shown[..]).unwrap_or_default();
        if let (false, [object]) = (query.name.is_empty(), shown) {
            return Some(object.clone().into_bytes());
        }
        // The lookup itself reports an answer that cannot be parsed.
        let Some(answer) = live.as_deref().and_then(parse) else { return live };
        let is_hidden = |object: &Map| {
            let id = ObjectId::of(object);
            let is_memory = is_about_memory && id.name == memory.name && id.namespace == memory.namespace;
            is_memory || pin.is_some_and(|pin| pin.is_absent(&id))
        };
        if !query.name.is_empty() {
            return if is_hidden(&answer) { None } else { live };
        }

        let mut items = lookup::objects(query, &answer);
        items.retain(|object| !is_hidden(object));
        for object in shown.iter().filter_map(|text| parse(text.as_bytes())) {
            let place = list_order(&object);
            match items.iter().position(|item| list_order(item) == place) {
                Some(index) => items[index] = object,
                None => items.insert(items.partition_point(|item| list_order(item) < place), object),
            }
        }
        answer.insert("items", items.into_iter().map(Value::from).collect::<List>());
        json::write(&answer.into(), json::Style::Raw).ok().or(live)
    }

    /// Pins what a pass was told about the objects of its `output`, and about others that `is_own` accepts.
    pub fn add(
        &mut self,
        query: &Query,
        answer: Option<&[u8]>,
        output: &IndexedObjects,
        is_own: &dyn Fn(&Map) -> bool,
    ) {
        let is_asked_for = |id: &&ObjectId| {
            (&*id.group, &id.kind) == (query.group_and_version().0, &query.kind)
                && [&*id.name, ""].contains(&&*query.name)
                && [&*id.namespace, ""].contains(&&*query.namespace)
        };
        let mut deployed: Vec<&ObjectId> = output.iter().map(|object| &object.id).filter(is_asked_for).collect();
        let position = self.find(query);
        let mut pin = match position {
            Ok(index) => self.0.remove(index),
            Err(_) => Pin { query: query.clone(), shown: Vec::new(), absent: BTreeSet::new() },
        };
        let known: Vec<ObjectId> =
            pin.shown.iter().filter_map(|text| Some(ObjectId::of(&parse(text.as_bytes())?))).collect();
        for object in answer.and_then(parse).map(|answer| lookup::objects(query, &answer)).unwrap_or_default() {
            let id = ObjectId::of(&object);
            let count = deployed.len();
            deployed.retain(|ours| !is_same(&id, &ours.namespace, &ours.name));
            if (deployed.len() < count || is_own(&object)) && !known.contains(&id) {
                let text = json::write(&object.into(), json::Style::Raw).unwrap_or_default();
                pin.shown.push(String::from_utf8_lossy(&text).into_owned());
            }
        }
        pin.absent.extend(deployed.into_iter().map(|id| (id.namespace.clone(), id.name.clone())));
        if !pin.shown.is_empty() || !pin.absent.is_empty() {
            self.0.insert(position.unwrap_or_else(|index| index), pin);
        }
    }

    pub fn shown(&self) -> impl Iterator<Item = Map> {
        self.0.iter().flat_map(|pin| &pin.shown).filter_map(|text| parse(text.as_bytes()))
    }

    /// Returns whether an object that is pinned as absent now exists.
    pub fn hide_any(&self, mut live: impl FnMut(&Query) -> Option<Vec<u8>>) -> bool {
        self.0.iter().filter(|pin| !pin.absent.is_empty()).any(|pin| {
            let Some(answer) = live(&pin.query).as_deref().and_then(parse) else { return false };
            lookup::objects(&pin.query, &answer).iter().any(|object| pin.is_absent(&ObjectId::of(object)))
        })
    }

    pub fn without_absent(&self) -> Self {
        let showing = self.0.iter().filter(|pin| !pin.shown.is_empty());
        Self(showing.map(|pin| Pin { absent: BTreeSet::new(), ..pin.clone() }).collect())
    }

    /// Returns the pins as they would be on an install, with every object absent.
    pub fn all_absent(&self) -> Self {
        let mut pins = self.clone();
        for pin in &mut pins.0 {
            let ids = pin.shown.drain(..).filter_map(|text| Some(ObjectId::of(&parse(text.as_bytes())?)));
            pin.absent.extend(ids.map(|id| (id.namespace, id.name)));
        }
        pins
    }

    /// Replaces a text, plain or in base64, in the pins, so that a chart that keeps it by lookup gets the new one.
    pub fn replace(&mut self, old: &str, new: &str) {
        fn replace_in(value: &mut serde_json::Value, old: &str, new: &str) {
            match value {
                serde_json::Value::String(text) => match BASE64.decode(text.as_bytes()).map(String::from_utf8) {
                    Ok(Ok(decoded)) if decoded.contains(old) => {
                        *text = BASE64.encode(decoded.replace(old, new).as_bytes())
                    }
                    _ => *text = text.replace(old, new),
                },
                serde_json::Value::Array(items) => items.iter_mut().for_each(|item| replace_in(item, old, new)),
                serde_json::Value::Object(fields) => fields.values_mut().for_each(|it| replace_in(it, old, new)),
                _ => {}
            }
        }
        self.edit(&mut |object| replace_in(object, old.trim(), new.trim()));
    }

    /// Applies `change` to each pinned object.
    pub fn edit(&mut self, change: &mut dyn FnMut(&mut serde_json::Value)) {
        for text in self.0.iter_mut().flat_map(|pin| &mut pin.shown) {
            if let Ok(mut object) = serde_json::from_str(text) {
                change(&mut object);
                *text = object.to_string();
            }
        }
    }

    fn find(&self, query: &Query) -> Result<usize, usize> {
        self.0.binary_search_by(|pin| pin.query.cmp(query))
    }
}

impl Pin {
    fn is_absent(&self, live: &ObjectId) -> bool {
        self.absent.iter().any(|(namespace, name)| is_same(live, namespace, name))
    }
}

/// A live object of a cluster-wide kind has no namespace, whatever its manifest says.
fn is_same(live: &ObjectId, namespace: &str, name: &str) -> bool {
    live.name == name && [namespace, ""].contains(&&*live.namespace)
}

/// Returns the key by which the API server sorts a list.
fn list_order(object: &Map) -> String {
    let ObjectId { namespace, name, .. } = ObjectId::of(object);
    format!("{namespace}/{name}")
}

pub fn parse(json: &[u8]) -> Option<Map> {
    json::read(json, Numbers::Whole).ok()?.as_map().cloned()
}
