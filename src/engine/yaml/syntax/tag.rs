//! Parses tags, and the directives that give their handles a meaning.

use std::collections::HashMap;

use super::cursor::{Cursor, is_blank, is_gap, is_name};
use super::scalar::hexadecimal;
use crate::engine::yaml::error::{Error, YamlPhase};

const STANDARD_PREFIX: &[u8] = b"tag:yaml.org,2002:";

/// Names the type that a scalar's tag asks for. Tags on collections mean nothing to Helm.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Tag {
    None,
    Null,
    Bool,
    Int,
    Float,
    Timestamp,
    Binary,
    /// The tag is `!!merge` or a lone `!`. The scalar is a string, but a key `<<` still merges.
    Merge,
    /// The tag is `!!str`, or any that Helm does not know.
    Str,
}

/// Holds a tag as it is written: `!handle!suffix`, or without a handle if it needs no expansion.
pub struct Shorthand<'a> {
    handle: Option<&'a [u8]>,
    suffix: Vec<u8>,
}

pub fn shorthand<'a>(cursor: &mut Cursor<'a>) -> Result<Shorthand<'a>, Error> {
    let shorthand = if cursor.ahead(1) == b'<' {
        cursor.position += 2;
        let suffix = required_uri(cursor)?;
        require(cursor.eat(b'>'), cursor, "did not find the expected '>'")?;
        Shorthand { handle: None, suffix }
    } else if let Some(handle) = named_handle(cursor) {
        Shorthand { handle: Some(handle), suffix: required_uri(cursor)? }
    } else {
        cursor.position += 1;
        match uri(cursor)? {
            suffix if suffix.is_empty() => Shorthand { handle: None, suffix: b"!".into() },
            suffix => Shorthand { handle: Some(b"!"), suffix },
        }
    };
    require(is_gap(cursor.byte()), cursor, "did not find expected whitespace or line break")
        .map_err(|error| error.advise("quote a value that starts with '!'"))?;
    Ok(shorthand)
}

/// Reads `!!` or `!name!`.
fn named_handle<'a>(cursor: &mut Cursor<'a>) -> Option<&'a [u8]> {
    let mut probe = *cursor;
    probe.position += 1;
    probe.take_while(is_name);
    if !probe.eat(b'!') {
        return None;
    }
    let handle = &cursor.text[cursor.position..probe.position];
    *cursor = probe;
    Some(handle)
}

fn required_uri(cursor: &mut Cursor<'_>) -> Result<Vec<u8>, Error> {
    let uri = uri(cursor)?;
    require(!uri.is_empty(), cursor, "did not find expected tag URI")?;
    Ok(uri)
}

fn uri(cursor: &mut Cursor<'_>) -> Result<Vec<u8>, Error> {
    let octet = |cursor: &mut Cursor<'_>| {
        let octet = if cursor.eat(b'%') { hexadecimal(cursor, 2) } else { None };
        octet.map(|octet| octet as u8).ok_or_else(|| Error::token(cursor.position, "did not find URI escaped octet"))
    };
    let mut uri = Vec::new();
    loop {
        uri.extend(cursor.take_while(|byte| is_name(byte) || b"!$&'()*+,./:;=?@[]~".contains(&byte)));
        if cursor.byte() != b'%' {
            return Ok(uri);
        }
        let first = octet(cursor)?;
        require(matches!(first.leading_ones(), 0 | 2..=4), cursor, "found an incorrect leading UTF-8 octet")?;
        uri.push(first);
        for _ in 1..first.leading_ones() {
            let next = octet(cursor)?;
            require(next.leading_ones() == 1, cursor, "found an incorrect trailing UTF-8 octet")?;
            uri.push(next);
        }
    }
}

pub enum Directive<'a> {
    Version { supported: bool },
    Handle { handle: &'a [u8], prefix: Vec<u8> },
}

/// Reads a line that starts with `%`.
pub fn directive<'a>(cursor: &mut Cursor<'a>) -> Result<Directive<'a>, Error> {
    cursor.position += 1;
    let name = cursor.take_while(is_name);
    require(!name.is_empty(), cursor, "could not find expected directive name")?;
    require(is_gap(cursor.byte()), cursor, "found unexpected non-alphabetical character")?;
    cursor.skip_blanks();
    let directive = match name {
        b"YAML" => {
            let major = version_part(cursor)?;
            require(cursor.eat(b'.'), cursor, "did not find expected digit or '.' character")?;
            Directive::Version { supported: (major, version_part(cursor)?) == (1, 1) }
        }
        b"TAG" => handle_definition(cursor)?,
        _ => return Err(Error::token(cursor.position, "found unknown directive name")),
    };
    require(cursor.finish_line(), cursor, "did not find expected comment or line break")?;
    Ok(directive)
}

fn version_part(cursor: &mut Cursor<'_>) -> Result<u8, Error> {
    let digits = cursor.take_while(|byte| byte.is_ascii_digit());
    require(!digits.is_empty(), cursor, "did not find expected version number")?;
    require(digits.len() <= 2, cursor, "found extremely long version number")?;
    Ok(digits.iter().fold(0, |number, digit| number * 10 + (digit - b'0')))
}

fn handle_definition<'a>(cursor: &mut Cursor<'a>) -> Result<Directive<'a>, Error> {
    const NO_MARK: &str = "did not find expected '!'";
    require(cursor.byte() == b'!', cursor, NO_MARK)?;
    let handle = named_handle(cursor).unwrap_or_else(|| {
        cursor.position += 1;
        b"!"
    });
    require(handle != b"!" || !is_name(cursor.byte()), cursor, NO_MARK)?;
    require(!cursor.take_while(is_blank).is_empty(), cursor, "did not find expected whitespace")?;
    let prefix = required_uri(cursor)?;
    require(is_gap(cursor.byte()), cursor, "did not find expected whitespace or line break")?;
    Ok(Directive::Handle { handle, prefix })
}

fn require(holds: bool, cursor: &Cursor<'_>, problem: &'static str) -> Result<(), Error> {
    if holds { Ok(()) } else { Err(Error::token(cursor.position, problem)) }
}

/// Collects the directives of one document.
#[derive(Default)]
pub struct Directives<'a> {
    has_version: bool,
    prefixes: HashMap<&'a [u8], Vec<u8>, foldhash::fast::FixedState>,
}

impl<'a> Directives<'a> {
    pub fn add(&mut self, directive: Directive<'a>) -> Result<(), Error> {
        let problem = match directive {
            Directive::Version { .. } if self.has_version => "found duplicate %YAML directive",
            Directive::Version { supported: false } => "found incompatible YAML document",
            Directive::Version { supported: true } => {
                self.has_version = true;
                return Ok(());
            }
            Directive::Handle { handle, prefix } => match self.prefixes.insert(handle, prefix) {
                Some(_) => "found duplicate %TAG directive",
                None => return Ok(()),
            },
        };
        Err(Error::new(YamlPhase::Grammar, problem))
    }

    /// Returns the tag that the shorthand stands for, or `None` if its handle was never defined.
    pub fn expand(&self, shorthand: &Shorthand<'_>) -> Option<Tag> {
        let prefix: &[u8] = match (shorthand.handle, shorthand.handle.and_then(|handle| self.prefixes.get(handle))) {
            (_, Some(prefix)) => prefix,
            (None, _) => b"",
            (Some(b"!"), _) => b"!",
            (Some(b"!!"), _) => STANDARD_PREFIX,
            _ => return None,
        };
        // Every tag that Helm knows is short, so the name is cut rather than copying a long prefix for each use.
        let name: Vec<u8> = prefix.iter().chain(&shorthand.suffix).take(32).copied().collect();
        Some(match name.strip_prefix(STANDARD_PREFIX) {
            Some(b"null") => Tag::Null,
            Some(b"bool") => Tag::Bool,
            Some(b"int") => Tag::Int,
            Some(b"float") => Tag::Float,
            Some(b"timestamp") => Tag::Timestamp,
            Some(b"binary") => Tag::Binary,
            Some(b"merge") => Tag::Merge,
            None if name == b"!" => Tag::Merge,
            _ => Tag::Str,
        })
    }
}
