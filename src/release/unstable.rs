//! This module detects two problems of a source without `remember`: output that changes at every render, and templates
//! that wait for an upgrade that never comes.
//!
//! A call to a random function proves nothing: the value may be an unused default, or a lookup may preserve it from
//! then on. So the source is rendered again, as if its output had been deployed.

use std::collections::{BTreeMap, HashSet};

use bstr::ByteSlice;
use data_encoding::BASE64;
use jiff::SignedDuration;
use serde::{Deserialize, Serialize};
use serde_json::Value as Json;

use super::memory::IndexedObjects;
use super::{Notice, Tracker};
use crate::engine::functions::Entropy;
use crate::engine::functions::lookup::{Lookups, ObjectId};
use crate::engine::value::json;
use crate::engine::{Query, ReadError, Reader};
use crate::source::{self, Discover, Download, Inputs, Parameters, Remote, Result, Session};

/// Moving the clock by this much changes every field of a date.
const LATER: SignedDuration = SignedDuration::from_secs(400 * 24 * 3600 + 3600 + 60 + 1);
/// A message names at most this many items, and counts the rest.
const MAX_NAMED: usize = 5;
const SEPARATOR: &str = "\n---\n";

#[derive(Default)]
pub struct Instability {
    /// Has one line for each object that changes at every render, naming the fields that change.
    pub changes: Vec<String>,
    /// Explains why the source could not be rendered again.
    pub failure: Option<String>,
    /// These templates use `IsUpgrade` or `IsInstall` and also call `lookup`.
    pub upgrade_lookups: Vec<String>,
}

impl Instability {
    /// Checks the render that has just produced `output`. The check makes no new reads or downloads.
    pub(super) fn find(
        session: &Session<'_>,
        tracker: &dyn Tracker,
        discover: Option<Discover>,
        output: &[u8],
    ) -> Self {
        let mut found = Self { upgrade_lookups: session.upgrade_lookups.iter().cloned().collect(), ..Self::default() };
        if session.context.entropy.usage().next().is_none() {
            return found;
        }
        let mask = session.context.lookups.mask();
        match (StabilityCheck { session, tracker, discover }).changes(output) {
            Ok(changes) => found.changes = mask.apply_to_each(&changes),
            Err(error) => found.failure = Some(error.masked(mask).to_string()),
        }
        found
    }

    pub(super) fn notices(&self) -> Vec<Notice> {
        let mut notices = Vec::new();
        if !self.changes.is_empty() {
            let message = format!(
                "the output changes at every render, in {}. Set the parameter remember to \"true\" to keep generated values.",
                some_of(&self.changes, "; ")
            );
            notices.push(Notice::new("UnstableOutput", message));
        }
        if !self.upgrade_lookups.is_empty() {
            let message = format!(
                "{} asks .Release.IsUpgrade or .Release.IsInstall beside a lookup, but every render is an install. Set \
                 the parameter remember to \"true\" to have upgrades.",
                some_of(&self.upgrade_lookups, ", ")
            );
            notices.push(Notice::new("NeverAnUpgrade", message));
        }
        notices
    }
}

/// Caches the notices for one revision and its parameters, so that later renders can skip the stability check.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct CachedStability {
    request: Json,
    parameters: Parameters,
    pub notices: Vec<Notice>,
}

impl CachedStability {
    pub fn new(inputs: &Inputs, instability: &Instability) -> Self {
        Self { request: inputs.request.clone(), parameters: inputs.parameters.clone(), notices: instability.notices() }
    }

    pub fn is_for(&self, inputs: &Inputs) -> bool {
        self.request == inputs.request && self.parameters == inputs.parameters
    }
}

struct StabilityCheck<'a, 'render> {
    session: &'a Session<'render>,
    tracker: &'a dyn Tracker,
    discover: Option<Discover>,
}

impl StabilityCheck<'_, '_> {
    fn changes(&self, output: &[u8]) -> Result<Vec<String>> {
        let later = |entropy: &Entropy| entropy.rehearsal(entropy.time().checked_add(LATER).unwrap_or(entropy.time()));
        let mut entropy = later(self.session.context.entropy);
        let (second, has_found_own) = self.render_after(output, &mut entropy)?;
        let changes = self.changes_between(output, &second);
        if changes.is_empty() || !has_found_own {
            return Ok(changes);
        }
        // A template may make a one-time change when it first finds its own object, such as correcting a checksum.
        let (third, _) = self.render_after(&second, &mut later(&entropy))?;
        Ok(self.changes_between(&second, &third))
    }

    /// Parsing a large output costs more than rendering it, so the documents whose text is the same are left out.
    fn changes_between(&self, before: &[u8], after: &[u8]) -> Vec<String> {
        let only_in = |one: &[u8], other: &[u8]| {
            let common: HashSet<&[u8]> = other.split_str(SEPARATOR).collect();
            self.objects_in(one, |document| !common.contains(document))
        };
        describe_changes(&only_in(before, after), &only_in(after, before))
    }

    fn objects_in(&self, output: &[u8], is_wanted: impl Fn(&[u8]) -> bool) -> IndexedObjects {
        let wanted = output.split_str(SEPARATOR).filter(|document| is_wanted(document));
        IndexedObjects::parse(&bstr::join(SEPARATOR, wanted.chain([&b""[..]])), &self.session.inputs.namespace)
    }

    /// Renders as if `deployed` had been applied. Returns the output, and whether a lookup found a deployed object.
    fn render_after(&self, deployed: &[u8], entropy: &mut Entropy) -> Result<(Vec<u8>, bool)> {
        let inputs = self.session.inputs;
        // CRDs are most of a large output, and no chart keeps a generated value in one.
        let deployed = &self.objects_in(deployed, |text| !text.contains_str("\nkind: CustomResourceDefinition\n"));
        let mut reader =
            SimulatedCluster { before: &self.session.context.lookups, objects: deployed, was_asked: false };
        let mut remote = EarlierDownloads(self.session);
        let lookups = Lookups::new(&mut reader, self.tracker, inputs.limits.lookups);
        let manifests =
            source::render(&mut Session::open(inputs, lookups, &mut remote, self.discover.clone(), entropy)?)?;
        Ok((manifests.into_bytes(), reader.was_asked))
    }
}

/// Describes the changed fields of each object. An object or field that only one side has is ignored, because it is a
/// template's reaction to what a lookup found, and will not change again.
fn describe_changes(before: &IndexedObjects, after: &IndexedObjects) -> Vec<String> {
    let mut fields: BTreeMap<ObjectId, Vec<String>> = BTreeMap::new();
    for change in before.changes(after).into_iter().filter(|change| change.after.is_some()) {
        let Some(written) = change.object.value.as_map().map(ObjectId::of) else { continue };
        let id = ObjectId { name: change.object.id.name.clone(), ..written };
        let key =
            change.field.strip_prefix("data.").filter(|key| change.object.value.at(&["stringData", key]).is_some());
        let field = key.map_or_else(|| change.field.to_owned(), |key| format!("stringData.{key}"));
        fields.entry(id).or_default().push(field);
    }
    fields.into_iter().map(|(id, fields)| format!("{id}: {}", some_of(&fields, ", "))).collect()
}

fn some_of(items: &[String], separator: &str) -> String {
    match items.split_at_checked(MAX_NAMED) {
        Some((named, rest @ [_, ..])) => format!("{}{separator}and {} more", named.join(separator), rest.len()),
        _ => items.join(separator),
    }
}

/// Simulates the cluster as the first render saw it, with an output applied to it.
struct SimulatedCluster<'a, 'render> {
    before: &'a Lookups<'render>,
    objects: &'a IndexedObjects,
    was_asked: bool,
}

impl Reader for SimulatedCluster<'_, '_> {
    fn read(&mut self, query: &Query) -> Result<Option<Vec<u8>>, ReadError> {
        let answer = self.before.earlier_answer(query).cloned().unwrap_or(Ok(None));
        let Some(rendered) = self.objects.named_by(query).and_then(|object| json::to_serde(&object.value).ok()) else {
            return answer;
        };
        self.was_asked = true;
        let mut live = answer.ok().flatten().and_then(|text| serde_json::from_slice(&text).ok()).unwrap_or_default();
        overlay(&mut live, stored(rendered, query));
        Ok(Some(live.to_string().into_bytes()))
    }
}

struct EarlierDownloads<'a, 'render>(&'a Session<'render>);

impl Remote for EarlierDownloads<'_, '_> {
    fn fetch(&mut self, wanted: &Download) -> Result<Vec<u8>, String> {
        let bytes = self.0.earlier_download(wanted).ok_or_else(|| format!("it would download {}", wanted.name()))?;
        Ok(bytes.to_vec())
    }
}

/// Returns the object as the API server would store it.
fn stored(mut object: Json, query: &Query) -> Json {
    let mut added = serde_json::json!({});
    if !query.namespace.is_empty() {
        added["metadata"]["namespace"] = query.namespace.as_str().into();
    }
    if query.reads_secrets()
        && let Some(Json::Object(plain)) = object.as_object_mut().and_then(|fields| fields.remove("stringData"))
    {
        for (key, text) in plain {
            added["data"][key] = BASE64.encode(text.as_str().unwrap_or_default().as_bytes()).into();
        }
    }
    overlay(&mut object, added);
    object
}

fn overlay(base: &mut Json, top: Json) {
    match (base, top) {
        (Json::Object(base), Json::Object(top)) => {
            top.into_iter().for_each(|(key, value)| overlay(base.entry(key).or_insert(Json::Null), value));
        }
        (base, top) => *base = top,
    }
}
