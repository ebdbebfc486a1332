//! This module lets lookups find an own object while it is temporarily absent.
//!
//! A sync deletes a hook before recreating it, and people delete Secrets by accident. A render in that interval would
//! generate a new password, and its output would replace the only other copy, which is in Argo CD's cache. So a lookup
//! that misses an own object gets the object as the previous render saw it.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::hooks::Treatment;
use super::unstable::CachedStability;
use super::{ApplicationStatus, Tracker};
use crate::engine::functions::Entropy;
use crate::engine::functions::lookup::{self, ObjectId, Ownership};
use crate::engine::value::json::{self, Style};
use crate::engine::value::{List, Map, Numbers, Value};
use crate::engine::yaml::Head;
use crate::engine::{Query, ReadError, Reader};
use crate::source::{Inputs, heads_in};

/// Holds the own objects that a render looked up and output. It contains Secret values, so it is only stored encrypted.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct LastSeen {
    application_uid: String,
    objects: Vec<SeenObject>,
    /// These are the UIDs of the own CRDs found by any render. Argo CD forgets a CRD once the manifests lack it.
    definitions: BTreeSet<String>,
    /// The render's request and entropy are kept here if a sync had yet to create objects that it looked up.
    unsynced: Option<(serde_json::Value, Entropy)>,
    pub(super) rehearsed: Option<CachedStability>,
}

#[derive(Clone, Serialize, Deserialize)]
struct SeenObject {
    query: Query,
    id: ObjectId,
    json: String,
}

/// Describes how a render's lookups relate to its own output, which decides when it is safe to refresh.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct OwnReads {
    /// These lookups found an own object that is in the output, and that a sync would recreate.
    pub objects: BTreeSet<Query>,
    /// This is true if a sync will create or replace an object that was looked up. A render during that sync sees only
    /// part of its changes.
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

    /// Returns the entropy of the output that an unfinished sync is applying. Argo CD renders in mid-sync when a CRD
    /// appears, and what it applies from then on must match what it has already applied.
    pub(super) fn entropy_of_unfinished_sync(&self, inputs: &Inputs, tracker: &dyn Tracker) -> Option<Entropy> {
        let (_, entropy) = self.unsynced.as_ref().filter(|(request, _)| *request == inputs.request)?;
        let status = tracker.status();
        // A failed sync may stay for months, and a memory needs the true time to renew its certificates.
        let is_unfinished = if inputs.parameters.remember { status.is_syncing } else { status.is_half_synced() };
        if is_unfinished && self.applies_to(status) { Some(entropy.clone()) } else { None }
    }

    /// Returns whether this history may be used. A hard refresh between syncs disables it, because that is how a user
    /// asks for a deleted object to be generated again.
    fn applies_to(&self, status: &ApplicationStatus) -> bool {
        self.application_uid == status.uid && (status.is_syncing || !status.is_hard_refresh)
    }
}

/// Wraps a tracker so that it also owns the CRDs that earlier renders owned.
pub(super) struct TrackerWithHistory<'a> {
    pub tracker: &'a dyn Tracker,
    pub last_seen: &'a LastSeen,
    pub draws_as_unfinished_sync: bool,
}

impl TrackerWithHistory<'_> {
    fn definitions(&self) -> impl Iterator<Item = &String> {
        let LastSeen { definitions, application_uid, .. } = self.last_seen;
        // Getting the status may cost a request, so the cheaper condition comes first.
        let is_same_application = !definitions.is_empty() && *application_uid == self.status().uid;
        is_same_application.then_some(definitions).into_iter().flatten()
    }
}

impl Ownership for TrackerWithHistory<'_> {
    fn owns(&self, object: &Map) -> bool {
        self.tracker.owns(object)
            || definition_uid(object).is_some_and(|uid| self.definitions().any(|known| *known == uid))
    }
}

impl Tracker for TrackerWithHistory<'_> {
    fn status(&self) -> &ApplicationStatus {
        self.tracker.status()
    }

    fn draws_as_unfinished_sync(&self) -> bool {
        self.draws_as_unfinished_sync
    }
}

/// Wraps a reader to put absent own objects back into its answers, and to record the own objects that it finds.
pub(super) struct RestoringReader<'a> {
    reader: &'a mut dyn Reader,
    tracker: &'a TrackerWithHistory<'a>,
    /// Maps each answered query to the own objects in its answer, as JSON.
    own: BTreeMap<Query, BTreeMap<ObjectId, String>>,
    restored: BTreeSet<ObjectId>,
    /// Collects the UIDs of the own CRDs in the answers.
    definitions: BTreeSet<String>,
}

/// Holds the result of comparing the reads of a [`RestoringReader`] with the render's output.
pub(super) struct ReadReview {
    pub last_seen: LastSeen,
    pub own_reads: OwnReads,
    /// These objects were put back into answers, but the output lacks them, so no sync will recreate them.
    pub wrongly_restored: BTreeSet<ObjectId>,
    /// Names a hook that is in the output and normally outlasts its sync, but that a lookup did not find.
    pub missing_hook: Option<ObjectId>,
}

impl<'a> RestoringReader<'a> {
    pub fn new(reader: &'a mut dyn Reader, tracker: &'a TrackerWithHistory<'a>) -> Self {
        Self { reader, tracker, own: BTreeMap::new(), restored: BTreeSet::new(), definitions: BTreeSet::new() }
    }

    /// Compares the reads with `output`. `destination` is the namespace of the objects that name none.
    pub fn review(self, output: &[u8], destination: &str) -> ReadReview {
        let given = self.looked_for(output, destination);
        let mut last_seen = LastSeen { definitions: self.definitions, ..LastSeen::default() };
        last_seen.definitions.extend(self.tracker.definitions().cloned());
        let mut own_reads = OwnReads::default();
        let mut wrongly_restored = self.restored;
        let mut missing_hook = None;
        for (query, mut own) in self.own {
            for (candidates, treatment) in given.iter().filter(|([id, _], _)| may_select(&query, id)) {
                let found = candidates.iter().find_map(|id| own.remove_entry(id));
                let is_in_reach = query.namespace.is_empty() || query.namespace == candidates[0].namespace;
                own_reads.awaits_sync |= if found.is_some() { treatment.is_hook() } else { is_in_reach };
                if found.is_none() && is_in_reach && *treatment == Treatment::Hook {
                    missing_hook = Some(candidates[0].clone());
                }
                let Some((id, json)) = found else { continue };
                // No sync recreates temporary hooks or skipped objects. A skipped Job or Pod is still remembered, or
                // the template that checks for it would run it again.
                let runs_once = matches!(id.kind.as_str(), "Job" | "Pod");
                if *treatment == Treatment::TemporaryHook || (*treatment == Treatment::Skipped && !runs_once) {
                    continue;
                }
                // A Job or Pod may be deleted automatically, so its absence must not delay refreshes.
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
        ReadReview { last_seen, own_reads, wrongly_restored, missing_hook }
    }

    /// Returns the objects of the output that a lookup may have asked for. Other documents are not parsed.
    fn looked_for(&self, output: &[u8], destination: &str) -> Vec<([ObjectId; 2], Treatment)> {
        if self.own.is_empty() {
            return Vec::new();
        }
        let may_hold =
            |text: &str| self.own.keys().any(|query| text.contains(&query.kind) && text.contains(&query.name));
        let heads = heads_in(output, may_hold).into_iter();
        let treatment = |head: &Head| Treatment::of(|key| head.annotation(key).map(str::to_owned));
        heads.map(|head| (ObjectId::of_head(&head).candidates(destination), treatment(&head))).collect()
    }

    /// Returns the objects that this query found in the previous render, and that no longer exist.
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

impl Reader for RestoringReader<'_> {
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

/// Returns whether the query would find this object of the output, ignoring labels.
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
