//! Reads and writes YAML as Helm does: YAML 1.1 with go-yaml's gaps, passed through JSON.
//!
//! `syntax` turns text into a flat list of nodes, `audit` refuses what Helm cannot make JSON of, and from there on a
//! `Document` is read without further checks: into values, into typed structs, or for its head alone.

mod aliases;
mod audit;
mod document;
mod error;
mod head;
mod located;
mod resolve;
mod syntax;
#[cfg(test)]
mod tests;
mod text;
mod typed;
mod values_file;
mod writer;

use serde::de::DeserializeOwned;

pub use crate::engine::value::Numbers;
use crate::engine::value::{List, Map, Value};
pub use aliases::check_aliases;
use document::Document;
pub use error::Error;
pub use head::{Head, head};
pub use located::{Located, NodeForm, read_located};
use syntax::{Detail, Parser};
use text::NormalizedText;
pub use values_file::read_values;
pub use writer::{WriteError, write, write_pretty};

/// Reads the first document, or returns nil if there is none. As in Helm, what follows it is not looked at.
pub fn read(bytes: &[u8], numbers: Numbers) -> Result<Value, Error> {
    with_first(bytes, |document| Ok(document.root().to_value(numbers)))
}

/// Reads every document, and gives nil for an empty one.
pub fn read_all(bytes: &[u8], numbers: Numbers) -> Result<Vec<Value>, Error> {
    with_parser(bytes, Detail::Whole, |text, mut parser| {
        let mut values = Vec::new();
        while let Some(document) = Document::next(text, &mut parser)? {
            values.push(document.root().to_value(numbers));
        }
        Ok(values)
    })
}

/// Reads the first document, which must be a map or null (`None`).
pub fn read_map(bytes: &[u8]) -> Result<Option<Map>, Error> {
    with_first(bytes, |document| match document.root().to_value(Numbers::Float) {
        Value::Nil => Ok(None),
        Value::Map(map) => Ok(Some(map)),
        _ => Err(document.root().mismatch("a map", "map[string]interface {}")),
    })
}

/// Reads the first document, which must be a list or null (`None`).
pub fn read_list(bytes: &[u8]) -> Result<Option<List>, Error> {
    with_first(bytes, |document| match document.root().to_value(Numbers::Float) {
        Value::Nil => Ok(None),
        Value::List(list) => Ok(Some(list)),
        _ => Err(document.root().mismatch("a list", "[]interface {}")),
    })
}

/// Reads the first document as Helm reads it into a Go struct: field names match in any case, null is a zero value, and
/// a number or a boolean becomes text where text is wanted, so that `appVersion: 1.10` is `"1.1"`.
pub fn read_typed<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, Error> {
    with_first(bytes, |document| T::deserialize(document.root()))
}

fn with_first<T>(bytes: &[u8], read: impl FnOnce(&Document<'_>) -> Result<T, Error>) -> Result<T, Error> {
    with_parser(bytes, Detail::Whole, |text, mut parser| read(&Document::first(text, &mut parser)?))
}

fn with_parser<T>(
    bytes: &[u8],
    detail: Detail,
    read: impl for<'a> FnOnce(&'a NormalizedText<'a>, Parser<'a>) -> Result<T, Error>,
) -> Result<T, Error> {
    let text = NormalizedText::new(bytes)?;
    read(&text, Parser::new(&text.bytes, detail)).map_err(|error| error.locate(&text.bytes))
}
