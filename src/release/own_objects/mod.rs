//! Keeping the Application's own objects in the output.
//!
//! A template that says "create this unless it exists" leaves the object out once it does. Argo CD would prune it, the
//! next render would make it anew, and so on for ever. So the source is rendered again as if its own objects did not
//! exist. What only such a render gives, and the Application has deployed, is output as it is live.

mod live_copy;

use std::collections::{BTreeMap, BTreeSet};

use super::hooks::Treatment;
use super::{ApplicationStatus, Tracker};
use crate::engine::functions::Entropy;
use crate::engine::functions::lookup::{LookupError, ObjectId};
use crate::engine::value::{Map, Value};
use crate::engine::{Cause, Query, yaml};
use crate::source::{self, Document, Error, Manifests, Result, Session};

/// Where a log of lookups says that the reads of this file were made.
const SITE: &str = "keeping own objects";
/// A source with more lookups of own objects than this is not rendered once for each on mere suspicion.
const MOST_SUSPECTS: usize = 16;

type Ids = BTreeSet<ObjectId>;

#[derive(Default)]
pub struct Kept {
    pub objects: Vec<ObjectId>,
    /// Whether the render has failed only because a sync is half done.
    pub is_blocked: bool,
}

/// Adds each object of the Application's that the templates leave out only because its own objects exist.
pub fn keep_omitted(
    session: &mut Session<'_>,
    tracker: &dyn Tracker,
    manifests: &mut Manifests,
    kept: &mut Kept,
) -> Result<()> {
    if session.context.lookups.own_objects().is_empty() {
        return Ok(());
    }
    let given = manifests.heads().iter().flat_map(|head| readings(ObjectId::of_head(head), session)).collect();
    let mut search = Search { session, status: tracker.status(), given, wanted: BTreeMap::new() };
    search.run()?;
    for (id, wanted) in std::mem::take(&mut search.wanted) {
        let object = match search.live(&id, &wanted.declared)? {
            Some(live) if treatment(&live).is_hook() => continue,
            Some(live) => live_copy::as_manifest(live, &wanted.declared),
            None if search.is_yet_to_come(&id, &wanted.declared) => {
                kept.is_blocked = search.has_drawn_values(&id, &wanted)?;
                if kept.is_blocked {
                    return Err(Error::new(format_args!("the sync that is running has yet to create {id}")).note(
                        "a render now would drop it or change its generated values, so this one is tried again",
                    ));
                }
                wanted.declared
            }
            None => continue,
        };
        let mut text = yaml::write(&object).map_err(|error| Error::at(&id, error))?;
        text.pop();
        manifests.push(Document::unread(&format!("the live {id}"), text.into()));
        kept.objects.push(id);
    }
    Ok(())
}

/// The search for objects that the output lacks only because own objects exist.
struct Search<'a, 'render> {
    session: &'a mut Session<'render>,
    status: &'a ApplicationStatus,
    /// The objects of the real output.
    given: Ids,
    wanted: BTreeMap<ObjectId, Wanted>,
}

#[derive(Default)]
struct Wanted {
    /// What the source would make of the object, or nil if that is not known.
    declared: Value,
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

impl Search<'_, '_> {
    fn run(&mut self) -> Result<()> {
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
        for found in lookups {
            if self.unexplained(&found).is_empty() && !(is_few && self.may_prune()) {
                continue;
            }
            let would_fail = if found == hidden { would_fail } else { self.consider(&found)? };
            // With several sources, what is left unexplained is most likely another source's.
            if !self.status.has_several_sources {
                self.unexplained(&found).into_iter().for_each(|id| self.keep_if_needed(id, would_fail));
            }
        }
        Ok(())
    }

    /// All own objects that lookups have found so far.
    fn own(&self) -> Ids {
        self.session.context.lookups.own_objects().values().flatten().cloned().collect()
    }

    /// Those of these own objects that Argo CD would prune, as things stand.
    fn unexplained(&self, own: &Ids) -> Vec<ObjectId> {
        let lacking = own.iter().filter(|id| !self.given.contains(id) && !self.wanted.contains_key(id));
        let is_hook =
            |id: &ObjectId| self.session.context.lookups.live(id).is_some_and(|live| treatment(&live).is_hook());
        lacking.filter(|id| !is_hook(id)).cloned().collect()
    }

    /// Whether the Application may have objects that are neither in the output nor known to be wanted.
    fn may_prune(&self) -> bool {
        self.status.inventory.may_exceed(self.given.iter().chain(self.wanted.keys()).cloned())
    }

    /// Keeps an object that the source would not give, if Helm would keep it or the source cannot do without it.
    fn keep_if_needed(&mut self, id: ObjectId, would_fail: bool) {
        let live = Value::from(self.session.context.lookups.live(&id));
        let policy = live.at(&["metadata", "annotations", "helm.sh/resource-policy"]);
        if would_fail {
            self.session.warn(format!("{id} is kept as it is, because the source fails without it"));
        } else if policy.as_ref().and_then(Value::as_str).is_none_or(|it| !it.trim().eq_ignore_ascii_case("keep")) {
            return;
        }
        self.wanted.insert(id, Wanted::default());
    }

    /// Notes what the source gives without these objects, and says whether it would fail.
    fn consider(&mut self, hidden: &Ids) -> Result<bool> {
        let entropy = self.session.context.entropy.clone();
        let Alternative { further, would_fail } = self.render_without(hidden, entropy)?;
        for declared in further {
            if let Some(id) = self.identify(&declared) {
                self.wanted.entry(id).or_insert_with(|| Wanted { declared, without: hidden.clone() });
            }
        }
        Ok(would_fail)
    }

    /// The id of an object in a manifest, or `None` if the Application cannot have deployed it for good.
    fn identify(&self, declared: &Value) -> Option<ObjectId> {
        let object = declared.as_map()?;
        let readings = readings(ObjectId::of(object), self.session);
        let inventory = &self.status.inventory;
        let own = self.own();
        match readings.iter().find(|id| own.contains(id) || inventory.has(id)) {
            Some(id) => Some(id.clone()),
            None if inventory.is_empty() && !treatment(object).is_hook() => Some(readings[0].clone()),
            None => None,
        }
    }

    /// Nothing of this render is output, so it leaves no trace in the session's warnings or entropy.
    fn render_without(&mut self, hidden: &Ids, entropy: Entropy) -> Result<Alternative> {
        let session = &mut *self.session;
        let warnings = session.warnings.len();
        let entropy = std::mem::replace(session.context.entropy, entropy);
        session.context.rewind();
        session.context.lookups.hide(hidden.clone());
        // A chart may demand a password only while its Secret is absent. What it would give is wanted all the same.
        session.context.ignores_refusals = true;
        let result = source::render(session);
        session.context.ignores_refusals = false;
        session.context.lookups.hide(Ids::new());
        *session.context.entropy = entropy;
        session.warnings.truncate(warnings);

        match result {
            Ok(manifests) => {
                let is_further = |id: ObjectId| !id.name.is_empty() && !self.given.contains(&readings(id, session)[0]);
                Ok(Alternative { further: manifests.objects(is_further), would_fail: session.context.refusals > 0 })
            }
            Err(error) if session.context.lookups.has_failed => {
                let names: Vec<_> = hidden.iter().map(ObjectId::to_string).collect();
                Err(error
                    .note(format_args!("this render was to tell what the source gives without {}", names.join(", "))))
            }
            Err(_) => Ok(Alternative { would_fail: true, ..Alternative::default() }),
        }
    }

    /// The object as the cluster has it, if it exists and is the Application's.
    fn live(&mut self, id: &ObjectId, declared: &Value) -> Result<Option<Map>> {
        let lookups = &mut self.session.context.lookups;
        if let Some(live) = lookups.live(id) {
            return Ok(Some(live));
        }
        let api_version = declared.at(&["apiVersion"]).unwrap_or_default();
        let query = Query::new(api_version.as_str().unwrap_or_default(), &id.kind, &id.namespace, &id.name);
        match lookups.read(&query, SITE.to_owned()) {
            Ok(found) => Ok(found.and_then(|found| lookups.live(&ObjectId::of(&found)))),
            Err(LookupError::Read(error)) if error.cause == Cause::UnknownKind => Ok(None),
            Err(error) => Err(Error::new(error).note(format_args!(
                "the templates leave {id} out because the Application's own objects exist. It must be read to be \
                 kept, or Argo CD would prune it. `argocd-templating rbac` prints the rights for that."
            ))),
        }
    }

    /// Whether the running sync has made a guard's object, and not yet this one that the guard covers too.
    fn is_yet_to_come(&self, id: &ObjectId, declared: &Value) -> bool {
        self.status.is_syncing && self.status.inventory.has(id) && !live_copy::goes_by_itself(declared)
    }

    /// Whether other random values and another time would change the object.
    fn has_drawn_values(&mut self, id: &ObjectId, wanted: &Wanted) -> Result<bool> {
        let again = self.render_without(&wanted.without, Entropy::fresh())?.further;
        let same = again.iter().find(|object| self.identify(object).as_ref() == Some(id));
        Ok(same != Some(&wanted.declared))
    }
}

fn readings(id: ObjectId, session: &Session<'_>) -> [ObjectId; 2] {
    id.readings(&session.inputs.namespace)
}

fn treatment(object: &Map) -> Treatment {
    let object = Value::from(object.clone());
    Treatment::of(|key| Some(object.at(&["metadata", "annotations", key])?.as_str()?.to_owned()))
}
