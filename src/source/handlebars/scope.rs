//! The contexts of the blocks and partials that are being rendered, and what a path finds in them.

use ::handlebars::RenderError;

use super::expression::{Path, Start};
use super::problem;
use crate::engine::value::Value;

pub struct Scopes<'a> {
    root: Scope<'a>,
    /// Outermost first.
    inner: Vec<Scope<'a>>,
}

pub struct Scope<'a> {
    pub context: Value,
    /// Block parameters, and a partial's named arguments. They hide fields, also in the blocks inside.
    pub parameters: Vec<(&'a str, Value)>,
    /// That of the nearest `each`.
    pub turn: Option<Turn>,
}

/// How far an `each` has come.
#[derive(Clone)]
pub struct Turn {
    pub index: usize,
    pub is_last: bool,
    /// A list has none.
    pub key: Option<Value>,
}

impl<'a> Scopes<'a> {
    pub fn new(root: Value) -> Self {
        Self { root: Scope { context: root, parameters: Vec::new(), turn: None }, inner: Vec::new() }
    }

    pub fn push(&mut self, scope: Scope<'a>) {
        self.inner.push(scope);
    }

    pub fn pop(&mut self) {
        self.inner.pop();
    }

    pub fn current(&self) -> &Scope<'a> {
        self.inner.last().unwrap_or(&self.root)
    }

    /// `None` if the path is not defined.
    pub fn resolve(&self, path: &Path) -> Result<Option<Value>, RenderError> {
        let keys = path.keys.as_slice();
        let (start, keys) = match path.start {
            Start::Root => (&self.root.context, keys),
            Start::Loop(up) => return Ok(self.up(up).and_then(|scope| scope.turn.as_ref()?.variable(keys.first()?))),
            Start::Context(up) => match keys.split_first().and_then(|(name, rest)| Some((self.parameter(name)?, rest)))
            {
                Some(parameter) => parameter,
                // As in the crate, a `..` too many leads back to the present context.
                None => (&self.up(up).unwrap_or(self.current()).context, keys),
            },
        };
        keys.iter().try_fold(Some(start.clone()), |found, key| match found {
            Some(Value::Map(map)) => Ok(map.get(key)),
            Some(Value::List(list)) => match key.parse::<usize>() {
                Ok(index) => Ok(list.get(index).cloned()),
                Err(_) => Err(problem(format!("{} looks for the key {key:?} in a list", path.written))),
            },
            _ => Ok(None),
        })
    }

    fn up(&self, levels: usize) -> Option<&Scope<'a>> {
        self.inner.iter().rev().chain([&self.root]).nth(levels)
    }

    fn parameter(&self, name: &str) -> Option<&Value> {
        let mut parameters = self.inner.iter().rev().flat_map(|scope| scope.parameters.iter().rev());
        parameters.find(|parameter| parameter.0 == name).map(|parameter| &parameter.1)
    }
}

impl Turn {
    /// The key, or in a list the index.
    pub fn place(&self) -> Value {
        self.key.clone().unwrap_or(Value::Int64(self.index as i64))
    }

    fn variable(&self, name: &str) -> Option<Value> {
        match name {
            "index" => Some(Value::Int64(self.index as i64)),
            "key" => self.key.clone(),
            "first" => Some((self.index == 0).into()),
            "last" => Some(self.is_last.into()),
            _ => None,
        }
    }
}
