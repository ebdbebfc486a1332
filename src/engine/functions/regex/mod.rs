//! Implements Sprig's functions for regular expressions, which have Go's syntax.

mod cursor;
mod pattern;
mod replacement;
mod sets;
mod subject;
mod syntax;

pub use syntax::translate;

use std::rc::Rc;

use self::pattern::{Captures, Pattern};
use self::replacement::Replacement;
use self::syntax::Alphabet;
use super::{Call, Function, Result, functions};
use crate::engine::value::{List, Str, Type};

pub static FUNCTIONS: &[Function] = functions! {
    // Only this function treats an invalid pattern as one that does not match.
    "regexMatch" => |pattern: Str, text: Str| is_match(pattern, text).unwrap_or(false),
    "mustRegexMatch" => is_match,
    "regexFind" | "mustRegexFind" => find,
    "regexFindAll" | "mustRegexFindAll" => find_all,
    "regexSplit" | "mustRegexSplit" => split,
    "regexReplaceAll" | "mustRegexReplaceAll" => replace_with_template,
    "regexReplaceAllLiteral" | "mustRegexReplaceAllLiteral" => replace_with_literal,
    "regexQuoteMeta" => quote,
};

fn compile(pattern: &Str, text: &[u8], captures: Captures) -> Result<Rc<Pattern>> {
    Pattern::cached(pattern, captures, Alphabet::of(text)).map_err(|error| error.to_string().into())
}

fn is_match(pattern: Str, text: Str) -> Result<bool> {
    Ok(compile(&pattern, &text, Captures::Dropped)?.is_match(&text))
}

fn find(pattern: Str, text: Str) -> Result<Str> {
    Ok(compile(&pattern, &text, Captures::Dropped)?
        .find(&text, 1)
        .pop()
        .map(|found| text.slice(found))
        .unwrap_or_default())
}

fn find_all(pattern: Str, text: Str, limit: i64) -> Result<List> {
    let matches = compile(&pattern, &text, Captures::Dropped)?.find(&text, unless_negative(limit));
    if matches.is_empty() {
        return Ok(nil_strings());
    }
    Ok(List::of_strings(matches.into_iter().map(|found| text.slice(found))))
}

/// Splits into at most `limit` parts. An empty match at either end of the text splits nothing off.
fn split(pattern: Str, text: Str, limit: i64) -> Result<List> {
    let compiled = compile(&pattern, &text, Captures::Dropped)?;
    let limit = unless_negative(limit);
    if limit == 0 {
        return Ok(nil_strings());
    }
    if text.is_empty() {
        return Ok(List::of_strings((!pattern.is_empty()).then_some(text)));
    }
    let mut parts = Vec::new();
    let mut start = 0;
    for separator in compiled.find(&text, limit).into_iter().filter(|found| found.end > 0).take(limit - 1) {
        if separator.start < text.len() {
            parts.push(text.slice(start..separator.start));
            start = separator.end;
        }
    }
    parts.push(text.slice(start..text.len()));
    Ok(List::of_strings(parts))
}

fn replace_with_template(call: &mut Call, pattern: Str, text: Str, template: Str) -> Result<Vec<u8>> {
    let captures = if template.contains(&b'$') { Captures::Kept } else { Captures::Dropped };
    let pattern = compile(&pattern, &text, captures)?;
    replace(call, &pattern, &text, &Replacement::parse(&template, &pattern))
}

fn replace_with_literal(call: &mut Call, pattern: Str, text: Str, literal: Str) -> Result<Vec<u8>> {
    replace(call, &*compile(&pattern, &text, Captures::Dropped)?, &text, &Replacement::literal(&literal))
}

fn replace(call: &Call, pattern: &Pattern, text: &[u8], replacement: &Replacement<'_>) -> Result<Vec<u8>> {
    let mut replaced = Vec::with_capacity(text.len());
    let mut copied = 0;
    pattern.try_each_match(text, |groups| -> Result<()> {
        let [Some(whole), ..] = groups else { return Ok(()) };
        replaced.extend_from_slice(&text[copied..whole.start]);
        copied = whole.end;
        for part in replacement.expand(text, groups) {
            call.check_size(replaced.len() + part.len())?;
            replaced.extend_from_slice(part);
        }
        Ok(())
    })?;
    replaced.extend_from_slice(&text[copied..]);
    Ok(replaced)
}

fn quote(text: Str) -> Vec<u8> {
    let mut quoted = Vec::with_capacity(text.len());
    for byte in text.iter() {
        if br"\.+*?()|[]{}^$".contains(byte) {
            quoted.push(b'\\');
        }
        quoted.push(*byte);
    }
    quoted
}

fn unless_negative(limit: i64) -> usize {
    usize::try_from(limit).unwrap_or(usize::MAX)
}

fn nil_strings() -> List {
    List::nil().with_type(&Type::STRINGS)
}
