//! A context is the text around a generated value. It distinguishes the unnamed entries of a list or a file.

use std::collections::{BTreeSet, HashSet};

use bstr::ByteSlice;
use data_encoding::BASE64;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::objects::{FieldChange, IndexedObject};
use crate::engine::functions::Generated;

/// Up to this many lines above and below a value may belong to its entry.
const NEAR_LINES: usize = 3;
/// Limiting the words of a context bounds the memory's size.
const MAX_WORDS: usize = 24;

/// Holds digests of words. A state file keeps them, so they are cut short enough not to reveal a neighbouring secret.
pub type Words = BTreeSet<u16>;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Surroundings {
    /// These words come from the value's line, and from the other fields of its list item.
    #[serde(skip_serializing_if = "Words::is_empty")]
    pub entry: Words,
    #[serde(skip_serializing_if = "Words::is_empty")]
    above: Words,
    #[serde(skip_serializing_if = "Words::is_empty")]
    below: Words,
}

/// Holds the words of generated values. Contexts exclude them, or a value in a wrong entry would attract others there.
pub struct GeneratedWords(HashSet<Vec<u8>>);

impl GeneratedWords {
    pub fn of<'a>(values: impl Iterator<Item = &'a Generated>) -> Self {
        let texts = values.flat_map(|generated| generated.key.iter().chain([&generated.value]));
        let forms: Vec<String> = texts.flat_map(|text| [text.clone(), BASE64.encode(text.as_bytes())]).collect();
        Self(forms.iter().flat_map(|text| words(text.as_bytes())).map(<[u8]>::to_vec).collect())
    }

    /// Adds the words that vanish when values are generated again, such as a password's checksum.
    pub fn add_derived(&mut self, changes: &[FieldChange<'_>]) {
        for change in changes {
            let Some(after) = change.after else { continue };
            let lasting: HashSet<&[u8]> = after.iter().flat_map(|text| words(text)).collect();
            let before = change.before.iter().flat_map(|text| words(text));
            self.0.extend(before.filter(|word| !lasting.contains(word)).map(<[u8]>::to_vec));

            // A word with a short value in it may turn up again on another line by chance.
            let [before, after] = change.texts();
            let line_pairs = before.lines().zip(after.lines()).filter(|(one, other)| one != other);
            for (before, after) in line_pairs {
                let staying: HashSet<&[u8]> = words(after).collect();
                for word in words(before).filter(|word| lasting.contains(word) && !staying.contains(word)) {
                    if self.0.iter().any(|generated| word.contains_str(generated)) {
                        self.0.insert(word.to_vec());
                    }
                }
            }
        }
    }

    /// Returns the digests of the words that were not generated. Each text has a label, so `a: x` differs from `b: x`.
    fn others<'a>(&self, texts: impl Iterator<Item = (&'a [u8], &'a [u8])>) -> Words {
        let labelled = texts.flat_map(|(label, text)| words(text).map(move |word| (label, word)));
        let others = labelled.filter(|(_, word)| !self.0.contains(*word));
        others.take(MAX_WORDS).map(|(label, word)| digest(label, word)).collect()
    }
}

impl Surroundings {
    /// `before` and `after` are the field's text on either side of the value.
    pub fn new(object: &IndexedObject, field: &str, [before, after]: [&[u8]; 2], generated: &GeneratedWords) -> Self {
        let mut above = before.rsplit_str("\n");
        let mut below = after.split_str("\n");
        let start = above.next().unwrap_or_default();
        let line = [start].into_iter().chain(below.next()).map(|text| (&b""[..], text));
        // The dash of a YAML list opens the entry, whose other lines are indented past it.
        let opens_entry = start.trim_ascii_start().starts_with(b"- ");
        let depth = indentation(start) + usize::from(opens_entry);
        Self {
            entry: generated.others(line.chain(siblings(object, field))),
            above: if opens_entry { Words::new() } else { generated.others(near(above, depth)) },
            below: generated.others(near(below, depth)),
        }
    }

    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    pub fn is_subset(&self, other: &Self) -> bool {
        self.entry.is_subset(&other.entry) && self.above.is_subset(&other.above) && self.below.is_subset(&other.below)
    }

    /// Counts the words that two contexts share in each of their parts, the most significant part first.
    pub fn likeness(&self, other: &Self) -> [usize; 3] {
        [(&self.entry, &other.entry), (&self.above, &other.above), (&self.below, &other.below)]
            .map(|(ours, theirs)| ours.intersection(theirs).count())
    }
}

/// Returns the words that touch a value and are nowhere else on its line, such as the `x` of `x{{ $password }}`.
pub fn affixes([before, after]: [&[u8]; 2]) -> Words {
    let mut left = before.rsplit_str("\n").next().unwrap_or_default().rsplit(is_separator);
    let mut right = after.split_str("\n").next().unwrap_or_default().split(is_separator);
    let touching = [left.next(), right.next()];
    let apart: HashSet<&[u8]> = left.chain(right).collect();
    let affixes = touching.into_iter().flatten().filter(|word| !word.is_empty() && !apart.contains(word));
    affixes.map(|word| digest(b"", word)).collect()
}

/// Removes the positions of list items from a path, so that `users[2].password` becomes `users[].password`.
pub fn without_positions(field: &str) -> String {
    let mut path = String::new();
    let mut copied = 0;
    for (start, end) in positions(field) {
        path += &field[copied..start];
        copied = end;
    }
    path + &field[copied..]
}

/// Returns the start and end offsets of the digits of each list position in a path.
fn positions(field: &str) -> impl Iterator<Item = (usize, usize)> {
    field.match_indices('[').filter_map(|(bracket, _)| {
        let (digits, _) = field[bracket + 1..].split_once(']')?;
        digits.parse::<usize>().is_ok().then_some((bracket + 1, bracket + 1 + digits.len()))
    })
}

/// Returns the other fields of each list item that contains `field`, with their paths relative to that item.
fn siblings<'a>(object: &'a IndexedObject, field: &'a str) -> impl Iterator<Item = (&'a [u8], &'a [u8])> {
    positions(field).flat_map(move |(_, end)| {
        let item = &field[..=end];
        let from_item = object.fields().range(item.to_owned()..);
        let inner = from_item.map_while(move |(path, layers)| Some((path, path.strip_prefix(item)?, layers.first()?)));
        let others = inner.filter(move |(path, rest, _)| *path != field && !rest.contains('['));
        others.map(|(_, rest, text)| (rest.as_bytes(), text.as_slice()))
    })
}

/// Returns an entry's nearest lines, labelled by distance. A `[section]` or an indent below `depth` ends the entry.
fn near<'a>(lines: impl Iterator<Item = &'a [u8]>, depth: usize) -> impl Iterator<Item = (&'a [u8], &'a [u8])> {
    const DISTANCES: [&[u8]; NEAR_LINES] = [b"1", b"2", b"3"];
    let settings = lines.filter(|line| !is_blank_or_comment(line));
    DISTANCES.into_iter().zip(settings.take_while(move |line| indentation(line) >= depth && !line.starts_with(b"[")))
}

pub fn indentation(line: &[u8]) -> usize {
    line.len() - line.trim_ascii_start().len()
}

pub fn is_blank_or_comment(line: &[u8]) -> bool {
    matches!(line.trim_ascii(), [] | [b'#' | b';', ..])
}

fn words(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    text.split(is_separator).filter(|word| !word.is_empty())
}

fn is_separator(byte: &u8) -> bool {
    byte.is_ascii() && !byte.is_ascii_alphanumeric()
}

fn digest(label: &[u8], word: &[u8]) -> u16 {
    let digest = Sha256::new().chain_update(label).chain_update([0]).chain_update(word).finalize();
    u16::from_be_bytes([digest[0], digest[1]])
}
