//! Finds the parts of messages that spell a Secret's value, in time linear in the size of messages and values.

use std::collections::BTreeSet;
use std::ops::Range;

use aho_corasick::{AhoCorasick, AhoCorasickKind};
use bstr::ByteSlice;
use data_encoding::BASE64;
use foldhash::HashSet;

use super::{DISTINCT, FRAGMENT};
use crate::engine::template::query_escaped;
use crate::engine::value::{fmt::write_quoted, json};

const STAND_IN: &str = "***";
/// A YAML error shows this many bytes of a long scalar.
const YAML_PREVIEW: usize = 7;
/// A value this long that is not text is a keystore, an archive or the like, and has no lines or settings.
const BLOB_BYTES: usize = 4 << 10;

/// Works out which bytes of the messages to hide, as the values are added one by one.
pub struct Redactor<'a> {
    /// Holds the fragments of the messages that have matched no value so far.
    unmatched: HashSet<&'a [u8]>,
    /// Marks the pairs of bytes that occur in the messages. A fragment with any other pair needs no look-up.
    pairs: Vec<bool>,
    /// This is true if a message could show bytes that are not text, as escapes or as U+FFFD.
    shows_binary: bool,
    /// Holds the spellings of values that are shorter than a fragment.
    short: HashSet<Vec<u8>>,
}

impl<'a> Redactor<'a> {
    pub fn new(messages: &[&'a str]) -> Self {
        let windows = |length| messages.iter().flat_map(move |message| message.as_bytes().windows(length));
        let mut pairs = vec![false; 1 << 16];
        windows(2).for_each(|pair| pairs[pair_index(pair)] = true);
        let shows_binary =
            messages.iter().any(|message| ["\u{fffd}", "\\x", "\\u", "\\0"].iter().any(|sign| message.contains(sign)));
        Self { unmatched: windows(FRAGMENT).collect(), pairs, shows_binary, short: HashSet::default() }
    }

    pub fn add_value(&mut self, value: &[u8]) {
        let is_blob = value.len() > BLOB_BYTES && value.contains(&0) && !value.is_utf8();
        for part in if is_blob { BTreeSet::from([value]) } else { parts(value) } {
            let encoded = BASE64.encode(part).into_bytes();
            self.add_spelling(part);
            self.add_spelling(&[part.get(..YAML_PREVIEW).unwrap_or(part), b"..."].concat());
            self.add_spelling(&encoded);
            // `fromSecret` gives base64 already, and is often encoded again by mistake.
            self.add_spelling(BASE64.encode(&encoded).as_bytes());
            if !is_blob {
                within_base64(part).chain([query_escaped(part)]).for_each(|spelling| self.add_spelling(&spelling));
            }
            if !part.iter().all(is_never_escaped) && (self.shows_binary || !is_blob) {
                escaped_spellings(part).iter().for_each(|spelling| self.add_spelling(spelling));
            }
        }
    }

    fn add_spelling(&mut self, spelling: &[u8]) {
        if spelling.len() < FRAGMENT {
            self.short.insert(spelling.to_vec());
        }
        let mut start = 0;
        while let Some(fragment) = spelling.get(start..start + FRAGMENT) {
            if !self.pairs[pair_index(&fragment[FRAGMENT - 2..])] {
                // Every fragment that starts before the last byte of this one has the same pair.
                start += FRAGMENT - 1;
                continue;
            }
            // The indentation of a file in a Secret is no secret, and that of the message must stay.
            if fragment.trim_ascii().len() >= DISTINCT {
                self.unmatched.remove(fragment);
            }
            start += 1;
        }
    }

    /// Replaces each match in the messages with `***`, unless the match lies within a `public` phrase.
    pub fn hide(&self, messages: &[&str], public: &[&str]) -> Vec<String> {
        let short = searcher(&self.short);
        let public = searcher(public.iter().filter(|phrase| !self.short.contains(phrase.as_bytes())));
        messages.iter().map(|message| hide_matches(message, self.matches(message, &short), &public)).collect()
    }

    fn matches(&self, message: &str, short: &AhoCorasick) -> Vec<Range<usize>> {
        let message = message.as_bytes();
        let shared = message.windows(FRAGMENT).enumerate().filter(|(_, fragment)| !self.unmatched.contains(fragment));
        let whole = short.find_overlapping_iter(message).map(|found| found.range());
        let whole = whole.filter(|found| found.len() >= DISTINCT || stands_alone(message, found));
        shared.map(|(start, _)| start..start + FRAGMENT).chain(whole).collect()
    }
}

/// Builds a search for many texts at once. It avoids the default automaton, which can take a hundred times their size.
pub fn searcher(texts: impl IntoIterator<Item = impl AsRef<[u8]>>) -> AhoCorasick {
    let texts = texts.into_iter().filter(|text| !text.as_ref().is_empty());
    let built = AhoCorasick::builder().kind(Some(AhoCorasickKind::NoncontiguousNFA)).build(texts);
    built.expect("a render's texts are far below the automaton's limit of 2 GiB")
}

fn hide_matches(message: &str, matches: Vec<Range<usize>>, public: &AhoCorasick) -> String {
    if matches.is_empty() {
        return message.to_owned();
    }
    // For each byte, this holds the furthest end of a public phrase that contains the byte.
    let mut public_end = vec![0; message.len()];
    for phrase in public.find_overlapping_iter(message) {
        public_end[phrase.range()].fill(phrase.end());
    }
    let mut hidden = vec![false; message.len()];
    for found in matches.into_iter().filter(|found| public_end[found.start] < found.end) {
        hidden[found].fill(true);
    }

    let mut masked = String::new();
    let mut was_hidden = false;
    for (index, character) in message.char_indices() {
        let is_hidden = hidden[index..index + character.len_utf8()].contains(&true);
        if !is_hidden {
            masked.push(character);
        } else if !was_hidden {
            masked.push_str(STAND_IN);
        }
        was_hidden = is_hidden;
    }
    masked
}

fn stands_alone(message: &[u8], found: &Range<usize>) -> bool {
    // After a colon, a short number is a line or a column.
    let is_joined_before = message[..found.start].last().is_some_and(|b| b.is_ascii_alphanumeric() || *b == b':');
    !is_joined_before && !message.get(found.end).is_some_and(u8::is_ascii_alphanumeric)
}

fn pair_index(pair: &[u8]) -> usize {
    usize::from(pair[0]) << 8 | usize::from(pair[1])
}

/// Returns the value, and what a template may pick from it: its lines, the settings of a YAML, JSON or env file,
/// and the password in a URL.
fn parts(value: &[u8]) -> BTreeSet<&[u8]> {
    let settings = value.split(|byte| b"\n,;&".contains(byte)).filter_map(|entry| {
        let setting = entry.rsplit(|byte| b":=".contains(byte)).find(|piece| !piece.is_empty())?;
        Some(setting.trim_with(|character| character.is_whitespace() || "\"'[]{}".contains(character)))
    });
    let passwords = value.split_str("://").skip(1).filter_map(|url| {
        let authority = url.split(|byte| byte.is_ascii_whitespace() || *byte == b'/').next()?;
        let (login, _) = authority.rsplit_once_str("@")?;
        Some(login.split_once_str(":")?.1)
    });
    let pieces = value.lines().map(<[u8]>::trim_ascii).chain(settings).chain(passwords);
    pieces.filter(|piece| piece.len() >= DISTINCT).chain([value, value.trim_ascii()]).collect()
}

/// Returns what base64 makes of a text that stands inside a longer one, such as the password in `user:password`.
///
/// Base64 takes three bytes at a time, so there are three spellings, and each lacks the bytes at its edges.
fn within_base64(text: &[u8]) -> impl Iterator<Item = Vec<u8>> {
    let aligned = (0..3).filter_map(|skipped| Some(text.get(skipped..)?.as_chunks::<3>().0.as_flattened()));
    aligned.filter(|bytes| bytes.len() >= DISTINCT).map(|bytes| BASE64.encode(bytes).into_bytes())
}

fn is_never_escaped(byte: &u8) -> bool {
    (b' '..=b'~').contains(byte) && !b"\"'\\<>&".contains(byte)
}

/// Returns the text as it looks between the quotes of YAML, Rust, Go and JSON.
fn escaped_spellings(text: &[u8]) -> BTreeSet<Vec<u8>> {
    let unquoted = |quoted: &[u8]| quoted.get(1..quoted.len().saturating_sub(1)).unwrap_or_default().to_vec();
    let as_json = |text: &[u8], style| unquoted(&json::write(&text.into(), style).unwrap_or_default());
    let mut go_quoted = Vec::new();
    write_quoted(&mut go_quoted, text);
    let lossy = text.to_str_lossy();
    let escaped = as_json(text, json::Style::Compact);
    BTreeSet::from([
        lossy.as_bytes().to_vec(),
        lossy.replace('\'', "''").into_bytes(),
        unquoted(format!("{lossy:?}").as_bytes()),
        unquoted(&go_quoted),
        as_json(text, json::Style::Raw),
        as_json(&escaped, json::Style::Compact),
        escaped,
    ])
}
