//! This module removes the secrets from a memory, so that a state file that contains it can be committed.

use serde_json::Value as Json;

use super::format::Memory;
use crate::engine::functions::GeneratedKind;

/// Returns the redacted memory with its revision and clock intact, or `None` if the bytes are not a memory.
///
/// `stand_in` returns the placeholder password for a Secret's key, and `redact_object` cleans the copy of a live
/// object. Keys, certificates and hashes are left out, so each render from the state file generates them again.
pub fn redact(packed: &[u8], stand_in: fn(&str) -> String, redact_object: fn(&mut Json)) -> Option<Vec<u8>> {
    let mut memory = Memory::unpack(packed).ok()?;
    memory.values.retain(|value| value.generated.kind == GeneratedKind::Text);
    for value in &mut memory.values {
        let key = value
            .places
            .iter()
            .filter(|place| place.encodings.is_some())
            .find_map(|place| place.field.strip_prefix("data."));
        // The placeholder is all digits, because a template may parse the value as a number or use it in a name.
        value.generated.value = key.map_or_else(|| "1".repeat(value.generated.value.len()), stand_in);
    }
    memory.pins.edit(&mut |object| redact_object(object));
    memory.pack().ok()
}
