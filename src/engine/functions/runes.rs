//! Treats characters as Go does: each byte that is not UTF-8 is one U+FFFD, and a change of case gives one character.

use unicode_general_category::GeneralCategory::{self, *};
use unicode_general_category::get_general_category;

pub fn decode(text: &[u8]) -> impl Iterator<Item = char> {
    with_bytes(text).map(|(rune, _)| rune)
}

/// Yields each character with the bytes that it was read from.
pub fn with_bytes(mut text: &[u8]) -> impl Iterator<Item = (char, &[u8])> {
    std::iter::from_fn(move || {
        let (rune, width) = or_replacement(bstr::decode_utf8(text));
        Some((rune, text.split_off(..width)?))
    })
}

pub fn trim(mut text: &[u8], unwanted: impl Fn(char) -> bool) -> &[u8] {
    while let (rune, width) = or_replacement(bstr::decode_last_utf8(text))
        && !text.is_empty()
        && unwanted(rune)
    {
        text = &text[..text.len() - width];
    }
    let start = with_bytes(text).take_while(|&(rune, _)| unwanted(rune)).map(|(_, bytes)| bytes.len()).sum();
    text.split_at(start).1
}

fn or_replacement((rune, width): (Option<char>, usize)) -> (char, usize) {
    rune.map_or((char::REPLACEMENT_CHARACTER, 1), |rune| (rune, width))
}

pub fn to_lower(rune: char) -> char {
    rune.to_lowercase().next().unwrap_or(rune)
}

pub fn to_upper(rune: char) -> char {
    let mut upper = rune.to_uppercase();
    match rune {
        // Rust would turn each of these Greek letters, which have an iota below, into two capitals.
        'ᾀ'..='ᾇ' | 'ᾐ'..='ᾗ' | 'ᾠ'..='ᾧ' => char::from_u32(u32::from(rune) + 8),
        'ᾳ' | 'ῃ' | 'ῳ' => char::from_u32(u32::from(rune) + 9),
        _ if upper.len() == 1 => upper.next(),
        _ => None,
    }
    .unwrap_or(rune)
}

/// Returns the title case of a character, which is its form at the start of a word.
pub fn to_title(rune: char) -> char {
    match rune {
        'Ǆ'..='ǆ' => 'ǅ',
        'Ǉ'..='ǉ' => 'ǈ',
        'Ǌ'..='ǌ' => 'ǋ',
        'Ǳ'..='ǳ' => 'ǲ',
        // Georgian has capitals, but starts no word with one.
        'ა'..='ჿ' => rune,
        _ => to_upper(rune),
    }
}

pub fn is_upper(rune: char) -> bool {
    is_in(rune, &[UppercaseLetter])
}

pub fn is_lower(rune: char) -> bool {
    is_in(rune, &[LowercaseLetter])
}

pub fn is_title(rune: char) -> bool {
    is_in(rune, &[TitlecaseLetter])
}

pub fn is_letter(rune: char) -> bool {
    is_in(rune, &[UppercaseLetter, LowercaseLetter, TitlecaseLetter, ModifierLetter, OtherLetter])
}

pub fn is_digit(rune: char) -> bool {
    is_in(rune, &[DecimalNumber])
}

pub fn is_punctuation(rune: char) -> bool {
    get_general_category(rune).abbreviation().starts_with('P')
}

fn is_in(rune: char, categories: &[GeneralCategory]) -> bool {
    categories.contains(&get_general_category(rune))
}
