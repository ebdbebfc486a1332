//! Finding the objects that a source leaves out only because own objects exist, by rendering it without those.

use std::collections::{BTreeMap, BTreeSet};

use jiff::SignedDuration;

use crate::engine::Query;
use crate::engine::functions::Entropy;
use crate::engine::functions::lookup::ObjectId;
use crate::engine::value::{Map, Value};
use crate::release::hooks::Treatment;
use crate::release::{ApplicationStatus, memory};
use crate::source::{self, Error, Manifests, Result, Session};

/// A source with more lookups of own objects than this is not rendered once for each on mere suspicion.
const MOST_SUSPECTS: usize = 16;
/// Long enough to change every field of a date.
const MUCH_LATER: SignedDuration = SignedDuration::from_secs(400 * 24 * 3600 + 3600 + 60 + 1);

type Ids = BTreeSet<ObjectId>;

pub struct Search<'a, 'render> {
    pub session: &'a mut Session<'render>,
    status: &'a ApplicationStatus,
    /// The objects of the real output, each in both of its readings.
    given: Ids,
    wanted: BTreeMap<ObjectId, Wanted>,
}

#[derive(Clone, Default)]
pub struct Wanted {
    /// What the source would make of the object, or nil if that is not known.
    pub declared: Value,
    /// The own objects without which the source gives it.
    without: Ids,
}

/// What a source gives if some own objects do not exist.
#[derive(Default)]
struct Alternative {
    /// The objects that the real output lacks.
    further: Vec<Value>,
    would_fail: bool,
}

impl<'a, 'render> Search<'a, 'render> {
    pub fn new(session: &'a mut Session<'render>, status: &'a ApplicationStatus, output: &Manifests) -> Self {
        let ids = output.heads().into_iter().map(|head| ObjectId::of_head(&head));
        let mut given: Ids = ids.flat_map(|id| id.readings(&session.inputs.namespace)).collect();
        if session.inputs.parameters.remember {
            let Query { kind, namespace, name, .. } = memory::query(session.inputs);
            given.insert(ObjectId { group: String::new(), kind, namespace, name });
        }
        Self { session, status, given, wanted: BTreeMap::new() }
    }

    pub fn run(&mut self) -> Result<BTreeMap<ObjectId, Wanted>> {
        // One render without all of them mostly settles it. It may look up more, as in `or (lookup …) (lookup …)`.
        let mut hidden = Ids::new();
        let mut would_fail = false;
        while self.own().len() > hidden.len() && (self.may_prune() || !self.unexplained(&self.own()).is_empty()) {
            hidden = self.own();
            would_fail = self.consider(&hidden)?;
        }

        // One guard may need another object to exist, so each lookup is also tried alone.
        let lookups: BTreeSet<Ids> = self.session.context.lookups.own_objects().values().cloned().collect();
        let is_few = lookups.len() <= MOST_SUSPECTS;
        let mut tried = BTreeMap::from([(hidden, would_fail)]);
        let mut has_opaque_guard = false;
        for found in lookups {
            if self.unexplained(&found).is_empty() && !(is_few && self.may_prune()) {
                continue;
            }
            // Pruned, it would fail every later render. Of several sources, though, another most likely gives it.
            if self.consider_once(&found, &mut tried)? && !self.status.has_several_sources {
                for id in self.unexplained(&found) {
                    self.session.warn(format!("{id} is kept as it is, because the source fails without it"));
                    self.wanted.insert(id, Wanted::default());
                    has_opaque_guard = true;
                }
            }
        }

        // What the render after the pruning would make anew is wanted now. Each round may explain a further link of
        // a chain of guards, and one object of a list may be guarded by itself.
        loop {
            let pruned: Ids = self.unexplained(&self.own()).into_iter().collect();
            if pruned.is_empty() || tried.contains_key(&pruned) {
                break;
            }
            self.consider_once(&pruned, &mut tried)?;
        }
        let pruned = self.unexplained(&self.own());
        if pruned.len() <= MOST_SUSPECTS {
            for id in pruned {
                self.consider_once(&Ids::from([id]), &mut tried)?;
            }
        }

        // A failed render does not show what else its guard covers, so nothing that is deployed may be pruned.
        if has_opaque_guard {
            for (id, api_version) in Vec::from_iter(self.listed_only()) {
                self.session.warn(format!("{id} is kept as it is, because the same guard may cover it"));
                let declared = Map::from_iter([("apiVersion", api_version.as_str())]).into();
                self.wanted.insert(id, Wanted { declared, without: Ids::new() });
            }
        }
        Ok(self.wanted.clone())
    }

    /// The objects that Argo CD would prune, with their API versions. Of several sources, none can know them.
    pub fn leftovers(&self) -> BTreeMap<ObjectId, String> {
        if self.status.has_several_sources {
            return BTreeMap::new();
        }
        let looked_up = self.unexplained(&self.own()).into_iter().map(|id| (id, String::new()));
        looked_up.chain(self.listed_only()).collect()
    }

    /// Whether other random values and another time would change the object.
    pub fn has_drawn_values(&mut self, wanted: &Wanted) -> Result<bool> {
        Ok(!self.render_anew_without(&wanted.without)?.contains(&wanted.declared))
    }

    /// All own objects that lookups have found so far.
    fn own(&self) -> Ids {
        self.session.context.lookups.own_objects().values().flatten().cloned().collect()
    }

    fn is_explained(&self, id: &ObjectId) -> bool {
        self.given.contains(id) || self.wanted.contains_key(id)
    }

    /// Those of these own objects that Argo CD would prune, as things stand.
    fn unexplained(&self, own: &Ids) -> Vec<ObjectId> {
        let lookups = &self.session.context.lookups;
        let is_hook = |id: &ObjectId| lookups.live(id).is_some_and(|live| Treatment::of_object(&live).is_hook());
        own.iter().filter(|id| !self.is_explained(id) && !is_hook(id)).cloned().collect()
    }

    /// What the Application's status lists, and this source neither gives nor is known to want.
    fn listed_only(&self) -> impl Iterator<Item = (ObjectId, String)> {
        self.status.inventory.prunable().filter(|(id, _)| !self.is_explained(id))
    }

    fn may_prune(&self) -> bool {
        self.status.inventory.is_empty() || self.listed_only().next().is_some()
    }

    /// `tried` has the answer for each set of objects that has been considered.
    fn consider_once(&mut self, hidden: &Ids, tried: &mut BTreeMap<Ids, bool>) -> Result<bool> {
        if !tried.contains_key(hidden) {
            tried.insert(hidden.clone(), self.consider(hidden)?);
        }
        Ok(tried[hidden])
    }

    /// Notes what the source gives without these objects, and says whether it would fail.
    fn consider(&mut self, hidden: &Ids) -> Result<bool> {
        let entropy = self.session.context.entropy.clone();
        let Alternative { further, would_fail } = self.render_without(hidden, entropy)?;
        let own = self.own();
        let inventory = &self.status.inventory;
        let mut unknown = Vec::new();
        for declared in further {
            let readings = self.readings(&declared);
            let is_hook = declared.as_map().is_some_and(|object| Treatment::of_object(object).is_hook());
            match readings.iter().find(|id| own.contains(id) || inventory.has(id)) {
                Some(id) => self.want(id.clone(), declared, hidden),
                None if is_hook => {}
                None if inventory.is_empty() => self.want(readings[0].clone(), declared, hidden),
                None => unknown.push(declared),
            }
        }
        self.match_drawn_names(unknown, hidden)?;
        Ok(would_fail)
    }

    /// An object with a random or dated name was deployed under another one, of the same shape.
    fn match_drawn_names(&mut self, unknown: Vec<Value>, hidden: &Ids) -> Result<()> {
        let mut again = None;
        for declared in unknown {
            let readings = self.readings(&declared);
            let is_alike = |id: &ObjectId| readings.iter().any(|reading| shape(reading) == shape(id));
            let alike: Vec<_> = self.listed_only().map(|(id, _)| id).filter(is_alike).collect();
            if alike.is_empty() {
                continue;
            }
            let again = match &again {
                Some(again) => again,
                None => again.insert(self.render_anew_without(hidden)?),
            };
            let others: Vec<ObjectId> = again.iter().map(|object| self.readings(object)[0].clone()).collect();
            if others.contains(&readings[0]) {
                continue;
            }
            // The words of its name that the other render has too are not drawn.
            let twins = others.iter().filter(|other| shape(other) == shape(&readings[0]));
            let fixed = twins.map(|twin| &words(twin) & &words(&readings[0])).max_by_key(BTreeSet::len);
            for id in alike.into_iter().filter(|id| fixed.iter().all(|fixed| fixed.is_subset(&words(id)))) {
                self.want(id, declared.clone(), hidden);
            }
        }
        Ok(())
    }

    fn want(&mut self, id: ObjectId, declared: Value, without: &Ids) {
        self.wanted.entry(id).or_insert_with(|| Wanted { declared, without: without.clone() });
    }

    fn readings(&self, declared: &Value) -> [ObjectId; 2] {
        declared.as_map().map(ObjectId::of).unwrap_or_default().readings(&self.session.inputs.namespace)
    }

    /// The further objects, with other random values and at another time.
    fn render_anew_without(&mut self, hidden: &Ids) -> Result<Vec<Value>> {
        let later = self.session.context.entropy.time().checked_add(MUCH_LATER).map_err(Error::new)?;
        // These values are only compared, and never output.
        Ok(self.render_without(hidden, Entropy::new([0; 32], later))?.further)
    }

    /// Nothing of this render is output, so it leaves no trace in the session's warnings, entropy or revision.
    fn render_without(&mut self, hidden: &Ids, entropy: Entropy) -> Result<Alternative> {
        let session = &mut *self.session;
        let warnings = session.context.warnings.len();
        let entropy = std::mem::replace(session.context.entropy, entropy);
        session.context.rewind();
        session.context.lookups.hide(hidden.clone());
        // A chart may demand a password only while its Secret is absent. What it would give is wanted all the same.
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
                let is_further =
                    |id: ObjectId| !id.name.is_empty() && !self.given.contains(&id.readings(destination)[0]);
                Ok(Alternative { further: manifests.objects(is_further), would_fail: session.context.refusals > 0 })
            }
            Err(error) if session.context.lookups.has_failed => {
                let names = hidden.iter().map(ObjectId::to_string).collect::<Vec<_>>().join(", ");
                Err(error.note(format_args!("this render was to tell what the source gives without {names}")))
            }
            Err(_) => Ok(Alternative { would_fail: true, ..Alternative::default() }),
        }
    }
}

/// What stays of an id whose name has a drawn part.
fn shape(id: &ObjectId) -> (&str, &str, &str, usize) {
    (&id.group, &id.kind, &id.namespace, id.name.len())
}

/// The words of a name, each with its position.
fn words(id: &ObjectId) -> BTreeSet<(usize, &str)> {
    id.name.split(['-', '.']).enumerate().collect()
}
