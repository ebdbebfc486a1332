//! This module keeps the Application's own objects in the output.
//!
//! A template that says "create this unless it exists" has a guard, which leaves the object out once it exists. Argo CD
//! would prune the object, the next render would recreate it, and so on for ever. So `search` renders the source again
//! as if its own objects did not exist. A deployed object that only this render produces is output in its live state.

mod live_copy;
mod search;

pub(super) use live_copy::is_deleted_when_done;
use search::{OmissionSearch, WantedObject};

use super::Tracker;
use super::hooks::{self, Treatment, annotations_of, is_kept_by_policy};
use crate::engine::functions::lookup::{LookupError, ObjectId};
use crate::engine::value::{Map, Value};
use crate::engine::yaml::Head;
use crate::engine::{Cause, Query, yaml};
use crate::source::{Error, Manifest, Manifests, Result, Session};

/// The log of lookups shows this as the site of the reads that this file makes.
const SITE: &str = "keeping own objects";

#[derive(Default)]
pub struct KeptObjects {
    pub objects: Vec<ObjectId>,
    /// This is true if the render failed only because a sync is half done.
    pub is_blocked: bool,
}

/// Adds the Application's objects that the templates leave out, and that Argo CD must not prune.
pub fn keep_omitted(
    session: &mut Session<'_>,
    tracker: &dyn Tracker,
    manifests: &mut Manifests,
    kept: &mut KeptObjects,
) -> Result<()> {
    // A source that looks nothing up must render without an account and without the broker. But a value that disables
    // the source's only lookup may also have disabled an object with the keep policy.
    let looks_up = session.context.lookups.has_answers() || session.inputs.parameters.remember;
    let may_have_orphans = session.mentions.lookup && session.mentions.keep_policy && !session.inputs.is_offline;
    if !looks_up && (!may_have_orphans || tracker.status().has_several_sources) {
        return Ok(());
    }
    // With several sources, a later render cannot tell whose a missing object was, so pruning is forbidden in advance.
    let forbids_pruning = tracker.status().has_several_sources && !session.inputs.is_offline;
    if forbids_pruning {
        let is_orphaned_later = |head: &Head| {
            is_kept_by_policy(|key| head.annotation(key).map(str::to_owned)) && !ObjectId::of_head(head).is_definition()
        };
        manifests.edit(is_orphaned_later, hooks::forbid_pruning)?;
    }
    let mut search = OmissionSearch::new(session, tracker.status(), manifests);
    let wanted = search.run()?;
    let mut objects = Vec::new();
    for (id, wanted) in &wanted {
        objects.extend(guarded(&mut search, tracker, id, wanted, kept)?.map(|object| (id.clone(), object)));
    }
    for (id, api_version) in search.leftovers().into_iter().filter(|(id, _)| !wanted.contains_key(id)) {
        objects.extend(orphan(search.session, &id, &api_version, looks_up)?.map(|object| (id, object)));
    }
    for (id, object) in objects {
        if let Some(object) = object.as_map()
            && forbids_pruning
            && !id.is_definition()
            && is_kept_by_policy(annotations_of(object))
        {
            hooks::forbid_pruning(object);
        }
        let mut text = yaml::write(&object).map_err(|error| Error::at(&id, error))?;
        text.pop();
        manifests.push(Manifest::unread(&format!("the live {id}"), text.into()));
        kept.objects.push(id);
    }
    Ok(())
}

/// Returns the manifest of an object that is left out only because own objects exist, unless it is a hook or is gone.
fn guarded(
    search: &mut OmissionSearch<'_, '_>,
    tracker: &dyn Tracker,
    id: &ObjectId,
    wanted: &WantedObject,
    kept: &mut KeptObjects,
) -> Result<Option<Value>> {
    let api_version = wanted.declared.at(&["apiVersion"]).unwrap_or_default();
    let live = read_own(search.session, id, api_version.as_str().unwrap_or_default()).map_err(|error| {
        Error::new(error).note(format_args!(
            "the templates leave {id} out because the Application's own objects exist. It must be read to be kept, or \
             Argo CD would prune it. `argocd-templating rbac` prints the rights for that."
        ))
    })?;
    if let Some(live) = live {
        if Treatment::of_object(&live).is_hook() {
            return Ok(None);
        }
        return Ok(Some(live_copy::as_manifest(live, &wanted.declared)));
    }
    // One guard may cover several objects, and an unfinished sync may have created the others but not yet this one.
    let status = tracker.status();
    if !status.is_half_synced() || !status.inventory.has(id) || wanted.declared.at(&["kind"]).is_none() {
        return Ok(None);
    } else if tracker.draws_as_unfinished_sync() {
        return Ok(Some(wanted.declared.clone()));
    } else if live_copy::is_deleted_when_done(&wanted.declared) {
        return Ok(None);
    }
    if search.has_drawn_values(wanted)? {
        // A render of another revision can wait. The sync needs the render of its own revision, and would fail with it.
        kept.is_blocked = status.is_syncing && !status.is_unfinished(&search.session.inputs.request["revision"]);
        if kept.is_blocked {
            return Err(Error::new(format_args!("the sync that is running has yet to create {id}"))
                .note("a render now would change its generated values, so it is tried again later"));
        }
        search.session.warn(format!(
            "an unfinished sync has not created {id}, so it gets new generated values. They may not fit those of the \
             objects that the sync did create."
        ));
    }
    Ok(Some(wanted.declared.clone()))
}

/// Returns the manifest of an object that the source no longer renders, if the object has Helm's keep policy.
fn orphan(session: &mut Session<'_>, id: &ObjectId, api_version: &str, needs_account: bool) -> Result<Option<Value>> {
    let live = match read_own(session, id, api_version) {
        Ok(live) => live,
        // Few objects have the keep policy, and removing any other object must not require permission to read it.
        Err(LookupError::Read(error)) if matches!(error.cause, Cause::Forbidden | Cause::Refused | Cause::BadQuery) => {
            None
        }
        Err(LookupError::Read(error)) if error.cause == Cause::NoAccount && !needs_account => None,
        Err(error) => {
            return Err(Error::new(error).note(format_args!("this read was to tell whether {id} may be pruned")));
        }
    };
    Ok(live.filter(|live| is_kept_by_policy(annotations_of(live))).map(live_copy::as_orphan))
}

/// Returns the live object, if it exists and belongs to the Application.
fn read_own(session: &mut Session<'_>, id: &ObjectId, api_version: &str) -> Result<Option<Map>, LookupError> {
    let lookups = &mut session.context.lookups;
    if let Some(live) = lookups.live(id) {
        return Ok(Some(live));
    }
    let query = Query::new(api_version, &id.kind, &id.namespace, &id.name);
    match lookups.read(&query, SITE.to_owned()) {
        Ok(Some(found)) => Ok(lookups.live(&ObjectId::of(&found))),
        // With `remember`, templates do not see what their own revision created, but Argo CD would still prune it.
        Ok(None) => Ok(lookups.withheld(&query)?),
        Err(LookupError::Read(error)) if error.cause == Cause::UnknownKind => Ok(None),
        Err(error) => Err(error),
    }
}
