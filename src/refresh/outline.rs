//! An outline is the shape of a render's output without its values. An Event uses it to say which fields changed.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::{DefaultHasher, Hasher};

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

/// This depth reaches the name of a variable in a container of a CronJob.
const DEPTH: usize = 12;
/// A larger object, which is usually a CRD, is compared by its first two levels only.
const LARGE_OBJECT_BYTES: usize = 32 << 10;
const DEPTH_OF_LARGE_OBJECTS: usize = 2;
/// An Event has room for no more than this many objects, and fields of each.
const OBJECTS_NAMED: usize = 8;
const FIELDS_NAMED: usize = 5;

/// Holds a hash of each field's value, by object and by the field's path.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Outline(BTreeMap<String, FieldHashes>);

type FieldHashes = BTreeMap<String, u64>;

#[derive(Default, Deserialize)]
#[serde(default)]
struct ObjectHeader {
    kind: String,
    metadata: Metadata,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Metadata {
    namespace: Option<String>,
    name: Option<String>,
}

impl Outline {
    /// Each manifest is one object as JSON. `mask` hides the values of Secrets, which names and keys may be made of.
    pub fn of<'a>(manifests: impl Iterator<Item = &'a str>, mask: impl FnOnce(&[String]) -> Vec<String>) -> Self {
        let mut texts = Vec::new();
        let mut hashes = Vec::new();
        for manifest in manifests {
            let ObjectHeader { kind, metadata } = serde_json::from_str(manifest).unwrap_or_default();
            let name = metadata.name.unwrap_or_default();
            let object = match metadata.namespace.as_deref() {
                None | Some("") => format!("{kind} {name}"),
                Some(namespace) => format!("{kind} {namespace}/{name}"),
            };
            texts.push(object);
            let mut own_hashes = Vec::new();
            let depth = if manifest.len() > LARGE_OBJECT_BYTES { DEPTH_OF_LARGE_OBJECTS } else { DEPTH };
            visit_fields(manifest, "", depth, &mut |path, json| {
                let mut hasher = DefaultHasher::new();
                hasher.write(json.as_bytes());
                texts.push(path.to_owned());
                own_hashes.push(hasher.finish());
            });
            hashes.push(own_hashes);
        }

        let mut masked = mask(&texts).into_iter();
        let mut objects = BTreeMap::<String, FieldHashes>::new();
        for own_hashes in hashes {
            let fields = objects.entry(masked.next().unwrap_or_default()).or_default();
            for (hash, path) in own_hashes.into_iter().zip(&mut masked) {
                // Two paths can be one after masking, and a change of either must show.
                let sum = fields.entry(path).or_default();
                *sum = sum.wrapping_add(hash);
            }
        }
        Self(objects)
    }

    /// Returns one phrase for each object that differs, such as `ConfigMap shop/site data.zone`.
    pub fn changes(&self, earlier: &Self) -> Vec<String> {
        let describe = |object: &String| match (self.0.get(object), earlier.0.get(object)) {
            (Some(now), Some(before)) => {
                let paths = differing_keys(now, before).cloned().collect();
                format!("{object} {}", shortened(paths, FIELDS_NAMED).join(", "))
            }
            (Some(_), None) => format!("{object} is added"),
            (None, _) => format!("{object} is removed"),
        };
        shortened(differing_keys(&self.0, &earlier.0).map(describe).collect(), OBJECTS_NAMED)
    }
}

/// Calls `visit` with the path and the JSON text of each value that has no parts, or that lies `depth` levels down.
fn visit_fields(json: &str, path: &str, depth: usize, visit: &mut impl FnMut(&str, &str)) {
    let parts = if depth == 0 { Vec::new() } else { parts_of(json, path) };
    if parts.is_empty() {
        visit(path, json);
    }
    for (path, part) in parts {
        visit_fields(part.get(), &path, depth - 1, visit);
    }
}

fn parts_of<'a>(json: &'a str, path: &str) -> Vec<(String, &'a RawValue)> {
    match json.trim_start().as_bytes().first() {
        Some(b'{') => {
            let fields: BTreeMap<String, &RawValue> = serde_json::from_str(json).unwrap_or_default();
            let dot = if path.is_empty() { "" } else { "." };
            fields.into_iter().map(|(key, value)| (format!("{path}{dot}{key}"), value)).collect()
        }
        Some(b'[') => {
            let items: Vec<&RawValue> = serde_json::from_str(json).unwrap_or_default();
            items.into_iter().enumerate().map(|(index, item)| (format!("{path}[{index}]"), item)).collect()
        }
        _ => Vec::new(),
    }
}

fn differing_keys<'a, V: PartialEq>(
    one: &'a BTreeMap<String, V>,
    other: &'a BTreeMap<String, V>,
) -> impl Iterator<Item = &'a String> {
    let keys: BTreeSet<_> = one.keys().chain(other.keys()).collect();
    keys.into_iter().filter(|key| one.get(*key) != other.get(*key))
}

/// Keeps the first `kept` entries of a list, and adds one that says how many more there were.
fn shortened(mut list: Vec<String>, kept: usize) -> Vec<String> {
    if list.len() > kept {
        let more = format!("and {} more", list.len() - kept);
        list.truncate(kept);
        list.push(more);
    }
    list
}

#[cfg(test)]
mod tests {
    use serde_json::{Value as Json, json};

    use super::*;

    fn outline(objects: &[Json]) -> Outline {
        let manifests: Vec<_> = objects.iter().map(Json::to_string).collect();
        Outline::of(manifests.iter().map(String::as_str), |texts| {
            texts.iter().map(|text| text.replace("hunter2", "***")).collect()
        })
    }

    fn config_map(name: &str, data: Json) -> Json {
        json!({"kind": "ConfigMap", "metadata": {"namespace": "shop", "name": name}, "data": data})
    }

    #[test]
    fn changes_name_objects_and_fields_and_no_value() {
        let pod =
            |image| json!({"kind": "Pod", "metadata": {"name": "web"}, "spec": {"containers": [{"image": image}]}});
        let site = |zone, key: &str| config_map("site", json!({"zone": zone, "same": "1", key: "x"}));
        let before = outline(&[site("north", "old"), pod("web:1"), config_map("gone", json!({}))]);
        let after = outline(&[pod("web:2"), site("south", "hunter2"), config_map("hunter2", json!({}))]);
        let expected = [
            "ConfigMap shop/*** is added",
            "ConfigMap shop/gone is removed",
            "ConfigMap shop/site data.***, data.old, data.zone",
            "Pod web spec.containers[0].image",
        ];
        assert_eq!(after.changes(&before), expected);
        assert!(after.changes(&after).is_empty());
        assert!(!serde_json::to_string(&after).unwrap().contains("south"));
    }

    #[test]
    fn long_lists_of_changes_are_cut_short() {
        let many = |value: u32| config_map("many", (0..7).map(|key| (key.to_string(), json!(value))).collect());
        let changes = outline(&[many(1)]).changes(&outline(&[many(2)]));
        assert_eq!(changes, ["ConfigMap shop/many data.0, data.1, data.2, data.3, data.4, and 2 more"]);
    }
}
