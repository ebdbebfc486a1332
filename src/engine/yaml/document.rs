//! Presents a parsed document with its aliases followed, its merges made and its scalars resolved.

use std::borrow::Cow;
use std::collections::BTreeMap;

use data_encoding::BASE64_MIME_PERMISSIVE;

use super::audit::audit;
use super::error::{Error, YamlPhase};
use super::resolve::{self, Atom};
use super::syntax::{Node, NodeTree, Parser, Scalar, ScalarStyle, Tag};
use super::text::{NormalizedText, repair_utf8};
use crate::engine::value::{Map, Numbers, Value, with_stack};

pub struct Document<'a> {
    pub text: &'a NormalizedText<'a>,
    pub tree: NodeTree,
}

impl<'a> Document<'a> {
    /// Parses the next document, and fails if Helm would refuse it.
    pub fn next(text: &'a NormalizedText<'a>, parser: &mut Parser<'a>) -> Result<Option<Self>, Error> {
        let tree = parser.document();
        text.check_up_to(tree.as_ref().err().map_or(0, Error::offset).max(parser.offset()))?;
        let Some(tree) = tree? else { return Ok(None) };
        let document = Self { text, tree };
        if document.tree.needs_audit {
            audit(&document)?;
        }
        Ok(Some(document))
    }

    /// Works like [`Self::next`], but a text without a document counts as null.
    pub fn first(text: &'a NormalizedText<'a>, parser: &mut Parser<'a>) -> Result<Self, Error> {
        let null = || vec![Node::Scalar(Scalar::new(ScalarStyle::Plain, 0, 0), Tag::None)];
        Ok(Self::next(text, parser)?
            .unwrap_or_else(|| Self { text, tree: NodeTree { nodes: null(), ..NodeTree::default() } }))
    }

    pub fn root(&self) -> NodeRef<'_> {
        NodeRef { document: self, index: 0 }
    }
}

/// Refers to one node of a document. Recursion from it ends, because the audit has refused cycles and alias bombs.
#[derive(Clone, Copy)]
pub struct NodeRef<'a> {
    document: &'a Document<'a>,
    pub index: usize,
}

pub enum NodeShape<'a> {
    Atom(Atom<'a>),
    List,
    Map,
}

impl<'a> NodeRef<'a> {
    #[inline]
    pub fn node(self) -> Node {
        self.document.tree.nodes[self.index]
    }

    /// Follows an alias to its anchor's node. Any other node is its own target.
    #[inline]
    pub fn target(self) -> Self {
        match self.node() {
            Node::Alias { target, .. } => Self { index: target as usize, ..self },
            _ => self,
        }
    }

    #[inline]
    pub fn shape(self) -> NodeShape<'a> {
        match self.target().node() {
            Node::Scalar(scalar, tag) => NodeShape::Atom(self.atom(scalar, tag).unwrap_or(Atom::Null)),
            Node::Sequence(_) => NodeShape::List,
            Node::Mapping(_) | Node::Alias { .. } => NodeShape::Map,
        }
    }

    #[inline]
    pub fn atom(self, scalar: Scalar, tag: Tag) -> Result<Atom<'a>, Error> {
        let text = scalar.text(self.document.text);
        match tag {
            Tag::None if scalar.style == ScalarStyle::Plain => Ok(resolve::plain(&text).unwrap_or(Atom::Text(text))),
            Tag::None | Tag::Str | Tag::Merge => Ok(Atom::Text(text)),
            _ => tagged(text, tag).map_err(|error| error.at(scalar.start as usize)),
        }
    }

    /// Returns the index of the first node after this one and its children.
    #[inline]
    fn end(self) -> usize {
        match self.node() {
            Node::Sequence(extent) | Node::Mapping(extent) => extent.end as usize,
            _ => self.index + 1,
        }
    }

    /// Yields a list's items, or a mapping's keys and values in turn.
    #[inline]
    pub fn children(self) -> impl Iterator<Item = Self> + Clone {
        let parent = self.target();
        let child = move |index| (index < parent.end()).then_some(Self { index, ..self });
        std::iter::successors(child(parent.index + 1), move |previous| child(previous.end()))
    }

    /// Yields a mapping's keys and values as they are written.
    #[inline]
    pub fn pairs(self) -> impl Iterator<Item = (Self, Self)> {
        let mut children = self.children();
        std::iter::from_fn(move || children.next().zip(children.next()))
    }

    pub fn is_merge_key(self) -> bool {
        matches!(self.node(), Node::Scalar(scalar, tag)
            if (tag == Tag::Merge || tag == Tag::None && scalar.style == ScalarStyle::Plain)
                && *scalar.text(self.document.text) == *b"<<")
    }

    /// Returns the mappings that the value of a `<<` brings in, the lowest precedence first.
    pub fn merge_sources(self) -> Vec<Self> {
        let mut sources = if matches!(self.node(), Node::Sequence(_)) { self.children().collect() } else { vec![self] };
        sources.reverse();
        sources
    }

    /// Visits a mapping's keys and values, the merged ones too. A later visit overrides an earlier one.
    pub fn for_each_pair(self, visit: &mut impl FnMut(Self, Self)) {
        for (key, value) in self.pairs() {
            if self.document.tree.needs_audit && key.is_merge_key() {
                with_stack(|| value.merge_sources().into_iter().for_each(|source| source.for_each_pair(visit)));
            } else {
                visit(key, value);
            }
        }
    }

    /// Returns a mapping as JSON would have it: sorted, with each key once.
    pub fn members(self) -> BTreeMap<Cow<'a, [u8]>, Self> {
        let mut members = BTreeMap::new();
        self.for_each_pair(&mut |key, value| {
            members.insert(key.key_text(), value);
        });
        members
    }

    #[inline]
    pub fn key_text(self) -> Cow<'a, [u8]> {
        if let NodeShape::Atom(atom) = self.shape() { atom.into_text() } else { Cow::default() }
    }

    pub fn to_value(self, numbers: Numbers) -> Value {
        match self.shape() {
            NodeShape::Atom(atom) => atom_to_value(atom, numbers),
            NodeShape::List => with_stack(|| {
                let mut items = Vec::with_capacity(self.children().count());
                items.extend(self.children().map(|item| item.to_value(numbers)));
                items.into()
            }),
            NodeShape::Map => with_stack(|| {
                let map = Map::with_capacity(self.children().count() / 2);
                self.for_each_pair(&mut |key, value| drop(map.insert(&*key.key_text(), value.to_value(numbers))));
                map.into()
            }),
        }
    }

    /// Makes the error for a node that has another shape than the one wanted.
    #[cold]
    pub fn mismatch(self, wanted: &str, go_type: &str) -> Error {
        let (found, in_json) = match self.shape() {
            NodeShape::Map => ("a map", "object"),
            NodeShape::List => ("a list", "array"),
            NodeShape::Atom(Atom::Text(_)) => ("a string", "string"),
            NodeShape::Atom(Atom::Bool(_)) => ("a boolean", "bool"),
            NodeShape::Atom(_) => ("a number", "number"),
        };
        Error::new(YamlPhase::Shape, format!("expected {wanted}, found {found}"))
            .at(self.node().offset())
            .in_go(format!("json: cannot unmarshal {in_json} into Go value of type {go_type}"))
    }
}

fn atom_to_value(atom: Atom<'_>, numbers: Numbers) -> Value {
    let is_whole = |number: f64| number.fract() == 0.0 && number.abs() < i64::MAX as f64;
    match atom {
        Atom::Null => Value::Nil,
        Atom::Bool(boolean) => boolean.into(),
        Atom::Int(number) if numbers == Numbers::Whole => Value::Int64(number),
        Atom::Float(number) if numbers == Numbers::Whole && is_whole(number) => Value::Int64(number as i64),
        Atom::Int(number) => Value::Float(number as f64),
        Atom::Uint(number) => Value::Float(number as f64),
        Atom::Float(number) => Value::Float(number),
        Atom::Text(Cow::Borrowed(text)) => text.into(),
        Atom::Text(Cow::Owned(text)) => text.into(),
    }
}

fn tagged(text: Cow<'_, [u8]>, tag: Tag) -> Result<Atom<'_>, Error> {
    let found = match (tag, resolve::plain(&text)) {
        (Tag::Binary, _) => return binary(&text),
        (Tag::Timestamp, _) if resolve::is_timestamp(&text) => return Ok(Atom::Text(text)),
        (Tag::Float, Some(Atom::Int(number))) => return Ok(Atom::Float(number as f64)),
        (Tag::Null, Some(atom @ Atom::Null))
        | (Tag::Bool, Some(atom @ Atom::Bool(_)))
        | (Tag::Int, Some(atom @ (Atom::Int(_) | Atom::Uint(_))))
        | (Tag::Float, Some(atom @ Atom::Float(_))) => return Ok(atom),
        (_, Some(Atom::Null)) => "null",
        (_, Some(Atom::Bool(_))) => "bool",
        (_, Some(Atom::Int(_) | Atom::Uint(_))) => "int",
        (_, Some(Atom::Float(_))) => "float",
        (_, Some(Atom::Text(_)) | None) => "str",
    };
    let wanted = format!("{tag:?}").to_lowercase();
    Err(Error::new(YamlPhase::Meaning, format!("this value is tagged !!{wanted}, but is a !!{found}"))
        .in_go(format!("cannot decode !!{found} `{}` as a !!{wanted}", String::from_utf8_lossy(&text))))
}

fn binary(text: &[u8]) -> Result<Atom<'static>, Error> {
    // Our base64 decoder accepts more data after padding, and Go's does not.
    let mut from_padding = text.iter().skip_while(|&&byte| byte != b'=');
    let ends_at_padding = from_padding.all(|byte| matches!(byte, b'=' | b'\r' | b'\n'));
    match BASE64_MIME_PERMISSIVE.decode(text) {
        Ok(bytes) if ends_at_padding => Ok(Atom::Text(repair_utf8(&bytes).into_owned().into_bytes().into())),
        _ => Err(Error::new(YamlPhase::Meaning, "!!binary value contains invalid base64 data")),
    }
}
