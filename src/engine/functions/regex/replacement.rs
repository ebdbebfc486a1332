//! Expands `$1`, `${name}` and `$$` in Go's replacement templates.

use bstr::ByteSlice;

use super::pattern::{Groups, Pattern};
use crate::engine::functions::runes;

pub struct Replacement<'a> {
    pieces: Vec<ReplacementPiece<'a>>,
}

enum ReplacementPiece<'a> {
    Text(&'a [u8]),
    /// Expands to the first of these groups that took part in the match, if any did.
    Group(Vec<usize>),
}

impl<'a> Replacement<'a> {
    pub fn literal(text: &'a [u8]) -> Self {
        Self { pieces: vec![ReplacementPiece::Text(text)] }
    }

    pub fn parse(mut template: &'a [u8], pattern: &Pattern) -> Self {
        let mut pieces = Vec::new();
        while let Some((text, after)) = template.split_once_str("$") {
            let (piece, rest) = match split_name(after) {
                Some((name, rest)) => (
                    ReplacementPiece::Group(
                        number(name).map_or_else(|| pattern.groups_named(name), |number| vec![number]),
                    ),
                    rest,
                ),
                None => (ReplacementPiece::Text(b"$"), after.strip_prefix(b"$").unwrap_or(after)),
            };
            pieces.extend([ReplacementPiece::Text(text), piece]);
            template = rest;
        }
        pieces.push(ReplacementPiece::Text(template));
        Self { pieces }
    }

    /// Yields the parts of the text that replaces one match in `subject`.
    pub fn expand(&self, subject: &'a [u8], groups: &Groups) -> impl Iterator<Item = &'a [u8]> {
        self.pieces.iter().filter_map(move |piece| match piece {
            ReplacementPiece::Text(text) => Some(*text),
            ReplacementPiece::Group(numbers) => {
                subject.get(numbers.iter().find_map(|&number| groups.get(number)?.clone())?)
            }
        })
    }
}

/// Splits off `name` or `{name}`. A name is as long as it can be, so `$1x` names the group `1x`.
fn split_name(text: &[u8]) -> Option<(&[u8], &[u8])> {
    let braced = text.strip_prefix(b"{");
    let text = braced.unwrap_or(text);
    let in_name = |&rune: &char| rune == '_' || runes::is_letter(rune) || runes::is_digit(rune);
    let (name, rest) = text.split_at(runes::decode(text).take_while(in_name).map(char::len_utf8).sum());
    let rest = if braced.is_some() { rest.strip_prefix(b"}")? } else { rest };
    (!name.is_empty()).then_some((name, rest))
}

fn number(name: &[u8]) -> Option<usize> {
    if name.len() > 1 && name.starts_with(b"0") { None } else { name.to_str().ok()?.parse().ok() }
}
