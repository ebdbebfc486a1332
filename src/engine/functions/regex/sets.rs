//! Resolves each of Go's character classes to a set of code points.

use std::fmt::Write;

use regex_syntax::hir::{Class, ClassUnicode, ClassUnicodeRange, HirKind};

use super::cursor::{Cursor, SyntaxError};

pub type Set = ClassUnicode;

const BAD_RANGE: &str = "invalid character class range";
const BEFORE_SURROGATES: char = '\u{D7FF}';
const AFTER_SURROGATES: char = '\u{E000}';

/// Reads a class if one is next: in brackets, or an escape such as `\d` or `\p{Greek}`.
pub fn read(cursor: &mut Cursor<'_>, ignore_case: bool) -> Result<Option<Set>, SyntaxError> {
    if cursor.eat("[") { read_bracketed(cursor, ignore_case).map(Some) } else { read_escaped(cursor, ignore_case) }
}

fn read_bracketed(cursor: &mut Cursor<'_>, ignore_case: bool) -> Result<Set, SyntaxError> {
    let negated = cursor.eat("^");
    // A `]` right after the opening bracket is a member, and does not close the class.
    let mut ranges = read_member(cursor, ignore_case)?.ranges().to_vec();
    while !cursor.eat("]") {
        ranges.extend(read_member(cursor, ignore_case)?.ranges());
    }
    Ok(adjusted(Set::new(ranges), false, negated))
}

fn read_member(cursor: &mut Cursor<'_>, ignore_case: bool) -> Result<Set, SyntaxError> {
    let start = *cursor;
    if cursor.eat("[:")
        && let Some(name) = cursor.take_through(":]")
    {
        let (name, negated) = without_caret(name);
        let set = ascii_class(name).ok_or_else(|| cursor.error(BAD_RANGE, start))?;
        return Ok(adjusted(set, ignore_case, negated));
    }
    *cursor = start;
    if let Some(set) = read_escaped(cursor, ignore_case)? {
        return Ok(set);
    }
    let first = cursor.code_point()?;
    let last = if !cursor.rest().starts_with("-]") && cursor.eat("-") { cursor.code_point()? } else { first };
    if last < first {
        return Err(cursor.error(BAD_RANGE, start));
    }
    Ok(between(first, last, ignore_case))
}

fn read_escaped(cursor: &mut Cursor<'_>, ignore_case: bool) -> Result<Option<Set>, SyntaxError> {
    let mut ahead = *cursor;
    let (Some('\\'), Some(letter)) = (ahead.next(), ahead.next()) else { return Ok(None) };
    let mut negated = letter.is_ascii_uppercase();
    let set = match letter.to_ascii_lowercase() {
        'd' => ascii_class("digit"),
        'w' => ascii_class("word"),
        's' => Some(from_pairs(b"\t\n\x0C\r  ")),
        'p' => {
            let written =
                if ahead.eat("{") { ahead.take_through("}").map(String::from) } else { ahead.next().map(String::from) };
            let (name, caret) = without_caret(written.as_deref().unwrap_or_default());
            negated ^= caret;
            unicode_class(name)
        }
        _ => return Ok(None),
    };
    let set = set.ok_or_else(|| ahead.error(BAD_RANGE, *cursor))?;
    *cursor = ahead;
    Ok(Some(adjusted(set, ignore_case, negated)))
}

/// Returns the code points from `first` to `last`, except for surrogates, which no text holds.
pub fn between(first: u32, last: u32, ignore_case: bool) -> Set {
    let first = char::from_u32(first).unwrap_or(AFTER_SURROGATES);
    let last = char::from_u32(last).unwrap_or(BEFORE_SURROGATES);
    adjusted(Set::new((first <= last).then(|| ClassUnicodeRange::new(first, last))), ignore_case, false)
}

fn adjusted(mut set: Set, ignore_case: bool, negated: bool) -> Set {
    if ignore_case {
        set.case_fold_simple();
    }
    if negated {
        // `regex-syntax` would treat the surrogates between two ranges as a gap, and negate it into a wrong range.
        if set.ranges().windows(2).any(|pair| (pair[0].end(), pair[1].start()) == (BEFORE_SURROGATES, AFTER_SURROGATES))
        {
            set.push(ClassUnicodeRange::new(BEFORE_SURROGATES, AFTER_SURROGATES));
        }
        set.negate();
    }
    set
}

fn without_caret(name: &str) -> (&str, bool) {
    name.strip_prefix('^').map_or((name, false), |name| (name, true))
}

fn ascii_class(name: &str) -> Option<Set> {
    Some(from_pairs(match name {
        "alnum" => b"09AZaz",
        "alpha" => b"AZaz",
        "ascii" => b"\0\x7F",
        "blank" => b"\t\t  ",
        "cntrl" => b"\0\x1F\x7F\x7F",
        "digit" => b"09",
        "graph" => b"!~",
        "lower" => b"az",
        "print" => b" ~",
        "punct" => b"!/:@[`{~",
        "space" => b"\t\r  ",
        "upper" => b"AZ",
        "word" => b"09AZ__az",
        "xdigit" => b"09AFaf",
        _ => return None,
    }))
}

/// Returns the characters that `.` matches.
pub fn dot(matches_newline: bool) -> Set {
    adjusted(from_pairs(if matches_newline { b"" } else { b"\n\n" }), false, true)
}

/// Builds a set from pairs of bytes, each the first and the last of a range.
fn from_pairs(ends: &[u8]) -> Set {
    Set::new(ends.as_chunks().0.iter().map(|&[first, last]| ClassUnicodeRange::new(first.into(), last.into())))
}

/// Looks up a general category or a script. Case, spaces, hyphens and underscores in the name do not count.
fn unicode_class(name: &str) -> Option<Set> {
    let name = name.replace([' ', '-', '_'], "").to_ascii_lowercase();
    match name.as_str() {
        "cs" | "surrogate" => Some(Set::empty()),
        "zl" | "lineseparator" => Some(between(0x2028, 0x2028, false)),
        "zp" | "paragraphseparator" => Some(between(0x2029, 0x2029, false)),
        // Rust's tables also accept `IsGreek` and `sc=Greek`, which Go refuses.
        _ if name.starts_with("is") || !name.bytes().all(|byte| byte.is_ascii_alphabetic()) => None,
        _ => property("gc", &name).or_else(|| property("sc", &name)),
    }
}

fn property(property: &str, value: &str) -> Option<Set> {
    match regex_syntax::parse(&format!(r"\p{{{property}={value}}}")).ok()?.into_kind() {
        HirKind::Class(Class::Unicode(set)) => Some(set),
        _ => None,
    }
}

pub fn write(set: &Set, output: &mut String) {
    if set.ranges().is_empty() {
        return output.push_str(r"[^\x00-\x{10FFFF}]");
    }
    output.push('[');
    for range in set.ranges() {
        write_char(range.start(), output);
        if range.end() != range.start() {
            output.push('-');
            write_char(range.end(), output);
        }
    }
    output.push(']');
}

/// Writes a character so that it is a literal both inside brackets and outside.
pub fn write_char(character: char, output: &mut String) {
    if character.is_ascii_alphanumeric() {
        output.push(character);
    } else {
        // Writing to a `String` cannot fail.
        let _ = write!(output, r"\x{{{:X}}}", u32::from(character));
    }
}
