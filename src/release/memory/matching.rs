//! Which remembered value belongs to which call, after the templates or what they read have changed.

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};

use super::context::{self, Words};
use super::format::{Remembered, Standing};
use super::objects::Objects;
use super::place::{self, Part, Place};
use super::renewal;
use super::trace::Traced;

/// A value that has left the output is kept for as many revisions as Helm keeps by default, so a revert finds it.
const UNUSED_REVISIONS: u32 = 10;

/// Why a value may be a call's. Each field outweighs those below it.
#[derive(Default, PartialEq, Eq, PartialOrd, Ord)]
struct Evidence {
    shared_places: usize,
    likeness: [usize; 3],
    /// The call has the value's id, and no other call looks like it.
    has_unique_id: bool,
    /// Their places are the same even by the positions of list items.
    has_same_position: bool,
    has_same_id: bool,
}

/// For each call, the index of its value. A shared place decides, and only where there is none, the call's own id.
pub fn assign(calls: &[Traced], values: &[Remembered], output: &Objects) -> Vec<Option<usize>> {
    let places: Vec<Vec<Place>> = calls.iter().map(Traced::lasting_places).collect();
    let ids = calls.iter().map(|call| &call.used.id).chain(values.iter().map(|value| &value.call));
    let repeated: HashSet<&str> = ids.filter(|id| id.turn > 0).map(|id| id.address.as_str()).collect();
    let value_places = by_setting(values.iter().map(|value| &value.places));
    let call_places = by_setting(places.iter());
    let mut values_by_id: HashMap<_, Vec<usize>> = HashMap::new();
    for (index, value) in values.iter().enumerate() {
        values_by_id.entry(&value.call).or_default().push(index);
    }

    let mut candidates = Vec::new();
    for (call_index, (call, places)) in calls.iter().zip(&places).enumerate() {
        let mut found: HashMap<usize, Evidence> = HashMap::new();
        for place in places {
            let Some(before) = value_places.get(&setting(place)) else { continue };
            let now = &call_places[&setting(place)];
            let is_only_one = before.places.len() == 1 && now.places.len() == 1;
            let name = now.name_of(place);
            for (index, theirs) in &before.places {
                // What a template goes on to work with must have the form that it expects.
                let has_form = place.encodings.is_some()
                    || values[*index].generated.value.len() == call.used.generated.value.len();
                let their_name = before.name_of(theirs);
                let is_other_entry = name.is_disjoint(&theirs.context.entry)
                    && their_name.is_disjoint(&place.context.entry)
                    && !(name.is_empty() || their_name.is_empty());
                if has_form && !is_other_entry && (theirs.section == place.section || is_only_one) {
                    let evidence = found.entry(*index).or_default();
                    evidence.shared_places += 1;
                    evidence.likeness = evidence.likeness.max(place.context.likeness(&theirs.context));
                    evidence.has_same_position |= place.field == theirs.field;
                }
            }
        }
        // Of several calls that look alike, any may be the one that was added.
        let is_unique = !repeated.contains(call.used.id.address.as_str());
        for index in values_by_id.get(&call.used.id).into_iter().flatten() {
            if places.is_empty() || is_unique && !stands_elsewhere(&values[*index], call, output) {
                found.entry(*index).or_default();
            }
        }
        for (index, mut evidence) in found {
            evidence.has_same_id = values[index].call == call.used.id;
            evidence.has_unique_id = evidence.has_same_id && is_unique;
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

/// Whether the value is still in a field that this call does not fill. Its own call may not have run, as under a guard.
fn stands_elsewhere(value: &Remembered, call: &Traced, output: &Objects) -> bool {
    let is_filled = |theirs: &Place| {
        call.places.iter().any(|place| place.field == theirs.field && place.object() == theirs.object())
    };
    value.places.iter().any(|place| !is_filled(place) && place.holds(output, &value.generated))
}

/// All of a place but its section, its context and its position in a list.
type Setting<'a> = ([&'a str; 4], String, bool, Option<usize>);

fn setting(place: &Place) -> Setting<'_> {
    let Place { kind, namespace, field, setting, part, encodings, .. } = place;
    let field = context::without_positions(field);
    ([kind.as_str(), namespace, place.lasting_name(), setting], field, *part == Part::Key, *encodings)
}

/// The places of one setting, each with the index of its call or value.
struct Rivals<'a> {
    places: Vec<(usize, &'a Place)>,
    /// The words that all their entries have.
    common: Words,
}

impl Rivals<'_> {
    /// The words that set this place's entry apart, such as a user's name.
    fn name_of(&self, place: &Place) -> Words {
        &place.context.entry - &self.common
    }
}

fn by_setting<'a>(owners: impl Iterator<Item = &'a Vec<Place>>) -> HashMap<Setting<'a>, Rivals<'a>> {
    let mut found: HashMap<_, Rivals<'_>> = HashMap::new();
    for (index, places) in owners.enumerate() {
        for place in places {
            let first = || Rivals { places: Vec::new(), common: place.context.entry.clone() };
            let rivals = found.entry(setting(place)).or_insert_with(first);
            rivals.places.push((index, place));
            rivals.common.retain(|word| place.context.entry.contains(word));
        }
    }
    found
}

/// The values to store: those of the calls, and then those of before that are worth keeping.
pub fn merge(
    calls: &[Traced],
    assigned: &[Option<usize>],
    before: &[Remembered],
    output: &Objects,
    revision: u32,
) -> Vec<Remembered> {
    let mut values = Vec::new();
    let mut heirs = HashMap::new();
    for (call, index) in calls.iter().zip(assigned) {
        let former_places = index.map(|index| &before[index].places[..]).unwrap_or_default();
        let (places, standing) = match call.lasting_places() {
            places if !places.is_empty() => (places, Standing::Drawn),
            _ if !former_places.is_empty() => (former_places.to_vec(), Standing::Overridden),
            none if place::is_per_revision(&call.places) => (none, Standing::PerRevision),
            none => (none, Standing::Drawn),
        };
        values.push(Remembered {
            call: call.used.id.clone(),
            generated: call.used.generated.clone(),
            places,
            standing,
        });
        heirs.extend(index.map(|index| (index, &call.used.generated)));
    }

    for (index, value) in before.iter().enumerate() {
        let is_certificate = value.generated.kind.is_certificate();
        let is_in_output = |place: &Place| match is_certificate {
            true => place.part == Part::Value && place.holds(output, &value.generated),
            false => place.layers_in(output).is_some(),
        };
        let is_in_output = value.places.iter().any(is_in_output);
        let standing = match (heirs.get(&index), value.standing) {
            // A chart that keeps a certificate by lookup goes on with it, though its call has made another.
            (Some(heir), _) if is_certificate && is_in_output && heir.value != value.generated.value => {
                Standing::LookedUp
            }
            (Some(_), _) => continue,
            (None, _) if is_in_output => Standing::LookedUp,
            (None, _) if value.places.is_empty() && !is_certificate => continue,
            (None, Standing::UnusedSince(since)) => Standing::UnusedSince(since),
            (None, _) => Standing::UnusedSince(revision),
        };
        values.push(Remembered { standing, ..value.clone() });
    }
    renewal::keep_authorities(&mut values);
    values.retain(|value| !matches!(value.standing, Standing::UnusedSince(since) if revision.saturating_sub(since) >= UNUSED_REVISIONS));
    values
}
