//! A place says where a generated value is in the output. A value belongs to its place, however the templates change.

use std::fmt;

use bstr::ByteSlice;
use data_encoding::HEXLOWER;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::context::{GeneratedWords, Surroundings, indentation, is_blank_or_comment};
use super::objects::{FieldChange, IndexedObject, IndexedObjects, Layers};
use crate::engine::functions::Generated;
use crate::source::ObjectId;

/// A text shorter than this may appear in the output by accident.
pub const DISTINCT_BYTES: usize = 8;
/// A text shorter than this may match by accident even in a field that is known to depend on it.
pub const LIKELY_BYTES: usize = 4;
const PEM_LINE_BYTES: usize = 64;
const KUSTOMIZE_HASH_DIGITS: &[u8] = b"2456789bcdfghkmt";
const POD_TEMPLATES: [&str; 2] = ["spec.template.metadata.", "spec.jobTemplate.spec.template.metadata."];

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Place {
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub group: String,
    pub kind: String,
    pub namespace: String,
    pub name: String,
    pub field: String,
    pub part: ValuePart,
    /// Counts how often base64 is applied to the value. `None` means that the field is derived from it in another way.
    pub encodings: Option<usize>,
    /// If the field holds a whole file, this is a digest of the name of the setting that has the value.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub setting: String,
    /// This is a digest of the lines that head the setting's section.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub section: String,
    #[serde(default, skip_serializing_if = "Surroundings::is_empty")]
    pub context: Surroundings,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum ValuePart {
    Value,
    /// Selects the private key of a key pair.
    Key,
}

impl ValuePart {
    pub fn of(self, generated: &Generated) -> Option<&str> {
        let text = match self {
            Self::Value => &generated.value,
            Self::Key => generated.key.as_ref()?,
        };
        (!text.is_empty()).then_some(text)
    }

    /// Returns the text to search for. PEM is often indented, so one line that is unique to the block represents it.
    pub fn needle(self, generated: &Generated) -> Option<&[u8]> {
        let text = self.of(generated)?;
        let last_full_line = text.lines().rfind(|line| line.len() == PEM_LINE_BYTES);
        Some(if is_pem(text) { last_full_line.unwrap_or(text) } else { text }.as_bytes())
    }
}

pub fn is_pem(text: &str) -> bool {
    text.starts_with("-----BEGIN ")
}

/// Returns every place that holds the value, either as it is or in base64.
pub fn search(objects: &IndexedObjects, generated: &Generated, words: &GeneratedWords) -> Vec<Place> {
    let mut places = Vec::new();
    for part in [ValuePart::Value, ValuePart::Key] {
        let Some(needle) = part.needle(generated).filter(|needle| needle.len() >= DISTINCT_BYTES) else { continue };
        let finder = memchr::memmem::Finder::new(needle);
        let is_pem = part.of(generated).is_some_and(is_pem);
        for object in objects.iter() {
            for (field, layers) in object.fields() {
                let found = layers.iter().enumerate().find_map(|(depth, text)| Some((depth, text, finder.find(text)?)));
                if let Some((depth, text, offset)) = found {
                    let around = around(text, offset, needle, is_pem);
                    places.push(Place::new(object, field, (part, Some(depth)), around, words));
                }
            }
        }
    }
    places
}

/// Returns the text before and after a value whose needle is at this offset.
fn around<'a>(text: &'a [u8], offset: usize, needle: &[u8], is_pem: bool) -> [&'a [u8]; 2] {
    match is_pem {
        true => [&text[..text[..offset].rfind("-----BEGIN ").unwrap_or(offset)], b""],
        false => [&text[..offset], &text[offset + needle.len()..]],
    }
}

impl Place {
    /// `around` is the field's text before and after the value.
    fn new(
        object: &IndexedObject,
        field: &str,
        (part, encodings): (ValuePart, Option<usize>),
        around @ [before, _]: [&[u8]; 2],
        words: &GeneratedWords,
    ) -> Self {
        let ObjectId { group, kind, namespace, name } = object.id.clone();
        let (above, line) = before.rsplit_once_str("\n").unwrap_or((b"", before));
        let setting = digest(setting_name(line));
        let section = digest(&headings(above, line));
        let context = Surroundings::new(object, field, around, words);
        Self { group, kind, namespace, name, field: field.to_owned(), part, encodings, setting, section, context }
    }

    /// Returns the place of a value, given a change that generating the value again has caused. `words` must have the
    /// words that this change has replaced.
    pub fn of_change(change: &FieldChange<'_>, value: &[u8], words: &GeneratedWords) -> Self {
        let &FieldChange { object, field, before, .. } = change;
        let holds = |text: &Vec<u8>| text == value || value.len() >= LIKELY_BYTES && text.contains_str(value);
        if let Some(depth) = before.iter().position(holds) {
            let around = around(&before[depth], before[depth].find(value).unwrap_or(0), value, false);
            return Self::new(object, field, (ValuePart::Value, Some(depth)), around, words);
        }
        let [before, after] = change.texts();
        let common = before.iter().zip(after).take_while(|(one, other)| one == other).count();
        // The first word in which the two texts differ is derived from the value.
        let start = before[..common].iter().rposition(|byte| !byte.is_ascii_alphanumeric()).map_or(0, |end| end + 1);
        Self::new(object, field, (ValuePart::Value, None), [&before[..start], &before[start..]], words)
    }

    pub fn object(&self) -> ObjectId {
        let Self { group, kind, namespace, name, .. } = self.clone();
        ObjectId { group, kind, namespace, name }
    }

    /// Returns the object's name without the content hash that a Kustomize generator has appended.
    pub fn lasting_name(&self) -> &str {
        let is_hash = |text: &str| text.len() == 10 && text.bytes().all(|byte| KUSTOMIZE_HASH_DIGITS.contains(&byte));
        match self.name.rsplit_once('-') {
            Some((name, suffix)) if matches!(&*self.kind, "Secret" | "ConfigMap") && is_hash(suffix) => name,
            _ => &self.name,
        }
    }

    pub fn is_in_secret(&self) -> bool {
        self.group.is_empty() && self.kind == "Secret" && self.field.starts_with("data.")
    }

    pub fn layers_in<'a>(&self, objects: &'a IndexedObjects) -> Option<&'a Layers> {
        objects.get(&self.object())?.fields().get(&self.field)
    }

    /// Returns whether the field exists and, if it is known to contain the value itself, still contains it.
    pub fn holds(&self, objects: &IndexedObjects, generated: &Generated) -> bool {
        let Some(layers) = self.layers_in(objects) else { return false };
        let (Some(depth), Some(needle)) = (self.encodings, self.part.needle(generated)) else { return true };
        layers.get(depth).is_some_and(|text| text.contains_str(needle))
    }

    /// Returns whether the field holds the value in the same entry of a list or a file as before.
    pub fn holds_in_context(&self, objects: &IndexedObjects, generated: &Generated, words: &GeneratedWords) -> bool {
        let context = || {
            let around = self.around_in(objects, generated)?;
            Some(Surroundings::new(objects.get(&self.object())?, &self.field, around, words))
        };
        // Without a probe the words that are derived from generated values are unknown, so they count as further words.
        self.holds(objects, generated)
            && (self.context.is_empty() || context().is_none_or(|now| self.context.is_subset(&now)))
    }

    /// Returns the field's text before and after the value, if the field contains the value itself.
    pub fn around_in<'a>(&self, objects: &'a IndexedObjects, generated: &Generated) -> Option<[&'a [u8]; 2]> {
        let text = self.layers_in(objects)?.get(self.encodings?)?;
        let needle = self.part.needle(generated)?;
        Some(around(text, text.find(needle)?, needle, self.part.of(generated).is_some_and(is_pem)))
    }

    /// Returns whether the field is made from the value in another way than by base64, as with a hash.
    pub fn is_derived(&self) -> bool {
        self.encodings.is_none()
    }

    pub fn marks_pod_template(&self) -> bool {
        POD_TEMPLATES.iter().any(|path| self.field.starts_with(path))
    }
}

/// Formats a place as in `Secret shop/db: data.password`.
impl fmt::Display for Place {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{} {}/{}: {}", self.kind, self.namespace, self.name, self.field)
    }
}

/// Returns whether a value with these places only names Jobs or marks Pod templates. A Job with a new name is a new
/// Job, so its other fields may hold the value too. The same goes for a bare Pod.
pub fn is_per_revision(places: &[Place]) -> bool {
    let names_job = |place: &Place| matches!(&*place.kind, "Job" | "Pod") && place.field == "metadata.name";
    let is_in_named_job = |place: &Place| places.iter().any(|job| names_job(job) && job.object() == place.object());
    !places.is_empty() && places.iter().all(|place| place.marks_pod_template() || is_in_named_job(place))
}

/// Returns the word before the last `:` or `=` of a line.
fn setting_name(line: &[u8]) -> &[u8] {
    let is_in_word = |byte: &u8| byte.is_ascii_alphanumeric() || b"_.-".contains(byte);
    let before_sign = &line[..line.rfind_byteset(":=").unwrap_or(0)];
    before_sign.rsplit(|byte| !is_in_word(byte)).find(|word| !word.is_empty()).unwrap_or_default()
}

/// Returns the headings above a line: each less indented line, as in YAML, and the nearest INI `[section]`.
fn headings(above: &[u8], line: &[u8]) -> Vec<u8> {
    let mut depth = indentation(line);
    let mut headings = Vec::new();
    for line in above.lines().rev().filter(|line| !is_blank_or_comment(line)) {
        let is_section = line.starts_with(b"[");
        if is_section || indentation(line) < depth {
            depth = indentation(line);
            headings.extend(line.trim_ascii());
        }
        if is_section {
            break;
        }
    }
    headings
}

/// Hashes the text around a value, because that text may be as secret as the value, and a state file keeps the places.
fn digest(text: &[u8]) -> String {
    if text.is_empty() { String::new() } else { HEXLOWER.encode(&Sha256::digest(text)[..4]) }
}
