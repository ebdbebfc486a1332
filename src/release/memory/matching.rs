//! Which remembered value belongs to which call, after the templates or what they read have changed.

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};

use super::format::{Remembered, Standing};
use super::objects::Objects;
use super::place::{self, Part, Place};
use super::renewal;
use super::trace::Traced;

/// A value that has left the output is kept for as many revisions as Helm keeps by default, so a revert finds it.
const UNUSED_REVISIONS: u32 = 10;

/// For each call, the index of its value. A shared place decides, and only where there is none, the call's own id.
pub fn assign(calls: &[Traced], values: &[Remembered]) -> Vec<Option<usize>> {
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
        let mut scores: HashMap<usize, usize> = HashMap::new();
        for place in places {
            let rivals = value_places.get(&setting(place)).map_or(&[][..], Vec::as_slice);
            let is_only_one = rivals.len() == 1 && call_places[&setting(place)].len() == 1;
            for (index, theirs) in rivals {
                // What a template goes on to work with must have the form that it expects.
                let has_form = place.encodings.is_some()
                    || values[*index].generated.value.len() == call.used.generated.value.len();
                if has_form && (theirs.section == place.section || is_only_one) {
                    *scores.entry(*index).or_default() += 1;
                }
            }
        }
        // Of several calls that look alike, any may be the one that was added.
        if places.is_empty() || !repeated.contains(call.used.id.address.as_str()) {
            for index in values_by_id.get(&call.used.id).into_iter().flatten() {
                scores.entry(*index).or_default();
            }
        }
        for (index, score) in scores {
            if values[index].generated.kind == call.used.generated.kind {
                candidates.push((Reverse(score), values[index].call != call.used.id, call_index, index));
            }
        }
    }

    candidates.sort_unstable();
    let mut assigned = vec![None; calls.len()];
    let mut taken = HashSet::new();
    for (_, _, call_index, index) in candidates {
        if assigned[call_index].is_none() && taken.insert(index) {
            assigned[call_index] = Some(index);
        }
    }
    assigned
}

/// All of a place but its section.
type Setting<'a> = ([&'a str; 5], bool, Option<usize>);

fn setting(place: &Place) -> Setting<'_> {
    let Place { kind, namespace, field, setting, part, encodings, .. } = place;
    ([kind.as_str(), namespace, place.lasting_name(), field, setting], *part == Part::Key, *encodings)
}

fn by_setting<'a>(owners: impl Iterator<Item = &'a Vec<Place>>) -> HashMap<Setting<'a>, Vec<(usize, &'a Place)>> {
    let mut found: HashMap<_, Vec<_>> = HashMap::new();
    for (index, places) in owners.enumerate() {
        for place in places {
            found.entry(setting(place)).or_default().push((index, place));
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
