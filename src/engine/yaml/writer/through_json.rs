//! Helm's `toYaml` writes a value as JSON and reads it back before it writes any YAML. This module has the same
//! effects.

use std::borrow::Cow;
use std::io::Write;

use super::WriteError;
use crate::engine::value::{Map, Str, Value};
use crate::engine::yaml::resolve::write_number;
use crate::engine::yaml::text::repair_utf8;

const NEXT_LINE: char = '\u{85}';

/// Writes a float. After the trip through JSON, a whole one is an integer if it fits.
pub fn write_float(output: &mut Vec<u8>, number: f64) -> Result<(), WriteError> {
    const EXACT: f64 = (1_u64 << f64::MANTISSA_DIGITS) as f64;
    if !number.is_finite() {
        return Err(WriteError::Unsupported("infinity or NaN"));
    }
    let is_integer = |digits: &String| digits.parse::<i64>().is_ok() || digits.parse::<u64>().is_ok();
    if number.fract() != 0.0 {
        write_number(output, number);
    } else if number.abs() < EXACT {
        drop(write!(output, "{}", number as i64));
    } else if let Some(digits) = Some(number.to_string()).filter(is_integer) {
        output.extend_from_slice(digits.as_bytes());
    } else {
        write_number(output, number);
    }
    Ok(())
}

/// Returns a string as it is after the trip through JSON. JSON leaves unescaped some characters that YAML forbids, and
/// U+0085, which YAML reads as a line break.
pub fn text(bytes: &[u8]) -> Result<Cow<'_, str>, WriteError> {
    let text = repair_utf8(bytes);
    if text.is_ascii() && !bytes.contains(&0x7f) {
        return Ok(text);
    }
    if text.contains(|character| matches!(character, '\x7f'..='\u{84}' | '\u{86}'..='\u{9f}' | '\u{fffe}' | '\u{ffff}'))
    {
        return Err(WriteError::Unsupported("a control character"));
    }
    if text.contains(NEXT_LINE) { fold(&text).map(Cow::Owned) } else { Ok(text) }
}

fn fold(mut text: &str) -> Result<String, WriteError> {
    let mut folded = String::new();
    while let Some((line, rest)) = text.split_once(NEXT_LINE) {
        text = rest.trim_start_matches([' ', NEXT_LINE]);
        let gap = &rest[..rest.len() - text.len()];
        let starts_line = gap.is_empty() || gap.ends_with(NEXT_LINE);
        let marker = text.strip_prefix("---").or_else(|| text.strip_prefix("..."));
        if starts_line && marker.is_some_and(|rest| rest.starts_with([' ', NEXT_LINE])) {
            return Err(WriteError::Unsupported("a document marker after U+0085"));
        }
        folded.push_str(line.trim_end_matches(' '));
        match gap.matches(NEXT_LINE).count() {
            0 => folded.push(' '),
            breaks => folded.push_str(&"\n".repeat(breaks)),
        }
    }
    Ok(folded + text)
}

/// Keys must be short and on one line, and those that differ only in broken UTF-8 become one.
pub fn repair_keys(entries: &mut Vec<(Str, Value)>) -> Result<(), WriteError> {
    const LONGEST_QUOTED: usize = 1024;
    const LONGEST_ESCAPE: usize = r"\u0000".len();
    if entries.iter().all(|(key, _)| key.is_ascii() && key.len() < LONGEST_QUOTED / LONGEST_ESCAPE) {
        return Ok(());
    }
    let repaired = Map::new();
    for (key, value) in entries.drain(..) {
        let width = |character| match character {
            '"' | '\\' | '\n' | '\r' | '\t' | '\x08' | '\x0c' => 2,
            ..' ' | '<' | '>' | '&' | '\u{2028}' | '\u{2029}' => LONGEST_ESCAPE,
            _ => 1,
        };
        let chunk_width = |chunk: std::str::Utf8Chunk<'_>| {
            chunk.valid().chars().map(width).sum::<usize>() + chunk.invalid().len() * LONGEST_ESCAPE
        };
        let text = repair_utf8(&key);
        if key.utf8_chunks().map(chunk_width).sum::<usize>() + 2 > LONGEST_QUOTED || text.contains(NEXT_LINE) {
            return Err(WriteError::Unsupported("a key of more than 1,024 characters, or with U+0085,"));
        }
        repaired.insert(&*text, value);
    }
    *entries = repaired.entries();
    Ok(())
}
