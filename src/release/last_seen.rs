//! Bridging the absence of an own object.
//!
//! A sync deletes a hook before it makes it again, and people delete Secrets by accident. A render in that gap would
//! draw a new password, and its output would replace the only other copy, which is in Argo CD's cache. So a lookup
//! that misses such an object gets it as the previous render saw it.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::hooks::Treatment;
use super::unstable::Rehearsed;
use super::{ApplicationStatus, Tracker};
use crate::engine::functions::Entropy;
use crate::engine::functions::lookup::{self, ObjectId, Owner};
use crate::engine::value::json::{self, Style};
use crate::engine::value::{List, Map, Numbers, Value};
use crate::engine::yaml::Head;
use crate::engine::{Query, ReadError, Reader};
use crate::source::{Inputs, heads_in};

/// The own objects that a render looked up and its output holds. It has the values of Secrets, so it is never stored.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct LastSeen {
    application_uid: String,
    objects: Vec<SeenObject>,
    /// The UIDs of the own CRDs that any render has found. Argo CD forgets a CRD as soon as the manifests lack it.
    definitions: BTreeSet<String>,
    /// The request and the entropy of that render, if a sync had yet to create objects that it looked up.
    unsynced: Option<(serde_json::Value, Entropy)>,
    pub(super) rehearsed: Option<Rehearsed>,
}

#[derive(Clone, Serialize, Deserialize)]
struct SeenObject {
    query: Query,
    id: ObjectId,
    json: String,
}

/// How a render's lookups bear on the objects of its own output, which decides when it is safe to refresh.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct OwnReads {
    /// The lookups that found an own object which the output holds, and which a sync would bring back.
    pub objects: BTreeSet<Query>,
    /// Whether a sync will create or replace an object that was looked up. Until it ends, a render sees half its work.
    pub awaits_sync: bool,
}

impl LastSeen {
    pub(super) fn forget(&mut self, ids: &BTreeSet<ObjectId>) {
        self.objects.retain(|seen| !ids.contains(&seen.id));
    }

    pub(super) fn await_sync(&mut self, inputs: &Inputs, entropy: &Entropy, status: &ApplicationStatus) {
        self.application_uid.clone_from(&status.uid);
        self.unsynced = Some((inputs.request.clone(), entropy.clone()));
    }

    /// The entropy of the output that an unfinished sync applies. Argo CD renders in mid-sync when a CRD appears, and
    /// what it applies from then on must fit what it has applied so far.
    pub(super) fn entropy_of_unfinished_sync(&self, inputs: &Inputs, tracker: &dyn Tracker) -> Option<Entropy> {
        let (_, entropy) = self.unsynced.as_ref().filter(|(request, _)| *request == inputs.request)?;
        let status = tracker.status();
        // A failed sync may stay for months, and a memory needs the true time to renew its certificates.
        let is_unfinished = if inputs.parameters.remember { status.is_syncing } else { status.is_half_synced() };
        (is_unfinished && self.applies_to(status)).then(|| entropy.clone())
    }

    /// A hard refresh between syncs is how a person asks for a deleted object to be made anew.
    fn applies_to(&self, status: &ApplicationStatus) -> bool {
        self.application_uid == status.uid && (status.is_syncing || !status.is_hard_refresh)
    }
}

/// A tracker that also owns the CRDs which earlier renders owned.
pub(super) struct Recalling<'a> {
    pub tracker: &'a dyn Tracker,
    pub last_seen: &'a LastSeen,
    pub draws_as_unfinished_sync: bool,
}

impl Recalling<'_> {
    fn definitions(&self) -> impl Iterator<Item = &String> {
        let LastSeen { definitions, application_uid, .. } = self.last_seen;
        // The status may cost a request, so it is not asked for without need.
        let is_same_application = !definitions.is_empty() && *application_uid == self.status().uid;
        is_same_application.then_some(definitions).into_iter().flatten()
    }
}

impl Owner for Recalling<'_> {
    fn owns(&self, object: &Map) -> bool {
        self.tracker.owns(object)
            || definition_uid(object).is_some_and(|uid| self.definitions().any(|known| *known == uid))
    }
}

impl Tracker for Recalling<'_> {
    fn status(&self) -> &ApplicationStatus {
        self.tracker.status()
    }

    fn draws_as_unfinished_sync(&self) -> bool {
        self.draws_as_unfinished_sync
    }
}

/// A reader that puts absent own objects back into its answers, and notes those that it finds.
pub(super) struct Restoring<'a> {
    reader: &'a mut dyn Reader,
    tracker: &'a Recalling<'a>,
    /// Each query that was answered, with the own objects in its answer as JSON.
    own: BTreeMap<Query, BTreeMap<ObjectId, String>>,
    restored: BTreeSet<ObjectId>,
    /// The UIDs of the own CRDs in the answers.
    definitions: BTreeSet<String>,
}

/// What a [`Restoring`] has learnt, in the light of the output.
pub(super) struct Review {
    pub last_seen: LastSeen,
    pub own_reads: OwnReads,
    /// The objects that were put into answers although the output lacks them, so that no sync will bring them back.
    pub wrongly_restored: BTreeSet<ObjectId>,
    /// A hook of the output that outlasts its sync, and that a lookup has missed.
    pub missing_hook: Option<ObjectId>,
}

impl<'a> Restoring<'a> {
    pub fn new(reader: &'a mut dyn Reader, tracker: &'a Recalling<'a>) -> Self {
        Self { reader, tracker, own: BTreeMap::new(), restored: BTreeSet::new(), definitions: BTreeSet::new() }
    }

    /// `destination` is the namespace of the objects in `output` that name none.
    pub fn review(self, output: &[u8], destination: &str) -> Review {
        let given = self.looked_for(output, destination);
        let mut last_seen = LastSeen { definitions: self.definitions, ..LastSeen::default() };
        last_seen.definitions.extend(self.tracker.definitions().cloned());
        let mut own_reads = OwnReads::default();
        let mut wrongly_restored = self.restored;
        let mut missing_hook = None;
        for (query, mut own) in self.own {
            for (readings, treatment) in given.iter().filter(|([id, _], _)| may_select(&query, id)) {
                let found = readings.iter().find_map(|id| own.remove_entry(id));
                let is_in_reach = query.namespace.is_empty() || query.namespace == readings[0].namespace;
                own_reads.awaits_sync |= if found.is_some() { treatment.is_hook() } else { is_in_reach };
                if found.is_none() && is_in_reach && *treatment == Treatment::Hook {
                    missing_hook = Some(readings[0].clone());
                }
                let Some((id, json)) = found else { continue };
                // No sync brings these back. A Job or Pod is remembered all the same, or its guard would run it again.
                let runs_once = matches!(id.kind.as_str(), "Job" | "Pod");
                if *treatment == Treatment::TemporaryHook || *treatment == Treatment::Skipped && !runs_once {
                    continue;
                }
                // An object that may go by itself must not hold up refreshes while it is gone.
                if !runs_once {
                    own_reads.objects.insert(query.clone());
                }
                wrongly_restored.remove(&id);
                last_seen.objects.push(SeenObject { query: query.clone(), id, json });
            }
        }
        if !last_seen.objects.is_empty() || !last_seen.definitions.is_empty() {
            last_seen.application_uid.clone_from(&self.tracker.status().uid);
        }
        Review { last_seen, own_reads, wrongly_restored, missing_hook }
    }

    /// The objects of the output that a lookup may have asked for. Other documents are not parsed.
    fn looked_for(&self, output: &[u8], destination: &str) -> Vec<([ObjectId; 2], Treatment)> {
        if self.own.is_empty() {
            return Vec::new();
        }
        let may_hold =
            |text: &str| self.own.keys().any(|query| text.contains(&query.kind) && text.contains(&query.name));
        let heads = heads_in(output, may_hold).into_iter();
        let treatment = |head: &Head| Treatment::of(|key| head.annotation(key).map(str::to_owned));
        heads.map(|head| (ObjectId::of_head(&head).readings(destination), treatment(&head))).collect()
    }

    /// The objects that this query found last time, and that no longer exist.
    fn vanished(&mut self, query: &Query, found: &[Map]) -> Result<Vec<Map>, ReadError> {
        let last_seen = self.tracker.last_seen;
        let found: BTreeSet<_> = found.iter().map(ObjectId::of).collect();
        let mut vanished = Vec::new();
        for SeenObject { id, json, .. } in last_seen.objects.iter().filter(|seen| seen.query == *query) {
            if found.contains(id) || !last_seen.applies_to(self.tracker.status()) {
                continue;
            }
            // An object also leaves a selection when its labels change.
            let by_name = Query::new(&query.api_version, &id.kind, &id.namespace, &id.name);
            if query.selector.is_empty() || self.reader.read(&by_name)?.is_none() {
                vanished.extend(parse(json.as_bytes()));
                self.restored.insert(id.clone());
            }
        }
        Ok(vanished)
    }
}

impl Reader for Restoring<'_> {
    fn read(&mut self, query: &Query) -> Result<Option<Vec<u8>>, ReadError> {
        let text = self.reader.read(query)?;
        let answer = text.as_deref().and_then(parse);
        if text.is_some() && answer.is_none() {
            // The engine reports an answer that cannot be parsed.
            return Ok(text);
        }
        let mut objects = answer.as_ref().map(|answer| lookup::objects(query, answer)).unwrap_or_default();
        let vanished = self.vanished(query, &objects)?;
        objects.extend(vanished.iter().cloned());
        let own: Vec<_> = objects.iter().filter(|object| self.tracker.owns(object)).collect();
        self.definitions.extend(own.iter().copied().filter_map(definition_uid));
        let own = own.into_iter().filter_map(|object| Some((ObjectId::of(object), write(object)?)));
        self.own.insert(query.clone(), own.collect());
        if vanished.is_empty() {
            return Ok(text);
        }
        let answer = if query.name.is_empty() {
            // The API server lists objects in this order.
            objects.sort_by_cached_key(|object| {
                let ObjectId { namespace, name, .. } = ObjectId::of(object);
                format!("{namespace}/{name}")
            });
            let list = answer.unwrap_or_default();
            list.insert("items", objects.into_iter().map(Value::from).collect::<List>());
            list
        } else {
            objects.swap_remove(0)
        };
        Ok(write(&answer).map(String::into_bytes))
    }
}

/// Whether the query would find this object of the output, labels aside.
fn may_select(query: &Query, id: &ObjectId) -> bool {
    query.group_and_version().0 == id.group && query.kind == id.kind && (query.name.is_empty() || query.name == id.name)
}

fn definition_uid(object: &Map) -> Option<String> {
    if !ObjectId::of(object).is_definition() {
        return None;
    }
    Some(Value::from(object.clone()).at(&["metadata", "uid"])?.as_str()?.to_owned())
}

fn parse(text: &[u8]) -> Option<Map> {
    json::read(text, Numbers::Whole).ok()?.as_map().cloned()
}

fn write(object: &Map) -> Option<String> {
    String::from_utf8(json::write(&object.clone().into(), Style::Raw).ok()?).ok()
}
