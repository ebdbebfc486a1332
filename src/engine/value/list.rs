//! Implements Go's slices.

use std::cell::OnceCell;
use std::ops::{Deref, Range};
use std::rc::Rc;

use super::depth::drop_nested;
use super::{Str, Type, Value};

/// A list dereferences to `[Value]`. Its Go type is `[]interface {}` unless another is given.
#[derive(Clone)]
pub struct List {
    /// `None` is Go's nil slice: empty, but `null` in JSON.
    items: Option<Rc<Items>>,
    go_type: &'static Type,
}

struct Items {
    values: Values,
    /// Replaces `values` after [`List::sort_strings_in_place`], the only change that a list can undergo.
    sorted: OnceCell<Box<[Value]>>,
}

enum Values {
    Own(Vec<Value>),
    /// Shares a range of another list, which owns the values.
    Part(Rc<Items>, Range<usize>),
}

impl List {
    pub fn new() -> Self {
        Vec::new().into()
    }

    pub fn nil() -> Self {
        Self { items: None, go_type: &Type::LIST }
    }

    /// Makes a `[]string`.
    pub fn of_strings(strings: impl IntoIterator<Item = impl Into<Str>>) -> Self {
        strings.into_iter().map(|string| Value::String(string.into())).collect::<Self>().with_type(&Type::STRINGS)
    }

    /// Makes an `[]int`.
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

    /// Returns the items, which are copied only if the list is shared.
    pub fn into_vec(mut self) -> Vec<Value> {
        match self.items.as_mut().and_then(Rc::get_mut) {
            Some(Items { values: Values::Own(values), sorted }) if sorted.get().is_none() => std::mem::take(values),
            _ => self.to_vec(),
        }
    }

    /// Returns a part of the list, of the same type. As in Go, it shares the items. The range must lie within the list.
    pub fn slice(&self, range: Range<usize>) -> Self {
        let Some(items) = &self.items else { return self.clone() };
        let values = match &items.values {
            Values::Own(_) => Values::Part(items.clone(), range),
            Values::Part(..) if items.sorted.get().is_some() => Values::Own(self[range].to_vec()),
            Values::Part(whole, part) => Values::Part(whole.clone(), part.start + range.start..part.start + range.end),
        };
        Self::holding(values).with_type(self.go_type)
    }

    fn holding(values: Values) -> Self {
        Self { items: Some(Rc::new(Items { values, sorted: OnceCell::new() })), go_type: &Type::LIST }
    }

    /// Sorts a list of strings so that its clones see the new order too.
    pub fn sort_strings_in_place(self) -> Self {
        if let Some(items) = &self.items {
            items.sorted.get_or_init(|| {
                let mut values = items.as_slice().to_vec();
                values.sort_by(|left, right| left.as_string().cmp(&right.as_string()));
                values.into()
            });
        }
        self
    }
}

impl Items {
    #[inline]
    fn as_slice(&self) -> &[Value] {
        match (self.sorted.get(), &self.values) {
            (Some(sorted), _) => sorted,
            (None, Values::Own(values)) => values,
            (None, Values::Part(whole, range)) => &whole.as_slice()[range.clone()],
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
        self.items.as_ref().map_or(&[], |items| items.as_slice())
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
        Self::holding(Values::Own(items))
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
        if let Values::Own(values) = &mut self.values {
            drop_nested(std::mem::take(values));
        }
    }
}
