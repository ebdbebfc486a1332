//! This module decides which revision a render is, and which values it starts from.

use std::collections::BTreeSet;

use super::format::{Memory, ValueState};
use super::objects::{IndexedObject, IndexedObjects, text_at};
use super::passes::{Pass, Passes};
use super::trace::{TracedCall, ValuesByCall};
use super::{pins, remembered_by_call, takeover};
use crate::engine::value::{Map, Value};
use crate::engine::{Cause, Query};
use crate::release::{Notice, Tracker};
use crate::source::{Error, ObjectId, Result};

pub const INSTALL: u32 = 1;
/// A running install is taken over as this revision, because the number of its earlier upgrades is unknown.
const FIRST_UPGRADE: u32 = 2;

/// Continues the stored revision, or starts the next if the source has changed. Only a pass can tell which files the
/// source uses.
pub fn resume(passes: &mut Passes<'_>, mut memory: Memory) -> (Memory, Pass) {
    let pass = passes.run(&memory, remembered_by_call(&memory.values));
    if pass.source == memory.source {
        return (memory, pass);
    }
    memory.revision = memory.revision.saturating_add(1);
    memory.clock = passes.entropy.time();
    memory.pins = Default::default();
    memory.values.retain(|value| value.standing != ValueState::PerRevision);
    let pass = passes.run(&memory, remembered_by_call(&memory.values));
    (memory, pass)
}

/// Describes what was deployed before a source had a memory.
pub struct PriorInstall {
    secrets: IndexedObjects,
    is_running: bool,
}

/// Creates a source's first memory, with the values of the running install if there is one.
pub fn take_over(passes: &mut Passes<'_>) -> Result<(Memory, Pass, PriorInstall)> {
    let was_deployed = passes.tracker.status().was_deployed;
    let mut memory = Memory::new(if was_deployed { FIRST_UPGRADE } else { INSTALL }, passes.entropy.time());
    let first = passes.run(&memory, ValuesByCall::new());
    let looked_up = IndexedObjects::new(first.pins.shown().map(Value::from), &passes.inputs.namespace);

    // A chart that finds its Secret generates nothing for it. Only an install shows what the chart once generated.
    let needs_install_pass = looked_up.iter().next().is_some() || was_deployed && first.report.result.is_err();
    let install = if needs_install_pass {
        let mut blank = Memory::new(INSTALL, memory.clock);
        blank.pins = first.pins.all_absent();
        Some(passes.run(&blank, ValuesByCall::new()))
    } else {
        None
    };
    let traced: Vec<_> = [&first].into_iter().chain(&install).map(|pass| (passes.trace(&memory, pass), pass)).collect();
    let secrets = live_secrets(passes, traced.iter().flat_map(|(calls, _)| *calls))?;
    for (calls, pass) in traced {
        for value in takeover::adopt(calls, &pass.output, &secrets) {
            if !memory.values.iter().any(|known| known.places == value.places && known.generated == value.generated) {
                memory.values.push(value);
            }
        }
    }

    // A failed first sync leaves hooks and a Namespace behind, which do not count as an install.
    let is_trace_of_install = |object: &IndexedObject| {
        !object.is_hook()
            && object.id.kind != "Namespace"
            && object.value.as_map().is_some_and(|it| is_ours(passes.tracker, it))
    };
    let has_objects = looked_up.iter().chain(secrets.iter()).any(is_trace_of_install);
    let pass = match install {
        // The cluster is new. An upgrade would fail, because the chart requires passwords that were in the old cluster.
        Some(install) if !has_objects && looked_up.iter().next().is_none() && install.report.result.is_ok() => {
            memory.revision = INSTALL;
            if memory.values.is_empty() { install } else { passes.run(&memory, remembered_by_call(&memory.values)) }
        }
        _ if memory.values.is_empty() && (was_deployed || !has_objects) => first,
        _ => {
            memory.revision = if has_objects { FIRST_UPGRADE } else { memory.revision };
            passes.run(&memory, remembered_by_call(&memory.values))
        }
    };
    let is_running = memory.revision > INSTALL;
    Ok((memory, pass, PriorInstall { secrets, is_running }))
}

/// Returns the live own Secrets that would hold these calls' values.
fn live_secrets<'a>(passes: &mut Passes<'_>, calls: impl Iterator<Item = &'a TracedCall>) -> Result<IndexedObjects> {
    let places: Vec<_> = calls.flat_map(|call| &call.places).collect();
    let mut wanted: BTreeSet<ObjectId> = places.iter().filter(|it| it.is_in_secret()).map(|it| it.object()).collect();
    // No live Secret has a name that was generated just now, and no Role could allow reading it.
    for place in places.iter().filter(|place| place.field == "metadata.name" || place.lasting_name() != place.name) {
        wanted.remove(&place.object());
    }
    let mut secrets = Vec::new();
    for id in wanted {
        match passes.read(&Query::new("v1", "Secret", &id.namespace, &id.name)) {
            Ok(answer) => {
                secrets.extend(answer.as_deref().and_then(pins::parse).filter(|it| is_ours(passes.tracker, it)))
            }
            // A new Application has nothing to take over, so it needs no permission to read the Secret.
            Err(error) if error.cause == Cause::Forbidden && !passes.tracker.status().was_deployed => {}
            Err(error) => {
                return Err(Error::new(error).note(format_args!(
                    "the source has no memory yet, so the parameter remember must read {id} to keep its values"
                )));
            }
        }
    }
    Ok(IndexedObjects::new(secrets.into_iter().map(Value::from), &passes.inputs.namespace))
}

/// Returns whether the Application deployed the object, or `helm install` did before the release moved to Argo CD.
fn is_ours(tracker: &dyn Tracker, object: &Map) -> bool {
    let release = text_at(&object.clone().into(), &["metadata", "annotations", "meta.helm.sh/release-name"]);
    tracker.owns(object) || !release.is_empty()
}

impl PriorInstall {
    /// Names the fields that the next sync will change, because their values could not be taken over.
    pub fn losses(&self, calls: &[TracedCall], output: &IndexedObjects) -> Option<Notice> {
        let places = takeover::losses(calls, output, &self.secrets, self.is_running);
        if places.is_empty() {
            return None;
        }
        let fields: Vec<String> = places.iter().map(ToString::to_string).collect();
        let message = format!(
            "the parameter remember could not take over these values, so the next sync changes them: {}",
            fields.join("; ")
        );
        Some(Notice::new("NotTakenOver", message))
    }
}
