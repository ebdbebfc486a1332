//! Finding output that changes on every render, by rendering again as if the first output had been deployed.
//!
//! That a template draws a random value proves nothing: it may be a default that goes unused, or be kept by a lookup
//! from then on.

use std::collections::BTreeSet;

use data_encoding::BASE64;
use jiff::{SignedDuration, Timestamp};
use serde_json::Value as Json;

use super::objects::{self, Objects};
use crate::cli::job::{Job, Recording};
use crate::cluster::{Query, ReadError, Reader};
use crate::engine::functions::Entropy;
use crate::source::ObjectId;

/// Long enough to change every field of a date.
const LATER: SignedDuration = SignedDuration::from_secs(400 * 24 * 3600 + 3600 + 60 + 1);

/// A line for each object that differs, or the second render's error.
pub fn find(job: &Job, first: &Objects, cluster: &mut Recording) -> Result<Vec<String>, String> {
    if let Some(pipe) = job.inputs.flags.files.iter().find(|path| !path.is_file()) {
        return Err(format!("the values in {} can be read only once", pipe.display()));
    }
    let mut seed = [0; 32];
    getrandom::fill(&mut seed).map_err(|error| error.to_string())?;
    let later = Timestamp::now().checked_add(LATER).map_err(|error| error.to_string())?;
    let report = job.render_with(
        &cluster.cluster.clone(),
        cluster.discover(),
        &mut Deployed { cluster, objects: first },
        &mut Entropy::new(seed, later),
    );
    let second = Objects::parse(&report.result.map_err(|error| error.to_string())?);

    let kinds_with_new_names: BTreeSet<_> =
        second.iter().filter(|(id, _)| first.get(id).is_none()).map(|(id, _)| &id.kind).collect();
    let changes = first.iter().filter_map(|(id, before)| match second.get(id) {
        // An object that was kept has gained what the cluster adds.
        Some(_) if report.kept.contains(id) => None,
        Some(after) => objects::list_fields(id, changed_fields(before, after).into_iter()),
        None => kinds_with_new_names.contains(&id.kind).then(|| format!("{}: metadata.name", objects::describe(id))),
    });
    Ok(changes.collect())
}

/// A field that only one side has is the template's answer to finding its object, and will not change again.
fn changed_fields(before: &Json, after: &Json) -> Vec<String> {
    let after = objects::leaves(after);
    let changed =
        objects::leaves(before).into_iter().filter(|(path, old)| after.get(path).is_some_and(|new| new != old));
    changed.map(|(path, _)| path).collect()
}

/// The cluster, with a render's objects applied to it.
struct Deployed<'a> {
    cluster: &'a mut dyn Reader,
    objects: &'a Objects,
}

impl Reader for Deployed<'_> {
    fn read(&mut self, query: &Query) -> Result<Option<Vec<u8>>, ReadError> {
        let answer = self.cluster.read(query)?;
        let is_asked_for = |(id, object): &(&ObjectId, &Json)| {
            (object["apiVersion"] == *query.api_version && id.kind == query.kind && id.name == query.name)
                && (id.namespace.is_empty() || id.namespace == query.namespace)
        };
        let Some((_, rendered)) = self.objects.iter().find(is_asked_for).filter(|_| !query.name.is_empty()) else {
            return Ok(answer);
        };
        let mut live = answer.and_then(|text| serde_json::from_slice(&text).ok()).unwrap_or_default();
        overlay(&mut live, stored(rendered.clone(), query));
        Ok(Some(live.to_string().into_bytes()))
    }
}

/// An object as the API server would keep it.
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
