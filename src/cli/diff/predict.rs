//! Predicts what a live object would be after Argo CD has applied a manifest to it.
//!
//! Applying keeps the fields that others have set, and removes those that only the previous manifest had.

use data_encoding::BASE64;
use serde_json::{Map, Value as Json, json};

pub const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";
/// Argo CD applies manifests as this field manager.
const MANAGER: &str = "argocd-controller";
/// The API server rewrites the amounts below these keys, as it does `0.5` to `500m`.
const QUANTITIES: [&str; 10] =
    ["limits", "requests", "hard", "max", "min", "default", "defaultRequest", "capacity", "sizeLimit", "averageValue"];

/// Holds one field's value in the new manifest, the previous manifest and the live object. An absent field is null.
#[derive(Clone)]
struct Versions<'a> {
    wanted: &'a Json,
    previous: &'a Json,
    live: &'a Json,
    /// Lists what each field manager owns there, in the notation of `managedFields`.
    managed: Vec<&'a Json>,
    holds_quantities: bool,
}

pub fn predict(manifest: &Json, live: &Json) -> Json {
    let managers = || live["metadata"]["managedFields"].as_array().into_iter().flatten();
    let previous = match managers().find(|entry| entry["manager"] == MANAGER && entry["operation"] == "Apply") {
        Some(entry) => owned_part(live, &entry["fieldsV1"]),
        None => {
            let text = live["metadata"]["annotations"][LAST_APPLIED].as_str().unwrap_or_default();
            as_stored(&serde_json::from_str(text).unwrap_or_default())
        }
    };
    let managed = managers().map(|entry| &entry["fieldsV1"]).collect();
    Versions { wanted: &as_stored(manifest), previous: &previous, live, managed, holds_quantities: false }.merge()
}

/// Returns a manifest without what the API server would not store of it.
pub fn as_stored(manifest: &Json) -> Json {
    let mut object = without_nulls(manifest);
    let is_secret = object["apiVersion"] == "v1" && object["kind"] == "Secret";
    let Some(fields) = object.as_object_mut() else { return object };
    fields.remove("status");
    if fields.contains_key("aggregationRule") {
        fields.remove("rules");
    }
    if is_secret && let Some(Json::Object(plain)) = fields.remove("stringData") {
        let data = fields.entry("data").or_insert_with(|| json!({}));
        let encoded = |text: Json| Json::from(BASE64.encode(text.as_str().unwrap_or_default().as_bytes()));
        if let Json::Object(data) = data {
            data.extend(plain.into_iter().map(|(key, text)| (key, encoded(text))));
        }
    }
    object
}

impl<'a> Versions<'a> {
    fn merge(&self) -> Json {
        match (self.wanted, self.live) {
            (Json::Object(_) | Json::Null, Json::Object(live)) => self.merge_fields(live).into(),
            (Json::Array(wanted), Json::Array(live)) => self.merge_items(wanted, live).into(),
            (Json::Null, Json::Array(live)) if self.item_keys().is_some() => self.merge_items(&[], live).into(),
            (wanted, live) if self.holds_quantities && amount(wanted).is_some() && amount(wanted) == amount(live) => {
                live.clone()
            }
            (wanted, _) => wanted.clone(),
        }
    }

    fn merge_fields(&self, live: &Map<String, Json>) -> Map<String, Json> {
        let mut merged = live.clone();
        let keys_of = |object: &'a Json| object.as_object().into_iter().flat_map(Map::keys);
        let dropped = keys_of(self.previous).filter(|key| self.wanted.get(key).is_none());
        for key in keys_of(self.wanted).chain(dropped) {
            let field = self.field(key);
            let value = field.merge();
            // The API server omits many zero values. One that it omitted after the last apply stays absent.
            let stays_absent = field.live.is_null() && self.previous.get(key).is_some_and(is_zero);
            if is_zero(&value) && (field.wanted.is_null() || stays_absent) {
                merged.remove(key);
            } else {
                merged.insert(key.clone(), value);
            }
        }
        merged
    }

    fn merge_items(&self, wanted: &'a [Json], live: &'a [Json]) -> Vec<Json> {
        let previous = self.previous.as_array().map_or(&[][..], Vec::as_slice);
        let Some(keys) = self.item_keys() else {
            // A list without item keys is replaced whole, and the API server then fills in the same defaults as before.
            if wanted.len() != live.len() {
                return wanted.to_vec();
            }
            let previous = if previous.len() == live.len() { previous } else { live };
            return (0..live.len()).map(|at| self.item(&wanted[at], &previous[at], &live[at]).merge()).collect();
        };
        // A manifest may leave out a key that has a default, such as a port's protocol.
        let describes = |item: &Json, live: &Json| match keys.is_empty() {
            true => item == live,
            false => keys.iter().all(|key| item[key].is_null() || item[key] == live[key]),
        };
        let mut unmatched: Vec<_> = live.iter().enumerate().collect();
        let mut merged = Vec::new();
        for item in wanted {
            let Some(position) = unmatched.iter().position(|(_, live)| describes(item, live)) else {
                merged.push(item.clone());
                continue;
            };
            let (_, live) = unmatched.remove(position);
            let before = previous.iter().find(|before| describes(before, live)).unwrap_or(&Json::Null);
            merged.push(self.item(item, before, live).merge());
        }
        for (index, added_by_others) in unmatched {
            if !previous.iter().any(|before| describes(before, added_by_others)) {
                merged.insert(index.min(merged.len()), added_by_others.clone());
            }
        }
        merged
    }

    /// Returns the fields that tell the items apart: none for a set, and `None` for a list that is replaced whole.
    fn item_keys(&self) -> Option<Vec<String>> {
        self.managed.iter().filter_map(|fields| fields.as_object()).flat_map(Map::keys).find_map(|name| {
            let identity = if name.starts_with("v:") { Map::new() } else { item_identity(name)? };
            Some(identity.into_iter().map(|(key, _)| key).collect())
        })
    }

    fn field(&self, key: &str) -> Self {
        Self {
            wanted: &self.wanted[key],
            previous: &self.previous[key],
            live: &self.live[key],
            managed: self.managed.iter().filter_map(|fields| fields.get(format!("f:{key}"))).collect(),
            holds_quantities: self.holds_quantities || QUANTITIES.contains(&key),
        }
    }

    fn item(&self, wanted: &'a Json, previous: &'a Json, live: &'a Json) -> Self {
        let managed = self.managed.iter().filter_map(|fields| fields_of_item(fields, live)).collect();
        Self { wanted, previous, live, managed, ..*self }
    }
}

/// For `k:{"name":"web"}` in `managedFields`, returns the fields that pick out the item.
pub fn item_identity(name: &str) -> Option<Map<String, Json>> {
    serde_json::from_str(name.strip_prefix("k:")?).ok()
}

fn fields_of_item<'a>(fields: &'a Json, item: &Json) -> Option<&'a Json> {
    let picks = |name: &str| match item_identity(name) {
        Some(identity) => identity.iter().all(|(key, value)| item[key] == *value),
        None => name.strip_prefix("v:").is_some_and(|value| serde_json::from_str(value).ok().as_ref() == Some(item)),
    };
    fields.as_object()?.iter().find(|(name, _)| picks(name)).map(|(_, fields)| fields)
}

/// Server-side apply keeps no copy of the last manifest, only the names of its fields.
fn owned_part(live: &Json, fields: &Json) -> Json {
    let names = fields.as_object().into_iter().flatten();
    let owned: Map<_, _> = names
        .filter_map(|(name, below)| name.strip_prefix("f:").map(|key| (key.into(), owned_part(&live[key], below))))
        .collect();
    match live {
        _ if fields.as_object().is_none_or(Map::is_empty) => live.clone(),
        Json::Array(items) => {
            items.iter().filter_map(|item| Some(owned_part(item, fields_of_item(fields, item)?))).collect()
        }
        _ => owned.into(),
    }
}

fn without_nulls(json: &Json) -> Json {
    match json {
        Json::Object(fields) => {
            let present = fields.iter().filter(|(_, value)| !value.is_null());
            present.map(|(key, value)| (key.clone(), without_nulls(value))).collect::<Map<_, _>>().into()
        }
        Json::Array(items) => items.iter().map(without_nulls).collect(),
        _ => json.clone(),
    }
}

fn is_zero(json: &Json) -> bool {
    match json {
        Json::Array(items) => items.is_empty(),
        Json::Object(fields) => fields.is_empty(),
        _ => json.is_null() || *json == false || *json == 0 || *json == "",
    }
}

/// Parses a Kubernetes quantity into thousandths.
fn amount(quantity: &Json) -> Option<i128> {
    const UNITS: [&str; 6] = ["k", "M", "G", "T", "P", "E"];
    let text = quantity.as_str().map_or_else(|| quantity.to_string(), str::to_owned);
    let number = text.trim_end_matches(|character: char| character.is_ascii_alphabetic());
    let power =
        |unit: &str| (1..).zip(UNITS).find(|(_, known)| known.eq_ignore_ascii_case(unit)).map(|(power, _)| power);
    let factor = match &text[number.len()..] {
        "" => 1.0,
        "m" => 0.001,
        unit => match unit.strip_suffix('i') {
            Some(unit) => 1024_f64.powi(power(unit)?),
            None => 1000_f64.powi(power(unit)?),
        },
    };
    Some((number.parse::<f64>().ok()? * factor * 1000.0).round() as i128)
}
