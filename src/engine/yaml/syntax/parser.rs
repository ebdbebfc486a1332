//! Builds the nodes of a document from tokens, by recursive descent.

use foldhash::HashMap;

use super::cursor::Cursor;
use super::tag::{self, Directives};
use super::tokens::{TokenKind, Tokens};
use super::{CollectionExtent, Node, Scalar, ScalarStyle, Tag, anchor_name};
use crate::engine::value::Depth;
use crate::engine::yaml::error::{Error, YamlPhase};
use crate::engine::yaml::resolve;

const MISALIGNED: &str = "check that this line is indented like its siblings, and that quotes and brackets match";

pub struct Parser<'a> {
    text: &'a [u8],
    tokens: Tokens<'a>,
    detail: Detail,
    is_first: bool,
    open_collections: usize,
    tree: NodeTree,
    anchors: HashMap<&'a [u8], u32>,
    directives: Directives<'a>,
}

/// Holds the nodes of one document, the root first.
#[derive(Default)]
pub struct NodeTree {
    pub nodes: Vec<Node>,
    /// Anchors, tags, merges, unusual keys and infinities set this, as the audit may refuse them. Few documents have
    /// any.
    pub needs_audit: bool,
    /// Counts the nodes that were read and not kept.
    pub discarded: usize,
}

#[derive(Clone, Copy)]
pub enum Detail {
    Whole,
    /// Collections nested deeper than this may be left empty, so that a large document needs little memory.
    Outline(usize),
}

/// The context of a node decides what it may be, and what shows that it is absent.
#[derive(Clone, Copy, PartialEq, Eq)]
enum NodeContext {
    Block,
    /// The node is in a block mapping, where a list need not be indented.
    BlockEntry,
    Flow,
}

impl<'a> Parser<'a> {
    pub fn new(text: &'a [u8], detail: Detail) -> Self {
        Self {
            text,
            tokens: Tokens::new(text),
            detail,
            is_first: true,
            open_collections: 0,
            tree: NodeTree::default(),
            anchors: HashMap::default(),
            directives: Directives::default(),
        }
    }

    /// Returns how far the text has been read.
    pub fn offset(&self) -> usize {
        self.tokens.offset()
    }

    /// Tells whether anything but comments and document markers is left.
    pub fn has_more(mut self) -> bool {
        while self.tokens.eat(TokenKind::DocumentEnd) || self.tokens.eat(TokenKind::DocumentStart) {}
        self.tokens.kind() != TokenKind::End
    }

    /// Reads the next document, and nothing of what follows it.
    pub fn document(&mut self) -> Result<Option<NodeTree>, Error> {
        use TokenKind::{Directive, DocumentEnd, DocumentStart, End};
        let is_first = std::mem::take(&mut self.is_first);
        while !is_first && self.tokens.eat(DocumentEnd) {}
        self.tree.nodes.reserve(64);
        match self.tokens.kind() {
            End => return Ok(None),
            kind if is_first && !matches!(kind, Directive | DocumentStart) => {
                self.node(NodeContext::Block, Depth::top())?
            }
            _ => {
                self.preamble()?;
                self.node_unless(&[Directive, DocumentStart, DocumentEnd, End], NodeContext::Block, Depth::top())?;
            }
        }
        self.tokens.check()?;
        self.anchors.clear();
        Ok(Some(std::mem::take(&mut self.tree)))
    }

    fn preamble(&mut self) -> Result<(), Error> {
        self.directives = Directives::default();
        while self.tokens.kind() == TokenKind::Directive {
            let directive = tag::directive(&mut Cursor::at(self.text, self.offset()))?;
            self.directives.add(directive).map_err(|error| error.at(self.offset()))?;
            self.tokens.advance();
        }
        if !self.tokens.eat(TokenKind::DocumentStart) {
            return Err(self.tokens.unexpected("did not find expected <document start>", MISALIGNED));
        }
        Ok(())
    }

    /// Reads a node, which is empty if the next token is one of `followers`.
    #[inline]
    fn node_unless(&mut self, followers: &[TokenKind], context: NodeContext, depth: Depth) -> Result<(), Error> {
        match self.tokens.kind() {
            TokenKind::Scalar => self.scalar(Tag::None),
            kind if followers.contains(&kind) => self.empty(),
            _ => return self.node(context, depth),
        }
        Ok(())
    }

    fn node(&mut self, context: NodeContext, depth: Depth) -> Result<(), Error> {
        let offset = self.offset();
        let tag = match self.tokens.kind() {
            TokenKind::Alias => return self.alias(),
            TokenKind::Anchor | TokenKind::Tag => Some(self.properties()?),
            _ => None,
        };
        match (self.tokens.kind(), tag) {
            (TokenKind::Scalar, _) => self.scalar(tag.unwrap_or(Tag::None)),
            (TokenKind::OpenBracket, _) => self.collection(Node::Sequence, depth, Self::flow_sequence)?,
            (TokenKind::OpenBrace, _) => self.collection(Node::Mapping, depth, Self::flow_mapping)?,
            (TokenKind::Dash, _) if context == NodeContext::BlockEntry => {
                self.collection(Node::Sequence, depth, Self::unindented_sequence)?;
            }
            (TokenKind::BlockStart, _) if context != NodeContext::Flow => {
                self.tokens.advance();
                match self.tokens.kind() {
                    TokenKind::Dash => self.collection(Node::Sequence, depth, Self::block_sequence)?,
                    _ => self.collection(Node::Mapping, depth, Self::block_mapping)?,
                }
            }
            (_, Some(tag)) => self.tree.nodes.push(Node::Scalar(Scalar::new(ScalarStyle::Plain, offset, offset), tag)),
            (_, None) => {
                let advice = "a value is missing here, or starts with a character that needs quotes";
                return Err(self.tokens.unexpected("did not find expected node content", advice));
            }
        }
        Ok(())
    }

    #[inline]
    fn scalar(&mut self, tag: Tag) {
        let scalar = self.tokens.span();
        if scalar.style == ScalarStyle::Plain && scalar.end - scalar.start <= "-.inf".len() as u32 {
            self.tree.needs_audit |= resolve::is_not_finite(&self.text[scalar.start as usize..scalar.end as usize]);
        }
        self.tree.nodes.push(Node::Scalar(scalar, tag));
        self.tokens.advance();
    }

    fn empty(&mut self) {
        let offset = self.offset().min(self.text.len());
        self.tree.nodes.push(Node::Scalar(Scalar::new(ScalarStyle::Plain, offset, offset), Tag::None));
    }

    fn alias(&mut self) -> Result<(), Error> {
        let offset = self.offset();
        let name = anchor_name(self.text, offset);
        let Some(&target) = self.anchors.get(name) else {
            return Err(Error::new(YamlPhase::Meaning, "this alias has no anchor above it")
                .at(offset)
                .advise("define the anchor, or quote a value that starts with '*'")
                .in_go(format!("unknown anchor '{}' referenced", name.escape_ascii())));
        };
        self.tree.nodes.push(Node::Alias { offset: offset as u32, target });
        self.tokens.advance();
        Ok(())
    }

    /// Reads an anchor and a tag, in either order.
    fn properties(&mut self) -> Result<Tag, Error> {
        self.tree.needs_audit = true;
        let mut anchored = false;
        let mut tag_offset = None;
        loop {
            match self.tokens.kind() {
                TokenKind::Anchor if !anchored => {
                    anchored = true;
                    self.anchors.insert(anchor_name(self.text, self.offset()), self.tree.nodes.len() as u32);
                }
                TokenKind::Tag if tag_offset.is_none() => tag_offset = Some(self.offset()),
                _ => break,
            }
            self.tokens.advance();
        }
        self.tokens.check()?;
        let Some(offset) = tag_offset else { return Ok(Tag::None) };
        let tag = self.directives.expand(&tag::shorthand(&mut Cursor::at(self.text, offset))?);
        tag.ok_or_else(|| Error::new(YamlPhase::Grammar, "found undefined tag handle").at(offset))
    }

    fn collection(
        &mut self,
        node: impl Fn(CollectionExtent) -> Node,
        depth: Depth,
        children: impl FnOnce(&mut Self, Depth) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let index = self.tree.nodes.len();
        let offset = self.tokens.span().start;
        self.tree.nodes.push(node(CollectionExtent { offset, end: 0 }));
        self.open_collections += 1;
        depth.descend(|depth| children(self, depth)).map_err(|error| error.at(offset as usize))?;
        self.open_collections -= 1;
        if matches!(self.detail, Detail::Outline(levels) if self.open_collections >= levels) && !self.tree.needs_audit {
            self.tree.discarded += self.tree.nodes.len() - (index + 1);
            self.tree.nodes.truncate(index + 1);
        }
        let end = u32::try_from(self.tree.nodes.len()).map_err(|_| Error::new(YamlPhase::Meaning, "too many nodes"))?;
        self.tree.nodes[index] = node(CollectionExtent { offset, end });
        Ok(())
    }

    fn block_sequence(&mut self, depth: Depth) -> Result<(), Error> {
        while self.tokens.eat(TokenKind::Dash) {
            self.node_unless(&[TokenKind::Dash, TokenKind::BlockEnd], NodeContext::Block, depth)?;
        }
        self.end_block("did not find expected '-' indicator")
    }

    fn unindented_sequence(&mut self, depth: Depth) -> Result<(), Error> {
        while self.tokens.eat(TokenKind::Dash) {
            self.node_unless(
                &[TokenKind::Dash, TokenKind::Key, TokenKind::Colon, TokenKind::BlockEnd],
                NodeContext::Block,
                depth,
            )?;
        }
        Ok(())
    }

    fn block_mapping(&mut self, depth: Depth) -> Result<(), Error> {
        const FOLLOWERS: &[TokenKind] = &[TokenKind::Key, TokenKind::Colon, TokenKind::BlockEnd];
        while self.tokens.eat(TokenKind::Key) {
            self.key(|parser| parser.node_unless(FOLLOWERS, NodeContext::BlockEntry, depth))?;
            self.value(FOLLOWERS, NodeContext::BlockEntry, depth)?;
        }
        self.end_block("did not find expected key")
    }

    fn end_block(&mut self, problem: &'static str) -> Result<(), Error> {
        if self.tokens.eat(TokenKind::BlockEnd) { Ok(()) } else { Err(self.tokens.unexpected(problem, MISALIGNED)) }
    }

    fn flow_sequence(&mut self, depth: Depth) -> Result<(), Error> {
        self.flow_entries(TokenKind::CloseBracket, "did not find expected ',' or ']'", |parser| {
            match parser.tokens.kind() {
                TokenKind::Key => parser.collection(Node::Mapping, depth, Self::lone_pair),
                _ => parser.node(NodeContext::Flow, depth),
            }
        })
    }

    /// Reads a `key: value` in brackets, which is a mapping of its own.
    fn lone_pair(&mut self, depth: Depth) -> Result<(), Error> {
        const FOLLOWERS: &[TokenKind] = &[TokenKind::Comma, TokenKind::CloseBracket, TokenKind::Colon];
        self.tokens.advance();
        let lacks_key = FOLLOWERS.contains(&self.tokens.kind());
        self.key(|parser| parser.node_unless(FOLLOWERS, NodeContext::Flow, depth))?;
        if lacks_key {
            // Helm's parser skips the token that follows an absent key.
            self.tokens.advance();
        }
        self.value(&FOLLOWERS[..2], NodeContext::Flow, depth)
    }

    fn flow_mapping(&mut self, depth: Depth) -> Result<(), Error> {
        const FOLLOWERS: &[TokenKind] = &[TokenKind::Comma, TokenKind::CloseBrace, TokenKind::Colon];
        self.flow_entries(TokenKind::CloseBrace, "did not find expected ',' or '}'", |parser| {
            if parser.tokens.eat(TokenKind::Key) {
                parser.key(|parser| parser.node_unless(FOLLOWERS, NodeContext::Flow, depth))?;
                return parser.value(&FOLLOWERS[..2], NodeContext::Flow, depth);
            }
            parser.key(|parser| parser.node(NodeContext::Flow, depth))?;
            parser.empty();
            Ok(())
        })
    }

    fn flow_entries(
        &mut self,
        close: TokenKind,
        problem: &'static str,
        mut entry: impl FnMut(&mut Self) -> Result<(), Error>,
    ) -> Result<(), Error> {
        self.tokens.advance();
        while !self.tokens.eat(close) {
            entry(self)?;
            if !self.tokens.eat(TokenKind::Comma) && self.tokens.kind() != close {
                return Err(self.tokens.unexpected(problem, "quote a value that contains brackets, braces or '?'"));
            }
        }
        Ok(())
    }

    #[inline]
    fn key(&mut self, read: impl FnOnce(&mut Self) -> Result<(), Error>) -> Result<(), Error> {
        let index = self.tree.nodes.len();
        read(self)?;
        self.tree.needs_audit |= match self.tree.nodes.get(index) {
            Some(&Node::Scalar(Scalar { style, start, end, .. }, _)) => {
                style == ScalarStyle::Plain && resolve::is_odd_key(&self.text[start as usize..end as usize])
            }
            _ => true,
        };
        Ok(())
    }

    #[inline]
    fn value(&mut self, followers: &[TokenKind], context: NodeContext, depth: Depth) -> Result<(), Error> {
        if self.tokens.eat(TokenKind::Colon) {
            return self.node_unless(followers, context, depth);
        }
        self.empty();
        Ok(())
    }
}
