//! Splits an identifier into words, as `snakecase` and `kebabcase` do.

use bstr::ByteVec;

use crate::engine::functions::runes;

#[derive(Clone, Copy, PartialEq)]
enum WordKind {
    Connector,
    Punctuation,
    /// The character is a capital, or the word starts with one.
    Capital,
    Small,
    Number,
    Other,
}

/// A word stores only the offset of its end, because it starts where the previous word ends.
#[derive(Clone, Copy)]
struct Word {
    kind: WordKind,
    end: usize,
}

pub fn join_in_lower_case(text: &[u8], connector: char) -> Vec<u8> {
    let words = words(text);
    let mut joined = Vec::with_capacity(text.len());
    let mut previous = Word { kind: WordKind::Connector, end: 0 };
    // Small letters and numbers that follow a number stay in its word, as in `2m3s`.
    let mut after_number = false;
    for (index, &word) in words.iter().enumerate() {
        let is_boundary = match (previous.kind, word.kind) {
            (WordKind::Connector | WordKind::Punctuation, _) | (_, WordKind::Connector | WordKind::Punctuation) => {
                false
            }
            (_, WordKind::Small | WordKind::Number) if after_number => false,
            (_, WordKind::Number) => words.get(index + 1).is_some_and(|next| next.kind == WordKind::Small),
            _ => true,
        };
        if is_boundary {
            joined.push_char(connector);
        }
        write_word(word.kind, &text[previous.end..word.end], connector, &mut joined);
        after_number = word.kind == WordKind::Number || (after_number && word.kind == WordKind::Small);
        previous = word;
    }
    joined.push_str(&text[previous.end..]);
    joined
}

fn write_word(kind: WordKind, word: &[u8], connector: char, joined: &mut Vec<u8>) {
    if !matches!(kind, WordKind::Capital | WordKind::Connector) {
        return joined.push_str(word);
    }
    for rune in runes::decode(word) {
        joined.push_char(match kind_of(rune) {
            WordKind::Connector => connector,
            WordKind::Capital => runes::to_lower(rune),
            _ => rune,
        });
    }
}

/// Cuts the text into words. Invalid bytes join the character after them, or the last one at the end of the text.
fn words(text: &[u8]) -> Vec<Word> {
    let mut characters = Vec::new();
    let mut end = 0;
    for (rune, bytes) in runes::with_bytes(text) {
        end += bytes.len();
        if rune != char::REPLACEMENT_CHARACTER {
            characters.push((rune, end));
        }
    }
    if let Some((_, end)) = characters.last_mut() {
        *end = text.len();
    }

    let mut rest = characters.as_slice();
    let mut words = Vec::new();
    while let Some(&(first, _)) = rest.first() {
        let kind = kind_of(first);
        let length = word_length(kind, rest);
        words.push(Word { kind, end: rest[length - 1].1 });
        rest = &rest[length..];
    }
    words
}

/// Counts the characters of the first word, which has at least one.
fn word_length(kind: WordKind, characters: &[(char, usize)]) -> usize {
    let run = |start, kind| {
        // A run of punctuation also takes in any `-` and `_` that follow.
        let belongs =
            |rune| if kind == WordKind::Punctuation { runes::is_punctuation(rune) } else { kind_of(rune) == kind };
        characters.iter().skip(start).take_while(|&&(rune, _)| belongs(rune)).count()
    };
    match (kind, run(0, kind)) {
        (WordKind::Capital, 1) => 1 + run(1, WordKind::Small),
        // The last capital of `HTTPServer` starts the next word.
        (WordKind::Capital, capitals) if run(capitals, WordKind::Small) > 0 => capitals - 1,
        (_, length) => length,
    }
}

fn kind_of(rune: char) -> WordKind {
    match rune {
        _ if is_connector(rune) => WordKind::Connector,
        _ if runes::is_punctuation(rune) => WordKind::Punctuation,
        _ if runes::is_upper(rune) => WordKind::Capital,
        // Sprig does not count Han ideographs as letters.
        '\u{3400}'..='\u{4D85}' | '\u{4E00}'..='\u{9FCC}' | '\u{20000}'..='\u{2B81D}' => WordKind::Other,
        _ if runes::is_letter(rune) => WordKind::Small,
        _ if rune.is_numeric() => WordKind::Number,
        _ => WordKind::Other,
    }
}

pub fn is_connector(rune: char) -> bool {
    rune == '-' || rune == '_' || rune.is_whitespace()
}
