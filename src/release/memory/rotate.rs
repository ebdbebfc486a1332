//! This module works out what else must change when some keys of a Secret change.
//!
//! The source is rendered twice as an install, so that it generates even what it otherwise keeps by lookup: once with
//! its current values, and once with the rotated keys' values replaced. Whatever differs is derived from those keys.

use std::collections::BTreeMap;

use bstr::ByteSlice;
use data_encoding::BASE64;
use serde_json::json;

use super::format::{self, DATA_KEY, Memory};
use super::objects::{IndexedObject, IndexedObjects, Layers};
use super::passes::{Pass, Passes};
use super::place::{DISTINCT_BYTES, LIKELY_BYTES, Place};
use super::start::INSTALL;
use super::trace::{TracedCall, ValuesByCall, used_by_call};
use super::{matching, remembered_by_call, takeover};
use crate::engine::functions::Entropy;
use crate::engine::value::{Numbers, Value, json};
use crate::release::Environment;
use crate::release::rotation::{self, Changes, SecretData};
use crate::source::{Inputs, ObjectId, Result};

/// Maps Secrets and ConfigMaps to the values of some of their keys.
pub type Overlay = BTreeMap<ObjectId, SecretData>;

/// Returns the data of the Secrets in an output.
pub fn secrets_in(output: &[u8], destination: &str) -> Overlay {
    let mut secrets = data_of(&IndexedObjects::parse(output, destination));
    secrets.retain(|id, _| id.kind == "Secret");
    secrets
}

/// Returns what lookups must show, including the memory, for the source to render its `output` with these changes. The
/// new values are generated from `seeded`.
pub fn rotate<'a>(
    inputs: &'a Inputs,
    environment: Environment<'a>,
    [entropy, seeded]: [&'a Entropy; 2],
    output: &[u8],
    changes: &BTreeMap<ObjectId, Changes>,
) -> Result<Overlay> {
    let mut passes = Passes::new(inputs, environment, entropy);
    let memory_secret = format::query(inputs);
    let stored = if inputs.parameters.remember { super::read(&mut passes, &memory_secret)? } else { None };
    let has_memory = stored.is_some();
    let mut memory = stored.map_or_else(|| Memory::new(INSTALL, entropy.time()), |(memory, _)| memory);
    let current = IndexedObjects::parse(output, &inputs.namespace);

    let mut install = Memory::new(INSTALL, memory.clock);
    install.pins = passes.run(&memory, remembered_by_call(&memory.values)).pins.all_absent();
    let before = with_present_values(&mut passes, &install, &memory, &current);
    let calls = passes.trace(&install, &before);
    passes.entropy = seeded;
    let mut after = passes.run(&install, changed_values(calls, &before, changes));

    // A call may reject a value that the user chose, and generate its own. Then only a lookup can supply the user's.
    let given = data_of(&after.output);
    let mut accepted = changes.clone();
    for (id, changes) in &mut accepted {
        let given = |key: &String| given.get(id)?.get(key);
        changes.retain(|key, value| value.is_none() || value.as_ref() == given(key));
    }
    if accepted != *changes {
        after = passes.run(&install, changed_values(calls, &before, &accepted));
    }

    let mut overlay = differences(&before, &after, &data_of(&current), changes);
    if has_memory {
        update_memory(&mut memory, &before, &after, &overlay);
        let id = secret_id(&memory_secret.namespace, &memory_secret.name);
        overlay.insert(id, [(DATA_KEY.to_owned(), memory.pack()?)].into());
    }
    Ok(overlay)
}

pub fn secret_id(namespace: &str, name: &str) -> ObjectId {
    ObjectId { group: String::new(), kind: "Secret".into(), namespace: namespace.into(), name: name.into() }
}

/// Renders an install in which each call returns its value from the memory, or else from the `current` output.
fn with_present_values(passes: &mut Passes<'_>, install: &Memory, memory: &Memory, current: &IndexedObjects) -> Pass {
    let pass = passes.run(install, remembered_by_call(&memory.values));
    let calls = passes.trace(install, &pass);
    let mut offered = remembered_by_call(&takeover::adopt(calls, &pass.output, current));
    for (call, index) in calls.iter().zip(matching::assign(calls, &memory.values, &pass.output)) {
        let Some(remembered) = index.map(|index| &memory.values[index].generated) else { continue };
        // A lookup may have put another value in the place of the remembered one.
        if offered.get(&call.used.id).is_none_or(|live| live.value.trim() == remembered.value.trim()) {
            offered.insert(call.used.id.clone(), remembered.clone());
        }
    }
    passes.run(install, offered)
}

/// Returns the values of a pass, without those that must be regenerated, and with those that the user chose.
fn changed_values(calls: &[TracedCall], pass: &Pass, changes: &BTreeMap<ObjectId, Changes>) -> ValuesByCall {
    let change_at = |place: &Place| changes.get(&place.object())?.get(place.field.strip_prefix("data.")?);
    let chosen = IndexedObjects::new(changes.iter().map(chosen_values), "");
    let mut offered = used_by_call(&pass.used);
    for call in calls {
        // A value that fills whole keys belongs to those keys, and not to a URL or a file that quotes it.
        let fills = |place: &&Place| {
            let text = place.encodings.and_then(|depth| place.layers_in(&pass.output)?.get(depth));
            let value = place.part.of(&call.used.generated).map(str::as_bytes);
            place.is_in_secret() && text.zip(value).is_some_and(|(text, value)| text.trim_ascii() == value.trim_ascii())
        };
        let mut own_places: Vec<&Place> = call.places.iter().filter(fills).collect();
        if own_places.is_empty() {
            own_places.extend(&call.places);
        }
        if own_places.iter().any(|place| change_at(place) == Some(&None)) {
            offered.remove(&call.used.id);
        } else if own_places.iter().any(|place| change_at(place).is_some()) {
            offered.extend(remembered_by_call(&takeover::adopt(std::slice::from_ref(call), &pass.output, &chosen)));
        }
    }
    offered
}

/// Builds a Secret that has only the values that the user chose.
fn chosen_values((id, changes): (&ObjectId, &Changes)) -> Value {
    let data: BTreeMap<_, _> =
        changes.iter().filter_map(|(key, value)| Some((key, BASE64.encode(value.as_ref()?)))).collect();
    let metadata = json!({"namespace": id.namespace, "name": id.name});
    json::from_serde(&json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "data": data}), Numbers::Whole)
}

/// Returns the new values of the requested keys, and of the keys that changed with them.
fn differences(before: &Pass, after: &Pass, current: &Overlay, changes: &BTreeMap<ObjectId, Changes>) -> Overlay {
    let old_data = data_of(&before.output);
    let mut overlay = Overlay::new();
    for (id, data) in data_of(&after.output) {
        for (key, value) in data {
            let [old, live] = [&old_data, current].map(|overlay| overlay.get(&id)?.get(&key));
            let value = match live {
                _ if changes.get(&id).is_some_and(|changes| changes.contains_key(&key)) => value,
                _ if old == Some(&value) => continue,
                // The install did not reproduce the live text, so it lacks another value that this key is built from.
                Some(live) if old != Some(live) => with_new_values(live, before, after).unwrap_or(value),
                _ => value,
            };
            overlay.entry(id.clone()).or_default().insert(key, value);
        }
    }
    for (id, changes) in changes {
        for (key, chosen) in changes.iter().filter_map(|(key, value)| Some((key, value.as_ref()?))) {
            if let [Some(installed), Some(live)] = [&old_data, current].map(|data| data.get(id)?.get(key)) {
                replace_quotes(&mut overlay, &old_data, current, [installed, live, chosen]);
            }
        }
    }
    for (id, changes) in changes {
        let chosen = changes.iter().filter_map(|(key, value)| Some((key.clone(), value.clone()?)));
        overlay.entry(id.clone()).or_default().extend(chosen);
    }
    overlay
}

/// Puts a chosen value into the keys that quote its key, such as a URL. No call could be given the value if the
/// template builds it from several draws. `installed` is the key's text in the install whose data is `old_data`.
fn replace_quotes(overlay: &mut Overlay, old_data: &Overlay, current: &Overlay, [installed, live, chosen]: [&[u8]; 3]) {
    if installed.len().min(live.len()) < DISTINCT_BYTES || chosen.contains_str(live) {
        return;
    }
    for (id, data) in old_data {
        for (key, _) in data.iter().filter(|(_, text)| text.contains_str(installed)) {
            let latest = [&*overlay, current].into_iter().find_map(|data| data.get(id)?.get(key));
            if let Some(replaced) = latest.filter(|text| text.contains_str(live)).map(|text| text.replace(live, chosen))
            {
                overlay.entry(id.clone()).or_default().insert(key.clone(), replaced);
            }
        }
    }
}

/// Returns the text with each changed value replaced, or `None` if it contains none of them.
fn with_new_values(text: &[u8], before: &Pass, after: &Pass) -> Option<Vec<u8>> {
    let new_values = used_by_call(&after.used);
    let mut replaced = text.to_vec();
    for old in before.used.iter().filter(|old| old.generated.value.len() >= LIKELY_BYTES) {
        if let Some(new) = new_values.get(&old.id) {
            replaced = replaced.replace(&old.generated.value, &new.value);
        }
    }
    (replaced != text).then_some(replaced)
}

/// Puts the new values into the memory, and into its copies of the Secrets that lookups find.
fn update_memory(memory: &mut Memory, before: &Pass, after: &Pass, overlay: &Overlay) {
    let new_values = used_by_call(&after.used);
    for old in &before.used {
        let Some(new) = new_values.get(&old.id).filter(|new| **new != old.generated) else { continue };
        for value in memory.values.iter_mut().filter(|value| value.generated == old.generated) {
            // Short values can be equal by accident.
            if value.call == old.id || old.generated.value.len() >= DISTINCT_BYTES {
                value.generated = new.clone();
            }
        }
    }
    memory.pins.edit(&mut |object| rotation::apply(overlay, object));
}

/// Returns the data of all Secrets and ConfigMaps.
fn data_of(objects: &IndexedObjects) -> Overlay {
    let data = |object: &IndexedObject| {
        let decoded = |layers: &Layers| layers.get(usize::from(object.is_secret())).cloned().unwrap_or_default();
        let fields = object.fields().iter();
        fields.filter_map(|(path, layers)| Some((path.strip_prefix("data.")?.to_owned(), decoded(layers)))).collect()
    };
    let has_data =
        |object: &&IndexedObject| object.is_secret() || object.id.group.is_empty() && object.id.kind == "ConfigMap";
    objects.iter().filter(has_data).map(|object| (object.id.clone(), data(object))).collect()
}
