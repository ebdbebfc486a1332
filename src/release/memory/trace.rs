//! This module finds the places of the values that a pass has used.
//!
//! Most values are found by searching the output. A value that is too short for that, or that a template has hashed,
//! cut or re-encoded, is generated again in an extra pass (a probe), which shows the fields that depend on it.

use std::collections::{BTreeMap, HashSet};

use super::context::{self, GeneratedWords};
use super::objects::{FieldChange, IndexedObjects};
use super::place::{self, DISTINCT_BYTES, LIKELY_BYTES, Place};
use crate::engine::functions::{CallId, Generated, GeneratedKind, UsedCall};

/// Values that would need more probes than this get no places, and are identified only by their calls.
const MAX_PROBES: usize = 48;

pub type ValuesByCall = BTreeMap<CallId, Generated>;

/// Renders with these values and new ones for the other calls. `None` means that the render failed.
pub type Probe<'a> = &'a mut dyn FnMut(ValuesByCall) -> Option<IndexedObjects>;

pub struct TracedCall {
    pub used: UsedCall,
    pub places: Vec<Place>,
}

/// Finds the places of each used value. `looked_up` has the source's own objects as the templates saw them. A value
/// that is in one of those may have reached the output through the lookup rather than from its call.
pub fn trace(
    used: &[UsedCall],
    output: &IndexedObjects,
    looked_up: &IndexedObjects,
    probe: Probe<'_>,
) -> Vec<TracedCall> {
    let mut words = GeneratedWords::of(used.iter().map(|used| &used.generated));
    let mut traced = search(used, output, &words);
    // Contexts decide between the values of one field, so they must not have words that would follow a misplaced value.
    if may_share_a_field(&traced)
        && let Some(probed) = probe(ValuesByCall::new())
    {
        words.add_derived(&output.changes(&probed));
        traced = search(used, output, &words);
    }

    let mut unsure: BTreeMap<[u8; 32], Vec<usize>> = BTreeMap::new();
    for (index, TracedCall { used, places }) in traced.iter_mut().enumerate() {
        if may_be_transformed(&used.generated)
            && (places.is_empty()
                || place::is_per_revision(places)
                || !place::search(looked_up, &used.generated, &words).is_empty())
        {
            places.clear();
            unsure.entry(used.position).or_default().push(index);
        }
    }
    let mut groups: Vec<Vec<usize>> = unsure.into_values().collect();
    groups.sort();
    let changed_lines = vec![0; traced.len()];
    let mut place_search =
        PlaceSearch { traced: &mut traced, changed_lines, output, words, probe, probes_left: MAX_PROBES };
    place_search.bisect(&groups);
    groups.iter().for_each(|group| place_search.separate(group));
    traced
}

fn search(used: &[UsedCall], output: &IndexedObjects, words: &GeneratedWords) -> Vec<TracedCall> {
    let with_places =
        |used: &UsedCall| TracedCall { used: used.clone(), places: place::search(output, &used.generated, words) };
    used.iter().map(with_places).collect()
}

/// Returns whether two values may be in one file, or in the same field of two items of a list. A value that the search
/// has not found may be beside any that it has.
fn may_share_a_field(calls: &[TracedCall]) -> bool {
    let has_unfound = calls.iter().any(|call| call.places.is_empty() && may_be_transformed(&call.used.generated));
    let mut seen = HashSet::new();
    let mut places = calls.iter().flat_map(|call| &call.places);
    places.any(|place| has_unfound || !seen.insert((place.object(), context::without_positions(&place.field))))
}

fn may_be_transformed(generated: &Generated) -> bool {
    matches!(generated.kind, GeneratedKind::Text | GeneratedKind::Number | GeneratedKind::Shuffle)
}

struct PlaceSearch<'a, 'probe> {
    traced: &'a mut [TracedCall],
    /// For each call, this counts the lines of the output that changed in the probe that found its places.
    changed_lines: Vec<usize>,
    output: &'a IndexedObjects,
    words: GeneratedWords,
    probe: Probe<'probe>,
    probes_left: usize,
}

impl PlaceSearch<'_, '_> {
    /// Finds places by bisection. The calls of one loop, such as a password's digits, form a group and change together.
    fn bisect(&mut self, groups: &[Vec<usize>]) {
        if groups.is_empty() || self.probes_left == 0 {
            return;
        }
        self.probes_left -= 1;
        let members = groups.concat();
        let mut offered = used_by_call(self.traced.iter().map(|traced| &traced.used));
        for index in &members {
            offered.remove(&self.traced[*index].used.id);
        }
        if let Some(probed) = (self.probe)(offered) {
            let changes = self.output.changes(&probed);
            self.words.add_derived(&changes);
            let places_of = |value: &str| {
                Vec::from_iter(changes.iter().map(|it| Place::of_change(it, value.as_bytes(), &self.words)))
            };
            // A short value may lead to the same text again, and would then seem to affect no other field.
            let all_differ = members.iter().all(|index| self.traced[*index].used.generated.value.len() >= LIKELY_BYTES);
            if groups.len() == 1 || changes.is_empty() || all_differ && place::is_per_revision(&places_of("")) {
                let changed_lines = changes.iter().map(FieldChange::changed_lines).sum();
                for index in members {
                    self.changed_lines[index] = changed_lines;
                    self.traced[index].places = places_of(&self.traced[index].used.generated.value);
                }
                return;
            }
        }
        if groups.len() > 1 {
            let (first, second) = groups.split_at(groups.len() / 2);
            self.bisect(first);
            self.bisect(second);
        }
    }

    /// Gives each call of a loop its own places, unless the values seem to be the pieces of one password: they are
    /// short, and they fill fewer lines than there are calls.
    fn separate(&mut self, group: &[usize]) {
        let is_whole = |index: &usize| {
            let call = &self.traced[*index];
            !call.lasting_places().is_empty()
                && (self.changed_lines[*index] >= group.len() || call.used.generated.value.len() >= DISTINCT_BYTES)
        };
        if (2..=self.probes_left).contains(&group.len()) && group.iter().all(is_whole) {
            group.iter().for_each(|index| self.bisect(&[vec![*index]]));
        }
    }
}

pub fn used_by_call<'a>(used: impl IntoIterator<Item = &'a UsedCall>) -> ValuesByCall {
    used.into_iter().map(|used| (used.id.clone(), used.generated.clone())).collect()
}

impl TracedCall {
    /// Returns the places that identify this value. Pod templates are left out, as any value may feed a checksum there.
    pub fn lasting_places(&self) -> Vec<Place> {
        if place::is_per_revision(&self.places) {
            return Vec::new();
        }
        self.places.iter().filter(|place| !place.marks_pod_template()).cloned().collect()
    }
}
