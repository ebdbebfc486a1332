//! A parsed template. Its parts lie in a few flat arrays and refer to each other by index, so parsing allocates
//! little, and dropping a tree of any depth needs no recursion.

use std::marker::PhantomData;
use std::ops::Range;

use super::{Builtin, LineBreaks};
use crate::engine::value::{Str, Value};

pub struct Tree {
    pub source: Str,
    pub line_breaks: LineBreaks,
    pub root: Body,
    /// What `define` and `block` made, sorted by name.
    pub definitions: Vec<(Str, Body)>,
    pub statements: Vec<Statement>,
    pub expressions: Vec<Expression>,
    /// Field names and string literals.
    pub strings: Vec<Str>,
    pub numbers: Vec<Number>,
}

#[derive(Clone, Copy)]
pub struct Body {
    pub statements: Run<Statement>,
    /// Whether it holds nothing but white space and comments.
    pub is_blank: bool,
}

#[derive(Clone, Copy)]
pub enum Statement {
    Text(Run<u8>),
    Print(Id<Expression>),
    /// An action that only declares or assigns a variable.
    Evaluate(Id<Expression>),
    If(Branches),
    With(Branches),
    Range(Branches),
    Break,
    Continue,
    Template {
        name: Id<Str>,
        argument: Option<Id<Expression>>,
        offset: u32,
    },
}

#[derive(Clone, Copy)]
pub struct Branches {
    pub subject: Id<Expression>,
    pub then: Run<Statement>,
    pub otherwise: Run<Statement>,
}

#[derive(Clone, Copy)]
pub struct Expression {
    pub form: Form,
    pub offset: u32,
    /// In parentheses a literal no longer adapts to its parameter, and a nil becomes no value.
    pub parenthesized: bool,
}

#[derive(Clone, Copy)]
pub enum Form {
    Dot,
    Nil,
    Bool(bool),
    Number(Id<Number>),
    String(Id<Str>),
    Variable(Variable),
    Fields(Receiver, Run<Str>),
    Call(Function, Run<Expression>),
    /// `Fields` whose last name is given arguments.
    Method(Id<Expression>, Run<Expression>),
    /// An operand that is given arguments but is not a function. Go reports that only when it is run.
    NotAFunction,
    /// Two or more commands, each of which takes the result of the one before as its last argument.
    Pipeline(Run<Expression>),
    Declare(Variable, Id<Expression>),
    Assign(Variable, Id<Expression>),
}

#[derive(Clone, Copy)]
pub enum Receiver {
    Dot,
    Variable(Variable),
    Expression(Id<Expression>),
}

/// A variable's name, as a number that no other name in scope has.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Variable(pub u32);

impl Variable {
    /// `$`
    pub const ROOT: Self = Self(0);
}

#[derive(Clone, Copy)]
pub enum Function {
    Builtin(Builtin),
    Library(u16),
}

/// A number literal, which takes the type of the parameter that it is given to.
pub struct Number {
    /// The value for a parameter of any type. It is `None` if that would be an `int` and the number does not fit.
    pub untyped: Option<Value>,
    pub integer: Option<i64>,
    pub float: Option<f64>,
}

/// The place of one item in its array.
pub struct Id<T>(u32, PhantomData<T>);

/// The place of consecutive items in their array.
pub struct Run<T> {
    start: u32,
    end: u32,
    items: PhantomData<T>,
}

impl Tree {
    pub fn definition(&self, name: &[u8]) -> Option<Body> {
        let index = self.definitions.binary_search_by(|(defined, _)| defined.as_bytes().cmp(name)).ok()?;
        Some(self.definitions[index].1)
    }
}

// Indexes fit in 32 bits, because each item takes at least a byte of a source that is shorter than that.
impl<T> Id<T> {
    pub fn push(items: &mut Vec<T>, item: T) -> Self {
        items.push(item);
        Self(items.len() as u32 - 1, PhantomData)
    }

    pub fn of(self, items: &[T]) -> &T {
        &items[self.0 as usize]
    }
}

impl<T> Run<T> {
    pub const EMPTY: Self = Self::new(0..0);

    pub const fn new(range: Range<usize>) -> Self {
        Self { start: range.start as u32, end: range.end as u32, items: PhantomData }
    }

    pub fn start(self) -> u32 {
        self.start
    }

    pub fn of(self, items: &[T]) -> &[T] {
        &items[self.start as usize..self.end as usize]
    }
}

impl<T: Copy> Run<T> {
    /// Moves the items of `pending` from `start` on to the end of `items`.
    pub fn collect(pending: &mut Vec<T>, start: usize, items: &mut Vec<T>) -> Self {
        let first = items.len();
        items.extend_from_slice(&pending[start..]);
        pending.truncate(start);
        Self::new(first..items.len())
    }
}

// These are not derived, because that would require `T` to be `Copy` too.
impl<T> Copy for Id<T> {}
impl<T> Clone for Id<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Run<T> {}
impl<T> Clone for Run<T> {
    fn clone(&self) -> Self {
        *self
    }
}
