//! This module flattens Kubernetes objects into named fields, which can be searched for a generated value.

use std::cell::OnceCell;
use std::collections::{BTreeMap, HashMap};

use bstr::ByteSlice;
use data_encoding::BASE64;

use crate::engine::Query;
use crate::engine::value::{Numbers, Value, fmt};
use crate::engine::yaml;
use crate::release::hooks::Treatment;
use crate::source::ObjectId;

/// Charts encode a Secret's value twice when the application itself wants base64.
const MAX_ENCODINGS: usize = 3;

#[derive(Default)]
pub struct IndexedObjects {
    all: Vec<IndexedObject>,
    index_by_id: HashMap<ObjectId, usize>,
    destination: String,
}

pub struct IndexedObject {
    /// An object without a namespace counts as one in the destination's.
    pub id: ObjectId,
    pub value: Value,
    fields: OnceCell<BTreeMap<String, Layers>>,
}

/// Holds a field's text, followed by the result of each round of base64 decoding.
pub type Layers = Vec<Vec<u8>>;

impl IndexedObjects {
    /// The render has already checked that its output is YAML.
    pub fn parse(stream: &[u8], destination: &str) -> Self {
        let documents = yaml::read_all(stream, Numbers::Whole).unwrap_or_default();
        let objects = documents.into_iter().flat_map(|document| match document.at(&["items"]) {
            Some(Value::List(items)) => items.to_vec(),
            _ => vec![document],
        });
        Self::new(objects, destination)
    }

    pub fn new(values: impl IntoIterator<Item = Value>, destination: &str) -> Self {
        let mut objects = Self { destination: destination.to_owned(), ..Self::default() };
        for value in values {
            let Some(mut id) = value.as_map().map(ObjectId::of) else { continue };
            if id.namespace.is_empty() {
                destination.clone_into(&mut id.namespace);
            }
            if id.name.is_empty() {
                id.name = text_at(&value, &["metadata", "generateName"]);
            }
            objects.index_by_id.insert(id.clone(), objects.all.len());
            objects.all.push(IndexedObject { id, value, fields: OnceCell::new() });
        }
        objects
    }

    pub fn iter(&self) -> impl Iterator<Item = &IndexedObject> {
        self.all.iter()
    }

    pub fn get(&self, id: &ObjectId) -> Option<&IndexedObject> {
        self.index_by_id.get(id).map(|index| &self.all[*index])
    }

    /// Returns the object that a lookup by name asks for.
    pub fn named_by(&self, query: &Query) -> Option<&IndexedObject> {
        let namespace = if query.namespace.is_empty() { &self.destination } else { &query.namespace };
        let group = query.group_and_version().0.to_owned();
        self.get(&ObjectId { group, kind: query.kind.clone(), namespace: namespace.clone(), name: query.name.clone() })
    }

    /// Returns the fields that differ in `other`. An object whose id is not in `other` counts as renamed, and is paired
    /// with the next unmatched object of its kind.
    pub fn changes<'a>(&'a self, other: &'a Self) -> Vec<FieldChange<'a>> {
        let mut renamed: Vec<&IndexedObject> = other.iter().filter(|object| self.get(&object.id).is_none()).collect();
        let mut changes = Vec::new();
        for (index, object) in self.all.iter().enumerate() {
            let in_same_place = other.all.get(index).filter(|counterpart| counterpart.id == object.id);
            let counterpart = in_same_place.or_else(|| other.get(&object.id)).or_else(|| {
                let position = renamed.iter().position(|candidate| candidate.id.kind == object.id.kind)?;
                Some(renamed.remove(position))
            });
            if counterpart.is_some_and(|counterpart| counterpart.value == object.value) {
                continue;
            }
            for (field, before) in object.fields() {
                let after = counterpart.and_then(|counterpart| counterpart.fields().get(field));
                if after != Some(before) {
                    changes.push(FieldChange { object, field, before, after });
                }
            }
        }
        changes
    }
}

pub struct FieldChange<'a> {
    pub object: &'a IndexedObject,
    pub field: &'a str,
    pub before: &'a Layers,
    pub after: Option<&'a Layers>,
}

impl FieldChange<'_> {
    /// Returns the field's text before and after the change.
    pub fn texts(&self) -> [&[u8]; 2] {
        // Only a Secret's data is known to be base64. A digest in another field would decode to noise.
        let depth = usize::from(self.object.is_secret() && self.field.starts_with("data."));
        [Some(self.before), self.after].map(|layers| layers.and_then(|it| it.get(depth)).map_or(&[][..], Vec::as_slice))
    }

    /// Counts the lines of the field that have changed, which is one unless it holds a file.
    pub fn changed_lines(&self) -> usize {
        let [before, after] = self.texts();
        before.lines().zip(after.lines()).filter(|(one, other)| one != other).count().max(1)
    }
}

impl IndexedObject {
    pub fn is_secret(&self) -> bool {
        self.id.group.is_empty() && self.id.kind == "Secret"
    }

    pub fn is_hook(&self) -> bool {
        self.value.as_map().is_some_and(|object| Treatment::of_object(object).is_hook())
    }

    /// Returns each scalar by path, such as `spec.containers[web].args[0]`. A Secret's `stringData` counts as `data`.
    pub fn fields(&self) -> &BTreeMap<String, Layers> {
        self.fields.get_or_init(|| {
            let mut fields = self.scalars();
            if self.is_secret() {
                let plain: Vec<_> = fields.extract_if(.., |path, _| path.starts_with("stringData.")).collect();
                for (path, text) in plain {
                    fields.insert(path.replacen("stringData", "data", 1), BASE64.encode(&text).into_bytes());
                }
            }
            fields.into_iter().map(|(path, text)| (path, layers(text))).collect()
        })
    }

    fn scalars(&self) -> BTreeMap<String, Vec<u8>> {
        let mut scalars = BTreeMap::new();
        let mut pending = vec![(String::new(), self.value.clone())];
        while let Some((path, value)) = pending.pop() {
            match &value {
                // A CRD's schemas are most of a large chart's output, and nothing in them is generated.
                _ if path == "spec.versions" && self.id.kind == "CustomResourceDefinition" => {}
                Value::Map(map) => {
                    let dot = if path.is_empty() { "" } else { "." };
                    pending.extend(map.entries().into_iter().map(|(key, value)| (format!("{path}{dot}{key}"), value)));
                }
                Value::List(items) => {
                    let mut seen: HashMap<String, usize> = HashMap::new();
                    for item in items.iter() {
                        let name = text_at(item, &["name"]);
                        let earlier = seen.entry(name.clone()).or_default();
                        let index = if name.is_empty() || *earlier > 0 { earlier.to_string() } else { String::new() };
                        *earlier += 1;
                        pending.push((format!("{path}[{name}{index}]"), item.clone()));
                    }
                }
                Value::String(text) => _ = scalars.insert(path, text.to_vec()),
                Value::Nil => {}
                other => _ = scalars.insert(path, fmt::to_string(other).map(|text| text.to_vec()).unwrap_or_default()),
            }
        }
        scalars
    }
}

fn layers(text: Vec<u8>) -> Layers {
    let decode = |layer: &Vec<u8>| BASE64.decode(layer.trim_ascii()).ok().filter(|decoded| !decoded.is_empty());
    std::iter::successors(Some(text), decode).take(MAX_ENCODINGS + 1).collect()
}

pub fn text_at(value: &Value, path: &[&str]) -> String {
    value.at(path).as_ref().and_then(Value::as_str).unwrap_or_default().to_owned()
}
