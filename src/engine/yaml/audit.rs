//! Refuses the well-formed documents that Helm refuses: alias bombs, cycles, false tags, and what JSON cannot hold.

use foldhash::HashSet;

use super::document::{Document, NodeRef, NodeShape};
use super::error::{Error, YamlPhase};
use super::resolve::{self, Atom};
use super::syntax::{Node, anchor_name};
use crate::engine::value::fmt::write_quoted;
use crate::engine::value::{Depth, with_stack};

/// Helm counts only the nodes that aliases repeat. This bounds their text as well.
const MOST_REPEATED_BYTES: usize = 100 << 20;

pub fn audit(document: &Document<'_>) -> Result<(), Error> {
    let mut expansion = Expansion {
        text: &document.text.bytes,
        nodes: 1 + document.tree.discarded,
        repeated_nodes: 0,
        repeated_bytes: 0,
        open_aliases: HashSet::default(),
        may_exceed_json: false,
    };
    expansion.visit(document.root(), Depth::top())?;
    if expansion.may_exceed_json {
        find(document.root(), &unsupported_key).or_else(|| find(document.root(), &not_finite)).map_or(Ok(()), Err)
    } else {
        Ok(())
    }
}

/// Walks over the document as it would be with every alias written out.
struct Expansion<'a> {
    text: &'a [u8],
    nodes: usize,
    repeated_nodes: usize,
    repeated_bytes: usize,
    open_aliases: HashSet<usize>,
    /// This is set when the walk meets something that JSON cannot hold. That is an error unless a later duplicate key
    /// overrides it.
    may_exceed_json: bool,
}

impl Expansion<'_> {
    fn visit(&mut self, item: NodeRef<'_>, depth: Depth) -> Result<(), Error> {
        self.count(item.node())?;
        match item.node() {
            Node::Scalar(scalar, tag) => {
                self.may_exceed_json |= matches!(item.atom(scalar, tag)?, Atom::Float(number) if !number.is_finite());
                Ok(())
            }
            Node::Sequence(_) => depth.descend(|depth| item.children().try_for_each(|item| self.visit(item, depth))),
            Node::Mapping(_) => depth.descend(|depth| item.pairs().try_for_each(|pair| self.pair(pair, depth))),
            Node::Alias { offset, .. } => self.alias(item, offset as usize, depth),
        }
        .map_err(|error| error.at(item.node().offset()))
    }

    fn pair(&mut self, (key, value): (NodeRef<'_>, NodeRef<'_>), depth: Depth) -> Result<(), Error> {
        if key.is_merge_key() {
            return value.merge_sources().into_iter().try_for_each(|source| match source.target().node() {
                Node::Mapping(_) => self.visit(source, depth),
                _ => Err(Error::new(YamlPhase::Meaning, "map merge requires map or sequence of maps as the value")
                    .at(source.node().offset())),
            });
        }
        self.visit(key, depth)?;
        match key.shape() {
            NodeShape::Atom(atom) => self.may_exceed_json |= matches!(atom, Atom::Null | Atom::Uint(_)),
            NodeShape::List | NodeShape::Map => {
                return Err(Error::new(YamlPhase::Meaning, "a map or a list cannot be a key")
                    .at(key.node().offset())
                    .advise("quote a value that starts with '{{'")
                    .in_go(format!("invalid map key: {}", go_syntax(key))));
            }
        }
        self.visit(value, depth)
    }

    fn alias(&mut self, alias: NodeRef<'_>, offset: usize, depth: Depth) -> Result<(), Error> {
        if !self.open_aliases.insert(alias.index) {
            let name = anchor_name(self.text, offset).escape_ascii();
            return Err(Error::new(YamlPhase::Meaning, "this alias stands inside the value that it names")
                .in_go(format!("anchor '{name}' value contains itself")));
        }
        self.visit(alias.target(), depth)?;
        self.open_aliases.remove(&alias.index);
        Ok(())
    }

    fn count(&mut self, node: Node) -> Result<(), Error> {
        self.nodes += 1;
        if !self.open_aliases.is_empty() {
            self.repeated_nodes += 1;
            if let Node::Scalar(scalar, _) = node {
                self.repeated_bytes += (scalar.end - scalar.start) as usize;
            }
        }
        // Helm lets aliases make up 99% of a small document, falling to 10% between these two sizes.
        let small = 400_000.0;
        let large = 4_000_000.0;
        let nodes = self.nodes as f64;
        let share = 0.99 - 0.89 * ((nodes - small) / (large - small)).clamp(0.0, 1.0);
        let phase = if self.repeated_nodes > 100 && self.nodes > 1000 && self.repeated_nodes as f64 / nodes > share {
            YamlPhase::Meaning
        } else if self.repeated_bytes > MOST_REPEATED_BYTES {
            YamlPhase::Limit
        } else {
            return Ok(());
        };
        Err(Error::new(phase, "document contains excessive aliasing").advise("repeat less through aliases"))
    }
}

/// Returns the first error that `objection` has for any node, leaving out the nodes that a duplicate key overrides.
fn find(item: NodeRef<'_>, objection: &impl Fn(NodeRef<'_>) -> Option<Error>) -> Option<Error> {
    objection(item).or_else(|| match item.shape() {
        NodeShape::Atom(_) => None,
        NodeShape::List => with_stack(|| item.children().find_map(|item| find(item, objection))),
        NodeShape::Map => with_stack(|| item.members().into_values().find_map(|value| find(value, objection))),
    })
}

fn unsupported_key(item: NodeRef<'_>) -> Option<Error> {
    let NodeShape::Map = item.shape() else { return None };
    let mut last = None;
    item.for_each_pair(&mut |key, value| match key.shape() {
        NodeShape::Atom(Atom::Null) => last = Some((key, value, "a key is missing or null", "%!s(<nil>)")),
        NodeShape::Atom(Atom::Uint(_)) => last = Some((key, value, "this number is too large for a key", "uint64")),
        _ => {}
    });
    let (key, value, problem, go_type) = last?;
    let in_go = format!("unsupported map key of type: {go_type}, key: {}, value: {}", go_syntax(key), go_syntax(value));
    Some(Error::new(YamlPhase::Json, problem).at(key.node().offset()).advise("quote it").in_go(in_go))
}

fn not_finite(item: NodeRef<'_>) -> Option<Error> {
    let NodeShape::Atom(Atom::Float(number)) = item.shape() else { return None };
    if number.is_finite() {
        return None;
    }
    let error = Error::new(YamlPhase::Json, "infinity and NaN are not supported")
        .at(item.node().offset())
        .advise("quote the value if it is text")
        .in_go(format!("json: unsupported value: {}", go_syntax(item)));
    Some(error)
}

/// Prints the node as Go's `%#v` does, which is how Helm's messages show it.
fn go_syntax(item: NodeRef<'_>) -> String {
    let mut text = Vec::new();
    match item.shape() {
        NodeShape::Atom(Atom::Null) => text.extend(b"<nil>"),
        _ => write_go_syntax(&mut text, item),
    }
    String::from_utf8_lossy(&text).into_owned()
}

fn write_go_syntax(output: &mut Vec<u8>, item: NodeRef<'_>) {
    let mut entries = Vec::new();
    match item.shape() {
        NodeShape::Atom(Atom::Null) => return output.extend(b"interface {}(nil)"),
        NodeShape::Atom(Atom::Text(text)) => return write_quoted(output, &text),
        NodeShape::Atom(Atom::Uint(number)) => return output.extend(format!("{number:#x}").bytes()),
        NodeShape::Atom(Atom::Float(number)) if number.is_finite() => return resolve::write_number(output, number),
        NodeShape::Atom(Atom::Float(number)) => return output.extend(format!("{number:+}").replace('i', "I").bytes()),
        NodeShape::Atom(atom) => return output.extend(atom.into_text().iter()),
        NodeShape::List => {
            output.extend(b"[]interface {}{");
            entries.extend(item.children().map(|item| (None, item)));
        }
        NodeShape::Map => {
            output.extend(b"map[interface {}]interface {}{");
            item.for_each_pair(&mut |key, value| entries.push((Some(key), value)));
            entries.reverse();
            let is_text = |key: NodeRef<'_>| matches!(key.shape(), NodeShape::Atom(Atom::Text(_)));
            entries.sort_by_cached_key(|(key, _)| key.map(|key| (!is_text(key), key.key_text())));
            entries.dedup_by_key(|(key, _)| key.map(NodeRef::key_text));
        }
    }
    for (index, (key, value)) in entries.into_iter().enumerate() {
        if index > 0 {
            output.extend(b", ");
        }
        if let Some(key) = key {
            write_go_syntax(output, key);
            output.push(b':');
        }
        with_stack(|| write_go_syntax(output, value));
    }
    output.push(b'}');
}
