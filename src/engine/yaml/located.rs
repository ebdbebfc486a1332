//! Reads documents whose nodes know their spans, for a caller that edits the text.

use std::ops::Range;

use serde_json::Value as Json;

use super::document::{Document, NodeRef};
use super::error::{Error, YamlPhase};
use super::syntax::{Detail, Node, anchor_name};
use super::with_parser;
use crate::engine::value::Numbers;
use crate::engine::value::json::to_serde;

/// Describes a node as it is written.
#[derive(Debug)]
pub struct Located {
    /// The span leaves out the anchor and tag. An absent value has an empty span right after the node before it.
    pub span: Range<usize>,
    /// In this value, aliases are followed and merges are made.
    pub value: Json,
    pub form: NodeForm,
    /// The children are a list's items, or a mapping's keys and values in turn.
    pub children: Vec<Located>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NodeForm {
    Scalar,
    Alias,
    /// The list or mapping is held together by indentation.
    Block,
    /// The list or mapping is in brackets or braces.
    Flow,
}

/// Reads every document of a text whose lines end in line feeds.
pub fn read_located(text: &str) -> Result<Vec<Located>, Error> {
    with_parser(text.as_bytes(), Detail::Whole, |normalized, mut parser| {
        if normalized.bytes.len() != text.len() {
            return Err(Error::new(YamlPhase::Meaning, "a line ends in an unusual character, such as U+2028"));
        }
        let mut documents = Vec::new();
        while let Some(document) = Document::next(normalized, &mut parser)? {
            documents.push(locate(text, document.root(), 0)?);
        }
        Ok(documents)
    })
}

impl Located {
    /// Yields a mapping's keys and values as they are written.
    pub fn entries(&self) -> impl Iterator<Item = (&Self, &Self)> {
        let children = if self.value.is_object() { &self.children[..] } else { &[] };
        children.as_chunks().0.iter().map(|[key, value]| (key, value))
    }

    /// Returns the key of this name and its value, if the mapping has them itself and not through a merge.
    pub fn entry(&self, name: &str) -> Option<(&Self, &Self)> {
        self.entries().filter(|(key, _)| key.value == name).last()
    }

    pub fn get(&self, name: &str) -> Option<&Self> {
        self.entry(name).map(|(_, value)| value)
    }
}

/// The conversion to JSON comes first and refuses deep nesting, which bounds the recursion.
fn locate(text: &str, item: NodeRef<'_>, previous_end: usize) -> Result<Located, Error> {
    let start = item.node().offset();
    let value = to_serde(&item.to_value(Numbers::Whole));
    let value = value.map_err(|error| Error::new(YamlPhase::Meaning, error.to_string()).at(start))?;
    let mut children = Vec::new();
    let (form, span) = match item.node() {
        Node::Scalar(scalar, _) if scalar.start == scalar.end => (NodeForm::Scalar, previous_end..previous_end),
        Node::Scalar(scalar, _) => (NodeForm::Scalar, start..text[..scalar.end as usize].trim_ascii_end().len()),
        Node::Alias { .. } => (NodeForm::Alias, start..start + 1 + anchor_name(text.as_bytes(), start).len()),
        Node::Sequence(_) | Node::Mapping(_) => {
            let mut end = start;
            for child in item.children() {
                let child = locate(text, child, end)?;
                end = child.span.end;
                children.push(child);
            }
            if text[start..].starts_with(['[', '{']) {
                (NodeForm::Flow, start..after_closing_bracket(text, end))
            } else {
                (NodeForm::Block, start..end)
            }
        }
    };
    Ok(Located { span, value, form, children })
}

/// Only punctuation, white space and comments stand between a collection's last child and its closing bracket.
fn after_closing_bracket(text: &str, from: usize) -> usize {
    let mut in_comment = false;
    for (offset, byte) in text.bytes().enumerate().skip(from) {
        match byte {
            b'#' => in_comment = true,
            b'\n' => in_comment = false,
            b']' | b'}' if !in_comment => return offset + 1,
            _ => {}
        }
    }
    text.len()
}
