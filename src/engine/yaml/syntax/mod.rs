//! Parses the grammar that Helm accepts into a flat list of nodes that point back into the text.

mod cursor;
mod lexer;
mod parser;
mod scalar;
mod tag;
mod tokens;
mod unfold;

pub use parser::{Detail, NodeTree, Parser};
pub use scalar::{NAMED_ESCAPES, Scalar, ScalarStyle};
pub use tag::Tag;

/// Nodes lie in a flat list. A collection's children follow it directly, a mapping's as key, value, key, value.
#[derive(Debug, Clone, Copy)]
pub enum Node {
    Scalar(Scalar, Tag),
    Sequence(CollectionExtent),
    Mapping(CollectionExtent),
    Alias { offset: u32, target: u32 },
}

#[derive(Debug, Clone, Copy)]
pub struct CollectionExtent {
    pub offset: u32,
    /// The first node outside the collection has this index.
    pub end: u32,
}

impl Node {
    pub fn offset(self) -> usize {
        match self {
            Self::Scalar(scalar, _) => scalar.start as usize,
            Self::Sequence(CollectionExtent { offset, .. })
            | Self::Mapping(CollectionExtent { offset, .. })
            | Self::Alias { offset, .. } => offset as usize,
        }
    }
}

/// Returns the name of the anchor or alias whose `&` or `*` is at `offset`.
pub fn anchor_name(text: &[u8], offset: usize) -> &[u8] {
    cursor::Cursor::at(text, offset + 1).take_while(cursor::is_name)
}
