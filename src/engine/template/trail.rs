//! The way by which a render has come to a call, in terms that outlast edits elsewhere in its templates.

use std::rc::Rc;

use sha2::{Digest, Sha256};

use super::{File, Origin, Site};
use crate::engine::value::Value;

/// A line may be a whole minified document, of which only the end says anything about a call.
const LINE_BYTES: usize = 200;

/// A running `include`, `template` or `tpl`, or the present turn of a `range`.
pub struct Step(pub(super) Via);

pub(super) enum Via {
    /// `name` is empty for a `tpl` string.
    Call {
        caller: Rc<File>,
        offset: u32,
        callee: Rc<File>,
        name: Value,
        dot: Value,
        is_top_dot: bool,
    },
    Element {
        key: Value,
        element: Value,
    },
}

/// Three digests that tell a call from others.
pub struct Address {
    /// Of the file, and of each step's and the call's own line up to the call. It has no offset or line number.
    /// A file that another includes, as for a checksum, has the same names as when it runs by itself.
    pub name: [u8; 32],
    /// The same, with the way into an included file.
    pub route: [u8; 32],
    /// Of the exact offsets. Only the turns of a loop over numbers or equal elements have one position.
    pub position: [u8; 32],
}

impl Site<'_> {
    pub fn address(&self) -> Address {
        let start = self.trail.iter().find_map(Step::site).unwrap_or(*self);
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
            position.update(step.site().map_or(0, |site| site.offset).to_le_bytes());
        }
        feed(&mut name, &self.lead_in());
        feed(&mut route, &self.lead_in());
        position.update(self.offset.to_le_bytes());
        Address { name: name.finalize().into(), route: route.finalize().into(), position: position.finalize().into() }
    }

    /// The line as far as the end of the function's name, without white space and trim markers.
    fn lead_in(&self) -> Vec<u8> {
        let (before, after) = self.source.split_at(self.offset.min(self.source.len()));
        let before = &before[before.len().saturating_sub(LINE_BYTES)..];
        let line = &before[memchr::memrchr(b'\n', before).map_or(0, |newline| newline + 1)..];
        let function = after.iter().take_while(|byte| byte.is_ascii_alphanumeric());
        line.iter().chain(function).copied().filter(|byte| !byte.is_ascii_whitespace() && *byte != b'-').collect()
    }
}

impl Step {
    fn site(&self) -> Option<Site<'_>> {
        match &self.0 {
            Via::Call { caller, offset, .. } => Some(caller.site(*offset)),
            Via::Element { .. } => None,
        }
    }

    /// The name of a file that has output of its own, if this step runs one as it would run by itself.
    fn included_file(&self) -> Option<&str> {
        let Via::Call { callee, name, is_top_dot: true, .. } = &self.0 else { return None };
        let Origin::Named(file) = &callee.origin else { return None };
        let is_partial = file.rsplit('/').next().is_some_and(|base| base.starts_with('_'));
        (name.as_str() == Some(file) && !is_partial).then_some(file)
    }

    fn describe(&self) -> Vec<u8> {
        match &self.0 {
            Via::Call { caller, offset, name, dot, .. } => {
                [caller.site(*offset).lead_in(), strings_of(name), strings_of(dot)].concat()
            }
            Via::Element { key: key @ Value::String(_), .. } => strings_of(key),
            Via::Element { element, .. } => {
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

/// A string, or the strings directly in a list or a map, each with a zero byte after it.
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
