//! This module finds a partial's file by its name.

use std::cmp::Reverse;
use std::collections::BTreeMap;

/// Maps the names of partials to the numbers of their `_*.hbs` files.
pub struct Partials {
    scope: PartialScope,
    /// The key is a name that a file can be included by, and that file's path.
    numbers: BTreeMap<(String, String), usize>,
}

/// The scope says which partials a template can include.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum PartialScope {
    Anywhere,
    /// A template can include the partials in its own folder and in the folders above it.
    Above,
}

impl Partials {
    pub fn new(scope: PartialScope) -> Self {
        Self { scope, numbers: BTreeMap::new() }
    }

    pub fn add(&mut self, path: &str, number: usize) {
        for name in names(path) {
            self.numbers.insert((name, path.to_owned()), number);
        }
    }

    /// Finds a partial's number. Of several partials with one name, the one that shares most folders with `template`
    /// wins, and then the shallowest.
    pub fn find(&self, name: &str, template: &str) -> Option<usize> {
        let mut folders = folder_ends(template).rev().map(|end| &template[..end]);
        folders.find_map(|folder| self.shallowest_in(folder, name))
    }

    fn shallowest_in(&self, folder: &str, name: &str) -> Option<usize> {
        let from_folder = self.numbers.range((name.to_owned(), folder.to_owned())..);
        let same_name = from_folder.take_while(|((found, _), _)| found == name);
        let below = same_name.map_while(|((_, path), number)| {
            let depth = path.strip_prefix(folder)?.matches('/').count();
            Some((Reverse(depth), *number))
        });
        let (Reverse(depth), number) = below.max()?;
        (depth == 0 || self.scope == PartialScope::Anywhere).then_some(number)
    }
}

/// Returns the name by which the crate knows the partial with this number.
pub fn registered_name(number: usize) -> String {
    format!("partial {number}")
}

/// Returns the names of a partial: `a/_b.hbs` is `b`, `_b` and `_b.hbs`, each also with `a/` before it.
fn names(path: &str) -> Vec<String> {
    let (folder, name) = path.split_at(folder_ends(path).next_back().unwrap_or(0));
    let stem = name.rsplit_once('.').map_or(name, |(stem, _)| stem);
    let names = [name, stem, stem.strip_prefix('_').unwrap_or(stem)];
    folder_ends(folder).flat_map(|start| names.map(|name| [&folder[start..], name].concat())).collect()
}

/// Yields zero, and the offset after each `/`.
fn folder_ends(path: &str) -> impl DoubleEndedIterator<Item = usize> {
    [0].into_iter().chain(path.match_indices('/').map(|(slash, _)| slash + 1))
}
