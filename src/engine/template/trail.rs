//! Identifies a call by the includes and loops that led to it, in terms that outlast edits elsewhere in the templates.

use std::rc::Rc;

use sha2::{Digest, Sha256};

use super::{FileOrigin, ParsedFile, Site};
use crate::engine::value::Value;

/// A line may be a whole minified document, of which only the end says anything about a call.
const LINE_BYTES: usize = 200;

/// A step is a running `include`, `template` or `tpl`, or the current iteration of a `range`.
pub struct TrailStep(pub(super) StepKind);

pub(super) enum StepKind {
    /// `name` is empty for a `tpl` string.
    Call {
        caller: Rc<ParsedFile>,
        offset: u32,
        callee: Rc<ParsedFile>,
        name: Value,
        dot: Value,
        is_top_dot: bool,
    },
    Element {
        key: Value,
        element: Value,
    },
}

/// An address is three digests that tell a call from others.
pub struct Address {
    /// Digests the file's name, and the text of each step's line and of the call's line up to the call, but no offset
    /// or line number. A call has the same name when its file is included, as for a checksum, as when it runs by
    /// itself.
    pub name: [u8; 32],
    /// Digests the same as `name`, and also the steps that led into an included file.
    pub route: [u8; 32],
    /// Digests the exact offsets too. Calls share a position only in a loop over numbers or equal elements.
    pub position: [u8; 32],
}

impl Site<'_> {
    pub fn address(&self) -> Address {
        let start = self.trail.iter().find_map(TrailStep::site).unwrap_or(*self);
        let mut name = Sha256::new();
        feed(&mut name, file_name(start.file));
        let mut route = name.clone();
        let mut position = name.clone();
        for step in self.trail {
            let described = step.describe();
            match step.included_file() {
                Some(file) => {
                    name = Sha256::new();
                    feed(&mut name, file_name(file));
                }
                None => name.update(&described),
            }
            route.update(&described);
            position.update(&described);
            position.update(step.site().map(|site| site.offsets()).unwrap_or_default());
        }
        feed(&mut name, &self.lead_in());
        feed(&mut route, &self.lead_in());
        position.update(self.offsets());
        Address { name: name.finalize().into(), route: route.finalize().into(), position: position.finalize().into() }
    }

    fn offsets(&self) -> Vec<u8> {
        [&self.offset.to_le_bytes()[..], &self.offset_in_tpl.to_le_bytes()].concat()
    }

    /// Returns the line as far as the end of the function's name, without white space and trim markers.
    fn lead_in(&self) -> Vec<u8> {
        let (before, after) = self.source.split_at(self.offset.min(self.source.len()));
        let before = &before[before.len().saturating_sub(LINE_BYTES)..];
        let line = &before[memchr::memrchr(b'\n', before).map_or(0, |newline| newline + 1)..];
        let function = after.iter().take_while(|byte| byte.is_ascii_alphanumeric());
        line.iter().chain(function).copied().filter(|byte| !byte.is_ascii_whitespace() && *byte != b'-').collect()
    }
}

impl TrailStep {
    fn site(&self) -> Option<Site<'_>> {
        match &self.0 {
            StepKind::Call { caller, offset, .. } => Some(caller.site(*offset)),
            StepKind::Element { .. } => None,
        }
    }

    /// Returns the name of a file that has output of its own, if this step runs it as it would run by itself.
    fn included_file(&self) -> Option<&str> {
        let StepKind::Call { callee, name, is_top_dot: true, .. } = &self.0 else { return None };
        let FileOrigin::Named(file) = &callee.origin else { return None };
        let is_partial = file.rsplit('/').next().is_some_and(|base| base.starts_with('_'));
        (name.as_str() == Some(file) && !is_partial).then_some(file)
    }

    fn describe(&self) -> Vec<u8> {
        match &self.0 {
            StepKind::Call { caller, offset, name, dot, .. } => {
                [caller.site(*offset).lead_in(), strings_of(name), strings_of(dot)].concat()
            }
            StepKind::Element { key: key @ Value::String(_), .. } => strings_of(key),
            StepKind::Element { element, .. } => {
                let paths: [&[&str]; 3] = [&["metadata", "namespace"], &["metadata", "name"], &["name"]];
                let names: Vec<u8> =
                    paths.iter().filter_map(|path| element.at(path)).flat_map(|it| strings_of(&it)).collect();
                if names.is_empty() { strings_of(element) } else { names }
            }
        }
    }
}

/// A plain folder's files go by two names, with and without `./`.
fn file_name(name: &str) -> &[u8] {
    name.trim_start_matches("./").as_bytes()
}

/// Concatenates a string, or the strings directly in a list or a map, each with a zero byte after it.
fn strings_of(value: &Value) -> Vec<u8> {
    let members = match value {
        Value::Map(map) => map.entries().into_iter().map(|(_, member)| member).collect(),
        Value::List(list) => list.to_vec(),
        other => vec![other.clone()],
    };
    members.iter().filter_map(Value::as_string).flat_map(|text| text.iter().copied().chain([0])).collect()
}

fn feed(hash: &mut Sha256, part: &[u8]) {
    hash.update(part);
    hash.update([0]);
}
