//! Hooks, and objects that the cluster deletes when their work is done, which a template makes only while an own
//! object is absent.
//!
//! The pins keep that object absent for a whole revision. Helm would make such a hook once, but Argo CD would delete
//! and make it again at each sync, with any data that it holds. So for these objects the cluster as it is has the say.

use bstr::ByteSlice;

use super::format::Memory;
use super::objects::{Object, Objects};
use super::passes::{Pass, Passes};
use super::trace::offers_of;
use crate::engine::yaml;
use crate::release::own_objects::goes_by_itself;

/// The pass's output without those that have been made, or `None` if it can stay as it is.
pub fn without_finished(passes: &mut Passes<'_>, memory: &Memory, pass: &Pass) -> Option<Vec<u8>> {
    let stream = pass.report.result.as_ref().ok()?;
    let is_transient = |object: &&Object| object.is_hook() || goes_by_itself(&object.value);
    if !pass.output.iter().any(|object| is_transient(&object)) || !passes.hides_live_objects(&pass.pins) {
        return None;
    }
    let mut unpinned = Memory::new(memory.revision, memory.clock);
    unpinned.pins = pass.pins.without_absent();
    let present = passes.run(&unpinned, offers_of(&pass.used));
    // A chart that refuses to install twice tells nothing.
    present.report.result.as_ref().ok()?;
    let is_finished =
        |object: &&Object| present.output.get(&object.id).is_none() || present.report.kept.contains(&object.id);
    let finished: Vec<&Object> = pass.output.iter().filter(is_transient).filter(is_finished).collect();
    if finished.is_empty() {
        return None;
    }

    let mut rewritten = Vec::new();
    for document in documents(stream) {
        let may_be_finished = finished.iter().any(|object| document.contains_str(&object.id.name));
        let objects = Objects::parse(if may_be_finished { document } else { b"" }, &passes.inputs.namespace);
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

/// Each document of a render's stream, with the separator before it.
fn documents(stream: &[u8]) -> Vec<&[u8]> {
    let starts = stream.find_iter("\n---\n").map(|newline| newline + 1);
    let bounds: Vec<usize> = [0].into_iter().chain(starts).chain([stream.len()]).collect();
    bounds.windows(2).map(|pair| &stream[pair[0]..pair[1]]).collect()
}
