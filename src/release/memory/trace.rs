//! Finding the places of the values that a pass has used.
//!
//! Most values are simply found in the output. One that is too short for that, or that a template has hashed, cut or
//! recoded, is drawn anew in a further pass, which shows what it changes.

use std::collections::BTreeMap;

use super::context::GeneratedWords;
use super::objects::Objects;
use super::place::{self, LIKELY_BYTES, Place};
use crate::engine::functions::{CallId, Generated, Kind, Used};

/// Values that would take more passes than this have no places, and are known by their calls alone.
const MAX_PROBES: usize = 48;

pub type Offers = BTreeMap<CallId, Generated>;

/// Renders with these values and new ones for the other calls. `None` means that the render failed.
pub type Probe<'a> = &'a mut dyn FnMut(Offers) -> Option<Objects>;

pub struct Traced {
    pub used: Used,
    pub places: Vec<Place>,
}

/// `looked_up` has the source's own objects as the templates saw them. A value that is in one may have come to the
/// output from there, and not from its call.
pub fn trace(used: &[Used], output: &Objects, looked_up: &Objects, probe: Probe<'_>) -> Vec<Traced> {
    let words = GeneratedWords::of(used.iter().map(|used| &used.generated));
    let mut traced = Vec::new();
    let mut unsure: BTreeMap<[u8; 32], Vec<usize>> = BTreeMap::new();
    for (index, used) in used.iter().enumerate() {
        let mut places = place::search(output, &used.generated, &words);
        if matches!(used.generated.kind, Kind::Text | Kind::Number | Kind::Shuffle)
            && (places.is_empty()
                || place::is_per_revision(&places)
                || !place::search(looked_up, &used.generated, &words).is_empty())
        {
            places.clear();
            unsure.entry(used.position).or_default().push(index);
        }
        traced.push(Traced { used: used.clone(), places });
    }
    let mut groups: Vec<Vec<usize>> = unsure.into_values().collect();
    groups.sort();
    Search { traced: &mut traced, output, words: &words, probe, probes_left: MAX_PROBES }.bisect(&groups);
    traced
}

struct Search<'a, 'probe> {
    traced: &'a mut [Traced],
    output: &'a Objects,
    words: &'a GeneratedWords,
    probe: Probe<'probe>,
    probes_left: usize,
}

impl Search<'_, '_> {
    /// Each group is the turns of one loop, such as the digits of one password, which are drawn anew together.
    fn bisect(&mut self, groups: &[Vec<usize>]) {
        if groups.is_empty() || self.probes_left == 0 {
            return;
        }
        self.probes_left -= 1;
        let members = groups.concat();
        let mut offers = offers_of(self.traced.iter().map(|traced| &traced.used));
        for index in &members {
            offers.remove(&self.traced[*index].used.id);
        }
        if let Some(probed) = (self.probe)(offers) {
            let changes = self.output.changes(&probed);
            let places_of = |value: &str| {
                Vec::from_iter(changes.iter().map(|it| Place::of_change(it, value.as_bytes(), self.words)))
            };
            // A short value may have been drawn the same again, and would then pass for one that changes nothing else.
            let all_differ = members.iter().all(|index| self.traced[*index].used.generated.value.len() >= LIKELY_BYTES);
            if groups.len() == 1 || changes.is_empty() || all_differ && place::is_per_revision(&places_of("")) {
                for index in members {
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
}

pub fn offers_of<'a>(used: impl IntoIterator<Item = &'a Used>) -> Offers {
    used.into_iter().map(|used| (used.id.clone(), used.generated.clone())).collect()
}

impl Traced {
    /// The places that make it this value and no other. Any value may end in a Pod template's checksum.
    pub fn lasting_places(&self) -> Vec<Place> {
        if place::is_per_revision(&self.places) {
            return Vec::new();
        }
        self.places.iter().filter(|place| !place.marks_pod_template()).cloned().collect()
    }
}
