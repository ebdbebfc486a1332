//! The parts of a parsed template lie in a few flat arrays and refer to each other by index. So parsing allocates
//! little, and dropping a tree of any depth needs no recursion.

use std::marker::PhantomData;
use std::ops::Range;

use super::{Builtin, LineBreaks};
use crate::engine::value::{Str, Value};

pub struct TemplateTree {
    pub source: Str,
    pub line_breaks: LineBreaks,
    pub root: Body,
    /// Lists the templates that `define` and `block` made, sorted by name.
    pub definitions: Vec<(Str, Body)>,
    pub statements: Vec<Statement>,
    pub expressions: Vec<Expression>,
    /// Holds field names and string literals.
    pub strings: Vec<Str>,
    pub numbers: Vec<Number>,
}

#[derive(Clone, Copy)]
pub struct Body {
    pub statements: IdRange<Statement>,
    /// A body is blank if it holds nothing but white space and comments.
    pub is_blank: bool,
}

#[derive(Clone, Copy)]
pub enum Statement {
    Text(IdRange<u8>),
    Print(Id<Expression>),
    /// The action only declares or assigns a variable, and prints nothing.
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
    pub then: IdRange<Statement>,
    pub otherwise: IdRange<Statement>,
}

#[derive(Clone, Copy)]
pub struct Expression {
    pub form: ExpressionForm,
    pub offset: u32,
    /// In parentheses a literal no longer adapts to its parameter, and a nil becomes no value.
    pub parenthesized: bool,
}

#[derive(Clone, Copy)]
pub enum ExpressionForm {
    Dot,
    Nil,
    Bool(bool),
    Number(Id<Number>),
    String(Id<Str>),
    Variable(Variable),
    Fields(Receiver, IdRange<Str>),
    Call(Callee, IdRange<Expression>),
    /// The expression is a `Fields` whose last name is given arguments.
    Method(Id<Expression>, IdRange<Expression>),
    /// An operand is given arguments but is not a function. Go reports that only when it is run.
    NotAFunction,
    /// Each command takes the result of the one before as its last argument.
    Pipeline(IdRange<Expression>),
    Declare(Variable, Id<Expression>),
    Assign(Variable, Id<Expression>),
}

#[derive(Clone, Copy)]
pub enum Receiver {
    Dot,
    Variable(Variable),
    Expression(Id<Expression>),
}

/// Stands for a variable's name by a number that no other name in scope has.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Variable(pub u32);

impl Variable {
    /// Templates write this variable as `$`.
    pub const ROOT: Self = Self(0);
}

#[derive(Clone, Copy)]
pub enum Callee {
    Builtin(Builtin),
    Library(u16),
}

/// A number literal takes the type of the parameter that it is given to.
pub struct Number {
    /// A parameter of any type gets this value. It is `None` if that would be an `int` and the number does not fit.
    pub untyped: Option<Value>,
    pub integer: Option<i64>,
    pub float: Option<f64>,
}

/// Refers to one item by its index in one of the tree's arrays.
pub struct Id<T>(u32, PhantomData<T>);

/// Refers to consecutive items in one of the tree's arrays.
pub struct IdRange<T> {
    start: u32,
    end: u32,
    items: PhantomData<T>,
}

impl TemplateTree {
    pub fn definition(&self, name: &[u8]) -> Option<Body> {
        let index = self.definitions.binary_search_by(|(defined, _)| defined.as_bytes().cmp(name)).ok()?;
        Some(self.definitions[index].1)
    }
}

// Indexes fit in 32 bits, because each item takes at least a byte of a source that is shorter than 2 GiB.
impl<T> Id<T> {
    pub fn push(items: &mut Vec<T>, item: T) -> Self {
        items.push(item);
        Self(items.len() as u32 - 1, PhantomData)
    }

    pub fn of(self, items: &[T]) -> &T {
        &items[self.0 as usize]
    }
}

impl<T> IdRange<T> {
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

impl<T: Copy> IdRange<T> {
    /// Moves the items of `pending` from `start` on to the end of `items`.
    pub fn collect(pending: &mut Vec<T>, start: usize, items: &mut Vec<T>) -> Self {
        let first = items.len();
        items.extend_from_slice(&pending[start..]);
        pending.truncate(start);
        Self::new(first..items.len())
    }
}

// These traits are not derived, because that would require `T` to be `Copy` too.
impl<T> Copy for Id<T> {}
impl<T> Clone for Id<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for IdRange<T> {}
impl<T> Clone for IdRange<T> {
    fn clone(&self) -> Self {
        *self
    }
}
