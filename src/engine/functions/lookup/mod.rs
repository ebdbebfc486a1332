//! Implements `lookup`, and keeps all that a render has read from the cluster.

mod definitions;
mod mask;
mod ownership;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::rc::Rc;

pub use definitions::ChartCrds;
pub use mask::Mask;
use ownership::HelmRelease;
#[cfg(test)]
pub use ownership::NoOwner;
pub use ownership::{ObjectId, Ownership, section};

use super::{Call, Function, Rest, functions};
use crate::engine::value::{List, Map, Numbers, Str, Value, json};
use crate::engine::{Cause, Query, ReadError, Reader};

pub static FUNCTIONS: &[Function] = functions! {
    "lookup" => lookup,
};

/// Implements Helm's `lookup`, with Open Cluster Management's label selectors as further arguments.
fn lookup(
    call: &mut Call,
    api_version: Str,
    kind: Str,
    namespace: Str,
    name: Str,
    Rest(selectors): Rest<Str>,
) -> Result<Map, LookupError> {
    let [api_version, kind, namespace, name] = [&api_version, &kind, &namespace, &name].map(Str::to_string_lossy);
    let selectors: Vec<_> = selectors.iter().filter(|text| !text.is_empty()).map(Str::to_string_lossy).collect();
    let query = Query::new(&api_version, &kind, &namespace, &name).with_selector(&selectors.join(","));
    Ok(read_for(call, &query)?.unwrap_or_default())
}

pub(super) fn read_for(call: &mut Call, query: &Query) -> Result<Option<Map>, LookupError> {
    call.context.lookups.mask.exempt(call.site.file);
    call.context.lookups.read(query, call.site.to_string())
}

/// Caches, limits and logs the reads of one render. Every read goes through here.
pub struct Lookups<'a> {
    reader: &'a mut dyn Reader,
    owner: &'a dyn Ownership,
    limit: usize,
    release: Option<HelmRelease>,
    /// These CRDs come from the chart that is being rendered.
    pub definitions: Rc<ChartCrds>,
    /// While this is set, the reader is not asked. A query with no cached answer finds nothing, and is counted here.
    pub skipped_reads: Option<usize>,
    /// Answers are kept as JSON, which is small, and from which each call gets a copy that it may change.
    answers: HashMap<Query, Result<Option<Vec<u8>>, ReadError>>,
    own_objects: BTreeMap<Query, BTreeSet<ObjectId>>,
    hidden: BTreeSet<ObjectId>,
    /// A failed lookup sets this, which tells trouble with the cluster from a mistake in a template.
    pub has_failed: bool,
    log: Vec<LoggedLookup>,
    logged: HashSet<(Query, String)>,
    last_missing: Option<Query>,
    mask: Mask,
}

/// Logs a query, the site that asked it, and the outcome.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LoggedLookup {
    pub query: Query,
    pub site: String,
    pub outcome: LookupOutcome,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum LookupOutcome {
    /// Holds the number of objects found, which may be zero for a list.
    Found(usize),
    NotFound,
    Failed(Cause),
}

#[derive(Debug, thiserror::Error)]
pub enum LookupError {
    #[error(transparent)]
    Read(#[from] ReadError),
    #[error("more than {0} distinct lookups: list the objects in one lookup, or raise --max-lookups")]
    TooMany(usize),
}

impl<'a> Lookups<'a> {
    /// `limit` is the number of distinct queries allowed.
    pub fn new(reader: &'a mut dyn Reader, owner: &'a dyn Ownership, limit: usize) -> Self {
        Self {
            reader,
            owner,
            limit,
            release: None,
            definitions: Rc::default(),
            skipped_reads: None,
            answers: HashMap::new(),
            own_objects: BTreeMap::new(),
            hidden: BTreeSet::new(),
            has_failed: false,
            log: Vec::new(),
            logged: HashSet::new(),
            last_missing: None,
            mask: Mask::default(),
        }
    }

    /// From now on, own objects look as if Helm had installed them in this release.
    pub fn set_release(&mut self, name: &str, namespace: &str) {
        self.release = Some(HelmRelease { name: name.to_owned(), namespace: namespace.to_owned() });
    }

    /// Returns the object or list, or `None` if it does not exist. The reader is asked each query only once.
    pub fn read(&mut self, query: &Query, site: String) -> Result<Option<Map>, LookupError> {
        self.answer(query, site).inspect_err(|_| self.has_failed = true)
    }

    fn answer(&mut self, query: &Query, site: String) -> Result<Option<Map>, LookupError> {
        if let Some(skipped_reads) = &mut self.skipped_reads
            && !self.answers.get(query).is_some_and(Result::is_ok)
        {
            *skipped_reads += 1;
            return Ok(None);
        }
        let is_new = self.fetch(query)?;
        let mut answer = self.decode(query);
        if self.is_about_to_be_served(query, &answer)? {
            answer = if query.name.is_empty() { Ok(Some(empty_list(query))) } else { Ok(None) };
        }
        self.record(query, site, &answer);
        let answer = answer?;
        if is_new && query.reads_secrets() {
            answer.iter().flat_map(|answer| objects(query, answer)).for_each(|secret| self.mask.learn(&secret));
        }
        let answer = self.present(query, answer);
        if answer.as_ref().is_none_or(|answer| objects(query, answer).is_empty()) {
            self.last_missing = Some(query.clone());
        }
        Ok(answer)
    }

    /// Asks the reader unless it has answered this query before. Returns true if the reader was asked.
    fn fetch(&mut self, query: &Query) -> Result<bool, LookupError> {
        if self.answers.contains_key(query) {
            return Ok(false);
        } else if self.answers.len() >= self.limit {
            return Err(LookupError::TooMany(self.limit));
        }
        self.answers.insert(query.clone(), self.reader.read(query));
        Ok(true)
    }

    /// Tells whether the cluster lacks the query's kind, and the chart's CRDs define it.
    fn is_about_to_be_served(
        &mut self,
        query: &Query,
        answer: &Result<Option<Map>, ReadError>,
    ) -> Result<bool, LookupError> {
        // A list is missing, and not just empty, if its group is served without that kind.
        let is_unserved = match answer {
            Ok(found) => found.is_none() && query.name.is_empty(),
            Err(error) => error.cause == Cause::UnknownKind,
        };
        let versions = if is_unserved { self.definitions.versions_of(query) } else { None };
        let Some(versions) = versions else { return Ok(false) };
        // If only this version is new, objects may exist. Taking them for absent would generate their values again.
        for api_version in versions {
            let in_version = Query { api_version, ..query.clone() };
            self.fetch(&in_version)?;
            match self.decode(&in_version) {
                Ok(found) if found.as_ref().is_none_or(|found| objects(query, found).is_empty()) => {}
                Err(error) if error.cause == Cause::UnknownKind => {}
                _ => return Ok(false),
            }
        }
        Ok(true)
    }

    fn decode(&self, query: &Query) -> Result<Option<Map>, ReadError> {
        let text = match self.answers.get(query) {
            Some(Ok(Some(text))) => text,
            Some(Err(error)) => return Err(error.clone()),
            Some(Ok(None)) | None => return Ok(None),
        };
        match json::read(text, Numbers::Whole) {
            Ok(Value::Map(answer)) => Ok(Some(answer)),
            // The decoder's message may quote a Secret that the mask has not learnt.
            _ => Err(ReadError::new(
                Cause::Unreachable,
                format!("the answer for {query} is not a JSON object, or nests deeper than --max-depth"),
            )),
        }
    }

    fn record(&mut self, query: &Query, site: String, answer: &Result<Option<Map>, ReadError>) {
        if self.logged.insert((query.clone(), site.clone())) {
            let outcome = match answer {
                Ok(Some(answer)) => LookupOutcome::Found(objects(query, answer).len()),
                Ok(None) => LookupOutcome::NotFound,
                Err(error) => LookupOutcome::Failed(error.cause),
            };
            self.log.push(LoggedLookup { query: query.clone(), site, outcome });
        }
    }

    /// Prepares an answer for a template: own objects get Helm's label and annotations, hidden objects are left out,
    /// and the chart's CRDs are added.
    fn present(&mut self, query: &Query, answer: Option<Map>) -> Option<Map> {
        let mut shown = answer.as_ref().map(|answer| objects(query, answer)).unwrap_or_default();
        if !self.hidden.is_empty() {
            shown.retain(|object| !self.hidden.contains(&ObjectId::of(object)));
        }
        for object in shown.iter().filter(|object| self.owner.owns(object)) {
            let id = ObjectId::of(object);
            // What comes from `crds/` is no part of a Helm release.
            if self.definitions.contains(&id) {
                continue;
            }
            self.own_objects.entry(query.clone()).or_default().insert(id);
            if let Some(release) = &self.release {
                release.mark(object);
            }
        }
        for definition in self.definitions.selected_by(query) {
            if !shown.iter().any(|object| ObjectId::of(object) == ObjectId::of(&definition)) {
                shown.push(definition);
            }
        }
        if !query.name.is_empty() {
            return shown.pop();
        }
        let list = answer?;
        list.insert("items", shown.into_iter().map(Value::from).collect::<List>());
        Some(list)
    }

    /// Returns the reader's answer to the query, if the reader has been asked.
    pub fn earlier_answer(&self, query: &Query) -> Option<&Result<Option<Vec<u8>>, ReadError>> {
        self.answers.get(query)
    }

    /// Tells whether the reader has answered any query without an error.
    pub fn has_answers(&self) -> bool {
        self.answers.values().any(Result::is_ok)
    }

    /// Maps each query that has found the Application's own objects to those objects.
    pub fn own_objects(&self) -> &BTreeMap<Query, BTreeSet<ObjectId>> {
        &self.own_objects
    }

    /// Returns one of [`Self::own_objects`], as the cluster has it.
    pub fn live(&self, id: &ObjectId) -> Option<Map> {
        let (query, _) = self.own_objects.iter().rfind(|(_, found)| found.contains(id))?;
        objects(query, &self.decode(query).ok()??).into_iter().find(|object| ObjectId::of(object) == *id)
    }

    /// Returns an own object that exists, but that the reader withholds from [`Self::read`].
    pub fn withheld(&mut self, query: &Query) -> Result<Option<Map>, ReadError> {
        let text = self.reader.read_withheld(query)?;
        let found = text.and_then(|text| json::read(&text, Numbers::Whole).ok()?.as_map().cloned());
        if let Some(secret) = &found
            && query.reads_secrets()
        {
            self.mask.learn(secret);
        }
        Ok(found.filter(|object| self.owner.owns(object)))
    }

    /// From now on these objects, and no others, seem not to exist.
    pub fn hide(&mut self, objects: BTreeSet<ObjectId>) {
        self.hidden = objects;
    }

    /// Lists each query with each site that asked it, in the order of first use.
    pub fn log(&self) -> &[LoggedLookup] {
        &self.log
    }

    /// Returns the latest query that found nothing, which is the likely cause of a nil.
    pub fn last_missing(&self) -> Option<&Query> {
        self.last_missing.as_ref()
    }

    pub fn mask(&self) -> &Mask {
        &self.mask
    }

    pub fn mask_mut(&mut self) -> &mut Mask {
        &mut self.mask
    }
}

/// Returns the one object of an answer, or the items of a list.
pub fn objects(query: &Query, answer: &Map) -> Vec<Map> {
    match answer.get("items") {
        _ if !query.name.is_empty() => vec![answer.clone()],
        Some(Value::List(items)) => items.iter().filter_map(Value::as_map).cloned().collect(),
        _ => Vec::new(),
    }
}

fn empty_list(query: &Query) -> Map {
    let list = Map::from_iter([("metadata", Value::from(Map::new())), ("items", List::new().into())]);
    list.insert("apiVersion", query.api_version.as_str());
    list.insert("kind", format!("{}List", query.kind).as_str());
    list
}
