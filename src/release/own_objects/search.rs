//! This module finds the objects that a source leaves out only because own objects exist. It renders the source again
//! with own objects hidden from lookups.

use std::collections::{BTreeMap, BTreeSet};

use jiff::SignedDuration;

use crate::engine::Query;
use crate::engine::functions::Entropy;
use crate::engine::functions::lookup::ObjectId;
use crate::engine::value::{Map, Value};
use crate::release::hooks::Treatment;
use crate::release::{ApplicationStatus, memory};
use crate::source::{self, Error, Manifests, Result, Session};

/// Each lookup or object gets a speculative render of its own only if there are at most this many.
const MAX_TRIED_ALONE: usize = 16;
/// Moving the clock by this much changes every field of a date.
const MUCH_LATER: SignedDuration = SignedDuration::from_secs(400 * 24 * 3600 + 3600 + 60 + 1);

type Ids = BTreeSet<ObjectId>;

pub struct OmissionSearch<'a, 'render> {
    pub session: &'a mut Session<'render>,
    status: &'a ApplicationStatus,
    /// Holds each object of the real output under two ids, with and without a namespace.
    given: Ids,
    wanted: BTreeMap<ObjectId, WantedObject>,
}

#[derive(Clone, Default)]
pub struct WantedObject {
    /// This is the object as the source would render it, or nil if that is not known.
    pub declared: Value,
    /// The source renders the object when these own objects are hidden.
    without: Ids,
}

/// Describes what a source renders if some own objects do not exist.
#[derive(Default)]
struct Alternative {
    /// These objects are missing from the real output.
    extra: Vec<Value>,
    would_fail: bool,
}

impl<'a, 'render> OmissionSearch<'a, 'render> {
    pub fn new(session: &'a mut Session<'render>, status: &'a ApplicationStatus, output: &Manifests) -> Self {
        let ids = output.heads().into_iter().map(|head| ObjectId::of_head(&head));
        let mut given: Ids = ids.flat_map(|id| id.candidates(&session.inputs.namespace)).collect();
        if session.inputs.parameters.remember {
            let Query { kind, namespace, name, .. } = memory::query(session.inputs);
            given.insert(ObjectId { group: String::new(), kind, namespace, name });
        }
        Self { session, status, given, wanted: BTreeMap::new() }
    }

    pub fn run(&mut self) -> Result<BTreeMap<ObjectId, WantedObject>> {
        // One render with all own objects hidden is usually enough. That render may find more own objects, as in `or
        // (lookup …) (lookup …)`, and is then repeated.
        let mut hidden = Ids::new();
        let mut would_fail = false;
        while self.own().len() > hidden.len() && (self.may_prune() || !self.unexplained(&self.own()).is_empty()) {
            hidden = self.own();
            would_fail = self.consider(&hidden)?;
        }

        // One guard may need another object to exist, so each lookup is also tried alone.
        let lookups: BTreeSet<Ids> = self.session.context.lookups.own_objects().values().cloned().collect();
        let is_few = lookups.len() <= MAX_TRIED_ALONE;
        let mut tried = BTreeMap::from([(hidden, would_fail)]);
        let mut has_opaque_guard = false;
        for found in lookups {
            if self.unexplained(&found).is_empty() && !(is_few && self.may_prune()) {
                continue;
            }
            // If the source fails without an object, pruning the object would fail every later render. With several
            // sources, though, the object most likely comes from another source.
            if self.consider_once(&found, &mut tried)? && !self.status.has_several_sources {
                for id in self.unexplained(&found) {
                    self.session.warn(format!("{id} is kept as it is, because the source fails without it"));
                    self.wanted.insert(id, WantedObject::default());
                    has_opaque_guard = true;
                }
            }
        }

        // Keep whatever the render after the pruning would recreate. Each round may explain one more link in a chain of
        // guards. Objects are then tried one by one, because one object of a list may have its own guard.
        loop {
            let pruned: Ids = self.unexplained(&self.own()).into_iter().collect();
            if pruned.is_empty() || tried.contains_key(&pruned) {
                break;
            }
            self.consider_once(&pruned, &mut tried)?;
        }
        let pruned = self.unexplained(&self.own());
        if pruned.len() <= MAX_TRIED_ALONE {
            for id in pruned {
                self.consider_once(&Ids::from([id]), &mut tried)?;
            }
        }

        // A failed render does not show what else its guard covers, so nothing that is deployed may be pruned.
        if has_opaque_guard {
            for (id, api_version) in Vec::from_iter(self.listed_only()) {
                self.session.warn(format!("{id} is kept as it is, because the same guard may cover it"));
                let declared = Map::from_iter([("apiVersion", api_version.as_str())]).into();
                self.wanted.insert(id, WantedObject { declared, without: Ids::new() });
            }
        }
        Ok(self.wanted.clone())
    }

    /// Returns what Argo CD would prune, with API versions. With several sources this is unknown, and so empty.
    pub fn leftovers(&self) -> BTreeMap<ObjectId, String> {
        if self.status.has_several_sources {
            return BTreeMap::new();
        }
        let looked_up = self.unexplained(&self.own()).into_iter().map(|id| (id, String::new()));
        looked_up.chain(self.listed_only()).collect()
    }

    /// Returns whether different random values and a different time would change the object.
    pub fn has_drawn_values(&mut self, wanted: &WantedObject) -> Result<bool> {
        Ok(!self.render_anew_without(&wanted.without)?.contains(&wanted.declared))
    }

    /// Returns all own objects that lookups have found so far.
    fn own(&self) -> Ids {
        self.session.context.lookups.own_objects().values().flatten().cloned().collect()
    }

    fn is_explained(&self, id: &ObjectId) -> bool {
        self.given.contains(id) || self.wanted.contains_key(id)
    }

    /// Returns the objects in `own` that Argo CD would prune, given what the search has found so far.
    fn unexplained(&self, own: &Ids) -> Vec<ObjectId> {
        let lookups = &self.session.context.lookups;
        let is_hook = |id: &ObjectId| lookups.live(id).is_some_and(|live| Treatment::of_object(&live).is_hook());
        own.iter().filter(|id| !self.is_explained(id) && !is_hook(id)).cloned().collect()
    }

    /// Returns the objects in the Application's status that are neither in the output nor known to be wanted.
    fn listed_only(&self) -> impl Iterator<Item = (ObjectId, String)> {
        self.status.inventory.prunable().filter(|(id, _)| !self.is_explained(id))
    }

    fn may_prune(&self) -> bool {
        self.status.inventory.is_empty() || self.listed_only().next().is_some()
    }

    /// Calls `consider`, unless `tried` already has its result for this set of objects.
    fn consider_once(&mut self, hidden: &Ids, tried: &mut BTreeMap<Ids, bool>) -> Result<bool> {
        if !tried.contains_key(hidden) {
            tried.insert(hidden.clone(), self.consider(hidden)?);
        }
        Ok(tried[hidden])
    }

    /// Records what the source renders without the `hidden` objects, and returns whether that render would fail.
    fn consider(&mut self, hidden: &Ids) -> Result<bool> {
        let entropy = self.session.context.entropy.clone();
        let Alternative { extra, would_fail } = self.render_without(hidden, entropy)?;
        let own = self.own();
        let inventory = &self.status.inventory;
        let mut unknown = Vec::new();
        for declared in extra {
            let candidates = self.candidates(&declared);
            let is_hook = declared.as_map().is_some_and(|object| Treatment::of_object(object).is_hook());
            match candidates.iter().find(|id| own.contains(id) || inventory.has(id)) {
                Some(id) => self.want(id.clone(), declared, hidden),
                None if is_hook => {}
                None if inventory.is_empty() => self.want(candidates[0].clone(), declared, hidden),
                None => unknown.push(declared),
            }
        }
        self.match_drawn_names(unknown, hidden)?;
        Ok(would_fail)
    }

    /// Matches objects whose names contain a random part or a date to deployed objects with names of the same shape.
    fn match_drawn_names(&mut self, unknown: Vec<Value>, hidden: &Ids) -> Result<()> {
        let mut again = None;
        for declared in unknown {
            let candidates = self.candidates(&declared);
            let is_alike = |id: &ObjectId| candidates.iter().any(|candidate| shape(candidate) == shape(id));
            let alike: Vec<_> = self.listed_only().map(|(id, _)| id).filter(is_alike).collect();
            if alike.is_empty() {
                continue;
            }
            let again = match &again {
                Some(again) => again,
                None => again.insert(self.render_anew_without(hidden)?),
            };
            let others: Vec<ObjectId> = again.iter().map(|object| self.candidates(object)[0].clone()).collect();
            if others.contains(&candidates[0]) {
                continue;
            }
            // The words that the name has in both renders are its fixed part.
            let twins = others.iter().filter(|other| shape(other) == shape(&candidates[0]));
            let fixed = twins.map(|twin| &words(twin) & &words(&candidates[0])).max_by_key(BTreeSet::len);
            for id in alike.into_iter().filter(|id| fixed.iter().all(|fixed| fixed.is_subset(&words(id)))) {
                self.want(id, declared.clone(), hidden);
            }
        }
        Ok(())
    }

    fn want(&mut self, id: ObjectId, declared: Value, without: &Ids) {
        self.wanted.entry(id).or_insert_with(|| WantedObject { declared, without: without.clone() });
    }

    fn candidates(&self, declared: &Value) -> [ObjectId; 2] {
        declared.as_map().map(ObjectId::of).unwrap_or_default().candidates(&self.session.inputs.namespace)
    }

    /// Returns the extra objects of a render without `hidden` that has different random values and a different time.
    fn render_anew_without(&mut self, hidden: &Ids) -> Result<Vec<Value>> {
        let later = self.session.context.entropy.time().checked_add(MUCH_LATER).map_err(Error::new)?;
        // These values are only compared, and never output.
        Ok(self.render_without(hidden, Entropy::new([0; 32], later))?.extra)
    }

    /// Renders with the `hidden` objects absent. This leaves no trace in the session's warnings, entropy or revision.
    fn render_without(&mut self, hidden: &Ids, entropy: Entropy) -> Result<Alternative> {
        let session = &mut *self.session;
        let warnings = session.context.warnings.len();
        let entropy = std::mem::replace(session.context.entropy, entropy);
        session.context.rewind();
        session.context.lookups.hide(hidden.clone());
        // A chart may require a password only while its Secret is absent. The search still needs the chart's output.
        session.context.ignores_refusals = true;
        let result = match session.inputs.revision.clone() {
            Some(revision) => revision.without_adding(|| source::render(session)),
            None => source::render(session),
        };
        session.context.ignores_refusals = false;
        session.context.lookups.hide(Ids::new());
        *session.context.entropy = entropy;
        session.context.warnings.truncate(warnings);

        match result {
            Ok(manifests) => {
                let destination = &session.inputs.namespace;
                let is_extra =
                    |id: ObjectId| !id.name.is_empty() && !self.given.contains(&id.candidates(destination)[0]);
                Ok(Alternative { extra: manifests.objects(is_extra), would_fail: session.context.refusals > 0 })
            }
            Err(error) if session.context.lookups.has_failed => {
                let names = hidden.iter().map(ObjectId::to_string).collect::<Vec<_>>().join(", ");
                Err(error.note(format_args!("this render was to tell what the source gives without {names}")))
            }
            Err(_) => Ok(Alternative { would_fail: true, ..Alternative::default() }),
        }
    }
}

/// Returns the parts of an id that stay the same when its name has a generated part.
fn shape(id: &ObjectId) -> (&str, &str, &str, usize) {
    (&id.group, &id.kind, &id.namespace, id.name.len())
}

/// Returns the words of a name, each with its position.
fn words(id: &ObjectId) -> BTreeSet<(usize, &str)> {
    id.name.split(['-', '.']).enumerate().collect()
}
