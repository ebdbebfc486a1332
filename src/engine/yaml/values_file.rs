//! Reads values files, which Helm cuts into documents by their lines before it parses any.

use std::borrow::Cow;

use bstr::ByteSlice;

use super::error::{Error, YamlPhase};
use super::read_map;
use super::text::to_utf8;
use crate::engine::value::Map;

const SEPARATOR: &[u8] = b"---";

/// Returns the documents of a values file that are not empty, for the caller to merge in order.
pub fn read_values(bytes: &[u8]) -> Result<Vec<Map>, Error> {
    let text = to_utf8(bytes)?;
    let mut maps = Vec::new();
    let mut start = 0;
    let mut read_up_to = |start: usize, end: usize| {
        let map = read_map(&with_final_break(&text[start..end]));
        maps.extend(map.map_err(|error| error.below(text[..start].find_iter("\n").count()))?);
        Ok::<_, Error>(())
    };
    let line_starts = text.find_iter("\n---").map(|offset| offset + 1);
    for offset in text.starts_with(SEPARATOR).then_some(0).into_iter().chain(line_starts) {
        let line = text[offset..].lines_with_terminator().next().unwrap_or_default();
        if !matches!(line[SEPARATOR.len()..].to_str_lossy().trim_start().chars().next(), None | Some('#')) {
            return Err(Error::new(YamlPhase::Meaning, "invalid document separator")
                .at(offset)
                .advise("in a values file only a comment may follow '---' on its line")
                .locate(&text));
        }
        // A separator with nothing before it stays, as the first line of its document.
        if offset > start {
            read_up_to(start, offset)?;
            start = offset + line.len();
        }
    }
    read_up_to(start, text.len())?;
    Ok(maps)
}

fn with_final_break(document: &[u8]) -> Cow<'_, [u8]> {
    if document.ends_with(b"\n") { document.into() } else { [document, b"\n"].concat().into() }
}
