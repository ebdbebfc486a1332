//! Go's slices.

use std::ops::Deref;
use std::rc::Rc;

use super::depth::drop_nested;
use super::{Str, Type, Value};

/// An immutable slice, which dereferences to `[Value]`. Its type is `[]interface {}` unless another is given.
#[derive(Clone)]
pub struct List {
    /// `None` is Go's nil slice: empty, but `null` in JSON.
    items: Option<Rc<Items>>,
    go_type: &'static Type,
}

struct Items(Vec<Value>);

impl List {
    pub fn new() -> Self {
        Vec::new().into()
    }

    pub fn nil() -> Self {
        Self { items: None, go_type: &Type::LIST }
    }

    /// A `[]string`.
    pub fn of_strings(strings: impl IntoIterator<Item = impl Into<Str>>) -> Self {
        strings.into_iter().map(|string| Value::String(string.into())).collect::<Self>().with_type(&Type::STRINGS)
    }

    /// An `[]int`.
    pub fn of_ints(numbers: impl IntoIterator<Item = i64>) -> Self {
        numbers.into_iter().map(Value::Int).collect::<Self>().with_type(&Type::INTS)
    }

    pub fn with_type(self, go_type: &'static Type) -> Self {
        Self { go_type, ..self }
    }

    pub fn go_type(&self) -> &'static Type {
        self.go_type
    }

    pub fn is_nil(&self) -> bool {
        self.items.is_none()
    }

    /// The items, which are copied only if the list is shared.
    pub fn into_vec(self) -> Vec<Value> {
        match self.items.map(Rc::try_unwrap) {
            None => Vec::new(),
            Some(Ok(mut items)) => std::mem::take(&mut items.0),
            Some(Err(shared)) => shared.0.clone(),
        }
    }
}

impl Default for List {
    fn default() -> Self {
        Self::new()
    }
}

impl Deref for List {
    type Target = [Value];

    fn deref(&self) -> &[Value] {
        self.items.as_ref().map_or(&[], |items| &items.0)
    }
}

impl<'a> IntoIterator for &'a List {
    type Item = &'a Value;
    type IntoIter = std::slice::Iter<'a, Value>;

    fn into_iter(self) -> Self::IntoIter {
        self.iter()
    }
}

impl From<Vec<Value>> for List {
    fn from(items: Vec<Value>) -> Self {
        Self { items: Some(Rc::new(Items(items))), go_type: &Type::LIST }
    }
}

impl FromIterator<Value> for List {
    fn from_iter<I: IntoIterator<Item = Value>>(items: I) -> Self {
        Vec::from_iter(items).into()
    }
}

impl std::fmt::Debug for List {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.debug_list().entries(self).finish()
    }
}

impl Drop for Items {
    fn drop(&mut self) {
        drop_nested(std::mem::take(&mut self.0));
    }
}
