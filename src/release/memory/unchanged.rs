//! This module decides whether a pass has left every value where the memory has it, so that the memory can stay.

use std::collections::HashMap;

use super::context::GeneratedWords;
use super::format::{Memory, Remembered, ValueState};
use super::passes::Pass;
use super::place::Place;
use super::trace::TracedCall;

/// Returns whether the pass used the same values, in the same places, as the pass that produced the memory.
pub fn is_as_remembered(pass: &Pass, memory: &Memory) -> bool {
    let words = GeneratedWords::of(pass.used.iter().map(|used| &used.generated));
    let is_in_place = |value: &Remembered| {
        value.standing == ValueState::Overridden
            || value.places.iter().all(|place| place.holds_in_context(&pass.output, &value.generated, &words))
    };
    let used = pass.used.iter().map(|used| (&used.id, &used.generated));
    pass.source == memory.source
        && drawn(memory).map(|value| (&value.call, &value.generated)).eq(used)
        && drawn(memory).all(is_in_place)
}

/// Returns whether values may have moved where only a probe can see it. A loop over numbers makes the same calls when a
/// looked-up list is reordered, and no search finds a value that the template has hashed or cut.
pub fn may_hide_moves<'a>(pass: &Pass, memory: &'a Memory) -> bool {
    let mut first_turns = HashMap::new();
    let is_hidden = |value: &'a Remembered| {
        // The pieces of one password share their places, so they cannot trade them.
        let first = *first_turns.entry(&value.call.address).or_insert(value);
        value.places != first.places && value.places.iter().any(Place::is_derived)
    };
    !pass.report.lookups.is_empty() && drawn(memory).any(is_hidden)
}

/// Returns whether the calls of a pass that `is_as_remembered` fill only the entries that their values had. A value that
/// had no place has no entry to follow.
pub fn confirms(calls: &[TracedCall], memory: &Memory) -> bool {
    calls.iter().zip(drawn(memory)).all(|(call, value)| {
        let is_known = |now: &Place| {
            let mut in_field = value.places.iter().filter(|it| it.field == now.field && it.object() == now.object());
            in_field.any(|before| {
                before.setting == now.setting && before.section == now.section && before.context.is_subset(&now.context)
            })
        };
        value.places.is_empty() || call.lasting_places().iter().all(is_known)
    })
}

fn drawn(memory: &Memory) -> impl Iterator<Item = &Remembered> {
    memory.values.iter().filter(|value| value.standing.is_drawn())
}
