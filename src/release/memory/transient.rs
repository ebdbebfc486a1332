//! This module handles the transient objects that a template renders only while an own object is absent. Those are
//! hooks, and objects that the cluster deletes when their work is done.
//!
//! The pins keep the own object absent for a whole revision. Helm would create the hook once, but Argo CD would delete
//! and recreate it at each sync, with any data that it holds. So the live cluster decides on transient objects.

use bstr::ByteSlice;

use super::format::Memory;
use super::objects::{IndexedObject, IndexedObjects};
use super::passes::{Pass, Passes};
use super::trace::used_by_call;
use crate::engine::yaml;
use crate::release::own_objects::is_deleted_when_done;

/// Returns the pass's output without the transient objects that were already created, or `None` if nothing changes.
pub fn without_finished(passes: &mut Passes<'_>, memory: &Memory, pass: &Pass) -> Option<Vec<u8>> {
    let stream = pass.report.result.as_ref().ok()?;
    let is_transient = |object: &&IndexedObject| object.is_hook() || is_deleted_when_done(&object.value);
    if !pass.output.iter().any(|object| is_transient(&object)) || !passes.hides_live_objects(&pass.pins) {
        return None;
    }
    let mut unpinned = Memory::new(memory.revision, memory.clock);
    unpinned.pins = pass.pins.without_absent();
    let present = passes.run(&unpinned, used_by_call(&pass.used));
    // If the chart refuses to install twice, this pass shows nothing, so the output stays as it is.
    present.report.result.as_ref().ok()?;
    let is_finished =
        |object: &&IndexedObject| present.output.get(&object.id).is_none() || present.report.kept.contains(&object.id);
    let finished: Vec<&IndexedObject> = pass.output.iter().filter(is_transient).filter(is_finished).collect();
    if finished.is_empty() {
        return None;
    }

    let mut rewritten = Vec::new();
    for document in documents(stream) {
        let may_be_finished = finished.iter().any(|object| document.contains_str(&object.id.name));
        let objects = IndexedObjects::parse(if may_be_finished { document } else { b"" }, &passes.inputs.namespace);
        match objects.iter().collect::<Vec<_>>()[..] {
            [object] if finished.iter().any(|it| it.id == object.id) => {
                if let Some(kept) = present.output.get(&object.id) {
                    rewritten.extend([b"---\n", &yaml::write(&kept.value).ok()?[..]].concat());
                }
            }
            _ => rewritten.extend_from_slice(document),
        }
    }
    Some(rewritten)
}

/// Splits a render's stream into documents, each with the separator before it.
fn documents(stream: &[u8]) -> Vec<&[u8]> {
    let starts = stream.find_iter("\n---\n").map(|newline| newline + 1);
    let bounds: Vec<usize> = [0].into_iter().chain(starts).chain([stream.len()]).collect();
    bounds.windows(2).map(|pair| &stream[pair[0]..pair[1]]).collect()
}
