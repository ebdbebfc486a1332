//! Models Go's values, as templates see them.

mod depth;
mod equality;
pub mod fmt;
pub mod json;
mod list;
mod map;
pub mod number;
mod object;
mod string;
mod types;

use std::rc::Rc;

pub use depth::DEFAULT_MAX_DEPTH;
pub use depth::{Depth, LEVELS_PER_STACK_CHECK, TooDeep, max_depth, set_max_depth, with_stack};
pub use list::List;
pub use map::Map;
pub use object::{Method, Object};
pub use string::Str;
pub use types::{Element, Parameter, Type};

/// A value is whatever a Go `interface {}` can hold. Clones are cheap, and share their maps.
#[derive(Clone, Debug, Default)]
pub enum Value {
    #[default]
    Nil,
    Bool(bool),
    /// Literals, lengths and indexes are Go's `int`.
    Int(i64),
    /// Arithmetic, `--set` and whole numbers in cluster objects give an `int64`.
    Int64(i64),
    Uint64(u64),
    /// An element of a string or of `Bytes` is a `uint8`.
    Byte(u8),
    /// Numbers in values files, and those from `fromYaml` and `fromJson`, are `float64`.
    Float(f64),
    /// Only a literal can make a `complex128`.
    Complex(f64, f64),
    String(Str),
    /// The content of a file is a `[]uint8`.
    Bytes(Rc<Str>),
    List(List),
    Map(Map),
    Object(Rc<dyn Object>),
}

/// Chooses the type that a decoder gives to numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Numbers {
    /// Every number is a `float64`, as in values files.
    Float,
    /// A whole number is an `int64`, as in Kubernetes' unstructured objects.
    Whole,
}

impl Value {
    pub fn object(object: impl Object) -> Self {
        Self::Object(Rc::new(object))
    }

    pub fn bytes(bytes: impl Into<Str>) -> Self {
        Self::Bytes(Rc::new(bytes.into()))
    }

    pub fn is_nil(&self) -> bool {
        matches!(self, Self::Nil)
    }

    pub fn as_bool(&self) -> Option<bool> {
        if let Self::Bool(boolean) = self { Some(*boolean) } else { None }
    }

    pub fn as_string(&self) -> Option<&Str> {
        if let Self::String(string) = self { Some(string) } else { None }
    }

    /// Returns the text of a string that is valid UTF-8.
    pub fn as_str(&self) -> Option<&str> {
        self.as_string()?.to_str()
    }

    pub fn as_list(&self) -> Option<&List> {
        if let Self::List(list) = self { Some(list) } else { None }
    }

    pub fn as_map(&self) -> Option<&Map> {
        if let Self::Map(map) = self { Some(map) } else { None }
    }

    pub fn as_object<T: Object>(&self) -> Option<&T> {
        let Self::Object(object) = self else { return None };
        (&**object as &dyn std::any::Any).downcast_ref()
    }

    /// Returns the number in an integer of any kind, named types such as `time.Duration` included.
    pub fn as_integer(&self) -> Option<i128> {
        match self {
            Self::Int(number) | Self::Int64(number) => Some((*number).into()),
            Self::Uint64(number) => Some((*number).into()),
            Self::Byte(number) => Some((*number).into()),
            Self::Object(object) => object.underlying()?.as_integer(),
            _ => None,
        }
    }

    /// Follows a path of keys through nested maps.
    pub fn at(&self, path: &[&str]) -> Option<Self> {
        path.iter().try_fold(self.clone(), |value, key| value.as_map()?.get(key))
    }

    /// Tells whether `if` takes its first branch, which it does for a value that is neither zero nor empty.
    pub fn is_true(&self) -> bool {
        match self {
            Self::Nil => false,
            Self::Bool(boolean) => *boolean,
            Self::Int(number) | Self::Int64(number) => *number != 0,
            Self::Uint64(number) => *number != 0,
            Self::Byte(number) => *number != 0,
            Self::Float(number) => *number != 0.0,
            Self::Complex(real, imaginary) => *real != 0.0 || *imaginary != 0.0,
            Self::String(string) => !string.is_empty(),
            Self::Bytes(bytes) => !bytes.is_empty(),
            Self::List(list) => !list.is_empty(),
            Self::Map(map) => !map.is_empty(),
            Self::Object(object) => object.underlying().is_none_or(|value| value.is_true()),
        }
    }

    /// Names the Go type, as `%T` prints it.
    pub fn type_name(&self) -> &'static str {
        match self {
            Self::Nil => "<nil>",
            Self::Bytes(_) => "[]uint8",
            Self::List(list) => list.go_type().name,
            Self::Map(map) => map.go_type().name,
            Self::Object(object) => object.type_name(),
            _ => self.kind(),
        }
    }

    /// Names the Go type's `reflect.Kind`.
    pub fn kind(&self) -> &'static str {
        match self {
            Self::Nil => "invalid",
            Self::Bool(_) => "bool",
            Self::Int(_) => "int",
            Self::Int64(_) => "int64",
            Self::Uint64(_) => "uint64",
            Self::Byte(_) => "uint8",
            Self::Float(_) => "float64",
            Self::Complex(..) => "complex128",
            Self::String(_) => "string",
            Self::Bytes(_) | Self::List(_) => "slice",
            Self::Map(_) => "map",
            Self::Object(object) => match object.underlying() {
                Some(value) => value.kind(),
                None if object.type_name().starts_with('*') => "ptr",
                None => "struct",
            },
        }
    }

    pub fn methods(&self) -> &'static [Method] {
        match self {
            Self::List(list) => list.go_type().methods,
            Self::Map(map) => map.go_type().methods,
            Self::Object(object) => object.methods(),
            _ => &[],
        }
    }

    /// Makes a copy that shares no map with the original. Types are kept.
    pub fn deep_copy(&self) -> Result<Self, TooDeep> {
        self.copy_at(Depth::top())
    }

    fn copy_at(&self, depth: Depth) -> Result<Self, TooDeep> {
        match self {
            Self::List(list) if !list.is_empty() => depth.descend(|depth| {
                let mut items = Vec::with_capacity(list.len());
                for item in list {
                    items.push(item.copy_at(depth)?);
                }
                Ok(List::from(items).with_type(list.go_type()).into())
            }),
            Self::Map(map) if map.is_unfilled() => Ok(map.shallow_copy().into()),
            Self::Map(map) => depth.descend(|depth| Ok(map.try_map_values(|value| value.copy_at(depth))?.into())),
            _ => Ok(self.clone()),
        }
    }
}

macro_rules! value_from {
    ($($source:ty => $variant:ident),* $(,)?) => {$(
        impl From<$source> for Value {
            fn from(source: $source) -> Self {
                Self::$variant(source.into())
            }
        }
    )*};
}

// Integers are left out: the caller must choose between `int` and `int64`.
value_from! {
    bool => Bool, f64 => Float, Str => String, &str => String, String => String, &[u8] => String, Vec<u8> => String,
    List => List, Vec<Value> => List, Map => Map,
}

impl<T: Into<Value>> From<Option<T>> for Value {
    fn from(option: Option<T>) -> Self {
        option.map_or(Self::Nil, Into::into)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn nested(levels: usize) -> Value {
        (0..levels).fold(Value::Nil, |inner, level| match level % 2 {
            0 => vec![inner].into(),
            _ => Map::from_iter([("key", inner)]).into(),
        })
    }

    #[test]
    fn a_value_is_three_words() {
        assert_eq!(size_of::<Option<Value>>(), 24);
    }

    #[test]
    fn a_deep_copy_shares_no_map() {
        let inner = Map::new();
        let original = Value::from(vec![Value::Map(inner.clone())]);
        let copy = original.deep_copy().unwrap();
        assert_eq!(copy, original);
        inner.insert("key", true);
        assert_ne!(copy, original);
    }

    #[test]
    fn nesting_up_to_the_limit_is_copied_and_compared() {
        let value = nested(DEFAULT_MAX_DEPTH);
        assert_eq!(value.deep_copy().unwrap().deep_equal(&value), Ok(true));
    }

    #[test]
    fn a_shared_list_is_compared_once() {
        let doubled = || (0..100).fold(Value::Nil, |inner, _| vec![inner.clone(), inner].into());
        assert_eq!(doubled().deep_equal(&doubled()), Ok(true));
    }

    #[test]
    fn nesting_past_the_limit_is_refused_and_dropped() {
        assert!(nested(500_000).deep_copy().is_err());
    }

    #[test]
    fn a_cycle_is_refused() {
        let map = Map::new();
        map.insert("itself", map.clone());
        assert!(Value::from(map).deep_copy().is_err());
    }
}
