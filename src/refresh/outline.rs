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
pub struct Outline(ByName<ByName<u64>>);

/// Maps the hash of each name to the masked name and a value. Two renders mask with different Secrets, so the masked
/// names cannot be compared.
type ByName<T> = BTreeMap<u64, (String, T)>;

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
        let mut names = Vec::new();
        let mut objects = Vec::new();
        for manifest in manifests {
            let ObjectHeader { kind, metadata } = serde_json::from_str(manifest).unwrap_or_default();
            let name = metadata.name.unwrap_or_default();
            let object = match metadata.namespace.as_deref() {
                None | Some("") => format!("{kind} {name}"),
                Some(namespace) => format!("{kind} {namespace}/{name}"),
            };
            let name_hash = hash(&object);
            names.push(object);
            let mut fields = Vec::new();
            let depth = if manifest.len() > LARGE_OBJECT_BYTES { DEPTH_OF_LARGE_OBJECTS } else { DEPTH };
            visit_fields(manifest, "", depth, &mut |path, json| {
                names.push(path.to_owned());
                fields.push((hash(path), hash(json)));
            });
            objects.push((name_hash, fields));
        }

        let mut masked = mask(&names).into_iter();
        let mut next_name = || masked.next().unwrap_or_default();
        let mut outline = ByName::new();
        for (name_hash, fields) in objects {
            let name = next_name();
            // Objects of different groups may have one kind and name, and a change of either must show.
            let (_, known): &mut (_, ByName<u64>) = outline.entry(name_hash).or_insert((name, ByName::new()));
            for (path_hash, value_hash) in fields {
                let (_, sum) = known.entry(path_hash).or_insert((next_name(), 0));
                *sum = sum.wrapping_add(value_hash);
            }
        }
        Self(outline)
    }

    /// Returns one phrase for each object that differs, such as `ConfigMap shop/site data.zone`.
    pub fn changes(&self, earlier: &Self) -> Vec<String> {
        let phrases = pair_up(&self.0, &earlier.0).filter_map(|(object, now, before)| match (now, before) {
            (Some(now), Some(before)) => {
                let changed = pair_up(now, before).filter(|(_, now, before)| now != before);
                let paths: BTreeSet<_> = changed.map(|(path, ..)| path.to_owned()).collect();
                (!paths.is_empty()).then(|| format!("{object} {}", shortened(paths, FIELDS_NAMED).join(", ")))
            }
            (Some(_), None) => Some(format!("{object} is added")),
            (None, _) => Some(format!("{object} is removed")),
        });
        shortened(phrases.collect(), OBJECTS_NAMED)
    }
}

fn hash(text: &str) -> u64 {
    let mut hasher = DefaultHasher::new();
    hasher.write(text.as_bytes());
    hasher.finish()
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

/// Yields each name that either side has, with its value now and its value before.
fn pair_up<'a, T>(
    now: &'a ByName<T>,
    before: &'a ByName<T>,
) -> impl Iterator<Item = (&'a str, Option<&'a T>, Option<&'a T>)> {
    let removed = before.iter().filter(|(key, _)| !now.contains_key(key));
    let value = |side: &'a ByName<T>, key| side.get(key).map(|(_, value)| value);
    now.iter().chain(removed).map(move |(key, (name, _))| (name.as_str(), value(now, key), value(before, key)))
}

/// Keeps the first `kept` phrases, and says how many more there are.
fn shortened(phrases: BTreeSet<String>, kept: usize) -> Vec<String> {
    let more = phrases.len().saturating_sub(kept);
    phrases.into_iter().take(kept).chain((more > 0).then(|| format!("and {more} more"))).collect()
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
    fn a_name_that_only_one_render_masks_has_not_changed() {
        let manifest = config_map("admin-ui", json!({"admin": "1"})).to_string();
        let [before, after] = ["admin", "root"].map(|user| {
            Outline::of([manifest.as_str()].into_iter(), |names| {
                names.iter().map(|it| it.replace(user, "***")).collect()
            })
        });
        assert!(after.changes(&before).is_empty());
    }

    #[test]
    fn an_object_is_not_hidden_by_its_namesake() {
        let pair =
            |zone| outline(&[config_map("site", json!({"zone": zone})), config_map("site", json!({"zone": "a"}))]);
        assert_eq!(pair("south").changes(&pair("north")), ["ConfigMap shop/site data.zone"]);
    }

    #[test]
    fn long_lists_of_changes_are_cut_short() {
        let many = |value: u32| config_map("many", (0..7).map(|key| (key.to_string(), json!(value))).collect());
        let changes = outline(&[many(1)]).changes(&outline(&[many(2)]));
        assert_eq!(changes, ["ConfigMap shop/many data.0, data.1, data.2, data.3, data.4, and 2 more"]);
    }
}
