//! This module decides which remembered value belongs to which call after the templates or their inputs have changed.

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};

use super::context::{self, Words};
use super::format::{Remembered, ValueState};
use super::objects::IndexedObjects;
use super::place::{self, Place, ValuePart};
use super::renewal;
use super::trace::TracedCall;
use crate::engine::functions::{Generated, GeneratedKind};

/// A value that has left the output is kept for as many revisions as Helm keeps by default, so a revert finds it.
const UNUSED_REVISIONS: u32 = 10;

/// Ranks how likely a value is to belong to a call. Each field outweighs those below it.
#[derive(Default, PartialEq, Eq, PartialOrd, Ord)]
struct Evidence {
    /// The call shares a place with the value and has its id, and no other call looks like it. In a loop such an id
    /// holds the entry's name, which says more than the roles or hosts around the value.
    is_same_entry: bool,
    shared_places: usize,
    likeness: [usize; 3],
    /// The call has the value's id, and no other call looks like it.
    has_unique_id: bool,
    /// The call and the value share a place that has the same list positions too.
    has_same_position: bool,
    /// The call and the value share a place that has both of them in the same form.
    has_same_encodings: bool,
    has_same_id: bool,
}

/// Returns the index of each call's value. A shared place decides, and the call's id is only a fallback.
pub fn assign(calls: &[TracedCall], values: &[Remembered], output: &IndexedObjects) -> Vec<Option<usize>> {
    let places = comparable_places(calls, values, output);
    let ids = calls.iter().map(|call| &call.used.id).chain(values.iter().map(|value| &value.call));
    let repeated: HashSet<&str> = ids.filter(|id| id.turn > 0).map(|id| id.address.as_str()).collect();
    let value_places = group_by_key(values.iter().map(|value| &value.places));
    let call_places = group_by_key(places.iter());
    let mut values_by_id: HashMap<_, Vec<usize>> = HashMap::new();
    for (index, value) in values.iter().enumerate() {
        values_by_id.entry(&value.call).or_default().push(index);
    }

    let mut candidates = Vec::new();
    for (call_index, (call, places)) in calls.iter().zip(&places).enumerate() {
        let mut found: HashMap<usize, Evidence> = HashMap::new();
        for place in places {
            let Some(before) = value_places.get(&place_key(place)) else { continue };
            let now = &call_places[&place_key(place)];
            let fitting = || {
                let places = before.places.iter();
                places.filter(|(index, theirs)| fits(place, &call.used.generated, theirs, &values[*index].generated))
            };
            let is_rival = |(index, other): &&(usize, &Place)| {
                fits(place, &call.used.generated, other, &calls[*index].used.generated)
            };
            let is_only_one = fitting().count() == 1 && now.places.iter().filter(is_rival).count() == 1;
            let in_use = before.places.iter().filter(|(index, _)| values[*index].standing.is_drawn());
            let has_same_entries = in_use.count() == now.places.len();
            let name = now.name_of(place);
            for (index, theirs) in fitting() {
                let their_name = before.name_of(theirs);
                let is_other_entry = name.is_disjoint(&theirs.context.entry)
                    && their_name.is_disjoint(&place.context.entry)
                    && !(name.is_empty() || their_name.is_empty());
                if !is_other_entry && (theirs.section == place.section || is_only_one) {
                    let evidence = found.entry(*index).or_default();
                    evidence.shared_places += 1;
                    evidence.likeness = evidence.likeness.max(place.context.likeness(&theirs.context));
                    evidence.has_same_position |= place.field == theirs.field;
                    evidence.has_same_encodings |= place.encodings == theirs.encodings;
                } else if has_same_entries && values[*index].call == call.used.id {
                    // The entry was edited where it stands. This counts only if no other call claims the value.
                    found.entry(*index).or_default();
                }
            }
        }
        // When several calls look alike, any of them may be the new one, so their ids are unreliable.
        let is_unique = !repeated.contains(call.used.id.address.as_str());
        for index in values_by_id.get(&call.used.id).into_iter().flatten() {
            if places.is_empty() || is_unique && !is_in_other_field(&values[*index], call, output) {
                found.entry(*index).or_default();
            }
        }
        for (index, mut evidence) in found {
            evidence.has_same_id = values[index].call == call.used.id;
            evidence.has_unique_id = evidence.has_same_id && is_unique;
            evidence.is_same_entry = evidence.has_unique_id && evidence.shared_places > 0;
            if values[index].generated.kind == call.used.generated.kind {
                candidates.push((Reverse(evidence), call_index, index));
            }
        }
    }

    candidates.sort_unstable();
    let mut assigned = vec![None; calls.len()];
    let mut taken = HashSet::new();
    for (_, call_index, index) in candidates {
        if assigned[call_index].is_none() && taken.insert(index) {
            assigned[call_index] = Some(index);
        }
    }
    assigned
}

/// Returns the lasting places of each call. A derived text hides the words that touch it, so where some places are
/// derived, the others lose those words too. They would otherwise seem alike just for holding their values unchanged.
fn comparable_places(calls: &[TracedCall], values: &[Remembered], output: &IndexedObjects) -> Vec<Vec<Place>> {
    let all = calls.iter().flat_map(|call| &call.places).chain(values.iter().flat_map(|value| &value.places));
    let derived: HashSet<PlaceKey<'_>> = all.filter(|place| place.is_derived()).map(place_key).collect();
    let places_of = |call: &TracedCall| {
        let mut places = call.lasting_places();
        for place in &mut places {
            if derived.contains(&place_key(place))
                && let Some(around) = place.around_in(output, &call.used.generated)
            {
                place.context.entry = &place.context.entry - &context::affixes(around);
            }
        }
        places
    };
    calls.iter().map(places_of).collect()
}

/// Returns whether one value can take over another's place. A transformation such as `lower` leaves some values as
/// they are, so a place may be found with the value itself in one render and with a derived text in the next.
fn fits(place: &Place, value: &Generated, other_place: &Place, other_value: &Generated) -> bool {
    match (place.encodings, other_place.encodings) {
        (Some(depth), Some(other_depth)) => depth == other_depth,
        // A template that transforms a text expects a certain length. The numbers of one call differ in length.
        _ => value.kind == GeneratedKind::Number || value.value.len() == other_value.value.len(),
    }
}

/// Returns whether the value is still in a field that this call does not fill. That happens when the value's own call
/// did not run, for example because a lookup found the value.
fn is_in_other_field(value: &Remembered, call: &TracedCall, output: &IndexedObjects) -> bool {
    let is_filled = |theirs: &Place| {
        call.places.iter().any(|place| place.field == theirs.field && place.object() == theirs.object())
    };
    value.places.iter().any(|place| !is_filled(place) && place.holds(output, &value.generated))
}

/// Identifies a place regardless of its section, its context, its encodings and its position in a list.
type PlaceKey<'a> = ([&'a str; 4], String, bool);

fn place_key(place: &Place) -> PlaceKey<'_> {
    let Place { kind, namespace, field, setting, part, .. } = place;
    let field = context::without_positions(field);
    ([kind.as_str(), namespace, place.lasting_name(), setting], field, *part == ValuePart::Key)
}

/// Holds the places that share one key, each with the index of its call or value.
struct PlaceGroup<'a> {
    places: Vec<(usize, &'a Place)>,
    /// These words occur in the entry of every place in the group.
    common: Words,
}

impl PlaceGroup<'_> {
    /// Returns the words that distinguish this place's entry from the others, such as a user's name.
    fn name_of(&self, place: &Place) -> Words {
        &place.context.entry - &self.common
    }
}

fn group_by_key<'a>(owners: impl Iterator<Item = &'a Vec<Place>>) -> HashMap<PlaceKey<'a>, PlaceGroup<'a>> {
    let mut found: HashMap<_, PlaceGroup<'_>> = HashMap::new();
    for (index, places) in owners.enumerate() {
        for place in places {
            let first = || PlaceGroup { places: Vec::new(), common: place.context.entry.clone() };
            let group = found.entry(place_key(place)).or_insert_with(first);
            group.places.push((index, place));
            group.common.retain(|word| place.context.entry.contains(word));
        }
    }
    found
}

/// Returns the values to store: first those of the calls, and then the earlier values that are worth keeping.
pub fn merge(
    calls: &[TracedCall],
    assigned: &[Option<usize>],
    before: &[Remembered],
    output: &IndexedObjects,
    revision: u32,
) -> Vec<Remembered> {
    let mut values = Vec::new();
    let mut successors = HashMap::new();
    for (call, index) in calls.iter().zip(assigned) {
        let former_places = index.map(|index| &before[index].places[..]).unwrap_or_default();
        let (places, state) = match call.lasting_places() {
            places if !places.is_empty() => (places, ValueState::Drawn),
            _ if !former_places.is_empty() => (former_places.to_vec(), ValueState::Overridden),
            none if place::is_per_revision(&call.places) => (none, ValueState::PerRevision),
            none => (none, ValueState::Drawn),
        };
        values.push(Remembered {
            call: call.used.id.clone(),
            generated: call.used.generated.clone(),
            places,
            standing: state,
        });
        successors.extend(index.map(|index| (index, &call.used.generated)));
    }

    for (index, value) in before.iter().enumerate() {
        let is_certificate = value.generated.kind.is_certificate();
        let is_in_output = |place: &Place| match is_certificate {
            true => place.part == ValuePart::Value && place.holds(output, &value.generated),
            false => place.layers_in(output).is_some(),
        };
        let is_in_output = value.places.iter().any(is_in_output);
        let state = match (successors.get(&index), value.standing) {
            // A chart that keeps a certificate by lookup still uses it, even though its call has made another.
            (Some(successor), _) if is_certificate && is_in_output && successor.value != value.generated.value => {
                ValueState::LookedUp
            }
            (Some(_), _) => continue,
            (None, _) if is_in_output => ValueState::LookedUp,
            (None, _) if value.places.is_empty() && !is_certificate => continue,
            (None, ValueState::UnusedSince(since)) => ValueState::UnusedSince(since),
            (None, _) => ValueState::UnusedSince(revision),
        };
        values.push(Remembered { standing: state, ..value.clone() });
    }
    renewal::keep_authorities(&mut values);
    values.retain(|value| match value.standing {
        ValueState::UnusedSince(since) => revision.saturating_sub(since) < UNUSED_REVISIONS,
        _ => true,
    });
    values
}
