//! This module applies the rotations that `rotate` has requested to a render.
//!
//! A render finds a [`Mark`] in a Secret that it reads anyway. If the output has a value that the mark replaces, the
//! render runs again, with lookups that show the Secrets and the memory as they will be after the rotation.

mod mark;

use std::collections::BTreeMap;

use bstr::ByteSlice;
use data_encoding::BASE64;
pub use mark::{Changes, Mark, SecretData};
use serde_json::Value as Json;

use super::memory::{self, Overlay, secret_id};
use super::{Environment, Report, Tracker};
use crate::engine::functions::Entropy;
use crate::engine::{Query, ReadError, Reader};
use crate::source::{Discover, Error, Inputs, ObjectId, Remote};

/// Calls `render` once, and again for each mark that requires a change to the output.
pub(super) fn render(
    inputs: &Inputs,
    environment: Environment<'_>,
    entropy: &mut Entropy,
    render: impl Fn(&Inputs, Environment<'_>, &mut Entropy) -> Report,
) -> Report {
    let Environment { reader, tracker, remote, discover, .. } = environment;
    let reader = RotatingReader { reader, marks: BTreeMap::new(), overlay: Overlay::new() };
    let mut reusable = ReusableEnvironment { reader, tracker, remote, discover };
    let mut report = render(inputs, reusable.environment(), entropy);
    for (holder, mark) in std::mem::take(&mut reusable.reader.marks) {
        let Ok(output) = &report.result else { break };
        let secrets = memory::secrets_in(output, &inputs.namespace);
        if !secrets.contains_key(&holder) {
            continue;
        }
        // Ignoring a damaged mark could bring back a password that was rotated because it had leaked.
        let mark = match Mark::parse(&mark) {
            Ok(mark) => mark,
            Err(error) => return Report { result: Err(Error::at(holder, error)), ..report },
        };
        let changes = due(inputs, &holder, &mark, secrets);
        if changes.is_empty() {
            continue;
        }
        let seeded = entropy.reseeded(mark.seed());
        let overlay = match memory::rotate(inputs, reusable.environment(), [entropy, &seeded], output, &changes) {
            Ok(overlay) => overlay,
            Err(error) => return Report { result: Err(error), ..report },
        };
        for (id, data) in overlay {
            reusable.reader.overlay.entry(id).or_default().extend(data);
        }
        report = render(inputs, reusable.environment(), entropy);
    }
    report
}

/// Returns the changes that a mark makes to the output. Only the memory's mark may change Secrets other than the one
/// that holds it. Otherwise, anyone who can write one Secret that a source reads could choose all its passwords.
fn due(inputs: &Inputs, holder: &ObjectId, mark: &Mark, secrets: Overlay) -> BTreeMap<ObjectId, Changes> {
    let memory = memory::query(inputs);
    let is_memory = inputs.parameters.remember && *holder == secret_id(&memory.namespace, &memory.name);
    let mut due = BTreeMap::new();
    for (id, data) in secrets {
        let changes = mark.due(&format!("{}/{}", id.namespace, id.name), &data);
        if (is_memory || id == *holder) && !changes.is_empty() {
            due.insert(id, changes);
        }
    }
    due
}

/// Gives a Secret or a ConfigMap the values that the overlay has for it.
pub(super) fn apply(overlay: &Overlay, object: &mut Json) {
    if object["apiVersion"] != "v1" {
        return;
    }
    let id = id_of(object);
    let Some(values) = overlay.get(&id) else { return };
    let Some(data) = object.get_mut("data").and_then(Json::as_object_mut) else { return };
    let encode = |value: &[u8]| if id.kind == "Secret" { BASE64.encode(value) } else { value.to_str_lossy().into() };
    data.extend(values.iter().map(|(key, value)| (key.clone(), encode(value).into())));
}

/// Holds the parts of an [`Environment`], so that several renders can borrow them in turn.
struct ReusableEnvironment<'a> {
    reader: RotatingReader<'a>,
    tracker: &'a dyn Tracker,
    remote: &'a mut dyn Remote,
    discover: Option<Discover>,
}

impl ReusableEnvironment<'_> {
    fn environment(&mut self) -> Environment<'_> {
        Environment { discover: self.discover.clone(), ..Environment::new(&mut self.reader, self.tracker, self.remote) }
    }
}

/// Wraps a reader to show the rotated values, and to remove the marks from Secrets so that no template copies one.
struct RotatingReader<'a> {
    reader: &'a mut dyn Reader,
    /// Maps each Secret that holds a mark to the mark's JSON.
    marks: BTreeMap<ObjectId, Vec<u8>>,
    overlay: Overlay,
}

impl RotatingReader<'_> {
    fn present(&mut self, object: &mut Json) {
        if object["kind"] == "Secret"
            && let Some(encoded) = object.get_mut("data").and_then(|data| data.as_object_mut()?.remove(Mark::KEY))
        {
            let json = BASE64.decode(encoded.as_str().unwrap_or_default().as_bytes()).unwrap_or_default();
            self.marks.insert(id_of(object), json);
        }
        apply(&self.overlay, object);
    }
}

impl Reader for RotatingReader<'_> {
    fn read(&mut self, query: &Query) -> Result<Option<Vec<u8>>, ReadError> {
        let Some(text) = self.reader.read(query)? else { return Ok(None) };
        let has_mark = query.reads_secrets() && text.contains_str(Mark::KEY);
        if !has_mark && !self.overlay.keys().any(|id| id.kind == query.kind) {
            return Ok(Some(text));
        }
        // The engine reports an answer that cannot be parsed.
        let Ok(mut answer) = serde_json::from_slice::<Json>(&text) else { return Ok(Some(text)) };
        match answer.get_mut("items").and_then(Json::as_array_mut) {
            Some(items) => items.iter_mut().for_each(|object| self.present(object)),
            None => self.present(&mut answer),
        }
        Ok(Some(answer.to_string().into_bytes()))
    }
}

fn id_of(object: &Json) -> ObjectId {
    let text = |pointer: &str| object.pointer(pointer).and_then(Json::as_str).unwrap_or_default();
    ObjectId { kind: text("/kind").to_owned(), ..secret_id(text("/metadata/namespace"), text("/metadata/name")) }
}
