//! Implements Sprig's path functions. They look only at the text, and the `os` forms behave as on Linux.

use bstr::ByteSlice;

use super::{Function, functions};
use crate::engine::value::Str;

pub static FUNCTIONS: &[Function] = functions! {
    "base" | "osBase" => |path: Str| path.share(base(&path)),
    "dir" | "osDir" => |path: Str| clean(split_name(&path).0),
    "ext" | "osExt" => |path: Str| path.share(extension(&path)),
    "clean" | "osClean" => |path: Str| clean(&path),
    "isAbs" | "osIsAbs" => |path: Str| path.starts_with(b"/"),
};

fn base(path: &[u8]) -> &[u8] {
    let without_name: &[u8] = if path.is_empty() { b"." } else { b"/" };
    path.rsplit_str("/").find(|name| !name.is_empty()).unwrap_or(without_name)
}

fn extension(path: &[u8]) -> &[u8] {
    let (_, name) = split_name(path);
    name.split_at(name.rfind_byte(b'.').unwrap_or(name.len())).1
}

/// Splits after the last slash.
fn split_name(path: &[u8]) -> (&[u8], &[u8]) {
    path.split_at(path.rfind_byte(b'/').map_or(0, |slash| slash + 1))
}

/// Returns the shortest path that means the same, provided that no part of it is a link.
fn clean(path: &[u8]) -> Vec<u8> {
    let is_absolute = path.starts_with(b"/");
    let mut names: Vec<&[u8]> = Vec::new();
    for name in path.split_str("/") {
        match name {
            b"" | b"." => {}
            b".." if is_absolute || names.last().is_some_and(|last| last != b"..") => _ = names.pop(),
            _ => names.push(name),
        }
    }
    match names.join(&b'/') {
        relative if is_absolute => [b"/", relative.as_slice()].concat(),
        relative if relative.is_empty() => b".".to_vec(),
        relative => relative,
    }
}
