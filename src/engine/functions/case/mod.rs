//! Implements Sprig's functions that change the case of text.

mod words;

use super::{Function, functions, runes};
use crate::engine::value::Str;

pub static FUNCTIONS: &[Function] = functions! {
    "upper" => |text: Str| if text.is_ascii() { text.to_ascii_uppercase() } else { convert(&text, runes::to_upper) },
    "lower" => |text: Str| if text.is_ascii() { text.to_ascii_lowercase() } else { convert(&text, runes::to_lower) },
    "title" => |text: Str| convert_initials(&text, separates_titles, runes::to_title),
    "untitle" => |text: Str| convert_initials(&text, char::is_whitespace, runes::to_lower),
    "swapcase" => swap_case,
    "camelcase" => camel_case,
    "snakecase" => |text: Str| words::join_in_lower_case(&text, '_'),
    "kebabcase" => |text: Str| words::join_in_lower_case(&text, '-'),
};

fn convert(text: &[u8], change: impl FnMut(char) -> char) -> Vec<u8> {
    runes::decode(text).map(change).collect::<String>().into()
}

fn convert_initials(text: &[u8], separates: fn(char) -> bool, change: fn(char) -> char) -> Vec<u8> {
    let mut is_initial = true;
    convert(text, |rune| if std::mem::replace(&mut is_initial, separates(rune)) { change(rune) } else { rune })
}

fn separates_titles(rune: char) -> bool {
    if rune.is_ascii() { !rune.is_ascii_alphanumeric() && rune != '_' } else { rune.is_whitespace() }
}

fn swap_case(text: Str) -> Vec<u8> {
    let mut is_initial = true;
    convert(&text, |rune| match std::mem::replace(&mut is_initial, rune.is_whitespace()) {
        _ if runes::is_upper(rune) || runes::is_title(rune) => runes::to_lower(rune),
        _ if !runes::is_lower(rune) => rune,
        true => runes::to_title(rune),
        false => runes::to_upper(rune),
    })
}

/// Capitalises each word and drops the one connector before it. Connectors at the start stay.
fn camel_case(text: Str) -> String {
    let mut rest = runes::decode(&text).peekable();
    let mut camel: String = std::iter::from_fn(|| rest.next_if(|&rune| words::is_connector(rune))).collect();
    if rest.peek().is_none() {
        // Sprig doubles the last character of a text that has no word.
        camel.extend(camel.chars().next_back());
    }
    let mut is_initial = true;
    let mut in_leading_capitals = false;
    while let Some(rune) = rest.next() {
        if words::is_connector(rune) {
            is_initial = true;
            if rest.peek().is_none_or(|&next| words::is_connector(next)) {
                camel.push(rune);
            }
        } else if std::mem::take(&mut is_initial) {
            in_leading_capitals = runes::is_upper(rune);
            camel.push(runes::to_upper(rune));
        } else {
            in_leading_capitals &= runes::is_upper(rune);
            camel.push(if in_leading_capitals { runes::to_lower(rune) } else { rune });
        }
    }
    camel
}
