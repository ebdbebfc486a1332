//! Pipelines, their commands, and the operands of those.

use bstr::ByteSlice;

use super::lexer::Kind;
use super::{Mistake, Parser, Result, literal};
use crate::engine::template::nearest;
use crate::engine::template::tree::{Expression, Form, Id, Number, Receiver, Run, Variable};
use crate::engine::value::{Depth, Str};

impl<'a> Parser<'a> {
    /// Parses the rest of an action.
    pub(super) fn action_pipeline(&mut self, context: &str) -> Result<Id<Expression>> {
        let pipeline = self.pipeline(context, Depth::top())?;
        match self.token.kind {
            Kind::End => Ok(self.store(pipeline)),
            _ => Err(self.mistake("unexpected right paren")),
        }
    }

    /// Parses up to a `}}` or a `)`, which it leaves as the current token.
    fn pipeline(&mut self, context: &str, depth: Depth) -> Result<Expression> {
        if self.token.kind != Kind::Variable {
            return self.commands(context, depth);
        }
        let offset = self.token.start;
        let Some((first, mut operator)) = self.binding()? else { return self.commands(context, depth) };
        let mut second = None;
        if operator == Kind::Comma {
            if context != "range" {
                return Err(Mistake::at(offset as usize, format!("too many declarations in {context}")));
            }
            if self.token.kind != Kind::Variable {
                return Err(self.mistake("range can only initialize variables"));
            }
            (second, operator) = self.binding()?.map_or((None, Kind::Declare), |(it, operator)| (Some(it), operator));
        }
        let bind = match operator {
            Kind::Declare => Form::Declare,
            Kind::Assign => Form::Assign,
            _ => return Err(Mistake::at(offset as usize, "too many declarations in range")),
        };
        let value = self.commands(context, depth)?;
        let variables = [Some(first), second].into_iter().flatten();
        Ok(variables.fold(value, |value, variable| Expression::new(bind(variable, self.store(value)), offset)))
    }

    /// Reads the current variable and the `:=`, `=` or `,` after it, if one of them follows.
    fn binding(&mut self) -> Result<Option<(Variable, Kind)>> {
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
            return Err(self.mistake(format!("missing value for {context}")));
        }
        let first = self.command(false, depth)?;
        if self.token.kind != Kind::Pipe {
            return Ok(first);
        }
        let start = self.open_expressions.len();
        self.open_expressions.push(first);
        while self.token.kind == Kind::Pipe {
            self.advance()?;
            // Go lets a pipeline end with a `|`.
            if !self.at_pipeline_end() {
                let command = self.command(true, depth)?;
                self.open_expressions.push(command);
            }
        }
        Ok(Expression::new(Form::Pipeline(self.collect(start)), first.offset))
    }

    fn at_pipeline_end(&self) -> bool {
        matches!(self.token.kind, Kind::End | Kind::Close)
    }

    fn command(&mut self, is_piped_into: bool, depth: Depth) -> Result<Expression> {
        let head = self.operand(depth)?;
        let start = self.open_expressions.len();
        while !self.at_pipeline_end() && self.token.kind != Kind::Pipe {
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
            _ if head.parenthesized => Form::NotAFunction,
            Form::Call(function, _) => Form::Call(function, arguments),
            Form::Fields(..) => Form::Method(self.store(head), arguments),
            Form::Dot | Form::Nil | Form::Bool(_) | Form::Number(_) | Form::String(_) if is_piped_into => {
                return Err(Mistake::at(head.offset as usize, "non executable command in pipeline"));
            }
            _ => Form::NotAFunction,
        };
        Ok(Expression::new(form, head.offset))
    }

    /// Parses a term and the fields that follow it.
    fn operand(&mut self, depth: Depth) -> Result<Expression> {
        let offset = self.token.start;
        if self.token.kind == Kind::Field {
            return Ok(Expression::new(Form::Fields(Receiver::Dot, self.fields()?), offset));
        }
        let term =
            if self.token.kind == Kind::Open { self.group(depth)? } else { Expression::new(self.term()?, offset) };
        self.advance()?;
        if self.token.kind != Kind::Field || self.token.after_space {
            return Ok(term);
        }
        let (receiver, offset) = match term.form {
            Form::Variable(variable) if !term.parenthesized => (Receiver::Variable(variable), offset),
            form if term.parenthesized || matches!(form, Form::Call(..)) => {
                (Receiver::Expression(self.store(term)), self.token.start)
            }
            _ => return Err(self.mistake("unexpected . after a literal or a dot")),
        };
        Ok(Expression::new(Form::Fields(receiver, self.fields()?), offset))
    }

    fn fields(&mut self) -> Result<Run<Str>> {
        let start = self.tree.strings.len();
        loop {
            self.tree.strings.push(self.tree.source.slice(self.token.start as usize + 1..self.token.end as usize));
            self.advance()?;
            if self.token.kind != Kind::Field || self.token.after_space {
                return Ok(Run::new(start..self.tree.strings.len()));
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
            Kind::Close => Ok(Expression { parenthesized: true, ..inner }),
            _ => Err(Mistake::at(opening as usize, "unclosed left paren")),
        }
    }

    fn term(&mut self) -> Result<Form> {
        match self.token.kind {
            Kind::Dot => Ok(Form::Dot),
            Kind::Word => self.function_or_constant(),
            Kind::Variable => self.known_variable().map(Form::Variable).ok_or_else(|| self.undefined_variable()),
            Kind::String | Kind::PlainString => {
                self.string().map(|string| Form::String(Id::push(&mut self.tree.strings, string)))
            }
            Kind::Number => self.number(literal::number(self.text()), "illegal number syntax"),
            Kind::Character => self.number(literal::character(self.text()), "malformed character constant"),
            _ => Err(self.unexpected("operand")),
        }
    }

    fn function_or_constant(&self) -> Result<Form> {
        if let Some(function) = self.functions.get(self.text()) {
            return Ok(Form::Call(*function, Run::EMPTY));
        }
        match self.text() {
            b"true" => Ok(Form::Bool(true)),
            b"false" => Ok(Form::Bool(false)),
            b"nil" => Ok(Form::Nil),
            b"define" => Err(self.unexpected("command").with_help("a define cannot stand inside another block")),
            b"template" => Err(self.unexpected("operand").with_help("only include gives a template's text as a value")),
            b"block" | b"break" | b"continue" | b"else" | b"end" | b"if" | b"range" | b"with" => {
                Err(self.unexpected("operand"))
            }
            name => {
                let message = format!("function \"{}\" not defined", name.as_bstr());
                let mistake = self.misspelt(message, self.functions.keys().copied());
                if name == b"hub" {
                    return Err(mistake.with_help("{{hub ... hub}} is resolved by Open Cluster Management's hub alone"));
                }
                Err(mistake)
            }
        }
    }

    fn known_variable(&self) -> Option<Variable> {
        let name = self.text();
        self.scope.variables.iter().position(|known| *known == name).map(|index| Variable(index as u32))
    }

    fn undefined_variable(&self) -> Box<Mistake> {
        let message = format!("undefined variable \"{}\"", self.text().as_bstr());
        self.misspelt(message, self.scope.variables.iter().copied())
    }

    #[cold]
    fn misspelt(&self, message: String, candidates: impl Iterator<Item = &'a [u8]>) -> Box<Mistake> {
        let mut mistake = self.mistake(message);
        mistake.help = nearest(self.text(), candidates).map(|name| format!("did you mean {name}?"));
        mistake
    }

    pub(super) fn string(&self) -> Result<Str> {
        if self.token.kind == Kind::PlainString {
            return Ok(self.tree.source.slice(self.token.start as usize + 1..self.token.end as usize - 1));
        }
        literal::string(self.text()).map(Str::from).ok_or_else(|| {
            self.mistake("invalid escape in a string").with_help("double each backslash, or use `backquotes`")
        })
    }

    fn number(&mut self, number: Option<Number>, complaint: &str) -> Result<Form> {
        let number = number.ok_or_else(|| self.mistake(complaint))?;
        Ok(Form::Number(Id::push(&mut self.tree.numbers, number)))
    }

    fn store(&mut self, expression: Expression) -> Id<Expression> {
        Id::push(&mut self.tree.expressions, expression)
    }

    fn collect(&mut self, start: usize) -> Run<Expression> {
        Run::collect(&mut self.open_expressions, start, &mut self.tree.expressions)
    }
}

impl Expression {
    fn new(form: Form, offset: u32) -> Self {
        Self { form, offset, parenthesized: false }
    }
}
