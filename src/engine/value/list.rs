//! Go's slices.

use std::cell::OnceCell;
use std::ops::Deref;
use std::rc::Rc;

use super::depth::drop_nested;
use super::{Str, Type, Value};

/// A slice, which dereferences to `[Value]`. Its type is `[]interface {}` unless another is given.
#[derive(Clone)]
pub struct List {
    /// `None` is Go's nil slice: empty, but `null` in JSON.
    items: Option<Rc<Items>>,
    go_type: &'static Type,
}

struct Items {
    values: Vec<Value>,
    /// Replaces `values` after [`List::sort_strings_in_place`], the only change that a list can undergo.
    sorted: OnceCell<Box<[Value]>>,
}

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
    pub fn into_vec(mut self) -> Vec<Value> {
        match self.items.as_mut().and_then(Rc::get_mut) {
            Some(items) if items.sorted.get().is_none() => std::mem::take(&mut items.values),
            _ => self.to_vec(),
        }
    }

    /// Sorts a list of strings so that its clones see the new order too.
    pub fn sort_strings_in_place(self) -> Self {
        if let Some(items) = &self.items {
            items.sorted.get_or_init(|| {
                let mut values = items.values.clone();
                values.sort_by(|left, right| left.as_string().cmp(&right.as_string()));
                values.into()
            });
        }
        self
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
        self.items.as_ref().map_or(&[], |items| items.sorted.get().map_or(&items.values, |sorted| sorted))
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
        Self { items: Some(Rc::new(Items { values: items, sorted: OnceCell::new() })), go_type: &Type::LIST }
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
        drop_nested(std::mem::take(&mut self.values));
    }
}
