//! This module takes over the values of a running install from its live Secrets.

use bstr::ByteSlice;

use super::format::{Remembered, ValueState};
use super::objects::IndexedObjects;
use super::place::{Place, ValuePart, is_pem};
use super::trace::TracedCall;
use crate::engine::functions::Generated;

/// For each call whose value is in a Secret of `output`, returns the value at the same place in `live`.
pub fn adopt(calls: &[TracedCall], output: &IndexedObjects, live: &IndexedObjects) -> Vec<Remembered> {
    let adopt_call = |call: &TracedCall| {
        let read = |part: ValuePart| {
            let mut places = call.places.iter().filter(|place| place.is_in_secret() && place.part == part);
            places.find_map(|place| read_at(place, part.of(&call.used.generated)?, output, live))
        };
        let value = read(ValuePart::Value);
        let key = read(ValuePart::Key);
        if value.is_none() && key.is_none() {
            return None;
        }
        let generated = Generated { key, ..Generated::new(call.used.generated.kind, value.unwrap_or_default()) };
        Some(Remembered {
            call: call.used.id.clone(),
            generated,
            places: call.lasting_places(),
            standing: ValueState::Drawn,
        })
    };
    calls.iter().filter_map(adopt_call).collect()
}

fn read_at(place: &Place, value: &str, output: &IndexedObjects, live: &IndexedObjects) -> Option<String> {
    let text_in = |objects| place.layers_in(objects)?.get(place.encodings?)?.to_str().ok();
    counterpart(value, text_in(output)?, text_in(live)?).filter(|found| !found.is_empty())
}

/// Returns what `theirs` has where `ours` has `value`. The surrounding text must match, in full or on the value's line.
fn counterpart(value: &str, ours: &str, theirs: &str) -> Option<String> {
    if is_pem(value) {
        let our_blocks = pem_blocks(ours);
        let their_blocks = pem_blocks(theirs);
        if our_blocks.len() != their_blocks.len() {
            return None;
        }
        let position = our_blocks.iter().position(|block| block.trim() == value.trim())?;
        let block = their_blocks.get(position)?;
        let is_whole = ours == value;
        return Some(if is_whole { theirs.to_owned() } else { block.clone() });
    }
    let between =
        |text: &str, before: &str, after: &str| Some(text.strip_prefix(before)?.strip_suffix(after)?.to_owned());
    let (before, after) = ours.split_once(value)?;
    between(theirs, before, after).or_else(|| {
        let before = before.rsplit('\n').next().filter(|line| !line.trim().is_empty())?;
        let after = after.lines().next().unwrap_or_default();
        let fitting = |text: &str| Vec::from_iter(text.lines().filter_map(|line| between(line, before, after)));
        let our_values = fitting(ours);
        let their_values = fitting(theirs);
        if our_values.len() != their_values.len() {
            return None;
        }
        their_values.into_iter().nth(our_values.iter().position(|found| found == value)?)
    })
}

/// Returns each PEM block of a text without its indentation.
fn pem_blocks(text: &str) -> Vec<String> {
    let block = |start: usize| {
        let mut block = String::new();
        for line in text[start..].lines().map(str::trim) {
            block.extend([line, "\n"]);
            if line.starts_with("-----END ") {
                break;
            }
        }
        block
    };
    text.match_indices("-----BEGIN ").map(|(start, _)| block(start)).collect()
}

/// Returns the places at which a sync would replace a live value with a newly generated one. Only Secrets with fixed
/// names are read, so a value that is in none of those is listed unless the install is new.
pub fn losses<'a>(
    calls: &'a [TracedCall],
    output: &IndexedObjects,
    live: &IndexedObjects,
    is_running: bool,
) -> Vec<&'a Place> {
    let mut lost: Vec<&Place> = Vec::new();
    for call in calls.iter().filter(|call| !call.lasting_places().is_empty()) {
        let was_read = call.places.iter().any(|place| place.is_in_secret() && place.lasting_name() == place.name);
        for place in call.places.iter().filter(|place| !place.marks_pod_template()) {
            let is_lost = match place.layers_in(live) {
                Some(theirs) => place.layers_in(output) != Some(theirs),
                None => is_running && !was_read,
            };
            if is_lost && !lost.iter().any(|known| known.field == place.field && known.object() == place.object()) {
                lost.push(place);
            }
        }
    }
    lost
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_live_value_is_found_by_the_text_round_it() {
        for (ours, theirs, expected) in [
            ("NEW", "old", Some("old")),
            ("admin:NEW", "admin:old", Some("old")),
            ("admin:NEW", "root:old", None),
            ("a = OTHER\nb = \"NEW\"\n", "# note\na = 1\nb = \"old\"\n", Some("old")),
            ("[a]\nkey=OTHER\n[b]\nkey=NEW", "[a]\nkey=one\n[b]\nkey=two", Some("two")),
            ("[a]\nkey=OTHER\n[b]\nkey=NEW", "[b]\nkey=two", None),
            ("OTHER\nNEW", "one\ntwo", None),
        ] {
            assert_eq!(counterpart("NEW", ours, theirs).as_deref(), expected, "{ours}");
        }
    }
}
