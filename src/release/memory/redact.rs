//! A memory without its secrets, for a state file that may be committed.

use serde_json::Value as Json;

use super::format::Memory;
use crate::engine::functions::Kind;

/// The packed memory with its revision and its clock, or `None` if the bytes are no memory.
///
/// `stand_in` gives the password for a Secret's key, and `redact_object` cleans the copy of a live object. Keys,
/// certificates and hashes are left out, and so are made anew by each render from the file.
pub fn redact(packed: &[u8], stand_in: fn(&str) -> String, redact_object: fn(&mut Json)) -> Option<Vec<u8>> {
    let mut memory = Memory::unpack(packed).ok()?;
    memory.values.retain(|value| value.generated.kind == Kind::Text);
    for value in &mut memory.values {
        let key = value
            .places
            .iter()
            .filter(|place| place.encodings.is_some())
            .find_map(|place| place.field.strip_prefix("data."));
        // A template may go on to read the value as a number, or to make a name of it.
        value.generated.value = key.map_or_else(|| "1".repeat(value.generated.value.len()), stand_in);
    }
    memory.pins.edit(&mut |object| redact_object(object));
    memory.pack().ok()
}
