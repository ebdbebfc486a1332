//! Parses pipelines, their commands, and the commands' operands.

use bstr::ByteSlice;

use super::lexer::TokenKind;
use super::{ParseError, Parser, Result, literal};
use crate::engine::template::nearest;
use crate::engine::template::tree::{Expression, ExpressionForm, Id, IdRange, Number, Receiver, Variable};
use crate::engine::value::{Depth, Str};

impl<'a> Parser<'a> {
    /// Parses the rest of an action.
    pub(super) fn action_pipeline(&mut self, context: &str) -> Result<Id<Expression>> {
        let pipeline = self.pipeline(context, Depth::top())?;
        match self.token.kind {
            TokenKind::End => Ok(self.store(pipeline)),
            _ => Err(self.error("unexpected right paren")),
        }
    }

    /// Parses up to a `}}` or a `)`, which it leaves as the current token.
    fn pipeline(&mut self, context: &str, depth: Depth) -> Result<Expression> {
        if self.token.kind != TokenKind::Variable {
            return self.commands(context, depth);
        }
        let offset = self.token.start;
        let Some((first, mut operator)) = self.binding()? else { return self.commands(context, depth) };
        let mut second = None;
        if operator == TokenKind::Comma {
            if context != "range" {
                return Err(ParseError::at(offset as usize, format!("too many declarations in {context}")));
            }
            if self.token.kind != TokenKind::Variable {
                return Err(self.error("range can only initialize variables"));
            }
            let binding = self.binding()?;
            second = binding.map(|(variable, _)| variable);
            operator = binding.map_or(TokenKind::Declare, |(_, operator)| operator);
        }
        let bind = match operator {
            TokenKind::Declare => ExpressionForm::Declare,
            TokenKind::Assign => ExpressionForm::Assign,
            _ => return Err(ParseError::at(offset as usize, "too many declarations in range")),
        };
        let value = self.commands(context, depth)?;
        let variables = [Some(first), second].into_iter().flatten();
        Ok(variables.fold(value, |value, variable| Expression::new(bind(variable, self.store(value)), offset)))
    }

    /// Reads the current variable and the `:=`, `=` or `,` after it, if one of them follows.
    fn binding(&mut self) -> Result<Option<(Variable, TokenKind)>> {
        let Some(operator) = self.lexer.binding_operator() else { return Ok(None) };
        let variable = self.known_variable().unwrap_or_else(|| {
            self.scope.variables.push(self.text());
            Variable(self.scope.variables.len() as u32 - 1)
        });
        self.advance()?;
        Ok(Some((variable, operator)))
    }

    fn commands(&mut self, context: &str, depth: Depth) -> Result<Expression> {
        if self.at_pipeline_end() {
            return Err(self.error(format!("missing value for {context}")));
        }
        let first = self.command(false, depth)?;
        if self.token.kind != TokenKind::Pipe {
            return Ok(first);
        }
        let start = self.open_expressions.len();
        self.open_expressions.push(first);
        while self.token.kind == TokenKind::Pipe {
            self.advance()?;
            // Go lets a pipeline end with a `|`.
            if !self.at_pipeline_end() {
                let command = self.command(true, depth)?;
                self.open_expressions.push(command);
            }
        }
        Ok(Expression::new(ExpressionForm::Pipeline(self.collect(start)), first.offset))
    }

    fn at_pipeline_end(&self) -> bool {
        matches!(self.token.kind, TokenKind::End | TokenKind::Close)
    }

    fn command(&mut self, is_piped_into: bool, depth: Depth) -> Result<Expression> {
        let head = self.operand(depth)?;
        let start = self.open_expressions.len();
        while !self.at_pipeline_end() && self.token.kind != TokenKind::Pipe {
            if !self.token.after_space {
                return Err(self.unexpected("operand"));
            }
            let argument = self.operand(depth)?;
            self.open_expressions.push(argument);
        }
        if self.open_expressions.len() == start && !is_piped_into {
            return Ok(head);
        }
        let arguments = self.collect(start);
        let form = match head.form {
            _ if head.parenthesized => ExpressionForm::NotAFunction,
            ExpressionForm::Call(function, _) => ExpressionForm::Call(function, arguments),
            ExpressionForm::Fields(..) => ExpressionForm::Method(self.store(head), arguments),
            ExpressionForm::Dot
            | ExpressionForm::Nil
            | ExpressionForm::Bool(_)
            | ExpressionForm::Number(_)
            | ExpressionForm::String(_)
                if is_piped_into =>
            {
                return Err(ParseError::at(head.offset as usize, "non executable command in pipeline"));
            }
            _ => ExpressionForm::NotAFunction,
        };
        Ok(Expression::new(form, head.offset))
    }

    /// Parses a term and the fields that follow it.
    fn operand(&mut self, depth: Depth) -> Result<Expression> {
        let offset = self.token.start;
        if self.token.kind == TokenKind::Field {
            return Ok(Expression::new(ExpressionForm::Fields(Receiver::Dot, self.fields()?), offset));
        }
        let term =
            if self.token.kind == TokenKind::Open { self.group(depth)? } else { Expression::new(self.term()?, offset) };
        self.advance()?;
        if self.token.kind != TokenKind::Field || self.token.after_space {
            return Ok(term);
        }
        let (receiver, offset) = match term.form {
            ExpressionForm::Variable(variable) if !term.parenthesized => (Receiver::Variable(variable), offset),
            form if term.parenthesized || matches!(form, ExpressionForm::Call(..)) => {
                (Receiver::Expression(self.store(term)), self.token.start)
            }
            _ => return Err(self.error("unexpected . after a literal or a dot")),
        };
        Ok(Expression::new(ExpressionForm::Fields(receiver, self.fields()?), offset))
    }

    fn fields(&mut self) -> Result<IdRange<Str>> {
        let start = self.tree.strings.len();
        loop {
            self.tree.strings.push(self.tree.source.slice(self.token.start as usize + 1..self.token.end as usize));
            self.advance()?;
            if self.token.kind != TokenKind::Field || self.token.after_space {
                return Ok(IdRange::new(start..self.tree.strings.len()));
            }
        }
    }

    fn group(&mut self, depth: Depth) -> Result<Expression> {
        let opening = self.token.start;
        let inner = self.nested(depth, |parser, depth| {
            parser.advance()?;
            parser.pipeline("parenthesized pipeline", depth)
        })?;
        match self.token.kind {
            TokenKind::Close => Ok(Expression { parenthesized: true, ..inner }),
            _ => Err(ParseError::at(opening as usize, "unclosed left paren")),
        }
    }

    fn term(&mut self) -> Result<ExpressionForm> {
        match self.token.kind {
            TokenKind::Dot => Ok(ExpressionForm::Dot),
            TokenKind::Word => self.function_or_constant(),
            TokenKind::Variable => {
                self.known_variable().map(ExpressionForm::Variable).ok_or_else(|| self.undefined_variable())
            }
            TokenKind::String | TokenKind::PlainString => {
                self.string().map(|string| ExpressionForm::String(Id::push(&mut self.tree.strings, string)))
            }
            TokenKind::Number => self.number(literal::number(self.text()), "illegal number syntax"),
            TokenKind::Character => self.number(literal::character(self.text()), "malformed character constant"),
            _ => Err(self.unexpected("operand")),
        }
    }

    fn function_or_constant(&self) -> Result<ExpressionForm> {
        if let Some(function) = self.functions.get(self.text()) {
            return Ok(ExpressionForm::Call(*function, IdRange::EMPTY));
        }
        match self.text() {
            b"true" => Ok(ExpressionForm::Bool(true)),
            b"false" => Ok(ExpressionForm::Bool(false)),
            b"nil" => Ok(ExpressionForm::Nil),
            b"define" => Err(self.unexpected("command").with_help("a define cannot stand inside another block")),
            b"template" => Err(self.unexpected("operand").with_help("only include gives a template's text as a value")),
            b"block" | b"break" | b"continue" | b"else" | b"end" | b"if" | b"range" | b"with" => {
                Err(self.unexpected("operand"))
            }
            name => {
                let message = format!("function \"{}\" not defined", name.as_bstr());
                let error = self.misspelt(message, self.functions.keys().copied());
                if name == b"hub" {
                    return Err(error.with_help("{{hub ... hub}} is resolved by Open Cluster Management's hub alone"));
                }
                Err(error)
            }
        }
    }

    fn known_variable(&self) -> Option<Variable> {
        let name = self.text();
        self.scope.variables.iter().position(|known| *known == name).map(|index| Variable(index as u32))
    }

    fn undefined_variable(&self) -> Box<ParseError> {
        let message = format!("undefined variable \"{}\"", self.text().as_bstr());
        self.misspelt(message, self.scope.variables.iter().copied())
    }

    #[cold]
    fn misspelt(&self, message: String, candidates: impl Iterator<Item = &'a [u8]>) -> Box<ParseError> {
        let mut error = self.error(message);
        error.help = nearest(self.text(), candidates).map(|name| format!("did you mean {name}?"));
        error
    }

    pub(super) fn string(&self) -> Result<Str> {
        if self.token.kind == TokenKind::PlainString {
            return Ok(self.tree.source.slice(self.token.start as usize + 1..self.token.end as usize - 1));
        }
        literal::string(self.text()).map(Str::from).ok_or_else(|| {
            self.error("invalid escape in a string").with_help("double each backslash, or use `backquotes`")
        })
    }

    fn number(&mut self, number: Option<Number>, message: &str) -> Result<ExpressionForm> {
        let number = number.ok_or_else(|| self.error(message))?;
        Ok(ExpressionForm::Number(Id::push(&mut self.tree.numbers, number)))
    }

    fn store(&mut self, expression: Expression) -> Id<Expression> {
        Id::push(&mut self.tree.expressions, expression)
    }

    fn collect(&mut self, start: usize) -> IdRange<Expression> {
        IdRange::collect(&mut self.open_expressions, start, &mut self.tree.expressions)
    }
}

impl Expression {
    fn new(form: ExpressionForm, offset: u32) -> Self {
        Self { form, offset, parenthesized: false }
    }
}
