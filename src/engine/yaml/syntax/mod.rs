//! The grammar that Helm accepts: from text to a flat list of nodes that point back into it.

mod cursor;
mod lexer;
mod parser;
mod scalar;
mod tag;
mod tokens;
mod unfold;

pub use parser::{Detail, Parser, Tree};
pub use scalar::{NAMED_ESCAPES, Scalar, Style};
pub use tag::Tag;

/// One node of a document. A collection's children follow it directly, a mapping's as key, value, key, value.
#[derive(Debug, Clone, Copy)]
pub enum Node {
    Scalar(Scalar, Tag),
    Sequence(Extent),
    Mapping(Extent),
    Alias { offset: u32, target: u32 },
}

#[derive(Debug, Clone, Copy)]
pub struct Extent {
    pub offset: u32,
    /// The index of the first node that lies outside the collection.
    pub end: u32,
}

impl Node {
    pub fn offset(self) -> usize {
        match self {
            Self::Scalar(scalar, _) => scalar.start as usize,
            Self::Sequence(Extent { offset, .. })
            | Self::Mapping(Extent { offset, .. })
            | Self::Alias { offset, .. } => offset as usize,
        }
    }
}

/// The name of the anchor or alias whose `&` or `*` is at `offset`.
pub fn anchor_name(text: &[u8], offset: usize) -> &[u8] {
    cursor::Cursor::at(text, offset + 1).take_while(cursor::is_name)
}
