//! Parses a template's text into a tree. This file reads the statements, and `expression` reads their expressions.

mod expression;
mod lexer;
mod literal;

use std::collections::BTreeMap;

use bstr::ByteSlice;
use lexer::{Lexer, Token, TokenKind, Until};

use super::tree::{Body, Branches, Callee, Expression, ExpressionForm, Id, IdRange, Statement, TemplateTree};
use super::{Error, ErrorKind, HashMap, LineBreaks, Site};
use crate::engine::value::{Depth, Str, TooDeep};

type Result<T> = std::result::Result<T, Box<ParseError>>;

pub fn parse(source: &Str, functions: &HashMap<&'static [u8], Callee>) -> Result<TemplateTree> {
    if i32::try_from(source.len()).is_err() {
        return Err(ParseError::at(0, "a template cannot be larger than 2 GiB"));
    }
    let mut parser = Parser::new(source, functions);
    let (root, closer) = parser.body(Depth::top())?;
    if closer != Closer::EndOfText {
        return Err(parser.misplaced(closer));
    }
    Ok(TemplateTree { root, definitions: parser.definitions.into_iter().collect(), ..parser.tree })
}

/// Measures what an error at `offset` should underline: a token, and the fields that follow it.
pub fn extent(source: &[u8], offset: usize) -> usize {
    let mut lexer = Lexer::new(source, offset);
    let Some(first) = lexer.token().ok().filter(|token| !token.after_space) else { return 1 };
    let fields =
        std::iter::from_fn(|| lexer.token().ok().filter(|next| next.kind == TokenKind::Field && !next.after_space));
    fields.last().unwrap_or(first).end as usize - offset
}

pub struct ParseError {
    pub kind: ErrorKind,
    pub offset: usize,
    pub message: String,
    pub help: Option<String>,
}

impl ParseError {
    const UNCLOSED_ACTION: &str = "unclosed action";

    #[cold]
    fn at(offset: usize, message: impl Into<String>) -> Box<Self> {
        Box::new(Self { kind: ErrorKind::Parse, offset, message: message.into(), help: None })
    }

    fn with_help(mut self: Box<Self>, help: impl Into<String>) -> Box<Self> {
        self.help = Some(help.into());
        self
    }

    pub fn into_error(self, file: &str, source: &[u8]) -> Error {
        let error = Error::new(self.kind, Site::new(file, source, self.offset), self.message);
        self.help.into_iter().fold(error, Error::with_help)
    }
}

struct Parser<'a> {
    source: &'a [u8],
    functions: &'a HashMap<&'static [u8], Callee>,
    lexer: Lexer<'a>,
    /// This is the next token of the current action.
    token: Token,
    /// The current action's `{{` is at this offset.
    action: u32,
    tree: TemplateTree,
    definitions: BTreeMap<Str, Body>,
    /// These two stacks hold the finished parts of the blocks and commands that are still open.
    open_statements: Vec<Statement>,
    open_expressions: Vec<Expression>,
    scope: ParserScope<'a>,
    /// Counts the `if`s, `range`s, `with`s and definitions that are open.
    open_blocks: usize,
}

/// A `define` or a `block` does not inherit this part of the parser's state.
struct ParserScope<'a> {
    variables: Vec<&'a [u8]>,
    open_ranges: usize,
}

impl Default for ParserScope<'_> {
    fn default() -> Self {
        Self { variables: vec![b"$"], open_ranges: 0 }
    }
}

/// Says what ended a list of statements.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Closer {
    End,
    /// Only the keyword `else` has been read, since `if` or `with` may follow.
    Else,
    EndOfText,
}

impl<'a> Parser<'a> {
    fn new(source: &'a Str, functions: &'a HashMap<&'static [u8], Callee>) -> Self {
        // The number of opening braces is a good estimate of how large the tree's arrays will be.
        let braces = memchr::memchr_iter(b'{', source).count().min(1 << 14);
        let tree = TemplateTree {
            source: source.clone(),
            line_breaks: LineBreaks::new(),
            root: Body { statements: IdRange::EMPTY, is_blank: true },
            definitions: Vec::new(),
            statements: Vec::with_capacity(braces * 3 / 4),
            expressions: Vec::with_capacity(braces * 3 / 2),
            strings: Vec::with_capacity(braces * 3 / 2),
            numbers: Vec::new(),
        };
        Self {
            source,
            functions,
            lexer: Lexer::new(source, 0),
            token: Token { kind: TokenKind::End, after_space: false, start: 0, end: 0 },
            action: 0,
            tree,
            definitions: BTreeMap::new(),
            open_statements: Vec::with_capacity(64),
            open_expressions: Vec::with_capacity(32),
            scope: ParserScope::default(),
            open_blocks: 0,
        }
    }

    fn body(&mut self, depth: Depth) -> Result<(Body, Closer)> {
        let (statements, closer) = self.statements(depth)?;
        let is_blank = statements.of(&self.tree.statements).iter().all(|statement| match statement {
            Statement::Text(text) => text.of(self.source).chars().all(char::is_whitespace),
            _ => false,
        });
        Ok((Body { statements, is_blank }, closer))
    }

    fn statements(&mut self, depth: Depth) -> Result<(IdRange<Statement>, Closer)> {
        let start = self.open_statements.len();
        let closer = loop {
            let text = self.lexer.text()?;
            if !text.range.is_empty() {
                self.open_statements.push(Statement::Text(IdRange::new(text.range)));
            }
            match text.until {
                Until::End => break Closer::EndOfText,
                Until::Comment => continue,
                Until::Action(offset) => self.action = offset,
            }
            self.advance()?;
            if let Some(closer) = self.action(depth)? {
                break closer;
            }
        };
        Ok((IdRange::collect(&mut self.open_statements, start, &mut self.tree.statements), closer))
    }

    /// Parses an action, with the block that it opens. An `end` or an `else` is returned to the caller instead.
    fn action(&mut self, depth: Depth) -> Result<Option<Closer>> {
        let statement = match self.word() {
            b"end" => return self.advance().and_then(|()| self.expect_end("end")).map(|()| Some(Closer::End)),
            b"else" => return Ok(Some(Closer::Else)),
            b"define" if self.open_blocks == 0 => return self.define(depth).map(|()| None),
            keyword @ (b"if" | b"with" | b"range") => {
                self.nested(depth, |parser, depth| parser.control(keyword, depth))?
            }
            b"template" => self.template()?,
            b"block" => self.block(depth)?,
            b"break" => self.jump("break", Statement::Break)?,
            b"continue" => self.jump("continue", Statement::Continue)?,
            _ => {
                let pipeline = self.action_pipeline("command")?;
                match pipeline.of(&self.tree.expressions) {
                    Expression {
                        form: ExpressionForm::Declare(..) | ExpressionForm::Assign(..),
                        parenthesized: false,
                        ..
                    } => Statement::Evaluate(pipeline),
                    _ => Statement::Print(pipeline),
                }
            }
        };
        self.open_statements.push(statement);
        Ok(None)
    }

    /// Parses an `if`, a `with` or a `range`, from its keyword to its `end`.
    fn control(&mut self, keyword: &[u8], depth: Depth) -> Result<Statement> {
        let (name, statement): (_, fn(_) -> _) = match keyword {
            b"if" => ("if", Statement::If),
            b"with" => ("with", Statement::With),
            _ => ("range", Statement::Range),
        };
        let opening = self.token.start;
        let outer_variables = self.scope.variables.len();
        let is_range = name == "range";
        self.advance()?;
        let subject = self.action_pipeline(name)?;
        self.open_blocks += 1;
        self.scope.open_ranges += usize::from(is_range);
        let (then, mut closer) = self.statements(depth)?;
        self.scope.open_ranges -= usize::from(is_range);
        let mut otherwise = IdRange::EMPTY;
        if closer == Closer::Else {
            self.advance()?;
            if !is_range && self.word() == keyword {
                let chained = self.nested(depth, |parser, depth| parser.control(keyword, depth))?;
                self.tree.statements.push(chained);
                otherwise = IdRange::new(self.tree.statements.len() - 1..self.tree.statements.len());
                closer = Closer::End;
            } else {
                self.expect_end("else")?;
                (otherwise, closer) = self.statements(depth)?;
            }
        }
        self.close_block(name, opening, closer)?;
        self.scope.variables.truncate(outer_variables);
        Ok(statement(Branches { subject, then, otherwise }))
    }

    fn close_block(&mut self, keyword: &str, opening: u32, closer: Closer) -> Result<()> {
        self.open_blocks -= 1;
        match closer {
            Closer::End => Ok(()),
            Closer::Else => Err(self.misplaced(closer)),
            Closer::EndOfText => {
                Err(ParseError::at(opening as usize, format!("unexpected EOF: this {keyword} has no {{{{ end }}}}")))
            }
        }
    }

    fn jump(&mut self, keyword: &str, statement: Statement) -> Result<Statement> {
        if self.scope.open_ranges == 0 {
            return Err(self.error(format!("{{{{{keyword}}}}} outside {{{{range}}}}")));
        }
        self.advance()?;
        self.expect_end(keyword).map(|()| statement)
    }

    fn template(&mut self) -> Result<Statement> {
        let (name, offset) = self.template_name("template")?;
        let argument = if self.token.kind == TokenKind::End { None } else { Some(self.action_pipeline("template")?) };
        Ok(Statement::Template { name: Id::push(&mut self.tree.strings, name), argument, offset })
    }

    fn block(&mut self, depth: Depth) -> Result<Statement> {
        let (name, offset) = self.template_name("block")?;
        let argument = Some(self.action_pipeline("block")?);
        self.definition("block", name.clone(), offset, depth)?;
        Ok(Statement::Template { name: Id::push(&mut self.tree.strings, name), argument, offset })
    }

    fn define(&mut self, depth: Depth) -> Result<()> {
        let (name, offset) = self.template_name("define")?;
        self.expect_end("define")?;
        self.definition("define", name, offset, depth)
    }

    fn template_name(&mut self, keyword: &str) -> Result<(Str, u32)> {
        self.advance()?;
        if !matches!(self.token.kind, TokenKind::String | TokenKind::PlainString) {
            return Err(self.unexpected(keyword).with_help("a template's name must be a quoted string"));
        }
        let name = (self.string()?, self.token.start);
        self.advance().map(|()| name)
    }

    fn definition(&mut self, keyword: &str, name: Str, opening: u32, depth: Depth) -> Result<()> {
        let outer = std::mem::take(&mut self.scope);
        self.open_blocks += 1;
        let (body, closer) = self.nested(depth, Self::body)?;
        self.close_block(keyword, opening, closer)?;
        self.scope = outer;
        let known = self.definitions.entry(name.clone()).or_insert(Body { is_blank: true, ..body });
        if known.is_blank {
            *known = body;
        } else if !body.is_blank {
            return Err(ParseError::at(opening as usize, format!("multiple definition of template {name:?}")));
        }
        Ok(())
    }

    fn nested<T>(&mut self, depth: Depth, parse: impl FnOnce(&mut Self, Depth) -> Result<T>) -> Result<T> {
        depth.descend(|depth| Ok(parse(self, depth))).unwrap_or_else(|TooDeep| {
            let limit = crate::engine::value::max_depth();
            let mut error = self.error(format!("nested more than {limit} levels deep (the limit is --max-depth)"));
            error.kind = ErrorKind::Limit;
            Err(error)
        })
    }

    fn advance(&mut self) -> Result<()> {
        self.token = self.lexer.token().map_err(|mut error| {
            if error.message == ParseError::UNCLOSED_ACTION {
                error.offset = self.action as usize;
            }
            error
        })?;
        Ok(())
    }

    fn text(&self) -> &'a [u8] {
        &self.source[self.token.start as usize..self.token.end as usize]
    }

    /// Returns the token's text if it is a word, and otherwise an empty text.
    fn word(&self) -> &'a [u8] {
        if self.token.kind == TokenKind::Word { self.text() } else { b"" }
    }

    fn expect_end(&self, context: &str) -> Result<()> {
        if self.token.kind == TokenKind::End { Ok(()) } else { Err(self.unexpected(context)) }
    }

    fn error(&self, message: impl Into<String>) -> Box<ParseError> {
        ParseError::at(self.token.start as usize, message)
    }

    #[cold]
    fn unexpected(&self, context: &str) -> Box<ParseError> {
        match self.token.kind {
            TokenKind::String | TokenKind::PlainString => self.error(format!("unexpected string in {context}")),
            _ => self.error(format!("unexpected \"{}\" in {context}", self.text().as_bstr())),
        }
    }

    fn misplaced(&self, closer: Closer) -> Box<ParseError> {
        ParseError::at(
            self.action as usize,
            if closer == Closer::Else { "unexpected {{else}}" } else { "unexpected {{end}}" },
        )
    }
}
