//! Which revision a render is, and which values it starts from.

use std::collections::BTreeSet;

use super::format::{Memory, Standing};
use super::objects::{Object, Objects, text_at};
use super::passes::{Pass, Passes};
use super::trace::{Offers, Traced};
use super::{offers_by_id, pins, takeover};
use crate::engine::value::{Map, Value};
use crate::engine::{Cause, Query};
use crate::release::{Notice, Tracker};
use crate::source::{Error, ObjectId, Result};

pub const INSTALL: u32 = 1;
/// How many upgrades came before the memory is not known.
const FIRST_UPGRADE: u32 = 2;

/// Stays in the stored revision, unless the source has changed. Only a pass can tell which files are the source's.
pub fn resume(passes: &mut Passes<'_>, mut memory: Memory) -> (Memory, Pass) {
    let pass = passes.run(&memory, offers_by_id(&memory.values));
    if pass.source == memory.source {
        return (memory, pass);
    }
    memory.revision = memory.revision.saturating_add(1);
    memory.clock = passes.entropy.time();
    memory.pins = Default::default();
    memory.values.retain(|value| value.standing != Standing::PerRevision);
    let pass = passes.run(&memory, offers_by_id(&memory.values));
    (memory, pass)
}

/// What was there before a source had a memory.
pub struct Predecessor {
    secrets: Objects,
    is_running: bool,
}

/// Makes a source's first memory, with the values of the install that is running, if one is.
pub fn take_over(passes: &mut Passes<'_>) -> Result<(Memory, Pass, Predecessor)> {
    let was_deployed = passes.tracker.status().was_deployed;
    let mut memory = Memory::new(if was_deployed { FIRST_UPGRADE } else { INSTALL }, passes.entropy.time());
    let first = passes.run(&memory, Offers::new());
    let looked_up = Objects::new(first.pins.shown().map(Value::from), &passes.inputs.namespace);

    // A chart that finds its Secret generates nothing for it. Only as an install does it show what it once generated.
    let is_in_the_way = looked_up.iter().next().is_some() || was_deployed && first.report.result.is_err();
    let install = is_in_the_way.then(|| {
        let mut blank = Memory::new(INSTALL, memory.clock);
        blank.pins = first.pins.all_absent();
        passes.run(&blank, Offers::new())
    });
    let traced: Vec<_> = [&first].into_iter().chain(&install).map(|pass| (passes.trace(&memory, pass), pass)).collect();
    let secrets = live_secrets(passes, traced.iter().flat_map(|(calls, _)| *calls))?;
    for (calls, pass) in traced {
        for value in takeover::adopt(calls, &pass.output, &secrets) {
            if !memory.values.iter().any(|known| known.places == value.places && known.generated == value.generated) {
                memory.values.push(value);
            }
        }
    }

    // A first sync that has failed leaves hooks and a Namespace behind, which are no install.
    let is_trace_of_install = |object: &Object| {
        !object.is_hook()
            && object.id.kind != "Namespace"
            && object.value.as_map().is_some_and(|it| is_ours(passes.tracker, it))
    };
    let has_objects = looked_up.iter().chain(secrets.iter()).any(is_trace_of_install);
    let pass = match install {
        // The cluster is new, and the chart demands on an upgrade the passwords that have gone with the old one.
        Some(install) if !has_objects && looked_up.iter().next().is_none() && install.report.result.is_ok() => {
            memory.revision = INSTALL;
            if memory.values.is_empty() { install } else { passes.run(&memory, offers_by_id(&memory.values)) }
        }
        _ if memory.values.is_empty() && (was_deployed || !has_objects) => first,
        _ => {
            memory.revision = if has_objects { FIRST_UPGRADE } else { memory.revision };
            passes.run(&memory, offers_by_id(&memory.values))
        }
    };
    let is_running = memory.revision > INSTALL;
    Ok((memory, pass, Predecessor { secrets, is_running }))
}

/// The live own Secrets in which these calls' values would stand.
fn live_secrets<'a>(passes: &mut Passes<'_>, calls: impl Iterator<Item = &'a Traced>) -> Result<Objects> {
    let places: Vec<_> = calls.flat_map(|call| &call.places).collect();
    let mut wanted: BTreeSet<ObjectId> = places.iter().filter(|it| it.is_in_secret()).map(|it| it.object()).collect();
    // No live Secret has a name that was drawn just now, and no Role could allow reading it.
    for place in places.iter().filter(|place| place.field == "metadata.name" || place.lasting_name() != place.name) {
        wanted.remove(&place.object());
    }
    let mut secrets = Vec::new();
    for id in wanted {
        match passes.read(&Query::new("v1", "Secret", &id.namespace, &id.name)) {
            Ok(answer) => {
                secrets.extend(answer.as_deref().and_then(pins::parse).filter(|it| is_ours(passes.tracker, it)))
            }
            // A new Application has nothing to take over, so it need not be given the right to.
            Err(error) if error.cause == Cause::Forbidden && !passes.tracker.status().was_deployed => {}
            Err(error) => {
                return Err(Error::new(error).note(format_args!(
                    "the source has no memory yet, so the parameter remember must read {id} to keep its values"
                )));
            }
        }
    }
    Ok(Objects::new(secrets.into_iter().map(Value::from), &passes.inputs.namespace))
}

/// Whether the Application has deployed the object, or `helm install` has before the release moved to Argo CD.
fn is_ours(tracker: &dyn Tracker, object: &Map) -> bool {
    let release = text_at(&object.clone().into(), &["metadata", "annotations", "meta.helm.sh/release-name"]);
    tracker.owns(object) || !release.is_empty()
}

impl Predecessor {
    /// Names the fields that the next sync will change, because their values could not be taken over.
    pub fn losses(&self, calls: &[Traced], output: &Objects) -> Option<Notice> {
        let places = takeover::losses(calls, output, &self.secrets, self.is_running);
        let fields: Vec<String> = places.iter().map(ToString::to_string).collect();
        let message = format!(
            "the parameter remember could not take over these values, so the next sync changes them: {}",
            fields.join("; ")
        );
        (!fields.is_empty()).then(|| Notice::new("NotTakenOver", message))
    }
}
