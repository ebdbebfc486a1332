//! Where `snakecase` and `kebabcase` see the words of an identifier.

use bstr::ByteVec;

use crate::engine::functions::runes;

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Connector,
    Punctuation,
    /// A capital, or a word that starts with one.
    Capital,
    Small,
    Number,
    Other,
}

/// A character or a word, by the offset where it ends.
#[derive(Clone, Copy)]
struct Piece {
    kind: Kind,
    end: usize,
}

pub fn join_in_lower_case(text: &[u8], connector: char) -> Vec<u8> {
    let words = words(text);
    let mut joined = Vec::with_capacity(text.len());
    let mut previous = Piece { kind: Kind::Connector, end: 0 };
    // Small letters and numbers that follow a number stay in its word, as in `2m3s`.
    let mut after_number = false;
    for (index, &word) in words.iter().enumerate() {
        let is_boundary = match (previous.kind, word.kind) {
            (Kind::Connector | Kind::Punctuation, _) | (_, Kind::Connector | Kind::Punctuation) => false,
            (_, Kind::Small | Kind::Number) if after_number => false,
            (_, Kind::Number) => words.get(index + 1).is_some_and(|next| next.kind == Kind::Small),
            _ => true,
        };
        if is_boundary {
            joined.push_char(connector);
        }
        write_word(word.kind, &text[previous.end..word.end], connector, &mut joined);
        after_number = word.kind == Kind::Number || (after_number && word.kind == Kind::Small);
        previous = word;
    }
    joined.push_str(&text[previous.end..]);
    joined
}

fn write_word(kind: Kind, word: &[u8], connector: char, joined: &mut Vec<u8>) {
    if !matches!(kind, Kind::Capital | Kind::Connector) {
        return joined.push_str(word);
    }
    for rune in runes::decode(word) {
        joined.push_char(match kind_of(rune) {
            Kind::Connector => connector,
            Kind::Capital => runes::to_lower(rune),
            _ => rune,
        });
    }
}

/// Cuts the text into words. Invalid bytes join the character after them, or the last one at the end of the text.
fn words(text: &[u8]) -> Vec<Piece> {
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
        words.push(Piece { kind, end: rest[length - 1].1 });
        rest = &rest[length..];
    }
    words
}

/// How many of the characters make up the first word, which is at least one.
fn word_length(kind: Kind, characters: &[(char, usize)]) -> usize {
    let run = |start, kind| {
        // A run of punctuation also takes in any `-` and `_` that follow.
        let belongs =
            |rune| if kind == Kind::Punctuation { runes::is_punctuation(rune) } else { kind_of(rune) == kind };
        characters.iter().skip(start).take_while(|&&(rune, _)| belongs(rune)).count()
    };
    match (kind, run(0, kind)) {
        (Kind::Capital, 1) => 1 + run(1, Kind::Small),
        // The last capital of `HTTPServer` starts the next word.
        (Kind::Capital, capitals) if run(capitals, Kind::Small) > 0 => capitals - 1,
        (_, length) => length,
    }
}

fn kind_of(rune: char) -> Kind {
    match rune {
        _ if is_connector(rune) => Kind::Connector,
        _ if runes::is_punctuation(rune) => Kind::Punctuation,
        _ if runes::is_upper(rune) => Kind::Capital,
        // Sprig does not count Han ideographs as letters.
        '\u{3400}'..='\u{4D85}' | '\u{4E00}'..='\u{9FCC}' | '\u{20000}'..='\u{2B81D}' => Kind::Other,
        _ if runes::is_letter(rune) => Kind::Small,
        _ if rune.is_numeric() => Kind::Number,
        _ => Kind::Other,
    }
}

pub fn is_connector(rune: char) -> bool {
    rune == '-' || rune == '_' || rune.is_whitespace()
}
